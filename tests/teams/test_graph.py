import asyncio

import pytest

from moot import Agent, Graph, InputError, MootError, Node, tool
from moot.testing import Fault, ScriptedModel, call


def broken(text):
    raise OSError("down")


async def test_a_node_starts_when_its_own_inputs_are_ready(echo):
    reached = asyncio.Event()

    async def slow(text):
        await reached.wait()
        return "slow"

    async def second(text):
        reached.set()
        return f"2{text}"

    nodes = {"A": slow, "B": echo("b"), "C": Node(second, needs=["B"]), "D": Node(echo("d"), needs=["A", "C"])}
    result = await Graph(nodes).run("x")
    assert (result.text, result.steps["C"].output) == ("d(A: slow\n\nC: 2b(x))", "2b(x)")


async def test_a_node_gets_the_fields_that_it_selects_or_its_own_template(echo):
    def report(size: int, topic: str):
        return f"{size} {topic}"

    nodes = {
        "市场": lambda text: {"size": 12, "notes": ["{task}"]},
        "picked": Node(report, select={"size": "市场.size", "topic": "task"}),
        "written": Node(echo("w"), template='{task}: {市场.notes.0} {{x}} {"json": 1}', task="Write."),
    }
    assert (await Graph(nodes).run("EV")).output == ["12 EV", 'w(Write.\n\nuser: EV: {task} {x} {"json": 1})']
    with pytest.raises(MootError, match="no field 'sise'"):
        await Graph(nodes | {"picked": Node(report, select=["市场.sise"])}).run("EV")


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ({"a": Node(str, ["c"]), "b": Node(str, ["a"]), "c": Node(str, ["b"])}, "cycle: a -> b -> c -> a"),
        ({"a": Node(str, ["a"])}, "cycle: a -> a"),
        ({"draft": str, "b": Node(str, ["drat"])}, "did you mean 'draft'"),
        ({"draft": str, "b": Node(str, template="{drat.title}")}, "did you mean 'draft'"),
        ({"a": str, "b": str, "c": Node(str, select=["a.n", "b.n"])}, "two fields with the same name"),
        ({}, "at least one node"),
    ],
)
def test_a_wrong_graph_is_refused_when_built(nodes, cause):
    with pytest.raises(InputError, match=cause):
        Graph(nodes)


async def test_a_node_is_retried_without_repeating_its_side_effects_and_then_falls_back(echo):
    sent = []
    mail = tool(lambda to: sent.append(to), name="mail")
    model = ScriptedModel(lambda request: call("mail", to="a") if request.last.role == "user" else Fault(400))
    run = Graph(
        {"n": Node(Agent("a", model=model, tools=[mail]), retries=2, backoff=0.01, fallback=echo("spare"))}
    ).run("x")
    delays = [event.data["delay"] async for event in run if event.kind == "retry"]
    result = await run
    assert (result.text, sent, len(model.requests)) == ("spare(x)", ["a"], 6)
    assert delays[0] < delays[1] < 0.03
    assert result.steps["n"].reason.startswith("fell back to spare")


async def test_a_time_out_stops_the_run_and_a_resume_gives_the_node_another_try(echo):
    slow = echo("slow", latency=60)
    graph = Graph({"first": echo("a"), "n": Node(slow, ["first"], timeout=0.05)})
    stopped = await graph.run("x")
    assert (stopped.status, "timed out" in stopped.reason) == ("stopped", True)
    slow.model.latency = 0
    assert (await graph.resume(stopped.run_id)).text == "slow(a(x))"


async def test_a_side_effect_that_timed_out_is_not_retried_unasked():
    async def charge(text):
        await asyncio.sleep(60)

    result = await Graph({"n": Node(charge, timeout=0.05, retries=1, backoff=0)}).run("x")
    assert (result.status, result.questions[0].kind) == ("waiting", "happened")


async def test_a_failure_ends_the_run_or_skips_its_dependants(echo):
    nodes = {"bad": broken, "after": Node(echo("a"), ["bad", "good"]), "later": Node(str, ["after"]), "good": echo("g")}
    nodes["free"] = Node(echo("f"), ["good"])
    with pytest.raises(MootError, match="Graph > bad > broken: OSError: down"):
        await Graph(nodes).run("x")
    result = await Graph(nodes, on_error="skip").run("x")
    assert (result.text, result.reason) == ("f(g(x))", "bad did not finish: OSError: down")
    assert [result.steps[name].status for name in nodes] == ["failed", "skipped", "skipped", "done", "done"]
    assert "down" in str(result.steps["bad"].error)
    assert (await Graph(nodes, on_error="skip", result="later").run("x")).status == "stopped"


async def test_a_condition_skips_a_branch_but_not_the_join(echo):
    nodes = {
        "n": lambda text: 3,
        "small": Node(echo("s"), ["n"], when=lambda n: n < 5),
        "large": Node(echo("l"), ["n"], when=lambda n: n >= 5),
        "larger": Node(echo("m"), ["large"]),
        "join": Node(echo("j"), ["small", "larger"]),
    }
    result = await Graph(nodes).run("x")
    assert (result.text, result.steps["larger"].status) == ("j(s(3))", "skipped")


async def test_no_more_nodes_run_at_once_than_the_cap():
    running = []

    @tool(idempotent=True)
    async def busy(text):
        running.append(text)
        await asyncio.sleep(0.005)
        count = len(running)
        running.pop()
        return count

    assert max((await Graph({str(n): busy for n in range(20)}, max_parallel=3).run("x")).output) == 3


async def test_a_long_chain_needs_no_deep_stack():
    @tool(idempotent=True)
    async def add(n):
        return n + 1

    graph = Graph({str(n): Node(add, [str(n - 1)] if n else []) for n in range(2000)})
    assert (await graph.run(0)).output == 2000
