"""A function's call as an effect, and the rules that keep a side effect from happening twice."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

import msgspec

from moot.core import _threads as threads
from moot.core._data import as_text
from moot.core._errors import CallLost, MootError, Stopped
from moot.core._events import approved_changes
from moot.core._reasons import ReasonCode
from moot.core._tokens import clip
from moot.journal._entries import NONE, End
from moot.journal._log import Log
from moot.runtime._effects import effect
from moot.runtime._languages import wording_of
from moot.runtime._ledger import ToolRecord
from moot.runtime._questions import ask
from moot.runtime._steps import Step

LOST = "(It was done, but its result was lost in an interruption.)"
MOST_LOSSES = 5


class ToolInvocation(msgspec.Struct, frozen=True):
    """One call of a function, ready to be made."""

    name: str
    #: The arguments as JSON. Equal calls have equal bytes.
    arguments: bytes
    #: Calls the function, and returns its output as the journal holds it.
    act: Callable[[Step], Awaitable[list[Any]]]
    idempotent: bool = False
    needs_approval: Callable[[], Awaitable[bool]] | None = None
    timeout: float | None = None
    #: True if other code needs the result as a typed value, so that the note `LOST` cannot replace it.
    typed: bool = False
    #: Validates the arguments that a person approved instead of the original ones, and makes `act` use them.
    change: Callable[[dict[str, Any]], None] | None = None


async def invoke_tool(step: Step, call: ToolInvocation) -> list[Any]:
    """Make the call as this step, unless the journal or an earlier attempt has its outcome."""
    if step.number == NONE:
        step.record_start(step.execution.log.put(raw=call.arguments))
    record = step.enter_in_ledger(side_effect=not call.idempotent)
    output: list[Any] = await effect(step, partial(_perform, step, record, call))
    return output


async def _perform(step: Step, record: ToolRecord, call: ToolInvocation) -> list[Any]:
    attempts = step.execution.history.intents.get(step.number, 0)
    doubt, earlier = record.in_doubt, record.earlier
    if call.change and (changed := step.execution.history.changes.get(step.number)):
        call.change(changed)
    while earlier and not (attempts or doubt):
        if earlier.output:
            return earlier.output
        doubt, earlier = earlier.in_doubt, earlier.earlier
    while True:
        if doubt and (output := await _ask_if_it_happened(step, call, attempts)):
            return output
        if not attempts and (output := await _get_permission(step, call)):
            return output
        attempts += 1
        record.set_doubt(False)
        if not call.idempotent:
            step.note("intent")
            await step.execution.commit(sync=True)
            record.set_doubt(True)
        try:
            return await (call.act(step) if call.timeout is None else _within(call.timeout, step, call))
        except asyncio.CancelledError:
            # A function that was only waiting for an answer is not in doubt. It runs again when the run is resumed.
            if step.execution.blocker.is_asking(step):
                record.set_doubt(False)
                threads.abandoned.pop(step.idempotency_key, None)
            raise
        except CallLost as lost:
            if call.idempotent and attempts >= MOST_LOSSES:
                raise MootError(f"{attempts} workers in a row were lost while they ran {call.name}; {lost}") from None
            step.restart()
            doubt = not call.idempotent
        except _TimedOut:
            if call.idempotent:
                cause = f"{call.name} timed out after {call.timeout:g} seconds"
                raise MootError(cause, reason_code=ReasonCode.TIMEOUT) from None
            doubt = True


class _TimedOut(Exception):
    """The call's time-out has passed, as opposed to any `TimeoutError` of the function's own."""


async def _within(seconds: float, step: Step, call: ToolInvocation) -> list[Any]:
    try:
        async with asyncio.timeout(None) as timeout:
            timer = step.execution.clock.call_later(seconds, lambda: timeout.reschedule(0))
            try:
                return await call.act(step)
            finally:
                timer.cancel()
    except TimeoutError:
        if timeout.expired():
            raise _TimedOut from None
        raise


async def _ask_if_it_happened(step: Step, call: ToolInvocation, attempt: int) -> list[Any] | None:
    again = f" (attempt {attempt})" if attempt > 1 else ""
    text = f"{call.name} started but was not seen to finish{again}. Did it happen?"
    answer = (await ask(step, "happened", text, tool=call.name, arguments=_arguments(step))).value
    if answer is False:
        threads.forget_if_cut_short(step.idempotency_key)
        return None
    threads.abandoned.pop(step.idempotency_key, None)
    if answer is True and call.typed:
        text = f"The result of {call.name} was lost, and the run needs it. What did it return?"
        answer = {"result": (await ask(step, "input", text, tool=call.name, arguments=_arguments(step))).value}
    return [step.execution.log.put(LOST if answer is True else answer["result"])]


async def _get_permission(step: Step, call: ToolInvocation) -> list[Any] | None:
    """Ask for approval if it is needed. Return None if the function may run, or else the output to use instead."""
    text = _asked_before(step) or (None if call.idempotent else _doubt_about(step, call))
    if not text and call.needs_approval and await call.needs_approval():
        text = wording_of(step.invocation)("people.approve", tool=call.name)
    if not text:
        return None
    original = step.execution.log.get(step.execution.log.start(step.number).input)
    answer = await ask(step, "approval", text, tool=call.name, arguments=original)
    while (changes := approved_changes(answer.value)) is not None:
        if (problem := _change(step, call, original | changes)) is None:
            return None
        answer = await ask(step, "approval", f"{problem}. {text}", tool=call.name, arguments=original)
    if answer.value is True:
        return None
    if output := _same_call_in_rerun(step) or _same_call_unclaimed(step):
        return output
    why = f": {as_text(answer.value)}" if answer.value else ""
    raise Stopped(f"{call.name} was not approved{why}", reason_code=ReasonCode.NOT_APPROVED).add_blame(answer.step)


def _change(step: Step, call: ToolInvocation, arguments: dict[str, Any]) -> str | None:
    """Make the call use other arguments. Return None, or the reason why it cannot use them."""
    if call.change is None:
        return f"The arguments of {call.name} cannot be changed"
    try:
        call.change(arguments)
    except MootError as error:
        return f"Those arguments cannot be approved: {error.cause}"
    if step.execution.history.changes.get(step.number) != arguments:
        step.note("changed", {"arguments": arguments})
        step.execution.history.add_change(step.number, arguments)
    return None


def _asked_before(step: Step) -> str | None:
    """Return the text of this call's earlier request for approval, if it had one.

    The approval is still needed, even if the tool has since been edited to need none.
    """
    log = step.execution.log
    starts = map(log.start, step.execution.history.children.get(step.number, ()))
    asked = next((start for start in starts if (start.kind, start.name) == ("question", "approval")), None)
    return log.get(asked.input)["text"] if asked else None


def _doubt_about(step: Step, call: ToolInvocation) -> str | None:
    """Return the question to ask if this side effect may have happened already, or else None."""
    execution, log = step.execution, step.execution.log
    if execution.earlier:
        return f"This is a rerun or a fork, and {call.name} is not idempotent. Run it?"
    if execution.matcher.unclaimed_side_effects:
        return f"The run has diverged from its record, so {call.name} may repeat something already done. Run it?"
    for earlier in step.invocation.ledger.earlier_side_effects():
        if (start := log.start(earlier.number)).name == call.name:
            arguments = clip(as_text(log.get(start.input)), 200)
            return (
                f"An earlier attempt has already run {call.name} with {arguments}. Run it again, with other arguments?"
            )
    return None


def _same_call_in_rerun(step: Step) -> list[Any] | None:
    log = step.execution.earlier and step.execution.earlier.log
    end = next(_same_calls(log, step), None) if log else None
    return [n if n == NONE else step.execution.log.put(log.get(n)) for n in end.output] if log and end else None


def _same_call_unclaimed(step: Step) -> list[Any] | None:
    history, unclaimed = step.execution.history, step.execution.matcher.unclaimed_side_effects
    for end in _same_calls(history.log, step) if unclaimed else ():
        if (outermost := history.outermost(end.step)) in unclaimed:
            unclaimed.discard(outermost)
            return [*end.output]
    return None


def _same_calls(log: Log, step: Step) -> Iterator[End]:
    """Yield the recorded outcomes of identical calls. One is reused if a person refuses to repeat the call."""
    for end in log.entries:
        if isinstance(end, End) and end.status == "done":
            start = log.start(end.step)
            if (start.kind, start.name) == ("tool", step.name) and log.get(start.input) == _arguments(step):
                yield end


def _arguments(step: Step) -> Any:
    log = step.execution.log
    return step.execution.history.changes.get(step.number) or log.get(log.start(step.number).input)
