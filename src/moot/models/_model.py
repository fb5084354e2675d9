"""A model, at a service or in this process."""

import asyncio
import math
import os
import re
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import cache, cached_property, partial
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import parse_qsl, urlsplit

from moot.core._data import decode, encode
from moot.core._errors import InputError, ModelError, at_least, unknown
from moot.core._frozen import frozen
from moot.core._reasons import ReasonCode
from moot.core._secrets import add_keys, add_named_keys, without_keys
from moot.core._tokens import estimate, estimate_input
from moot.core._usage import Price
from moot.core.requests import CAP_FIELDS, Reply, Request
from moot.models._addresses import endpoint_address, shown_address, split_address
from moot.models._advice import advice_for, litellm_advice
from moot.models._dialect import Dialect
from moot.models._failures import classify
from moot.models._keys import KeyFunction
from moot.models._limiter import Limiter, limiter_for
from moot.models._prices import ListPrice, cost_with_writes, list_price
from moot.models._providers import PROVIDERS, provider_at
from moot.models._reader import Reader, Rejected
from moot.models._windows import known_window

if TYPE_CHECKING:
    from moot.models._litellm import LiteLLM
    from moot.models._local import LocalModel

#: Each dialect has a module in this package, which holds a class of the same name.
DIALECTS = ("chat", "responses", "messages")
_LONGEST_CAUSE = 800
#: A user who sets one of these headers has given the key that way, so no other key is required.
_KEY_HEADERS = ("authorization", "x-api-key", "api-key")


@frozen
class Model:
    """A language model, with the settings for calling it.

    Args:
        name: `"provider:name"`, `"litellm:name"`, `"local"`, or any name together with a `base_url`.
        base_url: The address of the service. A provider has its own by default.
        api_key: The key, or a sync or async function that returns it. The function is called for each attempt.
            By default the key is read from the provider's environment variable.
        dialect: The API that the service speaks: Chat Completions, OpenAI Responses or Anthropic Messages.
        price: The price per million tokens. By default it is the vendor's list price, if moot knows that.
        max_tokens: The most tokens in one reply.
        window: The context window: the tokens that a prompt and its reply must fit in.
        stream: Whether to ask for the reply as a stream.
        timeout: The longest silence before the reply or between its pieces, in seconds.
        retries: How many more attempts follow a temporary failure.
        backoff: The pause before the first retry, in seconds. Later pauses are longer.
        fallbacks: The models that take over a call when this model fails, in order.
        cache: The seconds for which a reply is reused for the same request. True is an hour.
        requests_per_minute: A rate limit, shared by every model with this address and key.
        tokens_per_minute: A rate limit on input and output tokens, shared in the same way.
        max_parallel: The most calls in progress at once, shared in the same way.
        temperature: The sampling temperature. Like the next three, it is sent only if it is set.
        top_p: The share of probability that tokens are sampled from.
        seed: The seed for sampling.
        stop: Text at which the model ends its reply.
        send_reasoning: Whether a reply's reasoning and signatures are sent back in later requests.
        params: Other fields for every request, sent as they are.
        headers: Other HTTP headers for every request.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | Callable[[], str | Awaitable[str]] | None = None,
        dialect: Literal["chat", "responses", "messages"] | None = None,
        price: Price | None = None,
        max_tokens: int | None = None,
        window: int | None = None,
        stream: bool = True,
        timeout: float = 300,
        retries: int = 8,
        backoff: float = 0.25,
        fallbacks: "Sequence[str | Model]" = (),
        cache: bool | float = False,
        requests_per_minute: int | None = None,
        tokens_per_minute: int | None = None,
        max_parallel: int | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop: str | Sequence[str] | None = None,
        send_reasoning: bool = True,
        params: dict[str, Any] | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"a model needs a name such as 'dashscope:qwen3.7-plus' or 'local', not {name!r}")
        _expect(str, "text", base_url=base_url)
        if not callable(api_key):
            _expect(str, "text, or a function that returns text", api_key=api_key)
        _expect(bool, "True or False", stream=stream, send_reasoning=send_reasoning)
        _expect((int, float), "a number", timeout=timeout, backoff=backoff, temperature=temperature, top_p=top_p)
        _expect(Price, "a Price(input=, output=)", price=price)
        _expect(dict, "a dict", params=params, headers=headers)
        if timeout is None or backoff is None or not (0 < timeout < math.inf and 0 <= backoff < math.inf):
            raise InputError(f"timeout must be above 0 and backoff at least 0 seconds, not {timeout} and {backoff}")
        if dialect not in (None, *DIALECTS):
            raise InputError(unknown("dialect", str(dialect), DIALECTS))
        at_least(0, retries=retries)
        at_least(256, window=256 if window is None else window)
        at_least(1, max_parallel=1 if max_parallel is None else max_parallel)
        rates = {"requests_per_minute": requests_per_minute, "tokens_per_minute": tokens_per_minute}
        #: Seconds for which a reply may be used again; 0 for never.
        self.cache = 3600 if cache is True else cache or 0
        for option, value in (rates | {"cache": self.cache or None}).items():
            if value is not None and (type(value) not in (int, float) or not 0 < value < math.inf):
                raise InputError(f"Model({option}=) must be a number above 0, not {value!r}")
        _expect((list, tuple), "a list of models", fallbacks=fallbacks)
        self.fallbacks = tuple(Model(other) if isinstance(other, str) else other for other in fallbacks or ())
        if not all(hasattr(other, "complete") for other in self.fallbacks):
            raise InputError("each of Model(fallbacks=) must be a model or the name of one")
        self._limits: dict[str, Any] = rates | {"max_parallel": max_parallel}

        self.name, self.window, self._own_window = name.strip(), window, window
        self.timeout, self.retries, self.backoff = timeout, retries, backoff
        named = {"temperature": temperature, "top_p": top_p, "seed": seed, "stop": stop, "max_tokens": max_tokens}
        sent = decode(encode(params or {})) | {key: value for key, value in named.items() if value is not None}
        prefix, colon, rest = self.name.partition(":")
        provider = PROVIDERS.get(prefix) if colon else None
        self._litellm: LiteLLM | None = None
        if colon and prefix == "litellm" and provider is None:
            from moot.models import _litellm as litellm

            if dialect not in (None, "chat"):
                raise InputError("LiteLLM chooses the API for a litellm: model, so leave out dialect=")
            provider, self._litellm = litellm.PROVIDER, litellm.LiteLLM(rest, (base_url or "").strip(), sent)
            sent = {key: value for key, value in sent.items() if key not in self._litellm.credentials}
        # `params` leaves out the cap on output tokens. A cap does not change a reply that ends within it, so recorded
        # calls stay valid when the user raises the cap.
        self.params: dict[str, Any] = {key: value for key, value in sent.items() if key not in CAP_FIELDS}
        self.max_tokens: int | None = next((sent[field] for field in CAP_FIELDS if field in sent), None)
        if self.max_tokens is not None:
            at_least(1, max_tokens=self.max_tokens)

        self._source = rest if prefix == "local" and not base_url else None
        if self._source is not None:
            from moot.models._local.server import CONTEXT_TOKENS, REPLY_TOKENS

            self.window, self.max_tokens = window or CONTEXT_TOKENS, self.max_tokens or REPLY_TOKENS
        self._wire_name = rest if provider else self.name
        if not self._wire_name:
            raise InputError(f"{name!r} names a provider but no model; write '{prefix}:NAME'")
        self.base_url = (base_url or (provider.base_url if provider else "")).strip()
        url = split_address(self.base_url) if self.base_url else urlsplit("")
        provider = provider if provider and self._litellm else provider_at(url, provider)
        self._provider = provider.for_model(self._wire_name, dialect)
        self._at_vendor = self._provider.owns(url)
        if self.window is None and self._at_vendor:
            self.window = known_window(self._provider.window_list, self._wire_name)
        if self.window is None and self._litellm and self._litellm.at_vendor:
            from moot.models._litellm.catalog import window_of

            self.window = window_of(self._wire_name, self.params)
        if self._provider.dialect == "chat":
            sent = self._provider.chat_params | sent
        #: The sampling seed, if every request uses the same seed.
        self.seed: int | None = self.params.get("seed", self._provider.fixed_seed)
        self._api_key = None if callable(api_key) else api_key
        self._key_function = KeyFunction(api_key, self.name, timeout) if callable(api_key) else None
        self._headers = _checked(headers or {})
        add_keys(self, self._api_key)
        add_named_keys(self, self._headers | dict(parse_qsl(url.query)))
        self._price = price
        self._options = {"params": sent, "stream": stream, "send_reasoning": send_reasoning}
        self._dialects: dict[str, Dialect] = {}
        self._limiters: dict[str, Limiter] = {}

    def __repr__(self) -> str:
        return f"<Model {self.name}" + (f" at {shown_address(self.base_url)}>" if self.base_url else ">")

    @cached_property
    def price(self) -> Price | ListPrice | None:
        """The price that was given, or else the vendor's list price. None if neither is known."""
        if self._price is not None:
            return self._price
        if self._source is not None:
            return Price(0, 0)
        if self._at_vendor and self._provider.price_list:
            return list_price(self._provider.price_list, self._wire_name)
        if self._litellm and self._litellm.at_vendor:
            from moot.models._litellm.catalog import price_of

            return price_of(self._wire_name, self.params)
        return None

    def caps_only_the_answer(self, params: dict[str, Any]) -> bool:
        """Whether `max_tokens` leaves out this model's reasoning, so that a budget must reserve more than it."""
        if not self._provider.thinking_budget:
            return False
        dialect = self._dialects.get(self._wire_name) or self._dialect(self.base_url, self._wire_name)
        return dialect.caps_only_the_answer(self.params | params)

    def check(self) -> None:
        """Raise `InputError` if this model lacks an address, a key or a package. No request is sent."""
        if self._litellm:
            self._litellm.check()
        if self._source is None:
            self._key()
        else:
            self._local.check()

    def complete(self, request: Request) -> Coroutine[Any, Any, Reply]:
        """Send a request and return the reply, or raise `ModelError`. Retries and fallbacks are made by the run."""
        if self._key_function or self._litellm:
            return self._send_when_ready(request)
        if self._source is None:
            return self._send(request, self.base_url, self._key(), self._wire_name)
        return self._local.complete(request, self._send)

    @cached_property
    def _local(self) -> "LocalModel":
        from moot.models._local import LocalModel

        return LocalModel(self._source or "", self.max_tokens)

    def _key(self) -> str:
        """The fixed key to send, or empty text. Raises `InputError` if an address or a required key is missing."""
        if not (self.base_url or self._litellm):
            if self.name.rpartition(":")[0].lower().endswith(".py"):
                raise InputError(
                    f"{self.name!r} names a Python object, which only a team file can load. "
                    "List it under `models` in that file, and use its name there as the model"
                )
            prefix, colon, _ = self.name.partition(":")
            cause = (
                unknown("provider", prefix, [*PROVIDERS, "litellm", "local"]) + ". "
                if colon and prefix not in PROVIDERS
                else ""
            )
            raise InputError(
                f"{cause}The model {self.name!r} has no address: give it a base_url, "
                "or name it as in 'dashscope:qwen3.7-plus', 'ollama:qwen3:8b' or 'local'"
            )
        if self._key_function:
            return ""
        variable = self._provider.key_variable if self._at_vendor else ""
        key = (self._api_key or (os.environ.get(variable, "") if variable else "")).strip()
        if variable and not key and self._headers.keys().isdisjoint(_KEY_HEADERS):
            raise InputError(f"the model {self.name!r} needs a key: set {variable}, or pass api_key=")
        if not (key.isascii() and key.isprintable()):
            raise InputError(
                f"the key for {self.name!r} holds a line break or a character outside ASCII; copy it again"
            )
        return key

    def _note_loss(self, request: Request, reader: Reader, *, waited: bool) -> None:
        """Record the output that a failed attempt may be billed for. Without streaming, that is its whole cap."""
        if (received := reader.received()) is not None:
            request.lost_output = estimate(received)
        elif waited:
            request.lost_output = 0 if self._options["stream"] else request.max_tokens or self.max_tokens or 0

    async def _keep_inside_window(self, request: Request, headers: dict[str, str]) -> None:
        from moot.models._ollama import served_window

        if served := await served_window(self.base_url, headers, self._wire_name, self.timeout):
            # `@frozen` would refuse a plain assignment.
            vars(self)["window"] = min(served, self._own_window or served)
            if (size := estimate_input(request)) > served - served // 16:  # the reply must fit too
                raise ModelError(
                    f"has a window of {served:,} tokens, and would cut this prompt of about {size:,}; "
                    "start Ollama with a larger OLLAMA_CONTEXT_LENGTH",
                    "overflow",
                )

    def _send(self, request: Request, base_url: str, api_key: str, model_name: str) -> Coroutine[Any, Any, Reply]:
        limiter = self._limiters.get(api_key)
        if limiter is None:
            limiter = self._limiters[api_key] = limiter_for(base_url, api_key, **self._limits)
        request.sent = False
        return limiter.run(request, partial(self._attempt, request, base_url, api_key, model_name))

    async def _send_when_ready(self, request: Request) -> Reply:
        if self._source is not None:  # the local server has a key of its own
            return await self._local.complete(request, self._send)
        attempt = partial(self._attempt, request, self.base_url, model_name=self._wire_name)
        return await self._run_limited(request, "", attempt)

    async def _run_limited(self, request: Request, path: str, attempt: Callable[[str], Awaitable[Reply]]) -> Reply:
        """Call `attempt` with the key, under the rate limit of `path`, once LiteLLM is loaded if it is needed."""
        request.sent = False
        key, endpoint = self._key(), endpoint_address(self.base_url, path) if path else self.base_url
        if self._litellm:
            self._litellm.check()
            await self._litellm.load()
            endpoint = self._litellm.endpoint + path
        if function := self._key_function:
            return await function.send(limiter_for(endpoint, function.identity, **self._limits), request, attempt)
        return await limiter_for(endpoint, key, **self._limits).run(request, partial(attempt, key))

    def _dialect(self, base_url: str, model_name: str) -> Dialect:
        kind = self._provider.dialect
        build = getattr(import_module(f"moot.models._{kind}"), kind.title())
        dialect = build(self._provider, model_name, shown_address(base_url), **self._options)
        return self._dialects.setdefault(model_name, dialect)

    async def _attempt(self, request: Request, base_url: str, api_key: str, model_name: str) -> Reply:
        dialect = self._dialects.get(model_name) or self._dialect(base_url, model_name)
        headers = dialect.headers(request, api_key)
        if self._headers:
            headers = {name.lower(): value for name, value in headers.items()} | self._headers
        body, reader = dialect.exchange(request)
        try:
            if self._provider.cuts_prompts:
                await self._keep_inside_window(request, headers)
            request.sent = True
            if self._litellm:
                await self._litellm.chat(api_key, self._headers, body, reader, self.timeout)
            else:
                await _transport().post(endpoint_address(base_url, dialect.path), headers, body, reader, self.timeout)
            reply = reader.reply()
            dialect.observe(request, reply)
            if reader.written and (usage := reply.usage) and (price := self.price):
                usage.costs[price.currency] = cost_with_writes(price, usage, reader.written, reader.written_for_hour)
            return reply
        except asyncio.CancelledError:
            self._note_loss(request, reader, waited=True)
            raise
        except Rejected as rejected:
            error = classify(rejected, self._provider)
            if dialect.adapt(request, body, error):
                error = ModelError(error.cause, "retry", status=error.status, retry_after=0)
        except ModelError as failure:
            error = failure
        self._note_loss(request, reader, waited=error.reason_code is ReasonCode.TIMEOUT)
        raise self._told(error, base_url, api_key)

    def _told(self, error: ModelError, base_url: str, api_key: str) -> ModelError:
        """Return a new error for the user, with advice added and keys removed.

        The new error is not chained to the original error, which may quote a key.
        """
        cause = error.cause
        in_headers = (re.sub(r"(?i)^(bearer|basic) +", "", value) for value in self._headers.values())
        in_address = re.findall(r"=([^&]{12,})", urlsplit(base_url).query)
        in_params = self._litellm.secrets if self._litellm else ()
        for secret in sorted([api_key, *in_headers, *in_address, *in_params], key=len, reverse=True):
            cause = cause.replace(secret, "***") if len(secret) > 3 else cause
        cause = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", without_keys(cause)[:_LONGEST_CAUSE]).strip()
        where = f" at {shown_address(base_url)}" if self._source is None and base_url else ""
        advice = litellm_advice(error.status) if self._litellm else advice_for(error.status, api_key, self._provider)
        return ModelError(
            f"{self.name}{where} {cause}{advice}",
            error.kind,
            status=error.status,
            retry_after=error.retry_after,
            reason_code=error.reason_code,
        )


@cache
def _transport() -> ModuleType:
    from moot.models import _transport as transport

    return transport


def _expect(kind: type | tuple[type, ...], wanted: str, **values: object) -> None:
    for name, value in values.items():
        if value is not None and not isinstance(value, kind):
            raise InputError(f"Model({name}=) must be {wanted}, not {type(value).__name__}")


def _checked(headers: dict[str, str]) -> dict[str, str]:
    """Check the headers, and return them with lower-case names so that they replace moot's own headers.

    The error quotes no header, since any header may hold a key.
    """
    for name, value in headers.items():
        legal = isinstance(name, str) and re.fullmatch(r"[\w.-]+", name, re.ASCII)
        if not (legal and isinstance(value, str) and value.strip().isprintable()):
            raise InputError("Model(headers=) must give each name, such as X-Title, one line of text")
    return {name.lower(): value.strip() for name, value in headers.items()}
