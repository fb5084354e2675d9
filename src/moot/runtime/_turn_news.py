"""Telling agents what happened in a turn that did not finish, or that went on after later turns had begun.

It is all read from that turn's record, so it holds after a crash too.
"""

from collections import defaultdict
from collections.abc import Collection
from functools import partial
from itertools import islice

from msgspec.structs import replace

from moot.core._conversations import Conversation, Transcript, with_pinned
from moot.core._data import as_text
from moot.core._messages import Message, render
from moot.core._tokens import clip
from moot.core._wording import Wording, language_of
from moot.journal._entries import MEMBERS, MIDDLEWARE, OUTCOMES, End, Note, Start
from moot.journal._log import Log
from moot.journal._record import unanswered
from moot.runtime._history import History

TOKENS_EACH, MOST_LINES = 300, 30
#: The member at one place is told of at most this many of its runs in a turn.
MOST_RUNS = 8


def with_news(conversation: Conversation, log: Log, since: int, remembered: bool) -> Conversation:
    """Add an account of a run's entries, from `since` on, to a conversation.

    If the run is `remembered`, the conversation already has the views of its finished members.
    """
    if since >= len(log.entries):
        return conversation
    history = History(log, "recall")
    changed = {each.step for each in log.entries[since:] if isinstance(each, End | Note)}
    changed.update(number for number in range(since, len(log.entries)) if isinstance(log.entries[number], Start))
    wording = Wording(language_of(render(log.task())) or "en")
    lines = _lines_by_agent(history, changed, wording)
    aliases = {note.step: note.data["as"] for note in log.notes() if note.kind == "remembered" and note.data}
    news: dict[tuple[str, ...], list[list[Message]]] = defaultdict(list)
    for step in sorted(changed | lines.keys()):
        start, end = log.start(step), history.outcomes.get(step)
        answer = log.unpack(end.output) if end and end.status == "done" and start.kind in MEMBERS else None
        # An agent that called nothing has not heard its task, which a guardrail may have blocked.
        if start.kind == "agent" and not (answer and remembered) and _has_called(history, step):
            members = [each for each in log.lineage(step) if log.start(each).kind in MEMBERS][-2::-1]
            path = tuple(aliases.get(each) or log.start(each).name for each in members)
            news[path].append(_account(history, step, since, lines.get(step, []), answer, wording))
    for path, accounts in news.items():
        told = [message for account in accounts[-MOST_RUNS:] for message in account]
        conversation = conversation.updated(path, partial(_told, told))
    if remembered:
        return conversation
    final = history.outcomes.get(log.root)
    has_begun = not since and log.root in history.children
    task = history.task_taken_by(log.root)
    said = [*(task if has_begun else ()), *(log.unpack(final.output) if final and final.status == "done" else ())]
    return replace(conversation, transcript=Transcript(conversation.transcript, said)) if said else conversation


def _told(messages: list[Message], conversation: Conversation) -> Conversation:
    pinned = with_pinned(conversation.pinned, [message for message in messages if message.sender != conversation.name])
    return replace(conversation, unheard=[*conversation.unheard, *messages], pinned=pinned)


def _has_called(history: History, agent: int) -> bool:
    kinds = {history.log.start(step).kind for step in history.children.get(agent, ())}
    return bool(kinds & {"model", "tool", MIDDLEWARE} and history.task_taken_by(agent))


def _account(
    history: History, agent: int, since: int, lines: list[str], answer: list[Message] | None, wording: Wording
) -> list[Message]:
    """The agent's task, and an account of what happened, written as the agent's own message."""
    log, start = history.log, history.log.start(agent)
    task = history.task_taken_by(agent)
    if agent < since:
        task = [Message(wording("news.since", task=clip(render(task), TOKENS_EACH)))]
    task += map(Message, _steering(log, agent, since))
    left_out = [wording("news.earlier_calls", count=len(lines) - MOST_LINES)] if len(lines) > MOST_LINES else []
    calls = [wording("news.calls"), *left_out, *lines[-MOST_LINES:]] if lines else []
    reason = log.info.reason or "interrupted"
    ending = wording("news.answer", answer=render(answer)) if answer else wording("news.unfinished", reason=reason)
    return [*task, Message("(" + "\n".join([*calls, ending]) + ")", start.name, "assistant")]


def _steering(log: Log, agent: int, since: int) -> list[str]:
    """The corrections that an agent heard, once they had passed its middleware."""
    notes = (each for each in log.entries[max(since, agent) :] if isinstance(each, Note) and each.step == agent)
    texts = (text for note in notes if note.kind == "corrected" and note.data for text in note.data["texts"])
    return [*dict.fromkeys(texts)]


def _lines_by_agent(history: History, changed: Collection[int], wording: Wording) -> dict[int, list[str]]:
    """The lines that tell each agent of its tool calls.

    For a side effect of a member that the agent ran, the line has only the name and the outcome.
    """
    log, waiting = history.log, {history.log.start(step).parent for step in unanswered(history.log)}
    lines: dict[int, list[str]] = defaultdict(list)
    for step in sorted(changed):
        if (start := log.start(step)).kind != "tool":
            continue
        end = history.outcomes.get(step) or history.last_ends.get(step)
        outcome = wording(f"news.{_outcome(history, step, end, step in waiting)}")
        owner = log.start(history.outermost(step)).parent
        given = clip(as_text(log.get(end.output[0])), TOKENS_EACH) if end and end.output else None
        result = "" if given is None else wording("news.gave", result=given)
        why = f" ({clip(end.reason, TOKENS_EACH)})" if end and end.status in ("failed", "stopped") else ""
        arguments = clip(as_text(log.arguments_of(step)), TOKENS_EACH)
        lines[owner].append(f"- {start.name}({arguments}) {outcome}{result}{why}")
        if step in history.intents or step in waiting:
            for above in islice(log.lineage(owner), 1, None):
                lines[above].append(
                    wording("news.others_call", member=log.start(owner).name, tool=start.name, outcome=outcome)
                )
    return lines


def _outcome(history: History, step: int, end: End | None, is_waiting: bool) -> str:
    if end and end.status in OUTCOMES:
        return end.status if end.status in ("done", "failed") else "not_run"
    if step in history.doubts:
        return "in_doubt"
    return "waiting" if is_waiting else "not_run"
