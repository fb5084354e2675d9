"""The handle, functions as members, and what passes between members."""

import asyncio
import gc
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel

import moot
from moot import Agent, Context, InputError, Journal, Message, MootError, Parallel, Pipeline, race, team, tool
from moot.testing import MockService, ScriptedModel, call

pytestmark = pytest.mark.usefixtures("either_store")


def echo(name, **options):
    return Agent(name, model=ScriptedModel(lambda request: f"{name}({request.last.text})", **options))


class Figure(BaseModel):
    value: int


def test_a_run_is_waited_for_or_given_to_asyncio():
    assert echo("a").run("x").wait().text == "a(x)"
    assert asyncio.run(echo("a").run("x")).text == "a(x)"
    assert [run.status for run in moot.Journal().list()] == ["done", "done"]


def test_a_run_with_no_journal_writes_nothing_and_resumes_in_its_process():
    waiting = Pipeline([echo("a"), moot.Human()]).run("x", journal=False).wait()
    answers = {waiting.questions[0].id: "fine"}
    assert Pipeline([echo("a"), moot.Human()]).resume(waiting.run_id, answers=answers).wait().text == "fine"
    assert list(Path().iterdir()) == []


async def test_wait_works_under_a_running_loop_as_in_a_notebook():
    with MockService("hello") as service:
        assert Agent("a", model=service.model()).run("x").wait().text == "hello"
        await asyncio.sleep(0.01)
    assert service.calls == 1


def test_a_script_exits_cleanly_and_loads_nothing_heavy(either_store):
    code = (
        "import sys, moot; moot.Agent('a').run('x', model=moot.Model('m', base_url=sys.argv[1]), id='r').wait();"
        "print({'pydantic', 'click', 'genai_prices', 'ruamel'} & sys.modules.keys())"
    )
    with MockService("hello") as service:
        ended = subprocess.run([sys.executable, "-W", "error", "-c", code, service.url], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("set()\n", "")
    left = sorted(path.name for path in Path().rglob("*") if path.is_file())
    assert left == ([".gitignore", "create", "runs.db"] if either_store == "sqlite" else [])


async def test_one_member_serves_many_runs_at_once():
    flow = Pipeline([echo("a", latency=0.01), echo("b")])
    results = await asyncio.gather(*(flow.run(str(n), journal=Journal()) for n in range(200)))
    assert [result.text for result in results] == [f"b(a({n}))" for n in range(200)]
    assert len(Journal().list(status="done")) == 200


async def test_nested_members_share_one_stream_and_one_ledger():
    writer, legal, style, editor = map(echo, ["writer", "legal", "style", "editor"])

    @team
    async def check(topic: str) -> str:
        draft = await writer.run(topic)
        notes = await asyncio.gather(legal.run(draft.text), style.run(draft.text))
        return (await editor.run([draft, *notes])).text

    run = Pipeline([check], name="outer").run("t")
    await asyncio.sleep(0)
    paths = {event.path async for event in run if event.kind == "text"}
    result = await run
    assert paths == {("outer", "check", name) for name in ("writer", "legal", "style", "editor")}
    assert result.text == "editor(writer: writer(t)\n\nlegal: legal(writer(t))\n\nstyle: style(writer(t)))"
    assert (result.usage.calls, result.steps["legal"].usage.calls) == (4, 1)
    assert [message.sender for message in result.messages] == ["user", "writer", "legal", "style", "editor", "check"]


async def test_a_child_can_be_streamed_by_itself():
    @team
    async def outer(task):
        other = echo("other").run(task)
        heard = [event.text async for event in echo("mine").run(task) if event.kind == "text"]
        await other
        return "".join(heard)

    assert (await outer.run("x")).text == "mine(x)"


async def test_a_functions_annotation_says_what_it_wants():
    def typed(figure: Figure) -> Message:
        return Message(Figure(value=figure.value + 1), metadata={"checked": True})

    def whole(message: Message):
        return {"sender": message.sender, "value": message.content.value, **message.metadata}

    def fields(value: int, checked: bool):
        return [value, checked]

    async def text(said: str):
        return f"<{said}>"

    source = Agent("a", model=ScriptedModel('It is {"value": 1}'))
    result = await Pipeline([source, typed, whole, fields, text]).run("x")
    assert result.steps["whole"].output == {"sender": "typed", "value": 2, "checked": True}
    assert result.text == "<[2,true]>"
    with pytest.raises(MootError, match="of typed takes Figure, but a gave something else"):
        await Pipeline([echo("a"), typed]).run("x")


async def test_parallel_outputs_arrive_labelled_and_in_order():
    def by_name(fast: str, slow: str):
        return fast + slow

    def as_dict(outputs: dict[str, str]):
        return outputs

    branches = [echo("slow", latency=0.02), echo("fast")]
    plain = await Parallel(branches).run("x")
    assert (plain.output, plain.text) == (["slow(x)", "fast(x)"], "slow: slow(x)\n\nfast: fast(x)")
    assert (await Parallel(branches, merge=by_name).run("x")).text == "fast(x)slow(x)"
    assert (await Parallel(branches, merge=as_dict).run("x")).output == {"slow": "slow(x)", "fast": "fast(x)"}
    assert (await Pipeline([Parallel(branches), echo("z")]).run("x")).text == f"z({plain.text})"


async def test_a_pipeline_can_show_later_members_the_task():
    result = await Pipeline([echo("a"), echo("b"), str.upper], show_task=True).run("x")
    assert result.text == "B(X\n\nA: A(X))"


async def test_a_decorated_method_is_bound_and_still_callable():
    class Shop:
        stock = 3

        @tool(idempotent=True)
        def count(self, item: str):
            return f"{self.stock} {item}"

    assert Shop().count("pens") == (await Shop().count.run("pens")).text == "3 pens"


@pytest.mark.parametrize("function", [lambda text: echo("a").run(text), lambda text: echo("a").run(text).wait()])
async def test_a_plain_function_that_runs_a_member_is_told_to_be_a_team(function):
    with pytest.raises(MootError, match=r"plain function.*@team"):
        await Pipeline([function]).run("x")


async def test_a_missing_model_or_key_is_reported_before_any_call(monkeypatch):
    monkeypatch.delenv("DASHSCOPE_API_KEY", raising=False)
    first = echo("a")
    for second, cause in [
        (Agent("b"), "MOOT_MODEL.*local"),
        (Agent("b", model="dashscope:qwen3.7-plus"), "DASHSCOPE_API"),
    ]:
        with pytest.raises(InputError, match=cause):
            await Pipeline([first, second]).run("x")
    assert first.model.requests == []


async def test_a_failure_cancels_its_siblings_and_names_its_path():
    cancelled = asyncio.Event()

    async def slow(text):
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    def broken(text):
        raise OSError("disk on fire")

    with pytest.raises(MootError, match=r"^Pipeline > Parallel > broken: OSError: disk on fire \(run ") as caught:
        await Pipeline([Parallel([slow, broken])]).run("x")
    assert cancelled.is_set()
    assert isinstance(caught.value.__cause__, OSError)


async def test_a_child_that_nobody_awaits_is_finished_and_its_failure_is_not_lost():
    done = []

    @team
    async def forgetful(task):
        tool(lambda text: done.append(1 / len(text))).run(task)
        return "bye"

    assert ((await forgetful.run("x")).text, done) == ("bye", [1])
    with pytest.raises(MootError, match="ZeroDivisionError"):
        await forgetful.run("")


async def test_cancelling_reaches_every_descendant_and_keeps_the_streamed_text():
    class Slow:
        async def complete(self, request):
            request.on_text("So far")
            await asyncio.sleep(60)

    @team
    async def stubborn(task):
        try:
            await Parallel([Agent("a"), Agent("b")]).run(task)
        except BaseException:
            await Agent("c").run("carry on regardless")

    before = asyncio.all_tasks()
    run = Pipeline([stubborn]).run("x", model=Slow(), id="r")
    async for event in run:
        if event.kind == "text" and event.path[-1] == "b":
            run.cancel()
    result = await run
    assert (result.status, result.reason, result.partial, result.usage.calls) == ("stopped", "cancelled", "So far", 2)
    assert asyncio.all_tasks() == before
    assert Journal().read("r").root.output[0].text == "So far"


async def test_cancelling_the_awaiting_task_stops_the_run_and_propagates():
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(echo("a", latency=60).run("x", id="r"), 0.05)
    assert Journal().read("r").status == "stopped"
    assert (await echo("a").run("x", id="r")).text == "a(x)"


async def test_a_run_cancelled_before_it_starts_calls_nothing():
    run = echo("a").run("x")
    run.cancel()
    assert ((await run).status, (await run).usage.calls) == ("stopped", 0)


async def test_a_race_is_won_by_the_first_that_is_done():
    broken = Agent("broken", model=ScriptedModel(ValueError("no")))

    @team
    async def first(task):
        return await race(echo("slow", latency=60).run(task), broken.run(task), echo("fast", latency=0.01).run(task))

    result = await first.run("x")
    assert result.text == (await first.replay(result.run_id)).text == "fast(x)"


async def test_a_team_function_can_write_its_own_agent():
    @team
    async def mine(task: str, ctx: Context):
        ctx.emit("mood", "fine", level=1)
        return (await ctx.complete(task, "Be brief.")).text

    def in_a_thread(text: str, ctx: Context):
        return ctx.complete(text).text

    model = ScriptedModel("one", call("in_a_thread", text="t"), "two", "three")
    run = Pipeline([mine, Agent("a", tools=[in_a_thread])]).run("x", model=model)
    assert [(event.text, event.data) async for event in run if event.kind == "mood"] == [("fine", {"level": 1})]
    assert ((await run).usage.calls, model.requests[3].last.text) == (4, "two")


def test_wrong_usage_is_named():
    with pytest.raises(InputError, match="did you mean 'budget'"):
        echo("a").run("x", buget=1)
    with pytest.raises(InputError, match="async def"):
        team(lambda task: task)
    with pytest.raises(InputError, match="metadata takes"):
        Message("x", metadata={"big": "x" * 20_000})
    with pytest.raises(InputError, match="cannot be recorded"):
        echo("a").run(object()).wait()


def test_every_public_name_loads():
    assert [name for name in moot.__all__ if getattr(moot, name).__name__ != name] == ["SyncContext"]


async def test_the_garbage_collector_is_left_alone():
    assert (await tool(lambda _: gc.get_threshold(), name="pace").run("x")).output == [*gc.get_threshold()]


async def test_several_tasks_can_wait_for_one_run():
    run = Agent("a", model=ScriptedModel("done", latency=0.1)).run("x")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(asyncio.shield(run), 0.01)
    results = await asyncio.gather(asyncio.create_task(run), asyncio.shield(run))
    assert [each.text for each in results] == ["done"] * 2
