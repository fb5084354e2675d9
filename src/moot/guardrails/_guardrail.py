"""Guardrails: check a task before any model sees it, and an answer before any reader sees it."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from moot.core import _threads as threads
from moot.core._conversations import from_history
from moot.core._data import as_text
from moot.core._errors import InputError, Stopped
from moot.core._messages import Message, render
from moot.core._reasons import ReasonCode
from moot.core._results import Result
from moot.journal._entries import NONE
from moot.runtime._context import Context, step_of
from moot.runtime._effects import effect
from moot.runtime._middleware import Middleware
from moot.runtime._steps import Step
from moot.tools import _serialization as serialization
from moot.tools._functions import Function

Check = Callable[..., Any]


class Blocked(Stopped):
    """The exception with which a guardrail's check blocks a task or an answer.

    The run ends as "stopped", with the reason code "blocked".
    """

    reason_code = ReasonCode.BLOCKED


class Guardrail(Middleware):
    """Middleware that checks the task and the answer of a member or of a whole run.

    `task` is a function that checks the input before any model sees it. `answer` is a function that checks the output.
    A check's annotation says what it gets, as for a function that is a member.

    A check passes by returning `None` or `True`. It blocks by returning `False` or by raising `Blocked`. Any other
    return value replaces the task or the answer. With an `answer` check, no text is streamed until the check has
    passed.
    """

    def __init__(self, *, task: Check | None = None, answer: Check | None = None) -> None:
        if task is None and answer is None:
            raise InputError("a Guardrail needs a check: give it task= or answer=")
        self._task = None if task is None else Function(task)
        self._answer = None if answer is None else Function(answer)
        self.changes_text = answer is not None

    async def on_run(self, ctx: Context, task: list[Message], call_next: Callable[[Any], Awaitable[Result]]) -> Any:
        """Check the task, run the member, and then check its answer."""
        if not self.is_outermost(ctx):
            return await call_next(task)
        if self._answer:
            ctx.hold_text()
        if self._task:
            await _screen_history(ctx, self._task)
        if self._task and (rewritten := await _check(ctx, self._task, task, "task")):
            task = [Message(rewritten[0])]
        result = await call_next(task)
        if self._answer and (rewritten := await _check(ctx, self._answer, result.said, "answer")):
            return rewritten[0]
        return result

    async def on_steer(self, ctx: Context, text: str, call_next: Callable[[str], Awaitable[str]]) -> str:
        """Apply the `task` check to a steering message."""
        rewritten = await _check(ctx, self._task, [Message(text)], "steering message") if self._task else []
        return await call_next(as_text(rewritten[0]) if rewritten else text)


async def _screen_history(ctx: Context, check: Function) -> None:
    """A history that the caller has supplied is checked too. A message that does not pass is left out of it."""
    past = ctx.past
    if not (past and past.unheard) or past.view or past.members:
        return
    passed = []
    for message in past.unheard:
        with suppress(Blocked):
            rewritten = [] if message.role == "assistant" else await _check(ctx, check, [message], "history")
            passed.append(msgspec.structs.replace(message, content=rewritten[0]) if rewritten else message)
    step_of(ctx).invocation.continue_from(from_history(past.name, passed, past.user) if passed else None)


async def _check(ctx: Context, check: Function, messages: Sequence[Message], what: str) -> list[Any]:
    """Run a check, and return its replacement in a list, or an empty list if it passes.

    The verdict is recorded, so the check runs only once.
    """
    parent, name = step_of(ctx), f"{what} guardrail"
    step, log = Step(parent, "check", name, parent.claim("check", name, "")), parent.execution.log
    step.record_start(NONE)

    async def perform() -> int:
        # A check with no annotation gets several messages joined into one text. In a list of messages, `word in task`
        # would find nothing.
        is_bare = len(messages) > 1 and [*check.signature.wants.values()][:1] == [Any]
        given = [Message(render(messages))] if is_bare else messages
        args, kwargs = check.signature.bind(check.signature.from_task(given), lambda: Context(step))
        verdict = await threads.call(check.function, *args, **kwargs)
        if verdict is False:
            raise Blocked(f"blocked: the {what} did not pass {check.description or check.name}")
        passed = verdict is None or verdict is True
        return log.put([] if passed else serialization.pack(log, verdict, step.scrubber, lossless=True))

    packed = log.get(await effect(step, perform))
    return [serialization.unpack(log, packed, check.signature.returns, [])] if packed else []
