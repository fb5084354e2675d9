"""A run's connection to an MCP server.

One task owns the connection, since the SDK's context managers must exit in the task that entered them.
"""

import asyncio
import os
import re
from contextlib import AsyncExitStack
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from moot.core._data import as_text
from moot.core._errors import InputError, MootError, describe, needs_extra
from moot.core._secrets import add_named_keys
from moot.core._variables import fill, required

MOST_TOOLS = 10_000
#: The SDK's own limit of 1 MiB is too small for a screenshot.
MOST_EVENT_BYTES = 64 * 2**20
#: Only a server on Streamable HTTP gives these JSON-RPC errors, which are about headers, capabilities and versions.
_NEWER_ERRORS = (-32020, -32021, -32022)
#: The formats that model services take.
_IMAGE_TYPE = re.compile(r"image/(png|jpe?g|gif|webp)\b")
_SECRET_NAME = re.compile(r"(key|token|secret|auth|cookie|credential)s?(?![a-z])|passw|authorization", re.IGNORECASE)
_IN_URL = re.compile(r"://[^/:@]*:([^/@]+)@|[?&]\w*(?:key|token|secret)\w*=([^&]+)", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class Server:
    name: str
    #: A command or a URL. `settings` holds the command's environment variables, or the URL's headers.
    target: str
    args: tuple[str, ...]
    settings: dict[str, str]
    http: bool
    cwd: str | Path | None
    timeout: float


class Lost(MootError):
    """The connection ended during a request, which the server may have acted on."""


class Connection:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._owners: list[asyncio.Task[None]] = []
        self._client: asyncio.Future[Any] | None = None
        self._tools: list[dict[str, Any]] | None = None
        #: The settings and filled-in variables, as names and values. All these values are hidden in errors. Those that
        #: look like credentials are also hidden in results.
        self._given: set[tuple[str, str]] = set()
        self._stderr: Any = None
        self._status = 200
        #: What ended an HTTP+SSE connection. The SDK says only that it closed.
        self._broken_by: Exception | None = None

    async def tools(self) -> list[dict[str, Any]]:
        found: list[Any] = []
        cursor = None
        try:
            async with asyncio.timeout(self._server.timeout):
                while self._tools is None:
                    page = await self._request("list_tools", cursor=cursor)
                    found += [(each.name, each.description or "", each.input_schema) for each in page.tools]
                    if len(found) > MOST_TOOLS:
                        raise MootError(f"the server {self._server.name} lists more than {MOST_TOOLS:,} tools")
                    if not (cursor := page.next_cursor):
                        self._tools = [{"name": n, "description": self._hide(d), "schema": s} for n, d, s in found]
        except TimeoutError:
            raise MootError(self._about(f"did not list its tools in {self._server.timeout:g} seconds")) from None
        return self._tools

    async def call(self, name: str, arguments: dict[str, Any]) -> str:
        result = await self._request("call_tool", name, arguments)
        text = "\n".join(_text(block, images=not result.is_error) for block in result.content)
        if not text and result.structured_content is not None:
            text = as_text(result.structured_content)
        if result.is_error:
            raise MootError(self._hide(text) or f"{name} failed")
        return self._hide(text)

    async def _request(self, method: str, *args: Any, **kwargs: Any) -> Any:
        if self._client is None:
            self._client = asyncio.get_running_loop().create_future()
            self._owners.append(asyncio.create_task(self._own(self._client)))
        opened = self._client
        client = await asyncio.shield(opened)
        if isinstance(client, MootError):
            raise type(client)(client.cause)
        from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

        try:
            return await getattr(client, method)(*args, **kwargs)
        except Exception as error:
            if isinstance(error, ConnectionClosedError | SessionNotFoundError) and self._client is opened:
                self._client = None  # the next request connects afresh
            lost = isinstance(error, ConnectionClosedError)
            failure = Lost(self._about("was lost", error)) if lost else MootError(self._about("failed", error))
        raise failure  # outside the handler, so that no traceback shows the SDK's error and a key in it

    async def _own(self, opened: asyncio.Future[Any]) -> None:
        with TemporaryFile("a+b", buffering=0) as self._stderr:
            try:
                async with AsyncExitStack() as stack:
                    opened.set_result(await self._open(stack, opened))
                    await asyncio.Event().wait()
            except Exception as error:
                if self._client is opened:
                    self._client = None
                if not opened.done():
                    ours = isinstance(error, InputError)
                    opened.set_result(error if ours else MootError(self._about("could not be reached", error)))

    async def _open(self, stack: AsyncExitStack, opened: asyncio.Future[Any]) -> Any:
        server = self._server
        target, *args = (self._fill(each) for each in (server.target, *server.args))
        settings = {key: self._fill(value, key) for key, value in server.settings.items()}
        self._given.update(settings.items())
        add_named_keys(self, settings)
        if server.http:
            self._given.add(("", target))
        with needs_extra("MCP", "mcp"):
            mcp = await asyncio.to_thread(import_module, "mcp")  # that takes a second or two
        if not server.http:
            parameters = mcp.StdioServerParameters(command=target, args=args, env=settings, cwd=server.cwd)
            return await stack.enter_async_context(mcp.Client(mcp.stdio_client(parameters, self._stderr)))
        return await self._open_http(stack, target, settings, opened)

    async def _open_http(
        self, stack: AsyncExitStack, url: str, headers: dict[str, str], opened: asyncio.Future[Any]
    ) -> Any:
        """Try Streamable HTTP and then HTTP+SSE, as the specification tells a client to."""
        import httpx2
        from mcp import Client
        from mcp.client.streamable_http import streamable_http_client

        from moot.toolbox._mcp_sse import sse_transport

        async def note(response: httpx2.Response) -> None:  # the SDK's errors do not give the status
            if response.request.method == "POST":
                self._status = response.status_code
                if self._status in (502, 504):  # a gateway cannot tell whether the server acted
                    raise httpx2.RequestError("no answer from behind a gateway")

        def ended(error: Exception | None) -> None:
            self._broken_by = error
            if self._client is opened and opened.done():
                self._client = None

        self._status, self._broken_by = 200, None
        http = httpx2.AsyncClient(headers=headers, timeout=None, event_hooks={"response": [note]})
        await stack.enter_async_context(http)
        transport = streamable_http_client(
            url, http_client=http, keep_open_on_network_error=True, max_sse_event_size=MOST_EVENT_BYTES
        )
        try:
            return await stack.enter_async_context(Client(transport))
        except Exception as error:
            if self._status not in (400, 404, 405) or getattr(_first(error), "code", None) in _NEWER_ERRORS:
                raise
            refusal = self._cause(error)
        self._status = 200
        try:
            # A server that uses HTTP+SSE may drop the connection if the first request is not `initialize`.
            older = Client(sse_transport(http, url, MOST_EVENT_BYTES, ended), mode="legacy")
            return await stack.enter_async_context(older)
        except Exception as error:
            tried = f"Over Streamable HTTP: {refusal}. Over HTTP+SSE: {self._cause(error)}"
        self._status, self._broken_by = 200, None
        raise MootError(f"check its url, which usually ends in /mcp or /sse. {tried}")

    def _fill(self, text: str, key: str = "") -> str:
        def noted(name: str, value: str | None) -> str:
            filled = required(name, value)
            self._given.add((f"{key} {name}", filled))
            return filled

        text = fill(text, noted)
        self._given |= {("key", password or token) for password, token in _IN_URL.findall(text)}
        return text

    def _hide(self, text: str, everything: bool = False) -> str:
        values = (value for key, value in self._given if everything or _SECRET_NAME.search(key))
        for secret in sorted({re.sub(r"^(Bearer|Basic) ", "", each).strip() for each in values}, key=len, reverse=True):
            text = text.replace(secret, "[hidden]") if len(secret) >= 8 else text
        return text

    def _cause(self, error: BaseException) -> str:
        error = _first(self._broken_by or error)
        return describe(error.__cause__ or error) + (f" (HTTP {self._status})" if self._status >= 400 else "")

    def _about(self, what: str, error: BaseException | None = None) -> str:
        text = f": {self._cause(error)}" if error else ""
        if self._stderr and not self._stderr.closed:
            self._stderr.seek(max(self._stderr.seek(0, os.SEEK_END) - 10_000, 0))
            if said := self._hide(self._stderr.read().decode(errors="replace"), True).strip():
                text += f". Its standard error ends with: {said[-500:]}"
        return f"the server {self._server.name} {what}{self._hide(text, True)}"

    async def aclose(self) -> None:
        for owner in self._owners:
            owner.cancel()
        await asyncio.gather(*self._owners, return_exceptions=True)


def _first(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _text(block: Any, *, images: bool) -> str:
    """One block of a result as text. An image becomes a `data:` URL, which the agent shows to its model as an image."""
    if block.type == "resource_link":
        return f"{block.name}: {block.uri}"
    content = getattr(block, "resource", block)
    if (text := getattr(content, "text", None)) is not None:
        return str(text)
    kind = _IMAGE_TYPE.match((getattr(content, "mime_type", None) or "").lower())
    if images and kind and (data := getattr(content, "data", None) or getattr(content, "blob", None)):
        # Some servers wrap their base64 in lines, or send a whole URL.
        data = "".join(data.rpartition(",")[2].split())
        return f"data:image/{kind[1].replace('jpg', 'jpeg')};base64,{data}"
    return f"[{block.type} content, which cannot be shown]"
