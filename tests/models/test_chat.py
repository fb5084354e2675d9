"""What goes out in a request, and how replies are read."""

import json
import random

import pytest

from moot.core._errors import InputError, ModelError
from moot.core.requests import Reply, Request, Setup, ToolCall, ToolSpec, Turn
from moot.testing import Fault, MockService, call

HI = Turn(None, "user", "hi")
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
TYPED = Setup("Answer in JSON.", schema=SCHEMA)


def tools(*names):
    return tuple(ToolSpec(name, "", {"type": "object"}) for name in names)


def piece(index, id, name, arguments, **more):
    return {"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}, **more}]}


async def sent(raw, name="test", setup=None, last=HI, limit=None, **options):
    await raw.model(name, **options).complete(Request(setup or Setup(), last, limit))
    return raw.bodies[-1]


async def test_only_what_the_user_set_is_sent(raw):
    assert await sent(raw, stream=False) == {"model": "test", "messages": [{"role": "user", "content": "hi"}]}


async def test_a_setup_overrides_or_removes_the_models_parameters(raw):
    setup = Setup(params={"temperature": 1, "seed": None, "max_tokens": 7})
    body = await sent(raw, setup=setup, temperature=0, seed=1, top_p=0.5, max_tokens=9, params={"top_k": 3})
    assert (body["temperature"], body["top_p"], body["top_k"], body["max_tokens"]) == (1, 0.5, 3, 7)
    assert "seed" not in body


async def test_parameters_cannot_replace_the_conversation(raw):
    with pytest.raises(InputError, match="moot sets the parameter 'messages' itself"):
        await sent(raw, params={"messages": []})


async def test_short_lived_setups_are_never_mixed_up(raw):
    model = raw.model()
    for number in range(300):
        await model.complete(Request(Setup(str(number)), HI))
    assert [body["messages"][0]["content"] for body in raw.bodies] == [str(number) for number in range(300)]


@pytest.mark.parametrize(
    ("name", "params", "caps"),
    [
        ("test", {"max_tokens": 5000}, {"max_tokens": 100}),
        ("test", {"max_completion_tokens": 5000}, {"max_completion_tokens": 100}),
        ("deepseek:deepseek-flash", {}, {"max_tokens": 100}),
        ("dashscope:qwen-plus", {}, {"max_tokens": 100}),
        ("dashscope:qwen-plus", {"enable_thinking": True}, {"max_tokens": 50, "thinking_budget": 50}),
        ("dashscope:qwen3-32b", {"thinking_budget": 10}, {"max_tokens": 90, "thinking_budget": 10}),
        ("dashscope:qwen3-32b", {"enable_thinking": False}, {"max_tokens": 100}),
        ("dashscope:qwen3.5-plus", {"max_tokens": 5000}, {"max_completion_tokens": 100}),
        ("dashscope:qwen4-max", {"enable_thinking": True}, {"max_completion_tokens": 100}),
    ],
)
async def test_a_budgets_cap_overrides_others_and_bounds_reasoning(raw, name, params, caps):
    body = await sent(raw, name, limit=100, params=params)
    assert {key: value for key, value in body.items() if "tokens" in key or "budget" in key} == caps


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("test", "json_schema"),
        ("ollama:qwen3:8b", "json_schema"),
        ("deepseek:deepseek-flash", "json_object"),
        ("dashscope:qwen-plus", "json_object"),
        ("dashscope:qwen3.8-max", "json_schema"),
    ],
)
async def test_typed_output_uses_the_best_format_unless_there_are_tools(raw, name, kind):
    assert (await sent(raw, name, TYPED))["response_format"]["type"] == kind
    assert "response_format" not in await sent(raw, name, Setup("JSON", tools("a"), SCHEMA))


@pytest.mark.parametrize(
    ("complaint", "field"),
    [
        ("This response_format type is unavailable now", "response_format"),
        ("Json mode response is not supported when enable_thinking is true", "response_format"),
        ("Unknown parameter: stream_options", "stream_options"),
        ("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", "max_tokens"),
    ],
)
async def test_what_a_service_refuses_is_left_out_from_then_on(complaint, field):
    with MockService(Fault(400, complaint), "{}", Fault(400, complaint)) as service:
        model, request = service.model(), Request(TYPED, HI, 50)
        with pytest.raises(ModelError) as first:
            await model.complete(request)
        await model.complete(request)
        with pytest.raises(ModelError) as again:
            await model.complete(request)
    assert (first.value.kind, first.value.retry_after, again.value.kind) == ("retry", 0, "final")
    assert [field in body for body in service.requests] == [True, False, False]
    assert 50 in service.requests[1].values()


@pytest.mark.parametrize(
    "complaint",
    [
        "Range of max_tokens should be [1, 8192]",
        "max_tokens is too large: 50000. This model supports at most 8192 completion tokens",
    ],
)
async def test_a_budgets_cap_comes_down_to_what_the_model_allows(complaint):
    with MockService(Fault(400, complaint), "a", "b") as service:
        model = service.model()
        with pytest.raises(ModelError) as caught:
            await model.complete(Request(Setup(), HI, 50_000))
        for limit in (50_000, 100):
            await model.complete(Request(Setup(), HI, limit))
    assert caught.value.kind == "retry"
    assert [body["max_tokens"] for body in service.requests] == [50_000, 8192, 100]


async def test_one_bad_schema_or_an_unrelated_error_leaves_other_formats_alone():
    other = Setup("JSON", schema={"type": "object"})
    with MockService(Fault(400, "bad temperature"), Fault(400, "Invalid schema: pattern"), "{}", "{}") as service:
        model = service.model()
        for kind in ("final", "retry"):
            with pytest.raises(ModelError) as caught:
                await model.complete(Request(TYPED, HI))
            assert caught.value.kind == kind
        await model.complete(Request(TYPED, HI))
        await model.complete(Request(other, HI))
    assert ["response_format" in body for body in service.requests] == [True, True, False, True]


@pytest.mark.parametrize("stream", [True, False])
async def test_reasoning_goes_back_unless_turned_off(stream):
    thought = {"reasoning_content": "先想一想", "reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}]}
    with MockService(Reply("a", extra=thought), "b", "c") as service:
        heard = []
        reply = await service.model(stream=stream).complete(Request(Setup(), HI, on_text=heard.append))
        last = Turn(Turn(HI, "assistant", reply.text, extra=reply.extra), "user", "more")
        await service.model().complete(Request(Setup(), last))
        await service.model(send_reasoning=False).complete(Request(Setup(), last))
    plain = {"role": "assistant", "content": "a"}
    assert heard == ["a"]
    assert [body["messages"][1] for body in service.requests[1:]] == [plain | thought, plain]


async def test_only_deepseek_gets_empty_reasoning_on_turns_that_had_none(raw):
    last, setup = Turn(Turn(HI, "assistant", "a"), "user", "more"), Setup(tools=tools("a"))
    assert (await sent(raw, "deepseek:deepseek-flash", setup, last))["messages"][1]["reasoning_content"] == ""
    assert "reasoning_content" not in (await sent(raw, "test", setup, last))["messages"][1]


async def test_a_calls_signature_goes_back_with_it(raw):
    signature = {"google": {"thought_signature": "s"}}
    raw.streams(piece(0, "a", "f", "{}"), piece(0, None, None, None, extra_content=signature))
    reply = await raw.ask()
    last = Turn(Turn(HI, "assistant", "", reply.calls, extra=reply.extra), "tool", "1", call_id="a")
    assert (await sent(raw, last=last))["messages"][1]["tool_calls"][0]["extra_content"] == signature


async def test_each_service_gets_only_its_own_kind_of_reasoning(raw):
    extra = {"reasoning_content": "a", "reasoning_details": [{}], "call_extras": {"c": {"google": {}}}}
    for name, kinds in (("deepseek:d", ["reasoning_content"]), ("gemini:g", ["extra_content"]), ("openai:o", [])):
        last = Turn(Turn(HI, "assistant", "", [ToolCall("c", "f", "{}")], extra=extra), "tool", "1", call_id="c")
        body = json.dumps(await sent(raw, name, last=last, dialect="chat"))
        assert [kind for kind in (*extra, "extra_content") if kind in body] == kinds


async def test_gemini_is_told_that_another_models_call_has_no_signature(raw):
    last = Turn(HI, "assistant", "", [ToolCall("a", "f", "{}"), ToolCall("b", "f", "{}")])
    first, second = (await sent(raw, "gemini:g", last=last))["messages"][1]["tool_calls"]
    assert first["extra_content"] == {"google": {"thought_signature": "skip_thought_signature_validator"}}
    assert "extra_content" not in second


async def test_claude_through_openrouter_gets_whole_bound_reasoning_and_a_cache_marker(raw):
    name, block = "openrouter:anthropic/claude", {"type": "reasoning.text", "index": 0}
    raw.streams(*({"reasoning_details": [block | part]} for part in ({"text": "a"}, {"text": "b"}, {"signature": "s"})))
    extra = (await raw.ask(name=name)).extra
    for first, details in ((HI, [block | {"text": "ab", "signature": "s"}]), (Turn(None, "user", "summary"), None)):
        body = await sent(raw, name, last=Turn(Turn(first, "assistant", "x", extra=extra), "user", "more"))
        assert (body["messages"][1].get("reasoning_details"), body["cache_control"]) == (details, {"type": "ephemeral"})


@pytest.mark.parametrize(("name", "arguments"), [("f", '{"a": '), ("f", ""), ("f", "[1]"), ("查询", "{}"), ("", "{}")])
async def test_a_malformed_call_in_the_history_is_not_refused(name, arguments):
    last = Turn(Turn(HI, "assistant", "", [ToolCall("c", name, arguments)]), "tool", "no such call", call_id="c")
    with MockService("ok") as service:
        assert (await service.model().complete(Request(Setup(), last))).text == "ok"


async def test_dashscope_gets_parallel_calls_and_never_sees_the_name_search():
    setup = Setup(tools=tools("search", "search_"))
    with MockService(lambda request: [call(tool.name) for tool in request.setup.tools]) as service:
        model = service.model("dashscope:qwen-plus")
        reply = await model.complete(Request(setup, HI))
        last = Turn(HI, "assistant", "", reply.calls)
        for made in reply.calls:
            last = Turn(last, "tool", "found", call_id=made.id)
        await model.complete(Request(setup, last))
    assert [made.name for made in reply.calls] == ["search", "search_"]
    assert service.requests[0]["parallel_tool_calls"] is True
    assert '"search"' not in json.dumps(service.requests)


async def test_tool_parameters_are_sent_only_with_tools(raw):
    params = {"parallel_tool_calls": False}
    assert "parallel_tool_calls" not in await sent(raw, params=params)
    body = await sent(raw, "dashscope:qwen-plus", Setup(tools=tools("a")), params=params)
    assert body["parallel_tool_calls"] is False


WHOLE = '{"x":1}'
STREAMED_CALLS = {
    "interleaved": [piece(0, "a", "f", ""), piece(1, "b", "f", WHOLE), piece(0, None, None, WHOLE)],
    "empty ids and deltas": [
        piece(0, "a", "f", '{"x"'),
        piece(0, "", None, ":1}"),
        piece(1, "b", "f", WHOLE),
        piece(1, "", "", ""),
        piece(2, "", None, None),
    ],
    "name repeated": [piece(0, "a", "f", '{"x"'), piece(0, "a", "f", ":1}"), piece(1, "b", "f", WHOLE)],
    "no index": [piece(None, "a", "f", WHOLE), piece(None, "b", "f", '{"x"'), piece(None, None, None, ":1}")],
    "one index, no ids": [piece(0, "", "f", WHOLE), piece(0, None, "f", WHOLE)],
    "no ids": [piece(0, None, "f", WHOLE), piece(1, None, "f", WHOLE)],
    "arguments as objects": [piece(0, "a", "f", {"x": 1}), piece(1, "b", "f", {"x": 1})],
}


@pytest.mark.parametrize("style", STREAMED_CALLS)
async def test_streamed_calls_are_put_together_each_with_its_own_id(raw, style):
    raw.streams(*STREAMED_CALLS[style])
    calls = (await raw.ask()).calls
    assert [(made.name, made.arguments) for made in calls] == [("f", WHOLE)] * 2
    assert len({made.id for made in calls} - {""}) == 2


@pytest.mark.parametrize(
    ("usage", "counted"),
    [
        ({"prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 4}, (9, 2, 4)),
        ({"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": None}}, (9, 2, 0)),
        ({"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 30}, (9, 21, 0)),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
        (None, None),
    ],
)
async def test_usage_is_the_services_own_or_absent(raw, usage, counted):
    raw.streams({"content": "a"}, usage=usage)
    got = (await raw.ask()).usage
    assert (got and (got.input_tokens, got.output_tokens, got.cached_tokens)) == counted


async def test_a_reply_that_is_not_streamed_is_heard_once(raw):
    raw.answers("\n\n", '{"choices":[{"message":', '{"content":[{"type":"text","text":"a"},{"text":"b"}]}}]}')
    heard = []
    assert (await raw.ask(heard.append)).text == "ab"
    assert heard == ["ab"]


async def test_any_json_in_a_reply_gives_a_reply_or_a_model_error(raw, mutate):
    chance = random.Random(2)
    delta = {"content": "a", "reasoning": "r", **piece(0, "a", "f", "{}")}
    good = {"choices": [{"delta": delta, "finish_reason": "stop"}], "usage": {"prompt_tokens": 1}, "error": None}
    outcomes = set()
    for _ in range(400):
        body = chance.choice(["%s", "data: %s\n\n"]) % json.dumps(mutate(good, chance, 0.06))
        raw.answers(body, status=chance.choice([200, 400]))
        try:
            outcomes.add(type(await raw.ask()))
        except ModelError:
            outcomes.add(ModelError)
    assert outcomes == {Reply, ModelError}
