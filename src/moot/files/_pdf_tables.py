"""Finds the tables on a PDF page.

A PDF has only text at positions, so a table is detected by its rules (drawn lines) or by the gaps between its columns.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from moot.files._grids import FIGURE, Grid, Size
from moot.files._pdf_layout import NEAR, Layout, Piece, Rule

#: The pieces of each cell. None is a cell that is merged with the one above.
Row = Sequence[list[Piece] | None]
#: In a table without rules, one cell may span at most this many lines.
MOST_LINES = 6
#: If most pieces have more characters than this, they are the lines of an article rather than cells.
LONGEST_CELL = 30
#: A page with more pieces than this is a map or a plot.
MOST_PIECES = 20_000
_CHINESE = re.compile(r"[\u2e80-\u9fff\uff00-\uffef]")


def text_of(layout: Layout, size: Size) -> str:
    """A page's text in the order in which it is drawn, with each table as CSV."""
    tables: list[list[Row]] = []
    rest = layout.pieces
    if len(rest) <= MOST_PIECES:
        for verticals, horizontals in _frames(layout.verticals, layout.horizontals):
            if table := _ruled(rest, verticals, horizontals):
                tables.append(table)
                taken = set(_indexes(table))
                rest = [piece for piece in rest if piece.index not in taken]
        tables += filter(None, map(_unruled, _stretches(_rows(rest))))
    texts = {piece.index: piece.before + piece.text for piece in layout.pieces}
    for table in tables:
        grid = Grid(size)
        for row in table:
            grid.add([None if cell is None else _cell_text(cell) for cell in row])
        indexes = sorted(_indexes(table))
        texts |= dict.fromkeys(indexes, "\n") | {indexes[0]: f"\n\n{grid.as_csv()}\n\n"}
    return re.sub(r"\n\n\s+", "\n\n", "".join(texts.values()).replace("\r\n", "\n"))


def _indexes(table: list[Row]) -> Iterator[int]:
    return (piece.index for row in table for cell in row for piece in cell or ())


def _lines(pieces: Iterable[Piece]) -> list[list[Piece]]:
    """Group the pieces into lines, from top to bottom."""
    lines: list[list[Piece]] = []
    for piece in sorted(pieces, key=lambda piece: -piece.y):
        if lines and lines[-1][0].y - piece.y < 0.4 * piece.height:
            lines[-1].append(piece)
        else:
            lines.append([piece])
    return lines


def _cell_text(cell: list[Piece]) -> str:
    """A cell's text, with wrapped lines joined. Figures stay on separate lines, since they may be one number or two."""
    text = ""
    for line in _lines(cell):
        words = " ".join(piece.text for piece in sorted(line, key=lambda piece: piece.index))
        if text and not (_CHINESE.match(text[-1]) and _CHINESE.match(words)):
            text += "\n" if re.search(r"\d[.,]?$", text[-2:]) and re.match(r"[-.,(]?\d", words) else " "
        text += words
    return text.replace("\ufffe", "-")


def _side_by_side(pieces: Sequence[Piece]) -> bool:
    return len(pieces) > 1 and max(piece.left for piece in pieces) > min(piece.right for piece in pieces)


def _overlap(a: "Piece | _Column", b: "Piece | _Column") -> bool:
    return a.left < b.right and b.left < a.right


def _is_figure(piece: Piece) -> bool:
    return bool(FIGURE.fullmatch(piece.text))


def _stacks_figures(cell: list[Piece]) -> bool:
    """Whether a cell has several figures below each other, other than one long number that was wrapped."""
    figures = [piece for piece in cell if _is_figure(piece)]
    wrapped = re.fullmatch(r"-?\d{1,3}(,\d{3}){2,}(\.\d\d)?", "".join(piece.text for piece in figures))
    return len(_lines(figures)) > 1 and not wrapped


def _line_by_line(row: Row) -> list[Row]:
    """Split a row into one row for each of its lines of text."""
    columns = {piece.index: column for column, cell in enumerate(row) for piece in cell or ()}
    rows: list[Row] = []
    for line in _lines(piece for cell in row for piece in cell or ()):
        cells: list[list[Piece]] = [[] for _ in row]
        for piece in line:
            cells[columns[piece.index]].append(piece)
        rows.append([None if old is None else new for old, new in zip(row, cells, strict=True)])
    return rows


# Tables with rules


def _frames(verticals: list[Rule], horizontals: list[Rule]) -> list[tuple[list[Rule], list[Rule]]]:
    """The groups of rules that touch each other. Smaller ones come first, since they may lie inside larger ones."""
    groups: list[tuple[list[Rule], set[Rule]]] = []
    for vertical in verticals:
        own = [vertical]
        crossed = {each for each in horizontals if _reaches(vertical, each.at) and _reaches(each, vertical.at)}
        if crossed:
            for group in [group for group in groups if group[1] & crossed]:
                groups.remove(group)
                own, crossed = own + group[0], crossed | group[1]
            groups.append((own, crossed))
    frames = [(own, sorted(crossed)) for own, crossed in groups]
    return sorted(frames, key=lambda frame: max(rule.end - rule.start for rule in frame[0]))


def _reaches(rule: Rule, place: float) -> bool:
    return rule.start - NEAR <= place <= rule.end + NEAR


def _edges(rules: list[Rule], across: list[Rule]) -> list[float]:
    """The positions at which columns or rows begin and end. A table may have no outer border."""
    edges = sorted({rule.at for rule in rules})
    start, end = min(rule.start for rule in across), max(rule.end for rule in across)
    return [start] * (start < edges[0] - 2 * NEAR) + edges + [end] * (end > edges[-1] + 2 * NEAR)


def _ruled(pieces: list[Piece], verticals: list[Rule], horizontals: list[Rule]) -> list[Row] | None:
    xs, ys = _edges(verticals, horizontals), _edges(horizontals, verticals)[::-1]
    if len(xs) < 3 or len(ys) < 3 or len(xs) * len(ys) > MOST_PIECES:
        return None
    inside = [piece for piece in pieces if xs[0] < piece.x < xs[-1] and ys[-1] < piece.y < ys[0]]
    cells: list[list[list[Piece]]] = [[[] for _ in xs[1:]] for _ in ys[1:]]
    depths = [-y for y in ys]
    for piece in inside:
        walls = sorted({xs[0], xs[-1], *(rule.at for rule in verticals if rule.start < piece.y < rule.end)})
        cells[bisect_left(depths, -piece.y) - 1][_column_of(piece, xs, walls)].append(piece)
    for column in zip(*cells, strict=True):
        lines = [[*filter(_is_figure, line)] for cell in column for line in _lines(cell)]
        if sum(map(_side_by_side, lines)) > 1:
            return None  # some columns have no rule between them, so the gaps are a better guide
    rows: list[Row] = []
    for number, row in enumerate(_merged_down(cells, xs, ys, horizontals)):
        apart = _line_by_line(row)
        # A table may have rules only around its head, its body and its total.
        unruled_body = number and len(cells) <= 3 and sum(bool(line[0]) and any(line[1:]) for line in apart) > 1
        rows += apart if unruled_body or any(_stacks_figures(cell) for cell in row if cell) else [row]
    filled = [count for row in rows if (count := sum(map(bool, row)))]
    return rows if len(filled) > 1 and max(filled) > 1 else None


def _column_of(piece: Piece, xs: list[float], walls: list[float]) -> int:
    """The index of a piece's column. Text in cells that are merged across belongs to the first of those columns.

    `walls` are the positions of the vertical rules at the height of the piece.
    """
    after = bisect_left(walls, piece.x)
    left, right = walls[after - 1], walls[after]
    centred = abs(piece.x - (left + right) / 2) < piece.height
    if centred and (len(walls) > 2 or not _is_figure(piece)):
        return xs.index(left)
    return max(bisect_right(xs, piece.x if _is_figure(piece) else min(piece.left + NEAR, piece.x)) - 1, xs.index(left))


def _merged_down(cells: list[list[list[Piece]]], xs: list[float], ys: list[float], rules: list[Rule]) -> list[Row]:
    """Merge cells that have no rule between them, if their text was drawn in sequence and is not a list of figures."""
    rows: list[list[list[Piece] | None]] = [list(row) for row in cells]
    for column, (left, right) in enumerate(pairwise(xs)):
        ruled = {rule.at for rule in rules if rule.start < (left + right) / 2 < rule.end}
        starts = [number for number, y in enumerate(ys[:-1]) if not number or y in ruled]
        for start, end in pairwise([*starts, len(rows)]):
            pieces = [piece for row in cells[start:end] for piece in row[column]]
            in_one_go = all(b.index == a.index + 1 and a.y - b.y < 1.6 * a.height for a, b in pairwise(pieces))
            if end - start > 1 and pieces and in_one_go and not _stacks_figures(pieces):
                for number in range(start, end):
                    rows[number][column] = pieces if number == start else None
    return list(rows)


# Tables without rules


@dataclass
class _Line:
    """One line of the page, or several lines if a cell beside them shows that they form one row."""

    pieces: list[Piece]
    bottom: float
    top: float
    right: float

    def add(self, pieces: list[Piece]) -> None:
        self.pieces += pieces
        for piece in pieces:
            self.bottom, self.top = min(self.bottom, piece.bottom), max(self.top, piece.top)
            self.right = max(self.right, piece.right)


def _rows(pieces: list[Piece]) -> list[_Line]:
    """Group pieces into rows in drawing order, so that the two columns of an article are not mistaken for a table."""
    rows: list[_Line] = []
    for piece in pieces:
        back = 1 if rows and rows[-1].bottom < piece.y < rows[-1].top else 0
        for count, row in enumerate(reversed(rows[-MOST_LINES:]), 1):
            if piece.left < row.right:
                break
            if min(row.top, piece.top) - max(row.bottom, piece.bottom) > piece.height / 3:
                back = count
        if back:
            for _ in range(back - 1):
                later = rows.pop()
                rows[-1].add(later.pieces)
            rows[-1].add([piece])
        else:
            rows.append(_Line([piece], piece.bottom, piece.top, piece.right))
    return rows


def _stretches(rows: list[_Line]) -> Iterator[list[list[Piece]]]:
    """Yield each run of consecutive rows that have gaps. A row of one piece stays in the run if it fits in a column."""
    run: list[list[Piece]] = []
    #: Single pieces at the left. They are row labels if the table continues, and otherwise the text after it.
    labels: list[list[Piece]] = []
    widest: list[Piece] = []
    for above, row in pairwise([*rows[:1], *rows]):
        pieces, gaps = row.pieces, _side_by_side(row.pieces)
        if run:
            near = row.top < above.top and above.bottom - row.top < 3 * pieces[0].height
            spanning = [each for each in pieces if _side_by_side([b for b in widest[:50] if _overlap(each, b)])]
            apart = labels or above.bottom - row.top > 1.5 * pieces[0].height
            if not gaps:
                fits = not spanning and len(labels) < 3
            elif apart and len(run) > 1:  # this may be the header of another table
                new_head = any(map(_has_figures, run[-5:])) and not _has_figures(pieces)
                fits = not new_head and _lines_up(pieces, [*run[:2], *run[-10:]])
            else:
                fits = all(len(piece.text) <= LONGEST_CELL for piece in spanning)
            if not (near and fits):
                yield run
                run, labels, widest = [], [], []
        if gaps or (run and pieces[0].left > min(piece.right for piece in widest)):
            run += [*labels, pieces]
            labels, widest = [], max(widest, pieces, key=len)
        elif run:
            labels.append(pieces)
    yield run


def _has_figures(row: list[Piece]) -> bool:
    """Whether the row has a figure after its first piece."""
    return any(map(_is_figure, row[1:]))


def _lines_up(pieces: list[Piece], rows: list[list[Piece]]) -> bool:
    """Whether half of the pieces, or more, share their left, middle or right with a piece of these rows."""
    others = [other for row in rows for other in row[:50]]

    def lines_up(a: Piece) -> bool:
        return any(min(abs(a.left - b.left), abs(a.x - b.x), abs(a.right - b.right)) < NEAR for b in others)

    return 2 * sum(map(lines_up, pieces)) >= len(pieces)


@dataclass
class _Column:
    left: float
    right: float
    #: The rows in which the column has text.
    rows: set[int]

    def absorb(self, other: "_Column") -> None:
        self.left, self.right = min(self.left, other.left), max(self.right, other.right)
        self.rows |= other.rows


def _columns(rows: list[list[Piece]]) -> list[_Column]:
    """Find the columns. Narrow pieces are placed first, so that a heading over several columns does not join them."""
    columns: list[_Column] = []
    numbered = [(number, piece) for number, row in enumerate(rows) for piece in row]
    for number, piece in sorted(numbered, key=lambda each: each[1].right - each[1].left):
        new = _Column(piece.left, piece.right, {number})
        touched = [column for column in columns if _overlap(column, new)]
        if len(touched) > 1 and max(Counter(row for each in touched for row in each.rows).values()) > 1:
            continue
        for column in touched:
            columns.remove(column)
            column.absorb(new)
            new = column
        columns.append(new)
    columns.sort(key=lambda column: column.left)
    # A heading may be left-aligned or centred above right-aligned figures, and so overlap none of them.
    head = set(range(next((number for number, row in enumerate(rows[:4]) if _has_figures(row)), 0) or 1))
    for heading in [column for column in columns if column.rows <= head]:
        at = columns.index(heading)
        sides = [at - 1] * (at > 1) + [at + 1] * (at + 1 < len(columns))
        if bare := [
            columns[side] for side in sides if not heading.rows & columns[side].rows and columns[side].rows - head
        ]:
            bare[0].absorb(columns.pop(at))
    return columns


def _unruled(rows: list[list[Piece]]) -> list[Row] | None:
    pieces = [piece for row in rows for piece in row]
    if len(rows) < 2 or median(len(piece.text) for piece in pieces) > LONGEST_CELL:
        return None
    columns = _columns(rows)
    # Reject justified text, whose wide spaces do not line up from row to row.
    if len(columns) < 2 or 2 * sum(len(column.rows) > 1 for column in columns) < len(columns) - 1:
        return None
    table: list[Row] = []
    spanning = 0
    for row in rows:
        cells: list[list[Piece]] = [[] for _ in columns]
        for piece in row:
            touched = [at for at, column in enumerate(columns) if _overlap(column, piece)] or [0]
            spanning += len(touched) > 1
            cells[touched[0]].append(piece)
        table += _line_by_line(cells) if any(map(_stacks_figures, cells)) else [cells]
    if 4 * spanning > len(pieces):
        return None
    # Two columns may be only a list with bullets or numbers. They count as a table only if a figure is alone in a row.
    lone_figure = any(not row[0] and any(map(_is_figure, row[1] or ())) for row in table)
    headed_or_shared = sum(len(column.rows) > 1 or 0 in column.rows for column in columns)
    return table if headed_or_shared > 2 or lone_figure else None
