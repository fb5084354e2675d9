"""Runs a member inside an evaluation as if it were in a separate run, so that no case learns from another."""

import asyncio
from collections.abc import Iterator
from typing import Any, cast

from msgspec.structs import replace

from moot.core._results import Result
from moot.core._usage import Budget
from moot.evaluation._faults import CHECK, require_fair
from moot.journal._store import Store, off_loop
from moot.members._member import Member
from moot.models._resolution import PERHAPS_DEFAULT
from moot.runtime._context import Context, step_of
from moot.teamfile import Loaded

SECONDS = 600


class IsolatedRun(Member):
    """Runs a team with shared state, memories and budgets of its own, and never fails."""

    def __init__(self, team: Loaded, name: str, timeout: float | None) -> None:
        seconds = (team.budget and team.budget.seconds) or SECONDS if timeout is None else timeout
        super().__init__(name, budget=Budget(seconds=seconds))
        self.team, self.members = team, [team.member]

    def models(self) -> Iterator[Any]:
        for model in super().models():
            yield self.team.model or model if model is PERHAPS_DEFAULT else self.team.choose(model)

    async def attempt(self, ctx: Context, task: Any) -> Result:
        """Run the team, and return its result however it ended. Raise if a failure was not the team's fault."""
        # A team's own budget replaces the default call limit, as it does in a separate run.
        run = self.run(task, isolated=True, budget=self.team.budget and Budget(is_default=True))
        result, execution = await run, step_of(ctx).execution

        async def close() -> None:
            require_fair(execution.history, cast(int, run.step), result)
            store = cast(Store, execution.store)
            for space in result.details.get("memories", ()):  # only now is it certain that the attempt will not resume
                await off_loop(store, store.memories.forget, space)

        await ctx.record(CHECK, close, result.reason + "".join(each.reason for each in result.children))
        return result.children[0] if result.status == "done" else result

    async def work(self, ctx: Context) -> None:
        team, user, invocation = self.team, ctx.user or "evaluation", step_of(ctx).invocation
        ctx.details["memories"] = invocation.scope.spaces
        models = {**invocation.settings.models, **team.models}
        budget = team.budget and replace(team.budget, seconds=None)  # `IsolatedRun` itself enforces the time limit
        run = team.member.run(ctx.task, model=team.model, models=models, budget=budget, cache=False, user=user)
        await asyncio.gather(run, return_exceptions=True)
