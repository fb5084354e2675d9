"""Sessions, streaming, steering, answers and forks, with the workers in other processes."""

import asyncio
import json
import signal
from pathlib import Path

import pytest

from moot import Approve, InputError, Journal, Stopped
from moot.testing import Fault, call

pytestmark = pytest.mark.slow


def obey(request):
    """Makes the call that a message such as `pay {"amount": 1}` asks for, and else repeats what it heard last."""
    name, _, arguments = request.last.text.rpartition("\n")[2].partition(" {")
    if request.last.role == "user" and arguments:
        return call(name, **json.loads("{" + arguments))
    return f"heard {request.last.text}"


def sent(cluster):
    """The texts in the latest request, after the instructions."""
    messages = cluster.service.requests[-1]["messages"]
    return [each["content"] for each in messages if each["role"] != "system" and each["content"]]


@pytest.fixture
def clerk(cluster):
    cluster.reply = obey
    return cluster.team("clerk")


@pytest.mark.parametrize("pool", [None, "any"])
async def test_a_turn_on_another_worker_has_the_tool_results_and_the_state_of_the_last(cluster, clerk, pool):
    [first] = cluster.workers("clerk", "first")
    await clerk.run('where {"text": ""}', session="s", pool=pool)
    await clerk.run("tally {}", session="s", pool=pool)
    first.kill()
    cluster.workers("clerk", "second")
    assert (await clerk.run("tally {}", session="s", pool=pool)).text == "heard 2"
    assert sent(cluster)[:3] == ['where {"text": ""}', "first", "heard first"]


async def test_messages_sent_at_once_are_all_kept_in_order(cluster, clerk):
    cluster.workers("clerk", "a", "b")
    results = await asyncio.gather(*(clerk.run(text, session="s") for text in "12345"))
    assert [result.text for result in results] == [f"heard {text}" for text in "12345"]
    assert sent(cluster) == [each for text in "12345" for each in (text, f"heard {text}")][:-1]


async def test_a_later_turn_does_not_take_the_only_place_from_the_turn_that_it_waits_for(cluster, clerk):
    [doomed] = cluster.workers("clerk", "doomed", options=["--max-runs", "1"])
    first = clerk.run('hold {"text": ""}', session="s")
    await cluster.until(lambda: cluster.lines("held"))
    cluster.workers("clerk", "heir", options=["--max-runs", "1"])
    await clerk.run("next", session="s", id="second").detach()
    assert (await asyncio.wait_for(clerk.run("unrelated"), 30)).text == "heard unrelated"
    doomed.kill()
    Path("open").touch()
    assert ((await first).text, (await clerk.run("next", session="s", id="second")).text) == (
        "heard heir",
        "heard next",
    )


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
async def test_a_turn_whose_worker_is_lost_goes_on_elsewhere_and_the_next_follows_it(cluster, clerk, how):
    [doomed] = cluster.workers("clerk", "doomed", options=["--drain-seconds", "0"])
    await clerk.run("before", session="s")
    runs = [clerk.run(text, session="s") for text in ('hold {"text": ""}', "after")]
    await cluster.until(lambda: cluster.lines("held"))
    doomed.send_signal(how)
    await asyncio.to_thread(doomed.wait)
    Path("open").touch()
    cluster.workers("clerk", "heir")
    await asyncio.gather(*runs)
    assert sent(cluster) == ["before", "heard before", 'hold {"text": ""}', "heir", "heard heir", "after"]
    assert cluster.service.calls == 4


async def test_a_session_goes_on_after_a_turn_that_was_cancelled_before_any_worker_had_it(cluster, clerk):
    cluster.workers("clerk", "w")
    first, second, third = (clerk.run(text, session="s") for text in ('hold {"text": ""}', "never mind", "last"))
    await cluster.until(lambda: cluster.lines("held") and len(Journal().turns("s")) == 3)
    second.cancel()
    assert (await second).status == "stopped"
    Path("open").touch()
    await asyncio.gather(first, third)
    assert sent(cluster) == ['hold {"text": ""}', "w", "heard w", "last"]


async def test_a_user_talks_on_while_an_approval_waits_and_the_agent_learns_what_came_of_it(cluster, clerk):
    cluster.workers("clerk", "a", "b")
    waiting = await clerk.run('pay {"amount": 100}', session="s")
    assert (await clerk.run("Any news?", session="s")).status == "done"
    await clerk.resume(waiting.run_id, answers={waiting.questions[0].id: Approve(amount=60)})
    await clerk.run("And now?", session="s")
    assert "paid 60" in "\n".join(sent(cluster))


@pytest.mark.parametrize("pool", [None, "any"])
async def test_the_answer_streams_in_pieces_in_a_later_turn(cluster, pool):
    cluster.workers("talk", "w")
    await cluster.team("talk").run("hello", session="s")
    cluster.reply, cluster.service.token_latency = lambda request: "好" * 40, 0.03
    pieces = [piece async for piece in cluster.team("talk").run("again", session="s", pool=pool).stream_text()]
    assert ("".join(pieces), len(pieces) > 1) == ("好" * 40, True)


async def test_only_the_last_members_text_is_streamed(cluster):
    cluster.workers("job", "w")
    cluster.service.token_latency = 0.05
    assert "".join([piece async for piece in cluster.team("job").run("x").stream_text()]) == "x... sent."


@pytest.mark.parametrize("again", ["so far, so good", "something else"])
async def test_a_stream_whose_worker_is_killed_is_never_doubled_or_spliced(cluster, again):
    [doomed] = cluster.workers("talk", "doomed")
    replies = iter([Fault("silent", after="so far,"), again])
    cluster.reply, run = lambda request: next(replies), cluster.team("talk").run("x")
    stream = run.stream_text()
    text = await anext(stream)
    doomed.kill()
    cluster.workers("talk", "heir")
    if again.startswith("so far"):
        assert text + "".join([piece async for piece in stream]) == again
    else:
        with pytest.raises(Stopped, match="withdrawn"):
            await anext(stream)
    assert (await run).text == again


@pytest.mark.parametrize("how", ["handle", "session"])
async def test_a_steering_message_reaches_the_worker_and_outlives_it(cluster, clerk, how):
    [doomed] = cluster.workers("clerk", "doomed")
    run = clerk.run('hold {"text": ""}', session="s")
    await cluster.until(lambda: cluster.lines("held"))
    await (run.steer("In French.") if how == "handle" else Journal().steer("In French.", session="s"))
    doomed.kill()
    Path("open").touch()
    cluster.workers("clerk", "heir")
    await run
    assert "\n".join(sent(cluster)).count("In French.") == 1


def test_steering_a_run_that_has_not_started_is_heard_once_and_redacted(cluster):
    cluster.workers("private", "w")
    run = cluster.team("private").run("hello")
    run.steer("Use 6222020200112233.")
    run.wait()
    assert "\n".join(sent(cluster)).count("Use [redacted].") == 1
    assert [event.text for event in Journal().read(run.id).events() if event.kind == "steered"] == ["Use [redacted]."]


async def test_steering_a_run_that_waits_for_a_worker_is_heard_by_its_first_call(cluster, clerk, postgres):
    await clerk.run("hello", id="r").detach()
    steering = asyncio.create_task(Journal().steer("In French.", id="r"))
    await cluster.until(lambda: postgres.sql("SELECT count(*) FROM moot.inbox") != "0")
    cluster.workers("clerk", "w")
    await steering
    await clerk.run("hello", id="r")
    assert (cluster.service.calls, "\n".join(sent(cluster)).count("In French.")) == (1, 1)
    await cluster.until(lambda: postgres.sql("SELECT count(*) FROM moot.inbox") == "0")


async def test_a_run_that_has_ended_cannot_be_steered(cluster, clerk):
    cluster.workers("clerk", "w")
    result = await clerk.run("hello")
    with pytest.raises(InputError, match="not running"):
        await Journal().steer("Too late.", id=result.run_id)


async def test_an_answer_reaches_a_run_that_is_still_at_work(cluster, clerk):
    cluster.workers("desk", "w")
    desk = cluster.team("desk")
    run = desk.run('pay {"amount": 100}')
    asked = await anext(event async for event in run if event.kind == "question")
    answered = desk.resume(run.id, answers={asked.data["id"]: Approve(amount=60)})
    await cluster.until(lambda: cluster.lines("paid"))
    Path("open").touch()
    assert [result.status for result in await asyncio.gather(run, answered)] == ["done", "done"]
    assert (cluster.lines("paid"), cluster.lines("held")) == (["60"], ["w"])


@pytest.mark.parametrize("pool", [None, "any"])
async def test_an_approval_in_place_changes_the_arguments_and_the_model_is_told(cluster, clerk, pool):
    cluster.workers("clerk", "w")
    result = await clerk.run('pay {"amount": 100}', ask=lambda question: Approve(amount=60), pool=pool)
    assert (cluster.lines("paid"), "changed" in result.text) == (["60"], True)


async def test_changed_arguments_that_do_not_fit_are_refused_and_the_run_still_waits(cluster, clerk):
    cluster.workers("clerk", "w")
    waiting = await clerk.run('pay {"amount": 100}')
    with pytest.raises(InputError, match="amount"):
        await clerk.resume(waiting.run_id, answers={waiting.questions[0].id: Approve(amount="plenty")})
    assert (await clerk.resume(waiting.run_id, answers={waiting.questions[0].id: True})).text == "heard paid 100"


@pytest.mark.parametrize("pool", [None, "any"])
async def test_an_external_tool_is_executed_by_the_caller(cluster, clerk, pool):
    cluster.workers("clerk", "w")
    waiting = await clerk.run('locate {"thing": "keys"}', pool=pool)
    [asked] = waiting.questions
    assert (asked.kind, asked.tool, asked.arguments) == ("call", "locate", {"thing": "keys"})
    assert (await clerk.resume(waiting.run_id, answers={asked.id: "in the hall"})).text == "heard in the hall"


@pytest.mark.parametrize(("given", "answer"), [({"output": "elsewhere"}, "heard elsewhere"), ({}, "heard second")])
async def test_a_fork_of_a_turn_keeps_all_before_the_step_and_goes_on_on_a_worker(cluster, clerk, given, answer):
    [first] = cluster.workers("clerk", "first")
    await clerk.run("before", session="s")
    run = clerk.run('where {"text": ""}', session="s")
    [step] = [event.step async for event in run if event.kind == "tool"]
    first.kill()
    cluster.workers("clerk", "second")
    result = await clerk.fork(run.id, at=step, **given, ask=lambda question: True)
    assert (result.text, sent(cluster)[0], cluster.service.calls) == (answer, "before", 4)


async def test_a_fork_asks_before_it_repeats_a_side_effect(cluster, clerk):
    cluster.workers("clerk", "w")
    run = clerk.run('send {"text": "x"}')
    [step, _] = [event.step async for event in run if event.kind == "call"]
    forked = await clerk.fork(run.id, at=step)
    assert ([asked.tool for asked in forked.questions], cluster.lines("sent")) == (["send"], ["x"])
