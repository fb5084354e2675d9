"""The events that a run emits, and the questions that it asks people."""

from typing import Any, Literal

import msgspec


class Event(msgspec.Struct):
    """One thing that happened in a run, at any depth. Read events with `async for event in run`.

    | `kind` | `text` | `data` |
    |---|---|---|
    | `start`, `end` | A member's task; its output | On `end`: `status`, `reason`, `reason_code` |
    | `call`, `reply` | On `reply`: the model's reply | `model`. On `reply`: also `usage` |
    | `text` | A streamed piece of a reply | |
    | `retry` | The cause. The call's text starts again | `attempt`, `delay` |
    | `tool`, `result` | On `result`: the tool's result | `name`, `arguments`. On `result`: as on `end` |
    | `question`, `answer` | The question; the answer | `id`, `kind`. On `answer`: `by` |
    | Any other | As given to `ctx.emit` | As given to `ctx.emit` |
    """

    #: What happened. See the table above.
    kind: str
    #: The names of the members that it happened in, outermost first.
    path: tuple[str, ...]
    #: The event's text, which depends on its kind.
    text: str = ""
    #: Tells apart members and calls that share a path. A call's text, retries and reply share its number.
    step: int = 0
    #: When it happened, in seconds since the epoch.
    time: float = 0.0
    #: More fields, which depend on the kind.
    data: dict[str, Any] = msgspec.field(default_factory=dict)
    #: Whether the event happened before the run was resumed or joined.
    replayed: bool = False


class Question(msgspec.Struct):
    """A question that a run asks a person (human in the loop).

    A waiting run lists its questions in `result.questions`. Answer with
    `member.resume(run_id, answers={question.id: answer})`, or give the run an `ask=` function.

    | `kind` | Asks | Answer |
    |---|---|---|
    | `input` | Anything: a `Human`'s turn, or `ctx.ask()` | Any value |
    | `approval` | May this tool run with these arguments? | A plain yes, or `Approve`. Other text refuses |
    | `happened` | Did this interrupted call take effect? | Yes, no or `{"result": value}` |
    | `gate` | Is this work good? | A plain yes. Other text is feedback |
    | `call` | Please run this `external` tool | The tool's result |
    """

    #: The key for this question in `answers=`.
    id: str
    #: What is asked. See the table above.
    kind: Literal["input", "approval", "happened", "gate", "call"]
    #: The question, to show to the person.
    text: str
    #: The names of the members that the question comes from, outermost first.
    path: tuple[str, ...] = ()
    #: For a question about a tool call: the tool's name.
    tool: str | None = None
    #: For a question about a tool call: the call's arguments.
    arguments: dict[str, Any] | None = None


class Approve:
    """An answer that approves a tool call with some arguments changed, as in `Approve(amount=60)`."""

    def __init__(self, /, **changes: Any) -> None:
        self.changes = changes

    def __repr__(self) -> str:
        return f"Approve({', '.join(f'{name}={value!r}' for name, value in self.changes.items())})"


def approved_changes(answer: Any) -> dict[str, Any] | None:
    """Return the changed arguments in an approval, or None for any other answer.

    The journal and the HTTP API write such an approval as `{"approve": {"amount": 60}}`.
    """
    changes = answer.get("approve") if isinstance(answer, dict) and len(answer) == 1 else None
    return changes if isinstance(changes, dict) else None
