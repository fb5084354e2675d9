"""How a member's run ended."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Literal, Self, cast

from typing_extensions import TypeVar

from moot.core._conversations import Conversation
from moot.core._data import decode, encode
from moot.core._errors import MootError, Stopped
from moot.core._events import Question
from moot.core._messages import Message, render
from moot.core._reasons import ReasonCode
from moot.core._usage import Usage

T = TypeVar("T", default=Any, covariant=True)
#: A run that fails raises an error, so "failed" and "skipped" appear only in a result's `steps`.
Status = Literal["done", "stopped", "waiting", "failed", "skipped"]


@dataclass(eq=False, repr=False)
class Result(Generic[T]):
    """The outcome of a member's run: its status, answer, messages and usage.

    Check `status` before you read the answer. If the run is not done, reading `output` or `text` raises `Stopped`, and
    the best output so far is in `partial`. `Result[T]` has an `output` of type `T`.
    """

    #: The member's name.
    name: str
    #: The run's id, which `resume` takes.
    run_id: str
    #: "done", "stopped" (unfinished, as at a limit) or "waiting" (for a person). A result in `steps` may also be
    #: "failed" or "skipped".
    status: Status
    #: Why the run ended, as text for people. In code, test `reason_code`.
    reason: str = ""
    #: The calls, tokens and cost, including those of nested members.
    usage: Usage = field(default_factory=Usage)
    #: The best output so far. If the run is done, this is its output.
    partial: Any = None
    #: The open questions for a person. Answer them with `resume(id, answers=...)`.
    questions: Sequence[Question] = ()
    #: Extra information from the pattern, such as a vote's tally.
    details: dict[str, Any] = field(default_factory=dict)
    #: On a whole run's result: the files that its tools wrote, each announced by `ctx.emit("file", path)`.
    files: Sequence[str] = ()
    #: Why the run is not done, as an exception.
    error: MootError | None = None
    #: The messages that the member was given.
    task: Sequence[Message] = ()
    #: The results of the members that this one ran, in the order that they started.
    children: Sequence["Result"] = ()
    #: Why the run ended, as a code. None if the member was skipped, or is done with nothing left out.
    reason_code: ReasonCode | None = None
    #: The output as messages; empty unless it is done. `said` gives the same, but raises if it is not done.
    final_messages: Sequence[Message] = ()
    #: What was said inside the member, if the member keeps its own list of that.
    transcript: Sequence[Message] | None = None
    #: The conversation that `after=` continues.
    conversation: Conversation | None = None
    #: On a whole run's result: what the next turn needs in addition to the conversation. A run that is only in memory
    #: can be resumed as long as this object is kept.
    record: object = None

    @property
    def said(self) -> Sequence[Message]:
        """The output as messages: one message, or one from each of several members. Raises unless the run is done."""
        return self.finished().final_messages

    @property
    def output(self) -> T:
        """The answer as a value. Raises `Stopped` unless the run is done."""
        return cast(T, self.finished().partial)

    @property
    def text(self) -> str:
        """The answer as text. Raises `Stopped` unless the run is done."""
        return render(self.said)

    @property
    def message(self) -> Message:
        """The answer as one `Message`. Raises `Stopped` unless the run is done."""
        said = self.said
        return said[0] if len(said) == 1 else Message(render(said), self.name, "assistant")

    @property
    def messages(self) -> list[Message]:
        """The task, and then everything that was said at any depth."""
        return [*self.task, *self.spoken()]

    @cached_property
    def steps(self) -> dict[str, "Result"]:
        """The latest result of each member inside this one, by name. Where names repeat, the outermost wins."""
        inner = {name: result for child in self.children for name, result in child.steps.items()}
        return inner | {child.name: child for child in self.children}

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON data. `output` and `text` are None unless the run is done."""
        fields = self.summary() | {
            "run_id": self.run_id,
            "questions": self.questions,
            "files": self.files,
            "messages": self.messages,
            "steps": {name: step.summary() for name, step in self.steps.items()},
        }
        data: dict[str, Any] = decode(encode(fields))
        return data

    def summary(self) -> dict[str, Any]:
        """Return this member's status, output and usage as a dict, without its messages or steps."""
        done = self.status == "done"
        return {
            "status": self.status,
            "reason": self.reason,
            "reason_code": self.reason_code,
            "output": self.output if done else None,
            "text": self.text if done else None,
            "partial": None if done else self.partial,
            "details": self.details,
            "usage": self.usage.to_dict(),
        }

    def spoken(self) -> list[Message]:
        """Return the messages that were said at any depth, without the task."""
        if self.transcript is not None:
            return list(self.transcript)
        spoken = [message for child in self.children for message in child.spoken()]
        heard = {message.id for message in spoken}
        return spoken + [message for message in self.final_messages if message.id not in heard]

    def finished(self) -> Self:
        """Return this result if it is done. Otherwise raise `Stopped`, or the `error` of a failed result."""
        if self.status == "done":
            return self
        if self.status == "failed" and self.error:
            raise self.error
        error = Stopped(self.reason or self.status, self.partial, reason_code=self.reason_code)
        error.add_note(f"This result is {self.status}, so it has no output; the best so far is in .partial")
        error.run_id, error.path = self.run_id, self.error.path if self.error else (self.name,)
        error.blame = self.error.blame if self.error else ()
        raise error

    def __repr__(self) -> str:
        shown = self.text if self.status == "done" else self.reason
        return f"<Result of {self.name}, {self.status}: {shown[:200]!r}>"


def is_message_list(value: Any) -> bool:
    """Return whether a value is a list that holds messages or results, and not an ordinary list of data."""
    return isinstance(value, (list, tuple)) and any(isinstance(each, (Result, Message)) for each in value)
