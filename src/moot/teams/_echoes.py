"""Removes a team's built-in prompts from an answer in which an agent has repeated them."""

import re
from collections.abc import Sequence

from moot.ext import Rejected, Wording

#: The shortest sentence that counts as an echo, in UTF-8 bytes. A shorter one may be in an answer by chance.
SHORTEST_ECHO = 24
_SENTENCE_END = re.compile(r"(?<=[.:])\s+|(?<=[。：])|\n")


def without_echo(answer: str, told: Sequence[str], wording: Wording, *, in_json: bool = False, roster: str = "") -> str:
    """An answer without the sentences that it copies from what the agent was `told`.

    Raises `Rejected` if the answer opens with such a sentence, or has nothing else.
    The `roster` of members may be a real answer, so it counts only beside another echo.
    """
    if not (found := echoes(answer, told)):
        return answer
    is_recital = answer.lstrip().startswith(tuple(found))
    if in_json or is_recital or not re.search(r"\w", _without(answer, [*_sentences(told), *roster.splitlines()])):
        raise Rejected(wording("chat.echo"))
    return _without(answer, found).strip()


def echoes(answer: str, told: Sequence[str]) -> list[str]:
    """The sentences that an answer copies."""
    copied = (each for each in _sentences(told) if each in answer)
    return [each for each in copied if len(each.encode()) >= SHORTEST_ECHO or each == answer.strip()]


def _sentences(texts: Sequence[str]) -> list[str]:
    return [sentence for text in texts for each in _SENTENCE_END.split(text) if (sentence := each.strip())]


def _without(text: str, pieces: Sequence[str]) -> str:
    for piece in sorted(pieces, key=len, reverse=True):
        text = text.replace(piece, "")
    return text
