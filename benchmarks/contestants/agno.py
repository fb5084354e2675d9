"""Agno. Its Team has a leader and no round robin, so chat and teams are loops over Agent.arun."""

from agno.agent import Agent
from agno.models.openai import OpenAIChat

from benchmarks.contestants import GRAPH, KEY, NAMES, PLAIN, SLOW, STREAMING, SYSTEM, TASK, TOOLING, TOOLS, URL


def model(name):
    return OpenAIChat(id=name, base_url=URL, api_key=KEY)


def agent(name, llm, **options):
    return Agent(name=name, model=llm, instructions=SYSTEM, telemetry=False, **options)


def startup():
    async def run():
        return (await agent("alice", model(PLAIN)).arun(TASK)).content

    return run


def tools():
    alice = agent("alice", model(TOOLING), tools=TOOLS, tool_call_limit=20)
    return lambda: alice.arun(TASK)


effects = tools  # it treats all tools alike


def chat():
    from agno.models.message import Message

    llm = model(PLAIN)
    agents = [agent(name, llm) for name in NAMES]

    async def run(turns):
        views = {name: [Message(role="user", content=TASK)] for name in NAMES}
        for turn in range(turns):
            speaker = agents[turn % len(NAMES)]
            text = (await speaker.arun(views[speaker.name])).content
            for name, view in views.items():
                role = "assistant" if name == speaker.name else "user"
                view.append(Message(role=role, name=speaker.name, content=text))

    return run


def teams():
    llm = model(SLOW)
    agents = [agent(name, llm) for name in NAMES]

    async def run():
        text = TASK
        for member in agents:
            text = (await member.arun(text)).content

    return run


def stream():
    alice = agent("alice", model(STREAMING))

    async def run():
        return len([1 async for e in alice.arun(TASK, stream=True) if e.event == "RunContent" and e.content])

    return run


def graph():
    from agno.workflow import Parallel, Step, Steps, Workflow

    steps = {node: Step(name=node, agent=agent(node, model(name))) for node, name in GRAPH.items()}
    branches = [Steps(name=b, steps=[steps[b + "1"], steps[b + "2"]]) for b in "AB"]
    workflow = Workflow(name="dag", steps=[Parallel(*branches)], telemetry=False)
    return lambda: workflow.arun(TASK)
