"""Output types whose JSON Schema offers a model only valid choices, but which can parse other answers too."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

TEXT = {"type": "string"}


def record(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The schema of an object that has all these fields, in this order."""
    return {"type": "object", "properties": dict(fields), "required": [*fields]}


def asked_as(hint: Any, schema: dict[str, Any], fault: Callable[[Any], str | None] = lambda value: None) -> Any:
    """Return a type that is parsed as `hint`, but is shown to the model as `schema`.

    Not every service enforces a schema, so `fault` says what is wrong with a value, if anything. `fault` is part of the
    type instead of an agent's check, because after a type error the model's next call is constrained to the schema.
    """
    from pydantic import AfterValidator, WithJsonSchema

    def sound(value: Any) -> Any:
        if reason := fault(value):
            raise ValueError(reason)
        return value

    return Annotated[hint, AfterValidator(sound), WithJsonSchema(schema)]
