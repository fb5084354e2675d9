"""What a team file can build by name: every member, condition and middleware that `moot` exports, and `ROWS`."""

import operator
import re
from collections.abc import Callable, Sequence
from functools import reduce
from importlib import import_module
from typing import Any, Unpack

from moot.core._errors import InputError
from moot.members._member import Member
from moot.runtime._middleware import Middleware
from moot.teamfile._values import Maker
from moot.teams._conditions import Condition, ConditionLike, as_condition
from moot.teams._leader import Leader
from moot.tools._functions import Function, ToolOptions


def tool(function: Callable[..., Any] | None = None, **options: Unpack[ToolOptions]) -> Function:
    """A Python function, as tools.py:name, with the options of `@tool`.

    An `external` tool is run by the caller, so a `name` and a `schema` can take the place of its function.
    """
    if function is None:
        if not (options.get("external") and options.get("name") and options.get("schema") is not None):
            raise InputError(
                "a tool needs its function, as tools.py:name; or else `external: true`, a name and a schema"
            )
        return Function(lambda **arguments: None, **options)
    if isinstance(function, Function):  # keep the options of `@tool`, unless the file overrides them
        said: Any = {key: getattr(function, key) for key in ToolOptions.__annotations__}
        return Function(function.function, **said | options)
    if isinstance(function, Member):
        raise InputError(f"{function.name} runs other members, so it takes none of a plain function's options")
    return Function(function, **options)


def any_of(conditions: Sequence[ConditionLike]) -> Condition:
    """At least one of the `conditions` holds."""
    return _joined(operator.or_, conditions)


def all_of(conditions: Sequence[ConditionLike]) -> Condition:
    """All of the `conditions` hold."""
    return _joined(operator.and_, conditions)


def _joined(join: Callable[[Condition, Condition], Condition], conditions: Sequence[ConditionLike]) -> Condition:
    if not conditions:
        raise InputError("give at least one condition")
    return reduce(join, map(as_condition, conditions))


ROWS: dict[type, dict[str, Any]] = {
    Member: {"tool": tool, "function": tool, "lead": Leader},
    Condition: {"any": any_of, "all": all_of},
    Middleware: {},
}


def kinds(base: type) -> dict[str, Maker]:
    moot = import_module("moot")
    exported = {name: getattr(moot, name) for name in moot.__all__}
    return ROWS[base] | {
        re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower(): each
        for name, each in exported.items()
        if isinstance(each, type) and issubclass(each, base) and each is not base
    }
