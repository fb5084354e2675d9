"""What a worker does when Temporal gives it a run or a placed call."""

import asyncio
from collections import defaultdict
from collections.abc import Coroutine
from contextlib import nullcontext, suppress
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple, TypeVar

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from moot.cluster._delivery import Ticket
from moot.cluster._directory import Directory
from moot.cluster._lease import Lease
from moot.cluster._lines import Line, Lines
from moot.cluster._placement import Placement
from moot.cluster._takeovers import Takeovers
from moot.dispatch._temporal import QUICK_BEAT, SLOW_BEAT
from moot.ext import InputError, JournalError, Member, ModelError, Options, Owned, Request
from moot.journal._entries import Damaged
from moot.journal._postgres import owners
from moot.journal._postgres.store import PostgresStore
from moot.tools._detached import DetachedCall
from moot.tools._portable import unpack_request

T = TypeVar("T")
#: A failure in this category is expected, so Temporal's library does not log it.
BENIGN = ApplicationErrorCategory.BENIGN


class Served(NamedTuple):
    member: Member
    options: Options
    directory: Directory


class Activities:
    """A worker's Temporal activities.

    Temporal calls them on another thread, so that a tool that blocks the event loop does not make the worker look dead.
    """

    def __init__(self, client: Client, store: PostgresStore, lines: Lines, teams: dict[str, Served], most: int) -> None:
        self._client, self._store, self._lines, self._teams = client, store, lines, teams
        self._loop, self._room = asyncio.get_running_loop(), asyncio.Semaphore(most)
        self.takeovers = Takeovers(client, store)
        #: The leases of the runs in progress, by the task queue that each run came from.
        self.leases: defaultdict[str, set[Lease]] = defaultdict(set)
        self.at_work: set[asyncio.Task[Any]] = set()
        self.is_draining = False

    @activity.defn(name="moot.execute")
    async def execute(self, run_id: str) -> str:
        """Execute a run, and return its status.

        The journal decides who owns a run. So the run continues while Temporal is down, or believes that the worker is
        lost.
        """
        try:
            status = await self._beat_during(self._execute(activity.info().task_queue, run_id))
        except asyncio.CancelledError:
            await asyncio.to_thread(self._store.request_cancel, run_id)
            raise
        if isinstance(status, str):
            return status
        raise ApplicationError("the run was left to another worker", next_retry_delay=status, category=BENIGN)

    @activity.defn(name="moot.call")
    async def call(self, ticket: Ticket) -> str:
        """Make a placed call. Return an error message if this worker lacks the function or model, else empty text."""
        return await self._beat_during(self._call(ticket))

    @activity.defn(name="moot.context")
    async def context(self, ticket: Ticket) -> None:
        await self._beat_during(self._serve_context(ticket))

    async def _beat_during(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` on the worker's event loop, and send heartbeats to Temporal until it ends.

        This raises `CancelledError` only when a person asks to cancel. If the activity is cancelled for any reason,
        `work` continues.
        """

        async def tracked() -> T:
            self.at_work.add(task := asyncio.create_task(work))
            task.add_done_callback(self.at_work.discard)
            return await task

        ending = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(tracked(), self._loop))
        pause: float = QUICK_BEAT
        try:
            while not (await asyncio.wait([ending], timeout=pause))[0]:
                activity.heartbeat()
                pause = min(1.5 * pause, SLOW_BEAT)
        except asyncio.CancelledError:
            if (why := activity.cancellation_details()) and why.cancel_requested:
                raise
            raise ApplicationError("Temporal no longer follows this attempt", category=BENIGN) from None
        return ending.result()

    async def _execute(self, task_queue: str, run_id: str) -> str | timedelta:
        """Return the run's status, or the delay before Temporal should try again."""
        queue = task_queue if task_queue in self._teams else task_queue.rpartition("@")[0]
        member, options, directory = self._teams[queue]
        placement = partial(Placement, self._lines, self._room, directory, queue)
        self.leases[task_queue].add(lease := Lease(self._client, member, run_id, options, queue, placement))
        try:
            status = timedelta(seconds=0.1) if self.is_draining else await lease.take()
        except Damaged as error:
            await owners.give_up(self._store.db, run_id, str(error))
            return "failed"
        except (JournalError, InputError) as error:
            pause = timedelta(seconds=2 if isinstance(error, Owned) else 0.1)
            return await owners.ending(self._store.db, run_id) or pause
        finally:
            self.leases[task_queue].remove(lease)
        if lease.log and lease.log.info.session:
            with suppress(JournalError):
                if turn := await owners.next_turn(self._store.db, lease.log.info):
                    await self.takeovers.start(queue, turn)
        return status

    async def _call(self, ticket: Ticket) -> str:
        _, options, directory = self._teams[ticket.team]
        try:
            callee = directory.find(ticket.name)
        except InputError as error:
            return error.cause
        line = Line(self._lines, ticket.line, is_taker=True)
        line.handlers["function"] = partial(DetachedCall(line, options["deps"], directory.name).run, callee)
        line.handlers["model"] = partial(self._call_model, line, callee)
        async with self._room if ticket.needs_room and not self.is_draining else nullcontext():
            if not (ticket.needs_room and self.is_draining):
                try:
                    await self._lines.payloads.serve(ticket.payload, line.serve, line.progress)
                finally:
                    await line.close()
        return ""

    async def _call_model(self, line: Line, model: Any, packed: list[Any], cap: int | None, run_id: str) -> list[Any]:
        request = Request(*unpack_request(packed), cap, partial(line.tell, "text"), run_id, self._store.quotas)
        reply = failure = None
        try:
            reply = await model.complete(request)
        except ModelError as error:
            failure = {name: getattr(error, name) for name in ("cause", "kind", "status", "retry_after", "reason_code")}
        return [reply, failure, request.sent, request.lost_output]

    async def _serve_context(self, ticket: Ticket) -> None:
        if line := self._lines.get((ticket.line, ticket.to_taker)):
            await self._lines.payloads.serve(ticket.payload, line.serve, lambda: None)
