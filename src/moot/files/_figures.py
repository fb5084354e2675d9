"""Figures as people write them, in English and Chinese: `82%`, `(6,5)`, `↑5%`, `下降2个百分点`, `$1,050`."""

import re
from collections.abc import Mapping
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import NamedTuple
from unicodedata import normalize

from moot.core._errors import InputError

#: Maps the traditional Chinese characters that are common in reports to simplified characters.
_SIMPLIFIED = str.maketrans(
    "項風險問題務稱標達進變動長減較與計預說時間負責經狀態類編號碼級應對決數額無暫沒發現顯當總匯彙體來備註資製點個開週漲環萬億−–",
    "项风险问题务称标达进变动长减较与计预说时间负责经状态类编号码级应对决数额无暂没发现显当总汇汇体来备注资制点个开周涨环万亿--",
)


def either(english: str, chinese: str) -> str:
    """Build a pattern for folded text. English must match whole words. Chinese has no spaces, so matches anywhere."""
    return rf"(?:(?<![a-z])(?:{english})(?![a-z])|{chinese})"


UP = either(
    r"(?<!brings )up|ris(?:e[ns]?|ing)|rose|gr[eo]w(?:s|n|th|ing)?|(?:gain|climb|jump)(?:s|ed|ing)?|higher"
    r"|(?:increas|improv|surg)(?:e[ds]?|ing|ement)",
    "[↑▲⬆↗]|(?<!负)增[长加幅速]率?|上[升涨]|提[升高]|涨幅?",
)
DOWN = either(
    r"down|f[ae]ll(?:s|en|ing)?|(?:drop|slip|dip)(?:s|ped|ping)?|(?:declin|decreas)(?:e[ds]?|ing)|shr[aiu]nk|slid|lower",
    "[↓▼⬇↘]|负增长|下[降跌滑]|降[低幅]?|跌幅?|减少|回落",
)
FLAT = either("flat|unchanged|no change", "持平|不变|无变化")
POINTS = either(r"pp|p\.p|ppts?|pts?|(?:percentage ?)?points?", "个?百分点")
PERCENT = r"%|per ?cent(?!age)"
_BLANK = re.compile(r"[-—/?]*|#?n/?a|null|nan|none|tb[cd]|#div/0!|new( project)?|暂?无|待定|不适用|新增?(项目)?")
_IN_WORDS = {re.compile(rf"{FLAT}|same|→|not started|未开始"): 0, re.compile("done|completed?|已?完成"): 100}
_MULTIPLES = {"k": 3, "m": 6, "bn": 9, "千": 3, "万": 4, "亿": 8}
_FIGURE = re.compile(
    rf"(?:同比)?(?P<before>{UP}|{DOWN})? ?(?:by|了)? ?(?P<sign>[+-]?) ?(?P<money>[$€£¥]?) ?(?P<late_sign>-?)"
    r"(?P<number>\d{1,15}(?:[.,]\d{1,20}){0,5}|[.,]\d{1,20})(?P<exponent>e[+-]?0?\d)? ?"
    rf"(?:(?P<percent>{PERCENT})|(?P<points>{POINTS})|(?P<multiple>k|m|bn|[千万亿])?(?P<yuan>元)?)"
    rf" ?(?P<after>{UP}|{DOWN})?"
)


class Figure(NamedTuple):
    """An exact number with its unit, such as 82% or $1,050."""

    value: Decimal
    #: `%`, `pp` for percentage points, a currency's sign, or nothing.
    unit: str = "%"

    def rounded(self, decimals: int) -> "Figure":
        """Return the figure rounded to `decimals` places. Halves round away from zero, as in a spreadsheet."""
        value = self.value.quantize(Decimal(10) ** -decimals, ROUND_HALF_UP, Context(prec=100))
        return Figure(value or Decimal(0), self.unit)

    def __format__(self, sign: str) -> str:
        """With `+`, a figure above zero has a plus sign."""
        number = format(self.value.normalize(), f"{sign}f") if self.value else "0"
        return number + self.unit

    def __str__(self) -> str:
        return format(self)


def fold(text: str) -> str:
    """Normalize a text for matching: remove differences of case, character width and Chinese script."""
    return normalize("NFKC", text).casefold().translate(_SIMPLIFIED)


def read_figure(cell: str) -> Figure | None:
    """The figure in a cell, or None if the cell says that there is none. Anything else raises `InputError`."""
    text = " ".join(fold(cell).replace("\ufe0f", "").split()).rstrip(".。")
    if _BLANK.fullmatch(text):
        return None
    for words, value in _IN_WORDS.items():
        if words.fullmatch(text):
            return Figure(Decimal(value))
    found = _FIGURE.fullmatch(re.sub(r"^\((.*)\)(%?)$", r"-\1\2", text))  # accountants write -5 as (5)
    if not found:
        raise InputError(f"expected a figure, not {cell!r}")
    signs = {"-" if re.fullmatch(DOWN, word) else "+" for word in found.group("before", "after") if word}
    if len(signs := (signs | {found["sign"], found["late_sign"]}) - {""}) > 1:
        raise InputError(f"{cell!r} says both up and down")
    unit = "%" if found["percent"] else "pp" if found["points"] else found["money"] or ("¥" if found["yuan"] else "")
    number = found["number"]
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?", number):
        if unit in ("%", "pp"):
            raise InputError(f"the comma in {cell!r} could mark thousands or decimals; write it without one")
        number = number.replace(",", "")
    if len(re.findall("[.,]", number)) > 1:
        raise InputError(f"expected a figure, not {cell!r}")
    amount = Decimal("".join(signs) + number.replace(",", ".") + (found["exponent"] or ""))
    return Figure(amount.scaleb(_MULTIPLES.get(found["multiple"], 0)), unit)


def read_figures(rows: Mapping[str, Mapping[str, str]], column: str) -> dict[str, Figure]:
    """Read one `column` of `rows` as figures, and return them by row name.

    `rows` is a dictionary as `rows_by_name` returns it. A row with no figure is left out. A cell that cannot be read
    raises `InputError`.
    """
    figures = {}
    for name, row in rows.items():
        try:
            if figure := read_figure(row[column]):
                figures[name] = figure
        except InputError as error:
            raise InputError(f"row {name!r}, column {column!r}: {error.cause}") from None
    return figures


def read_percentages(
    rows: Mapping[str, Mapping[str, str]], column: str, *, fractions: bool | None = None, changes: bool = False
) -> dict[str, Figure]:
    """Read one `column` of `rows` as percentages or percentage points, and return them by row name.

    `fractions` says whether a bare 0.8 means 80%. If that is unclear and `fractions` is not given, `InputError` is
    raised. Set `changes` for a column of changes: only those may go up or down, or be in percentage points.
    """
    figures = read_figures(rows, column)
    sized = {name: figure for name, figure in figures.items() if figure.value}
    bare = {name: figure.value for name, figure in sized.items() if not figure.unit}
    small = [name for name, value in bare.items() if abs(value) < 2]
    if len(small) < len(bare):
        small = [name for name in small if bare[name] % 1]  # in a column with larger figures, 1 means 1%
    if small and fractions is None and (not changes or len(bare) < len(sized) or 2 * len(small) >= len(bare)):
        value = bare[small[0]]
        raise InputError(
            f"row {small[0]!r}, column {column!r}: {value} could mean {value}% or {Figure(value * 100)}. "
            "Write percent signs, or say whether the column holds fractions (fractions=)"
        )
    for name, (value, unit) in figures.items():
        cell = rows[name][column]
        is_change = value < 0 or unit == "pp" or re.search(f"{UP}|{DOWN}|{FLAT}", fold(cell))
        is_level = value == 100 and not re.search(r"\d", cell)
        if unit not in ("", "%", "pp") or (is_level if changes else is_change):
            wanted = "a change such as -5%" if changes else "a percentage of 0% or more"
            raise InputError(f"row {name!r}, column {column!r}: expected {wanted}, not {cell!r}")
        if not unit and re.search(r"[1-9],\d{3}", cell):
            raise InputError(f"row {name!r}, column {column!r}: the comma in {cell!r} could mark thousands or decimals")
    unit = "pp" if changes and re.search(POINTS, fold(column)) else "%"
    scale = 100 if fractions else 1
    return {name: each if each.unit else Figure(each.value * scale, unit) for name, each in figures.items()}
