"""What a team adds to an agent: built-in tools that arrange the work, and hooks that rewrite or check answers."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from moot.core._errors import MootError, unknown
from moot.core._names import nearest
from moot.core.requests import ToolSpec, Turn
from moot.runtime._context import Context

#: The JSON Schema of a text argument, for a `BuiltinTool`.
TEXT = {"type": "string"}
#: The JSON Schema of a list of texts, for a `BuiltinTool`.
NAMES = {"type": "array", "items": TEXT}


class EndTurn(NamedTuple):
    """What a `BuiltinTool` returns to end the agent's turn. The turn ends once every tool call has its result."""

    #: The text that the turn ends with.
    text: str
    #: Whether the text is the agent's answer, which must have the `output` type and pass the checks.
    checked: bool


class BuiltinTool:
    """A tool that a team gives to an agent to arrange the work, such as a handoff.

    The tool runs again on every resume, as a team's code does, so it must have no side effects.

    `act` is an async function that takes the `Context` and the arguments, and its name is the tool's name.
    `description` is shown to the model. `fields` give each argument's JSON Schema, and `optional` names the arguments
    that may be left out.
    """

    #: Whether the model is told about the tool. If not, the tool still answers a call, and can say why the call is not
    #: allowed.
    offered = True
    #: Whether the tool is refused in a reply that has other calls, because the model must read their results first.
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
    """Return the JSON Schema of a text that must be one of `names`."""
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
    """The tools and checks that a team, or a source of tools, adds to an agent for one run.

    Subclass this and override the methods that you need. See `Agent.playing` and `ToolSource.role`.
    """

    #: Set this if `expand` replaces references such as `{{r1}}`. Text that may hold one is then not streamed.
    rewrites_answers = False
    #: Set this if `check` may send an answer back. The answer is then not streamed.
    checks_answers = False

    def tools(self) -> Sequence[BuiltinTool]:
        """Return the built-in tools that the role adds to the agent."""
        return ()

    def expand(self, text: str, in_json: bool) -> str:
        """Return the agent's answer with its references replaced. May raise `Rejected`."""
        return text

    async def expand_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments to run one of the agent's own tools with. A `MootError` goes back to the model."""
        return arguments

    def on_result(self, arguments: dict[str, Any], result: str) -> None:
        """Called with each result of the agent's function tools, whether new or read from the journal."""

    def check(self, answer: Any, view: Turn) -> None:
        """Check an answer that has the right type, and raise `Rejected` to send it back.

        `view` is the agent's history. The check runs again on every resume, so it must have no side effects.
        """

    def to_keep(self) -> dict[str, Any]:
        """Return JSON data that the agent's next turn will find in `ctx.kept`."""
        return {}

    def on_refusal(self) -> None:
        """Called when a call to a built-in tool is refused because of its arguments."""

    def reminder(self) -> str:
        """Return the text that the agent must still know after compaction."""
        return ""
