"""`run_each`, which runs a member on each row of a table and writes a table of results."""

import asyncio
import concurrent.futures
import os
from collections.abc import Callable, Coroutine, Generator
from pathlib import Path
from typing import Any, Unpack, get_args

from moot import Budget, InputError, Journal
from moot.batches._identity import job_id, version_of
from moot.batches._job import Start
from moot.batches._planning import Stale
from moot.batches._report import TableReport
from moot.dispatch._pools import BATCH
from moot.ext import MemberLike, Options, as_member, as_messages, at_least, check_keywords, unknown
from moot.teamfile import Loaded

#: The keywords of `run` that make sense for every row.
_OPTIONS = (
    "model",
    "models",
    "cache",
    "budget",
    "journal",
    "middleware",
    "pool",
    "priority",
    "deps",
    "ask",
    "by",
    "user",
    "source",
    "temporal",
)


class TableJob(Coroutine[Any, Any, TableReport]):
    """A job over a table. It starts when it is awaited or waited for, and gives its `TableReport`."""

    def __init__(self, start: Start) -> None:
        #: The job's report, which is kept up to date while the job runs.
        self.report = start.report
        self._work = start.run()

    def wait(self) -> TableReport:
        """Block until the job ends. Works in a notebook too. After Ctrl-C, it writes what it has and then raises."""
        started: concurrent.futures.Future[asyncio.Task[TableReport]] = concurrent.futures.Future()

        async def main() -> TableReport:
            started.set_result(task := asyncio.create_task(self._work))
            return await task

        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            ending = thread.submit(asyncio.run, main())
            try:
                while not concurrent.futures.wait([ending], 0.5).done:  # in short waits, so that Windows sees Ctrl-C
                    pass
            except KeyboardInterrupt:
                if not (task := started.result()).done():
                    task.get_loop().call_soon_threadsafe(task.cancel)
                raise
        return ending.result()

    def __await__(self) -> Generator[Any, None, TableReport]:
        return self._work.__await__()

    # Being a coroutine lets `asyncio.run`, `create_task` and `TaskGroup` take a job.
    def send(self, value: Any) -> Any:
        return self._work.send(value)

    def throw(self, *error: Any) -> Any:
        return self._work.throw(*error)

    def close(self) -> None:
        self._work.close()


def run_each(
    member: MemberLike | Loaded,
    table: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    task: Any = "",
    id: str | None = None,
    first: int | None = None,
    stale: Stale | None = None,
    overwrite: bool = False,
    max_parallel: int = 64,
    sheet: str | None = None,
    encoding: str | None = None,
    on_progress: Callable[[TableReport], object] | None = None,
    **options: Unpack[Options],
) -> TableJob:
    """Run a member on each row of a `table` file as a batch job, and write the results to the file `out`.

    Await the job, or call its `.wait()`, to get its report. `out` has each row with its output, status and error.
    Making the same call again continues with the rows that are not done.

    Each row is a separate run, which gets `task` and then the row as a dictionary by column name. `max_parallel` is the
    most rows that run at the same time. `first` runs only that many rows from the top. `budget` covers the whole job,
    and `id` names the job. `sheet` and `encoding` are as for `read_table`.

    If the team or the task has changed since some rows ran, `stale` must say whether to "keep" or "redo" those rows. An
    existing `out` that this job did not write is replaced only with `overwrite`. `on_progress` is called with the
    report before the first row, and whenever rows have ended.
    """
    for name in options.keys() - {*_OPTIONS}:
        raise InputError(unknown("keyword", name, [*(run_each.__kwdefaults__ or ()), *_OPTIONS]))
    check_keywords(options)
    at_least(1, max_parallel=max_parallel)
    at_least(0, first=0 if first is None else first)
    if stale not in (None, *get_args(Stale)):
        raise InputError(unknown("stale", stale, get_args(Stale)))
    if not (isinstance(table, str | os.PathLike) and isinstance(out, str | os.PathLike)):
        raise InputError("run_each takes the path of a table file, and the path to write; for a list, use Map")
    if id is not None and not (isinstance(id, str) and id):
        raise InputError(f"a job's id must be text that is not empty, not {id!r}")
    if (location := options.get("journal")) is False:
        raise InputError("a job keeps its rows in a journal, so it cannot have journal=False")
    team = member if isinstance(member, Loaded) else Loaded(as_member(member), "")
    messages = [message for message in as_messages(task) if message.content != ""]
    if messages and team.member.kind == "function":
        raise InputError(f"{team.member.name} is a plain function, so it is given only the row; leave out the task")
    journal, version = Journal(location), version_of(team, messages, options.get("model"), options.get("models") or {})
    if isinstance(member, Loaded):
        options = team.options(options)
    report = TableReport(id or job_id(Path(table), sheet, team.member, options.get("user"), journal), Path(out))
    start = Start(
        member=team.member,
        task=messages,
        version=version,
        table=Path(table),
        sheet=sheet,
        encoding=encoding,
        first=first,
        stale=stale,
        overwrite=overwrite,
        max_parallel=max_parallel,
        budget=options.get("budget") or Budget(),
        journal=journal,
        options=Options(priority=BATCH) | options | Options(journal=journal),
        report=report,
        on_progress=on_progress,
    )
    return TableJob(start)
