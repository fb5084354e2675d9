"""A session is a conversation that lasts, in which every agent keeps its own view."""

import asyncio
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from moot import (
    Agent,
    Budget,
    Context,
    GroupChat,
    Guardrail,
    Human,
    InputError,
    Journal,
    Leader,
    Message,
    Network,
    Parallel,
    Pipeline,
    Planner,
    Router,
    Vote,
    team,
    tool,
)
from moot.testing import MockService, ScriptedModel, call


def heard(model, number=-1):
    return "\n".join(turn.text for turn in model.requests[number].last.chain())


def counting(request):
    return f"answer {sum(turn.role == 'user' for turn in request.last.chain())}"


def track(order: str) -> str:
    return "SF-7781"


def looks_up_once(request):
    return "ok" if "SF-7781" in str(request.messages) else call("track", order="A1")


def wrapped(member):
    @team
    async def inner(task: list[Message]):
        return await member.run(task)

    return inner


@pytest.mark.parametrize(
    "build",
    [
        lambda agent: agent,
        lambda agent: Pipeline([Pipeline([agent], name="inner")]),
        lambda agent: Parallel([agent]),
        lambda agent: Router([agent]),
        lambda agent: GroupChat([agent], max_turns=1),
        lambda agent: Network([agent]),
        wrapped,
    ],
)
async def test_an_agent_at_any_depth_keeps_its_tool_results_and_its_prefix(build, either_store):
    model = ScriptedModel(looks_up_once)
    member = build(Agent("clerk", tools=[track], model=model))
    await member.run("Where is A1?", session="s")
    before = model.requests[-1].messages
    await member.run("Say the number again.", session="s")
    assert len(model.requests) == 3
    assert model.requests[-1].messages[: len(before)] == before


async def test_a_leaders_worker_remembers_its_earlier_task():
    worker = ScriptedModel(looks_up_once)
    lead = ScriptedModel(lambda r: "done" if r.last.role == "tool" else call("delegate", to="clerk", task="Find it."))
    boss = Leader(Agent("lead", model=lead), [Agent("clerk", tools=[track], model=worker)])
    await boss.run("one", session="s")
    await boss.run("two", session="s")
    assert len(worker.requests) == 3


async def test_a_vote_remembers_the_winning_sample():
    model = ScriptedModel("no", "yes", "yes", "a", "a", "a")
    vote = Vote(Agent("judge", model=model), samples=3)
    await vote.run("one", session="s")
    await vote.run("two", session="s")
    assert heard(model) == "one\nyes\ntwo"


def test_another_process_takes_the_next_turn(either_store):
    code = (
        "from moot import Agent; from moot.testing import ScriptedModel\n"
        "Agent('a', model=ScriptedModel('你好')).run('我叫林', session='林-42').wait()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    model = ScriptedModel("林")
    Agent("a", model=model).run("我叫什么？", session="林-42").wait()
    assert heard(model) == "我叫林\n你好\n我叫什么？"


@pytest.mark.parametrize("how", ["session", "result", "id"])
async def test_what_a_first_stage_removed_never_reaches_the_model(how):
    def hide(text: str) -> str:
        return text.replace("6222020200112233", "****")

    model = ScriptedModel(counting)
    desk, result = Pipeline([hide, Agent("clerk", model=model)]), None
    for text in ["Card 6222020200112233", "And now?", "And now?"]:
        after = result.run_id if result and how == "id" else result
        result = await (desk.run(text, session="s") if how == "session" else desk.run(text, after=after))
    assert result.text == "answer 3"
    assert "6222" not in str([request.messages for request in model.requests])


async def test_shared_state_lasts_for_its_session_alone(either_store):
    @tool(idempotent=True)
    async def count(text: str, ctx: Context) -> int:
        return await ctx.state.update("turns", lambda number: number + 1, 0)

    assert [(await count.run("x", session=name)).output for name in "aaba"] == [1, 2, 1, 3]


async def test_the_specialist_stays_active_in_a_wrapped_network():
    triage, billing = ScriptedModel(call("handoff", to="billing", text="Yours.")), ScriptedModel(counting)
    desk = Pipeline([wrapped(Network([Agent("triage", model=triage), Agent("billing", model=billing)]))])
    assert [(await desk.run(text, session="s")).text for text in "abc"] == ["answer 1", "answer 2", "answer 3"]


async def test_messages_sent_at_once_are_all_kept_in_order(either_store):
    model = ScriptedModel(counting, latency=0.01)
    agent = Agent("a", model=model)
    results = await asyncio.gather(*[agent.run(f"m{number}", session="s") for number in range(4)])
    assert [result.text for result in results] == [f"answer {number}" for number in range(1, 5)]
    assert [turn.text for turn in model.requests[-1].last.chain()][::2] == ["m0", "m1", "m2", "m3"]


def refunding(paid):
    @tool(approval=True)
    def refund(amount: int) -> str:
        paid.append(amount)
        return f"receipt R-{amount}"

    def reply(request):
        return call("refund", amount=80) if request.last.text.endswith("Refund me.") else "ok"

    return Agent("clerk", tools=[refund], model=ScriptedModel(reply))


async def test_a_user_talks_on_while_an_approval_waits_and_the_agent_learns_how_it_ended(either_store):
    clerk = refunding(paid := [])
    desk = Pipeline([clerk])
    waiting = await desk.run("Refund me.", session="s")
    assert (await desk.run("Any news?", session="s")).text == "ok"
    assert "waiting for a person" in heard(clerk.model)
    await desk.resume(waiting.run_id, answers={waiting.questions[0].id: True})
    await desk.run("And now?", session="s")
    assert "Any news?" in heard(clerk.model)
    await desk.run("Thanks.", session="s")
    assert heard(clerk.model).count("receipt R-80") == 1
    assert paid == [80]


@pytest.mark.parametrize("ending", ["cancelled", "budget"])
async def test_after_an_unfinished_turn_the_agent_knows_its_side_effects(ending):
    def mail(to: str) -> str:
        return "sent as M-1"

    async def hang(request):
        run.cancel()
        await asyncio.sleep(60)

    model = ScriptedModel(call("mail", to="lin"), *[hang] * (ending == "cancelled"), "It was sent.")
    desk = Pipeline([Agent("clerk", tools=[mail], model=model)])
    run = desk.run("Mail Lin.", session="s", budget=Budget(calls=1 if ending == "budget" else 9))
    assert (await run).reason_code == ending
    await desk.run("Did it go?", session="s")
    assert "Mail Lin." in heard(model)
    assert "sent as M-1" in heard(model)


async def test_a_session_belongs_to_its_user_and_its_team(either_store):
    agent = Agent("a", lambda ctx: f"You serve {ctx.user}.", model=ScriptedModel(lambda r: r.instructions))
    await agent.run("x", session="s", user="lin")
    with pytest.raises(InputError, match="another user's"):
        await agent.run("x", session="s", user="wang")
    with pytest.raises(InputError, match="conversation with 'a'"):
        await agent.replace(name="b").run("x", session="s")
    assert "You serve lin." in (await agent.run("x", session="s")).text


async def test_a_history_can_seed_only_a_new_session(either_store):
    model = ScriptedModel(counting)
    agent, history = Agent("a", model=model), [Message("I am Lin.")]
    await agent.run("one", session="s", after=history)
    await agent.run("two", session="s")
    assert "I am Lin." in heard(model)
    with pytest.raises(InputError, match="already has turns"):
        await agent.run("three", session="s", after=history)


async def test_sessions_are_listed_and_deleted_whole(either_store):
    agent, journal = Agent("a", model=ScriptedModel(counting)), Journal()
    for name in "aab":
        await agent.run("x" * 100, session=name)
    assert [(info.session, info.turn) for info in journal.sessions()] == [("b", 1), ("a", 2)]
    journal.delete_session("a")
    assert [info.session for info in journal.list()] == ["b"]
    assert (await agent.run("x" * 100, session="a")).text == "answer 1"


async def test_deleting_a_session_leaves_none_of_its_words():
    agent = Agent("a", model=ScriptedModel(counting))
    for _ in range(3):
        await agent.run("x" * 100, session="s")
    Journal().delete_session("s")
    with closing(sqlite3.connect(".moot/runs.db")) as db:
        assert db.execute("SELECT (SELECT count(*) FROM archives) + (SELECT count(*) FROM entries)").fetchone() == (0,)


async def test_deleting_the_earlier_turns_does_not_break_a_session(either_store):
    agent = Agent("a", model=ScriptedModel(counting))
    results = [await agent.run(f"{number}" * 100, session="s") for number in range(3)]
    for result in results[:2]:
        Journal().delete(result.run_id)
    assert (await agent.run("x", session="s")).text == "answer 4"


async def test_a_turn_is_exported_with_all_that_its_replay_needs(either_store):
    desk = Pipeline([Agent("a"), Agent("b")])
    for number in range(3):
        result = await desk.run(f"{number}" * 100, session="s", model=ScriptedModel(counting))
    Journal().export(result.run_id, "turn.jsonl")
    Journal().delete_session("s")
    assert (await desk.replay("turn.jsonl")).text == "answer 3"


@pytest.mark.parametrize("names", ["a", "ab"])
async def test_a_late_turn_costs_what_an_early_one_does_and_the_journal_is_at_most_thrice_what_was_said(names):
    said = 0

    def words(size):
        nonlocal said
        said += size
        return " ".join(os.urandom(3).hex() for _ in range(size // 7))

    def stored():
        with closing(sqlite3.connect(".moot/runs.db")) as db:
            return len(db.serialize())

    model = ScriptedModel(lambda request: words(1500), window=32_000)
    desk, sizes, calls = Pipeline([Agent(name, model=model) for name in names]), [], []
    for _ in range(4):
        calls.append(sum([(await desk.run(words(200), session="s")).usage.calls for _ in range(50)]))
        sizes.append(stored())
    assert calls[3] <= calls[1] + 2
    assert sizes[3] - sizes[2] < 1.15 * (sizes[1] - sizes[0])
    assert sizes[3] < 3 * said


@pytest.mark.parametrize("options", [{"session": ""}, {"session": 4}, {"session": "a\n"}, {"journal": False}])
async def test_a_bad_session_is_refused(options):
    with pytest.raises(InputError, match="session"):
        await Agent("a", model=ScriptedModel()).run("x", **{"session": "s"} | options)


@pytest.mark.parametrize("how", ["raises", "is cancelled"])
async def test_a_task_that_a_guardrail_never_passed_is_heard_in_no_later_turn(how):
    async def check(text: str):
        if "6222" in text:
            if how == "is cancelled":
                run.cancel()
                await asyncio.sleep(60)
            raise ConnectionError("the checking service is down")

    model = ScriptedModel(counting)
    chat = GroupChat([Agent("a"), Agent("b")], max_turns=2, middleware=[Guardrail(task=check)])
    for text in ("Hello.", "Card 6222.", "Go on."):
        await asyncio.gather(run := chat.run(text, session="s", model=model), return_exceptions=True)
    assert "Go on." in heard(model)
    assert "6222" not in str([request.messages for request in model.requests])


@pytest.mark.parametrize("at_once", [False, True])
async def test_turns_that_overlap_lose_no_write_to_shared_state(at_once, either_store):
    @tool(approval=True)
    async def refund(amount: int, ctx: Context) -> int:
        return await ctx.state.update("total", lambda total: total + amount, 0)

    waiting = [await refund.run(amount, session="s") for amount in (60, 30)]
    totals = []
    for each in waiting:
        totals.append(refund.resume(each.run_id, answers={each.questions[0].id: True}))
        await (asyncio.sleep(0) if at_once else totals[-1])
    assert max([(await total).output for total in totals]) == 90
    assert (await refund.run(1, session="s", ask=lambda question: True)).output == 91


async def test_a_leaders_results_and_hires_keep_their_names_in_later_turns():
    first = [call("hire", name="clerk", instructions="Write."), call("delegate", to="clerk", task="Draft.")]
    second = call("delegate", to="clerk", task="Translate.", attach=["r1"])
    model = ScriptedModel(first, "contract", "{{r1}}", second, "合同", "{{r1}} / {{r2}}")
    boss = Leader(Agent("lead", model=model), hire=1)
    await boss.run("Draft it.", session="s")
    assert (await boss.run("Translate it.", session="s")).text == "contract / 合同"


async def test_a_planners_worker_remembers_whatever_its_tasks_are_called():
    def plan(id):
        task = {"id": id, "worker": "clerk", "task": "Find it.", "check": "Found."}
        return {"deliverable": "d", "abilities": [], "tasks": [task]}

    worker = ScriptedModel(looks_up_once)
    planner = Agent("planner", model=ScriptedModel(plan("t1"), plan("t7")))
    flow = Planner(planner, [Agent("clerk", tools=[track], model=worker)])
    await flow.run("one", session="s")
    await flow.run("two", session="s")
    assert len(worker.requests) == 3


async def test_an_agent_that_is_run_twice_in_a_turn_remembers_the_first_run_if_the_second_compacts():
    def reply(request):
        return call("track", order="A1") if request.last.text.endswith("Find A1.") else "ok"

    clerk = Agent("clerk", tools=[track], model=ScriptedModel(reply, window=4000))

    @team
    async def each_part(task: str):
        return [await clerk.run(part) for part in task.split("|")]

    for text in [*[f"{number} " + "lorem ipsum " * 100 for number in range(6)], "Find A1.|" + "dolor sit " * 800]:
        result = await each_part.run(text, session="s")
    assert "compacted" in [event.kind for event in Journal().read(result.run_id).events()]
    await each_part.run("What was the number?", session="s")
    assert "SF-7781" in heard(clerk.model)


async def test_a_correction_is_remembered_after_a_turn_that_waits():
    clerk = refunding([]).replace(model=ScriptedModel(call("refund", amount=80), "ok"))
    run = clerk.run("Refund me.", session="s")
    run.steer("To my other card.")
    assert (await run).status == "waiting"
    await clerk.run("Any news?", session="s")
    assert "To my other card." in heard(clerk.model)


async def test_a_branch_learns_how_a_waiting_turn_ended():
    clerk = refunding([])
    waiting = await clerk.run("Refund me.", session="s")
    second = await clerk.run("Thanks.", session="s")
    await clerk.resume(waiting.run_id, answers={waiting.questions[0].id: True})
    await clerk.run("Is it done?", after=second)
    assert "receipt R-80" in heard(clerk.model)


async def test_the_files_and_images_of_old_turns_make_room():
    image = "data:image/png;base64," + "A" * 80
    with MockService(lambda request: "ok", window=8000) as service:
        agent = Agent("a", model=service.model(window=8000))
        for number in range(120):
            receipt = Message(f"receipt {number} " + "item costs 12 euros; " * 12, file=f"{number}.txt")
            pictures = [Message(f"{image}{number:04}")] * (number % 10 == 0)
            assert (await agent.run([Message("File this."), receipt, *pictures], session="s")).text == "ok"
    assert str(service.requests[-1]).count("data:image") <= 2


async def test_a_session_with_no_user_is_not_taken_over_by_a_named_one():
    agent = Agent("a", model=ScriptedModel(counting))
    await agent.run("x", session="s")
    with pytest.raises(InputError, match="no user"):
        await agent.run("x", session="s", user="wang")


@pytest.mark.parametrize("edit", ["a new stage", "a failure"])
async def test_an_agent_that_was_done_before_an_edit_keeps_its_view(edit):
    clerk = Agent("clerk", tools=[track], model=ScriptedModel(looks_up_once))

    def desk(*before):
        return Pipeline([Pipeline([*before, clerk], name="inner"), Human()])

    @team
    async def stage(task: str):
        if edit == "a failure":
            raise ValueError("no")
        return await Agent("new", model=ScriptedModel("x")).run(task)

    waiting = await desk().run("Where is A1?", session="s")
    await desk(stage).resume(waiting.run_id, answers={waiting.questions[0].id: "ok"})
    await desk().run("Say the number again.", session="s")
    assert len(clerk.model.requests) == 3


async def test_an_agent_inside_a_team_finds_its_earlier_messages_in_ctx_past():
    seen = []

    def instructions(ctx):
        seen.append([message.text for message in ctx.past.messages()] if ctx.past else [])
        return "Answer."

    desk = Pipeline([Agent("clerk", instructions, model=ScriptedModel(lambda request: f"{request.last.text}!"))])
    for text in ("one", "two", "three"):
        await desk.run(text, session="s")
    assert seen[2][::2] == ["one", "two"]
    assert [text.endswith("!") for text in seen[2]] == [False, True, False, True]
