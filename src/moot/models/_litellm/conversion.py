"""Where LiteLLM's form of Chat Completions differs from the dialect's: signed reasoning, and cache writes."""

from typing import Any

#: LiteLLM appends Gemini's signature to a call's id after this.
_SIGNATURE_MARK = "__thought__"


def to_arguments(body: dict[str, Any]) -> dict[str, Any]:
    """A request of the Chat dialect, changed in place into the arguments of `litellm.acompletion`."""
    for message in body["messages"]:
        if details := message.pop("reasoning_details", None):
            message["thinking_blocks"] = [block for block in map(_to_block, details) if block]
        if message.get("tool_calls") and not message.get("content"):
            message["content"] = None  # or LiteLLM sends Gemini an empty text before the calls
        for call in message.get("tool_calls", ()):
            if signed := call.pop("extra_content", {}).get("google"):
                call["provider_specific_fields"] = signed
    return body


def from_chunk(chunk: dict[str, Any], hidden_reasons: list[str], is_finished: bool = True) -> dict[str, Any]:
    """A chunk or a whole reply of LiteLLM's, as the Chat reader takes it."""
    choices = chunk.get("choices") or []
    for choice in choices:
        if not is_finished:
            choice["finish_reason"] = None
        elif hidden_reasons and choice.get("finish_reason"):
            choice["finish_reason"] = hidden_reasons[0]
        message = choice.get("delta") or choice.get("message") or {}
        if blocks := message.get("thinking_blocks"):
            message["reasoning_details"] = [*map(_from_block, blocks)]
        for call in message.get("tool_calls") or ():
            call["id"], _, signature = (call.get("id") or "").partition(_SIGNATURE_MARK)
            if signature := (call.get("provider_specific_fields") or {}).get("thought_signature") or signature:
                call["extra_content"] = {"google": {"thought_signature": signature}}
    usage = chunk.get("usage")
    if usage and (written := usage.get("cache_creation_input_tokens")):
        usage["prompt_tokens_details"] = (usage.get("prompt_tokens_details") or {}) | {"cache_write_tokens": written}
    return {"choices": choices, "usage": usage}


def _from_block(block: dict[str, Any]) -> dict[str, Any]:
    if block.get("type") == "redacted_thinking":
        return {"type": "reasoning.encrypted", "data": block.get("data")}
    return {"type": "reasoning.text", "text": block.get("thinking") or "", "signature": block.get("signature") or ""}


def _to_block(detail: dict[str, Any]) -> dict[str, Any] | None:
    if detail.get("type") == "reasoning.encrypted":
        return {"type": "redacted_thinking", "data": detail.get("data")}
    if signature := detail.get("signature"):
        return {"type": "thinking", "thinking": detail.get("text") or "", "signature": signature}
    return None
