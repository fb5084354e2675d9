"""The `Graph` pattern: members that depend on each other's outputs."""

import asyncio
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Literal, Unpack, get_args

from moot.ext import (
    Chart,
    Context,
    InputError,
    Member,
    MemberLike,
    Message,
    MootError,
    ReasonCode,
    Result,
    Stopped,
    Traits,
    at_least,
    frozen,
    unknown,
)
from moot.teams._node import Node, Placed
from moot.teams._steering import decide, labelled

OnError = Literal["fail", "skip"]


@frozen
class Graph(Member):
    """A workflow in which members depend on each other's outputs (a directed acyclic graph, or DAG).

    `nodes` is a dictionary by name, and each value is a `Node` or a member. A node starts as soon as its own inputs are
    ready. `max_parallel` limits how many nodes run at the same time. With `show_task`, a node that has inputs gets the
    graph's task too, unless it is a plain function.

    `result` names the node whose output is the team's output. By default the output comes from the nodes that no other
    node needs.

    `on_error` says what happens when a node fails or stops: "fail" ends the run, and "skip" skips the nodes that depend
    on it while the others continue. When a node is skipped by its own condition, a later node is skipped only if it has
    no input left.
    """

    is_fixed_arrangement = True

    def __init__(
        self,
        nodes: Mapping[str, Node | MemberLike],
        *,
        result: str | None = None,
        on_error: OnError = "fail",
        max_parallel: int | None = None,
        show_task: bool = False,
        **traits: Unpack[Traits],
    ) -> None:
        super().__init__(**traits)
        if not isinstance(nodes, Mapping) or not nodes:
            raise InputError(f"{self.name} takes a dictionary of at least one node, by name")
        if on_error not in get_args(OnError):
            raise InputError(unknown("on_error", on_error, get_args(OnError)))
        if result is not None and result not in nodes:
            raise InputError(unknown("node", result, nodes))
        self.max_parallel = len(nodes) if max_parallel is None else max_parallel
        at_least(1, max_parallel=self.max_parallel)
        self.nodes = {
            name: Placed(name, each if isinstance(each, Node) else Node(each), nodes) for name, each in nodes.items()
        }
        self.members = list(self.nodes.values())
        self.on_error, self.show_task = on_error, show_task
        needed = {need for node in self.nodes.values() for need in node.needs}
        self.results = [name for name in nodes if name not in needed] if result is None else [result]
        self._order()

    def _order(self) -> TopologicalSorter[str]:
        order = TopologicalSorter({name: node.needs for name, node in self.nodes.items()})
        try:
            order.prepare()
        except CycleError as error:
            raise InputError(f"the nodes of {self.name} form a cycle: {' -> '.join(error.args[1])}") from None
        return order

    async def work(self, ctx: Context) -> list[Message]:
        """Run each node when its inputs are ready, and return the outputs of the result nodes."""
        order, slots = self._order(), asyncio.Semaphore(self.max_parallel)
        outputs: dict[str, Result] = {}
        errors: dict[str, str] = {}
        spoiled: dict[str, str] = {}  # maps a failed node, or a node skipped because of it, to the failed node
        ctx.details["errors"] = errors

        async def visit(name: str) -> None:
            node = self.nodes[name]
            inputs = {need: outputs[need] for need in node.needs if need in outputs}
            try:
                if failed := next((spoiled[need] for need in node.needs if need in spoiled), None):
                    spoiled[name] = failed
                    ctx.skip(name, f"{failed} did not finish")
                elif node.needs and not inputs:
                    ctx.skip(name, "every node that it needs was skipped")
                elif node.when and not await decide(node.when, labelled([*inputs.values()]) or ctx.task):
                    ctx.skip(name, "its condition was false")
                else:
                    task = node.given(ctx.task, inputs, self.show_task)
                    async with slots:
                        outputs[name] = (
                            await node.run(task, final=self.results == [name] and len(outputs) == len(self.nodes) - 1)
                        ).finished()
            except MootError as error:
                if self.on_error == "fail":
                    raise
                spoiled[name], errors[name] = name, error.cause
            order.done(name)
            start_ready()

        def start_ready() -> None:
            for name in order.get_ready():
                group.create_task(visit(name))

        async with asyncio.TaskGroup() as group:
            start_ready()
        ctx.reason = "; ".join(f"{name} did not finish: {errors[name]}" for name in self.nodes if name in errors)
        ctx.reason_code = ReasonCode.PARTIAL if errors else None
        if not (said := [outputs[name] for name in self.results if name in outputs]):
            raise Stopped(
                ctx.reason or f"the graph has no output, because it skipped {', '.join(self.results)}",
                reason_code=ReasonCode.NO_OUTPUT,
            )
        return labelled(said)

    def draw(self, chart: Chart) -> None:
        """Draw the nodes, with an arrow for each dependency."""
        ids = {}
        for name, placed in self.nodes.items():
            node, when = placed.node, getattr(placed.when, "name", "")
            notes = [
                (when, f"only if {when}"),
                (node.timeout, f"{node.timeout} s"),
                (node.retries, f"{node.retries} retries"),
            ]
            ids[name] = chart.member(placed.member, name, *(note for given, note in notes if given))
            if placed.fallback:
                chart.link(ids[name], chart.member(placed.fallback), "fallback", dotted=True)
        done = chart.box("mark", "done", "a failure skips what needs it" if self.on_error == "skip" else "")
        for name, placed in self.nodes.items():
            for need in placed.needs:
                chart.link(ids[need], ids[name])
        for name in self.results:
            chart.link(ids[name], done)
