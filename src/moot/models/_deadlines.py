"""Time-outs for the calls in flight on one event loop, on one timer.

`asyncio.timeout` sets and cancels a timer for each use, which costs a tenth of a whole call.
"""

import asyncio
import math
from contextvars import Context
from typing import Any, cast


class Deadlines:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.open: set[Deadline] = set()
        self._next = math.inf

    def wake_by(self, when: float) -> None:
        if when < self._next:
            self._next = when
            # An empty context is used, or the timer would keep the caller's context alive.
            self.loop.call_at(when, self._look, when, context=Context())

    def _look(self, due: float) -> None:
        if due == self._next:
            self._next = math.inf
            for deadline in self.open:
                if deadline.when <= due:
                    deadline.when = math.inf
                    deadline.task.cancel()
            self.wake_by(min((deadline.when for deadline in self.open), default=math.inf))


class Deadline:
    """A context manager that cancels its block when the time is up, and then raises `TimeoutError`."""

    __slots__ = ("_all", "_cancelling", "task", "when")

    def __init__(self, deadlines: Deadlines, seconds: float) -> None:
        self._all = deadlines
        self.task = cast("asyncio.Task[Any]", asyncio.current_task(deadlines.loop))
        self._cancelling = self.task.cancelling()
        self.when = deadlines.loop.time() + seconds

    def move(self, seconds: float) -> None:
        if self.when < math.inf:
            self.when = self._all.loop.time() + seconds
            self._all.wake_by(self.when)

    def __enter__(self) -> "Deadline":
        self._all.open.add(self)
        self._all.wake_by(self.when)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._all.open.discard(self)
        if self.when == math.inf and self.task.uncancel() <= self._cancelling and kind is asyncio.CancelledError:
            raise TimeoutError from error
