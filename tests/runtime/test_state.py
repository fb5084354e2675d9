import asyncio
import time
from dataclasses import dataclass

import pytest

from moot import Agent, Conflict, Context, Human, Journal, MootError, Parallel, Pipeline, state_tools, team, tool
from moot.testing import ScriptedModel, call

pytestmark = pytest.mark.usefixtures("either_store")


async def everything(text, ctx: Context):
    return {key: [each.value, each.version, each.writer] for key, each in (await ctx.state.prefix("n")).items()}


async def test_atomic_updates_from_tasks_and_threads_all_count():
    def in_a_thread(text, ctx: Context):
        for _ in range(10):
            ctx.state.update("n", lambda n: n + 1, 0)

    async def on_the_loop(text, ctx: Context):
        await asyncio.gather(*(ctx.state.update("n", lambda n: n + 1, 0) for _ in range(10)))

    result = await Pipeline([Parallel([in_a_thread, on_the_loop] * 5), everything]).run("x", id="r")
    assert result.output["n"][:2] == [100, 100]


@pytest.mark.parametrize("read_first", [True, False])
async def test_a_stale_write_names_both_writers(read_first):
    def writer(name, pause):
        async def write(text, ctx: Context):
            if read_first:
                await ctx.state.get("plan")
            await asyncio.sleep(pause)
            await ctx.state.set("plan", name)

        return tool(write, name=name, idempotent=True)

    with pytest.raises(Conflict, match="乙 cannot write 'plan': 甲 has written version 1"):
        await Parallel([writer("甲", 0.01), writer("乙", 0.03)]).run("x")
    assert (await Pipeline([writer("甲", 0), writer("乙", 0)]).run("x")).status == "done"


async def test_no_write_is_lost_between_tasks_or_deep_branches():
    @team
    async def increments(task, ctx: Context):
        async def add():
            count = await ctx.state.get("n", 0)
            await asyncio.sleep(0.01)
            await ctx.state.set("n", count + 1)

        await asyncio.gather(add(), add())

    @tool(idempotent=True)
    async def write(text, ctx: Context):
        await ctx.state.set("n", text)

    slow = Agent("slow", model=ScriptedModel("late", latency=0.03))
    for flow in (increments, Parallel([write, Pipeline([slow, write])])):
        with pytest.raises(Conflict):
            await flow.run("x", journal=Journal())


async def test_a_run_that_ended_on_a_conflict_reads_again_when_resumed():
    @tool(idempotent=True)
    async def add(text, ctx: Context):
        count = await ctx.state.get("n", 0)
        await asyncio.sleep(0.01)
        await ctx.state.set("n", count + 1)

    flow = Pipeline([Parallel([add, add]), everything])
    with pytest.raises(Conflict):
        await flow.run("x", id="r")
    assert (await flow.resume("r")).output["n"][0] == 2


async def test_values_have_versions_writers_and_times_and_survive_a_resume():
    @team
    async def job(task, ctx: Context):
        notes = ["first"]
        await ctx.state.set("notes", notes)
        notes.append("never written")
        await Agent("analyst", model=ScriptedModel("figures")).run(task)
        await Human().run(task)
        await ctx.state.set("notes", [*await ctx.state.get("notes"), await ctx.state.get("analyst")])
        assert 0 <= time.time() - (await ctx.state.read("notes")).time < 60
        assert await ctx.state.get("missing", 7) == 7
        return await tool(everything).run(task)

    waiting = await job.run("x")
    result = await job.resume(waiting.run_id, answers={waiting.questions[0].id: "go"})
    assert result.output == {"notes": [["first", "figures"], 2, "job"]}


async def test_agents_share_state_through_tools():
    model = ScriptedModel(
        call("write_state", key="n", value=1),
        call("write_state", key="n", value=2),
        call("read_state", key="n"),
        [call("write_state", key="n", value=2, version=1), call("append_state", key="notes", item="hi")],
        call("list_state"),
        "done",
    )
    await Agent("a", model=model, tools=state_tools()).run("x")
    assert "a has written version 1" in model.requests[2].last.text
    assert model.requests[3].last.text == '{"value":1,"version":1,"writer":"a"}'
    assert model.requests[5].last.text == '{"n":{"value":2,"version":2},"notes":{"value":["hi"],"version":1}}'


async def test_a_value_has_a_size_limit():
    async def hoard(text, ctx: Context):
        await ctx.state.set("k", "x" * 2_000_000)

    with pytest.raises(MootError, match="limit is 1,048,576"):
        await tool(hoard).run("x")


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("triage.intent", "refund"),
        ("triage.orders.1.id", 8),
        ("triage.nothing", "default"),
        ("triage.intent.deeper", "default"),
        ("limits.daily", 5),
        ("limits.v2", "its own key"),
        ("nobody.intent", "default"),
    ],
)
async def test_dots_lead_to_a_field_of_a_typed_result_or_a_stored_value(path, value):
    @dataclass
    class Ticket:
        intent: str
        orders: list[dict]

    def triage(text: str) -> Ticket:
        return Ticket("refund", [{"id": 7}, {"id": 8}])

    def look(ticket, ctx: Context):
        ctx.state.set("limits", {"daily": 5, "v2": "a field"})
        ctx.state.set("limits.v2", "its own key")
        return ctx.state.get(path, "default")

    assert (await Pipeline([triage, look]).run("x")).output == value
