"""Telling a team's own failures from those of its services and its setup, which must not count against it."""

import re
from collections.abc import Iterator

from moot.core.errors import InputError, ModelError, MootError, restore
from moot.core.results import Result
from moot.journal.entries import MEMBERS, End, Note
from moot.journal.log import Log
from moot.runtime.tape import Tape

#: A model's failures that come of what it was asked.
_REFUSED = re.compile(r"withheld|refused to answer|inspection|content_filter|_policy|tool call is incomplete", re.I)
#: A time-out is the service's doing if pauses before retries took this much of the time.
_SHARE = 0.1


def fault(cause: str, errors: list[MootError]) -> MootError:
    """What ends the evaluation as failed. Resuming it tries again all that led to these errors."""
    failure = (InputError if isinstance(errors[0], InputError) else MootError)(cause)
    failure.blame = tuple({step for error in errors for step in error.blame})
    return failure


def require_fair(tape: Tape, attempt: int, result: Result) -> None:
    """It goes by the record, since a selector or a tool may have put up with an outage and then done badly for it."""
    log, errors = tape.log, [*_errors(result)]
    # A function that cannot use what it was handed raises an InputError too, and that is the team's doing.
    outside: list[MootError] = [
        error
        for error in errors
        if isinstance(error, InputError) and log.start(max(error.blame)).kind in ("model", "agent", "value")
    ]
    standing = [
        entry
        for number, entry in enumerate(log.entries[attempt:], attempt)
        if isinstance(entry, End | Note) and (number >= tape.length or tape.outcomes.get(entry.step) is entry)
    ]
    pauses = [note for note in standing if isinstance(note, Note) and note.kind == "retry"]
    failed = {end.step: end for end in standing if isinstance(end, End) and end.error}
    for end in failed.values():
        if attempt in (steps := [*log.lineage(end.step)]) and (error := _outage(log, end, pauses)):
            error.path = log.path(end.step)
            error.blame = tuple(step for step in steps if step in failed or log.start(step).kind in MEMBERS)
            outside.append(error)
    if outside:
        raise fault(f"{outside[0].path[-1]}: {outside[0].cause}", [*outside, *errors])


def _outage(log: Log, end: End, pauses: list[Note]) -> MootError | None:
    start, error = log.start(end.step), restore(end.error, end.reason)
    if start.kind == "model":
        own = isinstance(error, ModelError) and (error.kind == "overflow" or _REFUSED.search(error.cause))
        return error if isinstance(error, ModelError | InputError) and not own else None
    if end.error == "halt" and "timed out" in end.reason:
        inside = (note for note in pauses if end.step in log.lineage(note.step))
        waits = [note.data for note in inside if note.data and log.start(note.step).kind == "model"]
        if sum(wait["delay"] for wait in waits) > _SHARE * (end.time - start.time) / 1000:
            return MootError(f"its time ran out while it waited to try its model again: {waits[-1]['text']}")
    return None


def _errors(result: Result) -> Iterator[MootError]:
    yield from filter(None, [result.error])
    for child in result.children:
        yield from _errors(child)
