"""The built-in middleware that tries a model again, and then tries its fallbacks."""

import random
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from moot.core._errors import ModelError
from moot.core._reasons import ReasonCode
from moot.core._usage import Usage
from moot.core.requests import Reply, Request
from moot.models._refusals import LONGEST_RETRY_AFTER
from moot.models._reply_text import ReplyText
from moot.models._resolution import fallbacks_of, model_name, own_params
from moot.runtime._context import Context, step_of
from moot.runtime._middleware import Middleware
from moot.runtime._steps import Step

RETRIES, RETRIES_BEFORE_FALLBACK = 8, 2
BACKOFF, LONGEST_PAUSE = 0.25, 4.0
#: Most rate limits are per minute, so the pauses after a 429 must add up to a minute.
LONGEST_LIMITED_PAUSE = 30.0
#: How many times a request may be sent again in a form that the service accepts. These do not count as retries.
MOST_REWORDINGS = 8


class Fallbacks(Middleware):
    """Passes a call to the next of the model's `fallbacks`, once retries cannot help."""

    async def on_model(self, ctx: Context, request: Request, call_next: Callable[[Request], Awaitable[Reply]]) -> Reply:
        step = step_of(ctx)
        causes: list[str] = []
        for fallback in fallbacks_of(request.model, step.invocation.settings):
            try:
                return await call_next(replace(request, has_fallback=True))
            except ModelError as error:
                # The agent handles an overflow of the first model itself, by shortening the prompt.
                if error.kind == "overflow" and not causes:
                    raise
                causes.append(error.cause)
                await _start_again(
                    step, "fallback", error.cause, 0, to=model_name(fallback), params=own_params(fallback)
                )
            request = request.replace(model=fallback)
        try:
            return await call_next(request)
        except ModelError as error:
            if causes and error.kind != "overflow":
                error.cause = "; then ".join([*causes, error.cause])
            raise


class Retries(Middleware):
    """Retries a call after a temporary failure. If there is a fallback, it gives up sooner and never waits long."""

    async def on_model(self, ctx: Context, request: Request, call_next: Callable[[Request], Awaitable[Reply]]) -> Reply:
        failures = rewordings = 0
        while True:
            try:
                return await call_next(request)
            except ModelError as error:
                if error.kind != "retry":
                    raise
                if error.retry_after == 0 and error.status not in (429, 503) and rewordings < MOST_REWORDINGS:
                    rewordings += 1
                    pause = 0.0
                else:
                    failures += 1
                    if _should_give_up(request, error, failures):
                        error.cause += f" (gave up after {failures} attempt{'s' * (failures > 1)})"
                        raise
                    pause = _pause(request, error, failures)
                await _start_again(step_of(ctx), "retry", error.cause, pause, attempt=failures + rewordings)


def _should_give_up(request: Request, error: ModelError, failures: int) -> bool:
    retries, wait = getattr(request.model, "retries", RETRIES), error.retry_after or 0
    if request.has_fallback:
        return failures > min(retries, RETRIES_BEFORE_FALLBACK) or wait > 1 or error.reason_code is ReasonCode.TIMEOUT
    return failures > retries or wait > LONGEST_RETRY_AFTER


def _pause(request: Request, error: ModelError, failures: int) -> float:
    pause: float = getattr(request.model, "backoff", BACKOFF) * 2 ** min(failures - 1, 16)
    pause = min(pause, LONGEST_LIMITED_PAUSE if error.status == 429 else LONGEST_PAUSE)
    pause = pause * random.uniform(0.5, 1) if error.retry_after is None else error.retry_after
    return pause * random.uniform(1, 1.2)


async def _start_again(step: Step, kind: str, cause: str, pause: float, **data: Any) -> None:
    """Record a failed attempt, drop any text that it streamed, and wait `pause` seconds."""
    usage = replace(step.usage or Usage(), retries=1)
    step.set_usage(None)
    step.invocation.budgets.count(Usage(retries=1))
    ReplyText(step).drop()
    step.note(kind, {"text": cause, "delay": round(pause, 3), **data}, usage)
    await step.execution.commit()
    await step.execution.clock.sleep(pause)
