"""Reading a table that a person laid out: its columns by their headings, and its rows by name."""

import re
from collections.abc import Mapping, Sequence

from moot.core._errors import InputError
from moot.files._figures import fold
from moot.files._headers import is_value
from moot.files._table import Table

TOTAL = re.compile(
    r"((.* )?(sub-?)?totals?"
    r"|((overall|weighted|total|portfolio|team)[ /]*)?(average|avg|mean|sum|summary)"
    r"|(overall|total|all)( (progress|completion|status|portfolio|projects?))?"
    r"|.*([合总小共] ?计|平均值?)|(项目)?(汇 ?总|总体|整体|全部)(项目|情况|进度)?)( ?\(.*\))?"
)
_NOTE = re.compile(r"\*|(data )?source|notes?|prepared by|updated|as of|备?注|说明|(数据|资料)?来源|制表")


def find_columns(
    table: Table, wanted: Mapping[str, Sequence[str]], named: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Find a table's columns by their headings, and return the heading for each key of `wanted`.

    `wanted` gives regular expressions for each key, best first. An expression must match a whole heading, written in
    lower case with single spaces and with `pct` for %. An expression that starts with `!` excludes the headings in
    which it is found. `named` gives the headings that the user chose for some keys, or `none`.

    A key that matches no column is left out. If two columns match equally well, `InputError` is raised.
    """
    named = {key: heading for key, heading in (named or {}).items() if key in wanted}
    free, found = {column: _tidy(column) for column in table.columns}, {}
    for key in dict.fromkeys([*named, *wanted]):
        if key not in named:
            fits = _best(free, wanted[key])
        elif not (fits := _called(named[key], free)) and fold(named[key]) not in ("none", "无"):
            headings = ", ".join(map(repr, table.columns[:30]))
            raise InputError(f"found no column for {key}={named[key]}. The headings are {headings}")
        if len(fits) > 1:
            clash = " and ".join(map(repr, fits))
            raise InputError(f"{clash} could each be the {key} column. Choose one, as in '{key}={fits[0]}'")
        if fits:
            found[key] = fits[0]
            del free[fits[0]]
    return found


def _called(name: str, free: dict[str, str]) -> list[str]:
    exact = [column for column in free if fold(column) == fold(name)]
    return exact or [column for column, heading in free.items() if heading == _tidy(name)]


def _best(free: dict[str, str], patterns: Sequence[str]) -> list[str]:
    never = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    allowed = {column: heading for column, heading in free.items() if not any(re.search(x, heading) for x in never)}
    for pattern in (each for each in patterns if not each.startswith("!")):
        if fits := [column for column, heading in allowed.items() if re.fullmatch(pattern, heading)]:
            return fits
    return []


def _tidy(heading: str) -> str:
    """Normalize a heading: `Change_%` and `changePct` both become `change pct`. A suffix such as `(2)` is removed."""
    heading = fold(re.sub(r"(?<=[a-z]{2})(?=[A-Z])| \(\d\)$", " ", heading[:100]))
    return " ".join(re.findall(r"[^\W_]+", re.sub("[$€£¥]", " amount ", heading).replace("%", " pct ")))


def rows_by_name(table: Table, column: str) -> tuple[dict[str, dict[str, str]], list[str]]:
    """Return a table's rows by name, and a list of the rows that were left out.

    A row's name is its cell in `column`, and its values are text. Totals and notes are left out, and the list has the
    first cell of each. A missing or repeated name raises `InputError`.
    """
    rows, left_out = {}, []
    for cells in table.cells():
        row = {key: " ".join(cell.text.split()) for key, cell in zip(table.columns, cells, strict=True)}
        first, *others = [*filter(None, row.values())] or [""]
        name, is_note = row[column], _NOTE.match(fold(first)) and not any(map(is_value, others))
        if is_note or (not others and len(row) > 1) or TOTAL.fullmatch(fold(name or first).strip(" .。:*")):
            left_out.append(first)
        elif not name or name in rows:
            where = f"row {','.join(row.values())[:80]!r}, column {column!r}"
            raise InputError(f"{where}: each row needs a name of its own, not {name!r}")
        else:
            rows[name] = row
    return rows, left_out
