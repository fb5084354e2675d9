"""Tool calls for any model: the next step is decoded against a JSON Schema, so it cannot be malformed."""

import os
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from moot.core._data import as_text
from moot.core._errors import ModelError
from moot.core._reasons import ReasonCode
from moot.core.requests import Reply, Request, Setup, ToolCall, ToolSpec, Turn

PROMPT = """\
You have these tools:
{tools}

Reply with the next step as JSON. To use a tool: {{"tool": NAME, "arguments": {{...}}}}. \
When you need no more tools: {{"tool": null}}."""


async def complete_with_tools(request: Request, ask: Callable[[Request], Awaitable[Reply]]) -> Reply:
    """Ask for the next step. If that is no tool, ask for the answer, which then streams and keeps its own schema."""
    setup, turns = request.setup, request.last.chain()
    answering = replace(setup, tools=()), _as_text(turns, show_calls=False)
    if setup.stage == "bind":
        return await ask(Request(*answering, request.max_tokens, request.on_text))
    tools = "\n".join(f"- {tool.name}: {tool.description} {as_text(tool.parameters)}" for tool in setup.tools)
    instructions = f"{setup.instructions}\n\n{PROMPT.format(tools=tools)}".lstrip()
    choosing = Setup(instructions, schema=_step_schema(setup.tools), params=setup.params)
    step = await ask(Request(choosing, _as_text(turns, show_calls=True), request.max_tokens))
    if step.cut_off:
        return Reply(cut_off=True, usage=step.usage)
    call = _call(step.text)
    if call and not _repeats(call, turns):
        return Reply(calls=[call], usage=step.usage)

    left = request.max_tokens and request.max_tokens - (step.usage.output_tokens if step.usage else 0)
    if left is not None and left <= 0:
        return Reply(cut_off=True, usage=step.usage)
    answer = await ask(Request(*answering, left, request.on_text))
    if answer.usage and step.usage:
        answer.usage.add(step.usage)
    return answer


def _step_schema(tools: Sequence[ToolSpec]) -> dict[str, Any]:
    def step(**properties: Any) -> dict[str, Any]:
        return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}

    calls = [step(tool={"const": tool.name}, arguments={"$ref": f"#/$defs/{tool.name}"}) for tool in tools]
    return {
        "anyOf": [*calls, step(tool={"type": "null"})],
        "$defs": {tool.name: _moved(tool.parameters, f"#/$defs/{tool.name}") for tool in tools},
    }


def _moved(schema: Any, root: str) -> Any:
    """Return the schema with each `$ref` rewritten, so that it can be nested at `root` in another schema."""
    if isinstance(schema, list):
        return [_moved(item, root) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: value.replace("#", root, 1) if key == "$ref" and isinstance(value, str) else _moved(value, root)
        for key, value in schema.items()
    }


class _Step(msgspec.Struct):
    tool: str | None
    arguments: msgspec.Raw = msgspec.Raw(b"{}")


def _call(text: str) -> ToolCall | None:
    try:
        step = msgspec.json.decode(text, type=_Step)
    except msgspec.DecodeError as error:
        cause = f"the local model's tool call is incomplete ({error}); remove any `stop` parameter"
        raise ModelError(cause, reason_code=ReasonCode.INVALID_OUTPUT) from error
    arguments = msgspec.json.format(step.arguments, indent=0).decode()
    return ToolCall(f"call_{os.urandom(6).hex()}", step.tool, arguments) if step.tool else None


def _repeats(call: ToolCall, turns: Sequence[Turn]) -> bool:
    """Whether `call` repeats a call of the latest turn. A repeat is taken to mean that the model is ready to answer.

    A small model that already has a tool's result tends to ask for it again, forever.
    """
    latest = next(turn for turn in reversed(turns) if turn.role != "tool")
    return any((old.name, old.arguments) == (call.name, call.arguments) for old in latest.calls)


def _as_text(turns: Sequence[Turn], *, show_calls: bool) -> Turn:
    """The conversation in alternating user and assistant turns, which every chat template accepts."""
    calls = {call.id: call for turn in turns for call in turn.calls}
    last: Turn | None = None
    for turn in turns:
        role, text, images = turn.role, turn.text, turn.images
        if role == "tool":
            call = calls[turn.call_id]
            role, text = "user", f"Tool result: {call.name} {call.arguments} = {text}"
        elif turn.calls:
            if not show_calls:  # a model that sees itself writing calls writes another in place of the answer
                continue
            text = "\n".join(f'{{"tool": "{call.name}", "arguments": {call.arguments}}}' for call in turn.calls)
        if last and last.role == role:
            text, images = f"{last.text}\n\n{text}", [*last.images, *images]
            last = last.before
        last = Turn(last, role, text, extra={"images": images} if images else None)
    assert last
    return last
