import asyncio
import random

import pytest
from pydantic import BaseModel

from moot import Agent, Budget, Graph, Human, InputError, Map, MootError, Node, Parallel, Pipeline, team, tool
from moot.testing import Fault, MockService, ScriptedModel


@tool(idempotent=True)
async def invert(n: int):
    await asyncio.sleep(random.random() / 200)
    return 12 // n


class Batch(BaseModel):
    title: str
    numbers: list[int]


@pytest.mark.parametrize("task", [[1, 2, 3], "[1, 2, 3]", "1\n\n 2\n3\n", Batch(title="t", numbers=[1, 2, 3])])
async def test_items_come_from_a_list_a_field_or_lines_and_results_keep_their_order(task):
    assert (await Map(invert).run(task)).output == [12, 6, 4]


async def test_no_items_is_an_empty_list_and_no_list_is_an_error():
    assert (await Map(invert).run([])).output == []
    with pytest.raises(InputError, match="needs a list"):
        await Map(invert).run(7)


async def test_a_failed_item_follows_the_policy():
    with pytest.raises(MootError, match="item 2: ZeroDivisionError"):
        await Map(invert).run([1, 0, 3])
    kept = await Map(invert, on_error="keep").run([1, 0, 3])
    assert (kept.output, list(kept.details["errors"]), kept.reason) == ([12, None, 4], [1], "1 of 3 items failed")
    assert (await Map(invert, on_error="skip").run([1, 0, 3])).output == [12, 4]
    with pytest.raises(MootError, match="every item failed"):
        await Map(invert, on_error="skip").run([0, 0])


async def test_one_resume_clears_every_item_that_an_outage_failed():
    with MockService(lambda request: Fault(401)) as service, pytest.raises(MootError):
        await Map(Agent("a")).run(list(range(100)), id="r", model=service.model())
    result = await Map(Agent("a")).resume("r", model=ScriptedModel(lambda request: request.last.text))
    assert result.output == [str(n) for n in range(100)]


async def test_a_budget_stop_leaves_finished_items_again_and_again():
    model = ScriptedModel(lambda request: request.last.text, latency=0.001)
    flow = Map(Pipeline([Agent("a"), Agent("b"), Agent("c")]))
    result = await flow.run(list(range(300)), model=model, budget=Budget(calls=100))
    assert (result.status, result.partial[:34]) == ("stopped", [*map(str, range(33)), None])
    result = await flow.resume(result.run_id, model=model, budget=Budget(calls=200))
    assert sum(output is not None for output in result.partial) == 66
    result = await flow.resume(result.run_id, model=model, budget=Budget(calls=900))
    assert (result.output, len(model.requests)) == ([str(n) for n in range(300)], 900)


async def test_the_fuse_is_for_each_item():
    @team
    async def talk(times: int):
        for _ in range(times):
            await Agent("a").run("x")
        return times

    flow = Pipeline([Map(talk, on_error="keep"), Agent("last")])
    result = await flow.run([600, 5000, 600], model=ScriptedModel(lambda request: request.last.text))
    assert (result.text, result.usage.calls) == ("[600,null,600]", 2201)


async def test_progress_is_reported_in_few_events():
    seen = [event.data async for event in Map(invert).run([1] * 1001) if event.kind == "progress"]
    assert (seen[0], seen[-1], len(seen) <= 202) == ({"done": 0, "total": 1001}, {"done": 1001, "total": 1001}, True)


@pytest.mark.parametrize("listed", [["a", "b"], 'Sure:\n```json\n["a", "b"]\n```', '["a", "b",]', "a\nb"])
async def test_the_task_that_comes_with_the_items_is_no_item(listed, echo):
    def flow(member):
        return Pipeline([lambda text: listed, Map(member)], show_task=True)

    assert (await flow(str.upper).run("Task.")).output == ["A", "B"]
    assert (await flow(echo("e")).run("Task.")).output == ["e(Task.\n\nuser: a)", "e(Task.\n\nuser: b)"]


async def test_a_parallel_node_hands_on_its_outputs_one_by_one():
    graph = Graph({"both": Parallel([lambda text: "1\n2", str.lower]), "each": Node(Map(str.upper), ["both"])})
    assert (await graph.run("x")).output == ["1\n2", "X"]


async def test_under_a_budget_nobody_is_asked_about_more_items_than_can_be_finished():
    model = ScriptedModel(lambda request: "draft")
    whole, asked = Map(Pipeline([Agent("a", model=model), Human(), Agent("b", model=model)])), []
    result = await whole.run([*"abcdefghij"], id="r", budget=Budget(calls=10))
    while result.status == "waiting":
        asked.append(len(result.questions))
        result = await whole.resume("r", answers={each.id: "ok" for each in result.questions})
    assert (sum(asked), result.partial.count("draft")) == (5, 5)


@pytest.mark.parametrize(
    "damaged",
    [
        '["say "hi", then go", "b"]',
        '[\n"a",\n"b',
        'Here:\n[\n"a",\n"b"\n"c"\n]',
        '```json\n{"items": ["a", "b"], "note": "cut\n```',
        "[1,000, 2,000]",
    ],
)
async def test_damaged_json_is_not_split_into_items(damaged):
    with pytest.raises(MootError, match="JSON is damaged"):
        await Map(str.upper).run(damaged)


async def test_two_lists_are_not_chosen_between():
    with pytest.raises(MootError, match="several JSON lists"):
        await Map(str.upper).run('```json\n["a"]\n```\nor\n```json\n["b"]\n```')


@pytest.mark.parametrize("text", ['Here:\n[\n"a",\n"b"\n]', '["a", "b"]\nAnything else?'])
async def test_prose_around_a_list_is_no_item(text):
    assert (await Map(str.upper).run(text)).output == ["A", "B"]


@pytest.mark.parametrize(
    "text", ['{"a": [1]}\n{"a": [2]}', "[1] one\n[2] two [x]", "[12:00] up\n[12:05] down", "[1, 2] agree\n[3] does not"]
)
async def test_lines_that_start_with_a_bracket_are_still_lines(text):
    assert (await Map(str.upper).run(text)).output == text.upper().split("\n")
