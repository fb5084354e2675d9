"""A worker: it polls Temporal for its teams' runs and for the calls that are placed on its pools."""

import asyncio
import os
import socket
import time
from collections.abc import Collection, Coroutine
from datetime import timedelta
from functools import partial
from typing import Any, Self

from temporalio import worker as sdk
from temporalio.client import Client

from moot.cluster._activities import Activities, Served
from moot.cluster._delivery import Delivery
from moot.cluster._directory import Directory
from moot.cluster._lines import Lines
from moot.cluster._takeovers import address_of
from moot.core import _threads as threads
from moot.dispatch import _temporal as tl
from moot.dispatch._pools import ANY
from moot.ext import Budget, InputError, Location, MemberLike, Options, at_least, check_keywords
from moot.journal._postgres.database import token
from moot.journal._postgres.payloads import Payloads
from moot.members._member import temporal_in
from moot.models._resolution import PERHAPS_DEFAULT, check_models
from moot.runtime.executors import Settings, check_pool
from moot.teamfile import load_all

#: Each queue has few open polls. Each open poll of a frozen worker can take a task, which is then a second late.
POLLS = sdk.PollerBehaviorSimpleMaximum(2)
#: Temporal sets no real limit on requests to a worker's own queue, since other calls may be waiting for them.
NO_LIMIT = 100_000


class Worker:
    """A cluster worker, which takes runs of its `teams` from Temporal and executes them.

    Each team is a member, the path of a team file, or `module.py:name`. Use the worker in an `async with` block, or
    await `run()`. When it stops, it waits up to `drain_seconds` for the calls in flight, and hands its runs back.

    `temporal` is Temporal's address, and `journal` is the PostgreSQL URL. `model`, `budget` and `deps` apply to the
    runs that the worker executes.

    `pools` lists the pools whose calls this worker makes. Only a worker in the pool "any", which is the default, also
    takes whole runs. `max_runs` is the most runs of each team at the same time, and `max_calls` is the most calls for
    pools.
    """

    def __init__(
        self,
        *teams: MemberLike | Location,
        temporal: str | None = None,
        journal: Location | None = None,
        pools: Collection[str] = (ANY,),
        model: Any = None,
        budget: Budget | None = None,
        deps: Any = None,
        max_runs: int = 500,
        max_calls: int = 500,
        drain_seconds: float = 25,
    ) -> None:
        at_least(1, max_runs=max_runs, max_calls=max_calls)
        self._options: Options = {"model": model, "budget": budget, "deps": deps, "journal": journal, "temporal": ""}
        check_keywords(self._options)
        self._address = temporal_in({"temporal": temporal})
        self.pools = [pools] if isinstance(pools, str) else [*pools]
        if not (teams and self.pools and self._address):
            raise InputError("a worker needs a team, a pool, and Temporal's address: --temporal or MOOT_TEMPORAL")
        for pool in self.pools:
            check_pool(pool)
        self._store, self.teams = tl.shared_store(journal), load_all(teams)
        self._max_runs, self._max_calls, self._drain_seconds = max_runs, max_calls, drain_seconds
        self._is_present = False
        #: The task queues that it shares with other workers, once it has started.
        self.queues: list[str] = []

    async def __aenter__(self) -> Self:
        db, served = self._store.db, await self._check_teams()
        # Each worker has its own client, since one client cannot poll a queue for two workers.
        client, address = await tl.new_client(self._address), address_of(db, token())
        self._payloads = payloads = Payloads(db, address)
        lines = Lines(address, payloads, Delivery(client, db, payloads))
        self._activities = activities = Activities(client, self._store, lines, served, self._max_calls)
        self._is_present = True
        await asyncio.wrap_future(db.start(db.keep_alive(lambda: self._is_present)))
        self._own, *self._shared = await _on_polling_thread(self._make_pollers(client, address, [*served]))
        self.queues = [poller.task_queue for poller in self._shared]
        self._polling = [_on_polling_thread(poller.run()) for poller in (self._own, *self._shared)]
        self._chores = [asyncio.create_task(payloads.watch())]
        for queue in served if ANY in self.pools else ():
            self._chores.append(asyncio.create_task(activities.takeovers.watch(queue, partial(self._has_room, queue))))
        return self

    async def __aexit__(self, *_: object) -> None:
        activities, deadline = self._activities, time.monotonic() + self._drain_seconds
        activities.is_draining = True
        stopping = [_on_polling_thread(poller.shutdown()) for poller in self._shared]
        await asyncio.gather(*(lease.hand_back(deadline) for leases in activities.leases.values() for lease in leases))
        while (activities.at_work or not self._payloads.is_quiet) and time.monotonic() < deadline + 1:
            await asyncio.sleep(0.02)
        stopping.append(_on_polling_thread(self._own.shutdown()))
        for task in (*self._chores, *activities.at_work):
            task.cancel()
        self._is_present = False
        await asyncio.wait([*stopping, *self._polling, *self._chores], timeout=2)

    async def run(self) -> None:
        """Start the worker, and work until cancelled. Then shut down gracefully."""
        async with self:
            await self.working()

    async def working(self) -> None:
        """Wait forever while the worker works. If an error stops the worker from getting work, raise that error."""
        failed, _ = await asyncio.wait([*self._polling, *self._chores], return_when=asyncio.FIRST_EXCEPTION)
        for task in failed:
            task.result()

    async def _check_teams(self) -> dict[str, Served]:
        """Check each team's models and name, and return the teams by their task queues."""
        served = {}
        for team in self.teams:
            options = team.options(self._options)
            # A run may bring its own default model.
            models = (PERHAPS_DEFAULT if model is None else model for model in team.member.models())
            check_models(models, Settings().updated(options), options["budget"] or Budget())
            if (queue := await tl.queue_of(team.member, self._store)) in served:
                raise InputError(f"two of the teams are called {team.member.name!r}; give each team a different name")
            directory = Directory(team.member, [options["model"], *team.models.values()])
            served[queue] = Served(team.member, options, directory)
        return served

    async def _make_pollers(self, client: Client, address: str, queues: list[str]) -> list[sdk.Worker]:
        """Return a Temporal poller for each task queue. The first polls this worker's own queue."""
        execute, call, context = self._activities.execute, self._activities.call, self._activities.context
        poller = partial(
            sdk.Worker,
            client,
            identity=f"{os.getpid()}@{socket.gethostname()} {address}",
            activity_task_poller_behavior=POLLS,
            workflow_task_poller_behavior=POLLS,
            workflow_runner=sdk.UnsandboxedWorkflowRunner(),
            # Without this, a workflow would wait for the dead worker that last cached it.
            max_cached_workflows=0,
            max_heartbeat_throttle_interval=timedelta(seconds=tl.QUICK_BEAT),
            graceful_shutdown_timeout=timedelta(seconds=self._drain_seconds + 2),
        )
        pollers = [poller(task_queue=address, activities=[call, context], max_concurrent_activities=NO_LIMIT)]
        for queue in queues:
            for pool in dict.fromkeys(self.pools):
                name, most = tl.pool_queue(queue, pool), self._max_calls
                pollers.append(poller(task_queue=name, activities=[call, execute], max_concurrent_activities=most))
            if ANY in self.pools:
                limit, workflows = self._max_runs, [tl.RunWorkflow]
                pollers.append(
                    poller(task_queue=queue, workflows=workflows, activities=[execute], max_concurrent_activities=limit)
                )
        return pollers

    def _has_room(self, queue: str) -> bool:
        return not self._activities.is_draining and len(self._activities.leases[queue]) < self._max_runs


def _on_polling_thread(work: Coroutine[Any, Any, Any]) -> "asyncio.Future[Any]":
    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, threads.background()))
