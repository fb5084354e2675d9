from pathlib import Path

import pytest

from moot.testing import call

TEAMS = """
import asyncio
from moot import Agent, Graph, Leader, Map, Network, Node, Pipeline, race, team, tool
from moot.testing import ScriptedModel
from moot.testing import call

def picky(text: str) -> str:
    if text == "bad":
        raise ValueError("no good")
    return text

def spare(text: str) -> str:
    return "spare"

posting = asyncio.Event()

async def post(text: str) -> str:
    posting.set()
    await asyncio.sleep(60)

async def outrun(text: str) -> str:
    await posting.wait()
    return text

@team
async def doubt(text: str) -> str:
    return (await race(tool(post).run(text), tool(outrun).run(text))).text

def agent(name, *script, **options):
    return Agent(name, model=ScriptedModel(*script), **options)

boss = Leader(agent("boss", call("hire", name="cook", instructions="Cook."), "ok"), hire=1)
peers = Network([agent(name, call("ask", to=to, text="Why?"), "So.") for name, to in ("ab", "ba", "ca")])
nodes = {"x": Node(picky, fallback=spare), "y": Node(picky), "z": Node(spare, needs=["y"])}
graph = Graph({**nodes, "boss": Node(boss), "peers": Node(peers)}, on_error="skip")
items = Pipeline([Map(picky, on_error="skip", name="each"), spare])
"""


def serve(moot, *script, agent, **options):
    service = moot.serve(*script, **options)
    model = f'{{name: mock, base_url: "{service.url}", window: 3000}}'
    Path("team.yaml").write_text(f"team: {{agent: a, model: {model}, {agent}}}")
    return service


@pytest.mark.slow
def test_after_continues_a_conversation(moot):
    service = moot.serve("one", "two", "three", "four")
    moot("run", "team.yaml", "I am Li.", "--id", "第一")
    assert moot("run", "team.yaml", "Who am I?", "--after", "第一").stdout == "four\n"
    assert [message["content"] for message in service.requests[2]["messages"][1:]] == ["I am Li.", "one", "Who am I?"]
    assert "nowhere" in moot("run", "team.yaml", "x", "--after", "nowhere", status=2).stderr


@pytest.mark.slow
def test_each_user_has_their_own_memories(moot):
    service = serve(moot, lambda request: "Noted.", agent="memory: notes")
    for user, task in [("李", "The code is 4711."), ("王", "The code?"), ("李", "The code?")]:
        moot("run", "team.yaml", task, "--user", user)
    assert ["4711" in str(body) for body in service.requests] == [True, False, True]
    assert "user= takes" in moot("run", "team.yaml", "x", "--user", "", status=2).stderr


@pytest.mark.slow
def test_a_compaction_is_no_trouble_and_no_call(moot):
    Path("book.py").write_text("def page(n: int):\n    return f'page {n} ' * 300\n")
    script = [*(call("page", n=n) for n in range(6)), "read"]
    service = serve(moot, *script, agent="tools: book.py:page, compaction: trim", window=3000)
    shown = moot("run", "team.yaml", "x", "--id", "it").stderr
    assert "a: compacted: trimmed" in shown and "failed" not in shown and "done: 7 calls" in shown
    assert moot("show", "it").stdout.count("call #") == service.calls == 7


@pytest.mark.slow
def test_events_say_whom_they_are_about(moot):
    Path("teams.py").write_text(TEAMS)
    shown = moot("run", "teams.py:graph", "bad").stderr
    lines = ["hired cook: Cook.", "a: mail to b: Why?", "deadlock: b -> a -> b", "fallback to spare: ", "skipped z: "]
    assert [line for line in [*lines, "note: y did not finish: "] if line not in shown] == []


@pytest.mark.slow
def test_a_finished_run_says_what_failed_inside_it_or_may_have_happened(moot):
    Path("teams.py").write_text(TEAMS)
    assert "note on each: 1 of 2 items failed" in moot("run", "teams.py:items", "good\nbad").stderr
    assert "note" not in moot("run", "teams.py:items", "good\nfine").stderr
    assert "was cut short and may have happened" in moot("run", "teams.py:doubt", "x").stderr
