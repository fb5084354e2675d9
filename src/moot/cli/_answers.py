"""Parses a person's answer to a question, typed at a prompt or on the command line."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from moot import Approve, InputError, Question
from moot.core._consent import agrees, read_consent
from moot.core._events import approved_changes

_NAME = r"(?P<name>[^\W\d][\w.-]*) *[=＝] *"
_GAP = r"[\s,，]"
_CHANGE = re.compile(_NAME)
_FIRST_CHANGE = re.compile(rf"(?:^|{_GAP}){_NAME}")
_WORD = re.compile(r"""'([^']*)'|([^\s,，=＝'"“‘\[{][^\s,，=＝]*)""")
_AFTER_VALUE = re.compile(rf"{_GAP}+|\Z")
_HOW = 'to approve with changed arguments, write them after yes, as in: yes amount=60 note="two words"'


def parse_answer(question: Question, text: str) -> Any:
    if question.kind == "input":
        return text
    if question.kind == "call":
        return read_value(text)
    if (word := read_consent(text)) is not None:
        return word
    if question.kind == "happened":
        raise InputError(f"question {question.id} takes yes or no, not {text!r}")
    changes = _read_changes(text, question.arguments or {}) if question.kind == "approval" else None
    return text if changes is None else Approve(**changes)


def read_value(text: str) -> Any:
    """Parse the text as JSON, unless it is not JSON or parsing would lose something: `1.10` and `null` stay text."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        written = json.dumps(value, allow_nan=False)
        if value is not None and (isinstance(value, str | list | dict) or written == text.strip()):
            return value
    return text


def join_changes(words: Sequence[str]) -> list[str]:
    """Return a command's arguments, with a yes and the `name=value` changes after it joined into one answer."""
    for at, word in enumerate(words[:-1]):
        changes = [_CHANGE.match(each) for each in words[at + 1 :]]
        if agrees(word) and all(changes):
            return [*words[:at], " ".join([word, *map(_requoted, filter(None, changes))])]
    return [*words]


def _requoted(change: re.Match[str]) -> str:
    """Return `name=value` with the value quoted again if it needs quotes, since the shell has removed them."""
    value = change.string[change.end() :]
    is_whole = _WORD.fullmatch(value) or isinstance(read_value(value), list | dict) or read_value(value) == value[1:-1]
    return change[0] + (value if value and is_whole else json.dumps(value))


def _read_changes(text: str, arguments: dict[str, Any]) -> dict[str, Any] | None:
    """Return the changes in `yes name=value ...`, or None if the text is a reason for refusing."""
    if isinstance(data := read_value(text), dict):
        if not (approved := approved_changes(data)):
            raise InputError(_HOW)
        return approved
    if not (first := _FIRST_CHANGE.search(text)):
        return None
    if not (opening := text[: first.start()].rstrip(" ,，:：")) and first["name"] in arguments:
        raise InputError(_HOW)  # with no yes, this could also be a reason for refusing
    if not agrees(opening):
        return None
    changes, at = {}, first.start("name")
    while at < len(text):
        if not (change := _CHANGE.match(text, at)):
            raise InputError(f"cannot read {text[at:]!r}; {_HOW}")
        if (name := change["name"]) in changes:
            raise InputError(f"{name} is given twice")
        changes[name], at = _read_argument(text, change, is_text=isinstance(arguments.get(name), str))
    return changes


def _read_argument(text: str, change: re.Match[str], *, is_text: bool) -> tuple[Any, int]:
    """Return a change's value, and the position where the next change begins.

    An unquoted word stays text if the argument that it replaces is text, so that an id such as 123 keeps its type.
    """
    with suppress(ValueError, RecursionError):
        if word := _WORD.match(text, change.end()):
            value, end = word[1] if word[2] is None else word[2], word.end()
            if word[2] and not is_text:
                with suppress(ValueError):
                    json.dumps(data := json.loads(value), allow_nan=False)
                    value = data
        else:
            value, end = json.JSONDecoder().raw_decode(text, change.end())
        if gap := _AFTER_VALUE.match(text, end):
            return value, gap.end()
    raise InputError(f"cannot read the value of {change['name']}; {_HOW}")
