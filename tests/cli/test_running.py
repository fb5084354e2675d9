import asyncio
import json
import signal
from pathlib import Path

import pytest

from moot import Journal
from moot.testing import Fault


async def never(request):
    await asyncio.sleep(60)


def edit(old, new):
    team = Path("team.yaml")
    team.write_text(team.read_text("utf-8").replace(old, new), "utf-8")


def test_the_answer_is_alone_on_stdout_and_files_follow_the_task(moot):
    service = moot.serve(Fault(429, "slow down"), "增长 20%", "[bold]周报[/bold]")
    Path("数据.csv").write_bytes("项目,完成率\r\n甲,80%\r\n".encode("gb18030"))
    done = moot("run", "team.yaml", "写周报", "--file", "数据.csv", "--encoding", "gb18030")
    assert done.stdout == "[bold]周报[/bold]\n"
    assert service.requests[0]["messages"][-1]["content"] == "写周报\n\n数据.csv:\n项目,完成率\n甲,80%\n"
    assert "分析师: retry: " in done.stderr
    assert "3 calls" in done.stderr and "cost unknown" in done.stderr and "\x1b" not in done.stderr
    assert [info.status for info in Journal().list()] == ["done"]


def test_a_piped_task_is_read_and_what_tools_print_stays_off_stdout(moot):
    done = moot("run", "flows.py:echo", "--json", input="你好\r\n世界\r\n".encode("utf-16"))
    assert json.loads(done.stdout)["text"] == "你好\n世界"
    assert "from the tool" in done.stderr and "from its child" in done.stderr


def test_an_ascii_locale_loses_nothing_and_progress_is_terse(moot):
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = moot("run", "flows.py:counted", "你好", env=env)
    assert done.stdout == "你好\n"
    assert done.stderr.splitlines()[1:-1] == [f"counted: {n}/100" for n in range(10, 101, 10)]


def test_closed_pipes_do_not_cost_the_run(moot):
    process = moot.start("run", "flows.py:counted", "x", "--id", "r")
    process.stdout.close()
    process.stderr.close()
    assert process.wait() == 0
    assert Journal().read("r").status == "done"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["flows.py:echo"], "there is no task"), (["flows.py:echo", "x", "--modle"], "--model"), (["no.yaml"], "no.yaml")],
)
def test_wrong_input_exits_with_2_and_is_json_too(moot, arguments, cause):
    done = moot("run", *arguments, "--json", status=2)
    failure = json.loads(done.stdout)
    assert failure["status"] == "failed" and cause in failure["reason"]
    assert cause in done.stderr and "Traceback" not in done.stderr


def test_a_failure_names_the_member_and_how_to_go_on(moot):
    moot.serve("figures", Fault(400, "no such thing"))
    done = moot("run", "team.yaml", "x", "--id", "r", "--json", status=1, env={"MOOT_TRACEBACK": "1"})
    failure = json.loads(done.stdout)
    assert failure["run_id"] == "r" and "writer" in failure["reason"] and "no such thing" in failure["reason"]
    assert "moot resume r" in done.stderr and "Traceback" in done.stderr


def test_a_stopped_run_prints_no_answer_and_resumes_from_anywhere_with_its_model_and_limits(moot):
    service = moot.serve("the figures", "the report", more="budget: {tokens: 90000, calls: 5}")
    stopped = moot("run", "team.yaml", "x", "--id", "r", "--model", "other", "--max-calls", "1", status=3)
    assert stopped.stdout == ""
    assert all(part in stopped.stderr for part in ("reason: budget", "  the figures", "moot resume r"))
    edit("90000", "80000")
    moot("resume", "r", status=3)  # editing one limit leaves the other as it was given
    Path("elsewhere").mkdir()
    done = moot("resume", "r", "--max-calls", "2", "--journal", "../.moot/runs.db", cwd="elsewhere")
    assert done.stdout == "the report\n" and "分析师" not in done.stderr
    assert [request["model"] for request in service.requests] == ["other", "other"]
    assert all("max_tokens" in request for request in service.requests)  # the cap on tokens held throughout


def test_an_edited_budget_takes_effect(moot):
    moot.serve("figures", "report", more="budget: {calls: 1}")
    moot("run", "team.yaml", "x", "--id", "r", status=3)
    edit("budget: {calls: 1}", "")
    assert moot("resume", "r").stdout == "report\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_cleanly_and_the_same_id_goes_on(moot, number):
    service = moot.serve("figures", never, "report")
    process = moot.start("run", "team.yaml", "x", "--id", "r")
    moot.until(lambda: service.calls == 2)
    process.send_signal(number)
    stdout, stderr = process.communicate()
    assert (process.returncode, stdout) == (3, "")
    assert "moot resume r" in stderr and "Traceback" not in stderr
    assert moot("run", "team.yaml", "x", "--id", "r").stdout == "report\n"
    assert service.calls == 3


def test_a_running_run_can_be_cancelled_but_not_pruned(moot):
    service = moot.serve(never)
    process = moot.start("run", "team.yaml", "x", "--id", "r")
    moot.until(lambda: service.calls)
    assert "is running" in moot("prune", "r", "--unfinished", status=2).stderr
    moot("cancel", "r")
    assert process.wait() == 3
    assert Journal().read("r").reason == "cancelled"


@pytest.mark.slow
def test_replay_needs_no_key_and_shows_a_difference_which_alone_a_rerun_pays_for(moot, monkeypatch):
    service = moot.serve("figures", "report", "short report")
    moot("run", "team.yaml", "x", "--id", "r", "--model", "other")
    moot("export", "r", "r.jsonl")
    with monkeypatch.context() as keyless:
        keyless.delenv("OTHER_KEY")
        assert moot("replay", "r.jsonl", "--journal", "none.db").stdout == "report\n"
        edit("Write it up.", "Be short.")
        differs = moot("replay", "r", status=1)
    assert "\n-Write it up.\n+Be short.\n" in differs.stderr and differs.stdout == ""
    assert moot("rerun", "r").stdout == "short report\n"
    assert service.calls == 3


AWKWARD = """
import sys
from moot import Map, Pipeline

def picky(text: str): return {"a": "a"}[text]
async def leave(text: str): sys.exit(0)
maps = Pipeline([Map(picky, on_error="skip"), Map(str.upper)])
"""


def test_work_that_was_left_out_or_given_up_is_never_silent(moot):
    Path("awkward.py").write_text(AWKWARD)
    assert "note on Map: 1 of 2 items failed" in moot("run", "awkward.py:maps", "a\nb").stderr
    left = moot("run", "awkward.py:leave", "x", "--json", status=1)
    assert "sys.exit(0)" in json.loads(left.stdout)["reason"] and "Traceback" not in left.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--file", ""], "the path is empty"),
        (["x", "--max-tokens", "50,000"], "not a valid whole number"),
        (["- item"], "put -- before it"),
        (["x", "--model"], "See `moot run -h`"),
    ],
)
def test_a_slip_in_the_arguments_is_named(moot, arguments, cause):
    assert cause in moot("run", "flows.py:echo", *arguments, status=2).stderr
