"""Converts anything that is given as a task to messages."""

from pathlib import Path
from typing import Any

from moot.core._errors import InputError
from moot.core._messages import Message
from moot.core._results import Result, is_message_list
from moot.files._reading import read_files
from moot.runtime._handle import Run


def as_messages(task: Any) -> list[Message]:
    """Convert any task to a list of messages. An unfinished `Result` raises, so it never counts as finished."""
    messages: list[Message] = []
    for each in task if _has_parts(task) else [task]:
        if isinstance(each, Result):
            messages += each.said
        elif isinstance(each, Path):
            messages += read_files([each])
        elif _has_parts(each):
            messages += as_messages(each)
        elif isinstance(each, Run):
            raise InputError("a task cannot be a run that is still going; await it, and pass its result")
        else:
            messages.append(each if isinstance(each, Message) else Message(each))
    return messages


def _has_parts(task: Any) -> bool:
    """Whether the task is a list of parts, and not one value that happens to be a list.

    This is `is_message_list`, except that a path also counts, and so does a nested list of messages from a folder.
    """
    return isinstance(task, (list, tuple)) and (
        is_message_list(task) or any(isinstance(each, Path) or is_message_list(each) for each in task)
    )
