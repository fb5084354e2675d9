"""`moot serve`, as a process."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from moot import Journal

MOOT = [sys.executable, "-c", "from moot.cli import main; main()"]
TEAMS = """
import asyncio, os
from moot import Human, Pipeline, tool

def note(text: str) -> str:
    with open("notes", "a") as file:
        file.write("once")
    return text

@tool(idempotent=True)
async def hold(text: str) -> str:
    while not os.path.exists("go"):
        await asyncio.sleep(0.02)
    return text

def reads(text: str) -> str:
    return input()

slow, person = Pipeline([note, hold], name="slow"), Human("person")
"""


@contextmanager
def serving(*names):
    Path("teams.py").write_text(TEAMS)
    command = [*MOOT, "serve", *(f"teams.py:{name}" for name in names), "--port", "0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.url, process.token = re.search(
                r"(http://127.0.0.1:\d+)/#token=(\S+)", process.stderr.readline()
            ).groups()
            yield process
        finally:
            process.kill()


def send(server, path, **body):
    headers = {"authorization": f"Bearer {server.token}", "content-type": "application/json"}
    return urlopen(Request(server.url + path, json.dumps(body).encode() if body else None, headers), timeout=30)


@pytest.mark.skipif(os.name == "nt", reason="sends signals")
@pytest.mark.slow
def test_a_run_outlasts_a_shutdown_and_a_crash_and_nothing_waits_on_standard_input():
    with serving("slow") as server:
        send(server, "/api/runs", team="slow", task="hi", id="one").close()
        with send(server, "/api/runs/one/events") as events:
            next(line for line in events if b'"hold"' in line)
            server.send_signal(signal.SIGTERM)
            assert b"interruption" in events.read()
        assert (server.wait(), server.stderr.read()) == (0, "")
    with serving("slow") as server:
        send(server, "/api/runs/one").close()
    assert Journal().read("one").status == "interrupted"
    Path("go").touch()
    with serving("slow", "reads") as server:
        send(server, "/api/runs", team="reads", id="two").close()
        for id, ending in [("one", b'"status":"done"'), ("two", b"EOFError")]:
            with send(server, f"/api/runs/{id}/events") as events:
                assert ending in events.read().rpartition(b"data:")[2]
    assert Path("notes").read_text() == "once"


@pytest.mark.slow
def test_a_taken_port_and_a_missing_model_are_reported_at_the_start():
    Path("team.yaml").write_text("agents: {a: {instructions: Hi.}}\nteam: a\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        for teams, cause in [([], f"port {port}"), (["team.yaml"], "MOOT_MODEL")]:
            done = subprocess.run([*MOOT, "serve", *teams, "--port", port], capture_output=True, text=True)
            assert done.returncode == 2 and cause in done.stderr


@pytest.mark.slow
def test_schemathesis_finds_no_server_error():
    """MOOT_FUZZ sets the number of examples for each operation."""
    with serving("note", "person") as server:
        for name, id in [("note", "note"), ("person", "person"), ("note", "spare")]:
            send(server, "/api/runs", team=name, id=id).close()
        # Random names would get no further than a 404.
        Path("schemathesis.toml").write_text(
            '[dictionaries.names]\nvalues = ["note", "person"]\n[parameters]\n'
            + "".join(
                f'"{place}" = {{ dictionary = "names", probability = 0.8 }}\n'
                for place in ("path.id", "body.team", "body.model")
            )
            + '[[operations]]\ninclude-method = "DELETE"\nparameters = { "path.id" = "spare" }\n'
        )
        examples = os.environ.get("MOOT_FUZZ")
        done = subprocess.run(
            [
                *(sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()"),
                *("run", f"{server.url}/api/openapi.json", "-H", f"Authorization: Bearer {server.token}"),
                *("--checks", "not_a_server_error", "--seed", "1", "--max-examples", examples or "6"),
                *(() if examples else ("--phases", "fuzzing")),
            ],
            capture_output=True,
            text=True,
        )
        print(done.stdout, done.stderr)
        assert done.returncode == 0
        assert len(Journal().list()) > 3
