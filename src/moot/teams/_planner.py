"""The `Planner` pattern: a model plans the work, and the plan runs as a graph."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Unpack

from moot.ext import (
    Agent,
    Chart,
    Context,
    InputError,
    Lines,
    Member,
    MemberLike,
    Message,
    Phrase,
    ReasonCode,
    Result,
    Stopped,
    Traits,
    Wording,
    as_member,
    as_members,
    at_least,
    copy_with,
    frozen,
)
from moot.teams._graph import Graph
from moot.teams._node import Node
from moot.teams._plans import Plan, PlanRules, Task, in_sequence, narrowed, needs_output
from moot.teams._review import Review
from moot.teams._steering import roster


@frozen
class Planner(Member):
    """A team in which a `planner` agent splits the task into smaller tasks, and `workers` do them (plan and execute).

    The plan runs as a `Graph`, with at most `max_parallel` tasks at the same time. A plan may have at most `max_tasks`
    tasks, and an invalid plan is sent back to the planner. When a task fails, the remaining work is planned again, at
    most `max_replans` times.

    A `checker` compares each task's output with the check that the plan gives for the task, and can send the output
    back to its worker.
    """

    words_its_tasks = True

    def __init__(
        self,
        planner: MemberLike,
        workers: Sequence[MemberLike],
        *,
        checker: MemberLike | None = None,
        max_tasks: int = 20,
        max_replans: int = 2,
        max_parallel: int | None = None,
        **traits: Unpack[Traits],
    ) -> None:
        super().__init__(**traits)
        at_least(1, max_tasks=max_tasks, max_parallel=1 if max_parallel is None else max_parallel)
        at_least(0, max_replans=max_replans)
        if not isinstance(planner, Agent):
            raise InputError(f"the planner of {self.name} must be an Agent, not {planner!r}")
        self.workers = {each.name: each for each in as_members(workers, self.name, distinct=True)}
        self.checker = None if checker is None else as_member(checker)
        self.max_tasks, self.max_replans, self.max_parallel = max_tasks, max_replans, max_parallel
        brief = Phrase("planner.brief", most=max_tasks, workers=roster(self.workers.values()))
        self.planner = planner.briefed(Lines(brief, Phrase("planner.with_checks")) if self.checker else brief)
        self._linker = planner.briefed(
            Phrase("planner.needs"), tools=(), more_tools=(), checks=(), examples=(), memory=None, self_check=False
        )
        self._doers = {
            name: Review(each, self.checker) if self.checker else each for name, each in self.workers.items()
        }
        self.members = [self.planner, *self._doers.values()]

    async def work(self, ctx: Context) -> Result:
        """Make a plan and run it, and plan again if a task fails."""
        wording = ctx.wording
        known: dict[str, Task] = {}
        kept: dict[str, Node] = {}
        spent: set[str] = set()
        plans = ctx.details["plans"] = []
        planned: Result | None = None
        request: Sequence[Message] | str = ctx.task
        while True:
            finished = {id: known[id] for id in kept}
            rules = PlanRules([*self.workers], self.max_tasks, bool(self.checker), wording, finished)
            planned = await self._plan(rules, request, planned)
            plan: Plan = planned.output
            tasks = rules.new_tasks(plan)
            if not plan.has_ids:
                tasks = await self._linked(ctx, in_sequence(tasks, finished, known), finished)
            plans.append(replace(plan, tasks=tasks))
            known |= {each.id: each for each in tasks}
            graph = self._graph(tasks, kept, wording)
            # Leave out of the output any finished task that was only a step toward a task that failed.
            graph = copy_with(graph, results=[name for name in graph.results if name not in spent or name not in kept])
            result = await graph.run(ctx.task)
            errors = result.details["errors"]
            if not errors:
                return result
            spent |= graph.nodes.keys() - graph.results
            for step in result.children:
                if step.status == "done":
                    needs, task = graph.nodes[step.name].needs, known[step.name].task
                    kept[step.name] = Node(_Kept(step.message), needs, task=task)
                    ctx.partial = step.output
            failed = "\n".join(f"- {id}: {errors[id]} ({known[id].task})" for id in graph.nodes if id in errors)
            if len(plans) > self.max_replans:
                raise Stopped(
                    f"plan limit: after {len(plans)} plans, these tasks did not finish:\n{failed}",
                    reason_code=ReasonCode.STEP_LIMIT,
                )
            kept = {name: kept[name] for name in graph.nodes if name in kept}
            listed = _listed(known[id] for id in kept) or wording("planner.none")
            request = wording("planner.again", failed=failed, kept=listed)

    async def _plan(self, rules: PlanRules, request: Sequence[Message] | str, before: Result | None) -> Result:
        planner = self.planner.replace(output=rules.output())
        return await (planner.run(request, after=before) if before else planner.run(request))

    async def _linked(self, ctx: Context, tasks: list[Task], finished: Mapping[str, Task]) -> list[Task]:
        """Ask the planner which earlier tasks each task really needs. Without a valid answer, each needs them all."""
        if not any(each.needs for each in tasks[:-1]):
            return tasks
        linker = self._linker.replace(output=needs_output(tasks, ctx.wording), think_first=False).as_helper()
        chosen = await linker.run(_listed([*finished.values(), *tasks]), after=())
        if chosen.reason_code in (ReasonCode.INVALID_OUTPUT, ReasonCode.CUT_OFF, ReasonCode.STALLED):
            return tasks
        return narrowed(tasks, chosen.output)

    def _graph(self, tasks: Sequence[Task], kept: Mapping[str, Node], wording: Wording) -> Graph:
        nodes = dict(kept)
        for each in tasks:
            check = [wording("planner.done_when", check=each.check)] if each.check.strip() else []
            brief = "\n".join([wording("planner.part", task=each.task), *check])
            nodes[each.id] = Node(self._doers[each.worker], each.needs, task=brief)
        graph = _PlanGraph(nodes, name="Plan", on_error="skip", show_task=True, max_parallel=self.max_parallel)
        # Task ids differ from plan to plan, so a worker's conversation is saved under the worker's name.
        workers, sender = {each.id: each.worker for each in tasks}, wording("planner.part_label")
        placed = {
            id: copy_with(node, remembered_as=workers.get(id, "kept"), sender=sender)
            for id, node in graph.nodes.items()
        }
        return copy_with(graph, nodes=placed)

    def draw(self, chart: Chart) -> None:
        """Draw the planner, the workers and the checker."""
        planner = chart.member(self.planner)
        plan = chart.link(planner, chart.box("mark", f"up to {self.max_tasks} tasks"), "plan")
        check = chart.member(self.checker) if self.checker else chart.box("choice", "all finished?")
        chart.link(chart.fan(plan, self.workers.values(), check), planner, "a task failed", dotted=True)
        chart.end(check)
        chart.end(check, f"after {self.max_replans + 1} plans", "stopped")


def _listed(tasks: Iterable[Task]) -> str:
    return "\n".join(f"- {each.id} ({each.worker}): {each.task}" for each in tasks)


class _PlanGraph(Graph):
    """The graph of a plan. The `Planner` builds its nodes' tasks from the recorded plan and fixed wording."""

    words_its_tasks = True


class _Kept(Member):
    """A task that an earlier plan finished."""

    is_helper = True

    def __init__(self, output: Message) -> None:
        super().__init__("kept")
        self.output = output

    async def work(self, ctx: Context) -> Message:
        return self.output
