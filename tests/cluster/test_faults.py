"""200 runs are in flight, and something breaks."""

import asyncio
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from moot import Journal, MootError

pytestmark = pytest.mark.timeout(300)

RUNS = 200


class Load:
    """Once it has started, its runs are at every stage, side effects included."""

    def __init__(self, cluster):
        self.cluster, cluster.service.latency = cluster, 0.1
        self.workers = cluster.workers("gated", "a", "b", CREW_SEND_SECONDS="0.2", MOOT_SILENCE_SECONDS="")

    async def start(self):
        self.runs = [self.cluster.team("gated").run(f"t{n}") for n in range(RUNS)]
        await self.cluster.until(lambda: len(set(self.cluster.lines("held"))) == RUNS, seconds=150)
        Path("open").touch()
        await self.cluster.until(lambda: len(self.cluster.lines("sent")) >= 10)

    async def check(self):
        """Gives the results, and the runs in which a call was made again."""
        results, sent = await asyncio.gather(*self.runs), Counter(self.cluster.lines("sent"))
        assert max(sent.values()) == 1
        records = [Journal().read(result.run_id) for result in results]
        for number, (result, record) in enumerate(zip(results, records, strict=True)):
            if result.status == "done":
                assert (result.text, sent[f"t{number}..."]) == (f"t{number}... sent.", 1)
            else:
                assert [(each.kind, each.tool) for each in result.questions] == [("happened", "send")]
            replies = Counter(e.step for e in record.events() if e.kind == "reply" and e.data["status"] == "done")
            assert max(replies.values()) == 1
        asked = Counter(request["messages"][-1]["content"] for request in self.cluster.service.requests)
        # Only a call that was in flight, and so never recorded, may be made again: at most one for each run.
        again = Counter(text.partition(".")[0] for text, count in asked.items() for _ in range(count - 1))
        assert max(again.values(), default=0) <= 1
        return results, again


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.slow
async def test_a_lost_workers_runs_go_on_elsewhere(cluster, postgres, how):
    load = Load(cluster)
    await load.start()
    owners = postgres.sql("SELECT count(DISTINCT owner) FROM moot.runs")
    load.workers[0].send_signal(how)
    await cluster.until(lambda: not Journal().list(status="running"))
    before = postgres.sql("SELECT count(*) FROM moot.entries"), cluster.lines("sent")
    load.workers[0].send_signal(signal.SIGCONT)
    await asyncio.sleep(1.5 * (how == signal.SIGSTOP))
    assert (postgres.sql("SELECT count(*) FROM moot.entries"), cluster.lines("sent")) == before
    await load.check()
    assert owners == "2"
    if how == signal.SIGSTOP:  # it is as good as new
        load.workers[1].kill()
        assert (await cluster.team("gated").run("t0")).status == "done"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.slow
async def test_a_takeover_takes_less_than_ten_seconds(cluster, how):
    """A stall of the machine adds to the time, so the test may try three times. `pytest -s` shows the times."""
    count, seconds = RUNS // 2, []
    [owner] = cluster.workers("gated", "owner", MOOT_SILENCE_SECONDS="")
    runs = [cluster.team("gated").run(f"t{n}") for n in range(count)]
    await cluster.until(lambda: len(cluster.lines("held")) >= count)
    while len(seconds) < 3 and min(seconds, default=10) >= 10:
        [spare] = cluster.workers("gated", "spare", MOOT_SILENCE_SECONDS="")
        Path("held").unlink()
        owner.send_signal(how)
        owner, lost = spare, time.monotonic()
        await cluster.until(lambda: len(set(cluster.lines("held"))) == count)
        seconds.append(time.monotonic() - lost)
    print(f"{how.name}: {seconds}")
    Path("open").touch()
    assert {result.status for result in await asyncio.gather(*runs)} == {"done"}
    assert min(seconds) < 10


@pytest.mark.parametrize("server", ["postgres", "temporal"])
@pytest.mark.slow
async def test_a_server_that_crashes_and_comes_back_costs_nothing(cluster, server, request):
    load, server = Load(cluster), request.getfixturevalue(server)
    await load.start()
    await asyncio.to_thread(server.stop, signal.SIGQUIT if server.program == "initdb" else signal.SIGKILL)
    await asyncio.sleep(4)
    await asyncio.to_thread(server.start)
    results, again = await load.check()
    assert ({result.status for result in results}, again) == ({"done"}, {})
    assert (await cluster.team("gated").run("t0")).status == "done"


@pytest.mark.slow
async def test_a_run_whose_workflow_is_gone_is_not_forgotten(cluster, temporal):
    await cluster.team("talk").run("x", id="r").detach()
    await asyncio.to_thread(temporal.cli, "workflow", "terminate", "--workflow-id", cluster.in_temporal("r"))
    cluster.workers("talk", "w")
    assert (await cluster.team("talk").run("x", id="r")).text == "x."


@pytest.mark.slow
async def test_a_run_that_kills_every_worker_is_failed_in_the_end(cluster):
    run = cluster.team("poison").run("x")
    ended, deaths = asyncio.ensure_future(run), 0
    while not ended.done():
        for worker in cluster.workers("poison", "a", "b", "c"):
            await cluster.until(lambda worker=worker: ended.done() or worker.poll() is not None)
            deaths += worker.poll() is not None
    with pytest.raises(MootError, match="8 workers in a row were lost"):
        await ended
    assert deaths == 8
