"""Serves each team as a tool on an MCP server."""

from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moot import InputError, MootError, __version__
from moot.agents._tools import alias
from moot.core._errors import unknown
from moot.server._service import Service, no_answer

SCHEMA = {
    "type": "object",
    "properties": {
        "task": {"type": "string", "description": "All that the team needs to know."},
        "run_id": {"type": "string", "description": "Only to collect the answer of an earlier call on this task."},
    },
    "required": ["task"],
}


async def respond(service: Service, request: Request) -> ASGIApp:
    names = {alias(name): name for name in service.teams}

    async def list_tools(*_: Any) -> types.ListToolsResult:
        tools = [
            types.Tool(name=tool, title=name, description=service.teams[name].description or name, input_schema=SCHEMA)
            for tool, name in names.items()
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(_: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if call.name not in names:
                raise InputError(unknown("tool", call.name, names))
            text, failed = await _answer(service, names[call.name], call.arguments or {}), False
        except MootError as error:
            text, failed = str(error), True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    # Nothing is kept between requests, so this needs no lifespan, which a mounted app would not get.
    server = Server("moot", version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)
    body = await request.body()
    manager = StreamableHTTPSessionManager(server, stateless=True, max_request_body_size=len(body) + 1)
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        async def again() -> Message:
            return unread.pop() if unread else await receive()

        async with manager.run():
            await manager.handle_request(scope, again, send)

    return app


async def _answer(service: Service, team: str, arguments: dict[str, Any]) -> str:
    task, earlier = arguments.get("task"), arguments.get("run_id")
    if not isinstance(task, str) or arguments.keys() - {"task", "run_id"}:
        raise InputError('give the task as text, in the argument "task"; the only other argument is "run_id"')
    id = (await service.off_loop(service.info, str(earlier))).id if earlier else None
    result = await service.result(await service.start(team, task, id=id))
    if result.status == "done":
        return result.text
    cause = no_answer(result)
    if result.status == "waiting":
        cause += "".join(f"\n- {question.text}" for question in result.questions)
        cause += "\nOnce a person has answered in the server's inbox, call again with the same task and this run_id."
    raise MootError(cause)
