"""Besides these, every file that another test here loads is held against the schema: see `read`."""

import re
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from moot import Agent, InputError, Member
from moot.teamfile._kinds import kinds
from moot.teamfile._schema import json_schema
from moot.teamfile._values import parameters

ROOT = Path(__file__).parents[2]
AB = "agents: {a: First., b: Second.}\n"


def test_it_is_a_schema_that_needs_no_network():
    Draft7Validator.check_schema(schema := json_schema())
    assert {*re.findall(r"'\$ref': '(.*?)'", str(schema))} == {f"#/definitions/{n}" for n in schema["definitions"]}


def test_it_accepts_the_examples(fits):
    files = list(ROOT.glob("examples/*/*.yaml"))
    assert files and [path for path in files if not fits(path.read_text("utf-8"))] == []


def test_it_accepts_the_team_files_in_the_manual(fits):
    pages = [path.read_text("utf-8") for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))]
    samples = [each for page in pages for each in re.findall(r"```yaml.*?\n(.*?)```", page, re.S)]
    samples = [each for each in samples if re.search(r"^(models|agents|people|teams?):", each, re.M)]
    whole = [each if re.search(r"^team:", each, re.M) else f"{each}team: any" for each in samples]
    assert whole and [each for each in whole if not fits(each)] == []


@pytest.mark.parametrize(
    "text",
    [
        AB,
        AB + "team: a\nbugdet: {tokens: 5}",
        AB + "team: a\nbudget: {token: 5}",
        AB + "team: a\nbudget: {tokens: many}",
        AB + "team: [a, b]",
        AB + "team: {pipline: [a, b]}",
        AB + "team: {pipeline: [a, b], max_turns: 3}",
        AB + "team: {pipeline: [a, b], show_task: maybe}",
        AB + "team: {pipeline: [a, {parallel: [a, b], mrege: a}]}",
        AB + "team: {group_chat: [a, b], max_turns: 2.5}",
        AB + "team: {group_chat: [a, b], max_turns: }",
        AB + "team: {group_chat: {members: [a, b], max_turn: 2}}",
        AB + "team: {group_chat: [a, b], gate: finsh}",
        AB + "team: {group_chat: [a, b], result: a, until: {sad: DONE}}",
        AB + "team: {group_chat: [a, b], result: a, until: {any: [{said: DONE, bye: b}]}}",
        AB + "team: {review: [a, b, a]}",
        AB + "team: {loop: {pipeline: [a, b], samples: 3}}",
        AB + "team: {vote: {agent: a, sample: 3}}",
        AB + "team: {graph: {a: , b: {need: a}}}",
        AB + "team: {graph: {nodes: {a: }, on_error: ignore}}",
        AB + "team: {state_machine: {a: {nxet: b}, b: }}",
        "agents: {a: {instruction: Write.}}\nteam: a",
        "agents: {a: {tools: [{tool: 'tools.py:growth', aproval: true}]}}\nteam: a",
        "agents: {a: {memory: {name: m, scope: all}}}\nteam: a",
        "agents: {a: {model: {name: local, temprature: 1}}}\nteam: a",
        "agents: [a, b]\nteam: a",
        "people: {a: {promt: Well}}\nteam: a",
        AB + "team: a\nmodels: {default: {name: local, price: {input: 1, outptu: 2}}}",
    ],
)
def test_it_refuses_plain_mistakes_as_the_loader_does(fits, read, text):
    assert not fits(text)
    with pytest.raises(InputError):
        read(text)


def test_it_offers_every_team_and_option_and_describes_them():
    shapes = json_schema()["definitions"]
    assert all(shapes[kind]["properties"][kind]["description"] for kind in kinds(Member))
    options = shapes["Agent.options"]["properties"]
    assert list(options) == list(parameters(Agent))
    assert options["max_steps"]["description"] == "`max_steps` is the most model calls for one task. By default 20."
    assert options["checks"]["description"] == "`checks` are functions that can send an answer back with a reason."
    assert {"enum": ["summarise", "trim"]} in options["compaction"]["anyOf"]
