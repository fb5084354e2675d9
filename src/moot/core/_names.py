"""Matches a name that a model wrote to one of the valid names."""

import re
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize


def nearest(text: Any, names: Sequence[str]) -> Any:
    """Return the one name in `names` that `text` clearly means, ignoring case, spaces, Markdown and a label.

    If no name matches, or several do, `text` is returned unchanged.
    """
    if not isinstance(text, str) or text in names:
        return text
    given = [_bare(text), _bare(re.split("[:：]", text)[-1])]
    matches = [name for name in names if _bare(name) and _bare(name) in given]
    return matches[0] if len(matches) == 1 else text


def _bare(text: str) -> str:
    return re.sub(r"[\s_\\*`'\"“”.。!]+|(?<=\w)-", "", normalize("NFKC", text).casefold())
