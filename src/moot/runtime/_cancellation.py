"""The tree of a run's open steps. It cancels a subtree, and tells when nothing in a subtree can make progress."""

import asyncio
import time
from collections.abc import Awaitable, Iterator
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from moot.core._reasons import CANCELLATION_TEXTS, ReasonCode

T = TypeVar("T")
#: A team that has no open step for this long is assumed to be waiting for a parked branch. moot cannot see what the
#: team's own code is doing.
OWN_CODE_SECONDS = 5.0
#: Enough turns of the event loop for an outcome to pass through several nested tasks and `gather` calls.
LOOP_TURNS = 16


class Cancellation(NamedTuple):
    """An ending that is imposed on a member from outside."""

    code: ReasonCode
    reason: str
    #: The limit that caused the ending, such as a field of a budget. A resume repeats only endings that have one.
    limit: str = ""

    @property
    def status(self) -> Literal["stopped", "waiting"]:
        return "waiting" if self.code is ReasonCode.QUESTION else "stopped"


CANCELLED = Cancellation(ReasonCode.CANCELLED, CANCELLATION_TEXTS[ReasonCode.CANCELLED])
INTERRUPTED = Cancellation(ReasonCode.INTERRUPTED, CANCELLATION_TEXTS[ReasonCode.INTERRUPTED])
DETACHED = Cancellation(ReasonCode.DETACHED, "detached: the run goes on elsewhere")
#: A member that was done in an earlier execution would now take other steps. It ends with its recorded result.
ALREADY_DONE = Cancellation(ReasonCode.CANCELLED, "the member was already done")
REFUSED = Cancellation(ReasonCode.STOPPED, "not resumed")
#: The execution ends, so that the run's items can be done in parts. Nothing is recorded as cancelled.
SPREAD = Cancellation(ReasonCode.DETACHED, "its items are done by other workers")
WAITING = Cancellation(ReasonCode.QUESTION, "waiting for a person's answer")


class CancelScope:
    """One step's place in the tree. A scope is *parked* while it waits for the journal, a person or a budget."""

    __slots__ = ("_emptied", "_idle_since", "cancellation", "number", "open", "parent", "parked", "task")
    #: Whether the step runs the user's code. With no open child, such a step may be either waiting or working.
    runs_own_code: ClassVar[bool] = False

    def __init__(self, parent: "CancelScope | None", number: int) -> None:
        self.parent = parent
        #: The step's number in the journal.
        self.number = number
        self.open: dict[CancelScope, None] = {}
        self.parked = 0
        self.cancellation: Cancellation | None = None
        self.task: asyncio.Task[Any] | None = None
        self._emptied: asyncio.Future[None] | None = None
        self._idle_since = 0.0

    def attach_task(self, task: "asyncio.Task[Any] | None") -> None:
        """Set the asyncio task that is cancelled with this scope. None means that there is no such task."""
        self.task = task

    def add_child(self, child: "CancelScope") -> None:
        self.open[child] = None
        self._idle_since = 0.0

    def remove_child(self, child: "CancelScope") -> None:
        del self.open[child]
        if self._emptied and not self.open and not self._emptied.done():
            self._emptied.set_result(None)

    async def wait_for_children(self) -> None:
        while self.open:
            self._emptied = asyncio.get_running_loop().create_future()
            await self._emptied

    async def park(self, until: Awaitable[T]) -> T:
        self.parked += 1
        try:
            return await until
        finally:
            self.parked -= 1

    def walk(self) -> Iterator["CancelScope"]:
        """This scope and all that are open inside it."""
        scopes = [self]
        while scopes:
            scope = scopes.pop()
            yield scope
            scopes.extend(reversed(scope.open))

    def lineage(self) -> list["CancelScope"]:
        """This scope and then its ancestors."""
        scopes = [self]
        while parent := scopes[-1].parent:
            scopes.append(parent)
        return scopes

    def cancel(self, cancellation: Cancellation) -> None:
        """Cancel this scope and everything inside it, all at once, so that nothing new starts meanwhile."""
        inside = Cancellation(cancellation.code, cancellation.reason)
        marked = [scope for scope in self.walk() if scope.mark_cancelled(cancellation if scope is self else inside)]
        for task in dict.fromkeys(scope.task for scope in marked):
            if task:
                task.cancel()

    def mark_cancelled(self, cancellation: Cancellation) -> bool:
        """Mark this scope as cancelled. Return False if it already was."""
        if self.cancellation:
            return False
        self.cancellation = cancellation
        return True

    async def settled(self) -> bool:
        """Whether nothing inside this scope can make progress: every open step is parked, and stays parked."""
        before = self._parked_leaves()
        if before is None:
            return False
        await let_tasks_run()
        return before == self._parked_leaves()

    def is_waiting(self, now: float) -> bool:
        if self.parked or not self.runs_own_code:
            return bool(self.parked)
        self._idle_since = self._idle_since or now
        return now - self._idle_since >= OWN_CODE_SECONDS

    def _parked_leaves(self) -> list["CancelScope"] | None:
        leaves, now = [], time.monotonic()
        for scope in self.walk():
            if not scope.open:
                if not scope.is_waiting(now):
                    return None
                leaves.append(scope)
        return leaves


async def let_tasks_run() -> None:
    """Let the tasks that are ready run, and those that they wake in turn."""
    for _ in range(LOOP_TURNS):
        await asyncio.sleep(0)
