"""Builds the tables of documents as text, and keeps every value in its column."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from moot.files import _tables as tables
from moot.files._sheets import MERGED

MAX_COLUMNS = 1000
#: A number with its sign, currency or unit.
FIGURE = re.compile(
    r"[-+−(（]?(?:[A-Z]{0,3}[$€£¥￥₩₹]|[A-Z]{3} )? ?[-−]?\d[\d.,' ]{0,30} ?(?:[%‰]|[^\W\d]{1,4}|[$€£])?[)）]?"
)


class Size:
    """Counts a file's text as it is made, and enforces the size limit. A small file can repeat a text many times."""

    def __init__(self, shown: str) -> None:
        self.shown, self._characters = shown, 0

    def add(self, characters: int) -> None:
        self._characters += characters
        tables.check_size(self._characters, self.shown)


class Grid:
    """A table, filled row by row. Blank columns are kept, so a table that continues on the next page still lines up."""

    def __init__(self, size: Size) -> None:
        self._size = size
        self._rows: list[list[str]] = []
        self._above: list[str] = []

    def add(self, cells: Sequence[str | None]) -> None:
        """Add a row. None stands for a cell that is merged with the cell above.

        A merged label is repeated in that cell. A merged amount is not, because it must be counted only once.
        """
        row = [self._continued(column) if cell is None else cell for column, cell in enumerate(cells)]
        self._size.add(sum([len(text) for text, cell in zip(row, cells, strict=True) if cell is None]) + 4 * len(row))
        while row and not row[-1]:
            row.pop()
        self._above = row
        if any(cells):
            self._rows.append(row)

    def _continued(self, column: int) -> str:
        text = self._above[column] if column < len(self._above) else ""
        return MERGED if FIGURE.fullmatch(text) else text

    def as_csv(self) -> str:
        width = max(map(len, self._rows), default=0)
        if width == 1:  # a table with one column is only a frame around some text
            return self.as_lines()
        tables.check_size(width * len(self._rows), self._size.shown)
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in self._rows)
        return text.getvalue().removesuffix("\n")

    def as_lines(self) -> str:
        """Return the rows as plain lines. This is for a table inside a cell, where CSV would be quoted twice."""
        if all(len(row) == 1 for row in self._rows):
            return "\n".join(row[0] for row in self._rows)
        return "\n".join(" | ".join(row).replace("\n", " ") for row in self._rows)


#: A paragraph or a table.
Block = str | Grid


def as_text(block: Block) -> str:
    return block if isinstance(block, str) else block.as_csv()


def as_cell(blocks: Iterable[Block]) -> str:
    return "\n".join(filter(None, (block if isinstance(block, str) else block.as_lines() for block in blocks)))
