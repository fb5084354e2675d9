"""A JSON Schema for team files, made from the signatures that the loader reads.

It uses draft 7, which every editor supports. It checks only the structure: whether a named member exists is left to
the loader.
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
#: Marks a schema that moot wrote and may replace, to tell it from a user's own file.
MARK = "Made by moot. To renew it: moot init . --schema"
#: An editor reads 007 as a number, while the loader keeps it as text. So text may also be a number or a boolean.
_TEXT: Schema = {"type": ["string", "number", "boolean"]}
_NULL: Schema = {"type": "null"}
_REFERENCE = r"\.[pP][yY]:"
#: An editor reads 50_000 as text, so a number may also be text that matches this pattern. Only the YAML language server
#: uses `patternErrorMessage`; other tools ignore it.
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
#: Docstrings describe these options as Python objects, but a team file writes them differently. So their descriptions
#: always come from `_ABOUT`.
_WRITTEN_AS_YAML = ("model", "middleware")
#: Descriptions of the sections, and of common options that a constructor's docstring does not mention.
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
    """Builds the schema of what `ValueBuilder` and `TeamFile` accept. A repeated shape is defined only once."""

    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {}

    def _shared(self, name: str, make: Callable[[], Schema]) -> Schema:
        if name not in self.definitions:
            self.definitions[name] = {}  # a placeholder that ends the recursion, since teams hold teams
            self.definitions[name] = make()
        return {"allOf": [{"$ref": f"#/definitions/{name}"}]}  # draft 7 ignores whatever stands beside a $ref

    def value(self, hint: Any) -> Schema:
        allowed = choices(hint)
        # The order matters: an editor explains a mistake by the first of the forms that match best.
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
        """Return the schema of a mapping's value. A node or a state may be just a list, its second argument."""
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
        """Return a schema for the type of each option. It allows other keys too; `_only` limits those in each place."""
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
        """Return a form for each kind, and a form for a user's own pattern, whose options are unknown here."""
        own = {"type": "object", "not": {"propertyNames": {"not": {"pattern": _REFERENCE}}}}
        return [*(self._keyed(*each) | self._only([each[1], *outer], each[0]) for each in kinds(base).items()), own]

    def _keyed(self, key: str, maker: Maker) -> Schema:
        def make() -> Schema:
            body = self.arguments(maker) | {"description": _doc(maker)}
            # The key `planner` is also the name of Planner's first option. With the shared definition, the value would
            # have to match that option's schema too.
            options = self._properties(maker) if key in parameters(maker) else self._options(maker)
            return options | {"properties": options.get("properties", {}) | {key: body}, "required": [key]}

        return self._shared(key, make)


def _any(*forms: Schema) -> Schema:
    return {"anyOf": [each for index, each in enumerate(forms) if each not in forms[:index]]}


def _mapping(values: Schema | bool) -> Schema:
    return {"type": "object", "additionalProperties": values}


def _doc(maker: Maker) -> str:
    return " ".join((inspect.getdoc(maker) or "").split())
