"""The subset of JSON Schema that OpenAI and Anthropic can enforce on a model's answer."""

from typing import Any

_FORMATS = ("date-time", "time", "date", "duration", "email", "uuid")


def closed(schema: dict[str, Any], *, require_all: bool) -> dict[str, Any] | None:
    """Return the schema in the form that a service can enforce, where objects allow no extra properties.

    Return None if the schema allows keys or values of any kind, since closing it would rule out right answers. Bounds
    and patterns are left out. The prompt still states them, and the answer is validated against them.
    """

    def close(node: Any) -> dict[str, Any]:
        if not isinstance(node, dict) or node.keys() & {"allOf", "prefixItems", "patternProperties"}:
            raise ValueError
        kept = {"$defs": {name: close(each) for name, each in node["$defs"].items()}} if "$defs" in node else {}
        if "$ref" in node:
            return kept | {"$ref": node["$ref"]}
        if choices := node.get("anyOf") or node.get("oneOf"):
            return kept | {"anyOf": [close(each) for each in choices]}
        rules = {name: node[name] for name in ("type", "enum", "const") if name in node}
        if not rules or node.get("additionalProperties") or (rules.get("type") == "object") != ("properties" in node):
            raise ValueError
        if "properties" in node:
            fields = {name: close(each) for name, each in node["properties"].items()}
            required = list(fields) if require_all else node.get("required", [])
            rules |= {"properties": fields, "required": required, "additionalProperties": False}
        if rules.get("type") == "array":
            rules["items"] = close(node.get("items"))
        return kept | rules | ({"format": node["format"]} if node.get("format") in _FORMATS else {})

    try:
        return close(schema)
    except ValueError:
        return None
