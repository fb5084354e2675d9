"""A JSON Schema as a short pattern to fill in, such as {"total": <integer>}.

A small model that is shown a schema copies it, or answers at once. A pattern also takes half the tokens.
"""

from functools import partial
from typing import Any

from moot.core._data import as_text, encode

#: The keywords that the pattern itself expresses, or that a model does not need. Any other keyword becomes a note.
_EXPRESSED = {"type", "properties", "required", "items", "prefixItems", "additionalProperties", "default"}
_EXPRESSED |= {"enum", "const", "anyOf", "oneOf", "discriminator", "$ref", "$defs", "description"}


class _Recursive(Exception):
    pass


def sketch(schema: dict[str, Any]) -> str:
    """Return the pattern for a schema. A recursive type has no finite pattern, so its JSON Schema is shown instead."""
    sketcher = _Sketcher(schema.get("$defs", {}))
    try:
        return "\n".join([sketcher.pattern(schema, "", ()), *sketcher.footnotes])
    except _Recursive:
        return f"<JSON Schema: {as_text(schema)}>"


class _Sketcher:
    def __init__(self, definitions: dict[str, Any]) -> None:
        self._definitions = definitions
        #: The notes on everything but plain values. They follow the pattern, or a model would copy them into its JSON.
        self.footnotes: list[str] = []

    def pattern(self, schema: Any, field: str, inside: tuple[str, ...], *, optional: bool = False) -> str:
        schema = schema if isinstance(schema, dict) else {}
        if name := schema.get("$ref", "").rpartition("/")[2]:
            if name in inside or name not in self._definitions:
                raise _Recursive
            schema, inside = self._definitions[name] | schema, (*inside, name)
        notes = ["optional"] * optional + [f"{key} {as_text(schema[key])}" for key in schema if key not in _EXPRESSED]
        notes += [" ".join(schema["description"].split())] if schema.get("description") else []
        if (shape := self._shape(schema, field, inside)) is None:
            kind = as_text(schema.get("type", "any value")).replace("boolean", "true or false")
            return f"<{'; '.join([kind, *notes])}>"
        if notes:
            self.footnotes.append(f"({field}: {'; '.join(notes)})" if field else f"({'; '.join(notes)})")
        return shape

    def _shape(self, schema: dict[str, Any], field: str, inside: tuple[str, ...]) -> str | None:
        """Return the pattern of an enum, a union, an object, an array or null. Return None for a plain value."""
        inner = partial(self.pattern, field=field, inside=inside)
        if "const" in schema or "enum" in schema:
            values = [encode(each).decode() for each in schema.get("enum") or [schema.get("const")]]
            return f"<{' or '.join(values)}>" if values[1:] else values[0]
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            return " or ".join(map(inner, choices))
        if "properties" in schema:
            required = schema.get("required", ())
            pairs = [
                f"{encode(key).decode()}: {self.pattern(each, key, inside, optional=key not in required)}"
                for key, each in schema["properties"].items()
            ]
            return "{" + ", ".join(pairs) + "}"
        if "prefixItems" in schema:
            return "[" + ", ".join(map(inner, schema["prefixItems"])) + "]"
        if schema.get("type") == "array":
            return f"[{inner(schema.get('items'))}, ...]"
        if schema.get("type") == "object":
            return f"{{<key>: {inner(schema.get('additionalProperties'))}, ...}}"
        return "null" if schema.get("type") == "null" else None
