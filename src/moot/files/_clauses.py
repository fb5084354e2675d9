"""Splits a text about figures into clauses, and reads what each clause says."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from moot.core._errors import InputError
from moot.files._figures import DOWN, FLAT, PERCENT, POINTS, UP, either

#: A percentage, or percentage points, in folded text.
FIGURE = re.compile(rf"(?P<sign>(?<![\d%a-z])[+-])?(?P<number>\d+(?:[.,]\d+)*+) ?(?:(?P<percent>{PERCENT})|{POINTS})")
_SENTENCE_END = re.compile(r"(?<=[。！？；;])|(?<=[.!?])\s+(?![a-z])")
_LIST_MARK = re.compile(r"^\s*(?:[-*•·>]\s+|#+\s*|\d{1,3}[.)]\s+|[（(]?[\d一二三四五六七八九十]{1,3}[、)）]\s*)+|\*\*")
#: A clause ends at a comma that is not in a number. After a figure, it may also end without one.
_CLAUSE_END = re.compile(
    r"(?<!\d)[,，]|[,，](?!\d)|(?<=[%％])\s*[、|/]"
    r"|[%％][^,，%％]{0,30}?(?P<next>\s(?:and|while|with|but)\s|[(（]|(?=[同环]比|[较比]去年|风险))"
)
#: A figure in a clause with these words is a plan, a bound or a remainder, or belongs to another period.
_NOT_A_FACT = re.compile(
    either(
        r"not|[a-z]+n['’]t|will|should|must|would|if|targets?|goals?|aims?|plan(s|ned)?|expect(s|ed)?|forecast"
        r"|(slow|narrow|widen|accelerat|decelerat)(e?[ds]|ing)"
        r"|remain(s|ing)|left|incomplete|(than|least|most|over|under|above|below|from|nearly|almost)(?= \d)"
        r"|(last|previous|prior|next) (week|month|quarter|year)|(week|month|quarter).o(n|ver).[a-z]+",
        r"[未没]|不[到足]|剩|目标|计划(?=完成|进度|[达于在\d])|预[计期]|[力要]争|[高低]于|(超过?|近)(?=\d)"
        r"|% ?以[上下]|环比|放缓|收窄|[增降涨跌][速幅].{0,3}(扩大|加快|回落|提[高升]|下降)"
        r"|[上下]个?[周月季]|[去上]年|\d%?(?:-|~|至|到)\d",
    )
)
_FROM = re.compile(r"(?:from |[从由])\d[\d.]* ?% ?(?=to \d|.{0,2}[至到为]\d)")
_TO_A_LEVEL = re.compile(rf"(?:{UP}|{DOWN}) ?(?:to|[至到为]) ?\d")
#: Words that appear around a name, or in place of it. In capitals, such as A and IT, they count as names.
_FILLER = (
    r"(?<![a-z])(?-i:(?![A-Z]+\b))(?:the|an?|it|its|it's|this|that|which|we|our|they|is|are|was|has|have|had|now|at"
    r"|about|around|only|already|still|currently|stands?|reached|and|but|with|while|of|on|by|week|so far)(?![a-z])"
    r"|该项目|本项目|本周|目前|当前|其中|截至|[\s:：()（）—+-]"
)
_BEFORE_NAME = re.compile(rf"(?:{_FILLER}|但是?)*+", re.IGNORECASE)
_AFTER_NAME = re.compile(rf"(?:{_FILLER}|{UP}|{DOWN}|[的已其]|已经)\Z", re.IGNORECASE)
#: The words that a clause about a change may have besides its figure and period. Any other word means that the clause
#: has its own subject.
_AROUND_A_CHANGE = re.compile(
    rf"{FIGURE.pattern}|{UP}|{DOWN}|{FLAT}|{_FILLER}|['’]s|"
    + either(
        "project|rate|overall|changed?|compared?|same|period|time|year|been|went|also|[a-z]+ly|an?|it|in|for|to",
        "项目|[总整]体|变[化动]|相[比较]|同期|今年|[大小]幅度?|明显|显著|略[有微]?|实现|左右|[为是了约的其已也则但并且率]",
    )
)
#: The opening words of a sentence whose figures are about the future.
_AHEAD = re.compile(
    r"(?:(?:the|our|its) )?"
    + either(
        r"by (?!now|today|contrast|comparison|the way|our|my|(?:the end of )?last)[a-z\d]+|tomorrow|once|if"
        r"|(?:[a-z]+ ){0,4}(?:next|coming) (?:week|month|quarter|year|sprint|[a-z]+day)"
        r"|(?:in|within) \w+ (?:day|week|month|quarter|year)s?"
        r"|(?:target|goal|aim|plan|forecast)s?(?= ?(?:$|:|is |for |by |\d))|as a (?:target|goal)|according to plan",
        r"(?:截至|到)?(?:下个?(?:周|月|季|星期)|明[天年]|未来\w{0,3}[天周月年])|预[计期]|[力要]争|争取|按照?计划|届时"
        r"|到\w{0,5}[底末]|\w{1,5}[底末]之?前|\w{1,3}[天周月]后|\w{0,4}(?:目标|计划)(?=$|[:是为在于到\d]|完成)",
    )
)
_TODAY = re.compile(either("now|today|currently|actual(?:ly)?|so far", "目前|当前|现在|现已|实际"))


class Clause(NamedTuple):
    text: str
    opens_sentence: bool
    opens_line: bool
    opens_paragraph: bool


def clauses(text: str) -> Iterator[Clause]:
    opens_paragraph = True
    for line in text.splitlines():
        opens_line = True
        for sentence in _SENTENCE_END.split(_LIST_MARK.sub("", " ".join(line.split()))):
            for index, part in enumerate(filter(None, _parts(sentence))):
                yield Clause(part, index == 0, opens_line, opens_paragraph)
                opens_line = opens_paragraph = False
        opens_paragraph = opens_paragraph or not line.strip()


def _parts(sentence: str) -> Iterator[str]:
    start = 0
    for end in _CLAUSE_END.finditer(sentence):
        cut = end.span() if end["next"] is None else end.span("next")
        yield sentence[start : cut[0]].strip()
        start = cut[1]
    yield sentence[start:].strip().rstrip(".。;；!！")


def bare_name(words: str) -> str:
    """Remove the filler words around a name, as in `The Atlas launch is now at`."""
    words = words[:200]
    while filler := _AFTER_NAME.search(words):
        words = words[: filler.start()]
    return _BEFORE_NAME.sub("", re.split("[:：]", words)[-1], count=1)


def has_own_subject(words: str) -> bool:
    """Whether a clause about a change has its own subject, as in `churn is up 12%`.

    `words` is the folded clause, without its names and cues.
    """
    return any(map(str.isalpha, _AROUND_A_CHANGE.sub("", words)))


def looks_ahead(words: str, *, opens_sentence: bool, so_far: bool) -> bool:
    """Whether a folded clause is about the future. `so_far` is the answer for the previous clause.

    A sentence that opens with a future time or a target is about the future until a clause has a word such as "now".
    """
    return bool(_AHEAD.match(words.strip())) if opens_sentence else so_far and not _TODAY.search(words)


def level_in(words: str, shown: str) -> str | None:
    """The percentage that a folded clause states as a fact, or None. The size of a change does not count."""
    words = _FROM.sub("", words)
    figure = _only_figure(words, shown)
    has_moved = re.search(f"{UP}|{DOWN}", words) and not _TO_A_LEVEL.search(words)
    if not figure or has_moved or figure["sign"] or not figure["percent"]:
        return None
    return f"{figure['number']}%"


def change_in(words: str, shown: str) -> str | None:
    """The change that a folded clause states as a fact, with its sign. First remove the words that name the period."""
    figure = _only_figure(words, shown)
    if not figure or _TO_A_LEVEL.search(words):
        return (
            "0%" if re.search(FLAT, words) and not re.search(r"\d", words) and not _NOT_A_FACT.search(words) else None
        )
    signs = {sign for sign, way in (("+", UP), ("-", DOWN)) if re.search(way, words)}
    if figure["sign"]:  # "growth of -3%" is a fall, but "down -3%" could be either
        signs = {"+", "-"} if "-" in signs else {figure["sign"]}
    is_bare = not bare_name(re.sub("变[化动]|change|[为是]", "", words.replace(figure[0], " ")))
    if len(signs) > 1 or not (signs or is_bare):
        raise InputError(f"cannot tell whether {shown!r} is up or down; write the figure with + or - alone")
    return "".join(signs) + figure["number"] + ("%" if figure["percent"] else "pp")


def _only_figure(words: str, shown: str) -> re.Match[str] | None:
    figures = [] if _NOT_A_FACT.search(words) else [*FIGURE.finditer(words)]
    if len(figures) > 1:
        raise InputError(f"cannot tell which figure is which in {shown!r}; give each a clause of its own")
    return figures[0] if figures else None
