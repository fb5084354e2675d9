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
    """The keywords of a member's `run`, `resume`, `replay`, `rerun` and `fork`."""

    #: The address of a Temporal server, whose workers then do the run. The default is `MOOT_TEMPORAL`. Pass `""` to run
    #: in this process.
    temporal: str | None


class Member(BaseMember, Generic[T]):
    """The base class of everything that can run: an agent, a person, a function or a team.

    To write your own pattern, subclass this and write `work`. A member holds no state of a run, so one object can serve
    many runs at once. `Member[T]` has an output of type `T`.

    `name` defaults to the class's name. `description` tells other members when to use this one. `budget` limits what
    the member spends in one run. `gate` says when a person reviews the work: "never", "turn" or "finish". `pool` names
    the workers of a cluster that make the member's calls. `middleware` runs around the member and everything inside it.
    """

    #: The members that this member may run, as far as they are known in advance.
    members: Sequence["Member"] = ()
    #: For a ready-made tool: its description, as a built-in text in each language.
    described_by: Phrase | None = None

    def models(self) -> Iterator[Any]:
        """Yield the models that this member is known to need. None means the run's model."""
        for member in self.members:
            yield from member.models()

    def walk(self) -> Iterator["Member"]:
        """Yield this member, and then every known member inside it, at any depth."""
        yield self
        for member in self.members:
            yield from member.walk()

    @cached_property
    def variant(self) -> str:
        """A hash of the instructions inside this member. It tells apart members that have the same name."""
        inside = "".join(member.variant for member in self.members)
        return digest(inside.encode()) if inside else ""

    @cached_property
    def language(self) -> Language | None:
        """The main language of the instructions inside this member: "en", "zh", or None if there are none."""
        inside = Counter(member.language for member in self.members)
        return "zh" if inside["zh"] > inside["en"] else "en" if inside["en"] else None

    def as_helper(self) -> Self:
        """Return a copy that only helps to direct a team, as a speaker selector does.

        A helper is left out of a result's `messages` and `steps`, and never waits at a gate.
        """
        return copy_with(self, is_helper=True)

    def draw(self, chart: Chart) -> None:
        """Draw the inside of this team on `chart`, for `moot diagram`. By default, it shows only the members."""
        hub = chart.box("choice", type(self).__name__, head(self.description, 20))
        for member in self.members:
            chart.link(hub, chart.member(member), "may run", dotted=True)

    def run(self, task: Any = "", *, id: str | None = None, **options: Unpack[Options]) -> Run[T]:
        """Start work on a task, and return the `Run`. Await the run, or call its `wait()`, to get the `Result`.

        `task` is text, a typed value, a `Message`, a finished `Result`, the `Path` of a file or folder, or a list of
        them. `id` names the run. If a run with that id exists, this call joins it.

        These are the common keywords. `moot.ext.Options` lists them all.

        | Keyword | Meaning |
        |---|---|
        | `model` | The model for every agent that has none. The default is `MOOT_MODEL` |
        | `budget` | A `Budget`: the most that the run may spend |
        | `session`, `after` | The conversation to continue: a session's name, or an earlier result |
        | `user` | The end user, available as `ctx.user` |
        | `deps` | Live objects for tools, available as `ctx.deps`. They are never recorded |
        | `ask` | A function that answers each `Question` for a person |
        | `middleware` | A list of `Middleware`, for everything inside the run |
        | `journal` | Where the run is recorded. False keeps it in memory |

        Inside a team, the member runs as a part of the team's run, and shares its id, journal and budget.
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
            raise InputError(
                f"{self.name} runs inside run {caller.execution.id}, and shares its id and journal; "
                "give id=, journal=, session=, temporal=, priority=, clock=, by= and source= only to the outermost run"
            )
        invocation = open_child(caller, self, messages, options)
        return Run(
            RunTask(caller.execution.control, invocation, partial(invoke, invocation, self, options)),
            partial(_store_of, caller),
        )

    def resume(self, id: str, *, answers: Mapping[str, Any] | None = None, **options: Unpack[Options]) -> Run[T]:
        """Continue the run `id` after a crash, a failure, a limit, a cancellation or a question.

        Recorded model calls and tool calls are not made again. `answers` maps the id of each open question to its
        answer. The other keywords are as for `run`. For example, pass a larger `budget` to go on after a limit.
        """
        _require_outside()
        return self._start(id, options, partial(runs.resume, answers=answers or {}))

    def replay(self, id: Location, **options: Unpack[Options]) -> Run[T]:
        """Run again from the record alone, to check that the team still does the same. No model is called.

        `id` is a run's id, or the path of a file from `Journal.export`. The run raises `ReplayError` at the first
        difference.
        """
        _require_outside()
        log = find_log(id, options.get("journal"))
        return self._start(log.info.id, options | {"temporal": ""}, lambda job, _: local.replay(job, log))

    def rerun(self, id: Location, **options: Unpack[Options]) -> Run[T]:
        """Start a new run on the task of the run `id`, and reuse each reply whose model and request are unchanged."""
        _require_outside()
        log = find_log(id, options.get("journal"))
        return self._start(runs.new_id(), options, partial(runs.rerun, log=log, origin=_origin(id, log)))

    def fork(
        self, id: Location, *, at: int, output: Any = NO_OUTPUT, new_id: str | None = None, **options: Unpack[Options]
    ) -> Run[T]:
        """Start a new run that branches from one step of the run `id` (time travel).

        The new run keeps everything before the step `at`, which is an `Event.step`, and then runs live. If you give
        `output`, that becomes the step's output. Otherwise the step is done again. `new_id` names the new run, and must
        not be in use. The other keywords are as for `run`.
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
    """Raise `InputError` if a keyword of a run is unknown, or has an invalid value."""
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
    """Return how a rerun or a fork finds the original run: its id, or the absolute path of an exported file."""
    return log.info.id if id == log.info.id else str(Path(id).resolve())


def _store_of(invocation: Invocation) -> Store:
    return invocation.execution.store or IN_MEMORY


def _has_outlived_its_run(step: Step) -> bool:
    """Whether the code is in an asyncio task that a member started, and that continued after the run ended."""
    return step.execution.control.ended and not step.invocation.cancellation


def _require_outside() -> None:
    if detached_tool.get() or ((step := current.get()) and not step.invocation.result):
        raise InputError("resume, replay, rerun and fork cannot be called inside a run; call them from outside any run")


def _cannot_run_members(step: Step | None, name: str) -> str:
    if step and step.kind == MIDDLEWARE:
        return f"on_model and on_tool cannot run {name}; use on_run, or call a model with ctx.complete"
    function = step.name if step else detached_tool.get()
    return f"{function} is a plain function, so it cannot run {name}; make it `async` and mark it with @team"
