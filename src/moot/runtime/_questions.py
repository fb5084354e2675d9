"""Questions for people. The run's `ask` function answers a question at once, or else the run waits."""

import asyncio
import getpass
import time
from collections.abc import Callable, Mapping
from contextlib import aclosing
from typing import Any, NamedTuple, cast

from moot.core import _threads as threads
from moot.core._consent import read_consent
from moot.core._data import decode, encode
from moot.core._errors import InputError, MootError, describe, unknown
from moot.core._events import Approve, Question, approved_changes
from moot.core._reasons import ReasonCode
from moot.journal._entries import End
from moot.journal._journal import load
from moot.journal._letters import Answers, send_and_watch
from moot.journal._log import Log
from moot.journal._record import question, unanswered
from moot.journal._store import TICK_SECONDS, Store, off_loop
from moot.runtime._blocking import Block
from moot.runtime._cancellation import WAITING, Cancellation
from moot.runtime._effects import recorded
from moot.runtime._settings import Ask
from moot.runtime._steps import Step

#: An unanswered question counts as a limit, so that the ending is recorded and a resumed run does not ask again.
UNANSWERED = Cancellation(ReasonCode.UNANSWERED, WAITING.reason, "person")


#: Raises `InputError` if the tool with this name does not take these arguments.
CheckCall = Callable[[str, dict[str, Any]], None]


class Answer(NamedTuple):
    value: Any
    by: str
    step: int


async def ask(parent: Step, kind: str, text: str, *, tool: str | None = None, arguments: Any = None) -> Answer:
    execution = parent.execution

    async def perform(step: Step) -> dict[str, Any]:
        step.note("pause")
        if (isolated := step.invocation.scope.isolated) and not _is_about_the_run(parent, kind, tool):
            await step.block(Block(isolated, UNANSWERED))
        sent = execution.control.inbox.answer_to(step.number)
        answer = await _ask_in_place(step, sent) if step.invocation.settings.ask else None
        if answer is None:
            step.give_up_slots()
            answer = await execution.blocker.block(step, Block(step.lineage()[-1], WAITING), sent)
        return answer

    given = {"kind": kind, "text": text, "tool": tool, "arguments": arguments}
    answer = await recorded(parent, "question", kind, given, perform)
    if execution.replayer.played:
        await parent.regain_slots()
    return Answer(answer["answer"], answer["by"], answer["step"])


async def _ask_in_place(step: Step, sent: "asyncio.Future[dict[str, Any]]") -> dict[str, Any] | None:
    """Put a question to the run's `ask`. None if that gives no answer, or if one is `sent` from elsewhere first."""
    execution, asked = step.execution, question(step.execution.log, step.number)

    async def call() -> Any:
        async with execution.shared(asyncio.Lock):  # a person gets one question at a time
            return await threads.call(cast(Ask, step.invocation.settings.ask), asked)

    await execution.commit()
    asking = asyncio.create_task(call())
    try:
        await asyncio.wait([asking, sent], return_when=asyncio.FIRST_COMPLETED)
        value = asking.result() if asking.done() else None
        return None if value is None else _answer(asked, value, execution.by) | {"step": step.number}
    except Exception as error:  # this ends the run, since a member must not take it for an answer
        failure = MootError(f"ask= failed on question {asked.id}: {describe(error)}")
        failure.__cause__ = error
        execution.abort(failure)
        return None
    finally:
        if asking.cancel():
            await asyncio.wait([asking])


def _is_about_the_run(parent: Step, kind: str, tool: str | None) -> bool:
    """Whether a crash, an edit or a rerun caused the question. An isolated member may ask only such questions."""
    execution = parent.execution
    if kind == "approval":
        return bool(execution.earlier or execution.matcher.unclaimed_side_effects)
    return tool is not None and parent.number < execution.history.length


def check_answers(
    log: Log, answers: Mapping[str, Any], by: str | None, check_call: CheckCall
) -> dict[int, dict[str, Any]]:
    """Match answers to the questions that a run is waiting on, before anything is recorded."""
    waiting = {(asked := question(log, step)).id: (step, asked) for step in unanswered(log)}
    checked = {}
    for question_id, value in answers.items():
        if question_id not in waiting:
            raise InputError(
                unknown("question", question_id, waiting) if waiting else f"run {log.info.id} has no open question"
            )
        step, asked = waiting[question_id]
        checked[step] = _answer(asked, value, by) | {"step": step}
        if asked.kind == "approval" and (changes := approved_changes(checked[step]["answer"])):
            check_call(asked.tool or "", (asked.arguments or {}) | changes)
    return checked


def record_answers(log: Log, checked: dict[int, dict[str, Any]]) -> None:
    for step, answer in checked.items():
        log.add(End(step, log.now(), "done", log.put(answer)))


def _answer(asked: Question, value: Any, by: str | None) -> dict[str, Any]:
    if isinstance(value, Approve):
        if asked.kind != "approval":
            raise InputError(f"question {asked.id} does not ask to approve a tool call; answer it without Approve")
        value = {"approve": decode(encode(value.changes))} if value.changes else True
    if asked.kind == "approval" and isinstance(value, dict) and not approved_changes(value):
        raise InputError(
            f'to approve question {asked.id} with other arguments, answer Approve(name=value) or {{"approve": {{...}}}}'
        )
    if asked.kind in ("approval", "happened") and (consent := read_consent(value)) is not None:
        value = consent
    if asked.kind == "happened" and not (isinstance(value, bool) or (isinstance(value, dict) and "result" in value)):
        raise InputError(f'question {asked.id} takes True, False or {{"result": value}}, not {value!r}')
    try:
        return {"answer": value, "by": by or getpass.getuser()}
    except (KeyError, OSError):  # a container's user may have no name
        return {"answer": value, "by": "unknown"}


async def answer_live(
    store: Store, run_id: str, answers: Mapping[str, Any], by: str | None, check_call: CheckCall
) -> Mapping[str, Any]:
    """Send answers to a run that is live in any process. Return those that the run had not recorded when it ended."""
    log = await off_loop(store, load, store, run_id)
    if log.info.status != "running":
        return answers
    # A question's event can be seen a moment before the question is saved.
    deadline = time.monotonic() + 3 * TICK_SECONDS
    while answers.keys() - {question(log, step).id for step in unanswered(log)} and time.monotonic() < deadline:
        news = await store.news(log)
        log.entries += news.entries
    pending = check_answers(log, answers, by, check_call)
    while pending and log.info.status == "running":
        async with aclosing(send_and_watch(store, log, Answers(pending))) as entries:
            async for end in entries:
                if isinstance(end, End) and end.step in pending and end.status == "done":
                    _require_own(log, end, pending.pop(end.step))
                if not pending:
                    break
        if log.info.status == "running" and (closed := pending.keys() - {*unanswered(log)}):
            raise InputError(f"question {question(log, min(closed)).id} is no longer open")
    return {(asked := question(log, step).id): answers[asked] for step in pending}


def _require_own(log: Log, end: End, sent: dict[str, Any]) -> None:
    """Raise if another person's answer was recorded first, so that the sender does not think that theirs counted."""
    recorded = log.get(end.output)
    is_choice = isinstance(sent["answer"], bool) or isinstance(recorded["answer"], bool)  # text may have been redacted
    if recorded["by"] != sent["by"] or (is_choice and recorded["answer"] != sent["answer"]):
        raise InputError(f"question {question(log, end.step).id} has just been answered by {recorded['by']}")
