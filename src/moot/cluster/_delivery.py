"""Sends a request to a worker through Temporal, as a standalone activity."""

import asyncio
import time
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio.client import ActivityFailureError, ActivityHandle, Client, PendingActivityState
from temporalio.common import RetryPolicy
from temporalio.service import RPCError, RPCStatusCode

from moot.cluster._takeovers import is_alive, is_lost
from moot.core._errors import InputError, JournalError
from moot.dispatch._temporal import TIMEOUTS, Labels
from moot.journal._postgres.database import Database, token
from moot.journal._postgres.payloads import Payloads, Sent

#: During a deploy, a call waits this long for a worker whose version of the team has its function.
DEPLOY_SECONDS = 300
REFUSALS = RPCStatusCode.UNIMPLEMENTED, RPCStatusCode.INVALID_ARGUMENT, RPCStatusCode.PERMISSION_DENIED


@dataclass(frozen=True)
class Ticket:
    """Everything that Temporal is told about a request. The request itself is in PostgreSQL."""

    payload: int
    #: The id of the placed call that this request starts or belongs to.
    line: int
    #: If the request starts a placed call: the team's queue, and the name of the function or model in its directory.
    team: str = ""
    name: str = ""
    #: Whether the call takes one of the worker's `max_calls` slots. A call that a placed function makes does not, or a
    #: full worker would wait forever.
    needs_room: bool = False
    to_taker: bool = False


class Delivery:
    def __init__(self, client: Client, db: Database, payloads: Payloads) -> None:
        self._client, self._db, self._payloads = client, db, payloads
        self._checking = asyncio.Lock()
        self._tidying: set[asyncio.Task[None]] = set()

    async def deliver(self, sent: Sent, ticket: Ticket, labels: Labels, worker: str | None, pool: str | None) -> None:
        """Offer a request until a worker takes it.

        The request goes first to `worker`. If that worker dies or declines, the request goes to `pool`.
        """
        pause, deadline = 0.0, None
        while queue := worker or pool:
            try:
                lack, is_declined = await self._offer(sent, ticket, labels, queue, bool(worker)), True
            except (RPCError, ActivityFailureError) as error:
                lack, is_declined = "", False
                if isinstance(error, RPCError) and error.status in REFUSALS and not sent.taker:
                    raise InputError(
                        f"Temporal refused a call to a pool: {error}. A pool needs Temporal 1.31 or later, "
                        "with standalone activities turned on"
                    ) from None
            await self._payloads.look(sent)
            if sent.taker or sent.outcome.done():
                return
            deadline = deadline or (time.monotonic() + DEPLOY_SECONDS if lack else None)
            if lack and deadline and time.monotonic() > deadline:
                raise InputError(lack)
            if worker and ((is_declined and pool) or not await is_alive(self._db, worker)):
                worker = None
            await asyncio.sleep(pause)
            pause = min(2 * pause or 0.05, 1)
        raise JournalError("the worker at the other end of a call to a pool is gone")

    async def _offer(self, sent: Sent, ticket: Ticket, labels: Labels, queue: str, is_one_worker: bool) -> str:
        start = partial(
            self._client.start_activity,
            "moot.call" if ticket.name else "moot.context",
            ticket,
            id=f"moot-call-{token()}",
            task_queue=queue,
            summary=ticket.name[:200] or None,
            schedule_to_start_timeout=timedelta(seconds=1) if is_one_worker else None,
            retry_policy=RetryPolicy(maximum_attempts=1),
            **TIMEOUTS,
        )
        handle: ActivityHandle[Any] = await labels.start(start)
        guard = asyncio.create_task(self._guard(sent, handle))
        try:
            return str(await handle.result())
        except asyncio.CancelledError:
            has_failed = sent.outcome.done() and not sent.outcome.cancelled() and sent.outcome.exception()
            if has_failed or not sent.taker:  # no worker will end the activity
                self._tidying.add(task := asyncio.create_task(_terminate(handle, "the call is no longer wanted")))
                task.add_done_callback(self._tidying.discard)
            raise
        finally:
            guard.cancel()

    async def _guard(self, sent: Sent, handle: ActivityHandle[Any]) -> None:
        """Terminate the activity if it is lost. For example, a frozen worker's open polls still receive tasks.

        The checks run one at a time with a pause between them, since a pool may have a long backlog. An activity
        that has started and sent no heartbeat is checked without waiting for its turn.
        """
        is_silent = False
        while await asyncio.sleep(0.5, True) and not sent.taker:
            async with nullcontext() if is_silent else self._checking:
                with suppress(RPCError, JournalError):
                    found = await handle.describe()
                    is_started = found.run_state == PendingActivityState.STARTED
                    worker, has_heartbeat = found.last_worker_identity or "", bool(found.last_heartbeat_time)
                    is_silent = is_started and not has_heartbeat
                    if is_started and await is_lost(self._db, worker, handle.id, has_heartbeat=has_heartbeat):
                        await _terminate(handle, "its worker is lost, or never got the task")
                await asyncio.sleep(0.05)


async def _terminate(handle: ActivityHandle[Any], reason: str) -> None:
    with suppress(RPCError):
        await handle.terminate(reason=reason)
