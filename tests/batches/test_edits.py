"""The table or the team is edited between two starts."""

import shutil
from pathlib import Path

import pytest

from moot import Agent, Budget, Guardrail, InputError, Loop, Redact, Router, Vote, said, team, tool
from moot.testing import Fault


async def test_results_follow_their_rows_and_only_new_rows_are_run(desk):
    desk.write(["a", "b", "c"])
    await desk.run()
    desk.write(["new", "c", "edited", "a"])
    report = await desk.run()
    assert (desk.column("output"), desk.texts_asked()) == (["NEW", "C", "EDITED", "A"], ["edited", "new"])
    assert "the table has changed" in report.notes[0]


async def test_equal_rows_are_each_run(desk):
    desk.write(["a", "a"])
    await desk.run()
    desk.write(["a", "b", "a", "a"])
    await desk.run()
    assert (desk.texts_asked(), len({*desk.column("run")})) == (["a", "b"], 4)


async def test_an_edit_during_the_job_does_not_reach_its_results(desk):
    desk.write(["a", "b"])
    await desk.run(on_progress=lambda report: desk.write(["b", "z", "a"]))
    assert (desk.column("text"), desk.column("output")) == (["a", "b"], ["A", "B"])


async def test_an_added_column_does_not_silently_run_everything_again(desk):
    desk.write(25)
    await desk.run()
    Path("in.csv").write_text("text,seen\n" + "".join(f"t{n},yes\n" for n in range(1, 26)))
    with pytest.raises(InputError, match=r"25 rows .* no longer match the table"):
        await desk.run()
    await desk.run(stale="redo")
    assert len(desk.asked) == 25


async def test_a_job_moves_with_its_folder(desk):
    Path("old").mkdir()
    desk.write(2, "old/in.csv")
    await desk.run(table="old/in.csv", journal="old/runs.db")
    shutil.copytree("old", "new")
    assert ((await desk.run(table="new/in.csv", journal="new/runs.db")).status, desk.asked) == ("done", [])


async def test_an_edited_team_must_say_what_becomes_of_earlier_results(desk):
    desk.write(3)
    await desk.run(first=2)
    edited, desk.answer = desk.agent.replace(instructions="Whisper."), lambda row: "psst"
    with pytest.raises(InputError, match=r"has changed since job .* ran on 2 rows"):
        await desk.run(edited)
    await desk.run(edited, stale="keep")
    assert desk.column("output") == ["T1", "T2", "psst"]
    assert ["earlier version" in note for note in desk.column("note")] == [True, True, False]
    await desk.run(edited, stale="redo")
    assert (desk.column("output"), desk.texts_asked()) == (["psst"] * 3, ["t1", "t2"])
    await desk.run(first=2, stale="redo")
    assert (desk.column("output"), desk.asked) == (["T1", "T2", ""], [])


async def test_rows_that_got_nowhere_are_not_stale(desk):
    desk.write(2)
    desk.answer = lambda row: Fault(404)
    await desk.run(model=desk.new_model(name="misspelt"))
    desk.answer = lambda row: "ok"
    assert (await desk.run()).status == "done"


def clerk(instructions="Shout.", **options):
    return Agent("clerk", instructions, **options)


def doubling():
    return tool(lambda row: row["text"] * 2, name="f")


def tripling():
    return tool(lambda row: row["text"] * 3, name="f")


def calling(agent):
    @team
    async def flow(row: dict):
        return await agent.run(row)

    return flow


EDITS = {
    "output": (clerk, lambda: clerk(output=bool)),
    "examples": (lambda: clerk(examples=["A"]), lambda: clerk(examples=["B"])),
    "params": (clerk, lambda: clerk(params={"temperature": 0})),
    "tool": (lambda: clerk(tools=[doubling()]), lambda: clerk(tools=[tripling()])),
    "check": (lambda: clerk(checks=[lambda text: True]), lambda: clerk(checks=[lambda text: len(text) < 9])),
    "function": (doubling, tripling),
    "agent of a team function": (lambda: calling(clerk()), lambda: calling(clerk("Whisper."))),
    "samples": (lambda: Vote(clerk(), samples=1), lambda: Vote(clerk(), samples=3)),
    "condition": (lambda: Loop(clerk(), until=said("T1")), lambda: Loop(clerk(), until=said("T2"))),
    "route": (lambda: Router({"a": clerk()}, by=lambda row: "a"), lambda: Router({"b": clerk()}, by=lambda row: "b")),
    "redaction": (lambda: clerk(middleware=[Redact("secret")]), lambda: clerk(middleware=[Redact("private")])),
    "guardrail": (
        lambda: clerk(middleware=[Guardrail(task=lambda text: None)]),
        lambda: clerk(middleware=[Guardrail(answer=lambda text: None)]),
    ),
}


@pytest.mark.parametrize("edit", EDITS)
async def test_an_edit_is_noticed_and_the_same_team_built_again_is_not(desk, edit):
    before, after = EDITS[edit]
    desk.write(1)
    await desk.run(used := before())
    await desk.run(used)
    await desk.run(before())
    with pytest.raises(InputError, match="has changed"):
        await desk.run(after())


def defined(source):
    exec(source, module := {"__name__": "prices"})
    return module["price"]


@pytest.mark.parametrize(
    "source",
    [
        "def price(row, rate={}): return rate",
        "def price(row, *, rate={}): return rate",
        "RATE = {}\ndef price(row): return RATE",
        "RATES = (0, {})\ndef price(row): return RATES[1]",
    ],
)
async def test_a_changed_default_or_constant_is_an_edit(desk, source):
    desk.write(1)
    await desk.run(defined(source.format(1)))
    with pytest.raises(InputError, match="has changed"):
        await desk.run(defined(source.format(2)))
    await desk.run(defined(source.format(2)), stale="redo")
    assert desk.column("output") == ["2"]


async def test_a_counter_is_no_edit(desk):
    desk.write(1)
    price = defined("CALLS = 0\ndef price(row):\n global CALLS\n CALLS += 1\n return CALLS")
    await desk.run(price)
    await desk.run(price)
    assert desk.column("output") == ["1"]


async def test_another_task_or_model_is_an_edit(desk):
    desk.write(1)
    await desk.run()
    for options in ({"task": "In French."}, {"model": desk.new_model(name="larger")}):
        with pytest.raises(InputError, match="has changed"):
            await desk.run(**options)


async def test_raising_a_limit_is_no_edit(desk):
    desk.write(1)
    await desk.run()
    assert (await desk.run(clerk(max_steps=50, budget=Budget(calls=9)))).status == "done"
