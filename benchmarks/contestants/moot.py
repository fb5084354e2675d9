"""Moot, on its defaults: the journal is on disk, and replies are streamed."""

from pathlib import Path

from benchmarks.contestants import GRAPH, KEY, NAMES, PLAIN, SLOW, STREAMING, SYSTEM, TASK, TOOLING, TOOLS, URL
from moot import Agent, Model

JOURNAL = str(Path.home() / "journal.db")  # each trial has a fresh home


def model(name):
    return Model(name, base_url=URL, api_key=KEY)


def agents(llm):
    return [Agent(name, SYSTEM, model=llm) for name in NAMES]


async def finish(member):
    return (await member.run(TASK, journal=JOURNAL)).text  # raises unless the run is done


def startup():
    return lambda: finish(Agent("alice", SYSTEM, model=model(PLAIN)))


def tools():
    from moot import tool

    alice = Agent("alice", SYSTEM, model=model(TOOLING), tools=[tool(fn, idempotent=True) for fn in TOOLS])
    return lambda: finish(alice)


def effects():
    alice = Agent("alice", SYSTEM, model=model(TOOLING), tools=TOOLS)
    return lambda: finish(alice)


def chat():
    from moot import GroupChat

    members = agents(model(PLAIN))
    return lambda turns: finish(GroupChat(members, max_turns=turns))


def teams():
    from moot import Pipeline

    pipeline = Pipeline(agents(model(SLOW)))
    return lambda: finish(pipeline)


def stream():
    alice = Agent("alice", SYSTEM, model=model(STREAMING))

    async def run():
        return len([1 async for event in alice.run(TASK, journal=JOURNAL) if event.kind == "text"])

    return run


def graph():
    from moot import Graph, Node

    needs = {"A2": ["A1"], "B2": ["B1"]}
    nodes = {name: Node(Agent(name, SYSTEM, model=model(llm)), needs.get(name, ())) for name, llm in GRAPH.items()}
    branches = Graph(nodes)
    return lambda: finish(branches)
