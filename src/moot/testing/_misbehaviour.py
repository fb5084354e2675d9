"""The ways in which real models and their servers mangle a reply, as steps of a script."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec.structs import astuple, replace

from moot.core._data import as_text, decode, encode
from moot.core._errors import InputError, unknown
from moot.core.requests import Reply, ToolCall
from moot.testing._script import WireReply, as_reply

Misbehaviour = Literal[
    "think",
    "think_unopened",
    "think_unclosed",
    "speaker_label",
    "loose_json",
    "call_as_json",
    "call_as_xml",
    "call_as_harmony",
    "nested_strings",
    "template_debris",
    "glued_calls",
    "repeated_call",
    "same_id",
    "cumulative",
    "finish_reason",
]
_THOUGHT = "Let me think. APPROVED would be wrong here."


def misbehave(how: Misbehaviour, step: Any, detail: str = "") -> Reply:
    """Return the scripted reply `step`, malformed in a way that real models and servers produce.

    `how` names the way, such as "loose_json" or "call_as_xml". `detail` is the reasoning, the speaker's name or the
    finish reason, for the ways that use one.
    """
    if how not in _WAYS:
        raise InputError(unknown("misbehaviour", how, _WAYS))
    reply = as_reply(step)
    if how in _NEED_CALLS and not reply.calls:
        raise InputError(f"the misbehaviour {how!r} needs a step with a call(...)")
    if how == "speaker_label" and not detail:
        raise InputError("the misbehaviour 'speaker_label' needs the speaker's name as its detail")
    return _WAYS[how](reply, detail)


def _in_text(write: Callable[[ToolCall], str]) -> Callable[[Reply, str], Reply]:
    return lambda reply, _: replace(reply, text="\n".join([reply.text, *map(write, reply.calls)]).strip(), calls=())


def _each_call(change: Callable[[ToolCall], dict[str, str]]) -> Callable[[Reply, str], Reply]:
    return lambda reply, _: replace(reply, calls=[replace(call, **change(call)) for call in reply.calls])


def _as_json(call: ToolCall) -> str:
    return f'<tool_call>\n{{"name": "{call.name}", "arguments": {call.arguments}}}\n</tool_call>'


def _as_xml(call: ToolCall) -> str:
    given = (f"<parameter={name}>\n{as_text(value)}\n</parameter>\n" for name, value in decode(call.arguments).items())
    return f"<tool_call>\n<function={call.name}>\n{''.join(given)}</function>\n</tool_call>"


def _as_harmony(call: ToolCall) -> str:
    return f"<|channel|>commentary to=functions.{call.name} <|constrain|>json<|message|>{call.arguments}<|call|>"


def _nested_strings(call: ToolCall) -> dict[str, str]:
    given = decode(call.arguments)
    flat = {name: as_text(value) if isinstance(value, dict | list) else value for name, value in given.items()}
    return {"arguments": encode(flat).decode()}


def _concatenate_calls(reply: Reply, _: str) -> Reply:
    return replace(reply, calls=[replace(reply.calls[0], arguments="".join(call.arguments for call in reply.calls))])


def _repeat_calls(reply: Reply, _: str) -> Reply:
    calls = [replace(call, id=call.id or f"call_{number}") for number, call in enumerate(reply.calls)]
    return replace(reply, calls=calls * 2)


_NEED_CALLS: dict[str, Callable[[Reply, str], Reply]] = {
    "call_as_json": _in_text(_as_json),
    "call_as_xml": _in_text(_as_xml),
    "call_as_harmony": _in_text(_as_harmony),
    "nested_strings": _each_call(_nested_strings),
    "template_debris": _each_call(lambda call: {"arguments": f"{call.arguments}\n</tool_call>"}),
    "glued_calls": _concatenate_calls,
    "repeated_call": _repeat_calls,
    "same_id": _each_call(lambda call: {"id": "call_0"}),
}
_WAYS: dict[str, Callable[[Reply, str], Reply]] = _NEED_CALLS | {
    "think": lambda reply, thought: replace(reply, text=f"<think>\n{thought or _THOUGHT}\n</think>\n\n{reply.text}"),
    "think_unopened": lambda reply, thought: replace(reply, text=f"{thought or _THOUGHT}\n</think>\n\n{reply.text}"),
    "think_unclosed": lambda reply, thought: replace(reply, text=f"<think>\n{thought or _THOUGHT}\n{reply.text}"),
    "speaker_label": lambda reply, name: replace(reply, text=f"{name}: {reply.text}"),
    "loose_json": lambda reply, _: replace(reply, text=f"Here it is:\n```json\n{decode(reply.text)!r}\n```"),
    "cumulative": lambda reply, _: replace(WireReply(*astuple(reply)), cumulative=True),
    "finish_reason": lambda reply, reason: replace(WireReply(*astuple(reply)), finish=reason or "network_error"),
}
