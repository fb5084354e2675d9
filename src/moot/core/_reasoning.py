"""Separates a reply's answer from the reasoning that a server has left in its text."""

import re
from collections.abc import Callable, Iterator
from typing import Literal

from moot.core._data import is_json
from moot.core._markdown import CodeSpans
from moot.core._patterns import lazy

#: In a reply's `extra`: the reasoning that was taken out of its text. It is recorded, and never sent to a model.
INLINE_REASONING = "inline_reasoning"

_TAG = r"(?:think(?:ing)?|thought|reasoning|seed:think)"
_OPENER = rf"<{_TAG}>|\[THINK\]|◁think▷|(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>"
_CLOSER = lazy(rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|end\|>")
_OPENER_OR_CLOSER = lazy(rf"(?P<opener>{_OPENER})|{_CLOSER.pattern}")
#: Words after a tag which suggest that the tag is only mentioned, as the subject of a sentence.
_MENTION = (
    r" ?(?:tags?\b|标签|标记|是(?![的否不])|用[于来]|表示)| (?:is|marks|opens|starts|begins|closes|ends|token) "
    r"| ?(?:and|和|与) ?</"
)
#: Words before a tag which suggest that the tag is only mentioned, because reasoning never ends with them.
_LEADS_IN = lazy(r"(?i)\b(?:an?|the|is|and|or|with|to|until|at|by|of|in|as|on|from|before|after|tag|token) \Z")
_LEADS_IN_CHINESE = lazy(r"(?:[以用和与到在的是为把将了个即]|标签|标记|输出|去掉|删除|出现|生成) ?\Z")
_GOES_ON_CHINESE = lazy(r" ?(?:标签|标记|结束|结尾|收尾|闭合|包裹|作为|为止|之?[前后间]|[时来。，、；])")
_INTRODUCES_EXAMPLE = lazy(
    r"(?i)(?:(?:^|[\n.] ?)(?:the |an? |for )?(?:format|example)(?: is)?|like (?:this|so)|格式(?:如下|是|为)?|示例|例如)"
    r"[:：]\s*\Z"
)
_SENTENCE_BREAK = lazy(r"[\n!?。！？]|\w\.\s")
_ENDS_SENTENCE = lazy(r"(?:^|[\n.!?。！？]) *\Z")
_OPENING = lazy(rf"\s*(?:{_OPENER})(?!{_MENTION})")
_LATER_OPENING = lazy(rf"^(?:{_OPENER})(?!{_MENTION})", re.MULTILINE)
_PADDING = lazy(r"\s*(?:(?:<\|start\|>assistant)?<\|channel\|>final(?: ?<\|constrain\|>\w+)?<\|message\|>\s*)?")
#: The tokens with which chat templates end a turn.
_END_OF_TURN = lazy(r"(?<![ `\"'])<[|｜](?:im_end|endoftext|eot_id|return|end▁of▁sentence)[|｜]>\s*\Z")
_QUOTES = "`\"'“”‘’「」"
#: How many characters after a tag are read to decide whether the tag is used or only mentioned.
_LOOKAHEAD = 12
_LONGEST_TAG = 24
_LOOKBEHIND = 48
_ANY_TAG = lazy(rf"</?{_TAG}>|\[/?THINK\]|◁/?think▷|<[|｜][\w▁]+[|｜]>")
_UNFINISHED_TAG = lazy(r"(?:<[/|｜]?[a-z_:▁]*[|｜]?|\[/?[THINK]*|◁/?[a-z]*)\Z")
#: How often a stream may read its whole text again after a tag. A reply with more tags is held until it ends.
_MOST_LOOKS = 16


def split_reasoning(text: str) -> tuple[str, str]:
    """Split a reply into its reasoning and its answer. If the reasoning is never closed, the answer is empty."""
    if not _may_have_tags(text):
        return "", text
    start = _answer_start(text)
    reasoning, answer = text[:start], text[start:]
    if reasoning:  # a model that has reasoned may do so again between the parts of its answer
        parts, position = [], 0
        while (opening := _LATER_OPENING.search(answer, position)) and "```" not in answer[position : opening.start()]:
            if not (closer := _closer(answer, opening.end())):
                break
            parts.append(answer[position : opening.start()])
            position = _past_padding(answer, closer.end())
            reasoning += answer[opening.start() : position]
        answer = "".join([*parts, answer[position:]])
    ending = _END_OF_TURN.search(answer, max(len(answer) - 64, 0))
    return reasoning, answer[: ending.start()] if ending else answer


def has_unclear_tag(answer: str) -> bool:
    """Return whether an answer from `split_reasoning` has a tag that may be a mention, or may mark more reasoning."""
    return _may_have_tags(answer) and any(role != "mention" for role, _ in _roles(answer)) and not is_json(answer)


def _may_have_tags(text: str) -> bool:
    return "<" in text or "THINK]" in text or "◁" in text


def _answer_start(text: str) -> int:
    start = 0
    while opening := _OPENING.match(text, start):
        closer = _closer(text, opening.end())
        if closer and _in_one_sentence(text, opening, closer):
            break
        start = closer.end() if closer else len(text)
    rest = text[start:]
    # If the opening tag was in the prompt, the reply has only the closing tag.
    end = max((end for role, end in _roles(rest) if role == "end"), default=0)
    if end and not is_json(rest):
        start += end
    return _past_padding(text, start) if start or text.startswith("<|") else 0


def _past_padding(text: str, position: int) -> int:
    padding = _PADDING.match(text, position)
    return padding.end() if padding else position


def _closer(text: str, start: int) -> re.Match[str] | None:
    return next((found for found in _CLOSER.finditer(text, start) if not _quoted(text, found)), None)


def _quoted(text: str, tag: re.Match[str]) -> bool:
    before, after = text[tag.start() - 1 : tag.start()], text[tag.end() : tag.end() + 1]
    return bool(before and after) and before in _QUOTES and after in _QUOTES


def is_unopened(reasoning: str) -> bool:
    """Whether reasoning came with no opening tag."""
    return bool(reasoning) and not re.match(rf"\s*(?:{_OPENER})", reasoning)


_Role = Literal["mention", "end", "unclear"]


def _roles(text: str) -> Iterator[tuple[_Role, int]]:
    """Yield the role and the end position of each tag that is outside quotes and code."""
    tags = [tag for tag in _OPENER_OR_CLOSER.finditer(text) if tag[0] != "<|end|>"]
    if not tags:
        return
    code = CodeSpans(text)
    tags = [
        tag
        for tag in tags
        if not (_quoted(text, tag) or code.inline(tag.start()) or (code.balanced and code.fenced(tag.start())))
    ]
    for previous, tag, following in zip([None, *tags], tags, [*tags[1:], None], strict=False):
        role: _Role
        if not tag["opener"]:
            role = _closer_role(text, tag, previous if previous and previous["opener"] else None)
        elif following and not following["opener"]:
            continue  # the closing tag decides for both
        else:
            role = "mention" if _opener_is_mentioned(text, tag) else "unclear"
        yield "unclear" if role == "end" and code.fenced(tag.start()) else role, tag.end()


def _around(text: str, tag: re.Match[str]) -> tuple[str, str]:
    return text[max(tag.start() - _LOOKBEHIND, 0) : tag.start()], text[tag.end() : tag.end() + _LOOKAHEAD]


def _opener_is_mentioned(text: str, tag: re.Match[str]) -> bool:
    before, after = _around(text, tag)
    if not re.search(r"(?:^|[\n.!?:。！？：]) *\Z", before) or re.match(r" \S|[.,。，、]|\Z", after):
        return True
    is_subject = re.match(_MENTION, after) and not _SENTENCE_BREAK.search(
        text[tag.end() : tag.end() + 400].strip()[:-1]
    )
    return bool(is_subject or re.match(r"标[签记](?:[用是的内中里]|表示)", after))


def _closer_role(text: str, tag: re.Match[str], opener: re.Match[str] | None) -> _Role:
    before, after = _around(text, tag)
    if opener and (lead := _around(text, opener)[0]).strip():
        one_sentence = not _SENTENCE_BREAK.search(text, opener.end(), tag.start())
        if (
            tag[0] in ("</reasoning>", "</thought>")  # prompts often ask for these as a part of the answer
            or _INTRODUCES_EXAMPLE.search(lead)
            or (one_sentence and not re.search(r"[\n.!?:。！？：] *\Z", lead))
            or not re.search(r"\w", text[opener.end() : tag.start()])
        ):
            return "mention"
        return "mention" if _closer_is_mentioned(text, tag) else "unclear"
    if _closer_is_mentioned(text, tag) or re.search(r"[:：]\n\n(?: {4,}|\t)\Z", before):
        return "mention"
    if re.search(r"[:：]\s*\Z", before) or re.match(r" [a-z]+ |[.,。，、]", after):
        return "unclear"
    ends = _ENDS_SENTENCE.search(before) or (after.startswith("\n\n") and not before.endswith(" "))
    return "end" if ends else "unclear"


def _closer_is_mentioned(text: str, tag: re.Match[str]) -> bool:
    """Return whether a closing tag is in the middle of a sentence.

    A word on only one side of the tag is not enough, because it could belong to the reasoning or to the answer.
    """
    before, after = _around(text, tag)
    starts_sentence, spaced = _ENDS_SENTENCE.search(before), re.search(r"[^\s.!?。！？] \Z", before)
    in_first_sentence = tag.start() < 400 and not _SENTENCE_BREAK.search(text, 0, tag.start())
    return bool(
        _LEADS_IN.search(before)
        or (before[-1:], after[:1]) in (("(", ")"), ("（", "）"), ("*", "*"))
        or (spaced and re.match(r" [a-z(|]|[.,:;)?]|\s*\Z", after))
        or (starts_sentence and re.match(rf"(?= )(?:{_MENTION})|标[签记](?:[用是的之]|表示)", after))
        or (not before and re.match(rf"{_MENTION}| [a-z]+ ", after))
        or (_GOES_ON_CHINESE.match(after) and (spaced or in_first_sentence or _LEADS_IN_CHINESE.search(before)))
    )


def _in_one_sentence(text: str, opener: re.Match[str], closer: re.Match[str]) -> bool:
    """Whether a reply that opens with a tag is a sentence about the pair: "<think> comes first and </think> last"."""
    before, after = _around(text, closer)
    return bool(
        _LEADS_IN.search(before)
        and re.match(r" [a-z]", text[opener.end() : opener.end() + 2])
        and re.match(r" [a-z]|\.", after)
        and not _SENTENCE_BREAK.search(text, opener.end(), closer.start())
    )


class AnswerStream:
    """Passes on a reply's text as it arrives, without its reasoning.

    Reasoning with no opening tag can be recognized only at its closing tag. `restart` is then called, to take back what
    was shown. With `unopened`, the model is known to reason in that way, so its text is held until the closing tag.
    """

    __slots__ = ("_holding", "_looks", "_pieces", "_restart", "_show", "_shown", "_tag_seen", "_tail", "_unopened")

    def __init__(self, show: Callable[[str], None], restart: Callable[[], None], unopened: bool) -> None:
        self._show, self._restart = show, restart
        self._unopened = self._holding = unopened
        self._pieces: list[str] = []
        self._shown: list[str] = []
        #: The end of the text, which has been neither shown nor searched for tags.
        self._tail = ""
        #: Whether a tag has arrived since the whole text was last read.
        self._tag_seen = False
        self._looks = 0

    @property
    def received(self) -> str:
        """All the text so far, with its reasoning."""
        return "".join(self._pieces)

    def add(self, piece: str) -> None:
        self._pieces.append(piece)
        is_plain = self._shown or (piece.strip() and "[" not in piece and "◁" not in piece)
        if is_plain and "<" not in piece and not (self._holding or self._tail):
            self._shown.append(piece)
            self._show(piece)
            return
        tail = self._tail + piece
        if ends := [tag.end() for tag in _ANY_TAG.finditer(tail)]:
            tail, self._holding, self._tag_seen = tail[ends[-1] :], True, True
        unfinished = _UNFINISHED_TAG.search(tail, max(len(tail) - _LONGEST_TAG, 0))
        cut = unfinished.start() if unfinished else len(tail)
        if self._tag_seen:
            self._tail = tail[-_LONGEST_TAG:]
            if len(tail) >= _LOOKAHEAD and not unfinished:
                self._read_again()
        elif self._holding:
            self._tail = tail[cut:]
        elif self._shown or tail[:cut].strip() or cut > _LONGEST_TAG:
            self._tail = tail[cut:]
            if cut:
                self._shown.append(tail[:cut])
                self._show(tail[:cut])
        else:
            self._tail = tail  # white space may come before an opening tag

    def finish(self, answer: str) -> None:
        """Make the shown text equal to `answer`: show the rest of it, or restart if the shown text is not its start."""
        shown = "".join(self._shown)
        if not answer.startswith(shown):
            self._restart()
            shown = ""
        self._shown = [answer]
        if rest := answer[len(shown) :]:
            self._show(rest)

    def _read_again(self) -> None:
        self._tail, self._tag_seen, self._looks = "", False, self._looks + 1
        if self._looks <= _MOST_LOOKS:
            reasoning, answer = split_reasoning(text := self.received)
            if answer and text.endswith(answer[-_LOOKAHEAD:]) and (reasoning or not self._unopened):
                self._holding = False
                self.finish(answer)
