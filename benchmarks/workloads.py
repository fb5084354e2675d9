"""The work that every contestant does, what the mock must see of it, and moot's goals."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

Drive = Callable[[Callable[..., Awaitable]], Awaitable]


@dataclass
class Workload:
    description: str
    drive: Drive
    #: An untimed first pass, for lazy imports and the first connection. With None, the whole process is timed.
    warm_up: Drive | None
    #: The mock's counters must equal these, and reach those of `at_least`.
    exactly: dict[str, int]
    at_least: dict[str, int] = field(default_factory=dict)
    #: Shown as `unit`: the seconds of `clock`, multiplied by `scale`.
    clock: str = "cpu"
    unit: str = "s CPU"
    scale: float = 1
    #: Goals: how many times less than the best peer, and upper limits.
    lead: float | None = None
    max_seconds: float | None = None
    max_mb: float | None = None


async def once(run):
    await run()


async def first_reply(run):
    if not (text := await run()).endswith("END"):
        raise ValueError(f"expected the mock's whole reply, got {text!r}")


async def twenty_tool_loops(run):
    for _ in range(20):
        await run()


async def five_streams(run):
    for _ in range(5):
        if (pieces := await run()) != 2000:
            raise ValueError(f"expected 2000 pieces of text, got {pieces}")


WORKLOADS = {
    "startup": Workload(
        "start Python, import, get one reply, exit",
        drive=first_reply,
        warm_up=None,
        exactly={"requests": 1},
        lead=3,
    ),
    "tools": Workload(
        "20 runs of an agent that calls ten idempotent tools in turn",
        drive=twenty_tool_loops,
        warm_up=once,
        exactly={"requests": 220, "tool_results": 20 * sum(range(11))},
        unit="ms CPU/call",
        scale=1e3 / 220,
        lead=6,
    ),
    "effects": Workload(
        "the same, with tools that are not marked idempotent, so moot syncs the disk before each",
        drive=twenty_tool_loops,
        warm_up=once,
        exactly={"requests": 220, "tool_results": 20 * sum(range(11))},
        unit="ms CPU/call",
        scale=1e3 / 220,
    ),
    "chat": Workload(
        "three agents talk for 300 turns, each seeing the whole transcript",
        drive=lambda run: run(300),
        warm_up=lambda run: run(3),
        exactly={"requests": 300, "replies_heard": sum(range(300))},
        unit="ms CPU/turn",
        scale=1e3 / 300,
        lead=12,
    ),
    "teams": Workload(
        "500 three-agent pipelines at once, 200 ms a reply",
        drive=lambda run: asyncio.gather(*(run() for _ in range(500))),
        warm_up=once,
        exactly={"requests": 1500},
        at_least={"replies_heard": 1000},  # some peers' pipelines also show the third agent the first reply
        lead=6,
        max_mb=80,
    ),
    "stream": Workload(
        "five replies of 2,000 chunks, each chunk handed to the caller",
        drive=five_streams,
        warm_up=once,
        exactly={"requests": 5},
        unit="µs CPU/chunk",
        scale=1e6 / 10_000,
        lead=10,
    ),
    "graph": Workload(
        "two uneven branches whose critical path is 1.1 s",
        drive=once,
        warm_up=once,
        exactly={"requests": 4},
        clock="wall",
        unit="s wall",
        max_seconds=1.1 * 1.05,
    ),
}
