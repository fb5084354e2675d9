"""The `Chart` protocol, which patterns use to draw themselves for `moot diagram`."""

from collections.abc import Iterable
from typing import Any, Protocol


class Chart(Protocol):
    """The diagram that `Member.draw` draws on, for `moot diagram`. A method that adds a box returns the box's id."""

    def box(self, shape: str, *lines: str) -> str:
        """Add a box that is not a member, with these lines of text. `shape` is "mark" or "choice"."""

    def member(self, member: Any, place: str = "", *notes: str) -> str:
        """Add a member, with everything inside it. `place` is the name of the node or state that it fills."""

    def link(self, source: str, target: str, label: str = "", *, dotted: bool = False) -> str:
        """Add an arrow from `source` to `target`, and return `target`."""

    def end(self, source: str, label: str = "", ending: str = "done") -> None:
        """Add an arrow from `source` to an ending: "done" or "stopped"."""

    def fan(self, source: str, members: Iterable[Any], target: str) -> str:
        """Add members side by side, between the boxes `source` and `target`. Returns `target`."""

    def until(self, source: str, condition: Any, limit: str, again: str, done: str) -> None:
        """Add the arrows that leave a loop, and the arrow that repeats it."""
