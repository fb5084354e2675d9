"""An outage or an interruption must leave the scores as they would have been without it."""

import asyncio

import pytest

from moot import Agent, Budget, Context, GroupChat, Human, InputError, MootError, Pipeline, race, team, tool
from moot.evaluation import Evaluation
from moot.testing import Fault, MockService, ScriptedModel, call

CASES = [{"input": "q", "expected": "yes"}]


def outcome(result):
    [name] = result.output["teams"][0]["outcomes"]
    return name


async def test_an_attempt_keeps_its_memories_through_an_outage():
    tutor = Agent("tutor", memory="m", model=ScriptedModel(lambda r: "yes" if "fish" in r.last.text else "no"))
    between = Agent("between", model=ScriptedModel(Fault(401), "ok"))

    @team
    async def lesson(text: str):
        await tutor.run("The password is fish.")
        await between.run("x")
        return await tutor.run("What is the password?")

    with pytest.raises(MootError, match=r"^evaluation > attempt: case 1: between: .*401"):
        await Evaluation(lesson).run(CASES, id="e")
    assert outcome(await Evaluation(lesson).resume("e")) == "passed"


async def test_calls_that_an_outage_wasted_are_paid_for_but_use_none_of_the_attempts_budget():
    model = ScriptedModel(*[Fault(503)] * 7, "x", "yes")
    evaluation = Evaluation(Pipeline([Agent("a"), Agent("b")], budget=Budget(calls=2)))
    with pytest.raises(MootError, match="503"):
        await evaluation.run(CASES, model=model, id="e")
    result = await evaluation.resume("e", model=model)
    assert (outcome(result), result.usage.calls) == ("passed", 9)


async def test_a_call_that_was_interrupted_uses_none_of_the_attempts_budget():
    model = ScriptedModel(lambda request: "yes", latency=0.1)
    run = (evaluation := Evaluation(Agent("a", model=model, budget=Budget(calls=1)))).run(CASES, id="e")
    while not model.requests:
        await asyncio.sleep(0.001)
    run.cancel()
    assert ((await run).status, outcome(await evaluation.resume("e"))) == ("stopped", "passed")


async def test_time_that_ran_out_in_an_outage_is_given_again():
    with MockService(Fault(503, retry_after=30), "yes") as service:
        evaluation = Evaluation(Agent("a", model=service.model()), timeout=1)
        with pytest.raises(MootError, match=r"its time ran out while it waited.*503"):
            await evaluation.run(CASES, id="e")
    with MockService("yes") as service:
        assert outcome(await Evaluation(Agent("a", model=service.model()), timeout=30).resume("e")) == "passed"


async def test_an_outage_is_noticed_in_a_selector_and_in_a_tool():
    @tool(idempotent=True)
    async def look(ctx: Context) -> str:
        return (await ctx.complete("x", model=inner)).text

    inner, selector = ScriptedModel(Fault(401), "yes"), ScriptedModel(Fault(401), "right")
    looker = Agent("a", tools=[look], model=ScriptedModel(lambda r: r.last.text if r.last.before else call("look")))
    speakers = [Agent(name, model=ScriptedModel(text)) for name, text in (("wrong", "no"), ("right", "yes"))]
    for id, member in enumerate([looker, GroupChat(speakers, speaker="auto", selector_model=selector, max_turns=1)]):
        with pytest.raises(MootError, match="401"):
            await Evaluation(member).run(CASES, id=str(id))
        assert outcome(await Evaluation(member).resume(str(id))) == "passed"


@tool(timeout=0.01)
async def slow(text: str):
    await asyncio.sleep(60)


@team
async def whoever_is_first(text: str):
    return await race(Human().run(text), Pipeline([Agent("a"), Agent("b")]).run(text))


@pytest.mark.parametrize(
    ("member", "unbroken"), [(Pipeline([Agent("a"), Agent("b"), slow]), "waiting"), (whoever_is_first, "passed")]
)
async def test_a_stop_on_the_evaluations_budget_changes_no_outcome(member, unbroken):
    evaluation, model = Evaluation(member), ScriptedModel(lambda request: "yes")
    assert (await evaluation.run(CASES, model=model, id="e", budget=Budget(calls=1))).status == "stopped"
    assert outcome(await evaluation.resume("e", model=model, budget=Budget(calls=9))) == unbroken


async def test_an_evaluation_is_not_resumed_on_another_model():
    evaluation = Evaluation(Agent("a"), repeats=2)
    with MockService(lambda request: "yes") as service:
        await evaluation.run(CASES, model=service.model(), id="e", budget=Budget(calls=1))
        with pytest.raises(InputError, match="keeps its models"):
            await evaluation.resume("e", model=service.model(temperature=2), budget=Budget(calls=9))
        assert outcome(await evaluation.resume("e", model=service.model())) == "passed"
    assert service.calls == 2
