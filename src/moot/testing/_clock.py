"""A clock that a test moves by hand."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from moot.runtime._cancellation import let_tasks_run
from moot.runtime._clock import Clock, Timer


class _FakeTimer:
    def __init__(self, due: float, callback: Callable[[], object], timers: list["_FakeTimer"]) -> None:
        self.due, self.callback, self._timers = due, callback, timers

    def cancel(self) -> None:
        with suppress(ValueError):
            self._timers.remove(self)


class FakeClock(Clock):
    """A clock for tests, which moves only when the test calls `advance`.

    Pass it to a run as `clock=`. Sleeps, pauses before retries and timeouts then take no real time. `start` is the
    first time as a Unix timestamp, by default now.
    """

    def __init__(self, start: float | None = None) -> None:
        self._now = time.time() if start is None else start
        self._timers: list[_FakeTimer] = []

    def time(self) -> float:
        """Return the clock's time as a Unix timestamp."""
        return self._now

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        """Call `callback` once the clock has advanced by `seconds`. Return a timer that can be cancelled."""
        self._timers.append(timer := _FakeTimer(self._now + seconds, callback, self._timers))
        return timer

    async def sleep(self, seconds: float) -> None:
        """Wait until the clock has advanced by `seconds`."""
        if seconds <= 0:
            return
        woken = asyncio.Event()
        timer = self.call_later(seconds, woken.set)
        try:
            await woken.wait()
        finally:
            timer.cancel()

    async def until_waiting(self, count: int = 1) -> None:
        """Wait until at least `count` sleeps or timeouts are waiting for the clock."""
        while len(self._timers) < count:
            await asyncio.sleep(0.001)

    async def advance(self, seconds: float) -> None:
        """Move the clock forward by `seconds`, and end in order each sleep and timeout that becomes due."""
        end = self._now + seconds
        await let_tasks_run()
        while (timer := min(self._timers, key=lambda each: each.due, default=None)) and timer.due <= end:
            self._now = max(self._now, timer.due)
            timer.cancel()
            timer.callback()
            await let_tasks_run()
        self._now = end
