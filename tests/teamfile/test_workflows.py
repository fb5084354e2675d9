import re

import pytest

from moot import InputError
from moot.testing import ScriptedModel

AGENTS = """\
agents:
  a: First.
  b: Second.
  c: Third.
  sorter: {output: {kind: [bug, idea], good: boolean}}
people: {boss: Agreed?}
"""
RULES = """\
def kind(text: str):
    return "bug" if "crash" in text else "idea"

def onward(text: str):
    return "end" if text.startswith("b") else "b"

def never(text: str):
    return False

def broken(text: str):
    raise ValueError("no")
"""


def echo(request):
    """Says who it is and what it got, so that an output shows the way that it came."""
    name = re.search(r"Your name is (\w+)", request.setup.instructions)[1]
    if name == "sorter":
        return {"kind": "bug", "good": True}
    return f"{name}({request.last.text})"


@pytest.mark.parametrize(
    ("text", "output"),
    [
        ("{graph: {x: a, y: {member: b, needs: [x]}}}", "b(a(go))"),
        ("{graph: {x: {agent: a}, y: {agent: b, needs: x}}}", "b(a(go))"),
        ("{graph: {a: , b: {needs: [a]}}}", "b(a(go))"),
        ("{graph: {a: {}, b: [a]}}", "b(a(go))"),
        ("{graph: {a: [], x: {pipeline: [b, c], needs: a}}}", "c(b(a(go)))"),
        ("{graph: {a: , x: {team: {pipeline: [b, c]}, needs: a}}}", "c(b(a(go)))"),
        ("{graph: {a: , x: {agent: new, instructions: Fourth., needs: a}}}", "new(a(go))"),
        ("{graph: {a: , x: {function: tools.py:shout, idempotent: true, needs: a}}}", "A(GO)"),
        ("{graph: {a: , x: {person: boss, needs: a}}}", "agreed"),
        ("{graph: {review: a, map: {agent: b, needs: review}}}", "b(a(go))"),
        ("{graph: {nodes: {a: , b: [a]}, result: a, max_parallel: 1}}", "a(go)"),
        ("{graph: {nodes: {result: a}}}", "a(go)"),
        ("{graph: {a: , x: rules.py:broken}, on_error: skip}", "a(go)"),
        ("{graph: {x: {member: rules.py:broken, retries: 1, backoff: 0, timeout: 30, fallback: a}}}", "a(go)"),
        ("{graph: {a: , b: {when: rules.py:never}}}", "a(go)"),
        ("{graph: {sorter: , a: {template: '{task}: {sorter.kind}'}}}", "a(go: bug)"),
        ("{graph: {sorter: , a: {select: sorter.kind}}}", 'a({"kind":"bug"})'),
        ("{graph: {sorter: , a: {select: {k: sorter.kind}}}}", 'a({"k":"bug"})'),
        ("{state_machine: {a: {next: b}, b: }, show_task: no}", "b(a(go))"),
        ("{state_machine: {states: {b: {next: end}, x: {agent: a, next: b}}, start: x, result: x}}", "a(go)"),
        ("{state_machine: {start: {agent: a, next: b}, b: }, show_task: no}", "b(a(go))"),
        ("{state_machine: {a: {next: rules.py:onward}, b: {next: rules.py:onward}}, show_task: no}", "b(a(go))"),
        ("{state_machine: {sorter: {by: good, next: {true: a, false: b}}, a: {needs: b}, b: }}", "a(go)"),
        ("{state_machine: {sorter: {by: good, next: {True: a, False: b}}, a: {needs: b}, b: }}", "a(go)"),
        ("{state_machine: {a: {by: rules.py:kind, next: {bug: end, idea: b}}, b: }, show_task: no}", "b(a(go))"),
        ("{state_machine: {x: {graph: {a: , b: [a]}, next: c}, c: }, show_task: no}", "c(b(a(go)))"),
        ("{router: {bug: a, idea: b}, by: rules.py:kind}", "b(go)"),
        ("{router: {routes: {bug: a, idea: {pipeline: [b, c]}}, by: rules.py:kind}}", "c(b(go))"),
        ("{router: [a, b], by: missing, default: b}", "b(go)"),
        ("{pipeline: [sorter, {router: {bug: {agent: a}, b: }, by: kind}]}", 'a({"kind":"bug","good":true})'),
        ("{loop: a, max_rounds: 2, show_task: no}", "a(a(go))"),
        ("{loop: {agent: a, max_rounds: 2, show_task: no, name: twice}}", "a(a(go))"),
        ("{loop: {pipeline: [a, b], max_rounds: 1}}", "b(a(go))"),
        ("{loop: {loop: a, max_rounds: 2, show_task: no}, max_rounds: 1}", "a(a(go))"),
        ("{loop: sorter, until: {flagged: good}}", '{"kind":"bug","good":true}'),
        ("{loop: sorter, until: {flagged: kind, value: bug, by: sorter}}", '{"kind":"bug","good":true}'),
        ("{map: a, max_parallel: 2}", '["a(go)"]'),
        ("{map: {graph: {a: , b: [a]}, gate: never}, on_error: keep}", '["b(a(go))"]'),
        ("{vote: {member: {router: [a, b], by: missing, default: a}, samples: 3}}", "a(go)"),
    ],
)
async def test_a_workflow_runs_as_it_is_written(team, text, output):
    result = await team(text).run("go", model=ScriptedModel(echo), ask=lambda question: "agreed")
    assert result.text == output


POINTS = {"value": []}
PLAN = {"deliverable": "d", "abilities": [], "tasks": [{"id": "t", "worker": "b", "task": "Do.", "check": "Done."}]}
YES, NO = {"approved": True}, {"approved": False, "notes": "More."}


@pytest.mark.parametrize(
    ("text", "script", "output"),
    [
        ("{vote: a, samples: 3}", ["x", "x"], "x"),
        ("{vote: {agent: a, samples: 1}}", ["x"], "x"),
        ("{vote: [a, b, c], key: rules.py:kind}", ["x", "x"], "x"),
        ("{vote: sorter, samples: 1, key: kind}", [{"kind": "bug", "good": True}], '{"kind":"bug","good":true}'),
        ("{review: [a, b]}", ["x", NO, "y", YES], "y"),
        ("{review: {author: {pipeline: [a]}, reviewer: b, max_rounds: 1}}", ["x", YES], "x"),
        ("{review: a, reviewer: b}", ["x", YES], "x"),
        ("{planner: a, workers: [b]}", [PLAN, "x"], "x"),
        ("{planner: [a, [b, c]], max_replans: 0}", [PLAN, "x"], "x"),
        ("{planner: {agent: a, workers: [b, {vote: c}], checker: c}}", [PLAN, "x", YES], "x"),
        ("{planner: {planner: a, workers: b}}", [PLAN, "x"], "x"),
        ("{reconcile: [a, b], arbiter: c}", ["x", "x", POINTS], "a: x\n\nb: x"),
        ("{pipeline: [{parallel: [a, b]}, {reconcile: }]}", ["x", "x", POINTS], "a: x\n\nb: x"),
        ("{graph: {a: , b: , x: {reconcile: , arbiter: c, needs: [a, b]}}}", ["x", "x", POINTS], "a: x\n\nb: x"),
        ("{router: [a, {loop: b, max_rounds: 1, name: other}]}", [{"value": "other"}, "x"], "x"),
        ("{state_machine: {a: [a, end]}}", ["x", {"value": "a"}, "y", {"value": "end"}], "y"),
        ("{loop: a, until: {judged: b, last: 1}}", ["x", {"value": False}, "y", {"value": True}], "y"),
        ("{loop: {agent: a, until: {any: [{flagged: ok}, {judged: {agent: b}}]}}}", ["x", {"value": True}], "x"),
        ("{group_chat: [a, b], result: a, until: {judged: c, by: b}}", ["x", "y", {"value": True}], "x"),
    ],
)
async def test_a_model_steers_a_workflow_from_a_file(team, text, script, output):
    result = await team(text).run("go", model=ScriptedModel(*script))
    assert (result.text, result.usage.calls) == (output, len(script))


def test_an_option_that_both_take_is_the_inner_teams(team):
    machine = team("{state_machine: {x: {router: [a, b], by: kind, next: [x, end]}}}")
    assert (machine.doers["x"].member.switch.by, machine.states["x"].by) == ("kind", None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{graph: {x: {agent: sortr}}}", "did you mean 'sorter'"),
        ("{pipeline: [{agent: sortr}]}", "did you mean 'sorter'"),
        ("{graph: {a: , sortr: {needs: a}}}", "did you mean 'sorter'"),
        ("{graph: {a: , b: {need: a}}}", "did you mean 'needs'"),
        ("{graph: {a: , x: {pipeline: [b], need: a}}}", "did you mean 'needs'"),
        ("{graph: {a: , x: {member: b, agent: c}}}", "unknown option"),
        ("{graph: {a: [b], b: [a]}}", "cycle"),
        ("{graph: {a: , result: a}}", "under a key `nodes:`"),
        ("{state_machine: {start: a, a: }}", "under a key `states:`"),
        ("{router: {bug: a, default: b}}", "under a key `routes:`"),
        ("{state_machine: {a: {next: nowhere}}}", "unknown state 'nowhere'"),
        ("{pipeline: [{agent: a, instructions: Other.}]}", "defined elsewhere"),
        ("{agent: new, tools: [growth]}", "write tools.py:growth"),
        ("{agent: new, tools: [absent]}", "tools.py:name"),
        ("{graph: {shout: }}", "write tools.py:shout"),
    ],
)
def test_a_slip_in_a_workflow_is_named(team, text, cause):
    with pytest.raises(InputError, match=rf"(?s)team\.yaml:7: .*{re.escape(cause)}"):
        team(text)


@pytest.mark.parametrize("body", ["graph: {{x: t{0}, y: t{0}}}", "state_machine: {{x: t{0}, y: t{0}}}"])
def test_the_limit_on_members_counts_those_inside_nodes_and_states(read, body):
    teams = "".join(f"  t{n + 1}: {{{body.format(n)}}}\n" for n in range(20))
    with pytest.raises(InputError, match="100,000 members"):
        read(f"teams:\n  t0: tools.py:shout\n{teams}team: t0")
