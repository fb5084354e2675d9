"""Running, stopping and going on."""

import asyncio
import gc
from pathlib import Path

import pytest

from moot import (
    Agent,
    Budget,
    Context,
    InputError,
    Journal,
    Pipeline,
    Price,
    Result,
    run_each,
    team,
    tool,
)
from moot.cluster import Worker
from moot.testing import Fault, MockService, ScriptedModel


async def test_results_stay_beside_their_rows_in_whatever_order_they_end(desk, either_store):
    async def slower_at_the_top(row):
        await asyncio.sleep(0.02 * (row["text"] == "t1"))
        return row["text"].upper()

    desk.write(5)
    report = await desk.run(tool(slower_at_the_top))
    assert [(row["text"], row["output"], row["status"], row["error"]) for row in desk.rows()] == [
        (f"t{n}", f"T{n}", "done", "") for n in range(1, 6)
    ]
    assert (report.status, report.rows["done"]) == ("done", 5)


def test_a_job_can_be_waited_for_or_given_to_asyncio_run(desk):
    desk.write(2)
    assert desk.run(first=1).wait().rows["done"] == 1
    assert asyncio.run(desk.run()).rows["done"] == 2


async def test_the_task_comes_before_each_row(desk):
    desk.write(1)
    await desk.run(task="Be polite.")
    assert desk.model.requests[0].last.text.startswith("Be polite.\n")


async def test_the_rows_of_a_trial_are_not_paid_for_again(desk):
    desk.write(5)
    trial = await desk.run(first=2, out="trial.csv")
    assert (trial.status, [row["status"] for row in desk.rows("trial.csv")]) == ("done", ["done"] * 2 + ["pending"] * 3)
    report = await desk.run()
    assert (desk.texts_asked(), report.usage.calls) == (["t3", "t4", "t5"], 5)


async def test_one_bad_row_loses_no_other_and_is_the_only_one_retried(desk):
    desk.write(4)
    desk.answer = lambda row: Fault(400, "unreadable") if row["text"] == "t2" else "ok"
    report = await desk.run()
    assert (report.status, desk.column("status")) == ("failed", ["done", "failed", "done", "done"])
    assert "unreadable" in desk.column("error")[1]
    assert [(each.rows, each.first_row, each.run_id) for each in report.errors] == [(1, 2, desk.column("run")[1])]
    desk.answer = lambda row: "better"
    assert (await desk.run()).status == "done"
    assert (desk.texts_asked(), desk.column("output")) == (["t2"], ["ok", "better", "ok", "ok"])


async def test_a_retry_keeps_the_steps_that_had_worked(desk):
    desk.write(1)
    both = Pipeline([desk.agent, Agent("second", model=ScriptedModel(Fault(400), "Fine."))])
    await desk.run(both)
    await desk.run(both)
    assert (desk.asked, desk.column("output")) == ([], ["Fine."])


@pytest.mark.parametrize(("fault", "most"), [(Fault(401), 4), (Fault(503), 13), (Fault(404), 13), (Fault(400), 103)])
async def test_a_job_that_cannot_work_gives_up_early_and_goes_on_later(desk, fault, most):
    desk.write(120)
    desk.answer = lambda row: fault
    report = await desk.run(max_parallel=4)
    assert report.status == "failed" and "rows keep failing" in report.reason
    assert report.rows["failed"] == len(desk.asked) <= most
    desk.answer = lambda row: "ok"
    assert (await desk.run()).rows["done"] == 120


async def test_rows_that_always_fail_never_keep_the_job_from_the_others(desk):
    desk.write(30)
    desk.answer = lambda row: Fault(500) if int(row["text"][1:]) <= 15 else "ok"
    assert (await desk.run(max_parallel=1)).rows["done"] == 0
    assert (await desk.run(max_parallel=1)).rows["done"] == 15


async def test_scattered_outages_do_not_end_the_job(desk):
    desk.write(60)
    desk.answer = lambda row: Fault(500) if int(row["text"][1:]) % 2 else "ok"
    report = await desk.run(max_parallel=4)
    assert (report.rows["done"], report.rows["failed"]) == (30, 30)


async def test_a_missing_key_is_an_error_and_nothing_is_written(desk, monkeypatch):
    monkeypatch.delenv("DASHSCOPE_API_KEY", raising=False)
    desk.write(3)
    with pytest.raises(InputError, match="DASHSCOPE_API_KEY"):
        await desk.run(model="dashscope:qwen3.7-plus")
    assert not Path("out.csv").exists()


async def test_a_cancelled_job_writes_what_it_has_and_goes_on(desk):
    async def hang():
        await asyncio.Event().wait()

    desk.write(4)
    desk.answer = lambda row: hang() if row["text"] == "t3" else "ok"
    job = asyncio.create_task(desk.run(on_progress=lambda report: report.rows["done"] == 3 and job.cancel()))
    await asyncio.wait([job])
    assert job.cancelled() and desk.column("status") == ["done", "done", "pending", "done"]
    desk.answer = lambda row: "ok"
    assert ((await desk.run()).status, desk.texts_asked()) == ("done", ["t3"])


async def test_a_budget_in_seconds_stops_the_job(desk):
    desk.write(2)
    report = await desk.run(model=desk.new_model(latency=60), budget=Budget(seconds=0.05))
    assert (report.status, report.reason_code, desk.column("status")) == ("stopped", "timeout", ["pending"] * 2)


async def test_a_budget_in_calls_covers_every_row_and_every_start(desk):
    desk.write(20)
    report = await desk.run(budget=Budget(calls=7))
    assert (report.status, report.reason_code, report.rows["done"], len(desk.asked)) == ("stopped", "budget", 7, 7)
    await desk.run(budget=Budget(calls=7))
    assert desk.asked == []
    await desk.run(budget=Budget(calls=12))
    assert (len(desk.asked), desk.column("status").count("done")) == (5, 12)
    assert ((await desk.run()).status, len(desk.asked)) == ("done", 8)


async def test_a_budget_that_is_just_enough_finishes_the_job(desk):
    desk.write(9)
    assert (await desk.run(budget=Budget(calls=9))).status == "done"


@pytest.mark.parametrize("budget", [Budget(tokens=30_000), Budget(cost=0.03)])
async def test_rows_that_run_at_once_keep_to_a_budget_and_use_most_of_it(desk, budget):
    desk.write([f"{number} " + "word " * 400 for number in range(100)])
    with MockService(lambda request: "ok " * 50, latency=0.01) as service:
        report = await desk.run(model=service.model(price=Price(1, 1)), budget=budget)
    assert report.reason_code == "budget" and service.peak > 1
    assert 27_000 < service.input_tokens + service.output_tokens == report.usage.tokens <= 30_000


async def test_a_row_that_needs_more_than_its_share_gets_more_and_repeats_nothing(desk):
    @team
    async def ask_often(row: dict, ctx: Context) -> int:
        return len([await ctx.complete(f"{row} {n}") for n in range(20 if row["text"] == "t3" else 1)])

    desk.write(10)
    model = ScriptedModel(lambda request: "ok")
    report = await desk.run(ask_often, model=model, budget=Budget(calls=29))
    assert (report.status, report.usage.calls, len(model.requests)) == ("done", 29, 29)


async def test_a_members_own_budget_is_for_each_row(desk):
    desk.write(3)
    assert (await desk.run(desk.agent.replace(budget=Budget(calls=1)))).rows["done"] == 3


async def test_a_cap_on_cost_is_refused_after_calls_with_no_price(desk):
    desk.write(2)
    await desk.run(first=1)
    with pytest.raises(InputError, match="no known price"):
        await desk.run(model=desk.new_model(price=Price(1, 1)), budget=Budget(cost=1))


async def test_rows_share_no_state(desk):
    @team
    async def count(row: dict, ctx: Context) -> int:
        await ctx.state.set("seen", seen := await ctx.state.get("seen", 0) + 1)
        return seen

    desk.write(3)
    await desk.run(count, max_parallel=1)
    assert desk.column("output") == ["1", "1", "1"]


async def test_a_named_memory_is_pointed_out(desk):
    desk.write(1)
    assert "the memory of clerk" in (await desk.run(desk.agent.replace(memory="notes"))).notes[0]


@pytest.fixture
def payer(desk):
    @tool(approval=lambda row: row["text"] != "t1")
    def pay(row: dict) -> str:
        paid.append(row["text"])
        return "paid"

    paid = desk.paid = []
    desk.write(3)
    return pay


async def test_a_row_that_waits_is_marked_and_its_answer_is_picked_up(desk, payer):
    report = await desk.run(payer, max_parallel=1)
    assert (report.status, desk.column("status")) == ("waiting", ["done", "waiting", "waiting"])
    assert "approval" in desk.column("error")[1]
    row = report.waiting[0]
    await payer.resume(row.run_id, answers={row.questions[0].id: True})
    await desk.run(payer)
    assert (desk.column("status"), desk.paid) == (["done", "done", "waiting"], ["t1", "t2"])


async def test_ask_is_told_the_row_and_may_leave_it_waiting(desk, payer):
    await desk.run(payer, ask=lambda question: question.path[1] == "row 3" or None)
    assert desk.column("status") == ["done", "waiting", "done"]


async def test_two_starts_at_once_run_each_row_once(desk):
    desk.write(30)
    model = desk.new_model(latency=0.01)
    reports = await asyncio.gather(*(desk.run(model=model, max_parallel=size) for size in (3, 5)))
    assert ([report.status for report in reports], len(desk.asked)) == (["done", "done"], 30)


async def test_progress_counts_rows_and_cost_and_foresees_the_end(desk):
    seen = []
    desk.write(3)
    await desk.run(
        max_parallel=1,
        on_progress=lambda at: seen.append((at.ended, at.planned, at.usage.calls, bool(at.seconds_left))),
    )
    assert seen == [(0, 3, 0, False), (1, 3, 1, True), (2, 3, 2, True), (3, 3, 3, False)]


@pytest.mark.slow
async def test_the_results_of_ended_rows_are_not_kept_in_memory(desk):
    def count_results(report):
        if report.ended == report.planned:
            desk.model.requests.clear()  # each refers to its run
            gc.collect()
            held.append(sum(isinstance(each, Result) and each.run_id.startswith("big") for each in gc.get_objects()))

    held = []
    desk.write(200)
    await desk.run(id="big", max_parallel=4, on_progress=count_results)
    assert held[0] <= 8


async def test_workers_of_the_team_take_its_rows(desk, postgres, temporal):
    desk.write(6)
    desk.answer = lambda row: Fault(400) if row["text"] == "t2" else "ok"
    options = {"temporal": temporal.address, "budget": Budget(calls=50)}
    async with Worker(desk.agent, model=desk.model, temporal=temporal.address):
        assert (await run_each(desk.agent, "in.csv", "out.csv", **options)).rows["failed"] == 1
        desk.answer = lambda row: "ok"
        report = await run_each(desk.agent, "in.csv", "out.csv", **options)
    assert (report.status, report.usage.calls, desk.column("output")) == ("done", 7, ["ok"] * 6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"journal": False}, "journal=False"),
        ({"session": "a"}, "unknown keyword 'session'"),
        ({"frist": 1}, "did you mean 'first'"),
        ({"first": -1}, "first must be"),
        ({"stale": "drop"}, "unknown stale"),
        ({"table": [{"a": 1}]}, "use Map"),
        ({"table": "none.csv"}, "cannot read none.csv"),
        ({"member": tool(len, name="size", schema={"type": "object"}), "task": "Count."}, "only the row"),
    ],
)
async def test_a_mistake_is_named_before_anything_runs(desk, options, message):
    desk.write(1)
    with pytest.raises(InputError, match=message):
        await desk.run(**options)
    assert Journal().list() == []
