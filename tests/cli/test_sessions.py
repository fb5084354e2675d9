import asyncio
import json
from pathlib import Path

import pytest

from moot import Journal


@pytest.mark.slow
def test_each_run_is_the_next_turn_and_sessions_are_listed_and_shown(moot):
    service = moot.serve_clerk("Hello, Lin.", "Other.", "Lin.")
    for text, session in [("I am Lin.", "林"), ("Hi.", "other"), ("Who am I?", "林")]:
        moot("run", "team.yaml", text, "--session", session)
    assert ["I am Lin." in str(body) for body in service.requests] == [True, False, True]
    rows = [row.split()[:3] for row in moot("sessions").stdout.splitlines()]
    assert rows == [["id", "turns", "status"], ["林", "2", "done"], ["other", "1", "done"]]
    shown = [line for line in moot("sessions", "林").stdout.splitlines() if not line.startswith("turn ")]
    assert shown == ["you > I am Lin.", "  Hello, Lin.", "you > Who am I?", "  Lin."]
    latest = moot("sessions", "林", "--json", "--limit", "1")
    assert [info["turn"] for info in json.loads(latest.stdout)] == [2] and "older turns" in latest.stderr


def test_a_session_is_deleted_whole_and_an_unfinished_one_only_if_told(moot):
    moot("run", "flows.py:echo", "x", "--session", "kept")
    moot("run", "flows.py:send", "x", "--session", "s", status=4)
    assert "--unfinished" in moot("prune", "--session", "s", status=2).stderr
    assert "would delete" in moot("prune", "--session", "s", "--unfinished", "--dry-run").stderr
    moot("prune", "--session", "s", "--unfinished")
    assert [info.session for info in Journal().list()] == ["kept"]


@pytest.mark.parametrize("target", [["r"], ["--session", "s"]])
def test_a_live_run_is_steered_by_its_id_or_its_session(moot, target):
    async def slow(request):
        while not Path("steered").exists():
            await asyncio.sleep(0.01)
        return "figures"

    service = moot.serve(slow)
    process = moot.start("run", "team.yaml", "x", "--id", "r", "--session", "s")
    moot.until(lambda: service.calls)
    moot("steer", *target, "用中文写")
    Path("steered").touch()
    assert process.wait() == 0 and "用中文写" in str(service.requests[1])
    assert "running" in moot("steer", *target, "Too late.", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["sessions", "none"], "no session 'none'"),
        (["prune", "--session", "none"], "no session 'none'"),
        (["prune", "--session", "s", "--older-than", "1d"], "deletes a whole session"),
        (["steer", "r", "two", "words"], "in quotes"),
        (["run", "flows.py:echo", "x", "--session", "s", "--after", "r"], "either --session or --after"),
        (["chat", "flows.py:echo", "--session", ""], "printable characters"),
    ],
)
def test_a_slip_is_named(moot, arguments, cause):
    assert cause in moot(*arguments, status=2).stderr
