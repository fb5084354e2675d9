import asyncio
import signal
import threading
from collections import Counter
from pathlib import Path

import pytest

from moot import Agent, Budget, Context, InputError, Journal, Map, Message, MootError, tool
from moot.cluster import Worker
from moot.testing import call


async def test_an_agent_decides_on_one_machine_and_its_tools_run_on_another(cluster):
    cluster.workers("decider", "plain", "gpu:strong")
    code = "open('a.txt', 'w').write('hi')\nprint(6 * 7)"
    replies = iter([[call("where", text="x"), call("run_python", code=code)], lambda request: request.messages])
    cluster.reply = lambda request: next(replies) if not request.last.before else request.last.before.text
    result = await cluster.team("decider").run("x")
    assert (result.text, [Path(file).parts[-3] for file in result.files]) == ("strong", ["work-strong"])
    assert cluster.service.requests[1]["messages"][-1]["content"].startswith("42\n")


async def test_a_placed_function_has_its_whole_context_and_can_wait_for_a_person(cluster):
    cluster.workers("placed", "plain", "gpu:strong")
    team = cluster.team("placed")
    run = team.run("报告", user="li")
    assert [event.text async for event in run if event.kind == "working"] == ["strong"]
    [question] = (await run).questions
    result = await team.resume(run.id, answers={question.id: "yes"})
    assert result.output.by == "strong"
    assert result.output.title == repr(("stamped", "inner.", "yes", 1, ["before"], "busy", "li", None))
    assert (cluster.lines("stamps"), cluster.service.calls, result.usage.calls) == (["x"], 1, 1)


async def test_without_a_cluster_a_pool_changes_nothing(cluster):
    assert (await cluster.team("fanned").run("a b", temporal="")).output == ["caller"] * 2


async def test_a_team_function_places_members_that_it_names_and_not_ones_that_it_makes(cluster):
    cluster.workers("fanned improvised", "plain", "gpu:strong")
    assert (await cluster.team("fanned").run("a b")).output == ["strong"] * 2
    with pytest.raises((InputError, MootError), match="created during the run"):
        await cluster.team("improvised").run("x")


@pytest.mark.slow
async def test_a_map_deals_its_items_across_the_fleet_within_one_budget(cluster):
    cluster.workers("dealt", "a", "b")
    cluster.service.latency = 0.3
    team, items = cluster.team("dealt"), [f"item {n}" for n in range(100)]
    stopped = await team.run(items, budget=Budget(calls=70))
    assert (stopped.status, cluster.service.calls, stopped.usage.calls) == ("stopped", 70, 70)
    result = await team.resume(stopped.run_id, budget=Budget(calls=100))
    assert min(Counter(result.output)[name] for name in "ab") >= 20
    assert (cluster.service.calls, cluster.service.input_tokens) == (100, result.usage.input_tokens)


@pytest.mark.slow
async def test_the_calls_that_a_frozen_workers_polls_swallow_go_to_another(cluster):
    *_, frozen = cluster.workers("dealt_afar", "plain", "gpu:quick", "gpu:frozen")
    team, items = cluster.team("dealt_afar"), [f"item {n}" for n in range(30)]
    assert set((await team.run(items)).output) == {"quick", "frozen"}
    frozen.send_signal(signal.SIGSTOP)
    assert (await team.run(items)).output == ["quick"] * 30


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.slow
async def test_an_idempotent_call_moves_off_a_lost_worker_and_repeats_no_write(cluster, how):
    _, doomed = cluster.workers("count_slowly", "plain", "gpu:doomed")
    run = cluster.team("count_slowly").run("x")
    await cluster.until(lambda: cluster.lines("began"))
    doomed.send_signal(how)
    cluster.workers("count_slowly", "gpu:spare")
    assert (await run).text == "1 on spare"


async def test_a_side_effect_is_cancelled_from_afar_and_asked_about_if_its_worker_is_lost(cluster):
    _, strong = cluster.workers("send_slowly", "plain", "gpu:strong")
    run = cluster.team("send_slowly").run("x")
    await cluster.until(lambda: cluster.lines("began"))
    Journal().cancel(run.id)
    await cluster.until(lambda: cluster.lines("ended"))
    assert (await run).reason == "cancelled"
    run = cluster.team("send_slowly").run("y")
    await cluster.until(lambda: cluster.lines("began")[1:])
    strong.kill()
    assert [question.kind for question in (await run).questions] == ["happened"]


@pytest.mark.slow
async def test_stated_limits_hold_across_workers(cluster):
    cluster.workers("narrow rationed", "a", "b")
    cluster.service.latency = 0.15
    await asyncio.gather(*(cluster.team("narrow").run(str(n)) for n in range(30)))
    assert cluster.service.peak == 3
    runs = [cluster.team("rationed").run(str(n)) for n in range(30)]
    await cluster.until(lambda: len(Journal().list(status="done")) == 40)
    await cluster.until(lambda: all(info.reason == "" for info in Journal().list()))
    await asyncio.sleep(0.5)
    for run in runs:
        run.cancel()
    assert sum(result.usage.calls for result in await asyncio.gather(*runs)) == cluster.service.calls - 30 == 10


async def test_a_placed_call_is_made_once_by_two_workers_in_one_process(cluster):
    made = []
    pay = tool(lambda text: made.append(text), name="pay", pool="any")
    async with Worker(pay), Worker(pay):
        await asyncio.gather(*(pay.run(str(n)) for n in range(10)))
    assert len(made) == 10


@pytest.mark.slow
async def test_a_placed_call_is_not_begun_again_after_an_outage_that_outlasts_all_patience(
    cluster, postgres, monkeypatch
):
    monkeypatch.setattr("moot.journal._postgres.database.PATIENCE_SECONDS", 0.5)
    begun = []

    @tool(pool="any")
    async def pay(text: str):
        begun.append(text)
        await asyncio.sleep(60)

    async with Worker(pay):
        await pay.run("x", id="r").detach()
        await cluster.until(lambda: begun)
        await asyncio.to_thread(postgres.stop)
        await asyncio.sleep(3)
        await asyncio.to_thread(postgres.start)
        result = await pay.run("x", id="r")
    assert ([question.kind for question in result.questions], begun) == (["happened"], ["x"])


@pytest.mark.slow
async def test_a_thread_that_timed_out_is_waited_for_in_place_of_a_second_call(cluster):
    begun, release = [], threading.Event()

    @tool(pool="any", timeout=5)  # the second attempt has the same time-out, and must outlast a stall of the machine
    def pay(text: str):
        begun.append(text)
        return release.wait(30) and "paid"

    async with Worker(pay):
        waiting = await pay.run("x")
        run = pay.resume(waiting.run_id, answers={waiting.questions[0].id: False})
        await asyncio.sleep(0.5)
        release.set()
        assert ((await run).text, begun) == ("paid", ["x"])


async def overflow(ctx):
    ctx.emit("progress", n=10**30)


async def nested(ctx):
    await Agent("inner").run("x")


async def cancelled(ctx):
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (overflow, "OverflowError"),
        (nested, "mark it with @team"),
        (cancelled, "CancelledError"),
        (lambda ctx: ctx.affords(None), "which are for teams"),
    ],
)
async def test_a_placed_function_that_misuses_its_context_fails_alone(cluster, misuse, cause):
    @tool(pool="any", name=f"misuse {cause}")
    async def placed(text: str, ctx: Context):
        return await misuse(ctx) if text == "misuse" else [each.text for each in ctx.past.messages()]

    async with Worker(placed):
        with pytest.raises(MootError, match=cause):
            await placed.run("misuse")
        assert (await placed.run("x", after=[Message("before")])).output == ["before"]


@pytest.mark.slow
async def test_a_call_that_no_worker_began_is_in_no_doubt_after_drains_or_a_cancel(cluster):
    pay = tool(lambda text: "paid", name="unbegun", pool="later")
    await pay.run("x", id="r").detach()
    for turn in range(10):
        async with Worker(pay):
            await cluster.until(lambda: cluster.postgres.sql("SELECT count(*) FROM moot.payloads") == "1")
            if turn == 9:
                Journal().cancel("r")
                assert (await pay.run("x", id="r")).reason == "cancelled"
    async with Worker(pay, pools=["any", "later"]):
        assert (await pay.resume("r")).text == "paid"


@pytest.mark.slow
async def test_a_placed_member_leaves_a_worker_that_is_draining(cluster):
    _, first = cluster.workers("send_slowly sticky", "plain", "gpu:first")
    await cluster.team("send_slowly").run("keeps it draining").detach()
    run = cluster.team("sticky").run("t0.")
    await cluster.until(lambda: cluster.lines("held") and cluster.lines("began"))
    cluster.workers("sticky", "gpu:second")
    first.terminate()
    assert first.stderr.readline() == "draining\n"
    Path("open").touch()
    assert ((await run).text, first.poll()) == ("second", None)


async def test_a_full_worker_makes_the_model_calls_of_the_functions_that_fill_it(cluster):
    model, at_once = cluster.service.model(), []

    async def consult(text: str, ctx: Context):
        at_once.append(text)
        reply = await ctx.complete(text, model=model)
        assert len(at_once) == 1
        return at_once.pop() and reply.text

    whole = Map(consult, name="consulting", pool="any")
    async with Worker(whole, max_calls=1):
        assert (await whole.run(["a", "b", "c"])).output == ["a.", "b.", "c."]
