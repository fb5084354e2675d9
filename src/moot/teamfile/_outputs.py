"""An agent's output type, written without Python."""

import re
from datetime import date
from types import GenericAlias
from typing import Annotated, Any, Literal

from moot.teamfile._values import is_reference, reference
from moot.teamfile._yaml import YamlNode

TYPES = {"text": str, "integer": int, "number": float, "boolean": bool, "date": date}
_KNOWN = TYPES | {"str": str, "string": str, "int": int, "float": float, "bool": bool}
_FIELD = re.compile(r"(?:list\[(?P<item>\w+)\]|(?P<name>\w+))(?P<optional>\?)? *(?:[(（](?P<about>.+)[)）])?")


def output_type(node: YamlNode, name: str = "Output") -> Any:
    if is_reference(node):
        return reference(node)
    if not node.value:
        raise node.error("an output needs a type, a list of choices or a mapping of fields")
    if isinstance(node.value, dict):
        # Unlike a pydantic class, a TypedDict takes any field name. Pydantic refuses `typing.TypedDict` before 3.12.
        import typing_extensions

        record: Any = typing_extensions.TypedDict
        return record(name, {key: output_type(node.value[key], f"{name}_{n}") for n, key in enumerate(node.value)})
    if isinstance(node.value, list):
        if len(node.value) == 1:  # a single item means a list of that type, and not a choice
            return GenericAlias(list, output_type(node.value[0], name))
        for each in node.value:
            if not each.text:
                raise each.error("a choice must be some text or a whole number")
        numbers = all(type(each.data()) is int for each in node.value)
        return Literal[tuple(each.data() if numbers else each.text for each in node.value)]
    found = _FIELD.fullmatch(node.text.strip())
    if not found or not (kind := _KNOWN.get(found["item"] or found["name"])):
        raise node.unknown("type", [*TYPES, "[text]", "[one, other]", "module.py:Name"])
    hint: Any = GenericAlias(list, kind) if found["item"] else kind
    hint = hint | None if found["optional"] else hint
    if found["about"]:
        from pydantic import Field

        return Annotated[hint, Field(description=found["about"])]
    return hint
