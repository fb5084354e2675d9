import re

import pytest

from moot import InputError, Memory
from moot.testing import ScriptedModel, call

AGENTS = """\
models: {cheap: "ollama:small"}
agents: {boss: Lead., deputy: Lead too., a: First., b: Second., c: Third.}
"""
RULES = """\
from moot import Memory

notes = Memory("notes", shared=True)

def pick(transcript):
    return "c" if len(transcript) == 1 else "a"
"""


def play(request):
    """A leader delegates once, to its last worker. At a blackboard all propose, and then endorse the first."""
    name, last = re.search(r"Your name is (\w+)", request.setup.instructions)[1], request.last
    tools = {spec.name: spec.parameters["properties"] for spec in request.setup.tools}
    if "delegate" in tools:
        to = tools["delegate"]["to"]["enum"][-1]
        return name + "[{{r1}}]" if last.role == "tool" else call("delegate", to=to, task="do")
    if "handoff" in tools:
        return call("handoff", to=tools["handoff"]["to"]["enum"][0], text="yours")
    if name == "Selector":
        return request.setup.schema["properties"]["value"]["enum"][-1]
    if request.setup.schema:
        return {"action": "propose", "text": name} if "Round 1" in last.text else {"action": "endorse", "about": "p1"}
    return name


@pytest.mark.parametrize(
    ("text", "output"),
    [
        ("{leader: boss, workers: [a, b]}", "boss[b]"),
        ("{lead: boss, workers: a}", "boss[a]"),
        ("{leader: {lead: boss, workers: [a]}}", "boss[a]"),
        ("{leader: {leader: boss, workers: [a]}}", "boss[a]"),
        ("{leader: {agent: boss, workers: [a]}}", "boss[a]"),
        ("{leader: [boss, [a, b]], consult: yes}", "boss[b]"),
        ("{leader: {agent: new, instructions: Lead., workers: [a]}}", "new[a]"),
        ("{leader: {agent: new, instructions: Lead.}, workers: [tools.py:shout]}", "new[DO]"),
        ("{leader: boss, workers: [{lead: deputy, workers: [a]}]}", "boss[deputy[a]]"),
        ("{leader: boss, workers: [{blackboard: [a, b]}]}", "boss[a]"),
        ("{leader: boss, workers: [{network: [a, b], links: {a: b}}]}", "boss[b]"),
        ("{loop: {lead: boss, workers: [a], max_rounds: 1}}", "boss[a]"),
        ("{graph: {lead: a, x: {leader: boss, workers: [b], needs: lead}}}", "boss[b]"),
        ("{blackboard: {members: [b, a], quorum: 2, max_rounds: 2}}", "b"),
        ("{blackboard: [a, b], secretary: {leader: boss, workers: [c]}}", "boss[c]"),
        ("{network: {members: [a, b, c], first: c, links: {c: [a], a: [b], b: }}}", "b"),
        ("{network: [a, {leader: boss, workers: [b], name: desk}], links: {a: desk}}", "boss[b]"),
        ("{group_chat: [a, {lead: boss, workers: [b]}], max_turns: 2}", "boss[b]"),
    ],
)
async def test_conversations_are_written_as_people_would_guess_and_nest(team, text, output):
    assert (await team(text).run("go", model=ScriptedModel(play))).text == output


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ("speaker: round_robin, first: b", "bcab"),
        ("transitions: {a: c, c: [b], b: }", "acb"),
        ("speaker: auto", "cbcb"),
        ("speaker: auto, max_consecutive: 2", "ccbc"),
        ("speaker: auto, max_wait: 2", "cbac"),
        ("speaker: manual, first: a", "abbb"),
        ("speaker: rules.py:pick", "caaa"),
    ],
)
async def test_a_chat_takes_its_speakers_and_rules(team, options, order):
    chat = team(f"{{group_chat: [a, b, c], max_turns: 4, max_repeats: null, {options}}}")
    result = await chat.run("go", model=ScriptedModel(play), ask=lambda question: "b")
    assert "".join(message.sender for message in result.messages[1:]) == order


def test_a_selector_and_hired_specialists_can_have_a_model_by_name(team):
    for text in (
        "{group_chat: [a, b], speaker: auto, selector_model: cheap}",
        "{lead: a, hire: {most: 1, model: cheap}}",
    ):
        assert [model.name for model in team(text).models() if model] == ["ollama:small"]


@pytest.mark.parametrize(("hire", "tools"), [("1", {}), ("{most: 1, tools: tools.py:shout}", {"tools": ["shout"]})])
async def test_a_leader_hires_with_the_tools_that_the_file_allows(team, hire, tools):
    hiring = call("hire", name="x", instructions="Help.", **tools)
    model = ScriptedModel(hiring, call("delegate", to="x", task="do"), "helped", "{{r1}}")
    assert (await team(f"{{leader: boss, hire: {hire}}}").run("go", model=model)).text == "helped"
    assert [spec.name for spec in model.requests[2].setup.tools] == tools.get("tools", [])


@pytest.mark.parametrize(
    ("text", "memories"),
    [
        ("notes", [Memory("notes")]),
        ("a", [Memory("a")]),
        ("rules.py:notes", [Memory("notes", shared=True)]),
        ("{name: notes, shared: yes, scope: user}", [Memory("notes", shared=True, scope="user")]),
        ("[own, {name: team, limit: 3}]", [Memory("own"), Memory("team", limit=3)]),
    ],
)
def test_memories_are_named_or_described(team, text, memories):
    assert team(f"{{agent: x, memory: {text}}}").memories == memories


async def test_more_tools_wait_until_they_are_loaded(team):
    model = ScriptedModel(call("load_tools", names=["shout"]), call("shout", text="hi"), "done")
    await team("{agent: x, more_tools: [tools.py:shout, a]}").run("go", model=model)
    assert ([spec.name for spec in model.requests[0].setup.tools], model.requests[2].last.text) == (
        ["load_tools"],
        "HI",
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{agent: x, memory: false}", "memory takes a name"),
        ("{agent: x, memory: true}", "memory takes a name"),
        ("{agent: x, memory: {shared: true}}", "memory needs name"),
        ("{leader: boss, members: [a]}", "'members'.*workers"),
        ("{leader: boss, hire: true}", "most must be a whole number"),
        ("{leader: boss, hire: {max: 2}}", "'max'.*most"),
        ("{leader: {pipeline: [a, b]}, workers: [c]}", "must be an Agent"),
        ("{group_chat: [a, b], speaker: round-robin}", "round_robin"),
        ("{group_chat: [a, b], transitions: {a: c}}", "unknown member of the chat 'c'"),
        ("{network: [a, b], links: {a: c}}", "unknown member of Network 'c'"),
        ("{blackboard: [a, b], quorum: 3}", "quorum of 3"),
    ],
)
def test_a_mistake_has_its_line_and_cause(team, text, cause):
    with pytest.raises(InputError, match=f"(?s)team.yaml:3: .*{cause}"):
        team(text)
