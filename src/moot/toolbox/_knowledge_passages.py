"""Splits a document into passages. Each passage repeats its headings and table header, so it can be read alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from moot.core._markdown import CodeSpans
from moot.core._wording import Language, Wording

#: The size of a passage in bytes of UTF-8: about 200 English words, or 400 Chinese characters.
SIZE = 1200
#: A heading starts a new passage if the current passage has at least this many bytes.
LEAST_SIZE = 300
#: A table's row is kept whole up to this many bytes, and its header is repeated up to this many characters.
WIDEST_ROW = 4000
_HEADING = re.compile(r"(#{1,6}) +\S[^\n]{0,200}(?:\n|\Z)")
_QUOTED = r'"(?:[^"]++|"")*+"'
#: A table row in Markdown, or in CSV as moot's file readers write it. Unlike a sentence, it has no space after a comma.
_ROW = re.compile(rf'(?:\|[^\n]*\| *|(?:{_QUOTED}|[^,"\n]*+)(?:,(?! )(?:{_QUOTED}|[^,"\n]*+))++)(?:\n|\Z)')
_LINE = re.compile(r"[^\n]*+\n?")
_RULE = re.compile(r"[-|: ]+\n?")
_FIGURE_CELL = re.compile(r"(?:^|[,|]) *[^\w,|]?\d[\d.%-]* *(?:[,|]|$)", re.MULTILINE)
#: Where a text that is too long is cut, from the best place to the worst.
_BREAKS = [re.compile(each) for each in (r"[。！？]++[”」）]?\n?|[.!?][\"”)]?\s++(?![a-z])", r"\n", r"[，；]|[,;]? ++")]


@dataclass(frozen=True)
class Passage:
    """A part of a document. `source` is the file's path in the folder, and `page` the number of its page or slide."""

    text: str
    source: str
    page: int | None = None

    def citation(self, language: Language = "en") -> str:
        """How an answer cites it, such as `[report.pdf, p. 3]`."""
        return cite(self.source, self.page, Wording(language))


def cite(source: str, page: int | None, wording: Wording) -> str:
    return f"[{source}]" if page is None else wording("knowledge.page", source=source, page=page)


class _Piece(NamedTuple):
    text: str
    #: The headings and the table's header, for a passage that starts with this piece.
    context: str
    #: True for a heading or a table's header, which must stay with the text that follows it.
    leads: bool = False
    is_heading: bool = False


def split(text: str) -> Iterator[str]:
    """Split a text into passages, in order. No text is left out."""
    if len(text) <= LEAST_SIZE or (_size(text) <= SIZE and "# " not in text):
        yield from filter(None, [text.strip()])
        return
    held: list[_Piece] = []
    size = 0
    for piece in _pieces(text):
        more = _size(piece.text)
        if piece.text.strip() and (size + more > SIZE or (piece.is_heading and size >= LEAST_SIZE)):
            end = len(held)
            while end and (held[end - 1].leads or not held[end - 1].text.strip()):
                end -= 1
            if not end and piece.leads and size > SIZE:  # nothing but headings, such as the comments of a script
                end = len(held)
            yield from _joined(held[:end])
            held = held[end:]
            size = sum(_size(each.text) for each in held)
        if piece.text.strip() or (held and held[-1].text.strip()):
            held.append(piece)
            size += more
    yield from _joined(held)


def _joined(pieces: list[_Piece]) -> Iterator[str]:
    if text := "".join(piece.text for piece in pieces).strip("\n").rstrip():
        yield pieces[0].context + text


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def _pieces(text: str) -> Iterator[_Piece]:
    code = CodeSpans(text) if "```" in text or "~~~" in text else None
    headings: dict[int, str] = {}
    context, paragraph, at = "", 0, 0
    while at < len(text):
        heading = None if code and code.balanced and code.fenced(at) else _HEADING.match(text, at)
        rows = [] if heading else _rows(text, at)
        line = heading or _LINE.match(text, at)
        assert line
        if not (heading or rows) and line[0].strip():
            at = line.end()
            continue
        above = text[paragraph:at]
        title = above if rows and len(above) <= LEAST_SIZE else ""  # such as the table's name or its unit
        yield from (_Piece(each, context) for each in _cut("" if title else above, SIZE))
        if heading:
            headings = {level: each for level, each in headings.items() if level < len(heading[1])}
            yield _Piece(heading[0], "".join(headings.values()), leads=True, is_heading=True)
            headings[len(heading[1])] = heading[0]
            context = "".join(headings.values())
        elif rows:
            yield from _table(title, rows, context)
        else:
            yield _Piece("\n", context)
        paragraph = at = at + sum(map(len, rows)) if rows else line.end()
    yield from (_Piece(each, context) for each in _cut(text[paragraph:], SIZE))


def _rows(text: str, at: int) -> list[str]:
    """The rows of the table that starts here, if one does: three or more, each with as many cells as the first."""
    rows: list[str] = []
    width = None
    while row := _ROW.match(text, at):
        cells = 0 if row[0][0] == "|" else (re.sub(_QUOTED, "", row[0]) if '"' in row[0] else row[0]).count(",")
        if rows and cells != width:
            break
        rows.append(row[0])
        width, at = cells, row.end()
    return rows if len(rows) >= 3 else []


def _table(title: str, rows: list[str], context: str) -> Iterator[_Piece]:
    count = 2 if _RULE.fullmatch(rows[1]) or _has_two_header_rows(rows) else 1
    header = title + "".join(rows[:count])
    yield from (_Piece(each, context, leads=len(header) <= WIDEST_ROW) for each in _cut(header, 3 * WIDEST_ROW))
    context += header if len(header) <= WIDEST_ROW else f"{header[:WIDEST_ROW]}…\n"
    for row in rows[count:]:
        yield from (_Piece(each, context) for each in _cut(row, WIDEST_ROW))


def _has_two_header_rows(rows: list[str]) -> bool:
    """Whether a table's header has two rows.

    A cell that spans several columns leaves gaps in the first row, and the second row then names those columns.
    """
    first, second, third = rows[:3]
    has_gaps = ",," in first or first.endswith(",\n")
    return has_gaps and not _FIGURE_CELL.search(second) and bool(_FIGURE_CELL.search(third))


def _cut(text: str, most: int, level: int = 0) -> Iterator[str]:
    """Yield the whole text if it has at most `most` bytes. Otherwise cut it into sentences, lines or words."""
    if _size(text) <= most:
        yield from filter(None, [text])
    elif level == len(_BREAKS):
        step = most if text.isascii() else most // 4
        yield from (text[start : start + step] for start in range(0, len(text), step))
    else:
        start = 0
        for found in _BREAKS[level].finditer(text):
            yield from _cut(text[start : found.end()], most, level + 1)
            start = found.end()
        yield from _cut(text[start:], most, level + 1)
