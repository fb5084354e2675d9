import asyncio
import csv
import json
import re
import signal
from pathlib import Path

import pytest

from moot import Journal
from moot.testing import Fault, call

EACH = ("run", "team.yaml", "--each", "in.csv", "--out", "out.csv")


@pytest.fixture(autouse=True)
def table(apart):
    Path("in.csv").write_text("id,内容\n" + "".join(f"{n:04},第{n}条\n" for n in range(1, 7)), "utf-8")


def column(name):
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


def id_in(request):
    return re.search(r'"id": ?"(\d+)"', request.messages[1]["content"])[1]


def test_a_trial_foresees_the_cost_and_the_job_goes_on_from_it(moot):
    service = moot.serve_clerk(lambda request: f"ticket {id_in(request)}")
    trial = moot(*EACH, "Sort it.", "--first", "2")
    assert "6 rows with the columns id, 内容; 2 to run" in trial.stderr
    assert "the pending ones may take" in trial.stderr and "wrote out.csv: 2 done, 4 pending" in trial.stderr
    report = json.loads(moot(*EACH, "Sort it.", "--json").stdout)
    assert (report["status"], report["rows"]["done"], report["usage"]["calls"], service.calls) == ("done", 6, 6, 6)
    assert column("output") == [f"ticket {id}" for id in column("id")]


def test_failed_rows_are_named_and_make_the_exit_status_1(moot):
    moot.serve_clerk(lambda request: Fault(400, "unreadable") if id_in(request) in ("0002", "0005") else "ok")
    said = moot(*EACH, status=1).stderr
    assert re.search("row 2 and 1 more: .*unreadable", said)
    assert "unreadable" in moot(*re.search("moot (show .*)", said)[1].split()).stdout


@pytest.mark.slow
def test_the_files_budget_covers_the_job_and_raising_it_is_no_edit(moot):
    service = moot.serve(lambda request: "ok", more="budget: {calls: 5}\n")
    assert "with a larger budget" in moot(*EACH, status=3).stderr
    assert column("status") == ["done"] * 2 + ["pending"] * 4
    Path("team.yaml").write_text(Path("team.yaml").read_text("utf-8").replace("calls: 5", "calls: 12"), "utf-8")
    moot(*EACH)
    assert service.calls == 12


@pytest.mark.slow
def test_an_edited_team_file_is_refused_until_you_choose(moot):
    service = moot.serve(lambda request: "ok")
    moot(*EACH, "--first", "1")
    Path("team.yaml").write_text(Path("team.yaml").read_text("utf-8").replace("Write it up", "Be brief"), "utf-8")
    assert "--stale keep" in moot(*EACH, status=2).stderr
    moot(*EACH, "--stale", "redo")
    assert service.calls == 14


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_goes_on_after_a_signal_and_repeats_no_recorded_call(moot, number):
    async def reply(request):
        if id_in(request) == "0004" and not asked.count("0004") and not asked.append("0004"):
            await asyncio.sleep(60)
        asked.append(id_in(request))
        return "ok"

    asked = []
    moot.serve_clerk(reply)
    process = moot.start(*EACH)
    moot.until(lambda: "0004" in asked and len(Journal().list(status="done")) == 5)
    process.send_signal(number)
    assert process.wait() == (3 if number == signal.SIGINT else -number)
    if number == signal.SIGINT:
        assert column("status") == ["done"] * 3 + ["pending"] + ["done"] * 2
    moot(*EACH)
    assert (column("status"), asked[6:]) == (["done"] * 6, ["0004"])


def test_a_side_effect_cut_short_by_a_crash_is_asked_about(moot):
    each = ("run", "flows.py:crash", *EACH[2:], "--parallel", "1")
    moot(*each, status=9)
    assert "row 1 is waiting" in moot(*each, status=4).stderr
    moot(*each, "--happened", "no")
    assert column("output") == ["sent again"] * 6


def sending(request):
    wants = id_in(request) in ("0002", "0003") and request.last.role == "user"
    return call("send", text=id_in(request)) if wants else "ok"


def test_a_waiting_row_is_answered_by_the_printed_command_and_picked_up(moot):
    moot.serve_clerk(sending, tools="flows.py:send")
    said = moot(*EACH, status=4).stderr
    moot(*re.search("moot (answer .* yes)", said)[1].split())
    moot(*EACH, status=4)
    assert (column("status")[:4], Path("sent.txt").read_text()) == (["done", "done", "waiting", "done"], "0002\n")


def test_a_terminal_shows_progress_and_asks_the_questions_last(moot):
    moot.serve_clerk(sending, tools="flows.py:send", latency=0.1)
    terminal = moot.terminal(*EACH, "--parallel", "2")
    terminal.expect("why not >")
    assert re.search(r"\d/6 rows.* left", terminal.text) and "tokens, cost" in terminal.text
    assert re.search("row [23] > clerk", terminal.text)
    terminal.type("yes\n")
    terminal.expect("why not >", 2)
    terminal.type("\x04")
    assert (terminal.finish(), sorted(column("status"))) == (4, ["done"] * 5 + ["waiting"])


def test_a_log_gets_a_few_lines_of_progress(moot):
    moot.serve_clerk(lambda request: "ok", latency=0.12)
    assert re.search(r"^\d/6 rows, .* left; \d calls?, .* cost", moot(*EACH, "--parallel", "2").stderr, re.MULTILINE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (EACH[:4], "--each needs --out"),
        (("run", "team.yaml", "go", "--first", "0"), "--first goes with --each"),
        ((*EACH, "--session", "s"), "each row is a separate conversation"),
        ((*EACH[:5], "nowhere/out.csv"), "cannot write nowhere/out.csv"),
    ],
)
def test_a_mistake_is_named_and_costs_nothing(moot, arguments, message):
    service = moot.serve_clerk("ok")
    assert (message in moot(*arguments, status=2).stderr, service.calls) == (True, 0)
