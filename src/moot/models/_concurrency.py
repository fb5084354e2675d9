"""Finds a service's knee from its latency: the load above which more calls at once only make each call slower."""

import math

import msgspec

FIRST_WINDOW = 64
#: With fewer calls in flight than this, and none waiting, moot does not blame a slow reply on its own load.
CROWD = 16
#: How often our own event loop's lateness is measured. Replies quicker than this cannot be told apart.
TICK = 0.02
#: The window, which is the limit on calls in flight, is kept at this many times the knee so that the service is never
#: idle.
HEADROOM = 1.3
#: Ratios of latency: below `SAME` it is unchanged, past `QUICKER` it has fallen, and past `SLOWER` it has risen.
SAME, QUICKER, SLOWER = 1.15, 1.2, 1.3


class _Round(msgspec.Struct):
    """Sums over the replies that were asked for at one window."""

    replies: int = 0
    seconds: float = 0
    late: float = 0
    read: int = 0
    wrote: int = 0
    seconds_squared: float = 0
    wrote_squared: int = 0
    peak: int = 0
    queued: bool = False

    def slowdown(self, other: "_Round") -> float:
        """Return how many times slower this round was than `other`, allowing for longer texts and event loop lag."""
        longer = max(self.replies / other.replies, self.read / (other.read or 1), self.wrote / (other.wrote or 1))
        # Some event loop lag overlaps the wait for the service, so only part of the other round's lag is subtracted.
        theirs = max(other.seconds - 0.8 * other.late, TICK * other.replies)
        return max(self.seconds - self.late, 1e-9) / theirs / longer

    def chance(self) -> float:
        """Return how many times slower another round could be by chance.

        The estimate comes from the variation in latency that the lengths of the replies do not explain.
        """
        of_seconds = self.seconds_squared / (self.seconds**2 or 1)
        of_lengths = self.wrote_squared / self.wrote**2 if self.wrote else 1 / self.replies
        standard_error = math.sqrt(max(0, of_seconds - of_lengths))  # as a share of the mean
        return 1 + 2.5 * standard_error


class AdaptiveConcurrency:
    """Keeps the window (the limit on calls in flight) a little above the knee.

    A slowdown may have other causes than load. So the class tests it by sending fewer calls, for as long as that makes
    replies quicker.
    """

    def __init__(self) -> None:
        self.window: float = FIRST_WINDOW
        self.changes = 0
        self._round = _Round()
        self.unloaded: _Round | None = None
        #: The rounds of the current test, starting with the slow round that began the test. Empty if there is no test.
        self._test: list[_Round] = []
        #: Where the last test put the knee; 0 if there is no sign of one.
        self._knee = 0.0

    def add(self, seconds: float, late: float, read: int, wrote: int, flying: int, queued: bool) -> None:
        this = self._round
        this.replies += 1
        this.seconds += seconds
        this.seconds_squared += seconds * seconds
        if late:
            this.late += min(late, seconds)
        this.read += read
        this.wrote += wrote
        this.wrote_squared += wrote * wrote
        if flying > this.peak:
            this.peak = flying
        this.queued = this.queued or queued
        if self.unloaded and (this.replies < CROWD or this.replies < 0.75 * this.peak):
            return
        self._round = _Round()
        if self.unloaded and (this.queued or this.peak >= CROWD):
            this.peak = min(this.peak, int(self.window))
            step = self._go_on_testing if self._test else self._watch
            self.window = max(2, step(this, self.unloaded))
            self.changes += 1
        else:
            self.unloaded, self._test = this, []

    def _watch(self, this: _Round, unloaded: _Round) -> float:
        """The next window: a smaller one that begins a test, or else a larger one."""
        load, measured = this.peak, this.slowdown(unloaded)
        slowdown = measured / unloaded.chance()
        if slowdown > (1.7 if self._knee else 1.5):
            self._test = [this]
            return 0.7 * load / min(slowdown, 8)
        # If the load is over twice the knee with no slowdown, the knee was false. The service was only slow for a
        # while, and happened to recover during the test.
        outgrown = 0 < 2 * self._knee < load and measured < SAME
        if outgrown:
            self._knee = 0
        stale = outgrown or unloaded.slowdown(this) > QUICKER
        if stale or (measured < 1 and not self._knee):
            self.unloaded = this
        if self._knee:
            growth = max(1.01, HEADROOM / max(slowdown, 1))
        elif not stale and measured < SAME and load >= 1.8 * unloaded.peak:
            growth = 8  # a large step is safe enough once the load has doubled with no slowdown
        else:
            growth = 2
        return max(self.window, load * growth)

    def _go_on_testing(self, this: _Round, unloaded: _Round) -> float:
        """The next window: half of this one, or the one that the test has found."""
        first, before = self._test[0], self._test[-1]
        load, slowdown = this.peak, this.slowdown(unloaded)
        gain = before.slowdown(this) / this.chance()
        as_known = self._knee and 1 / SAME < slowdown < SAME and load != unloaded.peak
        throughput_kept = gain > max(QUICKER, 0.65 * before.peak / load)
        still_slow = slowdown > SLOWER and (gain > QUICKER or load > unloaded.peak >= CROWD)
        knee = before.peak / max(gain, 1)  # by Little's law
        if gain > QUICKER or self._knee:
            self._knee = knee
        if still_slow or (throughput_kept and not as_known):
            self._test.append(this)
            return load / 2
        self.unloaded, self._test = this, []
        # The service is slower even with few calls, so its speed changed for other reasons than load. Such a change may
        # explain the gain too.
        if self._knee and slowdown > SLOWER * this.chance():
            self._knee = 0
            return first.peak / 2
        return HEADROOM * knee
