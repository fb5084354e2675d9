"""Sessions, files, steering, forks and the answer's text, through /api."""

import asyncio
import json
from base64 import b64encode
from pathlib import Path

import pytest
from server.test_api import Held, echo, serving
from server.test_chats import clerk_with_refunds, heard

from moot import Agent, Human, Journal, Parallel, Pipeline, tool
from moot.testing import Fault, MockService, ScriptedModel, call

pytestmark = pytest.mark.usefixtures("either_store")


def file(name, data):
    return {"name": name, "data": b64encode(data).decode()}


async def text_events(api, id):
    async with api.http.get(f"{api.url}/api/runs/{id}/text") as response:
        async for line in response.content:
            if line.startswith(b"data:"):
                yield json.loads(line[5:])


async def test_sessions_are_continued_listed_read_and_deleted():
    async with serving(agent := echo()) as api:
        await api.ended(await api.start("echo", "other", session="wu-1", user="wu"))
        for text in ("one", "two"):
            await api.ended(await api.start("echo", text, session="lin/42", user="lin"))
        assert "one" in heard(agent) and "other" not in heard(agent)

        async def listed(query):
            page = await api("GET", f"/api/sessions?{query}")
            return [(each["name"], each["user"], each["latest"]["turn"]) for each in page["sessions"]], page["next"]

        assert await listed("limit=1") == ([("lin/42", "lin", 2)], 1)
        assert await listed("offset=1") == await listed("user=wu") == ([("wu-1", "wu", 1)], None)
        turns = (await api("GET", "/api/sessions/lin/42"))["turns"]
        assert [(turn["said"], turn["answer"]) for turn in turns] == [("one", "echo: one"), ("two", "echo: two")]
        await api("DELETE", "/api/sessions/lin/42", 204)
        await api("GET", "/api/sessions/lin/42", 404)
    assert [info.session for info in Journal().list()] == ["wu-1"]


async def test_a_session_belongs_to_its_user_and_its_team():
    async with serving(echo(), echo("other")) as api:
        await api.ended(id := await api.start("echo", session="s", user="lin"))
        await api("POST", "/api/runs", 403, team="echo", session="s", user="wu")
        await api("POST", "/api/runs", 409, team="other", session="s", user="lin")
        await api("POST", "/api/runs", 409, team="echo", task="go", session="t", user="lin", id=id)
        await api("POST", "/api/runs", 422, team="echo", session="s", after=id)
        await api("POST", "/api/runs", 422, team="echo", session="a\nb")
        await api("GET", "/api/sessions/s?user=wu", 404)
        await api("DELETE", "/api/sessions/s?user=wu", 404)
        await api("POST", "/api/sessions/s/steer?user=wu", 404, text="Stop.")
    assert len(Journal().list()) == 1


async def test_messages_that_begin_a_session_at_once_are_all_kept():
    async with serving(echo()) as api:
        for id in await asyncio.gather(*(api.start("echo", text, session="s") for text in "abc")):
            await api.ended(id)
    assert sorted((info.task, info.status) for info in Journal().turns("s")) == [(text, "done") for text in "abc"]


async def test_files_reach_the_model_and_their_names_are_only_labels():
    Path("secret.txt").write_text("on the server's disk")
    files = [
        file(str(Path("secret.txt").resolve()), "上传的内容，这是一份周报。".encode()),
        file("../made.csv", b"a,b\n1,2\n"),
    ]
    async with serving(agent := echo()) as api:
        await api.ended(await api.start("echo", "Read these.", files=[*files, file("p", b"\x89PNG\r\n....")]))
    assert all(text in heard(agent) for text in ("Read these.", "上传的内容", "../made.csv"))
    assert len(agent.model.requests[0].last.images) == 1
    assert Path("secret.txt").read_text() == "on the server's disk" and not Path("../made.csv").exists()


@pytest.mark.parametrize(
    ("files", "status", "cause"),
    [
        ([{"name": "a.txt", "data": "not base64!"}], 422, "'a.txt' is not Base64"),
        ([file("a.docx", b"PK no document")], 422, "a.docx is damaged"),
        ([file("a\nuser: b", b"x")], 422, "cannot be printed"),
        ([file("a.txt", b"x")] * 101, 422, "at most 100"),
        ([file("a.txt", b"x" * 9000)], 413, "10,000 bytes"),
    ],
)
async def test_a_bad_upload_is_refused_with_its_cause(files, status, cause):
    async with serving(echo(), max_bytes=10_000) as api:
        assert cause in (await api("POST", "/api/runs", status, team="echo", files=files))["error"]["message"]
    assert not Journal().list()


@pytest.mark.parametrize("path", ["/api/runs/r/steer", "/api/sessions/s/steer"])
async def test_a_live_run_is_steered_and_an_ended_one_is_not(path):
    go = asyncio.Event()

    async def look() -> str:
        await go.wait()
        return "seen"

    async with serving(agent := Agent("a", tools=[look], model=ScriptedModel(call("look"), "Done."))) as api:
        await api.events(await api.start("a", id="r", session="s"), until="tool")
        await api("POST", path, 422, text=" ")
        await api("DELETE", "/api/sessions/s", 409)
        assert (await api("POST", path, text="Use euros."))["id"] == "r"
        go.set()
        await api.ended("r")
        await api("POST", path, 409, text="Too late.")
    assert "Use euros." in heard(agent)


async def test_a_fork_keeps_the_earlier_steps_and_takes_another_output():
    async with serving(Pipeline([first := echo("a"), echo("b"), echo("c")], name="p")) as api:
        run = await api.ended(id := await api.start("p"))
        at = run["root"]["children"][1]["number"]
        for given, answer in (({"output": "mine"}, "c: mine"), ({}, "c: b: a: go")):
            fork = await api("POST", f"/api/runs/{id}/fork", at=at, **given)
            assert fork["id"] != id and (await api.ended(fork["id"]))["result"]["text"] == answer
        await api("POST", f"/api/runs/{id}/fork", 422, at=10_000)
        await api("POST", "/api/runs/nothing/fork", 404, at=1)
    assert len(first.model.requests) == 1


async def test_the_answers_text_is_streamed_and_a_reader_that_leaves_ends_no_run():
    async with serving(Pipeline([echo(), Agent("a", model=(model := Held()))], name="p")) as api:
        id = await api.start("p")
        leaving, events = text_events(api, id), text_events(api, id)
        assert await anext(leaving) == {"kind": "text", "text": "前半"}
        await leaving.aclose()
        assert (await anext(events))["text"] == "前半"
        model.go.set()
        assert [event.get("text") or event["status"] async for event in events] == ["后半", "done"]
        assert [event.get("text") or event["status"] async for event in text_events(api, id)] == ["前半后半", "done"]


async def test_a_stream_of_text_says_when_it_is_withdrawn():
    with MockService(Fault("broken", after="It is on its way to you"), "Sorry.", token_latency=0.05) as service:
        async with serving(Agent("a", model=service.model())) as api:
            id = await api.start("a")
            *pieces, last = [event async for event in text_events(api, id)]
            assert last["kind"] == "withdrawn" and "Sorry" not in str(pieces)
            assert (await api.ended(id))["result"]["text"] == "Sorry."


@pytest.mark.parametrize(("refuse", "expected"), [(False, [60]), (True, [])])
async def test_an_approval_can_change_the_arguments(refuse, expected):
    async with serving(clerk_with_refunds(paid := [])) as api:
        [question] = (await api.ended(id := await api.start("clerk", "Refund me")))["questions"]
        await api("POST", f"/api/runs/{id}/answer", 422, answers={question["id"]: {"approve": {"amount": "much"}}})
        answers = {question["id"]: {"approve": {"amount": 60}}}
        await api("POST", f"/api/runs/{id}/answer", answers=answers, refuse=refuse)
        await api.ended(id)
    assert paid == expected


@tool(external=True)
def locate(parcel: str):
    """Find a parcel."""


async def test_the_caller_runs_an_external_tool_and_sends_its_result():
    agent = Agent("a", tools=[locate], model=ScriptedModel(call("locate", parcel="7"), "Found."))
    async with serving(agent) as api:
        await api.ended(id := await api.start("a"))
        [question] = await api("GET", "/api/questions")
        assert (question["kind"], question["tool"], question["arguments"]) == ("call", "locate", {"parcel": "7"})
        await api("POST", f"/api/runs/{id}/answer", answers={question["id"]: {"city": "Wuhan"}})
        assert (await api.ended(id))["status"] == "done" and "Wuhan" in heard(agent)


async def test_a_question_is_listed_and_answered_while_its_run_is_live():
    async with serving(Parallel([Human("person"), Agent("a", model=(model := Held()))], name="p")) as api:
        await api.events(id := await api.start("p"), until="text")
        [question] = await api("GET", "/api/questions")
        assert question["run"]["status"] == "running"
        await api("POST", f"/api/runs/{id}/answer", answers={question["id"]: "my part"})
        model.go.set()
        assert "my part" in (await api.ended(id))["result"]["text"]


async def test_a_session_that_was_begun_in_python_with_no_user_goes_on_through_the_api():
    await (agent := echo()).run("one", session="s")
    async with serving(agent) as api:
        await api.ended(await api.start("echo", "two", session="s"))
    assert ("one" in heard(agent), "two" in heard(agent)) == (True, True)
