"""Patterns of paths, written as in a .gitignore file."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import translate
from itertools import islice

MOST_ALTERNATIVES = 256
#: A pattern for one name in a path, or None for `**`, which matches any number of folders.
Segment = re.Pattern[str] | None


class Globs:
    """A set of path patterns. A pattern that matches a folder also matches everything in it.

    A pattern without a slash matches a name at any depth. `**` matches any number of folders, and `{a,b}` matches `a`
    or `b`.
    """

    def __init__(self, patterns: Iterable[str], *, any_case: bool = False) -> None:
        flags = re.IGNORECASE if any_case else re.NOFLAG
        self._patterns: list[list[Segment]] = []
        for given in patterns:
            for pattern in islice(_alternatives(given), MOST_ALTERNATIVES):
                names = [name for name in pattern.split("/") if name not in ("", ".")]
                if "/" not in pattern.rstrip("/"):
                    names.insert(0, "**")
                # A name such as [id] also matches itself.
                self._patterns.append(
                    [None if n == "**" else re.compile(rf"{re.escape(n)}\Z|{translate(n)}", flags) for n in names]
                )

    def cover(self, path: str) -> bool:
        return bool(self._patterns) and any(_covers(each, path.split("/")) for each in self._patterns)


def _covers(pattern: list[Segment], names: list[str]) -> bool:
    reached: Iterable[int] = [0]  # the possible numbers of names that the segments so far have matched
    for segment in pattern:
        if segment is None:
            reached = range(min(reached), len(names) + 1)
        elif not (reached := [count + 1 for count in reached if count < len(names) and segment.match(names[count])]):
            return False
    return True


def _alternatives(pattern: str) -> Iterator[str]:
    waiting = [pattern]
    while waiting:
        pattern = waiting.pop()
        if found := re.search(r"\{([^{},]*,[^{}]*)\}", pattern):
            waiting += [pattern[: found.start()] + each + pattern[found.end() :] for each in found[1].split(",")]
        else:
            yield pattern
