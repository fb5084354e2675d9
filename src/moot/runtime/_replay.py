"""Replaying recorded outcomes in the order that they happened, before any new effect is performed."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import islice
from typing import cast

from moot.core._reasons import ReasonCode
from moot.journal._entries import MEMBERS, End, Note, Start
from moot.runtime._cancellation import ALREADY_DONE, Cancellation, CancelScope, let_tasks_run
from moot.runtime._history import History
from moot.runtime._matching import Matcher

#: If the run does not ask for the next outcome within this time, it is assumed to have diverged from its record.
PATIENCE_SECONDS = 0.5
#: A gap of this length before a step shows that its team slept, or waited for a timeout of its own.
OWN_TIMER_SECONDS, LONGEST_OWN_TIMER = 0.25, 600
POLL_SECONDS = 0.005
#: A new step of these kinds costs nothing, so it may run during a replay if recorded steps are waiting for it.
FREE_KINDS = frozenset({"value", "check", "state"})


class Replayer:
    def __init__(self, history: History, matcher: Matcher) -> None:
        self._history, self._matcher, self._log = history, matcher, history.log
        #: True once the record has been played, so that effects without an outcome may be performed.
        self.played = len(matcher.unclaimed) <= 1 and not (history.last_ends or history.settled)
        #: Steps that this execution cancelled while others went on.
        self.dropped: set[int] = set()
        self._queue = dict.fromkeys(filter(history.is_outermost, history.outcomes))
        self._waiting: dict[int, asyncio.Future[None]] = {}
        self._waiting_free: list[asyncio.Future[None]] = []
        #: The recorded members that are running again, and those of them that have done their work.
        self._running: dict[int, CancelScope] = {}
        self._finished: set[int] = set()
        self._given_up: set[int] = set()
        #: The parents of the steps that are not in the record, among the first `_read` entries.
        self._with_new_steps: set[int] = set()
        self._read = history.length
        self._patience = PATIENCE_SECONDS
        self._arrival: asyncio.Future[None] | None = None

    @cached_property
    def _live(self) -> asyncio.Event:
        return asyncio.Event()

    def member_started(self, member: CancelScope) -> None:
        if not self.played:
            self._running[member.number] = member
            self._notice_arrival()

    def member_ended(self, member: CancelScope) -> None:
        if self._running.pop(member.number, None):
            self._finished.add(member.number)

    async def turn(self, step: CancelScope) -> None:
        """Wait until a step may end, if its outcome is recorded; else until the whole record has been played."""
        if self.played:
            return
        number, loop = step.number, asyncio.get_running_loop()
        self._notice_arrival()
        if number in self._running:
            self._finished.add(number)
        if number in self._queue:
            self._waiting[number] = waiter = loop.create_future()
            await step.park(waiter)
        elif self._is_free(number):
            self._waiting_free.append(waiter := loop.create_future())
            await step.park(waiter)
        elif number not in self._history.outcomes:
            await step.park(self._live.wait())

    async def until_played(self) -> None:
        if not self.played:
            await self._live.wait()

    async def play(self, root: CancelScope) -> None:
        """Hand back every outcome that the run asks for. Effects go on waiting until `go_live`."""
        for step in list(self._queue):
            if step in self._queue:
                await self._hand_back(root, step)
        await let_tasks_run()
        needed = {step for question in self._history.questions for step in self._log.lineage(question)}
        for step in list(self._matcher.unclaimed):
            if step in self._matcher.unclaimed and self._log.start(step).parent in self._running:
                await self._reach(root, step, step in needed)

    def go_live(self) -> None:
        self.played = True
        self._release_free_steps()
        self._live.set()

    def missed(self) -> list[int]:
        """Recorded outcomes that this execution never asked for, in journal order."""
        history = self._history
        return [
            step
            for step in self._matcher.unclaimed
            if step in history.outcomes and history.is_outermost(step) and not self._was_dropped(step)
        ]

    def unreachable_question(self) -> tuple[int, int] | None:
        """A question that the run can no longer come to, and the first step on the way there that was not taken."""
        history, unclaimed = self._history, self._matcher.unclaimed
        for question in history.questions:
            holder = history.outermost(question)
            acted_on = holder != question and holder in history.outcomes
            if holder in unclaimed and not acted_on and not self._was_dropped(question):
                step = self._first_unclaimed(holder)
                parent = self._log.start(step).parent
                if parent in self._finished or self._has_new_steps(parent):
                    return question, step
        return None

    async def _hand_back(self, root: CancelScope, step: int) -> None:
        end = self._history.outcomes[step]
        error = end.error_info if end.error else None
        expected: Mapping[int, object] = self._running if error and error.imposed else self._waiting
        was_waiting = step in expected
        # A check that has been edited away is not waited for, nor is a member that has taken another way.
        is_quick = self._log.start(step).kind in FREE_KINDS or self._has_new_steps(step)
        patience = 0 if is_quick else self._patience
        arrived = was_waiting or await self._wait_for(root, step, expected.__contains__, patience)
        if arrived and (was_waiting or len(self._waiting) > 1 or expected is self._running):
            await let_tasks_run()  # the work that the last outcome woke must run first
        del self._queue[step]
        if (waiter := self._waiting.pop(step, None)) and not waiter.done():
            waiter.set_result(None)
        elif error and error.imposed and step in self._running:
            self._running[step].cancel(Cancellation(error.code or ReasonCode.STOPPED, end.reason, "recorded"))
        elif step in self._running and step not in self._finished and self._history.final_outcome(step):
            self._running[step].cancel(ALREADY_DONE)

    async def _reach(self, root: CancelScope, step: int, needed: bool) -> None:
        """Give the run time to come to a step that has no outcome."""
        if needed or self._own_timer(step):
            await self._wait_for(root, step, lambda _: step not in self._matcher.unclaimed, self._patience * needed)
            await let_tasks_run()  # what a time-out cancels must be gone before anything goes live

    async def _wait_for(self, root: CancelScope, step: int, arrived: Callable[[int], bool], patience: float) -> bool:
        """Wait for the run to reach a step. Return False if it does not; the outcome can still be claimed later."""
        since = time.monotonic()
        while not arrived(step):
            if self._is_out_of_reach(step):
                return False
            if await self._next_arrival():
                continue
            await let_tasks_run()
            if arrived(step) or self._release_free_steps() or self._release_late_outcomes(step):
                since = time.monotonic()
                continue
            waited = time.monotonic() - since
            if waited >= patience and waited >= self._own_timer(step) and await root.settled() and not arrived(step):
                self._given_up.add(self._first_unclaimed(step))
                if patience:
                    self._patience /= 2  # more steps are likely to be missing
                return False
        return True

    def _is_out_of_reach(self, step: int) -> bool:
        if self._was_dropped(step) or not self._finished.isdisjoint(islice(self._log.lineage(step), 1, None)):
            return True
        return self._first_unclaimed(step) in self._given_up

    async def _next_arrival(self) -> bool:
        """Wait a moment for any step to arrive."""
        loop = asyncio.get_running_loop()
        self._arrival = arrival = loop.create_future()
        timer = loop.call_later(POLL_SECONDS, arrival.cancel)
        await asyncio.wait([arrival])
        timer.cancel()
        return not arrival.cancelled()

    def _notice_arrival(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    def _is_free(self, step: int) -> bool:
        history = self._history
        is_new = step >= history.length or (step not in history.outcomes and history.was_passed_over(step))
        return is_new and not history.read_only and self._log.start(step).kind in FREE_KINDS

    def _release_free_steps(self) -> bool:
        waiters, self._waiting_free = self._waiting_free, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)
        return bool(waiters)

    def _release_late_outcomes(self, awaited: int) -> bool:
        """After an edit, a later execution may have recorded a free step or a member's ending that `awaited` needs."""
        executions = self._history.executions
        late = [
            step
            for step in self._waiting
            if executions[step] > executions.get(awaited, math.inf)
            and self._log.start(step).kind in FREE_KINDS | MEMBERS
            and not self._history.outcomes[step].error_info.imposed
        ]
        for step in late:
            del self._queue[step]
            if not (waiter := self._waiting.pop(step)).done():
                waiter.set_result(None)
        return bool(late)

    def _own_timer(self, step: int) -> float:
        """How long to wait for a team to reach a step, if the record shows that the team itself paused before it."""
        log, first = self._log, self._first_unclaimed(step)
        start = log.start(first)
        if first not in self._matcher.unclaimed or start.parent not in self._running:
            return 0
        began = max([start.parent, *(number for number in self._history.beginnings if number < first)])
        before = next(
            entry
            for number in range(first - 1, began - 1, -1)
            if isinstance(entry := log.entries[number], Start | End | Note)
            and (number == began or start.parent in log.lineage(number if isinstance(entry, Start) else entry.step))
        )
        timed_out = isinstance(before, End) and before.status == "cancelled"
        if not (timed_out or start.time - before.time >= OWN_TIMER_SECONDS * 1000) or self._has_new_steps(start.parent):
            return 0
        return min((start.time - cast(Start | Note, log.entries[began]).time) / 1000 + 1, LONGEST_OWN_TIMER)

    def _first_unclaimed(self, step: int) -> int:
        """The outermost step, from this one up, that has not been claimed; else the step itself."""
        return min(filter(self._matcher.unclaimed.__contains__, self._log.lineage(step)), default=step)

    def _has_new_steps(self, member: int) -> bool:
        for entry in self._log.entries[self._read :]:
            if isinstance(entry, Start) and entry.kind not in FREE_KINDS:
                self._with_new_steps.add(entry.parent)
        self._read = len(self._log.entries)
        return member in self._with_new_steps

    def _was_dropped(self, step: int) -> bool:
        return bool(self.dropped) and not self.dropped.isdisjoint(self._log.lineage(step))
