"""The results of the members that one member has run."""

from collections import deque
from functools import partial, reduce
from typing import Any, Literal

from moot.core._conversations import MOST_MERGED, Conversation, merged
from moot.core._results import Result
from moot.journal._entries import NONE


class Children:
    __slots__ = ("_remembered", "_results", "_skipped", "_unnoticed", "latest")

    def __init__(self) -> None:
        #: The results, in the order that the members started. A helper, or a member that is still running, has None.
        self._results: list[Result[Any] | None] = []
        self._skipped: list[Result[Any]] = []
        #: By position: the failed results that nobody has asked for. False marks a result that was asked for.
        self._unnoticed: dict[int, Result[Any] | Literal[False]] = {}
        #: By name: the conversation that a child's runs went on from, and those that they ended with.
        self._remembered: dict[str, tuple[Conversation | None, deque[Conversation]]] = {}
        #: The step of the child that started last.
        self.latest = NONE

    def start(self, step: int) -> int:
        """Register a child that starts, and return its position."""
        self.latest = step
        self._results.append(None)
        return len(self._results) - 1

    def end(self, position: int, result: Result[Any], *, helper: bool) -> None:
        self._results[position] = None if helper else result
        if result.status == "failed":
            self._unnoticed.setdefault(position, result)

    def remember(self, began_with: Conversation | None, ended_with: Conversation) -> None:
        """Keep a child's conversation for the next turn, beside those from the child's other runs in this turn."""
        self._remembered.setdefault(ended_with.name, (began_with, deque(maxlen=MOST_MERGED)))[1].append(ended_with)

    def continue_run(self, began_with: Conversation, ended_with: Conversation) -> None:
        """Replace the conversation of a child's earlier run, which the child has continued with `after=`."""
        _, runs = self._remembered.get(ended_with.name, (None, deque()))
        for position in [position for position, earlier in enumerate(runs) if earlier is began_with]:
            runs[position] = ended_with

    def remember_sample(self, conversation: Conversation) -> None:
        self._remembered[conversation.name] = None, deque([conversation], 1)

    def is_sampled(self, name: str) -> bool:
        return name in self._remembered and self._remembered[name][1].maxlen == 1

    def conversations(self) -> dict[str, Conversation]:
        return {name: reduce(partial(merged, start), runs) for name, (start, runs) in self._remembered.items() if runs}

    def skip(self, result: Result[Any]) -> None:
        self._skipped.append(result)

    def notice(self, position: int) -> None:
        """Note that the member has asked for this child's result, so the member itself must handle a failure."""
        self._unnoticed[position] = False

    def raise_unnoticed_failure(self) -> None:
        failures = {position: result for position, result in self._unnoticed.items() if result}
        if failures:
            failures[min(failures)].finished()

    def ended(self) -> list[Result[Any]]:
        return [*filter(None, self._results), *self._skipped]
