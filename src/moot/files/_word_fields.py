"""Word's fields. Most are saved with the text that they show. The rest is worked out from their codes."""

import re
from dataclasses import dataclass, field

from moot.files import _equations as equations, _inline as inline, _symbols as symbols
from moot.files._office import Element, W, is_on, whole_number
from moot.files._word_styles import VALUE, setting


@dataclass
class Field:
    #: The number of spans that the paragraph had when the field began.
    start: int
    #: The `ffData` element of a form's field.
    form: Element = None
    code: list[str] = field(default_factory=list)
    #: Whether the field's code has ended, and its saved text has begun.
    showing: bool = False

    def ending(self, saved: str) -> inline.Span:
        """The span to write after the field's saved text."""
        code = "".join(self.code).strip()[:2000]
        name, _, rest = code.partition(" ")
        if name.upper() == "HYPERLINK" and (address := re.match(r'\s*(?:"([^"]+)"|([^\s\\"]+))', rest)):
            return inline.PLAIN, inline.linked(saved, address[1] or address[2])
        if saved.strip():
            return inline.PLAIN, ""
        if code[:3].upper() in ("EQ ", "EQ\\"):
            return inline.EQUATION, _equation(code[2:].strip())
        return inline.PLAIN, _drawn(name.upper(), rest.strip()) if self.form is None else _filled_in(self.form)


def _filled_in(form: Element) -> str:
    if (box := form.find(W + "checkBox")) is not None:
        return "☑" if is_on(setting(box, "checked") or setting(box, "default")) else "☐"
    if (menu := form.find(W + "ddList")) is not None:
        entries = dict(enumerate(entry.get(VALUE, "") for entry in menu.iterchildren(W + "listEntry")))
        return str(entries.get(whole_number(setting(menu, "result") or setting(menu, "default")), ""))
    return ""


def _drawn(name: str, rest: str) -> str:
    if name == "SYMBOL" and (code := re.match(r"(0x[0-9a-fA-F]{1,6})|\d{1,7}", rest)):
        font = re.search(r'\\f\s*"([^"]*)"', rest)
        return symbols.symbol(font[1] if font else None, int(code[0], 16 if code[1] else 10))
    if name in ("MACROBUTTON", "GOTOBUTTON"):
        return rest.partition(" ")[2].strip()
    return inline.not_read("number") if name.startswith(("AUTONUM", "LISTNUM")) else ""


def _equation(code: str) -> str:
    """The text of an EQ field.

    Such a field is the old way to write a fraction, and the usual way in Chinese to tick a box or circle a number.
    """
    if found := re.fullmatch(r"(\d*)\s*\\f\s*\(([^\\,;()]+)[,;]([^\\,;()]+)\)", code, re.IGNORECASE):
        return f"{found[1]} {equations.fraction(found[2].strip(), found[3].strip())}".strip()
    if found := re.fullmatch(r"\\o\s*\\ac\s*\(([□○◇△])[,;]([^\\()]+)\)", code, re.IGNORECASE):
        marks = {"√": "☑", "✓": "☑", "×": "☒"} if found[1] == "□" else {}
        return marks.get(found[2].strip(), f"({found[2].strip()})")
    if found := re.search(r"\\o\s*(?:\\a[dlrc]\s*)?\(\\s\s*\\up ?\d+\([^()]*\)[,;]([^()]*)\)", code):
        return found[1]  # text with its pronunciation above it
    return f"[Equation field: {code}]"
