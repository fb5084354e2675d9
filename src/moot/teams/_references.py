"""References to a leader's results, such as {{r1}}, and the forms that a model writes in their place by mistake."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from moot.ext import decode

REFERENCE = re.compile(r"\{\{\s*+([rR]\d++)\s*+\}\}")
#: A reference with single or double braces. Single braces count only where they cannot be code.
LOOSE_REFERENCE = re.compile(r"\{\{?\s*+([rR]\d++)\s*+\}\}?")

_NAME = re.compile(r"(?<![a-z0-9])r(?:esults?)?[ _]?(\d+)(?![a-z0-9])", re.I)
_DOUBLE_BRACES = re.compile(r"\{ ?\{([^{}\n]{1,60})\}(?: ?\})?")
_ONE_TERM = re.compile(r"""[\w.\[\]'"]++(?: \d+)?""")
_CODE = re.compile(r"""(```|\"\"\"|''').*?(?:\1|\Z)|`[^`\n]*`|(?:\b[fF][rR]?|[(=] ?)("[^"\n]*"|'[^'\n]*')""", re.S)
_POINTER = re.compile(
    r"""
      (?<![A-Za-z0-9_^}\\])\{[ ]?(r\d+)(?:\.\w+)?[ ]?\}
    | (?:^|:)[ *]*+[\[(<【〔$@]{1,2}(r\d+)[\])>】〕]{0,2}[ *.。]*+$
    | (?:\b(?:see|refer[ ]to|attached)[ :]|见|見|参考|參考)[ ]?[\[(<【]?(r\d+)(?![a-z0-9])
    | (?:\bresults?[ ]|结果|結果)[ ]?(?-i:(r\d+))(?![a-z0-9])
    | (?<![a-z0-9-])(?-i:(r\d+))[ ]?(?:above|所示|所述)
    """,
    re.X | re.I | re.M,
)
_MENTION = re.compile(r"(?<![A-Za-z0-9_./\\{-])r\d+(?![A-Za-z0-9_/-]|\.[A-Za-z])")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?', re.S)


class Mangled(NamedTuple):
    """Text that seems to stand for a result, but would not be replaced by it."""

    text: str
    result: str
    #: "broken" is certainly a misspelt reference. "pointer" probably refers to the result. "mention" is the bare name,
    #: which may mean something else, such as a CPU register.
    kind: Literal["broken", "pointer", "mention"]


def written(name: str) -> str:
    """The reference to a result."""
    return "{{" + name + "}}"


def find_mangled(text: str, results: Mapping[str, str], included: Collection[str]) -> Iterator[Mangled]:
    """Yield the parts of a text that seem to be wrongly written references.

    `results` maps each result's name to its worker. A result that is already `included` may be mentioned freely.
    """
    text = unicodedata.normalize("NFKC", REFERENCE.sub("x", text)).replace("\\{", "{").replace("\\}", "}")
    latest = {worker.casefold(): name for name, worker in results.items()}
    for found in _DOUBLE_BRACES.finditer(text):
        number = _NAME.search(found[1])
        if number and (name := f"r{number[1]}") in results:
            # With more inside the braces, it may be code, such as a JSX style or a C array.
            yield Mangled(found[0], name, "broken" if _ONE_TERM.fullmatch(found[1].strip()) else "pointer")
        elif (name := latest.get(found[1].partition(".")[0].strip().casefold(), "")) and name not in included:
            yield Mangled(found[0], name, "pointer")
    prose = _CODE.sub("x", text)
    for found in _POINTER.finditer(prose):
        if (name := found[found.lastindex or 0].lower()) in results and name not in included:
            yield Mangled(found[0].strip(": "), name, "pointer")
    for name in _MENTION.findall(prose):
        if name in results and name not in included:
            yield Mangled(name, name, "mention")


def strings_in(value: Any) -> Iterator[str]:
    """The texts in JSON data, at any depth."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings_in(each)


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON data with each text changed."""
    if isinstance(value, dict):
        return {key: map_strings(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [map_strings(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def string_literals(json_text: str) -> Iterator[str]:
    """The texts in JSON that has not been parsed, and may have prose round it."""
    for literal in _JSON_STRING.findall(json_text):
        with suppress(ValueError):
            yield decode(literal)
