import json
import os
from pathlib import Path

import pytest

from moot import Agent, Human, Journal, Pipeline
from moot.testing import Fault, MockService, call


def double(number: int) -> int:
    """Twice a number."""
    return number * 2


@pytest.mark.slow
def test_show_gives_every_step_and_the_request_that_was_sent(moot):
    team = Pipeline([Agent("分析师", "Count.", tools=[double]), Agent("writer")])
    with MockService(Fault(503, "busy"), call("double", number=21), "it is 42", "报告") as service:
        team.run("算一下", id="r", model=service.model()).wait()
    shown = moot("show", "r").stdout
    assert all(part in shown for part in ("in  算一下", "busy", '{"number":21}', "out it is 42", "out 报告"))
    record = json.loads(moot("show", "r", "--json").stdout)
    analyst = record["root"]["children"][0]
    assert (analyst["output"][0]["content"], analyst["usage"]["retries"]) == ("it is 42", 1)
    assert record["usage"]["input_tokens"] == service.input_tokens and record["usage"]["cost"] is None
    number = analyst["children"][-1]["number"]
    assert f"call #{number} " in shown
    request = json.loads(moot("show", "r", "--call", str(number)).stdout)
    assert [m["content"] or "" for m in request["messages"]] == [
        m["content"] or "" for m in service.requests[2]["messages"]
    ]
    assert request["tools"] == [tool["function"] for tool in service.requests[2]["tools"]]


@pytest.mark.slow
def test_runs_are_listed_and_only_finished_ones_are_pruned_unless_told(moot):
    def left():
        return [info.id for info in Journal().list()]

    Pipeline([double]).run("1", id="finished").wait()
    Human().run("两行\n任务", id="open").wait()
    _, first, second = moot("runs").stdout.splitlines()
    assert first.split()[:2] == ["open", "waiting"] and first.endswith("两行 任务")
    assert second.split()[:2] == ["finished", "done"]
    [listed] = json.loads(moot("runs", "--json", "--status", "done").stdout)
    assert listed["id"] == "finished"
    moot("prune", status=2)
    assert "--unfinished" in moot("prune", "finished", "open", status=2).stderr
    assert moot("prune", "--older-than", "1h").stdout == ""
    assert moot("prune", "--older-than", "0s", "--dry-run").stdout == "finished  done\n"
    assert left() == ["open", "finished"]
    moot("prune", "--older-than", "0s")
    assert left() == ["open"]
    moot("prune", "--status", "waiting")
    assert left() == []


def test_prune_deletes_only_the_statuses_that_are_named(moot):
    Pipeline([double]).run("1", id="finished").wait()
    Human().run("task", id="open").wait()
    assert "selects only waiting" in moot("prune", "finished", "--status", "waiting", status=2).stderr
    moot("prune", "--status", "waiting", "--unfinished")
    assert [info.id for info in Journal().list()] == ["finished"]


def test_an_export_never_overwrites_the_journal(moot):
    Pipeline([double]).run("1", id="r").wait()
    assert "journal itself" in moot("export", "r", os.fspath(Journal()), status=2).stderr
    assert Journal().read("r").status == "done"


def test_listing_loads_nothing_heavy_and_makes_no_journal(moot):
    imported = moot("runs", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip().partition(".")[0] for line in imported.splitlines()}
    assert "click" in modules and not modules & {"aiohttp", "pydantic", "ruamel", "chardet", "rich"}
    assert "no runs" in imported and not Path(".moot").exists()
