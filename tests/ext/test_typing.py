"""What mypy and pyright see of the public API."""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from moot import Agent
from moot.agents._agent import AgentOptions

PROGRAM = """
from dataclasses import dataclass
from typing import Literal, assert_type

from moot import Agent, Context, Model, Pipeline, Result, Run, SyncContext, team, tool


@dataclass
class Verdict:
    refund: bool


@dataclass
class Deps:
    rate: int


@tool(idempotent=True)
def add(a: int, b: int) -> int:
    return a + b


@tool
async def note(text: str, ctx: Context[Deps]) -> int:
    ctx.state.set("note", text)  # wrong
    print(ctx.deps.rat)  # wrong
    return await ctx.state.set("note", text) + ctx.deps.rate


def count(ctx: SyncContext[Deps]) -> int:
    return ctx.state.set("count", ctx.deps.rate)


@team
async def flow(task: str) -> Result[Verdict]:
    return await clerk.run(task)


clerk = Agent("clerk", lambda ctx: f"Serve {ctx.user}.", output=Verdict, tools=[add, note, count], model=Model("local"))


async def main() -> None:
    assert_type(clerk, Agent[Verdict])
    run = assert_type(clerk.replace(max_steps=2).run("x"), Run[Verdict])
    result = assert_type(await run, Result[Verdict])
    assert_type(run.wait().output.refund, bool)
    assert_type((await Agent("a").run("x")).output, str)
    assert_type((await Agent("a", output=list[int]).run("x")).output, list[int])
    assert_type(add(1, b=2), int)
    await Pipeline([Agent("a", output=Literal["a", "b"]), clerk, flow, str.upper]).run("x", journal=False)
    print(result.output.refnud)  # wrong
    Agent("a", model=42)  # wrong
    await clerk.run("x", model=42)  # wrong
    await clerk.run("x", midleware=[])  # wrong
    add("1", 2)  # wrong
"""
WRONG = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}


def check(*command):
    Path("program.py").write_text(PROGRAM)
    return subprocess.run([sys.executable, "-m", *command, "program.py"], capture_output=True, text=True).stdout


@pytest.mark.slow
def test_mypy_reports_each_mistake_and_nothing_else():
    report = check("mypy", "--strict", "--cache-dir", str(Path(__file__).parents[2] / ".mypy_cache" / "program"))
    assert {int(line) for line in re.findall(r"program.py:(\d+): error", report)} == WRONG, report


def test_pyright_reports_each_mistake_and_nothing_else():
    report = json.loads(check("pyright", "--outputjson", "--pythonpath", sys.executable))["generalDiagnostics"]
    assert {each["range"]["start"]["line"] + 1 for each in report if each["severity"] == "error"} == WRONG, report


def test_the_options_for_type_checkers_are_the_agents_keywords():
    assert {*inspect.signature(Agent).parameters} == {"name", "instructions", "output", *AgentOptions.__annotations__}
