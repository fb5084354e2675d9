"""The time, as a run sees it. `moot.testing.FakeClock` lets a test move it."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    """The source of time for a run. Pass `clock=moot.testing.FakeClock()` to control time in a test.

    The journal's times, `ctx.sleep`, pauses before retries, tools' timeouts and budgets in seconds all use the clock.
    """

    def time(self) -> float:
        """Return the current time, in seconds since the epoch."""
        return time.time()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        """Call `callback` after `seconds`. Returns a timer that has a `cancel()` method."""
        return asyncio.get_running_loop().call_later(seconds, callback)

    async def sleep(self, seconds: float) -> None:
        """Wait for `seconds`."""
        await asyncio.sleep(seconds)


SYSTEM_CLOCK = Clock()
