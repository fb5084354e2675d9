import asyncio
import json
import logging
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from moot import Agent, Human, MootError, Pipeline
from moot.testing import Fault, ScriptedModel, call


@pytest.fixture
def spans(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)  # the global one can be set only once
    monkeypatch.delenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", raising=False)
    return exporter


def look(word: str) -> str:
    with trace.get_tracer("shop").start_as_current_span("query"):
        return "secret result"


def broken(task: str) -> str:
    raise ValueError(task)


def analyst():
    model = ScriptedModel(Fault(500), call("look", word="secret word"), "secret answer", name="dashscope:qwen-plus")
    return Agent("分析师", "secret instructions", model=model, tools=[look])


def tree(exporter):
    names = {span.context.span_id: span.name for span in exporter.get_finished_spans()}
    return [(span.name, span.parent and names[span.parent.span_id]) for span in exporter.get_finished_spans()]


def test_spans_nest_under_the_callers_and_hold_usage_but_no_content(spans):
    with trace.get_tracer("shop").start_as_current_span("request"):
        result = Pipeline([analyst()]).run("secret task").wait()
    assert tree(spans) == [
        ("chat qwen-plus", "invoke_agent 分析师"),
        ("query", "execute_tool look"),
        ("execute_tool look", "invoke_agent 分析师"),
        ("chat qwen-plus", "invoke_agent 分析师"),
        ("invoke_agent 分析师", "invoke_workflow Pipeline"),
        ("invoke_workflow Pipeline", "request"),
        ("request", None),
    ]
    chats = [span for span in spans.get_finished_spans() if span.name == "chat qwen-plus"]
    assert [span.attributes["gen_ai.response.finish_reasons"] for span in chats] == [("tool_call",), ("stop",)]
    assert sum(span.attributes["gen_ai.usage.output_tokens"] for span in chats) == result.usage.output_tokens > 0
    assert chats[0].attributes["gen_ai.provider.name"] == "dashscope"
    assert [event.name for event in chats[0].events] == ["moot.retry"]
    assert not any("secret" in span.to_json() for span in spans.get_finished_spans())


async def test_content_is_traced_on_request(spans, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    await analyst().run("secret task")
    _, _, tool, chat, agent = (span.attributes for span in spans.get_finished_spans())
    assert tool["gen_ai.tool.call.result"] == "secret result"
    assert [each["role"] for each in json.loads(chat["gen_ai.input.messages"])] == ["user", "assistant", "tool"]
    assert "secret instructions" in chat["gen_ai.system_instructions"]
    assert json.loads(agent["gen_ai.output.messages"])[0]["parts"] == [{"type": "text", "content": "secret answer"}]


async def test_spans_have_the_kinds_that_phoenix_sorts_by(spans):
    await Pipeline([analyst()]).run("task")
    kinds = {span.name: span.attributes.get("openinference.span.kind") for span in spans.get_finished_spans()}
    assert kinds == {
        "invoke_workflow Pipeline": "CHAIN",
        "invoke_agent 分析师": "AGENT",
        "chat qwen-plus": "LLM",
        "execute_tool look": "TOOL",
        "query": None,
    }


async def test_only_model_calls_have_token_counts_since_phoenix_adds_them_up(spans):
    result = await Pipeline([analyst()]).run("task")
    counts = [span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans.get_finished_spans()]
    assert sum(counts) == result.usage.input_tokens > 0


async def test_content_fills_the_input_and_output_that_phoenix_lists(spans, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    await analyst().run("secret task")
    assert [
        (span.attributes["input.value"], span.attributes["output.value"]) for span in spans.get_finished_spans()[2:]
    ] == [
        ('{"word":"secret word"}', "secret result"),
        ("secret result", "secret answer"),
        ("secret task", "secret answer"),
    ]


async def test_a_litellm_model_is_traced_under_its_own_service(spans):
    await Agent("a", model=ScriptedModel("Done.", name="litellm:bedrock/nova")).run("task")
    chat = spans.get_finished_spans()[0]
    assert (chat.name, chat.attributes["gen_ai.provider.name"]) == ("chat nova", "aws.bedrock")


async def test_recorded_calls_are_not_reported_again(spans, caplog):
    team = Pipeline([analyst(), Human("Editor"), Agent("Writer", model=ScriptedModel("report"))])
    waiting = await team.run("task", id="r")
    spans.clear()
    await team.resume("r")
    assert [span.attributes["moot.status"] for span in spans.get_finished_spans()] == ["suspended"]
    spans.clear()
    caplog.set_level(logging.INFO, "moot")
    await team.resume("r", answers={waiting.questions[0].id: "go"})
    await team.replay("r")
    await team.run("task", id="r")
    assert [name for name, _ in tree(spans)] == ["chat scripted", "invoke_agent Writer", "invoke_workflow Pipeline"]
    assert [record.moot["model"] for record in caplog.records if record.moot["event"] == "reply"] == ["scripted"]


async def test_failure_and_cancellation_end_their_spans(spans):
    with pytest.raises(MootError):
        await Pipeline([broken]).run("secret")
    assert [span.status.is_ok for span in spans.get_finished_spans()] == [False, False]
    assert not any("secret" in span.to_json() for span in spans.get_finished_spans())
    spans.clear()
    run = Agent("Slow", model=ScriptedModel("late", latency=60)).run("task")
    await asyncio.sleep(0.01)
    run.cancel()
    await run
    assert [span.attributes["moot.status"] for span in spans.get_finished_spans()] == ["suspended", "cancelled"]


async def test_logs_name_what_happened_and_quote_nothing(caplog):
    caplog.set_level(logging.DEBUG, "moot")
    with pytest.raises(MootError):
        await Pipeline([analyst(), broken]).run("secret task")
    warned = [record.moot["event"] for record in caplog.records if record.levelno == logging.WARNING]
    assert warned == ["retry", "result", "end", "end"]
    assert "member='Pipeline > 分析师' name='look' status='done'" in caplog.text
    assert not any("secret" in str(vars(record)) for record in caplog.records)


def test_by_default_nothing_is_loaded_or_printed():
    script = """
import sys, moot
from moot.testing import Fault
from moot.testing import ScriptedModel
moot.Agent("A", model=ScriptedModel(Fault(500), "hi")).run("task").wait()
moot.RemoteAgent("http://127.0.0.1:1")
optional = "opentelemetry", "a2a", "httpx", "moot.telemetry._logs", "moot.telemetry._tracing"
print([m for m in optional if m in sys.modules])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")
