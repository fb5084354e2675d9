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
        raise InputError(f"ctx.emit cannot use the kind {kind!r}; give text that is not one of moot's own event kinds")
    fields = decode(json_without_keys({"text": text, **data}))
    msgspec.msgpack.encode([kind, fields])  # what the journal cannot hold must fail here, and not at a later commit
    return fields


class Context(Generic[Deps]):
    """The context, `ctx`, which connects a tool, a function or a middleware to the current run.

    To get it, annotate a parameter with `Context`. `Context[Deps]` gives `ctx.deps` its type.

    In async code, await `ask`, `complete`, `record`, `sleep` and the methods of `state`. In a sync function, they
    return their results directly. Annotate the parameter with `SyncContext` there, so that a type checker knows this.
    """

    #: A member may set this to its best output so far, for `result.partial`.
    partial: Any = None
    #: A member may set this to say why it ended, for `result.reason`.
    reason = ""
    #: A member may set this for `result.reason_code`.
    reason_code: ReasonCode | None = None
    #: A member may set this to the messages that were said inside it, for `result.messages`.
    transcript: Sequence[Message] | None = None
    #: An agent's history at its end, from which `after=` continues.
    view: Turn | None = None

    def __init__(self, step: Step) -> None:
        self._step = step
        self._loop = step.execution.loop
        self._last_call: Sequence[int] = ()
        past = step.invocation.conversation if step is step.invocation else None
        #: JSON data that the member keeps for its next turn in the conversation.
        self.kept: dict[str, Any] = dict(past.kept) if past else {}
        #: The messages that the member was given. In an agent's tool, this is the agent's task.
        self.task: Sequence[Message] = step.invocation.messages
        #: Extra information that the member reports, as `result.details`.
        self.details: dict[str, Any] = {}

    @property
    def deps(self) -> Deps:
        """The run's `deps=`: live objects such as a database connection. They are never recorded."""
        return cast(Deps, self._step.invocation.settings.deps)

    @property
    def state(self) -> SharedState:
        """The shared state: a key-value store for all the members of the run.

        Its methods are `get`, `read`, `prefix`, `set` and `update`.
        """
        return SharedState(self._step)

    @property
    def run_id(self) -> str:
        """The id of the run."""
        return self._step.invocation.scope.id

    @property
    def user(self) -> str | None:
        """The end user: the run's `user=`, or None. A later turn of a session keeps the session's user."""
        return self._step.invocation.settings.user

    @property
    def path(self) -> tuple[str, ...]:
        """The names of the members that this code is inside, outermost first."""
        return self._step.invocation.path

    @property
    def past(self) -> Conversation | None:
        """What the member remembers of the earlier turns of a session, or of `after=`. Treat it as read-only.

        `ctx.past.messages()` lists the earlier tasks and answers. `past` is None in the first turn, and always None for
        a plain function that is a member. In an agent's tool, it is the agent's conversation.
        """
        return self._step.invocation.conversation

    @cached_property
    def wording(self) -> Wording:
        """The built-in texts, in the member's language: `ctx.wording.language` is "en" or "zh"."""
        return wording_of(self._step.invocation)

    @property
    def key(self) -> str:
        """An idempotency key for this call. It is the same on every resume and retry."""
        return self._step.idempotency_key

    def ask(self, text: str) -> Call[Any]:
        """Ask a person the question `text`, and return the answer.

        If the run has to wait for the answer, the calling function runs again from its start when the run resumes.
        """

        async def work() -> Any:
            return (await questions.ask(self._step, "input", text)).value

        return threads.bridge(self._loop, work())

    def complete(self, prompt: str | Turn, setup: Setup | str = "", *, model: ModelLike = None) -> Call[Reply]:
        """Make one model call, and return its `Reply`. The call is recorded, budgeted, retried and streamed.

        `prompt` is text, or the last `Turn` of a conversation. `setup` is the instructions, or a `Setup`. `model`
        defaults to the run's model.
        """
        last = Turn(None, "user", prompt) if isinstance(prompt, str) else prompt
        request = Request(Setup(setup) if isinstance(setup, str) else setup, last, model=model)
        return threads.bridge(self._loop, self.call_model(request, in_loop=False))

    async def call_model(self, request: Request, *, in_loop: bool = True) -> Reply:
        """Make the next model call of an agent's loop, and return its `Reply`.

        A resumed run finds the recorded reply by the call's position in the loop, even if the prompt has changed.
        """
        reply, self._last_call = await self._step.invocation.services.call_model(self._step, request, in_loop)
        return reply

    def discard(self) -> None:
        """Remove the last reply from the response cache. Call this when the reply was unusable."""
        for step in self._last_call:
            self._step.invocation.services.forget_reply(self._step.execution, step)

    def fault(self, error: MootError) -> MootError:
        """Blame `error` on the last reply, and return the error.

        If the error ends the run, a resume asks the model for that reply again.
        """
        self.discard()
        return error.add_blame(*self._last_call)

    def record(self, name: str, function: Callable[[], Any], about: Any = None) -> Call[Any]:
        """Call a quick `function` only once in the run, and return its result as JSON data.

        A resumed run gets the recorded result. Use this for times and random values, as in
        `ctx.record("now", time.time)`. `name` and `about`, which is JSON data, identify the value in the journal.
        """

        async def perform(_: Step) -> Any:
            value = function()
            return await value if hasattr(value, "__await__") else value

        return threads.bridge(self._loop, recorded(self._step, "value", name, about, perform))

    def sleep(self, seconds: float) -> Call[None]:
        """Pause for `seconds`. A resumed run does not repeat a pause that has ended."""
        return self.record("sleep", lambda: self._step.execution.clock.sleep(seconds))

    async def wait(self, future: Awaitable[T]) -> T:
        """Wait for something that only other members can cause, so that moot can detect a deadlock."""
        return await self._step.park(future)

    def resource(self, key: object, make: Callable[[], T]) -> T:
        """Return the run's one object for `key`, such as a connection. The first call creates it with `make()`.

        The object's `aclose()` is awaited when the run ends, for any reason.
        """
        resources: dict[object, T] = self._step.invocation.scope.resources
        return resources[key] if key in resources else resources.setdefault(key, make())

    def emit(self, kind: str, text: str = "", **data: Any) -> None:
        """Add your own `Event` to the run's events and journal. `data` must be JSON data."""
        step, fields = self._step, event_fields(kind, text, data)
        if threads.running_loop() is not self._loop:
            self._loop.call_soon_threadsafe(lambda: step.note(kind, fields) if step.task else None)
        elif step.execution.replayer.played:
            step.note(kind, fields)

    def hold_text(self) -> None:
        """Keep the text of this member or call out of the run's events, until the member or call is done.

        The output then comes as one `text` event. If the work is not done, its result has no partial output either.
        """
        step = self._step
        if step.execution.log.holder(step.number) == NONE:
            step.note("hold")

    def skip(self, name: str, reason: str) -> None:
        """List the member `name` as "skipped" among the result's `steps`, with the reason why it will not run."""
        self._step.invocation.children.skip(Result(name, self._step.execution.id, "skipped", reason))
        self.emit("skipped", reason, name=name)

    async def affords(self, usage: Usage | None) -> float:
        """Return how many times the budgets can still pay for `usage`, or infinity if they set no limit.

        If `usage` is None, meaning unknown, the answer under a limit is 1. The answer is not recorded, so use it to
        decide when members start, never which members start.
        """
        invocation, replayer = self._step.invocation, self._step.execution.replayer
        if not replayer.played and invocation.budgets.affords(None) < math.inf:
            if invocation.children.latest != NONE and self._has_more_recorded_members():
                return math.inf
            await replayer.until_played()
        return invocation.budgets.affords(usage)

    async def take_slot(self, slots: Slots) -> Slot:
        """Wait until one of `slots` is free and the budgets can pay for one more member. Returns the `Slot`."""
        replayer = self._step.execution.replayer
        if not (replayer.played or self._has_more_recorded_members()):
            await self.wait(replayer.until_played())
            await let_tasks_run()  # the members that were under way take their slots back first
        return await slots.take(self.affords)

    def start_items(
        self, count: int, max_parallel: int, on_done: Callable[[int, list[Message]], None]
    ) -> AsyncGenerator[tuple[int, Slot], None]:
        """Yield the index and slot of each of `count` independent items, when that item may start, as in `Map`.

        Run the item with that `index=` and `slot=`. At most `max_parallel` items work at once.

        In a cluster, a member that has a pool spreads a large job over its workers. An item that another worker has
        done is then not yielded. `on_done` gets its index and its messages, as JSON data.
        """
        return start_items(self._step.invocation, count, max_parallel, self.take_slot, on_done)

    def _has_more_recorded_members(self) -> bool:
        """Whether the member started children in an earlier execution that it has not yet started in this one."""
        invocation = self._step.invocation
        return invocation.children.latest < self._step.execution.history.last_member_in(invocation.number)


def step_of(ctx: Context[Any]) -> Step:
    """Return the step that a context belongs to. This is only for moot's own modules."""
    return ctx._step  # noqa: SLF001 - this module defines it
