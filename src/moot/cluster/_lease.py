"""A worker's lease on one run, from claiming the run until the run ends or is handed back."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from temporalio.client import Client
from temporalio.service import RPCError

from moot.cluster._placement import Placement
from moot.core._errors import JournalError, MootError
from moot.dispatch import _temporal as temporal
from moot.journal._entries import End, Note
from moot.journal._log import Log
from moot.journal._postgres import owners
from moot.journal._postgres.payloads import WHY_LOST, Fence
from moot.members._member import Member, Options, job_for
from moot.runtime.executors import INTERRUPTED, LocalExecutor, RunOptions, Spread, fail_run, reopen

#: A run fails after losing this many workers with no progress, so that it cannot crash workers forever.
MOST_TAKEOVERS = 8
#: `Lease.take` returns this in place of a status if the run must wait for an earlier turn of its session.
QUEUED = "queued"


class Lease:
    def __init__(
        self,
        client: Client,
        member: Member,
        run_id: str,
        options: Options,
        queue: str,
        placement: Callable[[Fence, temporal.Labels], Placement],
    ) -> None:
        self._client, self._queue, self._store = client, queue, temporal.shared_store(options.get("journal"))
        self._job, self._make_placement = job_for(member, run_id, options), placement
        self._leaving = False
        self._placement: Placement | None = None
        self._executor = LocalExecutor()
        self.log: Log | None = None

    async def take(self) -> str:
        """Claim the run, execute it, and return its status.

        Raises `Owned` if the run cannot be claimed, and `Lost` if this worker loses the lease.
        """
        store, control = self._store, self._job.control
        is_behind, letters = await owners.before_claim(store.db, control.id)
        if is_behind:
            return QUEUED
        for letter in letters:
            control.inbox.receive(letter)
        log = await store.claim(control.id, control.notifier(), self._queue)
        if self._leaving:
            await store.hand_over(log, self._queue)
            await store.release(log)
        self._placement = self._make_placement(store.lease(log), temporal.Labels.of(log))
        self._executor = LocalExecutor([self._placement], self._start_parts)
        job = self._job._replace(options=self._options_for(log))
        try:
            if (takeovers := _fruitless(log)) >= MOST_TAKEOVERS:
                raise MootError(
                    f"{takeovers} workers in a row were lost before this run got a step further; {WHY_LOST}"
                )
            run = await reopen(job, self._executor, log, store, {})
        except MootError as error:
            fail_run(log, error)
            await store.release(log)
            return "failed"
        self.log = log
        if self._leaving:  # the worker began to drain while the run was being opened
            await self._leave()
        # The run will get the same error at its next commit, and will then report why it stops.
        with suppress(JournalError):
            # Commit now, so that this attempt counts toward `MOST_TAKEOVERS` even if the worker dies next.
            await store.commit(log, alone=True)
        try:
            await self._executor.execute(job, run)
        except JournalError:
            raise
        except BaseException:  # the error is in the journal, and the run's caller raises it
            if log.info.status == "running":
                raise
        return log.info.status

    async def _start_parts(self, log: Log, spread: Spread) -> None:
        await self._store.add_parts(log, spread.ids, spread.number + 1)
        labels = temporal.Labels.of(log).for_part(spread)
        with suppress(RPCError):  # they are soon overdue, and are started then
            await asyncio.gather(*(temporal.start(self._client, self._queue, part, labels) for part in spread.ids))

    def _options_for(self, log: Log) -> RunOptions:
        """Return the run's options. The caller's recorded choices override the worker's defaults."""
        recorded, options = log.last_note("begin"), self._job.options.copy()
        options["model"] = recorded.get("model") or options["model"]
        options["budget"] = None if recorded.get("budget") else options["budget"]
        options["models"] = {**options["models"], **recorded.get("models", {})}
        return options

    async def hand_back(self, deadline: float) -> None:
        """Start no more calls, let those in flight finish, and leave the run to the next worker."""
        self._leaving = True
        self._executor.pause()
        while time.monotonic() < deadline and self._placement and self._executor.is_calling():
            await self._placement.recall()
            await asyncio.sleep(0.02)
        await self._leave()

    async def _leave(self) -> None:
        if self.log:
            with suppress(JournalError):
                await self._store.hand_over(self.log, self._queue)
            self._job.control.cancel(INTERRUPTED)


def _fruitless(log: Log) -> int:
    """Count the workers that began the run and were lost, since a step last ended or the run was handed over."""
    begun = 0
    for entry in reversed(log.entries):
        if isinstance(entry, End) or (isinstance(entry, Note) and entry.kind == "handed"):
            break
        begun += isinstance(entry, Note) and entry.kind == "begin"
    return begun
