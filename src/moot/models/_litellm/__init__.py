"""Models that are reached through the LiteLLM package. It takes the place of the transport under the Chat dialect."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from copy import deepcopy
from functools import partial
from importlib.util import find_spec
from typing import Any

from moot.core._data import decode, digest, encode
from moot.core._errors import InputError, ModelError, missing_extra
from moot.core._reasons import ReasonCode
from moot.core._secrets import add_keys
from moot.models._litellm import conversion, finish_reasons, host
from moot.models._litellm.failures import as_failure
from moot.models._providers import CALL_EXTRAS, Provider
from moot.models._reader import Reader

PROVIDER = Provider(
    takes_back=("reasoning_content", "reasoning_details", CALL_EXTRAS),
    variants=((r"(?i).*(claude|anthropic)", {"binds_reasoning": True, "takes_back": ("reasoning_details",)}),),
)
#: Parameters that are credentials, such as `aws_secret_access_key` and `vertex_credentials`.
_CREDENTIAL = r"secret|password|credential|(?<!cache)_key(_id)?$|(^|_)token$|headers$"
#: Parameters that say where a service is, and so whose rate limit applies.
_PLACE = r"aws_|vertex_|api_base|base_url"
#: Clouds at which each account has an address of its own.
_OWN_ADDRESSES = ("azure", "bedrock", "sagemaker", "vertex_ai")
#: With these, LiteLLM would make attempts that no budget or rate limit has counted.
_REPEATING = ("num_retries", "max_retries", "retry_policy", "fallbacks", "context_window_fallback_dict", "model_list")


class LiteLLM:
    """One model's calls to LiteLLM. `name` is LiteLLM's own, such as `bedrock/amazon.nova-pro-v1:0`."""

    def __init__(self, name: str, base_url: str, params: dict[str, Any]) -> None:
        if repeating := [key for key in _REPEATING if key in params]:
            raise InputError(
                f"moot makes the retries and fallbacks itself; take {repeating[0]!r} out of params, "
                "and use Model(retries=, fallbacks=)"
            )
        #: These go to LiteLLM only. All other parameters are recorded in the journal.
        self.credentials = {key: value for key, value in params.items() if re.search(_CREDENTIAL, key)}
        self.secrets = [*_secrets_in(self.credentials)]
        add_keys(self, *self.secrets)
        self._fixed = {"num_retries": 0, "max_retries": 0} | ({"api_base": base_url} if base_url else {})
        #: True if LiteLLM chooses the address, so that its table of prices and windows applies.
        self.at_vendor = not (base_url or params.keys() & {"api_base", "base_url"})
        #: A dummy key. With no key, LiteLLM would send the vendor's key from the environment to any address it is
        #: given.
        self._placeholder = "" if self.at_vendor or name.startswith(_OWN_ADDRESSES) else "none"
        place = {key: value for key, value in params.items() if re.match(_PLACE, key)} | self.credentials
        #: The rate limiter uses this in place of the address.
        self.endpoint = f"litellm:{name.partition('/')[0]} {base_url} {digest(encode(sorted(place.items())))}"

    def check(self) -> None:
        """Raise `InputError` if LiteLLM is not installed. This does not import it."""
        if not host.is_loaded() and find_spec("litellm") is None:
            raise InputError(missing_extra("a litellm: model", "litellm"))

    async def load(self) -> None:
        """Wait until LiteLLM is imported. That takes seconds, which are no part of a call's time-out or latency."""
        await host.loaded()

    async def chat(self, key: str, headers: dict[str, str], body: bytes, reader: Reader, patience: float) -> None:
        """Send a Chat Completions request, and give the reply to `reader`."""
        arguments = self._arguments(key, headers, conversion.to_arguments(decode(body)), patience)
        await _read(partial(_chat, arguments), reader, patience, streamed=bool(arguments.get("stream")))

    async def embed(self, key: str, headers: dict[str, str], body: bytes, reader: Reader, patience: float) -> None:
        """Send a request for embeddings, and give the reply to `reader`."""
        fields = decode(body)
        if fields.get("encoding_format") == "float":  # the default, which LiteLLM refuses for some services
            del fields["encoding_format"]
        arguments = self._arguments(key, headers, fields, patience)
        await _read(partial(_embed, arguments), reader, patience, streamed=False)

    def _arguments(self, key: str, headers: dict[str, str], fields: dict[str, Any], patience: float) -> dict[str, Any]:
        arguments: dict[str, Any] = fields | deepcopy(self.credentials) | self._fixed
        arguments["timeout"] = 2 * patience + 1  # longer than moot's time-out, so that moot's fires first
        if key or (self._placeholder and "api_key" not in arguments):
            arguments["api_key"] = key or self._placeholder
        if headers:
            arguments["extra_headers"] = (arguments.get("extra_headers") or {}) | headers
        return arguments


async def _read(
    call: Callable[[Any], AsyncIterator[bytes]], reader: Reader, patience: float, *, streamed: bool
) -> None:
    loop = asyncio.get_running_loop()
    try:
        async with asyncio.timeout(patience) as deadline, aclosing(host.stream(call, as_failure)) as pieces:
            async for piece in pieces:
                progress = reader.progress
                if streamed:
                    reader.events([piece])
                else:
                    reader.whole(piece)
                if reader.overran:
                    return
                if reader.progress != progress:
                    deadline.reschedule(loop.time() + patience)
    except TimeoutError:
        if not reader.finished:
            cause = f"timed out, silent for {patience:g} s; if it is only slow, raise timeout="
            raise ModelError(cause, "retry", reason_code=ReasonCode.TIMEOUT) from None


async def _chat(arguments: dict[str, Any], litellm: Any) -> AsyncIterator[bytes]:
    hidden = finish_reasons.hidden_in_this_task()
    response = await litellm.acompletion(**arguments)
    if not arguments.get("stream"):
        yield encode(conversion.from_chunk(response.model_dump(warnings=False), hidden))
        return
    try:
        async for chunk in response:
            # When a stream breaks off, LiteLLM adds its own finish reason, which would make a partial reply look
            # complete.
            is_finished = bool(response.received_finish_reason or response.intermittent_finish_reason)
            yield encode(conversion.from_chunk(chunk.model_dump(warnings=False), hidden, is_finished))
    finally:
        await response.aclose()


async def _embed(arguments: dict[str, Any], litellm: Any) -> AsyncIterator[bytes]:
    response = await litellm.aembedding(**arguments)
    yield encode({"data": response.model_dump(warnings=False)["data"]})


def _secrets_in(value: Any) -> Iterator[str]:
    """Yield the secret texts in a credential. Google's credential is JSON, in which only some fields are secret."""
    if isinstance(value, dict):
        for name, inner in value.items():
            if re.search(f"(?i){_CREDENTIAL}|auth|key$", name):
                yield from _secrets_in(inner)
    elif isinstance(value, str):
        yield value
        yield from re.findall(r'"(?:private_key|client_secret|refresh_token)":\s*"([^"]+)"', value)
