"""Passing the metadata of an agent's task on to its answer, so that a later router still finds it."""

from typing import Any, cast

from moot.core._data import decode, encode
from moot.core._messages import MAX_METADATA_BYTES, Message
from moot.core._results import Result, is_message_list
from moot.runtime._context import Context, step_of
from moot.runtime._steps import Invocation


def with_task_metadata(ctx: Context, answer: Any) -> Any:
    """Return the answer with the task's metadata added.

    For the same key, a later message overrides an earlier one, and a field of a typed answer overrides both.
    """
    invocation = step_of(ctx).invocation
    # If a team decides on each turn's metadata, another member's verdict must not be mistaken for this agent's.
    is_a_turn = any(cast(Invocation, outer).member.decides_on_turns for outer in invocation.lineage())
    is_older = invocation.execution.history.is_format_1  # in format 1, later steps were recorded with no metadata
    if is_a_turn or is_older or isinstance(answer, Message | Result) or is_message_list(answer):
        return answer
    fields = data if not isinstance(answer, str) and isinstance(data := decode(encode(answer)), dict) else {}
    metadata: dict[str, Any] = {}
    for message in reversed(ctx.task):
        more = {key: value for key, value in message.metadata.items() if key not in fields} | metadata
        if not message.file and len(encode(more)) <= MAX_METADATA_BYTES:
            metadata = more
    return Message(answer, metadata=metadata) if metadata else answer
