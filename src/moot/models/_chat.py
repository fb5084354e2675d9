"""The Chat Completions dialect."""

from typing import Any

import msgspec

from moot.core._data import as_text, encode, is_object
from moot.core._errors import ModelError
from moot.core._usage import Usage
from moot.core.requests import Reply, Request, Setup, Turn, plain_message
from moot.models._dialect import Dialect, Frame
from moot.models._providers import CALL_EXTRAS
from moot.models._reader import Call, Reader, Rejected

#: Gemini takes this in place of a signature, on a call that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
#: A service may count a few tokens more than its cap.
_SLACK = 16
#: The kinds of content that are the answer. Others hold reasoning.
_SPOKEN = ("text", "output_text")


class _Function(msgspec.Struct, gc=False):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallDelta(msgspec.Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None


class _Part(msgspec.Struct, gc=False):
    type: str = "text"
    text: str = ""


class _Delta(msgspec.Struct, gc=False):
    content: str | list[_Part] | None = None
    tool_calls: list[_CallDelta] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Any] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct, gc=False):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None
    error: Any = None


class _Writes(msgspec.Struct, gc=False):
    ephemeral_1h_input_tokens: int | None = None


class _Details(msgspec.Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    #: LiteLLM says here how many of the written tokens are kept for an hour.
    cache_creation_token_details: _Writes | None = None


class _Usage(msgspec.Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    prompt_cache_hit_tokens: int | None = None

    def counted(self) -> Usage | None:
        if not self.prompt_tokens or self.completion_tokens is None:
            return None
        details = self.prompt_tokens_details
        cached = self.prompt_cache_hit_tokens or (details and details.cached_tokens) or 0
        # Some services count reasoning only in the total.
        output = max(self.completion_tokens, (self.total_tokens or 0) - self.prompt_tokens)
        return Usage(
            input_tokens=self.prompt_tokens, output_tokens=output, cached_tokens=min(cached, self.prompt_tokens)
        )


class _Outcome(msgspec.Struct, gc=False):
    status_code: int | None = None


class _Chunk(msgspec.Struct, gc=False):
    """An event of a stream, or a whole reply."""

    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None
    #: The message of an error that is not wrapped in an `error` field.
    message: Any = None
    #: MiniMax reports an error here, with a code other than 0.
    base_resp: _Outcome | None = None


_decode_chunk = msgspec.json.Decoder(_Chunk).decode


def _precedes(call: Call, id: str, name: str, arguments: str) -> bool:
    """Whether a piece with these values starts a new call after `call`.

    The index cannot show this, because some services give every call the same index, or none.
    """
    if not (name and call.name and (id or arguments)):
        return False
    if name != call.name:
        return True
    so_far = call.joined()
    if so_far == "{}" and id in ("", call.id):  # a placeholder for the arguments that follow
        return False
    return bool(arguments or id != call.id) and is_object(so_far)


class ChatReader(Reader):
    def events(self, events: list[bytes]) -> None:
        for data in events:
            if self.overran:
                return
            if data.startswith(b"[DONE]"):
                self.ended = True
                # A gateway sends [DONE] even if its upstream broke off, so a stream also needs a finish reason.
                self.finished = self.finished or not self._streamed
                return
            try:
                chunk = _decode_chunk(data)
            except (ValueError, RecursionError) as error:
                raise ModelError(f"sent a reply that cannot be read ({error})", "retry") from None
            failed = chunk.error or (chunk.base_resp and chunk.base_resp.status_code)
            if failed or (chunk.message and not chunk.choices):
                raise Rejected(data)
            if chunk.usage is not None:
                self._usage = chunk.usage.counted() or self._usage
                if details := chunk.usage.prompt_tokens_details:
                    self.written = details.cache_write_tokens or details.cache_creation_input_tokens or 0
                    if writes := details.cache_creation_token_details:
                        self.written_for_hour = min(self.written, writes.ephemeral_1h_input_tokens or 0)
            if not chunk.choices:
                continue
            choice = chunk.choices[0]
            if choice.error:
                raise Rejected(encode(choice.error))
            if (delta := choice.delta or choice.message) is not None:
                self._take(delta, whole=choice.delta is None)
            if choice.finish_reason and choice.finish_reason != "null":  # some services send null as a string
                self.progress += not self.finished
                self._finish, self.finished = choice.finish_reason, True
            if self._size > self._next_check:
                self._check_cap()

    def _take(self, delta: _Delta, *, whole: bool) -> None:
        self._began = True
        if content := delta.content:
            text = content if isinstance(content, str) else "".join(p.text for p in content if p.type in _SPOKEN)
            self._text.append(self._count_output(text))
            self._on_text(text)
        if delta.reasoning_content is not None:
            self._fields["reasoning_content"].append(self._count_output(delta.reasoning_content))
        if delta.reasoning:
            self._fields["reasoning"].append(self._count_output(delta.reasoning))
        if delta.reasoning_details:
            self._fields["reasoning_details"] += delta.reasoning_details
            self._count_output(_detail_text(delta.reasoning_details, ("text", "summary", "data", "signature")))
        if delta.refusal:
            self._fields["refusal"].append(self._count_output(delta.refusal))
        for piece in delta.tool_calls or ():
            function = piece.function or _Function()
            id, name, given = piece.id or "", function.name or "", function.arguments
            arguments = encode(given).decode() if isinstance(given, dict) else given or ""
            call = self._open.get(piece.index)
            if whole or call is None or _precedes(call, id, name, arguments):
                call = self._open[piece.index] = Call()
                self._calls.append(call)
            if not call.name:
                self._count_output(name)
            call.id, call.name, call.extra = call.id or id, call.name or name, call.extra or piece.extra_content
            call.arguments.append(self._count_output(arguments))

    def _hidden_output(self) -> str:
        # A service may send the same reasoning in several fields.
        details = _detail_text(self._fields.get("reasoning_details", []), ("text", "summary"))
        others = ("".join(parts) for name, parts in self._fields.items() if name != "reasoning_details")
        return max([details, *others], key=len)

    def _extra(self) -> dict[str, Any]:
        return {
            name: _rejoined(parts) if name == "reasoning_details" else "".join(parts)
            for name, parts in self._fields.items()
        }


def _detail_text(details: list[Any], fields: tuple[str, ...]) -> str:
    return "".join(as_text(each.get(field) or "") for each in details if isinstance(each, dict) for field in fields)


def _rejoined(details: list[Any]) -> list[Any]:
    """Join the pieces of each reasoning block. OpenRouter streams pieces, but signs only the whole block."""
    whole: list[Any] = []
    for piece in details:
        pair = (whole[-1], piece) if whole else ()
        texts = pair and all(isinstance(each, dict) and each.get("type") == "reasoning.text" for each in pair)
        if texts and whole[-1].get("index") == piece.get("index") and not whole[-1].get("signature"):
            whole[-1] = whole[-1] | piece | {"text": "".join(as_text(each.get("text")) for each in pair)}
        else:
            whole.append(piece)
    return whole


class Chat(Dialect):
    path = "/chat/completions"
    reads = ChatReader
    cap_field = "max_tokens"
    format_field = "response_format"
    sealed = False

    def _fields(self, frame: Frame, schema: dict[str, Any] | None) -> dict[str, Any]:
        provider, params = self._provider, frame.params
        for name in ("thinking_budget", "reasoning_effort"):
            if (value := params.pop(name, None)) is not None:
                frame.caps[name] = value
        fields: dict[str, Any] = {"stream_options": {"include_usage": True}} if self._stream else {}
        if frame.setup.tools:
            fields["tools"] = [self._function(msgspec.structs.asdict(tool)) for tool in frame.setup.tools]
            fields["parallel_tool_calls"] = provider.serial_tools or None
            if isinstance(choice := params.get("tool_choice"), dict) and "function" in choice:
                params["tool_choice"] = self._function(choice["function"])
        if schema is not None:
            shape = {"json_schema": {"name": "answer", "schema": schema}} if provider.json_mode == "json_schema" else {}
            fields["response_format"] = {"type": provider.json_mode} | shape
        return fields

    def _caps(self, frame: Frame, limit: int | None) -> dict[str, Any]:
        caps, field = dict(frame.caps), self._cap_field(frame.params)
        own = caps.pop("max_tokens", None)
        if not limit:
            return caps | {field: own} if own else caps
        ceiling, thinking = self._limits.ceiling, caps.get("thinking_budget")
        apart = self.caps_only_the_answer(frame.params | caps)
        if apart and (thinking or "reasoning_effort" not in caps):
            # The two caps add up, so they must share the limit.
            wanted = min(thinking if thinking and thinking < limit else limit // 2, ceiling("thinking_budget"))
            answer = max(1, min(own or limit, ceiling(field), limit - wanted))
            thinking = min(thinking or limit, ceiling("thinking_budget"), max(1, limit - answer))
            return caps | {field: answer, "thinking_budget": thinking}
        cap = min(limit, own if own and apart else limit, ceiling(field))
        # The cap includes reasoning, so it must be above the reasoning budget. Lowering that budget changes only a
        # reply that would not fit anyway.
        if (thinking or self._limits.efforts.get(str(caps.get("reasoning_effort")), 0)) >= cap:
            caps.pop("reasoning_effort", None)
            caps["thinking_budget"] = max(1, cap - 1)
        return caps | {field: cap}

    def caps_only_the_answer(self, params: dict[str, Any]) -> bool:
        provider = self._provider
        thinks = params.get("enable_thinking", provider.thinks_by_default or "thinking_budget" in params)
        return bool(provider.thinking_budget and thinks and self._cap_field(params) == "max_tokens")

    def _cap_field(self, params: dict[str, Any]) -> str:
        if "max_completion_tokens" in self._refused:
            return "max_tokens"
        newer = "max_completion_tokens" in params or "max_tokens" in self._refused
        return "max_completion_tokens" if newer else self._provider.cap_field

    def observe(self, request: Request, reply: Reply) -> None:
        super().observe(request, reply)
        cap, usage = request.max_tokens, reply.usage
        if cap and usage and usage.output_tokens > cap + _SLACK and self._provider.thinking_budget:
            self._refused.add("max_completion_tokens")  # this model ignores it

    def _opening(self, setup: Setup) -> bytes:
        system = encode({"role": "system", "content": setup.instructions}) + b"," if setup.instructions else b""
        return b',"messages":[' + system

    def _function(self, function: dict[str, Any]) -> dict[str, Any]:
        return {"type": "function", "function": function | {"name": self._tool_name(function.get("name", ""))}}

    def _turn(self, turn: Turn, kept: dict[str, Any]) -> bytes:
        message = plain_message(turn)
        if turn.role == "assistant":
            provider = self._provider
            if kept:
                message |= {name: kept[name] for name in provider.takes_back if name in kept}
            signatures = message.pop(CALL_EXTRAS, {})
            if provider.needs_reasoning:
                message.setdefault("reasoning_content", "")
            if provider.needs_signature and turn.calls and not signatures:
                signatures = {turn.calls[0].id: _UNSIGNED}
            for call, sent in zip(turn.calls, message.get("tool_calls", ()), strict=True):
                sent["function"]["name"], sent["function"]["arguments"] = self._legal(call)
                if signature := signatures.get(call.id):
                    sent["extra_content"] = signature
        return b"," + encode(message) if turn.before else encode(message)
