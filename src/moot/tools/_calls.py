"""One call of a function: through the user's middleware, into the journal, and back as a value."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple, Protocol, cast

from moot.core._data import as_text, decode, digest, encode
from moot.core._errors import InputError, MootError, describe
from moot.core._messages import Message
from moot.core._scrubbing import Scrubber
from moot.core._secrets import without_keys
from moot.core._unicode import sound_text
from moot.journal._entries import MIDDLEWARE, NONE, Value
from moot.journal._log import Log
from moot.runtime._context import Context
from moot.runtime._effects import effect
from moot.runtime._hooks import Hooks
from moot.runtime._languages import wording_of
from moot.runtime._middleware import ToolRequest
from moot.runtime._questions import ask
from moot.runtime._steps import Step
from moot.tools import _serialization as serialization
from moot.tools._idempotency import ToolInvocation, invoke_tool
from moot.tools._portable import PortableResult, unload
from moot.tools._signatures import Signature

UNRECORDED = "unrecorded"


class Callee(Protocol):
    """What this module needs of a `Function`."""

    name: str
    signature: Signature
    idempotent: bool
    external: bool
    approval: bool | Callable[..., Any]
    timeout: float | None

    async def begin(self, values: dict[str, Any], ctx: Callable[[], Context]) -> Any: ...
    async def needs_approval(self, values: dict[str, Any]) -> bool: ...


class Arguments(NamedTuple):
    #: What the function gets.
    values: dict[str, Any]
    #: What the journal and people see.
    shown: dict[str, Any]
    #: The arguments that a recorded call must have in order to match this call.
    written: dict[str, Any]


class FunctionCall:
    """One call of a function. A tool gets JSON data from a model, and a `member` gets Python objects."""

    def __init__(self, function: Callee, hooks: Hooks, *, member: bool) -> None:
        self._function, self._hooks, self._member = function, hooks, member
        #: Holds the original return value, if the function or a middleware has just returned it.
        self._live: list[Any] = []
        self._arguments = Arguments({}, {}, {})

    async def run(self, parent: Step, given: dict[str, Any]) -> Any:
        execution, arguments = parent.execution, self._prepare(given)
        raw = encode(self._hooks.scrubber.value(arguments.shown))
        claim = parent.claim("tool", self._function.name, digest(raw), arguments.written)
        recorded_kind = execution.log.start(claim.number).kind if claim.number != NONE else ""
        if recorded_kind == MIDDLEWARE or (self._hooks.on_tool and not execution.history.has_begun(claim.number)):
            claim = claim if recorded_kind == MIDDLEWARE else claim._replace(number=NONE)
            step = Step(parent, MIDDLEWARE, self._function.name, claim, self._hooks)
            value = self._value(step, await self._through_middleware(step, arguments, raw))
        else:
            step = Step(parent, "tool", self._function.name, claim, self._hooks)
            value = self._value(step, await self._invoke(step, arguments, raw))
        if not self._member and (changed := execution.history.changes.get(step.number)):
            result = as_text(value.content if isinstance(value, Message) else value)
            return wording_of(step.invocation)("calls.changed", arguments=as_text(changed), result=result)
        return value

    def _prepare(self, given: dict[str, Any]) -> Arguments:
        function = self._function
        if self._member:
            return Arguments(given, {key: _shown(value) for key, value in given.items()}, {})
        values, harmless = function.signature.from_arguments(given), function.idempotent and not function.approval
        return Arguments(values, given if harmless else function.signature.in_full(given), given)

    async def _invoke(self, step: Step, arguments: Arguments, raw: bytes) -> list[Any]:
        function, self._arguments = self._function, arguments
        if step.edited and step.number not in step.execution.history.outcomes:
            self._use_recorded(step)
        approval = partial(function.needs_approval, self._arguments.values) if function.approval else None
        typed = self._member and function.signature.returns not in (Any, str, type(None), Message)
        repeatable = function.idempotent or function.external  # asking the caller again has no side effect
        call = ToolInvocation(
            function.name, raw, self._act, repeatable, approval, function.timeout, typed, self._change
        )
        return await invoke_tool(step, call)

    def _use_recorded(self, step: Step) -> None:
        """Use the recorded arguments, so that a call that a person was asked about runs with what the person saw."""
        log = step.execution.log
        try:
            self._change(log.get(log.start(step.number).input))
        except MootError as error:
            step.refuse(
                f"{self._function.name} no longer takes the arguments of the call that is waiting ({error.cause})"
            )

    def _change(self, shown: dict[str, Any]) -> None:
        """Replace the call's arguments with others that are given as JSON data."""
        signature = self._function.signature
        if not self._member:
            self._arguments = Arguments(signature.from_arguments(shown), shown, shown)
            return
        now = decode(encode(self._arguments.shown))
        changed = signature.from_shown({key: value for key, value in shown.items() if now.get(key, ...) != value})
        self._arguments = Arguments(self._arguments.values | changed, shown, {})

    async def _act(self, step: Step) -> list[Any]:
        arguments, name = self._arguments, self._function.name
        if self._function.external:
            text = wording_of(step.invocation)("people.run_it", tool=name)
            answer = await ask(step, "call", text, tool=name, arguments=arguments.shown)
            return [step.execution.log.put(answer.value)]

        async def call_here(_: object = None) -> list[Any]:
            self._live.append(value := await self._function.begin(arguments.values, lambda: Context(step)))
            return pack_result(step.execution.log, value, step.scrubber, self._function.idempotent, self._member)

        if not (innermost := step.execution.innermost).on_tool:
            return await call_here()
        call = ToolRequest(self._function.name, arguments.shown, self._function)
        result: list[Any] | PortableResult = await innermost.call("on_tool", Context(step), call, call_here)
        return (
            unload(step.execution.log, result.values, step.scrubber) if isinstance(result, PortableResult) else result
        )

    async def _through_middleware(self, step: Step, arguments: Arguments, raw: bytes) -> list[Any]:
        """Run the `on_tool` hooks. They and their calls are one effect, so a resumed run gets what they returned."""
        log, name = step.execution.log, self._function.name
        if step.number == NONE:
            step.record_start(log.put(raw=raw))
        elif step.number in step.execution.history.outcomes:
            _restore_ledger(step)
        results: list[tuple[Any, list[Any]]] = []

        async def call_next(call: ToolRequest) -> Any:
            if not isinstance(call, ToolRequest):
                raise InputError(f"call_next in on_tool takes a ToolRequest, not {type(call).__name__}")
            step.require_questions_asked()
            changed, inner = (
                self._prepare(call.arguments),
                FunctionCall(self._function, self._hooks, member=self._member),
            )
            return await inner.run_inside(step, changed, results)

        async def perform() -> list[Any]:
            given = dict(arguments.values) if self._member else deepcopy(arguments.shown)
            value = await self._hooks.call(
                "on_tool", Context(step), ToolRequest(name, given, self._function), call_next
            )
            # Keep the inner call's record, since its value may be the note that a result was lost.
            if results and value is results[-1][0] and isinstance(value, str | None):
                return results[-1][1]
            self._live.append(value)
            return pack_result(log, value, step.scrubber, self._function.idempotent, self._member)

        packed: list[Any] = await effect(step, perform)
        return packed

    async def run_inside(self, parent: Step, arguments: Arguments, results: list[tuple[Any, list[Any]]]) -> Any:
        """Call the function itself, inside the step of its middleware."""
        raw = encode(self._hooks.scrubber.value(arguments.shown))
        step = Step(parent, "tool", self._function.name, parent.claim("tool", self._function.name, digest(raw), {}))
        packed = await self._invoke(step, arguments, raw)
        results.append((value := self._value(step, packed), packed))
        return value

    def _value(self, step: Step, packed: list[Any]) -> Any:
        log, live = step.execution.log, [] if step.scrubber else self._live
        if live and type(live[-1]) is str and packed[1:] == [NONE, NONE]:
            return without_keys(sound_text(live[-1]))
        if packed[1:] and log.get(packed[1]) == UNRECORDED:
            if self._member:
                raise InputError(f"{self._function.name} has run and will not be run again, but {log.get(packed[0])}")
            return wording_of(step.invocation)("calls.unrecorded")
        return serialization.unpack(log, packed, self._function.signature.returns, live, for_model=not self._member)


def pack_result(log: Log, value: Any, scrubber: Scrubber, idempotent: bool, lossless: bool) -> list[int]:
    try:
        return serialization.pack(log, value, scrubber, lossless=lossless)
    except Exception as error:  # converting a result runs other code, such as its __str__
        if idempotent:
            raise
        # The side effect has happened, so the call must not count as failed.
        return [log.put(scrubber.text(without_keys(describe(error)))), log.put(UNRECORDED)]


def _restore_ledger(step: Step) -> None:
    """Add the tool calls inside a recorded step to the ledger.

    Those calls are not made again, but a retry of the member must still know of them.
    """
    history, log, ledger = step.execution.history, step.execution.log, step.invocation.ledger
    for number in history.children.get(step.number, ()):
        if (start := log.start(number)).kind == "tool":
            identity = f"tool {start.name} {digest(cast(Value, log.entries[start.input]).raw)}"
            side_effect, in_doubt = number in history.intents, number in history.doubts
            record = ledger.begin(identity, number, start.key, side_effect=side_effect, in_doubt=in_doubt)
            if end := history.outcomes.get(number):
                ledger.end(record, end)


def _shown(value: Any) -> Any:
    if isinstance(value, Message):
        return {"sender": value.sender, "content": value.content, "metadata": value.metadata}
    if isinstance(value, list) and value and isinstance(value[0], Message):
        return [_shown(each) for each in value]
    return value
