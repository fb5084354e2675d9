"""Values as JSON: the one form in which they are hashed, stored and shown to a model."""

from hashlib import blake2b
from typing import Any

import msgspec

from moot.core._conversion import Conversion, check_lossless, jsonable, unrecordable
from moot.core._errors import InputError
from moot.core._unicode import sound_text as sound_text


def _builtin(value: Any) -> Any:
    try:
        return jsonable(value)
    except (TypeError, ValueError):
        return _converted(value)


def _converted(value: Any) -> Any:
    conversion = Conversion(value)
    check_lossless(conversion.replacements)
    return conversion.data


_encoder = msgspec.json.Encoder(enc_hook=_builtin)
_hasher = blake2b(digest_size=8)
#: Parse JSON text or bytes, and return the value.
decode = msgspec.json.Decoder().decode


def encode(value: Any) -> bytes:
    """Return a value as JSON bytes, as the journal stores it. Raises `InputError` if it cannot be recorded."""
    try:
        return _encoder.encode(value)
    except InputError:
        raise
    except (TypeError, ValueError, RecursionError):
        converted = _converted(value)  # it may hold broken text, an unusual key or a huge number
    try:
        return _encoder.encode(converted)
    except (TypeError, ValueError, RecursionError) as error:
        raise unrecordable(value, error) from error


def as_text(value: Any) -> str:
    """Return a value as text for a model or a person. None becomes empty text, and other values become JSON."""
    if isinstance(value, str):
        return value if value.isascii() else sound_text(value)
    if value is None:
        return ""
    raw = encode(Conversion(value).data)
    return decode(raw) if raw.startswith(b'"') else raw.decode()


def is_json(text: str) -> bool:
    try:
        decode(text)
    except (ValueError, RecursionError):
        return False
    return True


def is_object(text: str) -> bool:
    try:
        return isinstance(decode(text), dict)
    except (ValueError, RecursionError):
        return False


def digest(raw: bytes) -> str:
    (hasher := _hasher.copy()).update(raw)
    return hasher.hexdigest()
