import json

import pytest

import moot
from moot import Budget, InputError, Member
from moot.teamfile import load
from moot.teamfile._kinds import kinds
from moot.teamfile._values import parameters
from moot.teams._conditions import Condition
from moot.testing import ScriptedModel, call

AB = "agents: {a: First., b: Second.}\n"


async def test_a_nested_team_runs_with_its_tools_and_budget(read):
    loaded = read("""
        agents:
          分析师: {instructions: 'Use ${THIS}.', tools: ["tools.py:growth"]}
          writer: Write.
        teams:
          both: {parallel: [writer, tools.py:shout], description: Two ways., budget: {calls: 2}}
        team:
          pipeline: [分析师, both]
        budget: {tokens: 50_000, cost: 1.5}
    """)
    model = ScriptedModel(call("growth", current=120, previous=100), "up", "report")
    result = await loaded.member.run("go", model=model)
    assert model.requests[0].setup.instructions.startswith("Use ${THIS}.")
    assert model.requests[1].last.text == "20.0"
    assert "report" in result.text and "UP" in result.text
    both = loaded.member.members[1]
    assert (both.name, both.description, both.budget) == ("both", "Two ways.", Budget(calls=2))
    assert loaded.budget == Budget(tokens=50_000, cost=1.5)


@pytest.mark.parametrize(
    "team",
    [
        "{group_chat: {members: [a, b], until: {said: DONE, by: b}, result: a, max_turns: 6}}",
        "{group_chat: [a, b], until: {said: DONE, by: b}, result: a, max_turns: 6}",
        "{max_turns: '6', result: a, group_chat: {members: [a, b], until: {said: {word: DONE, by: b}}}}",
    ],
)
async def test_options_go_inside_a_team_or_beside_it(read, team):
    chat = read(f"{AB}team: {team}").member
    result = await chat.run("go", model=ScriptedModel("draft", "DONE"))
    assert (result.text, result.reason, chat.max_turns) == ("draft", "b said DONE", 6)


def test_conditions_join(read):
    until = "{any: [{said: OK}, {all: [{when: tools.py:short, by: a}, tools.py:shout]}]}"
    chat = read(f"{AB}team: {{group_chat: [a, b], result: a, until: {until}}}").member
    assert str(chat.until) == "a member says OK or (short and shout)"


def test_names_that_look_like_other_types_stay_text(read):
    chat = read("""
        agents: {no: 12, 007: yes, 1.10: }
        team: {group_chat: [no, 007, 1.10], until: {said: true, by: no}, result: 007, name: 2024-01-01}
    """).member
    assert [(each.name, each.instructions) for each in chat.members] == [("no", "12"), ("007", "yes"), ("1.10", "")]
    assert (chat.name, chat.result, str(chat.until)) == ("2024-01-01", "007", "no says true")


def test_tools_take_options_and_keep_those_of_their_decorator(read):
    growth, send, shout, helper = read("""
        agents:
          helper: Help.
          a:
            tools:
              - {tool: tools.py:growth, idempotent: yes, timeout: 5}
              - {tool: tools.py:send, timeout: 2}
              - tools.py:shout: {approval: tools.py:short}
              - helper
        team: a
    """).member.members
    assert (growth.idempotent, growth.timeout, growth.approval) == (True, 5, False)
    assert (send.approval, send.timeout) == (True, 2)
    assert (shout.approval.__name__, helper.name) == ("short", "helper")


async def test_checks_and_examples_reach_the_model(read):
    agent = read("""
        teams: {brief: tools.py:short}
        agents: {a: {checks: [brief], examples: [{input: 007, output: no}], params: {seed: 1, think: False}}}
        team: a
    """).member
    model = ScriptedModel("far too long", "fine")
    assert (await agent.run("go", model=model)).text == "fine"
    assert "Too long." in model.requests[1].last.text
    assert "Example task: 007\nExample answer: no" in model.requests[0].setup.instructions
    assert model.requests[0].setup.params == {"seed": 1, "think": False}


@pytest.mark.parametrize(
    ("output", "wrong", "right"),
    [
        ("[yes, no, 007]", '"maybe"', "007"),
        ("[1, 2, 3]", "4", 2),
        ("integer", '"many"', 3),
        ("[text]", "3", ["a"]),
        ("{风险: [high, low], _n: 'number?', tags: 'list[str]'}", "{}", {"风险": "low", "_n": None, "tags": ["x"]}),
        ("{rows: [{copy: boolean (is it one)}]}", '{"rows": [{}]}', {"rows": [{"copy": True}]}),
    ],
)
async def test_an_output_type_needs_no_python(read, output, wrong, right):
    agent = read(f"agents: {{a: {{output: {output}}}}}\nteam: a").member
    result = await agent.run("go", model=ScriptedModel(wrong, json.dumps(right)))
    assert (result.output, result.usage.calls) == (right, 2)


async def test_an_output_type_comes_from_python(read):
    agent = read("agents: {a: {output: tools.py:Report}}\nteam: a").member
    output = (await agent.run("go", model=ScriptedModel({"title": "T"}))).output
    assert (type(output).__name__, output.title) == ("Report", "T")


async def test_a_person_is_a_member(read):
    team = read("people: {boss: {prompt: Send it}}\nteam: {pipeline: [boss, tools.py:shout]}").member
    assert (await team.run("go", ask=lambda question: question.text)).text.endswith("SEND IT")


def test_anchors_and_merges_share_settings(read):
    a, b = read("""
        x-careful: &careful {max_steps: 3, instructions: Care.}
        agents: {a: *careful, b: {max_steps: 4, <<: *careful}}
        team: {pipeline: [a, b], gate: finish}
    """).member.members
    assert (a.max_steps, b.max_steps, b.instructions) == (3, 4, "Care.")


PATTERN = """\
from __future__ import annotations
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Unpack
from moot import Member
from moot.tools._functions import MemberLike
from moot.runtime.members import Traits

@dataclass
class Stage:
    member: MemberLike
    needs: Sequence[str] = ()
    timeout: float | None = None

class StageMap(Member):
    def __init__(
        self, stages: Mapping[str, Stage | MemberLike], *, pick: Literal["auto", "manual"] | Callable = "auto",
        links: Sequence[tuple[str, int]] = (), model: Any = None, pipeline: bool = False, **traits: Unpack[Traits],
    ):
        super().__init__(**traits)
        self.given = stages, pick, links, model, pipeline

class Pair(Member):
    def __init__(self, first: MemberLike, second: MemberLike | None = None):
        super().__init__()
        self.given = first.name, second and second.name
"""


def test_a_new_export_is_built_from_its_signature(read, folder, monkeypatch):
    (folder / "own.py").write_text(PATTERN)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(moot, "StageMap", __import__("own").StageMap, raising=False)
    monkeypatch.setattr(moot, "__all__", [*moot.__all__, "StageMap"])
    loaded = read("""
        models: {fast: "ollama:qwen3"}
        agents: {a: First.}
        team:
          pipeline: true
          stage_map: {no: a, two: {member: {parallel: [a]}, needs: no, timeout: 2}, three: {pipeline: [a]}}
          pick: tools.py:shout
          links: [[1, 2]]
          model: fast
    """)
    stages, pick, *rest = loaded.member.given
    assert (stages["no"].name, stages["three"].name, pick.__name__) == ("a", "Pipeline", "shout")
    assert (stages["two"].member.name, stages["two"].needs, stages["two"].timeout) == ("Parallel", ["no"], 2)
    assert rest == [[("1", 2)], loaded.models["fast"], True]
    with pytest.raises(InputError, match="unknown pick 'atuo'; did you mean 'auto'"):
        read(AB + "team: {stage_map: {stages: {x: a}, pick: atuo}}")


@pytest.mark.parametrize(
    ("body", "given"),
    [
        ("a", ("a", None)),
        ("[a, b]", ("a", "b")),
        ("{first: a, second: b}", ("a", "b")),
        ("{pipeline: [a, b]}, second: b", ("Pipeline", "b")),
    ],
)
def test_a_users_own_pattern_takes_every_form(read, folder, body, given):
    (folder / "own.py").write_text(PATTERN)
    assert read(f"{AB}team: {{own.py:Pair: {body}}}").member.given == given


def test_every_export_has_a_signature_that_can_be_read():
    for maker in (kinds(Member) | kinds(Condition)).values():
        assert parameters(maker)


def test_the_target_is_found_again_from_anywhere(read, folder, monkeypatch):
    read("team: tools.py:shout")
    targets = [load("team.yaml").target, load("tools.py:shout").target]
    monkeypatch.chdir(folder.parent)
    assert [load(target).member.run("hi").wait().text for target in targets] == ["HI", "HI"]


@pytest.mark.parametrize(
    "declared",
    [
        "{tool: 'tools.py:shout', external: true}",
        "{tool: {name: shout, external: true, schema: {properties: {text: {type: string}}, required: [text]}}}",
        "{tool: , name: shout, external: true, schema: {properties: {text: {type: string}}, required: [text]}}",
    ],
)
async def test_an_external_tool_is_left_to_the_caller_and_needs_no_python(read, declared):
    agent, model = read(f"team: {{agent: a, tools: [{declared}]}}").member, ScriptedModel(call("shout", text="hi"))
    [asked] = (await agent.run("go", model=model)).questions
    assert (asked.kind, asked.tool, asked.arguments) == ("call", "shout", {"text": "hi"})


def test_a_tool_that_runs_here_needs_its_function(read):
    with pytest.raises(InputError, match="a tool needs its function"):
        read("team: {tool: {name: shout, schema: {}}}")
