"""A strict model service that follows a script, over real HTTP."""

import asyncio
import re
import socket
import threading
import time
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

from moot.core._data import decode, encode
from moot.core._errors import InputError, ModelError, describe
from moot.core.requests import Reply
from moot.models._model import Model
from moot.testing import _chat as chat, _messages as messages, _responses as responses
from moot.testing._script import Fault, Script, input_tokens

if TYPE_CHECKING:
    from aiohttp import web

#: Each module has `read`, `response_body`, `stream` and `error_body`. `stream` yields None before each token, to mark
#: where the token's latency goes.
_DIALECTS = {"chat/completions": chat, "responses": responses, "messages": messages}


def _count_words(text: str) -> list[float]:
    """Return a vector of word counts, so that texts with the same words have similar vectors."""
    vector = [0.0] * 256
    for word in re.findall(r"[a-z0-9]+|\w", text.casefold()):
        vector[zlib.crc32(word.encode()) % len(vector)] += 1
    return vector


class MockService:
    """A mock model service for tests, which serves scripted `replies` over real HTTP and rejects invalid requests.

    Use it in a `with` block, where it serves on 127.0.0.1 from its own thread. The replies are the same as for
    `ScriptedModel`.

    A reply takes `latency` seconds, plus `token_latency` for each token. With `api_key`, the service rejects any other
    key. With `window`, it rejects a prompt of more tokens than that. As an embedding model, it returns `embed(text)`
    for each text.
    """

    def __init__(
        self,
        *replies: Any,
        latency: float = 0,
        token_latency: float = 0,
        api_key: str | None = None,
        window: int | None = None,
        embed: Callable[[str], Sequence[float]] = _count_words,
    ) -> None:
        self.latency = latency
        self.token_latency = token_latency
        self.api_key = api_key
        self.window = window
        self.embed = embed
        #: The texts of every request for embeddings. Those requests are in none of the other lists and counts.
        self.embedded: list[list[str]] = []
        #: The JSON body of every request.
        self.requests: list[dict[str, Any]] = []
        #: For each request that broke a rule, the rule.
        self.refused: list[str] = []
        #: Every request counts as a call. Only replies, not faults, count for tokens.
        self.calls = self.input_tokens = self.output_tokens = 0
        #: The most calls that were in flight at once.
        self.peak = 0
        self._in_flight = 0
        self._script = Script(replies)
        self._port = 0

    @property
    def url(self) -> str:
        """The service's base URL. It is available only after the `with` block has begun."""
        if not self._port:
            raise InputError("this MockService has not started; use it as `with MockService(...) as service:`")
        return f"http://127.0.0.1:{self._port}/v1"

    def model(self, name: str = "mock", **options: Any) -> Model:
        """Return a `Model` that calls this service, with short pauses between retries. `options` go to `Model`."""
        defaults: dict[str, Any] = {"base_url": self.url, "api_key": self.api_key, "backoff": 0.01}
        return Model(name, **defaults | options)

    def __enter__(self) -> Self:
        started: Future[int] = Future()
        self._stop: Future[None] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(started)), daemon=True)
        self._thread.start()
        self._port = started.result()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set_result(None)
        self._thread.join()

    async def _serve(self, started: Future[int]) -> None:
        try:
            from aiohttp import web

            app = web.Application(client_max_size=2**28)
            app.add_routes(web.post(f"/v1/{path}", self._handle) for path in _DIALECTS)
            app.router.add_post("/v1/embeddings", self._embeddings)
            runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
            await runner.setup()
            listener = socket.create_server(("127.0.0.1", 0))
            await web.SockSite(runner, listener, backlog=4096).start()
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result(listener.getsockname()[1])
        await asyncio.wrap_future(self._stop)
        await runner.cleanup()

    async def _handle(self, http: "web.Request") -> "web.StreamResponse":
        from aiohttp import web

        raw, dialect = await http.read(), _DIALECTS[http.path.removeprefix("/v1/")]
        self.calls += 1
        self._in_flight += 1
        self.peak = max(self.peak, self._in_flight)
        try:
            step = await self._decide(dialect, raw, http)
            await asyncio.sleep(self.latency)
            if isinstance(step, Fault) and isinstance(step.how, int):
                headers = {} if step.retry_after is None else {"Retry-After": f"{step.retry_after:g}"}
                return web.json_response(body=encode(dialect.error_body(step)), status=step.how, headers=headers)
            body = decode(raw)
            response = web.StreamResponse()
            response.content_type = "text/event-stream" if body.get("stream") else "application/json"
            with suppress(ConnectionError):  # The caller may hang up at any time.
                await response.prepare(http)
                await (self._stream if body.get("stream") else self._whole)(dialect, response, body, step)
                if isinstance(step, Fault) and step.how == "silent":
                    await asyncio.Event().wait()
                if isinstance(step, Fault) and step.how == "broken" and http.transport:
                    http.transport.close()
            return response
        finally:
            self._in_flight -= 1

    async def _embeddings(self, http: "web.Request") -> "web.Response":
        from aiohttp import web

        body = decode(await http.read())
        if fault := self._wrong_key(http):
            return web.json_response(body=fault.body, status=401)
        self.embedded.append(texts := [body["input"]] if isinstance(body["input"], str) else body["input"])
        try:
            vectors = [[*map(float, self.embed(text))] for text in texts]
        except Exception as error:  # a 500 would be retried
            return web.json_response(body=Fault(400, f"embed raised {describe(error)}").body, status=400)
        data = [{"object": "embedding", "index": n, "embedding": vector} for n, vector in enumerate(vectors)]
        return web.json_response(body=encode({"object": "list", "model": body["model"], "data": data}))

    def _wrong_key(self, http: "web.Request") -> Fault | None:
        if self.api_key and http.headers.get("Authorization") != f"Bearer {self.api_key}":
            return Fault(401, "incorrect API key", code="invalid_api_key")
        return None

    async def _decide(self, dialect: ModuleType, raw: bytes, http: "web.Request") -> Reply | Fault:
        try:
            body = decode(raw)
            self.requests.append(body)
            request = dialect.read(body, http.headers)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            self.refused.append(str(error) if isinstance(error, ValueError) else f"malformed: {describe(error)}")
            return Fault(400, self.refused[-1], code="invalid_request_error")
        if fault := self._wrong_key(http):
            return fault
        if self.window is not None and (size := input_tokens(request)) > self.window:
            message = f"This model's maximum context length is {self.window} tokens, and the messages take {size}"
            return Fault(400, message, code="context_length_exceeded")
        try:
            step = await self._script.answer(request)
        except ModelError as error:
            step = error
        except Exception as error:
            # A 500 would be retried, and the mistake in the test hidden.
            return Fault(400, f"the script raised {describe(error)}")
        if isinstance(step, BaseException):
            return _as_fault(step)
        if isinstance(step, Reply) and step.usage:
            self.input_tokens += step.usage.input_tokens
            self.output_tokens += step.usage.output_tokens
        return step

    async def _whole(self, dialect: ModuleType, response: "web.StreamResponse", body: Any, step: Reply | Fault) -> None:
        if isinstance(step, Fault):
            await response.write(encode(dialect.error_body(step)) if step.how == "error" else b'{"id":')
            return
        await asyncio.sleep(self.token_latency * (step.usage.output_tokens if step.usage else 0))
        await response.write(encode(dialect.response_body(body, step)))

    async def _stream(
        self, dialect: ModuleType, response: "web.StreamResponse", body: Any, step: Reply | Fault
    ) -> None:
        due = time.monotonic()
        events = list(dialect.stream(body, Reply(step.after) if isinstance(step, Fault) else step))
        if isinstance(step, Fault):
            end = max((number + 2 for number, event in enumerate(events) if event is None), default=1)
            events[end:] = [dialect.error_body(step)] if step.how == "error" else []
        for event in events:
            if isinstance(event, dict):
                name = b"event: %b\n" % event["type"].encode() if "type" in event else b""
                await response.write(b"%bdata: %b\n\n" % (name, encode(event)))
            elif event:
                await response.write(event)
            elif self.token_latency:
                # Each token has its own due time, so that the errors of many sleeps do not add up.
                due += self.token_latency
                await asyncio.sleep(due - time.monotonic())


def _as_fault(error: BaseException) -> Fault:
    if not isinstance(error, ModelError):
        return Fault(500, describe(error))
    status = error.status or (503 if error.kind == "retry" else 400)
    code = "context_length_exceeded" if error.kind == "overflow" else None
    return Fault(status, error.cause, code=code, retry_after=error.retry_after)
