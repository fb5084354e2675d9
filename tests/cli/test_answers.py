from pathlib import Path

import pytest

from moot import Journal
from moot.testing import call


@pytest.fixture
def waiting(moot):
    service = moot.serve_clerk(call("refund", order="A1", amount=100), "Told.", tools="flows.py:refund")
    moot("run", "team.yaml", "x", "--id", "r", status=4)
    return service


@pytest.mark.parametrize(
    ("words", "ran"),
    [
        (["yes", "amount=60", "why=two words, or three"], ("A1", 60, "two words, or three")),
        (['好，order = 42, why="a=b"'], ("42", 100, "a=b")),
        (['{"approve": {"amount": 60}}'], ("A1", 60, "")),
    ],
)
def test_an_approval_can_change_arguments(moot, waiting, words, ran):
    moot("answer", "r", *words)
    assert Path("sent.txt").read_text() == f"{ran}\n"


@pytest.mark.slow
def test_an_unclear_or_invalid_change_leaves_the_question_open(moot, waiting):
    causes = {
        "amount=60": "write them after yes",
        "yes amount=1,000": "cannot read",
        "yes why=two words": "cannot read",
        "yes amount=1 amount=2": "given twice",
        "yes amount=lots": "cannot be approved",
        "yes amuont=60": "cannot be approved",
    }
    for text, cause in causes.items():
        assert cause in moot("answer", "r", text, status=2).stderr
    assert len(Journal().read("r").questions) == 1 and not Path("sent.txt").exists()


def test_a_reason_that_mentions_an_argument_still_refuses(moot, waiting):
    moot("answer", "r", "yes, but only if amount=60")
    assert "not approved: yes, but only" in str(waiting.requests[1]) and not Path("sent.txt").exists()


@pytest.mark.parametrize(("text", "result"), [('{"city": "杭州"}', {"city": "杭州"}), ("no", "no"), ("1.10", "1.10")])
def test_the_answer_to_an_external_call_is_its_result(moot, text, result):
    moot.serve_clerk(call("locate", parcel="P1"), "Found.", tools="flows.py:locate")
    assert "'ITS RESULT'" in moot("run", "team.yaml", "x", "--id", "r", status=4).stderr
    assert moot("answer", "r", text).stdout == "Found.\n"
    assert [step.output for step in Journal().read("r").root.walk() if step.kind == "tool"] == [result]


def test_a_terminal_asks_for_the_result_of_an_external_call(moot):
    service = moot.serve_clerk(call("locate", parcel="P1"), "Found.", tools="flows.py:locate")
    terminal = moot.terminal("run", "team.yaml", "x")
    terminal.expect("its result > ")
    terminal.type("在杭州\n")
    assert terminal.finish() == 0 and 'parcel = "P1"' in terminal.text
    assert service.requests[1]["messages"][-1]["content"] == "在杭州"


def test_a_question_at_one_terminal_can_be_answered_from_another(moot):
    moot.serve_clerk(call("refund", order="A1", amount=100), "Told.", tools="flows.py:refund")
    terminal = moot.terminal("run", "team.yaml", "x", "--id", "r")
    terminal.expect("why not > ")
    assert moot("answer", "r", "yes", "amount=60").stdout == "Told.\n"
    assert terminal.finish() == 0 and "Told." in terminal.screen
    assert Path("sent.txt").read_text() == "('A1', 60, '')\n"
