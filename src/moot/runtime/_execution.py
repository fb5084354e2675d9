"""One execution of a run, from its start or a resume to its next ending: what all of its members share."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

from moot.core._errors import JournalError, MootError
from moot.journal._entries import Entry
from moot.journal._events import events
from moot.journal._parts import Spread
from moot.journal._store import Store
from moot.runtime._blocking import Blocker
from moot.runtime._cancellation import CANCELLED, INTERRUPTED, REFUSED, WAITING
from moot.runtime._clock import Clock
from moot.runtime._control import RunControl
from moot.runtime._history import History
from moot.runtime._hooks import NO_HOOKS, Hooks
from moot.runtime._matching import Matcher
from moot.runtime._replay import Replayer
from moot.runtime._rerun import EarlierRun

T = TypeVar("T")


class Part(NamedTuple):
    """Which part of a spread run is being executed."""

    spread: Spread
    position: int


class Execution:
    def __init__(
        self,
        control: RunControl,
        history: History,
        store: Store | None,
        clock: Clock,
        *,
        by: str | None = None,
        earlier: EarlierRun | None = None,
        innermost: Hooks = NO_HOOKS,
        state: Mapping[str, Any] | None = None,
        may_spread: Callable[[int], bool] = lambda member: False,
    ) -> None:
        """With no `store`, nothing is saved: the record is only being replayed."""
        spread = Spread.latest(history.log) if history.spread else None
        self.part = Part(spread, spread.ids.index(control.id)) if spread and control.id in spread.ids else None
        self.id = self.part.spread.run_id if self.part else control.id
        self.control, self.store, self.clock = control, store, clock
        #: Tells whether the member with a given step may do its items in parts. `planned` is set once it does so.
        self.may_spread = may_spread
        self.planned: Spread | None = None
        #: Whether the run has parts, which also write to its shared state.
        self.has_parts = bool(spread and spread.run_id == self.id)
        self.loop = asyncio.get_running_loop()
        self.log, self.history = history.log, history
        self.matcher = Matcher(history)
        self.replayer = Replayer(history, self.matcher)
        #: The name of the person who answers the questions that are asked while the run is live.
        self.by = by
        #: The run that this one reruns.
        self.earlier = earlier
        #: The executor's own middleware, which runs inside each effect, next to the model or the function.
        self.innermost = innermost
        #: The shared state that earlier turns of its conversation left.
        self.state = state
        #: An error that ends the run, and that no member may catch.
        self.fatal: BaseException | None = None
        #: The reason why this resume is refused. The run is then left as it was before this execution.
        self.refusal: MootError | None = None
        #: Whether the execution is paused, so that no further effect begins.
        self.paused = False
        self._effects = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self._shared: dict[object, Any] = {}

    @cached_property
    def blocker(self) -> Blocker:
        return Blocker(partial(_spawn, self._tasks))

    def shared(self, make: Callable[[], T]) -> T:
        """Return this execution's single instance of a class. The layers above the kernel keep their state in these."""
        found: T = self._shared[make] if make in self._shared else self._shared.setdefault(make, make())
        return found

    def has_shared(self, make: Callable[[], object]) -> bool:
        return make in self._shared

    def add(self, entry: Entry) -> int:
        """Append an entry to the log, and publish the events that it stands for."""
        number = self.log.add(entry)
        if self.control.subscribers:
            for event in events(self.log, number, streamed=True):
                self.control.publish(event)
        return number

    def count_effect(self, change: int) -> None:
        """An effect begins to be performed (+1), or has been committed (-1)."""
        self._effects += change

    async def commit(self, *, sync: bool = False) -> None:
        """Save the log. With `sync`, what is saved outlasts a power cut."""
        if self.store:
            try:
                await self.store.commit(self.log, alone=self._effects <= 1)
                if sync:
                    await self.store.sync()
            except JournalError as error:
                self.abort(error)
                raise asyncio.CancelledError from error

    def plan_spread(self, spread: Spread) -> None:
        self.planned = spread

    def pause(self) -> None:
        self.paused = True

    def abort(self, error: BaseException) -> None:
        self.fatal = self.fatal or error
        self.control.cancel(INTERRUPTED if isinstance(error, JournalError) else CANCELLED)

    def refuse(self, error: MootError) -> None:
        self.refusal = self.refusal or error
        self.control.cancel(WAITING if self.history.questions else REFUSED)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Start a task that ends with this execution."""
        _spawn(self._tasks, work)

    async def close(self) -> None:
        for task in list(self._tasks):
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task


def _spawn(tasks: set["asyncio.Task[None]"], work: Coroutine[Any, Any, None]) -> None:
    tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(tasks.discard)
