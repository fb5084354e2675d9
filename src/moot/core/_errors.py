"""Everything that moot raises."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, Self

from moot.core._reasons import ReasonCode


class MootError(Exception):
    """A failure. Once it has left a member, it names that member and the run.

    If a function's own exception caused it, it is an instance of that exception's class too.
    """

    reason_code = ReasonCode.ERROR

    def __init__(self, cause: str, *, reason_code: ReasonCode | None = None) -> None:
        Exception.__init__(self, cause)  # not super(): the next class may be a user's, with other parameters
        self.cause = _sound(cause)
        if reason_code:
            self.reason_code = ReasonCode(reason_code)
        self.path: tuple[str, ...] = ()
        self.run_id: str | None = None
        #: The recorded steps that led to this. If it ends the run, resuming tries them afresh.
        self.blame: tuple[int, ...] = ()

    def __str__(self) -> str:
        where = f"{' > '.join(self.path)}: " if self.path else ""
        run = f" (run {self.run_id})" if self.run_id else ""
        return f"{where}{self.cause}{run}"

    def add_blame(self, *steps: int) -> Self:
        """Add recorded steps to those that led to this error."""
        self.blame = tuple(dict.fromkeys((*self.blame, *steps)))
        return self

    def locate(self, path: tuple[str, ...], run_id: str) -> Self:
        """Name the member and the run, unless a member is named already."""
        if not self.path:
            self.path, self.run_id = path, run_id
        return self


class InputError(MootError, ValueError):
    """Wrong usage, configuration or input. The command exits with 2."""


class ModelError(MootError):
    """A model call failed: for now (`retry`), for good (`final`), or on a prompt that is too long (`overflow`)."""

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
    """The team no longer does what was recorded."""


class Stopped(MootError):
    """The work is unfinished. A member that raises this, or lets it through, ends as "stopped"."""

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
    """Text that can be stored, though it quotes a file name that is not valid Unicode."""
    return text.encode(errors="backslashreplace").decode()


def unknown(what: str, name: object, valid: Iterable[str]) -> str:
    """Say that a name does not exist, with the nearest one that does."""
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
    try:
        yield
    except ModuleNotFoundError:
        raise InputError(missing_extra(what, extra)) from None


def above_zero(**numbers: object) -> None:
    for name, number in numbers.items():
        if not isinstance(number, int | float) or isinstance(number, bool) or not 0 < number < math.inf:
            raise InputError(f"{name} must be a number above 0, not {number!r}")


def at_least(least: int, **numbers: object) -> None:
    """Refuse a count that is not a whole number, which also keeps every cap finite."""
    for name, number in numbers.items():
        if not isinstance(number, int) or isinstance(number, bool) or number < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {number!r}")
