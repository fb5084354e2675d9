"""How many calls go to an endpoint at once, and whose turn it is."""

import asyncio
import itertools
import math
import threading
from bisect import bisect_left, insort
from collections import deque
from collections.abc import Awaitable, Callable
from functools import lru_cache
from time import monotonic

import msgspec

from moot.core import _forks as forks, _threads as threads
from moot.core._data import digest, encode
from moot.core._errors import ModelError
from moot.core._tokens import estimate_input, estimate_output
from moot.core.requests import Reply, Request
from moot.models._concurrency import CROWD, TICK, AdaptiveConcurrency
from moot.models._refusals import Refusals

#: This is a little over a minute, because the service counts a call from when it arrives.
MINUTE = 60.5

_limiters: dict[tuple[str, str], "Limiter"] = {}
_numbers = itertools.count()


def limiter_for(
    base_url: str,
    api_key: str,
    *,
    requests_per_minute: float | None = None,
    tokens_per_minute: float | None = None,
    max_parallel: int | None = None,
) -> "Limiter":
    """The process's one limiter for this endpoint and key. Of the limits stated for it, the strictest hold."""
    key = (base_url.rstrip("/"), api_key)
    limiter = _limiters.get(key) or _limiters.setdefault(key, Limiter(int(digest(encode(key)), 16) >> 1))
    if requests_per_minute or tokens_per_minute or max_parallel:
        with limiter.lock:
            limiter.requests_per_minute = min(limiter.requests_per_minute, requests_per_minute or math.inf)
            limiter.tokens_per_minute = min(limiter.tokens_per_minute, tokens_per_minute or math.inf)
            limiter.max_parallel = min(limiter.max_parallel, max_parallel or math.inf)
    return limiter


@forks.in_child
def _forget_calls() -> None:
    """Reset the limiters in a forked child, where the parent's calls never end. The configured limits stay."""
    for limiter in _limiters.values():
        forks.never_finalize(vars(limiter).copy())
        limiter.start_afresh()


@lru_cache(maxsize=2**15)
def _run_number(run_id: str) -> int:
    return next(_numbers)


class _Call(msgspec.Struct, gc=False):
    #: The call's estimated input tokens. Once the call starts, this is all that it counts toward the per-minute limit.
    tokens: int
    began: float = 0
    flying: bool = False
    #: `probing` is true if the call started while the limiter allowed more calls than the service is known to accept.
    #: `changes` is the value of `AdaptiveConcurrency.changes` when the call started.
    probing: bool = False
    changes: int = 0


class Limiter:
    """The rate limiter for one endpoint and key.

    Threads share it. `run` takes the lock, and the other methods are called with the lock held.
    """

    def __init__(self, endpoint: int) -> None:
        #: Names the endpoint and key to other processes.
        self._endpoint = endpoint
        self.requests_per_minute = self.tokens_per_minute = self.max_parallel = math.inf
        self.start_afresh()

    def start_afresh(self) -> None:
        # The lock is reentrant, since the garbage collector may close an abandoned call while this thread holds it.
        self.lock = threading.RLock()
        self._refusals, self._concurrency = Refusals(), AdaptiveConcurrency()
        self._flying = 0
        #: The calls of the last minute, their tokens, and the output to expect of the next.
        self._minute: deque[_Call] = deque()
        self._tokens = self._output = 0
        #: Waiting calls, by the number of their run and then by arrival.
        self._line: list[tuple[int, int, _Call, asyncio.Future[None]]] = []
        self._lap, self._newest_next = range(0), False
        self._alarm = math.inf
        #: Seconds for which our own event loop has run late, and when it is next looked at.
        self._late, self._due = 0.0, -math.inf

    async def run(self, request: Request, attempt: Callable[[], Awaitable[Reply]]) -> Reply:
        """Wait for a turn, make one attempt, and learn from how it went."""
        call = _Call(estimate_input(request) if self.tokens_per_minute < math.inf else 0)
        place = settle = None
        try:
            with self.lock:
                if self._line or not self._start(call):
                    place = _run_number(request.run_id), next(_numbers)
                    turn = asyncio.get_running_loop().create_future()
                    insort(self._line, (*place, call, turn))
                    self._admit()
            if place:
                await turn
            if request.quotas:
                limits = self.requests_per_minute, self.tokens_per_minute, self.max_parallel
                if min(limits) < math.inf:
                    settle = await request.quotas.take(self._endpoint, call.tokens, (MINUTE, *limits))
            began, late = monotonic(), self._late
            if (place or self._flying >= CROWD or not self._concurrency.unloaded) and began > self._due + 1:
                self._due = began
                self._tick(began)
            reply = await attempt()
            seconds, usage = monotonic() - began, reply.usage
            read = usage.input_tokens if usage else estimate_input(request)
            wrote = usage.output_tokens if usage else estimate_output(reply)
            with self.lock:
                if self._minute:
                    self._correct(call, read + wrote)
                    self._output += (wrote - self._output) // 4 if self._output else wrote
                self._refusals.served()
                if call.changes == self._concurrency.changes:
                    self._concurrency.add(seconds, self._late - late, read, wrote, self._flying, bool(self._line))
            return reply
        except ModelError as error:
            with self.lock:
                if error.status and request.lost_output is None:
                    self._correct(call, 0)
                if error.kind == "retry":
                    self._refusals.add(error, self._flying - 1, call.probing, monotonic())
            raise
        finally:
            if settle:
                settle(call.tokens)
            with self.lock:
                if place and not call.began:
                    del self._line[bisect_left(self._line, place)]
                if call.flying:
                    self._flying -= 1
                self._admit()

    def _start(self, call: _Call) -> bool:
        now = monotonic()
        extra, flying = self._refusals.extra(now), self._flying + 1
        if flying > self.max_parallel or flying > self._concurrency.window or flying > self._refusals.held + extra:
            return False
        if now < self._refusals.resume:
            self._wake_at(self._refusals.resume)
            return False
        if self.requests_per_minute < math.inf or self.tokens_per_minute < math.inf:
            while self._minute and self._minute[0].began <= now - MINUTE:
                self._tokens -= self._minute.popleft().tokens
            tokens = call.tokens + self._output
            # A call that is larger than the whole limit goes alone, and the service decides.
            too_many = self._tokens and self._tokens + tokens > self.tokens_per_minute
            if too_many or len(self._minute) + 1 > max(1, self.requests_per_minute):
                self._wake_at(self._minute[0].began + MINUTE)
                return False
            self._minute.append(call)
            self._tokens += tokens
            call.tokens = tokens
        call.began, call.flying, call.probing, call.changes = now, True, extra >= 1, self._concurrency.changes
        self._flying += 1
        return True

    def _correct(self, call: _Call, tokens: int) -> None:
        if self._minute and call.began >= self._minute[0].began:
            self._tokens += tokens - call.tokens
            call.tokens = tokens

    def _admit(self) -> None:
        """Start waiting calls while the limits allow.

        The waiting runs take turns. Every second turn goes to the newest run, so that it does not wait behind a batch
        of older runs.
        """
        while line := self._line:
            index = bisect_left(line, (line[-1][0] if self._newest_next else self._lap.start,))
            if not self._newest_next and (index == len(line) or line[index][0] not in self._lap):
                index, self._lap = 0, range(line[-1][0] + 1)
            run, _, call, turn = line[index]
            if not self._start(call):
                return
            del line[index]
            if not self._newest_next:
                self._lap = range(run + 1, self._lap.stop)
            self._newest_next = not self._newest_next
            try:
                if turn.get_loop() is threads.running_loop():
                    _give(turn)
                else:
                    turn.get_loop().call_soon_threadsafe(_give, turn)
            except RuntimeError:  # the call's event loop has been closed
                call.flying = False
                self._flying -= 1

    def _wake_at(self, when: float) -> None:
        """Check the waiting calls again at `when`. The timer is a thread, since any event loop may have ended."""

        def ring() -> None:
            with self.lock:
                self._alarm = math.inf
                self._admit()

        if when < self._alarm:
            self._alarm = when
            timer = threading.Timer(when - monotonic(), ring)
            timer.daemon = True
            timer.start()

    def _tick(self, due: float) -> None:
        """Add up how late our own event loop runs, since that makes replies look slow."""
        if due == self._due:
            now = monotonic()
            self._late += max(0, now - due - 0.002)  # any timer is a little late
            self._due = now + TICK if self._flying else -math.inf
            if self._flying:
                asyncio.get_running_loop().call_later(TICK, self._tick, self._due)


def _give(turn: asyncio.Future[None]) -> None:
    if not turn.done():
        turn.set_result(None)
