"""A tool whose parameters are described by a JSON Schema, instead of by its function's signature."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote

from moot.core._data import decode, encode
from moot.core._errors import InputError, MootError, needs_extra
from moot.core._messages import Message
from moot.tools._signatures import EMPTY, SchemaSignature

MOST_PROBLEMS = 10
_PYTHON_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}
#: The values of these keywords are data, so a "$ref" inside them is not a reference.
_DATA_KEYWORDS = frozenset({"const", "default", "enum", "examples"})
#: Where the definitions of a tool for OpenAI, Anthropic and MCP hold its schema.
_SCHEMA_HOLDERS = ("parameters", "input_schema", "inputSchema")


class Problem(NamedTuple):
    """One thing that is wrong with a call's arguments."""

    path: tuple[str | int, ...]
    text: str
    is_missing: bool = False

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path))}: {self.text}" if self.path else self.text


class CheckedSignature(SchemaSignature):
    """Checks arguments against a JSON Schema, and passes them to the function by keyword, unchanged."""

    def __init__(self, function: Callable[..., Any], name: str, schema: Mapping[str, Any]) -> None:
        super().__init__(function, name, _with_root_inlined(schema) if isinstance(schema, Mapping) else schema)
        self.schema = _without(self.schema, self._bound)
        declared = self._signature.parameters.values()
        self._takes_any_keyword = any(each.kind is each.VAR_KEYWORD for each in declared)
        self._own_parameters = dict(self._parameters)
        if self._takes_any_keyword:
            self._parameters |= {key: each for key, each in _parameters_in(self.schema) if key not in self._parameters}

    def check_schema(self) -> None:
        """Raise `InputError` if the schema is not valid, or has a `$ref` that cannot be followed."""
        for key in _SCHEMA_HOLDERS:
            if isinstance(self.schema.get(key), Mapping) and not self.schema["properties"]:
                raise InputError(
                    f"the schema of {self.name} describes a whole tool; pass only its {key!r} part as the schema"
                )
        validator = self._validator
        from jsonschema import SchemaError  # type: ignore[import-untyped]

        try:
            validator.check_schema(self.schema)
        except SchemaError as error:
            raise InputError(
                f"the schema of {self.name} is not valid; correct it at {error.json_path}: {error.message}"
            ) from None
        for reference in _references(self.schema):
            if _target(self.schema, reference) is None:
                raise InputError(
                    f"the schema of {self.name} refers to {reference!r}, which is not inside the schema; "
                    'put the definition under "$defs", and refer to it as "#/$defs/NAME"'
                )

    @cached_property
    def _validator(self) -> Any:
        with needs_extra("a tool that has a JSON Schema", "schemas"):
            from jsonschema import Draft202012Validator, validators
            from referencing import Registry

        # With an empty registry, no schema is ever fetched from the network.
        kind = validators.validator_for(self.schema, Draft202012Validator)
        return kind(_with_nullable_as_type(self.schema), registry=Registry())

    def from_arguments(self, arguments: Any) -> dict[str, Any]:
        """Check a model's arguments and return them. If they are wrong, raise `MootError` with text for the model."""
        self._refuse([*self._unexpected(arguments)] or [*self._problems(arguments)])
        return dict(arguments)

    def from_task(self, task: Sequence[Message]) -> dict[str, Any]:
        """A member's task as arguments. They are checked against the schema unless the function names them all."""
        values = super().from_task(task)
        return values if self._own_parameters.keys() >= values.keys() else self.from_arguments(decode(encode(values)))

    def from_shown(self, shown: dict[str, Any]) -> dict[str, Any]:
        """Convert some of a member's arguments from JSON data, as the journal holds them."""
        values = super().from_shown(shown)
        if not self._own_parameters.keys() >= values.keys():
            self._refuse([each for each in self._problems(shown) if not (each.is_missing and len(each.path) == 1)])
        return values

    def for_approval(self, values: dict[str, Any]) -> dict[str, Any]:
        """The arguments that an `approval` function may ask for, with the defaults of those that were left out."""
        properties = self.schema["properties"].items()
        stated = {key: each["default"] for key, each in properties if isinstance(each, Mapping) and "default" in each}
        own = {key: self._default(key) for key in self._own_parameters if not self._is_required(key)}
        return stated | own | self._bound | values

    def _refuse(self, problems: Sequence[Problem]) -> None:
        if problems:
            raise MootError(f"wrong arguments for {self.name}: {'; '.join(map(str, problems[:MOST_PROBLEMS]))}")

    def _unexpected(self, arguments: Mapping[str, Any]) -> Iterator[Problem]:
        for key in sorted(arguments):
            if self._is_reserved(key) or not (self._takes_any_keyword or key in self._parameters):
                yield Problem((key,), "Extra inputs are not permitted")

    def _is_reserved(self, key: str) -> bool:
        """Whether the program supplies this argument, so that a model must not."""
        return key in self._bound or (key in self._hints and key not in self.wants)

    def _problems(self, arguments: dict[str, Any]) -> Iterator[Problem]:
        from jsonschema.exceptions import best_match  # type: ignore[import-untyped]

        reported = set()
        for outer in self._validator.iter_errors(arguments):
            error = best_match([outer])  # inside an `anyOf`, this finds the field that is at fault
            path = tuple(error.absolute_path)
            if error.validator != "required" or not isinstance(error.validator_value, list):
                yield Problem(path, error.message if len(error.message) <= 200 else f"…{error.message[-200:]}")
                continue
            for key in error.validator_value:
                if key not in error.instance and (path, key) not in reported:
                    reported.add((path, key))
                    yield Problem((*path, key), "Field required", is_missing=True)


def _parameters_in(schema: Mapping[str, Any]) -> Iterator[tuple[str, inspect.Parameter]]:
    """A parameter for each property, the required ones first, since a member's first parameter takes its task."""
    properties, required = schema["properties"], schema.get("required")
    required = required if isinstance(required, list) else []
    for key in sorted(properties, key=lambda key: key not in required) if isinstance(properties, Mapping) else ():
        declared = _with_root_inlined(properties[key], schema) if isinstance(properties[key], Mapping) else {}
        hint = _PYTHON_TYPES.get(str(declared.get("type")), Any)
        default = EMPTY if key in required else None
        yield key, inspect.Parameter("value", inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint)


def _with_root_inlined(schema: Mapping[str, Any], root: Mapping[str, Any] | None = None) -> Mapping[str, Any]:
    """Replace a `$ref` at the top of a schema with its target.

    Model services look for the properties at the top, but a recursive type has only a `$ref` there.
    """
    target = _target(root or schema, schema["$ref"]) if isinstance(schema.get("$ref"), str) else None
    if not isinstance(target, Mapping):
        return schema
    return {**target, **{key: value for key, value in schema.items() if key != "$ref"}}


def _without(schema: dict[str, Any], keys: Mapping[str, Any]) -> dict[str, Any]:
    if not keys:
        return schema
    rest = schema | {"properties": {key: each for key, each in schema["properties"].items() if key not in keys}}
    return rest | {"required": [key for key in schema["required"] if key not in keys]} if "required" in schema else rest


def _with_nullable_as_type(schema: Any) -> Any:
    """Turn OpenAPI 3.0's `nullable`, which JSON Schema does not have, into the type "null"."""
    if isinstance(schema, list):
        return [_with_nullable_as_type(each) for each in schema]
    if not isinstance(schema, Mapping):
        return schema
    copy = {key: each if key in ("const", "enum") else _with_nullable_as_type(each) for key, each in schema.items()}
    if copy.get("nullable") is True and isinstance(copy.get("type"), str):
        copy["type"] = [copy["type"], "null"]
    return copy


def _references(schema: Any) -> Iterator[str]:
    if isinstance(schema, list):
        for each in schema:
            yield from _references(each)
    elif isinstance(schema, Mapping):
        for key, each in schema.items():
            if key == "$ref" and isinstance(each, str):
                yield each
            elif key in ("properties", "$defs", "definitions") and isinstance(each, Mapping):
                yield from _references([*each.values()])
            elif key not in _DATA_KEYWORDS:
                yield from _references(each)


def _target(root: Mapping[str, Any], reference: str) -> Any:
    """The part of a schema that a reference such as "#/$defs/Address" points to, or None."""
    start, *path = unquote(reference).split("/")
    target: Any = root if start == "#" else None
    for step in path:
        if isinstance(target, list) and step.isdecimal() and int(step) < len(target):
            target = target[int(step)]
        else:
            target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, Mapping) else None
    return target
