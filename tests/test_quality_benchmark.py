"""`scripts/bench quality`, with moot as the contestant and the mock service as the model."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from moot.testing import MockService, call

AREA = {
    "name": "geometry.area",
    "description": "The area of a square.",
    "parameters": {
        "type": "dict",
        "properties": {"side": {"type": "float"}, "unit": {"type": "string"}},
        "required": ["side"],
    },
}


@pytest.fixture
def bench(tmp_path):
    """Runs one suite on one case that is kept for tuning."""
    problem = {"id": "p", "input": "What is 600 times 2?", "expected": 1200}
    truth = [{"geometry.area": {"side": [side], "unit": ["sq m", ""]}} for side in (2, 3)]
    question = [[{"role": "user", "content": "The areas of squares of 2 and 3?"}]]
    calling = {"id": "parallel_0", "question": question, "function": [AREA], "ground_truth": truth}
    (tmp_path / "gsm8k.jsonl").write_text(json.dumps(problem))
    (tmp_path / "bfcl.jsonl").write_text(json.dumps(calling))

    def run(service, suite, contestant="moot"):
        command = [sys.executable, "-m", "benchmarks.quality", "--tuning", "--url", service.url, "--suites", suite]
        command += ["--contestants", contestant, "--data", tmp_path, "--out", tmp_path / "out"]
        return subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=False)

    return run


def outcome(folder):
    return json.loads((folder / "out/outcomes.jsonl").read_text("utf-8"))


@pytest.mark.slow
def test_a_case_is_charged_for_every_call_and_is_not_run_twice(bench):
    with MockService("Let me think.", {"value": 1200}) as service:
        bench(service, "gsm8k")
        report = bench(service, "gsm8k").stdout
    assert service.calls == 2
    assert f"| moot | 1/1, 100% (21% to 100%) | 0 | 2.00 | {service.input_tokens} | {service.output_tokens} |" in report


@pytest.mark.parametrize(("text", "right"), [("600 * 2 is $1,200.00.", True), ("1200, less 5.", False)])
def test_prose_is_scored_by_its_last_number(bench, tmp_path, text, right):
    with MockService(text) as service:
        bench(service, "gsm8k", "prose")
    assert outcome(tmp_path)["right"] is right


@pytest.mark.parametrize(("side", "right", "wrong_calls"), [(2, True, 0), (4, False, 1)])
@pytest.mark.slow
def test_the_first_executed_calls_are_scored_in_any_order(bench, tmp_path, side, right, wrong_calls):
    with MockService([call("geometry_area", side=3, unit="Sq. M"), call("geometry_area", side=side)]) as service:
        bench(service, "bfcl")
    assert service.calls == 1
    assert outcome(tmp_path).items() >= {"right": right, "wrong_calls": wrong_calls}.items()


def test_a_server_that_cannot_be_used_is_not_held_against_the_contestant(bench, tmp_path):
    with MockService("1200", api_key="another") as service:
        assert "cannot be used: HTTP 401" in bench(service, "gsm8k").stderr
    assert not (tmp_path / "out/outcomes.jsonl").exists()
