"""Detects stalls: a team or an agent that keeps repeating itself."""

from collections.abc import Hashable, Sequence

#: The default number of repeats in a row that counts as a stall.
REPEATS = 3
LOOP_CHARACTERS = 64


class Stall:
    """Detects that a team is repeating itself.

    It counts the moves in a row that are empty or were made before, so it finds a cycle of any length. `limit` such
    moves are a stall. None turns the detection off.
    """

    def __init__(self, limit: int | None = REPEATS) -> None:
        self.limit = limit
        self._seen: set[Hashable] = set()
        self._repeats = 0

    def after(self, who: str, move: str) -> bool:
        """Record that `who` made `move`, and return whether the team has now stalled."""
        key = who, move.strip().casefold()
        self._repeats = self._repeats + 1 if key in self._seen or not key[1] else 0
        self._seen.add(key)
        return self.limit is not None and self._repeats >= self.limit


class CallStall:
    """Counts an agent's tool calls that were made again with nothing changed in between.

    Something has changed when a call is new, or gives a result that it has not given before.
    """

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._outcomes: set[int] = set()
        self._since_change: set[str] = set()
        self._repeats = 0

    def would_stall(self, calls: str) -> bool:
        return self._limit is not None and calls in self._since_change and self._repeats + 1 >= self._limit

    @property
    def is_near(self) -> bool:
        """Whether the latest calls were a repeat, and one more would be a stall."""
        return self._limit is not None and 0 < self._repeats == self._limit - 1

    def note(self, calls: str, results: Sequence[str]) -> None:
        if (outcome := hash((calls, *results))) not in self._outcomes:
            self._outcomes.add(outcome)
            self._since_change.clear()
        self._repeats = self._repeats + 1 if calls in self._since_change else 0
        self._since_change.add(calls)


def ends_in_a_loop(text: str) -> bool:
    """Whether a reply's last words have come several times before, as when a weak model cannot stop."""
    tail = text[-LOOP_CHARACTERS:]
    if tail and not any(map(str.isalnum, tail)):  # a long run of spaces or punctuation
        return text.endswith(tail * (REPEATS + 1))
    is_varied = len({*tail}) > (LOOP_CHARACTERS // 8 if tail.isascii() else 1)  # a Chinese word has two characters
    return is_varied and text.count(tail) > REPEATS
