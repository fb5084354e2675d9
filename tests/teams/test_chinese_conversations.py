import re

import pytest

from moot import Agent, Blackboard, GroupChat, Leader, Network, said
from moot.testing import ScriptedModel, call

#: The names of roles, tools, fields and choices, which are the same in every language.
NAMES = "or delegate attach task extend endorse challenge about action text string value enum type object properties"
NAMES += " answer with"
NAMES += " required schema JSON Selector user"
a, b, c = (Agent(name, "请认真完成你的部分。") for name in "甲乙丙")
CASES = {
    "leader": (
        Leader(a, [b], hire=1),
        [
            call("delegate", to="乙", task="写", attach=["r5"]),
            call("delegate", to="乙", task="写"),
            "好",
            "{{r9}}",
            "{{r2}}",
        ],
    ),
    "network": (
        Network([a, b]),
        [
            call("ask", to="乙", text="行吗"),
            "行",
            call("handoff", to="乙", text="给你"),
            "你可以用工具联系这些同伴：",
            "好",
        ],
    ),
    "blackboard": (Blackboard([a, b], secretary=c), ["一", "二", "补充 p2：三", "同意 p2，但要便宜", "好"]),
    "chat": (
        GroupChat([a, b], speaker="auto", until=said("通过", by=b), result=a),
        [{"value": "甲"}, "好", "通过"],
    ),
    "monologue": (GroupChat([a], max_turns=2), ["一", "好"]),
}


@pytest.mark.parametrize("case", CASES)
async def test_a_chinese_team_reads_and_writes_no_english(case):
    team, script = CASES[case]
    model = ScriptedModel(*script)
    assert (await team.run("请写一份方案。", model=model)).text == "好"
    for request in model.requests:
        texts = [request.setup.instructions, *(tool.description for tool in request.setup.tools)]
        texts += [turn.text for turn in request.last.chain()]
        assert set(re.findall("[A-Za-z]{2,}", " ".join(texts))) <= set(NAMES.split())


@pytest.mark.parametrize("second", ["结果如下。", "Here is the English translation."])
async def test_a_chinese_lead_who_answers_in_english_is_asked_once_for_chinese(second):
    model = ScriptedModel(call("delegate", to="乙", task="写"), "Fine.", "Here are the tasks and results.", second)
    assert (await Leader(a, [b]).run("请写一份方案。", model=model)).text == second


async def test_an_agents_own_name_line_is_no_proposal_and_a_repeat_is_kept_once():
    model = ScriptedModel("你是 甲。", "带面包。", "补充 p1：提出 p1：带面包.")
    assert (await Blackboard([a]).run("野餐带什么？", model=model)).text == "带面包。"
