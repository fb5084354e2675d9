"""The `Pipeline` pattern: members that run one after another."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Unpack

from moot.ext import Chart, Context, Member, MemberLike, Result, Traits, as_members, frozen


@frozen
class Pipeline(Member):
    """A team that runs its `members` one after another.

    The first member gets the task, and each later member gets the output of the member before it. The team's output is
    the last member's output.

    With `show_task`, the later members get the original task too, unless they are plain functions.
    """

    is_fixed_arrangement = True

    def __init__(self, members: Sequence[MemberLike], *, show_task: bool = False, **traits: Unpack[Traits]) -> None:
        super().__init__(**traits)
        self.members = as_members(members, self.name)
        self.show_task = show_task

    async def work(self, ctx: Context) -> Result:
        """Run the members in order, and return the last member's result."""
        task: Any = ctx.task
        for position, member in enumerate(self.members, 1):
            with_task = position > 1 and self.show_task and member.kind != "function"
            task = await member.run([*ctx.task, task] if with_task else task, final=position == len(self.members))
        result: Result = task
        return result

    def draw(self, chart: Chart) -> None:
        """Draw the members as a chain."""
        for source, target in pairwise([chart.member(member) for member in self.members]):
            chart.link(source, target)
