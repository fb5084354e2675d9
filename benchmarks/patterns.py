"""Every team at any size, on a stand-in model that answers at once: benchmarks/patterns.py:graph_1000 is a team.

A team of size N makes about N model calls, or twice that where it needs a judge or a selector.
"""

import asyncio
import itertools
import json
import os

from msgspec.structs import replace

import moot
from moot import Agent, Budget, Reply, Usage
from moot.core._frozen import copy_with
from moot.testing import call

_numbers = itertools.count()


class Instant:
    """Says 300 new characters, half of them Chinese, unless its agent's part needs something else."""

    name = "instant"

    def __init__(self, part=None):
        self.part = part

    async def complete(self, request):
        text = f"{os.urandom(75).hex()} {'本周项目进展顺利，风险可控。' * 11}"
        said = self.part(request, text) if self.part else text
        usage = Usage(input_tokens=request.last.size // 3, output_tokens=150)
        if isinstance(said, list):
            return Reply("", [replace(c, id=f"c{next(_numbers)}") for c in said], usage=usage)
        return Reply(said if isinstance(said, str) else json.dumps(said), usage=usage)


def agents(count, part=None, **options):
    return [Agent(f"成员{n}", "Do your part.", model=Instant(part), **options) for n in range(count)]


def one(name, part=None, **options):
    return Agent(name, "Do your part.", model=Instant(part), **options)


def choose(request, text):
    choices = request.setup.schema["properties"]["value"]["enum"]
    return {"value": choices[next(_numbers) % len(choices)]}


def after(count, during, last):
    """A part that changes at its last call. Each run counts for itself."""
    calls = {}

    def part(request, text):
        if not (request.setup.tools or request.setup.schema):  # a summary of its view
            return text
        calls[request.run_id] = calls.get(request.run_id, 0) + 1
        return (during if calls[request.run_id] < count else last)(text)

    return part


@moot.tool(idempotent=True)
async def look_up(query: str) -> str:
    return query[::-1]


def tools(size):
    part = after(size, lambda text: [call("look_up", query=text)], str)
    return one("agent", part, tools=[look_up], max_steps=size)


def pipeline(size):
    return moot.Pipeline(agents(size))


def parallel(size):
    return moot.Parallel(agents(size))


def map(size):
    return moot.Pipeline([lambda _: list(range(size)), moot.Map(one("item"))])


def router(size):
    return moot.Pipeline(
        [lambda _: list(range(size // 2 + 1)), moot.Map(moot.Router(agents(5), model=Instant(choose)))]
    )


def loop(size):
    return moot.Loop(one("writer"), max_rounds=size)


def review(size):
    part = after(size, lambda text: {"approved": False, "notes": text}, lambda _: {"approved": True, "notes": ""})
    return moot.Review(one("writer"), one("reviewer", part), max_rounds=size)


def graph(size):
    members = agents(size)
    needs = ({members[n // 2].name, members[n // 3].name} if n else () for n in range(size))
    return moot.Graph({each.name: moot.Node(each, sorted(need)) for each, need in zip(members, needs, strict=True)})


def state_machine(size):
    members = agents(size)
    nexts = [*(each.name for each in members[1:]), "end"]
    return moot.StateMachine({m.name: moot.State(m, to) for m, to in zip(members, nexts, strict=True)}, max_steps=size)


def planner(size):
    def plan(request, text):
        tasks = [{"id": f"t{n}", "worker": f"成员{n % 3}", "task": f"part {n}", "check": "c"} for n in range(size)]
        tasks = [task | {"needs": [f"t{n // 2}"] * bool(n)} for n, task in enumerate(tasks)]
        return {"deliverable": "d", "abilities": [], "tasks": tasks}

    return moot.Planner(one("planner", plan), agents(3), max_tasks=size)


def vote(size):
    return moot.Vote(one("voter", lambda request, text: "yes"), samples=2 * size - 1)


def reconcile(size):
    return moot.Reconcile(agents(size), arbiter=one("arbiter", lambda request, text: "[]"))


def leader(size):
    part = after(size, lambda text: [call("delegate", to="成员0", task=text)], lambda _: "{{r1}}")
    return moot.Leader(one("lead", part, max_steps=size), agents(3))


def chat(size):
    return moot.GroupChat(agents(3), max_turns=size)


def selector(size):
    return moot.GroupChat(agents(4), speaker="auto", selector_model=Instant(choose), max_turns=size)


def blackboard(size):
    def part(request, text):
        return {"action": "endorse", "about": "p1"} if request.setup.schema else text

    return moot.Blackboard(agents(max(2, round(size**0.5)), part))  # each reads all the others


def network(size):
    part = after(size, lambda text: [call("ask", to="peer", text=text)], lambda text: [call("finish", answer=text)])
    return moot.Network(
        [one("first", part, max_steps=size), one("peer")], links={"first": ["peer"]}, max_turns=2 * size
    )


def room(size):
    members = agents(3)

    @moot.team
    async def meeting(task: str):
        room = moot.Room(members, task)
        for _ in range(size // 3):
            await room.together()
        return await room.speak(members[0])

    return meeting


def gathered(size):
    member = one("member")

    @moot.team
    async def each(task: str):
        return await asyncio.gather(*(member.run(f"{task} {n}") for n in range(size)))

    return each


PATTERNS = {each.__name__: each for each in (
    tools, pipeline, parallel, map, router, loop, review, graph, state_machine, planner, vote, reconcile, leader, chat,
    selector, blackboard, network, room, gathered,
)}  # fmt: skip
BUDGET = Budget(calls=1_000_000)


def __getattr__(name):
    pattern, _, size = name.rpartition("_")
    if pattern not in PATTERNS:
        raise AttributeError(name)
    team = copy_with(PATTERNS[pattern](int(size)), name=name)
    return globals().setdefault(name, team)
