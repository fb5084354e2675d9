"""`moot run --each`: runs a team on each row of a table, and reports the job's progress and ending."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import Choice, IntRange, option

import moot
from moot import InputError, Message, ReasonCode, Usage
from moot.cli import _options as o, _spending as spending
from moot.cli._launch import EXIT, Launch
from moot.cli._progress import Progress
from moot.cli._questions import Prompter, is_attended, list_questions
from moot.cli._spending import count, duration
from moot.cli._terminal import brief, command, err, marked, out

if TYPE_CHECKING:
    from rich.console import RenderableType

    from moot.batches._report import TableReport

#: The options that only `--each` takes.
OPTIONS = ("out", "first", "sheet", "parallel", "stale", "overwrite", "happened")
#: Where there is no live view, a line of progress comes after each tenth of the rows, and at least this often.
LINE_SECONDS = 30
UNFINISHED = ("failed", "stopped", "waiting", "pending")


def options(command: o.F) -> o.F:
    added = [
        option("--each", type=o.path, metavar="TABLE", help="Run on each row of an .xlsx, .csv or .jsonl file."),
        option("--out", type=o.path, metavar="FILE", help="With --each: the table of results to write."),
        o.number("--first", IntRange(0), "With --each: run only this many rows from the top."),
        option("--sheet", type=o.utf8, metavar="NAME", help="With --each: the sheet of the workbook to read."),
        o.number("--parallel", IntRange(1), "With --each: the most rows at the same time. By default, 64."),
        option(
            "--stale",
            type=Choice(["keep", "redo"]),
            help="With --each: keep or redo the rows that ran before the team changed.",
        ),
        option("--overwrite", is_flag=True, default=None, help="With --each: replace any file at --out."),
        option(
            "--happened", type=Choice(["yes", "no"]), help='With --each: the answer to every "Did it happen?" question.'
        ),
    ]
    for add in reversed(added):
        command = add(command)
    return command


def run_table(
    table: Path, task: str | None, files: Sequence[Path], encoding: str | None, id: str | None, **given: Any
) -> int:
    own = {name: given.pop(name) for name in OPTIONS}
    if own["out"] is None:
        raise InputError("--each needs --out FILE, such as results.xlsx, results.csv or results.jsonl")
    for name in ("after", "session"):
        if given.pop(name) is not None:
            raise InputError(f"--each cannot be given with --{name}, because each row is a separate conversation")
    if given["stream"]:
        raise InputError("--each writes its answers to --out, so it cannot be given with --stream")
    user = given.pop("user")
    launch = Launch({}, **given)
    messages: list[Message] = o.read_task(task or "", files, encoding)
    progress = TableProgress()
    keywords = launch.own_options() | {"user": user}
    if (happened := own["happened"]) or is_attended():
        keywords["ask"] = Prompter(progress, happened and happened == "yes", launch.member.check_call).ask
    job = moot.run_each(
        launch.team,
        table,
        own["out"],
        task=messages,
        id=id,
        first=own["first"],
        stale=own["stale"],
        overwrite=bool(own["overwrite"]),
        sheet=own["sheet"],
        encoding=encoding,
        on_progress=progress.note,
        **({"max_parallel": own["parallel"]} if own["parallel"] else {}),
        **keywords,
    )

    async def watch() -> None:
        with launch.cancelled_by_signals(working := asyncio.create_task(job)), progress.drawing():
            await asyncio.wait([working])
        if not working.cancelled():
            working.result()

    try:
        asyncio.run(watch())
    finally:
        if job.report.written:
            progress.show_notes(job.report)
            _summarise(job.report, launch.journal)
    if not job.report.written:
        raise KeyboardInterrupt  # the interruption came before the first row
    return _conclude(job.report, launch)


class TableProgress(Progress):
    """Shows a job's progress: the count of rows, what they have cost, and the time left."""

    def __init__(self) -> None:
        super().__init__()
        self._report: TableReport | None = None
        self._tenths, self._last_line = 0, time.monotonic()
        #: How many of the report's notes have been shown.
        self._noted = 0

    def show_notes(self, report: "TableReport") -> None:
        notes, self._noted = report.notes[self._noted :], len(report.notes)
        self._draw("".join(err.line((f"note: {note}", "yellow")) for note in notes))

    def note(self, report: "TableReport") -> None:
        if self._report is None:
            size = f"{count(report.rows.total(), 'row')} with the columns {brief(', '.join(report.columns), 200)}"
            self._draw(err.line((f"job {report.id}: {size}; {report.planned:,} to run", "dim")))
            self.show_notes(report)  # shown early, while the user can still press Ctrl-C
        self._report = report

    def _new_lines(self, *, last: bool = False) -> str:
        if err.interactive or not (report := self._report) or report.ended >= report.planned or last:
            return ""
        tenths, now = report.ended * 10 // report.planned, time.monotonic()
        if tenths == self._tenths and now < self._last_line + LINE_SECONDS:
            return ""
        self._tenths, self._last_line = tenths, now
        return err.line(f"{_counted(report)}; {spending.phrase(report.usage)}")

    def _view(self) -> list["RenderableType"]:
        renderer, seconds = err.renderer, time.monotonic() - self._began
        if not (report := self._report):
            return [renderer.spinner(seconds, (" reading the table and the journal", "dim"))]
        bar = renderer.bar(report.ended, max(report.planned, 1), (f" {_counted(report)}", ""))
        return [bar, renderer.spinner(seconds, (f" {spending.phrase(report.usage)}", "dim"))]


def _counted(report: "TableReport") -> str:
    others = [f"{report.rows[status]:,} {status}" for status in UNFINISHED[:-1] if report.rows[status]]
    left = [f"{duration(report.seconds_left)} left"] if report.seconds_left else []
    return ", ".join([f"{report.ended:,}/{report.planned:,} rows", *others, *left])


def _summarise(report: "TableReport", journal: str | None) -> None:
    err.say(f"job {report.id} ", marked(report.status), f": {spending.phrase(report.usage)}")
    for error in report.errors:
        more = f" and {error.rows - 1:,} more" * (error.rows > 1)
        err.say((f"row {error.first_row:,}{more}: ", "bold red"), brief(error.error, 300))
    if report.errors:
        err.say(("  to see its steps: ", "dim"), command("show", journal, report.errors[0].run_id))
    for waiting in report.waiting:
        err.say((f"row {waiting.row:,} is waiting", "bold yellow"))
        list_questions(err, waiting.questions, waiting.run_id, journal)
    if (more_waiting := report.rows["waiting"] - len(report.waiting)) > 0:
        err.say(f"and {more_waiting:,} more; each has its question and its run's id in {report.out}")
    counts = [f"{report.rows[status]:,} {status}" for status in ("done", *UNFINISHED) if report.rows[status]]
    err.say(("wrote ", "bold"), f"{report.out}: {', '.join(counts) or 'no rows'}")


def _conclude(report: "TableReport", launch: Launch) -> int:
    if report.status != "done" and report.reason_code not in (ReasonCode.PARTIAL, ReasonCode.QUESTION):
        err.say(("reason: ", "bold yellow"), report.reason)
    if report.rows["pending"] and report.rows["done"] and report.usage_of_done.tokens:
        err.say(f"estimated from the rows that are done, the pending ones may take {_forecast(report)}")
    if advice := _advice(report):
        err.say(("to go on: ", "bold yellow"), advice)
    if launch.json:
        out.json(report.to_dict())
    return {"done": 0, "failed": 1, **EXIT}[report.status]


def _forecast(report: "TableReport") -> str:
    usage, times = report.usage_of_done, report.rows["pending"] / report.rows["done"]
    costs = {currency: cost * times for currency, cost in usage.costs.items()}
    priced = f" and cost {spending.cost(Usage(costs=costs))}" if costs and not usage.unpriced else ""
    return f"{round(usage.tokens * times):,} tokens{priced}"


def _advice(report: "TableReport") -> str:
    if report.status == "done":
        return "run the same command without --first" if report.rows.total() > report.rows["done"] else ""
    if report.status == "waiting":
        return "answer the questions, and run the same command again. On a terminal, the command asks them itself"
    if report.reason_code is ReasonCode.BUDGET:
        return "run the same command with a larger budget (--max-tokens, --max-cost or --max-calls)"
    return "run the same command again. It runs only the rows that are not done"
