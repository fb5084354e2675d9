"""A model reasons in words before it gives a typed answer."""

from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from moot import Agent, Reply, ToolCall, tool
from moot.testing import MockService, ScriptedModel, call


def formats(service):
    return ["response_format" in request for request in service.requests]


async def test_a_reply_that_ends_with_its_answer_takes_one_call():
    with MockService('Half of 48 is 24, and 48 + 24 = 72.\n{"value": 72}') as service:
        assert (await Agent("a", output=int).run("Sum?", model=service.model())).output == 72
    assert formats(service) == [False]


async def test_reasoning_with_no_answer_is_followed_by_a_bound_call_and_is_no_rejection():
    with MockService("It comes to 72 clips, I think, or 48 + 24.", {"value": 72}) as service:
        agent = Agent("a", output=int, max_steps=1, stronger_model=ScriptedModel())
        run = agent.run("Sum?", model=service.model())
        assert "rejected" not in [event.kind async for event in run]
    assert (await run).output == 72
    assert formats(service) == [False, True]
    assert service.requests[1]["messages"][:2] == service.requests[0]["messages"]


@pytest.mark.parametrize("options", [{"think_first": False}, {"max_attempts": 1}])
async def test_an_answer_can_be_bound_at_once(options):
    with MockService({"value": 7}) as service:
        await Agent("a", output=int, **options).run("x", model=service.model())
    assert formats(service) == [True]


async def test_a_model_that_thinks_by_default_is_bound_at_once():
    with MockService({"value": 7}) as service:
        await Agent("a", output=int).run("x", model=service.model("dashscope:qwen3.7-plus"))
    assert formats(service) == [True]


async def test_a_model_that_has_been_seen_to_think_is_bound_from_then_on():
    with MockService(lambda request: Reply('{"value": 7}', extra={"reasoning_content": "Hm."})) as service:
        agent = Agent("a", output=int, model=service.model())
        await agent.run("x")
        await agent.run("y")
    assert formats(service) == [False, True]


async def test_an_agent_with_tools_is_bound_too():
    def add(a: int, b: int) -> int:
        return a + b

    with MockService(call("add", a=3, b=4), "The tool says seven.", {"value": 7}) as service:
        assert (await Agent("a", tools=[add], output=int).run("x", model=service.model())).output == 7
    assert formats(service) == [False, False, True]


@pytest.mark.parametrize(
    ("output", "reasoning", "value"),
    [
        (list[int], "So far we have:\n[2, 3]\nThen 5 is prime as well.", [2, 3, 5]),
        (list[int], "The input is [3, 1, 2]. Sorted, that is 1, 2, 3.", [1, 2, 3]),
        (int, 'A first guess is {"value": 12}. But wait, it is 15.', 15),
        (int, "```\n12\n```\nAdd 3, which makes 15.", 15),
        (int, "So \\boxed{15}", 15),
        (bool, 'If the date were right I would give {"value": true}.\nBut it is wrong.', False),
        (str | None, "Let me think. The text names no city, so there is none.", None),
        (int | str, "没有提到数量，所以不知道。", "未知"),
    ],
)
async def test_nothing_in_the_middle_of_the_reasoning_is_the_answer(output, reasoning, value):
    model = ScriptedModel(reasoning, {"value": value})
    assert (await Agent("a", output=output, model=model, max_steps=1).run("x")).output == value


async def test_reasoning_that_is_cut_off_is_followed_by_the_answer_and_only_a_bound_reply_that_is_cut_off_stops():
    model = ScriptedModel(Reply("It is 7. It is 7. It is", cut_off=True), {"value": 7})
    assert (await Agent("a", output=int, model=model).run("x")).output == 7
    model = ScriptedModel(*[Reply('{"value": 7', cut_off=True)] * 2)
    assert (await Agent("a", output=int, model=model).run("x")).reason_code == "cut_off"


class Line(BaseModel):
    item: str = Field(description="As on the receipt")
    count: Annotated[int, Field(ge=1)]


class Order(BaseModel):
    lines: list[Line]
    kind: Literal["buy", "退货"]
    note: str | None = None


class Tree(BaseModel):
    branches: list["Tree"]


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        (bool, '{"value": <true or false>}'),
        (
            Order,
            '{"lines": [{"item": <string; As on the receipt>, "count": <integer; minimum 1>}, ...], '
            '"kind": <"buy" or "退货">, "note": <string> or null}\n(note: optional)',
        ),
        (dict[str, float], "{<key>: <number>, ...}"),
        (tuple[int, str], '{"value": [<integer>, <string>]'),
        (Tree, '"$ref":"#/$defs/Tree"'),
    ],
)
async def test_the_model_is_shown_all_that_the_type_says(output, shown):
    model = ScriptedModel(lambda request: "")
    await Agent("a", output=output, model=model).run("x")
    assert shown in model.requests[0].instructions


@pytest.mark.parametrize("loop", ["Sales grew by a fifth, and that is more than planned. ", "\n" * 30, "电池" * 9])
async def test_a_reply_that_repeats_itself_until_it_is_cut_off_is_asked_for_again(loop):
    looping = Reply("Sales grew. " + loop * 30, cut_off=True)
    model = ScriptedModel(looping, "Sales grew by a fifth.")
    assert (await Agent("a", model=model).run("x")).text == "Sales grew by a fifth."
    assert "Sales grew" not in str(model.requests[1].messages)


async def test_a_model_that_repeats_a_rejected_reply_is_asked_afresh_without_it():
    model = ScriptedModel("Too long.", "Too long.", "Short")
    agent = Agent("a", model=model, checks=[lambda text: "Use one word." if " " in text else None])
    assert (await agent.run("Name it.")).text == "Short"
    assert model.requests[2].messages[1:] == [
        {"role": "user", "content": "Name it.\n\nUse one word.\nAnswer again, in full."}
    ]


async def test_an_agent_is_warned_before_a_repeated_call_stalls_it():
    model = ScriptedModel(*[call("upper", text="a")] * 3, "A")
    await Agent("a", model=model, tools=[tool(lambda text: text.upper(), name="upper")]).run("x")
    assert ["same result" in each.last.text for each in model.requests] == [False, False, False, True]


async def test_a_call_whose_arguments_repeat_until_they_are_cut_off_is_asked_for_again():
    looping = Reply("", (ToolCall("1", "upper", '{"text": "' + "Sales grew by a fifth. " * 30),), cut_off=True)
    assert (await Agent("a", model=ScriptedModel(looping, "Up."), tools=[str.upper]).run("x")).text == "Up."
