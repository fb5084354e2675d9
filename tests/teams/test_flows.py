"""Router, StateMachine, Loop, Review, and stop conditions."""

import enum

import pytest
from pydantic import BaseModel

from moot import (
    Agent,
    Graph,
    GroupChat,
    Human,
    InputError,
    Loop,
    Message,
    MootError,
    Node,
    Parallel,
    Pipeline,
    Review,
    Router,
    State,
    StateMachine,
    flagged,
    judged,
    said,
)
from moot.testing import MockService, ScriptedModel


class Intent(enum.Enum):
    REFUND = "refund"


class Ticket(BaseModel):
    intent: Intent


@pytest.mark.parametrize(
    ("by", "task", "route"),
    [
        ("intent", Message("x", metadata={"intent": "refund"}), "refund"),
        ("intent", Ticket(intent=Intent.REFUND), "refund"),
        ("intent", {"intent": "Refund "}, "refund"),
        ("intent", "plain text", "other"),
        (lambda text: "refund" if "退" in text else None, "退款", "refund"),
        (lambda text: None, "x", "other"),
    ],
)
async def test_a_router_needs_no_model_to_go_by_a_field_or_a_function(by, task, route):
    result = await Router({"refund": lambda _: "refund", "other": lambda _: "other"}, by=by, default="other").run(task)
    assert (result.text, result.details["route"], result.usage.calls) == (route, route, 0)


async def test_a_router_with_no_default_names_what_it_could_not_place():
    with pytest.raises(MootError, match="unknown route 'refun'; did you mean 'refund'"):
        await Router({"refund": str, "other": str}, by="intent").run({"intent": "refun"})


@pytest.mark.parametrize(
    "choice", ['{"value": "Senior_Engineer"}', "Role: Senior\\_Engineer", '{"value": " senior engineer"}']
)
async def test_a_model_routes_by_an_enum_and_near_misses_resolve(choice):
    routes = [Agent("Engineer", "Secret.", description="Small fixes."), Agent("Senior_Engineer")]
    with MockService(choice, "fixed") as service:
        result = await Router(routes, think_first=False).run("x", model=service.model())
    assert ([message.sender for message in result.messages], result.usage.calls) == (["user", "Senior_Engineer"], 2)
    asked = service.requests[0]
    assert asked["response_format"]["json_schema"]["schema"]["properties"]["value"]["enum"] == [
        "Engineer",
        "Senior_Engineer",
    ]
    assert ("Small fixes." in str(asked), "Secret" in str(asked)) == (True, False)
    assert (await Router([str.upper]).run("x")).text == "X"


async def test_a_state_machine_goes_by_field_function_and_model(echo):
    found = iter([{"enough": False}, {"enough": True}])
    states = {
        "find": State(
            Graph({"a": echo("a"), "b": Node(lambda _: next(found), ["a"])}),
            {True: "write", False: "find"},
            by="enough",
        ),
        "write": State(echo("w"), ["polish", "end"]),
        "polish": State(str.upper, lambda text: None if text.isupper() else "polish"),
    }
    result = await StateMachine(states).run("x", model=ScriptedModel("polish"))
    assert result.details["states"] == ["find", "find", "write", "polish"]
    assert (result.text, result.steps["find"].output) == ('W(X\n\nFIND: {"ENOUGH":TRUE})', {"enough": True})


async def test_a_state_can_need_earlier_states_and_the_result_can_be_one(echo):
    states = {
        "draft": State(echo("d"), "judge"),
        "judge": State(lambda _: "fine", "file"),
        "file": State(str.upper, needs=["draft"]),
    }
    assert (await StateMachine(states).run("x")).text == "D(X)"
    assert (await StateMachine(states, result="draft").run("x")).text == "d(x)"


async def test_a_state_may_name_its_one_need_without_a_list():
    states = {"draft": State(str.upper, "check"), "check": State(len, "file"), "file": State(str, needs="draft")}
    assert (await StateMachine(states).run("x")).text == "X"


async def test_a_state_machine_always_ends():
    counted = await StateMachine({"a": State(lambda n: n + 1, "a")}, max_steps=7).run(0)
    assert (counted.status, counted.partial, counted.reason[:10]) == ("stopped", 7, "step limit")
    same = await StateMachine({"a": State(Agent("a"), "a")}).run("x", model=ScriptedModel(lambda request: "same"))
    assert (same.reason[:7], same.usage.calls) == ("stalled", 4)
    with pytest.raises(InputError, match="did you mean 'write'"):
        StateMachine({"write": State(str, ["writ", "end"])})


async def test_a_loop_ends_on_its_condition_or_its_cap():
    def large(n: int):
        return n > 10

    def double(n: int):
        return n * 2

    done = await Loop(double, until=large).run(3)
    assert (done.output, done.reason, done.details["rounds"]) == (12, "large held", 2)
    capped = await Loop(double, until=large).run(1)
    assert (capped.status, capped.partial) == ("stopped", 8)
    assert (await Loop(double, max_rounds=5).run(1)).output == 32
    polished = await Loop(Agent("a"), until=said("DONE")).run("x", model=ScriptedModel("v1", "v2", "DONE"))
    assert polished.text == "v2"


async def test_a_review_gives_the_approved_draft():
    script = "v1", {"approved": False, "notes": "Add risks."}, "v2", {"approved": True}
    with MockService(*script) as service:
        result = await Review(Agent("author"), Agent("critic")).run("Propose.", model=service.model())
    assert (result.text, [verdict.approved for verdict in result.details["verdicts"]]) == ("v2", [False, True])
    assert service.requests[1]["messages"][-1]["content"] == "task: Propose.\n\ndraft: v1"
    assert "Add risks." in service.requests[2]["messages"][-1]["content"]
    assert service.requests[2]["messages"][:2] == service.requests[0]["messages"]


async def test_a_draft_that_is_never_approved_is_only_partial_and_anyone_can_review():
    def covered(draft: str):
        return "risk" in draft or "Name a risk."

    result = await Review(Agent("a"), covered, max_rounds=2).run("Cover each risk.", model=ScriptedModel("v1", "v2"))
    assert (result.status, result.partial, result.reason[-12:]) == ("stopped", "v2", "Name a risk.")
    answers = iter(["Longer.", "ok"])
    by_hand = Review(Agent("a"), Human()).run("x", model=ScriptedModel("v1", "v2"), ask=lambda question: next(answers))
    assert (await by_hand).text == "v2"


async def test_the_result_names_the_condition_that_fired():
    def count(turns: list[Message]):
        return len(turns) >= 3

    def flagger(text: str):
        return Message("checked", metadata={"final": "v2" in text})

    async def reason(until, *script):
        chat = GroupChat([Agent("a"), flagger], until=until, result="a")
        result = await chat.run("x", model=ScriptedModel(*script))
        assert "Judge" not in result.steps
        return result.reason, result.usage.calls

    assert await reason(said("DONE") | flagged("final"), "v1", "v2") == ("flagger flagged final", 2)
    assert await reason(said("DONE", by="a") & count, "v1. DONE", "v2. DONE") == ("a said DONE and count held", 2)
    assert await reason(judged(Agent("Judge"), by="a"), "v1", "false", "v3", "true") == ("Judge called a stop", 4)


async def test_a_loop_that_ends_on_its_critic_gives_the_writers_work():
    body, until = Pipeline([Agent("w"), Agent("c")]), said("FINE", by="c")
    model = ScriptedModel("v1", "Too short.", "v2", "FINE")
    assert (await Loop(body, until=until, result="w").run("x", model=model)).text == "v2"
    assert model.requests[2].last.text == "x\n\nw: v1\n\nc: Too short."
    for options, cause in [({"until": until}, "result="), ({"until": said("FINE", by="z"), "result": "w"}, "unknown")]:
        with pytest.raises(InputError, match=cause):
            Loop(body, **options)
    assert (await Loop(Agent("a"), until=said("DONE")).run("x", model=ScriptedModel("DONE"))).status == "stopped"


async def test_all_reviewers_must_approve_the_same_draft():
    both = said("OK", by="a") & said("OK", by="b")
    chat = GroupChat([Agent("w"), Agent("b"), Agent("a")], until=both, result="w", max_turns=6)
    assert (await chat.run("x", model=ScriptedModel("v1", "No.", "OK", "v2", "OK", "No!"))).status == "stopped"
    panel = Parallel([Agent("a"), Agent("b")])
    model = ScriptedModel("v1", "ok", "Longer.", "v2", "Approved.", {"approved": True})
    assert (await Review(Agent("w"), panel).run("x", model=model)).text == "v2"
