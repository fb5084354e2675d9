"""A line of formatted text as plain text that means the same. Every reader of documents writes through this."""

import re
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter

#: How a span of text is set. These are bits, since a span can be both raised and struck out.
PLAIN, RAISED, LOWERED, STRUCK, EQUATION = 0, 1, 2, 4, 8
Span = tuple[int, str]

_SUPERSCRIPTS = str.maketrans("0123456789+-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
_SUBSCRIPTS = str.maketrans("0123456789+-−", "₀₁₂₃₄₅₆₇₈₉₊₋₋")
_SMALL_NUMBER = re.compile(r"[-+−0-9 ]+")
#: What means the same on the line as above it: the ending of 1st, a mark such as ®, and a citation such as [3].
_SAME_WHEN_RAISED = re.compile(r"st|nd|rd|th|\W*|\[[^\]]*\]")
_NOT_READ = re.compile(r"\[[a-z ]+, not read(?:: [^\]]*)?\]")


def join(spans: Iterable[Span]) -> str:
    """Neighbours that are set alike count as one span, since editors split text at random."""
    parts, last = [""], PLAIN
    for look, group in groupby(filter(itemgetter(1), spans), itemgetter(0)):
        text = "".join([text for _, text in group])
        if (look | last) and (words := text.strip()):
            after_digit = parts[-1][-1:].isdigit()
            if look & RAISED:
                words = words if _SAME_WHEN_RAISED.fullmatch(words) else raised(words)
            elif look & LOWERED and after_digit:  # CO2 is what people search for, but 101 to the base 2 is not 1012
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
    """Whether there is more than blanks, the marks of what was not read, and the commas of a table around them."""
    return bool(re.search(r'[^\s,"#|-]', _NOT_READ.sub("", text)))
