"""Converts values that JSON cannot hold, or would hold wrongly, to data that a model can read.

Each replacement is noted with its path, so that code which needs the original value can get it back or be told that it
cannot.
"""

import dataclasses
import io
import math
import sys
from base64 import b64decode, b64encode
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import islice
from typing import Any
from uuid import UUID

import msgspec

from moot.core import _arrays as arrays, _binary as binary
from moot.core._binary import is_instance
from moot.core._errors import InputError, describe
from moot.core._unicode import sound_text

#: An iterator that goes on past this many items is taken to be endless.
MAX_ITEMS = 1_000_000
#: Python refuses to print or read an integer of more than 4,300 digits, which is a little over this many bits.
_MAX_INT_BITS = 14_000
_NATIVE = (date, time, timedelta, Decimal, UUID, Enum, msgspec.Raw)
#: The kind of a replacement that cannot be undone. Its detail says what the value was.
LOSSY = "lossy"

Path = tuple[str | int, ...]
#: Where a value was replaced, the kind of value, and what else is needed to restore it.
Replacement = tuple[Path, str, Any]


class Conversion:
    """Converts a value. `data` holds the result, which can be encoded as JSON.

    Args:
        value: The value to convert.
        restorable: Also work out how to restore arrays and data frames. This doubles the time to convert them.
    """

    def __init__(self, value: Any, *, restorable: bool = False) -> None:
        self.replacements: list[Replacement] = []
        self._restorable = restorable
        self._in_struct = False
        try:
            self.data = self._convert(value, ())
        except RecursionError:
            raise unrecordable(value, "it contains itself, or is nested too deeply") from None

    def _convert(self, value: Any, path: Path) -> Any:
        kind = type(value)
        if kind is str:
            return sound_text(value)
        if value is None or kind is bool:
            return value
        if kind is int:
            return value if value.bit_length() < _MAX_INT_BITS else self._replace(path, "int", str(Decimal(value)))
        if isinstance(value, float):
            if math.isfinite(value):
                return value
            return self._replace(
                path, "float", "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
            )
        if isinstance(value, dict):
            return self._mapping(value, path)
        if isinstance(value, (list, tuple, set, frozenset, deque)):
            return self._sequence(value, path)
        return self._object(value, path)

    def _replace(self, path: Path, kind: str, data: Any, detail: Any = None) -> Any:
        self.replacements.append((path, kind, detail))
        return data

    def _lose(self, value: Any, path: Path, data: Any) -> Any:
        return self._replace(path, LOSSY, data, f"a {type(value).__name__}")

    def _sequence(self, value: Any, path: Path) -> Any:
        items, changed = [], False
        for number, item in enumerate(value):
            if type(item) is str and item.isascii():
                items.append(item)
            else:
                items.append(converted := self._convert(item, (*path, number)))
                changed = changed or converted is not item
        return items if changed else value

    def _mapping(self, value: Mapping[Any, Any], path: Path) -> Any:
        items, changed, noted = {}, False, len(self.replacements)
        for key, item in value.items():
            name = key
            if type(key) is not str or not key.isascii():
                name, native = self._key(key, path)
                changed = changed or not native
            items[name] = converted = self._convert(item, (*path, name))
            changed = changed or converted is not item
        if len(items) < len(value):  # keys such as 1 and "1" have one name, and a value would be dropped
            del self.replacements[noted:]
            pairs = Conversion([[key, item] for key, item in value.items()]).data
            return self._replace(path, LOSSY, pairs, "a dict in which two keys become the same text")
        return items if changed else value

    def _key(self, key: Any, path: Path) -> tuple[str, bool]:
        """A key's name in JSON, and whether the encoder can be left to write it."""
        if type(key) is int and key.bit_length() < _MAX_INT_BITS:
            return str(key), True
        converted = Conversion([key]).data[0]
        plain = _as_json(converted)
        if plain is None or isinstance(plain, bool | list | dict):
            self._replace(path, LOSSY, None, f"a dict with a {type(key).__name__} as a key")
            return _encoder.encode(plain).decode(), False
        return plain if isinstance(plain, str) else _encoder.encode(plain).decode(), converted is key

    def _object(self, value: Any, path: Path) -> Any:
        if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
            return None
        if isinstance(value, _NATIVE):
            return value
        if isinstance(value, bytes | bytearray | memoryview):
            return self._bytes(bytes(value), path)
        if isinstance(value, io.BufferedIOBase | io.RawIOBase):
            return self._bytes(value.getvalue() if isinstance(value, io.BytesIO) else value.read() or b"", path)
        if isinstance(value, msgspec.Struct):
            if type(value).__module__ == "moot.core._messages" and (image := getattr(value, "image", None)):
                return image
            names = zip(value.__struct_encode_fields__, value.__struct_fields__, strict=True)
            outer, self._in_struct = self._in_struct, True
            converted = self._fields(value, names, path)
            self._in_struct = outer
            return converted
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return self._fields(value, ((field.name, field.name) for field in dataclasses.fields(value)), path)
        if hasattr(type(value), "__attrs_attrs__"):
            public = (field.name for field in value.__attrs_attrs__ if not field.name.startswith("_"))
            return self._fields(value, ((name, name) for name in public), path)
        if is_instance(value, "pydantic.main", "BaseModel"):
            return self._model(value, path)
        if isinstance(value, Iterator | range | MappingView):
            return self._sequence(collect(value), path)  # type: ignore[arg-type]
        if isinstance(value, Mapping):
            return self._mapping(dict(value), path)
        return self._foreign(value, path)

    def _bytes(self, value: bytes, path: Path) -> str:
        if image := binary.image_url(value):
            return str(self._replace(path, "image", image))
        if (text := binary.utf8_text(value)) is not None:
            return str(self._replace(path, "text", text))
        kept = b64encode(value).decode() if self._restorable else None
        return str(self._replace(path, "binary", binary.binary_note(value), kept))

    def _fields(self, value: Any, names: Iterable[tuple[str, str]], path: Path) -> Any:
        fields = {
            key: item for key, name in names if (item := getattr(value, name, msgspec.UNSET)) is not msgspec.UNSET
        }
        converted = self._mapping(fields, path)
        return value if converted is fields else converted

    def _model(self, value: Any, path: Path) -> Any:
        try:
            fields = jsonable(value)
        except (TypeError, ValueError):  # a field holds binary data, an array or broken text
            return self._convert(value.model_dump(by_alias=True), path)
        converted = self._convert(fields, path)
        # Dumping a model uses up any iterator in it, so the dump is kept. A struct is the exception: it has options
        # for its encoding, which are lost if a change to one of its fields turns it into a dict.
        return value if self._in_struct and converted is fields else converted

    def _foreign(self, value: Any, path: Path) -> Any:
        """Convert a value from another library, or an instance of one of the program's own classes."""
        if is_instance(value, "numpy", "generic"):
            plain = arrays.array_values(value)
            return str(value) if type(plain) is type(value) else self._convert(plain, path)
        if is_instance(value, "numpy", "ndarray"):
            return self._table(value, path, "array", arrays.array_values, arrays.array_layout, arrays.same_array)
        if is_instance(value, "pandas", "DataFrame") or is_instance(value, "pandas", "Series"):
            return self._table(value, path, "frame", arrays.frame_values, arrays.frame_layout, arrays.same_frame)
        if file := binary.image_file(value):
            return self._bytes(file, path)
        if (values := arrays.other_table_values(value)) is not None:
            return self._lose(value, path, Conversion(values).data)
        try:
            plain = jsonable(value)
        except (TypeError, ValueError):
            return self._described(value, path)
        converted = self._convert(plain, path)
        return value if converted is plain else converted

    def _table(
        self,
        value: Any,
        path: Path,
        kind: str,
        values: Callable[[Any], Any],
        layout_of: Callable[[Any], arrays.Layout],
        same: Callable[[Any, Any], bool],
    ) -> Any:
        data = Conversion([values(value)]).data[0]
        if not self._restorable:
            return self._replace(path, kind, data)
        try:
            layout = _as_json(Conversion(layout_of(value)).data)
            if same(value, _RESTORERS[kind](_as_json(data), layout)):
                return self._replace(path, kind, data, layout)
        except Exception:  # each library has errors of its own for data that does not fit a dtype
            pass
        return self._replace(path, LOSSY, data, f"a {type(value).__name__} with values that JSON would change")

    def _described(self, value: Any, path: Path) -> Any:
        if isinstance(value, str) or is_instance(value, "pathlib", "PurePath"):
            return sound_text(str(value))
        if isinstance(value, BaseException):
            return self._lose(value, path, describe(value))
        # Do not use the repr, because the repr of a client or a connection may contain its API key.
        if any("__str__" in vars(base) for base in type(value).__mro__[:-1]):
            return self._lose(value, path, sound_text(str(value)))
        if not path:
            raise unrecordable(value, "it cannot be converted to JSON, and has no __str__")
        return self._lose(value, path, f"(a value of type {type(value).__name__}, which cannot be shown)")


def restore(data: Any, replacements: Iterable[Any]) -> Any:
    """Put the original values back into decoded JSON data. No replacement may be lossy."""
    root = [data]
    for path, kind, detail in replacements:
        holder: Any = root
        keys: list[Any] = [0, *path]
        *parents, last = keys
        for key in parents:
            holder = holder[key]
        holder[last] = _RESTORERS[kind](holder[last], detail)
    return root[0]


def check_lossless(replacements: Iterable[Any]) -> None:
    """Raise `InputError` if code could not get the original value back."""
    for _, kind, detail in replacements:
        if kind == LOSSY:
            raise InputError(f"{detail} cannot be recorded; {_ADVICE}")


def collect(items: Iterable[Any]) -> list[Any]:
    """Return the items of an iterator as a list. Raises `InputError` if there are more than `MAX_ITEMS`."""
    collected = list(islice(items, MAX_ITEMS + 1))
    if len(collected) > MAX_ITEMS:
        raise too_many_items()
    return collected


def too_many_items() -> InputError:
    return InputError(f"a result of more than {MAX_ITEMS:,} items cannot be recorded; return fewer at a time")


def unrecordable(value: Any, why: object) -> InputError:
    return InputError(f"a {type(value).__name__} cannot be recorded ({why}); {_ADVICE}")


def jsonable(value: Any) -> Any:
    """Use pydantic to convert a value that msgspec cannot encode."""
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, by_alias=True)


def _as_json(value: Any) -> Any:
    return msgspec.json.decode(_encoder.encode(value))


_ADVICE = "use text, JSON data, dataclasses or pydantic models, and pass live objects in deps="
_encoder = msgspec.json.Encoder(enc_hook=jsonable)
_RESTORERS: dict[str, Callable[[Any, Any], Any]] = {
    "int": lambda digits, _: int(Decimal(digits)),
    "float": lambda name, _: float(name),
    "text": lambda text, _: text.encode(),
    "image": lambda url, _: b64decode(url.partition(",")[2]),
    "binary": lambda _, kept: b64decode(kept),
    "array": arrays.restore_array,
    "frame": arrays.restore_frame,
}
