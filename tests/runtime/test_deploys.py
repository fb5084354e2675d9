"""A run that waits while its code is edited; side effects under retries; answers to a run that is live."""

import asyncio
import sys
import time
from contextlib import suppress

import pytest

from moot import (
    Agent,
    Budget,
    Context,
    GroupChat,
    Human,
    InputError,
    Journal,
    JournalError,
    Map,
    MootError,
    Parallel,
    Pipeline,
    ReplayError,
    Review,
    team,
    tool,
)
from moot.testing import Fault, MockService, ScriptedModel, call

pytestmark = pytest.mark.usefixtures("either_store")


def echo(request):
    return f"[{request.last.text}]"


def approve(result, value=True):
    return {question.id: value for question in result.questions}


def refunder(paid, default=0, **options):
    def refund(order: str, amount: int, fee: int = default) -> str:
        paid.append((order, amount, fee))
        return "paid"

    return tool(refund, **{"approval": True} | options)


EDITS = {
    "prompt": lambda paid: Agent("clerk", "Be polite.", tools=[refunder(paid)]),
    "computed prompt": lambda paid: Agent("clerk", lambda ctx: "Be polite.", tools=[refunder(paid)]),
    "added tool": lambda paid: Agent("clerk", tools=[str.upper, refunder(paid)]),
    "docstring": lambda paid: Agent("clerk", tools=[refunder(paid, description="Pays money back.")]),
    "default": lambda paid: Agent("clerk", tools=[refunder(paid, default=5)]),
    "no approval": lambda paid: Agent("clerk", tools=[refunder(paid, approval=False)]),
    "check": lambda paid: Agent("clerk", tools=[refunder(paid)], checks=[lambda text: True]),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("answer", [True, False])
async def test_after_an_edit_the_answer_holds_and_the_call_runs_as_it_was_shown(edit, answer):
    paid, model = [], ScriptedModel(call("refund", order="A1", amount=120), "Done.")
    waiting = await Agent("clerk", tools=[refunder(paid)]).run("Refund A1", model=model)
    result = await EDITS[edit](paid).resume(waiting.run_id, answers=approve(waiting, answer), model=model)
    assert (result.text, paid, len(model.requests)) == ("Done.", [("A1", 120, 0)] * answer, 2)


async def test_reordered_and_added_parallel_members_repeat_no_call():
    def flow(names, prompt):
        return Pipeline([Parallel([Agent(name, prompt) for name in names]), Human(prompt=prompt)])

    model = ScriptedModel(echo)
    waiting = await flow("ab", "Old.").run("x", model=model)
    result = await flow("ba", "New.").resume(waiting.run_id, answers=approve(waiting, "fine"), model=model)
    assert (result.text, len(model.requests)) == ("fine", 2)


async def test_a_map_pays_only_for_the_rest_after_an_edit_and_replay_reports_the_edit():
    model, items = ScriptedModel(echo), [*"aabbccddee"]
    await Map(Agent("a", "Today is Monday.")).run(items, id="r", model=model, budget=Budget(calls=7))
    edited = Map(Agent("a", "Today is Tuesday."), max_parallel=2)
    assert (await edited.resume("r", model=model, budget=Budget())).output == [f"[{item}]" for item in items]
    assert ["Tuesday" in request.instructions for request in model.requests] == [False] * 7 + [True] * 3
    with pytest.raises(ReplayError, match=r"-Today is Monday.\n\+Today is Tuesday."):
        await edited.replay("r")


async def test_direct_model_calls_are_told_apart_by_their_prompts():
    def flow(order, instructions):
        async def job(task: str, ctx: Context):
            replies = await asyncio.gather(*(ctx.complete(prompt, instructions) for prompt in order))
            await ctx.ask("Go on?")
            return {prompt: reply.text for prompt, reply in zip(order, replies, strict=True)}

        return team(job)

    model = ScriptedModel(echo)
    waiting = await flow("ab", "Old.").run("x", model=model)
    result = await flow("ba", "New.").resume(waiting.run_id, answers=approve(waiting), model=model)
    assert (result.output, len(model.requests)) == ({"a": "[a]", "b": "[b]"}, 2)


def other_refund(order: str, cents: int) -> str:
    return "paid"


BREAKS = {
    "task of editor is new": lambda paid: [Agent("editor"), Agent("clerk", tools=[refunder(paid)])],
    "task of cashier is new": lambda paid: [Agent("cashier", tools=[refunder(paid)])],
    "in place of the tool refund": lambda paid: [Agent("clerk")],
    "the tool refund": lambda paid: [Agent("clerk", tools=[tool(other_refund, name="refund")])],
}


@pytest.mark.parametrize("named", BREAKS)
async def test_code_that_cannot_reach_the_question_is_refused_and_the_run_still_waits(named):
    paid, model = [], ScriptedModel(call("refund", order="A1", amount=120), "Done.")
    original = Pipeline([Agent("clerk", tools=[refunder(paid)])])
    waiting = await original.run("Refund A1", id="r", model=model)
    with pytest.raises(ReplayError, match=named):
        await Pipeline(BREAKS[named](paid)).resume("r", answers=approve(waiting), model=model)
    record = Journal().read("r")
    assert (record.status, record.questions, len(model.requests), paid) == ("waiting", waiting.questions, 1, [])
    assert (await original.resume("r", answers=approve(waiting), model=model)).text == "Done."
    assert paid == [("A1", 120, 0)]


@pytest.mark.skipif(sys.platform == "win32", reason="uvloop has no build for Windows")
def test_a_teams_own_time_out_takes_the_same_branch_under_uvloop():
    import uvloop

    slow, paid = ScriptedModel(echo, latency=60), []

    @team
    async def job(task: str):
        with suppress(TimeoutError):
            return await asyncio.wait_for(Agent("slow", model=slow).run(task), 0.7)
        return await refunder(paid).run({"order": "A1", "amount": 1})

    async def main():
        waiting = await job.run("x")
        return await job.resume(waiting.run_id, answers=approve(waiting))

    assert (uvloop.run(main()).text, len(slow.requests)) == ("paid", 1)


async def test_an_agent_that_is_sent_back_knows_its_side_effects_and_asks_before_rewording_one():
    paid, asked = [], []
    amounts = iter([120, 121])
    model = ScriptedModel(
        lambda r: "Done." if r.last.role == "tool" else call("refund", order="A1", amount=next(amounts))
    )
    answers = iter(["Be more polite", False, "ok"])
    flow = Pipeline([Agent("clerk", tools=[refunder(paid, approval=False)])], gate="finish")
    await flow.run("Refund A1", model=model, ask=lambda question: asked.append(question) or next(answers))
    assert 'refund({"order":"A1","amount":120,"fee":0}) -> paid' in model.requests[2].last.text
    assert ("earlier attempt" in asked[1].text, paid) == (True, [("A1", 120, 0)])


async def test_a_retried_agent_is_told_only_of_its_own_items_side_effects():
    def reply(request):
        if request.last.role == "tool":
            return "ok"
        return "ok" if "already made" in request.last.text else call("refund", order=request.last.text[-1], amount=1)

    model, answers = ScriptedModel(reply), iter(["again", "ok"])
    flow = Map(Agent("clerk", tools=[refunder([], approval=False)]), gate="finish")
    await flow.run(["a", "b"], model=model, ask=lambda question: next(answers))
    assert [request.last.text.count("- refund(") for request in model.requests[-2:]] == [1, 1]


async def test_a_failed_call_that_the_model_repeats_has_the_same_key_and_a_later_one_another():
    keys = []

    def charge(amount: int, ctx: Context):
        keys.append(ctx.key)
        if len(keys) == 1:
            raise TimeoutError("read timed out")

    model = ScriptedModel(*[call("charge", amount=1)] * 3, "Done.")
    await Agent("a", model=model, tools=[charge]).run("x")
    assert (keys[0] == keys[1], keys[1] == keys[2]) == (True, False)


async def test_a_flood_of_calls_is_sent_back_and_none_runs():
    paid, model = [], ScriptedModel([call("refund", order="A1", amount=1)] * 101, echo)
    result = await Agent("a", model=model, tools=[refunder(paid, approval=False)]).run("x")
    assert ("the limit is 100" in result.text, paid) == (True, [])


async def test_threads_are_bounded():
    working = []

    @tool(idempotent=True)
    def slow(item: int):
        working.append(item)
        time.sleep(0.2)
        count = len(working)
        working.remove(item)
        return count

    assert 64 < max((await Map(slow, max_parallel=600).run([*range(600)], journal=False)).output) <= 256


async def test_every_question_of_a_map_is_open_at_once_and_its_limit_holds_afterwards():
    working, most = 0, 0

    @tool(approval=True, idempotent=True)
    async def send(item: int):
        nonlocal working, most
        working += 1
        most = max(most, working)
        await asyncio.sleep(0.002)
        working -= 1
        return item

    flow = Map(send, max_parallel=3)
    waiting = await flow.run([*range(40)])
    assert len(waiting.questions) == 40
    assert ((await flow.resume(waiting.run_id, answers=approve(waiting))).output, most) == ([*range(40)], 3)


async def test_more_functions_than_there_are_threads_can_wait_for_answers():
    def ask(item: int, ctx: Context):
        return ctx.ask(f"Item {item}?")

    assert len((await Map(tool(ask, idempotent=True)).run([*range(300)], journal=False)).questions) == 300


async def open_question(run):
    async for event in run:
        if event.kind == "question":
            break
    while not (questions := Journal().read(run.id).questions):
        await asyncio.sleep(0.02)
    return questions[0]


async def test_a_question_is_answered_from_another_process_while_another_branch_works():
    paid = asyncio.Event()

    @tool(approval=True)
    async def pay(text: str):
        paid.set()
        return "paid"

    async def until_paid(text: str):
        await paid.wait()
        return "seen"

    run = Parallel([pay, until_paid], name="job").run("x")
    asked = await open_question(run)
    script = (
        "import sys, moot; moot.Parallel([len], name='job').resume(sys.argv[1], answers={sys.argv[2]: True}).wait()"
    )
    other = await asyncio.create_subprocess_exec(sys.executable, "-c", script, run.id, asked.id)
    assert ((await run).output, await other.wait()) == (["paid", "seen"], 0)


async def test_an_answer_from_elsewhere_overtakes_the_runs_own_ask():
    async def undecided(question):
        await asyncio.Event().wait()

    run = Human().run("x", ask=undecided)
    asked = await open_question(run)
    with pytest.raises(InputError, match="unknown question"):
        await Human().resume(run.id, answers={"q0": "no"})
    assert (await Human().resume(run.id, answers={asked.id: "yes"})).text == (await run).text == "yes"


async def test_of_two_answers_at_once_one_is_refused():
    paid, hold = [], asyncio.Event()

    async def busy(task: dict):
        await hold.wait()

    flow = Parallel([refunder(paid), busy])
    run = flow.run({"order": "A1", "amount": 1})
    asked = await open_question(run)
    both = [asyncio.ensure_future(flow.resume(run.id, answers={asked.id: True}, by=by)) for by in ("lin", "wu")]
    [refused], _ = await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
    hold.set()
    await asyncio.wait([*both, asyncio.ensure_future(run)])
    assert ("answered by" in str(refused.exception()), len(paid)) == (True, 1)


@pytest.mark.slow
async def test_an_empty_budget_removes_the_default_limit():
    turns = iter(range(2000))
    chat = GroupChat([Agent("a"), Agent("b")], max_turns=1010)
    model = ScriptedModel(lambda request: f"turn {next(turns)}")
    stopped = await chat.run("x", model=model, journal=False)
    assert (await chat.resume(stopped.run_id, model=model, budget=Budget())).usage.calls == 1010


async def test_a_known_key_is_removed_from_tools_errors_and_results(tmp_path, monkeypatch):
    own, other = "sk-own-0123456789/abc", "sk-other-0123456789"
    monkeypatch.setenv("DEEPSEEK_API_KEY", other)

    def fetch():
        raise OSError(f"401 for https://example.com/?key={own.replace('/', '%2F')}")

    tools = [fetch, tool(lambda: {"env": f"KEY={other}"}, name="dump"), tool(lambda: own, name="show")]
    with MockService([call("fetch"), call("dump"), call("show")], "Sorry.", api_key=own) as service:
        await Agent("a", tools=tools, model=service.model(api_key=own)).run("x", id="r")
    Journal().export("r", export := tmp_path / "run.jsonl")
    assert "0123456789" not in export.read_text() + str(service.requests[1]["messages"])


async def test_a_journal_that_cannot_be_written_is_reported_before_any_call(tmp_path, monkeypatch):
    monkeypatch.delenv("MOOT_JOURNAL", raising=False)
    (tmp_path / ".moot").touch()
    model = ScriptedModel(Fault(500))
    with pytest.raises(JournalError, match="journal=False"):
        await Agent("a", model=model).run("x")
    assert model.requests == []


async def test_an_ending_that_cannot_be_recorded_does_not_leave_the_run_running(monkeypatch):
    monkeypatch.setattr("moot.journal._log.MAX_VALUE_BYTES", 1000)

    @team
    async def wordy(task: str, ctx: Context):
        ctx.kept["notes"] = "x" * 2000
        return "done"

    with pytest.raises(MootError, match="cannot be recorded"):
        await wordy.run("x", id="r")
    assert Journal().read("r").status == "failed"


@pytest.mark.parametrize(
    "edited",
    [
        lambda: GroupChat([Agent("a"), Agent("b")], max_turns=4, name="inner"),
        lambda: GroupChat([Agent("a"), Agent("b")], max_turns=1, name="inner"),
        lambda: Pipeline([Agent("c")], name="inner"),
        lambda: team(fails, name="inner"),
    ],
)
async def test_a_member_that_was_done_keeps_its_result_whatever_its_code_does_now(edited):
    model, inner = ScriptedModel(echo), GroupChat([Agent("a"), Agent("b")], max_turns=2, name="inner")
    waiting = await Pipeline([inner, Human()]).run("x", model=model)
    result = await Pipeline([edited(), Human()]).resume(waiting.run_id, answers=approve(waiting, "ok"), model=model)
    assert (result.steps["inner"].text, len(model.requests)) == (waiting.steps["inner"].text, 2)


async def fails(task: str):
    raise ValueError("new code")


async def test_the_answer_to_one_question_is_never_given_to_another():
    def asking(text):
        async def confirm(task: str, ctx: Context):
            return await ctx.ask(text)

        return tool(confirm, idempotent=True)

    waiting = await asking("Send the draft?").run("x")
    result = await asking("Delete the account?").resume(waiting.run_id, answers=approve(waiting, "yes"))
    assert [question.text for question in result.questions] == ["Delete the account?"]


async def test_a_new_step_that_is_just_like_a_recorded_one_is_not_given_its_result():
    def flow(*instructions):
        async def steps(task: str):
            said = [(await Agent("helper", each).run(task)).text for each in instructions]
            return [said, (await Human().run(task)).text]

        return team(steps)

    model = ScriptedModel(lambda request: request.instructions)
    waiting = await flow("Summarise.").run("x", model=model)
    with pytest.raises(ReplayError, match="cannot be told apart"):
        await flow("Translate.", "Summarise.").resume(waiting.run_id, answers=approve(waiting), model=model)
    assert Journal().read(waiting.run_id).status == "waiting"


async def test_a_review_that_sends_work_back_asks_before_a_reworded_side_effect():
    model = ScriptedModel(call("refund", order="A1", amount=80), "Done.", call("refund", order="a1", amount=80))
    clerk = Agent("clerk", tools=[refunder(paid := [], approval=False)], model=model)
    critic = Agent("critic", model=ScriptedModel({"approved": False, "notes": "Be more polite."}))
    assert (await Review(clerk, critic).run("Refund A1.")).status == "waiting"
    assert len(paid) == 1


async def test_a_step_that_one_edit_passed_over_and_the_next_brings_back_holds_up_nothing():
    async def cut_short(ctx):
        run.cancel()
        await asyncio.sleep(60)

    async def slowly(ctx):
        paid.append(await asyncio.sleep(0.2, "instructed"))
        return "Pay."

    def desk(instructions):
        model = ScriptedModel(lambda request: "ok" if request.last.before else call("refund", order="A1", amount=1))
        clerk = Agent("clerk", instructions, tools=[refunder(paid, approval=False)], model=model)
        return Parallel([Pipeline([clerk, Human("first")], name="one"), Pipeline([Human("second"), notify])])

    def notify(text: str):
        paid.append(text)

    paid = []
    await (run := desk(cut_short).run("x"))
    waiting = await desk("Pay.").resume(run.id)
    result = await desk(slowly).resume(run.id, answers=approve(waiting, "yes"))
    assert (result.status, paid) == ("done", [("A1", 1, 0), "instructed", "yes"])


@pytest.mark.parametrize(("price", "asked"), [(10, 0), (100, 1)])
async def test_a_yes_at_a_gate_holds_only_for_the_work_that_was_shown(price, asked):
    def flow(price):
        @team(gate="finish")
        async def offer(task: str):
            return f"Sell at {price}"

        return Pipeline([offer, Human("signer")])

    first = await flow(10).run("x")
    second = await flow(price).resume(first.run_id, answers=approve(first))
    gates = [question.text for question in second.questions if question.kind == "gate"]
    assert [text.endswith("Sell at 100") for text in gates] == [True] * asked
    assert (await flow(price).resume(first.run_id, ask=lambda question: "yes")).status == "done"
