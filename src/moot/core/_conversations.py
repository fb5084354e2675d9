"""What a member remembers from one turn of a conversation to the next."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import msgspec
from msgspec.structs import replace

from moot.core._messages import Message
from moot.core.requests import Turn

#: If a member runs several times in one turn, only this many of its latest runs are remembered.
MOST_MERGED = 8
#: When a new file arrives, only this many of the files from earlier turns stay pinned.
MOST_FILES = 32


class Transcript(msgspec.Struct):
    """A member's tasks and answers, as a chain with a link for each turn, so that every turn costs the same."""

    before: "Transcript | None"
    said: Sequence[Message]
    #: For an archived link: its key, and a function that reads the messages of the earlier links from the archive. The
    #: function takes the most links to read, or None for all.
    key: int = 0
    read_earlier: Callable[[int | None], list[Message]] | None = None

    def messages(self, latest: int | None = None) -> list[Message]:
        parts, count = [], 0
        link: Transcript | None = self
        while link and (latest is None or count < latest):
            parts.append(link.said)
            count += len(link.said)
            if link.read_earlier and (latest is None or count < latest):
                parts.append(link.read_earlier(latest))
            link = link.before
        found = [message for said in reversed(parts) for message in said]
        return found if latest is None else found[max(len(found) - latest, 0) :]


class Conversation(msgspec.Struct, kw_only=True):
    """What one member remembers of the earlier turns of a conversation. `ctx.past` returns it.

    Use `messages()` to list the member's tasks and answers. Treat the object as read-only.
    """

    #: The name of the member.
    name: str = ""
    #: The member's tasks and answers. Read them with `messages()`.
    transcript: Transcript | None = None
    #: For an agent: its history with tool calls, as the last `Turn`. `view.chain()` lists every turn.
    view: Turn | None = None
    #: The JSON data that the member left in `ctx.kept`.
    kept: dict[str, Any] = {}
    #: The messages that began the conversation, and its files. Compaction never replaces them with a summary.
    pinned: Sequence[Message] = ()
    #: The messages that the member has not yet read: a history that it was given, or those of an unfinished turn.
    unheard: Sequence[Message] = ()
    #: The conversation of each member inside this one, by name.
    members: dict[str, "Conversation"] = {}
    #: The end user whose conversation it is.
    user: str | None = None

    @property
    def said(self) -> Sequence[Message]:
        """The messages of the latest turn."""
        return self.transcript.said if self.transcript else ()

    def messages(self, latest: int | None = None) -> list[Message]:
        """Return the member's tasks and answers, oldest first. With `latest`, return only that many of the newest."""
        return self.transcript.messages(latest) if self.transcript else []

    def recent(self, count: int) -> list[Message]:
        """Return the conversation's files, and then the other messages among the latest `count`."""
        return [*(each for each in self.pinned if each.file), *(each for each in self.messages(count) if not each.file)]

    def updated(self, path: Sequence[str], change: Callable[["Conversation"], "Conversation"]) -> "Conversation":
        """Return a copy in which `change` is applied to the conversation of the inner member at `path`."""
        if not path:
            return change(self)
        inner = self.members.get(path[0]) or Conversation(name=path[0], user=self.user)
        return replace(self, members=self.members | {path[0]: inner.updated(path[1:], change)})


def from_history(name: str, messages: Sequence[Message], user: str | None = None) -> Conversation:
    """Return a conversation for a member that is given `messages` as a history that it did not take part in."""
    transcript, pinned = Transcript(None, messages), with_pinned((), messages)
    return Conversation(name=name, transcript=transcript, pinned=pinned, unheard=messages, user=user)


def with_pinned(pinned: Sequence[Message], new: Sequence[Message]) -> Sequence[Message]:
    opening = () if pinned else [*takewhile(lambda message: message.role == "user", new)] or new[:1]
    return with_files(pinned or opening, new[len(opening) :])


def merged(start: Conversation | None, first: Conversation, second: Conversation) -> Conversation:
    """Merge two runs of one member that both continued from `start`, as if the second had followed the first."""
    if first is start or first is second:
        return second
    if second is start:
        return first
    before = start.members if start else {}
    members = first.members | {
        name: merged(before.get(name), first.members[name], each) if name in first.members else each
        for name, each in second.members.items()
    }
    view = _joined(start.view if start else None, first.view, second.view)
    stored = first.kept.get("stored", {}) | second.kept.get("stored", {})  # long texts, each archived by itself
    return replace(
        second,
        transcript=Transcript(first.transcript, second.said),
        view=view,
        kept=first.kept | second.kept | ({"stored": stored} if stored else {}),
        pinned=with_pinned(first.pinned, [each for each in second.pinned if each not in first.pinned]),
        members=members,
    )


def _joined(start: Turn | None, first: Turn | None, second: Turn | None) -> Turn | None:
    if first is None or second is None:
        return second or first
    new, more = _since(start, second), _since(start, first)
    if new is None and more is not None:  # only the second has been compacted, and its summary is of `start`
        first, new = second, more
    new = second.chain() if new is None else new
    taken = {call.id for each in first.chain() for call in each.calls} if any(each.calls for each in new) else set()

    def unique(call_id: str) -> str:
        return f"{call_id}_{first.digest[:4]}" if call_id in taken else call_id

    view = first
    for each in new:
        calls = [replace(call, id=unique(call.id)) for call in each.calls]
        view = Turn(view, each.role, each.parts, calls, unique(each.call_id), each.extra)
    return view


def _since(start: Turn | None, last: Turn) -> list[Turn] | None:
    """The turns of a view after `start`. None if the view has been compacted since."""
    new: list[Turn] = []
    turn: Turn | None = last
    while turn and turn is not start:
        new.append(turn)
        turn = turn.before
    return new[::-1] if turn is start else None


def with_files(pinned: Sequence[Message], new: Sequence[Message]) -> Sequence[Message]:
    files = [message for message in new if message.file]
    if not files:
        return pinned
    kept = {id(message) for message in [message for message in pinned if message.file][-MOST_FILES:]}
    return (*(message for message in pinned if not message.file or id(message) in kept), *files)
