"""Reports lost workers to Temporal at once, so that a takeover need not wait for a timeout. It takes no run itself."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from moot.core._errors import InputError, JournalError
from moot.dispatch import _temporal as temporal
from moot.journal._entries import Damaged
from moot.journal._log import Log
from moot.journal._postgres import owners
from moot.journal._postgres.database import Database
from moot.journal._postgres.store import PostgresStore

WATCH_SECONDS, TIDY_SECONDS = 0.25, 2


def address_of(db: Database, serial: int) -> str:
    """Return the name of a worker's own task queue. The worker's identity in Temporal also ends with this name."""
    return f"moot-worker-{db.owner}-{serial}"


async def is_alive(db: Database, identity: str) -> bool:
    owner = re.search(r"moot-worker-(\d+)-\d+$", identity)
    return bool(owner and await owners.is_alive(db, int(owner[1])))


class Takeovers:
    def __init__(self, client: Client, store: PostgresStore) -> None:
        self._client, self._store = client, store

    async def watch(self, queue: str, has_room: Callable[[], bool]) -> None:
        while True:
            for _ in range(int(TIDY_SECONDS / WATCH_SECONDS)):
                with suppress(JournalError):
                    overdue = await owners.overdue(self._store.db, queue, only_parts=not has_room())
                    await asyncio.gather(*(self._remind(queue, run_id) for run_id in overdue))
                await asyncio.sleep(WATCH_SECONDS)
            with suppress(JournalError):
                await owners.tidy(self._store.db)

    async def start(self, queue: str, run_id: str) -> None:
        """Start a recorded run's workflow. If that fails, the run is soon overdue, and it is tried again."""
        store = self._store
        try:
            log = await asyncio.to_thread(lambda: Log(store.info(run_id), store.entries(run_id)))
            await temporal.start(self._client, queue, run_id, temporal.Labels.of(log))
        except Damaged as error:
            await owners.give_up(store.db, run_id, str(error))
        except (RPCError, JournalError, InputError):
            pass

    async def _remind(self, queue: str, run_id: str) -> None:
        """Start an overdue run's workflow if none is running, or fail its activity if its worker is lost.

        A run has no workflow if its caller died before starting one, or if Temporal was down or has lost the workflow.
        """
        id = temporal.workflow_id(queue, run_id)
        try:
            found = await self._client.get_workflow_handle(id).describe()
            if found.status != WorkflowExecutionStatus.RUNNING:
                await self.start(queue, run_id)
                return
            for pending in found.raw_description.pending_activities:
                is_started = pending.state != PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
                if is_started and not await is_alive(self._store.db, pending.last_worker_identity):
                    activity = self._client.get_async_activity_handle(
                        workflow_id=id, run_id=found.run_id, activity_id=pending.activity_id
                    )
                    await activity.fail(ApplicationError("its worker is lost", type="WorkerLost"))
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                await self.start(queue, run_id)
