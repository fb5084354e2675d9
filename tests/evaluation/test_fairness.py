"""An outage or an interruption must leave the scores as they would have been without it."""

import asyncio

import pytest

from moot import (
    Agent,
    Budget,
    Context,
    GroupChat,
    Human,
    InputError,
    Model,
    MootError,
    Pipeline,
    Vote,
    race,
    team,
    tool,
)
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
        with pytest.raises(MootError, match=r"the time ran out while a model call was being retried.*503"):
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
        with pytest.raises(InputError, match="cannot change its models"):
            await evaluation.resume("e", model=service.model(temperature=2), budget=Budget(calls=9))
        assert outcome(await evaluation.resume("e", model=service.model())) == "passed"
    assert service.calls == 2


async def test_time_in_a_call_that_was_interrupted_is_given_again():
    model = ScriptedModel(lambda request: "yes", latency=1.5)
    evaluation = Evaluation(Agent("a", model=model), timeout=2.4)
    assert (await evaluation.run(CASES, id="e", budget=Budget(seconds=1.2))).status == "stopped"
    assert outcome(await evaluation.resume("e", budget=Budget(seconds=60))) == "passed"


async def test_a_reply_that_the_evaluations_budget_cut_off_uses_none_of_the_attempts():
    writer = Agent("a", model=ScriptedModel(lambda request: "word " * 300), budget=Budget(tokens=600))
    evaluation = Evaluation(writer, score=lambda output, case: True)
    assert (await evaluation.run(CASES, id="e", budget=Budget(tokens=350))).status == "stopped"
    assert outcome(await evaluation.resume("e", budget=Budget(tokens=9000))) == "passed"


async def test_one_resume_is_enough_after_an_outage_that_reached_many_attempts():
    down = [True]
    shaky = Agent("shaky", model=ScriptedModel(lambda request: Fault(401) if down else "yes"))

    async def steady(text: str):
        await asyncio.sleep(0.1 * int(text) * bool(down))
        return "yes"

    evaluation = Evaluation(Vote([shaky, *(tool(steady, name=name, idempotent=True) for name in "ab")]))
    with pytest.raises(MootError, match="401"):
        await evaluation.run([{"input": str(n), "expected": "yes"} for n in range(1, 9)], id="e")
    down.clear()
    assert outcome(await evaluation.resume("e")) == "passed"


@pytest.mark.parametrize(
    ("fault", "scored"),
    [
        (Fault(400, "Content Exists Risk"), True),
        (Fault(400, "Invalid prompt", code="invalid_prompt"), True),
        (Fault(400, "Output blocked by content filtering policy"), True),
        (Fault(413), True),
        (Fault(403, code="org_policy_violation"), False),
        (Fault(403, code="content_filter"), True),
        (Fault(403, "Your account has been flagged"), False),
        (Fault(404, "No endpoints found matching your data policy"), False),
        (Fault(400, "Model Not Exist"), False),
        (Fault(503, "the moderation service is down"), False),
    ],
)
async def test_a_refusal_of_what_was_asked_is_scored_and_any_other_is_not(fault, scored):
    with MockService(lambda request: fault) as service:
        run = Evaluation(Agent("a", model=Model("inspection-7b", base_url=service.url, retries=0))).run(CASES)
        [result] = await asyncio.gather(run, return_exceptions=True)
    assert outcome(result) == "failed" if scored else "HTTP" in result.cause


async def test_a_teams_own_input_error_is_scored():
    @team
    async def careless(text: str, ctx: Context):
        await ctx.record("thing", object)

    assert outcome(await Evaluation(careless).run(CASES)) == "failed"
