"""Starts the mock and the contestants' processes, and checks that each did the work."""

import contextlib
import json
import os
import platform
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.environments import HERE, ROOT, python
from benchmarks.isolation import NO_TELEMETRY
from benchmarks.measure import take_counters
from benchmarks.workloads import WORKLOADS

SCRATCH = HERE / ".scratch"  # not /tmp, which is often memory, where syncing a journal is free
LIMIT_SECONDS = 180


class TrialError(Exception):
    """A contestant crashed, or did other work than was asked."""


@contextlib.contextmanager
def mock(module="benchmarks.mock"):
    """Run the mock, and give its port."""
    with subprocess.Popen([python("floor"), "-m", module], cwd=ROOT, stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


def machine():
    return f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores"


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def trial(contestant, name, port, profile=None):
    """One run's figures, or None if the contestant does not define the workload."""
    command = [python(contestant), "-m", "benchmarks.measure", contestant, name, *([profile] if profile else [])]
    SCRATCH.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=SCRATCH) as home:
        # Little is inherited, so that no key, proxy or setting of the user's reaches a contestant.
        settings = {"PATH": os.defpath, "HOME": home, "BENCH_PORT": str(port)}
        take_counters(port)
        wall, cpu = time.perf_counter(), children_cpu()
        output = execute(command, settings | NO_TELEMETRY)
        whole_process = {"wall": time.perf_counter() - wall, "cpu": children_cpu() - cpu}
        journal_bytes = sum(file.stat().st_size for file in Path(home).glob("journal.db*"))
    figures = json.loads(output.splitlines()[-1])
    if figures is None:
        return None
    workload = WORKLOADS[name]
    verify(workload, take_counters(port))
    if contestant == "moot" and not journal_bytes:
        raise TrialError("wrote no journal to disk")
    if not workload.warm_up:
        figures |= whole_process
    return figures | {"journal_kb": journal_bytes / 1024}


def execute(command, environment):
    try:
        done = subprocess.run(
            command, cwd=ROOT, env=environment, input="", capture_output=True, text=True, timeout=LIMIT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise TrialError(f"still running after {LIMIT_SECONDS} s") from None
    if done.returncode:
        raise TrialError(f"exit status {done.returncode}\n{done.stderr[-3000:]}")
    return done.stdout


def verify(workload, counters):
    for counter, expected in workload.exactly.items():
        if (seen := counters.get(counter, 0)) != expected:
            raise TrialError(f"the mock counted {seen} {counter}, not {expected}")
    for counter, least in workload.at_least.items():
        if (seen := counters.get(counter, 0)) < least:
            raise TrialError(f"the mock counted {seen} {counter}, fewer than {least}")
