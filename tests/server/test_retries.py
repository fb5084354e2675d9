"""Requests that are sent twice, and answers that must not be taken for others."""

import asyncio
from pathlib import Path

import pytest
from server.test_api import echo, serving
from server.test_facts import steps

from moot import Agent, Human, InputError, Journal, Pipeline, tool
from moot.testing import MockService, ScriptedModel

pytestmark = pytest.mark.usefixtures("either_store")


async def test_a_turn_that_is_sent_again_is_taken_once():
    files = [{"name": "a.txt", "data": "aGk="}]
    async with serving(echo()) as api:
        for id in ("one", "two", "one"):
            assert {*await asyncio.gather(*(api.start("echo", session="s", id=id, files=files) for _ in "abc"))} == {id}
            await api.ended(id)
        await api("POST", "/api/runs", 409, team="echo", task="other", session="s", id="one")
    assert [turn.id for turn in Journal().turns("s")] == ["one", "two"]


async def test_a_fork_that_is_sent_again_starts_once_and_says_what_it_kept():
    async with serving(Pipeline([tool(lambda text: text, name="f"), echo("a"), echo("b"), echo("c")])) as api:
        [edited] = steps(await api.ended(await api.start("Pipeline", id="r")), name="b")
        body = {"at": edited["number"], "output": "edited", "id": "fork"}
        forks = await asyncio.gather(*(api("POST", "/api/runs/r/fork", **body) for _ in "abc"))
        fork = await api.ended("fork")
        assert {each["id"] for each in (*forks, await api("POST", "/api/runs/r/fork", **body))} == {"fork"}
        for other in ({"output": "another"}, {"id": "r"}):
            await api("POST", "/api/runs/r/fork", 409, **body | other)
    assert (fork["origin"], fork["result"]["text"], len(Journal().list())) == ("r", "c: edited", 2)
    assert [step["reused"] for step in fork["root"]["children"]] == [True, True, False, False]


async def test_a_fork_keeps_its_model_after_a_question():
    with MockService("first", "second") as service:
        team = f"""
people: {{person: {{prompt: Well}}}}
models: {{other: {{name: other, base_url: "{service.url}"}}}}
agents: {{a: {{instructions: A}}, b: {{instructions: B}}}}
team: {{pipeline: [a, person, b]}}
"""
        Path("team.yaml").write_text(team)
        async with serving("team.yaml", model=ScriptedModel("the server's")) as api:
            [name] = [each["name"] for each in await api("GET", "/api/teams")]
            [step] = steps(await api.ended(await api.start(name, id="r")), name="a")
            await api("POST", "/api/runs/r/fork", 422, at=step["number"], model="no such model")
            await api("POST", "/api/runs/r/fork", at=step["number"], model="other", id="fork")
            [question] = (await api.ended("fork"))["questions"]
            await api("POST", "/api/runs/fork/answer", answers={question["id"]: "on"})
            assert [step["output"] for step in steps(await api.ended("fork"), kind="model")] == ["first", "second"]


@pytest.mark.parametrize("feedback", ["ok", "好的", "Shorter."])
async def test_work_that_is_sent_back_is_never_accepted(feedback):
    model = ScriptedModel("draft", "again")
    async with serving(Agent("a", model=model, gate="finish")) as api:
        [question] = (await api.ended(id := await api.start("a")))["questions"]
        await api("POST", f"/api/runs/{id}/answer", answers={question["id"]: feedback}, refuse=True)
        assert (await api.ended(id))["status"] == "waiting"
    assert model.requests[1].last.text.endswith(feedback)


async def test_a_blank_answer_is_refused():
    async with serving(Human("person")) as api:
        [question] = (await api.ended(id := await api.start("person")))["questions"]
        for blank, refuse in (("", False), (" \n\u3000", False), (None, False), ("", True)):
            refusal = await api("POST", f"/api/runs/{id}/answer", 422, answers={question["id"]: blank}, refuse=refuse)
            assert "is blank" in refusal["error"]["message"]
        await api("POST", f"/api/runs/{id}/answer", answers={question["id"]: 0})
        assert (await api.ended(id))["result"]["output"] == 0


async def test_a_fork_cannot_take_the_id_of_another_run():
    agent = Agent("a", model=ScriptedModel("one", "two"))
    run = agent.run("x", id="taken")
    [step] = [event.step async for event in run if event.kind == "call"]
    with pytest.raises(InputError, match="already a run 'taken'"):
        await agent.fork("taken", at=step, new_id="taken")
    assert (await agent.fork("taken", at=step, new_id="free")).run_id == "free"
