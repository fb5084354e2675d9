"""The caps on a reply's length that a service takes, as learned from its refusals.

Under a budget, moot sends all that the budget can afford as the cap. That is often more than a model can write, and
each service has its own limits for each model, so they are learned and not listed.
"""

import re
import sys
from typing import Any, NamedTuple

from moot.core._errors import ModelError
from moot.core._tokens import estimate_input
from moot.core.requests import Request
from moot.models._failures import _BILLING, _MODERATION

#: Every service takes a cap of this size, so a refusal of a smaller one has another cause.
SAFE_CAP = 1024
_NUMBER = r"\D{0,3}?([1-9]\d{2,8})"
_CEILING = rf"(?:\[\d+, ?|at most|\d >|<=|than(?: or equal to)?|maximum(?: value)?(?: of| is)?|and|超过){_NUMBER}"
_WINDOW = rf"(?:context (?:length|size|window)|model length|token limit|Limit)(?: is(?: only)?| of)?{_NUMBER}"
#: TGI's limit on the input and the cap together.
_SUM = rf"tokens \+ `?max_new_tokens`? must be <={_NUMBER}"
#: OpenRouter refuses a cap that the account's credit could not pay for.
_AFFORDABLE = r"can only afford ([1-9]\d*)"
#: The caps to try in turn after a refusal that names no cause.
_TRIAL_CAPS = (32768, 16384, 8192, 4096, SAFE_CAP)
_MOST_REMEMBERED = 1000
_THINKING_FLOOR = rf"greater than.{{0,3}}thinking_budget{_NUMBER}"


class _Trial(NamedTuple):
    """A lower cap for one request, and the refusal that first led to it."""

    cap: int
    refusal: ModelError


class CapLimits:
    """What one model's service has refused."""

    def __init__(self) -> None:
        self._ceilings: dict[str, int] = {}
        self._window = 0
        #: The requests that did not fit in the window together with their cap, when the service did not state its
        #: window. The key is the digest of the request's last turn.
        self._crowded: dict[str, None] = {}
        #: The lower caps being tried, by the digest of the request's last turn. A cap applies to other requests only
        #: after it has succeeded.
        self._trials: dict[str, _Trial] = {}
        self._proven = sys.maxsize
        #: The tokens of reasoning that each `reasoning_effort` stands for, where a cap must be above them.
        self.efforts: dict[str, int] = {}

    def ceiling(self, field: str) -> int:
        return self._ceilings.get(field, sys.maxsize)

    def limit_for(self, request: Request) -> int | None:
        """Return the request's cap, lowered to fit the window, or None if the window will end the reply first."""
        if not request.max_tokens or request.last.digest in self._crowded:
            return None
        trial = self._trials.get(request.last.digest)
        limit = min(request.max_tokens, trial.cap if trial else self._proven)
        if not self._window:
            return limit
        return min(limit, max(self._window - estimate_input(request), self._window // 16))

    def learn(self, request: Request, chosen: dict[str, int], sent: dict[str, Any], error: ModelError) -> bool:
        """Return whether the error is about a cap that moot has `chosen`. If so, the next request avoids the error."""
        complaint, effort = error.cause, sent.get("reasoning_effort")
        if isinstance(effort, str) and chosen and (floor := re.search(_THINKING_FLOOR, complaint)):
            self.efforts[effort] = int(floor[1])
            return True
        high = {field: cap for field, cap in chosen.items() if cap > SAFE_CAP}
        if error.kind == "overflow":
            return bool(high and request.max_tokens) and self._learn_window(request, max(high.values()), error)
        if high and (stated_sum := re.search(_SUM, complaint)):
            self._window = int(stated_sum[1])
            return (self.limit_for(request) or sys.maxsize) < max(high.values())
        for field, cap in high.items():
            name = "thinking.budget" if field == "thinking_budget" else r"max.?(?:\w+.)?tokens"
            if named := re.search(f"(?i){name}(.{{0,160}})", complaint):
                stated = [int(number) for number in re.findall(_CEILING, named[1]) if int(number) < cap]
                if stated or re.search(r"(?i)too (large|high|big)|exceed|range|范围|非法", complaint):
                    # Most limits are powers of two, so try the next lower power if the service states no limit.
                    self._ceilings[field] = max(stated, default=1 << (cap - 1).bit_length() - 1)
                    return True
        return False

    def try_lower(self, request: Request, chosen: dict[str, int], error: ModelError) -> bool:
        """After a refusal that nothing else explains, whether a lower cap is left to try.

        If none is left, the cap was not the cause, and `error` is made to report the first refusal.
        """
        if not (request.max_tokens and chosen):
            return False
        sent, trial = max(chosen.values()), self._trials.pop(request.last.digest, None)
        if affordable := re.search(_AFFORDABLE, error.cause):
            caps: tuple[int, ...] = (int(affordable[1]),)
        elif error.status == 402 or re.search(f"(?i){_BILLING}|{_MODERATION}", error.cause):
            return False
        else:
            caps = _TRIAL_CAPS
        first = trial.refusal if trial else error
        if lower := next((cap for cap in caps if cap < sent), None):
            if len(self._trials) > _MOST_REMEMBERED:
                self._trials.clear()
            self._trials[request.last.digest] = _Trial(lower, first)
            return True
        error.cause, error.status = first.cause, first.status
        return False

    def accepted(self, request: Request) -> None:
        """Keep a trial cap that succeeded, unless low credit was the reason for it, since the user can add credit."""
        if (trial := self._trials.pop(request.last.digest, None)) and not re.search(_AFFORDABLE, trial.refusal.cause):
            self._proven = trial.cap

    def _learn_window(self, request: Request, cap: int, error: ModelError) -> bool:
        if stated := re.search(_WINDOW, error.cause):
            self._window = int(stated[1])
            return (self.limit_for(request) or cap) < cap and estimate_input(request) // 2 < self._window
        if error.status != 400:  # a limit on tokens a minute, which says nothing of how long a reply can get
            return False
        if len(self._crowded) > _MOST_REMEMBERED:
            self._crowded.clear()
        self._crowded[request.last.digest] = None
        return True
