"""What an operator sees in Temporal: labels, priorities and backlogs."""

import asyncio
import time
from contextlib import aclosing
from pathlib import Path

import pytest
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeActivityExecutionRequest, DescribeTaskQueueRequest
from temporalio.client import Client

from moot import Agent, InputError, Journal, Pipeline, run_each, tool
from moot.cluster import Worker
from moot.ext import Member
from moot.testing import ScriptedModel


@pytest.fixture
async def client(cluster, temporal):
    return await Client.connect(temporal.address)


async def eventually(read, expected):
    """Temporal's lists and statistics lag behind the facts."""
    deadline = time.monotonic() + 30
    while (found := await read()) != expected and time.monotonic() < deadline:
        await asyncio.sleep(0.1)
    assert found == expected


async def found_by(listing, query):
    return sorted([label(each, "MootRun") async for each in listing(query)])


def label(execution, name):
    return next(pair.value for pair in execution.typed_search_attributes if pair.key.name == name)


async def backlog(client, cluster, name):
    request = DescribeTaskQueueRequest(
        namespace="default",
        task_queue=TaskQueue(name=cluster.in_temporal(name)),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        report_stats=True,
    )
    return (await client.workflow_service.describe_task_queue(request)).stats.approximate_backlog_count


@tool(pool="gpu", idempotent=True)
async def shout(text: str) -> str:
    while text == "slow" and not Path("open").exists():
        await asyncio.sleep(0.02)
    return text.upper()


@tool(approval=True)
def post(text: str) -> str:
    return text


async def test_runs_and_placed_calls_are_found_by_team_user_run_and_status(client):
    team, runs, calls = Pipeline([shout, post], name="公告"), client.list_workflows, client.list_activities
    async with Worker(team, pools=["any", "gpu"]):
        asked = await team.run("quick", id="asked", user="林")
        slow = team.run("slow", id="slow", user="wu")
        for listing, query, expected in [
            (runs, "MootTeam = '公告'", ["asked", "slow"]),
            (runs, "MootUser = '林' AND MootStatus = 'waiting'", ["asked"]),
            (runs, "MootTeam = '公告' AND MootStatus = 'running'", ["slow"]),
            (calls, "MootTeam = '公告' AND ExecutionStatus = 'Running'", ["slow"]),
            (calls, "MootUser = '林' AND ExecutionStatus = 'Completed'", ["asked"]),
            (calls, "MootRun = 'slow'", ["slow"]),
        ]:
            await eventually(lambda listing=listing, query=query: found_by(listing, query), expected)
        Path("open").touch()
        await slow
        await team.resume("asked", answers={asked.questions[0].id: True})

        async def statuses():
            return sorted([label(each, "MootStatus") async for each in runs("MootRun = 'asked' AND MootUser = '林'")])

        await eventually(statuses, ["done", "waiting"])


class Numbers(Member):
    """A pattern from outside moot, with enough items to be spread."""

    async def work(self, ctx):
        member, texts = tool(lambda text: text.upper(), name="upper", idempotent=True), {}

        async def finish(index, run, slot):
            result = await run
            texts[index] = result.text
            slot.close(result.usage)

        async with (
            asyncio.TaskGroup() as group,
            aclosing(ctx.start_items(256, 2, lambda index, said: texts.update({index: said[0].text}))) as starting,
        ):
            async for index, slot in starting:
                group.create_task(finish(index, member.run(f"a{index}", index=index, slot=slot), slot))
        return [texts[index] for index in range(256)]


@pytest.mark.slow
async def test_the_parts_of_a_spread_pattern_are_found_under_its_run(client):
    team = Numbers(name="numbers", pool="any")
    async with Worker(team):
        assert (await team.run("x", id="whole", user="u")).output == [f"A{n}" for n in range(256)]
        query = "MootTeam = 'numbers' AND MootUser = 'u' AND MootStatus = 'done'"
        await eventually(lambda: found_by(client.list_workflows, query), ["whole"] * 3)


async def test_temporal_holds_nothing_of_a_placed_calls_large_argument_and_result(client):
    team = Pipeline([shout], name="loud")
    async with Worker(team, pools=["any", "gpu"]):
        assert (await team.run("secret" * 500_000, id="loud")).text == "SECRET" * 500_000
        await eventually(lambda: found_by(client.list_workflows, "MootTeam = 'loud' AND MootStatus = 'done'"), ["loud"])
    [call] = [each async for each in client.list_activities("MootTeam = 'loud'")]
    [run] = [each async for each in client.list_workflows("MootTeam = 'loud'")]
    request = DescribeActivityExecutionRequest(
        namespace="default", activity_id=call.activity_id, include_input=True, include_outcome=True
    )
    described = await client.workflow_service.describe_activity_execution(request)
    history = await client.get_workflow_handle(run.id).fetch_history()
    held = b"".join(message.SerializeToString() for message in (described, *history.events))
    assert b"payload" in held
    assert (b"secret" in held.lower(), len(held) < 20_000) == (False, True)


@pytest.mark.slow
async def test_turns_and_urgent_runs_go_ahead_of_a_backlog_of_rows(client):
    heard = []

    async def reply(request):
        heard.append(request.last.text)
        while not Path("open").exists():
            await asyncio.sleep(0.02)
        return "ok"

    async def scheduled():
        runs = [client.get_workflow_handle(each.id) async for each in client.list_workflows("MootTeam = 'ranked'")]
        return sum([bool((await run.describe()).raw_description.pending_activities) for run in runs])

    agent = Agent("ranked")
    Path("rows.csv").write_text("text\n" + "".join(f"row {n}\n" for n in range(40)))
    async with Worker(agent, model=ScriptedModel(reply), max_runs=1):
        rows = asyncio.ensure_future(run_each(agent, "rows.csv", "out.csv", max_parallel=40))
        await eventually(scheduled, 40)
        turns = [agent.run(f"first {n}", session=f"s{n}") for n in range(3)]
        urgent = [agent.run(f"first {n}", priority=1) for n in range(3, 6)]
        await eventually(scheduled, 46)
        Path("open").touch()
        await asyncio.gather(rows, *turns, *urgent)
    places = [place for place, text in enumerate(heard) if "first" in text]
    # Each partition of a queue keeps its own order, so some rows may come between. In order of arrival they are last.
    assert (len(places), sum(places) / 6 < 23) == (6, True), places


async def test_each_kind_of_run_has_its_priority_unless_one_is_given(client):
    agent = Agent("graded")
    Path("rows.csv").write_text("text\na row\n")
    async with Worker(agent, model=ScriptedModel(lambda request: "ok")):
        await asyncio.gather(
            agent.run("x", user="plain"),
            agent.run("x", user="turn", session="s"),
            agent.run("x", user="given", session="t", priority=5),
            run_each(agent, "rows.csv", "out.csv", user="row"),
        )

    async def priorities():
        runs = [await client.get_workflow_handle(each.id).describe() async for each in client.list_workflows(query)]
        return {label(run, "MootUser"): run.raw_info.priority.priority_key for run in runs}

    query = "MootTeam = 'graded'"
    await eventually(priorities, {"plain": 3, "turn": 2, "given": 5, "row": 4})


@pytest.mark.parametrize("priority", [0, 6, True, 2.0, "high"])
async def test_a_bad_priority_is_refused_and_leaves_no_run(cluster, priority):
    with pytest.raises(InputError, match="priority= takes a whole number from 1"):
        await Agent("a").run("x", priority=priority)
    assert Journal().list() == []


@pytest.mark.slow
async def test_the_backlogs_of_runs_and_of_a_pool_can_be_read_as_an_autoscaler_would(client, cluster):
    team = Pipeline([shout], name="scaled")

    async def backlogs():
        return [await backlog(client, cluster, name) for name in ("scaled", "scaled@gpu")]

    async with Worker(team, max_runs=2):
        runs = [team.run(f"task {n}") for n in range(5)]
        await eventually(backlogs, [3, 2])
        async with Worker(team, pools=["gpu"]):
            await asyncio.gather(*runs)
