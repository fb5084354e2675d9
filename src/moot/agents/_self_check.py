"""Asking a model to go over its answer, and reading what it says."""

import re

from moot.core._consent import agrees, read_consent
from moot.core._patterns import lazy

_CONFIRMED = lazy(
    r"[^\w❌✗✘]*(?:(?:ok|yes|好的)\W+)?"
    r"(?:correct|(?:答案|回答)?(?:正确|正確|(?:确认|確認)?无误|無誤|没有(?:问题|错误)))[.。!！*\s]*",
    re.I,
)
_CORRECTED = lazy(
    r"(?:CORRECTED|^[^\w\n]{0,8}(?:(?i:corrected|correction)|更正|修正|纠正|订正|改正))\W{0,8}?[:：]\**", re.M
)
_OK = lazy(r"(?i)\W*(?:ok|okay|sure|got it|understood|done|好的?|收到|明白了?)\W*")
#: Matches an approval that may be the answer itself, for example from a reviewer.
_VERDICT = lazy(r"(?i)approve|accept|true|lgtm|通过|通過|批准|同意")
_NO_CHANGE = lazy(
    r"(?i)^\W*+(?:none|nothing|n/?a|same|[无無]|暂无|没有|同上)?\W*+$"
    r"|\bno (?:changes?|corrections?|errors?|mistakes?)\b"
    r"|\bnothing to\b|\bunchanged\b|\bnot needed\b|\bis (?:correct|right)\b"
    r"|无需|无须|不需要|不用[改修更]|无误|不变|答案正确|[无没]有?(?:修改|更正|错误|问题)"
)
#: Matches words that describe a change instead of giving the changed answer.
_DESCRIBES_CHANGE = lazy(
    r"(?i)\bshould (?:be|read|say)\b|\binstead of\b|\brather than\b|, not\b|\b(?:change|replace)\b|->|→"
    r"|应该?[为是]|改[为成]|而?不是|而非|有误"
)
_BARE_NUMBER = lazy(r"\W?\d[\d.,]*\s?\S{0,3}")
_WORD = lazy(r"[A-Za-z0-9]+|\w")
_CLAUSE = lazy(r"[,.;!?]\s+(?=\S)|[，。；！？\n](?=\S)")
#: An answer of at most this many words is a single value, so its correction may share no word with it.
_SHORT_ANSWER = 4


def confirms(reply: str, first: str) -> bool:
    return agrees(reply) or bool(_CONFIRMED.fullmatch(reply)) or reply.strip() == first.strip()


def correction(reply: str, first: str) -> str | None:
    """The whole corrected answer, if the reply clearly gives one."""
    if not (mark := _CORRECTED.search(reply)):
        return None
    corrected = reply[mark.end() :].strip()
    return corrected if _is_whole(corrected, first.strip()) else None


def final_answer(reply: str, first: str) -> str | None:
    """Return the answer in a reply to the request for the whole answer, or None if the reply has none.

    The `first` answer is in doubt by then, so a bare "OK" does not restore it.
    """
    if reply.strip() == first.strip():
        return reply
    if _CORRECTED.match(reply.lstrip("*# \n")):
        return correction(reply, first)
    if agrees(reply) and not _OK.fullmatch(reply):
        return reply if read_consent(first) is not None or _VERDICT.search(reply) else None
    no_change = len(_WORD.findall(reply)) <= _SHORT_ANSWER < len(_WORD.findall(first)) and _NO_CHANGE.search(reply)
    return None if no_change or _OK.fullmatch(reply) or _CONFIRMED.fullmatch(reply) else reply


def _is_whole(corrected: str, first: str) -> bool:
    """Whether a correction is complete enough to replace the first answer.

    The test is strict, because a wrong False costs only one more call, but a wrong True loses the answer.
    """

    def adds(pattern: re.Pattern[str]) -> bool:
        return len(pattern.findall(corrected)) > len(pattern.findall(first))

    if not corrected or _OK.fullmatch(corrected) or _CONFIRMED.fullmatch(corrected) or adds(_NO_CHANGE):
        return False
    if adds(_DESCRIBES_CHANGE) and not _BARE_NUMBER.fullmatch(first):
        return False
    old, new = _WORD.findall(first.casefold()), _WORD.findall(corrected.casefold())
    clauses = len(_CLAUSE.findall(first)) + 1
    if len(old) <= _SHORT_ANSWER and clauses == 1:
        return len(new) <= 2 * _SHORT_ANSWER and not adds(_CLAUSE)
    as_long = len(new) >= 0.75 * len(old) and len(_CLAUSE.findall(corrected)) + 1 >= 0.75 * clauses
    return as_long and len({*old} & {*new}) >= len({*old}) / 2
