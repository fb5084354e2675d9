"""Checkpoints: what one turn of a conversation leaves for the next, and how a log or an archive stores them."""

import os
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, cast

import msgspec

from moot.core import _forks as forks
from moot.core._conversations import Conversation, Transcript, from_history
from moot.core._data import encode
from moot.core.requests import Turn
from moot.journal._archive import Archive, Batch, pack_message, split_transcript, unpack_message
from moot.journal._entries import NONE
from moot.journal._log import Log
from moot.journal._store import Store

MOST_OPEN_ARCHIVES = 64
_archives: OrderedDict[tuple[str, int], Archive] = OrderedDict()


class Checkpoint(NamedTuple):
    conversation: Conversation | None = None
    #: The shared state, by key. Each value holds the fields of a `Versioned`.
    state: Mapping[str, Any] = {}
    #: The earlier turns that may still be resumed, by run id. Each value is how many of that run's entries the members
    #: have already been told about.
    open_turns: Mapping[str, int] = {}


def archive_of(store: Store, archive_id: int | None) -> Archive | None:
    """Return the archive with this id. The process caches recently used archives, with the views that they hold."""
    if archive_id is None:
        return None
    with forks.lock:
        found = _archives.pop((store.location, archive_id), None) or Archive(archive_id, store.rows(archive_id))
        _archives[store.location, archive_id] = found
        if len(_archives) > MOST_OPEN_ARCHIVES:
            _archives.popitem(last=False)
    return found


def new_archive_id() -> int:
    return int.from_bytes(os.urandom(6))


def continue_from(log: Log, checkpoint: Checkpoint) -> Checkpoint:
    """Record the checkpoint that a run starts from. Return it as read back from the archive, as a resume sees it."""
    is_empty = checkpoint == Checkpoint()
    log.note("continues", {"checkpoint": 0 if is_empty else _save(cast(Archive, log.archive), checkpoint)})
    return checkpoint if is_empty else starting_checkpoint(log)


def _save(archive: Archive, checkpoint: Checkpoint) -> int:
    """Save a checkpoint in the archive, and return its key."""
    batch = Batch(archive)
    packed = checkpoint.conversation and _pack(checkpoint.conversation, batch, outermost=True)
    state = batch.put_value({key: batch.put_value(value) for key, value in checkpoint.state.items()})
    key = batch.put_row([packed, state, checkpoint.open_turns])
    batch.values[key] = encode([packed, state, checkpoint.open_turns])
    archive.save(batch)
    return key


def _load(archive: Archive, key: int) -> Checkpoint:
    packed, state, open_turns = archive.value(key)
    values = {name: archive.value(ref) for name, ref in archive.value(state).items()}
    return Checkpoint(packed and _unpack(packed, archive), values, open_turns)


def starting_checkpoint(log: Log) -> Checkpoint:
    """Return the checkpoint that a recorded run started from."""
    if key := log.last_note("continues").get("checkpoint"):
        return _load(cast(Archive, log.archive), key)
    return Checkpoint(_from_format_1(log, log.last_note("begin").get("past")))


def pack_conversation(log: Log, conversation: Conversation | None) -> dict[str, Any] | None:
    return _pack(conversation, _InLog(log), outermost=True) if conversation else None


def final_conversation(log: Log) -> Conversation | None:
    """Return the conversation as it was when the run last ended."""
    ending = log.last_note("finish")
    if packed := ending.get("conversation"):
        return _unpack(packed, _InLog(log))
    return _from_format_1(log, ending.get("past"))


class _Writer(Protocol):
    def put_value(self, value: Any) -> Any: ...
    def put_turn(self, last: Turn) -> int: ...
    def put_transcript(self, transcript: Transcript) -> Any: ...


class _Reader(Protocol):
    def value(self, ref: Any) -> Any: ...
    def turn(self, key: int) -> Turn: ...
    def transcript(self, key: Any) -> Transcript: ...


class _InLog:
    def __init__(self, log: Log) -> None:
        self._log = log
        self.put_value, self.put_turn = log.put_shared, log.put_turn
        self.value, self.turn = log.get, log.turn

    def put_transcript(self, transcript: Transcript) -> list[Any]:
        before, new = split_transcript(transcript, self._log.archive.known if self._log.archive else ())
        return [before, *([pack_message(message, self.put_value) for message in said] for said in new)]

    def transcript(self, key: list[Any]) -> Transcript:
        before, *new = key
        link = cast(Archive, self._log.archive).transcript(before) if before else None
        for said in new:
            link = Transcript(link, [unpack_message(message, self.value) for message in said])
        return cast(Transcript, link)


def _pack(conversation: Conversation, to: _Writer, *, outermost: bool = False) -> dict[str, Any]:
    """Store the parts of a conversation in `to`, and return a dict of references. Empty fields are left out."""
    kept = dict(conversation.kept)
    stored = kept.pop("stored", {})  # together, these texts may be too large for one value
    packed = {
        "name": outermost and conversation.name,
        "user": outermost and conversation.user,
        "said": conversation.transcript and [to.put_transcript(conversation.transcript)],
        "view": conversation.view and [to.put_turn(conversation.view)],
        "kept": kept and [to.put_value(kept)],
        "stored": {name: to.put_value(text) for name, text in stored.items()},
        "pinned": [pack_message(message, to.put_value) for message in conversation.pinned],
        "unheard": [pack_message(message, to.put_value) for message in conversation.unheard],
        "members": {name: _pack(each, to) for name, each in conversation.members.items()},
    }
    return {field: value for field, value in packed.items() if value}


def _unpack(packed: dict[str, Any], source: _Reader, name: str = "", user: str | None = None) -> Conversation:
    user = packed.get("user", user)
    kept = source.value(*packed["kept"]) if "kept" in packed else {}
    if "stored" in packed:
        kept["stored"] = {key: source.value(ref) for key, ref in packed["stored"].items()}
    return Conversation(
        name=packed.get("name", name),
        transcript=source.transcript(*packed["said"]) if "said" in packed else None,
        view=source.turn(*packed["view"]) if "view" in packed else None,
        kept=kept,
        pinned=[unpack_message(message, source.value) for message in packed.get("pinned", ())],
        unheard=[unpack_message(message, source.value) for message in packed.get("unheard", ())],
        members={key: _unpack(each, source, key, user) for key, each in packed.get("members", {}).items()},
        user=user,
    )


def _from_format_1(log: Log, packed: list[Any] | None) -> Conversation | None:
    """Read a conversation from journal format 1.

    That format held every message, and the view of the outermost member if that member was an agent.
    """
    if not packed:
        return None
    said, view, viewer, user, kept = packed
    told = from_history(log.info.name, log.unpack(said), user)
    if view == NONE or viewer != log.info.name:
        return told
    return msgspec.structs.replace(told, view=log.turn(view), kept=log.get(kept), unheard=())
