"""A table that was pasted into a text: Markdown, or lines with tabs, commas or semicolons."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile

from moot.core._errors import InputError
from moot.files import _tables as tables
from moot.files._headers import WITHIN, are_headings, heads_values
from moot.files._sheets import Row
from moot.files._table import CellTable, Table

SHOWN = "the pasted table"
SEPARATORS = "\t|,;，"
_RULE = re.compile(r"(?=.*\|)(?=.*-)[-:| \t]+\n?")
_FENCE = re.compile(r"\s*(```|~~~)")
#: Matches signs of a sentence that a heading lacks, such as a percentage, or a full stop followed by more words.
_PROSE = re.compile(r"\d ?(?:[%％]|percent)|[。！？]|[a-z]{3}[.!?] \S|[:：]$")


def table_in_text(text: str) -> Table | None:
    """Return the first table that was pasted into a text, or `None` if there is none.

    The table may be Markdown, or lines with tabs, commas or semicolons. The lines before and after it go to the table's
    `left_out`.
    """
    lines = [f"{line}\n" for line in re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))]
    for start in range(len(lines) - 1):
        for separator in (each for each in SEPARATORS if each in lines[start]):
            if _starts_a_table(lines, start, separator):
                rows, end = _extent(lines, start, separator)
                table = CellTable(rows, SHOWN, separator)
                around = [*lines[:start], *table.left_out, *lines[end:]]
                table.left_out = [line.strip() for line in around if line.strip() and not _FENCE.match(line)]
                return table
    return None


def _starts_a_table(lines: list[str], start: int, separator: str) -> bool:
    if separator == "|" and _RULE.fullmatch(lines[start + 1]):
        return True
    if _PROSE.search(lines[start]):
        return False
    rows: list[Row] = []
    with suppress(InputError):  # a quote that is not closed is reported once this is known to be a table
        rows.extend(islice((row for row in _rows(lines[start : start + 100], 0, separator) if any(row.texts)), WITHIN))
    if len(rows) < 2:
        return False
    header, *below = rows
    names = [*filter(None, header.texts)]
    if len(names) < 2 or not are_headings(names) or any(map(_PROSE.search, names)):
        return False
    below = [*takewhile(lambda row: len(row.texts) > 1, below)]
    widths = [len(row.texts) for row in below]
    if 2 * sum(width > len(header.texts) for width in widths) > len(widths) > 1 or not widths:
        return False
    if not (heads_values(header, below) or widths[0] == len(header.texts)):
        return False
    # Sentences have commas too: a Chinese one, or one that a space follows.
    could_be_prose = separator == "，" or (separator in ",;" and f"{separator} " in lines[start])
    return not could_be_prose or (heads_values(header, below) and not _is_a_wider_header(below[0], header))


def _is_a_wider_header(row: Row, than: Row) -> bool:
    return len(row.texts) > len(than.texts) and are_headings(row.texts)


def _extent(lines: list[str], start: int, separator: str) -> tuple[list[Row], int]:
    """The table's rows, and the index of the line after them. After a blank line, only a full row continues a table."""
    rows: list[Row] = []
    end, after_gap = len(lines), False
    for row in _rows(lines, start, separator):
        if len(row.texts) <= 1 and not any(row.texts):
            after_gap = True
        elif _FENCE.match(lines[row.number - 1]) or (after_gap and not _goes_on(rows, row, lines)):
            end = row.number - 1
            break
        elif any(row.texts):
            rows.append(row)
            after_gap = False
    while len(rows) > 1 and separator not in lines[rows[-1].number - 1]:  # drop text lines directly below the table
        end = rows.pop().number - 1
    return rows, end


def _goes_on(rows: list[Row], row: Row, lines: list[str]) -> bool:
    is_another = row.number < len(lines) and _RULE.fullmatch(lines[row.number]) and row.texts != rows[0].texts
    return len(row.texts) == len(rows[0].texts) and not is_another


def _rows(lines: list[str], start: int, separator: str) -> Iterator[Row]:
    if separator == "|":
        for number, line in enumerate(lines[start:], start + 1):
            if not (_RULE.fullmatch(line) and "--" in line) and not (number == start + 2 and _RULE.fullmatch(line)):
                cells = re.split(r"(?<!\\)\|", re.sub(r"^\||(?<!\\)\|$", "", line.strip()))
                yield Row(number, [*map(_without_markup, cells)], {})
        return
    for number, cells in tables.records(["\n"] * start + lines[start:], separator, SHOWN):
        if number > start:
            yield Row(number, [*map(tables.trimmed, cells)], {})


def _without_markup(cell: str) -> str:
    cell = re.sub(r"^(\*\*|`)(.+)\1$", r"\2", cell.strip())
    return re.sub(r"\\([!-/:-@\[-`{-~])", r"\1", re.sub(r"(?<!\\)<br ?/?>", "\n", cell))
