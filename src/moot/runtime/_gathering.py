"""Following the parts of a spread run. Their entries come into its record, and its letters go out to them."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress

from moot.core._data import encode
from moot.journal._entries import OUTCOMES, End, Note
from moot.journal._letters import Answers, Steer
from moot.journal._log import Log
from moot.journal._parts import Merger, Spread
from moot.journal._record import unanswered
from moot.journal._store import TICK_SECONDS, Missing, Store, off_loop
from moot.runtime._jobs import Job
from moot.runtime._questions import record_answers

#: Makes the parts of a run, if they do not exist, and has workers execute them.
StartParts = Callable[[Log, Spread], Awaitable[None]]
PROGRESS_MILLISECONDS = 500


def open_spread(log: Log) -> Spread | None:
    """The spread whose parts have not all been merged. A fork or a part has the note too, but is another run."""
    spread = Spread.latest(log)
    is_open = spread and spread.run_id == log.info.id and log.last_note("gathered").get("spread") != spread.number
    return spread if is_open else None


class Gathering:
    def __init__(self, job: Job, log: Log, store: Store, spread: Spread) -> None:
        self._job, self._log, self._store, self._spread = job, log, store, spread
        self._running: list[Merger] = []
        self._letters: list[Answers | Steer] = []
        self._has_failed = False
        #: The items that have ended, among the first `_read` entries.
        self._ended: set[int] = set()
        self._read, self._reported = spread.step, 0

    async def run(self, start_parts: StartParts | None) -> None:
        """Return when every part has ended, and is merged and deleted."""
        log, store, spread, control = self._log, self._store, self._spread, self._job.control
        await store.commit(log, alone=True)
        if start_parts and not any(
            type(note) is Note and note.kind == "merged" for note in log.entries[spread.number :]
        ):
            await start_parts(log, spread)
        for index, part_id in enumerate(spread.ids):
            with suppress(Missing):  # the run has been moved to another journal, or its parts were never made
                part = Log(await off_loop(store, store.info, part_id))
                self._running.append(Merger(log, spread, index, part))
        followers = [asyncio.create_task(self._follow(merger)) for merger in self._running]
        control.inbox.divert(self._letters.append)
        try:
            await self._oversee(followers)
        finally:
            control.inbox.divert(None)
            for follower in followers:
                follower.cancel()
        for letter in self._letters:
            control.inbox.receive(encode(letter))
        self._report_progress(0)
        log.note("gathered", {"spread": spread.number})
        await store.commit(log, alone=True)
        await off_loop(store, store.delete, spread.ids)

    async def _oversee(self, followers: list["asyncio.Task[None]"]) -> None:
        log, store, is_stopping = self._log, self._store, False
        deadline = math.inf if self._spread.deadline is None else self._spread.deadline
        while followers:
            ended, pending = await asyncio.wait(followers, timeout=TICK_SECONDS)
            for follower in ended:
                follower.result()
            followers = [*pending]
            self._report_progress(PROGRESS_MILLISECONDS)
            while self._letters:
                await self._pass_on(self._letters.pop(0))
            if not is_stopping and (self._has_failed or self._job.control.cancellation or log.now() > deadline):
                await store.commit(log, alone=True)  # it raises if the run has passed to another worker, with its parts
                for merger in [*self._running]:
                    await off_loop(store, store.request_cancel, merger.part.info.id)
                is_stopping = True

    async def _follow(self, merger: Merger) -> None:
        log, part = self._log, merger.part
        shared = self._spread.number + 1
        part.entries += await off_loop(self._store, self._store.entries, part.info.id)
        part.entries[:shared] = log.entries[:shared]  # they are equal, and need not be in memory twice
        while True:
            news = await self._store.news(part)
            part.entries += news.entries
            before = len(log.entries)
            merger.merge()
            self._job.control.announce(log, before)
            if news.info.status != "running":
                self._running.remove(merger)
                self._has_failed |= news.info.status == "failed" or self._has_ended_the_member(part)
                return

    def _has_ended_the_member(self, part: Log) -> bool:
        """Whether an item failed or was stopped, so that the member ended. A used-up share does not count."""
        ends = (end for end in part.entries[self._spread.number :] if type(end) is End)
        return any(
            end.step == self._spread.step and end.status in OUTCOMES and not end.error_info.imposed for end in ends
        )

    async def _pass_on(self, letter: Answers | Steer) -> None:
        log, store, before = self._log, self._store, len(self._log.entries)
        if isinstance(letter, Steer):
            letter.record_once(log, self._job.hooks().scrubber)
            await store.commit(log, alone=True)
            for merger in [*self._running]:
                await off_loop(store, store.send, merger.part.info.id, encode(letter))
            return
        for step, answer in letter.by_step.items():
            holders = ((merger.part, merger.number_in_part(step)) for merger in self._running)
            if holder := next(((part, number) for part, number in holders if number is not None), None):
                part, number = holder
                await off_loop(store, store.send, part.info.id, encode(Answers({number: answer | {"step": number}})))
            elif step in unanswered(log):
                record_answers(log, {step: self._job.scrubber_at(log.path(step)).value(answer)})
        self._job.control.announce(log, before)

    def _report_progress(self, every: int) -> None:
        log, spread, before = self._log, self._spread, len(self._ended)
        if log.now() < self._reported + every:
            return
        for end in log.entries[self._read :]:
            if type(end) is End and end.status in OUTCOMES and spread.is_item(log.start(end.step)):
                self._ended.add(end.step)
        self._read, self._reported = len(log.entries), log.now()
        if len(self._ended) > before:
            progress = {"text": "", "done": len(self._ended), "total": spread.items}
            self._job.control.announce(log, log.add(Note(spread.step, log.now(), "progress", progress)))
