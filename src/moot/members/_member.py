"""Everything is a member: an agent, a person, a function or a team."""

import os
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, Self, Unpack

from typing_extensions import TypeVar

from moot.core._data import digest
from moot.core._errors import InputError, needs_extra, unknown
from moot.core._frozen import copy_with
from moot.core._results import Result
from moot.core._tokens import head
from moot.core._wording import Language, Phrase
from moot.journal._entries import MIDDLEWARE
from moot.journal._locations import IN_MEMORY, store_for
from moot.journal._log import Log
from moot.journal._store import Location, Store
from moot.members._chart import Chart
from moot.members._tasks import as_messages
from moot.models._cache import forget_reply
from moot.models._calls import call_model
from moot.models._resolution import check_models
from moot.runtime import _local as local, _runs as runs
from moot.runtime._control import RunControl
from moot.runtime._forking import NO_OUTPUT
from moot.runtime._handle import Run
from moot.runtime._invoking import invoke, open_child
from moot.runtime._jobs import Executor, Job
from moot.runtime._local import LocalExecutor
from moot.runtime._lookup import find_log
from moot.runtime._options import RunOptions, check_options
from moot.runtime._run_tasks import RunTask
from moot.runtime._steps import Invocation, Services, Step, current, detached_tool
from moot.runtime.members import BaseMember
from moot.telemetry._observers import observe

T = TypeVar("T", default=Any, covariant=True)
SERVICES = Services(call_model, forget_reply, check_models, as_messages, observe)
_WHOLE_RUN_ONLY = frozenset({"journal", "temporal", "by", "source", "clock", "session", "priority"})


class Options(RunOptions, total=False):
    """The keywords of `run`, `resume`, `replay` and `rerun`."""

    #: The address of a Temporal server, whose workers then execute the run. By default MOOT_TEMPORAL; "" for none.
    temporal: str | None


class Member(BaseMember, Generic[T]):
    """Subclass this and write `work` to make a pattern. It holds no state of a run, so it serves many at once.

    `Member[T]` has an output of type `T`.
    """

    #: The members that this one may run, as far as it knows beforehand.
    members: Sequence["Member"] = ()
    #: For a ready-made tool: its description as a built-in text.
    described_by: Phrase | None = None

    def models(self) -> Iterator[Any]:
        for member in self.members:
            yield from member.models()

    def walk(self) -> Iterator["Member"]:
        yield self
        for member in self.members:
            yield from member.walk()

    @cached_property
    def variant(self) -> str:
        inside = "".join(member.variant for member in self.members)
        return digest(inside.encode()) if inside else ""

    @cached_property
    def language(self) -> Language | None:
        inside = Counter(member.language for member in self.members)
        return "zh" if inside["zh"] > inside["en"] else "en" if inside["en"] else None

    def as_helper(self) -> Self:
        """A copy that only steers a team. It is in no result's messages or steps, and no gate holds it."""
        return copy_with(self, is_helper=True)

    def draw(self, chart: Chart) -> None:
        """Draw what is inside this team. By default, that is only whom it may run."""
        hub = chart.box("choice", type(self).__name__, head(self.description, 20))
        for member in self.members:
            chart.link(hub, chart.member(member), "may run", dotted=True)

    def run(self, task: Any = "", *, id: str | None = None, **options: Unpack[Options]) -> Run[T]:
        """Start on a task: text, a value, a `Message`, a `Result`, a file's or folder's `Path`, or a list of them.

        Inside a run this starts a child of it. With an `id` that exists, it joins that run.
        """
        messages, caller = as_messages(task), current.get()
        if not detached_tool.get() and (caller is None or _has_outlived_its_run(caller)):
            run_id = runs.new_id() if id is None else id
            return self._start(run_id, options, partial(runs.begin, task=messages, named=id is not None))
        if not isinstance(caller, Invocation):
            raise InputError(_cannot_run_members(caller, self.name))
        if options:
            check_keywords(options)
        if id is not None or not _WHOLE_RUN_ONLY.isdisjoint(options):
            raise InputError(f"{self.name} runs inside run {caller.execution.id}, whose id and journal it shares")
        invocation = open_child(caller, self, messages, options)
        return Run(
            RunTask(caller.execution.control, invocation, partial(invoke, invocation, self, options)),
            partial(_store_of, caller),
        )

    def resume(self, id: str, *, answers: Mapping[str, Any] | None = None, **options: Unpack[Options]) -> Run[T]:
        """Go on after a crash, a failure, a limit or a question. Nothing that was recorded is done again."""
        _require_outside()
        return self._start(id, options, partial(runs.resume, answers=answers or {}))

    def replay(self, id: Location, **options: Unpack[Options]) -> Run[T]:
        """Run again on the record alone, by id or from an exported file. Raises `ReplayError` at a difference."""
        _require_outside()
        log = find_log(id, options.get("journal"))
        return self._start(log.info.id, options | {"temporal": ""}, lambda job, _: local.replay(job, log))

    def rerun(self, id: Location, **options: Unpack[Options]) -> Run[T]:
        """Start a new run on the same task, reusing the reply to every request that is unchanged."""
        _require_outside()
        log = find_log(id, options.get("journal"))
        return self._start(runs.new_id(), options, partial(runs.rerun, log=log, origin=_origin(id, log)))

    def fork(
        self, id: Location, *, at: int, output: Any = NO_OUTPUT, new_id: str | None = None, **options: Unpack[Options]
    ) -> Run[T]:
        """Start a new run that keeps all that a recorded one did before step `at`, and goes on live from there.

        `at` is an `Event.step`. With `output`, that is the step's outcome; else the step is taken again.
        `new_id` names the new run, and must not be taken.
        """
        _require_outside()
        log = find_log(id, options.get("journal"))
        work = partial(runs.fork, log=log, origin=_origin(id, log), at=at, output=output)
        return self._start(new_id or runs.new_id(), options, work)

    def _start(self, run_id: str, options: Options, work: Callable[[Job, Executor], Awaitable[Result[Any]]]) -> Run[T]:
        check_keywords(options)
        job, executor = job_for(self, run_id, options), executor_for(options)
        task = RunTask(job.control, None, partial(work, job, executor))
        store = partial(store_for, options.get("journal"), run_id)
        return Run(task, store, detachable=not isinstance(executor, LocalExecutor))


def job_for(member: Member, run_id: str, options: Options) -> Job:
    return Job(member, options, RunControl(run_id), SERVICES)


def check_keywords(options: Options) -> None:
    for name in options:
        if name not in Options.__annotations__:
            raise InputError(unknown("keyword", name, Options.__annotations__))
    check_options(options)


def temporal_in(options: Options) -> str:
    address = options.get("temporal")
    if not isinstance(address, str | None):
        raise InputError(f"temporal= takes an address such as 'localhost:7233', not {address!r}")
    return os.environ.get("MOOT_TEMPORAL", "") if address is None else address


def executor_for(options: Options) -> Executor:
    if not (address := temporal_in(options)):
        return LocalExecutor()
    with needs_extra("a cluster", "cluster"):
        from moot.dispatch._executor import ClusterExecutor
    return ClusterExecutor(address, options)


def _origin(id: Location, log: Log) -> str:
    """How a rerun or a fork finds its run again: by id, or by the whole path of an export."""
    return log.info.id if id == log.info.id else str(Path(id).resolve())


def _store_of(invocation: Invocation) -> Store:
    return invocation.execution.store or IN_MEMORY


def _has_outlived_its_run(step: Step) -> bool:
    """Whether the code is in a task that a member started, and that went on after the run was done."""
    return step.execution.control.ended and not step.invocation.cancellation


def _require_outside() -> None:
    if detached_tool.get() or ((step := current.get()) and not step.invocation.result):
        raise InputError("a whole run can be resumed, replayed, rerun or forked only from outside any run")


def _cannot_run_members(step: Step | None, name: str) -> str:
    if step and step.kind == MIDDLEWARE:
        return f"on_model and on_tool cannot run {name}; use on_run, or call a model with ctx.complete"
    function = step.name if step else detached_tool.get()
    return f"{function} is a plain function, so it cannot run {name}; make it `async` and mark it with @team"
