import re
from pathlib import Path

import pytest

from moot import Journal

COUNTED = """
from moot import Pipeline, tool
def count(text: str) -> dict: return {"letters": len(text)}
@tool(idempotent=True)
def double(counted: dict) -> int: return counted["letters"] * 2
flow = Pipeline([count, double])
"""


def step(moot, title):
    kind, name = title.split()
    return re.search(rf"{kind} #(\d+) {name}", moot("show", "r").stdout)[1]


@pytest.mark.slow
def test_a_fork_takes_another_output_at_a_step_that_show_numbers(moot):
    service = moot.serve("wrong figures", "wrong report", "right report")
    moot("run", "team.yaml", "x", "--id", "r")
    assert moot("fork", "r", "--at", step(moot, "agent 分析师"), "--output", "增长 20%").stdout == "right report\n"
    assert service.calls == 3 and "增长 20%" in str(service.requests[2]) and "wrong" not in str(service.requests[2])
    assert Journal().read("r").root.output[0].text == "wrong report"


@pytest.mark.slow
def test_a_fork_takes_a_step_again_with_another_model(moot):
    service = moot.serve("figures", "report", "better report")
    moot("run", "team.yaml", "x", "--id", "r")
    assert moot("fork", "r", "--at", step(moot, "agent writer"), "--model", "other").stdout == "better report\n"
    assert [body["model"] for body in service.requests] == ["mock", "mock", "other"]


@pytest.mark.slow
def test_an_output_is_data_where_the_step_gave_data(moot):
    Path("counted.py").write_text(COUNTED)
    moot("run", "counted.py:flow", "abc", "--id", "r")
    assert moot("fork", "r", "--at", step(moot, "function count"), "--output", '{"letters": 21}').stdout == "42\n"


def test_an_output_can_be_another_answer_to_a_question_and_a_side_effect_then_asks_again(moot):
    moot("run", "flows.py:twice", "x", "--id", "r", status=4)
    moot("answer", "r", "Old title", status=4)
    forked = moot("fork", "r", "--at", step(moot, "question input"), "--output", "2027", status=4)
    assert 'text = "2027"' in forked.stderr and not Path("sent.txt").exists()


def test_a_step_that_does_not_exist_is_refused(moot):
    moot("run", "flows.py:echo", "x", "--id", "r")
    assert "no step 999" in moot("fork", "r", "--at", "999", "--output", "y", status=2).stderr
    assert len(Journal().list()) == 1
