"""Steps that cannot go on in this execution, because they lack an answer or have no budget left."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple, TypeVar

from moot.core._reasons import ReasonCode
from moot.runtime._cancellation import Cancellation, CancelScope

T = TypeVar("T")
_QUESTIONS = (ReasonCode.QUESTION, ReasonCode.UNANSWERED)
CHECK_SECONDS = 0.02


class Block(NamedTuple):
    #: The member that ends because of the blocked step, once nothing else inside that member can make progress.
    owner: CancelScope
    cancellation: Cancellation


class Blocker:
    def __init__(self, spawn: Callable[[Coroutine[Any, Any, None]], None]) -> None:
        self.blocked: dict[CancelScope, Block] = {}
        #: The same steps, by their parent.
        self._inside: dict[CancelScope | None, set[CancelScope]] = defaultdict(set)
        self._spawn = spawn
        self._watching = False

    async def block(self, step: CancelScope, block: Block, until: "asyncio.Future[T]") -> T:
        """Wait for `until`, while other branches finish what they can.

        The owner is ended by cancellation, so an `except` in the user's code cannot swallow that ending.
        """
        self.blocked[step] = block
        self._inside[step.parent].add(step)
        if not self._watching:
            self._watching = True
            self._spawn(self._watch())
        try:
            return await step.park(until)
        finally:
            if not step.lineage()[-1].cancellation:  # in a cancelled run, the result must still report the step
                del self.blocked[step]
                self._inside[step.parent].discard(step)

    def is_asking(self, parent: CancelScope) -> bool:
        """Whether a direct child of `parent` is blocked on a question."""
        return any(self.blocked[step].cancellation.code in _QUESTIONS for step in self._inside.get(parent, ()))

    async def _watch(self) -> None:
        while self.blocked:
            await asyncio.sleep(CHECK_SECONDS)
            owners = dict.fromkeys(block.owner for block in self.blocked.values())
            # Innermost first, since its caller may then go on.
            for owner in sorted(owners, key=lambda each: -len(each.lineage())):
                if await owner.settled() and (causes := self._causes(owner)):
                    owner.cancel(min(causes, key=lambda cause: (cause.status != "stopped", not cause.limit)))
        self._watching = False

    def _causes(self, owner: CancelScope) -> list[Cancellation]:
        """The reasons to end the member `owner`.

        There are none while an outer budget blocks a step inside the member, because a resume with more budget may
        still finish that step.
        """
        inside = [self.blocked[step] for step in owner.walk() if step in self.blocked]
        above = owner.lineage()[1:]
        if any(block.cancellation.limit and block.owner in above for block in inside):
            return []
        return [block.cancellation for block in inside if block.owner is owner]
