"""The `Reconcile` pattern: find and resolve contradictions between members' outputs."""

import asyncio
from collections.abc import Sequence
from typing import Any, Unpack

from moot.ext import (
    Agent,
    Chart,
    Context,
    InputError,
    Member,
    MemberLike,
    Message,
    Phrase,
    Traits,
    Wording,
    as_members,
    frozen,
    join,
)
from moot.teams._contradictions import Point, Ruling, Texts
from moot.teams._corrections import Corrections


@frozen
class Reconcile(Member):
    """A team that finds contradictions between several outputs, and resolves them.

    It runs its `members` at the same time and compares their outputs. With no members, it compares the outputs that it
    gets as its task, for example from a `Parallel` earlier in a pipeline.

    The `arbiter` is the agent that finds the contradictions and decides each one. The team's output is the original
    texts, in which code has corrected each statement that was decided. Contradictions that remain open are listed as
    notes at the end.
    """

    words_its_tasks = True

    def __init__(
        self, members: Sequence[MemberLike] = (), *, arbiter: MemberLike | None = None, **traits: Unpack[Traits]
    ) -> None:
        super().__init__(**traits)
        arbiter = arbiter or Agent("Arbiter")
        if not isinstance(arbiter, Agent):
            raise InputError(f"the arbiter of {self.name} must be an Agent, not {arbiter!r}")
        self.sources = as_members(members, self.name, distinct=True) if members else []
        self.finder = arbiter.briefed(Phrase("reconcile.find"), checks=(), examples=())
        # A ruling opens with its reason, so the model reasons first within the schema.
        self.arbiter = arbiter.briefed(Phrase("reconcile.rule"), output=Ruling, think_first=False)
        self.members = [*self.sources, self.arbiter]

    async def work(self, ctx: Context) -> str:
        """Find the contradictions, ask the arbiter about each one, and return the corrected text."""
        results = await asyncio.gather(*(member.run(ctx.task) for member in self.sources))
        given = [message for result in results for message in result.said] or ctx.task
        # A task that comes with the outputs is only background, so it is not checked for contradictions.
        outputs = [message for message in given if message.role == "assistant"] or given
        texts: dict[str, str] = {}
        for message in outputs:
            texts[message.sender] = f"{texts.get(message.sender, '')}\n\n{message.text}".strip()
        ctx.partial = join(texts.items())
        wording = ctx.wording
        points = await self._find(Texts(texts, wording))
        rulings = await asyncio.gather(*(self._rule(point, wording) for point in points))
        corrections = Corrections(texts, wording)
        ctx.details["points"] = [
            _described(point, corrections.apply(point, ruling)) | ({"error": error} if error else {})
            for point, (ruling, error) in zip(points, rulings, strict=True)
        ]
        return corrections.text()

    async def _find(self, texts: Texts) -> list[Point]:
        if not texts:
            return []
        finder = self.finder.replace(output=texts.output())
        found = await finder.run(texts.shown(), after=())
        if "(1) " not in found.task[0].text and any(isinstance(each.claims, dict) for each in found.output):
            # The run was resumed with a recorded task that has no statement numbers, so the numbers in the answer mean
            # nothing. Ask again.
            found = await finder.run(texts.shown(), after=())
        return texts.points(found.output)

    async def _rule(self, point: Point, wording: Wording) -> tuple[Ruling, str]:
        """Return the ruling, and the error if the arbiter gave none. The error is for the developer, not the reader."""
        result = await self.arbiter.replace(output=point.output(wording)).run(Message(point.shown(wording)), after=())
        if result.status == "done":
            return result.output, ""
        return Ruling(wording("reconcile.unsettled"), "open"), result.reason

    def draw(self, chart: Chart) -> None:
        """Draw the members and the arbiter."""
        arbiter = chart.member(self.arbiter)
        if self.sources:
            chart.fan(chart.box("mark", "at once"), self.sources, arbiter)
        chart.end(arbiter, "keeps or merges")
        chart.end(arbiter, "leaves open", "notes for a person")


def _described(point: Point, ruling: Ruling) -> dict[str, Any]:
    return {
        "topic": point.topic,
        "claims": [{"member": each.member, "quote": each.quote, "source": each.source} for each in point.claims],
        "reason": ruling.reason,
        "action": ruling.action,
        "keep": ruling.keep,
        "statement": ruling.statement,
    }
