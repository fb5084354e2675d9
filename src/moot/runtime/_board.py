"""The current values of a run's shared state."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import msgspec

from moot.journal._entries import NONE, End
from moot.journal._log import Log

WRITES = ("set", "update")


class Versioned(msgspec.Struct):
    """A shared value. The first version is 1; a member's result, which nobody wrote, has version 0."""

    key: str
    value: Any
    version: int
    writer: str
    time: float


class Board:
    """A run's current values, each with the step that wrote it and the journal's length at that time."""

    def __init__(self, log: Log, inside: int = NONE, inherited: Mapping[str, Any] | None = None) -> None:
        """Load the values that earlier turns left, and then the recorded writes.

        With `inside`, only the writes inside that step are loaded.
        """
        self.values: dict[str, tuple[Versioned, int, int]] = {
            key: (msgspec.convert(fields, Versioned), NONE, 0) for key, fields in (inherited or {}).items()
        }
        self.results: dict[str, Versioned] = {}
        for number, end in enumerate(log.entries[inside + 1 :], inside + 1):
            if isinstance(end, End) and end.status == "done":
                start = log.start(end.step)
                if (
                    start.kind == "state"
                    and start.name in WRITES
                    and (inside == NONE or inside in log.lineage(end.step))
                ):
                    written = msgspec.convert(log.get(end.output)[1], Versioned)
                    self.write(written, end.step, number)

    @cached_property
    def changing(self) -> dict[str, asyncio.Lock]:
        """A lock for each key. Slow changes, such as those that another worker makes, take turns with it."""
        return defaultdict(asyncio.Lock)

    def read(self, key: str) -> Versioned | None:
        return self.values[key][0] if key in self.values else self.results.get(key)

    def write(self, value: Versioned, step: int, position: int) -> None:
        if value.version >= self.version(value.key):
            self.values[value.key] = value, step, position

    def version(self, key: str) -> int:
        return self.values[key][0].version if key in self.values else 0

    def add_result(self, member: str, output: Any, when: float) -> None:
        self.results[member] = Versioned(member, output, 0, member, when)


def written_state(log: Log, since: int = 0) -> dict[str, Any]:
    """The values that a run has written, from one of its entries on, as JSON data."""
    written = Board(log).values.items()
    return {key: msgspec.to_builtins(value) for key, (value, _, position) in written if position >= since}
