"""Learns from rate limit errors how many calls a service accepts at once, and when it will accept another."""

import math

from moot.core._errors import ModelError

#: A service that asks for a longer wait than this counts as unavailable.
LONGEST_RETRY_AFTER = 300.0


class Refusals:
    """One service's limit on calls at once (`held`), and the time until which calls must pause (`resume`)."""

    def __init__(self) -> None:
        self.held = math.inf
        self.resume = 0.0
        self._when, self._served, self._pause = math.inf, 0, 0.0
        #: How many more refusals may pass without lowering `held`. Some services refuse a few calls at any load, and
        #: lowering the limit for each of those would end at one call at a time.
        self._pardons = 4.0
        #: True if the service refused the only call in flight. The service was then down rather than full, so `held`
        #: rises quickly once calls succeed again.
        self._recovering = False

    def extra(self, now: float) -> float:
        """Return how many calls to try above `held`: one after 60 replies or 20 seconds, and then more ever faster."""
        return max(self._served / 60, (now - self._when) / 20) ** 3 if self.held < math.inf else 0

    def served(self) -> None:
        """Count a successful call."""
        self._served += 1
        if self._recovering:
            self.held += 2
        if self._pardons < 16:
            self._pardons += 0.1
        self._pause = 0

    def add(self, error: ModelError, others: int, probing: bool, now: float) -> None:
        """Count a failed call. `others` is the number of calls still in flight."""
        pause = error.retry_after
        if error.status in (429, 503, 529):
            self._when, self._served = now, 0
            if self._pardons >= 1 and not probing:
                self._pardons -= 1
            else:
                self.held, self._recovering = max(1, others), not others
                # Without a pause, all the waiting calls would use up their attempts in a moment.
                if pause is None and not others:
                    pause = self._pause = min(2 * self._pause or 0.05, 4)
        # A call gives up on a longer `Retry-After`. Other calls should then fail too, rather than hang in a pause.
        if pause and pause <= LONGEST_RETRY_AFTER:
            self.resume = max(self.resume, now + pause)
