"""The progress and the outcome of a job over a table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from moot import Question, ReasonCode, Usage

#: A row is "pending" until its run ends by itself. A row that the job stopped halfway is also "pending".
ROW_STATUSES = ("done", "failed", "stopped", "waiting", "pending")


class RowError(NamedTuple):
    """An error, the number of rows that have it, and the first of them."""

    error: str
    rows: int
    first_row: int
    run_id: str


class WaitingRow(NamedTuple):
    row: int
    run_id: str
    questions: Sequence[Question]


@dataclass
class TableReport:
    """A job's progress, and then its outcome. Row 1 is the first row below the header."""

    id: str
    out: Path
    status: Literal["running", "done", "failed", "stopped", "waiting"] = "running"
    reason: str = ""
    reason_code: ReasonCode | None = None
    #: The columns of the input.
    columns: Sequence[str] = ()
    #: How many of the table's rows have each status.
    rows: Counter[str] = field(default_factory=Counter)
    #: The usage of the whole job, over all its starts.
    usage: Usage = field(default_factory=Usage)
    #: The usage of the rows that are done, from which the usage of the other rows can be estimated.
    usage_of_done: Usage = field(default_factory=Usage)
    #: How many rows this start is to run, how many of those have ended, and the time that the rest may take.
    planned: int = 0
    ended: int = 0
    seconds_left: float | None = None
    #: Whether this start has written `out`.
    written: bool = False
    #: The most common errors, and the first few rows that wait. `out` has them all.
    errors: Sequence[RowError] = ()
    waiting: Sequence[WaitingRow] = ()
    #: What else a reader of `out` should know.
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name) for name in ("id", "status", "reason", "reason_code", "notes")},
            "out": str(self.out) if self.written else None,
            "rows": {status: self.rows[status] for status in ROW_STATUSES},
            "usage": self.usage.to_dict(),
            "errors": [each._asdict() for each in self.errors],
            "waiting": [each._asdict() for each in self.waiting],
        }


def count(number: int, noun: str = "row") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
