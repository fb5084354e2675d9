"""Reading a text for `Reconcile`: its statements, their figures and sources, and where a quotation stands."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from unicodedata import normalize

#: A sentence ends at its punctuation or at the end of its line. A citation just after the punctuation belongs to it.
_SENTENCE_END = re.compile(
    r"(?:[。！？]++|(?<!\b[A-Z])(?<!\b[a-z]\.[a-z])(?<!\bvs)(?<!\bMr)(?<!\bMs)(?<!\bDr)(?<!\bapprox)"
    r"[.!?]++(?=[*\"”)]*+(?:\s++(?![a-z])|\Z|\[)))[*\"”)）]*+(?: ?\[[^\[\]\n]{1,40}\](?!\())*+|$"
)
_LINE_MARKS = re.compile(r"\s*+(?:(?:[-*+>•]|#{1,6}|\d{1,3}[.)])\s++|\d{1,3}、)*+")
_CLAUSE_END = re.compile(r"(?:[,;]\s++|，(?!\d{3}(?!\d))|；)(?:(?:and|but|while)\s++)?")
_NUMBER = r"\d++(?:[,，]\d{3}(?!\d))*+(?:[.．]\d++)?"
_FIGURE = re.compile(
    r"(?<![A-Za-z\d.])(?P<sign>(?<![%％元-])[-−])?(?P<currency>[$€£¥＄￥] ?)?"
    rf"(?P<number>{_NUMBER}(?:[-–~～]{_NUMBER})?)"
    r"(?P<unit> ?(?:[%％]|(?i:percent|thousand|million|billion|trillion|bn|[kmbt])(?![A-Za-z])"
    r"|[百千万亿]++(?:[美欧日]?元)?|[美欧日]?元))?"
)
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|June?|July?|Aug|Sept?|Oct|Nov|Dec)(?:uary|ruary|ch|il|ust|ember|ober)?\b"
#: What stands before or after a bare number that is part of a date, a time, an id or a citation.
_ID_BEFORE = re.compile(rf"(?:[A-Za-z\d][-/_]|\d:|[#第]|\b{_MONTH} )\Z")
_ID_AFTER = re.compile(rf"[-/:_.]\d|[-_][A-Z]|[A-Z]\b|(?:st|nd|rd|th)\b|\]|[月日号]| {_MONTH}")
_YEAR = re.compile(r"(?:19|20)\d\d(?:[-–]\d+)?")
_YEAR_BEFORE = re.compile(r"\b(?i:in|by|since|until|from|the|its) \Z")
_COUNTED = re.compile(r" (?:staff|people|(?!(?:was|is|has|as|vs)\b)[a-z]+s)\b|[人名家个台辆件吨]")
_WORD = re.compile(r"[\u4e00-\u9fff]|[^\W_\u4e00-\u9fff]+|[-+<>≤≥~±]")
_GUESS = re.compile(r"(?i:\bguess)|猜")
_SAME_UNIT = {"percent": "%", "thousand": "k", "million": "m", "billion": "b", "bn": "b", "trillion": "t"}
_SOURCE = re.compile(
    r"\[([^\[\]\n]{1,80})\]|【([^【】\n]{1,80})】|(https?://[^\s)）]++)"
    r"|(?:\b(?i:according to|sources?:)|来源[:：]|出处[:：]|根据|(?<![数占证依票收])据(?!说|传|估计|称))"
    r"\s*+([^,，;；。()（）\n]{2,60})"
    r"|[(（]((?:[A-Z][^()（）\n]{0,60}\d{4}|[^()（）\n]{0,40}(?:报告|统计局|年报|研究院|调查))[^()（）\n]{0,20})[)）]"
)
_SOURCE_LINE = re.compile(r"[\s.。*(（]*+(?=(?i:sources?:)|(?:数据)?来源[:：]|出处[:：])")
_MARKS = "*_`"


class Span(NamedTuple):
    start: int
    end: int

    def of(self, text: str) -> str:
        return text[self.start : self.end]

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end


class Figure(NamedTuple):
    span: Span
    written: str
    #: Its currency, number and unit, however they are written.
    value: tuple[str, str, str]


def statements(text: str) -> Iterator[tuple[Span, str]]:
    """Yield each statement with its source, which is empty if it cites none.

    A statement is a sentence, without list markers and final punctuation. Clauses that each have a figure are split.
    """
    for sentence in _sentences(text):
        for clause in _clauses(text, sentence):
            if any(map(str.isalnum, (span := _trimmed(text, clause)).of(text))):
                yield span, _source_of(text, span, sentence)


def _sentences(text: str) -> Iterator[Span]:
    for line in re.finditer(r"[^\n]+", text):
        marks = _LINE_MARKS.match(text, line.start(), line.end())
        start = marks.end() if marks else line.start()
        for end in _SENTENCE_END.finditer(text, start, line.end()):
            yield Span(start, end.end())
            start = end.end()


def _clauses(text: str, sentence: Span) -> list[Span]:
    start, end = sentence
    clauses, starts = [], [figure.span.start for figure in figures(text, sentence)]
    for gap in _CLAUSE_END.finditer(text, start, end):
        if any(start <= each < gap.start() for each in starts) and gap.end() <= starts[-1]:
            clauses.append(Span(start, gap.start()))
            start = gap.end()
    return [*clauses, Span(start, end)]


def _trimmed(text: str, span: Span) -> Span:
    part = span.of(text)
    return Span(span.end - len(part.lstrip()), span.start + len(part.rstrip().rstrip(".。!！")))


def figures(text: str, within: Span) -> list[Figure]:
    """The amounts in a part of a text. Years and the numbers in dates, ids and citations are not amounts."""
    found = []
    for match in _FIGURE.finditer(text, *within):
        sign, currency, number, unit = (_plain(part or "").replace(",", "") for part in match.groups())
        if currency or unit or _is_amount(text, Span(*match.span())):
            value = (currency, f"-{number}" if sign else number, _SAME_UNIT.get(unit, unit))
            found.append(Figure(Span(*match.span()), match[0], value))
    return found


def _is_amount(text: str, number: Span) -> bool:
    before = text[max(0, number.start - 12) : number.start]
    if _ID_BEFORE.search(before) or _ID_AFTER.match(text, number.end):
        return False
    if _YEAR.fullmatch(number.of(text)):
        return bool(_COUNTED.match(text, number.end)) and not _YEAR_BEFORE.search(before)
    return True


def words(statement: str) -> list[str]:
    """Return the words and signs of a statement, without figures and citations. Each Chinese character is a word."""

    def uncited(source: re.Match[str]) -> str:
        # "According to" has no closing mark, so the claim itself may follow it.
        return source[0] if source[4] and (amounts(source[0]) or " and " in source[0]) else " "

    statement = _SOURCE.sub(uncited, statement)
    for (start, end), _, _ in reversed(figures(statement, Span(0, len(statement)))):
        statement = f"{statement[:start]} {statement[end:]}"
    return _WORD.findall(statement.casefold())


def amounts(text: str) -> set[tuple[str, str, str]]:
    """The values of all the figures in a text."""
    return {figure.value for figure in figures(text, Span(0, len(text)))}


def _source_of(text: str, statement: Span, sentence: Span) -> str:
    """Return the source cited in the statement, in its sentence, or in a following "Source: ...". Empty if none."""
    found = _SOURCE.search(text, *statement)
    if not found:
        found = _SOURCE.search(text, statement.end, sentence.end) or _SOURCE.search(text, *sentence)
        if not found and (line := _SOURCE_LINE.match(text, sentence.end)):
            found = _SOURCE.search(text, line.end())
    source = next(filter(None, found.groups())).partition(". ")[0].strip(" .*") if found else ""
    return "" if _GUESS.search(source) else source


def places(quote: str, text: str) -> list[Span]:
    """Return every span where the text contains `quote`, ignoring emphasis, spacing, case and character width."""
    letters = [(letter, place) for place, each in enumerate(text) for letter in _plain(each)]
    wanted = _plain(quote)
    found = re.finditer(re.escape(wanted), "".join(letter for letter, _ in letters)) if wanted else ()
    return [_balanced(text, letters[each.start()][1], letters[each.end() - 1][1] + 1) for each in found]


def _balanced(text: str, start: int, end: int) -> Span:
    """Return the span, widened to include an adjacent emphasis mark whose partner is inside the span."""
    for mark in ("**", "__", "`"):
        if text.count(mark, start, end) % 2:
            if text.startswith(mark, end):
                end += len(mark)
            elif text.endswith(mark, 0, start):
                start -= len(mark)
    return Span(start, end)


def _plain(text: str) -> str:
    return "".join(each for each in normalize("NFKC", text).casefold() if not (each.isspace() or each in _MARKS))
