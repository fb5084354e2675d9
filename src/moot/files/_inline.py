"""Converts a line of formatted text to plain text with the same meaning. Every document reader uses this module."""

import re
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter

#: The formatting of a span of text. These are bit flags, since a span can be both raised and struck out.
PLAIN, RAISED, LOWERED, STRUCK, EQUATION = 0, 1, 2, 4, 8
Span = tuple[int, str]

_SUPERSCRIPTS = str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
_SUBSCRIPTS = str.maketrans("0123456789+-−", "₀₁₂₃₄₅₆₇₈₉₊₋₋")
_SMALL_NUMBER = re.compile(r"[-+−0-9 ]+")
#: Text that means the same without superscript: the ending of 1st, a mark such as ®, and a citation such as [3].
_SAME_WHEN_RAISED = re.compile(r"st|nd|rd|th|\W*|\[[^\]]*\]")
_NOT_READ = re.compile(r"\[[a-z ]+, not read(?:: [^\]]*)?\]")


def join(spans: Iterable[Span]) -> str:
    """Join spans into plain text. Neighbours with equal formatting are merged, since editors split text at random."""
    parts, last = [""], PLAIN
    for look, group in groupby(filter(itemgetter(1), spans), itemgetter(0)):
        text = "".join([text for _, text in group])
        if (look | last) and (words := text.strip()):
            after_digit = parts[-1][-1:].isdigit()
            if look & RAISED:
                words = words if _SAME_WHEN_RAISED.fullmatch(words) else raised(words)
            # Mark a subscript only after a digit: people search for CO2, but 101 in base 2 is not 1012.
            elif look & LOWERED and after_digit:
                words = lowered(words)
            elif (look | last) & EQUATION and after_digit and text[0].isdigit():
                words = f" {words}"
            text = text.replace(text.strip(), f"~~{words}~~" if look & STRUCK else words, 1)
        parts.append(text)
        last = look
    return "".join(parts)


def raised(text: str) -> str:
    if _SMALL_NUMBER.fullmatch(text):
        return text.translate(_SUPERSCRIPTS)
    return f"^({text})" if text.strip("′″'°*") else text


def lowered(text: str) -> str:
    if _SMALL_NUMBER.fullmatch(text):
        return text.translate(_SUBSCRIPTS)
    return f"_({text})" if text else ""


def linked(text: str, address: str) -> str:
    """What follows a link's text: its address, unless the text already says it."""
    said = address.removeprefix("mailto:").rpartition("://")[2].rstrip("/") in text
    return "" if said or not text.strip() else f" ({address})"


def comment(author: str, text: str, about: str = "") -> str:
    return f"[Comment{f' by {author}' if author else ''}{about}: {text}]"


def not_read(what: str, description: str | None = None) -> str:
    """Marks the place of something that is not text, such as a picture."""
    description = " ".join((description or "").replace("]", ")").split())[:300]
    return f"[{what}, not read: {description}]" if description else f"[{what}, not read]"


def says_something(text: str) -> bool:
    """Whether the text has anything besides white space, `not_read` marks, and the punctuation of a table."""
    return bool(re.search(r'[^\s,"#|-]', _NOT_READ.sub("", text)))
