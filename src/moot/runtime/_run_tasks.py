"""The asyncio task behind a `Run`: starting it on the right event loop, waiting for it and cancelling it."""

import asyncio
import concurrent.futures
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import Any, cast

from moot.core import _threads as threads
from moot.core._errors import InputError, MootError
from moot.core._events import Event
from moot.core._results import Result
from moot.journal._entries import NONE
from moot.journal._letters import Steer, not_live, send_steering
from moot.journal._log import Log
from moot.journal._store import Store
from moot.runtime._answer_text import AnswerText
from moot.runtime._cancellation import INTERRUPTED, Cancellation
from moot.runtime._control import RunControl, Subscriber
from moot.runtime._steps import Invocation

_running: set["asyncio.Task[None]"] = set()  # the loop itself holds tasks only weakly


class RunTask:
    def __init__(
        self, control: RunControl, invocation: Invocation | None, work: Callable[[], Awaitable[Result[Any]]]
    ) -> None:
        """`invocation` is None for a whole run."""
        self.control, self.invocation, self._work = control, invocation, work
        self.outcome: Result[Any] | BaseException | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._begun = False
        self._waiters: list[asyncio.Future[None]] = []
        if loop := threads.running_loop():
            self._start(loop)

    async def result(self) -> Result[Any]:
        await self._wait(self.ended())
        return self._take()

    async def events(self, *, onlooker: bool) -> AsyncIterator[Event]:
        """Yield the run's events.

        An `onlooker` does not cancel the run when cancelled, and does not raise its failure.
        """
        self._attach()
        self.control.subscribe(subscriber := Subscriber(self.invocation.number if self.invocation else NONE))
        try:
            while subscriber.events or self.outcome is None:
                if subscriber.events:
                    yield subscriber.events.popleft()
                else:
                    await (subscriber.next_event() if onlooker else self._wait(subscriber.next_event()))
        finally:
            self.control.unsubscribe(subscriber)
        if not onlooker:
            self._take()

    async def answer_text(self, *, onlooker: bool) -> AsyncGenerator[str, None]:
        self._attach()
        self.control.subscribe(subscriber := Subscriber(self.invocation.number if self.invocation else NONE))
        answer = AnswerText()
        try:
            while self.outcome is None:
                while subscriber.events:
                    answer.feed(cast(Log, self.control.log), subscriber.events.popleft())
                if piece := answer.take():
                    yield piece
                else:
                    await (subscriber.next_event() if onlooker else self._wait(subscriber.next_event()))
        finally:
            self.control.unsubscribe(subscriber)
        if piece := answer.finish(self._take()):
            yield piece

    def steer(self, letter: Steer, store: Callable[[], Store]) -> "concurrent.futures.Future[None]":
        """Steer the run, from any thread. The future is done once the message is recorded."""
        if self.outcome is not None:
            raise not_live(self.control.id)
        if self._loop is None:  # it has not started
            self.control.inbox.steer(letter)
            (accepted := concurrent.futures.Future[None]()).set_result(None)
            return accepted
        saved = log.saved if (log := self.control.log) else 0
        if self._loop is threads.running_loop():
            self.control.inbox.steer(letter)  # at once, so that the very next model call hears it
        return asyncio.run_coroutine_threadsafe(self._see_recorded(letter, store, saved), self._loop)

    async def _see_recorded(self, letter: Steer, store: Callable[[], Store], saved: int) -> None:
        self.control.inbox.steer(letter)
        while self.outcome is None and self.control.log is None:
            await asyncio.sleep(0.002)
        earlier = self.control.log.entries[:saved] if self.control.log else []
        await send_steering(store(), self.control.id, letter, earlier)

    def block(self) -> Result[Any]:
        """Wait for the result in a thread that is not the run's."""
        if self.outcome is not None:
            return self._take()
        if self.invocation or (self._begun and self._loop is threads.running_loop()):
            raise InputError("this run is on the event loop that .wait() would block; use `await` instead")
        if self._loop is threads.running_loop():
            self._loop = None
        waiting = asyncio.run_coroutine_threadsafe(self.result(), self._loop or threads.background())
        try:
            while not concurrent.futures.wait([waiting], 0.5).done:  # in short waits, so that Windows sees Ctrl-C
                pass
        except KeyboardInterrupt:
            self.cancel(INTERRUPTED)
            concurrent.futures.wait([waiting], 5)
            raise
        return waiting.result()

    def cancel(self, cancellation: Cancellation) -> None:
        """Cancel the run, from any thread."""
        if self.outcome is not None:
            return
        cancel = (self.invocation or self.control).cancel
        if self._loop is None or self._loop is threads.running_loop():
            cancel(cancellation)
        else:
            self._loop.call_soon_threadsafe(cancel, cancellation)

    def ended(self) -> "asyncio.Future[None]":
        waiter = self._attach().create_future()
        if self.outcome is None:
            self._waiters.append(waiter)
        else:
            waiter.set_result(None)
        return waiter

    def notice(self) -> None:
        """Note that the caller has seen how this member ended, so that a failure does not fail the caller too."""
        if (invocation := self.invocation) and invocation.caller:
            invocation.caller.children.notice(invocation.position)

    def _attach(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.get_running_loop()
        if self._loop is None:
            self._start(loop)
        elif self._loop is not loop and self.outcome is None:
            raise InputError("this run belongs to another event loop; call .wait(), or follow it through the Journal")
        return loop

    def _start(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        _running.add(task := loop.create_task(self._main(loop)))
        self._task = task

    async def _main(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            if self._loop is not loop:  # .wait() has moved the run to another loop
                return
            self._begun = True
            try:
                self.outcome = await self._work()
            except BaseException as error:
                self.outcome = error
            if not self.invocation:
                self.control.end()
            for subscriber in self.control.subscribers:
                subscriber.wake()
            for waiter in self._waiters:
                if not waiter.done():
                    waiter.set_result(None)
        finally:
            _running.discard(cast(Any, asyncio.current_task()))

    async def _wait(self, waiter: "asyncio.Future[None]") -> None:
        if self.invocation and self.invocation.caller:
            self.invocation.caller.adopt_current_task()
        try:
            await waiter
        except asyncio.CancelledError:
            self.cancel(INTERRUPTED)
            if not self._task.done():
                await asyncio.wait([self._task])
            raise

    def _take(self) -> Result[Any]:
        outcome, caller = self.outcome, self.invocation and self.invocation.caller
        if caller and caller.cancellation and not caller.result:  # a cancelled caller must not go on
            raise asyncio.CancelledError
        if isinstance(outcome, BaseException):
            raise outcome
        result = cast(Result[Any], outcome)
        if result.status == "failed":
            self.notice()
            raise result.error or MootError(result.reason)
        return result
