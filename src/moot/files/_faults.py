"""Saying why a document cannot be read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from moot.core._errors import InputError, describe, missing_extra

ENCRYPTED = "is encrypted; save a copy without the password"


@contextmanager
def explaining_faults(suffix: str, shown: str) -> Iterator[None]:
    """Turn any error that a reader raises in this block into an `InputError` that names the file and the cause."""
    try:
        yield
    except ImportError:
        raise InputError(missing_extra(f"reading {shown}", "files")) from None
    except InputError:
        raise
    except Exception as error:  # a damaged file can make a reader raise anything
        if re.search("password|encrypted", str(error), re.IGNORECASE):
            raise InputError(f"{shown} {ENCRYPTED}") from None
        raise InputError(f"{shown} is damaged, or is not really a {suffix} file ({describe(error)})") from None
