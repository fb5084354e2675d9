"""The rows of an .xlsx workbook, Transitional or Strict, read from its XML a few at a time.

No library does this job. calamine gives no number formats, hidden rows or formulas. openpyxl reads a Strict workbook
as empty, refuses a file over a style that it dislikes, and makes a cell for every gap, which can fill the memory.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, Any
from urllib.parse import unquote
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser, fromstring

from openpyxl.formula.translate import Translator
from openpyxl.utils.cell import column_index_from_string, get_column_letter, range_boundaries
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900, from_ISO8601, to_excel

from moot.files._number_formats import BUILT_IN, GENERAL, NumberFormat, number_format
from moot.files._sheets import Merge, Row, Sheet, place, with_merges

CHUNK = 1 << 16
MAX_COLUMNS = 16_384
TRUE = ("1", "true")
_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell\s[^<>]*?ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")


def sheets(archive: zipfile.ZipFile) -> Iterator[Sheet]:
    book = _Workbook(archive)
    for sheet in book.root.iterfind("{*}sheets/{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), "")
        kind, part = book.links.get(link, ("", ""))
        if kind == "worksheet":
            reader = _SheetReader(book, part)
            yield Sheet(sheet.get("name", ""), sheet.get("state", "visible") != "visible", reader.rows(), reader.hidden)


class _Workbook:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        #: Some programs write a part's name in another case, or with backslashes.
        self._names = {name.replace("\\", "/").lstrip("/").lower(): name for name in archive.namelist()}
        main = dict(self._links_of("").values()).get("officeDocument", "xl/workbook.xml")
        self.root = self._parsed(main)
        if not self.root.tag.endswith("workbook"):
            raise ValueError("it holds no workbook")
        self.links = self._links_of(main)
        parts = {kind: part for kind, part in self.links.values() if part.lower() in self._names}
        self.strings = [*self._strings(parts["sharedStrings"])] if "sharedStrings" in parts else []
        self.formats = dict(self._formats(parts["styles"])) if "styles" in parts else {}
        self.epoch = CALENDAR_MAC_1904 if self._is_set("workbookPr", "date1904") else CALENDAR_WINDOWS_1900
        self.uncalculated = self._is_set("calcPr", "fullCalcOnLoad")

    def open(self, part: str) -> IO[bytes]:
        if part.lower() not in self._names:
            raise ValueError(f"it has no {part}")
        return self._archive.open(self._names[part.lower()])

    def _parsed(self, part: str) -> Element:
        with self.open(part) as source:
            return fromstring(source.read())

    def _is_set(self, tag: str, setting: str) -> bool:
        return any(each.get(setting) in TRUE for each in self.root.iterfind(f"{{*}}{tag}"))

    def _links_of(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and the name of each part that this one refers to, by the id of the reference."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        links = {}
        for link in self._parsed(listing) if part or listing in self._names else ():
            target = posixpath.join("/", folder, unquote(link.get("Target", "")).replace("\\", "/"))
            links[link.get("Id", "")] = link.get("Type", "").rpartition("/")[2], posixpath.normpath(target).lstrip("/")
        return links

    def _strings(self, part: str) -> Iterator[str]:
        with self.open(part) as source:
            yield from (_text(each) for each in _elements(source) if each.tag.rpartition("}")[2] == "si")

    def _formats(self, part: str) -> Iterator[tuple[str, NumberFormat]]:
        """The number format of each cell style, by the number with which cells refer to it."""
        styles = self._parsed(part)
        custom = {each.get("numFmtId"): each.get("formatCode") for each in styles.iterfind("{*}numFmts/{*}numFmt")}
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
            key = style.get("numFmtId") or "0"
            yield str(index), number_format(custom.get(key) or BUILT_IN.get(int(key), GENERAL))


class _SheetReader:
    def __init__(self, book: _Workbook, part: str) -> None:
        self._book, self._part = book, part
        self.hidden: set[int] = set()
        self._shared_formulas: dict[str | None, tuple[str, str]] = {}
        self._general = number_format(GENERAL)

    def rows(self) -> Iterator[Row]:
        yield from with_merges(self._saved_rows(), self._merges())

    def _merges(self) -> set[Merge]:
        """Find the merged ranges, which come after the rows. A byte search is far quicker than parsing twice."""
        found, text = set(), b""
        with self._book.open(self._part) as source:
            while chunk := source.read(CHUNK):
                if b"mergeCell" in (text := text[-200:] + chunk):
                    found.update(_MERGE.findall(text))
        corners = (range_boundaries(each.decode()) for each in found)
        return {Merge(top, bottom, left - 1, right - 1) for left, top, right, bottom in corners}

    def _saved_rows(self) -> Iterator[Row]:
        number = 0
        with self._book.open(self._part) as source:
            for element in _elements(source, opened="sheetData"):
                namespace, brace, tag = element.tag.rpartition("}")
                if tag == "row":
                    number = int(float(element.get("r") or number + 1))
                    row = Row(number, [], {}, element.get("hidden") in TRUE)
                    self._fill(row, element, namespace + brace)
                    if row.texts:
                        yield row
                elif tag == "cols":
                    for span in (each for each in element if each.get("hidden") in TRUE):
                        self.hidden.update(
                            range(int(span.get("min", 1)) - 1, min(int(span.get("max", 0)), MAX_COLUMNS))
                        )

    def _fill(self, row: Row, cells: Element, namespace: str) -> None:
        column, book = -1, self._book
        value_tag, formula_tag, inline_tag = f"{namespace}v", f"{namespace}f", f"{namespace}is"
        for cell in cells.findall(f"{namespace}c"):
            column = _column(at.rstrip("0123456789")) if (at := cell.get("r")) else column + 1
            if not len(cell):
                continue
            kind, style = cell.get("t", "n"), book.formats.get(cell.get("s", "0"), self._general)
            inline = cell.find(inline_tag) if kind == "inlineStr" else None
            saved = cell.findtext(value_tag) if inline is None else _text(inline)
            value, text = self._value(kind, saved, style) if saved else (None, "")
            if (formula := cell.find(formula_tag)) is not None:
                if formula.get("t") == "shared" and formula.text:
                    self._shared_formulas[formula.get("si")] = formula.text, _address(row, column)
                # A program that cannot work out a formula saves it with no value, or with 0.
                if (value is None and kind != "str") or (book.uncalculated and saved == "0" and kind == "n"):
                    value = text = self._formula(formula, _address(row, column))
            if text:
                place(row, column, text, None if value == text and style is self._general else (value, style.code))

    def _value(self, kind: str, saved: str, style: NumberFormat) -> tuple[Any, str]:
        """The value of a cell, and its text."""
        book = self._book
        if kind == "n":
            return style.read(int(saved) if saved.lstrip("-").isdigit() else float(saved), book.epoch)
        if kind == "b":
            return saved in TRUE, str(saved in TRUE).upper()
        if kind == "d":
            when = from_ISO8601(saved)
            if style.is_temporal and getattr(when, "year", 9999) >= 1899:
                days = to_excel(when, book.epoch)
                if days >= 0:
                    return style.read(days, book.epoch)
            return when, str(when).removesuffix(" 00:00:00")
        value = book.strings[int(saved)] if kind == "s" else _unescape(saved) if kind == "str" else saved
        return value, value if kind == "e" else style.text(value.strip())

    def _formula(self, formula: Element, at: str) -> str:
        """A cell's formula. A shared formula is saved only in its first cell, so its references are shifted to `at`."""
        if not formula.text and formula.get("si") in self._shared_formulas:
            text, origin = self._shared_formulas[formula.get("si")]
            return str(Translator(f"={text}", origin).translate_formula(at))
        return f"={formula.text or ''}"


def _elements(source: IO[bytes], opened: str = "") -> Iterator[Element]:
    """Yield each child of the root when it is complete, and then drop it from memory.

    For the child whose tag is `opened`, yield its children instead. `iterparse` would keep an empty element for each
    row, and pass every cell through Python.
    """
    builder = TreeBuilder()
    document, parser = builder.start("document", {}), XMLParser(target=builder)

    def take(parent: Element, is_complete: bool) -> Iterator[Element]:
        children = parent[:]
        del parent[: len(children) if is_complete else -1]
        for child in children:
            has_ended = is_complete or child is not children[-1]
            if opened and child.tag.endswith(opened):
                yield from take(child, has_ended)
            elif has_ended:
                yield child

    while chunk := source.read(CHUNK):
        parser.feed(chunk)
        for root in document:
            yield from take(root, False)
    parser.close()
    yield from take(document[0], True)


@lru_cache(maxsize=MAX_COLUMNS)
def _column(letters: str) -> int:
    return int(column_index_from_string(letters)) - 1


def _address(row: Row, column: int) -> str:
    return f"{get_column_letter(column + 1)}{row.number}"


def _text(string: Element) -> str:
    """A string's own text, or that of its runs. Its phonetic guide is left out."""
    if len(string) == 1 and not len(string[0]):
        return _unescape(string[0].text or "")
    return _unescape("".join(each.text or "" for path in ("{*}t", "{*}r/{*}t") for each in string.iterfind(path)))


def _unescape(text: str) -> str:
    """Decode the control characters that Excel saves in the form _x000D_, and normalize line ends."""
    if "_x" in text:
        text = re.sub("_x(00[01][0-9A-F]|005F)_", lambda code: chr(int(code[1], 16)), text)
    return re.sub("\r\n?", "\n", text) if "\r" in text else text
