"""Temporal believes that work is in hand, but no worker has it."""

import asyncio
import json
from contextlib import suppress
from pathlib import Path
from subprocess import CalledProcessError

import pytest
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest, PollActivityTaskQueueRequest
from temporalio.client import Client

from moot import Journal

#: Less than the 60 s after which Temporal gives up on an activity by itself.
PATIENCE = 45


async def lose_a_task(temporal, queue, pool=""):
    """Take the next task in the name of the team's worker, and drop it, as an overloaded Temporal does."""
    service = (await Client.connect(temporal.address)).workflow_service
    kind = TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW
    described = await service.describe_task_queue(
        DescribeTaskQueueRequest(namespace="default", task_queue=TaskQueue(name=queue), task_queue_type=kind)
    )
    worker = max(described.pollers, key=lambda poller: poller.last_access_time.ToNanoseconds()).identity
    source = TaskQueue(name=f"{queue}@{pool}" if pool else queue)
    task = await service.poll_activity_task_queue(
        PollActivityTaskQueueRequest(namespace="default", task_queue=source, identity=worker)
    )
    assert task.task_token
    return task.workflow_execution.workflow_id


async def attempt_at(temporal, workflow):
    """The number of the attempt at a workflow's activity, or None if the workflow or the activity has not begun."""
    with suppress(CalledProcessError, KeyError):
        shown = await asyncio.to_thread(temporal.cli, "workflow", "describe", "-o", "json", "--workflow-id", workflow)
        [activity] = json.loads(shown)["pendingActivities"]
        return activity["attempt"]


@pytest.mark.slow
async def test_a_run_that_never_reached_its_living_worker_is_handed_out_again(cluster, temporal):
    cluster.workers("hold", "w", options=["--max-runs", "1"])
    first = cluster.team("hold").run("x")
    await cluster.until(lambda: cluster.lines("held"))
    second = cluster.team("hold").run("y")
    await lose_a_task(temporal, cluster.in_temporal("hold"))
    Path("open").touch()
    assert [result.text for result in await asyncio.wait_for(asyncio.gather(first, second), PATIENCE)] == ["w", "w"]


@pytest.mark.slow
async def test_a_lost_run_is_noticed_while_the_worker_is_full_and_older_runs_wait(cluster, temporal):
    cluster.workers("hold", "w", options=["--max-runs", "1"])
    team = cluster.team("hold")
    runs = [team.run("x", priority=4) for _ in range(40)]
    await cluster.until(lambda: cluster.lines("held") and len(Journal().list()) == 40)
    runs.append(urgent := team.run("y", priority=1))
    workflow = cluster.in_temporal(urgent.id)
    async with asyncio.timeout(PATIENCE):
        while not await attempt_at(temporal, workflow):
            await asyncio.sleep(0.2)
        while await lose_a_task(temporal, cluster.in_temporal("hold")) != workflow:
            pass
        while await attempt_at(temporal, workflow) == 1:
            await asyncio.sleep(0.5)
    Path("open").touch()
    assert {result.text for result in await asyncio.gather(*runs)} == {"w"}


@pytest.mark.slow
async def test_a_placed_call_that_never_reached_its_living_worker_is_handed_out_again(cluster, temporal):
    cluster.workers("fanned", "w")
    run = cluster.team("fanned").run("x")
    await cluster.until(lambda: cluster.postgres.sql("SELECT count(*) FROM moot.payloads") == "1")
    await lose_a_task(temporal, cluster.in_temporal("fanned"), "gpu")
    cluster.workers("fanned", "gpu:far")
    assert (await asyncio.wait_for(run, PATIENCE)).output == ["far"]


@pytest.mark.slow
async def test_a_run_whose_worker_is_only_slow_to_begin_stays_with_it(cluster, temporal):
    cluster.workers("stall", "w")
    first = cluster.team("stall").run("x")
    await cluster.until(lambda: cluster.lines("began"))
    second = cluster.team("stall").run("y")
    await cluster.until(lambda: len(Journal().list()) == 2)
    await asyncio.sleep(2)
    cluster.workers("stall", "watcher")
    await asyncio.sleep(10)
    attempt = await attempt_at(temporal, cluster.in_temporal(second.id))
    Path("open").touch()
    await asyncio.gather(first, second)
    assert attempt == 1


@pytest.mark.parametrize("former_team_has_a_worker", [False, True])
@pytest.mark.slow
async def test_a_run_does_not_wait_for_another_teams_workflow_of_the_same_id(cluster, former_team_has_a_worker):
    run_id, journal = f"reused-{former_team_has_a_worker}", Journal()
    await cluster.team("job").run("x", id=run_id).detach()
    journal.cancel(run_id)
    journal.delete(run_id)
    await cluster.team("talk").run("y", id=run_id).detach()
    cluster.workers("talk job" if former_team_has_a_worker else "talk", "w")
    result = await asyncio.wait_for(cluster.team("talk").run("y", id=run_id), PATIENCE)
    assert (result.text, cluster.service.calls) == ("y.", 1)
