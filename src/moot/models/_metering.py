"""The built-in middleware around one attempt at a reply: it reserves from the budgets, and counts what was spent."""

from collections.abc import Awaitable, Callable
from typing import cast

from msgspec.structs import astuple, replace

from moot.core import _tokens as tokens
from moot.core._errors import InputError, ModelError
from moot.core._reasoning import INLINE_REASONING, AnswerStream, is_unopened, split_reasoning
from moot.core._reasons import ReasonCode
from moot.core._unicode import sound_text
from moot.core._usage import Usage
from moot.core.requests import CAP_FIELDS, Reply, Request, ToolCall
from moot.models._fingerprints import encoded_setup
from moot.models._reply_text import ReplyText
from moot.models._resolution import model_name
from moot.runtime._blocking import Block
from moot.runtime._context import Context, step_of
from moot.runtime._meters import Need
from moot.runtime._middleware import Middleware
from moot.runtime._steps import Step

#: No service writes a longer reply than this unless it is asked to, so a budget need not reserve more.
LONGEST_REPLY = 131_072
#: Calls that share a budget run in parallel if each can reserve at least `LEAST_SHARE` output tokens, and at least
#: `HEADROOM` times the longest reply so far.
LEAST_SHARE, HEADROOM = 4096, 4
WINDOW = 128_000
#: The models whose last reply began with reasoning that had no opening tag.
_unopened: set[tuple[str, str]] = set()


class _Observed:
    """What one execution has learnt about its models, by name."""

    def __init__(self) -> None:
        #: The most that the service's count of input tokens has exceeded our estimate, as a ratio.
        self.density: dict[str, float] = {}
        #: Each model's context window, as estimated from its overflow errors.
        self.windows: dict[str, int] = {}
        #: The output tokens of each model's longest reply.
        self.longest: dict[str, int] = {}


class Metering(Middleware):
    async def on_model(self, ctx: Context, request: Request, call_next: Callable[[Request], Awaitable[Reply]]) -> Reply:
        return await _Attempt(step_of(ctx), request, call_next).run()


class _Attempt:
    def __init__(self, step: Step, request: Request, send: Callable[[Request], Awaitable[Reply | str]]) -> None:
        self.step, self.model, self.request, self.send = step, request.model, _seeded(request, step), send
        self.name, self.budgets = model_name(request.model), step.invocation.budgets
        self.observed = step.execution.shared(_Observed)
        self.window = self.observed.windows.get(self.name) or getattr(self.model, "window", None) or WINDOW
        params, own_cap = request.setup.params, getattr(self.model, "max_tokens", None)
        #: The user's cap on the reply, if there is one.
        self.own_cap: int | None = next(filter(None, map(params.get, CAP_FIELDS)), own_cap) if params else own_cap
        self.most_input = tokens.most_input(request, len(encoded_setup(request.setup).raw), self.name)

    async def run(self) -> Reply:
        step, longest_seen = self.step, self.observed.longest
        capped = [meter for meter, _ in self.budgets.meters if meter.counts_tokens]
        price = getattr(self.model, "price", None) if capped else None
        for meter in capped:
            meter.require_price(self.name, price)
        if self.request.compactable:
            self._require_room()
        longest = self._longest_reply() if capped else 0
        least = max(LEAST_SHARE, HEADROOM * longest_seen.get(self.name, 0), self.own_cap or 0)
        held, short = await self.budgets.reserve(Need(self.most_input, longest, price), least, self._cautious_input)
        if held is None:
            await step.block(cast(Block, short))
        reply, usage = await self._send(held, held.output if capped else None)
        if not capped:
            return reply
        # A reply that ends well short of our cap has met a limit of the service's own.
        met_cap = reply.cut_off and usage.output_tokens >= 0.9 * held.output
        if met_cap and short:
            step.note("spent", usage=usage)
            step.set_usage(None)
            await step.block(short)
        longest_seen[self.name] = max(longest_seen.get(self.name, 0), usage.output_tokens)
        if met_cap and max(least, held.output) < longest:
            longest_seen[self.name] = longest
            cause = f"the reply needs more than its share of the budget, {held.output:,} tokens"
            raise ModelError(cause, "retry", retry_after=0)
        return reply

    def _require_room(self) -> None:
        room = self.window - (min(self.own_cap, self.window // 2) if self.own_cap else self.window // 8)
        if self.most_input > room and tokens.likely_input(self.request) > room:
            raise ModelError(
                "the conversation nearly fills the model's context window",
                "overflow",
                reason_code=ReasonCode.NEARLY_FULL,
            )

    def _longest_reply(self) -> int:
        leaves_out_reasoning = getattr(self.model, "caps_only_the_answer", None)
        if self.own_cap and not (leaves_out_reasoning and leaves_out_reasoning(self.request.setup.params or {})):
            return self.own_cap
        # A cap that moot chose must fit in the window with the prompt, or some servers refuse the request. The prompt's
        # estimate is about a third too high for English, and using it unchanged would cut replies that fit.
        return min(LONGEST_REPLY, max(self.window - self._estimate() * 3 // 4, self.window // 16))

    async def _send(self, held: Need, cap: int | None) -> tuple[Reply, Usage]:
        execution, asked = self.step.execution, self.request
        quotas = execution.store.quotas if execution.store else None
        which = self.name, getattr(self.model, "base_url", "")
        stream = AnswerStream(asked.on_text, self._take_back, which in _unopened)
        request = Request(asked.setup, asked.last, cap, stream.add, execution.id, quotas, model=self.model)
        reply = None
        try:
            answer = await self.send(request)
            if not isinstance(answer, (Reply, str)):
                raise InputError(f"model {self.name!r} must return a Reply or text, not {type(answer).__name__}")
            reply = _sound(Reply(answer) if isinstance(answer, str) else answer)
            usage = self._usage(reply.usage, 0 if reply.usage else tokens.estimate_output(reply))
            reasoning, reply = _readable(reply)
            stream.finish(reply.text)
            if reasoning or _unopened:
                (_unopened.add if is_unopened(reasoning) else _unopened.discard)(which)
        except BaseException as error:
            usage = self._lost_usage(request, stream.received, error)
            if isinstance(error, ModelError) and error.kind == "overflow":
                self.observed.windows[self.name] = min(self.window, tokens.likely_input(asked) * 9 // 10)
            raise
        finally:
            self.step.set_usage(usage)
            self.budgets.charge(held, usage, lost=reply is None)
        if cap and reply.usage and 1 < (ratio := usage.input_tokens / tokens.estimate_input(asked)) < 3:
            self.observed.density[self.name] = max(self.observed.density.get(self.name, 1), ratio)
        return reply, usage

    def _lost_usage(self, request: Request, received: str, error: BaseException) -> Usage:
        """What an attempt with no reply may have cost."""
        if isinstance(error, InputError) or not (request.sent or isinstance(error, ModelError)):
            return Usage()
        if received or request.lost_output is not None or not isinstance(error, Exception):
            made = max(tokens.estimate(sound_text(received)), request.lost_output or 0)
            return self._usage(None, min(made, request.max_tokens or made))
        return Usage(1)  # a refusal is a call, and is free

    def _take_back(self) -> None:
        ReplyText(self.step).drop()
        self.step.note("retry", {"text": "the text so far was not the answer", "delay": 0, "attempt": 0})

    def _cautious_input(self) -> int:
        """Return the input tokens that a call reserves when no other call is using the budget."""
        return max(self._estimate(), tokens.cautious_input(self.request, self.name))

    def _estimate(self) -> int:
        return int(tokens.estimate_input(self.request) * self.observed.density.get(self.name, 1))

    def _usage(self, told: Usage | None, estimated_output: int) -> Usage:
        if told:
            usage = Usage(1, told.input_tokens, told.output_tokens, told.cached_tokens, estimated=told.estimated)
        else:
            usage = Usage(1, tokens.estimate_input(self.request), estimated_output, estimated=1)
        price = getattr(self.model, "price", None)
        if price is None:
            usage.unpriced = 1
        elif cost := (told and told.costs.get(price.currency)) or price.cost(usage):  # cache writes cost more
            usage.costs[price.currency] = cost
        return usage


def _seeded(request: Request, step: Step) -> Request:
    """Give each sample its own seed. With one seed, all the samples of a vote would be the same reply."""
    if sample := step.invocation.settings.sample:
        seed = (request.setup.params or {}).get("seed", getattr(request.model, "seed", None))
        if isinstance(seed, int):
            return request.replace(params={"seed": (seed + sample) % 2**31})
    return request


def _sound(reply: Reply) -> Reply:
    """Return the reply with any invalid Unicode repaired, so that it can be recorded."""
    if reply.text.isascii() and not reply.calls:
        return reply
    calls = [ToolCall(*map(sound_text, astuple(call))) for call in reply.calls]
    return replace(reply, text=sound_text(reply.text), calls=tuple(calls))


def _readable(reply: Reply) -> tuple[str, Reply]:
    """The reasoning in a reply's text, and the reply without it."""
    reasoning, answer = split_reasoning(reply.text)
    if answer is reply.text:
        return "", reply
    extra = (reply.extra or {}) | {INLINE_REASONING: reasoning} if reasoning else reply.extra
    return reasoning, replace(reply, text=answer, extra=extra)
