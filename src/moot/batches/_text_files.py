"""Writes a table as CSV or as JSON Lines. Each writer returns notes for the person who will read the file."""

import csv
import json
import re
from codecs import getwriter
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

from moot.batches._report import count
from moot.ext import Cell

#: Matches text that a spreadsheet would treat as a formula. A lone sign, or a number with its sign, is not a formula.
_FORMULA = re.compile(r"(?![-+](?:[$€£¥￥]?\.?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?%?)?\Z)\s*[-+=@]")


def write_csv(file: BinaryIO, header: Sequence[str], rows: Iterable[Sequence[Cell]], separator: str) -> list[str]:
    """Write CSV with a byte order mark. Without that mark, Excel does not read the file as UTF-8."""
    writer = csv.writer(getwriter("utf-8-sig")(file, "backslashreplace"), delimiter=separator)
    guarded = 0

    def as_text(text: str) -> str:
        nonlocal guarded
        if not _FORMULA.match(text):
            return text
        guarded += 1
        return f"'{text}"

    writer.writerow(map(as_text, header))
    for row in rows:
        writer.writerow(as_text(cell.value if isinstance(cell.value, str) else cell.text) for cell in row)
    note = (
        f"{count(guarded, 'cell')} that a spreadsheet would take for a formula got a ' in front; "
        "in .xlsx and .jsonl such text is unchanged"
    )
    return [note] if guarded else []


def write_json_lines(file: BinaryIO, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> list[str]:
    for row in rows:
        line = json.dumps(dict(zip(header, map(_as_json, row), strict=True)), ensure_ascii=False)
        # Escape these Unicode line separators, because many programs split lines at them too.
        line = re.sub("[\x85\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", line)
        file.write(f"{line}\n".encode(errors="backslashreplace"))
    return []


def _as_json(cell: Cell) -> Any:
    """A cell's JSON value. A date, or a number with a format such as 0000, becomes the text that the cell shows."""
    is_plain = isinstance(cell.value, int | float) and cell.number_format == "General"
    return cell.value if is_plain or isinstance(cell.value, str | bool | list | dict | None) else cell.text
