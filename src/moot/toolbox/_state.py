"""Shared state as tools, for agents."""

from typing import Any

from moot.runtime._context import Context
from moot.toolbox._descriptions import described
from moot.tools._functions import Function


async def read_state(key: str, ctx: Context) -> Any:
    found = await ctx.state.read(key)
    return {"value": found.value, "version": found.version, "writer": found.writer} if found else {"version": 0}


async def list_state(ctx: Context, prefix: str = "") -> Any:
    found = await ctx.state.prefix(prefix)
    return {key: {"value": each.value, "version": each.version} for key, each in found.items()}


async def write_state(key: str, value: Any, ctx: Context, version: int = 0) -> Any:
    return {"version": await ctx.state.set(key, value, version=version)}


async def append_state(key: str, item: Any, ctx: Context) -> Any:
    def append(items: Any) -> list[Any]:
        if not isinstance(items, list):
            raise TypeError(f"{key!r} is not a list")
        return [*items, item]

    return {"length": len(await ctx.state.update(key, append, []))}


def state_tools(*, write: bool = True) -> list[Function]:
    """Return tools with which an agent reads and writes the run's shared state.

    The tools are `read_state`, `list_state`, `write_state` and `append_state`. With `write=False`, the last two are
    left out.
    """
    functions: list[Any] = [read_state, list_state, *((write_state, append_state) if write else ())]
    # They are idempotent, since each read and write is itself recorded.
    return [described(Function(function, idempotent=True)) for function in functions]
