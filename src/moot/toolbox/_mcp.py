"""`MCP`: give an agent the tools of an MCP server."""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from moot.agents._tools import ToolSource
from moot.core._errors import InputError, above_zero, unknown
from moot.core._frozen import copy_with, frozen
from moot.core._reasons import ReasonCode
from moot.runtime._cancellation import Cancellation
from moot.runtime._context import Context, step_of
from moot.runtime._middleware import Middleware
from moot.toolbox._mcp_connection import Connection, Lost, Server
from moot.tools._functions import Function
from moot.tools._signatures import SchemaSignature


@frozen
class MCP(ToolSource):
    """The tools of a Model Context Protocol (MCP) server, for an agent's `tools=`.

    To start a local server, give its `command`, with `args`, `env` and `cwd` if it needs them. To reach a remote
    server, give its `url`, with `headers` if it needs them. Each run has its own connection.

    `only` and `exclude` choose tools by name. `prefix` is put before each tool's name. `timeout` is the seconds allowed
    for one call.

    `approval` makes a person approve calls: it is true for all tools, a list of names, or a dictionary of rules by
    name. `idempotent` marks the tools that are safe to call twice: it is true for all tools, or a list of names.
    """

    def __init__(
        self,
        command: str | PathLike[str] = "",  # not Path, or a team file would look for `python` in its own folder
        args: Sequence[str] = (),
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | Path | None = None,
        url: str = "",
        headers: Mapping[str, str] | None = None,
        only: Collection[str] | None = None,
        exclude: Collection[str] = (),
        approval: bool | Collection[str] | Mapping[str, bool | Callable[..., Any]] = False,
        idempotent: bool | Collection[str] = False,
        prefix: str = "",
        timeout: float = 120,
        name: str = "mcp",
        middleware: Sequence[Middleware] = (),
    ) -> None:
        super().__init__(name, middleware=middleware)
        command = str(Path(command).absolute()) if isinstance(command, PathLike) else command
        if isinstance(command, str) and "://" in command:
            raise InputError("give an MCP server's address as url, not as command")
        misplaced = (args or env) if url else headers
        if bool(command) == bool(url) or not isinstance(command, str) or misplaced:
            raise InputError("give either a command, with its args and env, or a url, with its headers")
        if any(isinstance(each, str) for each in (args, only, exclude, approval, idempotent)):
            raise InputError("give args, only, exclude, approval and idempotent as a list, not as one string")
        above_zero(timeout=timeout)
        settings = {key: str(value) for key, value in (env or headers or {}).items()}
        self.server = Server(name, url or command, tuple(map(str, args)), settings, bool(url), cwd, timeout)
        self.only, self.exclude, self.prefix = only, exclude, prefix
        self.approval, self.idempotent = approval, idempotent

    async def tools(self, ctx: Context) -> Sequence[Function]:
        """Return the server's tools that this run may use."""
        connection = ctx.resource(self, partial(Connection, self.server))
        listed = {tool["name"]: tool for tool in await ctx.record(self.name, connection.tools)}
        for option in (self.only, self.exclude, self.approval, self.idempotent):
            for name in option if isinstance(option, Collection) else ():
                if name not in listed:  # a misspelt name must not leave a tool unguarded
                    raise InputError(unknown(f"tool of {self.name}", name, listed))
        wanted = (name for name in listed if name not in self.exclude and (self.only is None or name in self.only))
        return [self._function(connection, **listed[name]) for name in wanted]

    def _function(self, connection: Connection, name: str, description: str, schema: dict[str, Any]) -> Function:
        async def call(ctx: Context, arguments: dict[str, Any]) -> str:
            try:
                return await connection.call(name, arguments)
            except Lost as error:
                if not _setting(self.idempotent, name):  # the call may have happened, so the model must not retry it
                    reason = f"{name} may have happened, but {error.cause}"
                    step_of(ctx).invocation.cancel(Cancellation(ReasonCode.IN_DOUBT, reason))
                    await ctx.wait(asyncio.get_running_loop().create_future())
                raise

        function = Function(
            call,
            name=self.prefix + name,
            description=description,
            approval=_setting(self.approval, name),
            idempotent=_setting(self.idempotent, name),
            timeout=self.server.timeout,
        )
        # Only the run's own worker calls this tool, since that worker has the connection.
        return copy_with(function, stays=True, signature=ServerSignature(call, name, schema))


def _setting(option: bool | Collection[str], name: str) -> Any:
    if isinstance(option, Mapping):
        return option.get(name, False)
    return name in option if isinstance(option, Collection) else option


class ServerSignature(SchemaSignature):
    """The server's own schema, against which the server checks the arguments."""

    def from_arguments(self, arguments: Any) -> dict[str, Any]:
        return dict(arguments)

    def bind(self, values: dict[str, Any], ctx: Callable[[], Context]) -> tuple[list[Any], dict[str, Any]]:
        return [ctx(), values], {}
