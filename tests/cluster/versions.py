"""One team before and after an edit. CREW_VERSION says which a process has. Each side effect is a line in a file."""

import asyncio
import os
from pathlib import Path

from moot import Agent, Model, Pipeline, tool

VERSION = os.environ.get("CREW_VERSION", "old")


def note(file, text):
    with Path(file).open("a", encoding="utf-8") as opened:
        opened.write(f"{text}\n")


def send(text: str) -> str:
    note("sent", text)
    return text


@tool(idempotent=True)
async def hold(text: str) -> str:
    """Keeps the tasks that say so in flight."""
    note("held", text)
    while "slow" in text and not Path("open").exists():
        await asyncio.sleep(0.02)
    return text


@tool(approval=True)
def pay(text: str) -> str:
    note("paid", text)
    return text


def look_up(text: str) -> str:
    return text


@tool(pool="office")
def stamp(text: str) -> str:
    note("stamped", text)
    return f"{text} stamped"


def make_order(version):
    model = Model("mock", base_url=os.environ["CREW_URL"])
    if version == "old":
        return Pipeline([Agent("clerk", "Be brief.", model=model), send, hold, pay], name="order")
    clerk = Agent("clerk", "Be thorough.", model=model, tools=[look_up])
    return Pipeline([clerk, send, hold, pay, stamp], name="order")


def make_letter(version):
    """The new version puts a step before the question."""
    return Pipeline([send, pay] if version == "old" else [send, look_up, hold, pay], name="letter")


order, letter = make_order(VERSION), make_letter(VERSION)
