"""One run's entries in memory, and how texts, messages and conversations are packed into them."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import msgspec
from msgspec.structs import astuple

from moot.core._data import decode, digest, encode
from moot.core._errors import InputError
from moot.core._messages import Message
from moot.core._reasons import ReasonCode
from moot.core.requests import CAP_FIELDS, Reply, Request, Setup, ToolCall, Turn
from moot.journal import _format_1 as format_1
from moot.journal._archive import SHORT_BYTES, Archive, key_of
from moot.journal._entries import MEMBERS, NONE, Archived, Entry, Link, Note, RunInfo, Start, Value

MAX_VALUE_BYTES = 64 * 1024 * 1024
#: The compact form that an entry holds. It is written as tuples, which the garbage collector need not visit, and read
#: back as lists.
Packed = Sequence[Any]


class Log:
    """One run's record in memory: its `info`, and an append-only list of `entries`. A `Store` saves and loads it.

    An entry's number is its index in the list. A step is identified by the number of the entry that starts it.
    """

    def __init__(self, info: RunInfo, entries: list[Entry] | None = None) -> None:
        self.info = info
        self._time: Callable[[], float] = time.time
        self.entries = entries or []
        #: How many entries the store holds.
        self.saved = len(self.entries)
        self._values = {entry.raw: n for n, entry in enumerate(self.entries) if isinstance(entry, Value)}
        self._turns: dict[str, int] = {}
        #: The earlier turns of the run's conversation, if the run continues one.
        self.archive: Archive | None = None
        self._archived: dict[int, int] = {}
        #: What the notes in the first `_read` entries say about each step's model, arguments and text.
        self._passed_to: dict[int, dict[str, Any]] = {}
        self._holding: set[int] = set()
        self._answering: dict[int, dict[str, Any]] = {}
        self._changed: dict[int, dict[str, Any]] = {}
        self._read = 0
        #: The text so far of each reply in flight, by step.
        self.pieces: dict[int, list[str]] = {}

    def use_clock(self, now: Callable[[], float]) -> None:
        """Take the time from the function `now` from here on."""
        self._time = now

    def now(self) -> int:
        """Return the milliseconds since the run started, which is how entries store times."""
        return int((self._time() - self.info.started) * 1000)

    def when(self, offset: int) -> float:
        """Convert an entry's time to seconds since the epoch."""
        return self.info.started + offset / 1000

    def add(self, entry: Entry) -> int:
        """Append an entry, and return its number."""
        self.entries.append(entry)
        return len(self.entries) - 1

    def put(self, value: Any = None, *, raw: bytes = b"") -> int:
        """Store a value, or its `raw` JSON, and return its number. Equal values are stored only once."""
        number = self._values.get(raw := raw or encode(value))
        if number is None:
            if len(raw) > MAX_VALUE_BYTES:
                raise InputError(f"a value of {len(raw):,} bytes cannot be recorded; the limit is {MAX_VALUE_BYTES:,}")
            number = self._values[raw] = len(self.entries)
            self.entries.append(Value(raw))
        return number

    def put_shared(self, value: Any) -> int:
        """Store a part of a conversation, like `put`. A value that the archive holds is not stored again."""
        raw = encode(value)
        if self.archive and len(raw) > SHORT_BYTES and raw not in self._values:
            return self.put_archived(key) if (key := key_of(digest(raw))) in self.archive.known else self.put(raw=raw)
        return self.put(raw=raw)

    def put_archived(self, key: int) -> int:
        """Store a reference to the archive's row `key`, and return its number."""
        if key not in self._archived:
            self._archived[key] = self.add(Archived(key))
        return self._archived[key]

    def get(self, number: int | None) -> Any:
        """Return the value that is stored under `number`, or None if there is no number."""
        if number is None or number == NONE:
            return None
        entry = self.entries[number]
        return (
            decode(entry.raw) if type(entry) is Value else cast(Archive, self.archive).value(cast(Archived, entry).key)
        )

    def use_archive(self, archive: Archive | None) -> None:
        """Set the archive that holds the earlier turns of the run's conversation."""
        self.archive = archive

    def pack(self, messages: Sequence[Message]) -> Packed:
        """Store the contents of messages, and return the compact form that an entry holds."""
        return tuple([self._pack_message(message) for message in messages])

    def _pack_message(self, message: Message) -> Packed:
        packed = message.sender, self.put(message.content)
        if message.metadata or message.file or message.to:
            return *packed, message.role, self.put(message.metadata), message.file, message.to
        return packed if message.role == "assistant" else (*packed, message.role, self.put(raw=b"{}"))

    def unpack(self, packed: Packed | None) -> list[Message]:
        """Return the messages that `pack` stored."""
        return [self._unpack_message(*each) for each in packed or ()]

    def _unpack_message(
        self, sender: str, content: int, role: str = "assistant", metadata: int = NONE, *more: str | None
    ) -> Message:
        if more:
            return Message(self.get(content), sender, role, self.get(metadata), file=more[0], to=more[1])
        return format_1.message(self.get(content), sender, role, self.get(metadata) or {})

    def put_turn(self, last: Turn) -> int:
        """Store the new turns of a conversation, and return the number of the last turn."""
        new = []
        turn: Turn | None = last
        while turn is not None and turn.digest not in self._turns:
            if self.archive and (key := key_of(turn.digest)) in self.archive.known:
                self._turns[turn.digest] = self.put_archived(key)
                break
            new.append(turn)
            turn = turn.before
        number = self._turns[turn.digest] if turn else NONE
        for turn in reversed(new):
            parts = [(sender, self.put_shared(text)) for sender, text in turn.parts]
            extra = self.put_shared(turn.extra) if turn.extra else NONE
            link = Link(number, turn.role, tuple(parts), tuple(turn.calls), turn.call_id, extra)
            number = self._turns[turn.digest] = len(self.entries)
            self.entries.append(link)
        return number

    def know_turn(self, turn: Turn, number: int) -> None:
        """Note that `turn` is already stored under `number`, so that it is not stored again."""
        self._turns[turn.digest] = number

    def turn(self, number: int) -> Turn:
        """Return the turn that is stored under `number`, linked to the turns before it."""
        links = []
        while number != NONE and isinstance(entry := self.entries[number], Link):
            links.append(entry)
            number = entry.before
        turn = None if number == NONE else cast(Archive, self.archive).turn(cast(Archived, self.entries[number]).key)
        for link in reversed(links):
            parts = [(sender, self.get(text)) for sender, text in link.parts]
            turn = Turn(turn, link.role, parts, link.calls, link.call_id, self.get(link.extra))
        return cast(Turn, turn)

    def request(self, step: int) -> Request:
        """Return the request of the model call `step`."""
        number, turn, *_ = self.start(step).input
        setup = self.get(number)
        if own := self.params_of(step):
            given = setup.get("params") or {}
            has_cap = not given.keys().isdisjoint(CAP_FIELDS)
            setup["params"] = {name: each for name, each in own.items() if not (has_cap and name in CAP_FIELDS)} | given
        return Request(msgspec.convert(setup, Setup), self.turn(turn))

    def pack_reply(self, reply: Reply) -> Packed:
        """Store the contents of a reply, and return the compact form that an entry holds."""
        text = self.put(reply.text)
        if not (reply.calls or reply.extra or reply.cut_off) and reply.offered is None:
            return (text,)
        packed = text, tuple(map(astuple, reply.calls)), self.put(reply.extra) if reply.extra else NONE, reply.cut_off
        return packed if reply.offered is None else (*packed, self.put(reply.offered))

    def reply(self, packed: Packed) -> Reply:
        """Return the reply that `pack_reply` stored."""
        if len(packed) == 1:
            return Reply(self.get(packed[0]))
        text, calls, extra, cut_off, *more = packed
        offered = self.get(more[0]) if more else None
        return Reply(self.get(text), tuple(ToolCall(*call) for call in calls), cut_off, self.get(extra), None, offered)

    def start(self, step: int) -> Start:
        """Return the entry that starts `step`."""
        return cast(Start, self.entries[step])

    def model_of(self, step: int) -> str:
        """Return the name of the last model that the call `step` went to, which is the model that answered."""
        self._read_notes()
        return cast(str, self._passed_to[step]["to"]) if step in self._passed_to else self.start(step).name

    def params_of(self, step: int) -> dict[str, Any]:
        """Return the recorded parameters of the model that answered the call `step`, with its `max_tokens`."""
        self._read_notes()
        if step in self._passed_to:
            return self._passed_to[step].get("params") or {}
        start = self.start(step)
        return (self.get(start.input[3] if start.input[3:] else None) or {}) | (start.facts or {})

    def arguments_of(self, step: int) -> Any:
        """Return the arguments of a tool call, with any changes that a person made before approving it."""
        self._read_notes()
        return self._changed.get(step) or self.get(self.start(step).input)

    def holder(self, step: int) -> int:
        """Return the outermost step, from `step` upward, that called `ctx.hold_text`. Returns -1 if there is none."""
        self._read_notes()
        return min(self._holding.intersection(self.lineage(step)), default=NONE) if self._holding else NONE

    def answering(self, agent: int) -> dict[str, Any] | None:
        """Return the note that says what is safe to stream, if the step `agent` is writing the run's answer."""
        self._read_notes()
        return self._answering.get(agent)

    def _read_notes(self) -> None:
        for entry in self.entries[self._read :]:
            if type(entry) is Note:
                if entry.kind == "hold":
                    self._holding.add(entry.step)
                elif entry.kind == "answering":
                    self._answering[entry.step] = entry.data or {}
                elif entry.kind == "changed" and entry.data:
                    self._changed[entry.step] = entry.data["arguments"]
                elif entry.kind in ("fallback", "model") and entry.data and "to" in entry.data:
                    self._passed_to[entry.step] = entry.data
        self._read = len(self.entries)

    def lineage(self, step: int) -> Iterator[int]:
        """Yield `step`, and then each step that it is inside."""
        while step != NONE:
            yield step
            step = self.start(step).parent

    def path(self, step: int) -> tuple[str, ...]:
        """Return the names of the members that `step` is inside, outermost first."""
        starts = [self.start(number) for number in self.lineage(step)]
        return tuple(start.name for start in reversed(starts) if start.kind in MEMBERS)

    def note(self, kind: str, data: dict[str, Any] | None = None) -> None:
        """Append a note about the whole run."""
        self.add(Note(self.root, self.now(), kind, data))

    def set_status(self, status: str, reason: str = "", reason_code: ReasonCode | None = None) -> None:
        """Set the run's status and reason in `info`, and the time of its last activity."""
        info = self.info
        info.status, info.reason, info.reason_code, info.updated = status, reason, reason_code, self._time()

    def notes(self) -> Iterator[Note]:
        """Return an iterator over the entries that are notes, in order."""
        return cast(Iterator[Note], filter(Note.__instancecheck__, self.entries))

    def last_note(self, kind: str) -> dict[str, Any]:
        """Return the data of the latest note of this kind, or an empty dict."""
        notes = (entry for entry in reversed(self.entries) if isinstance(entry, Note) and entry.kind == kind)
        return next((note.data or {} for note in notes), {})

    @property
    def root(self) -> int:
        """The step of the outermost member."""
        return next(number for number, entry in enumerate(self.entries) if isinstance(entry, Start))

    def task(self) -> list[Message]:
        """Return the run's task."""
        return self.unpack(self.start(self.root).input)

    def copy(self) -> "Log":
        """Return a log with its own list of the same entries. It shares `info` and the archive."""
        twin = Log(self.info, list(self.entries))
        twin.use_archive(self.archive)
        return twin
