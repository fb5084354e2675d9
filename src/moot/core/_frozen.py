"""Objects whose settings are fixed once they are built, so that an assignment is never silently ignored."""

import inspect
from copy import copy
from functools import wraps
from typing import Any, TypeVar

T = TypeVar("T")
C = TypeVar("C", bound=type)
_FIXED = "_fixed_attributes"


def frozen(cls: C) -> C:
    """A class decorator that makes the settings read-only after `__init__`.

    Assigning to one of the class's keywords or attributes then raises `AttributeError`. A subclass can still set its
    own attributes.
    """
    build, assign = vars(cls)["__init__"], object.__setattr__
    keywords = frozenset(inspect.signature(build).parameters) - {"self"}

    @wraps(build)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        attributes = vars(self)
        fixed = attributes.pop(_FIXED, frozenset())  # `__init__` may run again, on a copy
        before = {*attributes}
        build(self, *args, **kwargs)
        if type(self).frozen_by is cls:  # else the `__init__` of a frozen subclass is still at work
            public = {name for name in attributes.keys() - before if not name.startswith("_")}
            attributes[_FIXED] = keywords | public | fixed

    def __setattr__(self: Any, name: str, value: Any) -> None:
        if name in vars(self).get(_FIXED, ()):
            kind = type(self).__name__
            advice = f"use .replace({name}=...)" if name in keywords and hasattr(self, "replace") else "build a new one"
            raise AttributeError(f"{kind}.{name} cannot be changed once the {kind} is built; {advice}")
        assign(self, name, value)

    for name, member in {"__init__": __init__, "__setattr__": __setattr__, "frozen_by": cls}.items():
        setattr(cls, name, member)
    return cls


def copy_with(original: T, **attributes: Any) -> T:
    """Return a shallow copy with some attributes replaced, even if the object is `frozen`.

    Other attributes that were computed from them are not updated.
    """
    twin = copy(original)
    vars(twin).update(attributes)
    return twin
