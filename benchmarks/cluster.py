"""Steps a second on a cluster, beside one Temporal activity per step: python -m benchmarks.cluster [--repeats N]

A step is one call to the mock over HTTP. In each run three agents talk in turn, and each sees the whole transcript.
Both contestants record a step durably before the next. Servers, mock, workers and caller share this machine.
"limited" is moot with a stated rate limit. The last three are one run of a Map: "unplaced" has no pool, "placed" is too
small to be spread, so each of its calls is placed, and "spread" is done in parts. "alone" is one chat whose calls are
placed, one at a time.
"""

import argparse
import asyncio
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path

import aiohttp
import msgspec
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.environments import prepare
from benchmarks.measure import take_counters
from benchmarks.trials import mock
from moot import Agent, GroupChat, Map, Model
from moot.cluster import Worker as MootWorker
from scripts.servers import Postgres, Temporal

NAMES, SYSTEM, TASK = ["alice", "bob", "carol"], "You are a helpful assistant.", "Discuss the plan."
#: Runs, and the steps in each.
SHAPES = (200, 3), (200, 12), (100, 40)
#: Runs, and the items in each.
MAPS = {"unplaced": (1, 10_000), "spread": (1, 10_000), "placed": (4, 250)}


def url():
    return f"http://127.0.0.1:{os.environ['BENCH_PORT']}/v1"


def team(name):
    model = Model("mock-wait60000" if name == "held" else "mock", base_url=url(), stream=False)
    if name == "limited":
        model = Model("mock", base_url=url(), stream=False, api_key="limited", requests_per_minute=1_000_000)
    agents = [Agent(each, SYSTEM, model=model) for each in NAMES]
    if name in MAPS:
        return Map(agents[0], name=name, pool=None if name == "unplaced" else "any")
    if name == "alone":
        return GroupChat(agents, max_turns=100, name=name, pool="any")
    return GroupChat(agents, max_turns=int(name) if name.isdigit() else 40, name=name)


@workflow.defn(sandboxed=False)
class Chat:
    @workflow.run
    async def run(self, steps: int) -> str:
        said = [TASK]
        for _ in range(steps):
            said.append(await workflow.execute_activity("step", said, start_to_close_timeout=timedelta(seconds=60)))
        return said[-1]


async def serve(contestant):
    if contestant != "activities":
        async with MootWorker(team(contestant)):
            print(flush=True)
            await asyncio.Event().wait()
    http = aiohttp.ClientSession()

    @activity.defn
    async def step(said: list[str]) -> str:
        messages = [{"role": "system", "content": SYSTEM}, *({"role": "user", "content": text} for text in said)]
        async with http.post(f"{url()}/chat/completions", json={"model": "mock", "messages": messages}) as response:
            return msgspec.json.decode(await response.read())["choices"][0]["message"]["content"]

    client = await Client.connect(os.environ["MOOT_TEMPORAL"])
    options = {"workflow_runner": UnsandboxedWorkflowRunner(), "max_concurrent_activities": 500}
    async with Worker(client, task_queue=os.environ["BENCH_QUEUE"], workflows=[Chat], activities=[step], **options):
        print(flush=True)
        await asyncio.Event().wait()


@contextmanager
def workers(contestant, count):
    with ExitStack() as stack:
        command = [sys.executable, "-m", "benchmarks.cluster", "--serve", contestant]
        started = [stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE)) for _ in range(count)]
        for process in started:
            stack.callback(process.kill)
            process.stdout.readline()
        yield started


async def drive(contestant, runs, steps):
    if contestant != "activities":
        member = team(str(steps) if contestant == "moot" else contestant)
        task = [f"item {n}" for n in range(steps)] if contestant in MAPS else TASK
        return [result.text for result in await asyncio.gather(*(member.run(task) for _ in range(runs)))]
    client, queue = await Client.connect(os.environ["MOOT_TEMPORAL"]), os.environ["BENCH_QUEUE"]
    ids = (f"{queue}-{time.time()}-{n}" for n in range(runs))
    return await asyncio.gather(*(client.execute_workflow(Chat.run, steps, id=id, task_queue=queue) for id in ids))


def cpu(pid):
    """Seconds used by a process and all below it, from Linux's /proc."""
    try:
        ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
        below = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    return ticks / os.sysconf("SC_CLK_TCK") + sum(map(cpu, below))


@contextmanager
def cluster(contestant, count):
    """Fresh servers and workers. Gives what tells the CPU seconds of each worker, each server and the caller."""
    with Postgres() as postgres, Temporal() as temporal:
        os.environ.update(MOOT_JOURNAL=postgres.url, MOOT_TEMPORAL=temporal.address, BENCH_QUEUE="steps")
        with workers(contestant, count) as started:
            servers = postgres.process.pid, temporal.process.pid
            yield lambda: [*(cpu(each.pid) for each in started), *map(cpu, servers), time.process_time()]


def trial(contestant, count, runs, steps, port):
    """Steps a second, and then ms of CPU for each."""
    with cluster(str(steps) if contestant == "moot" else contestant, count) as spent:
        asyncio.run(drive(contestant, min(runs, 10), 10 if contestant in MAPS else steps))
        take_counters(port)
        before, began = spent(), time.perf_counter()
        asyncio.run(drive(contestant, runs, steps))
        seconds, after = time.perf_counter() - began, spent()
        if (requests := take_counters(port)["requests"]) != runs * steps:
            sys.exit(f"{contestant} made {requests} requests, not {runs * steps}")
    costs = [1000 * (b - a) / requests for a, b in zip(before, after, strict=True)]
    return requests / seconds, sum(costs[:count]), max(costs[:count]), *costs[count:]


def standing(count, runs):
    """Per cent of a core, while the runs only wait for a model."""

    async def leave():
        await asyncio.gather(*(team("held").run(TASK).detach() for _ in range(runs)))

    with cluster("held", count) as spent:
        asyncio.run(leave())
        time.sleep(30)  # by when heartbeats are at their slowest
        before = spent()
        time.sleep(20)
        shares = [5 * (b - a) for a, b in zip(before, spent(), strict=True)]
        return sum(shares[:count]), *shares[count:-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", metavar="CONTESTANT")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        return asyncio.run(serve(arguments.serve))
    cases = [(name, 2, *shape) for shape in SHAPES for name in ("moot", "activities")]
    cases += [("limited", 2, 100, 40), ("alone", 2, 1, 100), *((name, 2, *shape) for name, shape in MAPS.items())]
    cases.append(("spread", 8, *MAPS["spread"]))
    results = {case: [] for case in cases if case[0] in (arguments.only or [case[0]])}
    prepare(["floor"])
    with mock() as port:
        os.environ["BENCH_PORT"] = str(port)
        for _ in range(arguments.repeats):
            for case, trials in results.items():
                trials.append(trial(*case, port))
                print(case, *(f"{each:.2f}" for each in trials[-1]), file=sys.stderr)
        idle = {case: standing(*case) for case in ([] if arguments.only else [(2, 0), (2, 1000)])}
    medians = {case: [*map(statistics.median, zip(*trials, strict=True))] for case, trials in results.items()}
    print("| Runs × steps | Workers | Contestant | Steps/s | Lead ", end="")
    print("| ms CPU: workers | the busiest | PostgreSQL | Temporal | Caller |\n" + "|---" * 10 + "|")
    for (name, count, runs, steps), (rate, *costs) in medians.items():
        other = medians.get(("activities", count, runs, steps)) if name == "moot" else None
        lead = f"{rate / other[0]:.1f}×" if other else ""
        print(f"| {runs} × {steps} | {count} | {name} | {rate:.0f} | {lead} |", *(f"{cost:.2f} |" for cost in costs))
    print(
        "\n| Workers | Runs waiting for a model | % of a core: workers | PostgreSQL | Temporal |\n" + "|---" * 5 + "|"
    )
    for (count, runs), shares in idle.items():
        print(f"| {count} | {runs} |", *(f"{share:.1f} |" for share in shares))
    return None


if __name__ == "__main__":
    main()
