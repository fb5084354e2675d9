"""What a run spends, what that costs, and what it may spend."""

import math
from typing import Any

import msgspec

from moot.core._errors import InputError


class Usage(msgspec.Struct, array_like=True, gc=False):
    """The calls, tokens and cost of a run or a member, added up over its model calls."""

    #: The number of model requests, including those that failed and were retried.
    calls: int = 0
    #: The tokens that were sent to models.
    input_tokens: int = 0
    #: The tokens that models wrote.
    output_tokens: int = 0
    #: The part of `input_tokens` that came from the service's prefix cache.
    cached_tokens: int = 0
    #: The number of calls that used tokens at an unknown price.
    unpriced: int = 0
    #: Known costs, by currency.
    costs: dict[str, float] = msgspec.field(default_factory=dict)
    #: The number of retries.
    retries: int = 0
    #: The number of calls whose tokens moot estimated, because the service reported none.
    estimated: int = 0
    #: Replies taken from the response cache or an earlier run, at no cost. They are not in `calls`.
    reused: int = 0

    @property
    def tokens(self) -> int:
        """The input tokens plus the output tokens."""
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> float | None:
        """The total cost in `currency`. None if any price is unknown, or if there are several currencies."""
        return None if self.unpriced or len(self.costs) > 1 else sum(self.costs.values(), 0.0)

    @property
    def currency(self) -> str | None:
        """The currency of `cost`. None if no cost is known, or if there are several currencies."""
        return next(iter(self.costs)) if len(self.costs) == 1 else None

    def add(self, other: "Usage") -> None:
        """Add `other` to this usage, in place."""
        self.calls += other.calls
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.cached_tokens += other.cached_tokens
        self.unpriced += other.unpriced
        self.retries += other.retries
        self.estimated += other.estimated
        self.reused += other.reused
        for currency, cost in other.costs.items():
            self.costs[currency] = self.costs.get(currency, 0.0) + cost

    def __neg__(self) -> "Usage":
        """Return the negative calls, tokens and costs. Adding them to a budget takes this usage back out."""
        costs = {currency: -cost for currency, cost in self.costs.items()}
        return Usage(-self.calls, -self.input_tokens, -self.output_tokens, costs=costs)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON data, with `cost` and `currency`."""
        return {**msgspec.structs.asdict(self), "cost": self.cost, "currency": self.currency}


def _amounts(owner: object, *names: str) -> None:
    for name in names:
        value = getattr(owner, name)
        if value is not None and (type(value) not in (int, float) or not 0 <= value < math.inf):
            raise InputError(f"{type(owner).__name__}({name}=) must be a number of at least 0, not {value!r}")


class Price(msgspec.Struct, frozen=True):
    """A model's price per million tokens.

    `input` is the price of input tokens. `output` is the price of output tokens. `cached` is the price of input tokens
    from the service's prefix cache, which otherwise cost the same as other input. `currency` is a code such as "USD" or
    "CNY".
    """

    input: float
    output: float
    currency: str = "USD"
    cached: float | None = None

    def __post_init__(self) -> None:
        _amounts(self, "input", "output", "cached")

    def cost(self, usage: Usage) -> float:
        """Return what the tokens in `usage` cost at this price."""
        saved = 0.0 if self.cached is None else usage.cached_tokens * (self.input - self.cached)
        return (usage.input_tokens * self.input + usage.output_tokens * self.output - saved) / 1e6


class Budget(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The most that a run, or one member, may spend.

    A budget counts nested members and retries, and keeps counting across resumes. When it runs out, the run or member
    ends as "stopped". A budget with no values sets no limit at all.

    `tokens` limits the input and output tokens together. `calls` limits the model calls. `seconds` limits the working
    time, which does not include waiting for a person. `cost` limits the money, and needs a price for every model.
    `currency` is the currency of that limit, and defaults to that of the first model called.

    `is_default` makes the budget apply only if the run has no budget, in place of the default limit above it.
    """

    tokens: int | None = None
    cost: float | None = None
    calls: int | None = None
    seconds: float | None = None
    currency: str | None = None
    is_default: bool = False

    def __post_init__(self) -> None:
        _amounts(self, "tokens", "cost", "calls", "seconds")


#: The budget of a run that is given none: 1,000 model calls.
DEFAULT_CALL_LIMIT = Budget(calls=1000, is_default=True)
