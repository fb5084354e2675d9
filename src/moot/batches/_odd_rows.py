"""Detects rows that may not be tasks, such as a row of units. They are still run, with a warning."""

import re
from collections.abc import Mapping
from typing import Any

_TOTAL = re.compile(r"(?i)(grand |sub-?)?totals?:?|sum:?|[合总小共]\s*计[:：]?|汇总")
_UNIT = re.compile(r"(?i)[(（\[].{1,12}[)）\]]|[$€£¥￥%]|[万亿千]?元|usd|eur|gbp|cny|rmb|kg|km|pcs")


def looks_like(number: int, row: Mapping[str, Any]) -> str:
    """Return "a total" or "a row of units" if the row looks like one. Return an empty string for ordinary data."""
    filled = [str(value) for value in row.values() if value not in ("", None)]
    if len(filled) > 1 and _TOTAL.fullmatch(filled[0]) and all(re.search(r"\d", each) for each in filled[1:]):
        return "a total"
    if number == 1 and 0 < len(filled) < len(row) and all(map(_UNIT.fullmatch, filled)):
        return "a row of units"
    return ""
