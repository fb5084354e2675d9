"""Calling a function on another worker. Its `Context` forwards each request to the process that owns the run."""

import asyncio
import inspect
import itertools
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NoReturn, Protocol, TypeVar, cast

import msgspec

from moot.core import _threads as threads
from moot.core._conversations import from_history
from moot.core._errors import InputError
from moot.core._scrubbing import NO_SCRUBBING
from moot.core._wording import Wording
from moot.core.requests import Reply, Setup, Turn
from moot.runtime._board import Versioned
from moot.runtime._context import Context, event_fields, step_of
from moot.runtime._middleware import ToolRequest
from moot.runtime._steps import detached_tool
from moot.tools import _portable as portable
from moot.tools._calls import pack_result
from moot.tools._functions import Function, as_member

T = TypeVar("T")
#: The function gets this many of the conversation's latest messages, and its files.
MOST_PAST = 50


class Channel(Protocol):
    """One end of the connection between the two processes. Each end calls the other's `handlers` with JSON data."""

    handlers: dict[str, Callable[..., Any]]

    async def call(self, name: str, *values: Any) -> Any:
        """Call a handler at the other end, and wait for its result."""

    def tell(self, name: str, *values: Any) -> None:
        """Call a handler at the other end, without waiting."""


def prepare_call(ctx: Context, call: ToolRequest, channel: Channel, find: Callable[[str], Any]) -> dict[str, Any]:
    """Serve a function's context on the channel, and return the `order` for `DetachedCall.run`.

    This runs in the process that owns the run. `find` returns the model for a name that the other process sends.
    """
    step, function = step_of(ctx), cast(Function, call.tool)

    def complete(request: list[Any], is_listed: bool, model: str | None) -> Awaitable[Reply]:
        setup, last = portable.unpack_request(request)
        return ctx.complete(last, setup, model=find(model or "") if is_listed else model)

    channel.handlers |= {
        "emit": step.note,
        "ask": ctx.ask,
        "sleep": ctx.sleep,
        "discard": ctx.discard,
        "complete": complete,
        "record": lambda back, name, about: ctx.record(name, partial(channel.call, "back", back), about),
        "state": lambda method, *values: getattr(ctx.state, method)(*values),
        "set": lambda key, value, version: ctx.state.set(key, value, version=version),
        "update": lambda back, key, default: ctx.state.update(key, partial(channel.call, "back", back), default),
    }
    arguments = None if step.invocation.kind == "function" else call.arguments  # a member takes its task
    return {
        "tool": function.name if function.source else None,
        "arguments": arguments,
        "task": portable.pack(ctx.task) if arguments is None or function.signature.wants_context else [],
        "past": portable.pack(ctx.past.recent(MOST_PAST)) if function.signature.wants_context and ctx.past else [],
        "wording": ctx.wording,
        "about": {"run_id": ctx.run_id, "user": ctx.user, "path": ctx.path, "key": ctx.key},
    }


class _Resources(dict[object, Any]):
    users = 0


#: The resources of each run. They are kept for as long as this process is making any call of that run.
_resources: defaultdict[str, _Resources] = defaultdict(_Resources)


class DetachedCall:
    """One call, in the process that makes it. `name_of` returns the name by which the run's process knows a model."""

    def __init__(self, line: Channel, deps: Any, name_of: Callable[[Any], str | None]) -> None:
        self.line, self.deps, self.name_of = line, deps, name_of
        self.loop = asyncio.get_running_loop()
        #: The functions that the run's process may call back, such as the one given to `state.update`.
        self._backs: dict[int, Callable[..., Any]] = {}
        self._numbers = itertools.count()
        line.handlers["back"] = self.call_back

    async def run(self, function: Any, order: dict[str, Any]) -> list[Any]:
        """Call a function, or one tool of a `ToolSource`. Return the values for a `PortableResult`."""
        ctx = _DetachedContext(self, order)
        detached_tool.set(function.name)
        (shared := _resources[ctx.run_id]).users += 1
        try:
            if order["tool"]:
                tools = map(as_member, await function.tools(_ListingContext(self, order)))
                [function] = [each for each in tools if each.name == order["tool"]]
            signature, given = function.signature, order["arguments"]
            values = signature.from_task(ctx.task) if given is None else signature.from_arguments(given)
            threads.forget_if_cut_short(ctx.key)
            value = await function.begin(values, lambda: ctx)
        finally:
            shared.users -= 1
            if not shared.users:
                await asyncio.gather(*(each.aclose() for each in _resources.pop(ctx.run_id).values()))
        log = portable.scratch()
        return portable.load(log, pack_result(log, value, NO_SCRUBBING, function.idempotent, given is None))

    async def call_back(self, number: int, *values: Any) -> Any:
        """Call a function that `offer` registered."""
        value = self._backs[number](*values)
        return await value if inspect.isawaitable(value) else value

    def offer(self, function: Callable[..., Any]) -> int:
        """Register a function that the run's process may call back, and return its number."""
        self._backs[number := next(self._numbers)] = function
        return number

    def reach(self, name: str, *values: Any, kind: Any = Any) -> Any:
        """Call a handler in the run's process. Async code awaits the result, and a sync function gets it directly."""

        async def work() -> Any:
            return msgspec.convert(await self.line.call(name, *values), kind)

        return threads.bridge(self.loop, work())


class _DetachedContext(Context):
    run_id = key = ""
    user = past = deps = state = None  # type: ignore[assignment]
    path = ()

    def __init__(self, call: DetachedCall, order: dict[str, Any]) -> None:
        self._call, self.wording = call, msgspec.convert(order["wording"], Wording)
        past = from_history("", portable.unpack(order["past"])) if order["past"] else None
        vars(self).update(order["about"], path=tuple(order["about"]["path"]), past=past, deps=call.deps)
        vars(self).update(task=portable.unpack(order["task"]), state=_State(call), kept={}, details={}, _last_call=[])

    def ask(self, text: str) -> Any:
        return self._call.reach("ask", text)

    def complete(self, prompt: str | Turn, setup: Setup | str = "", *, model: Any = None) -> Any:
        last = Turn(None, "user", prompt) if isinstance(prompt, str) else prompt
        request = portable.pack_request(Setup(setup) if isinstance(setup, str) else setup, last)
        listed = not isinstance(model, str | None)
        if listed and not (model := self._call.name_of(model)):
            raise InputError(
                "a function on another worker passed ctx.complete a model object that the run's worker does not know; "
                "pass the model's name, or use a model that the team has"
            )
        return self._call.reach("complete", request, listed, model, kind=Reply)

    def record(self, name: str, function: Callable[[], Any], about: Any = None) -> Any:
        return self._call.reach("record", self._call.offer(function), name, about)

    def sleep(self, seconds: float) -> Any:
        return self._call.reach("sleep", seconds)

    def resource(self, key: object, make: Callable[[], T]) -> T:
        resources: dict[object, T] = _resources[self.run_id]
        return resources[key] if key in resources else resources.setdefault(key, make())

    def emit(self, kind: str, text: str = "", **data: Any) -> None:
        self._tell("emit", kind, event_fields(kind, text, data))

    def discard(self) -> None:
        self._tell("discard")

    async def wait(self, future: Awaitable[T]) -> T:
        return await future

    def _tell(self, *letter: Any) -> None:
        if threads.running_loop() is self._call.loop:
            self._call.line.tell(*letter)
        else:
            self._call.loop.call_soon_threadsafe(self._call.line.tell, *letter)

    @property
    def _step(self) -> NoReturn:  # type: ignore[override]
        raise InputError(
            "a function on another worker cannot use ctx.call_model, ctx.skip or ctx.affords, which are for teams; "
            "use ctx.complete to call a model, or remove the function's pool="
        )


class _ListingContext(_DetachedContext):
    """The context in which a `ToolSource` lists its tools here. It records nothing, as the run's worker did that."""

    def record(self, name: str, function: Callable[[], Any], about: Any = None) -> Any:
        return self._call.call_back(self._call.offer(function))


class _State:
    def __init__(self, call: DetachedCall) -> None:
        self._call = call

    def get(self, key: str, default: Any = None) -> Any:
        return self._call.reach("state", "get", key, default)

    def read(self, key: str) -> Any:
        return self._call.reach("state", "read", key, kind=Versioned | None)

    def prefix(self, prefix: str = "") -> Any:
        return self._call.reach("state", "prefix", prefix, kind=dict[str, Versioned])

    def set(self, key: str, value: Any, *, version: int | None = None) -> Any:
        return self._call.reach("set", key, value, version)

    def update(self, key: str, change: Callable[[Any], Any], default: Any = None) -> Any:
        return self._call.reach("update", self._call.offer(change), key, default)
