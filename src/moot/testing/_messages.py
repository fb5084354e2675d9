"""The mock service's implementation of Anthropic's Messages API."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from moot.core._data import decode, digest, encode, is_object
from moot.core._usage import Usage
from moot.core.requests import Reply, Request
from moot.testing import _validation as validation
from moot.testing._script import Fault, tokens, unusual_finish_reason
from moot.testing._validation import require

_FIELDS = """model messages system tools tool_choice output_config max_tokens stream thinking stop_sequences
    cache_control metadata service_tier"""


def read(body: Any, headers: Mapping[str, str]) -> Request:
    version = headers.get("anthropic-version")
    require(version in ("2023-06-01", "2026-10-21"), "anthropic-version must name a version")
    validation.only(body, f"{_FIELDS} temperature top_p top_k" if version == "2023-06-01" else _FIELDS)
    require("max_tokens" in body, "max_tokens is required")
    budget = body.get("thinking", {}).get("budget_tokens")
    require(budget is None or 1024 <= budget < body["max_tokens"], "budget_tokens must be from 1024 to below the cap")
    system = "".join(block["text"] for block in _blocks(body.get("system", [])))
    turns: list[dict[str, Any]] = [{"role": "system", "content": system}] if system else []
    ids: set[str] = set()
    for number, message in enumerate(body["messages"]):
        turn: dict[str, Any] = {"role": message["role"], "content": ""}
        blocks = _blocks(message["content"])
        require(blocks, f"messages.{number}: content must not be empty")
        require(not number or body["messages"][number - 1]["role"] != turn["role"], "roles must alternate")
        for block in blocks:
            if block["type"] == "tool_result":
                require(not turn["content"], f"messages.{number}: results must come before text")
                turns.append({"role": "tool", "tool_call_id": block["tool_use_id"], "content": block["content"]})
            elif block["type"] == "tool_use":
                require(re.fullmatch(r"[\w-]+", block["id"], re.A) and block["id"] not in ids, "a bad or repeated id")
                ids.add(block["id"])
                validation.add_call(turn, block["id"], block["name"], encode(block["input"]).decode())
            elif block["type"] == "thinking":
                turn["reasoning_content"] = block["thinking"]
                bound = block["signature"] == _signature(body, number, block["thinking"])
                require(bound, "Invalid `signature` in `thinking` block. It is bound to a different conversation")
            elif block["type"] != "image":
                require(block["text"].strip(), f"messages.{number}: text must not be blank")
                turn["content"] += block["text"]
        for source in (block["source"] for block in blocks if block["type"] == "image"):
            validation.add_image(turn, f"data:{source['media_type']};{source['type']},{source['data']}")
        if any(block["type"] != "tool_result" for block in blocks):
            turns.append(turn)

    plain = {name: value for name, value in body.items() if name not in ("system", "cache_control")}
    if "tools" in body:
        plain["tools"] = [
            {"type": "function", "function": t | {"parameters": t["input_schema"]}} for t in body["tools"]
        ]
    if shape := plain.pop("output_config", {}).get("format"):
        validation.check_closed(shape["schema"], require_all=False)
        plain["response_format"] = {"type": shape["type"], "json_schema": shape | {"name": "answer"}}
    return validation.read(plain | {"messages": turns})


def _blocks(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _signature(body: dict[str, Any], number: int, thought: str) -> str:
    """Return a signature for reasoning. It is valid only with the same model, instructions, tools and messages."""
    system = [block["text"] for block in _blocks(body.get("system", []))]
    return digest(encode((body["model"], system, body.get("tools"), body["messages"][:number], thought)))


def error_body(fault: Fault) -> Any:
    return {"type": "error", "error": {"type": fault.code or "api_error", "message": fault.message}}


def response_body(body: dict[str, Any], reply: Reply) -> dict[str, Any]:
    blocks: list[dict[str, Any]] = []
    if thought := (reply.extra or {}).get("reasoning_content"):
        signature = _signature(body, len(body["messages"]), thought)
        blocks.append({"type": "thinking", "thinking": thought, "signature": signature})
    blocks += [{"type": "text", "text": reply.text}] if reply.text else []
    for made in reply.calls:
        arguments = decode(made.arguments) if is_object(made.arguments) else {}
        blocks.append({"type": "tool_use", "id": made.id, "name": made.name, "input": arguments})
    usage = reply.usage or Usage()
    return {
        "id": "msg_mock",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": blocks,
        "stop_reason": unusual_finish_reason(reply)
        or ("max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn"),
        "usage": {
            "input_tokens": usage.input_tokens - usage.cached_tokens,
            "cache_read_input_tokens": usage.cached_tokens,
            "output_tokens": usage.output_tokens,
        },
    }


def stream(body: dict[str, Any], reply: Reply) -> Iterator[Any]:
    message, calls = response_body(body, reply), iter(reply.calls)
    start: dict[str, Any] = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | start}
    for index, block in enumerate(message["content"]):
        blank: dict[str, Any] = {"text": "", "thinking": "", "signature": "", "input": {}}
        opening = {name: blank.get(name, value) for name, value in block.items()}
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        change, called = {"type": "content_block_delta", "index": index}, block["type"] == "tool_use"
        kind, field = ("input_json", "partial_json") if called else (block["type"], block["type"])
        for piece in tokens(next(calls).arguments if called else block[field]):
            yield from (None, change | {"delta": {"type": f"{kind}_delta", field: piece}})
        if "signature" in block:
            yield change | {"delta": {"type": "signature_delta", "signature": block["signature"]}}
        yield {"type": "content_block_stop", "index": index}
    used = {"output_tokens": message["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": used}
    yield {"type": "message_stop"}
