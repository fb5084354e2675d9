"""Finds the parts of a reply that are Markdown code. A tag or a tool call there is only an example."""

import re
from bisect import bisect_right

_FENCE = re.compile(r"^[ \t>]*(?:`{3,}[^`\n]*|~{3,}[^~\n]*)$|(?<=[^`\s])```$", re.MULTILINE)
_INLINE = re.compile(r"(?<!`)(`{1,3})[^`\n]+\1(?!`)")


class CodeSpans:
    """The fenced blocks and the inline code of a text, found in one pass."""

    def __init__(self, text: str) -> None:
        self._inline = [edge for span in _INLINE.finditer(text) for edge in span.span()]
        self._fences = [fence.start() for fence in _FENCE.finditer(text) if not self.inline(fence.start())]
        #: Whether every fence is closed. If not, it is unclear which text is inside a block.
        self.balanced = len(self._fences) % 2 == 0

    def fenced(self, position: int) -> bool:
        return bisect_right(self._fences, position) % 2 == 1

    def inline(self, position: int) -> bool:
        return bisect_right(self._inline, position) % 2 == 1
