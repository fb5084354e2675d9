"""The budgets that apply to one member. Each model call reserves what it may spend from all of them."""

import math
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from moot.core._usage import Usage
from moot.runtime._blocking import Block
from moot.runtime._cancellation import CancelScope
from moot.runtime._meters import Meter, Need

#: With less room for output than this, a call would only buy a cut-off reply.
LEAST_OUTPUT = 16


class Budgets:
    __slots__ = ("_outer", "_running", "meters", "usage")

    def __init__(self, outer: "Budgets | None", usage: Usage) -> None:
        self._outer = outer
        #: What has been spent inside this member, over all executions.
        self.usage = usage
        #: Each budget, with the member that stops when it runs out.
        self.meters: tuple[tuple[Meter, CancelScope], ...] = outer.meters if outer else ()
        self._running = 0

    def add(self, meter: Meter, owner: CancelScope, lost: Usage | None) -> None:
        """Put the member under a budget. `lost` is what its earlier executions spent without getting a reply."""
        if meter.budget.is_default and self._outer:
            above = next((each for each, _ in self.meters if each.budget.is_default), None)
            if above is None:
                return
            above.spent.calls -= self.usage.calls  # this member's earlier calls do not count against the outer limit
            self.meters = tuple(pair for pair in self.meters if pair[0] is not above)
        if all(meter is not outer for outer, _ in self.meters):
            meter.spent.add(self.usage)
            if meter.forgiving and lost:
                meter.spent.add(-lost)
            self.meters = (*self.meters, (meter, owner))

    def count_branch(self, sign: int) -> None:
        """The member starts (+1) or ends (-1). A member's first running child takes its place as a branch."""
        for meter, _ in self.meters:
            meter.add_branches(sign)
        if self._outer:
            self._outer.count_child(sign)

    def count_child(self, sign: int) -> None:
        self._running += sign
        if self._running == (sign > 0):
            for meter, _ in self.meters:
                meter.add_branches(-sign)

    def close(self) -> None:
        self.meters = ()  # this breaks a reference cycle, since the meters refer to the member

    async def reserve(self, wanted: Need, least: int, estimate: Callable[[], int]) -> tuple[Need | None, Block | None]:
        """Reserve for one attempt. Return what was reserved, if anything, and the `Block` of a budget that fell short.

        Beside other calls it reserves the most input that it could take, and its share of the output that is left, but
        waits rather than go with less than `least`. Alone, it may go on `estimate()` of its input.
        """
        share = partial(self._share, wanted, least)
        need = share()
        while (lacking := [pair for pair in self.meters if not pair[0].fits(need)]) and (
            busy := next((meter for meter, _ in lacking if meter.calls), None)
        ):
            await busy.wait_for_room(share)
            need = share()
        short = None
        for meter, owner in lacking:
            prompt = min(need.input, estimate())
            room, limit = meter.room(replace(need, input=prompt))
            if room < min(need.output, least if meter.is_share else LEAST_OUTPUT):
                return None, Block(owner, meter.exhausted(limit, prompt))
            if room < need.output:
                need, short = replace(need, output=int(room)), Block(owner, meter.cut_short(limit))
        for meter, _ in self.meters:
            meter.hold(need, +1)
        return need, short

    def _share(self, wanted: Need, least: int) -> Need:
        capped = [meter for meter, _ in self.meters if meter.counts_tokens]
        if not any(meter.calls or meter.branches > 1 for meter in capped):
            return wanted
        share = min(meter.share(wanted) for meter in capped)
        return replace(wanted, output=int(min(wanted.output, max(share, least))))

    def charge(self, held: Need, usage: Usage, *, lost: bool) -> None:
        for meter, _ in self.meters:
            meter.charge(held, usage, lost=lost)
        self.count(usage)

    def count(self, usage: Usage) -> None:
        """Add to the usage of this member and of all that it is inside."""
        self.usage.add(usage)
        if self._outer:
            self._outer.count(usage)

    def affords(self, usage: Usage | None) -> float:
        """How many times the budgets can still pay for `usage`. Under a limit, an unknown usage counts as once."""
        meters = [meter for meter, _ in self.meters if not meter.budget.is_default]
        limits = [(left, n) for meter in meters for n, left in enumerate(meter.left()) if left < math.inf]
        if usage is None:
            return 1 if limits else math.inf
        amounts = usage.calls, usage.tokens, sum(usage.costs.values())
        return min((left / amounts[n] for left, n in limits if amounts[n]), default=math.inf)
