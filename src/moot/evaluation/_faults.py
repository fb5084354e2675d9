"""Separates a team's own failures from failures of its services or setup, which do not count against the team."""

from collections.abc import Iterator

from moot.core._errors import InputError, ModelError, MootError
from moot.core._reasons import ReasonCode
from moot.core._recorded_errors import restore_error
from moot.core._results import Result
from moot.journal._entries import MEMBERS, End, Note
from moot.journal._log import Log
from moot.runtime._history import History

#: The name of the step that checks that no outage or setup error affected an attempt.
CHECK = "evaluation: fair"
#: Model failures that are caused by the request, rather than by the service.
_OF_THE_REQUEST = (ReasonCode.REFUSED, ReasonCode.INVALID_OUTPUT)
#: A time-out is the service's fault if failed calls and the pauses after them took more than this share of the time.
_SHARE = 0.1


def fault(cause: str, errors: list[MootError]) -> MootError:
    """Build the error that fails the evaluation. A resume then retries every step that led to these `errors`."""
    failure = (InputError if isinstance(errors[0], InputError) else MootError)(cause)
    return failure.add_blame(*(step for error in errors for step in error.blame))


def require_fair(history: History, attempt: int, result: Result) -> None:
    errors = [*_errors(result)]
    if outside := [*(error for error in errors if _is_of_setup(history.log, error)), *outages(history, attempt)]:
        raise fault(f"{outside[0].path[-1]}: {outside[0].cause}", [*outside, *errors])


def _is_of_setup(log: Log, error: MootError) -> bool:
    """Whether an error comes from the setup, rather than from the team's own code.

    Both can raise `InputError`, so the place decides. A setup error is raised in an agent, or while an agent gets its
    tools.
    """
    if not isinstance(error, InputError):
        return False
    start = log.start(max(error.blame))
    return (log.start(start.parent) if start.kind == "value" else start).kind in ("model", "agent")


def outages(history: History, inside: int) -> Iterator[MootError]:
    """Yield the service failures that happened within the step `inside`.

    They are read from the journal, because a selector or a tool may have caught such a failure and then given a worse
    result.
    """
    log = history.log
    standing = [
        entry
        for number, entry in enumerate(log.entries[inside:], inside)
        if isinstance(entry, End | Note) and (number >= history.length or history.outcomes.get(entry.step) is entry)
    ]
    notes = (note for note in standing if isinstance(note, Note) and note.kind == "retry")
    # The last retry of each call. Retries that only asked for a longer reply are left out.
    retries = {note.step: note for note in notes if note.usage and (note.usage.estimated or not note.usage.tokens)}
    ends = (end for end in standing if isinstance(end, End) and end.error)
    failed = {end.step: end for end in ends if end.error_info.kind or end.error_info.imposed}
    for end in failed.values():
        if inside in (steps := [*log.lineage(end.step)]) and (error := _outage(log, end, retries)):
            error.path = log.path(end.step)
            error.blame = tuple(step for step in steps if step in failed or log.start(step).kind in MEMBERS)
            yield error


def _outage(log: Log, end: End, retries: dict[int, Note]) -> MootError | None:
    start, error = log.start(end.step), restore_error(end.error_info, end.reason)
    if start.kind == "model" and isinstance(error, ModelError):
        return None if error.kind == "overflow" or error.reason_code in _OF_THE_REQUEST else error
    if (start.kind == "model" and isinstance(error, InputError)) or (start.kind, start.name) == ("value", CHECK):
        return error
    lost, timed_out = 0.0, end.error_info.imposed and end.error_info.code is ReasonCode.TIMEOUT
    for step, note in retries.items() if timed_out else ():
        if note.data and end.step in log.lineage(step):
            lost += note.time + 1000 * note.data["delay"] - log.start(step).time
            if lost > _SHARE * (end.time - start.time):
                return MootError(f"the time ran out while a model call was being retried: {note.data['text']}")
    return None


def _errors(result: Result) -> Iterator[MootError]:
    yield from filter(None, [result.error])
    for child in result.children:
        yield from _errors(child)
