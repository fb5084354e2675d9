"""A run's events as OpenTelemetry spans, following the GenAI conventions.

This module is imported only after the user's program has imported OpenTelemetry.
"""

import os
import time
from typing import Any, cast

from opentelemetry import context, trace

from moot.core._data import as_text, encode
from moot.core._events import Event
from moot.core.requests import Turn
from moot.journal._entries import NONE, End
from moot.models._providers import PROVIDERS
from moot.runtime._control import Subscriber
from moot.runtime._execution import Execution

OPERATIONS = {"agent": "invoke_agent", "team": "invoke_workflow", "model": "chat", "tool": "execute_tool"}
#: OpenInference's names for the kinds of step, by which Phoenix sorts spans. A team is a CHAIN.
SPAN_KINDS = {"agent": "AGENT", "model": "LLM", "tool": "TOOL"}
CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
PROVIDER_NAMES = {"gemini": "gcp.gemini", "vertex_ai": "gcp.vertex_ai", "bedrock": "aws.bedrock"}
TOKENS = {"input_tokens": "input_tokens", "output_tokens": "output_tokens", "cached_tokens": "cache_read.input_tokens"}


def configured() -> bool:
    """Whether the program has set a tracer provider."""
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


class Spans(Subscriber):
    """Opens and ends the spans of one execution. It gets only new events, so no call is reported twice."""

    def __init__(self, execution: Execution) -> None:
        super().__init__(NONE)
        self.execution, self.log = execution, execution.log
        self.tracer, self.caller, self.begun = trace.get_tracer("moot"), context.get_current(), time.time_ns()
        self.content = os.environ.get(CONTENT, "").lower() in ("true", "span_only", "span_and_event")
        self.open: dict[int, trace.Span] = {}
        self.tokens: dict[int, Any] = {}
        self._span(self.log.root)

    def push(self, event: Event) -> None:
        if event.kind == "text":
            return
        entry = self.log.entries[-1]  # an event is pushed as its entry is added
        own = self._reported(event.step)
        span = self._span(event.step)
        if own and isinstance(entry, End):
            self._end(entry, event)
        elif own and event.step == len(self.log.entries) - 1:
            if event.kind != "start":  # a call stays in this task, so spans made inside it nest under this span
                self.tokens[event.step] = context.attach(trace.set_span_in_context(span))
        elif event.kind not in ("start", "end"):
            span.add_event(f"moot.{event.kind}", {"moot.text": event.text} if self.content else None)

    def close(self) -> None:
        """End the spans that are still open: those of members whose status has not changed since the last execution."""
        for step in reversed(self.open):
            if end := self.execution.history.last_ends.get(step):
                self.open[step].set_attribute("moot.status", end.status)
            self.open[step].end()
        self.open.clear()

    def _reported(self, step: int) -> bool:
        start = self.log.start(step)
        return start.kind in OPERATIONS or start.parent == NONE

    def _span(self, step: int) -> trace.Span:
        """The span of a step, or else of its nearest parent. A step from an earlier execution gets its span here."""
        step = next(filter(self._reported, self.log.lineage(step)))
        if step in self.open:
            return self.open[step]
        start = self.log.start(step)
        operation, name = OPERATIONS.get(start.kind, "invoke_workflow"), start.name
        about = {"gen_ai.operation.name": operation, "gen_ai.conversation.id": self.execution.id}
        about["openinference.span.kind"] = SPAN_KINDS.get(start.kind, "CHAIN")
        if start.kind == "model":
            name, provider = _model(name)
            about |= provider
        about["gen_ai." + {"model": "request.model", "tool": "tool.name"}.get(start.kind, "agent.name")] = name
        parent = self.caller if start.parent == NONE else trace.set_span_in_context(self._span(start.parent))
        kind = trace.SpanKind.CLIENT if start.kind == "model" else trace.SpanKind.INTERNAL
        began = self.begun if step < self.execution.history.length else None
        self.open[step] = self.tracer.start_span(f"{operation} {name}", parent, kind, about, start_time=began)
        return self.open[step]

    def _end(self, end: End, event: Event) -> None:
        span = self.open.pop(end.step)
        about: dict[str, Any] = {"moot.status": end.status}
        if end.status == "failed":
            about["error.type"] = end.error_info.kind or "MootError"
            span.set_status(trace.StatusCode.ERROR, end.reason if self.content else None)
        if usage := end.usage:
            about |= {f"gen_ai.usage.{key}": getattr(usage, field) for field, key in TOKENS.items()}
            about["moot.reused"] = bool(usage.reused)
            if usage.cost and usage.currency:
                about |= {"moot.cost": usage.cost, "moot.currency": usage.currency}
        if event.kind == "reply":
            name, provider = _model(event.data["model"])
            about |= provider | {"gen_ai.request.model": name}
            span.update_name(f"chat {name}")
        finish = "stop" if end.status == "done" else "error"
        reply = self.log.reply(end.output) if event.kind == "reply" and end.status == "done" else None
        if reply:
            finish = "length" if reply.cut_off else "tool_call" if reply.calls else finish
            about["gen_ai.response.finish_reasons"] = [finish]
        if self.content:
            about |= self._content(event, Turn(None, "assistant", event.text, reply.calls if reply else ()), finish)
        span.set_attributes(about)
        span.end()
        if token := self.tokens.pop(end.step, None):
            context.detach(token)

    def _content(self, event: Event, said: Turn, finish: str) -> dict[str, str]:
        if event.kind == "result":
            arguments = as_text(event.data["arguments"])
            in_and_out = {"input.value": arguments, "output.value": event.text}
            return in_and_out | {"gen_ai.tool.call.arguments": arguments, "gen_ai.tool.call.result": event.text}
        about: dict[str, Any] = {"gen_ai.output.messages": [_message(said) | {"finish_reason": finish}]}
        turns: list[Turn] = []
        if event.kind == "reply":
            request = self.log.request(event.step)
            about["gen_ai.system_instructions"] = [{"type": "text", "content": request.setup.instructions}]
            turn = cast(Turn | None, request.last)
            while turn:
                turns.insert(0, turn)
                turn = turn.before
        else:
            turns = [Turn(None, "user", each.text) for each in self.log.unpack(self.log.start(event.step).input)]
        about["gen_ai.input.messages"] = [_message(turn) for turn in turns]
        # Phoenix shows these two attributes beside each span. A model call's whole conversation is in the messages.
        newest = turns[-1:] if event.kind == "reply" else turns
        in_and_out = {"input.value": "\n\n".join(turn.text for turn in newest), "output.value": event.text}
        return in_and_out | {key: encode(value).decode() for key, value in about.items()}


def _model(name: str) -> tuple[str, dict[str, str]]:
    """A model's own name, and the attribute for its provider if that is known."""
    provider, _, rest = name.partition(":")
    if provider == "litellm" and "/" in rest:
        provider, _, rest = rest.partition("/")
    elif provider not in PROVIDERS:
        return name, {}
    return rest or name, {"gen_ai.provider.name": PROVIDER_NAMES.get(provider, provider)}


def _message(turn: Turn) -> dict[str, Any]:
    if turn.role == "tool":
        return {"role": "tool", "parts": [{"type": "tool_call_response", "id": turn.call_id, "response": turn.text}]}
    calls = [{"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.arguments} for c in turn.calls]
    return {"role": turn.role, "parts": [{"type": "text", "content": turn.text}] * bool(turn.text) + calls}
