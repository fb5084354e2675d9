"""A plan: what a model is asked for, what can be wrong with it, and which task needs which."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from itertools import count, groupby
from typing import Any

from moot.ext import Wording, nearest
from moot.teams._schema_hints import TEXT, asked_as, record


@dataclass(kw_only=True)
class Task:
    id: str = ""
    worker: str
    task: str
    check: str = ""
    needs: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class Plan:
    deliverable: str = ""
    abilities: list[str] = field(default_factory=list)
    tasks: list[Task]

    @property
    def has_ids(self) -> bool:
        """Whether every task has an id. The model is not asked for ids and needs, but any that it gives are used."""
        return all(each.id.strip() for each in self.tasks)


@dataclass
class PlanRules:
    """The rules that the next plan must follow."""

    workers: Sequence[str]
    most: int
    with_checks: bool
    wording: Wording
    #: The tasks that earlier plans finished, by id.
    finished: Mapping[str, Task]

    def output(self) -> Any:
        """Return the planner's output type. Its schema has no references between tasks, so none can be wrong."""
        task = {"worker": {"type": "string", "enum": [*self.workers]}, "task": TEXT}
        task |= {"check": TEXT} if self.with_checks else {}
        tasks = {"type": "array", "items": record(task), "minItems": 1, "maxItems": self.most}
        return asked_as(Plan, record({"deliverable": TEXT, "tasks": tasks}), self._fault)

    def new_tasks(self, plan: Plan) -> list[Task]:
        """Return the plan's unfinished tasks. In a plan without ids, identical tasks in a row count as one."""
        tasks = [replace(each, worker=nearest(each.worker, self.workers)) for each in plan.tasks]
        if plan.has_ids:
            return [each for each in tasks if each.id not in self.finished or self.finished[each.id].task != each.task]
        done = Counter((each.worker, each.task) for each in self.finished.values())
        new = []
        for work, repeats in groupby(tasks, lambda each: (each.worker, each.task)):
            done[work] -= 1
            if done[work] < 0:
                new.append(next(repeats))
        return new

    def _fault(self, plan: Plan) -> str | None:
        tasks, wording = self.new_tasks(plan), self.wording
        if not 1 <= len(tasks) <= self.most:
            return wording("planner.count", most=self.most, count=len(tasks))
        for each in tasks:
            if each.worker not in self.workers:
                return wording("planner.unknown_worker", worker=each.worker, workers=", ".join(self.workers))
            if not each.task.strip():
                return wording("planner.blank")
            if self.with_checks and not each.check.strip():
                return wording("planner.no_check")
        return self._fault_in_needs(tasks) if plan.has_ids else None

    def _fault_in_needs(self, tasks: Sequence[Task]) -> str | None:
        ids = {*self.finished}
        for each in tasks:
            if each.id in ids:
                return self.wording("planner.id_taken", id=repr(each.id))
            ids.add(each.id)
        for each in tasks:
            if unknown := [need for need in each.needs if need not in ids]:
                return self.wording("planner.unknown_need", id=repr(each.id), need=repr(unknown[0]))
        try:
            TopologicalSorter({each.id: each.needs for each in tasks}).prepare()
        except CycleError as error:
            return self.wording("planner.cycle", cycle=" -> ".join(error.args[1]))
        return None


def in_sequence(tasks: Sequence[Task], finished: Collection[str], taken: Collection[str]) -> list[Task]:
    """The tasks with new ids, each needing all that come before it."""
    free = (id for number in count(1) if (id := f"t{number}") not in taken)
    ids = [next(free) for _ in tasks]
    return [replace(each, id=ids[place], needs=[*finished, *ids[:place]]) for place, each in enumerate(tasks)]


def needs_output(tasks: Sequence[Task], wording: Wording) -> Any:
    """Return the output type with which a model chooses, for each task, which of its current needs to keep."""
    options = {each.id: each.needs for each in tasks if each.needs}

    def fault(chosen: dict[str, list[str]]) -> str | None:
        wrong = (id for id, legal in options.items() if id not in chosen or not {*chosen[id]} <= {*legal})
        return next((wording("planner.choose_needs", id=id, needs=", ".join(options[id])) for id in wrong), None)

    lists = {
        id: {"type": "array", "items": {"type": "string", "enum": legal}, "maxItems": len(legal)}
        for id, legal in options.items()
    }
    return asked_as(dict[str, list[str]], record(lists), fault)


def narrowed(tasks: Sequence[Task], chosen: Mapping[str, list[str]]) -> list[Task]:
    """The tasks with only the chosen needs. The last one also gets each output that no other task uses."""
    *others, last = tasks
    others = [replace(each, needs=[need for need in each.needs if need in chosen[each.id]]) for each in others]
    used = {need for each in others for need in each.needs}
    return [*others, replace(last, needs=[need for need in last.needs if need in chosen[last.id] or need not in used])]
