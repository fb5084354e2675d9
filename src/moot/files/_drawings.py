"""Reads the drawings that Word and PowerPoint share: the text of shapes, the data of charts, and SmartArt."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import groupby

from moot.files import _equations as equations, _inline as inline, _symbols as symbols
from moot.files._grids import Block, Grid
from moot.files._numerals import numeral
from moot.files._office import DGM, MC, A, C, Element, M, Package, R, alternative, is_on, local_name, whole_number

#: Maps the start of the name of a PowerPoint numbering style to Word's name for that style.
_NUMERALS = {
    "alphaLc": "lowerLetter",
    "alphaUc": "upperLetter",
    "romanLc": "lowerRoman",
    "romanUc": "upperRoman",
    "circleNum": "decimalEnclosedCircle",
    "ea1": "chineseCounting",
}
_PUNCTUATION = {"ParenBoth": "({})", "ParenR": "{})", "Period": "{}."}


def text_of(body: Element, package: Package, part: str) -> str:
    """The paragraphs of a shape or a cell, each on a line, with their numbers and bullets."""
    lines = []
    #: For each level of the list, its kind of numbering and how many items it has had.
    counts: dict[int, tuple[object, int]] = {}
    for paragraph in () if body is None else body.iterchildren(A + "p"):
        if not (text := inline.join(_spans(paragraph, package, part)).strip()):
            continue
        own = paragraph.find(A + "pPr")
        level = min(max(whole_number(None if own is None else own.get("lvl")), 0), 8)
        settings = [each for each in (own, body.find(f"{A}lstStyle/{A}lvl{level + 1}pPr")) if each is not None]
        marks = (mark for each in settings for mark in each.iterchildren(A + "buNone", A + "buAutoNum", A + "buChar"))
        mark, before = next(marks, None), counts.get(level)
        counts = {outer: count for outer, count in counts.items() if outer < level}
        if mark is not None and mark.tag == A + "buAutoNum":
            kind, start = mark.get("type", ""), whole_number(mark.get("startAt"), 1)
            count = before[1] if before and before[0] == (kind, start) else 0
            counts[level] = (kind, start), count + 1
            text = f"{_number(kind, start + count)} {text}"
        elif mark is not None and mark.tag == A + "buChar":
            text = f"{symbols.bullet(_typeface(mark.getparent(), 'buFont'), mark.get('char', ''))} {text}"
        lines.append("  " * level + text)
    return "\n".join(lines)


def _number(kind: str, number: int) -> str:
    style = next((style for start, style in _NUMERALS.items() if kind.startswith(start)), "decimal")
    return next((form for end, form in _PUNCTUATION.items() if kind.endswith(end)), "{}").format(numeral(number, style))


def _typeface(settings: Element, tag: str) -> str | None:
    found = settings.find(A + tag)
    return None if found is None else found.get("typeface")


def _spans(parent: Element, package: Package, part: str) -> Iterator[inline.Span]:
    def link(element: Element) -> str | None:
        found = element.find(f"{A}rPr/{A}hlinkClick")
        return None if found is None else found.get(R + "id")

    for link_id, elements in groupby(parent, link):
        spans: list[inline.Span] = []
        for element in elements:
            if element.tag in (A + "r", A + "fld"):
                spans.append(_run(element))
            elif element.tag == A + "br":
                spans.append((inline.PLAIN, "\n"))
            elif element.tag in (M + "oMath", M + "oMathPara"):
                spans.append((inline.EQUATION, equations.from_office(element)))
            elif element.tag == MC + "AlternateContent":
                spans += _spans(alternative(element), package, part)
            elif local_name(element) == "m":
                spans += _spans(element, package, part)
        yield from spans
        if link_id:
            yield inline.PLAIN, inline.linked(inline.join(spans), package.address(part, link_id))


def _run(run: Element) -> inline.Span:
    text, settings = run.findtext(A + "t") or "", run.find(A + "rPr")
    if settings is None:
        return inline.PLAIN, text
    height = whole_number(settings.get("baseline", "").partition(".")[0].removesuffix("%"))
    look = inline.RAISED if height > 0 else inline.LOWERED if height < 0 else inline.PLAIN
    if settings.get("strike", "noStrike") != "noStrike":
        look |= inline.STRUCK
    if font := _typeface(settings, "sym"):  # this font applies only to Unicode's private use characters
        text = re.sub("[\uf000-\uf0ff]+", lambda found: symbols.shown_in(font, found[0]), text)
    return look, symbols.shown_in(_typeface(settings, "latin"), text)


def graphic(data: Element, package: Package, part: str) -> list[Block]:
    """The chart or the SmartArt in a `graphicData` element. Empty if it is neither, or its data was not saved."""
    for element in data:
        if element.tag == C + "chart" and (target := package.target(part, element.get(R + "id"))):
            return _chart(package, target)
        if element.tag == DGM + "relIds" and (target := package.target(part, element.get(R + "dm"))):
            return _smart_art(package, target)
    return []


def _chart(package: Package, part: str) -> list[Block]:
    """The values that are saved with a chart. Neighbouring series with the same categories share a table."""
    root = package.tree(part)
    setting = root.find(C + "date1904")
    from_1904 = setting is not None and is_on(setting.get("val", "1"))
    epoch = datetime(1904, 1, 1) if from_1904 else datetime(1899, 12, 30)

    def points(series: Element, *tags: str) -> dict[int, str]:
        return _points(next(series.iterchildren(*(C + tag for tag in tags)), None), epoch, package)

    def title(element: Element) -> str:
        return text_of(element.find(f"{C}tx/{C}rich"), package, part) or element.findtext(f".//{C}v") or ""

    grids: list[Block] = []
    for categories, group in groupby(root.iter(C + "ser"), lambda series: points(series, "cat", "xVal")):
        columns = []
        for series in group:
            name = " ".join(each.text or "" for each in series.iterfind(f"{C}tx//{C}v"))
            columns += [(name, points(series, "val", "yVal")), (f"{name} (size)", points(series, "bubbleSize"))]
        if columns := [(name, values) for name, values in columns if values]:
            grids.append(grid := Grid(package.size))
            grid.add(["", *(name for name, _ in columns)])
            for index in sorted(set(categories).union(*(values for _, values in columns))):
                label = categories.get(index, "") if categories else str(index + 1)
                grid.add([label, *(values.get(index, "") for _, values in columns)])
    titles = "; ".join(filter(None, map(title, root.iter(C + "title")))).replace("\n", " ")
    return [f"[Chart: {titles}]" if titles else "[Chart]", *grids] if grids else []


def _points(source: Element, epoch: datetime, package: Package) -> dict[int, str]:
    """The values or categories of a series, by their index in the series."""
    if source is None:
        return {}
    style = source.findtext(f".//{C}formatCode") or ""
    inner, *outer = [
        {
            whole_number(point.get("idx")): _value(point.findtext(C + "v") or "", point.get("formatCode", style), epoch)
            for point in level.iter(C + "pt")
        }
        for level in source.findall(f".//{C}lvl")[:9] or [source]
    ]
    for level in outer:  # a group's name is saved only with its first category
        group = ""
        for index in sorted(inner):
            group = level.get(index, group)
            package.size.add(len(group))
            inner[index] = f"{group} {inner[index]}".strip()
    return inner


def _value(text: str, style: str, epoch: datetime) -> str:
    """Format a number as it appears in the workbook that it came from."""
    from moot.files._number_formats import number_format

    with suppress(ValueError):
        return number_format(style).read(float(text), epoch)[1] if style else text
    return text


def _smart_art(package: Package, part: str) -> list[Block]:
    """Return SmartArt as an outline, in which each box is indented under its parent."""
    root = package.tree(part)
    texts = {point.get("modelId"): text_of(point.find(DGM + "t"), package, part) for point in root.iter(DGM + "pt")}
    links = [link for link in root.iter(DGM + "cxn") if link.get("type", "parOf") == "parOf"]
    children: dict[str, list[str]] = {}
    for link in sorted(links, key=lambda link: whole_number(link.get("srcOrd"))):
        children.setdefault(link.get("srcId"), []).append(link.get("destId"))
    below = {link.get("destId") for link in links}
    waiting = [(point, 0) for point in sorted(texts, key=below.__contains__)][::-1]
    lines = []
    while waiting:
        point, depth = waiting.pop()
        if text := texts.pop(point, ""):
            lines.append(f"{'  ' * min(depth, 20)}- {' '.join(text.split())}")
        waiting += [(child, depth + bool(text)) for child in reversed(children.pop(point, []))]
    return ["\n".join(lines)] if lines else []
