"""Markdown as nested `[tag, address, children]`, from which the page builds nodes. No HTML is ever made or parsed."""

import re
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

#: A longer text is shown as it is.
MOST_CHARACTERS = 100_000
_parser = MarkdownIt("js-default", {"maxNesting": 20})
# CommonMark does not close bold between punctuation and a letter, as in **结论：**内容. So bold text is padded with a
# placeholder character, which is removed after parsing.
_BOLD, _PAD = re.compile(r"\*\*([^\s*][^*\n]*)(?<=\S)\*\*"), "\ufdd0"
_TIMES = re.compile(r"(?<=[0-9])\*\*?(?=[0-9])")


def _keep_arithmetic(state: StateInline, silent: bool) -> bool:
    """Keep asterisks between digits as text. As emphasis, they would turn 2*3*4 into 234."""
    if not (found := _TIMES.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += found[0]
    state.pos = found.end()
    return True


_parser.inline.ruler.before("emphasis", "arithmetic", _keep_arithmetic)


def parse(text: str) -> list[Any] | None:
    if len(text) > MOST_CHARACTERS:
        return None
    return _nested(_parser.parse(_BOLD.sub(lambda m: m[0] if m[1].isascii() else f"**{_PAD}{m[1]}{_PAD}**", text)))


def _nested(tokens: list[Token]) -> list[Any]:
    levels: list[list[Any]] = [[]]
    for token in tokens:
        here, token.content = levels[-1], token.content.replace(_PAD, "")
        if token.nesting == 1 and len(levels) < 100:
            levels.append([])
            here.append(
                ["span" if token.hidden else token.tag, token.attrs.get("href") or token.attrs.get("start"), levels[-1]]
            )
        elif token.nesting == -1 and len(levels) > 1:
            levels.pop()
        elif token.type == "image":  # show a link, since loading the image would tell its host what was read, and when
            here.append(["a", token.attrs["src"], [f"[image: {token.content}]"]])
        elif token.children:
            here += _nested(token.children)
        elif token.tag in ("code", "br", "hr"):
            here.append(["pre" if token.block and token.tag == "code" else token.tag, None, [token.content]])
        else:
            here.append(token.content)
    return levels[0]
