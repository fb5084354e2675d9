"""The manual's recipes for a LangGraph graph and a Pydantic AI agent as members, with the real packages."""

import asyncio
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from docs.pages import blocks
from pydantic import BaseModel

from moot import Agent, Budget, Usage
from moot.ext import Reply
from moot.testing import ScriptedModel, call

MEMBERS = {"langgraph_member": "weather_graph", "pydantic_ai_member": "weather_agent"}
#: The recipes' tool is changed so that it counts its calls.
ANSWER = '    return f"Rain in {city}."'
COUNT = '    with open("calls", "a") as file:\n        file.write(city + " ")\n'


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING_V2", "false")  # this name outranks the others that a developer may have set


def recipe(name, *edits):
    [text] = [each.text for each in blocks("docs/guides/migrating.md") if each.text.startswith(f"# {name}.py")]
    for old, new in ((ANSWER, COUNT + ANSWER), *edits):
        assert old in text
        text = text.replace(old, new)
    Path(f"{name}.py").write_text(text)
    return runpy.run_path(f"{name}.py", {"BaseModel": BaseModel})[MEMBERS[name]]


@pytest.fixture(params=MEMBERS)
def member(request):
    return recipe(request.param)


def heard(request):
    return [(each["role"], each["content"]) for each in request.messages if each["role"] != "system"]


async def test_it_calls_its_tool_and_its_tokens_are_counted(member):
    usage = Usage(input_tokens=100, output_tokens=7)
    model = ScriptedModel(Reply(calls=[call("forecast", city="Oslo")], usage=usage), Reply("Rain.", usage=usage))
    result = await member.run("Oslo?", model=model)
    assert (result.text, model.requests[0].tools[0].name) == ("Rain.", "forecast")
    assert heard(model.requests[1]) == [("user", "Oslo?"), ("assistant", ""), ("tool", "Rain in Oslo.")]
    assert (result.usage.calls, result.usage.input_tokens, result.usage.output_tokens) == (2, 200, 14)


async def test_a_budget_stops_it_and_a_resume_repeats_no_call(member):
    model = ScriptedModel([call("forecast", city="Oslo"), call("forecast", city="Rome")], "Rain.")
    stopped = await member.run("Both?", model=model, budget=Budget(calls=1))
    assert (stopped.status, sorted(Path("calls").read_text().split())) == ("stopped", ["Oslo", "Rome"])
    assert (await member.resume(stopped.run_id, model=model, budget=Budget(calls=2))).text == "Rain."
    assert (len(model.requests), sorted(Path("calls").read_text().split())) == (2, ["Oslo", "Rome"])


async def test_it_can_be_cancelled_in_a_model_call_and_resumed(member):
    asked = asyncio.Event()

    async def never(request):
        asked.set()
        await asyncio.Event().wait()

    run = member.run("Oslo?", model=ScriptedModel(call("forecast", city="Oslo"), never))
    await asked.wait()
    run.cancel()
    assert (await run).status == "stopped"
    assert (await member.resume(run.id, model=ScriptedModel("Rain."))).text == "Rain."
    assert Path("calls").read_text() == "Oslo "


@pytest.mark.parametrize("name", MEMBERS)
async def test_it_remembers_a_turn_that_another_process_ran(name):
    member = recipe(name)
    code = f"""
from {name} import {MEMBERS[name]} as member
from moot.testing import ScriptedModel, call
member.run("Oslo?", session="trip", model=ScriptedModel(call("forecast", city="Oslo"), "Rain.")).wait()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    await member.run("Sure?", session="trip", model=(model := ScriptedModel("Yes.")))
    assert [text for _, text in heard(model.requests[0])] == ["Oslo?", "", "Rain in Oslo.", "Rain.", "Sure?"]


async def test_it_is_a_tool_of_an_agent(member):
    model = ScriptedModel(call(member.name, task="Oslo?"), "Rain.", lambda request: request.last.text)
    assert (await Agent("guide", tools=[member]).run("Go.", model=model)).text == "Rain."


@pytest.mark.parametrize("error", ["ModelRetry", "ToolFailed"])
async def test_a_pydantic_ai_tool_that_raised_is_not_run_again_on_a_resume(error):
    raising = f'    from pydantic_ai import {error}\n    raise {error}("No such city.")'
    member = recipe("pydantic_ai_member", (ANSWER, raising))
    model = ScriptedModel(call("forecast", city="Olso"), "Sorry.")
    stopped = await member.run("Olso?", model=model, budget=Budget(calls=1))
    assert (await member.resume(stopped.run_id, model=model, budget=Budget(calls=2))).text == "Sorry."
    assert (model.requests[1].last.role, Path("calls").read_text()) == ("tool", "Olso ")
    assert "No such city." in model.requests[1].last.text


async def test_a_pydantic_ai_agent_gives_its_typed_output_after_a_correction():
    typed = "class Weather(BaseModel):\n    celsius: int\n\n\nagent = Agent(output_type=Weather, retries=2, "
    member = recipe("pydantic_ai_member", ("agent = Agent(", typed))
    model = ScriptedModel("Warm.", call("final_result", celsius="warm"), call("final_result", celsius=18))
    assert (await member.run("Oslo?", model=model)).output.celsius == 18
    assert [request.last.role for request in model.requests] == ["user", "user", "tool"]
