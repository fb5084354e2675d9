"""One member's run, from its task to its result."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec

from moot.core._consent import agrees, read_consent
from moot.core._conversations import Conversation, from_history
from moot.core._data import digest
from moot.core._errors import MootError
from moot.core._messages import USER, Message, contents, fingerprint, render
from moot.core._recorded_errors import as_moot_error
from moot.core._results import Result, is_message_list
from moot.journal._locations import IN_MEMORY
from moot.journal._record import question
from moot.runtime import _questions as questions
from moot.runtime._cancellation import CANCELLED, INTERRUPTED
from moot.runtime._context import Context, step_of
from moot.runtime._continuing import as_own, scrub_conversation, source_of, user_after
from moot.runtime._effects import wait_for_turn
from moot.runtime._endings import end_invocation, next_conversation
from moot.runtime._matching import MemberTask
from moot.runtime._options import RunOptions
from moot.runtime._steps import Invocation, current
from moot.runtime.members import BaseMember

#: A multiplier that keeps sample numbers distinct when one vote is inside another.
SAMPLES_APART = 1009


def open_child(caller: Invocation, member: BaseMember, task: list[Message], options: RunOptions) -> Invocation:
    """Record that a member starts inside another. It shares the caller's journal, budgets, events and cancellation."""
    settings, item = caller.settings, ""
    if options:
        sample, index = options.get("sample"), options.get("index")
        item = "" if sample is None and index is None else f"{sample} {index}"
        nested = settings.sample * SAMPLES_APART + sample if settings.sample and sample is not None else None
        settings = settings.updated(options, {"sample": nested})
    hooks = caller.hooks.for_child([*(options.get("middleware") or ()), *member.middleware])
    conversation, feedback = _what_it_continues(caller, member, task, options)
    if conversation and conversation.user != settings.user:
        settings = settings.updated({"user": user_after(conversation, settings.user)})
    task = hooks.scrubber.messages(task)
    content = digest(fingerprint(task) + item.encode())
    given = MemberTask(task, caller.member.is_fixed_arrangement, caller.member.words_its_tasks)
    claim = caller.claim(member.kind, member.name, content, given, member.variant)
    if claim.edited and caller.member.words_its_tasks and caller.execution.history.mode != "replay":
        task = caller.execution.matcher.task_of(claim.number, task)
    invocation = Invocation(caller.execution, caller, member, task, claim, settings, hooks, caller.services, item)
    invocation.continue_from(scrub_conversation(conversation, hooks.scrubber), feedback)
    if options.get("sent_back"):
        invocation.ledger.inherit_own_side_effects()
    if slot := options.get("slot"):
        invocation.occupy(slot)
    if caller.is_final and options.get("final"):
        invocation.mark_final()
    facts = facts_of(member, options)
    invocation.start(member, options.get("budget"), options.get("pool"), options.get("isolated", False), facts)
    return invocation


def facts_of(member: BaseMember, options: RunOptions) -> dict[str, Any] | None:
    """What the record says of a member's run beside its name and its task."""
    facts: dict[str, Any] = {"pattern": type(member).__name__} if member.kind == "team" else {}
    if (index := options.get("index")) is not None:
        facts["item"] = index + 1
    if delegation := options.get("delegation"):
        facts["delegation"] = delegation
    return facts or None


def _what_it_continues(
    caller: Invocation, member: BaseMember, task: list[Message], options: RunOptions
) -> tuple[Conversation | None, Sequence[Message]]:
    """The conversation that a member continues, and any feedback for it.

    A member continues from its own last turn, so it knows only what was passed to it.
    """
    if (after := options.get("after")) is not None:
        store = caller.execution.store
        source = source_of(after, store.location if store and store is not IN_MEMORY else None)
        return as_own(source.checkpoint.conversation, member.name), ()
    outer, feedback = caller.conversation, () if caller.kind == "agent" else caller.feedback
    if outer is None or _is_apart(member, options):
        return None, feedback
    own = outer.members.get(name := member.remembered_as or member.name)
    if own is None and outer.unheard and caller.kind != "agent":
        # The history was given to the caller. It is passed on with the caller's own task, and never past a filter.
        given = {message.id for message in task}
        if all(message.id in given for message in caller.messages):
            own = from_history(name, outer.unheard, outer.user)
    return own, feedback


def _is_apart(member: BaseMember, options: RunOptions) -> bool:
    """Whether a run has no part in its caller's conversation."""
    is_item = options.get("index") is not None or options.get("isolated", False)
    return member.is_helper or member.kind in ("function", "human") or is_item


async def invoke(invocation: Invocation, member: BaseMember, options: RunOptions) -> Result[Any]:
    """Run a member.

    This never raises, since the result says how the member ended. Everything that the member started ends with it.
    """
    current.set(invocation)
    execution, ctx, began_with = invocation.execution, Context(invocation), invocation.conversation
    said: list[Message] = []
    error: MootError | None = None
    try:
        if invocation.cancellation:
            raise asyncio.CancelledError
        invocation.attach_task(asyncio.current_task(execution.loop))
        try:
            said = await _work_until_passed(invocation, member, ctx)
        except Exception as failure:
            error = _own_error(invocation, failure)
            for step in list(invocation.open):
                step.cancel(CANCELLED)
            invocation.cancel_tasks()
            await invocation.wait_for_children()
        if not execution.replayer.played:
            await wait_for_turn(invocation)
    except asyncio.CancelledError:
        invocation.attach_task(None)
        invocation.cancel(INTERRUPTED)
    except BaseException as fatal:
        invocation.attach_task(None)
        execution.abort(fatal)
    await invocation.drain()
    if not invocation.caller or invocation.scope.isolated is invocation:
        await invocation.scope.close()
    result = end_invocation(invocation, member, ctx, said, error)
    if (caller := invocation.caller) and result.conversation and not _is_apart(member, options):
        _pass_conversation_up(caller, began_with, result.conversation, options)
    invocation.finish(result, helper=member.is_helper)
    return result


def _pass_conversation_up(
    caller: Invocation, began_with: Conversation | None, ended_with: Conversation, options: RunOptions
) -> None:
    if options.get("sample") is not None:  # only one sample is remembered; a vote replaces it with the winner's
        caller.children.remember_sample(ended_with)
    elif options.get("after") is None:
        caller.children.remember(began_with, ended_with)
    elif began_with:
        caller.children.continue_run(began_with, ended_with)


async def _work_until_passed(invocation: Invocation, member: BaseMember, ctx: Context[Any]) -> list[Message]:
    """Do the work, and do it again for as long as a person at a gate sends it back."""
    hooks, caller = invocation.hooks, invocation.caller
    takes_turn = caller and caller.gate == "turn" and member.kind in ("agent", "team") and not member.is_helper
    gated = takes_turn or member.gate == "finish" or (member.gate == "turn" and member.kind == "agent")
    while True:
        if hooks.on_run:
            invocation.offer_task()
            value = await hooks.call("on_run", ctx, [*ctx.task], partial(_work_for_middleware, member, ctx))
        else:
            value = await member.work(ctx)
        if invocation.open:
            await invocation.wait_for_children()
        invocation.children.raise_unnoticed_failure()
        said = invocation.scrubber.messages(_as_said(invocation, value))
        invocation.set_output(invocation.execution.log.pack(said))
        if not gated or await _passes_gate(invocation, ctx, said):
            return said


async def _work_for_middleware(member: BaseMember, ctx: Context[Any], task: Any) -> Result[Any]:
    invocation = step_of(ctx).invocation
    ctx.task = invocation.scrubber.messages(invocation.services.read_task(task))
    invocation.take_task(ctx.task)
    said = _as_said(invocation, await member.work(ctx))
    result: Result[Any] = Result(member.name, invocation.execution.id, "done", ctx.reason, invocation.budgets.usage)
    result.task, result.final_messages, result.partial, result.details = ctx.task, said, contents(said), ctx.details
    result.children = invocation.children.ended()
    return result


async def _passes_gate(invocation: Invocation, ctx: Context[Any], said: list[Message]) -> bool:
    """Ask a person. If the work is sent back, prepare the member to do it again."""
    ctx.partial, name = contents(said), invocation.name
    text = ctx.wording("people.gate", member=name, work=render(said))
    execution = invocation.execution
    while agrees(answer := (given := await questions.ask(invocation, "gate", text)).value):
        # After an edit, the work may differ from what was approved. The person is then asked again.
        shown = question(execution.log, given.step).text
        is_same = shown == text or shown.partition("\n\n")[2] == render(said)
        if is_same or execution.history.final_outcome(invocation.number):
            return True
        text = ctx.wording("people.gate_again", member=name, work=render(said))
    feedback = Message(ctx.wording("agent.not_good_enough") if read_consent(answer) is False else answer)
    if ctx.view:
        invocation.continue_from(next_conversation(invocation, ctx, said))
        ctx.task = [feedback]
    else:  # a team does its task again, and each agent in it gets the earlier result and the feedback
        earlier = Message(ctx.wording("agent.earlier_result", result=render(said)), name)
        invocation.continue_from(invocation.conversation, [*invocation.feedback, earlier, feedback])
    invocation.ledger.inherit([call for call in invocation.ledger.calls if call.side_effect])
    return False


def _as_said(invocation: Invocation, value: Any) -> list[Message]:
    """What a member returned, as messages. Results that it hands on keep their senders."""
    execution = invocation.execution
    said: list[Message] = []
    for index, each in enumerate(value if is_message_list(value) else [value]):
        if isinstance(each, Result):
            said += each.said
            if each.conversation and invocation.children.is_sampled(each.name):
                invocation.children.remember_sample(each.conversation)
        elif isinstance(each, Message) and each.role == "assistant" and each.sender != USER:
            said.append(each)
        else:
            recorded = execution.history.outcomes.get(invocation.number)
            when = execution.log.when(recorded.time if recorded else execution.log.now())
            given = each if isinstance(each, Message) else Message(each, id="", time=when)
            sender = invocation.name if given.sender == USER else given.sender
            message_id = f"{execution.id}-{invocation.number}-{index}"
            said.append(msgspec.structs.replace(given, sender=sender, role="assistant", id=message_id, time=when))
    return said


def _own_error(invocation: Invocation, failure: BaseException) -> MootError:
    if isinstance(failure, ExceptionGroup):  # from a TaskGroup: the first failure cancelled the others
        first, *others = (_own_error(invocation, each) for each in failure.exceptions)
        return first.add_blame(*(step for each in others for step in each.blame))
    error = as_moot_error(failure)
    behind: BaseException | None = failure
    while behind := behind and behind.__context__:
        error.add_blame(*getattr(behind, "blame", ()))
    return error.locate(invocation.path, invocation.execution.id).add_blame(invocation.number)
