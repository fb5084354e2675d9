"""Scripts: what a model under test says, and how its tokens are counted."""

import inspect
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from msgspec.structs import replace

from moot.core._data import as_text, encode
from moot.core._errors import ModelError
from moot.core._usage import Usage
from moot.core.requests import Reply, Request, ToolCall

#: One token of output: up to four ASCII characters, or any other one.
_TOKEN = re.compile(r"[\x00-\x7f]{1,4}|.", re.S)


def call(tool: str, /, **arguments: Any) -> ToolCall:
    """Return a scripted reply that calls `tool` with `arguments`. A list of calls makes them all in one turn."""
    return ToolCall("", tool, encode(arguments).decode())


@dataclass(frozen=True)
class Fault:
    """A scripted reply that fails, for testing retries and fallbacks.

    `how` is an HTTP status, or one of three failures that happen after the text `after` has been sent. "broken" drops
    the connection, "silent" keeps the connection open and sends nothing more, and "error" reports an error inside the
    reply.

    `message` and `code` go in the error's body. `retry_after` is the seconds for the `Retry-After` header.
    """

    how: int | Literal["broken", "silent", "error"]
    message: str = "a scripted fault"
    _: KW_ONLY
    code: str | None = None
    retry_after: float | None = None
    after: str = ""

    def __post_init__(self) -> None:
        if self.how not in ("broken", "silent", "error") and self.how not in range(300, 600):
            raise ValueError(
                f"a Fault takes an HTTP status from 300 to 599, 'broken', 'silent' or 'error', not {self.how!r}"
            )

    @property
    def body(self) -> bytes:
        """The error's body, as JSON."""
        return encode({"error": {"message": self.message, "code": self.code}})


class WireReply(Reply):
    """A reply that the mock service sends in an unusual way."""

    #: Each piece of its calls' arguments repeats those before it. Only Chat Completions streams in this way.
    cumulative: bool = False
    #: A finish reason in place of the usual one.
    finish: str = ""


class Script:
    def __init__(self, steps: Sequence[Any]) -> None:
        self._steps = steps
        self._endless = len(steps) == 1 and _is_function(steps[0])
        self._taken = 0

    async def answer(self, request: Request) -> Reply | Fault | BaseException:
        """Return the script's next step. A reply is cut to the request's cap, and gets call ids and usage."""
        number = 0 if self._endless else self._taken
        self._taken += 1
        if number >= len(self._steps):
            return ModelError(
                f"the script ran out: it has {len(self._steps)} replies, and this is request {number + 1}, "
                f"which ends with {request.last.text[-200:]!r}; add a reply, or give one function to answer them all"
            )
        step = self._steps[number]
        if _is_function(step):
            step = step(request)
            if inspect.isawaitable(step):
                step = await step
        if isinstance(step, type) and issubclass(step, BaseException):
            step = step()
        return step if isinstance(step, Fault | BaseException) else _complete_reply(as_reply(step), request)


def _is_function(step: object) -> bool:
    return callable(step) and not isinstance(step, type)


def as_reply(step: Any) -> Reply:
    if isinstance(step, Reply):
        return step
    items = step if isinstance(step, list | tuple) else [step]
    if calls := [item for item in items if isinstance(item, ToolCall)]:
        return Reply("".join(as_text(item) for item in items if not isinstance(item, ToolCall)), calls)
    return Reply(as_text(step))


def _complete_reply(reply: Reply, request: Request) -> Reply:
    wanted = 0

    def say(text: str) -> str:
        nonlocal wanted
        pieces = tokens(text)
        room = None if request.max_tokens is None else max(0, request.max_tokens - wanted)
        wanted += len(pieces)
        return "".join(pieces[:room])

    extra = reply.extra
    if extra and "reasoning_content" in extra:
        extra = extra | {"reasoning_content": say(extra["reasoning_content"])}
    text = say(reply.text)
    calls = [
        # Ids come from the conversation, so that a resumed run sends the same ids as an uninterrupted run.
        ToolCall(made.id or f"call_{request.last.digest}_{number}", made.name, say(made.arguments))
        for number, made in enumerate(reply.calls)
        if say(made.name) == made.name
    ]
    said = wanted if request.max_tokens is None else min(wanted, request.max_tokens)
    usage = reply.usage or Usage(input_tokens=input_tokens(request), output_tokens=said)
    return replace(
        reply, text=text, calls=tuple(calls), cut_off=reply.cut_off or said < wanted, extra=extra, usage=usage
    )


def unusual_finish_reason(reply: Reply) -> str:
    return reply.finish if isinstance(reply, WireReply) else ""


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text)


def input_tokens(request: Request) -> int:
    """Count one token for every four bytes of instructions, tools and turns."""
    setup = request.setup
    size = len(setup.instructions.encode()) + sum(len(encode(tool)) for tool in setup.tools)
    for turn in request.last.chain():
        size += len(turn.text.encode()) + sum(len(made.name) + len(made.arguments.encode()) for made in turn.calls)
    return size // 4 + 1
