"""Converts every table to one form: CSV with commas and decimal points, and no empty rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from moot.core._errors import InputError

MAX_CHARACTERS, MAX_LINES = 64_000_000, 2_000_000
#: A figure, with whatever sign, currency or unit stands around it.
FIGURE = re.compile(r"([^\w.,]{0,4})([0-9](?:[0-9.,]*[0-9])?)([^\d.,]{0,5})")
#: The pattern of a number, for each decimal mark.
NUMBERS = {
    ",": re.compile(r"(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?"),
    ".": re.compile(r"(\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?"),
}
DATE = re.compile(r"\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d")
#: The possible separators for each file suffix, with the likeliest first.
SEPARATORS = {".csv": ",;\t|", ".tsv": "\t,;|"}
#: Excel's own way to name the separator.
DECLARED = re.compile(r'"?sep=([^\n"])"?[,;\t]*\n')
#: The separator is detected from this many characters.
SAMPLE = 1_000_000
AS_WRITTEN = "save it as .xlsx, or name it .txt to pass it on as written"


def read(text: str, suffix: str, shown: str) -> str:
    rows, separator = split(text, SEPARATORS[suffix], shown)
    for line, column, figure in decimal_commas(rows, shown) if separator == ";" else ():
        rows[line][column] = figure
    return write(rows.values(), shown)


def split(text: str, separators: str, shown: str) -> tuple[dict[int, list[str]], str]:
    """Return the rows, by the line on which each starts, and the separator that the text uses."""
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{shown} has more than the limit of {MAX_LINES:,} lines")
    text = unfenced(text)
    separator = separator_of(text, separators)
    try:
        rows = {line: [*map(trimmed, row)] for line, row in records(io.StringIO(text), separator, shown)}
    except InputError as error:
        raise InputError(f"{error.cause}, {AS_WRITTEN}") from None
    return rows, separator


def unfenced(text: str) -> str:
    """Remove the code fence around a text that was pasted from a chat. Line numbers stay the same."""
    fenced = re.fullmatch(r"(?s)```\w*(\n.*\n)```\s*", text)
    return fenced[1] if fenced else text


def records(lines: Iterable[str], separator: str, shown: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line on which each row starts, and the row's cells as they were saved."""
    rest = iter(lines)
    first = next(rest, "")
    reader = csv.reader(
        chain(["\n" if DECLARED.match(first) else first], rest), delimiter=separator, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{shown}, line {line}: not a valid table ({error}). Check its quotes") from None


def trimmed(cell: str) -> str:
    """Strip the white space around a cell. A text of several lines keeps the indent of its first line."""
    bare = cell.strip()
    return cell.lstrip("\n").rstrip() if "\n" in bare else bare


def separator_of(text: str, candidates: str) -> str:
    """Return the declared separator, or else the candidate that splits the most rows into the same number of cells.

    On a tie, the first candidate wins.
    """
    if declared := DECLARED.match(text):
        return declared[1]

    def fit(separator: str) -> int:
        widths: list[int] = []
        with suppress(csv.Error):
            rows = csv.reader(io.StringIO(text[:SAMPLE]), delimiter=separator, skipinitialspace=True, strict=True)
            widths.extend(map(len, islice(filter(None, rows), 200)))
        cut = Counter(width for width in widths if width > 1)
        return max(cut.values()) if 2 * cut.total() > len(widths) else 0

    return max(candidates, key=fit)


def decimal_commas(rows: dict[int, list[str]], shown: str) -> Iterator[tuple[int, int, str]]:
    """Yield the line and column of each figure that uses a decimal comma, and the figure with a decimal point.

    Spreadsheets separate cells with semicolons in regions where 1,5 is one and a half. Only the other figures can show
    what 1,500 or 1.500 means.
    """

    def figures() -> Iterator[tuple[int, int, re.Match[str], str]]:
        """Yield each figure that has a comma or a point, with the decimal marks that would make it a valid number."""
        for line, row in rows.items():
            for column, cell in enumerate(row):
                if ("," in cell or "." in cell) and (found := FIGURE.fullmatch(cell)) and not DATE.fullmatch(found[2]):
                    marks = "".join(mark for mark, number in NUMBERS.items() if number.fullmatch(found[2]))
                    yield line, column, found, marks

    seen = {(column, marks) for _, column, _, marks in figures()}
    anywhere = {marks for _, marks in seen} & {",", "."}
    for line, column, found, marks in figures():
        if (column, "") in seen:  # in a column with 1,2,3 or 1.2.3, the cells are lists or versions
            continue
        used = {mark for mark in ",." if (column, mark) in seen} or anywhere
        if marks == ",." and len(used) != 1:
            raise InputError(
                f"{shown}, line {line}: the mark in {found[0]!r} could be for thousands or decimals; {AS_WRITTEN}"
            )
        if marks == "," or (marks == ",." and used == {","}):
            yield line, column, found[1] + found[2].replace(".", "").replace(",", ".") + found[3]


def write(rows: Iterable[Sequence[str]], shown: str) -> str:
    """Return the rows as CSV, without empty rows and margins.

    A title stays above the header, on its own line and in its own column.
    """
    kept, size = [], 0
    for row in rows:
        size += sum(map(len, row)) + len(row) + 1
        check_size(size, shown)
        if filled := [index for index, cell in enumerate(row) if cell]:
            kept.append((filled[0], row[: filled[-1] + 1]))
    left = min((first for first, _ in kept), default=0)
    width = max((len(row) for _, row in kept), default=0)
    check_size(len(kept) * width, shown)
    titles = next((index for index, (first, row) in enumerate(kept) if len(row) - first > 1), 0)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(row[left:] for _, row in kept[:titles])
    writer.writerows([*row[left:], *[""] * (width - len(row))] for _, row in kept[titles:])
    return text.getvalue()


def check_size(characters: int, shown: str) -> None:
    if characters > MAX_CHARACTERS:
        raise InputError(f"{shown} expands past the limit of {MAX_CHARACTERS:,} characters")
