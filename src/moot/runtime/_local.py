"""Executing a run in this process, and replaying one."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import msgspec

from moot.core._conversations import Conversation
from moot.core._errors import InputError, JournalError, MootError, ReplayError
from moot.core._messages import Message
from moot.core._recorded_errors import as_moot_error
from moot.core._results import Result
from moot.journal._checkpoints import Checkpoint, starting_checkpoint
from moot.journal._entries import NONE, ROOT_KEY, Note
from moot.journal._log import Log
from moot.runtime._cancellation import SPREAD
from moot.runtime._differences import first_difference, unreachable
from moot.runtime._endings import conclude_run, describe_run, fail_run, recorded_result
from moot.runtime._execution import Execution
from moot.runtime._gathering import Gathering, StartParts, open_spread
from moot.runtime._history import History
from moot.runtime._hooks import NO_HOOKS, Hooks
from moot.runtime._invoking import invoke
from moot.runtime._jobs import Job, OpenRun
from moot.runtime._middleware import Middleware
from moot.runtime._options import budget_in
from moot.runtime._sessions import take_up_session
from moot.runtime._settings import Settings
from moot.runtime._steering import note_unheard, record_steering
from moot.runtime._steps import Claim, Invocation, Step


class LocalExecutor:
    """Executes runs on the running event loop."""

    def __init__(self, innermost: Sequence[Middleware] = (), start_parts: StartParts | None = None) -> None:
        """`innermost` runs inside each effect, next to the model or the function.

        With `start_parts`, a large `Map` that has a pool is spread, and the run's result leaves out those items' own.
        """
        self._innermost = Hooks(innermost) if innermost else NO_HOOKS
        self._start_parts = start_parts
        self._root: Invocation | None = None
        self._is_paused = False

    def pause(self) -> None:
        """Let no further effect begin, even in a run that has yet to start."""
        self._is_paused = True
        if self._root:
            self._root.execution.pause()

    def is_calling(self) -> bool:
        """Whether a model or a tool is at work."""
        steps = (step for step in self._root.walk() if isinstance(step, Step)) if self._root else ()
        return any(step.kind in ("model", "tool") and not any(each.parked for each in step.walk()) for step in steps)

    async def check(self, job: Job, recorded: dict[str, Any]) -> None:
        job.services.check_models(job.member.models(), Settings().updated(recorded, job.options), budget_in(recorded))

    async def execute(self, job: Job, run: OpenRun) -> Result[Any]:
        log, control = run.log, job.control
        control.attach(log, 0 if run.fresh else len(log.entries))
        try:
            checkpoint = run.checkpoint or await take_up_session(run.store, log, control) or Checkpoint()
            #: The members that have been spread once. Items that their parts left undone are done in this process.
            spread_here: set[int] = set()
            while True:
                if not run.fresh and (spread := open_spread(log)):
                    await Gathering(job, log, run.store, spread).run(self._start_parts)
                root, result = await self._execute_once(job, run, checkpoint, spread_here)
                if not (root.cancellation is SPREAD and (spread := root.execution.planned)):
                    break
                log.add(Note(spread.step, log.now(), "spread", msgspec.to_builtins(spread)))
                spread_here.add(spread.step)
                _forget_cancellation()
                run = run._replace(fresh=False)
            execution = root.execution
            note_unheard(execution, result)
            conclude_run(root, result)
            if execution.part and result.status != "failed" and not control.cancellation:
                log.set_status("done")  # the whole run finishes whatever this part left undone
            failure = execution.fatal or execution.refusal
        except (Exception, asyncio.CancelledError) as error:  # the run must not be left as running
            failure = as_moot_error(error) if isinstance(error, Exception) else error
            fail_run(run.log, error)
        self._root = None
        control.inbox.listen(None)
        try:
            await run.store.release(run.log)
        except JournalError as error:
            failure = failure or error
        if failure:
            raise failure.locate((), control.id) if isinstance(failure, MootError) else failure
        return result

    async def _execute_once(
        self, job: Job, run: OpenRun, checkpoint: Checkpoint, spread_here: set[int]
    ) -> tuple[Invocation, Result[Any]]:
        control = job.control

        def may_spread(member: int) -> bool:
            return bool(self._start_parts) and not (is_part or member in spread_here)

        history = History(run.log, "fresh" if run.fresh else "resume", skips_settled=bool(self._start_parts))
        execution = Execution(
            *(control, history, run.store, job.clock),
            by=job.options.get("by"),
            earlier=run.earlier,
            innermost=self._innermost,
            state=checkpoint.state,
            may_spread=may_spread,
        )
        is_part = execution.part is not None
        self._root = root = _open_root(job, execution, run.task, checkpoint.conversation, run.recorded)
        if self._is_paused:
            execution.pause()
        observers = job.services.observe(execution)
        for observer in observers:
            control.subscribe(observer, from_start=False)
        control.inbox.listen(partial(record_steering, root))
        result = await _run_root(job, root)
        control.inbox.listen(None)
        for observer in observers:
            control.unsubscribe(observer)
            observer.close()
        self._root = None
        return root, result


def _forget_cancellation() -> None:
    """Clear the task's cancellation, so that a `TaskGroup` in the next execution does not see it."""
    if (task := asyncio.current_task()) and task.cancelling():
        task.uncancel()


async def replay(job: Job, log: Log, mode: Literal["replay", "recall"] = "replay") -> Result[Any]:
    """Run again on the record alone. Raises `ReplayError` at the first difference."""
    recorded = recorded_options(job, log)
    checkpoint = starting_checkpoint(log)
    execution = Execution(job.control, History(log, mode), None, job.clock, state=checkpoint.state)
    job.control.attach(log, execution.history.length)
    root = _open_root(job, execution, log.task(), checkpoint.conversation, recorded)
    result = await _run_root(job, root)
    if job.control.cancellation:
        return result
    if difference := first_difference(execution):
        raise difference
    note_unheard(execution, result)
    if result.status == "stopped" and log.info.status in ("stopped", "waiting"):
        ending = recorded_result(log)
        result.status, result.reason, result.reason_code = ending.status, ending.reason, ending.reason_code
        result.questions = ending.questions
    return result


async def recall(job: Job, log: Log) -> Result[Any]:
    """Return a recorded result at no cost. A replay restores its typed values, unless the team has changed too much."""
    recorded = recorded_result(log)
    try:
        replayed = await replay(job, log, "recall")
    except ReplayError:
        return recorded
    if replayed.partial is None:  # text that was cut short is no outcome, so it is not replayed
        replayed.partial = recorded.partial
    return replayed if replayed.status == recorded.status or job.control.cancellation else recorded


def recorded_options(job: Job, log: Log) -> dict[str, Any]:
    if log.info.name != job.member.name:
        raise InputError(
            f"run {log.info.id} is a run of {log.info.name!r}, not of {job.member.name!r}; use its original member"
        )
    return dict(log.last_note("begin"))


def _open_root(
    job: Job, execution: Execution, task: Sequence[Message], conversation: Conversation | None, recorded: dict[str, Any]
) -> Invocation:
    log = execution.log
    execution.matcher.claim(ROOT_KEY, NONE, "", "", None)
    settings = Settings().updated(recorded, job.options)
    root = Invocation(
        execution, None, job.member, task, Claim("", ROOT_KEY, log.root), settings, job.hooks(), job.services
    )
    root.continue_from(conversation)
    root.mark_final()
    root.start(job.member, budget_in(recorded), recorded.get("pool"))
    job.control.watch(root)
    return root


async def _run_root(job: Job, root: Invocation) -> Result[Any]:
    if not root.execution.replayer.played:
        root.execution.spawn(_play(root))
    result = await invoke(root, job.member, job.options)
    await root.execution.close()
    describe_run(root, result)
    return result


async def _play(root: Invocation) -> None:
    """Replay the run to where it was, and then go live.

    The resume is refused if an edit has made one of the run's questions unreachable.
    """
    execution = root.execution
    await execution.replayer.play(root)
    if not execution.history.read_only:
        if lost := execution.replayer.unreachable_question():
            execution.refuse(unreachable(execution, *lost))
            return
        for scope in list(root.walk()):
            if isinstance(scope, Invocation):
                scope.watch_time()
    execution.replayer.go_live()
