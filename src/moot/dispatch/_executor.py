"""The caller's side of a run in the cluster: record it, hand it over, and follow it from the journal."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import lru_cache
from typing import Any

from temporalio.service import RPCError

from moot.core import _threads as threads
from moot.core._errors import InputError
from moot.core._events import Event
from moot.core._reasons import ReasonCode
from moot.core._results import Result
from moot.dispatch import _temporal as temporal
from moot.journal._events import absorb
from moot.journal._log import Log
from moot.journal._record import open_questions
from moot.journal._store import Lost, Owned
from moot.runtime.executors import (
    DETACHED,
    CancelScope,
    Job,
    LocalExecutor,
    OpenRun,
    RunControl,
    RunOptions,
    recall,
    reopen,
)

logger = logging.getLogger("moot.cluster")
QUIET_SECONDS = 8


@lru_cache(maxsize=64)
def _warn(text: str, minute: float) -> None:
    """Log a warning. The cache logs each text only once a minute, however many runs it applies to."""
    logger.warning("%s", text)


class ClusterExecutor:
    def __init__(self, address: str, options: RunOptions) -> None:
        models = options.get("model"), *(options.get("models") or {}).values()
        live = options.get("deps") is not None or options.get("middleware") or options.get("clock")
        if live or not all(isinstance(model, str | None) for model in models):
            raise InputError(
                "Python objects cannot be sent with a run to a cluster: give deps= and Model objects to the Worker, "
                "give middleware= to the team, and name a model here, as in model='dashscope:qwen3.7-plus'"
            )
        self._address, self._store = address, temporal.shared_store(options.get("journal"))

    async def check(self, job: Job, recorded: dict[str, Any]) -> None:
        """Connect before the run is recorded, so that a wrong address leaves nothing in the journal.

        The models' API keys are not checked here, because only the workers need them.
        """
        await temporal.connect(self._address)

    async def execute(self, job: Job, run: OpenRun) -> Result[Any]:
        control, log = job.control, run.log
        if control.cancellation not in (None, DETACHED):  # nothing is left for a worker to do
            return await LocalExecutor().execute(job, run)
        control.attach(log, 0 if run.fresh else len(log.entries))
        control.watch(following := CancelScope(None, log.root))
        # Steering messages that arrived before now are written to the run's record. Later ones are sent to the run.
        control.inbox.listen(lambda letter: letter.record_once(log, job.hooks().scrubber))
        control.inbox.listen(None)
        await self._submit(job, log)
        try:
            if not following.cancellation:
                following.attach_task(asyncio.current_task())
                await self._follow(control, log)
                while await self._answer(job, log):
                    await self._follow(control, log)
        except asyncio.CancelledError:
            if not following.cancellation:  # this program is ending, but the run should continue
                raise
        following.attach_task(None)
        if following.cancellation == DETACHED:
            return Result(job.member.name, control.id, "stopped", DETACHED.reason, reason_code=DETACHED.code)
        if following.cancellation:
            await asyncio.to_thread(self._store.request_cancel, control.id, following.cancellation.code)
            await self._follow(control, log)
        return await recall(job._replace(control=RunControl(control.id)), log.copy())

    async def _submit(self, job: Job, log: Log) -> None:
        queue = await temporal.queue_of(job.member, self._store)
        try:
            await self._store.hand_over(log, queue)
        finally:
            with suppress(Lost):
                await self._store.release(log)
        try:
            await temporal.start(await temporal.connect(self._address), queue, log.info.id, temporal.Labels.of(log))
        except RPCError as error:
            logger.warning("run %r is recorded, and will start when Temporal answers; it said: %s", log.info.id, error)

    async def _follow(self, control: RunControl, log: Log) -> None:
        taken = time.monotonic()
        while True:
            news = await self._store.news(log, drafts=bool(control.subscribers))
            if control.subscribers or log.pieces:
                for event in absorb(log, news):
                    control.publish(event)
            else:
                log.entries += news.entries
            if news.info.status != "running":
                log.info = news.info
                return
            if news.info.reason_code != ReasonCode.QUEUED:
                taken = time.monotonic()
            elif time.monotonic() > taken + QUIET_SECONDS:
                taken, text = (
                    float("inf"),
                    f"runs of {log.info.name} are waiting: its workers are all busy, or no worker is running",
                )
                if not control.subscribers:
                    _warn(text, time.monotonic() // 60)
                control.publish(Event("queued", (log.info.name,), text, time=time.time(), data={"recorded": False}))

    async def _answer(self, job: Job, log: Log) -> bool:
        """Pass the run's questions to `ask`, which runs here and not on the worker. Return True if the run resumes."""
        if not (ask := job.options.get("ask")) or log.info.status != "waiting":
            return False
        given = {asked.id: await threads.call(ask, asked) for asked in open_questions(log)}
        if not (answers := {question: value for question, value in given.items() if value is not None}):
            return False
        with suppress(Owned):  # somebody else has answered
            claimed = await self._store.claim(log.info.id, job.control.notifier())
            try:
                await reopen(job, self, claimed, self._store, answers)
            except BaseException:
                await self._store.release(claimed)
                raise
            await asyncio.shield(self._submit(job, claimed))
        return True
