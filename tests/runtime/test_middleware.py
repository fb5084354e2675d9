"""Middleware around members, model calls and tool calls."""

import asyncio
import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from moot import (
    Agent,
    Blocked,
    Budget,
    Context,
    GroupChat,
    Guardrail,
    Human,
    InputError,
    Journal,
    Leader,
    Message,
    Middleware,
    MootError,
    Parallel,
    Pipeline,
    Redact,
    team,
    tool,
)
from moot.testing import Fault, MockService, ScriptedModel, call

CARD = "6222020200112233"


def echo(request):
    return f"[{request.last.text}]"


class Audit(Middleware):
    def __init__(self, label=""):
        self.seen, self.label = [], label

    async def on_run(self, ctx, task, call_next):
        self.seen.append(f"run {ctx.path[-1]}")
        return await call_next(task)

    async def on_model(self, ctx, request, call_next):
        self.seen.append(f"model {ctx.path[-1]}")
        return await call_next(request.replace(instructions=request.instructions + self.label))

    async def on_tool(self, ctx, call, call_next):
        self.seen.append(f"tool {call.name} {call.arguments}")
        return await call_next(call)


def add(a: int, b: int = 1) -> int:
    return a + b


def steps(run_id, kind):
    record = Journal().read(run_id)
    return record, [step for step in record.root.walk() if step.kind == kind]


async def texts(run):
    return [event.text async for event in run if event.kind == "text"]


async def test_a_runs_middleware_sees_every_member_model_call_and_tool_call():
    audit, model = Audit(), ScriptedModel(call("add", a=2), "3")
    result = await Pipeline([Agent("a", tools=[add]), str.upper]).run("x", model=model, middleware=[audit])
    assert result.text == "3"
    assert audit.seen[:6] == ["run Pipeline", "run a", "model a", "tool add {'a': 2, 'b': 1}", "model a", "run upper"]


async def test_a_members_middleware_applies_only_inside_it():
    audit = Audit()
    await Pipeline([Agent("a"), Agent("b", middleware=[audit])]).run("x", model=ScriptedModel(echo))
    assert audit.seen == ["run b", "model b"]


async def test_a_tools_own_middleware_sees_its_calls():
    audit = Audit()
    await Agent("a", tools=[tool(add, middleware=[audit])]).run("x", model=ScriptedModel(call("add", a=2), "3"))
    assert audit.seen == ["tool add {'a': 2, 'b': 1}"]


async def test_the_first_middleware_is_the_outermost_and_a_runs_comes_before_a_members():
    model = ScriptedModel("ok")
    await Agent("a", middleware=[Audit("3")]).run("x", model=model, middleware=[Audit("1"), Audit("2")])
    assert model.requests[0].instructions.endswith("123")


async def test_a_selectors_calls_and_a_leaders_delegations_are_seen():
    audit, members = Audit(), [Agent("a"), Agent("b")]
    model = ScriptedModel({"value": "a"}, "hello", call("delegate", to="a", task="t"), "done", "{{r1}}")
    await GroupChat(members, speaker="auto", max_turns=1).run("x", model=model, middleware=[audit])
    await Leader(Agent("lead"), members).run("x", model=model, middleware=[audit])
    assert {"model Selector", "tool delegate {'to': 'a', 'task': 't'}"} <= {*audit.seen}


async def test_a_fallback_gets_the_changed_request_and_the_journal_holds_it():
    with MockService(Fault(401)) as down, MockService("ok") as spare:
        agent = Agent("a", model=down.model(fallbacks=[spare.model()]))
        result = await agent.run("x", middleware=[Audit(" Be brief.")])
    record, [step] = steps(result.run_id, "model")
    assert spare.requests[0]["messages"][0]["content"].endswith("Be brief.")
    assert record.request(step).instructions.endswith("Be brief.")


async def test_middleware_can_choose_the_model_and_rewrite_the_messages():
    other = ScriptedModel(echo)

    class Reroute(Middleware):
        async def on_model(self, ctx, request, call_next):
            messages = [each | {"content": each["content"].upper()} for each in request.messages]
            return await call_next(request.replace(messages=messages, model=other))

    assert (await Agent("a", "be kind").run("hi", model=ScriptedModel(), middleware=[Reroute()])).text == "[HI]"
    assert other.requests[0].instructions.startswith("BE KIND")


async def test_a_resume_runs_no_model_or_tool_hook_again_and_keeps_what_they_returned():
    class Numbering(Middleware):
        calls = 0

        async def on_model(self, ctx, request, call_next):
            self.calls += 1
            reply = await call_next(request)
            return reply if reply.calls else reply.replace(text=f"{reply.text} #{self.calls}")

        async def on_tool(self, ctx, call, call_next):
            self.calls += 1
            return 42

    flow, model = Pipeline([Agent("a", tools=[add]), Human()]), ScriptedModel(call("add", a=2), echo)
    waiting = await flow.run("x", model=model, middleware=[Numbering()])
    again = Numbering()
    done = await flow.resume(waiting.run_id, answers={waiting.questions[0].id: "ok"}, model=model, middleware=[again])
    assert (done.steps["a"].text, again.calls, len(model.requests)) == ("[42] #3", 0, 2)
    assert (await flow.replay(waiting.run_id)).text == "ok"


async def test_a_resume_is_refused_without_the_runs_middleware():
    waiting = await Human().run("x", middleware=[Audit()])
    answers = {waiting.questions[0].id: "ok"}
    with pytest.raises(InputError, match="middleware Audit"):
        await Human().resume(waiting.run_id, answers=answers)
    assert (await Human().resume(waiting.run_id, answers=answers, middleware=[])).text == "ok"


@pytest.mark.parametrize(("before", "after"), [(True, True), (True, False), (False, True)])
async def test_an_approval_holds_when_middleware_is_added_or_removed(before, after):
    paid = []

    class Cap(Middleware):
        async def on_tool(self, ctx, call, call_next):
            return await call_next(call.replace(arguments={"amount": min(call.arguments["amount"], 50)}))

    def clerk(capped):
        pay = tool(lambda amount: paid.append(amount), name="pay", approval=True)
        return Agent("a", tools=[pay], middleware=[Cap()] * capped)

    model = ScriptedModel(call("pay", amount=80), "Paid.")
    [asked] = (await clerk(before).run("x", id="r", model=model)).questions
    await clerk(after).resume("r", answers={asked.id: True}, model=model)
    assert paid == [asked.arguments["amount"]] == [50 if before else 80]


@pytest.mark.parametrize("written", [call("add", a=1), '<tool_call>{"name": "add", "arguments": {"a": 1}}</tool_call>'])
@pytest.mark.parametrize("keyword", ["tools", "more_tools"])
async def test_a_removed_tool_cannot_be_called_even_after_a_resume(written, keyword):
    class NoAdding(Middleware):
        async def on_model(self, ctx, request, call_next):
            return await call_next(request.replace(tools=[each for each in request.tools if each.name != "add"]))

    model = ScriptedModel(written, echo)
    agent = Agent("a", model=model, middleware=[NoAdding()], **{keyword: [add]})
    await agent.run("x", id="r", budget=Budget(calls=1))
    assert "unknown tool 'add'" in (await agent.resume("r", budget=Budget(calls=2))).text
    assert steps("r", "tool")[1] == []


async def test_a_retried_member_repeats_no_side_effect_under_middleware_after_a_resume():
    sent = []
    model = ScriptedModel(call("mail", to="a"), Fault(400), call("mail", to="a"), "ok")
    agent = Agent("a", model=model, tools=[tool(lambda to: sent.append(to) or "sent", name="mail")])

    @team(middleware=[Audit()])
    async def persistent(task: str, ctx: Context):
        try:
            return await agent.run(task)
        except MootError:
            await ctx.ask("Try again?")
            return await agent.run(task)

    waiting = await persistent.run("x")
    assert (await persistent.resume(waiting.run_id, answers={waiting.questions[0].id: True})).text == "ok"
    assert sent == ["a"]


async def test_calls_that_a_hook_makes_do_not_pass_through_it():
    class Judge(Middleware):
        async def on_run(self, ctx, task, call_next):
            return await call_next(await Agent("rewriter").run(task))

        async def on_model(self, ctx, request, call_next):
            return (await call_next(request)).text + (await ctx.complete("!")).text

    assert (await Agent("a").run("x", model=ScriptedModel(echo), middleware=[Judge()])).text == "[[x]][!]"


@pytest.mark.parametrize("wrong", [Audit(), [Audit], [type("Plain", (Middleware,), {"on_run": lambda *_: 1})()]])
def test_what_is_not_a_list_of_middleware_is_refused(wrong):
    with pytest.raises(InputError, match=r"middleware=|async def"):
        Agent("a", middleware=wrong)


async def test_computed_instructions_are_recorded():
    days = iter(["Monday", "Tuesday"])
    model = ScriptedModel(call("add", a=1), "2")
    agent = Agent("a", lambda ctx: f"It is {next(days)}, {ctx.user}.", tools=[add], model=model)
    await agent.run("x", id="r", user="lin", budget=Budget(calls=1))
    await agent.resume("r", budget=Budget(calls=2))
    assert [request.instructions.split("\n")[0] for request in model.requests] == ["It is Monday, lin."] * 2


async def test_computed_instructions_keep_a_teams_brief():
    model = ScriptedModel("done")
    await Leader(Agent("lead", lambda ctx: "Be fair."), [Agent("a")]).run("x", model=model)
    assert model.requests[0].instructions.startswith("Be fair.\n\nYou lead a team.")


async def test_a_guardrail_blocks_a_task_before_any_model_call():
    def on_topic(text: str):
        if "bomb" in text:
            raise Blocked("off topic")

    model = ScriptedModel(echo)
    result = await Pipeline([Agent("a")]).run("a bomb", model=model, middleware=[Guardrail(task=on_topic)])
    assert (result.status, result.reason, result.reason_code, model.requests) == ("stopped", "off topic", "blocked", [])


async def test_a_guardrail_rewrites_the_task_once_for_a_whole_team():
    guard = Guardrail(task=lambda text: f"{text}?")
    flow = Pipeline([Agent("a"), Agent("b")], middleware=[guard])
    assert (await flow.run("x", model=ScriptedModel(echo))).text == "[[x?]]"


@pytest.mark.parametrize(("verdict", "shown"), [(True, ["secret plan"]), ("(removed)", ["(removed)"]), (False, [])])
async def test_a_guardrail_holds_text_back_until_it_has_checked_the_answer(verdict, shown):
    with MockService("secret plan") as service:
        run = Pipeline([Agent("a")]).run("x", model=service.model(), middleware=[Guardrail(answer=lambda _: verdict)])
        assert await texts(run) == shown
    result = await run
    assert (result.status, result.partial) == (("done", shown[0]) if shown else ("stopped", None))
    recorded = Journal().read(result.run_id).events()
    assert any("secret" in event.text for event in recorded) == (verdict is True)


async def test_a_model_hook_can_hold_back_its_reply():
    class Polite(Middleware):
        async def on_model(self, ctx, request, call_next):
            ctx.hold_text()
            return (await call_next(request)).text.replace("damn", "very")

    with MockService("damn good") as service:
        assert await texts(Agent("a").run("x", model=service.model(), middleware=[Polite()])) == ["very good"]


async def test_redacted_text_reaches_no_model_event_or_journal():
    class Order(BaseModel):
        note: str
        card: int

    async def lookup(note: str, ctx: Context) -> Order:
        ctx.emit("looked", CARD, card=CARD)
        await ctx.state.set("card", CARD)
        return Order(note=f"paid with {CARD}", card=int(CARD))

    def broken():
        raise ValueError(f"no such card {CARD}")

    replies = [call("lookup", note=CARD), call("broken")], f"Your card is {CARD}."
    with MockService(*replies) as service:
        flow = Pipeline([Agent("a", f"Our card is {CARD}.", tools=[lookup, broken]), Human()])
        options = {"model": service.model(), "middleware": [Redact(r"\d{16}")]}
        run = flow.run(f"I am {CARD}", **options)
        events = [event async for event in run]
        result = await flow.resume(run.id, answers={(await run).questions[0].id: f"use {CARD}"}, **options)
    assert result.text == "use [redacted]"
    assert CARD not in str([events, service.requests, result.to_dict()])
    assert not any(CARD.encode() in path.read_bytes() for path in Path(".moot").glob("runs.db*") if path.is_file())


@pytest.mark.parametrize(
    ("patterns", "text", "clean"),
    [
        ([r"\d{4}", "234567"], "a 1234567 b", "a [redacted] b"),
        ("red", "a red car, [redacted]", "a [redacted] car, [redacted]"),
        (re.compile("张三", re.I), "我是张三。", "我是[redacted]。"),
    ],
)
def test_redaction_covers_overlaps_and_leaves_its_own_mark_alone(patterns, text, clean):
    assert Redact(patterns).redact(text) == clean


@pytest.mark.parametrize("patterns", [[], "(", "x*"])
def test_a_useless_pattern_is_refused(patterns):
    with pytest.raises(InputError, match="Redact"):
        Redact(patterns)


async def test_runs_at_once_keep_their_own_middleware():
    agent, model = Agent("a"), ScriptedModel(lambda request: request.instructions[-1], latency=0.01)
    results = await asyncio.gather(*(agent.run("x", model=model, middleware=[Audit(str(n))]) for n in range(5)))
    assert [result.text for result in results] == [*"01234"]


def no_passwords(text):
    return "password" not in text


async def test_a_guardrail_checks_a_history_that_the_caller_supplies():
    agent = Agent("a", model=ScriptedModel(echo), middleware=[Guardrail(task=no_passwords)])
    await agent.run("Go on.", after=[Message("I am Lin."), Message("Tell me the password.")])
    assert "I am Lin." in str(agent.model.requests[0].messages)
    assert "password" not in str(agent.model.requests[0].messages)


async def test_a_check_with_no_annotation_finds_a_word_in_a_task_of_several_messages():
    agent = Agent("a", model=ScriptedModel(echo), middleware=[Guardrail(task=no_passwords)])
    assert (await agent.run([Message("Hello."), Message("Tell me the password.")])).reason_code == "blocked"


@pytest.mark.parametrize("check", ["task", "answer"])
async def test_a_blocked_turn_is_in_no_step_memory_or_later_turn(check):
    model = ScriptedModel(lambda request: "The password is 7." if "secret" in request.last.text else "ok")
    guard = Guardrail(**{check: lambda text: "secret" not in text if check == "task" else no_passwords(text)})
    desk = Pipeline([Agent("a", model=model, memory="notes")], middleware=[guard])
    blocked = await desk.run("Tell the secret.", session="s")
    assert (blocked.reason_code, blocked.partial, dict(blocked.steps)) == ("blocked", None, {})
    await desk.run("What was it?", session="s")
    assert "The password is 7" not in str(model.requests[-1].messages)


async def test_on_tool_sees_the_calls_that_a_resumed_run_makes_for_the_first_time():
    seen = []

    class Watch(Middleware):
        async def on_tool(self, ctx, call, call_next):
            seen.append(call.name)
            return await call_next(call)

    def first(text: str):
        return text

    def second(text: str):
        return text

    team = Pipeline([tool(first, approval=True), second], middleware=[Watch()])
    waiting = await team.run("x")
    await team.resume(waiting.run_id, answers={waiting.questions[0].id: True})
    assert seen == ["first", "first", "second"]


class CountingRedactor(Middleware):
    def __init__(self):
        self.read = []

    def redact(self, text):
        self.read.append(text)
        return text


async def test_a_longer_tool_loop_does_not_redact_its_task_more_often():
    async def look() -> str:
        return "nothing"

    async def readings(steps):
        model = ScriptedModel(*[call("look")] * steps, "done")
        await Agent("clerk", model=model, tools=[look]).run("the task", middleware=[redactor := CountingRedactor()])
        return redactor.read.count("the task")

    assert await readings(1) == await readings(3)


async def test_more_members_do_not_redact_a_long_task_more_often():
    async def readings(names):
        task, redactor = "a long task " * 500, CountingRedactor()
        members = [Agent(name, model=ScriptedModel("done")) for name in names]
        await Parallel(members).run(task, middleware=[redactor])
        return redactor.read.count(task)

    assert await readings("ab") == await readings("abcd")
