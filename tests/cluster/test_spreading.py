"""A large Map with a pool is done in parts, on several workers, and ends as it would in one process."""

import asyncio
import json
import signal
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from pydantic import BaseModel
from random_teams import PassThrough, World, build

from moot import (
    Agent,
    Budget,
    Context,
    Guardrail,
    Journal,
    Loop,
    Map,
    MootError,
    Parallel,
    Pipeline,
    Redact,
    teamfile,
    tool,
)
from moot.cluster import Worker
from moot.testing import ScriptedModel, call

pytestmark = pytest.mark.slow

ITEMS = [f"item {n}" for n in range(300)]
FEW = ITEMS[:8]
ECHOES = [f"{item}." for item in FEW]
HERE = {"temporal": "", "journal": "here.db"}
MAILING = f"{Path(__file__).with_name('spread_crew.py')}:mailing"


@pytest.fixture
def small(cluster, monkeypatch):
    """Four items are enough to be spread."""
    monkeypatch.setattr("moot.runtime._spreading.FEWEST_ITEMS", 4)
    monkeypatch.setattr("moot.runtime._spreading.ITEMS_IN_A_PART", 2)
    return cluster


def notes(run_id, kind):
    Journal().export(run_id, "run.jsonl")
    entries = map(json.loads, Path("run.jsonl").read_bytes().splitlines()[1:])
    return [entry for entry in entries if entry[0] == "n" and entry[3] == kind]


def spreads(run_id):
    """How many times the run was spread, if the record shows that several parts did some of the work."""
    parts = {note[4]["part"] for note in notes(run_id, "merged") if note[4]["count"] > 4}
    return len(notes(run_id, "spread")) if len(parts) > 1 else 0


def echo(request):
    return f"{request.last.text}."


def asked(model):
    return sorted(request.last.text for request in model.requests)


def each(member, **options):
    return Map(member, **{"name": "each", "pool": "any"} | options)


def stories(run_id, journal=None):
    """The events inside each item of a Map that is the whole run."""
    record, found, items = Journal(journal).read(run_id), defaultdict(Counter), {}
    for item in record.root.children:
        items |= dict.fromkeys((step.number for step in item.walk()), item.number)
    for event in record.events():
        if event.step in items:
            found[items[event.step]][event.kind, str(event.path), event.text, str(event.data)] += 1
    return sorted(sorted(story.items()) for story in found.values())


class Gate:
    """A tool that holds some items until it is opened."""

    def __init__(self, holds=lambda text: True):
        self.held, self.opened = [], asyncio.Event()

        async def gate(text: str) -> str:
            if holds(text):
                self.held.append(text)
                await self.opened.wait()
            return text

        self.tool = tool(gate, idempotent=True)


async def test_the_items_are_done_by_all_workers_and_leave_one_record(cluster, postgres):
    cluster.workers("dealt", "a", "b")
    team = cluster.team("dealt")
    run = team.run(ITEMS * 2)
    progress = [event.data["done"] async for event in run if event.kind == "progress"]
    result = await run
    assert (set(result.output), len(result.children), result.usage.calls) == ({"a", "b"}, 600, 600)
    assert (progress == sorted(progress), progress[-1], cluster.service.calls) == (True, 600, 600)
    assert (postgres.sql("SELECT count(*) FROM moot.runs"), [run.id for run in Journal().list()]) == ("1", [run.id])
    assert ((await team.replay(run.id)).output, spreads(run.id)) == (result.output, 1)


@pytest.mark.parametrize("seed", range(3))
async def test_random_teams_as_items_end_as_they_do_in_one_process(small, seed):
    here, there, team = World(), World(), Map(build(seed), name=f"team{seed}", pool="any")
    expected = await team.run(ITEMS[:6], model=here.model, deps=here, ask=here.ask, **HERE)
    async with Worker(team, model=there.model, deps=there):
        result = await team.run(ITEMS[:6], ask=there.ask)
    assert (result.text, sorted(there.sent)) == (expected.text, sorted(here.sent))
    assert ((await team.replay(result.run_id)).text, spreads(result.run_id) > 0) == (expected.text, True)


async def test_a_budget_of_calls_is_used_up_and_no_more(small):
    calls, model, team = 10, ScriptedModel(echo), each(Pipeline([Agent("a"), Agent("b")]))
    async with Worker(team, model=model):
        stopped = await team.run(FEW, budget=Budget(calls=calls))
        assert (stopped.reason_code, stopped.usage.calls, len(model.requests)) == ("budget", calls, calls)
        result = await team.resume(stopped.run_id, budget=Budget(calls=16))
    assert (result.status, result.usage.calls, len(model.requests), len(result.output)) == ("done", 16, 16, 8)
    assert spreads(result.run_id)


async def test_a_budget_of_tokens_is_never_exceeded(small):
    model, team = ScriptedModel(lambda request: "word " * 2000), each(Agent("a"), max_parallel=2)
    async with Worker(team, model=model):
        stopped = await team.run(FEW, budget=Budget(tokens=12_000))
        assert (stopped.reason_code, 9000 < stopped.usage.tokens <= 12_000) == ("budget", True)
        result = await team.resume(stopped.run_id, budget=Budget(tokens=100_000))
    assert ([len(text.split()) for text in result.output], spreads(result.run_id) > 0) == ([2000] * 8, True)


async def test_a_parts_share_of_tokens_cuts_no_reply_that_the_run_can_pay_for(small):
    def reply(request):
        return "word " * (400 if request.last.text == "item 0" else 40)

    model, team = ScriptedModel(reply), each(Agent("a"))
    whole = await team.run(FEW, model=ScriptedModel(reply), **HERE)
    budget = Budget(tokens=int(whole.usage.tokens * 1.3))
    expected = await team.run(FEW, model=ScriptedModel(reply), budget=budget, **HERE)
    async with Worker(team, model=model):
        result = await team.run(FEW, budget=budget)
    assert (expected.status, result.status, asked(model), len(notes(result.run_id, "spread"))) == (
        "done",
        "done",
        FEW,
        1,
    )


async def test_a_budget_of_seconds_stops_the_parts(small):
    model, gate = ScriptedModel(echo), Gate()
    team = each(Pipeline([Agent("a"), gate.tool]))
    async with Worker(team, model=model):
        stopped = await team.run(FEW, budget=Budget(seconds=1.5))
        assert (stopped.status, stopped.reason_code, len(gate.held)) == ("stopped", "timeout", 8)
        gate.opened.set()
        result = await team.resume(stopped.run_id, budget=Budget(seconds=60))
    assert (result.output, asked(model), spreads(result.run_id)) == (ECHOES, FEW, 1)


async def test_a_budget_that_the_items_member_has_holds_as_in_one_process(small):
    model, alone = ScriptedModel(echo), ScriptedModel(echo)
    team = each(Pipeline([Agent("a"), Agent("b", budget=Budget(calls=5))]), on_error="keep")
    expected = await team.run(FEW, model=alone, **HERE)
    async with Worker(team, model=model):
        result = await team.run(FEW)
    assert (result.status, result.reason, len(model.requests)) == (
        expected.status,
        expected.reason,
        len(alone.requests),
    )
    assert spreads(result.run_id)


@pytest.mark.parametrize("session", [None, "s"])
async def test_every_items_update_of_shared_state_counts_once(small, session):
    async def before(items: list[str], ctx: Context) -> list[str]:
        await ctx.state.update("count", lambda count: count + 100, 0)
        return items

    async def count(text: str, ctx: Context) -> int:
        await ctx.state.set(text, len(text))
        return await ctx.state.update("count", lambda count: count + 1, 0)

    async def after(counts: list[int], ctx: Context) -> list:
        return [sorted(counts), await ctx.state.get("count"), len(await ctx.state.prefix("item"))]

    team = Pipeline([before, each(count, max_parallel=4), after], name="counting")
    async with Worker(team):
        for turn in range(2):
            result, start = await team.run(ITEMS[:20], session=session), 100 + 120 * turn * bool(session)
            assert result.output == [[*range(start + 1, start + 21)], start + 20, 20]
            assert (spreads(result.run_id), (await team.replay(result.run_id)).output) == (1, result.output)


def asking(how, paid):
    async def pay(text: str, ctx: Context) -> str:
        if how == "ask":
            await ctx.ask(f"Pay for {text}?")
        paid.append(text)
        return text

    return tool(pay, approval=how == "approval", idempotent=how == "ask")


async def test_the_items_questions_are_answered_after_the_run_waits(small):
    paid = []
    team, answer = each(asking("approval", paid)), True
    async with Worker(team):
        waiting = await team.run(FEW)
        assert (waiting.status, len(waiting.questions), paid) == ("waiting", 8, [])
        waiting = await team.resume(waiting.run_id, answers={each.id: answer for each in waiting.questions[:3]})
        assert (len(waiting.questions), len(paid)) == (5, 3)
        result = await team.resume(waiting.run_id, answers={each.id: answer for each in waiting.questions})
    assert (result.output, sorted(paid), spreads(result.run_id)) == (FEW, FEW, 1)
    assert (await team.replay(result.run_id)).output == FEW


@pytest.mark.parametrize("how", ["approval", "ask"])
async def test_answers_reach_a_part_that_is_running_and_one_that_has_ended(small, postgres, how):
    paid, gate = [], Gate(lambda text: text == "item 0")
    team, answer = each(Pipeline([gate.tool, asking(how, paid)])), how == "approval" or "yes"
    async with Worker(team):
        run, ids = team.run(FEW), []
        async for event in run:
            ids += [event.data["id"]] if event.kind == "question" else []
            if len(ids) == 7:
                break
        await small.until(lambda: postgres.sql("SELECT count(*) FROM moot.runs WHERE status = 'running'") == "2")
        answered = team.resume(run.id, answers=dict.fromkeys(ids, answer))
        await small.until(lambda: "item 4" in paid)
        gate.opened.set()
        waiting, _ = await asyncio.gather(run, answered)
        assert (sorted(paid), len(waiting.questions)) == (FEW[1:], 1)
        result = await team.resume(run.id, answers={waiting.questions[0].id: answer})
    assert (result.output, sorted(paid), spreads(run.id)) == (FEW, FEW, 1)


async def test_a_steering_message_is_heard_by_every_agent_at_work(small, postgres):
    def reply(request):
        heard = [turn.text for turn in request.last.chain()]
        return call("gate", text="x") if len(heard) == 1 else str("\n".join(heard).count("In French."))

    gate = Gate()
    team = each(Agent("a", tools=[gate.tool]))
    async with Worker(team, model=ScriptedModel(reply)):
        run = team.run(FEW)
        await small.until(lambda: len(gate.held) == 8)
        await run.steer("In French.")
        told = "SELECT count(DISTINCT run) FROM moot.entries WHERE position('In French.' IN data) > 0"
        await small.until(lambda: postgres.sql(told) == "5")
        gate.opened.set()
        result = await run
    assert (result.output, result.reason, spreads(run.id)) == (["1"] * 8, "", 1)
    assert ((await team.replay(run.id)).output, len(notes(run.id, "steered"))) == (result.output, 1)


async def test_a_steering_message_from_before_the_map_is_heard_by_one_agent(small):
    model, gate = ScriptedModel(echo), Gate()
    team = Pipeline([gate.tool, each(Agent("a"))], name="steered")
    async with Worker(team, model=model):
        run = team.run("\n".join(FEW))
        await small.until(lambda: gate.held)
        await run.steer("In French.")
        gate.opened.set()
        result = await run
    assert (result.text.count("In French."), spreads(run.id)) == (1, 1)


@pytest.mark.parametrize(("has_owner", "where"), [(True, {}), (False, {}), (False, {"temporal": ""})])
async def test_a_cancelled_run_is_resumed_with_no_call_repeated(small, postgres, where, has_owner):
    model, gate = ScriptedModel(echo), Gate()
    team = each(Pipeline([Agent("a", model=model), gate.tool]))
    async with Worker(team, drain_seconds=0):
        run = team.run(FEW)
        await small.until(lambda: len(gate.held) == 8)
        if has_owner:
            run.cancel()
            await run
    run.cancel()
    assert (await asyncio.wait_for(run, 45)).reason_code == "cancelled"
    running = postgres.sql("SELECT count(*) FROM moot.runs WHERE status = 'running'")
    gate.opened.set()
    async with Worker(team):
        result = await asyncio.wait_for(team.resume(run.id, **where), 45)
    assert (result.output, asked(model), spreads(run.id), running) == (ECHOES, FEW, 1, "0")
    assert postgres.sql("SELECT count(*) FROM moot.runs") == "1"


def failing(broken):
    @tool(idempotent=True)
    def check(text: str) -> str:
        if text in broken:
            raise ValueError(f"bad {text}")
        return text

    return check


@pytest.mark.parametrize("on_error", ["skip", "keep"])
async def test_failed_items_are_skipped_or_kept(small, on_error):
    team = each(failing(["item 0", "item 4", "item 5"]), on_error=on_error)
    expected = await team.run(FEW, **HERE)
    async with Worker(team):
        result = await team.run(FEW)
    assert (result.output, result.reason, result.details) == (expected.output, expected.reason, expected.details)
    assert (stories(result.run_id), spreads(result.run_id)) == (stories(expected.run_id, "here.db"), 1)


async def test_a_failed_item_ends_the_run_and_a_resume_finishes_it(small):
    model, broken, gate = ScriptedModel(echo), ["item 5."], Gate(lambda text: text != "item 5.")

    async def last_of_all(text: str) -> str:
        await small.until(lambda: len(gate.held) >= 7)
        return text

    team = each(Pipeline([Agent("a"), gate.tool, tool(last_of_all, idempotent=True), failing(broken)]))
    async with Worker(team, model=model):
        with pytest.raises(MootError, match=r"item 6: .*bad item 5"):
            await (run := team.run(FEW))
        broken.clear()
        gate.opened.set()
        result = await team.resume(run.id)
    assert (result.output, asked(model), spreads(run.id)) == (ECHOES, FEW, 1)


class Label(BaseModel):
    text: str


def shout(text: str) -> Label:
    return Label(text=text.upper())


def use_a_tool(request):
    if request.last.role == "user":
        return call("shout", text=request.last.text)
    return {"text": f"card 6222 {request.last.text}"}


class Rewrite(PassThrough):
    async def on_run(self, ctx, task, call_next):
        return await call_next(["Be brief.", *task] if len(task) == 1 and "\n" not in task[0].text else task)

    async def on_model(self, ctx, request, call_next):
        await ctx.record("seen", lambda: request.last.text)
        return await call_next(request)

    async def on_tool(self, ctx, call, call_next):
        return await call_next(call.replace(arguments={"text": f"{call.arguments['text']}!"}))


MIDDLEWARE = {
    "guardrail": [Guardrail(task=lambda text: f"{text}?", answer=lambda said: Label(text=f"{said} checked"))],
    "redact": [Redact("6222|item 3")],
    "hooks": [Rewrite()],
}


@pytest.mark.parametrize(("name", "on"), [("guardrail", "item"), ("redact", "map"), ("hooks", "map")])
async def test_typed_items_under_middleware_have_the_events_that_they_have_in_one_process(small, name, on):
    given = defaultdict(list, {on: MIDDLEWARE[name]})
    team = each(Agent("a", tools=[shout], output=Label, middleware=given["item"]), middleware=given["map"])
    task = "\n".join(FEW)
    expected = await team.run(task, model=ScriptedModel(use_a_tool), **HERE)
    async with Worker(team, model=ScriptedModel(use_a_tool)):
        result = await team.run(task)
    assert (result.output, result.usage, spreads(result.run_id)) == (expected.output, expected.usage, 1)
    assert stories(result.run_id) == stories(expected.run_id, "here.db")
    assert (await team.replay("run.jsonl")).output == expected.output


@pytest.mark.parametrize("limit", ["max_runs", "max_calls"])
async def test_a_worker_with_room_for_one_finishes(small, limit):
    team = each(Agent("a"))
    async with Worker(team, model=ScriptedModel(echo), **{limit: 1}):
        result = await asyncio.wait_for(team.run(FEW), 45)
    assert (result.output, spreads(result.run_id)) == (ECHOES, 1)


async def test_the_calls_of_a_map_on_a_named_pool_are_made_there(small):
    def where(text: str, ctx: Context) -> str:
        return ctx.deps

    team = each(where, pool="gpu")
    async with Worker(team, deps="any"), Worker(team, pools=["gpu"], deps="gpu"):
        result = await team.run(FEW)
    assert (result.output, spreads(result.run_id)) == (["gpu"] * 8, 1)


def mark(text: str) -> str:
    return f"{text}!"


async def hold_back(items: list[str]) -> list[str]:
    await asyncio.sleep(0.2)
    return items


SHAPES = {
    "two in a row": (lambda: Pipeline([each(mark), each(Agent("a"), name="second")], name="outer"), 2),
    "loop": (lambda: Loop(each(mark), max_rounds=2, show_task=False, name="outer"), 2),
    "parallel": (lambda: Parallel([Pipeline([hold_back, each(mark)]), Agent("a")], name="outer"), 1),
    "nested": (lambda: each(Pipeline([tool(lambda text: [*text], name="split"), each(mark, name="inner")])), 1),
    "after an agent": (lambda: Pipeline([Agent("a"), tool(lambda text: FEW, name="few"), each(Agent("b"))]), 1),
}


@pytest.mark.parametrize("shape", SHAPES)
async def test_a_map_inside_other_teams(small, shape):
    (make, count), session = SHAPES[shape], "s" if shape == "after an agent" else None
    team, model, alone = make(), ScriptedModel(echo), ScriptedModel(echo)
    async with Worker(team, model=model):
        for _ in range(2 if session else 1):
            expected = await team.run(FEW, model=alone, session=session, **HERE)
            result = await team.run(FEW, session=session)
            assert (result.text, asked(model), spreads(result.run_id)) == (expected.text, asked(alone), count)
            assert (await team.replay("run.jsonl")).text == expected.text


async def test_a_rerun_reuses_every_reply(small):
    model, team = ScriptedModel(echo), each(Agent("a"))
    async with Worker(team, model=model):
        first = await team.run(FEW)
        again = await team.rerun(first.run_id)
    assert (again.output, asked(model), spreads(first.run_id)) == (ECHOES, FEW, 1)


async def test_a_rerun_asks_before_it_repeats_a_side_effect(small):
    sent = []
    team = each(tool(lambda text: sent.append(text), name="send"))
    async with Worker(team):
        first = await team.run(FEW)
        again = await team.rerun(first.run_id)
    assert (len(again.questions), sorted(sent), spreads(first.run_id)) == (8, FEW, 1)


async def test_a_fork_keeps_what_came_before_its_step(small):
    model, team = ScriptedModel(echo), each(Agent("a"))
    async with Worker(team, model=model):
        first = await team.run(FEW)
        reply = [event for event in Journal().read(first.run_id).events() if event.kind == "reply"][5]
        fork = await team.fork(first.run_id, at=reply.step, output="changed")
    assert fork.output == ["changed" if text == reply.text else text for text in ECHOES]
    assert (spreads(first.run_id), (await team.replay(fork.run_id)).output) == (1, fork.output)


@pytest.mark.parametrize("ending", ["done", "cancelled with no owner"])
async def test_deleting_the_run_leaves_no_rows(small, postgres, ending):
    async def count(text: str, ctx: Context) -> str:
        return str(await ctx.state.update("count", lambda count: count + 1, 0))

    gate = Gate()
    team = each(Pipeline([count, gate.tool]))
    async with Worker(team, drain_seconds=0):
        run = team.run(FEW)
        await small.until(lambda: len(gate.held) == 8 and spreads(run.id))
        if ending == "done":
            gate.opened.set()
            await run
    run.cancel()
    await run
    Journal().delete(run.id)
    tables = "runs", "entries", "archives", "inbox", "payloads"
    assert {table: postgres.sql(f"SELECT count(*) FROM moot.{table}") for table in tables} == dict.fromkeys(tables, "0")


@pytest.mark.parametrize(("whom", "how"), [("owner", signal.SIGKILL), ("other", signal.SIGTERM)])
async def test_a_lost_worker_doubles_no_side_effect_and_no_update(cluster, whom, how):
    team, options = teamfile.load(MAILING).member, ["--drain-seconds", "0.3"]
    workers = {name: cluster.command("worker", MAILING, *options, CREW_NAME=name) for name in "ab"}
    for worker in workers.values():
        assert worker.stderr.readline().startswith("working on")
    run = team.run("64")
    await cluster.until(lambda: len(cluster.lines("sent")) >= 12 and {*cluster.lines("counted")} == {"a", "b"})
    [name] = [name for name in workers if (name in cluster.lines("owner")) == (whom == "owner")]
    workers[name].send_signal(how)
    Path("open").touch()
    result = await run
    while result.status == "waiting":
        assert {question.kind for question in result.questions} == {"happened"}
        numbers = {question.id: question.arguments["number"] for question in result.questions}
        sent = cluster.lines("sent")
        result = await team.resume(run.id, answers={id: str(n) in sent and {"result": n} for id, n in numbers.items()})
    assert (result.output, sorted(map(int, cluster.lines("sent")))) == ([[*range(64)], 64], [*range(64)])
    assert spreads(run.id)


async def test_an_item_that_is_stopped_ends_the_run_before_the_other_items_begin(small):
    async def slow_echo(request):
        await asyncio.sleep(0.1)
        return echo(request)

    model = ScriptedModel(slow_echo)
    team = each(Agent("a", middleware=[Guardrail(task=lambda text: text != "item 4")]), max_parallel=2)
    async with Worker(team, model=model):
        result = await team.run(ITEMS[:100])
    # The run may end before a second part begins, so `spreads` cannot be used.
    assert (result.reason_code, len(notes(result.run_id, "spread"))) == ("blocked", 1)
    assert len(model.requests) < 40


async def test_a_failing_side_effect_is_tried_once_and_the_other_items_do_not_begin(small):
    tried = []

    async def send(text: str) -> str:
        tried.append(text)
        await asyncio.sleep(0.1)
        if text == "item 4":
            raise ValueError("bad")
        return text

    team = each(send, max_parallel=2)
    async with Worker(team):
        with pytest.raises(MootError, match="item 5: "):
            await (run := team.run(ITEMS[:100]))
    assert (len(tried) < 40, max(Counter(tried).values()), len(notes(run.id, "spread"))) == (True, 1, 1)


async def test_a_fork_inside_a_map_counts_every_update_once_or_is_refused(small):
    async def count(text: str, ctx: Context) -> str:
        await asyncio.sleep(0.01)
        await ctx.state.update("count", lambda count: count + 1, 0)
        return text

    async def total(items: list[str], ctx: Context) -> int:
        return await ctx.state.get("count")

    team = Pipeline([each(tool(count, idempotent=True), max_parallel=4), tool(total, idempotent=True)], name="counting")
    async with Worker(team):
        first = await team.run(ITEMS[:24])
        steps = [event.step for event in Journal().read(first.run_id).events() if event.kind == "tool"]
        forks = await asyncio.gather(*(team.fork(first.run_id, at=step) for step in steps[::4]), return_exceptions=True)
    outcomes = [getattr(fork, "output", None) or "cannot be divided" in str(fork) for fork in forks]
    assert (outcomes[0], outcomes[-1], set(outcomes) - {24, True}, spreads(first.run_id)) == (24, 24, set(), 1)


async def test_an_item_sees_what_an_item_in_another_part_has_written(small):
    written = []

    async def look(text: str, ctx: Context) -> int:
        written.append(await ctx.state.set(text, 1))
        await small.until(lambda: len(written) == 8)
        return sum([await ctx.state.get(key) for key in FEW])

    team = each(look)
    async with Worker(team):
        result = await team.run(FEW)
    assert (result.output, spreads(result.run_id)) == ([8] * 8, 1)


async def test_blind_writes_of_one_key_conflict(small):
    began = []

    async def write(text: str, ctx: Context) -> int:
        began.append(text)
        await small.until(lambda: len(began) >= 8)
        return await ctx.state.set("key", text)

    team = each(write, on_error="skip")
    async with Worker(team):
        result = await team.run(FEW)
    assert (result.output, result.reason, spreads(result.run_id)) == ([1], "7 of 8 items failed", 1)


async def test_items_that_write_one_key_one_after_another_do_not_conflict(small):
    turn = []

    async def wait(text: str) -> str:
        await small.until(lambda: FEW[len(turn)] == text)
        return text

    async def write(text: str, ctx: Context) -> int:
        try:
            return await ctx.state.set("key", await ctx.state.get("key", "") + "x")
        finally:
            turn.append(text)

    team = each(Pipeline([wait, write]))
    async with Worker(team):
        result = await team.run(FEW)
    assert (result.output, spreads(result.run_id)) == ([*range(1, 9)], 1)


async def test_a_member_after_the_map_may_replace_what_the_items_wrote(small):
    async def count(text: str, ctx: Context) -> int:
        return await ctx.state.update("count", lambda count: count + 1, 0)

    async def reset(counts: list[int], ctx: Context) -> int:
        return await ctx.state.set("count", 0)

    team = Pipeline([each(count), reset], name="counting")
    async with Worker(team):
        result = await team.run(FEW)
    assert (result.output, spreads(result.run_id)) == (9, 1)


async def test_a_prefix_finds_the_keys_that_other_parts_have_written(small):
    written = []

    async def look(text: str, ctx: Context) -> int:
        written.append(await ctx.state.set(text, 1))
        await small.until(lambda: len(written) == 8)
        return len(await ctx.state.prefix("item"))

    team = each(look)
    async with Worker(team):
        result = await team.run(FEW)
    assert (result.output, spreads(result.run_id)) == ([8] * 8, 1)


async def test_the_caller_learns_that_nobody_heard_a_steering_message(small):
    gate = Gate()
    team = each(gate.tool)
    async with Worker(team):
        run = team.run(FEW)
        await small.until(lambda: len(gate.held) == 8)
        await run.steer("In French.")
        gate.opened.set()
        result = await run
    assert ("no agent was left" in Journal().list()[0].reason, spreads(run.id)) == (True, 1)
    assert result.details.get("unheard") == ["In French."]
