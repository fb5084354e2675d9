"""The finish reasons that services give, before LiteLLM renames them.

LiteLLM renames every failure, such as Bedrock's `malformed_tool_use`, to `stop`, and for most services it keeps no
trace of the original. Half a reply would then pass as a whole one. LiteLLM looks up every reason in one private table,
so moot watches that table. What LiteLLM finds in it does not change.
"""

import re
from contextvars import ContextVar
from importlib import import_module
from typing import Any

_TABLE = "_FINISH_REASON_MAP"
#: Not every unknown reason is a failure. LiteLLM's services have many words for success, such as Titan's `FINISH`.
_UNSUCCESSFUL = r"(?i)error|fail|malformed|unexpected|missing|too_many|insufficient|abort|cancel|time|length|filter"
_noted: ContextVar[list[str] | None] = ContextVar("hidden_finish_reasons", default=None)


class _WatchedTable(dict[str, str]):
    def get(self, reason: str, default: Any = None, /) -> Any:
        renamed, noted = super().get(reason, default), _noted.get()
        if noted is not None and renamed in (None, "stop") and re.search(_UNSUCCESSFUL, str(reason)):
            noted.append(reason)
        return renamed


def watch_table() -> None:
    """Start watching. Call this after LiteLLM is imported."""
    names = vars(import_module("litellm.litellm_core_utils.core_helpers"))
    if _TABLE in names:  # a later LiteLLM may move the table, and its models must still work
        names[_TABLE] = _WatchedTable(names[_TABLE])


def hidden_in_this_task() -> list[str]:
    """A list that receives each unsuccessful reason that LiteLLM renames to `stop` in the current task."""
    noted: list[str] = []
    _noted.set(noted)
    return noted
