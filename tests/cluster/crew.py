"""The teams that the tests' workers serve. Each side effect is a line in a file."""

import asyncio
import os
import time
from pathlib import Path

from pydantic import BaseModel

from moot import Agent, Context, Map, Model, Parallel, Pipeline, Redact, Sandbox, team, tool


def model(name="mock", **options):
    return Model(name, base_url=os.environ["CREW_URL"], backoff=0.01, **options)


def note(file, text):
    with Path(file).open("a", encoding="utf-8") as opened:
        opened.write(f"{text}\n")


def me():
    return os.environ.get("CREW_NAME", "caller")


async def send(text: str) -> str:
    note("sent", text)
    await asyncio.sleep(float(os.environ.get("CREW_SEND_SECONDS", "0")))
    return f"{text} sent"


@tool(idempotent=True)
async def gate(text: str) -> str:
    """Holds the runs until all are in flight, and then lets them through over two seconds."""
    note("held", text)
    while not Path("open").exists():
        await asyncio.sleep(0.1)
    await asyncio.sleep(int(text[1:-1]) / 100)
    return text


def where(text: str) -> str:
    return me()


class Report(BaseModel):
    title: str
    by: str


def sign(text: str) -> Report:
    return Report(title=text, by=me())


@tool(pool="gpu")
def busy(report, ctx: Context) -> Report:
    """Uses all that a context offers, from another machine."""
    ctx.state.update("log", lambda log: [*log, "before"], [])
    ctx.emit("working", me())
    stamp = ctx.record("stamp", lambda: note("stamps", "x") or "stamped")
    reply = ctx.complete("inner", model=MOCK).text
    answer = ctx.ask("Go on?")
    version = ctx.state.set("title", report.title)
    facts = stamp, reply, answer, version, ctx.state.get("log"), ctx.state.read("title").writer, ctx.user, ctx.deps
    return Report(title=repr(facts), by=me())


@tool(pool="gpu", idempotent=True)
async def count_slowly(text: str, ctx: Context) -> str:
    count = await ctx.state.update("count", lambda count: count + 1, 0)
    note("began", me())
    while me() == "doomed":
        await asyncio.sleep(0.05)
    return f"{count} on {me()}"


@tool(pool="gpu")
async def send_slowly(text: str) -> str:
    note("began", me())
    try:
        await asyncio.sleep(60)
    finally:
        note("ended", me())


@tool(idempotent=True)
async def block(text: str) -> str:
    note("began", me())
    time.sleep(5)
    return me()


@tool(idempotent=True)
async def stall(text: str) -> str:
    """Blocks its worker's event loop until the test lets it go."""
    note("began", me())
    while not Path("open").exists():
        time.sleep(0.02)
    return me()


@tool(idempotent=True)
def poison(text: str) -> str:
    os._exit(9)


@tool(approval=True)
def pay(amount: int) -> str:
    note("paid", amount)
    return f"paid {amount}"


@tool(external=True)
def locate(thing: str) -> str:
    """Only the caller knows."""


@tool(idempotent=True)
async def hold(text: str) -> str:
    note("held", me())
    while not Path("open").exists():
        await asyncio.sleep(0.02)
    return me()


def tally(ctx: Context) -> int:
    return ctx.state.update("tally", lambda count: count + 1, 0)


@team
async def improvised(text: str) -> str:
    return (await tool(lambda text: me(), pool="gpu").run(text)).text


@team
async def fanned(text: str) -> list[str]:
    return [each.text for each in await asyncio.gather(*(PLACED.run(word) for word in text.split()))]


MOCK, PLACED = model(), tool(where, pool="gpu")
talk = Agent("说话人", model=MOCK)
default = Agent("default")
job = Pipeline([*(Agent(f"a{n}", model=MOCK) for n in range(3)), send, Agent("z", model=MOCK)], name="job")
approved = Pipeline([tool(send, approval=True), sign], name="approved")
placed = Pipeline([sign, busy], name="placed")
decider = Agent("decider", model=MOCK, tools=[PLACED, Sandbox(pool="gpu", folder=f"work-{me()}")])
dealt = Map(Pipeline([Agent("item", model=MOCK), where]), name="dealt", pool="any")
dealt_afar = Map(Pipeline([Agent("item", model=MOCK), where]), name="dealt_afar", pool="gpu")
gated = Pipeline([job.members[0], gate, *job.members[1:]], name="gated")
sticky = Pipeline([gate, where], name="sticky", pool="gpu")
narrow = Agent("narrow", model=model("narrow", api_key="narrow", max_parallel=3))
rationed = Agent("rationed", model=model("rationed", api_key="rationed", requests_per_minute=10))
private = Agent("private", model=MOCK, middleware=[Redact(r"\d{16}")])
clerk = Agent("clerk", model=MOCK, tools=[where, pay, locate, hold, send, tally])
desk = Parallel([clerk, Pipeline([hold], name="busy")], name="desk")
