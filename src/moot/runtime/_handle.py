"""The `Run` handle: await it, iterate it, wait for it or cancel it."""

import asyncio
import concurrent.futures
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator
from typing import Any, Generic

from typing_extensions import TypeVar

from moot.core._errors import InputError
from moot.core._events import Event
from moot.core._results import Result
from moot.journal._letters import Steer
from moot.journal._store import Store
from moot.runtime._cancellation import CANCELLED, DETACHED, INTERRUPTED
from moot.runtime._effects import recorded
from moot.runtime._run_tasks import RunTask
from moot.runtime._steps import Step, current

T = TypeVar("T", default=Any, covariant=True)


class _Receipt:
    """The result of `steer`. The caller may await it, but does not have to."""

    def __init__(self, future: "concurrent.futures.Future[None]") -> None:
        self._future = future

    def __await__(self) -> Generator[Any, None, None]:
        return asyncio.wrap_future(self._future).__await__()


class Run(Coroutine[Any, Any, Result[T]], Generic[T]):
    """A member's work on one task, as returned by `member.run(task)`.

    Use `await run`, or `run.wait()` in sync code, to get the `Result`. Use `async for event in run` to read each
    `Event`. A `Run[T]` gives a `Result[T]`.

    If an event loop is running, the run starts at once. Otherwise it starts when you await it or call `wait()`.
    """

    def __init__(self, task: RunTask, store: Callable[[], Store], *, detachable: bool = False) -> None:
        self._task, self._store, self._detachable = task, store, detachable
        self._coroutines: dict[object, Coroutine[Any, Any, Result[T]]] = {}

    @property
    def id(self) -> str:
        """The id of the whole run."""
        return self._task.control.id

    @property
    def step(self) -> int | None:
        """For a member that a team has started: its number in the run, as in `Event.step`."""
        return self._task.invocation.number if self._task.invocation else None

    def __repr__(self) -> str:
        return f"<Run {self.id}: {self._task.outcome or 'await it, or call .wait()'}>"

    def __await__(self) -> Generator[Any, None, Result[T]]:
        return self._task.result().__await__()

    def __aiter__(self) -> AsyncIterator[Event]:
        """Every event from the start, at any depth. Leaving the loop early does not end the run."""
        return self._task.events(onlooker=False)

    def stream_text(self) -> AsyncIterator[str]:
        """Stream the text of the final answer, piece by piece, and no other text. Use it with `async for`.

        If moot cannot tell in advance which text is the answer, the whole answer comes at the end. Raises `Stopped` if
        the run ends unfinished, or if text that was already streamed is withdrawn.
        """
        return self._task.answer_text(onlooker=False)

    def steer(self, text: str) -> Awaitable[None]:
        """Send a message to the live run, from any thread. The working agent reads it before its next model call.

        You may await the return value, to know that the message is recorded. Raises `InputError` if the run has ended.
        """
        return _Receipt(self._task.steer(Steer(text), self._store))

    def wait(self) -> Result[T]:
        """Block until the run ends, and return its `Result`.

        Works in a notebook too. Ctrl-C cancels the run cleanly.
        """
        return self._task.block()

    def cancel(self) -> None:
        """Cancel the run and everything inside it, from any thread.

        The result is "stopped", and keeps the text so far.
        """
        self._task.cancel(CANCELLED)

    async def detach(self) -> None:
        """Stop following a run in a cluster, once the cluster has accepted it. The run goes on there.

        To join the run again, call `member.run` with the same task and `id`.
        """
        if not self._detachable:
            raise InputError("only a run in a cluster can be detached; start the run with temporal= to use a cluster")
        self._task.cancel(DETACHED)
        await self

    # Being a coroutine lets `asyncio.run`, `create_task` and `TaskGroup` take a run. Several tasks may take one.
    def send(self, value: Any) -> Any:
        """Part of the coroutine protocol, which lets `asyncio.run` take a run. To send a message, use `steer`."""
        task = asyncio.current_task()
        coroutine = self._coroutines.pop(task, None) or self._task.result()
        waiter, self._coroutines[task] = coroutine.send(value), coroutine
        return waiter

    def throw(self, *error: Any) -> Any:
        """Part of the coroutine protocol. To stop a run, use `cancel`."""
        if (coroutine := self._coroutines.pop(task := asyncio.current_task(), None)) is None:
            self._task.cancel(INTERRUPTED)
            coroutine = self._task.result()
        waiter, self._coroutines[task] = coroutine.throw(*error), coroutine
        return waiter

    def close(self) -> None:
        """Part of the coroutine protocol. To stop a run, use `cancel`."""
        while self._coroutines:
            self._coroutines.popitem()[1].close()


def task_of(run: Run[Any]) -> RunTask:
    """Return the task behind a handle. This is only for moot's own modules."""
    return run._task  # noqa: SLF001 - this module defines it


async def race(*runs: Run[T]) -> Result[T]:
    """Return the result of the first of `runs` to be done, and cancel the others.

    Call it inside the team that started the runs. A resumed run has the same winner. If no run ends as done, the last
    run to end gives the outcome.
    """
    team, tasks = current.get(), [*map(task_of, runs)]
    if not (team and tasks and all(task.invocation and task.invocation.caller is team for task in tasks)):
        raise InputError("race() must be called inside a team or @team function, with runs that this team started")

    async def first(step: Step) -> int:
        pending = {task.ended(): index for index, task in enumerate(tasks)}
        while True:
            ended, _ = await step.park(asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED))
            for index in sorted(pending.pop(waiter) for waiter in ended):
                if getattr(tasks[index].outcome, "status", None) == "done":
                    return index
            if not pending:
                return index

    winner: RunTask = tasks[await recorded(team, "race", "race", len(runs), first)]
    for task in tasks:
        task.notice()
        if task is not winner:
            task.cancel(CANCELLED)
    return await winner.result()
