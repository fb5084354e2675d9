"""Keys that come from a function, for tokens that expire."""

import asyncio
import inspect
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal

from moot.core import _threads as threads
from moot.core._errors import InputError, ModelError, describe
from moot.core._secrets import add_keys, without_keys
from moot.core.requests import Reply, Request
from moot.models._limiter import Limiter

#: How many of the latest tokens are redacted from text. A function may make a new token for every call.
TOKENS_REMEMBERED = 256


class _Token:
    """Registers a token as a key to redact, for as long as this object exists."""

    def __init__(self, text: str) -> None:
        self.text = text
        add_keys(self, text)


class KeyFunction:
    """The function that a user gave as `api_key`."""

    def __init__(self, function: Callable[[], str | Awaitable[str]], model_name: str, timeout: float) -> None:
        self._function, self._model_name, self._timeout = function, model_name, timeout
        self._latest: deque[_Token] = deque(maxlen=TOKENS_REMEMBERED)
        while isinstance(function, partial):
            function = function.func
        named = function if hasattr(function, "__qualname__") else type(function)
        #: The rate limiter uses this in place of the key. It is the same for every token, and in every process.
        self.identity = f"function {getattr(named, '__module__', '')}.{named.__qualname__}"

    async def send(self, limiter: Limiter, request: Request, attempt: Callable[[str], Awaitable[Reply]]) -> Reply:
        """Make an attempt with the function's token. After a 401, ask the function again and make one more."""

        async def with_token() -> Reply:
            # The token is fetched only now, since it could expire while the call waits for the rate limit.
            token = await self._fetch()
            return await attempt(token.text)

        try:
            return await limiter.run(request, with_token)
        except ModelError as error:
            # Do not try again if part of the reply has already been streamed.
            if error.status != 401 or request.lost_output is not None:
                raise
        request.sent = False
        return await limiter.run(request, with_token)

    async def _fetch(self) -> _Token:
        value = await self._call()
        if not isinstance(value, str) or not (text := value.strip()):
            found = "empty text" if isinstance(value, str) else type(value).__name__
            raise InputError(f"the api_key function of {self._model_name!r} must return the key as text, not {found}")
        if not (text.isascii() and text.isprintable()):
            raise InputError(
                f"the api_key function of {self._model_name!r} returned a line break or a character outside ASCII"
            )
        if known := next((token for token in reversed(self._latest.copy()) if token.text == text), None):
            return known
        self._latest.append(token := _Token(text))
        return token

    async def _call(self) -> object:
        kind: Literal["retry", "final"]
        try:
            async with asyncio.timeout(self._timeout) as limit:
                value = await threads.call(self._function)
                return await value if inspect.isawaitable(value) else value
        except Exception as error:
            kind = "retry" if isinstance(error, ConnectionError | TimeoutError) else "final"
            what = f"did not return within {self._timeout:g} s" if limit.expired() else f"failed ({describe(error)})"
        # Raised out here so that it does not carry the function's error, which may hold a secret.
        raise ModelError(without_keys(f"{self._model_name} has no key, because its api_key function {what}"), kind)
