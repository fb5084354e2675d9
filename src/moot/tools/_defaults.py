"""Which default values of a tool's parameters may be shown to a model."""

import re
from typing import Any

from moot.core._binary import is_instance
from moot.core._conversion import jsonable

_SECRET_NAME = re.compile(
    r"(?:api|access|secret|private|auth|app)[_-]?key|(?:api|access|auth|bearer|bot|refresh)[_-]?token"
    r"|(?:secret|passw(?:or)?d|passphrase|credential|authorization|cookie)s?(?![a-z])",
    re.IGNORECASE,
)
#: These names are also ordinary words, as in `key="price"` or `token="ETH"`, so only a long value counts.
_AMBIGUOUS_NAME = re.compile(r"(?:^|[_-])(?:key|token|auth)$", re.IGNORECASE)
_LONG_VALUE = re.compile(r"(?=.*\d)\S{16,}")
_SECRET_VALUE = re.compile(r"://[^/\s:@]*:[^/\s@]+@|^Bearer \S|^sk-[\w-]{16}")


def is_data(default: Any) -> bool:
    """Whether a default can be written as JSON. A client, a lock or a marker for "not given" cannot."""
    if default is None or isinstance(default, str | int | float):
        return True
    if hasattr(default, "__next__"):  # writing an iterator or a file as JSON would use it up
        return False
    try:
        jsonable(default)
    except (TypeError, ValueError):
        return False
    return True


def is_secret(name: str, default: Any) -> bool:
    """Whether a default that is data looks like a key or a password, or holds one."""
    if is_instance(default, "pydantic.types", "SecretStr") or is_instance(default, "pydantic.types", "SecretBytes"):
        return True
    return _holds_secret(name, jsonable(default))


def _holds_secret(name: str, data: Any) -> bool:
    if isinstance(data, dict):
        return any(_holds_secret(f"{name}_{key}", value) for key, value in data.items())
    if isinstance(data, list):
        return any(_holds_secret(name, value) for value in data)
    if not isinstance(data, str) or not data:
        return False
    ambiguous = _AMBIGUOUS_NAME.search(name) and _LONG_VALUE.fullmatch(data)
    return bool(ambiguous or _SECRET_NAME.search(name) or _SECRET_VALUE.search(data))
