"""Converts an Excel workbook to text with one table for each sheet, and reads the sheets back from that text."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import BinaryIO

from moot.core._errors import InputError
from moot.files import _tables as tables
from moot.files._sheets import Row, Sheet

SUFFIXES = (".xlsx", ".xlsm", ".xls")
UNNAMED = re.compile("(sheet|工作表|tabelle|feuil|hoja) ?1?", re.IGNORECASE)
HEADING = re.compile(r"## Sheet: (.*?)( \(hidden\))?\n")
#: `HIDDEN_ROW` goes in an extra cell after the last column. `HIDDEN_COLUMN` follows the text of a column's first cell.
HIDDEN_ROW, HIDDEN_COLUMN = "[hidden row]", " [hidden column]"


def read(raw: bytes, shown: str) -> Iterator[str]:
    found = sheets(io.BytesIO(raw), shown)
    for sheet in found:
        note = " (hidden)" if sheet.hidden else ""
        heading = "" if len(found) == 1 and UNNAMED.fullmatch(sheet.name) else f"## Sheet: {sheet.name}{note}\n"
        yield heading + tables.write(_marked(sheet, shown), shown)


def sheets(file: BinaryIO, shown: str) -> list[Sheet]:
    """Return a workbook's sheets. The format is detected from the file's content, not from its name.

    The file must stay open while the rows are read.
    """
    start = file.read(200)
    file.seek(0)
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        raise InputError(
            f"{shown} is a web page or XML with Excel's file extension; open it in Excel and save it as .xlsx"
        )
    if start.startswith(b"PK"):
        from moot.files import _xlsx as xlsx

        return [*xlsx.sheets(zipfile.ZipFile(file))]
    from moot.files import _xls as xls

    return [*xls.sheets(file.read())]


def _marked(sheet: Sheet, shown: str) -> list[list[str]]:
    """The sheet's rows, with a mark on each hidden row and column."""
    rows, hidden, size = [], [], 0
    for row in sheet.rows:
        size += sum(map(len, row.texts)) + len(row.texts)
        tables.check_size(size, shown)
        rows.append(row.texts)
        if row.hidden:
            hidden.append(row.texts)
    width = max(map(len, rows), default=0)
    tables.check_size(len(rows) * width, shown)
    for column in (each for each in sheet.hidden_columns if each < width):
        if first := next((texts for texts in rows if column < len(texts) and texts[column]), None):
            first[column] += HIDDEN_COLUMN
    for texts in hidden:
        texts += [*[""] * (width - len(texts)), HIDDEN_ROW]
    return rows


def sheets_in(text: str, shown: str) -> list[Sheet]:
    """The sheets of a text that `read` wrote."""
    found: list[Sheet] = []
    lines: list[str] = []
    in_quotes, may_be_heading = False, True
    for line in io.StringIO(text):
        heading = HEADING.fullmatch(line) if may_be_heading else None
        if heading or not found:
            name, hidden = heading.groups() if heading else ("Sheet1", None)
            found.append(Sheet(name, bool(hidden), _unmarked(lines := [], shown), set()))
        if not heading:
            lines.append(line)
            in_quotes ^= bool(line.count('"') % 2)
        may_be_heading = line == "\n" and not in_quotes
    return found


def _unmarked(lines: list[str], shown: str) -> Iterator[Row]:
    for number, cells in tables.records(lines, ",", shown):
        if any(cells):
            hidden = cells[-1] == HIDDEN_ROW
            texts = [cell.removesuffix(HIDDEN_COLUMN) for cell in (cells[:-1] if hidden else cells)]
            yield Row(number, texts, {}, hidden)
