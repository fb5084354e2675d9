"""Anthropic's Messages dialect."""

from typing import Any

import msgspec

from moot.core._data import encode
from moot.core._usage import Usage
from moot.core.requests import Request, ToolCall, Turn
from moot.models._dialect import Dialect, Frame, call_id, in_order
from moot.models._reader import Call, Reader, count, typed
from moot.models._schemas import closed

#: The service requires `max_tokens`. This default is lowered if a model's own limit is less.
DEFAULT_CAP = 32_000
_LEAST_THINKING = 1024


class MessagesReader(Reader):
    _counts: dict[str, Any]

    def _event(self, event: dict[str, Any]) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            self._delta(event["index"], event["delta"])
        elif kind == "content_block_start":
            self._block(event["index"], event["content_block"])
        elif kind in ("message", "message_start"):
            message = event.get("message", event)
            self._began, self._counts = True, {}
            for index, block in enumerate(message["content"]):
                self._block(index, block)
            self._note(message.get("stop_reason"), message.get("usage"))
        elif kind == "message_delta":
            self._note(event["delta"].get("stop_reason"), event.get("usage"))
        elif kind == "message_stop":
            self.ended = True

    def _block(self, index: int, block: dict[str, Any]) -> None:
        part: Any = block
        if block["type"] == "text":
            part = [self._say(block["text"]), None]
        elif block["type"] == "tool_use":
            arguments = [encode(block["input"]).decode()] if block.get("input") else []
            part = Call(typed(block["id"], str), typed(block["name"], str), arguments)
            self._calls.append(part)
        self.progress += index not in self._open and block["type"] != "text"
        self._open[index] = part
        self._layout.append(None if isinstance(part, Call) else part)

    def _delta(self, index: int, delta: dict[str, Any]) -> None:
        part = self._open[index]
        if delta["type"] == "text_delta":
            part[0] += self._say(delta["text"])
        elif delta["type"] == "input_json_delta":
            part.arguments.append(self._count_output(typed(delta["partial_json"], str)))
        elif (field := delta["type"].removesuffix("_delta")) in ("thinking", "signature"):
            typed(typed(part, dict).setdefault(field, ""), str)
            self._fields[index, field].append(self._count_output(typed(delta[field], str)))

    def _hidden_output(self) -> str:
        return "".join(piece for (_, field), pieces in self._fields.items() if field == "thinking" for piece in pieces)

    def _note(self, stop: str | None, usage: dict[str, Any] | None) -> None:
        if stop:
            self.progress += not self.finished
            self._finish, self.finished = typed(stop, str), True
        counts = self._counts = self._counts | {name: value for name, value in (usage or {}).items() if value}
        cached, self.written = count(counts, "cache_read_input_tokens"), count(counts, "cache_creation_input_tokens")
        self.written_for_hour = min(self.written, count(counts.get("cache_creation"), "ephemeral_1h_input_tokens"))
        # The service's `input_tokens` leaves out the tokens read from or written to the cache.
        if used := count(counts, "input_tokens") + cached + self.written:
            self._usage = Usage(0, used, count(counts, "output_tokens"), cached)

    def _extra(self) -> dict[str, Any]:
        for (index, field), pieces in self._fields.items():
            self._open[index][field] += "".join(pieces)
        return super()._extra()


class Messages(Dialect):
    path = "/messages"
    reads = MessagesReader
    cap_field = "max_tokens"
    format_field = "output_config"
    closing = b"]}]"

    def headers(self, request: Request, key: str) -> dict[str, str]:
        given = self._params | (request.setup.params or {})
        # The later version has no sampling parameters.
        sampled = any(given.get(name) is not None for name in ("temperature", "top_p", "top_k"))
        version = {"anthropic-version": "2023-06-01" if sampled else "2026-10-21"}
        # Compatible servers read one header or the other.
        return super().headers(request, key) | version | ({"x-api-key": key} if key else {})

    def _fields(self, frame: Frame, schema: dict[str, Any] | None) -> dict[str, Any]:
        setup, params = frame.setup, frame.params
        if stop := params.pop("stop", None):
            params["stop_sequences"] = [stop] if isinstance(stop, str) else stop
        if isinstance(params.get("thinking"), dict):
            frame.caps["thinking"] = params.pop("thinking")
        budget = frame.caps.get("thinking", {}).get("budget_tokens", 0)
        frame.caps.setdefault("max_tokens", DEFAULT_CAP + budget)
        # The marker here lets calls with different tasks share the tools and the instructions.
        marker = {"cache_control": frame.marker} if frame.marker else {}
        system = {"type": "text", "text": setup.instructions, **marker}
        tools = [
            {"name": self._tool_name(tool.name), "description": tool.description, "input_schema": tool.parameters}
            for tool in setup.tools
        ]
        shape = schema and closed(schema, require_all=False)
        return {
            "system": [system] if setup.instructions.strip() else None,
            "tools": tools or None,
            "output_config": {"format": {"type": "json_schema", "schema": shape}} if shape else None,
        }

    def _caps(self, frame: Frame, limit: int | None) -> dict[str, Any]:
        caps = dict(frame.caps)
        cap = caps["max_tokens"] = min(
            caps["max_tokens"], limit or caps["max_tokens"], self._limits.ceiling("max_tokens")
        )
        # The cap includes reasoning, so it must be above the reasoning budget. Lowering that budget changes only a
        # reply that would not fit anyway.
        if limit and caps.get("thinking", {}).get("budget_tokens", 0) >= cap:
            fits = cap > _LEAST_THINKING
            caps["thinking"] = caps["thinking"] | {"budget_tokens": cap - 1} if fits else {"type": "disabled"}
        return caps

    def _turn(self, turn: Turn, kept: dict[str, Any]) -> bytes:
        blocks: list[dict[str, Any]]
        if turn.role == "tool":
            blocks = [{"type": "tool_result", "tool_use_id": call_id(turn, turn.call_id), "content": turn.text}]
        else:
            blocks = [*map(_image, turn.images), *(self._block(turn, item) for item in in_order(turn, kept))]
        content = encode(blocks or [{"type": "text", "text": "…"}])[1:-1]  # blank text is refused
        # All of a turn's tool results, and the user's next words, go in one message.
        if turn.before and (turn.before.role == "assistant") == (turn.role == "assistant"):
            return b"," + content
        role = b"assistant" if turn.role == "assistant" else b"user"
        return b'%b{"role":"%b","content":[%b' % (b"]}," if turn.before else b"", role, content)

    def _block(self, turn: Turn, item: dict[str, Any] | ToolCall | tuple[str, str | None]) -> dict[str, Any]:
        if isinstance(item, ToolCall):
            name, arguments = self._legal(item)
            return {"type": "tool_use", "id": call_id(turn, item.id), "name": name, "input": msgspec.Raw(arguments)}
        return {"type": "text", "text": item[0]} if isinstance(item, tuple) else item


def _image(url: str) -> dict[str, Any]:
    kind, _, data = url.removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}
