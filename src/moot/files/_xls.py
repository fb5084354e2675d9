"""The rows of a workbook in Excel's old format, through xlrd."""

import io
from collections.abc import Iterator
from typing import Any

import xlrd
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

from moot.files._number_formats import BUILT_IN, GENERAL, number_format
from moot.files._sheets import Merge, Row, Sheet, place, with_merges


def sheets(raw: bytes) -> Iterator[Sheet]:
    book = xlrd.open_workbook(file_contents=raw, formatting_info=True, ragged_rows=True, logfile=io.StringIO())
    for sheet in book.sheets():
        merges = [Merge(top + 1, bottom, left, end - 1) for top, bottom, left, end in sheet.merged_cells]
        hidden = {column for column, info in sheet.colinfo_map.items() if info.hidden}
        yield Sheet(sheet.name, bool(sheet.visibility), with_merges(_rows(book, sheet), merges), hidden)


def _rows(book: Any, sheet: Any) -> Iterator[Row]:
    epoch = CALENDAR_MAC_1904 if book.datemode else CALENDAR_WINDOWS_1900
    for index, cells in enumerate(sheet.get_rows()):
        row = Row(index + 1, [], {}, index in sheet.rowinfo_map and bool(sheet.rowinfo_map[index].hidden))
        for column, cell in enumerate(cells):
            if (value := cell.value) == "":
                continue
            key = book.xf_list[cell.xf_index].format_key
            style = number_format(book.format_map[key].format_str or BUILT_IN.get(key, GENERAL))
            if cell.ctype == xlrd.XL_CELL_TEXT:
                text = style.text(value.strip())
            elif cell.ctype == xlrd.XL_CELL_BOOLEAN:
                value, text = bool(value), str(bool(value)).upper()
            elif cell.ctype == xlrd.XL_CELL_ERROR:
                value = text = xlrd.error_text_from_code.get(value, "#VALUE!")
            else:
                value, text = style.read(int(value) if value.is_integer() and abs(value) < 1e15 else value, epoch)
            if text:
                place(row, column, text, (value, style.code))
        if row.texts:
            yield row
