"""Regular expressions that are compiled when they are first used, so that a program starts sooner."""

import re
from typing import Any, cast


class _Lazy:
    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, getattr(re.compile(self.pattern, self._flags), name))


def lazy(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Return an object with the methods of a compiled pattern. It cannot be passed to the functions of `re`."""
    return cast(re.Pattern[str], _Lazy(pattern, flags))
