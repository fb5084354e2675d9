"""The table of results: the input's columns, then the output's fields, then how each row ended."""

import json
from collections.abc import Iterator
from typing import Any

from moot.batches._outcomes import WHOLE
from moot.batches._worklist import Row, Worklist
from moot.ext import Cell, Table

#: With more fields than this, the whole output goes in one column. Otherwise outputs whose keys are data, such as
#: counts by word, would have a column for every key of every row.
MOST_FIELDS = 200
STALE = "from an earlier version of the team or the task"


class Layout:
    def __init__(self, table: Table, worklist: Worklist) -> None:
        self._table, self._worklist = table, worklist
        fields: dict[str, None] = {}
        has_notes = False
        for row in worklist.rows():
            has_notes = has_notes or bool(_note(row))
            if row.outcome and row.outcome.fields and len(fields) <= MOST_FIELDS:
                fields |= dict.fromkeys(row.outcome.fields)
        self._is_whole = len(fields) > MOST_FIELDS
        self._fields = [WHOLE] if self._is_whole else [*fields]
        self._endings = ["status", "error", *["note"] * has_notes, "run"]
        self._taken = {column.casefold() for column in table.columns}
        #: A sentence for each column that could not have its own name.
        self.notes: list[str] = []
        endings = [self._name(name, "row", f"each row's {name}") for name in self._endings]
        outputs = [self._name(name, "output", f"the output's {name!r}") for name in self._fields]
        self.header = [*table.columns, *outputs, *endings]

    def _name(self, wanted: str, prefix: str, what: str) -> str:
        """Return an unused column name. Case is ignored in the comparison, as spreadsheets and databases ignore it."""
        name, number = wanted, 1
        while name.casefold() in self._taken or not name.strip():
            name, number = f"{prefix}_{wanted}" + f"_{number}" * (number > 1), number + 1
        self._taken.add(name.casefold())
        if name != wanted:
            self.notes.append(f"{what} is in the column {name!r}, since another column has that name")
        return name

    def __iter__(self) -> Iterator[list[Cell]]:
        for shown, cells, row in zip(self._table, self._table.cells(), self._worklist.rows(), strict=True):
            # Only JSON input distinguishes null from empty text. In other formats, an empty cell is empty text.
            given = [
                cell_of("") if cell.value is None and value is not None else cell
                for cell, value in zip(cells, shown.values(), strict=True)
            ]
            outcome = row.outcome
            fields = (outcome and outcome.fields) or {}
            values = [fields or None] if self._is_whole else [*map(fields.get, self._fields)]
            ending = {"status": "pending", "error": "", "note": _note(row), "run": ""}
            if outcome:
                ending |= {"status": outcome.status, "error": outcome.error, "run": row.run_id}
            yield [*given, *map(cell_of, [*values, *map(ending.get, self._endings)])]


def cell_of(value: Any) -> Cell:
    """The cell of a JSON value."""
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return Cell(value, "General", text)


def _note(row: Row) -> str:
    return "; ".join(filter(None, [STALE * row.is_stale, row.outcome and row.outcome.note]))
