"""Rows and sheets, as every reader of a table gives them."""

import re
from collections.abc import Iterable, Iterator
from datetime import date, time
from typing import Any, NamedTuple

from moot.files._tables import FIGURE

#: Replaces a figure in the lower rows of a merged cell, so that the figure is counted only once.
MERGED = "[merged with above]"


class Row(NamedTuple):
    #: The row's line number in a text file, or its row number in a sheet, from 1.
    number: int
    texts: list[str]
    #: The value and number format of each cell for which the text alone is not enough, by column.
    originals: dict[int, tuple[Any, str]]
    hidden: bool = False


class Sheet(NamedTuple):
    name: str
    hidden: bool
    #: The non-empty rows. They are read lazily, and only once.
    rows: Iterator[Row]
    #: This set is filled in when the first row is read.
    hidden_columns: set[int]


class Merge(NamedTuple):
    """A merged range. Rows count from 1 and columns from 0, and both ends are included."""

    top: int
    bottom: int
    left: int
    right: int


def place(row: Row, column: int, text: str, original: tuple[Any, str] | None = None) -> None:
    if column == len(row.texts):
        row.texts.append(text)
    else:
        row.texts.extend([""] * (column + 1 - len(row.texts)))
        row.texts[column] = text
    if original:
        row.originals[column] = original


def with_merges(rows: Iterable[Row], merges: Iterable[Merge]) -> Iterator[Row]:
    """Repeat each merged label down its rows. Rows with no other text are dropped, so a tall title appears once."""
    starting: dict[int, list[Merge]] = {}
    for merge in merges:
        starting.setdefault(merge.top, []).append(merge)
    active: list[tuple[Merge, str, tuple[Any, str] | None]] = []
    for row in rows:
        if not active and row.number not in starting:
            yield row
            continue
        active = [each for each in active if each[0].bottom >= row.number]
        for merge, _, _ in active:
            _clear(row, merge.left, merge.right)
        if not any(row.texts):
            continue
        for merge, text, original in active:
            place(row, merge.left, text, original)
        for merge in starting.get(row.number, ()):
            if merge.left < len(row.texts) and (text := row.texts[merge.left]):
                _clear(row, merge.left + 1, merge.right)
                original = row.originals.get(merge.left)
                is_amount = _is_amount(text, original[0] if original else text)
                active.append((merge, MERGED, (None, "General")) if is_amount else (merge, text, original))
        yield row


def _clear(row: Row, left: int, right: int) -> None:
    """Empty the cells from `left` to `right`. A merged range can cover values that nobody sees."""
    for column in range(left, min(right + 1, len(row.texts))):
        row.texts[column] = ""
        row.originals.pop(column, None)


def _is_amount(text: str, value: Any) -> bool:
    if isinstance(value, bool | date | time) or re.match(r"0\d", text):  # 007 is an id
        return False
    return not isinstance(value, str) or bool(FIGURE.fullmatch(text))
