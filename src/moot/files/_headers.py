"""Which row of a table is its header, and what its columns are called."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise, zip_longest
from statistics import median_high
from typing import NamedTuple

from moot.core._errors import InputError
from moot.files._sheets import MERGED, Row

#: The header is searched for in this many rows. The same number of further rows is read to judge the candidates.
WITHIN = 20
LONGEST_HEADING = 60
#: A cell that holds a number, an amount, a date or a time, and no words.
_VALUE = re.compile(r"[^\w\s]{0,3} ?\d[\d.,:/\- ]*(?:[eE][-+]?\d+)? ?(?:[^\w\s]{0,2}|[万亿]?元|[万亿])")
#: The values that are usual as headings: years, months and days.
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/.]\d\d?){0,2}|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d")
#: Matches a label, such as `Exported:` or `制表人：张三`.
_LABEL = re.compile(r"[^:：]{1,30}(?:：|:(?: |$))")
#: Matches a typical column name that is never a title, such as `name`, `order_id` or `姓名`.
_COLUMN_NAME = re.compile(r"[a-z][a-z\d_]*|(?i:id|name)|姓名|名称|编号|序号")
_COMMENT = re.compile(r"# (?!of )|//")


class Header(NamedTuple):
    #: The number of rows above the header, and the number of rows in the header.
    start: int
    height: int
    #: The heading of each column. It is empty for a column without a heading.
    headings: list[str]


def find_header(rows: Sequence[Row], shown: str, *, is_grid: bool) -> Header:
    """Find the header among a table's first non-empty `rows`.

    `is_grid` means that the rows come from a sheet. Unlike in a text file, no stray separator can have split a cell.
    """
    candidates = (at for at in range(min(len(rows), WITHIN) - 1, 0, -1) if _is_below_titles(rows, at, is_grid))
    start = next(candidates, 0)
    for top in (start - 1, start):
        if top >= 0 and _has_two_levels(rows, top):
            return Header(top, 2, _joined(rows[top].texts, rows[top + 1].texts))
    if _is_data(rows[start], rows[start + 1 :]):
        cells = ", ".join(map(repr, _filled(rows[start])[:5]))
        raise InputError(
            f"{shown} seems to have no header, since its first row holds values ({cells[:200]}). "
            "Add a row that names each column in words"
        )
    return Header(start, 1, rows[start].texts)


def column_names(headings: Iterable[tuple[int, str]]) -> list[str]:
    """Give each (index, heading) pair a unique name: `name`, `name (2)`, or `column 3` if the heading is empty."""
    wanted = [" ".join(heading.split()) or f"column {index + 1}" for index, heading in headings]
    taken, counts, names = set(wanted), dict.fromkeys(wanted, 0), []
    for heading in wanted:
        counts[heading] += 1
        name = heading
        while counts[heading] > 1 and (name := f"{heading} ({counts[heading]})") in taken:
            counts[heading] += 1
        taken.add(name)
        names.append(name)
    return names


def are_headings(cells: Sequence[str]) -> bool:
    """Whether these could all be names of columns: short, and neither values nor sentences."""
    return not any(
        len(cell) > LONGEST_HEADING
        or cell.endswith(("。", "！", "!"))
        or (is_value(cell) and not _PERIOD.fullmatch(cell))
        for cell in cells
    )


def is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell))


def heads_values(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row has a word above a column of values. Only a header has that."""
    for column, heading in enumerate(row.texts):
        if heading and not is_value(heading):
            cells = [each.texts[column] for each in below if column < len(each.texts) and each.texts[column]]
            if 2 * sum(map(is_value, cells)) > len(cells):
                return True
    return False


def _filled(row: Row) -> list[str]:
    return [text for text in row.texts if text]


def _is_below_titles(rows: Sequence[Row], at: int, is_grid: bool) -> bool:
    """Whether the row at index `at` is a header with only titles and notes above it."""
    above, row, below = rows[:at], rows[at], rows[at + 1 :]
    size = len(_filled(row))
    is_apart = row.number > above[-1].number + 1 + sum(text.count("\n") for text in above[-1].texts) * (not is_grid)
    if size == 1:  # a single column has a title only if its only blank row is between the title and the header
        is_close = bool(below) and below[-1].number - row.number == len(below) > 1
        is_title = all(len(_filled(each)) == 1 and len(_filled(each)[0].split()) > 1 for each in above)
        return at <= 2 and is_apart and is_close and is_title and _is_one_word(row) and _width(below) == 1
    is_padded = is_grid or len(above[0].texts) == len(row.texts)
    is_first_wide_row = is_padded and size > 2 and _width(below) > 1 and all(len(_filled(x)) == 1 for x in above)
    if not (are_headings(row.texts) or _counts_up(row) or is_first_wide_row):
        return False
    is_certain = is_apart or heads_values(row, below)
    is_regular = all(len(each.texts) == len(row.texts) for each in below)
    if not (is_padded or is_certain or is_regular):
        return False  # more likely one column of text, with commas in it

    def is_title_row(title: Row) -> bool:
        cells = _filled(title)
        is_note = len(cells) < size or is_apart or any(map(is_value, cells))
        if is_certain and (_COMMENT.match(cells[0]) or (_LABEL.match(cells[0]) and is_note)):
            return True
        if not is_certain and _COLUMN_NAME.fullmatch(cells[0]):
            return False  # this row is itself a header, whose other columns have no names
        if len(cells) >= size or (not title.texts[0] and row.texts[0] and len(cells) == size - 1):
            return False  # a header may leave out the name of the first column
        if len(cells) >= _width(below):  # the rows below need no more headings than this row has
            return len(cells) == 1 and (is_grid or is_regular) and at <= 2 and (at == 1 or is_apart or size > 2)
        return is_certain or 2 * len(cells) <= size

    return all(map(is_title_row, above))


def _is_one_word(row: Row) -> bool:
    return _filled(row)[0].isidentifier()


def _width(rows: Sequence[Row]) -> int:
    """How many cells a row usually fills."""
    return median_high([len(_filled(row)) for row in rows] or [0])


def _counts_up(row: Row) -> bool:
    """Whether the row's numbers rise in equal steps, like days of a month or sizes across the top of a table."""
    values = [text for text in row.texts if is_value(text)]
    if len(values) < 3 or not all(each.isdecimal() and len(each) < 10 for each in values):
        return False
    first, step = int(values[0]), int(values[1]) - int(values[0])
    return step > 0 and all(int(each) == first + index * step for index, each in enumerate(values))


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    values = [text for text in row.texts if is_value(text)]
    if not values or _counts_up(row) or heads_values(row, below):
        return False
    if not all(map(_PERIOD.fullmatch, values)):
        return True
    pairs = zip(row.texts, below[0].texts if below else [], strict=False)
    return any(len(top) > 4 and _PERIOD.fullmatch(top) and _PERIOD.fullmatch(under) for top, under in pairs)


def _has_two_levels(rows: Sequence[Row], top: int) -> bool:
    """Whether row `top` names groups of columns, as merged cells do, and the next row names the columns in them."""
    if top + 2 >= len(rows) or len(_filled(rows[top])) < 2 or rows[top + 1].number > rows[top].number + 1:
        return False
    upper, lower = rows[top], rows[top + 1]
    pairs = [*zip_longest(upper.texts, lower.texts, fillvalue="")]
    has_group = any(a and b and not c and d for (a, b), (c, d) in pairwise(pairs))
    if not (has_group and are_headings(upper.texts + lower.texts)) or any(map(_LABEL.match, upper.texts)):
        return False
    is_merged_down = any(a and b in (a, MERGED) for a, b in pairs)
    has_repeats = len({*_filled(lower)}) < len(_filled(lower))
    is_left_blank = any(a and not b for a, b in pairs)
    return is_merged_down or ((has_repeats or is_left_blank) and heads_values(lower, rows[top + 2 :]))


def _joined(upper: list[str], lower: list[str]) -> list[str]:
    headings, group = [], ""
    for top, own in zip_longest(upper, lower, fillvalue=""):
        if not own or own in (top, MERGED):
            headings.append(top)
            group = ""
        else:
            group = top or group
            headings.append(f"{group} {own}".strip())
    return headings
