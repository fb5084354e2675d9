"""Moot on its defaults, alone and in teams."""

import json
from pathlib import Path

import moot
from benchmarks.quality import KEY, LEAD_MODEL, MODEL, USE_TOOLS
from benchmarks.quality.jobs import JOBS
from benchmarks.quality.scoring import breaks_protocol
from benchmarks.tokens import LEAD, ROLES, TASK
from moot import Agent
from moot.teams._references import LOOSE_REFERENCE

APPROACHES = [
    "Work step by step.",
    "First list the quantities that are given, and what is asked.",
    "Write equations, and then solve them.",
    "Break it into smaller questions, and answer each.",
    "Check each calculation before you go on.",
]
CHECK = "Work the problem out yourself. Approve the answer if yours is the same."


def solver(instructions, name="solver", **options):
    return Agent(name, instructions, output=int, **options)


DESIGNS = {
    "prose": lambda told: Agent("solver", told),
    "moot": solver,
    "vote": lambda told: moot.Vote(solver(told), samples=5, majority=False),
    "sandbox": lambda told: solver(f"{told} Do the arithmetic in Python.", tools=[moot.Sandbox()]),
    "review": lambda told: moot.Review(solver(told), Agent("checker", CHECK)),
    "panel": lambda told: moot.Vote(
        [solver(f"{told} {approach}", f"solver{n}") for n, approach in enumerate(APPROACHES, 1)], majority=False
    ),
}


def model(case, name=MODEL):
    # A request can wait long for a free slot on the server.
    return moot.Model(name, base_url=case["url"], api_key=KEY, timeout=case["seconds"])


def options(case):
    return {"model": model(case), "journal": case["journal"], "ask": lambda question: "yes"}


async def solve(case, instructions):
    result = await DESIGNS[case["contestant"]](instructions).run(case["input"], **options(case))
    # The last draft of a review that ran out of rounds is still the team's answer.
    is_draft = case["contestant"] == "review" and result.reason_code == "step_limit"
    return result.partial if is_draft else result.output


async def use_tools(case, recorders):
    tools = [moot.tool(each.function, schema=each.schema) for each in recorders]
    (await Agent("assistant", USE_TOOLS, tools=tools).run(case["input"], **options(case))).finished()


async def patterns(case):
    team, task = JOBS[case["name"]](lambda english, chinese: chinese if case["language"] == "zh" else english)
    return (await follow(team.run(task, **options(case))))[0]


async def examples(case):
    loaded = moot.load_team(Path(case["folder"], "team.yaml"))
    task = [moot.Message(case["input"])] if case["input"] else []
    for path in case["files"]:
        read = moot.read_file(path)
        task += read if isinstance(read, list) else [read]
    return (await follow(loaded.member.run(task, **loaded.options(options(case)))))[0]


class CallsOfTheLead(moot.Middleware):
    def __init__(self):
        self.arguments = []

    async def on_tool(self, ctx, call, call_next):
        self.arguments.append(call.arguments)
        return await call_next(call)


async def course(case):
    workers, calls = [Agent(name, role, description=role) for name, role in ROLES.items()], CallsOfTheLead()
    team = moot.Leader(Agent("lead", LEAD, model=model(case, LEAD_MODEL), middleware=[calls]), workers)
    outcome, events = await follow(team.run(TASK, **options(case)))
    written = [event.text for event in events if event.kind == "reply" and event.path[-1] == "lead"]
    named = [name for each in calls.arguments for name in [*each.get("attach", ()), *each.get("results", ())]]
    return outcome | {
        "delegations": sum(event.kind == "start" and event.path[-1] in ROLES for event in events),
        "references": bool({*named} - {"task"} or LOOSE_REFERENCE.search(json.dumps([written, calls.arguments]))),
    }


async def follow(run):
    """How a run ended, and its events."""
    try:
        events = [event async for event in run if event.kind != "text"]
        result = await run
    finally:
        run.cancel()
    ends = [event.data for event in events if event.kind == "end" and len(event.path) > 1]
    partial = "" if result.partial is None else str(result.partial)
    outcome = {
        "run": run.id,
        "status": result.status,
        "code": result.reason_code,
        "reason": result.reason,
        "sent_back": sum(event.kind == "rejected" for event in events),
        "failed_inside": sum(breaks_protocol(end.get("reason_code"), end.get("reason") or "") for end in ends),
        "text": result.text if result.status == "done" else partial,
    }
    return outcome, events
