"""Word documents as text, as a reader would see them with every tracked change accepted."""

import re
from collections.abc import Collection, Iterable, Iterator

from moot.core._errors import InputError
from moot.files import _drawings as drawings, _equations as equations, _inline as inline, _symbols as symbols
from moot.files._grids import MAX_COLUMNS, Block, Grid, as_cell, as_text
from moot.files._office import MC, A, Element, M, Package, R, W, alternative, is_on, local_name, whole_number
from moot.files._word_fields import Field
from moot.files._word_lists import Lists
from moot.files._word_styles import Format, Styles, setting

PARAGRAPH, ROW, CELL, RUN, TEXT, RUN_SETTINGS = (W + name for name in ("p", "tr", "tc", "r", "t", "rPr"))
ALTERNATIVES = MC + "AlternateContent"
REMOVED = {W + "del", W + "moveFrom"}
COMMENT_MARKS = {W + "commentRangeStart", W + "commentRangeEnd"}
EQUATIONS = {M + "oMath", M + "oMathPara"}
#: The elements of a body that are read one at a time. A table is read by row, so it is never all in memory as XML.
UNITS = {PARAGRAPH, ROW, W + "sectPr", W + "altChunk", ALTERNATIVES, *REMOVED, *COMMENT_MARKS, *EQUATIONS}
CHARACTERS = {W + "tab": "\t", W + "ptab": "\t", W + "br": "\n", W + "cr": "\n"}
#: A comment quotes at most this many characters of the text that it is about.
MOST_QUOTED = 200


def read(raw: bytes, shown: str) -> Iterator[str]:
    return (f"{text}\n" for block in Document(Package(raw, shown)).read() if (text := as_text(block)))


class Document:
    """Reads a Word document.

    The body is read first, because it says which headers, footers and notes are shown, and what each comment is about.
    """

    def __init__(self, package: Package) -> None:
        self.package, self._main = package, package.main()
        self.styles, self._lists = Styles(package, self._main), Lists(package, self._main)
        settings = [package.tree(part) for part in package.related(self._main, "settings")[:1]]
        self._even_pages_differ = any(is_on(setting(each, "evenAndOddHeaders")) for each in settings)
        #: The parts that hold headers and footers: those of the current section by kind, and those shown in any
        #: section.
        self._section_margins: dict[tuple[str, str], str | None] = {}
        self._margins: dict[str, str] = {}
        #: The label of each footnote and endnote that has been referred to, by id.
        self._notes: dict[str, dict[str, str]] = {"footnote": {}, "endnote": {}}
        #: The text that each comment is about, by id; and the comments whose text is being read now.
        self._quoted: dict[str, str] = {}
        self.quoting: set[str] = set()

    def read(self) -> Iterator[Block]:
        yield from self.blocks(self.package.stream(self._main, UNITS, W + "document"), self._main)
        self.quoting.clear()
        yield from dict.fromkeys(self._headers_and_footers())
        for kind, labels in self._notes.items():
            for note, text in self._entries(kind):
                if label := labels.get(note.get(W + "id")):
                    yield f"{label}: {text}"
        yield from self._comments()

    def blocks(self, units: Iterable[Element], part: str) -> Iterator[Block]:
        grid, line = None, Line(self, part)
        for unit in units:
            tag = unit.tag
            if tag == ROW:
                yield from line.take()
                grid = grid or Grid(self.package.size)
                self._add_row(unit, grid, part)
            elif tag in COMMENT_MARKS:
                self.mark_comment(unit)
            elif tag == W + "sectPr":
                self._end_section(unit)
            elif tag not in REMOVED:
                if grid:
                    yield grid
                    grid = None
                if tag == PARAGRAPH:
                    yield from self._paragraph(unit, line)
                elif tag == ALTERNATIVES:
                    yield from self.blocks(_within(alternative(unit), UNITS), part)
                else:
                    yield equations.from_office(unit) if tag in EQUATIONS else inline.not_read("embedded document")
        yield from [grid] if grid else line.take()

    def _paragraph(self, paragraph: Element, line: "Line") -> list[Block]:
        found = {child.tag: child for settings in paragraph.iterchildren(W + "pPr") for child in settings}
        style = self.styles.paragraph(found[W + "pStyle"].get(W + "val") if W + "pStyle" in found else None)
        if W + "sectPr" in found:
            self._end_section(found[W + "sectPr"])
        line.add_paragraph(paragraph, style.format)
        mark = found.get(RUN_SETTINGS)
        if mark is not None and next(mark.iterchildren(*REMOVED), None) is not None:
            return []  # the paragraph mark was deleted, so the remaining text joins the next paragraph
        if line.is_empty() and (style.format if mark is None else self.styles.run(mark, style.format)).hidden:
            return []
        label = self._lists.next_label(found.get(W + "numPr"), style)
        self.package.size.add(len(label))
        return line.take(label, style.heading)

    def _add_row(self, row: Element, grid: Grid, part: str) -> None:
        settings = next(row.iterchildren(W + "trPr"), None)
        if settings is not None and settings.find(W + "del") is not None:
            return
        cells: list[str | None] = []
        self._pad(cells, whole_number(setting(settings, "gridBefore")))
        for cell in _within(row, {CELL}):
            found = {child.tag: child for settings in cell.iterchildren(W + "tcPr") for child in settings}
            if W + "cellDel" in found:
                continue
            text = as_cell(self.blocks(_within(cell, UNITS), part))
            continues = W + "vMerge" in found and found[W + "vMerge"].get(W + "val") != "restart"
            cells.append(None if continues else text)
            if W + "gridSpan" in found:
                self._pad(cells, whole_number(found[W + "gridSpan"].get(W + "val")) - 1)
        grid.add(cells)

    def _pad(self, cells: list[str | None], count: int) -> None:
        if len(cells) + count > MAX_COLUMNS:
            raise InputError(f"{self.package.shown} has a table with more than the limit of {MAX_COLUMNS:,} columns")
        cells += [""] * max(count, 0)

    def _end_section(self, section: Element) -> None:
        """Record which headers and footers a section shows. Some are saved but not shown.

        A section inherits those of the previous section, unless it has its own.
        """
        for link in section.iterchildren(W + "headerReference", W + "footerReference"):
            kind = "Header" if link.tag == W + "headerReference" else "Footer"
            if (pages := link.get(W + "type", "default")) in ("default", "first", "even"):
                self._section_margins[kind, pages] = self.package.target(self._main, link.get(R + "id"))
        shown = {"default": True, "first": is_on(setting(section, "titlePg")), "even": self._even_pages_differ}
        self._margins |= {part: kind for (kind, pages), part in self._section_margins.items() if part and shown[pages]}

    def _headers_and_footers(self) -> Iterator[str]:
        for part, kind in list(self._margins.items()):
            units = self.package.stream(part, UNITS, W + ("hdr" if kind == "Header" else "ftr"))
            text = as_cell(self.blocks(units, part))
            if inline.says_something(text) and not text.strip("-— ").isdigit():  # more than a logo or a page number
                yield f"[{kind}: {text}]"

    def _entries(self, kind: str) -> Iterator[tuple[Element, str]]:
        """Each footnote, endnote or comment, with its text."""
        for part in self.package.related(self._main, f"{kind}s")[:1]:
            for entry in self.package.stream(part, {W + kind}, f"{W}{kind}s"):
                yield entry, as_cell(self.blocks(_within(entry, UNITS), part)).strip()

    def _comments(self) -> Iterator[str]:
        def attribute(element: Element, name: str) -> str | None:
            return next((value for key, value in element.items() if key.endswith("}" + name)), None)

        parts = self.package.related(self._main, "commentsExtended")[:1]
        states = [each for part in parts for each in self.package.tree(part)]
        resolved = {attribute(each, "paraId") for each in states if is_on(attribute(each, "done"))}
        for comment, text in self._entries("comment"):
            quoted = " ".join(self._quoted.get(comment.get(W + "id"), "").split())
            about = f" on {quoted!r}" if quoted else ""
            if any(attribute(each, "paraId") in resolved for each in comment.iter(PARAGRAPH)):
                about += ", resolved"
            if text:
                yield inline.comment(comment.get(W + "author", ""), text, about)

    def note_label(self, kind: str, note: str) -> str:
        labels = self._notes[kind]
        return labels.setdefault(note, f"[^{'e' if kind == 'endnote' else ''}{len(labels) + 1}]")

    def mark_comment(self, mark: Element) -> None:
        if mark.tag == W + "commentRangeStart":
            self.quoting.add(mark.get(W + "id"))
        else:
            self.quoting.discard(mark.get(W + "id"))

    def quote(self, text: str) -> None:
        for comment in list(self.quoting):
            self.package.size.add(20)  # a file could open a million comments at once
            quoted = self._quoted[comment] = self._quoted.get(comment, "") + text[: MOST_QUOTED + 1]
            if len(quoted) > MOST_QUOTED:
                self._quoted[comment] = quoted[:MOST_QUOTED] + "…"
                self.quoting.remove(comment)


class Line:
    """The text of the paragraph that is being read."""

    def __init__(self, document: Document, part: str) -> None:
        self._document, self._part = document, part
        self._spans: list[inline.Span] = []
        self._fields: list[Field] = []
        #: The text boxes and charts that are anchored in the paragraph. Their text follows the paragraph.
        self._anchored: list[Block] = []
        self._lifted = False

    def is_empty(self) -> bool:
        return not self._spans and not self._anchored

    def take(self, label: str = "", heading: int = 0) -> list[Block]:
        """End the paragraph."""
        text, anchored = inline.join(self._spans).strip("\n").rstrip(), self._anchored
        self._spans, self._fields, self._anchored = [], [], []
        if self._document.quoting:
            self._document.quote(" ")
        if label and (text or label.strip(" -")):
            text = f"{label} {text}".rstrip()
        if not text:
            return anchored
        return [f"{'#' * heading} {text.lstrip()}" if heading else text, *anchored]

    def add_paragraph(self, paragraph: Element, base: Format) -> None:
        start = len(self._spans)
        self._add_children(paragraph, base)
        if (control := next(paragraph.iterancestors(W + "sdt"), None)) is not None:
            self._end_control(control, start)

    def _add(self, look: int, text: str) -> None:
        if text and (not self._fields or self._fields[-1].showing):
            self._spans.append((look, text))
            if self._document.quoting:
                self._document.quote(text)

    def _since(self, start: int) -> str:
        """The beginning of the text in the spans from index `start` on."""
        return "".join(text[:500] for _, text in self._spans[start : start + 50])

    def _add_children(self, parent: Iterable[Element], base: Format) -> None:
        for element in parent:
            tag, start = element.tag, len(self._spans)
            if tag == RUN:
                self._add_run(element, base)
            elif tag in EQUATIONS:
                self._add(inline.EQUATION, equations.from_office(element))
            elif tag in COMMENT_MARKS:
                self._document.mark_comment(element)
            elif tag == ALTERNATIVES:
                self._add_children(alternative(element), base)
            elif tag not in REMOVED and not str(tag).endswith("Pr"):
                self._add_children(element, base)
                if tag == W + "hyperlink":
                    address = self._document.package.address(self._part, element.get(R + "id"))
                    self._add(inline.PLAIN, inline.linked(self._since(start), address))
                elif tag == W + "fldSimple":
                    self._add(*Field(start, code=[element.get(W + "instr", "")]).ending(self._since(start)))
                elif tag == W + "sdt":
                    self._end_control(element, start)

    def _end_control(self, control: Element, start: int) -> None:
        """Finish a content control: show its check box, or mark its placeholder so that it is not read as a value."""
        settings = control[0] if len(control) else control
        if (box := settings.find("{*}checkbox")) is not None:
            if len(self._spans) == start:
                ticked = any(is_on(value) for state in box.iterfind("{*}checked") for value in state.values())
                self._add(inline.PLAIN, "☑" if ticked else "☐")
        elif is_on(setting(settings, "showingPlcHdr")) and len(self._spans) > start:
            self._spans[start:] = [(inline.PLAIN, f"[not filled in: {inline.join(self._spans[start:])}]")]

    def _add_run(self, run: Iterable[Element], format: Format) -> None:
        for element in run:
            tag = element.tag
            if tag == RUN_SETTINGS:
                format = self._document.styles.run(element, format)
            elif tag == W + "fldChar":
                self._mark_field(element, format)
            elif self._fields and not self._fields[-1].showing and tag in (TEXT, W + "instrText", W + "sym"):
                self._fields[-1].code.append(_symbol(element) if tag == W + "sym" else element.text or "")
            elif format.hidden:
                continue
            elif tag == TEXT:
                text = symbols.shown_in(format.font, element.text or "")
                self._add(format.look | self._lift(text, format), text)
            elif tag in CHARACTERS:
                self._add(inline.PLAIN, CHARACTERS[tag])
            elif tag == W + "noBreakHyphen":
                self._add(format.look, "-")
            elif tag == W + "sym":
                self._add(format.look, _symbol(element))
            elif tag in (W + "footnoteReference", W + "endnoteReference"):
                kind = local_name(element).removesuffix("Reference")
                self._add(inline.PLAIN, self._document.note_label(kind, element.get(W + "id")))
            elif tag == W + "ruby":
                self._add_children(element.iterchildren(W + "rubyBase"), format)
            elif tag == ALTERNATIVES:
                self._add_run(alternative(element), format)
            elif tag in (W + "drawing", W + "pict", W + "object"):
                self._add_drawing(element)

    def _lift(self, text: str, format: Format) -> int:
        """Return `RAISED` for a few digits that are placed higher than the text before them, and otherwise `PLAIN`."""
        before, self._lifted = self._lifted, format.lifted
        if format.lifted and self._spans and re.fullmatch(r"[-−]?\d{0,3}", text):
            return self._spans[-1][0] & inline.RAISED if before else inline.RAISED
        return inline.PLAIN

    def _mark_field(self, mark: Element, format: Format) -> None:
        kind = mark.get(W + "fldCharType")
        if kind == "begin":
            self._fields.append(Field(len(self._spans), mark.find(W + "ffData")))
        elif kind == "separate" and self._fields:
            # The text of a field inside another field's code is part of that code.
            self._fields[-1].showing = len(self._fields) == 1 or self._fields[-2].showing
        elif kind == "end" and self._fields:
            field = self._fields.pop()
            if not format.hidden:
                self._add(*field.ending(self._since(field.start)))

    def _add_drawing(self, drawing: Element) -> None:
        document, before = self._document, len(self._anchored)
        described = next((each.get("descr") or each.get("alt") for each in drawing.iter("{*}docPr", "{*}shape")), None)
        if drawing.tag == W + "object":
            self._add(inline.PLAIN, inline.not_read("object", described))
            return
        boxes = list(_within(drawing, {W + "txbxContent"}))
        for box in boxes:
            self._anchored += document.blocks(_within(box, UNITS), self._part)
        for data in _within(drawing, {A + "graphicData"}):
            self._anchored += drawings.graphic(data, document.package, self._part)
        if not boxes:  # WordArt, such as a watermark
            self._anchored += filter(None, (each.get("string") for each in drawing.iter("{*}textpath")))
        pictures = drawing.iter("{*}pic", "{*}imagedata", "{*}chart", "{*}relIds")
        if len(self._anchored) == before and next(pictures, None) is not None:
            self._add(inline.PLAIN, inline.not_read("picture", described))


def _symbol(element: Element) -> str:
    code = re.fullmatch("[0-9A-Fa-f]{1,6}", element.get(W + "char", ""))
    return symbols.symbol(element.get(W + "font"), int(code[0], 16) if code else 0)


def _within(parent: Element, tags: Collection[str]) -> Iterator[Element]:
    """Yield the outermost elements with these tags, looking inside any elements that wrap them."""
    for child in parent:
        tag = child.tag
        if tag in tags:
            yield child
        elif tag == ALTERNATIVES:
            yield from _within(alternative(child), tags)
        elif tag not in REMOVED and not str(tag).endswith("Pr"):
            yield from _within(child, tags)
