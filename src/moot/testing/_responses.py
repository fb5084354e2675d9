"""The mock service's implementation of OpenAI's Responses API."""

import time
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from moot.core._data import digest, encode
from moot.core._usage import Usage
from moot.core.requests import Reply, Request
from moot.testing import _chat as chat, _validation as validation
from moot.testing._script import Fault, tokens, unusual_finish_reason
from moot.testing._validation import require

_FIELDS = """model input instructions tools tool_choice parallel_tool_calls text max_output_tokens stream store include
    reasoning temperature top_p metadata service_tier prompt_cache_key prompt_cache_options truncation"""


def read(body: Any, headers: Mapping[str, str]) -> Request:
    validation.only(body, _FIELDS)
    require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens must be at least 16")
    turns = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    items: Any = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    for item, following in zip(items, [*items[1:], {"role": "user"}], strict=True):
        kind = item.get("type", "message")
        if kind == "function_call_output":
            turns.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
            continue
        role = item.get("role", "assistant")
        if role != "assistant" or not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": ""})
        if kind == "reasoning":
            thought = turns[-1]["reasoning_content"] = "".join(part["text"] for part in item["summary"])
            require(item.get("encrypted_content") == _encrypt_reasoning(body, thought), "invalid_encrypted_content")
            require(following.get("role") != "user", "a reasoning item needs the item that followed it")
        elif kind == "function_call":
            require(len(item["call_id"]) <= 64, "a call_id has at most 64 characters")
            validation.add_call(turns[-1], item["call_id"], item["name"], item["arguments"])
        elif isinstance(item["content"], str):
            turns[-1]["content"] += item["content"]
        else:
            turns[-1]["content"] += "".join(part["text"] for part in item["content"] if part["type"] != "input_image")
            for part in item["content"]:
                if part["type"] == "input_image":
                    validation.add_image(turns[-1], part["image_url"])

    plain = {name: value for name, value in body.items() if name not in ("input", "instructions", "store", "include")}
    plain |= {"messages": turns, "max_tokens": plain.pop("max_output_tokens", None)}
    if "tools" in body:
        plain["tools"] = [{"type": tool["type"], "function": tool} for tool in body["tools"]]
    if shape := plain.pop("text", {}).get("format"):
        plain["response_format"] = {"type": shape["type"], "json_schema": shape if "schema" in shape else None}
        if shape.get("strict"):
            validation.check_closed(shape["schema"], require_all=True)
    return validation.read(plain)


def _encrypt_reasoning(body: dict[str, Any], thought: str) -> str:
    return digest(encode((body["model"], thought)))


def error_body(fault: Fault) -> Any:
    if fault.how != "error":
        return chat.error_body(fault)
    return {"type": "error", "code": fault.code, "message": fault.message, "sequence_number": 0}


def response_body(body: dict[str, Any], reply: Reply) -> dict[str, Any]:
    items: list[dict[str, Any]] = []
    if thought := (reply.extra or {}).get("reasoning_content"):
        summary = [{"type": "summary_text", "text": thought}]
        items.append({"type": "reasoning", "summary": summary, "encrypted_content": _encrypt_reasoning(body, thought)})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        items.append({"type": "message", "role": "assistant", "content": content})
    items += [{"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments} for c in reply.calls]
    reason = unusual_finish_reason(reply) or ("max_output_tokens" if reply.cut_off else "")
    usage, status = reply.usage or Usage(), "incomplete" if reason else "completed"
    return {
        "id": "resp_mock",
        "object": "response",
        "created_at": int(time.time()),
        "model": body["model"],
        "status": status,
        "incomplete_details": {"reason": reason} if reason else None,
        "output": [item | {"id": f"item_{number}", "status": status} for number, item in enumerate(items)],
        "tools": body.get("tools", []),
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "usage": {
            "input_tokens": usage.input_tokens,
            "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": len(tokens(thought or ""))},
            "total_tokens": usage.tokens,
        },
    }


def stream(body: dict[str, Any], reply: Reply) -> Iterator[Any]:
    response, numbers = response_body(body, reply), count()

    def event(kind: str, **fields: Any) -> dict[str, Any]:
        return {"type": f"response.{kind}", "sequence_number": next(numbers), **fields}

    yield event("created", response=response | {"status": "in_progress", "output": [], "usage": None})
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        blank: dict[str, Any] = {"content": [], "summary": [], "arguments": "", "encrypted_content": None}
        yield event("output_item.added", output_index=index, item={k: blank.get(k, v) for k, v in item.items()})
        if item["type"] == "message":
            kind, text, at = "output_text", reply.text, at | {"content_index": 0, "logprobs": []}
            yield event("content_part.added", **at, part=item["content"][0] | {"text": ""})
        elif item["type"] == "reasoning":
            kind, text, at = "reasoning_summary_text", item["summary"][0]["text"], at | {"summary_index": 0}
        else:
            kind, text = "function_call_arguments", item["arguments"]
        for piece in tokens(text):
            yield from (None, event(f"{kind}.delta", **at, delta=piece))
        yield event("output_item.done", output_index=index, item=item)
    yield event(response["status"], response=response)
