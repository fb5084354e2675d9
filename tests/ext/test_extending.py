"""An outside package adds a pattern, a model, a provider, a source of tools, a store and middleware."""

import ast
import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import moot
import moot.ext
from moot import Agent, Human, Journal, Pipeline
from moot.teamfile import load
from moot.testing import MockService, ScriptedModel

SOURCE = Path(__file__).with_name("outside_package.py")
_spec = importlib.util.spec_from_file_location("outside_package", SOURCE)
_spec.loader.exec_module(outside := importlib.util.module_from_spec(_spec))


def test_a_file_name_that_is_not_utf_8_can_be_clipped():
    assert moot.ext.clip("report \udcff.txt", 100) == "report \udcff.txt"


def test_it_imports_only_public_names():
    imports = [node for node in ast.walk(ast.parse(SOURCE.read_text())) if isinstance(node, ast.ImportFrom)]
    used = {(node.module, name.name) for node in imports if node.module.startswith("moot") for name in node.names}
    assert used <= {(module.__name__, name) for module in (moot, moot.ext) for name in module.__all__}


async def test_a_pattern_runs_and_resumes():
    pattern = outside.Longest([Agent("a", model=(model := ScriptedModel("short"))), Human()])
    waiting = await pattern.run("x")
    result = await pattern.resume(waiting.run_id, answers={waiting.questions[0].id: "much longer"})
    assert (result.text, len(model.requests)) == ("much longer", 1)


def test_a_pattern_works_in_a_team_file_and_draws_itself():
    shutil.copy(SOURCE, "outside.py")
    Path("team.yaml").write_text("agents: {a: Be brief., b: Be long.}\nteam: {outside.py:Longest: [a, b]}\n")
    drawn = subprocess.run([sys.executable, "-m", "moot", "diagram", "team.yaml"], capture_output=True, text=True)
    assert "the longest" in drawn.stdout, drawn.stderr


async def test_a_model_calls_a_tool_from_a_source():
    result = await Agent("a", model=outside.FirstTool(), tools=[outside.Catalogue("catalogue")]).run("hello")
    assert (result.text, result.usage.calls) == ("HELLO", 2)


def test_a_provider_is_reached_by_its_name_with_its_key(monkeypatch):
    shutil.copy(SOURCE, "outside.py")
    monkeypatch.setenv("ACME_KEY", "a-key")
    script = "import sys, moot, outside; outside.add_provider(sys.argv[1]); print(moot.Agent('a').run('x').wait().text)"
    monkeypatch.setenv("MOOT_MODEL", "acme:big")
    with MockService("hello", api_key="a-key") as service:
        done = subprocess.run([sys.executable, "-c", script, service.url], capture_output=True, text=True)
    assert (done.stdout, service.requests[0]["model"]) == ("hello\n", "big")


async def test_a_store_holds_a_run_that_is_resumed_and_read():
    flow, journal = Pipeline([Agent("a", model=(model := ScriptedModel("draft"))), Human()]), "folder://runs"
    waiting = await flow.run("x", id="r", journal=journal)
    assert (await flow.resume("r", answers={waiting.questions[0].id: "fine"}, journal=journal)).text == "fine"
    assert (Journal(journal).read("r").status, len(model.requests), Path("runs/r").exists()) == ("done", 1, True)


@pytest.mark.parametrize(
    ("lines", "answer"),
    [
        ("agents: {a: {middleware: [outside.py:Shout]}}", "1234!"),
        ("agents: {a: {middleware: [{outside.py:Shout: {ending: '?'}}]}}", "1234?"),
        ("agents: {a: ''}\nmiddleware: [{redact: '\\d+'}]", "[redacted]"),
        ("agents: {a: ''}\nmiddleware:\n  - redact: {patterns: ['12', '4'], replacement: '*'}", "*3*"),
        ("agents: {a: ''}\nmiddleware:\n  - guardrail: {answer: checks.py:reverse}", "4321"),
        ("agents: {a: {instructions: checks.py:rules}}", "1234"),
    ],
)
async def test_a_team_file_takes_middleware_and_computed_instructions(lines, answer):
    shutil.copy(SOURCE, "outside.py")
    Path("checks.py").write_text("def reverse(text: str): return text[::-1]\ndef rules(ctx): return 'Be fair.'\n")
    Path("team.yaml").write_text(f"{lines}\nteam: a\n")
    model = ScriptedModel("1234")
    assert (await load("team.yaml").member.run("x", model=model)).text == answer
    assert model.requests[0].instructions.startswith("Be fair.") == ("rules" in lines)
