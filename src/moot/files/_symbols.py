"""Symbol fonts, in which a letter's code draws something else: R in Wingdings 2 is a ticked box."""

from moot.files._inline import not_read


def _from(first: int, characters: str) -> dict[int, str]:
    return dict(enumerate(characters, first))


FONTS = {
    "symbol": _from(0x20, " !∀#∃%&∋()*+,-./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_")
    | _from(0x60, "‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}~")
    | _from(0xA0, "€ϒ′≤/∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…|—↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑")
    | _from(0xF1, "⟩∫"),
    "wingdings": _from(0x28, "☎✆✉✉")
    | _from(0x43, "👍👎☜☞☝☟")
    | _from(0x4A, "☺😐☹")
    | _from(0x6C, "●○■☐☐☐☐◆◆◆❖◆☒")
    | _from(0x80, "⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿")
    | _from(0x9E, "·•▪○○○◉◎○▪☐")
    | {0xAB: "★", 0xD8: "➢"}
    | _from(0xDF, "←→↑↓↖↗↙↘←→↑↓↖↗↙↘⇦⇨⇧⇩")
    | _from(0xFB, "✗✓☒☑"),
    "wingdings 2": {0x2A: "☐", 0x30: "☐", 0x35: "☐"}
    | _from(0x4F, "✗✓☒☑☒☒⊗⊗")
    | _from(0x69, "⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿")
    | _from(0x95, "·••●○○○○⊙◉▪▪■■☐☐☐☐")
    | {0xEA: "★", 0xF8: "※"},
    "wingdings 3": _from(0x21, "←→↑↓") | _from(0x66, "←→↑↓") | _from(0x70, "▲▼△▽◀▶◁▷"),
    "webdings": {0x61: "✓", 0x63: "☐", 0x67: "■", 0x6E: "●", 0x72: "✗"} | _from(0x33, "◀▶▲▼"),
}
BOXES = ("☐", "☑", "☒")
#: Office saves a symbol either as its code, or as its code plus this offset.
_PRIVATE = 0xF000


def shown_in(font: str | None, text: str) -> str:
    """The characters that a text shows in a font."""
    table = FONTS.get(font.lower()) if font else None
    if table is None:
        return text

    def shown(character: str) -> str:
        code = ord(character)
        if _PRIVATE <= code <= _PRIVATE + 0xFF:
            code -= _PRIVATE
        if code > 0xFF or code <= 0x20:
            return chr(code)
        return table.get(code) or not_read("symbol")

    return "".join(map(shown, text))


def symbol(font: str | None, code: int) -> str:
    """One character that was inserted by its code."""
    text = shown_in(font, chr(code)) if 0x20 <= code < 0x110000 else ""
    return text if text.isprintable() and text else not_read("symbol")


def bullet(font: str | None, text: str) -> str:
    """The bullet of a list item. A check box is kept because it has a meaning. Any other bullet becomes `-`."""
    mark = shown_in(font, text).replace("□", "☐")
    return mark if mark in BOXES else "-"
