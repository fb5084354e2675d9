"""One HTTP exchange with a model service. Importing this loads aiohttp."""

import asyncio
import io
import ipaddress
import socket
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator
from contextlib import suppress
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from moot.core import _forks as forks
from moot.core._errors import InputError, ModelError, describe
from moot.core._reasons import ReasonCode
from moot.models._deadlines import Deadline, Deadlines
from moot.models._reader import Reader, Rejected
from moot.models._sse import EventStream

MAX_REPLY_BYTES = 256 * 2**20
MAX_ERROR_BYTES = 2**20
CONNECT_SECONDS = 20
#: How long to wait for the end of the body after the end of the reply, so that the connection can be used again.
LINGER_SECONDS = 0.25
#: aiohttp wants a larger body as a file, to send it in pieces.
_LARGE_BODY = 2**20


class _Pool:
    """An event loop's connections, shared by every model."""

    def __init__(self) -> None:
        self.session, self.single_use = (
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, force_close=once, socket_factory=_socket),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            )
            for once in (False, True)
        )
        #: Each address, parsed, with its proxy. aiohttp's `trust_env` would look that up on a thread at every call.
        self.routes: dict[str, tuple[URL, URL | None]] = {}
        #: Hosts and ports of llama.cpp servers. They offer to keep a connection after a stream, then close it.
        self.closers: set[str] = set()
        self.deadlines = Deadlines()
        self.life = self._live()

    async def _live(self) -> AsyncGenerator[None, None]:
        # This generator closes the sessions when the loop shuts down. A loop has no shutdown hook, but it does finalise
        # its suspended async generators.
        loop = asyncio.get_running_loop()
        _pools[loop] = self
        try:
            yield
        finally:
            if _pools.get(loop) is self:  # else this is a forked child, and the connections are its parent's
                del _pools[loop]
                await self.session.close()
                await self.single_use.close()


_pools: dict[asyncio.AbstractEventLoop, _Pool] = {}


@forks.in_child
def _forget_pools() -> None:
    forks.never_finalize(_pools.copy())
    _pools.clear()


def _socket(address: aiohttp.AddrInfoType) -> socket.socket:
    return forks.keep_from_children(socket.socket(*address[:3]))


async def post(address: str, headers: dict[str, str], body: bytes | None, reader: Reader, patience: float) -> None:
    """Send `body` and give the reply to `reader`, waiting at most `patience` seconds for each part of it.

    With no body, the request is a GET.
    """
    pool = _pools.get(asyncio.get_running_loop())
    if pool is None:
        pool = _Pool()
        await anext(pool.life)
    url, proxy = pool.routes.get(address) or pool.routes.setdefault(address, _route(address))
    data = body and _payload(body)
    session = pool.single_use if url.raw_authority in pool.closers else pool.session
    send = session.post if body else session.get
    try:
        with Deadline(pool.deadlines, patience) as deadline:
            response = await send(url, data=data, headers=headers, proxy=proxy, allow_redirects=False)
            try:
                if response.headers.get("Server") == "llama.cpp":
                    pool.closers.add(url.raw_authority)
                if response.status != 200:
                    text = await _rest(response.content, b"", MAX_ERROR_BYTES)
                    lowered = {name.lower(): value for name, value in response.headers.items()}
                    raise Rejected(text, response.status, lowered)
                await _read(response.content, reader, deadline, patience)
            finally:
                response.release()
        return
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, TimeoutError) as error:
        if reader.finished:
            return
        failure = _failure(error, patience)
    # Raised out here so that it does not carry aiohttp's error, which holds the request's headers and so the key.
    raise failure


def _payload(body: bytes) -> aiohttp.Payload:
    if len(body) < _LARGE_BODY:
        return aiohttp.BytesPayload(body, content_type="application/json")
    return aiohttp.BytesIOPayload(io.BytesIO(body), content_type="application/json", disposition=None)


async def _read(content: aiohttp.StreamReader, reader: Reader, deadline: Deadline, patience: float) -> None:
    # Some servers stream when asked not to, or the reverse, under any content type. So the first byte decides.
    block = b""
    while not block and not content.at_eof():
        block = (await content.readany()).removeprefix(BOM_UTF8).lstrip()
    if block.startswith((b"{", b"[", b"<")):
        reader.whole(block if content.at_eof() else await _rest(content, block, MAX_REPLY_BYTES))
        return

    stream, size = EventStream(), 0
    while block:
        size += len(block)
        if size > MAX_REPLY_BYTES:
            raise _too_large(MAX_REPLY_BYTES)
        progress = reader.progress
        reader.events(stream.feed(block))
        if reader.overran:
            return  # leaving the rest unread closes the connection, which stops the generation
        if content.at_eof():
            break
        if reader.ended:
            deadline.move(LINGER_SECONDS)
            await _rest(content, b"", MAX_ERROR_BYTES)
            return
        # Comments, pings and empty deltas can go on for ever, so they count as silence.
        if reader.progress != progress:
            deadline.move(patience)
        block = await content.readany()
    # The last event may be incomplete. The reader knows whether the reply is complete without it.
    with suppress(ModelError):
        reader.events(stream.close())


async def _rest(content: aiohttp.StreamReader, start: bytes, limit: int) -> bytes:
    body = bytearray(start)
    while block := await content.readany():
        body += block
        if len(body) > limit:
            raise _too_large(limit)
    return bytes(body)


def _too_large(limit: int) -> ModelError:
    return ModelError(f"sent more than {limit:,} bytes; check base_url, or set max_tokens")


def _failure(error: Exception, patience: float) -> ModelError:
    if isinstance(error, aiohttp.ClientSSLError):
        return ModelError(f"failed TLS ({error}); check base_url, or put a private CA's certificate in SSL_CERT_FILE")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return ModelError(
            f"is behind a proxy that answered HTTP {error.status}; check HTTPS_PROXY and NO_PROXY",
            "retry" if error.status >= 500 else "final",
        )
    if isinstance(error, aiohttp.ClientConnectorError):
        return ModelError(f"cannot be reached ({error}); check that it is running, and its address", "retry")
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return ModelError(f"did not accept a connection within {CONNECT_SECONDS} s; check its address", "retry")
    if isinstance(error, TimeoutError):
        return ModelError(
            f"timed out, silent for {patience:g} s; if it is only slow, raise timeout=",
            "retry",
            reason_code=ReasonCode.TIMEOUT,
        )
    # The text of a response error includes the whole URL.
    cause = error.message if isinstance(error, aiohttp.ClientResponseError) else describe(error)
    return ModelError(f"broke off its reply ({cause})", "retry")


def _route(address: str) -> tuple[URL, URL | None]:
    url = URL(address)
    if _is_loopback(url.host or "") or proxy_bypass(url.host_port_subcomponent or ""):
        return url, None
    proxies = getproxies()
    setting = proxies.get(url.scheme) or proxies.get("all")
    if not setting:
        return url, None
    with suppress(ValueError):
        proxy = URL(setting if "://" in setting else f"http://{setting}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return url, proxy
    variable = f"{url.scheme.upper()}_PROXY"
    raise InputError(
        f"the proxy in {variable} or ALL_PROXY is not an http:// or https:// address (SOCKS is not supported); "
        f"set {variable} to one, or add {url.host} to NO_PROXY"
    )


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
