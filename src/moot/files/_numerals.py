"""The numbers of lists and clauses, in the formats that Word and CSS name."""

from collections.abc import Callable
from functools import partial

_DIGITS = "〇一二三四五六七八九"
_ROMAN = {"M": 1000, "CM": 900, "D": 500, "CD": 400, "C": 100, "XC": 90, "L": 50, "XL": 40}
_ROMAN |= {"X": 10, "IX": 9, "V": 5, "IV": 4, "I": 1}


def numeral(number: int, style: str) -> str:
    """Write a number in a list style. Use plain digits if the style is unknown or cannot show this number."""
    if style == "none":
        return ""
    return _STYLES[style](number) if style in _STYLES and 0 < number < 10_000 else str(number)


def _roman(number: int) -> str:
    text = ""
    for letters, value in _ROMAN.items():
        count, number = divmod(number, value)
        text += letters * count
    return text


def _letters(number: int) -> str:
    """Write a number as letters. After z come aa and bb."""
    laps, letter = divmod(number - 1, 26)
    return chr(ord("a") + letter) * (laps + 1)


def _alphabetic(number: int) -> str:
    """Write a number as letters, as a browser does. After z come aa and ab."""
    laps, letter = divmod(number - 1, 26)
    return (_alphabetic(laps) if laps else "") + chr(ord("a") + letter)


def _digit_by_digit(digits: str, number: int) -> str:
    return "".join(digits[int(digit)] for digit in str(number))


def _counted(digits: str, units: str, number: int) -> str:
    """Write a number as it is spoken in Chinese: 十二, 一百零五."""
    text = ""
    for place, digit in zip(range(len(str(number)) - 1, -1, -1), str(number), strict=True):
        if digit != "0":
            text += digits[int(digit)] + (units[place - 1] if place else "")
        elif not text.endswith(digits[0]):
            text += digits[0]
    return text.rstrip(digits[0]).removeprefix("一" if 10 <= number < 20 else "")


def _one_of(marks: str, number: int) -> str:
    return marks[number - 1] if number <= len(marks) else str(number)


def _series(first: str, count: int) -> Callable[[int], str]:
    return partial(_one_of, "".join(chr(ord(first) + step) for step in range(count)))


def _ordinal(number: int) -> str:
    ending = {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{'th' if 10 < number % 100 < 14 else ending}"


_chinese = partial(_counted, "零" + _DIGITS[1:], "十百千")
_STYLES: dict[str, Callable[[int], str]] = {
    "decimalZero": "{:02}".format,
    "ordinal": _ordinal,
    "upperRoman": _roman,
    "lowerRoman": lambda number: _roman(number).lower(),
    "upperLetter": lambda number: _letters(number).upper(),
    "lowerLetter": _letters,
    "upper-alpha": lambda number: _alphabetic(number).upper(),
    "lower-alpha": _alphabetic,
    **dict.fromkeys(["chineseCountingThousand", "taiwaneseCountingThousand", "japaneseCounting"], _chinese),
    **dict.fromkeys(
        ["chineseCounting", "taiwaneseCounting"],
        lambda number: _chinese(number) if number < 100 else _digit_by_digit(_DIGITS, number),
    ),
    **dict.fromkeys(
        ["ideographDigital", "taiwaneseDigital", "japaneseDigitalTenThousand"], partial(_digit_by_digit, _DIGITS)
    ),
    "chineseLegalSimplified": partial(_counted, "零壹贰叁肆伍陆柒捌玖", "拾佰仟"),
    "ideographLegalTraditional": partial(_counted, "零壹貳參肆伍陸柒捌玖", "拾佰仟"),
    "ideographTraditional": partial(_one_of, "甲乙丙丁戊己庚辛壬癸"),
    "ideographZodiac": partial(_one_of, "子丑寅卯辰巳午未申酉戌亥"),
    "ideographEnclosedCircle": _series("㈠", 10),
    **dict.fromkeys(["decimalEnclosedCircle", "decimalEnclosedCircleChinese"], _series("①", 20)),
    "decimalEnclosedParen": _series("⑴", 20),
    "decimalEnclosedFullstop": _series("⒈", 20),
    **dict.fromkeys(["decimalFullWidth", "decimalFullWidth2"], partial(_digit_by_digit, "０１２３４５６７８９")),
}
