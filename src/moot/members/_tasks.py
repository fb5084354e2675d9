"""Anything that is given as a task, as messages."""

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
    """As `is_message_list`, where a path stands for its files, and a folder that was read is a list in the list."""
    return isinstance(task, (list, tuple)) and (
        is_message_list(task) or any(isinstance(each, Path) or is_message_list(each) for each in task)
    )
