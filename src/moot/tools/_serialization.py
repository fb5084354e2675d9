"""Writing a function's result to the journal, and reading it back.

The first run also uses the value that is read back, so that a resumed run sees the same value.
"""

import sys
from collections import abc
from dataclasses import is_dataclass
from functools import lru_cache
from typing import Any, get_args, get_origin

from moot.core._conversion import Conversion, check_lossless, restore
from moot.core._data import decode, encode
from moot.core._errors import InputError
from moot.core._messages import Message, render
from moot.core._recorded_errors import loaded_class
from moot.core._schemas import Shape
from moot.core._scrubbing import NO_SCRUBBING, Scrubber
from moot.core._secrets import json_without_keys
from moot.journal._entries import NONE
from moot.journal._log import Log
from moot.tools._idempotency import LOST

_PLAIN = (Any, str, int, float, bool, dict, list, type(None), Message)
_ITERATORS = (abc.Iterator, abc.Iterable, abc.Generator, abc.AsyncIterator, abc.AsyncIterable, abc.AsyncGenerator)


def pack(log: Log, value: Any, scrub: Scrubber = NO_SCRUBBING, *, lossless: bool = False) -> list[int]:
    """Write a result to the log. Returns the entry numbers of its JSON, its class, and any metadata and file name.

    If parts of the value had to be replaced, the class's name is followed by a space and the replacements as JSON.
    With `lossless`, a value that could not be restored from those raises `InputError`.
    """

    def put(data: Any) -> int:
        return log.put(raw=json_without_keys(scrub.value(data)))

    if type(value) is str:
        return [put(value), NONE, NONE]
    content = _content(value)
    if isinstance(content, list) and content and all(isinstance(each, Message) for each in content):
        content = render(content if lossless else [_with_image_as_text(each) for each in content])
    conversion = Conversion(content, restorable=True)
    if lossless:
        check_lossless(conversion.replacements)
    kind = type(content)
    name = "" if kind.__module__ == "builtins" else f"{kind.__module__}:{kind.__qualname__}"
    if conversion.replacements:
        name = f"{name} {encode(conversion.replacements).decode()}"
    named = log.put(name) if name else NONE
    if not isinstance(value, Message):
        return [put(conversion.data), named, NONE]
    packed = [put(conversion.data), named, put(value.metadata)]
    return [*packed, log.put(scrub.value(value.file))] if value.file else packed


def unpack(log: Log, packed: list[int], hint: Any, live: list[Any], *, for_model: bool = False) -> Any:
    """Read a result that `pack` wrote.

    `hint` is the function's return annotation. `live` holds the original value, if the function has just run.
    A model reads the data as it was recorded. Code gets arrays, data frames, bytes and the like restored.
    """
    value, kind, metadata, file = map(log.get, (*packed, NONE, NONE, NONE)[:4])
    if get_origin(hint) in _ITERATORS or hint in _ITERATORS:  # the iterator's items were collected into a list
        hint = list[(*get_args(hint), Any)[0]]  # type: ignore[misc]
    if len(packed) == 1:  # a person gave the result, perhaps as text
        shape = None if value == LOST or hint is type(None) else _shape(hint)
        try:
            return shape.coerce(value) if shape else value
        except ValueError:
            return value
    kind, _, replaced = (kind or "").partition(" ")
    if not replaced:
        value = _typed(value, hint, kind, live, for_model)
    elif not for_model:
        replacements = decode(replaced)
        check_lossless(replacements)
        if replacements == [[[], "image", None]]:
            return Message(value, metadata=metadata or {}, file=file)
        value = _restored(restore(value, replacements), hint, kind)
    return value if metadata is None else Message(value, metadata=metadata, file=file)


def _typed(data: Any, hint: Any, kind: str, live: list[Any], for_model: bool) -> Any:
    shape = _shape_for(hint, kind, live)
    try:
        return shape.adapter.validate_json(encode(data)) if shape else data
    except ValueError:  # the value does not match the annotation
        return _content(live[-1]) if live and not for_model else data


def _restored(value: Any, hint: Any, kind: str) -> Any:
    shape = _shape_for(hint, kind, []) if isinstance(value, dict | list) else None
    try:
        if shape:
            return shape.adapter.validate_python(value)
        # pydantic cannot validate a dataclass that has an array as a field.
        found = _loaded_class(kind) if kind and isinstance(value, dict) else None
        return found(**value) if found and is_dataclass(found) else value
    except (TypeError, ValueError):
        return value


def _shape_for(hint: Any, kind: str, live: list[Any]) -> Shape | None:
    shape = None if hint in _PLAIN or Message in get_args(hint) else _shape(hint)
    if shape is None and kind:
        return _shape(type(_content(live[-1])) if live else _loaded_class(kind) or Any)
    return shape


def _with_image_as_text(message: Message) -> Message:
    """Turn an image into a message that has its URL as text.

    Without the line break, the URL would be taken for an image, whose text is only "(image)".
    """
    return Message(f"{message.image}\n", message.sender) if message.image else message


def _content(value: Any) -> Any:
    return value.content if isinstance(value, Message) else value


def _shape(hint: Any) -> Shape | None:
    try:
        return _known_shape(hint)
    except (InputError, TypeError):  # pydantic cannot validate the type, or it cannot be hashed
        return None


@lru_cache(maxsize=256)
def _known_shape(hint: Any) -> Shape:
    return Shape(hint, "a function's result")


def _loaded_class(name: str) -> type | None:
    pydantic = sys.modules.get("pydantic")
    return loaded_class(name, pydantic.BaseModel if pydantic else None)
