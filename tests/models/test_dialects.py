"""One suite for the three dialects: against the strict mock, and against a real llama.cpp server."""

import asyncio
import json
import random
import subprocess
import sys
from datetime import date
from typing import Any, Literal

import pytest
from pydantic import BaseModel, Field
from tiny_model import TINY

from moot import Agent, Model, ModelError, Price
from moot.core._usage import Usage
from moot.core.requests import Reply, Request, Setup, ToolCall, ToolSpec, Turn
from moot.ext import copy_with
from moot.models._local.server import serve
from moot.testing import Fault, MockService, _chat as chat, _messages as messages, _responses as responses, call

WIRES = {"chat": chat, "responses": responses, "messages": messages}
HI = Turn(None, "user", "hi")
TOOLS = Setup("Be brief.", (ToolSpec("f", "", {"type": "object", "properties": {}}),))
THOUGHT = {"reasoning_content": "先想一想"}
THINKS = Reply("On it.", [call("f", x="甲"), call("f", x=2)], extra=THOUGHT)
IMAGE = "data:image/png;base64,iVBORw0KGgo="
each_stream = pytest.mark.parametrize("stream", [True, False])
sealing = pytest.mark.parametrize("dialect", ["responses", "messages"])


@pytest.fixture(params=WIRES)
def dialect(request):
    return request.param


def answered(before, reply):
    turn = Turn(before, "assistant", reply.text, reply.calls, extra=reply.extra)
    for made in reply.calls:
        turn = Turn(turn, "tool", "done", call_id=made.id)
    return turn


def thoughts(request):
    return [bool(turn.extra) for turn in request.last.chain() if turn.role == "assistant"]


def recording(seen, reply=THINKS):
    return lambda request: seen.append(request) or reply


@each_stream
async def test_text_calls_and_usage_arrive(dialect, stream):
    heard, usage = [], Usage(0, 90, 7, 40)
    with MockService(Reply("你好, world", THINKS.calls, extra=THOUGHT, usage=usage), api_key="the-key") as service:
        reply = await service.model(dialect=dialect, stream=stream).complete(Request(TOOLS, HI, None, heard.append))
    assert (reply.text, "".join(heard), len(heard) > 1) == ("你好, world", "你好, world", stream)
    assert [(made.name, json.loads(made.arguments)) for made in reply.calls] == [("f", {"x": "甲"}), ("f", {"x": 2})]
    assert (reply.usage, reply.cut_off) == (usage, False)


@each_stream
async def test_a_cap_cuts_the_reply_off(dialect, stream):
    with MockService(lambda request: "字" * 50) as service:
        model = service.model(dialect=dialect, stream=stream, max_tokens=30)
        for limit, length in ((None, 30), (20, 20)):
            reply = await model.complete(Request(Setup(), HI, limit))
            assert (len(reply.text), reply.cut_off) == (length, True)


async def test_only_what_the_user_set_is_sent(dialect):
    ours = {"chat": {"messages"}, "responses": {"input", "store", "include"}, "messages": {"messages", "max_tokens"}}
    with MockService("a", "b") as service:
        await service.model(dialect=dialect, stream=False).complete(Request(Setup(), HI))
        model = service.model(dialect=dialect, stream=False, temperature=0, params={"metadata": {"a": "b"}})
        await model.complete(Request(Setup(params={"temperature": 1}), HI))
    assert service.requests[0].keys() == {"model"} | ours[dialect]
    assert service.requests[1] == service.requests[0] | {"temperature": 1, "metadata": {"a": "b"}}


async def test_an_image_arrives(dialect):
    with MockService(lambda request: [request.last.text, *request.last.images]) as service:
        last = Turn(None, "user", "What is this?", extra={"images": [IMAGE]})
        reply = await service.model(dialect=dialect).complete(Request(Setup(), last))
    assert json.loads(reply.text) == ["What is this?", IMAGE]


class Cat(BaseModel):
    kind: Literal["cat"]
    born: date | None = None


class Dog(BaseModel):
    kind: Literal["dog"]
    tricks: list[int] = Field(max_length=3)


class Home(BaseModel):
    title: str = Field(max_length=9)
    rooms: int = Field(1, ge=1)
    pet: Cat | Dog = Field(discriminator="kind")


@each_stream
async def test_an_agent_thinks_calls_tools_and_gives_typed_output(dialect, stream):
    def f(x: Any) -> str:
        """Look something up."""
        return f"found {x}"

    seen, home = [], Home(title="t", pet=Dog(kind="dog", tricks=[1]))
    with MockService(THINKS, recording(seen, home)) as service:
        result = await Agent("a", tools=[f], output=Home, model=service.model(dialect=dialect, stream=stream)).run("go")
    assert (result.output, service.refused, thoughts(seen[0])) == (home, [], [True])
    assert [turn.text for turn in seen[0].last.chain()] == ["go", "On it.", "found 甲", "found 2"]


@pytest.mark.parametrize(("name", "with_tools"), [("openai:o", True), ("anthropic:a", True), ("vllm:v", False)])
async def test_typed_output_is_enforced_beside_tools_where_it_can_be(name, with_tools):
    seen = []
    with MockService(recording(seen, "{}")) as service:
        for tools in ((), TOOLS.tools):
            await service.model(name).complete(Request(Setup("JSON", tools, Home.model_json_schema()), HI))
    assert [request.setup.schema is not None for request in seen] == [True, with_tools]
    assert seen[0].setup.schema["properties"].keys() == Home.model_fields.keys()


@sealing
@pytest.mark.parametrize("kind", [dict[str, int], dict, Any, list, tuple[int, str]])
async def test_an_open_type_is_never_closed(dialect, kind):
    class Open(BaseModel):
        value: kind

    seen, schema = [], Open.model_json_schema()
    with MockService(recording(seen, "{}")) as service:
        await service.model(dialect=dialect).complete(Request(Setup("JSON", schema=schema), HI))
    assert seen[0].setup.schema == (schema if dialect == "responses" else None)


@pytest.mark.parametrize("complaint", ["Invalid schema: too deep", "max_tokens: 30000 > 8192, which is the maximum"])
async def test_a_refused_schema_or_cap_is_done_without(dialect, complaint):
    seen, request = [], Request(Setup("JSON", schema=Home.model_json_schema()), HI, 30_000)
    with MockService(Fault(400, complaint), recording(seen, "{}")) as service:
        model = service.model(dialect=dialect)
        with pytest.raises(ModelError) as caught:
            await model.complete(request)
        await model.complete(request)
    assert caught.value.kind == "retry"
    assert (seen[0].setup.schema is None, seen[0].max_tokens) == (
        (True, 30_000) if "schema" in complaint else (False, 8192)
    )


async def test_reasoning_survives_a_compaction_unless_it_is_bound_to_what_was_dropped(dialect):
    seen = []
    with MockService(recording(seen)) as service:
        model = service.model(dialect=dialect)
        last = answered(Turn(None, "user", "summary"), await model.complete(Request(TOOLS, HI)))
        last = answered(last, await model.complete(Request(TOOLS, last)))
        await model.complete(Request(TOOLS, last))
        await service.model(dialect=dialect, send_reasoning=False).complete(Request(TOOLS, last))
    assert [thoughts(request) for request in seen[2:]] == [[dialect != "messages", True], [False, False]]


@pytest.mark.parametrize("seed", range(3))
async def test_a_conversation_can_pass_between_any_models_and_setups(seed):
    chance, last, seen = random.Random(seed), HI, []
    setups = [TOOLS, Setup("Other.", TOOLS.tools)]
    with MockService(recording(seen)) as service:
        models = [service.model(name, dialect=dialect) for dialect in WIRES for name in "ab"]
        for _ in range(40):
            last = answered(last, await chance.choice(models).complete(Request(chance.choice(setups), last)))
            last = Turn(last, "user", "more") if chance.random() < 0.3 else last
    assert [turn.text for turn in seen[-1].last.chain()] == [turn.text for turn in last.chain()][
        : len(seen[-1].messages) - 1
    ]
    assert any(any(thoughts(request)) for request in seen)


async def test_another_services_odd_calls_are_made_legal(dialect):
    odd = Reply("", [ToolCall("functions.查询:0", "查询", '{"a": '), ToolCall("x" * 99, "f", "")])
    with MockService("ok") as service:
        reply = await service.model(dialect=dialect).complete(Request(TOOLS, answered(answered(HI, odd), odd)))
    assert reply.text == "ok"


@sealing
async def test_reasoning_that_the_service_cannot_read_is_left_out(dialect):
    words = "invalid_encrypted_content" if dialect == "responses" else "Invalid `signature` in `thinking` block"
    seen = []
    with MockService(THINKS, Fault(400, words), recording(seen), Fault(400, words)) as service:
        model = service.model(dialect=dialect)
        request = Request(TOOLS, answered(HI, await model.complete(Request(TOOLS, HI))))
        with pytest.raises(ModelError) as first:
            await model.complete(request)
        await model.complete(request)
        with pytest.raises(ModelError) as again:
            await model.complete(request)
    assert (first.value.kind, thoughts(seen[0]), again.value.kind) == ("retry", [False], "final")


@each_stream
async def test_a_run_outlives_every_passing_fault_with_no_doubled_text(dialect, stream):
    faults = [
        Fault(429, retry_after=0),
        Fault(529),
        *(Fault(how, after="half") for how in ("broken", "error", "silent")),
    ]
    with MockService(*faults, "whole") as service:
        result = await Agent("a", model=service.model(dialect=dialect, stream=stream, timeout=0.3, backoff=0)).run("go")
    assert (result.text, result.usage.retries) == ("whole", 5)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (Fault(401), "final"),
        (Fault(429, code="insufficient_quota"), "final"),
        (Fault("error", code="context_length_exceeded", after="a"), "overflow"),
        (Fault("error", code="invalid_request_error"), "final"),
    ],
)
async def test_other_faults_are_not_for_retrying(dialect, fault, kind):
    with MockService(fault) as service, pytest.raises(ModelError, match="scripted fault") as caught:
        await service.model(dialect=dialect).complete(Request(Setup(), HI))
    assert caught.value.kind == kind


REFUSAL = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}


@pytest.mark.parametrize(
    ("dialect", "change", "kind"),
    [
        ("messages", {"stop_reason": "refusal"}, "final"),
        ("messages", {"stop_reason": "schema_enforcement_failed"}, "retry"),
        ("messages", {"stop_reason": "model_context_window_exceeded"}, "overflow"),
        ("responses", {"output": [REFUSAL]}, "final"),
        ("responses", {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}, "final"),
        ("responses", {"status": "incomplete", "incomplete_details": {"reason": "steered"}}, "retry"),
        ("responses", {"status": "failed", "error": {"code": "invalid_prompt"}}, "final"),
        ("responses", {"status": "failed", "error": {"code": "server_error"}}, "retry"),
    ],
)
async def test_a_reply_that_ended_badly_is_no_answer(raw, dialect, change, kind):
    body = WIRES[dialect].response_body({"model": "m"}, Reply("half")) | change
    event = {"type": "response.failed", "response": body} if dialect == "responses" else body
    for shape in (json.dumps(body), f"data: {json.dumps(event)}\n\n"):
        raw.answers(shape)
        with pytest.raises(ModelError) as caught:
            await raw.ask(dialect=dialect)
        assert caught.value.kind == kind


@sealing
async def test_the_parts_of_a_turn_go_back_in_their_order(raw, dialect):
    body, field = {"model": "m", "messages": []}, "output" if dialect == "responses" else "content"
    halves = [
        WIRES[dialect].response_body(body, Reply(text, [ToolCall(text, "f", "{}")], extra=THOUGHT)) for text in "ab"
    ]
    parts = halves[0][field] + halves[1][field]
    parts[1] |= {"phase": "commentary"} if dialect == "responses" else {}
    raw.answers(json.dumps(halves[0] | {field: parts}))
    await raw.model(dialect=dialect).complete(Request(Setup(), answered(HI, await raw.ask(dialect=dialect))))
    sent = raw.bodies[1]["input"][1:7] if dialect == "responses" else raw.bodies[1]["messages"][1]["content"]
    assert [(part["type"], part.get("phase")) for part in sent] == [(part["type"], part.get("phase")) for part in parts]
    assert [part.get("text") or part["content"] for part in sent[1::3]] == ["a", "b"]


async def test_messages_marks_what_will_be_sent_again_and_fits_thinking_inside_a_budget():
    thinking = {"type": "enabled", "budget_tokens": 8000}
    with MockService(lambda request: "ok") as service:
        model = service.model("anthropic:a", stop="END", params={"thinking": thinking})
        for setup, limit in ((Setup("Be brief."), None), (TOOLS, 4096), (TOOLS, 100)):
            await model.complete(Request(setup, HI, limit))
        await service.model("anthropic:a", params={"cache_control": None}).complete(Request(TOOLS, HI))
    assert [json.dumps(body).count("cache_control") for body in service.requests] == [1, 2, 2, 0]
    assert [body["thinking"].get("budget_tokens") for body in service.requests[:3]] == [8000, 4095, None]
    assert service.requests[0]["stop_sequences"] == ["END"]


async def test_cache_writes_count_as_input_and_cost_more(raw, dialect):
    read, both = {"cached_tokens": 200, "cache_write_tokens": 400}, {"input_tokens": 1000, "output_tokens": 0}
    usage = {
        "chat": {"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": read},
        "responses": both | {"input_tokens_details": read},
        "messages": {"input_tokens": 400, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 400},
    }[dialect]
    raw.answers(json.dumps(WIRES[dialect].response_body({"model": "m"}, Reply("a")) | {"usage": usage}))
    got = (await raw.ask(dialect=dialect, price=Price(1000, 0, cached=100))).usage
    assert (got.input_tokens, got.cached_tokens, got.cost) == (1000, 200, pytest.approx(0.4 + 0.02 + 0.5))


async def test_a_list_price_has_its_own_rates_for_cache_writes(raw):
    usage = {"cache_creation_input_tokens": 3000, "cache_creation": {"ephemeral_1h_input_tokens": 1000}}
    raw.answers(json.dumps(messages.response_body({"model": "m"}, Reply("a")) | {"usage": usage}))
    listed = Model("anthropic:claude-sonnet-5-5").price
    model = copy_with(raw.model(dialect="messages"), price=listed)
    reply = await model.complete(Request(Setup(), HI))
    assert reply.usage.cost == pytest.approx(listed.cost(Usage(0, 1000)) * (2 * 1.25 + 2))


@sealing
async def test_any_json_in_a_reply_gives_a_reply_that_can_go_back_or_a_model_error(raw, dialect, mutate):
    chance, rate, outcomes = random.Random(3), 0.015, set()
    body, good = (
        {"model": "m", "messages": []},
        Reply("a", [ToolCall("c", "f", "{}")], extra={"reasoning_content": "r"}),
    )
    events, model = [event for event in WIRES[dialect].stream(body, good) if event], raw.model(dialect=dialect)
    for _ in range(300):
        stream = "".join(f"data: {json.dumps(mutate(event, chance, rate))}\n\n" for event in events)
        raw.answers(chance.choice([stream, json.dumps(mutate(WIRES[dialect].response_body(body, good), chance, rate))]))
        try:
            reply = await model.complete(Request(Setup(), HI))
            outcomes.add(type(await model.complete(Request(Setup(), answered(HI, reply)))))
        except ModelError:
            outcomes.add(ModelError)
    assert outcomes == {Reply, ModelError}


async def test_calls_share_a_stated_limit(dialect):
    with MockService(lambda request: "ok", latency=0.02) as service:
        models = [service.model(dialect=dialect, max_parallel=2, api_key=f"key-{dialect}") for _ in range(8)]
        await asyncio.gather(*(model.complete(Request(Setup(), HI)) for model in models))
    assert service.peak == 2


def test_no_dialect_is_loaded_before_it_is_used():
    program = "import sys, moot; moot.Model('anthropic:a'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {f"moot.models.{name}" for name in WIRES} & {*loaded}


@pytest.fixture
async def real(dialect):
    server = await serve(TINY)
    options = {"base_url": server.base_url, "api_key": server.api_key, "dialect": dialect, "temperature": 0}
    return lambda **more: Model("llamacpp:any", **options | more)


@each_stream
@pytest.mark.slow
async def test_llama_cpp_answers_counts_and_stops_at_a_cap(real, stream):
    heard, question = [], Turn(None, "user", "What is the capital of France?")
    reply = await real(stream=stream).complete(Request(Setup("Answer at length."), question, 8, heard.append))
    assert "Paris" in reply.text and "".join(heard) == reply.text
    assert reply.cut_off and reply.usage.output_tokens == 8 and reply.usage.input_tokens > 10


async def test_llama_cpp_takes_a_history_with_calls_and_reuses_its_prefix(real):
    last = Turn(
        Turn(answered(HI, Reply("On it.", [ToolCall("f:0", "f", "{}")])), "assistant", "Done."), "user", "Thanks"
    )
    for _ in range(2):
        reply = await real().complete(Request(TOOLS, last, 2))
    assert reply.text and 0 < reply.usage.cached_tokens <= reply.usage.input_tokens


async def test_llama_cpp_takes_a_schema_and_enforces_it_in_chat_completions(real, dialect):
    schema = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
    question = Turn(None, "user", "What is the capital of France?")
    reply = await real().complete(Request(Setup("Answer in JSON.", schema=schema), question, 20))
    assert json.loads(reply.text) == {"city": "Paris"} if dialect == "chat" else reply.text


async def test_llama_cpps_errors_are_sorted(real):
    for model, text, kind in ((real(api_key="wrong"), "hi", "final"), (real(), "1 " * 20_000, "overflow")):
        with pytest.raises(ModelError) as caught:
            await model.complete(Request(Setup(), Turn(None, "user", text), 2))
        assert caught.value.kind == kind


@each_stream
@pytest.mark.slow
async def test_llama_cpp_calls_a_tool(real, with_tools, dialect, stream):
    server, choice = await serve(with_tools), {"type": "any"} if dialect == "messages" else "required"
    model = real(base_url=server.base_url, api_key=server.api_key, stream=stream, params={"tool_choice": choice})
    city = {"type": "object", "properties": {"city": {"enum": ["Paris"]}}, "required": ["city"]}
    last = Turn(None, "user", "Weather in Paris?")
    for _ in range(2):  # so small a model calls a tool only by copying
        shown = answered(last, Reply("", [ToolCall("c", "weather", '{"city":"Paris"}')]))
        last = Turn(Turn(shown, "assistant", "Fine."), "user", "Weather in Paris?")
    reply = await model.complete(Request(Setup(tools=(ToolSpec("weather", "", city),)), last, 48))
    assert (reply.calls[0].name, json.loads(reply.calls[0].arguments)) == ("weather", {"city": "Paris"})
