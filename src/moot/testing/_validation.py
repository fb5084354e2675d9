"""The rules for a Chat Completions request. At least one real service enforces each rule.

A request in another dialect is converted to this form, and must follow these rules as well as its own.
"""

import re
from typing import Any, Literal

import msgspec

from moot.core._data import is_object
from moot.core.requests import Request, Setup, ToolCall, ToolSpec, Turn

_IMAGE = r"data:image/(png|jpeg|gif|webp);base64,[A-Za-z0-9+/]+=*"


class _Function(msgspec.Struct):
    name: str
    arguments: str


class _Call(msgspec.Struct):
    id: str
    type: Literal["function"]
    function: _Function


class _Text(msgspec.Struct, tag="text"):
    text: str


class _Image(msgspec.Struct, tag="image_url"):
    image_url: dict[str, str]


class _Message(msgspec.Struct):
    role: Literal["system", "user", "assistant", "tool"]
    content: str | list[_Text | _Image] | None = None
    name: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str = ""
    reasoning_content: str | None = None

    @property
    def text(self) -> str:
        parts = self.content or ""
        return parts if isinstance(parts, str) else "".join(part.text for part in parts if isinstance(part, _Text))


class _Spec(msgspec.Struct):
    name: str
    description: str = ""
    parameters: dict[str, Any] = msgspec.field(default_factory=lambda: {"type": "object"})


class _Tool(msgspec.Struct):
    type: Literal["function"]
    function: _Spec


class _Schema(msgspec.Struct):
    name: str
    schema: dict[str, Any]


class _Format(msgspec.Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _Schema | None = None


class _Body(msgspec.Struct):
    model: str
    messages: list[_Message]
    tools: list[_Tool] | None = None
    response_format: _Format | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    stream: bool = False
    stream_options: dict[str, Any] | None = None


def read(data: Any) -> Request:
    """The request that a body stands for. Raises `ValueError` with the rule that it breaks."""
    body = msgspec.convert(data, _Body)
    _check_options(body, data)
    messages = body.messages
    instructions = messages[0].text if messages and messages[0].role == "system" else None
    last = None
    unanswered: set[str] = set()
    for number, message in enumerate(messages):
        if number or instructions is None:
            last = _turn(f"messages[{number}]", message, last, unanswered)
    if last is None:
        raise ValueError("messages must hold a user turn")
    require(not unanswered, f"the tool calls {sorted(unanswered)} have no results")
    require(last.role != "assistant", "messages must not end on an assistant turn")

    tools = tuple(ToolSpec(*msgspec.structs.astuple(tool.function)) for tool in body.tools or ())
    shape = body.response_format and body.response_format.json_schema
    params = {name: value for name, value in data.items() if name not in _Body.__struct_fields__}
    setup = Setup(instructions or "", tools, shape.schema if shape else None, params or None)
    return Request(setup, last, body.max_completion_tokens or body.max_tokens)


def _turn(where: str, message: _Message, before: Turn | None, unanswered: set[str]) -> Turn:
    role = message.role
    if role == "system":
        raise ValueError(f"{where}: only the first message may be a system message")
    if role == "tool":
        require(message.tool_call_id in unanswered, f"{where}: this tool result answers no open call")
        require(message.content is not None, f"{where}: a tool result needs content")
        unanswered.remove(message.tool_call_id)
    else:
        require(not unanswered, f"{where}: the tool calls {sorted(unanswered)} have no results")
        require(before or role == "user", f"{where}: the first turn must be the user's")
        require(not before or before.role != role, f"{where}: two {role} turns in a row")
        require(message.content or message.tool_calls, f"{where}: a {role} turn must not be empty")
    if message.name is not None:
        _check_name(f"{where}.name", message.name)
    if message.tool_calls is not None:
        require(
            role == "assistant" and message.tool_calls,
            f"{where}: only an assistant has tool_calls, and they cannot be empty",
        )

    calls = [ToolCall(made.id, made.function.name, made.function.arguments) for made in message.tool_calls or ()]
    for made in calls:
        _check_name(f"{where}: a call's name", made.name)
        require(made.id and made.id not in unanswered, f"{where}: each tool call needs an id of its own")
        require(is_object(made.arguments), f"{where}: the arguments of {made.name} must be a JSON object")
        unanswered.add(made.id)
    thought = message.reasoning_content
    extra: dict[str, Any] | None = None if thought is None else {"reasoning_content": thought}
    if isinstance(message.content, list):
        images = [part.image_url.get("url", "") for part in message.content if isinstance(part, _Image)]
        require(images and role == "user", f"{where}: content must be a string, unless a user shows images")
        require(
            all(re.fullmatch(_IMAGE, url) for url in images),
            f"{where}: an image must be a data: URL with an image type",
        )
        extra = {"images": images}
    return Turn(before, role, message.text, calls, message.tool_call_id, extra)


def _check_options(body: _Body, data: dict[str, Any]) -> None:
    require(body.model, "model must not be empty")
    require(body.stream or body.stream_options is None, "stream_options needs stream")
    caps = [cap for cap in (body.max_tokens, body.max_completion_tokens) if cap is not None]
    require(len(caps) < 2, "max_tokens and max_completion_tokens must not both be set")
    require(all(cap >= 1 for cap in caps), "max_tokens must be at least 1")

    require(body.tools != [], "tools must not be empty")
    for name in ("tool_choice", "parallel_tool_calls"):
        require(body.tools or name not in data, f"{name} needs tools")
    specs = [tool.function for tool in body.tools or ()]
    require(len({spec.name for spec in specs}) == len(specs), "two tools have the same name")
    for spec in specs:
        _check_name("a tool's name", spec.name)
        require(spec.parameters.get("type") == "object", f"the parameters of {spec.name} must be of type object")

    wanted = body.response_format
    if wanted and wanted.type == "json_object":
        prompts = (message.text for message in body.messages if message.role in ("system", "user"))
        require(any("json" in text.lower() for text in prompts), "json_object needs the word JSON in the prompt")
    if wanted and wanted.type == "json_schema":
        shape = wanted.json_schema
        require(shape and shape.schema.get("type") == "object", "invalid schema: its root must be of type object")


def _check_name(what: str, name: str) -> None:
    require(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), f"{what} must match [A-Za-z0-9_-]{{1,64}}, unlike {name!r}")


def require(holds: object, rule: str) -> None:
    if not holds:
        raise ValueError(rule)


def only(data: dict[str, Any], fields: str) -> None:
    others = data.keys() - set(fields.split())
    require(not others, f"unknown parameters: {sorted(others)}")


def check_closed(schema: Any, *, require_all: bool) -> None:
    """Raise `ValueError` unless the schema is in the restricted form that a service can enforce."""
    require(not schema.keys() & {"oneOf", "minimum", "maximum", "maxLength"}, "invalid schema: unsupported keyword")
    fields = schema.get("properties", {})
    if schema.get("type") == "object":
        require(schema.get("additionalProperties") is False, "invalid schema: additionalProperties must be false")
        require(not require_all or {*schema["required"]} == {*fields}, "invalid schema: every field must be required")
    inner = (*fields.values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ()), schema.get("items"))
    for each in filter(None, inner):
        check_closed(each, require_all=require_all)


def add_call(message: dict[str, Any], id: str, name: str, arguments: str) -> None:
    made = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
    message.setdefault("tool_calls", []).append(made)


def add_image(message: dict[str, Any], url: str) -> None:
    if isinstance(message["content"], str):
        message["content"] = [{"type": "text", "text": message["content"]}]
    message["content"].append({"type": "image_url", "image_url": {"url": url}})
