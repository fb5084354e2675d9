"""Chooses the reader for a document, and makes the checks that all readers share. Readers need the `files` extra."""

import io
import zipfile
from collections.abc import Callable, Iterator
from functools import partial

from moot.core._errors import InputError
from moot.files import _excel as excel, _html as html, _pdf as pdf, _slides as slides, _word as word
from moot.files._faults import ENCRYPTED, explaining_faults
from moot.files._grids import Size
from moot.files._inline import says_something
from moot.files._office import MAX_UNZIPPED_BYTES
from moot.files._pages import Page

#: The reader for each format that is not text, by file suffix.
READERS: dict[str, Callable[[bytes, str], Iterator[str | Page]]] = {
    **dict.fromkeys(excel.SUFFIXES, excel.read),
    **dict.fromkeys([".docx", ".docm", ".dotx", ".doc"], word.read),
    **dict.fromkeys([".pptx", ".pptm", ".ppsx", ".potx", ".ppt"], slides.read),
    ".pdf": pdf.read,
}
#: The first bytes of a file in an old Office format, or in a new format with a password.
COMPOUND = b"\xd0\xcf\x11\xe0"


def read(raw: bytes, suffix: str, shown: str) -> list[str | Page]:
    reader = READERS[suffix]
    if raw.startswith(COMPOUND):
        if "EncryptedPackage".encode("utf-16-le") in raw:
            raise InputError(f"{shown} {ENCRYPTED}")
        if reader is word.read:
            raise InputError(f"{shown} is in Word's old format; save it as .docx")
        if reader is slides.read:
            raise InputError(f"{shown} is in PowerPoint's old format; save it as .pptx")

    def parts() -> Iterator[str | Page]:
        if raw.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(raw)) as archive:
                if sum(each.file_size for each in archive.infolist()) > MAX_UNZIPPED_BYTES:
                    raise InputError(f"{shown} unzips to more than the limit of {MAX_UNZIPPED_BYTES >> 20} MB")
        return reader(raw, shown)

    return _checked(parts, suffix, shown)


def read_web_page(text: str, suffix: str, shown: str) -> list[str | Page]:
    return _checked(partial(html.read, text, shown), suffix, shown)


def _checked(read: Callable[[], Iterator[str | Page]], suffix: str, shown: str) -> list[str | Page]:
    parts, size, legible = [], Size(shown), False
    with explaining_faults(suffix, shown):
        for part in read():
            text = part.text if isinstance(part, Page) else part
            size.add(len(text))
            legible = legible or says_something(excel.HEADING.sub("", text, count=1))
            parts.append(part)
    if not legible:
        raise InputError(f"{shown} has no text: it is blank, or all that it shows is pictures or is made by scripts")
    return parts
