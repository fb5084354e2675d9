"""A model call as an effect, with the user's middleware around it and moot's own inside it."""

from collections.abc import Awaitable
from functools import partial
from typing import Any, cast

from moot.core._errors import InputError
from moot.core._usage import Usage
from moot.core.requests import ChatModel, Reply, Request, Turn
from moot.journal._entries import MIDDLEWARE, NONE
from moot.journal._log import Packed
from moot.models._cache import Cache, ReuseOnRerun, lifetime
from moot.models._fingerprints import call_fingerprint, encoded_setup
from moot.models._metering import Metering
from moot.models._reply_text import ReplyText
from moot.models._resolution import model_name, own_params, resolve_model
from moot.models._retries import Fallbacks, Retries
from moot.runtime._context import Context
from moot.runtime._effects import effect
from moot.runtime._hooks import Hooks
from moot.runtime._steps import Answered, Claim, Step

#: The built-in middleware. It runs inside the effect, so one reply is recorded, whichever layer supplied it.
REUSE, CACHE, FALLBACKS, RETRIES, METERING = ReuseOnRerun(), Cache(), Fallbacks(), Retries(), Metering()


async def call_model(parent: Step, request: Request, in_loop: bool) -> Answered:
    """Make a model call as a step under `parent`, or return its recorded reply.

    The model is not part of the step's key, so a run can be resumed on another model, and replayed with no model.
    """
    hooks, execution = parent.hooks.active(), parent.execution
    request = hooks.scrubber.request(request)
    claim = _claim(parent, request, in_loop)
    recorded_kind = execution.log.start(claim.number).kind if claim.number != NONE else ""
    if recorded_kind == MIDDLEWARE or (hooks.on_model and claim.number not in execution.history.outcomes):
        claim = claim if recorded_kind == MIDDLEWARE else claim._replace(number=NONE)
        return await _through_middleware(Step(parent, MIDDLEWARE, "", claim), hooks, request, in_loop)
    return await _call(Step(parent, "model", "", claim), request, in_loop)


def _claim(parent: Step, request: Request, in_loop: bool) -> Claim:
    content = encoded_setup(request.setup).digest + request.last.digest
    return parent.claim("model", "", content, None if in_loop else request.last)


def _record_start(step: Step, request: Request, model: Any, in_loop: bool) -> None:
    log = step.execution.log
    given: tuple[Any, ...] = (
        log.put(raw=encoded_setup(request.setup).raw),
        log.put_turn(request.last),
        call_fingerprint(step, model) if model else "",
    )
    params = getattr(model, "params", None)
    if not in_loop:
        given = (*given, log.put(params) if params else NONE, True)
    elif params:
        given = (*given, log.put(params))
    cap = getattr(model, "max_tokens", None)
    step.record_start(given, model_name(model) if model else "", {"max_tokens": cap} if cap else None)


async def _call(step: Step, request: Request, in_loop: bool) -> Answered:
    log, history = step.execution.log, step.execution.history
    is_live = not (history.read_only or step.number in history.outcomes)
    model = resolve_model(request.model, step.invocation.settings) if is_live else None
    if step.number == NONE:
        _record_start(step, request, model, in_loop)
    else:
        _know_conversation(step, request)
        if model and (model_name(model), own_params(model)) != (log.model_of(step.number), log.params_of(step.number)):
            step.note("model", {"to": model_name(model), "params": own_params(model)})
    replies: list[Reply] = []

    async def perform() -> Packed:
        text = ReplyText(step)
        try:
            live = Request(request.setup, request.last, None, text.add, model=model, compactable=request.compactable)
            replies.append(reply := step.scrubber.reply(await _ask(step, live)))
            text.finish(reply.text)
        except BaseException:
            text.keep_as_partial()
            raise
        finally:
            text.drop()
        if step.usage is None:
            step.set_usage(Usage(reused=1))
            step.invocation.budgets.count(Usage(reused=1))
        return log.pack_reply(reply)

    packed = await effect(step, perform)
    _note_count(request.last, step.usage if replies else history.outcomes[step.number].usage)
    return Answered(replies[0] if replies else log.reply(packed), (step.number,))


def _note_count(last: Turn, usage: Usage | None) -> None:
    """Keep the service's count of input tokens on the last turn.

    That count decides when the conversation is compacted, so a resumed run must know it too.
    """
    last.counted = usage.input_tokens if usage and not usage.estimated else 0


def _know_conversation(step: Step, request: Request) -> None:
    """Tell the log that it already holds this conversation, if unchanged, so that it is not stored again."""
    if not step.edited:
        step.execution.log.know_turn(request.last, step.execution.log.start(step.number).input[1])


def _ask(step: Step, request: Request) -> Awaitable[Reply]:
    """Send the request through the built-in middleware.

    A layer with nothing to do is left out, since each piece of a streamed reply would resume its coroutine.
    """
    ctx: Context[Any] = Context(step)
    execution, call_next = step.execution, cast(Any, _send)
    layers: list[Any] = [
        execution.earlier and REUSE,
        lifetime(step, request.model) and CACHE,
        getattr(request.model, "fallbacks", ()) and FALLBACKS,
        RETRIES,
        METERING,
        *execution.innermost.on_model,
    ]
    for layer in reversed(layers):
        if layer:
            call_next = partial(layer.on_model, ctx, call_next=call_next)
    reply: Awaitable[Reply] = call_next(request)
    return reply


def _send(request: Request) -> Awaitable[Reply | str]:
    return cast(ChatModel, request.model).complete(request)


async def _through_middleware(step: Step, hooks: Hooks, request: Request, in_loop: bool) -> Answered:
    """Run the `on_model` hooks and their calls as one effect, so that a resumed run gets what the hooks returned."""
    execution, log = step.execution, step.execution.log
    if step.number == NONE:
        _record_start(step, request, None, in_loop)
    else:
        _know_conversation(step, request)
    steps = [step.number, *execution.history.children.get(step.number, ())]
    for inner in steps[1:]:
        start, end = log.start(inner), execution.history.outcomes.get(inner)
        if end and start.kind == "model" and start.input[1] == log.start(step.number).input[1]:
            _note_count(request.last, end.usage)
    offered: list[list[str]] = []

    async def send(changed: Request) -> Reply:
        if not isinstance(changed, Request):
            raise InputError(f"call_next in on_model takes a request, not {type(changed).__name__}")
        step.require_questions_asked()
        changed = hooks.scrubber.request(changed)
        answered = await _call(Step(step, "model", "", _claim(step, changed, True)), changed, True)
        steps.extend(answered.steps)
        offered.append([tool.name for tool in changed.tools])
        return answered.reply

    async def perform() -> Packed:
        model = resolve_model(request.model, step.invocation.settings)
        reply = await hooks.call("on_model", Context(step), request.replace(model=model), send)
        if not isinstance(reply, Reply | str):
            raise InputError(f"on_model must return a Reply or text, not {type(reply).__name__}")
        reply = hooks.scrubber.reply(Reply(reply) if isinstance(reply, str) else reply)
        if offered:
            reply = reply.replace(offered=offered[-1])
        else:  # no model was called, so nothing has been streamed
            ReplyText(step).publish(reply.text)
        return log.pack_reply(reply)

    return Answered(log.reply(await effect(step, perform)), steps)
