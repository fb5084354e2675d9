"""The `Vote` pattern: get several answers to one task, and take the majority."""

import asyncio
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Unpack
from unicodedata import normalize

from moot.ext import (
    Chart,
    Context,
    InputError,
    Member,
    MemberLike,
    MootError,
    ReasonCode,
    Result,
    Stopped,
    Traits,
    as_members,
    as_text,
    at_least,
    decode,
    encode,
    frozen,
)
from moot.teams._steering import MISSING, field

_MARKS = " \"'“”‘’「」『』*`"
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}


@frozen
class Vote(Member):
    """A team that gets several answers to one task, and returns the answer of the majority.

    `members` is one member that is asked several times, or several members that are asked in turn. `samples` is the
    most answers to ask for: by default 5 from one member, or one from each of several. The vote asks only for answers
    that can still change the outcome. A sample that fails or stops gives no vote.

    `key` is the field of the answers to compare, or a function that returns the value to compare.

    If no answer has more than half of the votes, the run ends as "stopped". If `majority` is false, the most common
    answer wins instead, and a tie goes to the answer of the earliest sample.
    """

    def __init__(
        self,
        members: MemberLike | Sequence[MemberLike],
        *,
        samples: int | None = None,
        key: str | Callable[..., Any] | None = None,
        majority: bool = True,
        **traits: Unpack[Traits],
    ) -> None:
        super().__init__(**traits)
        self.members = as_members(members if isinstance(members, Sequence) else [members], self.name)
        usual = len(self.members) if len(self.members) > 1 else 5
        self.samples = usual if samples is None else samples
        at_least(1, samples=self.samples)
        self.key, self.majority = key, majority

    async def work(self, ctx: Context) -> Result:
        """Collect answers until the vote is decided, and return the winning result."""
        asked: list[asyncio.Task[Result | MootError]] = []
        async with asyncio.TaskGroup() as group:
            while True:
                outcomes = [task.result() for task in asked if task.done()]
                votes = [(self._ballot(each), each) for each in outcomes if isinstance(each, Result)]
                tally = Counter(ballot for ballot, _ in votes)
                pending = [task for task in asked if not task.done()]
                wanted = self._wanted([*tally.values()], len(pending), self.samples - len(asked))
                more = [group.create_task(self._sample(ctx, len(asked) + number)) for number in range(wanted)]
                asked += more
                if not (pending := pending + more):
                    break
                await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        ctx.details |= {"tally": dict(tally.most_common()), "asked": len(asked), "abstained": len(asked) - len(votes)}
        if not votes:
            raise next(each for each in outcomes if isinstance(each, MootError))
        [(ballot, count)] = tally.most_common(1)
        leader = next(result for each, result in votes if each == ballot)
        if self.majority and count <= self.samples // 2:
            raise Stopped(
                f"no majority: the leading answer has {count} of {self.samples} votes",
                leader.output,
                reason_code=ReasonCode.NO_AGREEMENT,
            )
        ctx.reason = f"{count} of {len(asked)} answers agree"
        return leader

    def _wanted(self, counts: list[int], pending: int, left: int) -> int:
        """The fewest further samples that could settle the vote. `counts` are in the samples' order."""
        if self.majority:
            short = self.samples // 2 + 1 - max(counts, default=0) - pending
            return short if short <= left else 0  # else no answer can still win
        if pending:  # the samples' order breaks a tie, so the order in which they finish must not matter
            return 0
        counts = [*counts, 0]  # an answer that nobody has given yet
        best = counts.index(max(counts))
        # An earlier answer wins a tie, so a rival that came before the best answer counts one extra vote.
        rival = max((count + (place < best) for place, count in enumerate(counts) if place != best), default=0)
        return min(left, math.ceil((rival + left - counts[best]) / 2))

    async def _sample(self, ctx: Context, number: int) -> Result | MootError:
        try:
            result = await self.members[number % len(self.members)].run(ctx.task, cache=False, sample=number)
            return result if result.said else MootError("no answer")
        except InputError:
            raise
        except MootError as error:
            return error

    def _ballot(self, result: Result) -> str:
        if isinstance(self.key, str):
            if (value := field(result.message, self.key, MISSING)) is MISSING:
                raise InputError(f"the answer of {result.name} has no field {self.key!r} to vote on")
        else:
            value = self.key(result.output) if self.key else result.output
        return as_text(normal(decode(encode(value))))

    def draw(self, chart: Chart) -> None:
        """Draw the voters and the count."""
        start = chart.box("mark", f"up to {self.samples} answers")
        if not self.majority:
            chart.end(chart.fan(start, self.members, chart.box("mark", "most common answer")))
            return
        tally = chart.fan(start, self.members, chart.box("choice", "majority?"))
        chart.end(tally, "yes")
        chart.end(tally, "no", "stopped")


def normal(value: Any) -> Any:
    """Normalise a value for comparison: ignore case, character width, spacing, a full stop and the order of keys."""
    if isinstance(value, str):
        text = " ".join(normalize("NFC", value).translate(_NARROW).casefold().split())
        marks = _MARKS if text[:1] in _MARKS else " "  # strip marks only if the text starts with one: A* is not A
        bare = text.strip(marks).rstrip(f".。{marks}")
        if not re.search(r"\d!+$", bare):  # 5! is not 5
            bare = bare.rstrip(f".。!{marks}")
        return bare or text
    if isinstance(value, dict):
        return {key: normal(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [normal(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
