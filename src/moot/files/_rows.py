"""The rows of a table file: a workbook, CSV, or JSON Lines."""

import io
import json
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

from moot.core._errors import InputError, unknown
from moot.core._journal_files import refuse_journal
from moot.core._messages import Message
from moot.files import _excel as excel, _tables as tables
from moot.files._faults import ENCRYPTED, explaining_faults
from moot.files._pasted import table_in_text
from moot.files._reading import ENCODINGS, ESCAPES
from moot.files._sheets import Row, Sheet
from moot.files._table import GENERAL, Cell, CellTable, ObjectTable, Table

__all__ = ["SUFFIXES", "Cell", "Table", "read_table", "table_in", "table_in_text"]

JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (*excel.SUFFIXES, *tables.SEPARATORS, *JSON_LINES)
MAX_UNZIPPED_BYTES = 1 << 30
ENCODING_SAMPLE = 1 << 16
#: The first bytes of a ZIP file, and of an Office file that is in an old format or has a password.
ZIP, COMPOUND = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_NOTES = re.compile(r"read ?me|notes?|instructions?|about|cover|help|info|.{0,4}(说明|须知)|封面|目录", re.IGNORECASE)
#: Matches `="007"`, the form in which a CSV file tells Excel to keep leading zeros.
_AS_TEXT = re.compile(r'="([^"]*)"')


def read_table(path: str | os.PathLike[str], *, sheet: str | None = None, encoding: str | None = None) -> Table:
    """Read an .xlsx, .xlsm, .xls, .csv, .tsv or .jsonl file as a `Table`.

    The whole file is read and checked at once, so iterating over the table never fails halfway. `sheet` is needed only
    if several visible sheets have rows. `encoding` is needed only if a text file's encoding cannot be detected.
    """
    shown, suffix = os.fspath(path), Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{shown} is not a table file; its name must end in one of {', '.join(SUFFIXES)}")
    refuse_journal(path, shown)
    try:
        with Path(path).open("rb") as opened:
            file = opened if opened.seekable() else io.BytesIO(opened.read())
            if not (start := file.read(4)):
                raise InputError(f"{shown} is empty")
            file.seek(0)
            if suffix in excel.SUFFIXES or start in (ZIP, COMPOUND):
                return _from_workbook(file, sheet, suffix, shown)
            _refuse_sheet(sheet, shown)
            return _from_text(file, encoding or _encoding_of(file, shown), suffix, shown)
    except OSError as error:
        raise InputError(f"cannot read {shown}: {error.strerror}") from None


def table_in(message: Message, *, sheet: str | None = None) -> Table | None:
    """Return the `Table` in a message that `read_file` made from a table file, or `None` for any other message."""
    shown, text = message.file or "", message.content
    suffix = Path(shown).suffix.lower()
    if suffix not in SUFFIXES or not isinstance(text, str) or message.image:
        return None
    if suffix in excel.SUFFIXES:
        return _one_of(excel.sheets_in(text, shown), sheet, shown)
    _refuse_sheet(sheet, shown)
    if suffix in JSON_LINES:
        return ObjectTable(_objects(io.StringIO(text), shown), shown)
    return CellTable(map(_unpadded, _delimited(io.StringIO(text), ",", shown)), shown, ",")


def _refuse_sheet(sheet: str | None, shown: str) -> None:
    if sheet is not None:
        raise InputError(f"{shown} is not a workbook, so it has no sheet {sheet!r}")


def _from_workbook(file: BinaryIO, sheet: str | None, suffix: str, shown: str) -> Table:
    with explaining_faults(suffix, shown):
        is_zipped = file.read(4) == ZIP
        if is_zipped and sum(each.file_size for each in zipfile.ZipFile(file).infolist()) > MAX_UNZIPPED_BYTES:
            raise InputError(f"{shown} unzips to more than the limit of {MAX_UNZIPPED_BYTES >> 20:,} MB")
        if not is_zipped and "EncryptedPackage".encode("utf-16-le") in file.read():
            raise InputError(f"{shown} {ENCRYPTED}")
        file.seek(0)
        return _one_of(excel.sheets(file, shown), sheet, shown)


def _one_of(sheets: list[Sheet], name: str | None, shown: str) -> Table:
    """Read the sheet called `name`. With no name, read the only visible sheet that has rows below its first row."""
    if name is not None:
        wanted = str(name).strip().casefold()
        named = [each for each in sheets if each.name == name]
        if not (named := named or [each for each in sheets if each.name.strip().casefold() == wanted]):
            raise InputError(f"{shown}: {unknown('sheet', str(name), [each.name for each in sheets])}")
        sheets = named
    begun = [(each, first) for each in sheets if (first := [*islice(each.rows, 2)])]
    begun = [(each, first) for each, first in begun if not each.hidden] or begun
    begun = [(each, first) for each, first in begun if len(first) > 1] or begun
    begun = [(each, first) for each, first in begun if not _is_notes(each.name, first)] or begun
    if not begun:
        raise InputError(f"{shown} is empty" if name is None else f"the sheet {name!r} of {shown} is empty")
    if len(begun) > 1:
        names = ", ".join(repr(each.name) for each, _ in begun)
        raise InputError(f"{shown} has several sheets with rows: {names}. Name one (sheet=NAME), or save it alone")
    [(sheet, first)] = begun
    table = CellTable(chain(first, sheet.rows), shown)
    table.sheet = sheet.name
    return table


def _is_notes(name: str, first: list[Row]) -> bool:
    """Whether a sheet holds only notes. One column may well be data, so the sheet's name must also suggest notes."""
    return bool(_NOTES.fullmatch(name.strip())) and all(sum(map(bool, row.texts)) == 1 for row in first)


def _encoding_of(file: BinaryIO, shown: str) -> str:
    """Detect a file's encoding from its non-ASCII lines. In a long file these may be few, and far from the start."""
    import chardet

    sample = bytearray(file.read(ENCODING_SAMPLE))
    if b"\0" not in sample:  # a zero byte means UTF-16, which cannot be split into lines before it is decoded
        sample.clear()
        file.seek(0)
        while len(sample) < ENCODING_SAMPLE and (line := file.readline(tables.SAMPLE)):
            if not line.isascii():
                sample += line
    file.seek(0)
    text = re.sub(ESCAPES.encode(), b"", sample)  # chardet takes terminal codes for a sign of binary data
    found = chardet.detect(text, include_encodings=ENCODINGS)["encoding"] if text else "utf-8"
    if found is None:
        raise InputError(f"{shown} is not a text file; save it as CSV or as .xlsx")
    return found


def _from_text(file: BinaryIO, encoding: str, suffix: str, shown: str) -> Table:
    try:
        with io.TextIOWrapper(file, encoding) as text:
            start = tables.unfenced((text.read(tables.SAMPLE) + text.readline()).removeprefix("\ufeff"))
            lines = chain(io.StringIO(start), text)
            if suffix in JSON_LINES:
                return ObjectTable(_objects(lines, shown), shown)
            separator = tables.separator_of(start, tables.SEPARATORS[suffix])
            return CellTable(_delimited(lines, separator, shown), shown, separator)
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"cannot read {shown} as {encoding}: {error}. Name its encoding, or save it as UTF-8"
        ) from None


def _delimited(lines: Iterable[str], separator: str, shown: str) -> Iterator[Row]:
    for number, cells in tables.records((line.removeprefix("\ufeff") for line in lines), separator, shown):
        texts = [*map(tables.trimmed, cells)]
        originals = (
            {} if texts == cells else {at: (cell, GENERAL) for at, cell in enumerate(cells) if cell != texts[at]}
        )
        if '="' in "".join(texts):
            texts = [kept[1] if (kept := _AS_TEXT.fullmatch(text)) else text for text in texts]
        if any(texts):
            yield Row(number, texts, originals)


def _unpadded(row: Row) -> Row:
    """Remove a row's trailing empty cells. `read_file` pads all rows, which would hide a row with too many cells."""
    while not row.texts[-1]:
        row.texts.pop()
    return row


def _objects(lines: Iterable[str], shown: str) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(lines, 1):
        if not (line := line.removeprefix("\ufeff").strip()):
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise InputError(f"{shown}, line {number}: not valid JSON ({cause}); each line holds one object") from None
        if not isinstance(value, dict):
            raise InputError(f'{shown}, line {number}: each line holds one object, such as {{"text": "Hello"}}')
        yield value
