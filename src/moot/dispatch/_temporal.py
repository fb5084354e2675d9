"""A run as a Temporal workflow. Temporal is told only ids and labels, so no limit on its history applies."""

import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import cache
from typing import Any, Literal, NamedTuple, Self, TypeVar

from temporalio import workflow
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import Priority, RetryPolicy, SearchAttributeKey, SearchAttributePair, TypedSearchAttributes
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from moot.core._data import digest, encode
from moot.core._errors import InputError, MootError
from moot.dispatch._pools import ANY, BATCH, INTERACTIVE, NORMAL
from moot.journal._locations import store_for
from moot.journal._log import Log
from moot.journal._parts import Spread
from moot.journal._postgres.store import PostgresStore
from moot.journal._store import Location
from moot.runtime.members import BaseMember

T = TypeVar("T")
logger = logging.getLogger("moot.cluster")
#: Seconds between heartbeats, for a new activity and for an old one. Heartbeats can be rare, because workers detect a
#: dead worker through PostgreSQL and tell Temporal. They deliver little more than cancellations, and they are most of
#: Temporal's work for a waiting run.
QUICK_BEAT, SLOW_BEAT = 5, 20
TIMEOUTS: dict[str, Any] = {
    "start_to_close_timeout": timedelta(days=3650),
    "heartbeat_timeout": timedelta(seconds=3 * SLOW_BEAT),
}
TEAM, USER, RUN, STATUS = (SearchAttributeKey.for_keyword(f"Moot{name}") for name in ("Team", "User", "Run", "Status"))
LONGEST_LABEL = 255
_clients: dict[object, Client] = {}


@workflow.defn(name="moot.run", sandboxed=False)
class RunWorkflow:
    """The workflow of a run. It ends when the run ends or waits, so a run that waits for a person holds nothing."""

    wanted = True

    @workflow.signal
    def go(self) -> None:
        self.wanted = True

    @workflow.run
    async def run(self, run_id: str, queue: str | None = None) -> str:
        status = ""
        while self.wanted:  # the run may be resumed before this workflow learns that it ended
            self.wanted = False
            status = await workflow.execute_activity(
                "moot.execute",
                run_id,
                task_queue=queue,
                cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
                retry_policy=RetryPolicy(timedelta(seconds=0.1), maximum_interval=timedelta(seconds=1)),
                **TIMEOUTS,
            )
        if workflow.info().typed_search_attributes.get(STATUS):
            workflow.upsert_search_attributes([STATUS.value_set(status)])
        return status


class Labels(NamedTuple):
    """The search attributes and the priority that Temporal gets for a run, its parts and its placed calls."""

    team: str
    user: str | None
    run: str
    priority: int

    @classmethod
    def of(cls, log: Log) -> Self:
        recorded, spread = log.last_note("begin"), Spread.latest(log)
        priority = recorded.get("priority") or (INTERACTIVE if log.info.archive else NORMAL)
        labels = cls(log.info.name, recorded.get("user"), log.info.id, priority)
        return labels.for_part(spread) if spread and log.info.id in spread.ids else labels

    def for_part(self, spread: Spread) -> Self:
        return self._replace(run=spread.run_id, priority=max(self.priority, BATCH))

    async def start(self, start: Callable[..., Awaitable[T]], status: str | None = None) -> T:
        """Start a workflow or an activity with these labels. Omit the search attributes if the namespace lacks them."""
        values = {TEAM: self.team, USER: self.user, RUN: self.run, STATUS: status}
        pairs = [SearchAttributePair(key, value[:LONGEST_LABEL]) for key, value in values.items() if value]
        try:
            return await start(priority=Priority(self.priority), search_attributes=TypedSearchAttributes(pairs))
        except RPCError as error:
            if error.status != RPCStatusCode.INVALID_ARGUMENT or "search attribute" not in error.message.lower():
                raise
        _warn_of_missing_attributes()
        return await start(priority=Priority(self.priority))


@cache
def _warn_of_missing_attributes() -> None:
    names = ", ".join(key.name for key in (TEAM, USER, RUN, STATUS))
    logger.warning("runs cannot be searched in Temporal until its namespace has the Keyword attributes %s", names)


async def connect(address: str) -> Client:
    """The client that this process's callers share."""
    key = address, os.getpid(), *(item for item in os.environ.items() if item[0].startswith("TEMPORAL_"))
    return _clients.get(key) or _clients.setdefault(key, await new_client(address))


async def new_client(address: str) -> Client:
    """Connect, with the namespace, API key and TLS settings from Temporal's TEMPORAL_* variables and config file."""
    try:
        config = ClientConfig.load_client_connect_config()
        config["target_host"] = address
        client = await Client.connect(**config)
        await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=client.namespace))
    except (RuntimeError, ValueError, OSError, RPCError) as error:
        raise MootError(
            f"cannot use Temporal at {address}: {error}. Check that it is running, that the address is HOST:PORT, "
            "and TEMPORAL_NAMESPACE, TEMPORAL_API_KEY and TEMPORAL_TLS"
        ) from None
    await _add_attributes(client)
    return client


async def _add_attributes(client: Client) -> None:
    """Add moot's search attributes to the namespace. Adding an existing attribute does nothing.

    Temporal Cloud refuses the request, so there the namespace's owner must add them.
    """
    wanted = {key.name: IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD for key in (TEAM, USER, RUN, STATUS)}
    request = AddSearchAttributesRequest(namespace=client.namespace, search_attributes=wanted)
    with suppress(RPCError):
        await client.operator_service.add_search_attributes(request, timeout=timedelta(seconds=5))


async def start(client: Client, queue: str, run_id: str, labels: Labels) -> None:
    """Start the workflow in which a worker executes the run.

    A part of a run uses the queue of the pool `ANY`, so it does not compete for a slot with the run that it belongs to.
    """

    def start_workflow(**options: Any) -> Awaitable[object]:
        return client.start_workflow(
            "moot.run",
            args=[run_id] if run_id == labels.run else [run_id, pool_queue(queue, ANY)],
            id=workflow_id(queue, run_id),
            task_queue=queue,
            task_timeout=timedelta(seconds=QUICK_BEAT),  # a frozen worker's open poll may have taken the task
            start_signal="go",
            **options,
        )

    await labels.start(start_workflow, "running")


def workflow_id(queue: str, run_id: str) -> str:
    return f"{'-'.join(queue.split('-')[:2])}-{run_id}"


def pool_queue(queue: str, pool: str) -> str:
    return f"{queue}@{pool}"


def shared_store(journal: Location | Literal[False] | None) -> PostgresStore:
    if not isinstance(store := store_for(journal), PostgresStore):
        raise InputError(
            "a cluster keeps its runs in PostgreSQL: set MOOT_JOURNAL, --journal or journal= to "
            "postgresql://USER@HOST/DATABASE"
        )
    return store


async def queue_of(team: BaseMember, store: PostgresStore) -> str:
    """Return the name of the team's task queue, which contains the team's name.

    Many teams have a default name such as Pipeline, so such a team's queue also has a hash of its members' names.
    """
    if not store.db.name:
        await store.db.ask("SELECT")
    shape = f"-{digest(encode(_names(team)))[:8]}" if team.name == type(team).__name__ else ""
    return f"moot-{store.db.name}-{team.name[:100]}{shape}"


def _names(member: BaseMember) -> list[object]:
    return [member.name, *map(_names, getattr(member, "members", ()))]
