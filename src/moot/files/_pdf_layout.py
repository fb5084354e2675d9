"""The positions of a PDF page's text and lines. PDFium finds both, and this module prepares them for finding tables.

A "rule" is a straight line that is drawn on the page, such as the border of a cell.
"""

import ctypes
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, NamedTuple

from moot.files import _inline as inline

#: Lines that are this many points apart, or closer, are one line.
NEAR = 3.0
#: A page with more path segments or rules than this is a map or a plot, so its lines are not table borders.
MOST_SEGMENTS, MOST_RULES = 50_000, 1000
#: A word, or any other single character. Figures and Chinese are taken a character at a time.
_TOKEN = re.compile(r"[^\W\d_²³¹\u2e80-\ud7ff]+|\S")
_BULLETS = "•◦▪●·\uf0b7\uf0a7\uf0d8\uf06c"
#: The six numbers of a PDF transformation.
Matrix = tuple[float, ...]
Point = tuple[float, float]


@dataclass(slots=True)
class Piece:
    """Text on one line, with no wide gap or rule in it."""

    #: The piece's position in the order in which the page draws its text.
    index: int
    #: The spaces or the line end before the piece.
    before: str
    text: str
    left: float
    right: float
    bottom: float
    top: float

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.top + self.bottom) / 2


class Rule(NamedTuple):
    """A straight line. If it is vertical, `at` is its x, and `start` and `end` are y values. If not, the reverse."""

    at: float
    start: float
    end: float


class Layout:
    """The text pieces and rules of one page, rotated so that most of the text runs from left to right."""

    def __init__(self, page: Any) -> None:
        from pypdfium2 import raw

        self._raw, self._text = raw, page.get_textpage()
        self._count = self._text.count_chars()
        samples = range(0, self._count, self._count // 15 + 1)
        turns = [round(raw.FPDFText_GetCharAngle(self._text, index) / (math.pi / 2)) % 4 for index in samples]
        self._cos, self._sin = [(1, 0), (0, 1), (-1, 0), (0, -1)][max(range(4), key=turns.count)]
        self.has_pictures = False
        upright = (self._cos, self._sin, -self._sin, self._cos, 0, 0)
        objects = (raw.FPDFPage_GetObject(page, index) for index in range(raw.FPDFPage_CountObjects(page)))
        paths = list(self._paths(objects, upright, 0))
        self.verticals, self.horizontals = self._rules(paths if self._count else [])
        self.pieces = self._pieces()

    def _paths(self, objects: Iterator[Any], matrix: Matrix, depth: int) -> Iterator[tuple[Any, Matrix]]:
        raw = self._raw
        for each in objects:
            kind = raw.FPDFPageObj_GetType(each)
            if kind == raw.FPDF_PAGEOBJ_IMAGE:
                self.has_pictures = True
            elif kind == raw.FPDF_PAGEOBJ_PATH:
                yield each, matrix
            elif kind == raw.FPDF_PAGEOBJ_FORM and depth < 15:
                count = raw.FPDFFormObj_CountObjects(each)
                inner = (raw.FPDFFormObj_GetObject(each, index) for index in range(count))
                yield from self._paths(inner, self._placed(each, matrix), depth + 1)

    def _placed(self, drawn: Any, outer: Matrix) -> Matrix:
        own = self._raw.FS_MATRIX()
        self._raw.FPDFPageObj_GetMatrix(drawn, own)
        linear = (*outer[:4], 0, 0)
        return *_moved(own.a, own.b, linear), *_moved(own.c, own.d, linear), *_moved(own.e, own.f, outer)

    def _rules(self, paths: list[tuple[Any, Matrix]]) -> tuple[list[Rule], list[Rule]]:
        if sum(self._raw.FPDFPath_CountSegments(path) for path, _ in paths) > MOST_SEGMENTS:
            return [], []
        verticals, horizontals = [], []
        for path, matrix in paths:
            for (x0, y0), (x1, y1) in self._strokes(path, self._placed(path, matrix)):
                wide, tall = abs(x1 - x0), abs(y1 - y0)
                if wide < NEAR < tall:
                    verticals.append(Rule((x0 + x1) / 2, min(y0, y1), max(y0, y1)))
                elif tall < NEAR < wide:
                    horizontals.append(Rule((y0 + y1) / 2, min(x0, x1), max(x0, x1)))
        verticals, horizontals = _joined(verticals), _joined(horizontals)
        return (verticals, horizontals) if len(verticals) + len(horizontals) <= MOST_RULES else ([], [])

    def _strokes(self, path: Any, matrix: Matrix) -> Iterator[tuple[Point, Point]]:
        """Yield the two ends of each straight line in a path.

        For a filled shape, yield two opposite corners, because a thin shape is a line too.
        """
        raw = self._raw
        x, y, filled, stroked = ctypes.c_float(), ctypes.c_float(), ctypes.c_int(), ctypes.c_int()
        raw.FPDFPath_GetDrawMode(path, filled, stroked)
        shapes: list[list[Point]] = [[]]
        for index in range(raw.FPDFPath_CountSegments(path)):
            segment = raw.FPDFPath_GetPathSegment(path, index)
            raw.FPDFPathSegment_GetPoint(segment, x, y)
            if raw.FPDFPathSegment_GetType(segment) != raw.FPDF_SEGMENT_LINETO:
                shapes.append([])
            shapes[-1].append(_moved(x.value, y.value, matrix))
        for points in filter(None, shapes):
            if stroked.value:
                yield from pairwise(points)
            elif filled.value:
                xs, ys = zip(*points, strict=True)
                yield (min(xs), min(ys)), (max(xs), max(ys))

    def _characters(self) -> str:
        """The page's text, with one character for each of PDFium's. It is U+FFFD where the font gives no Unicode."""
        text: str = self._text.get_text_range()
        if len(text) == self._count:
            return text
        codes = (self._raw.FPDFText_GetUnicode(self._text, index) for index in range(self._count))
        return "".join("\ufffe" if code == 2 else chr(code) if 0 < code < 0x110000 else "\ufffd" for code in codes)

    def _tokens(self) -> Iterator[tuple[int, str, str, float, float, float, float]]:
        """Each word or character: its index, the blanks before it, its text, and its left, right, bottom and top."""
        text, end = self._characters(), 0
        box, measure, page = self._raw.FS_RECTF(), self._raw.FPDFText_GetLooseCharBox, self._text.raw
        for found in _TOKEN.finditer(text):
            before, (start, end) = text[end : found.start()], found.span()
            measure(page, start, box)
            left, right, bottom, top = box.left, box.right, box.bottom, box.top
            if end - start > 1:
                measure(page, end - 1, box)
                left, right = min(left, box.left), max(right, box.right)
                if self._sin:
                    bottom, top = min(bottom, box.bottom), max(top, box.top)
            if self._cos != 1:
                (x0, y0), (x1, y1) = self._upright(left, bottom), self._upright(right, top)
                left, right, bottom, top = min(x0, x1), max(x0, x1), min(y0, y1), max(y0, y1)
            yield start, before, found[0], left, right, bottom, max(top, bottom + 1)

    def _upright(self, x: float, y: float) -> Point:
        return x * self._cos - y * self._sin, x * self._sin + y * self._cos

    def _baseline(self, index: int) -> float:
        x, y = ctypes.c_double(), ctypes.c_double()
        self._raw.FPDFText_GetCharOrigin(self._text, index, x, y)
        return self._upright(x.value, y.value)[1]

    def _pieces(self) -> list[Piece]:
        pieces: list[Piece] = []
        spans: list[list[inline.Span]] = []
        places = [rule.at for rule in self.verticals]
        # The last token that was on the baseline, rather than raised above it.
        base, base_text, base_y, base_height, last_x = 0, "", math.inf, 0.0, 0.0
        for index, before, text, left, right, bottom, top in self._tokens():
            height, x, y, look = top - bottom, (left + right) / 2, (top + bottom) / 2, inline.PLAIN
            size = height if height > base_height else base_height
            joins = abs(y - base_y) < 0.55 * size
            if joins:
                piece = pieces[-1]
                gap = left - piece.right if left > piece.left else piece.left - right
                if gap > 0.6 * size:  # a space is this wide in a monospaced font, and wider in Chinese
                    blank = min(1.25 * (right - left) / len(text), 0.85 * size)
                    joins = gap < (1.2 * size if "\u3000" in before else blank)
                    if len(spans[-1]) == 1 and not joins:  # a bullet or a currency sign belongs to what follows it
                        first = len(pieces) == 1 or abs(pieces[-2].y - y) > size / 2
                        joins = text[0] in "0123456789(-—" if base_text in "$€£¥" else first and base_text in _BULLETS
                if joins and places and gap > 0.1 * size:  # a line drawn through a number must not split it
                    between = self.verticals[bisect_right(places, last_x) : bisect_left(places, x)]
                    joins = not any(rule.start < y < rule.end for rule in between)
            if joins:
                if (
                    height < 0.9 * base_height
                    and y > base_y
                    and gap < 0.25 * size
                    and (base_text.isdigit() or not text.isalpha())
                    and self._baseline(index) - self._baseline(base) > 0.2 * size
                ):
                    look = inline.RAISED
                if look or "\n" in before:  # PDFium can mistake the start or end of a superscript for a new line
                    before = " " if gap > 0.15 * size and not (look and spans[-1][-1][0]) else ""
                spans[-1].append((look, before + text))
                piece.left, piece.right = min(piece.left, left), max(piece.right, right)
            else:
                pieces.append(Piece(len(pieces), before, "", left, right, bottom, top))
                spans.append([(look, text)])
            last_x = x
            # In some fonts, a dot's box is only as tall as the dot.
            if not (look or (joins and height < 0.4 * base_height)):
                base, base_text, base_y, base_height = index, text, y, height
        for piece, own in zip(pieces, spans, strict=True):
            piece.text = inline.join(own)
        return pieces


def _moved(x: float, y: float, matrix: Matrix) -> Point:
    a, b, c, d, e, f = matrix
    return a * x + c * y + e, b * x + d * y + f


def _joined(segments: list[Rule]) -> list[Rule]:
    """Join segments into whole lines, and sort them. Many programs draw the borders of each cell separately."""
    aligned, at = [], -math.inf
    for segment in sorted(segments):
        at = at if segment.at - at <= NEAR else segment.at
        aligned.append(segment._replace(at=at))
    aligned.sort()
    rules = aligned[:1]
    for segment in islice(aligned, 1, None):
        if segment.at == rules[-1].at and segment.start <= rules[-1].end + NEAR:
            rules[-1] = rules[-1]._replace(end=max(rules[-1].end, segment.end))
        else:
            rules.append(segment)
    return rules
