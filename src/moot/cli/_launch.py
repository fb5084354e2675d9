"""Runs a team for a command: loads it, chooses its model and budget, handles signals, and reports how the run ended."""

import asyncio
import os
import signal
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from moot import Budget, InputError, Journal, Member, MootError, Result, Run
from moot.cli import _spending as spending
from moot.cli._answer_stream import AnswerStream
from moot.cli._progress import Progress
from moot.cli._questions import Prompter, list_questions
from moot.cli._stdio import reserve_stdout
from moot.cli._terminal import command, err, marked, out
from moot.core._data import as_text
from moot.core._reasons import ReasonCode
from moot.files._reading import at_most
from moot.journal._journal import load
from moot.journal._locations import store_for
from moot.members._member import Options, temporal_in

if TYPE_CHECKING:
    from moot.teamfile import Loaded

EXIT = {"stopped": 3, "waiting": 4}
Start = Callable[[Member, Options], Run]
#: What a stopped run needs before a resume can get further.
TO_GO_ON: dict[ReasonCode | None, str] = {
    ReasonCode.MEMBER_BUDGET: " once that budget is raised in the team",
    **dict.fromkeys(
        (ReasonCode.BUDGET, ReasonCode.DEFAULT_CALL_LIMIT, ReasonCode.TIMEOUT),
        " with a larger budget (--max-tokens, --max-cost, --max-calls or --max-seconds)",
    ),
}


class Launch:
    """Starts or continues a run for a command, and reports how it ended.

    The run's `source` records the team's path, `--model`, `--temporal`, and the budget that the team file had then.
    """

    happened: bool | None = None
    #: The signal that interrupted the latest run, and that run's answer if it was streamed.
    signalled: int | None = None
    _answer: AnswerStream | None = None

    def __init__(
        self,
        recorded: dict[str, Any],
        team: str,
        journal: str | None,
        json: bool,
        temporal: str | None = None,
        model: str | None = None,
        offline: bool = False,
        stream: bool | None = None,
        **limits: float | None,
    ) -> None:
        """`recorded` holds the settings of an earlier run. With `offline`, its models need no keys."""
        self.recorded, self.source = recorded, recorded.get("source") or {}
        self.journal, self.json, self.model = journal, json, model or self.source.get("model")
        if stream and json:
            raise InputError("--json prints the whole result at the end, so it cannot be given with --stream")
        self.streams = out.terminal and not json if stream is None else stream
        self.limits = {key.removeprefix("max_"): value for key, value in limits.items() if value is not None}
        self.temporal = temporal_in({"temporal": temporal})
        if temporal is None and not self.temporal:
            self.temporal = self.source.get("temporal", "")
        self.offline = offline or bool(self.temporal)
        self.options: Options = {"journal": Journal(journal), "temporal": self.temporal}
        reserve_stdout()
        self.team = self.load(team)

    def load(self, target: str) -> "Loaded":
        from moot import teamfile

        return teamfile.load(target, offline=self.offline)

    @cached_property
    def member(self) -> Member:
        return self.team.member

    def budget(self) -> Budget | None:
        return self.team.budget

    def show(self, result: Result) -> int:
        """Print a finished run's answer, and give the exit status."""
        if self.json:
            out.json(result.to_dict())
        elif self._answer and self._answer.is_spoiled:
            err.say(("for the whole answer: ", "bold yellow"), command("resume", self.journal, result.run_id))
            return EXIT["stopped"]
        elif not self._answer:
            if out.terminal and err.terminal:
                err.say()
            out.write(result.text)
        return 0

    def own_options(self) -> Options:
        """Return the keywords for a run, without the team file's models.

        Each limit of the budget starts as recorded. An edit to the team file since then overrides that, and a
        command-line option overrides both.
        """
        filed, was = msgspec.to_builtins(self.budget() or Budget()), self.source.get("budget", {})
        edited = {key: filed.get(key) for key in filed | was if filed.get(key) != was.get(key)}
        merged = self.recorded.get("budget", {}) | edited | self.limits
        source = self.source | {"team": self.team.target, "model": self.model, "budget": filed}
        if self.temporal or "temporal" in source:
            source["temporal"] = self.temporal
        return self.options | Options(model=self.model, source=source, budget=Budget(**merged) if merged else None)

    def drive(self, start: Start) -> int:
        try:
            result = asyncio.run(self.watch(start, Progress()))
        except MootError as error:
            # Do not suggest a resume if the input was refused before any call: it would keep the same task.
            if error.run_id and not (isinstance(error, InputError) and not self._calls(error.run_id)):
                with suppress(MootError):  # the journal may be what failed
                    self._print_summary(error.run_id, "failed")
                error.add_note(f"After you fix that, resume with: {command('resume', self.journal, error.run_id)}")
            raise
        with suppress(InputError):  # another process has pruned it already
            self._print_summary(result.run_id, result.status)
        return self.report(result)

    def replay(self, id: str) -> int:
        result = self.member.replay(id, **self.options).wait()
        err.say(("no difference", "green"), f" from the record of run {result.run_id}")
        return self.report(result)

    async def watch(self, start: Start, progress: Progress) -> Result:
        """Start a run and wait for its result, while showing its progress, its questions and its answer."""
        own = self.own_options()
        options = self.team.options(own) | Options(budget=own["budget"])
        run = start(self.member, options | {"ask": Prompter(progress, self.happened, self.member.check_call).ask})
        # Cancelling the task that awaits a run records an interruption. The same --id then continues the run.
        watching = asyncio.create_task(_exit_as_failure(progress.watch(run), run))
        self._answer = answer = AnswerStream(progress) if self.streams else None
        streaming = [asyncio.create_task(_exit_as_failure(answer.follow(run), run))] if answer else []
        result = None
        with self.cancelled_by_signals(watching):
            try:
                for ending in await asyncio.gather(watching, *streaming, return_exceptions=True):
                    if isinstance(ending, Exception):
                        raise ending
                result = await run
                return result
            finally:
                if answer:
                    answer.finish(result)

    @contextmanager
    def cancelled_by_signals(self, task: "asyncio.Task[Any]") -> Iterator[None]:
        """The first Ctrl-C or SIGTERM cancels the task, and a later one ends the process."""
        loop, self.signalled, first_signal = asyncio.get_running_loop(), None, 0.0

        def interrupt(number: int, _: object) -> None:
            nonlocal first_signal
            if not self.signalled:
                self.signalled, first_signal = number, time.monotonic()
                loop.call_soon_threadsafe(task.cancel)
            elif time.monotonic() - first_signal > 1:  # `timeout` and `uv run` deliver one signal twice
                err.abandon()
                os._exit(EXIT["stopped"])

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, interrupt)
        try:
            yield
        finally:
            for number in () if self.signalled else (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.default_int_handler)

    def _calls(self, run_id: str) -> int:
        return store_for(self.options["journal"]).info(run_id).usage.calls

    def _print_summary(self, run_id: str, status: str) -> None:
        store = store_for(self.options["journal"])
        if err.terminal:
            err.say()
            spending.table(err, load(store, run_id))
            err.say()
        spent = "" if err.terminal else f": {spending.phrase(store.info(run_id).usage)}"
        err.say(f"run {run_id} ", marked(status), spent)

    def report(self, result: Result) -> int:
        if result.status == "stopped":
            err.say(("reason: ", "bold yellow"), result.reason)
        for note in at_most(20, [*dict.fromkeys(_partial_failures(result, "note"))]) if result.status == "done" else ():
            err.say((note, "yellow"))
        if (
            result.status != "done"
            and (best := as_text(result.partial))
            and not (self._answer and self._answer.has_shown(best))
        ):
            err.say(("best so far (unfinished):", "bold yellow"))
            err.quote(best.strip())
        if result.status == "waiting":
            list_questions(err, result.questions, result.run_id, self.journal)
        elif result.status == "stopped" and result.reason_code is not ReasonCode.BLOCKED:  # it would be blocked again
            how = f"to go on{TO_GO_ON.get(result.reason_code, '')}: "
            err.say((how, "bold yellow"), command("resume", self.journal, result.run_id))
        for path in result.files:
            err.say(("wrote ", "bold"), path)
        if result.status == "done":
            return self.show(result)
        if self.json:
            out.json(result.to_dict())
        return EXIT[result.status]


def _partial_failures(result: Result, label: str) -> Iterator[str]:
    if result.status == "done" and ("in_doubt" in result.details or result.reason_code is ReasonCode.PARTIAL):
        yield f"{label}: {result.reason}"
    for child in result.children:
        yield from _partial_failures(child, f"note on {child.name}")


async def _exit_as_failure(work: Awaitable[None], run: Run) -> None:
    try:
        await work
    except SystemExit as exit:  # otherwise the team's exit status would look like the command's own
        failure = MootError(f"the team's own code called sys.exit({exit.code!r})")
        failure.run_id = run.id
        raise failure from exit
