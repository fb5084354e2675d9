"""The mock service's implementation of the Chat Completions API."""

import time
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from moot.core._data import decode
from moot.core._usage import Usage
from moot.core.requests import Reply, Request, Turn, plain_message
from moot.testing import _validation as validation
from moot.testing._script import Fault, WireReply, tokens, unusual_finish_reason


def read(body: Any, headers: Mapping[str, str]) -> Request:
    return validation.read(body)


def error_body(fault: Fault) -> Any:
    return decode(fault.body)


def response_body(body: dict[str, Any], reply: Reply) -> dict[str, Any]:
    message = plain_message(Turn(None, "assistant", reply.text, reply.calls)) | (reply.extra or {})
    choice = {"index": 0, "message": message, "finish_reason": _finish(reply)}
    return _head(body, "chat.completion") | {"choices": [choice], "usage": _usage(reply)}


def stream(body: dict[str, Any], reply: Reply) -> Iterator[Any]:
    head = _head(body, "chat.completion.chunk")

    def chunk(delta: dict[str, Any], finish: str | None = None) -> dict[str, Any]:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk({"role": "assistant", "content": ""})
    for delta in _deltas(reply):
        yield from (None, chunk(delta))
    yield chunk({}, _finish(reply))
    if (body.get("stream_options") or {}).get("include_usage"):
        yield head | {"choices": [], "usage": _usage(reply)}
    yield b"data: [DONE]\n\n"


def _head(body: dict[str, Any], kind: str) -> dict[str, Any]:
    return {"id": f"chatcmpl-{time.time_ns()}", "object": kind, "created": int(time.time()), "model": body["model"]}


def _deltas(reply: Reply) -> Iterator[dict[str, Any]]:
    for name, value in (reply.extra or {}).items():
        yield from ({name: piece} for piece in (tokens(value) if isinstance(value, str) else [value]))
    yield from ({"content": piece} for piece in tokens(reply.text))
    for index, made in enumerate(reply.calls):
        function = {"name": made.name, "arguments": ""}
        yield {"tool_calls": [{"index": index, "id": made.id, "type": "function", "function": function}]}
        pieces = tokens(made.arguments)
        for piece in accumulate(pieces) if isinstance(reply, WireReply) and reply.cumulative else pieces:
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def _finish(reply: Reply) -> str:
    return unusual_finish_reason(reply) or ("length" if reply.cut_off else "tool_calls" if reply.calls else "stop")


def _usage(reply: Reply) -> dict[str, Any]:
    usage = reply.usage or Usage()
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }
