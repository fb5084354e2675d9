"""Built-in prompts are in the language of the work, and can be replaced."""

import re
import tomllib
from importlib.resources import files
from string import Template

import pytest

from moot import Agent, Budget, Files, Human, InputError, Pipeline, Prompts, Review, state_tools, tool
from moot.teamfile import load
from moot.testing import ScriptedModel, call

TEXTS = {
    f"{path.name.removesuffix('.toml')}.{name}": texts
    for path in (files("moot") / "core/prompts").iterdir()
    for name, texts in tomllib.loads(path.read_text("utf-8")).items()
}


def test_every_text_is_in_both_languages_and_the_english_one_has_all_its_values():
    for key, texts in TEXTS.items():
        assert texts.keys() == {"en", "zh"}, key
        assert {*Template(texts["en"]).get_identifiers()} >= {*Template(texts["zh"]).get_identifiers()}, key


def test_every_key_that_the_source_names_has_a_text():
    source = "".join(path.read_text("utf-8") for path in files("moot").rglob("*.py"))
    assert {*re.findall(r'(?:wording|Phrase)\(\s*"(\w+\.\w+)"', source)} <= TEXTS.keys()


@pytest.mark.parametrize(
    ("instructions", "task", "chinese"),
    [
        ("写周报。", "Q3 sales: 120", True),
        ("Write the report.", "本周销售额 120 万元", True),
        ("", "用 Python 写一个快速排序", True),
        (lambda ctx: "写周报。", "go", True),
        ("Write the report.", "Thank 王经理 for the figures of this week.", False),
        ("Answer.", "What does this note say?\n\n经理估计，当日送达每单要多花两美元，但还没有核实。", False),
        ("", "请帮我 review 这个 pull request 的 error handling and retry logic", True),
        ("Answer.", "Who is 欧阳修先生?", False),
        ("週報を書いてください。", "売上は120です", False),
    ],
)
async def test_the_language_is_that_of_the_instructions_or_the_task(instructions, task, chinese):
    model = ScriptedModel("ok")
    await Agent("a", instructions, model=model).run(task)
    assert ("你是" in model.requests[0].instructions) == chinese


async def test_a_member_with_no_instructions_takes_its_teams_language_and_a_session_keeps_its_own():
    model = ScriptedModel(lambda request: "42")
    await Pipeline([Agent("a", "算一下。"), Agent("b")]).run("6 * 7", model=model)
    for text in ("你好", "ok"):
        await Agent("c", "Chat.").run(text, model=model, session="s")
    assert all("你是" in request.instructions for request in model.requests)


async def test_a_chinese_agent_reads_no_english_sentence_of_ours(tmp_path):
    @tool(approval=True)
    def pay() -> None:
        """付款。"""

    model = ScriptedModel(call("list_files"), call("pay"), "", "我想是七。", {"value": 7}, "正确")
    tools = [Files(tmp_path), *state_tools(), pay]
    agent = Agent("会计", "算账。", output=int, tools=tools, examples=[("一加一", 2)], self_check=True, model=model)
    [question] = (waiting := await agent.run("多少？")).questions
    assert (await agent.resume(waiting.run_id, answers={question.id: "同意"})).output == 7
    last = model.requests[-1]
    read = [question.text, *(each["content"] for each in last.messages), *(each.description for each in last.tools)]
    assert re.findall(r"[A-Za-z]+ [a-z]+ [a-z]+", "\n".join(read)) == []


async def test_a_text_is_replaced_and_the_language_is_fixed():
    model = ScriptedModel(lambda request: "ok")
    agent = Agent("写手", "写周报。", model=model)
    await agent.run("x", middleware=[Prompts({"agent.name": "Sign as $name, for $$5."})])
    await agent.run("x", middleware=[Prompts(language="en")])
    assert [each.instructions for each in model.requests] == [
        "Sign as 写手, for $5.\n\n写周报。",
        "写周报。\n\nYour name is 写手.",
    ]


async def test_a_team_file_replaces_a_text(tmp_path):
    (tmp_path / "team.yaml").write_text(
        "middleware: [{prompts: {texts: {agent.name: You are $name.}}}]\nagents: {a: {instructions: Hi.}}\nteam: a\n"
    )
    model = ScriptedModel("ok")
    await load(tmp_path / "team.yaml").member.run("x", model=model)
    assert model.requests[0].instructions == "Hi.\n\nYou are a."


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"texts": {"agent.nmae": "x"}}, "agent.name"),
        ({"texts": {"../x.y": "x"}}, "unknown prompt"),
        ({"texts": {"agent.name": "$nmae"}}, "no placeholder"),
        ({"texts": {"agent.name": None}}, "some text"),
        ({"language": "fr"}, "language"),
    ],
)
def test_a_wrong_replacement_is_refused(given, complaint):
    with pytest.raises(InputError, match=complaint):
        Prompts(**given)


async def test_a_waiting_run_repeats_no_call_when_a_patterns_words_change():
    model = ScriptedModel("Draft.", {"approved": False, "notes": "More."}, "Better.", {"approved": True})
    flow = Pipeline([Review(Agent("writer"), Agent("critic")), Human()])
    stopped = await flow.run("Write.", model=model, budget=Budget(calls=3))
    result = await flow.resume(stopped.run_id, model=model, budget=Budget(), middleware=[Prompts(language="zh")])
    assert (result.status, len(model.requests)) == ("waiting", 4)


async def test_our_own_line_about_its_name_is_not_an_agents_answer():
    model = ScriptedModel("你是 文案。", "好茶，好心情。")
    assert (await Agent("文案", "写广告语。", model=model).run("绿茶")).text == "好茶，好心情。"


async def test_an_agent_with_english_instructions_is_told_to_answer_a_chinese_task_in_chinese():
    model = ScriptedModel("好")
    await Agent("a", "Write a slogan.", model=model).run("绿茶的广告语")
    assert "请用中文回答" in model.requests[0].instructions


async def test_a_model_that_answers_with_its_name_line_is_asked_again_without_it():
    model = ScriptedModel(lambda request: "Your name is namer." if "namer" in str(request.messages) else "Oatly")
    assert (await Agent("namer", "Name it.", model=model).run("A latte")).text == "Oatly"
