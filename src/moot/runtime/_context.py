"""What a member, a tool or a middleware is given while it runs."""

import math
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from functools import cached_property
from typing import Any, Generic, cast

import msgspec
from typing_extensions import TypeVar

from moot.core import _threads as threads
from moot.core._conversations import Conversation
from moot.core._data import decode
from moot.core._errors import InputError, MootError
from moot.core._messages import Message
from moot.core._reasons import ReasonCode
from moot.core._results import Result
from moot.core._secrets import json_without_keys
from moot.core._threads import Call
from moot.core._usage import Usage
from moot.core._wording import Wording
from moot.core.requests import ModelLike, Reply, Request, Setup, Turn
from moot.journal._entries import NONE, RUNTIME_NOTES
from moot.journal._letters import STEERED
from moot.runtime import _questions as questions
from moot.runtime._cancellation import let_tasks_run
from moot.runtime._effects import recorded
from moot.runtime._languages import wording_of
from moot.runtime._slots import Slot, Slots
from moot.runtime._spreading import start_items
from moot.runtime._state import SharedState
from moot.runtime._steps import Step

T = TypeVar("T")
Deps = TypeVar("Deps", default=Any, covariant=True)


def event_fields(kind: str, text: str, data: dict[str, Any]) -> Any:
    if not isinstance(kind, str) or kind in RUNTIME_NOTES or kind == STEERED:
        raise InputError(f"{kind!r} is not text, or is the runtime's own kind of event; choose another")
    fields = decode(json_without_keys({"text": text, **data}))
    msgspec.msgpack.encode([kind, fields])  # what the journal cannot hold must fail here, and not at a later commit
    return fields


class Context(Generic[Deps]):
    """Annotate a parameter with this to get one. `Context[Deps]` gives `ctx.deps` its type.

    Await `ask`, `complete`, `record`, `sleep` and the methods of `state`. In an ordinary function they return their
    results directly; annotate the parameter with `SyncContext` there, so that a type checker knows it.
    """

    #: A member may set these for its result: the best so far, why it ended, and what was said in it.
    partial: Any = None
    reason = ""
    reason_code: ReasonCode | None = None
    transcript: Sequence[Message] | None = None
    #: An agent's view at its end, from which `after=` goes on.
    view: Turn | None = None

    def __init__(self, step: Step) -> None:
        self._step = step
        self._loop = step.execution.loop
        self._last_call: Sequence[int] = ()
        past = step.invocation.conversation if step is step.invocation else None
        #: What a member keeps from one turn of a conversation to the next, as JSON data.
        self.kept: dict[str, Any] = dict(past.kept) if past else {}
        #: The messages that the member was given.
        self.task: Sequence[Message] = step.invocation.messages
        #: What else the member has to report, as `result.details`.
        self.details: dict[str, Any] = {}

    @property
    def deps(self) -> Deps:
        """The live objects that the run was given. They are never recorded."""
        return cast(Deps, self._step.invocation.settings.deps)

    @property
    def state(self) -> SharedState:
        """The values that all the members of the run share."""
        return SharedState(self._step)

    @property
    def run_id(self) -> str:
        return self._step.invocation.scope.id

    @property
    def user(self) -> str | None:
        """The end user whom the run serves."""
        return self._step.invocation.settings.user

    @property
    def path(self) -> tuple[str, ...]:
        """The names of the members that this code is inside, from the outermost to its own."""
        return self._step.invocation.path

    @property
    def past(self) -> Conversation | None:
        """What this member remembers of the conversation's earlier turns; None in its first."""
        return self._step.invocation.conversation

    @cached_property
    def wording(self) -> Wording:
        """The built-in texts, in the member's language: `ctx.wording.language` is "en" or "zh"."""
        return wording_of(self._step.invocation)

    @property
    def key(self) -> str:
        """An idempotency key: this call's own, and the same on every resume and retry."""
        return self._step.idempotency_key

    def ask(self, text: str) -> Call[Any]:
        """A person's answer. If the run has to wait for it, a function runs again from its top when resumed."""

        async def work() -> Any:
            return (await questions.ask(self._step, "input", text)).value

        return threads.bridge(self._loop, work())

    def complete(self, prompt: str | Turn, setup: Setup | str = "", *, model: ModelLike = None) -> Call[Reply]:
        """One model call, journalled, budgeted, retried and streamed."""
        last = Turn(None, "user", prompt) if isinstance(prompt, str) else prompt
        request = Request(Setup(setup) if isinstance(setup, str) else setup, last, model=model)
        return threads.bridge(self._loop, self.call_model(request, in_loop=False))

    async def call_model(self, request: Request, *, in_loop: bool = True) -> Reply:
        """The next call of an agent's loop. A resumed run finds its reply by its count, whatever its prompt is now."""
        reply, self._last_call = await self._step.invocation.services.call_model(self._step, request, in_loop)
        return reply

    def discard(self) -> None:
        """Take the last reply out of the response cache, since it was no good."""
        for step in self._last_call:
            self._step.invocation.services.forget_reply(self._step.execution, step)

    def fault(self, error: MootError) -> MootError:
        """Blame an error on the last reply. If the error ends the run, resuming asks for that reply again."""
        self.discard()
        return error.add_blame(*self._last_call)

    def record(self, name: str, function: Callable[[], Any], about: Any = None) -> Call[Any]:
        """Call a quick function once in the life of the run, such as `time.time`, and give its result as JSON data."""

        async def perform(_: Step) -> Any:
            value = function()
            return await value if hasattr(value, "__await__") else value

        return threads.bridge(self._loop, recorded(self._step, "value", name, about, perform))

    def sleep(self, seconds: float) -> Call[None]:
        """A pause that a resumed run does not take again."""
        return self.record("sleep", lambda: self._step.execution.clock.sleep(seconds))

    async def wait(self, future: Awaitable[T]) -> T:
        """Wait for something that only other members can bring about, so that the run can tell when nothing moves."""
        return await self._step.park(future)

    def resource(self, key: object, make: Callable[[], T]) -> T:
        """The run's one object for this key, such as a connection. Its `aclose()` is awaited however the run ends."""
        resources: dict[object, T] = self._step.invocation.scope.resources
        return resources[key] if key in resources else resources.setdefault(key, make())

    def emit(self, kind: str, text: str = "", **data: Any) -> None:
        """Add an event of your own to the run's stream and journal."""
        step, fields = self._step, event_fields(kind, text, data)
        if threads.running_loop() is not self._loop:
            self._loop.call_soon_threadsafe(lambda: step.note(kind, fields) if step.task else None)
        elif step.execution.replayer.played:
            step.note(kind, fields)

    def hold_text(self) -> None:
        """Keep all text from inside this member or call out of the run's events, until it is done.

        Its output then comes as one `text` event. If it is not done, its result has no partial output either.
        """
        step = self._step
        if step.execution.log.holder(step.number) == NONE:
            step.note("hold")

    def skip(self, name: str, reason: str) -> None:
        """Put a member that will not be run among the result's steps."""
        self._step.invocation.children.skip(Result(name, self._step.execution.id, "skipped", reason))
        self.emit("skipped", reason, name=name)

    async def affords(self, usage: Usage | None) -> float:
        """How many times over the budgets above can still pay for this; for an unknown usage, once.

        It is not recorded, so let it decide only when members start, and never which.
        """
        invocation, replayer = self._step.invocation, self._step.execution.replayer
        if not replayer.played and invocation.budgets.affords(None) < math.inf:
            if invocation.children.latest != NONE and self._has_more_recorded_members():
                return math.inf
            await replayer.until_played()
        return invocation.budgets.affords(usage)

    async def take_slot(self, slots: Slots) -> Slot:
        """Wait until one more member may start: a slot is free, and the budgets can pay for all that are under way."""
        replayer = self._step.execution.replayer
        if not (replayer.played or self._has_more_recorded_members()):
            await self.wait(replayer.until_played())
            await let_tasks_run()  # the members that were under way take their slots back first
        return await slots.take(self.affords)

    def start_items(
        self, count: int, max_parallel: int, on_done: Callable[[int, list[Message]], None]
    ) -> AsyncGenerator[tuple[int, Slot], None]:
        """For a member that runs many independent items: each item's index and slot, once that item may start.

        Run the item with that `index=` and `slot=`. In a cluster, if the member has a pool, a large job is spread. An
        item that another worker has done may then be given to `on_done` instead, with what it said as JSON data.
        """
        return start_items(self._step.invocation, count, max_parallel, self.take_slot, on_done)

    def _has_more_recorded_members(self) -> bool:
        """Whether the member has yet to start some of those that it started in an earlier execution."""
        invocation = self._step.invocation
        return invocation.children.latest < self._step.execution.history.last_member_in(invocation.number)


def step_of(ctx: Context[Any]) -> Step:
    """For moot's own modules: the step that a context belongs to."""
    return ctx._step  # noqa: SLF001 - this module defines it
