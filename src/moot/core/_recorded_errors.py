"""An exception as data for the journal, and back. A first run and a resumed run raise the same error."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, reduce
from typing import Any

import msgspec

from moot.core._errors import Conflict, InputError, JournalError, ModelError, MootError, ReplayError, Stopped, describe
from moot.core._reasons import ReasonCode
from moot.core._secrets import is_secret_name, without_keys
from moot.core._unicode import sound_text

ERRORS = {
    kind.__name__: kind for kind in (MootError, InputError, ModelError, JournalError, Conflict, ReplayError, Stopped)
}
#: Python gives these exceptions a special meaning, so moot's errors must not inherit from them.
_SPECIAL = (StopIteration, StopAsyncIteration, BaseExceptionGroup)
#: An `OSError` keeps these outside its `__dict__`.
_OS_FIELDS = ("errno", "strerror", "filename")
_OWN_FIELDS = frozenset({"cause", "path", "run_id", "blame", "reason_code"})
LONGEST_FIELD = 1000


class ErrorInfo(msgspec.Struct, omit_defaults=True, gc=False):
    """How a step failed or stopped, apart from the text of the reason."""

    #: The name of moot's own class of error.
    kind: str = ""
    code: ReasonCode | None = None
    #: The step was stopped from outside, by a budget. A resumed run stops it again at the same point.
    imposed: bool = False
    #: The exception's class as `module:name`, if it is not one of moot's.
    original: str = ""
    #: The exception's attributes that are numbers or short texts.
    fields: dict[str, Any] = {}
    #: Where the user's code raised it.
    traceback: str = ""


def error_info(error: BaseException) -> ErrorInfo:
    own = next((kind for kind in type(error).__mro__ if kind in ERRORS.values()), MootError)
    original = getattr(error, "original_class", type(error))
    info = ErrorInfo(own.__name__, error.reason_code if isinstance(error, MootError) else ReasonCode.ERROR)
    if original is not own:
        info.original = f"{original.__module__}:{original.__qualname__}"
    if own is not Stopped or original is not own:
        info.fields = {name: value for name, value in _attributes(error).items() if _may_record(name, value)}
    return info


def restore_error(info: ErrorInfo, cause: str, live: BaseException | None = None) -> MootError:
    """Rebuild an error from its record. `live` is the original exception, if it has just been raised."""
    kind = ERRORS.get(info.kind, MootError)
    if info.original:
        original = getattr(live, "original_class", type(live)) if live else loaded_class(info.original, Exception)
        kind = _combined(kind, original) if original and issubclass(original, Exception) else kind
    error = kind.__new__(kind)
    ERRORS.get(info.kind, MootError).__init__(error, cause, reason_code=info.code)
    for name, value in (_attributes(live) if live and info.original else info.fields).items():
        with suppress(AttributeError, TypeError):  # its class may have made it read-only
            setattr(error, name, value)
    return error


def as_moot_error(error: BaseException) -> MootError:
    if isinstance(error, MootError):
        return error
    wrapped = restore_error(error_info(error), describe(error), error)
    wrapped.__cause__ = error
    return wrapped


def loaded_class(name: str, base: type | None) -> type | None:
    """Find a class by its recorded name, if the program has loaded it. Reading a journal never imports a module."""
    module, _, qualified = name.partition(":")
    found = reduce(lambda owner, part: getattr(owner, part, None), qualified.split("."), sys.modules.get(module))
    if isinstance(found, type):
        return found
    classes = [base] if base else []
    for each in classes:  # a class defined inside a function can be found only through its base
        classes += type.__subclasses__(each)
    return next((each for each in reversed(classes) if f"{each.__module__}:{each.__qualname__}" == name), None)


@lru_cache(maxsize=256)
def _combined(own: type[MootError], original: type[Exception]) -> type[MootError]:
    """Return a subclass of both `own` and `original`, so that an `except` for either class catches the error.

    If `original` cannot be subclassed, its nearest base that can is used instead.
    """
    if issubclass(original, own):
        return original
    for base in original.__mro__:
        if base is Exception or issubclass(original, _SPECIAL):
            break
        members = {"original_class": original, "__module__": own.__module__, "__reduce__": _reduce_to(own)}
        with suppress(TypeError, AttributeError):
            combined: type[MootError] = type(own.__name__, (own, base), members)
            combined.__new__(combined).cause = ""  # it must be possible to make one, and to set its fields
            return combined
    return own


def _reduce_to(own: type[MootError]) -> Callable[[MootError], Any]:
    """Return a `__reduce__` that pickles the error as `own`, because pickle cannot find a combined class by name."""
    return lambda error: (own, (error.cause,), {name: getattr(error, name) for name in _OWN_FIELDS})


def _attributes(error: BaseException) -> dict[str, Any]:
    found = {name: value for name, value in vars(error).items() if name not in _OWN_FIELDS}
    if isinstance(error, OSError):
        found |= {name: value for name in _OS_FIELDS if (value := getattr(error, name)) is not None}
    return found


def _may_record(name: str, value: Any) -> bool:
    """Return whether an error's attribute may be recorded.

    Only plain values with no secrets are kept, because an HTTP library's error may hold a request with its headers.
    """
    if name.startswith("_") or is_secret_name(name):
        return False
    if type(value) is str:
        return len(value) <= LONGEST_FIELD and without_keys(sound_text(value)) == value
    return type(value) in (bool, float) or (type(value) is int and abs(value) < 2**63)
