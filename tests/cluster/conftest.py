import asyncio
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from moot import teamfile
from moot.testing import MockService

CREW = Path(__file__).with_name("crew.py")


class Cluster:
    """Workers in processes of their own, and a mock service that answers with `reply`."""

    def __init__(self, stack, postgres, monkeypatch):
        self._stack, self.postgres = stack, postgres
        self.reply = lambda request: f"{request.last.text}."
        self.service = stack.enter_context(MockService(lambda request: self.reply(request)))
        monkeypatch.setenv("CREW_URL", self.service.url)

    def team(self, name):
        return teamfile.load(f"{CREW}:{name}").member

    def in_temporal(self, name):
        """The name of a team's task queue, or the id of a run's workflow."""
        return f"moot-{self.postgres.sql('SELECT name FROM moot.journal')}-{name}"

    def command(self, *arguments, **settings):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": os.environ | settings}
        process = self._stack.enter_context(subprocess.Popen([sys.executable, "-m", "moot", *arguments], **pipes))
        self._stack.callback(process.send_signal, signal.SIGKILL)
        return process

    def workers(self, teams, *names, options=(), **settings):
        """A worker's pool is the start of its name, if that has a colon."""
        started = []
        for pool, _, name in (name.rpartition(":") for name in names):
            arguments = [*(f"{CREW}:{team}" for team in teams.split()), "--pool", pool or "any", *options]
            started.append(self.command("worker", *arguments, CREW_NAME=name, **settings))
        for process in started:
            assert (line := process.stderr.readline()).startswith("working on"), line + process.stderr.read()
        return started

    def lines(self, file):
        return Path(file).read_text(encoding="utf-8").splitlines() if Path(file).exists() else []

    async def until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline
            await asyncio.sleep(0.02)


@pytest.fixture
def cluster(postgres, temporal, monkeypatch):
    monkeypatch.setenv("MOOT_TEMPORAL", temporal.address)
    monkeypatch.setenv("MOOT_SILENCE_SECONDS", "3")
    with ExitStack() as stack:
        yield Cluster(stack, postgres, monkeypatch)
