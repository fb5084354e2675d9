"""A table: named columns, and rows that can be read any number of times."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from moot.core._errors import InputError
from moot.files._headers import WITHIN, column_names, find_header
from moot.files._sheets import MERGED, Row
from moot.files._spool import Spool

MAX_CELLS = 100_000_000
GENERAL = "General"


class Cell(NamedTuple):
    """One cell of a `Table` as it was saved: its `value`, its `number_format`, and the `text` that it shows."""

    #: A workbook's text, number, truth value, date or duration; a CSV file's text; or a JSON value. None if empty.
    value: Any
    #: As Excel writes it, such as `0000` or `0.0%`.
    number_format: str
    #: The text that the cell shows.
    text: str


class Table(ABC):
    """A table with named columns, as `read_table` returns it.

    Iterating gives each row as a dictionary by column name. A value is the text that its cell shows, or a JSON value if
    the file is JSON Lines. `len(table)` is the number of rows.

    The source is read once, so the rows stay the same if the file changes. A large table is kept in a temporary file.
    """

    #: The names of the columns, in order. No two are the same.
    columns: list[str]
    #: The text around the table, such as its title, line by line.
    left_out: list[str]
    #: The positions, from 0, of the rows that the sheet hides or filters out. They are rows like any other.
    hidden: set[int]
    #: The name of the sheet that the table was read from, if it came from a workbook.
    sheet: str | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __iter__(self) -> Iterator[dict[str, Any]]: ...

    @abstractmethod
    def cells(self) -> Iterator[list[Cell]]:
        """Yield each row as a list of `Cell`, with one cell for each column."""

    def __repr__(self) -> str:
        return f"<Table of {len(self):,} rows with the columns {self.columns}>"


class CellTable(Table):
    """A table made of the rows below a header.

    `separator` is given if the rows were split from lines of text. A row with more cells than the header is then an
    error.
    """

    def __init__(self, rows: Iterable[Row], shown: str, separator: str | None = None) -> None:
        rest = iter(rows)
        if not (first := [*islice(rest, 2 * WITHIN)]):
            raise InputError(f"{shown} is empty")
        start, height, headings = find_header(first, shown, is_grid=separator is None)
        self.left_out = [" ".join(filter(None, row.texts)) for row in first[:start]]
        self.hidden = set()
        used = {index for index, heading in enumerate(headings) if heading}

        def body() -> Iterator[tuple[list[str], dict[int, tuple[Any, str]]]]:
            header = [row.texts for row in first[start : start + height]] if len(used) > 1 else []
            count, widest, named = 0, len(headings), next(at for at, each in enumerate([*headings, ""]) if not each)
            for row in chain(first[start + height :], rest):
                if row.texts in header:  # joined files and printed pages repeat the header
                    continue
                if len(row.texts) > named:
                    if separator and any(row.texts[len(headings) :]):
                        raise InputError(_too_many_cells(shown, row, first[start], separator))
                    used.update(at for at, text in enumerate(row.texts) if text)
                    widest = max(widest, len(row.texts))
                if row.hidden:
                    self.hidden.add(count)
                count += 1
                if count * widest > MAX_CELLS:
                    raise InputError(f"{shown} has more than the limit of {MAX_CELLS:,} cells")
                yield row.texts, row.originals

        self._rows = Spool(body())
        self._indexes = sorted(used)
        self.columns = column_names((at, headings[at] if at < len(headings) else "") for at in self._indexes)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        above: Sequence[str] = ()
        for saved, _ in self._rows:
            texts = self._picked(saved)
            if MERGED in texts and above:  # a row is often read alone, so its mark must include the merged figure
                texts = [_merged(top) if text == MERGED else text for text, top in zip(texts, above, strict=True)]
            above = texts
            yield dict(zip(self.columns, texts, strict=True))

    def cells(self) -> Iterator[list[Cell]]:
        for saved, originals in self._rows:
            pairs = zip(self._indexes, self._picked(saved), strict=True)
            yield [Cell(*originals.get(at, (text or None, GENERAL)), text) for at, text in pairs]

    def _picked(self, texts: list[str]) -> list[str]:
        return [texts[at] if at < len(texts) else "" for at in self._indexes]


class ObjectTable(Table):
    """A table of JSON objects. The columns are all their keys, and a row has None for a key that its object lacks."""

    def __init__(self, objects: Iterable[dict[str, Any]], shown: str) -> None:
        keys: dict[str, None] = {}

        def noted() -> Iterator[dict[str, Any]]:
            for count, each in enumerate(objects, 1):
                keys.update(dict.fromkeys(each))
                if count * len(keys) > MAX_CELLS:
                    raise InputError(f"{shown} has more than the limit of {MAX_CELLS:,} cells")
                yield each

        self._rows = Spool(noted())
        if not keys:
            raise InputError(f"{shown} is empty")
        self.columns, self.left_out, self.hidden = [*keys], [], set()

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return ({column: row.get(column) for column in self.columns} for row in self._rows)

    def cells(self) -> Iterator[list[Cell]]:
        return ([Cell(value, GENERAL, _as_text(value)) for value in row.values()] for row in self)


def _as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _merged(above: str) -> str:
    return above if above.startswith(MERGED[:-1]) else f"{MERGED[:-1]}: {above}]"


def _too_many_cells(shown: str, row: Row, header: Row, separator: str) -> str:
    return (
        f"{shown}, line {row.number}: this row has more cells than the header on line {header.number}. "
        f"Put quotes around a text that holds {separator!r}, name every column, or remove any title above the header"
    )
