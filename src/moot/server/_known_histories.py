"""Maps a chat history to the runs that gave its last answer.

The map is kept in the journal, so that all servers on that journal share it.
"""

import hashlib
import threading
import time
from collections.abc import Iterable, Sequence

import msgspec

from moot import Message, Reply
from moot.core._data import encode
from moot.core._scrubbing import Scrubber
from moot.journal._entries import MEMBERS
from moot.journal._log import Log
from moot.journal._record import Record
from moot.journal._store import Replies

KEPT_SECONDS = 90 * 24 * 3600
#: The most runs that are kept for one history, of those that ended in the same state.
MOST_TWINS = 64
_updating = threading.Lock()


class Ending(msgspec.Struct, frozen=True):
    run: str
    #: The question that the run put to the end user, if it did.
    question: str | None = None


class Known(msgspec.Struct):
    """The runs that ended with one history. A request can continue from them only if they all have the same state."""

    #: A hash of all that the team knows besides the history. It is empty if the runs differ in that.
    state: str
    #: The runs' endings, newest first.
    endings: list[Ending]


def history_keys(start: str, history: Iterable[Sequence[Message]], scrubber: Scrubber) -> list[str]:
    """Return a key for the history up to each entry.

    White space at the ends of a message is ignored, since clients trim what they resend. The keys are hashes of the
    redacted text, since a short secret could be found from its hash by trying every value.
    """
    keys = [start]
    for messages in history:
        keys.append(
            key_of(keys[-1], [(each.sender, each.role, scrubber.text(each.content.strip())) for each in messages])
        )
    return keys[1:]


def key_of(*values: object) -> str:
    return f"chat:{hashlib.sha256(encode(values)).hexdigest()}"


def state_after(before: str, log: Log) -> str:
    """A hash of all that happened in a run: replies, tool results, answers and shared state."""
    steps = [
        (step.path, step.name, step.status, [each.content for each in step.output or ()])
        if step.kind in MEMBERS
        else (step.path, step.name, step.status, step.input, _outcome(step.output))
        for step in Record(log).root.walk()
    ]
    return key_of(before, steps)


def _outcome(output: object) -> object:
    """Return a step's output without the ids of tool calls, which differ every time and carry no meaning."""
    if isinstance(output, Reply):
        return output.text, [(call.name, call.arguments) for call in output.calls]
    return output


def look_up(table: Replies, key: str) -> Known | None:
    raw = table.get(key, time.time() - KEPT_SECONDS)
    return msgspec.json.decode(raw, type=Known) if raw else None


def add_ending(table: Replies, key: str, state: str, ending: Ending) -> None:
    with _updating:
        known = look_up(table, key) or Known(state, [])
        others = [each for each in known.endings if each != ending]
        if known.state and (known.state == state or not others):
            known = Known(state, [ending, *others][:MOST_TWINS])
        else:
            known = Known("", [])
        table.put(key, encode(known), time.time(), KEPT_SECONDS)
