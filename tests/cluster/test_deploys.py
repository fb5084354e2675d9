"""Runs in flight outlive a change of the team's code, and of moot's own."""

import asyncio
import lzma
from pathlib import Path

import pytest

from moot import Journal, teamfile

VERSIONS = Path(__file__).with_name("versions.py")


@pytest.fixture
def make_order(cluster):
    return teamfile.load(f"{VERSIONS}:make_order").member.function


async def worker(cluster, version, *pools):
    options = [f"--pool={pool}" for pool in pools]
    process = cluster.command("worker", f"{VERSIONS}:order", "--drain-seconds=0.2", *options, CREW_VERSION=version)
    assert (await asyncio.to_thread(process.stderr.readline)).startswith("working on")
    return process


async def drain(process):
    process.terminate()
    assert await asyncio.to_thread(process.wait) == 0


def approve(team, run_id):
    return team.resume(run_id, answers={question.id: True for question in Journal().read(run_id).questions})


@pytest.mark.slow
async def test_a_rolling_deploy_repeats_no_call_and_doubles_no_side_effect(cluster, make_order):
    old, new, tasks = make_order("old"), make_order("new"), ["quick 1", "quick 2", "slow 1", "slow 2"]
    first, old_office = await asyncio.gather(worker(cluster, "old", "any"), worker(cluster, "old", "office"))
    runs = [old.run(task, id=task.replace(" ", "-")) for task in tasks]
    assert [(await run).status for run in runs[:2]] == ["waiting"] * 2
    await cluster.until(lambda: len(cluster.lines("held")) == 4)

    await worker(cluster, "new", "any")
    await drain(first)
    Path("open").touch()
    assert [(await run).status for run in runs[2:]] == ["waiting"] * 2
    ending = asyncio.gather(*(approve(new, run.id) for run in runs))
    await cluster.until(lambda: len(cluster.lines("paid")) == 4)
    await asyncio.sleep(0.5)
    assert (ending.done(), cluster.lines("stamped")) == (False, [])  # the pool's only worker lacks the function

    await worker(cluster, "new", "office")
    await drain(old_office)
    assert [result.text for result in await ending] == [f"{task}. stamped" for task in tasks]
    assert cluster.service.calls == 4
    for file in ("sent", "paid", "stamped"):
        assert sorted(cluster.lines(file)) == [f"{task}." for task in tasks]


@pytest.mark.slow
async def test_an_old_worker_ends_a_run_of_the_new_code_without_the_added_step(cluster, make_order):
    new = make_order("new")
    first = await worker(cluster, "new", "any", "office")
    assert (await new.run("quick", id="mixed")).status == "waiting"
    await asyncio.gather(drain(first), worker(cluster, "old", "any"))
    result = await approve(new, "mixed")
    assert (result.status, result.text, cluster.service.calls) == ("done", "quick.", 1)
    assert [cluster.lines(file) for file in ("sent", "paid", "stamped")] == [["quick."], ["quick."], []]


@pytest.mark.slow
async def test_runs_that_the_first_release_left_queued_or_half_done_go_on(cluster, make_order, postgres, monkeypatch):
    """The dump is from 0.1.0, whose worker was killed while it held `half`. Temporal knows none of these runs."""
    url = postgres.database("format_1_queued")
    postgres.sql(lzma.decompress(Path(__file__).with_name("format-1-queued.sql.xz").read_bytes()).decode(), url)
    monkeypatch.setenv("MOOT_JOURNAL", url)
    Path("open").touch()
    await worker(cluster, "old", "any")
    await cluster.until(lambda: {run.status for run in Journal().list()} == {"waiting"})
    results = await asyncio.gather(*(approve(make_order("old"), id) for id in ("asked", "half", "queued")))
    assert [result.text for result in results] == ["asked.", "slow half.", "queued."]
    assert (cluster.service.calls, cluster.lines("sent"), len(cluster.lines("paid"))) == (1, ["queued."], 3)
