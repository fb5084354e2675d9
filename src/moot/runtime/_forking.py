"""The record of a fork: all that a run did before one of its steps."""

import math
from typing import Any, cast

from msgspec.structs import replace

from moot.core._data import as_text
from moot.core._errors import InputError
from moot.core._messages import Message
from moot.core._usage import Usage
from moot.core.requests import Reply
from moot.journal._entries import MEMBERS, MIDDLEWARE, NONE, End, Entry, Note, RunInfo, Start, Value, is_model_call
from moot.journal._log import Log
from moot.runtime._board import WRITES
from moot.runtime._history import History

#: Entries are identified by their position, so an entry that is left out needs a placeholder.
_LEFT_OUT = Value(b"null")


class NoOutput:
    """The default of `fork(output=)`, since None is an output too."""


NO_OUTPUT = NoOutput()


def forked_log(log: Log, info: RunInfo, at: int, output: Any) -> Log:
    """Make the log of a fork.

    It keeps the effects that began before step `at`, however late they ended. It keeps that step too, if `output` is
    given.
    """
    if not (isinstance(at, int) and 0 <= at < len(log.entries) and isinstance(log.entries[at], Start)):
        raise InputError(f"run {log.info.id} has no step {at!r}; see `moot show`, or an event's `step`")
    history = History(log, "recall")
    if at == log.root:
        raise InputError(f"step {at} is the whole run; fork at a step inside it, or use rerun")
    has_output, outermost = not isinstance(output, NoOutput), history.outermost(at)
    if has_output and outermost != at and not (log.start(at).kind in ("model", "tool") and _is_wrapped(log, at)):
        raise InputError(f"step {at} is inside step {outermost}, so only that step can be given an output")
    entries = [_kept(history, number, entry, outermost) for number, entry in enumerate(log.entries)]
    entries[outermost] = log.entries[outermost] if has_output else _LEFT_OUT
    if history.spread and _skips_a_write(log, entries):
        raise InputError(
            f"step {at} is among items that several workers did, and their writes to shared state cannot be divided "
            "there; fork at the step of their Map, or after it"
        )
    last = max(n for n, entry in enumerate(entries) if isinstance(entry, Start | End | Note))
    fork = Log(info, entries[: last + 1])
    fork.saved = 0
    info.started -= cast(Start | End | Note, entries[last]).time / 1000
    fork.note("finish", {"clear": [], "questions": [], "limit": ""})
    if has_output:
        fork.add(End(outermost, fork.now(), "done", _packed(fork, log.start(outermost), output)))
    return fork


def _skips_a_write(log: Log, kept: list[Entry]) -> bool:
    """Whether a write would be kept without one that it built on. Parts are not merged in the order of their writes."""
    dropped: dict[str, float] = {}
    writes = [
        (log.get(end.output)[1], number)
        for number, end in enumerate(log.entries)
        if isinstance(end, End) and end.status == "done" and log.start(end.step).kind == "state"
        if log.start(end.step).name in WRITES
    ]
    for written, number in writes:
        if kept[number] is _LEFT_OUT:
            dropped[written["key"]] = min(written["version"], dropped.get(written["key"], math.inf))
    return any(
        kept[number] is not _LEFT_OUT and written["version"] > dropped.get(written["key"], math.inf)
        for written, number in writes
    )


def _is_wrapped(log: Log, step: int) -> bool:
    return log.start(log.start(step).parent).kind == MIDDLEWARE


def _kept(history: History, number: int, entry: Entry, at: int) -> Entry:
    if not isinstance(entry, Start | End | Note):
        return entry
    step = history.outermost(number if isinstance(entry, Start) else entry.step)
    if number >= at and (step >= at or history.log.start(step).kind in MEMBERS):
        return _LEFT_OUT
    if isinstance(entry, Start) or not entry.usage:
        return entry
    # The fork did not pay for the steps that it keeps.
    return replace(entry, usage=Usage(reused=1) if isinstance(entry, End) and entry.status == "done" else None)


def _packed(log: Log, start: Start, output: Any) -> Any:
    if start.kind in MEMBERS:
        return log.pack([Message(output, start.name, "assistant")])
    if is_model_call(start):
        return log.pack_reply(output if isinstance(output, Reply) else Reply(as_text(output)))
    if start.kind in ("tool", MIDDLEWARE):
        return [log.put(output)]
    if start.kind == "question":
        return log.put({"answer": output, "by": "fork", "step": NONE})
    if start.kind in ("value", "check"):
        return log.put(output)
    raise InputError(f"a step of the kind {start.kind} cannot be given an output; fork without one, or at another step")
