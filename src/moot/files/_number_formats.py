"""Excel's number formats: what a cell's format adds to the meaning of its value.

A format's units, scale, currency and leading zeros are applied. Its rounding and its thousands marks are not, so no
digit is lost. Dates come out in ISO form, since 1/2/26 can be read in three ways.
"""

import math
import operator
import re
from collections.abc import Callable
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.datetime import from_excel

GENERAL = "General"
#: The formats that a file names by number alone. The East Asian ones are given as Chinese Excel has them.
BUILT_IN: dict[int, str] = {
    **BUILTIN_FORMATS,
    **dict.fromkeys([27, 36, 50, 52, 57], 'yyyy"年"m"月"'),
    **dict.fromkeys([28, 29, 51, 53, 54, 58], 'm"月"d"日"'),
    **dict.fromkeys([32, 34, 55], 'h"时"mm"分"'),
    **dict.fromkeys([33, 35, 56], 'h"时"mm"分"ss"秒"'),
    30: "m-d-yy",
    31: 'yyyy"年"m"月"d"日"',
    44: '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)',  # openpyxl's copy lacks the semicolons
}
#: In a format with no year or month, a number of days below this is a duration. As a date, it would be before 1910.
LONGEST_DURATION = 3653
CURRENCY = re.compile(
    r"[A-Z]{0,3}[$€£¥￥₩₹]|USD|EUR|GBP|CHF|CNY|RMB|JPY|HKD|TWD|SGD|KRW|INR|CAD|AUD|BRL|SEK|NOK|DKK|PLN"
)
_TOKEN = re.compile(
    rf"""(?P<end>;)
    | "(?P<quoted>[^"]*)"? | [\\!](?P<escaped>.) | \[\$(?P<currency>[^-\]]*)[^\]]*\] | (?P<code>{CURRENCY.pattern})
    | (?P<condition>\[(?P<test>[<>]=?|<>|=)\ *(?P<bound>-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)\])
    | (?P<elapsed>\[(?i:h+|m+|s+)\])
    | (?P<layout>\[[^\]]*\]|[_*].|(?<=[0#?.])[eE][-+][0#]+|(?<=[0#?])/[0-9#?]+)
    | (?P<general>(?i:general)|G/通用格式|G/標準)
    | (?P<clock>(?i:am/pm|a/p|y+|m+|d+|h+|s+|a{{3,}})|e+(?![a-z]))
    | (?P<digit>[0#?]) | (?P<mark>[.,%@]) | (?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_TESTS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_SIGNS = re.compile(r"[-−()（）]")


class _Section:
    """One of the parts of a format, between semicolons."""

    def __init__(self, tokens: list[re.Match[str]]) -> None:
        self.condition = next(((_TESTS[t["test"]], float(t["bound"])) for t in tokens if t["condition"]), None)
        self.elapsed = any(token["elapsed"] for token in tokens)
        #: The first letter of each date or time code in the section.
        self.clock = "".join(token[0][0].lower() for token in tokens if token["clock"] and "/" not in token[0])
        self.has_fractions_of_seconds = any(token["digit"] for token in tokens)
        #: Each piece is a pair that holds either a code (a digit placeholder, or one of .,%@) or literal text.
        pieces = [piece for token in tokens if (piece := _piece(token))]
        self.for_text = [text or code for code, text in pieces] if ("@", "") in pieces else None
        places = [index for index, (code, _) in enumerate(pieces) if code in ("0", "#", "?")]
        self.has_digits = bool(places)
        start, end = (places[0], places[-1] + 1) if places else (len(pieces), len(pieces))
        start -= pieces[start - 1 : start] == [(".", "")]
        scaling = re.match("[.,]*", "".join(code or " " for code, _ in pieces[end:]))
        end += len(scaling[0]) if scaling else 0
        self.before, self.after = (
            "".join(text or code for code, text in part) for part in (pieces[:start], pieces[end:])
        )
        self.currency = next((token["currency"] for token in tokens if token["currency"]), "")

        digits = pieces[start:end]
        codes = "".join(code or "'" for code, _ in digits)
        self.power = 2 * pieces.count(("%", "")) - 3 * len(re.findall(",(?=[.,]*$|,*\\.)", codes))
        between = [text for _, text in digits if text]
        self.zeros = codes.partition(".")[0].count("0")
        self.template: list[tuple[str, str]] = []
        if between == ["."] and "." not in codes:  # 0\.0,"万" uses a literal point to divide by 10,000
            self.power -= len(codes.partition("'")[2].replace(",", ""))
            self.zeros = 1
        elif "".join(between).strip() and not {".", ","} & {*codes}:  # a template, such as 000-0000-0000
            self.template = digits

    @property
    def words(self) -> str:
        """The section's literal text around the digits, without signs, currencies and percent signs."""
        return CURRENCY.sub("", _SIGNS.sub("", self.before + self.after)).replace(self.currency, "").strip(" %–—.,")

    def show(self, magnitude: float, sign: str) -> str:
        digits = _digits(magnitude, self.power)
        if self.template and digits.isdigit():
            return sign + (self.before + self._filled(digits) + self.after).strip()
        if self.zeros > 1:
            whole, point, fraction = digits.partition(".")
            digits = whole.zfill(self.zeros) + point + fraction
        before, after = self.before.lstrip(), self.after.rstrip()
        if sign and "(" in before and ")" in after:  # accountants write -5 as (5)
            before, after = before.replace("(", "", 1), "".join(after.rsplit(")", 1)).rstrip()
        if sign:
            before, after = re.sub("[-−]", "", before, count=1).lstrip(), after.rstrip("-− ")
        for money in (before.strip(), after.strip()):
            if money and (money == self.currency or CURRENCY.fullmatch(money)):
                return f"{sign}{money}{before.replace(money, '').strip()}{digits}{after.replace(money, '').strip()}"
        return f"{sign}{before}{digits}{after}"

    def _filled(self, digits: str) -> str:
        """Fill the template's placeholders with the digits, from the right. Extra digits go in front."""
        left, filled = list(digits), []
        for code, text in reversed(self.template):
            filled.append(text or (left.pop() if left else "0" if code == "0" else ""))
        return "".join([*left, *reversed(filled)])


def _piece(token: re.Match[str]) -> tuple[str, str] | None:
    if code := token["digit"] or token["mark"] or ("#" if token["general"] else ""):
        return code, ""
    text = token["quoted"] or token["escaped"] or token["currency"] or token["code"] or token["other"]
    return ("", text) if text else None


class NumberFormat:
    def __init__(self, code: str) -> None:
        self.code = code
        parts: list[list[re.Match[str]]] = [[]]
        for token in _TOKEN.finditer(code):
            if token["end"]:
                parts.append([])
            else:
                parts[-1].append(token)
        sections = [_Section(part) for part in parts]
        self._for_text = next((each.for_text for each in sections if each.for_text), None)
        self._sections = [each for each in sections if not each.for_text][:3]
        self._is_plain = code == GENERAL or not self._sections
        self.is_temporal = any(each.clock or each.elapsed for each in self._sections[:1])

    def read(self, number: float, epoch: datetime) -> tuple[Any, str]:
        """Return the value that a saved number stands for, which may be a date or a duration, and the text to show."""
        if not math.isfinite(number):
            return "#NUM!", "#NUM!"
        if self.is_temporal:
            try:
                return self._temporal(number, epoch)
            except (OverflowError, ValueError):  # Excel shows ####
                return number, _plain(number)
        return number, _plain(number) if self._is_plain else self._number(number)

    def text(self, text: str) -> str:
        if text and self._for_text:
            return "".join(text if piece == "@" else piece for piece in self._for_text).strip()
        return text

    def _number(self, number: float) -> str:
        section, first = self._section_for(number), self._sections[0]
        if not section.has_digits and section.words:  # as in [=1]"男";[=0]"女"
            return section.before.strip()
        if not section.has_digits or (number == 0 and not section.words):
            section = first  # a dash for zero, or a format that hides the value
        if not section.has_digits:
            return _plain(number)
        says_the_sign = (  # as in "增长"0%;"下降"0%
            section is not first
            and not (first.condition or section.condition)
            and section.words not in ("", first.words)
            and not _SIGNS.search(section.before + section.after)
        )
        return section.show(abs(number), "-" if number < 0 and not says_the_sign else "")

    def _section_for(self, number: float) -> _Section:
        sections = self._sections
        usual = [(operator.gt if len(sections) > 2 else operator.ge, 0), (operator.lt, 0)]
        for index, section in enumerate(sections):
            condition = section.condition or (usual[index] if index < len(sections) - 1 else None)
            if condition is None or condition[0](number, condition[1]):
                return section
        return _GENERAL

    def _temporal(self, days: float, epoch: datetime) -> tuple[Any, str]:
        section = self._sections[0]
        calendar = re.sub("(?<=h)m|m(?=s)", "", section.clock)  # beside hours or seconds, m is minutes
        has_date = bool({*calendar} & {*"yem"})
        if section.elapsed or (not has_date and abs(days) < LONGEST_DURATION and not 0 <= days < 1):
            length = timedelta(milliseconds=round(days * 86_400_000))
            return length, _duration(length, section.has_fractions_of_seconds)
        if days < 0 or (has_date and days == 0):
            return days, _plain(days)
        value = from_excel(days, epoch)
        shown = value if section.has_fractions_of_seconds else from_excel(round(days * 86_400) / 86_400, epoch)
        text = str(shown)[:-3] if shown.microsecond else str(shown)
        if isinstance(shown, time):
            return value, text
        text = text.removesuffix(" 00:00:00")
        return value, text[:7] if {*calendar} == {"y", "m"} and text[7:] == "-01" else text


_GENERAL = _Section([*_TOKEN.finditer(GENERAL)])


@lru_cache(maxsize=1024)
def number_format(code: str) -> NumberFormat:
    return NumberFormat(code[:255])  # Excel's own limit


def _plain(number: float) -> str:
    if isinstance(number, int):
        return str(number)
    text = f"{number + 0.0:.15g}"
    return f"{'-' if number < 0 else ''}{_digits(abs(number), 0)}" if "e" in text else text


def _digits(magnitude: float, power: int) -> str:
    """Write `magnitude * 10**power` to the 15 digits that Excel keeps.

    A longer number stays in the form 1.2e+17, which shows that the other digits are lost.
    """
    if isinstance(magnitude, int) and not power:
        return str(magnitude)
    exact = Decimal(magnitude if isinstance(magnitude, int) else f"{magnitude:.15g}").scaleb(power).normalize()
    return f"{exact:f}" if -15 < exact.adjusted() < 15 or not exact else f"{exact:e}"


def _duration(length: timedelta, with_fractions: bool) -> str:
    total = abs(length.total_seconds())
    seconds, milliseconds = divmod(round(total * 1000), 1000) if with_fractions else (round(total), 0)
    fraction = f".{milliseconds:03}" if milliseconds else ""
    return f"{'-' if length.days < 0 else ''}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}{fraction}"
