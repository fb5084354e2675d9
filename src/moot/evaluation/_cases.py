"""Cases, from a table or from JSON Lines."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from moot.core._data import as_text, encode
from moot.core._errors import InputError
from moot.files import _tables as tables
from moot.files._reading import read_text

Case = dict[str, Any]
#: The fields that an evaluation uses, each with the names that it may have. The standard name comes first.
FIELDS = {
    "id": ("id", "编号"),
    "input": ("input", "task", "question", "prompt", "输入", "任务", "问题"),
    "expected": (
        "expected",
        "answer",
        "output",
        "expected_output",
        "reference",
        "期望",
        "期望输出",
        "答案",
        "标准答案",
        "参考答案",
        "正确答案",
    ),
}
_BETWEEN = re.compile(r"(?:[\s,\[\]]|```\w*)*")


def read_cases(path: str | os.PathLike[str], *, encoding: str | None = None, expected: bool = False) -> list[Case]:
    """Read evaluation cases from a JSON Lines, CSV or TSV file.

    Each case needs an `input`. With `expected=True`, each case also needs an `expected` value. `encoding` is needed
    only if the file's encoding cannot be detected.
    """
    text, suffix = read_text(path, encoding), Path(path).suffix.lower()
    rows = _table(text, suffix, str(path)) if suffix in tables.SEPARATORS else _objects(text, str(path))
    return checked(((f"{path}, line {line}", row) for line, row in rows), expected, str(path))


def checked(rows: Iterable[tuple[str, Any]], expected: bool, source: str) -> list[Case]:
    """Check (location, row) pairs, and return cases with an `id` and an `input`. Other fields stay, for the scorer."""
    cases: dict[str, Case] = {}
    for where, row in rows:
        if not isinstance(row, dict):
            raise InputError(f'{where}: a case is an object, such as {{"input": "2 + 2?", "expected": "4"}}')
        case, keys = dict(row), {str(key).strip().casefold(): key for key in row}
        for field, names in FIELDS.items():
            found = [field] if field in keys else [name for name in names if name in keys]
            if found[1:]:
                raise InputError(
                    f"{where}: both {found[0]!r} and {found[1]!r} could be the `{field}`; "
                    f"rename one of them to `{field}`"
                )
            if found:
                case[field] = case.pop(keys[found[0]])
        try:
            encode(case)
        except InputError as error:
            raise InputError(f"{where}: {error.cause}") from None
        if not as_text(case.get("input")).strip():
            raise InputError(f"{where}: this case has no `input`")
        if expected and not as_text(case.get("expected")).strip():
            raise InputError(f"{where}: this case has no `expected` to match; add it, or score by a function or judge")
        case["id"] = as_text(case.get("id")) or str(len(cases) + 1)
        if cases.setdefault(case["id"], case) is not case:
            raise InputError(f"{where}: an earlier case has the id {case['id']!r} too")
    if not cases:
        raise InputError(f"{source} holds no cases")
    return [*cases.values()]


def _objects(text: str, shown: str) -> Iterator[tuple[int, Any]]:
    """Yield each JSON object with its line number.

    There may be one object on each line. Objects may also span several lines or be in one array, as in edited and
    exported files.
    """
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while (gap := _BETWEEN.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            row, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            hint = "" if text[start] == "{" else "; each case is a JSON object, unless the file is named .csv"
            raise InputError(f"{shown}, line {line}: not valid JSON ({cause}){hint}") from None
        yield line, row


def _table(text: str, suffix: str, shown: str) -> Iterator[tuple[int, Any]]:
    separators = tables.SEPARATORS[suffix]
    one_column = text.lstrip().partition("\n")[0].strip('" ').casefold() in FIELDS["input"]
    try:
        rows, separator = tables.split(text, separators[0] if one_column else separators, shown)
        doubtful = next(tables.decimal_commas(rows, shown), None) if separator == ";" else None
    except InputError as error:  # remove the advice to use another file type, which does not apply here
        raise InputError(error.cause.removesuffix(tables.AS_WRITTEN).rstrip(",; ")) from None
    if doubtful:  # a report can use the likelier reading, but a score must be exact
        line, column, figure = doubtful
        raise InputError(
            f"{shown}, line {line}: {rows[line][column]!r} could be text or the number {figure}; "
            "save the file with commas between its cells, or as JSON Lines"
        )
    header: list[str] = []
    for line, row in ((line, row) for line, row in rows.items() if any(row)):
        if header and any(row[len(header) :]):
            raise InputError(
                f"{shown}, line {line}: more cells than the header has; put text with {separator!r} in quotes"
            )
        if header and row[: len(header)] != header:  # joined files repeat the header
            yield line, {name: cell for name, cell in zip_longest(header, row, fillvalue="") if name}
        elif any(cell.casefold() in FIELDS["input"] for cell in row):  # any rows above the header are titles
            header = row[: max(at for at, cell in enumerate(row) if cell) + 1]
            if len({*filter(None, map(str.casefold, header))}) < len([*filter(None, header)]):
                raise InputError(f"{shown}, line {line}: two columns have the same name")
    if not header:
        raise InputError(f"{shown} needs a header row with a column named one of: {', '.join(FIELDS['input'])}")
