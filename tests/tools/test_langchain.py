"""LangChain's tools, as the real package makes them."""

import json
import subprocess
import sys
import threading
from base64 import b64encode
from functools import partial
from pathlib import Path
from typing import Annotated

import pytest
from langchain_core.messages.content import create_image_block
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    Tool,
    ToolException,
    tool as langchain_tool,
)
from langgraph.prebuilt import InjectedState, ToolRuntime
from langgraph.types import Command
from pydantic import BaseModel, Field, field_validator, v1

from moot import Agent, Budget, InputError, Pipeline, tool
from moot.teamfile import load
from moot.testing import ScriptedModel, call

PNG = b64encode(b"\x89PNG\r\n\x1a\n" + bytes(64)).decode()
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING_V2", "false")  # this name outranks the others that a developer may have set


async def exchange(function, **arguments):
    model = ScriptedModel(lambda request: call(request.tools[0].name, **arguments), "Done.")
    assert (await Agent("clerk", tools=[function], model=model).run("Go.")).text == "Done."
    return model.requests[0].tools[0], model.requests[1].last.text


async def told(function, **arguments):
    return (await exchange(function, **arguments))[1]


def forecast(city: str) -> str:
    """Tomorrow's weather."""
    return f"Rain in {city}"


async def forecast_later(city: str) -> str:
    """Tomorrow's weather."""
    return f"Rain in {city}"


class Place(BaseModel):
    city: str


class OldPlace(v1.BaseModel):
    city: str


class Forecast(BaseTool):
    name: str = "forecast"
    description: str = "Tomorrow's weather."

    def _run(self, city: str, run_manager=None):
        return forecast(city)


class AsyncForecast(Forecast):
    args_schema: type[BaseModel] = Place

    def _run(self, city):
        raise NotImplementedError

    async def _arun(self, city):
        return forecast(city)


KINDS = {
    "decorated": langchain_tool(forecast),
    "async": langchain_tool("forecast")(forecast_later),
    "pydantic": StructuredTool.from_function(forecast, args_schema=Place),
    "pydantic 1": StructuredTool.from_function(forecast, args_schema=OldPlace),
    "JSON Schema": StructuredTool.from_function(forecast, args_schema=CITY),
    "subclass": Forecast(),
    "async subclass": AsyncForecast(),
}


@pytest.fixture(params=KINDS)
def each_kind(request):
    return KINDS[request.param]


@langchain_tool
def pay(amount: int, currency: str = "EUR") -> dict:
    """Pay an invoice."""
    with Path("paid").open("a") as file:
        file.write(f"{amount} {currency}\n")
    return {"paid": amount}


@langchain_tool
def orders(status: str, customer: Annotated[str, InjectedToolArg]) -> str:
    """List orders."""
    return f"{customer} has no {status} orders"


async def test_it_works_in_tools_as_it_is(each_kind):
    spec, result = await exchange(each_kind, city="Oslo")
    assert (spec.name, spec.description, spec.parameters) == ("forecast", "Tomorrow's weather.", CITY)
    assert result == "Rain in Oslo"


async def test_wrong_arguments_go_back_to_the_model_before_anyone_is_asked(each_kind):
    result = await told(tool(each_kind, approval=True))
    assert result.lower().endswith("wrong arguments for forecast: city: field required")


async def test_it_is_a_member(each_kind):
    assert (await Pipeline([lambda text: text.title(), each_kind]).run("oslo")).text == "Rain in Oslo"


async def test_a_member_with_several_parameters_takes_fields_and_returns_its_own_value():
    @langchain_tool
    def add(first: int, second: int) -> dict:
        """Add."""
        return {"sum": first + second}

    assert (await Pipeline([add]).run({"first": 1, "second": 2})).output == {"sum": 3}


async def test_a_tool_of_one_string_takes_it_from_a_model_or_as_its_task():
    single = Tool("shout", str.upper, "Shout.")
    assert await told(single, tool_input="hey") == (await tool(single).run("hey")).text == "HEY"


async def test_nested_models_and_validators_apply_once():
    class Trip(BaseModel):
        to: Place = Field(description="The destination.")
        days: int

        @field_validator("days")
        @classmethod
        def add_the_return(cls, days):
            return days + 1

    book = StructuredTool.from_function(lambda to, days: f"{to.city} {days}", None, "book", "Book.", args_schema=Trip)
    spec, result = await exchange(book, to={"city": "Oslo"}, days=2)
    assert (spec.parameters["properties"]["to"]["description"], result) == ("The destination.", "Oslo 3")


async def test_a_sync_tool_runs_in_one_of_moots_threads_and_gets_its_config():
    @langchain_tool
    def where(config: RunnableConfig) -> str:
        """Where."""
        return threading.current_thread().name

    assert await told(where) == "moot-function"


async def test_the_model_gets_the_content_and_not_the_artifact():
    @langchain_tool(response_format="content_and_artifact")
    def search(query: str):
        """Search."""
        return [{"type": "text", "text": "One."}, {"type": "text", "text": "Two."}], threading.Lock()

    assert await told(search, query="x") == "One.\nTwo."


@pytest.mark.parametrize(
    "block",
    [
        create_image_block(base64=PNG, mime_type="image/png"),
        {"type": "image", "source_type": "base64", "data": PNG, "mime_type": "image/png"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
    ],
)
async def test_an_image_block_reaches_the_model_as_an_image(block):
    @langchain_tool
    def screenshot():
        """Take a screenshot."""
        return [{"type": "text", "text": "The login page."}, block]

    model = ScriptedModel(call("screenshot"), "Done.")
    await Agent("clerk", tools=[screenshot], model=model).run("Go.")
    last = model.requests[1].last
    said = "".join(turn.text for turn in last.chain())
    assert ([*last.images], "The login page." in said, PNG in said) == ([f"data:image/png;base64,{PNG}"], True, False)


@pytest.mark.parametrize(
    ("handle", "expected"), [(False, "ToolException: closed"), (True, "closed"), (lambda error: "Later.", "Later.")]
)
async def test_a_tool_exception_reaches_the_model_as_the_tool_handles_it(handle, expected):
    def shop():
        """Shop."""
        raise ToolException("closed")

    result = await told(StructuredTool.from_function(shop, handle_tool_error=handle))
    assert result == expected if handle else result.endswith(expected)


async def test_a_tool_may_answer_wrong_arguments_itself():
    assert await told(StructuredTool.from_function(forecast, handle_validation_error="Which city?")) == "Which city?"


async def test_the_id_of_the_call_is_injected():
    @langchain_tool
    def mark(text: str, call_id: Annotated[str, InjectedToolCallId]) -> str:
        """Mark."""
        return call_id

    model = ScriptedModel([call("mark", text="a"), call("mark", text="b")], "Done.")
    await Agent("clerk", tools=[mark], model=model).run("Go.")
    first, second = (message["content"] for message in model.requests[1].messages[-2:])
    assert first.isalnum() and second.isalnum() and first != second


@pytest.mark.parametrize("hint", [Annotated[str, InjectedToolArg], Annotated[dict, InjectedState], ToolRuntime])
@pytest.mark.parametrize("schema", [None, Place, CITY])
def test_another_injected_argument_is_refused_when_the_agent_is_built(hint, schema):
    def look(city: str, extra: hint) -> str:
        """Look."""

    with pytest.raises(InputError, match="look has the injected argument extra"):
        Agent("clerk", tools=[StructuredTool.from_function(look, args_schema=schema)])


async def test_an_injected_argument_can_be_bound():
    assert await told(partial(tool(orders), customer="Li"), status="open") == "Li has no open orders"


async def test_a_model_cannot_give_an_injected_argument_that_has_a_default():
    @langchain_tool
    def role(name: Annotated[str, InjectedToolArg] = "guest") -> str:
        """Role."""
        return name

    assert await told(role) == "guest"
    assert (await told(role, name="admin")).endswith("name: Extra inputs are not permitted")


async def test_a_command_is_an_error():
    jump = StructuredTool.from_function(lambda: Command(goto="end"), name="jump", description="Jump.")
    assert "returned a LangGraph Command" in await told(jump)


async def test_a_recorded_call_is_not_made_again_on_a_resume():
    agent = Agent("clerk", tools=[pay], model=ScriptedModel(call("pay", amount=5), "Done."))
    stopped = await agent.run("Go.", budget=Budget(calls=1))
    assert (stopped.status, Path("paid").read_text()) == ("stopped", "5 EUR\n")
    assert (await agent.resume(stopped.run_id, budget=Budget(calls=5))).text == "Done."
    assert Path("paid").read_text() == "5 EUR\n"


async def test_an_approval_function_gets_converted_arguments_and_defaults():
    guarded = tool(pay, idempotent=True, approval=lambda amount, currency: amount > 100 and currency == "EUR")
    assert json.loads(await told(guarded, amount="5")) == {"paid": 5}
    agent = Agent("clerk", tools=[guarded], model=ScriptedModel(call("pay", amount="500"), "Done."))
    waiting = await agent.run("Go.")
    assert (waiting.status, Path("paid").read_text()) == ("waiting", "5 EUR\n")
    await agent.resume(waiting.run_id, answers={waiting.questions[0].id: True})
    assert Path("paid").read_text() == "5 EUR\n500 EUR\n"


@pytest.mark.parametrize(
    "team",
    [
        "{agent: {name: clerk, tools: [langchain_tools.py:shout]}}",
        "{agent: {name: clerk, tools: [{tool: 'langchain_tools.py:shout', idempotent: true}]}}",
        "{agent: {name: clerk, tools: [{'langchain_tools.py:wrapped': {timeout: 5}}]}}",
        "{pipeline: [langchain_tools.py:shout]}",
        "langchain_tools.py:shout",
    ],
)
async def test_a_team_file_names_it(team, monkeypatch, request):
    monkeypatch.setattr(sys, "path", list(sys.path))
    request.addfinalizer(lambda: sys.modules.pop("langchain_tools", None))
    Path("langchain_tools.py").write_text(
        "import moot\nfrom langchain_core.tools import Tool\n"
        "shout = Tool('shout', str.upper, 'Shout.')\nwrapped = moot.tool(shout, idempotent=True)\n"
    )
    Path("team.yaml").write_text(f"team: {team}")
    model = ScriptedModel(call("shout", tool_input="hey"), lambda request: request.last.text)
    assert (await load("team.yaml").member.run("hey", model=model)).text == "HEY"


def test_moot_does_not_import_langchain_by_itself():
    code = "import sys, moot, moot.teamfile; moot.Agent('a', tools=[len]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "langchain_core" not in loaded and "jsonschema" not in loaded
