"""A built-in tool that offers fewer choices than it understands."""

from collections.abc import Awaitable
from typing import Any

from moot.ext import BuiltinTool, Context, EndTurn, ToolSpec


class NarrowedTool(BuiltinTool):
    """A `tool` whose schema shows the model these `fields` in place of the tool's own.

    Not every service enforces a schema. A call that breaks the schema still reaches the tool, which can say what is
    wrong.
    """

    def __init__(self, tool: BuiltinTool, **fields: Any) -> None:
        self._tool, spec = tool, tool.spec
        self.offered = all(field.get("enum", True) for field in fields.values())
        properties = spec.parameters["properties"] | fields
        self.spec = ToolSpec(spec.name, spec.description, spec.parameters | {"properties": properties})

    def __call__(self, ctx: Context, arguments: dict[str, Any]) -> Awaitable[str | EndTurn]:
        return self._tool(ctx, arguments)
