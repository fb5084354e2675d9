"""What the API says of a run's steps."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import TypeAdapter
from server.test_api import Held, echo, serving

from moot import Agent, Budget, Context, Graph, Journal, Leader, Map, Model, Node, Pipeline, Price, Redact, team, tool
from moot.server import _shapes as shapes
from moot.testing import FakeClock, Fault, MockService, ScriptedModel, call

pytestmark = pytest.mark.usefixtures("either_store")


def walk(step):
    yield step
    for child in step["children"]:
        yield from walk(child)


def steps(run, **fields):
    TypeAdapter(shapes.Run).validate_python(run)
    return [step for step in walk(run["root"]) if fields.items() <= step.items()]


async def cut_short(member, model, clock):
    """Interrupts a run two seconds into its model call, and lets five minutes go by."""
    running = asyncio.ensure_future(member.run("go", id="r", clock=clock))
    while not model.calls:
        await asyncio.sleep(0.005)
    await clock.advance(2)
    running.cancel()
    await asyncio.wait([running])
    await clock.advance(300)


async def test_a_pause_is_no_part_of_a_steps_time():
    model, clock = Held(), FakeClock(1000)
    member = Pipeline([echo(), Agent("slow", model=model)], name="pair")
    await cut_short(member, model, clock)
    async with serving() as api:
        resumed = asyncio.ensure_future(member.resume("r", clock=clock))
        while model.calls < 2 or (run := await api("GET", "/api/runs/r"))["root"]["status"] != "unfinished":
            await asyncio.sleep(0.01)
        assert [(step["status"], step["ended"]) for step in steps(run, name="slow")] == [("unfinished", None)]
        await clock.advance(3)
        model.go.set()
        await resumed
        run = await api("GET", "/api/runs/r")
    first, second = steps(run, kind="model")
    assert (first["seconds"], first["pauses"]) == (0, [])
    for step in (second, run["root"]):
        assert (step["seconds"], step["pauses"], step["ended"]) == (5, [[1002, 1302]], 1305)
    shown = await asyncio.to_thread(subprocess.check_output, [sys.executable, "-m", "moot", "show", "r"], text=True)
    [line] = [line for line in shown.splitlines() if " held " in line]
    assert " 5.0s, paused for 5m00s" in line


async def test_a_run_that_waits_twice_ends_with_its_latest_step():
    @team
    async def twice(task: str, ctx: Context):
        await ctx.ask("one?")
        await ctx.sleep(4)
        return await ctx.ask("two?")

    clock = FakeClock(1000)
    [question] = (await twice.run("go", id="r", clock=clock)).questions
    await clock.advance(300)
    resumed = asyncio.ensure_future(twice.resume("r", answers={question.id: "a"}, clock=clock))
    await clock.until_waiting()
    await clock.advance(4)
    await resumed
    root = Journal().read("r").root
    assert (root.seconds, root.pauses, root.ended) == (4, [(1000, 1300)], 1304)


async def test_ends_are_in_order_within_a_millisecond():
    second_has_ended = asyncio.Event()

    @team
    async def first(task: str):
        await second_has_ended.wait()
        return task

    @team
    async def both(task: str):
        slow = asyncio.ensure_future(first.run(task))
        await echo("second").run(task)
        second_has_ended.set()
        return await slow

    await both.run("go", id="r", clock=FakeClock())
    async with serving() as api:
        one, two = (await api("GET", "/api/runs/r"))["root"]["children"]
    assert one["ended"] == two["ended"] and one["number"] < two["number"] and one["end_order"] > two["end_order"]


async def test_a_call_has_the_name_and_parameters_of_the_model_that_answered():
    with MockService(Fault(401), "from the spare", "from the first") as service:
        spare = Model("spare", base_url=service.url, top_p=0.5, max_tokens=77)
        first = Model("first", base_url=service.url, temperature=0.1, max_tokens=500, fallbacks=[spare])
        async with serving(Agent("a", model=first)) as api:
            calls = []
            for _ in range(2):
                run = await api.ended(await api.start("a"))
                [step] = steps(run, kind="model")
                made = await api("GET", f"/api/runs/{run['id']}/calls/{step['number']}")
                calls.append((step["name"], made["model"], made["fallback_from"], made["request"]["params"]))
    assert calls == [
        ("spare", "spare", ["first"], {"top_p": 0.5, "max_tokens": 77}),
        ("first", "first", [], {"temperature": 0.1, "max_tokens": 500}),
    ]


async def test_a_failure_has_its_item_and_a_traceback_with_no_secret():
    key = "sk-" + "0123456789" * 2
    holder = Model("m", base_url="http://127.0.0.1:1/v1", api_key=key)

    def check(line: str) -> str:
        if line == "bad":
            raise ValueError(f"{key} was refused for {'lin' + '@example.com'} by {holder.name}")
        return line

    @team
    async def broken(task: str):
        return {}[task]

    each = Map(check, on_error="keep", name="each", middleware=[Redact(r"\w+@example\.com")])
    async with serving(each, Pipeline([broken], name="outer"), Map(check, name="strict")) as api:
        run = await api.ended(await api.start("each", "a\nb\nbad"))
        assert (run["root"]["pattern"], run["root"]["traceback"]) == ("Map", None)
        assert [step["item"] for step in run["root"]["children"]] == [1, 2, 3]
        function, called = steps(run, status="failed")
        text = function["traceback"]
        assert text == called["traceback"] and "test_facts.py" in text and "in check" in text and "ValueError" in text
        assert key not in str(run) and "lin@example.com" not in str(run) and "src/moot" not in text
        assert (await api.ended(await api.start("strict", "a\nb\nbad")))["reason"].startswith("item 3: ")
        outer, inner = steps(await api.ended(await api.start("outer")))
        assert outer["traceback"] is None and "return {}[task]" in inner["traceback"]


async def test_what_succeeds_at_another_try_is_not_failed():
    tries = []

    @tool(idempotent=True)
    def flaky(text: str) -> str:
        tries.append(text)
        if len(tries) % 2:
            raise OSError("not yet")
        return text

    async with serving(Graph({"node": Node(flaky, retries=1, backoff=0)}), Pipeline([flaky])) as api:
        [node] = steps(await api.ended(await api.start("Graph")), name="node")
        assert (node["status"], len(node["retries"])) == ("done", 1)
        id = await api.start("Pipeline")
        assert (await api.ended(id))["status"] == "failed"
        await api("POST", f"/api/runs/{id}/resume")
        ends = {(step["status"], step["reason"], step["traceback"]) for step in steps(await api.ended(id))}
        assert ends == {("done", "", None)}


async def test_a_worker_has_its_delegation():
    lead = Agent("lead", model=ScriptedModel(call("delegate", to="writer", task="写诗", attach=["task"]), "{{r1}}"))
    async with serving(Leader(lead, [echo("writer")])) as api:
        run = await api.ended(await api.start("lead"))
    assert [(step["name"], step["delegation"]) for step in steps(run) if step["delegation"]] == [
        ("writer", {"id": "r1", "task": "写诗"})
    ]


@pytest.mark.parametrize(
    ("value", "is_json"), [({"sum": "2*3*4"}, True), ('{"sum": "2*3*4"}', True), (7, True), ("[a](b)", False)]
)
async def test_data_is_told_from_prose(value, is_json):
    async with serving(tool(lambda task: value, name="f")) as api:
        run = await api.ended(await api.start("f", session="s"))
        [turn] = (await api("GET", "/api/sessions/s"))["turns"]
    assert run["result"]["is_json"] == run["root"]["is_json"] == turn["is_json"] == is_json
    assert run["result"]["output"] == value


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize(("kind", "amount"), [("calls", 0), ("tokens", 3), ("cost", 1e-07), ("seconds", 0.01)])
async def test_a_stopped_run_says_which_limit_stopped_it(kind, amount, own):
    budget = Budget(**{kind: amount})
    agent = Agent("a", model=ScriptedModel("x", latency=60, price=Price(1, 1)), budget=budget if own else None)
    async with serving(Pipeline([agent]), budget=None if own else budget) as api:
        run = await api.ended(await api.start("Pipeline"))
    assert run["limit"] == {"kind": kind, "amount": amount, "own": own}


async def test_a_run_goes_on_after_a_members_budget_is_raised_and_the_server_restarted():
    def desk(calls):
        model = ScriptedModel(lambda request: "ready" if request.last.role == "tool" else call("look"))
        return Pipeline([Agent("a", model=model, tools=[tool(lambda: "x", name="look")], budget=Budget(calls=calls))])

    async with serving(desk(1)) as api:
        id = await api.start("Pipeline")
        assert (await api.ended(id))["limit"]["own"]
    async with serving(desk(2)) as api:
        await api("POST", f"/api/runs/{id}/resume")
        run = await api.ended(id)
    assert (run["result"]["text"], run["limit"], run["usage"]["calls"]) == ("ready", None, 2)


async def test_only_a_runs_own_plain_files_are_downloaded_and_never_as_pages():
    folder, secret = Path("out").resolve(), Path("private").resolve()

    def write(task: str, ctx: Context):
        for name in ("报告.html", "gone", "linked", "inner/file"):
            (path := folder / name).parent.mkdir(exist_ok=True)
            path.write_text("<script>")
            ctx.emit("file", str(path))
        return "written"

    async with serving(write) as api:
        files = [{"name": "a.txt", "data": "aGk="}]
        run = await api.ended(id := await api.start("write", "题目", session="s", files=files))
        [turn] = (await api("GET", "/api/sessions/s"))["turns"]
        assert (turn["message"], turn["attached"], turn["files"]) == ("题目", ["a.txt"], run["result"]["files"])
        async with api.http.get(f"{api.url}/api/runs/{id}/files/0") as response:
            assert (await response.read(), response.content_type) == (b"<script>", "application/octet-stream")
            assert (response.content_disposition.type, response.content_disposition.filename) == (
                "attachment",
                "报告.html",
            )
            assert response.headers["x-content-type-options"] == "nosniff"
        secret.mkdir()
        (secret / "file").write_text("secret")
        for name in ("gone", "linked", "inner/file"):
            (folder / name).unlink()
        (folder / "linked").symlink_to(secret / "file")
        (folder / "inner").rmdir()
        (folder / "inner").symlink_to(secret)
        for number, status in {1: 404, 2: 403, 3: 403, 4: 404, -1: 422}.items():
            await api("GET", f"/api/runs/{id}/files/{number}", status)
        await api("GET", f"/api/runs/{id}/files/0", 401, {"authorization": ""})
