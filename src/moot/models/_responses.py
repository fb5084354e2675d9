"""OpenAI's Responses dialect. The service stores nothing: reasoning comes encrypted, and goes back with its turn."""

from typing import Any

from moot.core._data import as_text, encode
from moot.core._usage import Usage
from moot.core.requests import Setup, ToolCall, Turn
from moot.models._dialect import Dialect, Frame, call_id, in_order
from moot.models._reader import Call, Reader, Rejected, count, typed
from moot.models._schemas import closed


class ResponsesReader(Reader):
    #: True if the text of the current item has already arrived as deltas.
    _heard = False

    def _event(self, event: dict[str, Any]) -> None:
        kind = event.get("type", "")
        self._began = self._began or kind.startswith("response.")
        if kind == "response.output_text.delta":
            self._heard = True
            self._say(event["delta"])
        elif kind.endswith(".delta"):
            field = "arguments" if "function_call" in kind else "unseen"
            self._fields[field].append(self._count_output(as_text(event["delta"])))
        elif kind == "response.output_item.added":
            self.progress += 1
        elif kind == "response.output_item.done":
            self.progress += 1
            self._fields.pop("arguments", None)  # the item holds them whole
            self._item(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._end(event["response"])
        elif "output" in event:
            self._end(event)

    def _item(self, item: dict[str, Any]) -> None:
        if item["type"] == "function_call":
            id, name, arguments = (typed(item[field], str) for field in ("call_id", "name", "arguments"))
            self._calls.append(Call(id, name, [arguments]))
            self._layout.append(None)
        elif item["type"] == "message":
            text = "".join(part.get("text", "") for part in item["content"])
            self._layout.append([len(text) if self._heard else self._say(text), item.get("phase")])
            self._heard = False
            if refusal := "".join(part.get("refusal", "") for part in item["content"]):
                self._fields["refusal"].append(refusal)
        # A reasoning item with no content, plain or encrypted, only refers to something that the service did not store.
        elif item["type"] == "reasoning" and (item.get("encrypted_content") or item.get("content")):
            self._layout.append({name: value for name, value in item.items() if name != "status" and value is not None})

    def _end(self, response: dict[str, Any]) -> None:
        if response.get("error"):
            raise Rejected(encode(response["error"]))
        self._began = self.finished = self.ended = True
        if not self._layout:
            for item in response["output"]:
                self._item(item)
        usage = response.get("usage")
        if used := count(usage, "input_tokens"):
            details = response["usage"].get("input_tokens_details")
            cached = min(used, count(details, "cached_tokens"))
            self._usage = Usage(0, used, count(usage, "output_tokens"), cached)
            self.written = min(used - cached, count(details, "cache_write_tokens"))
        if response.get("status", "completed") != "completed":
            reason = (response.get("incomplete_details") or {}).get("reason")
            self._finish = (
                reason if reason == "max_output_tokens" else f"{response['status']}, {reason or 'unexplained'}"
            )
        # llama.cpp has no `incomplete_details`, and reports a reply as complete even when it reaches the cap.
        elif "incomplete_details" not in response and self._cap and count(usage, "output_tokens") >= self._cap:
            self._finish = "length"


class Responses(Dialect):
    path = "/responses"
    reads = ResponsesReader
    cap_field = "max_output_tokens"
    format_field = "text"

    def _fields(self, frame: Frame, schema: dict[str, Any] | None) -> dict[str, Any]:
        # `strict` is turned off, because by default it would make every optional argument required.
        tools = [
            {"type": "function", "name": self._tool_name(tool.name), "strict": False}
            | {"description": tool.description, "parameters": tool.parameters}
            for tool in frame.setup.tools
        ]
        fields: dict[str, Any] = {
            "instructions": frame.setup.instructions or None,
            "tools": tools or None,
            "store": False,
        }
        if self._send_reasoning:
            fields["include"] = ["reasoning.encrypted_content"]
        if schema is not None:
            strict = closed(schema, require_all=True)
            shape = {"type": "json_schema", "name": "answer", "schema": strict or schema, "strict": bool(strict)}
            fields["text"] = {"format": shape}
        return fields

    def _opening(self, setup: Setup) -> bytes:
        return b',"input":['

    def _turn(self, turn: Turn, kept: dict[str, Any]) -> bytes:
        items: list[dict[str, Any]] = []
        if turn.role == "tool":
            items = [{"type": "function_call_output", "call_id": call_id(turn, turn.call_id), "output": turn.text}]
        elif turn.role == "user":
            images = [{"type": "input_image", "image_url": url, "detail": "auto"} for url in turn.images]
            text = turn.text
            items = [{"role": "user", "content": [{"type": "input_text", "text": text}, *images] if images else text}]
        else:
            items = [self._item(turn, item) for item in in_order(turn, kept)]
            # The service refuses a reasoning item without the item that followed it.
            while items and items[-1]["type"] == "reasoning":
                items.pop()
        return (b"," if turn.before and items else b"") + encode(items)[1:-1]

    def _item(self, turn: Turn, item: dict[str, Any] | ToolCall | tuple[str, str | None]) -> dict[str, Any]:
        if isinstance(item, ToolCall):
            name, arguments = self._legal(item)
            return {"type": "function_call", "call_id": call_id(turn, item.id), "name": name, "arguments": arguments}
        if isinstance(item, tuple):
            text, phase = item
            return {"type": "message", "role": "assistant", "content": text} | ({"phase": phase} if phase else {})
        return item
