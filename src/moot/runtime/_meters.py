"""One budget of calls, tokens or money, and what has been taken from it."""

import asyncio
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from moot.core._errors import InputError
from moot.core._reasons import ReasonCode
from moot.core._usage import Budget, Usage
from moot.runtime._cancellation import Cancellation


class Need(Struct, frozen=True, gc=False):
    """The tokens that one call may take, and their price."""

    input: int
    output: int
    price: Any

    @property
    def cost(self) -> float:
        return float(self.price.cost(Usage(1, self.input, self.output))) if self.price else 0.0


class Meter:
    """One budget, with what has been spent from it and what calls in flight have reserved."""

    def __init__(self, budget: Budget, owner: str = "", *, forgiving: bool = False, is_share: bool = False) -> None:
        """`owner` is the member that has this budget. A `forgiving` meter ignores attempts that got no reply."""
        self.budget, self.forgiving = budget, forgiving
        #: Whether this is one part's share of a budget. If so, a call that does not fit is left to the whole run.
        self.is_share = is_share
        #: Raising the run's budget does not raise a member's own, so the reason for a stop names the budget.
        self._whose = f" ({owner}'s own budget)" if owner else ""
        self._code = ReasonCode.MEMBER_BUDGET if owner else ReasonCode.BUDGET
        self.spent = Usage()
        self.currency = budget.currency
        self.counts_tokens = budget.tokens is not None or budget.cost is not None
        self.calls = self.tokens = 0
        self.cost = 0.0
        #: How many members are at work beneath it, not counting those that only wait for their own members.
        self.branches = 0
        #: Set when a reservation ends, for the one call at the head of the queue.
        self._released: asyncio.Event | None = None

    @cached_property
    def _queue(self) -> asyncio.Lock:
        return asyncio.Lock()

    def left(self) -> tuple[float, float, float]:
        """Calls, tokens and money that have not been spent."""
        budget, spent = self.budget, self.spent
        return (
            math.inf if budget.calls is None else budget.calls - spent.calls,
            math.inf if budget.tokens is None else budget.tokens - spent.tokens,
            math.inf if budget.cost is None else budget.cost - sum(spent.costs.values()),
        )

    def room(self, need: Need) -> tuple[float, str]:
        """How many output tokens a call may have, and the limit that allows no more."""
        calls, tokens, money = self.left()
        if calls - self.calls < 1:
            return -1, "calls"
        tokens -= self.tokens + need.input
        if money < math.inf:
            fixed = replace(need, output=0).cost
            each = (need.cost - fixed) / max(need.output, 1)
            money -= self.cost + fixed
            affordable = -1 if money < 0 else money / each if each else math.inf
            if affordable < tokens:
                return affordable, "cost"
        return tokens, "tokens"

    def share(self, need: Need) -> float:
        """The output that a call may have, if each branch with no call in flight is to have as much."""
        waiting = max(self.branches - self.calls, 1)
        return self.room(replace(need, input=need.input * waiting))[0] / waiting

    def fits(self, need: Need) -> bool:
        if self.counts_tokens:
            return self.room(need)[0] >= need.output
        return self.budget.calls is None or self.spent.calls + self.calls + 1 <= self.budget.calls

    def hold(self, need: Need, sign: int) -> None:
        self.calls += sign
        if self.counts_tokens:
            self.tokens += sign * (need.input + need.output)
            self.cost = self.cost + sign * need.cost if self.calls else 0.0

    def charge(self, held: Need, usage: Usage, *, lost: bool) -> None:
        """Replace a reservation with what was spent, on a reply or on an attempt that was `lost`."""
        self.hold(held, -1)
        if not (lost and self.forgiving):
            if self.counts_tokens:
                self.spent.add(usage)
            else:
                self.spent.calls += usage.calls
        if self._released:
            self._released.set()

    def add_branches(self, count: int) -> None:
        self.branches += count

    async def wait_for_room(self, need: Callable[[], Need]) -> None:
        """Wait in turn until a call fits, or no other is in flight."""
        async with self._queue:
            while self.calls and not self.fits(need()):
                self._released = asyncio.Event()
                await self._released.wait()

    def require_price(self, name: str, price: Any) -> None:
        if self.budget.cost is None:
            return
        if price is None:
            raise InputError(
                f"the budget caps cost, but model {name!r} has no known price; give it one with "
                "Model(..., price=Price(input=, output=)), or cap tokens instead"
            )
        if self.spent.unpriced:
            raise InputError(
                "the budget caps cost, but earlier calls of this run had no known price; limit tokens instead"
            )
        if Need(1000, 1000, price).cost:  # a free model can be used with any currency
            self.currency = self.currency or self.spent.currency or price.currency
            if others := {price.currency, *self.spent.costs} - {self.currency}:
                raise InputError(
                    f"the budget is in {self.currency}, but with model {name!r} the run would also spend "
                    f"{', '.join(sorted(others))}; currencies are never mixed, so price all models in one currency"
                )

    def exhausted(self, limit: str, input_tokens: int) -> Cancellation:
        budget, spent = self.budget, self.spent
        if budget.is_default:
            reason = f"stopped at the default limit of {budget.calls:,} model calls; pass Budget(calls=...) to raise it"
            return Cancellation(ReasonCode.DEFAULT_CALL_LIMIT, f"budget: {reason}", limit)
        another = f"another call, whose prompt may take {input_tokens:,} tokens"
        if limit == "cost":
            used = sum(spent.costs.values())
            reason = f"cost is {used:.6g} of {budget.cost:g} {self.currency}, too much for {another}"
        elif limit == "tokens":
            reason = f"{spent.tokens:,} of {budget.tokens:,} tokens are used, too many for {another}"
        else:
            reason = "stopped at the limit of 1 call" if budget.calls == 1 else f"all {budget.calls:,} calls are used"
        return Cancellation(self._code, f"budget: {reason}{self._whose}", limit)

    def cut_short(self, limit: str) -> Cancellation:
        budget = self.budget
        amount = f"{budget.tokens:,} tokens" if limit == "tokens" else f"cost {budget.cost:g} {self.currency}"
        return Cancellation(self._code, f"budget: {amount} ran out in the middle of a reply{self._whose}", limit)
