"""Converts journal entries to events, for both a live stream and `Journal.follow`."""

import time
from typing import Any, TypeGuard

from moot.core._data import as_text
from moot.core._events import Event
from moot.core._messages import render
from moot.journal._entries import MEMBERS, NONE, RUNTIME_NOTES, End, Entry, Note, Start, is_model_call
from moot.journal._log import Log
from moot.journal._store import News

KINDS = {"model": ("call", "reply"), "tool": ("tool", "result"), "question": ("question", "answer")}


def events(log: Log, number: int, *, streamed: bool = False) -> list[Event]:
    """Return the events for one entry. Unless a reply was `streamed` to the reader, it comes as one `text` event."""
    entry: Entry = log.entries[number]
    if not isinstance(entry, Start | End | Note):
        return []
    step = number if isinstance(entry, Start) else entry.step
    start = log.start(step)

    holder = log.holder(step)

    def event(kind: str, text: str, data: dict[str, Any]) -> Event:
        held = holder not in (NONE, step) and kind not in ("question", "answer")
        return Event(kind, log.path(step), "" if held else text, step, log.when(entry.time), data)

    if isinstance(entry, Note):
        data = dict(entry.data or {})
        return [] if entry.kind in RUNTIME_NOTES else [event(entry.kind, data.pop("text", ""), data)]
    ending: dict[str, Any] = {}
    if isinstance(entry, End):
        code = entry.error_info.code if entry.error else None
        ending = {"status": entry.status, "reason": entry.reason, "reason_code": code}
    if start.kind in MEMBERS:
        if isinstance(entry, End):
            text = render(log.unpack(entry.output))
            released = [event("text", text, {})] if holder == step and entry.status == "done" else []
            return [*released, event("end", text, ending | {"member": start.kind})]
        return [event("start", render(log.unpack(start.input)), {"member": start.kind})]
    if holder == step and isinstance(entry, End) and entry.status == "done" and is_model_call(start):
        return [event("text", log.get(entry.output[0]), {})]
    if start.kind not in KINDS:
        return []
    kind = KINDS[start.kind][isinstance(entry, End)]
    output = entry.output if isinstance(entry, End) else None
    if start.kind == "tool":
        arguments = log.arguments_of(step) if isinstance(entry, End) else log.get(start.input)
        data = {"name": start.name, "arguments": arguments} | ending
        return [event(kind, as_text(log.get(output[0])) if output else "", data)]
    if start.kind == "question":
        question, answer = log.get(start.input), log.get(output)
        data = {"id": question_id(start), "kind": question["kind"]}
        if isinstance(entry, Start):
            return [event(kind, question["text"], data)]
        return [event(kind, as_text(answer["answer"]), data | {"by": answer["by"]})] if answer else []
    text = log.get(output[0]) if output else ""
    usage = {"usage": entry.usage.to_dict()} if isinstance(entry, End) and entry.usage else {}
    whole = [event("text", text, {})] if text and not streamed and holder == NONE else []
    model = log.model_of(step) if isinstance(entry, End) else start.name
    return [*whole, event(kind, text, {"model": model} | ending | usage)]


def absorb(log: Log, news: News) -> list[Event]:
    """Add a run's `news` to the log of a reader that follows the run. Return the new events, with no text repeated."""
    found: list[Event] = []

    def passing(kind: str, step: int, text: str, **data: Any) -> None:
        found.append(Event(kind, log.path(step), text, step, time.time(), data))

    for entry in news.entries:
        if isinstance(entry, Note) and entry.kind == "begin":
            while log.pieces:
                passing("retry", log.pieces.popitem()[0], "its process was lost", attempt=1, delay=0, recorded=False)
        shown = "".join(log.pieces.pop(entry.step, ())) if _ends_text(entry) else ""
        for event in events(log, log.add(entry)):
            event.text = event.text[len(shown) :] if event.kind == "text" else event.text
            if event.text or event.kind != "text":
                found.append(event)
    since = log.entries[news.length :] if news.drafts else []
    if news.length <= len(log.entries) and not any(isinstance(each, Note) and each.kind == "begin" for each in since):
        for step in news.drafts.keys() - {each.step for each in since if _ends_text(each)}:
            if step < len(log.entries) and (more := news.drafts[step][sum(map(len, log.pieces.get(step, ()))) :]):
                log.pieces.setdefault(step, []).append(more)
                passing("text", step, more)
    return found


def _ends_text(entry: Entry) -> TypeGuard[End | Note]:
    return isinstance(entry, End) or (isinstance(entry, Note) and entry.kind in ("retry", "fallback"))


def question_id(start: Start) -> str:
    return f"q{start.key[:8]}"
