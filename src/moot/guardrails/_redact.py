"""Keeping secrets and personal data from models, events and the journal."""

import re
from collections.abc import Sequence

from moot.core._errors import InputError
from moot.runtime._middleware import Middleware


class Redact(Middleware):
    """Middleware that removes secrets and personal data from every text in a member or in a whole run.

    `patterns` is one regular expression or several. Each match is replaced with `replacement`. This covers tasks,
    instructions, replies, shared state, people's answers, and tools' arguments, results and errors.

    Replies are not streamed under `Redact`, because a match could be split between two pieces.
    """

    def __init__(
        self, patterns: str | re.Pattern[str] | Sequence[str | re.Pattern[str]], *, replacement: str = "[redacted]"
    ) -> None:
        given = [patterns] if isinstance(patterns, str | re.Pattern) else [*patterns]
        try:
            self._patterns = [re.compile(each) for each in given]
        except (re.error, TypeError) as error:
            raise InputError(f"Redact takes regular expressions, and one is not valid: {error}") from None
        if not given or any(each.fullmatch("") for each in self._patterns):
            raise InputError("Redact needs at least one pattern, and none may match empty text")
        self._replacement = replacement

    def redact(self, text: str) -> str:
        """Return the text with every match replaced."""
        # An existing replacement stays as it is, even if a pattern matches a part of it.
        parts = text.split(self._replacement) if self._replacement else [text]
        return self._replacement.join(map(self._without_matches, parts))

    def _without_matches(self, text: str) -> str:
        spans = sorted(found.span() for each in self._patterns for found in each.finditer(text) if found[0])
        kept, position = [], 0
        for start, end in spans:
            if start >= position:  # else it overlaps the match before it
                kept.append(text[position:start])
            position = max(position, end)
        return self._replacement.join([*kept, text[position:]])
