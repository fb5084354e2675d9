"""Getting one reply from one model: each attempt is reserved for and counted, and a passing failure is retried."""

import asyncio
import math
import random
from typing import Any

from moot.core import tokens
from moot.core.errors import InputError, ModelError
from moot.core.requests import CAP_FIELDS, ChatModel, Reply, Request
from moot.core.usage import Usage
from moot.runtime import budgets
from moot.runtime.steps import Step
from moot.runtime.wiring import model_name

RETRIES, RETRIES_BEFORE_FALLBACK = 8, 2
BACKOFF, LONGEST_PAUSE = 0.25, 4.0
#: Rate limits are mostly by the minute, so after a 429 the pauses must add up to one.
LONGEST_LIMITED_PAUSE = 30.0
#: A service that asks for a longer wait than this is, for this run, out.
LONGEST_RETRY_AFTER = 300.0
#: The output that a budget reserves where the user set no `max_tokens`. A reply that needs more is asked for again.
OUTPUT_CAP = 4096
WINDOW = 128_000
NEARLY_FULL = "the view nears the model's window"


class Attempts:
    def __init__(self, step: Step, model: ChatModel, request: Request, setup_bytes: int) -> None:
        self.step, self.model, self.request = step, model, request
        self.name = model_name(model)
        self.most_input = tokens.most_input(request, setup_bytes)

    async def reply(self, early: bool, fallback: bool) -> Reply:
        """With a `fallback` at hand, it gives up sooner, and never waits long."""
        step, model, request = self.step, self.model, self.request
        capped = [meter for meter, _ in step.frame.meters if meter.counts_tokens]
        params, own_cap = request.setup.params, getattr(model, "max_tokens", None)
        own_cap = next(filter(None, map(params.get, CAP_FIELDS)), own_cap) if params else own_cap
        cap = (own_cap or OUTPUT_CAP) if capped else 0
        price = getattr(model, "price", None) if capped else None
        for meter in capped:
            meter.require_price(self.name, price)
        window = step.session.windows.get(self.name) or getattr(model, "window", None) or WINDOW
        room = window - (min(own_cap, window // 2) if own_cap else window // 8)
        if early and self.most_input > room and tokens.likely_input(request) > room:
            raise ModelError(NEARLY_FULL, "overflow")
        # A cap that we chose must fit beside the prompt, or some servers refuse the request.
        ceiling, failures = cap, 0
        if cap and not own_cap:
            cap = min(cap, ceiling := max(window - self._estimate(), window // 16))
        while True:
            most = budgets.Need(self.most_input, cap, price)
            held, short = await budgets.reserve(step, most, self._estimate)
            try:
                reply, usage = await self._attempt(held, held.output if capped else None)
            except ModelError as error:
                failures += 1
                if error.kind == "overflow":
                    step.session.windows[self.name] = min(window, tokens.likely_input(request) * 9 // 10)
                if error.kind != "retry":
                    raise
                retries = min(getattr(model, "retries", RETRIES), RETRIES_BEFORE_FALLBACK if fallback else math.inf)
                slow = (error.retry_after or 0) > (1 if fallback else LONGEST_RETRY_AFTER)
                if failures > retries or slow or (fallback and "timed out" in error.cause):
                    error.cause += f" (gave up after {failures} attempt{'s' * (failures > 1)})"
                    raise
                pause = getattr(model, "backoff", BACKOFF) * 2 ** min(failures - 1, 16)
                pause = min(pause, LONGEST_LIMITED_PAUSE if error.status == 429 else LONGEST_PAUSE)
                pause = pause * random.uniform(0.5, 1) if error.retry_after is None else error.retry_after
                await self.again("retry", error.cause, pause * random.uniform(1, 1.2), attempt=failures)
                continue
            if reply.cut_off and short:
                step.note("spent", usage=usage)
                step.usage = None
                step.pieces = [reply.text]
                await step.session.block(step, *short)
            if not (reply.cut_off and capped and not own_cap and ceiling > cap <= usage.output_tokens):
                return reply
            await self.again("retry", f"the reply needs more than the {cap:,} tokens reserved", 0, attempt=failures + 1)
            cap = min(2 * cap, ceiling)

    async def _attempt(self, held: budgets.Need, cap: int | None) -> tuple[Reply, Usage]:
        session, asked = self.step.session, self.request
        quotas = session.store.quotas if session.store else None
        request = Request(asked.setup, asked.last, cap, asked.on_text, session.id, quotas)
        reply = None
        try:
            if session.fleet and (place := self.step.frame.setting.place):
                answer = await session.fleet.complete(self.step, place, self.model, request)
            else:
                answer = await self.model.complete(request)
            if not isinstance(answer, (Reply, str)):
                raise InputError(f"model {self.name!r} must return a Reply or text, not {type(answer).__name__}")
            reply = Reply(answer) if isinstance(answer, str) else answer
            usage = self._usage(reply.usage, 0 if reply.usage else tokens.estimate_output(reply))
        except BaseException as error:
            if isinstance(error, InputError) or not (request.sent or isinstance(error, ModelError)):
                usage = Usage()
            elif self.step.pieces or request.lost_output is not None or not isinstance(error, Exception):
                made = max(tokens.estimate("".join(self.step.pieces)), request.lost_output or 0)
                usage = self._usage(None, min(made, cap or made))
            else:
                usage = Usage(1)  # a refusal is a call, and is free
            raise
        finally:
            self.step.usage = usage
            budgets.charge(self.step, held, usage, reply is None)
        if cap and reply.usage and 1 < (ratio := usage.input_tokens / tokens.estimate_input(self.request)) < 3:
            density = self.step.session.density
            density[self.name] = max(density.get(self.name, 1), ratio)
        return reply, usage

    async def again(self, kind: str, cause: str, pause: float, **data: Any) -> None:
        """Record an attempt whose text, if any, is to be dropped."""
        step = self.step
        usage, step.usage = step.usage or Usage(), None
        usage.retries = 1
        budgets.count(step, Usage(retries=1))
        step.pieces = ()
        step.session.log.pieces.pop(step.number, None)
        step.note(kind, {"text": cause, "delay": round(pause, 3), **data}, usage)
        await step.session.commit()
        await asyncio.sleep(pause)

    def _estimate(self) -> int:
        return int(tokens.estimate_input(self.request) * self.step.session.density.get(self.name, 1))

    def _usage(self, told: Usage | None, estimated_output: int) -> Usage:
        if told:
            usage = Usage(1, told.input_tokens, told.output_tokens, told.cached_tokens)
        else:
            usage = Usage(1, tokens.estimate_input(self.request), estimated_output, estimated=1)
        price = getattr(self.model, "price", None)
        if price is None:
            usage.unpriced = 1
        elif cost := (told and told.costs.get(price.currency)) or price.cost(usage):  # cache writes cost more
            usage.costs[price.currency] = cost
        return usage
