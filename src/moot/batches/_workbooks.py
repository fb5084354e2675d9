"""Writing a table as an Excel workbook, a row at a time."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import date, time, timedelta
from itertools import chain
from typing import Any, BinaryIO

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from moot import InputError
from moot.ext import Cell

#: Excel's limits. A cell's length is in UTF-16 units.
MOST_ROWS, MOST_COLUMNS, LONGEST_CELL, MOST_DIGITS = 1_048_576, 16_384, 32_767, 15
#: Excel shows a longer number as 1.2E+11, unless its format says otherwise.
MOST_DIGITS_SHOWN = 11
NARROWEST, WIDEST = 8, 50
#: XML cannot hold these characters, so a workbook writes them as `_x001B_`. Text that looks like that is escaped too.
_ESCAPED = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
#: Text that Excel would turn into a formula or a number as soon as somebody edited its cell.
_CONVERTIBLE = re.compile(r"[-+=@]|[0-9]+\Z")


def check_size(rows: int, columns: int) -> None:
    if rows >= MOST_ROWS or columns > MOST_COLUMNS:
        raise InputError(
            f"a workbook holds at most {MOST_ROWS - 1:,} rows and {MOST_COLUMNS:,} columns; write .csv or .jsonl"
        )


def write_workbook(file: BinaryIO, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> list[str]:
    """Write a workbook. `rows` is read twice. Text too long for a cell continues in extra columns at the end."""
    widths, parts = [*map(_width, header)], [1] * len(header)
    for row in rows:
        for column, cell in enumerate(row):
            if widths[column] < WIDEST:
                widths[column] = max(widths[column], _width(cell.text))
            parts[column] = max(parts[column], len(_pieces(_text(cell))))
    further = [(column, part) for column, most in enumerate(parts) for part in range(1, most)]
    check_size(0, len(header) + len(further))
    book = Workbook(write_only=True)
    sheet = book.create_sheet("results")
    sheet.freeze_panes = "A2"
    for column, width in enumerate(widths, 1):
        sheet.column_dimensions[get_column_letter(column)].width = width + 2
    names = chain(header, (f"{header[column]} (part {part + 1})" for column, part in further))
    headings = [_text_cell(sheet, _pieces(name)[0]) for name in names]
    for heading in headings:
        heading.font = Font(bold=True)
    sheet.append(headings)
    for row in rows:
        pieces = {column: _pieces(_text(row[column])) for column, _ in further}
        rest = [_text_cell(sheet, "".join(pieces[column][part : part + 1])) for column, part in further]
        sheet.append([*(_cell(sheet, cell) for cell in row), *rest])
    book.save(file)
    return [
        f"some texts in {name!r} are too long for a cell, and go on in the column '{name} (part 2)'"
        for name, most in zip(header, parts, strict=True)
        if most > 1
    ]


def _cell(sheet: Any, cell: Cell) -> Any:
    value, number_format = cell.value, cell.number_format
    if isinstance(value, int | float):
        is_exact = abs(value) < 10**MOST_DIGITS if isinstance(value, int) else math.isfinite(value)
        if number_format == "General" and isinstance(value, int) and abs(value) >= 10**MOST_DIGITS_SHOWN:
            number_format = "0"
    else:
        is_exact = isinstance(value, date | time | timedelta) and not getattr(value, "tzinfo", None)
    if not is_exact:
        return _text_cell(sheet, _pieces(_text(cell))[0])
    written = WriteOnlyCell(sheet, value)
    if number_format != "General":
        written.number_format = number_format
    return written


def _text_cell(sheet: Any, text: str) -> Any:
    if not text:
        return None
    written = WriteOnlyCell(sheet, text)
    written.data_type = "s"  # otherwise text that starts with = would be a formula, and #N/A an error
    if _CONVERTIBLE.match(text):
        written.quotePrefix = True
    return written


def _text(cell: Cell) -> str:
    return cell.value if isinstance(cell.value, str) else cell.text


def _pieces(text: str) -> list[str]:
    """Escape a text for a workbook, and split it into pieces that each fit in a cell."""
    pieces: list[str] = []
    while text or not pieces:
        size = LONGEST_CELL
        while (length := len((piece := _escape(text[:size])).encode("utf-16-le")) // 2) > LONGEST_CELL:
            size = min(size, len(text)) * LONGEST_CELL // length
        pieces.append(piece)
        text = text[size:]
    return pieces


def _escape(text: str) -> str:
    return _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", text)


def _width(text: str) -> int:
    """The column width that a text needs. A Chinese character is as wide as two letters."""
    start = text[:WIDEST]
    return min(max(len(start) if start.isascii() else len(start.encode("gbk", "replace")), NARROWEST), WIDEST)
