"""Finding a stop word in a text, and removing it."""

import re
from collections.abc import Iterator

from moot.ext import read_consent

#: The placeholder for each character of the stop word, so that punctuation in the word does not end a sentence.
_WORD = "\0"
_EMPHASIS = " \t\r\u3000\xa0\ufeff*_`#✅✔👍🎉\ufe0f"
_OPENING, _CLOSING = "([<（［＜【〔〖", ")]>）］＞】〕〗"
_FULL_STOPS = ".!。！．"
_CODE_BLOCK = re.compile(r"(`{3,9}+).*?(?:\1|\Z)|^ {0,3}(~{3,9}+).*?(?:\2|\Z)", re.S | re.M)
_NOT_SPOKEN = re.compile(
    r"""
      ^(?:[ ]{0,3}>|[ ]{4}|\t).*                  # a block quote, or indented code
    | “[^“”]*” | ‘[^‘’\n]*’ | 「[^「」]*」 | 『[^『』]*』 | "[^"]*" | (?<!\w)'[^'\n]*'(?!\w)
    | (?P<word>`\0+`) | `[^`\n]*`
    | ^[ ]*+(?:[-*+]|\d++\.)(?=\s) | \[[ ]\]      # an item of a list may be one of several choices
    | \.\.++ | \b[a-z]\.[a-z]\.                   # an ellipsis and an abbreviation end no sentence
    """,
    re.X | re.M,
)
_SENTENCE_END = re.compile(
    r"(?:[。！？．]|(?<=[^\x00-\x7f])[.!?])[.!?。！？]*+[*_)\]）】]*+|(?<![.!?])[.!?]++[*_)\]）】]*+(?=\s|\Z)|\n|\Z"
)
_OPENER = re.compile(
    rf"[\n{_EMPHASIS}]*+(?P<opening>[{re.escape(_OPENING)}])?[{_EMPHASIS}]*+\0++[{_EMPHASIS}]*"
    rf"(?(opening)[{re.escape(_CLOSING)}][*_`]*+)(?P<mark>[,，:：;；。！．—–]++|[.!]++(?![!-)+-~])|(?<= )- )?"
)


def find(word: str, text: str) -> list[tuple[int, int]]:
    """The spans in which the word counts, in order, each with the emphasis and punctuation that belong to it.

    The word counts as a line or a sentence of its own, or where it opens the text in brackets or before punctuation.
    """
    if word not in text:
        return []
    spoken = _CODE_BLOCK.sub(_hidden, text.replace(_WORD, "x").replace(word, _WORD * len(word)))
    spoken = _NOT_SPOKEN.sub(lambda found: found["word"] or _hidden(found), spoken)
    spans, first = [], True
    for start, end in _sentences(spoken):
        sentence = spoken[start:end].rstrip()
        bare = sentence.lstrip(_EMPHASIS + _OPENING).rstrip(_EMPHASIS + _CLOSING + _FULL_STOPS)
        if bare == _WORD * len(word):
            spans.append((start, start + len(sentence)))
        elif first and (length := _opener(sentence, word)):
            spans.append((start, start + length))
        first = first and not sentence
    return spans


def remove(word: str, text: str) -> str:
    """The text without the word wherever it counts."""
    if not (spans := find(word, text)):
        return text
    starts, ends = zip(*spans, strict=True)
    return "".join(text[after:before] for after, before in zip((0, *ends), (*starts, len(text)), strict=True)).strip()


def _hidden(found: re.Match[str]) -> str:
    return "x" * len(found[0])


def _sentences(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for found in _SENTENCE_END.finditer(text):
        yield start, found.end()
        start = found.end()


def _opener(sentence: str, word: str) -> int:
    """If the sentence opens with the word in brackets or before punctuation, return that part's length. Else 0."""
    found = _OPENER.match(sentence)
    if not found or found[0].count(_WORD) != len(word):
        return 0
    if not (found["opening"] or found["mark"] or (word[0] in _OPENING and word[-1] in _CLOSING)):
        return 0
    rest = sentence[found.end() :]
    if "?" in rest or "？" in rest or read_consent(rest) is False:  # as in "APPROVED: no"
        return 0
    return found.end()
