"""The order of a team's members, as links that are read from the pattern's diagram."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from moot import Member


def links_in(team: Member) -> list[tuple[str, str]]:
    """Return a pair of names for each link from one of the team's members to another."""
    if team.kind != "team" or not team.members:
        return []
    team.draw(chart := _Links())
    names = {member.name for member in team.members}
    return [pair for pair in dict.fromkeys(chart.pairs()) if names.issuperset(pair)]


class _Links:
    """A `Chart` that keeps the arrows from one member to another, also those that pass through one box."""

    def __init__(self) -> None:
        self._ids = map(str, count())
        self._names: dict[str, str] = {}
        self._targets: dict[str, list[str]] = defaultdict(list)

    def pairs(self) -> Iterator[tuple[str, str]]:
        for id, name in self._names.items():
            for target in self._targets[id]:
                reached = [target] if target in self._names else self._targets[target]
                yield from ((name, self._names[each]) for each in reached if each in self._names)

    def box(self, shape: str, *lines: str) -> str:
        return next(self._ids)

    def member(self, member: Any, place: str = "", *notes: str) -> str:
        self._names[id := next(self._ids)] = place or member.name
        return id

    def link(self, source: str, target: str, label: str = "", *, dotted: bool = False) -> str:
        self._targets[source].append(target)
        return target

    def fan(self, source: str, members: Iterable[Any], target: str) -> str:
        for member in members:
            self.link(self.link(source, self.member(member)), target)
        return target

    def end(self, source: str, label: str = "", ending: str = "done") -> None:
        """Ignore the arrow, since an ending is not a member."""

    def until(self, source: str, condition: Any, limit: str, again: str, done: str) -> None:
        """Ignore the loop, since it does not change who follows whom within a round."""
