"""The state of each row and each run while a job is running. It is on disk, so memory does not grow with the table.

The worklist is deleted when the process ends. It can be rebuilt from the journal.
"""

import pickle
import sqlite3
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from moot.batches._outcomes import Outcome
from moot.batches._report import RowError

_TABLES = """
CREATE TABLE runs (key, version, status, updated, matched, PRIMARY KEY (key, version)) WITHOUT ROWID;
CREATE TABLE contents (content PRIMARY KEY, seen) WITHOUT ROWID;
CREATE TABLE tasks (number INTEGER PRIMARY KEY, task, status, updated);
CREATE TABLE rows (number INTEGER PRIMARY KEY, run, is_stale, status, error, outcome);
"""
PAGE = 256


class Row(NamedTuple):
    number: int
    run_id: str
    #: Whether the row's run was begun by another version of the team or the task.
    is_stale: bool
    #: None if the row's run has not begun.
    outcome: Outcome | None
    #: The row's values by column, if the row still has to run.
    task: dict[str, Any] | None = None


class RecordedRun(NamedTuple):
    version: str
    status: str
    updated: float


class Worklist:
    """A temporary SQLite database of a job's rows and runs. Only one thread at a time may use it."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)  # a temporary file that has no name
        self._db.executescript(f"PRAGMA journal_mode = OFF; {_TABLES}")

    def close(self) -> None:
        self._db.close()

    def add_run(self, key: str, run: RecordedRun) -> bool:
        """Add a recorded run. Return False if the run was already added."""
        return bool(self._db.execute("INSERT OR IGNORE INTO runs VALUES (?, ?, ?, ?, 0)", (key, *run)).rowcount)

    def match_runs(self, key: str) -> list[RecordedRun]:
        """Return the runs of the row with this key, and mark them as matched to a row of the table."""
        self._db.execute("UPDATE runs SET matched = 1 WHERE key = ?", (key,))
        found = self._db.execute("SELECT version, status, updated FROM runs WHERE key = ?", (key,))
        return [*map(RecordedRun._make, found)]

    def count_unmatched(self) -> int:
        """How many rows were done, and are no longer in the table as they were then."""
        query = "SELECT count(DISTINCT key) FROM runs WHERE NOT matched AND status = 'done'"
        return int(self._db.execute(query).fetchone()[0])

    def occurrence(self, content: str) -> int:
        """Count a row with this content, and give how many there have been."""
        self._db.execute(
            "INSERT INTO contents VALUES (?, 1) ON CONFLICT (content) DO UPDATE SET seen = seen + 1", (content,)
        )
        return int(self._db.execute("SELECT seen FROM contents WHERE content = ?", (content,)).fetchone()[0])

    def add_row(self, row: Row, updated: float) -> None:
        status, error, outcome = _packed(row.outcome)
        self._db.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)", (*row[:3], status, error, outcome))
        if row.task is not None:
            self._db.execute(
                "INSERT INTO tasks VALUES (?, ?, ?, ?)", (row.number, pickle.dumps(row.task), status, updated)
            )

    def set_outcome(self, number: int, outcome: Outcome) -> None:
        query = "UPDATE rows SET status = ?, error = ?, outcome = ? WHERE number = ?"
        self._db.execute(query, (*_packed(outcome), number))

    def to_run(self) -> Iterator[Row]:
        """The pending rows in order, and then the rows that failed, with the least recently tried first.

        In this order, rows that always fail cannot keep the job from reaching the other rows.
        """
        order = "tasks.status != 'pending', CASE tasks.status WHEN 'pending' THEN 0 ELSE updated END, number"
        return self._queued("tasks.status != 'waiting'", order)

    def to_ask(self) -> Iterator[Row]:
        return self._queued("rows.status = 'waiting'", "number")

    def _queued(self, condition: str, order: str) -> Iterator[Row]:
        """Yield the rows that meet `condition` at the start. Later outcomes do not change the selection."""
        chosen = f"SELECT number FROM tasks JOIN rows USING (number) WHERE {condition} ORDER BY {order}"
        self._db.executescript(f"DROP TABLE IF EXISTS queue; CREATE TABLE queue AS {chosen}")
        query = (
            "SELECT number, run, is_stale, outcome, task FROM queue JOIN rows USING (number) JOIN tasks USING (number) "
            "WHERE queue.rowid > ? AND queue.rowid <= ? ORDER BY queue.rowid"
        )
        start = 0
        while page := self._db.execute(query, (start, start + PAGE)).fetchall():
            yield from (_row(*each) for each in page)
            start += PAGE

    def rows(self) -> Iterator[Row]:
        """All the rows, in order."""
        return (_row(*each) for each in self._db.execute("SELECT number, run, is_stale, outcome FROM rows ORDER BY 1"))

    def statuses(self, last: int) -> Counter[str]:
        """Count the rows up to number `last`, by status."""
        return Counter(
            dict(self._db.execute("SELECT status, count(*) FROM rows WHERE number <= ? GROUP BY 1", (last,)))
        )

    def commonest_errors(self, most: int) -> list[RowError]:
        query = (
            "SELECT error, count(*), min(number), run FROM rows WHERE status IN ('failed', 'stopped') "
            "GROUP BY error ORDER BY 2 DESC, 3 LIMIT ?"
        )
        return [*map(RowError._make, self._db.execute(query, (most,)))]

    def first_waiting(self, most: int) -> list[tuple[int, str]]:
        query = "SELECT number, run FROM rows WHERE status = 'waiting' ORDER BY number LIMIT ?"
        return self._db.execute(query, (most,)).fetchall()


def _packed(outcome: Outcome | None) -> tuple[str, str, bytes | None]:
    return (outcome.status, outcome.error, pickle.dumps(outcome)) if outcome else ("pending", "", None)


def _row(number: int, run_id: str, is_stale: int, outcome: bytes | None, task: bytes | None = None) -> Row:
    return Row(
        number, run_id, bool(is_stale), pickle.loads(outcome) if outcome else None, pickle.loads(task) if task else None
    )
