"""Repairs a model's value to match its JSON Schema, where only one meaning is possible."""

import json
from typing import Any
from urllib.parse import unquote

from moot.core._loose_json import read_value

#: Keys under which models wrap a whole object, and a whole array.
_OBJECT_WRAPPERS = frozenset({"arguments", "args", "kwargs", "parameters", "params", "input", "properties", "value"})
_ARRAY_WRAPPERS = frozenset({"items", "item"})
#: What a model copies from the schema when it writes its values under "properties".
_SCHEMA_KEYWORDS = frozenset({"type", "title", "description", "required", "additionalProperties", "$defs", "$schema"})
_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_TYPES = frozenset({*_SCALARS.values(), "object", "array"})


def conform(value: Any, schema: Any) -> Any:
    """Return the value with these mistakes repaired, at any depth. The value that was passed in is not modified.

    - An object, an array or null is sent as a JSON string, where the schema allows no such string.
    - Null is sent for a property that is optional and cannot be null. The property is dropped, so its default applies.
    - The value is wrapped, as in {"arguments": {...}}, and only what is inside the wrapper fits.

    A valid value is returned as it is. This function never raises: validating the result is the caller's job.
    """
    try:
        return value if _is_flat_and_typed(value, schema) else _Conformer(schema).conform(value, schema)
    except (RecursionError, TypeError, AttributeError, LookupError, ValueError):
        return value  # The schema is malformed or refers to itself without end.


def _is_flat_and_typed(value: Any, schema: Any) -> bool:
    """Return whether the value is the usual tool call: scalars, each of exactly the type that its property declares."""
    if type(value) is not dict or not (properties := schema.get("properties")):
        return False
    for key, each in value.items():
        declared = properties.get(key)
        if type(declared) is not dict or declared.get("type") != _SCALARS.get(type(each), ""):
            return False
    return True


class _Conformer:
    """Repairs values for one root schema. Results are cached, or recursive unions would take exponential time."""

    def __init__(self, root: Any) -> None:
        self._root = root
        # Each entry holds its value, so that no other object can take over the id.
        self._fitted: dict[tuple[int, int], tuple[Any, bool]] = {}
        self._conformed: dict[tuple[int, int], tuple[Any, Any]] = {}

    def conform(self, value: Any, schema: Any) -> Any:
        if not isinstance(schema, dict) or self._fits(value, schema):
            return value
        if (key := (id(value), id(schema))) not in self._conformed:
            self._conformed[key] = value, self._repair(value, schema)
        return self._conformed[key][1]

    def _repair(self, value: Any, schema: dict[str, Any]) -> Any:
        if isinstance(value, str):
            return self._decode(value, schema)
        for part in self._parts(schema):
            value = self.conform(value, part)
        for branches in _unions(schema):
            if not any(self._fits(value, branch) for branch in branches):
                readings = [each for branch in branches if self._fits(each := self.conform(value, branch), branch)]
                if len({json.dumps(each, sort_keys=True) for each in readings}) == 1:
                    value = readings[0]
        if isinstance(value, list):
            return [self.conform(each, _item_schema(schema, index)) for index, each in enumerate(value)]
        if not isinstance(value, dict) or self._fits(value, schema):
            return value
        if (inner := self._unwrap(value, schema)) is not None:
            return inner
        optional = schema.get("properties", {}).keys() - set(_required(schema))
        result: dict[str, Any] = {}
        for key, each in value.items():
            declared = _property_schema(schema, key)
            if key in optional and each in (None, "null") and not self._fits(each, declared):
                if self._fits(None, declared):
                    result[key] = None
            else:
                result[key] = self.conform(each, declared)
        return result

    def _decode(self, text: str, schema: dict[str, Any]) -> Any:
        try:
            value = read_value(text)
        except ValueError:
            return text
        if value is None:
            return None if self._fits(None, schema) else text
        if isinstance(value, dict | list):
            value = self.conform(value, schema)
            # A value of the right kind is kept even if it is invalid, so that the error names the field at fault.
            if self._takes_kind(value, schema):
                return value
        return text

    def _takes_kind(self, value: Any, schema: Any) -> bool:
        if not isinstance(schema, dict):
            return schema is not False
        return (
            _has_type(value, schema)
            and all(self._takes_kind(value, part) for part in self._parts(schema))
            and all(any(self._takes_kind(value, branch) for branch in branches) for branches in _unions(schema))
        )

    def _unwrap(self, value: dict[str, Any], schema: dict[str, Any]) -> Any:
        """Return the content of a needless wrapper, or None if the value is not such a wrapper."""
        properties = schema.get("properties", {})
        keys = value.keys() - _SCHEMA_KEYWORDS if "properties" in value else set(value)
        if len(keys) != 1 or not value.keys().isdisjoint(properties):
            return None
        key = keys.pop()
        if key in _ARRAY_WRAPPERS and schema.get("type") == "array":
            inner = self.conform(value[key], schema)
            return inner if self._fits(inner, schema) else None
        if key not in _OBJECT_WRAPPERS or "properties" not in schema:
            return None
        inner = self.conform(value[key], schema)
        if not isinstance(inner, dict) or not inner.keys() <= properties.keys() or (inner and inner == properties):
            return None
        return inner if self._fits(inner, schema) else None

    def _fits(self, value: Any, schema: Any) -> bool:
        """Return False only if the value is certainly invalid. Bounds, patterns and formats are not checked."""
        if not isinstance(schema, dict):
            return schema is not False
        if not isinstance(value, dict | list):
            return self._check(value, schema)
        if (key := (id(value), id(schema))) not in self._fitted:
            self._fitted[key] = value, self._check(value, schema)
        return self._fitted[key][1]

    def _check(self, value: Any, schema: dict[str, Any]) -> bool:
        if value is None and schema.get("nullable") is True:  # OpenAPI's way to allow null
            return True
        if not _has_type(value, schema):
            return False
        if ("enum" in schema and value not in schema["enum"]) or ("const" in schema and value != schema["const"]):
            return False
        for part in self._parts(schema):
            if not self._fits(value, part):
                return False
        for branches in _unions(schema):
            if not any(self._fits(value, branch) for branch in branches):
                return False
        if isinstance(value, list):
            return all(self._fits(each, _item_schema(schema, index)) for index, each in enumerate(value))
        if isinstance(value, dict):
            return all(key in value for key in _required(schema)) and all(
                self._fits(each, _property_schema(schema, key)) for key, each in value.items()
            )
        return True

    def _parts(self, schema: dict[str, Any]) -> list[Any]:
        """The other schemas that a value must fit as well."""
        parts = list(schema.get("allOf", ()))
        if "$ref" in schema:
            parts.append(self._resolve(schema["$ref"]))
        return parts

    def _resolve(self, reference: str) -> Any:
        """Return the schema that a `$ref` points to. A reference that is not in the root schema allows any value."""
        start, *path = unquote(reference).split("/")
        target = self._root if start == "#" else True
        for step in path:
            if isinstance(target, list):
                target = target[int(step)]
            elif isinstance(target, dict):
                target = target.get(step.replace("~1", "/").replace("~0", "~"), True)
        return target


def _has_type(value: Any, schema: dict[str, Any]) -> bool:
    declared = schema.get("type")
    names = [declared] if isinstance(declared, str) else declared
    if not names or not _TYPES.issuperset(names):
        return True
    kind = "object" if isinstance(value, dict) else "array" if isinstance(value, list) else _SCALARS.get(type(value))
    if kind is None or kind in names:
        return True
    return (kind == "integer" and "number" in names) or (kind == "number" and "integer" in names and value.is_integer())


def _unions(schema: dict[str, Any]) -> list[list[Any]]:
    return [schema[keyword] for keyword in ("anyOf", "oneOf") if keyword in schema]


def _required(schema: dict[str, Any]) -> list[str]:
    # Some hand-written schemas put `"required": true` on a property.
    return required if isinstance(required := schema.get("required"), list) else []


def _property_schema(schema: dict[str, Any], key: str) -> Any:
    if key in (properties := schema.get("properties", {})):
        return properties[key]
    return True if "patternProperties" in schema else schema.get("additionalProperties", True)


def _item_schema(schema: dict[str, Any], index: int) -> Any:
    first, rest = schema.get("prefixItems", ()), schema.get("items", True)
    if isinstance(rest, list):  # a tuple, as older drafts write it
        first, rest = rest, schema.get("additionalItems", True)
    return first[index] if index < len(first) else rest
