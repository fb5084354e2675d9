"""Web pages as the text that they show. No script is run, and nothing that a page refers to is fetched."""

import codecs
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree.ElementTree import TreeBuilder

from moot.core._errors import InputError
from moot.files import _equations as equations, _inline as inline
from moot.files._grids import MAX_COLUMNS, Block, Grid, Size, as_cell, as_text
from moot.files._numerals import numeral
from moot.files._office import MAX_ELEMENTS, whole_number

SUFFIXES = (".html", ".htm", ".xhtml")
MAX_DEPTH = 5000
Attributes = Mapping[str, str]

_UNSEEN = {"script", "style", "template", "noscript", "noframes", "datalist", "rt", "rp", "defs", "desc", "metadata"}
_EMBEDDED = {"iframe": "frame", "frame": "frame", "video": "video", "audio": "audio", "canvas": "drawing"}
_HEADINGS = {f"h{level}": "#" * level for level in range(1, 7)}
_BLOCKS = {"p", "div", "br", "hr", "pre", "blockquote", "address", "center", "form", "fieldset", "legend", "figure"}
_BLOCKS |= {"figcaption", "main", "section", "article", "aside", "nav", "header", "footer", "details", "summary"}
_BLOCKS |= {"ul", "ol", "menu", "li", "dl", "dt", "dd", "table", "caption", "tr", "td", "th", "text", *_HEADINGS}
_BLOCKS |= {"thead", "tbody", "tfoot"}
_LOOKS = {"sup": inline.RAISED, "sub": inline.LOWERED} | dict.fromkeys(["s", "del", "strike"], inline.STRUCK)
_STYLES = {
    inline.RAISED: re.compile(r"vertical-align:super"),
    inline.LOWERED: re.compile(r"vertical-align:sub"),
    inline.STRUCK: re.compile(r"text-decoration(-line)?:[\w#-]{0,40}line-through"),
}
_NUMERALS = {"a": "lower-alpha", "A": "upper-alpha", "i": "lowerRoman", "I": "upperRoman"}
#: Browsers read each of these encodings as a larger one, and pages rely on that.
_LARGER = {"gb2312": "gb18030", "gbk": "gb18030", "big5": "cp950", "shift_jis": "cp932", "euc_kr": "cp949"}
_LARGER |= {"ascii": "cp1252", "iso8859-1": "cp1252", "iso8859-9": "cp1254", "tis-620": "cp874"}
_LABELS = {"x-gbk": "gbk", "x-sjis": "cp932", "windows-31j": "cp932", "windows-874": "cp874"}
_DECLARED = re.compile(
    rb"""<!--.*?(?:-->|\Z)|<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=[\s"']*([\w-]+)""", re.I | re.S
)


def declared_encoding(raw: bytes) -> str | None:
    """The encoding that a page declares, or UTF-8 if the page was clearly saved again as UTF-8.

    Return None if the page has a byte order mark, or declares no usable encoding.
    """
    if raw.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return None
    label = next((found[1].decode().lower() for found in _DECLARED.finditer(raw[:65536]) if found[1]), "")
    try:
        name = codecs.lookup(_LABELS.get(label, label)).name
        if b"<meta>".decode(name) != "<meta>":  # the declaration was read as ASCII, so this encoding is wrong
            return None
    except (LookupError, UnicodeError):
        return None
    name = _LARGER.get(name, name)
    try:
        text = raw.decode()
    except UnicodeError:
        return name
    # Only a few characters in GBK and similar encodings are valid UTF-8 by chance, and only as two-byte characters.
    by_chance = name in ("gb18030", "cp950", "cp932", "cp949") and max(text) < "\u0800"
    return name if by_chance or text.isascii() else "utf-8"


def read(text: str, shown: str) -> Iterator[str]:
    from lxml import etree  # type: ignore[import-untyped]

    if text.count("<") - text.count("</") > MAX_ELEMENTS:
        raise InputError(f"{shown} has more than the limit of {MAX_ELEMENTS:,} elements; split it")
    page = _Page(shown)
    # With a target, lxml builds no tree. It would silently cut a tree off at a depth of 256.
    parser = etree.HTMLParser(target=page, encoding="utf-8", huge_tree=True)
    for start in range(0, len(text) + 1, 1 << 16):
        parser.feed(text[start : start + (1 << 16)].encode())
    parser.close()
    texts = list(filter(None, map(as_text, page.body.blocks)))
    if page.title and any(map(inline.says_something, texts)):  # a page with only a title needs scripts to fill it
        yield f"[Title: {page.title}]\n"
    yield from (f"{text}\n" for text in texts)


@dataclass(slots=True)
class _Flow:
    """The text of the page's body, or of one cell."""

    blocks: list[Block] = field(default_factory=list)
    spans: list[inline.Span] = field(default_factory=list)
    #: The prefix of the next paragraph: a heading's level, or a list item's number.
    label: str = ""

    def end_paragraph(self, as_written: bool = False) -> None:
        if not self.spans:
            return
        text = inline.join(self.spans).replace("\xa0", " ")
        text = text.strip("\n").rstrip() if as_written else re.sub(" *\n *", "\n", re.sub("  +", " ", text)).strip()
        self.spans = []
        if text:
            self.blocks.append(self.label + text)
            self.label = ""


class _Cell(NamedTuple):
    flow: _Flow
    columns: int
    rows: int


@dataclass
class _Table:
    #: The flow that contains the table.
    outside: _Flow
    for_layout: bool
    #: The head, bodies and foot, each a list of rows. No cell spans from one into the next.
    groups: list[list[list[_Cell]]] = field(default_factory=lambda: [[]])
    row: list[_Cell] | None = None

    def add_cell(self, attributes: Attributes) -> _Flow:
        if self.row is None:
            self.row = []
            self.groups[-1].append(self.row)
        columns, rows = (whole_number(attributes.get(name), 1) for name in ("colspan", "rowspan"))
        self.row.append(_Cell(_Flow(), min(max(columns, 1), MAX_COLUMNS), rows or MAX_ELEMENTS))
        return self.row[-1].flow

    def blocks(self, size: Size) -> list[Block]:
        rows = [row for group in self.groups for row in group]
        inner = [block for row in rows for cell in row for block in cell.flow.blocks]
        if self.for_layout or all(len(row) == 1 for row in rows) or (len(rows) == 1 and len(inner) > len(rows[0])):
            size.add(len(inner))
            return inner
        grid = Grid(size)
        for group in self.groups:
            #: By column, the first row that the cell from above no longer covers.
            covered: dict[int, int] = {}
            for number, row in enumerate(group):
                cells: list[str | None] = []
                for cell in row:
                    while covered.get(len(cells), 0) > number:
                        cells.append(None)
                    if cell.rows > 1:
                        covered |= dict.fromkeys(range(len(cells), len(cells) + cell.columns), number + cell.rows)
                    cells += [text := as_cell(cell.flow.blocks), *[""] * (cell.columns - 1)]
                    size.add(len(text) + 4 * (cell.columns - 1))
                covered = {column: end for column, end in covered.items() if end > number}
                cells += [None if at in covered else "" for at in range(len(cells), max(covered, default=-1) + 1)]
                grid.add(cells)
        return [grid]


@dataclass
class _List:
    #: The numbering style, or None for bullets.
    style: str | None
    number: int | None
    step: int


class _Open(NamedTuple):
    """An element that has started but not ended, and the settings for the text inside it."""

    look: int = inline.PLAIN
    hidden: bool = False
    as_written: bool = False
    on_end: Callable[[], object] | None = None


class _Page:
    """Takes the events of lxml's parser, which supplies the end tags that a page leaves out."""

    def __init__(self, shown: str) -> None:
        self.body = self._flow = _Flow()
        self.title = ""
        self._size = Size(shown)
        self._open = [_Open()]
        self._tables: list[_Table] = []
        self._lists: list[_List] = []
        #: Collects an element that is read as a whole: the title, an equation or a menu.
        self._whole: TreeBuilder | None = None
        self._whole_depth = 0

    def start(self, tag: str, attributes: Attributes) -> None:
        outer = self._open[-1]
        if len(self._open) > MAX_DEPTH:
            raise InputError(f"{self._size.shown} has elements nested past the limit of {MAX_DEPTH:,} levels")
        style = "".join(attributes["style"].lower().split()) if "style" in attributes else ""
        if outer.hidden or _is_hidden(tag, attributes, style):
            self._open.append(_Open(hidden=True))
            return
        if self._whole is None and tag in ("title", "math", "select"):
            self._whole, self._whole_depth = TreeBuilder(), len(self._open)
        if self._whole is not None:
            self._whole.start(tag, dict(attributes))
            self._open.append(_Open())
            return
        look = outer.look | _LOOKS.get(tag, inline.PLAIN)
        if style:
            look |= sum(each for each, pattern in _STYLES.items() if pattern.search(style))
        if tag == "br":
            self._flow.spans.append((inline.PLAIN, "\n"))
        elif tag in _BLOCKS:
            self._flow.end_paragraph(outer.as_written)
        as_written = outer.as_written or tag in ("pre", "textarea")
        self._open.append(_Open(look, tag in _EMBEDDED, as_written, self._begin(tag, attributes)))

    def _begin(self, tag: str, attributes: Attributes) -> Callable[[], object] | None:
        """Handle an element's start. Return the function to call at its end, if there is one."""
        if tag == "table":
            self._tables.append(_Table(self._flow, attributes.get("role") in ("presentation", "none")))
            return self._end_table
        if tag in ("thead", "tbody", "tfoot", "tr", "td", "th") and self._tables:
            table = self._tables[-1]
            if tag in ("td", "th"):
                self._flow = table.add_cell(attributes)
            else:
                table.row, self._flow = None, table.outside
                table.groups += [] if tag == "tr" else [[]]
        elif tag in ("ul", "ol", "menu"):
            style = _NUMERALS.get(attributes.get("type", ""), "decimal") if tag == "ol" else None
            step = -1 if "reversed" in attributes else 1
            known = step == 1 or "start" in attributes  # otherwise the first number is the list's length, not yet known
            self._lists.append(_List(style, whole_number(attributes.get("start", "")[:9], 1) if known else None, step))
            return self._lists.pop
        elif tag == "li" or tag in _HEADINGS:
            flow = self._flow
            number = flow.label.lstrip(" -#")  # the number of the list item that contains the heading
            flow.label = self._item_label(attributes) if tag == "li" else f"{_HEADINGS[tag]} {number}"
            return lambda: setattr(flow, "label", "")
        elif text := _stands_for(tag, attributes):
            self._flow.spans.append((inline.PLAIN, text))
        return None

    def _item_label(self, attributes: Attributes) -> str:
        indent, current = "  " * min(len(self._lists) - 1, 8), self._lists[-1] if self._lists else None
        if current is None or current.style is None or current.number is None:
            return f"{indent}- "
        number = whole_number(attributes.get("value", "")[:9], current.number)
        current.number = number + current.step
        return f"{indent}{numeral(number, current.style)}. "

    def data(self, text: str) -> None:
        inside = self._open[-1]
        if inside.hidden:
            return
        if self._whole is not None:
            self._whole.data(text)
        else:
            self._flow.spans.append((inside.look, text if inside.as_written else re.sub(r"[ \t\n\r\f]+", " ", text)))

    def end(self, tag: str) -> None:
        if len(self._open) == 1:
            return
        ended = self._open.pop()
        if ended.hidden:
            return
        if self._whole is not None:
            self._whole.end(tag)
            if len(self._open) == self._whole_depth:
                self._end_whole(self._whole)
            return
        if tag in _BLOCKS and tag != "br":
            self._flow.end_paragraph(ended.as_written)
        elif tag in ("button", "textarea"):
            self._flow.spans.append((inline.PLAIN, " "))
        if ended.on_end:
            ended.on_end()

    def _end_whole(self, builder: TreeBuilder) -> None:
        element, self._whole = builder.close(), None
        if element.tag == "math":
            self._flow.spans.append((inline.EQUATION, equations.from_mathml(element)))
        elif element.tag == "select":
            options = list(element.iter("option"))
            first = [] if "multiple" in element.attrib else options[:1]
            chosen = [each for each in options if "selected" in each.attrib] or first
            self.data(f" {', '.join((each.text or '').strip() for each in chosen)} ")
        elif not (self.title or self.body.blocks):  # a later title belongs to a drawing
            self.title = " ".join("".join(element.itertext()).split())

    def _end_table(self) -> None:
        table = self._tables.pop()
        self._flow = table.outside
        self._flow.end_paragraph()
        self._flow.blocks += table.blocks(self._size)

    def close(self) -> None:
        self._flow.end_paragraph()


def _is_hidden(tag: str, attributes: Attributes, style: str) -> bool:
    if tag in _UNSEEN or (tag == "dialog" and "open" not in attributes):
        return True
    if not attributes or tag in ("html", "body"):  # some pages hide everything until a script has run
        return False
    second_copy = attributes.get("class") == "katex-html"  # KaTeX also writes the same equation as MathML
    return second_copy or attributes.get("hidden", "until-found") != "until-found" or "display:none" in style


def _stands_for(tag: str, attributes: Attributes) -> str:
    """The text for an element that shows something other than its content."""
    if tag == "img":
        return "" if attributes.get("alt") == "" else inline.not_read("picture", attributes.get("alt"))
    if tag == "input":
        kind = attributes.get("type", "").lower()
        if kind in ("checkbox", "radio"):
            return "☑" if "checked" in attributes else "☐"
        return "" if kind in ("hidden", "password") else f" {attributes.get('value', '')} "
    return inline.not_read(_EMBEDDED[tag]) if tag in _EMBEDDED else ""
