"""Time and peak memory of large jobs, each in a fresh process with its journal on disk: python -m benchmarks.scale

A job is measured at a tenth of its size too, so growth in proportion is a factor of 10. Time covers building the team
and running it. Memory is the peak above what the process held after its imports. Every function is a sync one.
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.measure import peak_mb, profiled
from benchmarks.trials import SCRATCH, execute, machine

WIDTH = 100
#: The earlier nodes that node `n` of `size` needs.
SHAPES = {
    "chain": lambda n, size: [n - 1] if n else [],
    "wide": lambda n, size: range(n) if n == size - 1 else [],
    "layered": lambda n, size: [n - WIDTH, (n // WIDTH - 1) * WIDTH + (n + 1) % WIDTH] if n >= WIDTH else [],
}
REPLAY_GOAL_SECONDS = 1


def deeper(depths):
    return (max(depths) if isinstance(depths, list) else depths) + 1


async def graph(shape, idempotent, size, journal):
    from moot import Graph, Node, tool

    step = tool(deeper, idempotent=idempotent)
    nodes = {f"n{n}": Node(step, [f"n{need}" for need in SHAPES[shape](n, size)]) for n in range(size)}
    result = await Graph(nodes).run(0, journal=journal)
    depth = {"chain": size, "wide": 2, "layered": size // WIDTH}[shape]
    return len(result.children) == size and all(message.content == depth for message in result.said)


async def items(idempotent, size, journal):
    from moot import Map, tool

    result = await Map(tool(deeper, idempotent=idempotent)).run(list(range(size)), journal=journal)
    return result.output == list(range(1, size + 1))


async def chat(replay, size, journal):
    from moot import Agent, Budget, GroupChat
    from moot.testing import ScriptedModel

    model = ScriptedModel(lambda request: os.urandom(200).hex())  # 400 characters, and never a repeat
    team = GroupChat([Agent(name, "Discuss.") for name in ("alice", "bob", "carol")], max_turns=size)
    budget = Budget(calls=2 * size)  # long views are summarised, which takes calls too
    run = partial(team.run, "Discuss the plan.", id="chat", model=model, budget=budget)
    result = await (team.replay("chat", journal=journal) if replay else run(journal=journal))
    return result.status == "done" and len(result.messages) == size + 1


KINDS = {"idempotent": True, "plain": False}
#: Each job, which says whether its result was right, and its full size.
JOBS = {
    **{f"{shape}-{kind}": (partial(graph, shape, KINDS[kind]), 10_000) for shape in SHAPES for kind in KINDS},
    **{f"map-{kind}": (partial(items, KINDS[kind]), 100_000) for kind in KINDS},
    "chat": (partial(chat, False), 3_000),
    "replay": (partial(chat, True), 3_000),
}


def measure(name, size, journal, profile=None):
    """Runs in the job's own process, and prints its figures."""
    import moot.testing  # noqa: F401

    base, wall, cpu = peak_mb(), time.perf_counter(), time.process_time()
    with profiled(profile):
        if not asyncio.run(JOBS[name][0](int(size), journal)):
            sys.exit(f"{name} gave a wrong result")
    print(json.dumps({"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu, "mb": peak_mb() - base}))


def trial(name, size, *profile):
    SCRATCH.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=SCRATCH) as home:
        for job in ["chat", name] if name == "replay" else [name]:
            command = [sys.executable, "-m", "benchmarks.scale", "--measure", job, str(size), f"{home}/journal.db"]
            output = execute([*command, *profile], {"PATH": os.defpath, "HOME": home})
        return json.loads(output) | {"journal": sum(f.stat().st_size for f in Path(home).glob("journal.db*")) / 2**20}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), metavar="JOB", help=f"default: {' '.join(JOBS)}")
    parser.add_argument("--profile", action="store_true", help=f"then profile each at full size, into {SCRATCH.name}")
    parser.add_argument("--measure", nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure(*arguments.measure)
        return
    if unknown := [name for name in arguments.jobs if name not in JOBS]:
        parser.error(f"no job is named {unknown[0]!r}; choose from {', '.join(JOBS)}")
    print(f"One run each. {machine()}.\n")
    print("| Job | Size | s wall | s CPU | MB peak | MB journal |\n|---|--:|--:|--:|--:|--:|")
    for name in arguments.jobs:
        size = JOBS[name][1]
        small, large = trial(name, size // 10), trial(name, size)
        grown = [f"{large[key]:.2f}" + (f" (×{large[key] / small[key]:.1f})" if small[key] else "") for key in small]
        print(f"| {name} | {size // 10:,} | {' | '.join(f'{figure:.2f}' for figure in small.values())} |")
        print(f"| {name} | {size:,} | {' | '.join(grown)} |", flush=True)
        if name == "replay":
            met = "met" if large["wall"] < REPLAY_GOAL_SECONDS else "missed"
            print(f"| replay's goal | {size:,} | under {REPLAY_GOAL_SECONDS}: {met} | | | |")
        if arguments.profile:
            trial(name, size, str(SCRATCH / f"{name}.prof"))


if __name__ == "__main__":
    main()
