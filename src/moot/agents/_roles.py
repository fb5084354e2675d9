"""What a team adds to an agent: tools that only arrange things, and a say in how its answers are read."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from moot.core._errors import MootError, unknown
from moot.core._names import nearest
from moot.core.requests import ToolSpec, Turn
from moot.runtime._context import Context

TEXT = {"type": "string"}
NAMES = {"type": "array", "items": TEXT}


class EndTurn(NamedTuple):
    """What a tool returns to end the agent's turn, once every call is answered."""

    text: str
    #: It is the agent's answer, and must have its type and pass its checks.
    checked: bool


class BuiltinTool:
    """A tool that only arranges things, so it is no effect: it runs again on every resume, as a team does."""

    #: A tool that is not offered still answers a model that calls it anyway, and can say why that is no legal move.
    offered = True
    #: It is refused beside other calls, since the model must read their results first.
    goes_alone = False

    def __init__(
        self,
        act: Callable[..., Awaitable[str | EndTurn]],
        description: str,
        optional: Sequence[str] = (),
        **fields: Any,
    ) -> None:
        self._act = act
        required = [name for name in fields if name not in optional]
        self.spec = ToolSpec(act.__name__, description, {"type": "object", "properties": fields, "required": required})

    def __call__(self, ctx: Context, arguments: dict[str, Any]) -> Awaitable[str | EndTurn]:
        fields = self.spec.parameters["properties"]
        given = {name: _valid(name, value, fields) for name, value in arguments.items() if value is not None}
        if missing := [name for name in self.spec.parameters["required"] if name not in given]:
            raise MootError(f"{self.spec.name} needs {' and '.join(missing)}")
        return self._act(ctx, **given)


def enum_schema(names: Sequence[str]) -> dict[str, Any]:
    """The JSON Schema of a choice among names."""
    return TEXT | {"enum": list(names)}


def _valid(name: str, value: Any, fields: dict[str, Any]) -> Any:
    if name not in fields:
        raise MootError(unknown("argument", name, fields))
    kind, names = fields[name]["type"], fields[name].get("enum")
    if kind == "array":
        return [
            _valid(name, each, {name: fields[name]["items"]}) for each in (value if type(value) is list else [value])
        ]
    if kind == "integer" and str(value).isdecimal():
        return int(value)
    if kind == "integer" or not isinstance(value, str):
        raise MootError(f"{name} must be of type {kind}")
    if names and (value := nearest(value, names)) not in names:
        raise MootError(unknown("name", value, names))
    return value


class Role:
    """What a team or a source of tools adds to an agent for one run: see `Agent.playing` and `ToolSource.role`."""

    #: Its `expand` replaces references such as {{r1}}, so text that may hold one is not streamed.
    rewrites_answers = False
    #: Its `check` may send an answer back, so the answer is not streamed.
    checks_answers = False

    def tools(self) -> Sequence[BuiltinTool]:
        return ()

    def expand(self, text: str, in_json: bool) -> str:
        """The agent's answer as it is to be read. May raise `Rejected`."""
        return text

    async def expand_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments with which one of the agent's own tools is to run. A `MootError` goes back to the model."""
        return arguments

    def on_result(self, arguments: dict[str, Any], result: str) -> None:
        """A function that the agent has as a tool gave this result, now or in the record."""

    def check(self, answer: Any, view: Turn) -> None:
        """Raise `Rejected` to send back an answer of the right type. It is no effect, so it runs on every resume."""

    def to_keep(self) -> dict[str, Any]:
        """JSON data that the agent's next turn finds in `ctx.kept`."""
        return {}

    def on_refusal(self) -> None:
        """A call of a built-in tool was refused for its arguments."""

    def reminder(self) -> str:
        """What the agent must still know after its view is compacted."""
        return ""
