"""Runs one workload in a contestant's own process: python -m benchmarks.measure MODULE WORKLOAD [PROFILE]

The last line printed is its figures as JSON, or null if the contestant does not define the workload.
"""

import asyncio
import contextlib
import importlib
import json
import os
import resource
import sys
import time

from benchmarks.isolation import allow_only
from benchmarks.workloads import WORKLOADS


def take_counters(port):
    import http.client  # here, so that start-up does not pay for it

    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("GET", "/counters")
        return json.load(connection.getresponse())


@contextlib.contextmanager
def profiled(path):
    if path is None:
        yield
        return
    import cProfile

    with cProfile.Profile() as profiler:
        yield
    profiler.dump_stats(path)


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


async def measure(contestant, name, port, profile):
    workload = WORKLOADS[name]
    try:
        run = getattr(contestant, name)()
        if workload.warm_up:
            await workload.warm_up(run)
            take_counters(port)
        wall, cpu = time.perf_counter(), time.process_time()
        with profiled(profile):
            await workload.drive(run)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    finally:
        if hasattr(contestant, "close"):
            await contestant.close()
    return {"cpu": cpu, "wall": wall, "mb": peak_mb()}


def main(module, name, profile=None):
    port = int(os.environ["BENCH_PORT"])
    refused = allow_only(port)
    whole, timed_part = (None, profile) if WORKLOADS[name].warm_up else (profile, None)
    with profiled(whole):
        contestant = importlib.import_module(f"benchmarks.contestants.{module}")
        figures = asyncio.run(measure(contestant, name, port, timed_part)) if hasattr(contestant, name) else None
    if refused:
        sys.exit(f"tried to reach {', '.join(sorted(set(refused)))}; only the mock is allowed")
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
