"""The one function that every effect goes through."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from moot.core._data import digest, encode
from moot.core._errors import ModelError, Stopped, describe
from moot.core._reasons import ReasonCode
from moot.core._recorded_errors import error_info, restore_error
from moot.core._secrets import without_keys
from moot.core._tracebacks import traceback_of
from moot.journal._entries import NONE, End, is_model_call
from moot.runtime._blocking import Block
from moot.runtime._cancellation import SPREAD, Cancellation
from moot.runtime._spreading import is_for_the_whole_run
from moot.runtime._steps import Step, current

END_OF_RECORD = Cancellation(ReasonCode.STOPPED, "the record ends here")


async def effect(step: Step, perform: Callable[[], Awaitable[Any]]) -> Any:
    """Return the step's recorded outcome, or else perform the step and commit its outcome before anything uses it.

    `perform` returns the output as the journal holds it. A failure is an outcome too, and is raised as a `MootError`
    both now and on every resume.
    """
    execution, cause = step.execution, None
    step.attach_task(asyncio.current_task(execution.loop))
    step.enter()
    if step.task is not step.invocation.task:
        step.invocation.adopt_current_task()
    try:
        if not execution.replayer.played:
            await wait_for_turn(step)
        if (end := execution.history.outcomes.get(step.number)) is None:
            end, cause = await _perform(step, perform)
    finally:
        step.leave()
    if step.tool:
        step.invocation.ledger.end(step.tool, end)
    if step.cancellation:
        raise asyncio.CancelledError
    if end.status == "done":
        return end.output
    raise restore_error(end.error_info, end.reason, cause).add_blame(
        *getattr(cause, "blame", ()), step.number
    ) from cause


async def wait_for_turn(step: Step) -> None:
    """While the record is being replayed, wait until it is this step's turn to end."""
    # A new step waits for the recorded ones, which may need its slots.
    if step.number not in step.execution.history.outcomes:
        step.give_up_slots()
    await step.execution.replayer.turn(step)


async def recorded(parent: Step, kind: str, name: str, given: Any, perform: Callable[[Step], Awaitable[Any]]) -> Any:
    """An effect whose input and output are JSON data."""
    log, scrubber = parent.execution.log, parent.scrubber
    raw = encode(scrubber.value(given))
    step = Step(parent, kind, name, parent.claim(kind, name, digest(raw), given))
    if step.number == NONE:
        step.record_start(log.put(raw=raw))

    async def store() -> int:
        return log.put(scrubber.value(await perform(step)))

    return log.get(await effect(step, store))


async def _perform(step: Step, perform: Callable[[], Awaitable[Any]]) -> tuple[End, Exception | None]:
    execution, cause = step.execution, None
    if execution.history.read_only:
        await step.block(Block(step.lineage()[-1], END_OF_RECORD))
    if execution.paused and step.parent is step.invocation:
        await step.park(execution.loop.create_future())
    if execution.part and is_for_the_whole_run(step):
        await step.block(Block(step.lineage()[-1], SPREAD))
    if step.invocation.slots:
        await step.regain_slots()
    execution.count_effect(+1)
    token = current.set(step)
    try:
        try:
            step.set_output(await perform())
        except Exception as error:
            cause = error
        except BaseException as error:
            if not isinstance(error, asyncio.CancelledError):
                execution.abort(error)
            in_doubt = step.tool and step.tool.in_doubt
            step.record_end(
                "cancelled" if in_doubt else "suspended", step.cancellation.reason if step.cancellation else ""
            )
            raise asyncio.CancelledError from None
        end = step.record_end("done") if cause is None else _record_failure(step, cause)
        if step.tool:
            step.tool.set_doubt(False)
        await execution.commit()
    finally:
        current.reset(token)
        execution.count_effect(-1)
    return end, cause


def _record_failure(step: Step, error: Exception) -> End:
    if is_model_call(step.execution.log.start(step.number)):
        step.invocation.ledger.add_fault(step.number)
    info, scrubber = error_info(error), step.scrubber
    info.fields = scrubber.value(info.fields)
    if not isinstance(error, Stopped | ModelError):
        info.traceback = traceback_of(error, scrubber)
    return step.record_end(
        "stopped" if isinstance(error, Stopped) else "failed", scrubber.text(without_keys(describe(error))), info
    )
