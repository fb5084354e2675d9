"""Divides one budget among the runs in progress. Each run stays within its share, so the total stays in budget."""

from typing import NamedTuple

from moot import Budget, InputError, Usage

#: A reply that is cut short by its share of the budget is wasted money. So a share has room for `HEADROOM` times the
#: usage of the average row, and for at least `LEAST_TOKENS` tokens.
HEADROOM, LEAST_TOKENS = 4, 4096
#: An amount for each limit of a budget, by the limit's name.
Amounts = dict[str, float]


class Share(NamedTuple):
    amounts: Amounts
    #: Whether the share is all that is left of the budget. If a row cannot finish on it, the budget is used up.
    is_all: bool


def _amounts(usage: Usage) -> Amounts:
    return {"calls": usage.calls, "tokens": usage.tokens, "cost": sum(usage.costs.values())}


class Allowance:
    def __init__(self, budget: Budget, spent: Usage, max_parallel: int) -> None:
        """`spent` is the job's usage, which the caller keeps up to date as rows end."""
        self._budget, self._spent, self._max_parallel = budget, spent, max_parallel
        self._limits = {name: limit for name in _amounts(spent) if (limit := getattr(budget, name)) is not None}
        #: By row number: the shares of the running rows, and the shares that turned out too small.
        self._held: dict[int, Amounts] = {}
        self._too_small: dict[int, Amounts] = {}
        self._rows, self._total, self._dearest = 0, _amounts(Usage()), _amounts(Usage())

    def take(self, row: int) -> Share | None:
        """Reserve a share for a row, or return None if the row must wait for another row to end.

        Under a budget, the first row runs alone, to show what a row costs.
        """
        if len(self._held) >= self._max_parallel:
            return None
        spent = _amounts(self._spent)
        free = {
            name: max(limit - spent[name] - sum(held[name] for held in self._held.values()), 0)
            for name, limit in self._limits.items()
        }
        needed = self._needed(row) if self._rows and free else {}
        fits = all(name in needed and needed[name] <= left for name, left in free.items())
        if self._held and not fits:
            return None
        places = self._max_parallel - len(self._held)
        amounts = {name: max(needed[name], left / places) for name, left in free.items()} if fits else free
        is_all = not self._held and amounts == free
        self._held[row] = amounts = {name: each if name == "cost" else int(each) for name, each in amounts.items()}
        return Share(amounts, is_all)

    def budget_for(self, share: Share, before: Usage) -> Budget | None:
        """The budget of a run that had spent `before` when it got this share."""
        if not share.amounts:
            return None
        currency = self._budget.currency or self._spent.currency
        if "cost" in share.amounts and (self._spent.unpriced or self._spent.costs.keys() - {currency}):
            raise InputError(
                "the budget caps cost, but earlier calls of this job had no known price, or were in another currency; "
                "cap tokens instead"
            )
        total = {name: _amounts(before)[name] + amount for name, amount in share.amounts.items()}
        calls, tokens = (int(total[name]) if name in total else None for name in ("calls", "tokens"))
        return Budget(calls=calls, tokens=tokens, cost=total.get("cost"), currency=currency)

    def give_back(self, row: int, *, too_small: bool) -> None:
        share = self._held.pop(row)
        self._too_small.pop(row, None)
        if too_small:
            self._too_small[row] = share

    def learn(self, usage: Usage) -> None:
        """Record the usage of one row, to estimate what later rows need."""
        self._rows += 1
        for name, amount in _amounts(usage).items():
            self._total[name] += amount
            self._dearest[name] = max(self._dearest[name], amount)

    def _needed(self, row: int) -> Amounts:
        rows = max(HEADROOM / self._rows, LEAST_TOKENS / self._total["tokens"] if self._total["tokens"] else 0)
        usual = {name: max(self._dearest[name], self._total[name] * rows) for name in ("tokens", "cost")}
        usual["tokens"] = max(usual["tokens"], LEAST_TOKENS)  # the rows so far may have called no model
        usual["calls"] = max(self._dearest["calls"], 1)  # a row that runs out of calls loses nothing
        if (before := self._too_small.get(row)) is None:
            return usual
        # A share of zero cannot be doubled. In that case the row waits until it can have all that is left.
        return {name: max(usual[name], 2 * amount) for name, amount in before.items() if amount}
