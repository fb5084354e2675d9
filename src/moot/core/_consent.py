"""Reads whether an answer is a plain yes or a plain no, in English and in Chinese."""

import unicodedata
from typing import Any

from moot.core._patterns import lazy

# "Continue", "stop" and "cancel" are left out, because they mean yes to some questions and no to others.
_YES = (
    "yes|y|yeah|yep|yup|ok|okay|o.k|sure|true|approve|approved|i approve|agree|agreed|i agree|accept|accepted|allow|"
    "confirm|confirmed|go ahead|of course|lgtm|looks good|looks good to me|👍|✅|"
    "是|是的|对|對|对的|對的|好|好的|好吧|好啊|好呀|行|可以|可以的|同意|我同意|批准|核准|通过|通過|审核通过|審核通過|"
    "确认|確認|确定|確定|允许|允許|准许|准許|接受|赞成|贊成|没问题|沒問題"
)
_NO = (
    "no|n|nope|nah|false|not ok|not okay|not approved|reject|rejected|deny|denied|decline|declined|refuse|refused|"
    "disagree|i disagree|👎|❌|"
    "否|不|不是|不对|不對|不好|不行|不要|不可以|不同意|我不同意|不批准|不通过|不通過|未通过|未通過|不允许|不允許|"
    "不接受|拒绝|拒絕|驳回|駁回|否决|否決|反对|反對|没有|沒有"
)
_MEANINGS = dict.fromkeys(_YES.split("|"), True) | dict.fromkeys(_NO.split("|"), False)
_COURTESY = lazy(r"(?:^| )(?:please|thanks|thank you)$|(?:谢谢|謝謝)$")
_CLAUSE_END = lazy(r"[,;、!。\n]|\.(?: |$)")
_WRAPPING = " *_`()[]<>【】〔〕〖〗「」『』\"'“”‘’\ufe0f\u200b\ufeff"
#: Marks that put the answer in doubt: hesitation, struck-out text and an empty check box.
_DOUBT = lazy(r"\.\.|。。|~~\S+~~|\[ \]|^!")
_LONGEST = 80


def read_consent(answer: Any) -> bool | None:
    """True for a plain yes, False for a plain no, and None for anything else.

    Case, full-width forms, closing punctuation, and emphasis or brackets round the word do not matter. An answer that
    asks or adds something, such as "好吗？" or "yes, but change the date", is not plain.
    """
    if isinstance(answer, bool):
        return answer
    if not isinstance(answer, str) or len(answer := answer.strip()) > _LONGEST:
        return None
    text = unicodedata.normalize("NFKC", answer).casefold()
    if _DOUBT.search(text):
        return None
    clauses = (_bare(clause) for clause in _CLAUSE_END.split(text))
    meanings = {_MEANINGS.get(clause) for clause in clauses if clause}
    return meanings.pop() if len(meanings) == 1 else None


def agrees(answer: Any) -> bool:
    """Return whether `answer` is a plain yes, as `read_consent` reads it."""
    return read_consent(answer) is True


def _bare(clause: str) -> str:
    words = " ".join(clause.split()).lstrip(_WRAPPING).rstrip(f"{_WRAPPING}.~")
    return _COURTESY.sub("", words).rstrip(_WRAPPING)
