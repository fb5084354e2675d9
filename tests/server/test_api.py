import asyncio
import json
import socket
from contextlib import asynccontextmanager

import aiohttp
import openai
import pytest
import uvicorn
from fastapi import FastAPI
from pydantic import TypeAdapter

from moot import (
    Agent,
    Budget,
    Context,
    Graph,
    Human,
    InputError,
    Journal,
    Network,
    Node,
    Pipeline,
    Planner,
    Reply,
    State,
    StateMachine,
    team,
    tool,
)
from moot.server import _shapes as shapes, create_app
from moot.testing import Fault, ScriptedModel, call

pytestmark = pytest.mark.usefixtures("either_store")


class Client:
    def __init__(self, http, url):
        self.http, self.url = http, url

    async def __call__(self, method, path, expect=None, headers=None, **body):
        async with self.http.request(method, f"{self.url}{path}", json=body or None, headers=headers) as response:
            text = await response.text()
        assert response.status == expect if expect else response.ok, text
        return json.loads(text or "null")

    async def start(self, team, task="go", **more):
        return (await self("POST", "/api/runs", team=team, task=task, **more))["id"]

    async def events(self, id, after=None, until=None):
        found, number = [], None
        headers = {"last-event-id": str(after)} if after else {}
        async with self.http.get(f"{self.url}/api/runs/{id}/events", headers=headers) as response:
            async for line in response.content:
                if line.startswith(b"id:"):
                    number = int(line[3:])
                elif line.startswith(b"data:"):
                    found.append(json.loads(line[5:]) | {"number": number})
                    if found[-1]["kind"] == until:
                        break
                    number = None
        return found

    async def ended(self, id):
        await self.events(id)
        return await self("GET", f"/api/runs/{id}")

    def openai(self):
        return openai.AsyncOpenAI(base_url=f"{self.url}/v1", api_key="secret")


@asynccontextmanager
async def serving(*teams, under="", **options):
    app = outer = create_app(*teams, token="secret", **options)
    if under:
        (outer := FastAPI()).mount(under, app)
    server = uvicorn.Server(uvicorn.Config(outer, log_config=None, ws="none"))
    server.config.load()
    server.lifespan = server.config.lifespan_class(server.config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        await server.startup([listener])
        try:
            async with aiohttp.ClientSession(headers={"authorization": "Bearer secret"}) as http:
                yield Client(http, f"http://127.0.0.1:{listener.getsockname()[1]}{under}")
        finally:
            await app.state.service.close()
            await server.shutdown([listener])


class Held:
    """A model that streams half its reply, and the rest when it is let go."""

    name = "held"

    def __init__(self):
        self.go, self.calls = asyncio.Event(), 0

    async def complete(self, request):
        self.calls += 1
        request.on_text("前半")
        await self.go.wait()
        request.on_text("后半")
        return Reply("前半后半")


def echo(name="echo", **options):
    return Agent(name, "Repeat.", model=ScriptedModel(lambda request: f"{name}: {request.last.text}"), **options)


async def test_a_run_is_read_back_with_its_steps_state_calls_and_team():
    async def count(text: str, ctx: Context) -> str:
        for _ in range(2):
            await ctx.state.update("n", lambda n: n + 1, 0)
        ctx.emit("progress", "counted")
        return text

    writer = Agent("作者", "Write.", model=ScriptedModel(Fault(500, after="lost"), "稿子"))
    async with serving(Pipeline([count, writer], name="press")) as api:
        run = await api.ended(id := await api.start("press", "题目"))
        TypeAdapter(shapes.Run).validate_python(run)
        assert (run["status"], run["result"]["text"], run["usage"]["calls"]) == ("done", "稿子", 2)
        assert [version["value"] for version in run["state"]["n"]] == [1, 2]
        assert run["team"]["links"] == [["count", "作者"]] and await api("GET", "/api/teams") == [run["team"]]
        assert "counted" in json.dumps(run["root"]["children"][0])
        [step] = run["root"]["children"][1]["children"]
        made = await api("GET", f"/api/runs/{id}/calls/{step['number']}")
        assert "Write." in made["request"]["instructions"] and len(made["retries"]) == 1
        assert (made["request"]["messages"][0]["text"], made["reply"]["text"]) == ("题目", "稿子")
        await api("GET", f"/api/runs/{id}/calls/{run['root']['number']}", 404)
        await api("DELETE", f"/api/runs/{id}", 204)
        await api("GET", f"/api/runs/{id}", 404)


async def test_the_list_is_paged_filtered_and_searched():
    for n, task in enumerate(["周报 100%", "Plan", "周报 again"]):
        await echo().run(task, id=f"a/{n}")
    await Human("person").run("周报", id="asked")
    async with serving() as api:

        async def ids(query):
            page = await api("GET", f"/api/runs?{query}")
            return [run["id"] for run in page["runs"]], page["next"]

        assert await ids("limit=3") == (["asked", "a/2", "a/1"], 3)
        assert await ids("limit=3&offset=3") == (["a/0"], None)
        assert await ids("search=周报&status=done&offset=1") == (["a/0"], None)
        assert await ids("search=%25") == (["a/0"], None)
        assert await ids("search=pLAN") == (["a/1"], None)
        assert (await api.ended("a%2F1"))["result"]["text"] == "echo: Plan"


async def test_a_reader_that_drops_out_ends_no_run_and_goes_on_where_it_was():
    async with serving(Agent("a", model=(model := Held()))) as api:
        first = await api.events(id := await api.start("a"), until="text")
        assert [(event["kind"], event["number"]) for event in first] == [("start", 1), ("call", 2), ("text", None)]
        second = asyncio.create_task(api.events(id, after=2))
        await asyncio.sleep(0.3)
        model.go.set()
        rest = await second
        assert [(event["offset"], event["text"]) for event in rest[:2]] == [(0, "前半"), (2, "后半")]
        assert [(event["kind"], event["number"]) for event in rest[2:]] == [("reply", 3), ("end", 4), ("status", None)]
        assert rest[-1]["status"] == "done"
        assert [event["kind"] for event in await api.events(id, after=3)] == ["end", "status"]


async def test_a_run_that_is_not_the_servers_is_followed_from_the_journal():
    run = Agent("a", model=(model := Held())).run("go", id="theirs")
    while not Journal().list():
        await asyncio.sleep(0.01)
    async with serving() as api:
        await api.events("theirs", until="call")
        following = asyncio.create_task(api.events("theirs"))
        await asyncio.sleep(0.05)
        model.go.set()
        assert "".join(event["text"] for event in await following if event["kind"] == "text") == "前半后半"
    await run


async def test_an_approval_is_listed_and_answered_once():
    sent = []

    @tool(approval=True)
    def send(to: str) -> str:
        """Send it."""
        sent.append(to)
        return "sent"

    async with serving(Agent("mail", model=ScriptedModel(call("send", to="lin"), "Done."), tools=[send])) as api:
        before = await api.events(id := await api.start("mail"))
        [question] = await api("GET", "/api/questions")
        assert (question["run"]["id"], question["arguments"], question["served"]) == (id, {"to": "lin"}, True)
        await api("POST", f"/api/runs/{id}/answer", 422, answers={"wrong": True})
        await api("POST", f"/api/runs/{id}/answer", answers={question["id"]: True}, by="王")
        after = await api.events(id, after=before[-2]["number"])
        assert [event["data"]["by"] for event in after if event["kind"] == "answer"] == ["王"]
        assert (after[-1]["status"], sent, await api("GET", "/api/questions")) == ("done", ["lin"], [])
        await api("POST", f"/api/runs/{id}/answer", 422, answers={question["id"]: True})


@pytest.mark.parametrize(("refuse", "expected"), [(False, ["lin"]), (True, [])])
async def test_a_yes_in_words_approves_unless_it_is_the_reason_for_a_refusal(refuse, expected):
    sent = []

    @tool(approval=True)
    def send(to: str) -> None:
        sent.append(to)

    async with serving(Agent("mail", model=ScriptedModel(call("send", to="lin"), "Done."), tools=[send])) as api:
        await api.events(id := await api.start("mail"))
        [question] = await api("GET", "/api/questions")
        await api("POST", f"/api/runs/{id}/answer", answers={question["id"]: "同意"}, refuse=refuse)
        await api.ended(id)
    assert sent == expected


async def test_a_waiting_run_can_be_cancelled():
    async with serving(Human("person")) as api:
        await api.ended(id := await api.start("person"))
        assert (await api("POST", f"/api/runs/{id}/cancel"))["status"] == "stopped"
        assert await api("GET", "/api/questions") == []
        await api("POST", f"/api/runs/{id}/cancel", 409)


async def test_a_run_out_of_budget_goes_on_with_a_larger_one():
    async with serving(Pipeline([echo("a"), echo("b")], name="p"), budget=Budget(calls=1)) as api:
        run = await api.ended(id := await api.start("p"))
        assert (run["status"], run["result"]["text"], run["result"]["output"]) == ("stopped", None, None)
        await api("POST", f"/api/runs/{id}/resume", budget={"calls": 2})
        assert (await api.ended(id))["result"]["text"] == "b: a: go"


@pytest.mark.parametrize("under", ["", "/teams"])
async def test_a_restart_takes_up_interrupted_runs_but_not_cancelled_ones(under):
    agent = Agent("a", model=(model := Held()))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(agent.run("go", id="not-served"), 0.05)
    async with serving(agent, under=under) as api:
        *kept, cancelled = [await api.start("a") for _ in range(3)]
        await api("DELETE", f"/api/runs/{cancelled}", 409)
        await api("POST", f"/api/runs/{cancelled}/resume", 409)
        await api("POST", f"/api/runs/{cancelled}/cancel")
    assert "interruption" in Journal().read(kept[0]).reason
    model.go.set()
    async with serving(agent, under=under, max_runs=1) as api, asyncio.timeout(10):
        while len((await api("GET", "/api/runs?status=done"))["runs"]) < 2:
            await asyncio.sleep(0.01)
    assert {info.id for info in Journal().list(status="stopped")} == {cancelled, "not-served"}


async def test_only_served_teams_are_started_answered_resumed_or_continued():
    asked = await Human("other").run("go", id="theirs")
    await echo().run("go", id="namesake", source={"team": "/somewhere/else.yaml"})
    Journal().export("namesake", "run.jsonl")
    with open("team.py", "w") as file:  # noqa: PTH123
        file.write("def echo(text: str) -> str:\n    return text\n")
    async with serving("team.py:echo") as api:
        await api("POST", "/api/runs", 404, team="team.py:echo")
        await api("POST", "/api/runs", 404, team="echo", after="run.jsonl")
        await api("POST", "/api/runs", 403, team="echo", after="namesake")
        await api("POST", "/api/runs/namesake/resume", 403)
        await api("POST", "/api/runs/theirs/answer", 403, answers={asked.questions[0].id: "hi"})
    with pytest.raises(InputError, match="two of the teams"):
        create_app(echo(), echo())


async def test_memories_are_never_shared_between_end_users_or_callers_with_no_name():
    agent = echo(memory="notes")
    async with serving(agent) as api:

        async def heard(task, **more):
            await api.ended(id := await api.start("echo", task, **more))
            return id, " ".join(turn.text for turn in agent.model.requests[-1].last.chain())

        lin, _ = await heard("my code is 1111", user="lin")
        nameless, _ = await heard("my code is 2222")
        assert "1111" in (await heard("my code?", user="lin"))[1]
        assert "2222" in (await heard("my code?", after=nameless))[1]
        for more in ({"user": "wu"}, {}):
            assert "code is" not in (await heard("my code?", **more))[1]
        await api("POST", "/api/runs", 422, team="echo", user="wu", after=lin)


async def test_the_same_id_starts_one_run_and_runs_past_the_limit_are_refused():
    async with serving(Agent("a", model=(model := Held())), max_runs=1) as api:
        await asyncio.gather(*(api.start("a", id="once") for _ in range(5)))
        await api("POST", "/api/runs", 409, team="a", task="another", id="once")
        await api("POST", "/api/runs", 429, team="a")
        model.go.set()
        await api.ended("once")
        assert model.calls == 1 and await api.start("a")


@pytest.mark.parametrize("under", ["", "/teams"])
async def test_strangers_and_bad_requests_are_refused(under):
    async with serving(echo(), under=under, max_bytes=5000, hosts=["moot.example"]) as api:
        for path in ("/api/runs", "/v1/models", "/api/openapi.json"):
            await api("GET", path, 401, {"authorization": "Bearer wrong"})
            await api("GET", path, 403, {"host": "other.example"})
            await api("GET", path, 403, {"origin": "http://localhost:1"})
            await api("GET", path, 200, {"host": "moot.example", "origin": "https://moot.example"})
        await api("POST", "/api/runs", 413, team="echo", task="x" * 5000)
        await api("POST", "/api/runs", 422, team="echo", model="another")
        assert Journal().list() == []
        await api("POST", "/api/runs", team="echo", task="\ud800")  # half a character is odd text, and no bad request
        async with api.http.get(f"{api.url}/", headers={"authorization": ""}) as page:
            assert page.status == 200 and "default-src 'none'" in page.headers["content-security-policy"]


async def test_the_openai_client_gets_the_final_answer_alone():
    first = echo("a")
    async with serving(Pipeline([first, Agent("b", model=ScriptedModel(lambda _: "答案"))], name="队")) as api:
        async with api.openai() as client:
            assert [model.id async for model in client.models.list()] == ["队"]
            said = [("system", "Be brief."), ("user", "I am Lin."), ("assistant", "Hello."), ("user", "Who am I?")]
            chat = {"model": "队", "messages": [{"role": role, "content": text} for role, text in said]}
            whole = await client.chat.completions.create(**chat, user="lin", temperature=0)
            async with client.chat.completions.stream(**chat, stream_options={"include_usage": True}) as stream:
                streamed = await stream.get_final_completion()
            with pytest.raises(openai.NotFoundError):
                await client.chat.completions.create(**chat | {"model": "other"})
        for completion in (whole, streamed):
            assert (completion.choices[0].message.content, completion.choices[0].finish_reason) == ("答案", "stop")
            assert completion.usage.total_tokens == Journal().read(completion.id).usage.tokens > 0
        heard = " ".join(turn.text for turn in first.model.requests[0].last.chain())
        assert all(text in heard for _, text in said)
        assert (await api("GET", f"/api/runs/{whole.id}"))["user"] == "lin"


@team
async def broken(task: str) -> str:
    raise ValueError("broke")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("member", "status"),
    [(broken, "failed"), (echo(budget=Budget(calls=0)), "stopped")],
)
async def test_an_unfinished_run_is_an_error_to_the_openai_client_and_is_not_retried(member, status, stream):
    async with serving(member) as api, api.openai() as client:
        with pytest.raises(openai.APIError) as raised:
            messages = [{"role": "user", "content": "go"}]
            async for chunk in await client.chat.completions.create(
                model=member.name, messages=messages, stream=stream
            ):
                assert not chunk.choices[0].delta.content and not chunk.choices[0].finish_reason
    [run] = Journal().list()
    assert raised.value.code == run.status == status and run.id in raised.value.message


async def test_an_image_reaches_the_model_and_a_remote_one_is_refused():
    def chat(url):
        parts = [{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": {"url": url}}]
        return {"model": "echo", "messages": [{"role": "user", "content": parts}]}

    async with serving(agent := echo()) as api:
        await api("POST", "/v1/chat/completions", **chat("data:image/png;base64,AAAA"))
        await api("POST", "/v1/chat/completions", 422, **chat(f"{api.url}/a.png"))
    assert [list(request.last.images) for request in agent.model.requests] == [["data:image/png;base64,AAAA"]]


def test_a_teams_links_join_its_members():
    a, b = echo("a"), echo("b")
    for member in (
        Graph({"first": Node(a), "second": Node(b, needs=["first"])}),
        StateMachine({"first": State(a, next="second"), "second": State(b)}),
        Network([a, b], links={"a": ["b"]}),
    ):
        data = shapes.team_data(member)
        assert data["links"] == [tuple(each["name"] for each in data["members"])]
    assert shapes.team_data(Planner(a, [b]))["links"] == [("a", "b"), ("b", "a")]


async def test_a_request_that_waits_for_postgresql_holds_up_no_other(postgres):
    async with serving(Pipeline([str.upper], name="loud")) as client:
        await client.ended(id := await client.start("loud"))
        await asyncio.to_thread(postgres.stop)
        try:
            waiting = [asyncio.create_task(each) for each in (client.start("loud"), client.ended(id))]
            await asyncio.sleep(0.3)
            assert len(await client("GET", "/api/teams")) == 1 and not any(each.done() for each in waiting)
        finally:
            await asyncio.to_thread(postgres.start)
        assert (await client.ended((await asyncio.gather(*waiting))[0]))["status"] == "done"


@pytest.mark.slow
async def test_races_with_a_cancel_or_a_delete_get_true_answers():
    async def status(method, path, **body):
        async with client.http.request(method, client.url + path, json=body or None) as response:
            return response.status

    async with serving(Pipeline([Human("first"), Human("second")], name="asking")) as client:
        for _ in range(15):
            run = await client.ended(await client.start("asking"))
            path, answers = f"/api/runs/{run['id']}", {run["questions"][0]["id"]: "x"}
            _, cancel = await asyncio.gather(
                status("POST", f"{path}/answer", answers=answers), status("POST", f"{path}/cancel")
            )
            assert (cancel, (await client.ended(run["id"]))["status"]) in [(202, "stopped"), (202, "waiting")]
            reads = [status("GET", path) for _ in range(4)]
            assert {*await asyncio.gather(*reads[:2], status("DELETE", path), *reads[2:])} <= {200, 204, 404}
