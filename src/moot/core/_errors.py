"""Everything that moot raises."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, Self

from moot.core._reasons import ReasonCode


class MootError(Exception):
    """The base class of moot's errors. An error from a run names the member, the cause and the run.

    If your function's own exception caused the error, the error is also an instance of that exception's class.
    """

    #: The kind of failure, as a `ReasonCode`.
    reason_code = ReasonCode.ERROR

    def __init__(self, cause: str, *, reason_code: ReasonCode | None = None) -> None:
        Exception.__init__(self, cause)  # not super(): the next class may be a user's, with other parameters
        #: What went wrong, without the member's name or the run's id.
        self.cause = _sound(cause)
        if reason_code:
            self.reason_code = ReasonCode(reason_code)
        #: The names of the members that the error came from, outermost first.
        self.path: tuple[str, ...] = ()
        #: The id of the run that failed, which `resume` takes.
        self.run_id: str | None = None
        #: The recorded steps that led to this error. If the error ends the run, a resume does these steps again.
        self.blame: tuple[int, ...] = ()

    def __str__(self) -> str:
        where = f"{' > '.join(self.path)}: " if self.path else ""
        run = f" (run {self.run_id})" if self.run_id else ""
        return f"{where}{self.cause}{run}"

    def add_blame(self, *steps: int) -> Self:
        """Add recorded steps to `blame`, and return this error."""
        self.blame = tuple(dict.fromkeys((*self.blame, *steps)))
        return self

    def locate(self, path: tuple[str, ...], run_id: str) -> Self:
        """Set `path` and `run_id`, unless the error already has a path. Returns this error."""
        if not self.path:
            self.path, self.run_id = path, run_id
        return self


class InputError(MootError, ValueError):
    """An argument, a setting or an input is wrong. The `moot` command then exits with status 2."""


class ModelError(MootError):
    """A model call failed. A custom model raises this to report a failed attempt.

    `kind` is "retry" for a temporary failure, "overflow" for a prompt that is too long, or "final" if a retry cannot
    help. `status` is the HTTP status. `retry_after` is the number of seconds that the service asked to wait.
    """

    def __init__(
        self,
        cause: str,
        kind: Literal["retry", "final", "overflow"] = "final",
        *,
        status: int | None = None,
        retry_after: float | None = None,
        reason_code: ReasonCode | None = None,
    ) -> None:
        super().__init__(cause, reason_code=reason_code)
        self.kind = kind
        self.status = status
        self.retry_after = retry_after


class JournalError(MootError):
    """The journal cannot be read or written, or another process owns the run."""


class Conflict(MootError):
    """A write to shared state would have overwritten a value that its writer has not seen."""


class ReplayError(MootError, AssertionError):
    """The team no longer does what the journal recorded, so the run cannot be replayed or resumed."""


class Stopped(MootError):
    """The work ended without a finished answer, for example at a limit.

    Reading the `output` or `text` of an unfinished result raises this. A member that raises it, or does not catch it,
    ends as "stopped". `cause` says why, and `partial` is the best output so far.
    """

    reason_code = ReasonCode.STOPPED

    def __init__(self, cause: str, partial: Any = None, *, reason_code: ReasonCode | None = None) -> None:
        super().__init__(cause, reason_code=reason_code)
        self.partial = partial


class CallLost(Exception):
    """An executor raises this if the process that was making a call is gone. Its text says why that may be."""


def describe(error: BaseException) -> str:
    """The cause of any exception, in one phrase."""
    return (
        error.cause if isinstance(error, MootError) else _sound(f"{type(error).__name__}: {error}".removesuffix(": "))
    )


def _sound(text: str) -> str:
    """Escape invalid Unicode, such as a file name that an error quotes, so that the text can be stored."""
    return text.encode(errors="backslashreplace").decode()


def unknown(what: str, name: object, valid: Iterable[str]) -> str:
    """Return an error message for an unknown `name`, with the nearest of the `valid` names as a suggestion.

    `what` is the kind of name, such as "keyword".
    """
    from difflib import get_close_matches
    from unicodedata import normalize

    if isinstance(name, str) and len(name) > 200:  # comparing takes memory for each character
        name = f"{name[:200]}…"
    names = list(valid)
    folded = {normalize("NFKC", each).casefold(): each for each in names}
    nearest = get_close_matches(normalize("NFKC", str(name)).casefold(), folded, n=1, cutoff=0.5)
    hint = f"; did you mean {folded[nearest[0]]!r}?" if nearest else "."
    listed = ", ".join(names[:20]) + (", …" if len(names) > 20 else "")
    return f"unknown {what} {name!r}{hint}" + (f" Valid: {listed}" if names else "")


def missing_extra(what: str, extra: str) -> str:
    return f"{what} needs the `{extra}` extra: install moot again with [{extra}], as in pip install '.[{extra}]'"


@contextmanager
def needs_extra(what: str, extra: str) -> Iterator[None]:
    """A context manager that turns a failed import into an `InputError`, which says that `what` needs `extra`."""
    try:
        yield
    except ModuleNotFoundError:
        raise InputError(missing_extra(what, extra)) from None


def above_zero(**numbers: object) -> None:
    for name, number in numbers.items():
        if not isinstance(number, int | float) or isinstance(number, bool) or not 0 < number < math.inf:
            raise InputError(f"{name} must be a number above 0, not {number!r}")


def at_least(least: int, **numbers: object) -> None:
    """Raise `InputError` unless each keyword's value is a whole number of at least `least`."""
    for name, number in numbers.items():
        if not isinstance(number, int) or isinstance(number, bool) or number < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {number!r}")
