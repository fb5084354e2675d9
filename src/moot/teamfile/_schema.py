"""A JSON Schema for team files, made from the signatures that the loader reads.

It is draft 7, which every editor knows. It sees shapes, not names: only the loader knows whether a member exists.
"""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import NoneType
from typing import Any, Literal

from moot.core._usage import Budget
from moot.members._member import Member
from moot.models._model import Model
from moot.runtime._middleware import Middleware
from moot.teamfile._kinds import ROWS, kinds
from moot.teamfile._models import MODEL_OPTION
from moot.teamfile._outputs import TYPES
from moot.teamfile._team import MEMBERS, POINTERS
from moot.teamfile._values import BOOLEANS, LISTS, Maker, choices, parameters, records

Schema = dict[str, Any]
#: By this, a schema that may be replaced is told from a file of the user's.
MARK = "Made by moot. To renew it: moot init . --schema"
#: An editor takes 007 for a number, where the loader keeps the text.
_TEXT: Schema = {"type": ["string", "number", "boolean"]}
_NULL: Schema = {"type": "null"}
_REFERENCE = r"\.[pP][yY]:"
#: To an editor, 50_000 is text. The keywords for messages are the YAML language server's; others ignore them.
_DIGITS = {"pattern": r"^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$", "patternErrorMessage": "Expected a number."}
_SWITCH = "|".join(form for word in BOOLEANS for form in (word, word.title(), word.upper()))
_SCALARS: dict[Any, Schema] = {
    bool: {
        "type": ["boolean", "string"],
        "pattern": f"^({_SWITCH})$",
        "patternErrorMessage": "Expected true or false.",
    },
    int: {"type": ["integer", "string"], **_DIGITS},
    float: {"type": ["number", "string"], **_DIGITS},
    NoneType: _NULL,
    Any: {},
} | dict.fromkeys((str, Path, Callable), _TEXT)
#: For the sections, and for common options that a constructor's docstring does not speak of.
#: A docstring describes these as Python objects, which a team file writes in another way.
_WRITTEN_AS_YAML = ("model", "middleware")
_ABOUT = {
    "models": "Models by name. `default` serves every agent that names none.",
    "agents": "Agents by name: their options, or just their instructions.",
    "people": "People by name: their options, or just what to ask them.",
    "teams": "Teams and functions by name, for use in several places.",
    "team": "The member to run: a name, or a team such as `pipeline: [first, second]`.",
    "budget": "The limits on spending. They are totals over all resumes.",
    "description": "When to use this member. Leaders, routers and speaker selectors read it.",
    "gate": "When a person is asked before the run goes on.",
    "instructions": "The agent's role, and how it is to work.",
    "middleware": "Middleware around everything inside: `redact:`, `guardrail:`, or your class as tools.py:Name.",
    "model": "A name from `models`, a short name such as ollama:qwen3, or a model's options.",
    "pool": "In a cluster, the pool of workers that makes this member's calls.",
    "tools": "Functions as tools.py:name, other members by name, or a ready-made tool such as `mcp:` or `knowledge:`.",
}


def json_schema() -> Schema:
    shapes = _SchemaBuilder()
    named = {name: shapes.arguments(maker, 1) if maker else shapes.kind(Member) for name, maker in MEMBERS.items()}
    sections = {
        name: _any(_mapping(each), _NULL) for name, each in ({"models": shapes.arguments(Model)} | named).items()
    }
    sections |= {"team": shapes.kind(Member), "budget": shapes.value(Budget | None)}
    sections["middleware"] = shapes.value(Sequence[Middleware] | None)
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": MARK,
        **_mapping(False),
        "properties": {name: each | {"description": _ABOUT[name]} for name, each in sections.items()},
        "patternProperties": {"^x-": {}},
        "required": ["team"],
        "definitions": shapes.definitions,
    }


class _SchemaBuilder:
    """What `ValueBuilder` and `TeamFile` accept. Each shape that recurs is defined once, and referred to."""

    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {}

    def _shared(self, name: str, make: Callable[[], Schema]) -> Schema:
        if name not in self.definitions:
            self.definitions[name] = {}  # teams hold teams
            self.definitions[name] = make()
        return {"allOf": [{"$ref": f"#/definitions/{name}"}]}  # draft 7 ignores whatever stands beside a $ref

    def value(self, hint: Any) -> Schema:
        allowed = choices(hint)
        # An editor explains a fault by the first form that comes closest.
        forms = [self.kind(kind) for kind in allowed if kind in ROWS]
        forms += [_SCALARS[kind] for kind in allowed if kind in _SCALARS]
        forms += [self.arguments(record) for record in records(allowed)]
        if Literal in allowed:
            forms.append({"enum": list(allowed[Literal])})
        if Mapping in allowed:
            forms.append(_mapping(self._entry((allowed[Mapping] or (Any,))[-1])))
        for kind in filter(LISTS.__contains__, allowed):
            item = self.value((allowed[kind] or (Any,))[0])
            forms += [{"type": "array", "items": item}, {"allOf": [_TEXT, item]}]
        return _any(*forms, {"type": "string", "pattern": rf"{_REFERENCE}|\$\{{"})

    def _entry(self, hint: Any) -> Schema:
        """A node or a state can be just the list that is its second argument."""
        seconds = [each.hint for record in records(choices(hint)) for each in [*parameters(record).values()][1:2]]
        return _any(self.value(hint), _NULL, *({"type": "array", **self.value(each)} for each in seconds))

    def _output(self) -> Schema:
        def make() -> Schema:
            inner = self._output()
            return _any(_TEXT, {"enum": list(TYPES)}, {"type": "array", "items": inner}, _mapping(inner))

        return self._shared("output", make)

    def _option(self, maker: Maker, name: str) -> Schema:
        wanted = parameters(maker)[name]
        if MODEL_OPTION.fullmatch(name):
            shape = self.arguments(Model)
        elif name == "output" and wanted.hint is Any:
            shape = self._output()
        else:
            shape = self.value(wanted.hint)
        if choices(wanted.hint).keys().isdisjoint({int, float}):
            shape = _any(*shape.get("anyOf", [shape]), _NULL)
        sentences = [each for each in re.split(r"(?<=\.) (?=[A-Z`])", _doc(maker)) if f"`{name}`" in each]
        notes = [_ABOUT[name]] if name in _ABOUT and (name in _WRITTEN_AS_YAML or not sentences) else sentences
        if isinstance(wanted.default, str | int | float) and wanted.default != "":
            notes.append(f"By default {str(wanted.default).lower()}.")
        return shape | {"description": " ".join(notes)} if notes else shape

    def _options(self, maker: Maker) -> Schema:
        """The type of each option. Which others may stand beside them depends on the place: see `_only`."""
        return self._shared(f"{maker.__name__}.options", lambda: self._properties(maker))

    def _properties(self, maker: Maker) -> Schema:
        return {"type": "object", "properties": {name: self._option(maker, name) for name in parameters(maker)}}

    def _only(self, makers: list[Maker], *keys: str) -> Schema:
        return {"propertyNames": _any(*map(self._names, makers), *([{"enum": list(keys)}] if keys else []))}

    def _names(self, maker: Maker) -> Schema:
        return self._shared(f"{maker.__name__}.names", lambda: {"enum": list(parameters(maker))})

    def arguments(self, maker: Maker, skip: int = 0) -> Schema:
        return self._shared(f"{maker.__name__}.arguments{skip or ''}", lambda: self._arguments(maker, skip))

    def _arguments(self, maker: Maker, skip: int) -> Schema:
        hints = {name: each.hint for name, each in parameters(maker).items() if each.positional}
        positional = list(hints)[skip:]
        forms = [self._options(maker) | self._only([maker]), _NULL]
        if not positional:
            return _any(*forms)
        first, allowed = self.value(hints[positional[0]]), choices(hints[positional[0]])
        if Mapping in allowed:
            forms.append(first | {"properties": {positional[0]: False}})
        else:
            forms.append(first | {"not": {"type": "object"}})
        if allowed.keys().isdisjoint(LISTS):
            items = [self.value(hints[name]) for name in positional]
            forms.append({"type": "array", "items": items, "additionalItems": False})
        if Member in allowed:  # the first argument may be written among the options
            pointers = {"properties": dict.fromkeys(POINTERS, self.kind(Member))} | self._only([maker], *POINTERS)
            forms.append(self._options(maker) | _any(pointers, *self._inline(Member, maker)))
        return _any(*forms)

    def kind(self, base: type) -> Schema:
        fault = f"Expected a name, or one of these keys with its own options: {', '.join(kinds(base))}."
        return self._shared(base.__name__, lambda: _any(_TEXT | {"errorMessage": fault}, *self._inline(base)))

    def _inline(self, base: type, *outer: Maker) -> list[Schema]:
        """A form for each kind, and one for a pattern of the user's own, whose options are unknown here."""
        own = {"type": "object", "not": {"propertyNames": {"not": {"pattern": _REFERENCE}}}}
        return [*(self._keyed(*each) | self._only([each[1], *outer], each[0]) for each in kinds(base).items()), own]

    def _keyed(self, key: str, maker: Maker) -> Schema:
        def make() -> Schema:
            body = self.arguments(maker) | {"description": _doc(maker)}
            # A planner's key is also the name of its first option, whose shape would then hold too.
            options = self._properties(maker) if key in parameters(maker) else self._options(maker)
            return options | {"properties": options.get("properties", {}) | {key: body}, "required": [key]}

        return self._shared(key, make)


def _any(*forms: Schema) -> Schema:
    return {"anyOf": [each for index, each in enumerate(forms) if each not in forms[:index]]}


def _mapping(values: Schema | bool) -> Schema:
    return {"type": "object", "additionalProperties": values}


def _doc(maker: Maker) -> str:
    return " ".join((inspect.getdoc(maker) or "").split())
