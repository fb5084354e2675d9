import json
from pathlib import Path

import pytest

from moot.testing import Fault, MockService, call


def able(request):
    return call("record", value=7) if request.setup.tools else '{"value": 7}'


def rows(done):
    return {row["model"]: row for row in json.loads(done.stdout)["models"]}


def write(model):
    Path("team.yaml").write_text(f"models:\n  default: {model}\nagents:\n  a: {{instructions: Hi.}}\nteam: a\n")


def test_each_model_is_tried_with_three_calls_and_nothing_is_recorded(moot):
    service = moot.serve(able)
    done = moot("check", "team.yaml")
    assert "mock (default)" in done.stdout
    assert "other (other)" in done.stdout
    assert done.stdout.count("yes") == service.calls == 6
    assert not Path(".moot").exists()


def test_a_model_that_only_talks_is_told_apart(moot):
    moot.serve(lambda request: "Seven.")
    row = rows(moot("check", "team.yaml", "--json", status=1))["mock"]
    assert (row["reached"], row["tools"], row["typed"]) == (True, False, False)
    assert row["problems"]["tools"] == "it answered 'Seven.'"


def test_a_fallback_is_tried_too_and_does_not_hide_an_outage(moot):
    with MockService(lambda request: Fault(503)) as down, MockService(able) as up:
        Path("own.py").write_text(
            f"from moot import Agent, Model\nspare = Model('spare', base_url='{up.url}')\n"
            f"a = Agent('a', model=Model('main', base_url='{down.url}', backoff=0, fallbacks=[spare]))\n"
        )
        found = rows(moot("check", "own.py:a", "--json", status=1))
    assert (found["main"]["reached"], found["main"]["tools"]) == (False, None)
    assert "503" in found["main"]["problems"]["reached"]
    assert found["spare"]["problems"] == {}


def test_a_passing_fault_is_tried_again(moot):
    faults = [Fault(503), Fault(429)]
    moot.serve(lambda request: faults.pop() if faults else able(request))
    assert moot("check", "team.yaml").stdout.count("yes") == 6


def test_a_missing_variable_is_wrong_input_but_not_offline(moot, monkeypatch):
    service = moot.serve(able)
    monkeypatch.delenv("OTHER_KEY")
    assert moot("check", "team.yaml", "--offline").stdout == "team.yaml is valid\n"
    assert service.calls == 0
    done = moot("check", "team.yaml", status=2)
    assert "OTHER_KEY is not set" in done.stdout
    assert done.stdout.count("yes") == 3


def test_a_mistake_in_the_file_is_named(moot):
    Path("team.yaml").write_text("agents:\n  writer: {instructions: Hi.}\nteam:\n  pipeline: [writter]\n")
    assert "did you mean 'writer'" in moot("check", "team.yaml", "--offline", status=2).stderr


@pytest.mark.slow
def test_dotenv_fills_in_the_environment_and_never_overrides_it(moot):
    with MockService(able, api_key="right") as service:
        write(f'{{name: mock, base_url: "{service.url}", api_key: "${{MOCK_KEY}}"}}')
        Path(".env").write_bytes("\ufeffMOCK_KEY=right\r\n# 密钥\r\n".encode())
        moot("check", "team.yaml")
        assert "401" in moot("check", "team.yaml", env={"MOCK_KEY": "wrong"}, status=1).stdout


def test_a_dotenv_that_cannot_be_read_is_named(moot):
    moot.serve(able)
    Path(".env").write_bytes("KEY=1".encode("utf-16"))
    assert ".env" in moot("check", "team.yaml", "--offline", status=2).stderr
