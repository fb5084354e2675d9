"""Names for a team's functions and models that are the same on every worker. Code itself never travels."""

import inspect
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from moot.core._errors import InputError
from moot.members._member import Member
from moot.models._model import Model
from moot.models._resolution import model_name, model_named
from moot.tools._functions import Function, TeamFunction


class Directory:
    def __init__(self, team: Member, models: Iterable[Any]) -> None:
        self._things: dict[str, Any] = {}
        self._names: dict[object, str] = {}
        self._counts = Counter[str]()
        self._visit(team, "")
        for model in (*team.models(), *models):
            self._visit(model, "")

    def name(self, thing: Any) -> str | None:
        """Return the name of a function or model, or None if it was created during the run."""
        found = self._names.get(_identity(thing))
        if found is None and isinstance(thing, Model) and thing is model_named(thing.name):
            return f"={thing.name}"
        return found

    def find(self, name: str) -> Any:
        if name.startswith("="):
            return model_named(name[1:])
        if name not in self._things:
            raise InputError(f"the pool's workers have no {name}; run the same version of the team on all workers")
        if inspect.isfunction(self._things[name]):
            self._things[name] = Function(self._things[name])
        return self._things[name]

    def _visit(self, thing: Any, path: str) -> None:
        is_model = _is_model(thing)
        if not (is_model or isinstance(thing, Member) or inspect.isfunction(thing)) or _identity(thing) in self._names:
            return
        name = f"model {model_name(thing)}" if is_model else f"{path}/{getattr(thing, 'name', '') or thing.__name__}"
        self._counts[name] += 1
        self._names[_identity(thing)] = numbered = f"{name} #{self._counts[name]}"
        self._things[numbered] = thing
        for other in getattr(thing, "fallbacks" if is_model else "members", ()):
            self._visit(other, name)
        for other in _in_reach(thing.function) if isinstance(thing, TeamFunction) else ():
            self._visit(other, name)
            for model in other.models() if isinstance(other, Member) else ():
                self._visit(model, "")
        if isinstance(thing, Function) and thing.signature.wants_context:
            for model in filter(_is_model, _in_reach(thing.function)):
                self._visit(model, "")


def _is_model(thing: Any) -> bool:
    return callable(getattr(type(thing), "complete", None))


def _identity(thing: Any) -> object:
    """Return a key that identifies a member, function or model.

    Teams copy their agents and wrap their tools again, so a `Function` is identified by the callable that it wraps.
    """
    thing = thing.function if isinstance(thing, Function) else thing
    return (id(thing.__self__), id(thing.__func__)) if inspect.ismethod(thing) else id(thing)


def _in_reach(function: Any) -> Iterator[Any]:
    """Yield the values of the variables that a function can see.

    A `@team` function does not list its members, but they are among these values.
    """
    function = inspect.unwrap(getattr(function, "func", function))
    own = vars(function.__self__) if hasattr(getattr(function, "__self__", None), "__dict__") else {}
    enclosed = inspect.getclosurevars(function).nonlocals if inspect.isfunction(function) else {}
    seen = {**getattr(function, "__globals__", {}), **enclosed, **own}
    for name, value in sorted(seen.items()):
        if not name.startswith("__"):
            yield from value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
