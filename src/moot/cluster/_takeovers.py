"""Reports lost workers and tasks to Temporal, so that a run need not wait for a timeout. It takes no run itself."""

import asyncio
import re
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflow.v1 import PendingActivityInfo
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
#: By this time, a worker that has received a task has sent its first heartbeat, even if its event loop is blocked.
ARRIVAL_SECONDS = temporal.QUICK_BEAT + 2


def address_of(db: Database, serial: int) -> str:
    """Return the name of a worker's own task queue. The worker's identity in Temporal also ends with this name."""
    return f"moot-worker-{db.owner}-{serial}"


async def is_alive(db: Database, identity: str) -> bool:
    owner = re.search(r"moot-worker-(\d+)-\d+$", identity)
    return bool(owner and await owners.is_alive(db, int(owner[1])))


async def is_lost(db: Database, identity: str, attempt: Hashable, *, has_heartbeat: bool) -> bool:
    """Return whether no worker is doing an `attempt` at an activity, which Temporal says that `identity` has started.

    The worker may be dead. Or it never got the task: an overloaded Temporal can mark a task as started and not send it.
    """
    never_arrived = not has_heartbeat and time.monotonic() > _first_seen(attempt) + ARRIVAL_SECONDS
    return never_arrived or not await is_alive(db, identity)


@lru_cache(maxsize=1024)
def _first_seen(attempt: Hashable) -> float:
    """Return when this process first saw an attempt. Temporal's start time is not used, since clocks may differ."""
    return time.monotonic()


class Takeovers:
    def __init__(self, client: Client, store: PostgresStore) -> None:
        self._client, self._store = client, store

    async def watch(self, queue: str, has_room: Callable[[], bool]) -> None:
        while True:
            for tick in range(int(TIDY_SECONDS / WATCH_SECONDS)):
                with suppress(JournalError):
                    # While workers are full, it is normal for runs to wait. So a full worker checks them less often.
                    overdue = await owners.overdue(self._store.db, queue, only_parts=tick > 0 and not has_room())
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
        """Start an overdue run's workflow if none is running, or fail its activity if that is lost.

        A run has no workflow if its caller died before starting one, or if Temporal was down or has lost the workflow.
        A workflow on another queue is left from a deleted run that had the same id, or from an earlier team.
        """
        id = temporal.workflow_id(queue, run_id)
        try:
            found = await self._client.get_workflow_handle(id).describe()
            if found.status != WorkflowExecutionStatus.RUNNING:
                await self.start(queue, run_id)
            elif found.task_queue != queue:
                await self._client.get_workflow_handle(id, run_id=found.run_id).terminate(reason=f"moved to {queue}")
                await self.start(queue, run_id)
            else:
                for pending in found.raw_description.pending_activities:
                    await self._fail_if_lost(id, found.run_id, pending)
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                await self.start(queue, run_id)

    async def _fail_if_lost(self, workflow_id: str, execution: str, pending: PendingActivityInfo) -> None:
        if pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED:
            return
        # The last heartbeat may be an earlier attempt's.
        has_heartbeat = pending.last_heartbeat_time.ToDatetime() > pending.last_started_time.ToDatetime()
        attempt = execution, pending.activity_id, pending.attempt
        if await is_lost(self._store.db, pending.last_worker_identity, attempt, has_heartbeat=has_heartbeat):
            activity = self._client.get_async_activity_handle(
                workflow_id=workflow_id, run_id=execution, activity_id=pending.activity_id
            )
            await activity.fail(ApplicationError("its worker is lost, or never got the task", type="WorkerLost"))
