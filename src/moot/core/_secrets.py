"""The keys that moot has been given, so that they can be removed from what tools return and raise."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote
from weakref import WeakKeyDictionary

import msgspec

from moot.core import _forks as forks
from moot.core._data import decode, encode
from moot.core._scrubbing import Scrubber

#: A shorter key, such as "EMPTY" or "ollama", is a placeholder. It is not masked, since it could be an ordinary word.
SHORTEST_KEY = 12
MASK = "***"
_SECRET_NAME = re.compile("key|token|secret|passw|auth|cookie|credential", re.IGNORECASE)
_by_owner: WeakKeyDictionary[object, set[str]] = WeakKeyDictionary()


def add_keys(owner: object, *keys: str | None) -> None:
    """Register keys to be masked, for as long as `owner` exists."""
    long_enough = [
        bare
        for key in keys
        if key and len(bare := re.sub(r"(?i)^\s*(bearer|basic) +", "", key).strip()) >= SHORTEST_KEY
    ]
    if long_enough:
        with forks.lock:
            _by_owner.setdefault(owner, set()).update(
                form for key in long_enough for form in (key, quote(key, safe=""))
            )


def add_named_keys(owner: object, settings: Mapping[str, str]) -> None:
    """Register the values of the headers or environment variables whose names mark them as secret."""
    add_keys(owner, *(value for name, value in settings.items() if is_secret_name(name)))


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def without_keys(text: str) -> str:
    for key in _known():
        text = text.replace(key, MASK)
    return text


def json_without_keys(value: Any) -> bytes:
    """Encode a value as JSON, with every registered key masked in its texts."""
    raw = encode(value)
    if any(msgspec.json.encode(key)[1:-1] in raw for key in _known()):
        return encode(Scrubber([without_keys]).value(decode(raw)))
    return raw


def _known() -> list[str]:
    """Return the registered keys, the longest first, because one key may contain another."""
    if not _by_owner:
        return []
    with forks.lock:
        return sorted({key for keys in _by_owner.values() for key in keys}, key=len, reverse=True)
