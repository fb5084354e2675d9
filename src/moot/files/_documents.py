"""Excel, Word and PDF files as text. Their readers are the `files` extra."""

import io
import re
import threading
import warnings
import zipfile
from collections.abc import Callable, Iterator

from moot.core import _forks as forks
from moot.core._errors import InputError, describe, missing_extra
from moot.files import _excel as excel, _pdf as pdf, _tables as tables, _word as word
from moot.files._pages import Page

READERS: dict[str, Callable[[bytes, str], Iterator[str | Page]]] = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls"], excel.read),
    **dict.fromkeys([".docx", ".doc"], word.read),
    ".pdf": pdf.read,
}
MAX_UNZIPPED_BYTES = 128 << 20
#: The container of the old Office formats, and of the new ones once they have a password.
COMPOUND = b"\xd0\xcf\x11\xe0"
ENCRYPTED = "is encrypted; save a copy without the password"
#: Neither PDFium nor the filtering of warnings is safe on several threads.
_one_at_a_time = threading.RLock()
forks.around(lambda: _one_at_a_time)  # a child must not inherit PDFium in the middle of a call


def read(raw: bytes, suffix: str, shown: str) -> list[str | Page]:
    if not raw:
        raise InputError(f"{shown} is empty")
    if raw.startswith(COMPOUND) and "EncryptedPackage".encode("utf-16-le") in raw:
        raise InputError(f"{shown} {ENCRYPTED}")
    if raw.startswith(COMPOUND) and READERS[suffix] is word.read:
        raise InputError(f"{shown} is in Word's old format; save it as .docx")
    parts, size = [], 0
    try:
        with _one_at_a_time, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about what it would lose in saving the file
            if raw.startswith(b"PK"):  # zipfile never unpacks more than the sizes that are declared
                with zipfile.ZipFile(io.BytesIO(raw)) as archive:
                    if sum(each.file_size for each in archive.infolist()) > MAX_UNZIPPED_BYTES:
                        raise InputError(f"{shown} unzips to more than the limit of {MAX_UNZIPPED_BYTES >> 20} MB")
            for part in READERS[suffix](raw, shown):
                size += len(part.text if isinstance(part, Page) else part)
                tables.check_size(size, shown)
                parts.append(part)
    except ImportError:
        raise InputError(missing_extra(f"reading {shown}", "files")) from None
    except InputError:
        raise
    except Exception as error:  # a damaged file can make a reader raise anything
        if re.search("password|encrypted", str(error), re.IGNORECASE):
            raise InputError(f"{shown} {ENCRYPTED}") from None
        raise InputError(f"{shown} is damaged, or is not really a {suffix} file ({describe(error)})") from None
    return parts
