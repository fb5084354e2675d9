"""Middleware: your own code around members, model calls and tool calls."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from itertools import product
from typing import Any, get_args

import msgspec

from moot.core._errors import InputError
from moot.core._messages import Message
from moot.core._results import Result
from moot.core._wording import Wording
from moot.core.requests import Reply, Request
from moot.runtime._context import Context, step_of
from moot.runtime._hooks import Hook

CallNext = Callable[[Any], Awaitable[Any]]


class ToolRequest(msgspec.Struct, frozen=True):
    """A tool call that is about to run, as `Middleware.on_tool` gets it."""

    #: The tool's name.
    name: str
    #: The arguments, by name.
    arguments: dict[str, Any]
    #: The function or the member that is called. None for one of an agent's built-in tools.
    tool: Any = None

    def replace(self, *, arguments: Mapping[str, Any]) -> "ToolRequest":
        """Return a copy with other arguments."""
        return ToolRequest(self.name, dict(arguments), self.tool)


class Middleware:
    """The base class for your own code around members, model calls and tool calls.

    Subclass this, override any of its hooks, and pass an instance in `middleware=` to a run or a member. It then
    applies to everything inside that run or member. The first middleware in a list is the outermost.

    Each `on_` hook is an `async def`, and awaits `call_next` to let the work go on. Members and model calls that a hook
    starts itself do not pass through the same middleware again.
    """

    #: Whether `on_run` or `on_model` may change or reject an answer. If so, `stream_text` gives it only at the end.
    changes_text = True

    async def on_run(
        self, ctx: Context[Any], task: list[Message], call_next: Callable[[Any], Awaitable[Result[Any]]]
    ) -> Any:
        """Runs around each member. Pass any task to `call_next`, and return its result or any other output.

        Like a team's code, this hook runs again on every resume. Put anything that must happen once in `ctx.record`.
        """
        return await call_next(task)

    async def on_model(
        self, ctx: Context[Any], request: Request, call_next: Callable[[Request], Awaitable[Reply]]
    ) -> Reply | str:
        """Runs around each model call, including its retries and fallbacks.

        Pass `request`, or `request.replace(...)`, to `call_next`. Return a `Reply` or text, which is recorded as the
        reply.
        """
        return await call_next(request)

    async def on_tool(
        self, ctx: Context[Any], call: ToolRequest, call_next: Callable[[ToolRequest], Awaitable[Any]]
    ) -> Any:
        """Runs around each tool call, including its approval.

        Pass `call`, or `call.replace(arguments=...)`, to `call_next`. The return value is the tool's result.
        """
        return await call_next(call)

    async def on_steer(self, ctx: Context[Any], text: str, call_next: Callable[[str], Awaitable[str]]) -> str:
        """Runs before an agent reads a steering message, and again on every resume. Returns the text to read."""
        return await call_next(text)

    def redact(self, text: str) -> str:
        """Return `text` with its sensitive parts removed, before a model, an event or the journal gets it.

        moot may apply this to the same text twice, so doing that must be harmless.
        """
        return text

    def reword(self, wording: Wording) -> Wording:
        """Return the built-in prompts that a member is to use in place of `wording`. `Prompts` overrides this."""
        return wording

    def is_outermost(self, ctx: Context[Any]) -> bool:
        """Return whether `ctx` belongs to the member that has this middleware, and not to a member inside it."""
        return any(self is each for each in step_of(ctx).hooks.added)

    def overrides(self, method: str) -> bool:
        """Return whether this middleware has its own version of the hook named `method`."""
        return method in vars(self) or getattr(type(self), method) is not getattr(Middleware, method)


def check_middleware(middleware: Sequence[Middleware] | None) -> tuple[Middleware, ...]:
    given = () if middleware is None else middleware
    if not isinstance(given, list | tuple) or not all(isinstance(each, Middleware) for each in given):
        raise InputError(f"middleware= takes a list of Middleware objects, such as [Redact(...)], not {middleware!r}")
    for each, hook in product(given, get_args(Hook)):
        if not inspect.iscoroutinefunction(getattr(each, hook)):
            raise InputError(f"{type(each).__name__}.{hook} must be an `async def`, since it awaits call_next")
    return tuple(given)
