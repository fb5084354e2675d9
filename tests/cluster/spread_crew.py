"""A Map for workers in processes of their own, which is spread although it is small."""

import asyncio
import os
from pathlib import Path

from moot import Context, Map, Pipeline, tool
from moot.runtime import _spreading

if "CREW_NAME" in os.environ:
    _spreading.FEWEST_ITEMS, _spreading.ITEMS_IN_A_PART = 4, 2


def note(file, text):
    with Path(file).open("a", encoding="utf-8") as opened:
        opened.write(f"{text}\n")


@tool(idempotent=True)
async def begin(text: str) -> list[int]:
    note("owner", os.environ["CREW_NAME"])
    return [*range(int(text))]


@tool(idempotent=True)
async def count(number: int, ctx: Context) -> int:
    note("counted", os.environ["CREW_NAME"])
    await ctx.state.update("count", lambda count: count + 1, 0)
    while number >= 40 and not Path("open").exists():
        await asyncio.sleep(0.02)
    return number


async def send(number: int) -> int:
    note("sent", number)
    await asyncio.sleep(0.02)
    return number


async def total(numbers: list[int], ctx: Context) -> list:
    return [numbers, await ctx.state.get("count")]


mailing = Pipeline([begin, Map(Pipeline([count, send]), pool="any", max_parallel=8), total], name="mailing")
