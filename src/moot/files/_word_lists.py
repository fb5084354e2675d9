"""The numbers of Word's clauses and lists. A file does not hold them, so they are counted as Word counts them."""

import re
from typing import NamedTuple

from moot.files import _symbols as symbols
from moot.files._numerals import numeral
from moot.files._office import Element, Package, W, is_on, whole_number
from moot.files._word_styles import VALUE, ParagraphStyle, font_of, setting

_LEVELS = range(9)


class Level(NamedTuple):
    start: int
    style: str
    #: The template of the label, such as `第%1条` or `%1.%2`.
    pattern: str
    font: str | None
    #: This level's count restarts after an item on any level whose index is less than this.
    restarts_below: int
    #: Whether the label shows every level in digits, such as 1.1 under 第一条.
    legal: bool
    paragraph_style: str | None


class _List(NamedTuple):
    levels: dict[int, Level]
    #: The last number on each level. Lists with the same definition share these.
    counts: dict[int, int]
    #: The number at which each level restarts, the first time that this list uses the level.
    restarts: dict[int, int]


class Lists:
    def __init__(self, package: Package, document: str) -> None:
        self._lists: dict[str, _List] = {}
        for part in package.related(document, "numbering")[:1]:
            self._define(package.tree(part))

    def _define(self, root: Element) -> None:
        elements = {each.get(W + "abstractNumId"): each for each in root.iterchildren(W + "abstractNum")}
        shared = {key: _List(_levels(each), {}, {}) for key, each in elements.items()}
        by_style = {name: shared[key] for key, each in elements.items() if (name := setting(each, "styleLink"))}
        shared |= {
            key: by_style[name] for key, each in elements.items() if (name := setting(each, "numStyleLink")) in by_style
        }
        for element in root.iterchildren(W + "num"):
            if definition := shared.get(setting(element, "abstractNumId")):
                levels, restarts = dict(definition.levels), {}
                for override in element.iterchildren(W + "lvlOverride"):
                    levels |= _levels(override)
                    index, start = whole_number(override.get(W + "ilvl")), setting(override, "startOverride")
                    if start is not None and index in levels:
                        restarts[index] = whole_number(start[:9])
                        levels[index] = levels[index]._replace(start=restarts[index])
                self._lists[element.get(W + "numId")] = _List(levels, definition.counts, restarts)

    def next_label(self, own: Element, style: ParagraphStyle) -> str:
        """Count a paragraph in its list, and return its number or bullet. `own` is its `numPr` element, if any."""
        found = self._lists.get(setting(own, "numId") or style.list_id or "")
        if found is None:
            return ""
        levels, counts, restarts = found
        linked = (index for name in style.lineage for index, level in levels.items() if level.paragraph_style == name)
        index = whole_number(setting(own, "ilvl") or style.list_level, -1)
        index = next(linked, 0) if index < 0 else index
        if (level := levels.get(index)) is None:
            return ""
        for other, each in levels.items():
            if other < index:
                counts.setdefault(other, each.start)
            elif other > index and index < each.restarts_below:
                counts.pop(other, None)
        counts[index] = restarts.pop(index, counts.get(index, level.start - 1) + 1)
        if level.style == "bullet":
            return "  " * index + symbols.bullet(level.font, level.pattern)

        def number(place: re.Match[str]) -> str:
            if (shown := levels.get(at := int(place[1]) - 1)) is None:
                return ""
            in_digits = level.legal and shown.style != "decimalZero"
            return numeral(counts.get(at, shown.start), "decimal" if in_digits else shown.style)

        return re.sub("%([1-9])", number, level.pattern).strip()


def _levels(parent: Element) -> dict[int, Level]:
    levels = {}
    for element in parent.iterchildren(W + "lvl"):
        if (index := whole_number(element.get(W + "ilvl"))) in _LEVELS:
            # A newer format comes first, and then the one for older programs.
            styles = [each.get(VALUE) for each in element.iter(W + "numFmt")] or ["decimal"]
            patterns = [each.get(VALUE, "") for each in element.iterchildren(W + "lvlText")] or [""]
            levels[index] = Level(
                whole_number((setting(element, "start") or "")[:9]),
                styles[-1],
                patterns[0][:100],
                font_of(element.find(f"{W}rPr/{W}rFonts")),
                whole_number(setting(element, "lvlRestart"), index),
                is_on(setting(element, "isLgl")),
                setting(element, "pStyle"),
            )
    return levels
