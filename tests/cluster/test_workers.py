import asyncio
import json
import signal
from pathlib import Path

import aiohttp
import pytest
from random_teams import World, build

from moot import Agent, Budget, InputError, Journal, Model, MootError, Pipeline, Reply
from moot.cluster import Worker
from moot.testing import Fault, ScriptedModel

CREW = Path(__file__).with_name("crew.py")


@pytest.mark.parametrize("pool", [None, "any"])
@pytest.mark.slow
async def test_random_nested_teams_end_as_they_do_in_one_process(cluster, pool):
    async def compare(seed):
        here, there, team = World(), World(), Pipeline([build(seed)], name=f"team{seed}")
        expected = await team.run("go", model=here.model, deps=here, ask=here.ask, temporal="", journal="here.db")
        async with Worker(team, model=there.model, deps=there):
            result = await team.run("go", ask=there.ask, pool=pool)
        assert (result.text, sorted(there.sent)) == (expected.text, sorted(here.sent)), seed
        assert (await team.replay(result.run_id)).text == expected.text

    for seeds in (range(8), range(8, 16)):
        await asyncio.gather(*map(compare, seeds))


async def test_a_reply_streams_across_machines_and_a_retry_starts_it_again(cluster):
    cluster.workers("talk", "w")
    replies = iter([Fault("broken", after="坏" * 30), "好" * 40])
    cluster.reply, cluster.service.token_latency = lambda request: next(replies), 0.03
    run = cluster.team("talk").run("hello")
    events = [event async for event in run]
    kinds = [event.kind for event in events]
    pieces = [event.text for event in events[kinds.index("retry") :] if event.kind == "text"]
    assert [kind for kind in kinds if kind != "text"] == ["start", "call", "retry", "reply", "end"]
    assert ("".join(pieces), len(pieces) > 2, (await run).text) == ("好" * 40, True, "好" * 40)


@pytest.mark.parametrize("how", ["handle", "journal"])
async def test_cancelling_reaches_the_worker_and_keeps_the_text_so_far(cluster, how):
    cluster.workers("talk", "w")
    cluster.reply = lambda request: Fault("silent", after="so far")
    run = cluster.team("talk").run("hello")
    async for event in run:
        if event.kind == "text" and event.text.endswith("ar"):
            run.cancel() if how == "handle" else Journal().cancel(run.id)
    result = await run
    assert (result.status, result.reason, result.partial) == ("stopped", "cancelled", "so far")


async def test_a_run_waits_for_a_worker_and_can_be_left_joined_or_cancelled_meanwhile(cluster):
    talk = cluster.team("talk")
    await talk.run("one", id="left").detach()
    await talk.run("two", id="dropped").detach()
    assert {(info.status, info.reason) for info in Journal().list()} == {("running", "waiting for a worker")}
    assert Journal().cancel("dropped")
    cluster.workers("talk", "w")
    assert ((await talk.run("one", id="left")).text, cluster.service.calls) == ("one.", 1)
    assert (await talk.resume("dropped")).text == "two."


@pytest.mark.slow
async def test_a_waiting_run_holds_no_worker_and_an_answer_from_the_command_goes_to_the_next(cluster, monkeypatch):
    [first] = cluster.workers("approved", "first")
    started = cluster.command("run", f"{CREW}:approved", "邮件", "--id", "r")
    assert started.wait() == 4
    first.terminate()
    assert first.wait() == 0
    cluster.workers("approved", "second")
    monkeypatch.delenv("MOOT_TEMPORAL")  # the run remembers it
    answered = cluster.command("answer", "r", "yes", "--json")
    assert json.loads(answered.stdout.read())["output"] == {"title": "邮件 sent", "by": "second"}
    assert cluster.lines("sent") == ["邮件"]


async def test_the_caller_answers_in_place_and_gets_a_typed_result(cluster):
    cluster.workers("approved", "w")
    result = await cluster.team("approved").run("x", ask=lambda question: question.tool == "send")
    assert (result.output.by, result.steps["send"].text) == ("w", "x sent")


@pytest.mark.slow
async def test_ctrl_c_stops_the_run_in_the_cluster_and_the_same_id_goes_on(cluster):
    cluster.workers("talk", "w")
    cluster.reply = lambda request: Fault("silent") if cluster.service.calls == 1 else "at last"
    command = cluster.command("run", f"{CREW}:talk", "x", "--id", "r")
    await cluster.until(lambda: cluster.service.calls)
    command.send_signal(signal.SIGINT)
    assert (command.wait(), Journal().read("r").status) == (3, "stopped")
    assert cluster.command("run", f"{CREW}:talk", "x", "--id", "r").stdout.read() == "at last\n"


@pytest.mark.slow
async def test_a_server_hands_its_runs_over_and_they_outlive_it(cluster):
    cluster.workers("talk", "w")
    release = []

    async def held(request):
        await cluster.until(lambda: release)
        return "done"

    cluster.reply = held
    server = cluster.command("serve", f"{CREW}:talk", "--port", "0", MOOT_TOKEN="t")
    url = server.stderr.readline().split()[-1].partition("#")[0]
    async with aiohttp.ClientSession(url, headers={"authorization": "Bearer t"}) as http:
        async with http.post("api/runs", json={"team": "说话人", "task": "x", "id": "r"}) as response:
            assert (response.status, (await response.json())["status"]) == (202, "running")
        await cluster.until(lambda: cluster.service.calls)
    server.terminate()
    server.wait()
    release.append(True)
    assert [event.text async for event in Journal().follow("r")][-1] == "done"
    assert (Journal().read("r").status, cluster.service.calls) == ("done", 1)


@pytest.mark.slow
async def test_a_worker_drains_without_repeating_a_call_or_leaving_one_in_doubt(cluster):
    [first] = cluster.workers("job", "first", CREW_SEND_SECONDS="0.5")
    cluster.service.latency = 0.3
    runs = []
    for number in range(30):
        runs.append(cluster.team("job").run(f"t{number}"))
        await asyncio.sleep(0.05)
    await cluster.until(lambda: cluster.lines("sent"))
    first.terminate()
    await cluster.until(lambda: first.poll() is not None)
    assert (first.returncode, first.stderr.read()) == (0, "draining\n")
    assert len(Journal().list(status="running")) > 10
    cluster.workers("job", "second")
    assert [result.text for result in await asyncio.gather(*runs)] == [f"t{n}... sent." for n in range(30)]
    assert (cluster.service.calls, len(cluster.lines("sent"))) == (4 * 30, 30)


@pytest.mark.slow
async def test_a_tool_that_blocks_the_event_loop_is_not_taken_for_a_dead_worker(cluster):
    cluster.workers("block", "a", "b")
    assert [(await cluster.team("block").run("x")).text] == cluster.lines("began")


async def test_the_callers_model_and_budget_come_before_the_workers(cluster):
    agent = Agent("a")
    async with Worker(agent, model=ScriptedModel(lambda request: "the worker's"), budget=Budget(calls=0)):
        assert (await agent.run("x")).reason == "budget: all 0 calls are used"
        assert (await agent.run("x", budget=Budget(calls=1))).text == "the worker's"
        with pytest.raises(MootError, match="DASHSCOPE_API_KEY"):
            await agent.run("x", model="dashscope:qwen3.7-plus", budget=Budget(calls=1))
    assert [info.status for info in Journal().list()] == ["failed", "done", "stopped"]


async def test_a_failure_is_raised_to_the_caller_and_a_conversation_is_continued(cluster):
    model = ScriptedModel(ValueError("no luck"), "one", lambda request: Reply(str(len(request.messages))))
    agent = Agent("a")
    async with Worker(agent, model=model):
        with pytest.raises(MootError, match=r"a: ValueError: no luck \(run r\)"):
            await agent.run("x", id="r")
        assert (await agent.run("y", after=await agent.resume("r"))).text == "4"


async def test_teams_with_the_same_default_name_do_not_get_each_others_runs(cluster):
    upper, lower = Pipeline([str.upper]), Pipeline([str.lower])
    async with Worker(upper), Worker(lower):
        results = await asyncio.gather(*(team.run("Ab") for team in [upper, lower] * 5))
    assert [result.text for result in results] == ["AB", "ab"] * 5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"deps": {}}, "Python objects cannot be sent"),
        ({"model": Model("m", base_url="http://localhost")}, "Python objects cannot be sent"),
        ({"journal": "runs.db"}, "keeps its runs in PostgreSQL"),
        ({"temporal": 7233}, "takes an address"),
    ],
)
async def test_what_cannot_work_in_a_cluster_is_refused_at_once(cluster, options, cause):
    with pytest.raises(InputError, match=cause):
        await Agent("a").run("x", **options)
    assert Journal().list() == []
