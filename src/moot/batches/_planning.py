"""Matching a table's rows with the runs that the journal has of them, before anything is spent."""

from collections.abc import Callable, Iterator
from itertools import count as counting
from typing import Any, Literal

from moot import InputError, Journal, Usage
from moot.batches._identity import content_key, parse_run_id, row_key, run_id
from moot.batches._odd_rows import looks_like
from moot.batches._outcomes import Outcome, has_progress, outcome_of
from moot.batches._report import TableReport, count
from moot.batches._worklist import PAGE, RecordedRun, Row, Worklist
from moot.ext import Table

Stale = Literal["keep", "redo"]
RUNS_LISTED = 5000
#: If more rows than this have been edited, and they are most of the job, the edit is probably an accident.
MOST_EDITED = 20


class Plan:
    def __init__(
        self,
        journal: Journal,
        worklist: Worklist,
        report: TableReport,
        version: str,
        stale: Stale | None,
        on_done: Callable[[Usage], None],
    ) -> None:
        """`on_done` is given the usage of each row that is done already."""
        self._journal, self._worklist, self._report = journal, worklist, report
        self._version, self._stale, self._on_done = version, stale, on_done
        self._stale_rows = self._known_rows = 0

    def make(self, table: Table, last: int) -> Iterator[bool]:
        """Fill the worklist and the report. The rows up to `last` are to be run.

        Yield regularly, so that the caller can be cancelled between steps.
        """
        yield from self._list_runs()
        odd: dict[str, list[int]] = {}
        for number, task in enumerate(table, 1):
            if kind := looks_like(number, task):
                odd.setdefault(kind, []).append(number)
            self._add_row(number, task, is_wanted=number <= last)
            if number % PAGE == 0:
                yield True
        self._check_team()
        self._check_table(len(table))
        for kind, (first, *others) in odd.items():
            more = f", as do {len(others):,} more" if others else ""
            self._report.notes.append(f"row {first:,} looks like {kind}{more}; it is run like any other row")

    def _list_runs(self) -> Iterator[bool]:
        job = self._report.id
        for offset in counting(0, RUNS_LISTED):
            listed = self._journal.list(search=f"{job}-", limit=RUNS_LISTED, offset=offset)
            for info in listed:
                names = parse_run_id(job, info.id)
                if names and self._worklist.add_run(names[0], RecordedRun(names[1], info.status, info.updated)):
                    # The list gives a run's usage only up to the last time that the run ended.
                    is_current = info.status not in ("running", "interrupted")
                    self._report.usage.add(info.usage if is_current else self._journal.read(info.id).usage)
            if len(listed) != RUNS_LISTED:
                return
            yield True

    def _add_row(self, number: int, task: dict[str, Any], *, is_wanted: bool) -> None:
        content = content_key(task)
        key = row_key(content, self._worklist.occurrence(content))
        runs = self._worklist.match_runs(key)
        version, updated, outcome = self._choose(key, runs)
        status = outcome.status if outcome else "pending"
        is_stale, is_to_run = version != self._version, is_wanted and status != "done"
        row = Row(number, run_id(self._report.id, key, version), is_stale, outcome, task if is_to_run else None)
        self._worklist.add_row(row, updated)
        self._known_rows += bool(runs)
        self._stale_rows += is_stale
        self._report.rows[status] += 1
        self._report.planned += is_to_run and status != "waiting"
        if outcome and status == "done":
            self._report.usage_of_done.add(outcome.usage)
            self._on_done(outcome.usage)

    def _choose(self, key: str, runs: list[RecordedRun]) -> tuple[str, float, Outcome | None]:
        """Choose a row's run, and return its version, update time and outcome.

        Prefer the run of the current version. Otherwise take another version's run that made progress, unless `stale`
        is "redo".
        """
        runs.sort(key=lambda run: (run.version == self._version, run.status == "done", run.updated), reverse=True)
        for version, _, updated in runs:
            if version == self._version or self._stale != "redo":
                record = self._journal.read(run_id(self._report.id, key, version))
                if version == self._version or record.status == "done" or has_progress(record):
                    return version, updated, outcome_of(record)
        return self._version, 0, None

    def _check_team(self) -> None:
        if self._stale_rows and self._stale is None:
            raise InputError(
                f"the team, its model or the task has changed since job {self._report.id} ran on "
                f"{count(self._stale_rows)}. Pass --stale keep to keep those results, or --stale redo to run "
                "those rows again, which repeats their side effects (in Python, stale=)"
            )
        if self._stale_rows:
            self._report.notes.append(f"{count(self._stale_rows)} kept from an earlier version of the team or the task")

    def _check_table(self, length: int) -> None:
        gone, new = self._worklist.count_unmatched(), length - self._known_rows
        if min(gone, new) > max(self._known_rows, MOST_EDITED) and self._stale != "redo":
            raise InputError(
                f"{count(gone)} that job {self._report.id} has done no longer match the table. This happens when a "
                "column is added or renamed, so you may want to undo that. To run the changed rows again, side effects "
                "included, use --stale redo. If this is another table, begin another job with --id. In Python, these "
                "options are stale= and id="
            )
        if gone and new:
            self._report.notes.append(
                f"the table has changed: the results of {count(gone)} that you edited or removed are not used"
            )
