"""The archive of a conversation: the texts and view turns that its runs share, each stored once under its hash.

A run's entries refer to the archive, so that each run stores only what is new. An archive is deleted with the last run
that uses it, so deleting the earlier turns never breaks the later ones.
"""

import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, Protocol, cast

from moot.core._conversations import Transcript
from moot.core._data import decode, digest, encode
from moot.core._errors import JournalError
from moot.core._messages import Message
from moot.core.requests import ToolCall, Turn
from moot.journal._compression import compressed, decompressed

#: A row's key; the key of the row before it in its chain, or 0; and its JSON, which may be compressed.
Row = tuple[int, int, bytes]
#: A reference to a value: its key in the archive, or, for a short value, a list that holds the value itself.
Ref = int | list[Any]
SHORT_BYTES = 48
WHOLE_CHAIN = 2**31 - 1


class Rows(Protocol):
    """The part of a `Store` that holds one archive: the earlier turns of one conversation."""

    def put(self, rows: Sequence[Row]) -> None:
        """Add rows. If a row's key already exists, keep the existing row."""

    def get(self, keys: Sequence[int], depth: int) -> list[Row]:
        """Return the rows with these keys, each with up to `depth` of the rows before it in its chain."""


def key_of(hexadecimal: str) -> int:
    return int.from_bytes(bytes.fromhex(hexadecimal), signed=True)


class Archive:
    def __init__(self, id: int, rows: Rows) -> None:
        self.id, self.rows = id, rows
        #: The keys that are known to be stored.
        self.known: set[int] = set()
        #: The latest views and values, so that a process which serves the next turn need not read them again.
        self._turns: dict[int, Turn] = {}
        self._values: dict[int, bytes] = {}

    def value(self, ref: Ref) -> Any:
        return ref[0] if isinstance(ref, list) else decode(self._raw([ref])[ref])

    def turn(self, key: int) -> Turn:
        if key not in self._turns:
            links = self._chain(key, WHOLE_CHAIN)
            get = self._reader(ref for link in links for ref in (*(text for _, text in link[1]), link[4]))
            turn = None
            for role, parts, calls, call_id, extra in links:
                texts = [(sender, get(text)) for sender, text in parts]
                turn = Turn(turn, role, texts, [ToolCall(*call) for call in calls], call_id, get(extra))
            self._turns[key] = cast(Turn, turn)
        return self._turns[key]

    def transcript(self, key: int) -> Transcript:
        """Read the latest link of a transcript. The earlier links are read only when they are needed."""
        return Transcript(None, self._messages(self._chain(key, 0)), key, partial(self._messages_before, key))

    def _messages_before(self, key: int, most_links: int | None) -> list[Message]:
        return self._messages(self._chain(key, most_links or WHOLE_CHAIN)[:-1])

    def _messages(self, links: list[Any]) -> list[Message]:
        packed = [message for link in links for message in link]
        get = self._reader(ref for message in packed for ref in message[1:3])
        return [unpack_message(message, get) for message in packed]

    def _reader(self, refs: Iterable[Ref]) -> Callable[[Ref], Any]:
        raw = self._raw([*{ref for ref in refs if isinstance(ref, int)}])
        return lambda ref: ref[0] if isinstance(ref, list) else decode(raw[ref])

    def _raw(self, keys: list[int]) -> dict[int, bytes]:
        found = {key: raw for key in keys if (raw := self._values.get(key))}
        return found | {key: raw for key, (_, raw) in self._read([key for key in keys if key not in found], 0).items()}

    def _chain(self, key: int, depth: int) -> list[Any]:
        """Return the decoded row `key` and up to `depth` of the rows before it, oldest first."""
        rows, links = self._read([key], depth), []
        while key in rows:
            key, raw = rows[key]
            links.append(decode(raw))
        if key and depth == WHOLE_CHAIN:
            raise _damaged()
        return links[::-1]

    def _read(self, keys: list[int], depth: int) -> dict[int, tuple[int, bytes]]:
        try:
            rows = self.rows.get(keys, depth) if keys else []
            found = {key: (before, decompressed(data)) for key, before, data in rows}
        except zlib.error:
            raise _damaged() from None
        if not found.keys() >= {*keys}:
            raise _damaged()
        self.known.update(found)
        return found

    def save(self, batch: "Batch") -> None:
        self.rows.put([(key, before, compressed(raw)) for key, (before, raw) in batch.rows.items()])
        self.known.update(batch.rows)
        self._turns, self._values = batch.turns, batch.values


class Batch:
    """The rows to add to an archive. Each `put_` method returns the reference by which the archive finds the item."""

    def __init__(self, archive: Archive) -> None:
        self._known = archive.known
        self.rows: dict[int, tuple[int, bytes]] = {}
        self.turns: dict[int, Turn] = {}
        self.values: dict[int, bytes] = {}

    def put_value(self, value: Any) -> Ref:
        if isinstance(ref := self._put_text(value), int):
            self.values[ref] = encode(value)
        return ref

    def put_row(self, value: Any, before: int = 0) -> int:
        raw = encode(value)
        return self._add(key_of(digest(b"%d %b" % (before, raw) if before else raw)), before, raw)

    def put_turn(self, last: Turn) -> int:
        self.turns[key_of(last.digest)] = last
        turn: Turn | None = last
        while turn and (key := key_of(turn.digest)) not in self._known and key not in self.rows:
            parts = [(sender, self._put_text(text)) for sender, text in turn.parts]
            link = turn.role, parts, turn.calls, turn.call_id, self._put_text(turn.extra)
            self._add(key, key_of(turn.before.digest) if turn.before else 0, encode(link))
            turn = turn.before
        return key_of(last.digest)

    def put_transcript(self, transcript: Transcript) -> int:
        before, new = split_transcript(transcript, self._known)
        for said in new:
            before = self.put_row([pack_message(message, self._put_text) for message in said], before)
        return before

    def _put_text(self, value: Any) -> Ref:
        raw = encode(value)
        return [decode(raw)] if len(raw) <= SHORT_BYTES else self._add(key_of(digest(raw)), 0, raw)

    def _add(self, key: int, before: int, raw: bytes) -> int:
        if key not in self._known:
            self.rows[key] = before, raw
        return key


def split_transcript(transcript: Transcript, known: Collection[int]) -> tuple[int, list[Sequence[Message]]]:
    """Split a transcript into the part that is already archived and the part that is new.

    Returns the key of the latest archived link, or 0, and the messages of each later link, oldest first.
    """
    new: list[Sequence[Message]] = []
    link: Transcript | None = transcript
    while link and link.key not in known:
        new.append(link.said)
        if link.read_earlier and (earlier := link.read_earlier(None)):  # this link is from another archive
            new.append(earlier)
        link = link.before
    return link.key if link else 0, new[::-1]


def pack_message(message: Message, put: Callable[[Any], Any]) -> list[Any]:
    packed = [message.sender, put(message.content), put(message.metadata), message.role]
    return [*packed, message.file, message.to] if message.file or message.to else packed


def unpack_message(packed: Sequence[Any], get: Callable[[Any], Any]) -> Message:
    sender, content, metadata, role = packed[:4]
    file, to = packed[4:] or (None, None)
    return Message(get(content), sender, role, get(metadata), file=file, to=to)


def _damaged() -> JournalError:
    return JournalError("the earlier turns of this conversation are missing from its journal, or are damaged")


class RowsInMemory:
    """The rows of a conversation that is kept in memory, or of an exported run."""

    def __init__(self, rows: Sequence[Row] = ()) -> None:
        self.by_key = {row[0]: row for row in rows}

    def put(self, rows: Sequence[Row]) -> None:
        self.by_key.update({row[0]: row for row in rows})

    def get(self, keys: Sequence[int], depth: int) -> list[Row]:
        found = []
        for key in keys:
            for _ in range(depth + 1):
                if key not in self.by_key:
                    break
                found.append(self.by_key[key])
                key = self.by_key[key][1]
        return found
