"""`tool(function, schema=...)`."""

import json
from functools import partial

import pytest

from moot import Agent, Context, InputError, MootError, tool
from moot.testing import ScriptedModel, call

ORDER = {
    "type": "object",
    "properties": {
        "count": {"type": "integer", "minimum": 1, "default": 1},
        "address": {"$ref": "#/$defs/Address"},
        "note": {"type": "string", "nullable": True},
    },
    "required": ["address"],
    "$defs": {"Address": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}},
}
OSLO = {"city": "Oslo"}


def ship(**arguments):
    return arguments


async def exchange(function, **arguments):
    model = ScriptedModel(call("ship", **arguments), "Done.")
    assert (await Agent("clerk", tools=[function], model=model).run("Go.")).text == "Done."
    return model.requests[0].tools[0].parameters, model.requests[1].last.text


async def test_the_model_sees_the_schema_and_the_function_gets_the_arguments():
    shown, told = await exchange(tool(ship, schema=ORDER), address=OSLO, note=None)
    assert (shown, json.loads(told)) == (ORDER, {"address": OSLO, "note": None})


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({}, "address: Field required"),
        ({"address": {}}, "address.city: Field required"),
        ({"address": {"city": 7}}, "address.city: 7 is not of type 'string'"),
        ({"address": OSLO, "count": 0}, "count: 0 is less than the minimum of 1"),
    ],
)
async def test_wrong_arguments_go_back_to_the_model_before_anyone_is_asked(arguments, problem):
    _, told = await exchange(tool(ship, schema=ORDER, approval=True), **arguments)
    assert told.endswith(f"wrong arguments for ship: {problem}")


async def test_a_reference_at_the_root_is_shown_as_properties_and_still_checked():
    node = {"type": "object", "properties": {"size": {"type": "integer"}, "next": {"$ref": "#/$defs/Node"}}}
    schema = {"$ref": "#/$defs/Node", "$defs": {"Node": node}}
    shown, told = await exchange(tool(ship, schema=schema), next={"next": {"size": "big"}})
    assert shown["properties"] == node["properties"]
    assert "next.next.size: 'big' is not of type 'integer'" in told


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "array"}, "JSON Schema of an object"),
        ({"name": "ship", "parameters": {"type": "object"}}, "pass only its 'parameters' part"),
        ({"name": "ship", "input_schema": {"type": "object"}}, "pass only its 'input_schema' part"),
        ({"properties": {"a": {"type": "text"}}}, r"correct it at \$.properties.a.type"),
        ({"properties": []}, r"correct it at \$.properties"),
        ({"properties": {"default": {"$ref": "#/$defs/Missing"}}}, "not inside the schema"),
        ({"properties": {"a": {"$ref": "other.json#/Address"}}}, "not inside the schema"),
    ],
)
def test_a_wrong_schema_is_refused_at_once(schema, cause):
    with pytest.raises(InputError, match=cause):
        tool(ship, schema=schema)


@pytest.mark.parametrize("key", ["colour", "ctx"])
async def test_an_argument_that_the_function_does_not_take_from_a_model_is_refused(key):
    def ship(address, ctx: Context):
        return "sent"

    _, told = await exchange(tool(ship, schema=ORDER), address=OSLO, **{key: "red"})
    assert told.endswith(f"{key}: Extra inputs are not permitted")


async def test_a_bound_argument_is_neither_shown_nor_required():
    shown, told = await exchange(partial(tool(ship, schema=ORDER), address=OSLO), count=2)
    assert ([*shown["properties"]], json.loads(told)) == (["count", "note"], {"address": OSLO, "count": 2})


async def test_an_approval_function_gets_the_default_of_an_argument_that_was_left_out():
    _, told = await exchange(tool(ship, schema=ORDER, approval=lambda count: count > 5), address=OSLO)
    assert json.loads(told) == {"address": OSLO}


async def test_as_a_member_its_required_property_takes_the_task():
    assert (await tool(ship, schema=ORDER).run('{"city": "Oslo"}')).output == {"address": OSLO}


async def test_as_a_member_its_task_is_checked():
    with pytest.raises(MootError, match=r"address\.city: Field required"):
        await tool(ship, schema=ORDER).run({"town": "Oslo"})
