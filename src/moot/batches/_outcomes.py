"""Reads a row's outcome from the record of its run."""

from typing import Any, NamedTuple

from moot import Message, Question, ReasonCode, Usage
from moot.ext import Record, decode, encode

#: A run that ends with one of these codes was stopped by the job. Nothing is wrong with its row.
_CUT_SHORT = (ReasonCode.INTERRUPTED, ReasonCode.BUDGET, ReasonCode.DETACHED)
#: The name of the column for an output that has no fields.
WHOLE = "output"


class Outcome(NamedTuple):
    status: str
    usage: Usage
    code: ReasonCode | None = None
    error: str = ""
    note: str = ""
    #: The output as JSON data, by the name of its column.
    fields: dict[str, Any] | None = None


def outcome_of(record: Record) -> Outcome:
    status, code, usage = record.status, record.reason_code, record.usage
    if status == "done":
        return Outcome(status, usage, code, note=_note(record), fields=_fields(record.root.output))
    if status == "waiting":
        return Outcome(status, usage, code, "; ".join(map(_described, record.questions)) or record.reason)
    if status in ("failed", "stopped") and code not in _CUT_SHORT:
        return Outcome(status, usage, code, record.reason)
    return Outcome("pending", usage, code)


def has_progress(record: Record) -> bool:
    """Whether anything would be lost, or might be done twice, if the row began anew."""
    steps = record.root.walk()
    return any(step.kind in ("tool", "question") or (step.kind, step.status) == ("model", "done") for step in steps)


def _fields(said: list[Message]) -> dict[str, Any]:
    """Split an output into columns: one for each field. With several members, the columns carry the members' names."""
    outputs = {message.sender: decode(encode(message.content)) for message in said}
    if len(outputs) != len(said):
        return {WHOLE: decode(encode([message.content for message in said]))}
    if len(outputs) == 1:
        [output] = outputs.values()
        return output if isinstance(output, dict) else {WHOLE: output}
    fields: dict[str, Any] = {}
    for sender, output in outputs.items():
        fields |= (
            {f"{sender}.{key}": each for key, each in output.items()} if isinstance(output, dict) else {sender: output}
        )
    return fields


def _note(record: Record) -> str:
    """The reason of a run that is done but left something out or gave up on a side effect. Otherwise empty."""
    in_doubt = any((step.kind, step.status) == ("tool", "cancelled") for step in record.root.walk())
    return record.reason if in_doubt or record.reason_code is ReasonCode.PARTIAL else ""


def _described(question: Question) -> str:
    arguments = f" {encode(question.arguments).decode()}" if question.arguments else ""
    return f"{question.kind} {question.id}: {question.text}{arguments}"
