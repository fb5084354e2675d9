"""The built-in middleware that answers a call without a model: from the run that is rerun, or from the cache."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager

import msgspec

from moot.core import _forks as forks
from moot.core._data import digest, encode
from moot.core.requests import Reply, Request
from moot.journal._store import off_loop
from moot.models._fingerprints import call_fingerprint
from moot.models._resolution import model_name
from moot.runtime._context import Context, step_of
from moot.runtime._execution import Execution
from moot.runtime._middleware import Middleware
from moot.runtime._steps import Step

HOUR = 3600
_in_flight: dict[tuple[str, str], Future[None]] = {}
forks.in_child(_in_flight.clear)  # the parent's calls never end in a child


class ReuseOnRerun(Middleware):
    async def on_model(self, ctx: Context, request: Request, call_next: Callable[[Request], Awaitable[Reply]]) -> Reply:
        step = step_of(ctx)
        earlier = step.execution.earlier
        return (earlier and earlier.reply(step.key, call_fingerprint(step, request.model))) or await call_next(request)


class _Keys(dict[int, str]):
    """The cache's key for each call of one execution that went through the cache."""


class Cache(Middleware):
    """The response cache. It is kept in the journal's store, and identical calls in flight share one request."""

    async def on_model(self, ctx: Context, request: Request, call_next: Callable[[Request], Awaitable[Reply]]) -> Reply:
        step, model = step_of(ctx), request.model
        execution, store = step.execution, step.execution.store
        if not (store and (seconds := lifetime(step, model))):
            return await call_next(request)
        whose = step.identity, getattr(model, "base_url", ""), step.invocation.settings.user
        key = execution.shared(_Keys)[step.number] = call_fingerprint(step, model) + digest(encode(whose))
        async with _one_at_a_time(store.location, key):
            if kept := await off_loop(store, store.replies.get, key, time.time() - seconds):
                return msgspec.json.decode(kept, type=Reply)
            reply = await call_next(request)
            is_own = execution.log.model_of(step.number) == model_name(model)  # and not a fallback's
            if is_own and not reply.cut_off and (reply.text.strip() or reply.calls):
                await off_loop(store, store.replies.put, key, encode(step.scrubber.reply(reply)), time.time(), seconds)
            return reply


def forget_reply(execution: Execution, step: int) -> None:
    if execution.store and (key := execution.shared(_Keys).pop(step, None)):
        execution.store.replies.forget(key)


def lifetime(step: Step, model: object) -> float:
    """For how many seconds a reply to this call is good; 0 if it is not cached."""
    wanted = step.invocation.settings.cache
    wanted = getattr(model, "cache", 0) if wanted is None else wanted
    # A step that has ended before is being tried again. Its first reply ended the run, so skip the cache.
    if not wanted or step.number in step.execution.history.last_ends:
        return 0
    return HOUR if wanted is True else wanted


@asynccontextmanager
async def _one_at_a_time(location: str, key: str) -> AsyncIterator[None]:
    mine: Future[None] = Future()
    mine.set_running_or_notify_cancel()
    while (first := _in_flight.setdefault((location, key), mine)) is not mine:
        await asyncio.wrap_future(first)  # if that call fails, the next waiting call sends its own request
    try:
        yield
    finally:
        _in_flight.pop((location, key), None)
        mine.set_result(None)
