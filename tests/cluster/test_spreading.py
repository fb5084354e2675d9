"""A large Map with a pool is done in parts, on several workers, and ends as it would in one process."""

import pytest
from random_teams import World, build

from moot import Journal, Map
from moot.cluster import Worker

ITEMS = [f"item {n}" for n in range(300)]


async def test_the_items_are_done_by_all_workers_and_leave_one_record(cluster, postgres):
    cluster.workers("dealt", "a", "b")
    team = cluster.team("dealt")
    run = team.run(ITEMS * 3)
    progress = [event.data["done"] async for event in run if event.kind == "progress"]
    result = await run
    assert (set(result.output), len(result.children), result.usage.calls) == ({"a", "b"}, 900, 900)
    assert (progress == sorted(progress), progress[-1], cluster.service.calls) == (True, 900, 900)
    assert (postgres.sql("SELECT count(*) FROM moot.runs"), [run.id for run in Journal().list()]) == ("1", [run.id])
    assert (await team.replay(run.id)).output == result.output


@pytest.mark.parametrize("seed", range(6))
async def test_random_teams_as_items_end_as_they_do_in_one_process(cluster, seed, monkeypatch):
    monkeypatch.setattr("moot.runtime._spreading.FEWEST_ITEMS", 4)
    monkeypatch.setattr("moot.runtime._spreading.ITEMS_IN_A_PART", 2)
    here, there, team = World(), World(), Map(build(seed), name=f"team{seed}", pool="any")
    expected = await team.run(ITEMS[:6], model=here.model, deps=here, ask=here.ask, temporal="", journal="here.db")
    async with Worker(team, model=there.model, deps=there):
        result = await team.run(ITEMS[:6], ask=there.ask)
    assert (result.text, sorted(there.sent)) == (expected.text, sorted(here.sent))
    assert (await team.replay(result.run_id)).text == expected.text
