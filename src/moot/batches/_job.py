"""One start of a job: read the table, run what is left to run, and write the results however that ends."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from moot import Agent, Budget, Journal, Member, Message, MootError, ReasonCode, read_table
from moot.batches._allowance import Allowance
from moot.batches._destination import Destination
from moot.batches._formats import Writer, writer_for
from moot.batches._layout import Layout
from moot.batches._planning import Plan, Stale
from moot.batches._report import TableReport, WaitingRow, count
from moot.batches._scheduler import Halt, Scheduler, wait_for_run
from moot.batches._worklist import Worklist
from moot.ext import Options, Table, head

T = TypeVar("T")
#: How many errors, and how many waiting rows, a report names.
MOST_NAMED = 5
INTERRUPTED = Halt(ReasonCode.INTERRUPTED, "interrupted")


@dataclass
class Start:
    member: Member
    task: Sequence[Message]
    version: str
    table: Path
    sheet: str | None
    encoding: str | None
    first: int | None
    stale: Stale | None
    overwrite: bool
    max_parallel: int
    budget: Budget
    journal: Journal
    #: The keywords of each row's run.
    options: Options
    report: TableReport
    on_progress: Callable[[TableReport], object] | None

    async def run(self) -> TableReport:
        report = self.report
        table = await _in_thread(partial(read_table, self.table, sheet=self.sheet, encoding=self.encoding))
        write = writer_for(report.out, table)
        destination = Destination(report.out, self.table, report.id, self.journal, overwrite=self.overwrite)
        await _in_thread(destination.check)
        last = len(table) if self.first is None else self.first
        with closing(Worklist()) as worklist:
            scheduler = await self._plan(table, last, worklist)
            finish = partial(self._finish, table, last, worklist, destination, write)
            rows = asyncio.create_task(self._run_rows(scheduler, worklist))
            try:
                halt = await _to_the_end(rows, partial(scheduler.interrupt, INTERRUPTED))
            except asyncio.CancelledError:
                await _in_thread(partial(finish, INTERRUPTED))
                raise
            except Exception as error:
                if scheduler.has_run:
                    with suppress(MootError):  # the journal may be what failed
                        await _in_thread(partial(finish, Halt(ReasonCode.ERROR, str(error))))
                raise
            await _in_thread(partial(finish, halt))
        return report

    def _tell(self) -> None:
        if self.on_progress:
            self.on_progress(self.report)

    async def _plan(self, table: Table, last: int, worklist: Worklist) -> Scheduler:
        report, journal = self.report, self.journal
        if self.budget != Budget():  # runs still active elsewhere hold unknown shares of the budget, so wait for them
            for info in await _in_thread(partial(journal.list, status="running", search=f"{report.id}-")):
                await wait_for_run(journal, info.id)
        allowance = Allowance(self.budget, report.usage, self.max_parallel)
        steps = Plan(journal, worklist, report, self.version, self.stale, allowance.learn).make(table, last)
        while await _in_thread(partial(next, steps, False)):
            pass
        if table.left_out:
            report.notes.append(f"the text above the header is left out: {head(' / '.join(table.left_out), 50)}")
        if table.hidden:
            report.notes.append(f"the sheet hides {count(len(table.hidden))}, and hidden rows are run too")
        if names := {each.name: None for each in self.member.walk() if isinstance(each, Agent) and each.memories}:
            report.notes.append(f"one row can reach the prompt of another through the memory of {', '.join(names)}")
        report.columns = table.columns
        self._tell()
        return Scheduler(self.member, self.task, self.options, journal, worklist, allowance, report, self._tell)

    async def _run_rows(self, scheduler: Scheduler, worklist: Worklist) -> Halt | None:
        """Run the rows, and ask their questions last, so that no row waits for a person who has gone away."""
        timer = None
        if (seconds := self.budget.seconds) is not None:
            time_up = Halt(ReasonCode.TIMEOUT, f"budget: timed out after {seconds:g} seconds")
            timer = asyncio.get_running_loop().call_later(seconds, scheduler.interrupt, time_up)
        try:
            halt = await scheduler.run(worklist.to_run())
        finally:
            if timer:
                timer.cancel()
        if self.options.get("ask") and not halt:
            halt = await scheduler.run(worklist.to_ask(), asking=True)
        return halt

    def _finish(
        self, table: Table, last: int, worklist: Worklist, destination: Destination, write: Writer, halt: Halt | None
    ) -> None:
        report, layout = self.report, Layout(table, worklist)
        report.errors, report.seconds_left = worklist.commonest_errors(MOST_NAMED), None
        waiting = worklist.first_waiting(MOST_NAMED)
        report.waiting = [WaitingRow(number, id, self.journal.read(id).questions) for number, id in waiting]
        try:
            with destination.replacing() as file:
                report.notes += [*layout.notes, *write(file, layout.header, layout)]
        except MootError as error:
            error.add_note("The results are safe in the journal, and starting the job again writes them at no cost.")
            raise
        report.written = True
        self._conclude(worklist.statuses(last), halt)

    def _conclude(self, rows: dict[str, int], halt: Halt | None) -> None:
        """Set the report's status and reason. `rows` counts, by status, only the rows that the user asked to run."""
        report = self.report
        unfinished = [f"{count(number)} {status}" for status, number in sorted(rows.items()) if status != "done"]
        if halt and (unfinished or halt is INTERRUPTED or halt.code is ReasonCode.ERROR):
            report.status = "failed" if halt.code is ReasonCode.ERROR else "stopped"
            report.reason_code, report.reason = halt
            return
        report.reason = ", ".join(unfinished)
        if rows.get("failed"):
            report.status, report.reason_code = "failed", ReasonCode.PARTIAL
        elif rows.get("stopped") or rows.get("pending"):
            report.status, report.reason_code = "stopped", ReasonCode.PARTIAL
        elif rows.get("waiting"):
            report.status, report.reason_code = "waiting", ReasonCode.QUESTION
        else:
            report.status = "done"


async def _to_the_end(work: "asyncio.Future[T]", on_cancel: Callable[[], object] = lambda: None) -> T:
    """Await work that must not be left half done. A cancellation is raised once the work has ended."""
    cancelled = None
    while not work.done():
        try:
            await asyncio.wait([work])
        except asyncio.CancelledError as error:
            cancelled = error
            on_cancel()
    result = work.result()
    if cancelled:
        raise cancelled
    return result


def _in_thread(function: Callable[[], T]) -> Awaitable[T]:
    return _to_the_end(asyncio.ensure_future(asyncio.to_thread(function)))
