"""The `Parallel` pattern: members that work on the same task at the same time."""

import asyncio
from collections.abc import Sequence
from typing import Unpack

from moot.ext import Chart, Context, Member, MemberLike, Result, Traits, as_member, as_members, frozen


@frozen
class Parallel(Member):
    """A team that gives the same task to all its `members`, and runs them at the same time.

    The team's output is the members' outputs, in the members' order, each labelled with its member's name. If `merge`
    is given, that member gets all the outputs, and its output is the team's output.
    """

    is_fixed_arrangement = True

    def __init__(
        self, members: Sequence[MemberLike], *, merge: MemberLike | None = None, **traits: Unpack[Traits]
    ) -> None:
        super().__init__(**traits)
        self.branches = as_members(members, self.name)
        self.merge = merge and as_member(merge)
        self.members = [*self.branches, self.merge] if self.merge else self.branches

    async def work(self, ctx: Context) -> Result | list[Result]:
        """Run all the members at the same time, and then `merge` if there is one."""
        results = await asyncio.gather(*(member.run(ctx.task) for member in self.branches))
        return await self.merge.run(results, final=True) if self.merge else results

    def draw(self, chart: Chart) -> None:
        """Draw the members side by side."""
        merge = chart.member(self.merge) if self.merge else chart.box("mark", "all outputs")
        chart.fan(chart.box("mark", "at once"), self.branches, merge)
