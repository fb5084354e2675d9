"""The parts of a run that was spread over workers, and how their entries are merged into the run's own record.

A part is a run whose record begins as a copy of the whole run's, up to its `spread` note. So the entries before that
note have the same numbers in both. Each later entry gets a new number when it is merged.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self, cast

import msgspec
from msgspec.structs import replace

from moot.core._data import digest, encode
from moot.core._usage import Budget
from moot.journal._archive import key_of
from moot.journal._entries import MEMBERS, MIDDLEWARE, NONE, End, Entry, Link, Note, Start, Value, is_model_call
from moot.journal._letters import STEERED
from moot.journal._log import Log

Renumber = Callable[[int], int]
#: A placeholder for an entry that is not merged. It keeps the new numbers of the other entries easy to compute again.
_LEFT_OUT = Value(b"null")


class Spread(msgspec.Struct, frozen=True):
    """A `spread` note: the items that a member has not begun are divided among parts."""

    run_id: str
    session: str | None
    parts: int
    #: How many items the member has in all.
    items: int
    #: The budget of the member in each part.
    share: Budget
    #: The time at which the run's budgets run out of seconds, in milliseconds since the run began.
    deadline: int | None
    #: The member's step, and the number of the note.
    step: int = NONE
    number: int = NONE

    @classmethod
    def latest(cls, log: Log) -> Self | None:
        for number in range(len(log.entries) - 1, -1, -1):
            if type(note := log.entries[number]) is Note and note.kind == "spread":
                return replace(msgspec.convert(note.data, cls), step=note.step, number=number)
        return None

    @property
    def ids(self) -> list[str]:
        return [f"part-{digest(self.run_id.encode())}-{self.number}-{part + 1}" for part in range(self.parts)]

    def is_item(self, start: Start) -> bool:
        return start.parent == self.step and start.kind in MEMBERS and "item" in (start.facts or ())


def state_archive(run_id: str) -> int:
    """Return the id of the archive in which the parts of a run claim the versions of its shared values."""
    return key_of(digest(f"state {run_id}".encode()))


class Merger:
    """Copies one part's entries into the whole run's record, as they come."""

    def __init__(self, whole: Log, spread: Spread, index: int, part: Log) -> None:
        self.whole, self.part, self._spread, self._index = whole, part, spread, index
        self._shared = spread.number + 1
        #: For each of the part's own entries that has been merged, its number in the whole run.
        self._numbers: list[int] = []
        for number, note in enumerate(whole.entries[self._shared :], self._shared):
            if type(note) is Note and note.kind == "merged" and note.data and note.data["part"] == index:
                self._numbers += range(number + 1, number + 1 + note.data["count"])

    def merge(self) -> None:
        """Add the part's new entries to the whole run. One call appends them, so no commit has only some of them."""
        first = self._shared + len(self._numbers)
        if not (new := self.part.entries[first:]):
            return
        # A few values contain entry numbers. Each is rewritten with the new numbers, before the entries that use it.
        holders = [number for number, entry in enumerate(new, first) if self._holds_numbers(entry)]
        ahead = {holder: number for number, holder in enumerate(holders, len(self.whole.entries))}
        begin = len(self.whole.entries) + len(ahead) + 1
        self._numbers += range(begin, begin + len(new))
        self.whole.entries += [
            *(self._rewritten(cast(End, self.part.entries[holder])) for holder in holders),
            Note(self._spread.step, self.whole.now(), "merged", {"part": self._index, "count": len(new)}),
            *(self._moved(number, entry, ahead.get(number)) for number, entry in enumerate(new, first)),
        ]

    def number_in_part(self, number: int) -> int | None:
        return self._shared + self._numbers.index(number) if number in self._numbers else None

    def _number(self, number: int) -> int:
        return number if number < self._shared else self._numbers[number - self._shared]

    def _is_own(self, step: int) -> bool:
        """Return whether a step is inside one of the part's items. The whole run records all other steps itself."""
        while step >= self._shared:
            if self._spread.is_item(start := self.part.start(step)):
                return True
            step = start.parent
        return False

    def _moved(self, number: int, entry: Entry, value: int | None) -> Entry:
        new = self._number
        if isinstance(entry, Link):
            parts = tuple((sender, new(text)) for sender, text in entry.parts)
            return replace(entry, before=new(entry.before), parts=parts, extra=new(entry.extra))
        if not isinstance(entry, Start | End | Note):
            return entry
        if not self._is_own(number if isinstance(entry, Start) else entry.step):
            return _LEFT_OUT
        if isinstance(entry, Start):
            return replace(entry, parent=new(entry.parent), input=_input(entry, new))
        if isinstance(entry, Note):
            return replace(entry, step=new(entry.step), data=self._data(entry))
        start = self.part.start(entry.step)
        if start.kind == "question" and entry.status == "suspended":  # it stays open, for the whole run to answer
            return _LEFT_OUT
        return replace(entry, step=new(entry.step), output=_output(start, entry, new) if value is None else value)

    def _data(self, note: Note) -> dict[str, Any] | None:
        if note.kind == "given" and note.data:
            return {"task": _messages(note.data["task"], self._number)}
        if note.kind == "heard" and note.data:
            return note.data | {"messages": [*map(self._steering_note, note.data["messages"])]}
        return note.data

    def _steering_note(self, number: int) -> int:
        """Convert the number of a steering note in the part to the number of the same note in the whole run.

        That note exists, because the whole run records each steering message before it passes the message on.
        """
        letter = (cast(Note, self.part.entries[number]).data or {})["id"]
        return next(
            found
            for found, note in enumerate(self.whole.entries)
            if type(note) is Note and note.kind == STEERED and (note.data or {})["id"] == letter
        )

    def _holds_numbers(self, entry: Entry) -> bool:
        if not (type(entry) is End and entry.status == "done"):
            return False
        start = self.part.start(entry.step)
        return start.kind in ("state", "question") or (start.kind == "check" and start.input == NONE)

    def _rewritten(self, end: End) -> Value:
        kind, value = self.part.start(end.step).kind, self.part.get(end.output)
        if kind == "state":
            return Value(encode([self._number(end.step), value[1]]))
        if kind == "question":
            return Value(encode(value | {"step": self._number(end.step)}))
        return Value(encode([*map(self._number, value)]))  # what a guardrail gave in place of a text


def _input(start: Start, new: Renumber) -> Any:
    if start.kind in MEMBERS:
        return _messages(start.input, new)
    return _at((0, 1, 3), start.input, new) if is_model_call(start) else new(start.input)


def _output(start: Start, end: End, new: Renumber) -> Any:
    if end.output is None:
        return None
    if start.kind in MEMBERS:
        return _messages(end.output, new)
    if is_model_call(start):
        return _at((0, 2, 4), end.output, new)
    return [*map(new, end.output)] if start.kind in ("tool", MIDDLEWARE) else new(end.output)


def _messages(packed: Sequence[Any], new: Renumber) -> list[Any]:
    return [_at((1, 3), message, new) for message in packed]


def _at(places: tuple[int, ...], fields: Sequence[Any], new: Renumber) -> list[Any]:
    return [new(field) if place in places else field for place, field in enumerate(fields)]
