"""Reading what journal format 1 wrote differently. It had no reason codes, and kept moot's own data in metadata."""

from typing import Any

from moot.core._messages import Message
from moot.core._reasons import ReasonCode
from moot.core._recorded_errors import ErrorInfo

#: Maps the start of a reason's text to its code. The first match is used.
REASONS = {
    "cancelled by an interruption": ReasonCode.INTERRUPTED,
    "cancelled": ReasonCode.CANCELLED,
    "waiting for a person": ReasonCode.QUESTION,
    "budget: timed out": ReasonCode.TIMEOUT,
    "budget: no budget was given": ReasonCode.DEFAULT_CALL_LIMIT,
    "budget:": ReasonCode.BUDGET,
    "the view nears the model": ReasonCode.NEARLY_FULL,
}
#: `REASONS` as an SQL expression on the table of runs.
CODE_FROM_REASON = "CASE {} WHEN status = 'stopped' THEN 'stopped' WHEN status = 'failed' THEN 'error' END".format(
    " ".join(f"WHEN status <> 'done' AND reason LIKE '{start}%' THEN '{code}'" for start, code in REASONS.items())
)
#: The keys of metadata that the patterns wrote.
PATTERN_KEYS = frozenset({"index", "sample", "arguments_of", "to", "image"})


def reason_code(reason: str) -> ReasonCode | None:
    return next((code for start, code in REASONS.items() if reason.startswith(start)), None)


def error_info(error: str, reason: str) -> ErrorInfo:
    """Convert an error from format 1. `error` is empty, "halt", the name of a class, or "ModelError KIND STATUS"."""
    if not error:
        return ErrorInfo()
    name, *more = error.split()
    if name == "halt":
        code = reason_code(reason)
        return ErrorInfo("Stopped", ReasonCode.UNANSWERED if code is ReasonCode.QUESTION else code, imposed=True)
    fields = {"kind": more[0], "status": int(more[1]) if more[1:] else None} if more else {}
    return ErrorInfo(name, reason_code(reason), fields=fields)


def message(content: Any, sender: str, role: str, metadata: dict[str, Any]) -> Message:
    if not isinstance(file := metadata.get("file"), str):
        return Message(content, sender, role, metadata)
    metadata.pop("image", None)
    return Message(content, sender, role, metadata, file=file)
