"""An evaluation is a `Map` over attempts, so the whole evaluation is one ordinary run."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

from moot.agents._agent import Agent
from moot.core import _threads as threads
from moot.core._data import as_text
from moot.core._errors import InputError, ModelError, MootError, at_least
from moot.core._messages import Message
from moot.core._reasons import ReasonCode
from moot.core._results import Result
from moot.core._usage import Usage
from moot.evaluation import _scoring as scoring
from moot.evaluation._cases import Case, checked
from moot.evaluation._contestants import models_of
from moot.evaluation._faults import fault, outages
from moot.evaluation._isolated import IsolatedRun
from moot.evaluation._report import MAX_ATTEMPTS, Data, report
from moot.members._member import Member
from moot.runtime._context import Context, step_of
from moot.runtime._timeouts import seconds_used
from moot.teamfile import Loaded
from moot.teams._map import Map
from moot.teams._node import Placed
from moot.tools._functions import Function, MemberLike, as_member

Team = MemberLike | Loaded


class Evaluation(Map):
    """A member that runs teams on a list of cases, and scores their outputs.

    Its task is the list of cases, such as `read_cases` returns. Its output is the report, as JSON data.

    `teams` is one team, or a dictionary of teams by name. The first team is compared with each of the others. `score`
    is a function of an output and its case, or an agent or team that acts as a judge. By default the output must match
    the case's `expected`.

    `repeats` is the number of attempts at each case. `timeout` is the seconds allowed for one attempt. `max_parallel`
    is the most attempts at the same time: by default 8, or 1 if there is a time limit.
    """

    cited = ""  # errors already name their case, so `Map` need not name the item

    def __init__(
        self,
        teams: Team | Mapping[str, Team],
        *,
        score: Team = scoring.matches,
        repeats: int = 1,
        max_parallel: int | None = None,
        timeout: float | None = None,
    ) -> None:
        at_least(1, repeats=repeats)
        named = teams if isinstance(teams, Mapping) else {_loaded(teams).member.name: teams}
        if not named:
            raise InputError("an evaluation needs at least one team")
        self.teams = [IsolatedRun(_loaded(team), name, timeout) for name, team in named.items()]
        self.repeats, self.exact = repeats, score is scoring.matches
        if max_parallel is None:  # under a time limit, an attempt must not lose time waiting behind the others
            timed = timeout is not None or any(_timed(each.team) for each in self.teams)
            max_parallel = 1 if timed else 8
        super().__init__(_Attempt(self.teams, _loaded(score), timeout), max_parallel=max_parallel, name="evaluation")

    async def work(self, ctx: Context) -> Any:
        """Run and score every attempt, and return the report."""
        if not isinstance(rows := ctx.task[-1].content, list | tuple):
            raise InputError("an evaluation's task is a list of cases, such as read_cases(path) gives")
        cases = checked(((f"case {n}", row) for n, row in enumerate(rows, 1)), self.exact, "the list")
        if (total := len(cases) * self.repeats * len(self.teams)) > MAX_ATTEMPTS:
            raise InputError(
                f"the evaluation needs {total:,} attempts, and the limit is {MAX_ATTEMPTS:,}; use fewer cases"
            )
        await self._keep_models(ctx)
        ctx.emit("evaluation")  # the viewer recognizes an evaluation by this event
        turns = [*range(len(self.teams))] * self.repeats  # the teams take turns, so that a slow hour slows them all
        ctx.task = [Message([{"team": team, "case": case} for case in cases for team in turns])]
        try:
            attempts = await super().work(ctx)
        except* MootError as failures:  # blame every outage, so that one resume retries all the affected attempts
            for error in outages(step_of(ctx).execution.history, step_of(ctx).number):
                cast(MootError, failures.exceptions[0]).add_blame(*error.blame)
            raise
        finally:  # a rate over only the quickest cases would mislead, so the partial result is just a count
            ctx.partial = f"{sum(map(bool, ctx.partial or ())):,} of {total:,} attempts are scored"
        return report([team.name for team in self.teams], cases, self.repeats, attempts)

    async def _keep_models(self, ctx: Context) -> None:
        """Refuse to resume an evaluation with different models, although other runs allow that."""
        invocation = step_of(ctx).invocation
        now = None if invocation.execution.history.read_only else models_of(self, invocation.settings)
        if (before := await ctx.record("models", lambda: now)) != (now or before):
            raise InputError(
                f"an evaluation cannot change its models, because its scores would mix both; "
                f"go back to {before}, or start a new evaluation"
            )


class _Attempt(Member):
    def __init__(self, teams: list[IsolatedRun], score: Loaded, timeout: float | None) -> None:
        super().__init__("attempt")
        self.teams, self.members, scorer = teams, teams, score.member
        if isinstance(scorer, Function):
            self.scorer: Function | IsolatedRun = scorer
        else:
            judge = replace(score, member=scoring.as_judge(scorer)) if isinstance(scorer, Agent) else score
            self.scorer = IsolatedRun(judge, "scoring", timeout)
            self.members = [*teams, self.scorer]

    async def work(self, ctx: Context) -> Data:
        step, item = step_of(ctx), ctx.task[-1].content
        case = item["case"]
        try:
            result = await self.teams[item["team"]].attempt(ctx, Message(case["input"]))
        except MootError as error:
            error.cause = f"case {case['id']}: {error.cause}"
            raise
        seconds = await ctx.record("seconds", partial(seconds_used, step.execution.log, step.number, True))
        outcome: str = "waiting" if result.reason_code is ReasonCode.UNANSWERED else result.status
        reason, judging = result.reason, Usage()
        if done := result.status == "done":
            try:
                (passed, reason), judging = await self._score(ctx, result, case)
            except MootError as error:
                raise fault(f"case {case['id']} could not be scored: {error.cause}", [error]) from error
            outcome = "unscored" if passed is None else "passed" if passed else "wrong"
        return {
            "outcome": outcome,
            "reason": reason,
            "text": result.text if done else as_text(result.partial),
            "seconds": seconds,
            "usage": result.usage.to_dict(),
            "judge_usage": judging.to_dict(),
            "step": step.number,
        }

    async def _score(self, ctx: Context, result: Result, case: Case) -> tuple[tuple[bool | None, str], Usage]:
        if isinstance(scorer := self.scorer, IsolatedRun):
            verdict = await scorer.attempt(ctx, scoring.to_judge(result.text, case))
            # The judge's model refuses this answer or finds it too long, and a retry would not help.
            if isinstance(verdict.error, ModelError):
                return (None, verdict.reason), verdict.usage
            return scoring.grade(verdict.output), verdict.usage
        if scorer.function is scoring.matches:
            return (scoring.matches(result.output, case), ""), Usage()

        async def score() -> tuple[bool, str]:
            return scoring.grade(await threads.call(scorer.function, result.output, dict(case)))

        return await ctx.record("score", score, result.text), Usage()


def _timed(team: Loaded) -> bool:
    budgets = [team.budget, *(each.limit if isinstance(each, Placed) else each.budget for each in team.member.walk())]
    return any(budget and budget.seconds for budget in budgets)


def _loaded(team: Team) -> Loaded:
    return team if isinstance(team, Loaded) else Loaded(as_member(team), "")
