"""Gives the JSON Schema of any type that pydantic validates, and parses a model's text as a value of that type."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from moot.core._conform import conform
from moot.core._data import encode
from moot.core._errors import InputError
from moot.core._loose_json import find_values


class Shape:
    def __init__(self, hint: Any, what: str) -> None:
        from pydantic import PydanticUserError, TypeAdapter

        self.hint, self.what = hint, what
        try:
            self.adapter: TypeAdapter[Any] = TypeAdapter(hint)
        except (PydanticUserError, TypeError) as error:
            raise InputError(f"{what} cannot be validated: {str(error).splitlines()[0]}") from None

    @cached_property
    def schema(self) -> dict[str, Any]:
        from pydantic import PydanticUserError

        try:
            return dict(_lean(self.adapter.json_schema()))
        except PydanticUserError as error:
            raise InputError(f"{self.what} cannot be written as JSON: {str(error).splitlines()[0]}") from None

    def coerce(self, value: Any) -> Any:
        """Convert a value from another member to this type. Raises ValueError."""
        try:
            return self.adapter.validate_python(value)
        except ValueError:
            return self.parse(value) if isinstance(value, str) else self.adapter.validate_json(encode(value))

    def parse(self, text: str, wrapper: str | None = None) -> Any:
        """Parse the value of this type in a text. It may stand alone, in a code fence or in prose. Raises ValueError.

        If there are several different values, the last is used only if the text calls it final. `wrapper` is the key
        under which the model was asked to put the value, if any.
        """
        found = find_values(text)
        if not found:
            raise ValueError("there is no JSON in it")
        answers = [each for each in found if not self._is_echo(each.value, wrapper)]
        if not answers:
            raise ValueError("that is the schema itself; give a value that matches it")
        fitting: list[tuple[Any, Any]] = []
        errors: list[tuple[tuple[bool, bool, int], ValueError]] = []
        failed_revision, final = None, False
        for position, (data, called_final) in enumerate(answers):
            if wrapped := isinstance(data, dict) and data.keys() == {wrapper}:
                data = data[wrapper]
            try:
                fitting.append((data, self._validate(data)))
                failed_revision, final = None, called_final
            except ValueError as error:
                # The error to report is that of the last real attempt at an answer, and not of a value in the prose.
                attempt = wrapped or self._resembles(data)
                rank = attempt, called_final, position if attempt else len(json.dumps(data))
                errors.append((rank, self._error_inside(data) or error))
                # A valid draft must not stand in for the invalid answer that follows it.
                if fitting and (wrapped or called_final or _alike(data, fitting[-1][0])):
                    failed_revision = error
        if not fitting:
            raise max(errors, key=lambda each: each[0])[1]
        if failed_revision:
            raise failed_revision
        last_data, last = fitting[-1]
        if not final and any(data != last_data and value != last for data, value in fitting):
            raise ValueError("it holds several different answers; give only the final one")
        return last

    @cached_property
    def _guide(self) -> dict[str, Any]:
        """The schema, or one that allows anything if the type has none."""
        with suppress(InputError):
            return self.schema
        return {}

    @cached_property
    def _fields(self) -> dict[str, Any]:
        """The properties of the type. The schema of a recursive type keeps them behind a reference."""
        name = self._guide.get("$ref", "").rpartition("/")[2]
        return dict(self._guide.get("$defs", {}).get(name, self._guide).get("properties", {}))

    def _validate(self, data: Any) -> Any:
        try:
            value = self.adapter.validate_json(json.dumps(data))
        except ValueError:
            if (conformed := conform(data, self._guide)) is data:
                raise
            value = self.adapter.validate_json(json.dumps(data := conformed))
        # If every field has a default, any object would be accepted as an empty answer.
        if self._fields and data and isinstance(data, dict):
            # Values written under "properties" would be ignored, and the schema's "description" taken for a field.
            misplaced = "properties" not in self._fields and data.get("type") == "object" and "properties" in data
            if misplaced or data.keys().isdisjoint(self._fields):
                raise ValueError(f"it must have the fields {', '.join(self._fields)}, at the top level")
        return value

    def _resembles(self, data: Any) -> bool:
        """Return whether the data looks like an attempt at this type.

        The data, or the list that it wraps, must be of the right JSON kind, and have one of the type's fields if the
        type has any.
        """
        if (inner := self._wrapped_list(data)) is not None:
            data = inner
        kind = {"array": list, "object": dict}.get(str(self._guide.get("type")), object)
        declared = [each.get("properties") for each in _objects_in(self._guide)]
        fields = {name for each in declared if isinstance(each, dict) for name in each}
        return isinstance(data, kind) and (not fields or any(fields & each.keys() for each in _objects_in(data)))

    def _wrapped_list(self, data: Any) -> list[Any] | None:
        """If a list was asked for and the data is an object with exactly one list, return that list. Otherwise None."""
        if self._guide.get("type") != "array" or not isinstance(data, dict):
            return None
        lists = [each for each in data.values() if isinstance(each, list)]
        return lists[0] if len(lists) == 1 else None

    def _error_inside(self, data: Any) -> ValueError | None:
        """Return the validation error of the list that the data wraps, if there is such a list and it is invalid."""
        try:
            if (inner := self._wrapped_list(data)) is not None:
                self._validate(inner)
        except ValueError as error:
            return error
        return None

    def _is_echo(self, data: Any, wrapper: str | None) -> bool:
        """Whether the data is the schema that the model was shown, or the properties of that schema."""
        if not data or not isinstance(data, dict):
            return False
        fields = {wrapper: self._guide} if wrapper else self._fields
        if data in (self._guide, fields):
            return True
        properties = data.get("properties")
        if "properties" in fields or not isinstance(properties, dict) or not fields.keys() & properties.keys():
            return False
        return all(
            isinstance(each, dict) and (not each or not each.keys().isdisjoint(("type", "$ref", "anyOf", "enum")))
            for each in properties.values()
        )


def _objects_in(data: Any) -> Iterator[dict[str, Any]]:
    values = [data]
    for value in values:
        if isinstance(value, dict):
            yield value
            values += value.values()
        elif isinstance(value, list):
            values += value


def _alike(one: Any, other: Any) -> bool:
    """Whether two values look like attempts at the same answer."""
    if isinstance(one, dict) and isinstance(other, dict):
        return not other or not one.keys().isdisjoint(other)
    return type(one) is type(other)


def problems(error: ValueError) -> str:
    """A validation error in few words, since a model may have to read it."""
    if not hasattr(error, "errors"):
        return str(error)
    said = [(".".join(map(str, each["loc"])), each["msg"].removeprefix("Value error, ")) for each in error.errors()]
    listed = [f"{field}: {problem}" if field else problem for field, problem in said]
    return "; ".join(listed[:10])


def _lean(schema: Any) -> Any:
    """A schema without its generated titles, which cost tokens and say nothing."""
    if isinstance(schema, list):
        return [_lean(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    lean = {}
    for key, value in schema.items():
        if key in ("properties", "$defs", "patternProperties"):
            lean[key] = {name: _lean(each) for name, each in value.items()}
        elif key != "title":
            lean[key] = value if key in ("default", "const", "enum", "examples") else _lean(value)
    return lean
