"""How the ending of a member, and of a whole run, is written down and read back."""

import asyncio
from contextlib import suppress
from typing import Any, cast

import msgspec

from moot.core._conversations import Conversation, Transcript, with_files, with_pinned
from moot.core._data import encode
from moot.core._errors import MootError, Stopped, describe
from moot.core._messages import Message, contents, fingerprint
from moot.core._reasons import ReasonCode
from moot.core._recorded_errors import ErrorInfo
from moot.core._results import Result, Status
from moot.core._secrets import without_keys
from moot.core._tracebacks import traceback_of
from moot.journal._checkpoints import final_conversation, pack_conversation
from moot.journal._entries import OUTCOMES, End, StepStatus
from moot.journal._log import Log
from moot.journal._record import Record, question
from moot.runtime._cancellation import ALREADY_DONE, INTERRUPTED
from moot.runtime._context import Context
from moot.runtime._recorded_views import recorded_members, recorded_view
from moot.runtime._replay import FREE_KINDS
from moot.runtime._spreading import note_if_settled
from moot.runtime._steps import Invocation
from moot.runtime.members import BaseMember


def end_invocation(
    invocation: Invocation, member: BaseMember, ctx: Context[Any], said: list[Message], error: MootError | None
) -> Result[Any]:
    """Make a member's result, and record its ending."""
    execution, cancellation = invocation.execution, invocation.cancellation
    reason = invocation.scrubber.text(ctx.reason)
    result: Result[Any] = Result(invocation.name, execution.id, "done", reason, invocation.budgets.usage)
    result.task, result.children = invocation.messages, invocation.children.ended()
    result.details, result.transcript = ctx.details, ctx.transcript
    recorded = execution.history.final_outcome(invocation.number)
    if recorded and cancellation in (None, ALREADY_DONE):  # a recorded result is never changed
        execution.matcher.settle(invocation.number)
        if error or cancellation:
            _remember_from_record(invocation, ctx)
        if error or cancellation or not _same_messages(invocation, recorded):
            said, error = [*map(member.restore_output, execution.log.unpack(recorded.output))], None
            result.reason = reason = recorded.reason
            invocation.set_output(recorded.output)
    elif cancellation:
        error = Stopped(cancellation.reason, reason_code=cancellation.code)
        error.locate(invocation.path, execution.id).add_blame(invocation.number)
    if error and (error.reason_code is ReasonCode.BLOCKED or not invocation.has_task):  # the member forgets this turn
        name = member.remembered_as or member.name
        result.conversation = invocation.conversation or Conversation(name=name, user=invocation.settings.user)
    elif invocation.kind in ("agent", "team") or not invocation.caller:
        result.conversation = next_conversation(invocation, ctx, None if error else said)
    if error:
        _end_unfinished(invocation, ctx, result, error)
        return result
    if execution.log.holder(invocation.number) == invocation.number:
        result.transcript = said
    result.final_messages, result.partial, result.reason_code = said, contents(said), ctx.reason_code
    invocation.scope.board.add_result(invocation.name, result.partial, said[-1].time)
    _record_unless_same(invocation, "done", reason, None)
    if execution.part:
        note_if_settled(invocation, member.restore_output, said)
    return result


def next_conversation(invocation: Invocation, ctx: Context[Any], said: list[Message] | None) -> Conversation:
    """What a member remembers after a turn. `said` is None if it did not finish."""
    before = invocation.conversation or Conversation()
    keeps_view = invocation.kind == "agent" and ctx.view is None
    spoken = [*ctx.task, *(said or () if ctx.transcript is None else ctx.transcript)]
    return Conversation(
        name=invocation.member.remembered_as or invocation.name,
        transcript=Transcript(before.transcript, spoken),
        view=before.view if keeps_view else ctx.view,
        kept={} if invocation.kind == "team" and invocation.execution.history.is_format_1 else ctx.kept,
        pinned=with_pinned(before.pinned, ctx.task)
        if invocation.kind == "agent"
        else with_files(before.pinned, ctx.task),
        unheard=before.unheard if keeps_view and said is None else (),
        members=before.members | invocation.children.conversations(),
        user=invocation.settings.user,
    )


def _remember_from_record(invocation: Invocation, ctx: Context[Any]) -> None:
    history, before = invocation.execution.history, invocation.conversation or Conversation()
    before = msgspec.structs.replace(before, user=invocation.settings.user)
    if invocation.kind == "agent":
        ctx.view = ctx.view or recorded_view(history, invocation.number)
    members = before.members | recorded_members(history, invocation.number, before)
    invocation.continue_from(msgspec.structs.replace(before, members=members))


def _same_messages(invocation: Invocation, recorded: End) -> bool:
    """Whether the output has the recorded messages. Order is ignored, since members may have been reordered."""
    if encode(invocation.output) == encode(recorded.output):
        return True
    now, then = (invocation.execution.log.unpack(packed) for packed in (invocation.output, recorded.output))
    return sorted(fingerprint([each]) for each in now) == sorted(fingerprint([each]) for each in then)


def _end_unfinished(invocation: Invocation, ctx: Context[Any], result: Result[Any], error: MootError) -> None:
    log, cancellation = invocation.execution.log, invocation.cancellation
    error.cause = invocation.scrubber.text(without_keys(error.cause))
    status: StepStatus = "stopped" if isinstance(error, Stopped) else "failed"
    result.status = cancellation.status if cancellation else cast(Status, status)
    result.reason, result.reason_code, result.error = error.cause, error.reason_code, error
    inner = (child.partial for child in reversed(result.children))
    best = [ctx.partial, invocation.partial, getattr(error, "partial", None), *inner]
    if log.holder(invocation.number) != invocation.number:  # else nothing inside it has been checked
        result.partial = next((each for each in best if each is not None), None)
    else:
        result.children, result.transcript, result.details = [], None, {}
    before = invocation.execution.history.outcomes.get(invocation.number)
    if cancellation and not cancellation.limit:
        status = "suspended" if result.status == "waiting" else "cancelled"
    elif cancellation and before and isinstance(result.partial, str | None):  # the text may have been streamed
        result.partial = contents(log.unpack(before.output)) if before.output else None
    invocation.set_output(None)
    if result.partial is not None:
        with suppress(MootError):  # output that cannot be recorded is still on the result
            result.partial = invocation.scrubber.value(result.partial)
            invocation.set_output(log.pack([Message(result.partial, invocation.name, "assistant")]))
    info = ErrorInfo(code=error.reason_code, imposed=bool(cancellation and cancellation.limit))
    if status == "failed" and error.blame == (invocation.number,):  # no step inside it is the cause
        info.traceback = traceback_of(error.__cause__ or error, invocation.scrubber)
    _record_unless_same(invocation, status, error.cause, info)


def _record_unless_same(invocation: Invocation, status: StepStatus, reason: str, error: ErrorInfo | None) -> None:
    history, log = invocation.execution.history, invocation.execution.log
    if status not in OUTCOMES and history.final_outcome(invocation.number):
        return  # it was only being replayed
    before = (history.outcomes if status in OUTCOMES else history.last_ends).get(invocation.number)
    if before and (before.status, before.reason) == (status, reason):
        if encode(before.output) == encode(invocation.output):
            return
        if fingerprint(log.unpack(before.output)) == fingerprint(log.unpack(invocation.output)):  # in format 1
            return
    invocation.record_end(status, reason, error)


def describe_run(root: Invocation, result: Result[Any]) -> None:
    """Add what only a whole run's result has."""
    log = root.execution.log
    result.record, result.files = log, files_in(log)
    if result.status == "done" and (doubts := [call.number for call in root.ledger.calls if call.in_doubt]):
        names = [" > ".join(dict.fromkeys((*log.path(step), log.start(step).name))) for step in doubts]
        result.details["in_doubt"] = names
        result.reason = f"{result.reason}; {', '.join(names)} was cut short and may have happened".lstrip("; ")


def conclude_run(root: Invocation, result: Result[Any]) -> None:
    """Finish the result and the record, saying which outcomes a resume is to forget."""
    execution, log = root.execution, root.execution.log
    asked = [step.number for step in execution.blocker.blocked if log.start(step.number).kind == "question"]
    missed = execution.replayer.missed()
    if execution.refusal:  # the answers that came with this resume have not been used
        asked = execution.history.questions
        clear, result.reason = {*asked}, f"{result.reason}; {execution.refusal.cause}"
    elif result.error is None:
        clear = {*missed}
    elif root.cancellation:
        clear = {*result.error.blame}
    else:  # other failed calls are tried again too, unless that could double a side effect
        clear = {*result.error.blame, *{*root.ledger.faults} - side_effects(log)}
    diverged = [step for step in missed if log.start(step).kind not in FREE_KINDS]
    if diverged and result.status == "waiting" and not execution.refusal:
        result.reason += f"; it has diverged from its record at {' > '.join(log.path(diverged[0]))}"
    result.questions = [question(log, step) for step in asked]
    limit = root.cancellation.limit if root.cancellation else ""
    conversation = pack_conversation(log, result.conversation)
    log.note("finish", {"clear": sorted(clear), "questions": asked, "limit": limit, "conversation": conversation})
    log.info.usage = msgspec.structs.replace(result.usage)
    if execution.fatal:
        log.set_status("failed", str(execution.fatal), ReasonCode.ERROR)
    else:
        log.set_status(result.status, result.reason, result.reason_code)


def fail_run(log: Log, error: BaseException) -> None:
    """Record that a run has failed, or was interrupted, outside all of its members."""
    log.note("finish", {"clear": [], "questions": [], "limit": ""})
    if isinstance(error, asyncio.CancelledError):
        log.set_status("stopped", INTERRUPTED.reason, INTERRUPTED.code)
    else:
        log.set_status("failed", describe(error), ReasonCode.ERROR)


def files_in(log: Log) -> list[str]:
    return [*dict.fromkeys((note.data or {})["text"] for note in log.notes() if note.kind == "file")]


def side_effects(log: Log) -> set[int]:
    return {note.step for note in log.notes() if note.kind == "intent"}


def recorded_result(log: Log) -> Result[Any]:
    """A run's ending from its record alone, with values as JSON data."""
    record, info = Record(log), log.info
    said = record.root.output or []
    result: Result[Any] = Result(info.name, info.id, cast(Status, info.status), info.reason, record.usage)
    result.partial, result.questions = contents(said) if said else None, record.questions
    result.record = log
    result.task, result.final_messages, result.files = record.root.input, said, files_in(log)
    result.conversation, result.reason_code = (
        final_conversation(log),
        info.reason_code,
    )
    if info.status == "failed":
        result.error = MootError(info.reason, reason_code=info.reason_code).locate((), info.id)
    return result
