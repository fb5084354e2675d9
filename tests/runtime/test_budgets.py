import asyncio
import random

import pytest

from moot import Agent, Budget, Context, GroupChat, Human, InputError, Parallel, Pipeline, Price, team
from moot.testing import Fault, MockService, ScriptedModel

pytestmark = pytest.mark.usefixtures("either_store")


def words(count):
    return lambda request: f"{random.random():.6f}" + "word" * count


@pytest.mark.parametrize("max_tokens", [None, 120])
@pytest.mark.parametrize(
    "budget", [Budget(tokens=300), Budget(tokens=3000), Budget(tokens=9000), Budget(calls=37), Budget(cost=0.01)]
)
@pytest.mark.slow
async def test_fifty_branches_never_overshoot_and_resume_with_more(budget, max_tokens):
    flow = Parallel([Pipeline([Agent(f"a{n}", "写报告。" * 5), Agent(f"b{n}")]) for n in range(50)])
    with MockService(words(100), latency=0.002) as service:
        model = service.model(price=Price(input=1, output=4), max_tokens=max_tokens)
        result = await flow.run("x", model=model, budget=budget)
        usage = result.usage
        assert (result.status, result.reason[:6]) == ("stopped", "budget")
        assert (usage.calls, usage.input_tokens) == (service.calls, service.input_tokens)
        assert usage.output_tokens == service.output_tokens
        assert usage.cost == pytest.approx((service.input_tokens + 4 * service.output_tokens) / 1e6)
        for spent, cap in [(usage.tokens, budget.tokens), (usage.calls, budget.calls), (usage.cost, budget.cost)]:
            assert cap is None or cap * 0.4 < spent <= cap
        assert budget.calls or all("max_tokens" in body for body in service.requests)
        again = await flow.resume(result.run_id, model=model)
        assert (again.status, again.usage.tokens - usage.tokens < 200) == ("stopped", True)
        done = await flow.resume(result.run_id, model=model, budget=Budget(tokens=1_000_000))
    assert (done.status, done.usage.calls) == ("done", service.calls)
    assert service.calls <= 103  # only a reply that the budget cut off is asked for again


async def test_a_roomy_budget_costs_no_parallelism_and_no_long_answer():
    with MockService(words(10), latency=0.2) as service:
        flow = Parallel([Agent(f"a{n}") for n in range(20)])
        await flow.run("x", model=service.model(), budget=Budget(tokens=100_000))
    assert service.peak == 20
    long = await Agent("a", model=ScriptedModel(words(5000))).run("x", budget=Budget(tokens=100_000))
    assert len(long.text) > 20_000


async def test_a_reply_that_the_budget_cuts_off_is_the_partial_result():
    result = await Agent("a", model=ScriptedModel("word" * 500)).run("x", budget=Budget(tokens=200))
    assert (result.status, result.partial[:8], result.usage.tokens <= 200) == ("stopped", "wordword", True)


async def test_retries_count():
    model = ScriptedModel(lambda request: Fault(500))
    result = await Agent("a", model=model).run("x", budget=Budget(calls=2))
    assert (result.status, len(model.requests)) == ("stopped", 2)


async def test_the_fuse_ends_a_run_with_no_budget_and_no_except_can_swallow_it():
    @team
    async def forever(task):
        while True:
            try:
                await Agent("a").run(task)
            except Exception:
                continue

    result = await forever.run("x", model=ScriptedModel(lambda request: "again"))
    assert (result.status, result.usage.calls, result.partial) == ("stopped", 1000, "again")
    assert result.reason_code == "default_call_limit"


async def test_a_members_budget_stops_only_that_member_and_stays_stopped_on_resume():
    chat = GroupChat([Agent("a"), Agent("b")], max_turns=100)

    @team
    async def job(task):
        talked = await chat.run(task, budget=Budget(calls=3))
        return await Agent("sum").run(f"{talked.status} {talked.partial}")

    model = ScriptedModel("1", "2", "3", lambda request: request.last.text)
    stopped = await job.run("x", model=model, budget=Budget(calls=3))
    done = await job.resume(stopped.run_id, model=model, budget=Budget(calls=50))
    assert (done.text, done.usage.calls) == ("stopped 3", 4)


async def test_a_members_own_budget_counts_all_its_turns():
    def chat(calls):
        return GroupChat([Agent("a", budget=Budget(calls=calls)), Agent("b")], max_turns=6)

    model = ScriptedModel(words(1))
    stopped = await chat(2).run("x", model=model)
    assert (stopped.status, stopped.usage.calls) == ("stopped", 4)
    assert (await chat(2).resume(stopped.run_id, model=model)).status == "stopped"
    assert (await chat(3).resume(stopped.run_id, model=model)).usage.calls == 6


async def test_members_of_one_name_have_budgets_of_their_own():
    first, second = (Pipeline([Agent("a")], budget=Budget(calls=calls)) for calls in (2, 3))

    @team
    async def job(task):
        return [(await member.run(task)).status for member in (first, second) * 4].count("done")

    assert (await job.run("x", model=ScriptedModel(words(1)))).output == 5


async def test_raising_one_limit_keeps_the_others():
    chat = GroupChat([Agent("a"), Agent("b")], max_turns=100)
    model = ScriptedModel(words(100), price=Price(1, 1))
    stopped = await chat.run("x", model=model, budget=Budget(calls=2, cost=0.01))
    result = await chat.resume(stopped.run_id, model=model, budget=Budget(calls=500))
    assert (result.status, 0.005 < result.usage.cost <= 0.01) == ("stopped", True)


async def test_a_call_that_may_have_been_billed_is_counted():
    with MockService(words(10), latency=1) as service:
        model = service.model(stream=False, timeout=0.05, max_tokens=400, backoff=0)
        result = await Agent("a", model=model).run("x", budget=Budget(tokens=1000))
    assert (result.status, result.usage.estimated, 900 < result.usage.tokens <= 1000) == ("stopped", 3, True)


async def test_seconds_are_a_total_over_resumes():
    flow = Pipeline([Agent("a", model=ScriptedModel("first")), Agent("b", model=ScriptedModel(words(1), latency=60))])
    stopped = await flow.run("x", budget=Budget(seconds=0.6))
    assert (stopped.status, stopped.partial, "0.6 seconds" in stopped.reason) == ("stopped", "first", True)
    flow.members[1].model.latency = 0
    assert (await flow.resume(stopped.run_id)).status == "stopped"
    assert (await flow.resume(stopped.run_id, budget=Budget(seconds=30))).status == "done"


async def test_waiting_for_a_person_uses_no_seconds():
    async def slowly(question):
        await asyncio.sleep(0.7)
        return "here"

    flow = Pipeline([Human(), Agent("a", model=ScriptedModel(lambda request: "done"))])
    assert (await flow.run("x", ask=slowly, budget=Budget(seconds=0.5))).status == "done"
    waiting = await flow.run("x", budget=Budget(seconds=0.5))
    await asyncio.sleep(0.6)
    assert (await flow.resume(waiting.run_id, answers={waiting.questions[0].id: "here"})).status == "done"


async def test_a_money_cap_refuses_a_model_without_a_price_before_any_call():
    priced, free = ScriptedModel("x", price=Price(1, 1)), ScriptedModel("x", name="mystery")

    @team
    async def hidden(task, ctx: Context):
        return await ctx.complete(task, model=free)

    for flow in (Pipeline([Agent("a", model=priced), Agent("b", model=free)]), hidden):
        with pytest.raises(InputError, match="'mystery' has no known price"):
            await flow.run("x", budget=Budget(cost=1))
    assert priced.requests == free.requests == []


async def test_costs_are_never_guessed_or_mixed():
    def agent(name, price):
        return Agent(name, model=ScriptedModel(words(1), price=price))

    dollars, yuan = agent("d", Price(1, 1)), agent("y", Price(1, 1, currency="CNY"))
    mixed = (await Pipeline([dollars, yuan]).run("x")).usage
    assert (mixed.cost, set(mixed.costs)) == (None, {"USD", "CNY"})
    assert (await Pipeline([dollars, agent("u", None)]).run("x")).usage.cost is None
    assert (await Pipeline([agent("free", Price(0, 0)), yuan]).run("x", budget=Budget(cost=1))).usage.currency == "CNY"
    with pytest.raises(InputError, match="never mixed"):
        await Pipeline([dollars, yuan]).run("x", budget=Budget(cost=1))


@pytest.mark.parametrize("amount", [-1, float("nan"), float("inf"), "5", True])
def test_a_budget_is_a_finite_number(amount):
    with pytest.raises(InputError):
        Budget(tokens=amount)
