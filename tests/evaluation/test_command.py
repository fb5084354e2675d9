import json
import subprocess
import sys
from pathlib import Path

import pytest

from moot.testing import MockService

TEAM = """
models: {default: {name: mock, base_url: "URL"}, warm: {name: mock, base_url: "URL", temperature: 1}}
agents: {sorter: {instructions: Repeat it.}}
team: {vote: {members: sorter, samples: 3}}
budget: {calls: 2}
"""


def moot(*arguments, status=0):
    done = subprocess.run([sys.executable, "-m", "moot", *arguments], capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture
def service():
    def answer(request):
        return {"passed": True} if "Be kind" in request.setup.instructions else request.last.text

    with MockService(answer) as service:
        Path("team.yaml").write_text(TEAM.replace("URL", service.url))
        Path("cases.jsonl").write_text('{"input": "a", "expected": "a"}\n{"input": "\\u001b[2Jb", "expected": "c"}\n')
        yield service


@pytest.mark.slow
def test_an_evaluation_is_stopped_resumed_joined_and_held_to_its_threshold(service):
    command = ["eval", "team.yaml", "cases.jsonl", "--single", "--repeats", "2", "--id", "e"]
    stopped = moot(*command, "--max-calls", "5", "--fail-under", "0.6", status=3)
    assert (stopped.stdout, "moot resume e" in stopped.stderr) == ("", True)
    resumed = moot("resume", "e", "--max-calls", "99", status=1)
    assert "under 0.6" in resumed.stderr
    for text in (
        "2/4",
        "50.0%",
        "unknown",
        "wrong: \\u001b[2Jb",
        "than single agent: +0.0 points",
        "2.0 times the tokens",
    ):
        assert text in resumed.stdout
    report = json.loads(moot(*command, "--json", "--fail-under", "0.5").stdout)
    assert [(each["name"], each["usage"]["calls"]) for each in report["teams"]] == [
        ("team.yaml", 8),
        ("single agent", 4),
    ]
    assert moot("replay", "e", status=1).stdout == resumed.stdout
    assert "another task" in moot(*command, "--repeats", "3", status=2).stderr
    assert len(service.requests) == 12


def test_a_member_is_judged_against_another_team_on_its_own_model_and_budget(service):
    Path("poor.yaml").write_text(Path("team.yaml").read_text().replace("calls: 2", "calls: 1"))
    options = ["--member", "sorter", "--against", "poor.yaml", "--judge", "Be kind.", "--json"]
    member, poor = json.loads(moot("eval", "team.yaml", "cases.jsonl", *options).stdout)["teams"]
    assert (member["name"], member["rate"], member["usage"]["calls"], member["judge_usage"]["calls"]) == (
        "sorter",
        1,
        2,
        2,
    )
    assert (poor["outcomes"], poor["judge_usage"]["calls"]) == ({"stopped": 2}, 0)


def test_a_function_scores_and_a_percentage_is_no_threshold(service):
    Path("score.py").write_text("def short(output, case): return len(output) == 1")
    assert "1/2" in moot("eval", "team.yaml", "cases.jsonl", "--score", "score.py:short").stdout
    assert "0 to 1" in moot("eval", "team.yaml", "cases.jsonl", "--fail-under", "90", status=2).stderr


@pytest.mark.slow
def test_an_id_never_reports_for_another_model_or_an_edited_team(service):
    Path("other.yaml").write_text("agents: {a: {instructions: Say it.}}\nteam: a\n")
    command = ["eval", "team.yaml", "cases.jsonl", "--against", "other.yaml", "--id", "e"]
    moot(*command, "--model", "default")
    assert "another task" in moot(*command, "--model", "warm", status=2).stderr
    assert "cannot change its model" in moot("resume", "e", "--model", "warm", status=2).stderr
    Path("team.yaml").write_text(Path("team.yaml").read_text().replace("samples: 3", "samples: 1"))
    assert "another task" in moot(*command, "--model", "default", status=2).stderr


@pytest.mark.parametrize("edited", ["steps.py", "helper.py", "late.py", "score.py"])
@pytest.mark.slow
def test_an_id_never_reports_for_edited_code(service, edited):
    Path("helper.py").write_text("MORE = ''")
    Path("late.py").write_text("UNTIL_NEEDED = 1")
    Path("steps.py").write_text("from helper import MORE\ndef echo(text: str): return text + MORE")
    Path("score.py").write_text("def short(output, case): return len(output) == 1")
    Path("team.yaml").write_text("team: steps.py:echo")
    command = ["eval", "team.yaml", "cases.jsonl", "--score", "score.py:short", "--id", "e"]
    assert moot(*command).stdout == moot(*command).stdout
    Path(edited).write_text(Path(edited).read_text() + " * 2")
    assert "another task" in moot(*command, status=2).stderr


def test_a_timeout_takes_the_place_of_the_files_seconds(service):
    service.latency = 0.1
    Path("team.yaml").write_text(Path("team.yaml").read_text().replace("calls: 2", "seconds: 0.05"))
    assert "2 stopped" in moot("eval", "team.yaml", "cases.jsonl").stdout
    assert "1/2" in moot("eval", "team.yaml", "cases.jsonl", "--timeout", "60").stdout
