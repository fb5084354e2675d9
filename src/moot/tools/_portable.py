"""Messages, requests and results as JSON data, on their way between processes."""

from collections.abc import Sequence
from typing import Any

import msgspec

from moot.core._messages import Message
from moot.core._scrubbing import NO_SCRUBBING, Scrubber
from moot.core.requests import Setup, ToolCall, Turn
from moot.journal._entries import NONE, RunInfo
from moot.journal._log import Log
from moot.tools import _serialization as serialization


class PortableResult(msgspec.Struct):
    """What an executor's middleware returns for a function that another process has called."""

    values: list[Any]


def scratch() -> Log:
    """An empty log that belongs to no run, used only to pack and unpack values."""
    return Log(RunInfo("", "", "", 0, 0))


def load(log: Log, packed: Sequence[int]) -> list[Any]:
    """Read a function's result from one log, so that `unload` can write it to another."""
    return [None if number == NONE else [log.get(number)] for number in packed]


def unload(log: Log, values: list[Any], scrubber: Scrubber = NO_SCRUBBING) -> list[int]:
    """Write values from `load` to a log, and return their numbers in that log."""
    return [NONE if value is None else log.put(scrubber.value(*value)) for value in values]


def pack(messages: Sequence[Message]) -> list[Any]:
    """Messages as JSON data. Contents are packed like a function's result, so `unpack` restores their classes."""
    log = scratch()
    return [
        (
            load(log, serialization.pack(log, each.content)),
            each.sender,
            each.role,
            each.metadata,
            each.id,
            each.time,
            each.file,
        )
        for each in messages
    ]


def unpack(messages: list[Any]) -> list[Message]:
    """The messages that `pack` was given."""
    log = scratch()
    return [Message(serialization.unpack(log, unload(log, content), Any, []), *rest) for content, *rest in messages]


def pack_request(setup: Setup, last: Turn) -> list[Any]:
    """A model request as JSON data."""
    return [setup, *((turn.role, turn.parts, turn.calls, turn.call_id, turn.extra) for turn in last.chain())]


def unpack_request(request: list[Any]) -> tuple[Setup, Turn]:
    """The setup and the last turn that `pack_request` was given."""
    last: Any = None
    for role, parts, calls, call_id, extra in request[1:]:
        last = Turn(last, role, [*map(tuple, parts)], [ToolCall(*call) for call in calls], call_id, extra)
    return msgspec.convert(request[0], Setup), last
