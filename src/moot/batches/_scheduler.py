"""Running rows, several at once, until they have all ended or the job has to stop."""

import asyncio
import inspect
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from moot import Budget, InputError, Journal, JournalError, Member, Message, MootError, Question, ReasonCode, Usage
from moot.batches._allowance import Allowance, Share
from moot.batches._breaker import Breaker
from moot.batches._outcomes import Outcome, outcome_of
from moot.batches._report import TableReport
from moot.batches._worklist import Row, Worklist
from moot.ext import Options, Owned


class Halt(NamedTuple):
    """Why a job ends before its last row."""

    code: ReasonCode
    reason: str


class Scheduler:
    def __init__(
        self,
        member: Member,
        task: Sequence[Message],
        options: Options,
        journal: Journal,
        worklist: Worklist,
        allowance: Allowance,
        report: TableReport,
        on_progress: Callable[[], object],
    ) -> None:
        self._member, self._task, self._options, self._journal = member, task, options, journal
        self._worklist, self._allowance, self._report, self._on_progress = worklist, allowance, report, on_progress
        self._breaker, self._one_question = Breaker(), asyncio.Lock()
        self._under_way: dict[asyncio.Task[None], tuple[Row, Share]] = {}
        self._ended: list[asyncio.Task[None]] = []
        self._news = asyncio.Event()
        #: The rows that start before any other: one that had to wait, and those whose share was too small.
        self._next: deque[Row] = deque()
        self._halt: Halt | None = None
        self._failure: BaseException | None = None
        self._interrupted = False
        self._began = time.monotonic()
        #: Whether this scheduler has recorded the outcome of any row.
        self.has_run = False

    def interrupt(self, halt: Halt) -> None:
        """Stop the running rows. A later start of the job continues them."""
        self._halt = self._halt or halt
        if not self._interrupted:
            self._interrupted = True
            for task in self._under_way:
                task.cancel()

    async def run(self, rows: Iterator[Row], *, asking: bool = False) -> Halt | None:
        """Run the rows. Return why the job stopped early, or None if every row was tried.

        The rows' questions are passed to `ask` only if `asking` is true.
        """
        self._breaker = Breaker()
        try:
            while self._start_more(rows, asking):
                await self._settle(asking)
        except Exception as error:
            self._fail(error)
            while self._under_way:
                with suppress(Exception):
                    await self._settle(asking)
        if self._failure:
            raise self._failure
        if self._breaker.is_open and not self._halt and self._next_row(rows):
            self._halt = Halt(ReasonCode.ERROR, f"rows keep failing, so no more were started: {self._breaker.cause}")
        return self._halt

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self.interrupt(Halt(ReasonCode.ERROR, str(error)))

    def _start_more(self, rows: Iterator[Row], asking: bool) -> bool:
        """Start as many rows as are allowed. Return False if no row is running."""
        while not (self._halt or self._breaker.is_open) and (row := self._next_row(rows)):
            if (share := self._allowance.take(row.number)) is None:
                self._next.appendleft(row)
                break
            task = asyncio.create_task(self._attempt(row, self._options_for(row, share, asking)))
            task.add_done_callback(self._note_ending)
            self._under_way[task] = row, share
        return bool(self._under_way)

    def _next_row(self, rows: Iterator[Row]) -> Row | None:
        return self._next.popleft() if self._next else next(rows, None)

    def _note_ending(self, task: "asyncio.Task[None]") -> None:
        self._ended.append(task)
        self._news.set()

    def _options_for(self, row: Row, share: Share, asking: bool) -> Options:
        before = row.outcome or Outcome("pending", Usage())
        # A run keeps its last share as its budget. If the job now has no budget, an empty `Budget` removes that limit.
        lifted = Budget() if before.code is ReasonCode.BUDGET else None
        budget = self._allowance.budget_for(share, before.usage) or lifted
        return self._options | Options(budget=budget, ask=partial(self._ask, row.number) if asking else None)

    async def _attempt(self, row: Row, options: Options) -> None:
        try:
            if row.outcome is None:
                await self._member.run([*self._task, Message(row.task)], id=row.run_id, **options)
                return
            while True:
                with suppress(Owned):
                    await self._member.resume(row.run_id, **options)
                    return
                await wait_for_run(self._journal, row.run_id)
        except SystemExit as exit:  # `SystemExit` would end the event loop before the results are written
            raise MootError(f"the team's own code called sys.exit({exit.code!r}) in row {row.number}") from exit

    async def _ask(self, number: int, question: Question) -> Any:
        ask: Any = self._options.get("ask")
        question = replace(question, path=(self._report.id, f"row {number}", *question.path))
        async with self._one_question:
            answer = ask(question) if inspect.iscoroutinefunction(ask) else await asyncio.to_thread(ask, question)
            return await answer if inspect.isawaitable(answer) else answer

    async def _settle(self, asking: bool) -> None:
        """Wait for some rows to end, and take their outcomes from the journal."""
        await self._news.wait()
        self._news.clear()
        tasks, self._ended = self._ended, []
        ended = [(*self._under_way.pop(task), None if task.cancelled() else task.exception()) for task in tasks]
        outcomes = await asyncio.to_thread(lambda: [self._read(row) for row, _, _ in ended])
        for (row, share, error), outcome in zip(ended, outcomes, strict=True):
            # An error with no run id, such as a missing API key, happened before the row began.
            if error and (isinstance(error, JournalError) or not getattr(error, "run_id", None)):
                self._fail(error)
            self._allowance.give_back(row.number, too_small=bool(outcome and outcome.code is ReasonCode.BUDGET))
            if outcome:
                self._record(row, outcome)
                self._react(row, share, outcome, error, asking)
        self._on_progress()

    def _read(self, row: Row) -> Outcome | None:
        with suppress(InputError):  # the row's run never began
            return outcome_of(self._journal.read(row.run_id))
        return None

    def _record(self, row: Row, outcome: Outcome) -> None:
        self.has_run = True
        self._worklist.set_outcome(row.number, outcome)
        self._report.usage.add(_since(row.outcome.usage, outcome.usage) if row.outcome else outcome.usage)
        self._report.rows[row.outcome.status if row.outcome else "pending"] -= 1
        self._report.rows[outcome.status] += 1
        if outcome.status == "done":
            self._report.usage_of_done.add(outcome.usage)

    def _react(self, row: Row, share: Share, outcome: Outcome, error: BaseException | None, asking: bool) -> None:
        if outcome.code is ReasonCode.BUDGET:
            if share.is_all and share.amounts:
                self._halt = self._halt or Halt(ReasonCode.BUDGET, "budget: too little is left for another row")
            elif share.amounts or not (row.outcome and row.outcome.code is ReasonCode.BUDGET):
                self._next.append(row._replace(outcome=outcome))
            return
        if outcome.status == "done" or outcome.usage.tokens:
            self._allowance.learn(outcome.usage)
        if outcome.status in ("done", "waiting"):
            self._breaker.succeeded()
        elif outcome.status != "pending" and not asking:
            again = bool(row.outcome and row.outcome.status != "pending")
            self._breaker.failed(outcome.error, error, again=again)
        if outcome.status != "pending" and not asking:
            self._count_ending()

    def _count_ending(self) -> None:
        report = self._report
        report.ended += 1
        if report.ended >= len(self._under_way):  # the first few rows to end give a poor estimate of the speed
            report.seconds_left = (time.monotonic() - self._began) / report.ended * (report.planned - report.ended)


async def wait_for_run(journal: Journal, run_id: str) -> None:
    """Wait while another process, or a worker, is executing the run."""
    async for _ in journal.follow(run_id):
        pass


def _since(before: Usage, now: Usage) -> Usage:
    counts = {name: count - getattr(before, name) for name, count in asdict(now).items() if name != "costs"}
    return Usage(
        **counts, costs={currency: cost - before.costs.get(currency, 0) for currency, cost in now.costs.items()}
    )
