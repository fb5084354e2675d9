"""MCP's older HTTP+SSE transport: one GET streams the server's messages, and each of ours is a POST.

The SDK's client for it only logs a failed POST or an endpoint on another host, so the caller would wait for its
time-out and never learn the cause. Importing this module loads the SDK.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp import types
from mcp.shared.message import SessionMessage

from moot.core._errors import MootError

ENDPOINT_SECONDS = 10


@asynccontextmanager
async def sse_transport(
    http: httpx2.AsyncClient, url: str, max_event_size: int, on_end: Callable[[Exception | None], None]
) -> AsyncIterator[tuple[Any, Any]]:
    """A transport for `mcp.Client`. `on_end` is called, with any error, when the connection can no longer be used."""
    origin = httpx2.URL(url)

    def check_host(to: httpx2.URL) -> None:  # the headers may hold a key
        if (to.scheme, to.host, to.port) != (origin.scheme, origin.host, origin.port):
            raise MootError(f"it points to another host, {to.scheme}://{to.netloc.decode()}; use that host in the url")

    async def check_request(request: httpx2.Request) -> None:
        check_host(request.url)

    http.event_hooks["request"].append(check_request)
    http.follow_redirects = True
    to_session, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_session = anyio.create_memory_object_stream[SessionMessage]()

    async def receive(events: AsyncIterator[httpx2.ServerSentEvent]) -> None:
        async for event in events:
            if event.event == "message" and event.data:
                await to_session.send(SessionMessage(types.jsonrpc_message_adapter.validate_json(event.data)))

    async def post(endpoint: httpx2.URL, message: types.JSONRPCMessage) -> None:
        response = await http.post(endpoint, json=message.model_dump(mode="json", by_alias=True, exclude_unset=True))
        if response.is_client_error and isinstance(message, types.JSONRPCRequest):  # so the server did not act on it
            if response.status_code in (404, 410):
                on_end(None)
            error = types.ErrorData(code=types.INVALID_REQUEST, message="the request was refused")
            await to_session.send(SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=message.id, error=error)))
        elif not response.is_success:
            raise MootError("the server did not accept a message")

    async def exchange(events: AsyncIterator[httpx2.ServerSentEvent], endpoint: httpx2.URL) -> None:
        async def send() -> None:
            async for each in from_session:
                if isinstance(each.message, types.JSONRPCRequest):  # some servers hold the POST until the call ends
                    tasks.start_soon(post, endpoint, each.message)
                else:
                    await post(endpoint, each.message)

        with to_session:  # closing it fails the requests that still wait for an answer
            try:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(send)
                    await receive(events)
                    tasks.cancel_scope.cancel()
            except Exception as error:
                on_end(error)
            else:
                on_end(None)
        from_session.close()

    with to_session, incoming, outgoing, from_session:
        async with http.sse(url, max_event_size=max_event_size) as source:
            if not source.response.is_success:
                raise MootError(f"HTTP {source.response.status_code}")
            events = aiter(source)
            endpoint = source.response.url.join(await _endpoint(events))
            check_host(endpoint)
            async with anyio.create_task_group() as background:
                background.start_soon(exchange, events, endpoint)
                yield incoming, outgoing
                background.cancel_scope.cancel()


async def _endpoint(events: AsyncIterator[httpx2.ServerSentEvent]) -> str:
    with suppress(TimeoutError):
        async with asyncio.timeout(ENDPOINT_SECONDS):
            async for event in events:
                if event.event == "endpoint":
                    return event.data.strip()
    raise MootError("the server's event stream named no endpoint for messages")
