"""A model that follows a script, in this process."""

import asyncio
from typing import Any

from msgspec.structs import replace

from moot.core._errors import ModelError
from moot.core._usage import Price
from moot.core.requests import Reply, Request
from moot.models._failures import classify
from moot.models._providers import Provider
from moot.models._reader import Rejected, check_finish
from moot.testing._script import Fault, Script, tokens, unusual_finish_reason


class ScriptedModel:
    """A fake model for tests, which gives prepared `replies` in order, one for each request.

    A reply can be text, a value to send as JSON, a `call(...)` or a list of them, a `Reply`, a `Fault`, or an exception
    to raise. It can also be a function, sync or async, that takes the `Request` and returns any of those. If the only
    reply is a function, it answers every request.

    Each reply takes `latency` seconds. `price`, `max_tokens`, `window`, `retries` and `backoff` are as for `Model`. The
    list `requests` holds every request that the model has received.
    """

    def __init__(
        self,
        *replies: Any,
        name: str = "scripted",
        latency: float = 0,
        price: Price | None = None,
        max_tokens: int | None = None,
        window: int | None = None,
        retries: int = 4,
        backoff: float = 0,
    ) -> None:
        self.name = name
        self.latency = latency
        self.price = price
        self.max_tokens = max_tokens
        self.window = window
        self.retries = retries
        self.backoff = backoff
        self.requests: list[Request] = []
        self._script = Script(replies)

    async def complete(self, request: Request) -> Reply:
        """Answer a request with the next reply of the script."""
        self.requests.append(request)
        if request.max_tokens is None:
            cap = (request.setup.params or {}).get("max_tokens", self.max_tokens)
            request = Request(request.setup, request.last, cap, request.on_text)
        step = await self._script.answer(request)
        await asyncio.sleep(self.latency)
        if isinstance(step, BaseException):
            raise step
        for piece in tokens(step.after if isinstance(step, Fault) else step.text):
            request.on_text(piece)
        if isinstance(step, Fault):
            raise self._error(step)
        return replace(step, cut_off=True) if check_finish(unusual_finish_reason(step)) else step

    def _error(self, fault: Fault) -> ModelError:
        if fault.how in ("broken", "silent"):
            return ModelError(f"{self.name} broke off its reply", "retry")
        error = classify(Rejected(fault.body, fault.how if isinstance(fault.how, int) else 200), Provider())
        return ModelError(f"{self.name} {error.cause}", error.kind, status=error.status, retry_after=fault.retry_after)
