"""The ids by which a job finds its runs again. A row's run has the id JOB-ROW-VERSION.

ROW is a hash of the row's content rather than its position, so editing the table cannot give a row another row's
result. VERSION is a hash of the team and the task.
"""

import dis
import inspect
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from moot import Agent, Journal, Member, Message, Middleware
from moot.ext import Phrase
from moot.teamfile import Loaded

#: Settings that decide whether and where a row finishes, but not its result. `version_of` handles models separately.
_NOT_OF_THE_RESULT = frozenset(
    {"budget", "timeout", "max_parallel", "max_steps", "max_attempts", "max_repeats"}
    | {"pool", "url", "token", "env", "headers", "cwd", "model", "stronger_model"}
)
_PLAIN = (str, int, float, type(None))


def _digest(value: Any, size: int) -> str:
    return blake2b(json.dumps(value, default=lambda each: type(each).__name__).encode(), digest_size=size).hexdigest()


def job_id(table: Path, sheet: object, member: Member, user: str | None, journal: Journal) -> str:
    """A job's default id. It stays the same for a table and team, even if the table and the journal move together."""
    where, location = os.fspath(table.parent.resolve() / table.name), os.fspath(journal)
    if "://" not in location:
        with suppress(ValueError):  # Windows has no path from one drive to another
            where = os.path.relpath(where, location)
    name = "_".join(re.findall(r"\w+", table.stem))[:24] or "table"
    return f"{name}-{_digest([where, sheet, member.name, user], 3)}"


def content_key(row: Mapping[str, Any]) -> str:
    """A hash of a row's content. Moving a column, or adding an empty column, does not change the hash."""
    return _digest(sorted((column, value) for column, value in row.items() if value not in ("", None)), 8)


def row_key(content: str, occurrence: int) -> str:
    """The ROW part of a run's id. Equal rows get different keys, according to their order in the table."""
    return content if occurrence == 1 else _digest([content, occurrence], 8)


def run_id(job: str, row: str, version: str) -> str:
    return f"{job}-{row}-{version}"


def parse_run_id(job: str, id: str) -> tuple[str, str] | None:
    """The row's key and the version, if this is the id of one of the job's runs."""
    found = re.fullmatch(f"{re.escape(job)}-([0-9a-f]{{16}})-([0-9a-f]{{8}})", id)
    return (found[1], found[2]) if found else None


def version_of(team: Loaded, task: Sequence[Message], model: Any, models: Mapping[str, Any]) -> str:
    """A hash of the task, the models, and the team's members, settings and functions."""
    default, named = team.choose(model) or os.environ.get("MOOT_MODEL"), {**team.models, **models}
    used = set()
    for each in team.member.models():
        each = each if isinstance(each, str) or hasattr(each, "complete") else default
        each = named.get(each, each) if isinstance(each, str) else each
        name = each if isinstance(each, str | None) else getattr(each, "name", type(each).__name__)
        used.add(_digest([name, getattr(each, "params", None) or None], 8))
    said = [(message.sender, message.image or message.text) for message in task]
    return _digest([said, sorted(used), _Description().of(team.member)], 4)


class _Description:
    """A team as data that is the same in every process. It leaves out whatever running the team may change."""

    def __init__(self) -> None:
        #: By `id()`: the order in which each object was seen, and the object itself, so that its id is not reused.
        self._seen: dict[int, tuple[int, object]] = {}

    def of(self, value: Any) -> Any:
        if isinstance(value, _PLAIN):
            return value
        if isinstance(value, list | tuple):
            return [*map(self.of, value)]
        if isinstance(value, set | frozenset):
            return sorted(repr(each) for each in value if isinstance(each, _PLAIN))
        if isinstance(value, Mapping):
            return self.of([*value.items()])
        if isinstance(value, re.Pattern):
            return value.pattern
        if isinstance(value, Phrase):
            return str(value)
        if isinstance(value, CodeType):  # bytecode does not depend on comments or layout
            return [value.co_code.hex(), value.co_names, self.of(value.co_consts)]
        if inspect.ismethod(value):
            return self.of(value.__func__)
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        if isinstance(value, partial):
            return self.of([value.func, *filter(_is_constant, [*value.args, *value.keywords.values()])])
        if isinstance(value, FunctionType):
            return value.__name__ if _is_moots(value) else self.of([value.__code__, *_used_by(value)])
        if isinstance(value, Member | Middleware) or type(value).__module__.startswith("moot.teams."):
            return [type(value).__name__, self.of(dict(_settings(value)))]
        return type(value).__name__


def _is_moots(thing: type | FunctionType) -> bool:
    return (thing.__module__ or "").startswith("moot.")


def _is_fixed(value: Any) -> bool:
    """Whether a value in a user's code counts as a setting. Numbers and containers may be counters and caches."""
    return isinstance(value, str | Member | re.Pattern)


def _is_constant(value: Any) -> bool:
    """Whether a value that is never reassigned, such as a default, is constant. A list or dictionary may change."""
    if isinstance(value, tuple | frozenset):
        return all(map(_is_constant, value))
    return isinstance(value, _PLAIN) or _is_fixed(value)


def _settings(thing: Any) -> Iterator[tuple[str, Any]]:
    """Yield the constructor arguments that an object keeps as attributes, and the methods of a user's class."""
    kept = getattr(thing, "__dict__", None) or {name: getattr(thing, name) for name in getattr(thing, "__slots__", ())}
    for kind in type(thing).__mro__[:-1]:
        methods = {name: each for name, each in vars(kind).items() if isinstance(each, FunctionType)}
        for name in inspect.signature(methods["__init__"]).parameters if "__init__" in methods else ():
            value = kept.get(name, kept.get(f"_{name}"))
            if name not in _NOT_OF_THE_RESULT and value is not None and (_is_moots(kind) or _is_fixed(value)):
                yield name, value
        if not _is_moots(kind):
            yield from methods.items()
    if isinstance(thing, Member):
        yield "members", thing.members
    if isinstance(thing, Agent):
        yield "output", thing.answers.schema
        yield "briefs", thing.briefs
        yield "memory", [each.name for each in thing.memories]


def _used_by(function: FunctionType) -> Iterator[Any]:
    """The members, the texts, the constants and the functions of its own module that a function refers to."""
    codes = [function.__code__]
    names: list[str] = []
    for code in codes:
        names += code.co_names
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    yield from filter(_is_constant, [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()])
    assigned = {each.argval for code in codes for each in dis.get_instructions(code) if each.opname == "STORE_GLOBAL"}
    for name in dict.fromkeys(names):
        value = function.__globals__.get(name)
        if name.isupper() and name not in assigned and isinstance(value, int | float | tuple) and _is_constant(value):
            yield value
    values = [function.__globals__.get(name) for name in dict.fromkeys(names) if not name.startswith("__")]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the closure's variable has no value yet
            values.append(cell.cell_contents)
    for value in [*values, getattr(function, "__wrapped__", None)]:
        if isinstance(value, FunctionType):
            yield from [value] * (value.__module__ == function.__module__)
        elif isinstance(value, list | tuple | dict):
            inside = value.values() if isinstance(value, dict) else value
            yield from (each for each in inside if isinstance(each, Member))
        elif _is_fixed(value):
            yield value
