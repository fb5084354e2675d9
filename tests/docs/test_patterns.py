"""The table of costs in docs/guides/patterns.md, measured."""

import asyncio
import json

import pytest
from docs.pages import rows

from moot import (
    Agent,
    Blackboard,
    Graph,
    GroupChat,
    Leader,
    Loop,
    Map,
    Network,
    Node,
    Parallel,
    Pipeline,
    Planner,
    Reconcile,
    Review,
    Router,
    State,
    StateMachine,
    Vote,
)
from moot.testing import ScriptedModel, call

TASK = "task" * 100
#: A reply in prose, of 200 tokens. It has its call's number in it, since a team that repeats itself is stopped.
PROSE = "{:04}" + "word" * 199
a, b, c, lead = (Agent(name, "Do your part.") for name in ("a", "b", "c", "lead"))


def prose(count):
    return [PROSE.format(number) for number in range(count)]


def planned(worker, *needs):
    return {"id": worker, "worker": worker, "task": "Do your part.", "check": "It is done.", "needs": needs}


ONE, TWO = prose(2)
PLAN = {"deliverable": "A report", "abilities": [], "tasks": [planned("a"), planned("b"), planned("c", "a", "b")]}
POINT = {"topic": "Size", "claims": [{"member": "a", "quote": "0000"}, {"member": "b", "quote": "0001"}]}
CASES = {
    "Agent": (a, prose(1)),
    "Pipeline": (Pipeline([a, b, c]), prose(3)),
    "Parallel": (Parallel([a, b, c]), prose(3)),
    "Map": (Map(a), prose(3)),
    "Router": (Router([a, b, c]), [{"value": "b"}, ONE]),
    "Graph": (Graph({"a": a, "b": b, "c": Node(c, needs=["a", "b"])}), prose(3)),
    "StateMachine": (StateMachine({"a": State(a, next="b"), "b": State(b, next="c"), "c": State(c)}), prose(3)),
    "Loop": (Loop(a), prose(3)),
    "Review": (Review(a, b), [ONE, {"notes": "note" * 50, "approved": False}, TWO, {"approved": True}]),
    "Vote": (Vote(a, samples=5), [ONE] * 5),
    "Reconcile": (Reconcile([a, b]), [ONE, TWO, {"value": [POINT]}, {"reason": "Newer.", "action": "keep", "keep": 1}]),
    "Planner": (Planner(lead, [a, b, c]), [PLAN, *prose(3)]),
    "Leader": (
        Leader(lead, [a, b, c]),
        [[call("delegate", to=to, task="Do your part.", attach=["task"]) for to in "abc"], *prose(3), "{{r1}}"],
    ),
    "GroupChat": (GroupChat([a, b, c], max_turns=6), prose(6)),
    'GroupChat(speaker="auto")': (
        GroupChat([a, b, c], max_turns=6, speaker="auto"),
        [step for name, text in zip("abcabc", prose(6), strict=True) for step in ({"value": name}, text)],
    ),
    "Blackboard": (
        Blackboard([a, b, c]),
        [*({"action": "propose", "text": text} for text in prose(3)), *[{"action": "endorse", "about": "p1"}] * 3],
    ),
    "Network": (Network([a, b, c]), [*(call("handoff", to=to, text="Yours.") for to in "bc"), ONE]),
}
TABLE = {row[0].strip("`"): row[-4:] for row in rows("docs/guides/patterns.md") if len(row) == 6 and row[-1].isdigit()}


class Waited(ScriptedModel):
    """Counts the longest chain of calls that waited for one another. Every reply takes the same turns of the loop."""

    waits = 0

    async def complete(self, request):
        before, reply = self.waits, await super().complete(request)
        for _ in range(200):
            await asyncio.sleep(0)
        self.waits = max(self.waits, before + 1)
        return reply


@pytest.mark.parametrize("pattern", sorted(CASES | TABLE))
async def test_a_pattern_costs_what_the_table_says(pattern):
    team, script = CASES[pattern]
    model = Waited(*script)
    result = await team.run(json.dumps([TASK] * 3) if pattern == "Map" else TASK, model=model)
    usage = result.usage
    assert (result.status, usage.retries) == ("done", 0), result.reason
    calls, read, written, waits = (int(cell.replace(",", "")) for cell in TABLE[pattern])
    assert (usage.calls, model.waits) == (calls, waits)
    assert (usage.input_tokens, usage.output_tokens) == pytest.approx((read, written), rel=0.05)
