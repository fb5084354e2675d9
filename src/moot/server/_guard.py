"""The checks that every request must pass, and the format of error responses."""

import json
from collections.abc import Collection
from hmac import compare_digest

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moot.server._service import Service

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
#: A request may hold one JSON value for each this many bytes of `max_bytes`. A parsed value costs far more memory and
#: time than its bytes, most of all on the protocols' routes, which validate every value.
API_BYTES_PER_VALUE, PROTOCOL_BYTES_PER_VALUE = 20, 200
LEAST_VALUES = 10_000
#: Error messages are cut to this length, since they may quote the request.
LONGEST_MESSAGE = 10_000


def refusal(status: int, message: str, code: str | None = None, **more: str | None) -> Response:
    """Return an error in the format that OpenAI's clients read. It allows a retry only if no run was started."""
    message = message if len(message) <= LONGEST_MESSAGE else f"{message[:LONGEST_MESSAGE]}…"
    body = {"error": {"message": message, "type": "moot_error", "code": code, **more}}
    headers = {"x-should-retry": str(status in (429, 503)).lower()}
    headers |= {"www-authenticate": "Bearer"} if status == 401 else {}
    return Response(json.dumps(body), status, headers, "application/json")


class ValueCount:
    """Estimates the number of values in JSON that arrives in pieces, without parsing it.

    It counts the commas and opening brackets that are outside strings.
    """

    def __init__(self) -> None:
        self.total = 0
        self._in_string = self._wide = False
        self._backslash = b""

    def add(self, body: bytes) -> int:
        for start in range(0, len(body), 65536):
            piece = (self._backslash + body[start : start + 65536]).replace(b"\\\\", b"").replace(b'\\"', b"")
            self._backslash = b"\\" if piece.endswith(b"\\") else b""
            # In UTF-16 or UTF-32, which Python's parser also takes, a byte does not show where a string ends.
            self._wide = self._wide or b"\0" in piece
            parts = piece.split(b'"')
            outside = piece if self._wide else b"".join(parts[self._in_string :: 2])
            self._in_string ^= len(parts) % 2 == 0
            self.total += sum(map(outside.count, b",[{"))
        return self.total


class Guard:
    def __init__(
        self, app: ASGIApp, service: Service, token: str, hosts: Collection[str], public: set[str], max_bytes: int
    ) -> None:
        self.app, self.service, self.token, self.public, self.max_bytes = app, service, token, public, max_bytes
        self.hosts = {host.lower() for host in (*LOOPBACK, *hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        self.service.open()  # a mounted app gets no lifespan events
        if refused := self._check(scope):
            return await refused(scope, receive, send)
        size = 0  # counted here, since FastAPI's own limit answers in plain text and does not say what the limit is
        in_api = scope["path"].removeprefix(scope.get("root_path", "")).startswith("/api/")
        most_values = max(self.max_bytes // (API_BYTES_PER_VALUE if in_api else PROTOCOL_BYTES_PER_VALUE), LEAST_VALUES)
        values = ValueCount()

        async def sized() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > self.max_bytes:
                raise HTTPException(413, f"a request may take at most {self.max_bytes:,} bytes")
            return message

        async def counted() -> Message:
            message = await sized()
            if values.add(message.get("body", b"")) > most_values:
                while message.get("more_body"):  # a client that is still sending would not hear the refusal
                    message = await sized()
                raise HTTPException(
                    413, f"a request may hold at most {most_values:,} JSON values; send large data as one text"
                )
            return message

        return await self.app(scope, counted, send)

    def _check(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        name, _, port = host.rpartition(":")
        if (name if port.isdigit() else host) not in self.hosts:
            return refusal(403, f"this server does not accept the host name {host!r}; add it with create_app(hosts=)")
        if "origin" in headers and headers["origin"].lower() not in (f"http://{host}", f"https://{host}"):
            return refusal(403, "pages from other origins may not call this server")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        known = scheme.lower() == "bearer" and compare_digest(token.encode(), self.token.encode())
        if not known and scope["path"].removeprefix(scope.get("root_path", "")) not in self.public:
            return refusal(401, "send the server's token, as `Authorization: Bearer TOKEN`")
        return None
