"""Chooses the output format from the file's extension."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

from moot import InputError
from moot.batches._text_files import write_csv, write_json_lines
from moot.ext import Cell, Table, needs_extra

#: Writes a header and rows to a file, and returns notes for the person who will read the file.
Writer = Callable[[BinaryIO, Sequence[str], Iterable[Sequence[Cell]]], list[str]]
_TEXT_WRITERS: dict[str, Writer] = {
    ".csv": partial(write_csv, separator=","),
    ".tsv": partial(write_csv, separator="\t"),
    ".jsonl": write_json_lines,
    ".ndjson": write_json_lines,
}


def writer_for(out: Path, table: Table) -> Writer:
    """Return the writer for `out`. Raise `InputError` if its format cannot hold the results of this table."""
    if writer := _TEXT_WRITERS.get(out.suffix.lower()):
        return writer
    if out.suffix.lower() != ".xlsx":
        raise InputError(f"cannot write {out}: its name must end in .xlsx, {', '.join(_TEXT_WRITERS)}")
    with needs_extra(f"writing {out}", "files"):
        from moot.batches._workbooks import check_size, write_workbook
    check_size(len(table), len(table.columns))
    return write_workbook
