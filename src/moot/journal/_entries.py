"""The journal's format. A run is a list of entries, and an entry is known by its number in that list.

A *step* is a member's run or an effect; it is known by the number of its `Start`. Texts and values are stored once,
as a `Value`, and other entries hold their numbers. Times are milliseconds since the run began.
"""

import zlib
from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from moot.core._errors import JournalError
from moot.core._reasons import ReasonCode
from moot.core._recorded_errors import ErrorInfo
from moot.core._usage import Usage
from moot.core.requests import ToolCall
from moot.journal import _format_1 as format_1
from moot.journal._compression import compressed, decompressed

FORMAT = 2
NONE = -1
#: The key of the outermost member's step.
ROOT_KEY = "run"
#: The kinds of step that are members. All others are effects: model, tool, question, state, check, and so on.
MEMBERS = frozenset({"agent", "team", "function", "human"})
#: The statuses whose outcome a resumed run reuses. A "cancelled" or "suspended" step has no outcome, and is done again.
OUTCOMES = frozenset({"done", "failed", "stopped"})
#: The kind of a step that holds a model call or a tool call together with the middleware around it.
MIDDLEWARE = "middleware"
StepStatus = Literal["done", "failed", "stopped", "cancelled", "suspended"]


class Value(msgspec.Struct, tag="v", array_like=True, gc=False):
    #: The value, encoded as JSON.
    raw: bytes


class Link(msgspec.Struct, tag="t", array_like=True, gc=False):
    """One turn of a conversation with a model."""

    before: int
    role: Literal["user", "assistant", "tool"]
    parts: tuple[tuple[str, int], ...]
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    extra: int = NONE


class Archived(msgspec.Struct, tag="a", array_like=True, gc=False):
    """Stands for a `Value` or a `Link` from an earlier turn of the conversation, which the run's archive holds."""

    key: int


class Start(msgspec.Struct, tag="s", array_like=True, omit_defaults=True, gc=False):
    #: A hash of the parent's key, the name, the input and a count. A resumed run finds this step again by this key.
    key: str
    parent: int
    time: int
    kind: str
    name: str
    #: For a member: its packed task. For a model call: [setup, turn, digest, the model's own parameters, whether the
    #: call is outside an agent's loop], where the last two may be left out. For other steps: the number of a `Value`.
    input: Any
    #: Only for readers of the record: a team's `pattern`, a member's `item` or `delegation`, a model's `max_tokens`.
    facts: dict[str, Any] | None = None


class End(msgspec.Struct, tag="e", array_like=True, gc=False):
    step: int
    time: int
    status: StepStatus
    #: For a member: its packed messages. For a model call: [text, calls, extra, cut off, tools offered]. For a tool
    #: call: [value, class, metadata, file]. For other steps: the number of a `Value`.
    output: Any = None
    usage: Usage | None = None
    reason: str = ""
    #: Format 1 has text here. Read either form through `error_info`.
    error: ErrorInfo | str = ""

    @property
    def error_info(self) -> ErrorInfo:
        return self.error if isinstance(self.error, ErrorInfo) else format_1.error_info(self.error, self.reason)


class Note(msgspec.Struct, tag="n", array_like=True, gc=False):
    """Anything else about a step.

    The runtime writes `begin` and `finish` around each execution, `intent` before a side effect, `pause` when it waits
    for a person, `retry` or `spent` for a model call whose reply is not used, `model` when a resumed call goes to
    another model or has other parameters, `continues` when a turn takes up its conversation, `answering` when an
    agent's text is the run's answer, `heard` and `corrected` when an agent is given a steering message, before and
    after its middleware, `changed` when a person has changed a call's arguments, `offered` and `given` when middleware
    gets a member's task and passes it on, `remembered` when a member is known to later turns by another name, `hold`
    when the text inside a step is held back, `handed` when the run is left to a cluster, and `spread`, `merged`,
    `settled` and `gathered` when items are done in parts. Members write other kinds.
    """

    step: int
    time: int
    kind: str
    data: dict[str, Any] | None = None
    usage: Usage | None = None


RUNTIME_NOTES = frozenset(
    {
        "begin",
        "finish",
        "intent",
        "pause",
        "spent",
        "handed",
        "model",
        "hold",
        "continues",
        "answering",
        "heard",
        "corrected",
        "changed",
        "offered",
        "given",
        "remembered",
        "spread",
        "merged",
        "gathered",
        "settled",
    }
)
#: One item of a run's `Log`. A store saves entries with `pack_row`, and need not look inside them.
Entry = Value | Link | Archived | Start | End | Note


class Damaged(JournalError):
    """A run's entries cannot be read, and trying again will not help."""


class RunInfo(msgspec.Struct):
    """A summary of one run, as `Journal.list` returns it."""

    id: str
    #: The name of the outermost member.
    name: str
    #: The start of the task's text.
    task: str
    #: When the run started, in seconds since the epoch.
    started: float
    #: When the run was last active, in seconds since the epoch.
    updated: float
    #: "running", "done", "stopped", "waiting", "failed", or "interrupted" if the run's process died.
    status: str = "running"
    reason: str = ""
    usage: Usage = msgspec.field(default_factory=Usage)
    reason_code: ReasonCode | None = None
    #: If the run is a turn of a session: the session's name, and the turn's number from 1.
    session: str | None = None
    turn: int | None = None
    #: The id of the archive that the run shares with the other turns of its conversation.
    archive: int | None = None


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Entry]).decode


def pack_row(entries: list[Entry], info: RunInfo) -> tuple[int, bytearray]:
    """Encode one commit's entries for a store. Returns a checksum and MessagePack data.

    The data is a bytearray, which sqlite3 binds more quickly than bytes. The rows of a conversation's turn are
    compressed, because the archive holds the same text too.
    """
    data = bytearray(compressed(_encode(entries)) if info.archive else _encode(entries))
    return zlib.crc32(data), data


def unpack_rows(rows: Iterable[Any], since: int, length: int, journal: object, run_id: str) -> list[Entry]:
    """Decode rows from `pack_row`, and return a run's entries from the number `since` on.

    Each row holds the number of its first entry, the checksum and the data. `length` is how many entries the whole run
    must have. Raises `JournalError`, naming `journal` and `run_id`, if rows are missing or damaged.
    """
    entries: list[Entry] = []
    for first, crc, data in rows:
        if first != since + len(entries) or not isinstance(data, bytes) or crc != zlib.crc32(data):
            break
        try:
            entries += _decode(decompressed(data))
        except (msgspec.DecodeError, zlib.error):
            break
    else:
        if since + len(entries) >= length:
            return entries
    raise Damaged(f"the journal {journal} is damaged at entry {since + len(entries)} of run {run_id}")


def check_format(where: object, version: int) -> None:
    if version > FORMAT:
        raise JournalError(f"{where} is in journal format {version}, and this release reads {FORMAT}; upgrade moot")


def is_model_call(start: Start) -> bool:
    """Whether a step is a model call, or the middleware around one. Middleware around a tool has the tool's name."""
    return start.kind == "model" or (start.kind == MIDDLEWARE and not start.name)
