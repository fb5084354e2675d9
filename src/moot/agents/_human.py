"""A person as a member."""

from collections.abc import Sequence
from typing import Any

from moot.core._messages import join, label
from moot.members._member import Member
from moot.runtime._context import Context
from moot.runtime._middleware import Middleware


class Human(Member):
    """A person as a member of a team (human in the loop).

    The person is shown the task, and then `prompt`. The person's answer is the member's output.
    """

    kind = "human"

    def __init__(
        self, name: str = "Human", prompt: str = "", *, description: str = "", middleware: Sequence[Middleware] = ()
    ) -> None:
        super().__init__(name, description=description, middleware=middleware)
        self.prompt = prompt

    async def work(self, ctx: Context) -> Any:
        """Ask the person, and return the answer."""
        return await ctx.ask(f"{join(label(ctx.task, always=True))}\n\n{self.prompt}".strip())
