"""How Word's text is formatted, whether that is set on the text itself or through a style."""

import re
from typing import NamedTuple

from moot.files import _inline as inline
from moot.files._office import Element, Package, W, is_on, whole_number

VALUE = W + "val"
#: This limit is needed because a file's styles could be based on each other in a cycle.
_MOST_ANCESTORS = 20


def setting(parent: Element, name: str) -> str | None:
    """The value of a child such as `<w:numId w:val="3"/>`. A child with no value gives "on"."""
    if parent is not None:
        for child in parent.iterchildren(W + name):
            return str(child.get(VALUE, "on"))
    return None


def font_of(fonts: Element) -> str | None:
    return None if fonts is None else fonts.get(W + "ascii") or fonts.get(W + "hAnsi")


class Format(NamedTuple):
    """The part of the formatting that changes what a text says."""

    script: int = inline.PLAIN
    #: Whether the text's position was raised by hand, which is how some people make a superscript.
    lifted: bool = False
    struck: bool = False
    struck_twice: bool = False
    hidden: bool = False
    font: str | None = None

    @property
    def look(self) -> int:
        return self.script | (inline.STRUCK if self.struck or self.struck_twice else inline.PLAIN)

    def changed_by(self, settings: Element) -> "Format":
        """Return this format with the settings of an `rPr` element applied."""
        script, lifted, struck, struck_twice, hidden, font = self
        for child in settings:
            match _RUN_SETTINGS.get(child.tag):
                case None:
                    continue
                case "rFonts":
                    font = font_of(child) or font
                case "vertAlign":
                    script = _SCRIPTS.get(child.get(VALUE), inline.PLAIN)
                case "position":
                    lifted = whole_number(child.get(VALUE)) >= 4  # in half points
                case "strike":
                    struck = is_on(child.get(VALUE, "on"))
                case "dstrike":
                    struck_twice = is_on(child.get(VALUE, "on"))
                case "vanish":
                    hidden = is_on(child.get(VALUE, "on"))
        return Format(script, lifted, struck, struck_twice, hidden, font)


_SCRIPTS = {"superscript": inline.RAISED, "subscript": inline.LOWERED}
_RUN_SETTINGS = {W + name: name for name in ("rFonts", "vertAlign", "position", "strike", "dstrike", "vanish")}


class ParagraphStyle(NamedTuple):
    format: Format
    #: The heading level, or 0 if the style is not a heading.
    heading: int
    list_id: str | None
    list_level: str | None
    #: The style's own id, and the ids of the styles that it is based on.
    lineage: tuple[str, ...]


class Styles:
    def __init__(self, package: Package, document: str) -> None:
        parts = package.related(document, "styles")[:1]
        styles = [style for part in parts for style in package.tree(part).iterchildren(W + "style")]
        self._styles = {style.get(W + "styleId"): style for style in styles}
        defaults = (each for each in styles if each.get(W + "type") == "paragraph" and is_on(each.get(W + "default")))
        self._default = next((each.get(W + "styleId", "") for each in defaults), "")
        self._paragraphs: dict[str | None, ParagraphStyle] = {}
        self._formats: dict[tuple[Format, str], Format] = {}

    def paragraph(self, name: str | None) -> ParagraphStyle:
        if name not in self._paragraphs:
            chain = self._chain(name or self._default)
            lists = [style.find(f"{W}pPr/{W}numPr") for style in chain]
            titles = [setting(style, "name") or "" for style in chain] or [name or ""]
            headings = (re.fullmatch(r"heading ?([1-9])|title", title, re.IGNORECASE) for title in titles)
            self._paragraphs[name] = ParagraphStyle(
                self._styled(Format(), name or self._default),
                next((int(found[1] or 1) for found in headings if found), 0),
                next(filter(None, (setting(each, "numId") for each in lists)), None),
                next(filter(None, (setting(each, "ilvl") for each in lists)), None),
                tuple(style.get(W + "styleId") for style in chain),
            )
        return self._paragraphs[name]

    def run(self, settings: Element, paragraph: Format) -> Format:
        """The format of text with these settings, in a paragraph with that format."""
        name = setting(settings, "rStyle")
        return (self._styled(paragraph, name) if name else paragraph).changed_by(settings)

    def _styled(self, base: Format, name: str) -> Format:
        if (base, name) not in self._formats:
            found = base
            for style in reversed(self._chain(name)):
                found = found.changed_by(style.iterfind(f"{W}rPr/*"))
            self._formats[base, name] = found
        return self._formats[base, name]

    def _chain(self, name: str | None) -> list[Element]:
        chain: list[Element] = []
        while name and name in self._styles and len(chain) < _MOST_ANCESTORS:
            chain.append(self._styles[name])
            name = setting(chain[-1], "basedOn")
        return chain
