"""A recorded run, read back as a tree of steps."""

from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import msgspec

from moot.core._events import Event, Question
from moot.core._reasons import ReasonCode
from moot.core._usage import Usage
from moot.core.requests import Reply, Request
from moot.journal._entries import MEMBERS, MIDDLEWARE, NONE, RUNTIME_NOTES, End, Note, Start, is_model_call
from moot.journal._events import events, question_id
from moot.journal._log import Log


@dataclass
class RecordedStep:
    """A member's run or an effect. A member's input and output are messages; a model's output is a `Reply`."""

    number: int
    kind: str
    name: str
    path: tuple[str, ...]
    input: Any
    started: float
    output: Any = None
    #: done, failed, stopped, cancelled, suspended, or unfinished
    status: str = "unfinished"
    reason: str = ""
    reason_code: ReasonCode | None = None
    #: The time from the step's start to its last end, without its pauses.
    seconds: float | None = None
    #: The periods during this step when no process was running the run, each as (start, end).
    pauses: list[tuple[float, float]] = field(default_factory=list)
    ended: float | None = None
    #: Greater for a step that ended later, even within a millisecond.
    end_order: int | None = None
    #: A team's class; the number of a `Map`'s item, from 1; and the name by which a leader knows a worker's task.
    pattern: str | None = None
    item: int | None = None
    delegation: str | None = None
    #: If the step failed: where the user's code raised the error.
    traceback: str | None = None
    #: Whether the step cost nothing: a fork kept it, or all its replies came from an earlier run or the cache.
    reused: bool = False
    #: For a model call: the models that failed before the model in `name`.
    fallback_from: list[str] = field(default_factory=list)
    #: The usage of this step and of all the steps inside it.
    usage: Usage = field(default_factory=Usage)
    #: The cause of each failed attempt.
    retries: list[str] = field(default_factory=list)
    #: The step's other events, such as "rejected" or "compacted". Each is the event's data, with its `kind` and `time`.
    notes: list[dict[str, Any]] = field(default_factory=list)
    children: list["RecordedStep"] = field(default_factory=list)

    def walk(self) -> Iterator["RecordedStep"]:
        yield self
        for child in self.children:
            yield from child.walk()


class Record:
    """Everything that the journal holds about one run. `Journal.read` returns it.

    It has the run's `id`, `name`, `status`, `reason`, `reason_code`, `usage` and open `questions`.
    """

    def __init__(self, log: Log) -> None:
        self._log = log
        info = log.info
        self.id, self.name, self.status, self.reason = info.id, info.name, info.status, info.reason
        self.reason_code = info.reason_code
        #: The run's `source=`: JSON data by which its team can be found again.
        self.source: dict[str, Any] | None = log.last_note("begin").get("source")
        self.questions = open_questions(log)
        #: For a rerun or a fork: the id of the original run, or the path of its export.
        self.origin: str | None = log.last_note("begin").get("rerun")
        steps = _Reader(log).read()
        for step in reversed(steps.values()):
            step.children = [inner for child in step.children for inner in _shown(child)]
        #: The outermost step. Its `children` are the steps inside it, and `root.walk()` yields every step.
        self.root = next(iter(steps.values()))
        self.usage = self.root.usage

    def request(self, step: RecordedStep) -> Request:
        """Return the `Request` that was sent to the model in a model call's `step`."""
        return self._log.request(step.number)

    def events(self) -> list[Event]:
        """Return the run's recorded events, in order."""
        return [event for number in range(len(self._log.entries)) for event in events(self._log, number)]


class _Reader:
    """Builds a `RecordedStep` from each `Start`, and fills it in from the later entries."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.steps: dict[int, RecordedStep] = {}
        #: Each pause, and the number of the note with which it ended.
        self.pauses: list[tuple[float, float]] = []
        self.resumes: list[int] = []
        #: The numbers of the latest `begin` note and the latest `finish` note.
        self.begin = self.finish = NONE
        self.origin: str | None = None
        #: In a fork, every step that ended before this entry belongs to the original run.
        self.kept = NONE
        #: The steps that the latest execution has to do again, and has not yet ended.
        self.taken_up: set[int] = set()

    def read(self) -> dict[int, RecordedStep]:
        latest = 0
        for number, entry in enumerate(self.log.entries):
            if isinstance(entry, Start):
                self._start(number, entry)
            elif isinstance(entry, End | Note):
                if entry.usage:
                    for ancestor in self.log.lineage(entry.step):
                        self.steps[ancestor].usage.add(entry.usage)
                if isinstance(entry, End):
                    self._end(number, entry)
                elif entry.kind == "begin":
                    self._begin(number, entry, latest)
                else:
                    self._note(number, entry)
            else:
                continue
            latest = entry.time
        for step in reversed(self.steps.values()):
            self._conclude(step)
        return self.steps

    def _start(self, number: int, start: Start) -> None:
        log = self.log
        step = RecordedStep(number, start.kind, start.name, log.path(number), _input(log, start), log.when(start.time))
        if facts := start.facts:
            step.pattern, step.item, step.delegation = map(facts.get, ("pattern", "item", "delegation"))
        self.steps[number] = step
        if start.parent != NONE:
            self.steps[start.parent].children.append(step)

    def _end(self, number: int, end: End) -> None:
        step = self.steps[end.step]
        step.status, step.reason, step.ended, step.end_order = end.status, end.reason, self.log.when(end.time), number
        step.output = _output(self.log, self.log.start(end.step), end.output)
        self.taken_up.discard(end.step)
        error = end.error_info
        step.reason_code, step.traceback = error.code, error.traceback or None
        if step.kind == "function" and step.status == "failed" and not step.traceback:  # an inner step raised it
            step.traceback = next((inner.traceback for inner in [*step.walk()][::-1] if inner.traceback), None)

    def _begin(self, number: int, note: Note, latest: int) -> None:
        """Read the `begin` note of an execution.

        A killed process leaves no note, so the pause before this execution counts from the `latest` recorded time.
        """
        if self.begin != NONE and note.time > latest:
            self.pauses.append((self.log.when(latest), self.log.when(note.time)))
            self.resumes.append(number)
        options = note.data or {}
        if "fork" in options and options.get("rerun") != self.origin:
            self.kept = self.finish
        root = self.steps[note.step]
        if self.finish > self.begin:
            cleared = {*(cast(Note, self.log.entries[self.finish]).data or {})["clear"]}
            self.taken_up = {*_cut_short(root, root.reason, cleared)}
        self.begin, self.origin = number, options.get("rerun")

    def _note(self, number: int, note: Note) -> None:
        step, data = self.steps[note.step], note.data or {}
        if step.kind == "model" and note.kind in ("fallback", "model") and "to" in data:
            step.fallback_from = [*step.fallback_from, step.name] if note.kind == "fallback" else []
            step.name = data["to"]
        if note.kind == "finish":
            self.finish = number
        elif note.kind == "retry" or (note.kind == "fallback" and note.usage):
            step.retries.append(data.get("text", ""))
        elif note.kind not in RUNTIME_NOTES:
            step.notes.append(data | {"kind": note.kind, "time": self.log.when(note.time)})

    def _conclude(self, step: RecordedStep) -> None:
        if step.number in self.taken_up and self.begin > self.finish:
            step.status, step.reason = "unfinished", ""  # it is being tried again
            step.reason_code = step.ended = step.end_order = step.traceback = step.output = None
        for child in step.children if step.end_order and self.resumes else ():
            if (child.end_order or NONE) > (step.end_order or NONE):  # the same ending again is not recorded twice
                step.ended, step.end_order = child.ended, child.end_order
        last = step.end_order or len(self.log.entries)
        if self.pauses:
            step.pauses = self.pauses[bisect(self.resumes, step.number) : bisect(self.resumes, last)]
        if step.ended is not None:
            step.seconds = max(step.ended - step.started - sum(end - start for start, end in step.pauses), 0.0)
        step.reused = last < self.kept or (step.usage.reused > 0 and not step.usage.calls)


def _cut_short(step: RecordedStep, reason: str, cleared: set[int]) -> Iterator[int]:
    """Yield a step's number, and the numbers of its inner steps that ended only because the run ended for `reason`."""
    yield step.number
    for child in step.children:
        if child.status != "done" and (child.number in cleared or child.reason == reason or child.ended is None):
            yield from _cut_short(child, reason, cleared)


def question(log: Log, step: int) -> Question:
    start = log.start(step)
    return msgspec.convert(log.get(start.input) | {"id": question_id(start), "path": log.path(step)}, Question)


def unanswered(log: Log) -> list[int]:
    """Return the steps of the open questions: the questions that the run last waited for, and any asked since."""
    ended: set[int] = set()
    asked: list[int] = []
    for entry in reversed(log.entries):
        if isinstance(entry, End):
            ended.add(entry.step)
        elif isinstance(entry, Note) and entry.kind == "pause" and entry.step not in ended:
            asked.append(entry.step)
        elif isinstance(entry, Note) and entry.kind == "finish" and entry.data:
            asked += reversed([step for step in entry.data["questions"] if step not in ended])
            break
    return [*dict.fromkeys(reversed(asked))]


def open_questions(log: Log) -> list[Question]:
    return [question(log, step) for step in unanswered(log)]


def _input(log: Log, start: Start) -> Any:
    if start.kind in MEMBERS:
        return log.unpack(start.input)
    return None if is_model_call(start) else log.get(start.input)


def _output(log: Log, start: Start, output: Any) -> Any:
    if start.kind in MEMBERS:
        return log.unpack(output)
    if output is None:
        return None
    if is_model_call(start):
        return log.reply(output)
    return log.get(output[0] if start.kind in ("tool", MIDDLEWARE) else output)


def _shown(step: RecordedStep) -> list[RecordedStep]:
    """Return the steps to show in the tree in place of `step`.

    A middleware step is replaced by its children, unless it changed the outcome or has events of its own.
    """
    if step.kind != MIDDLEWARE or step.notes or not step.children:
        return [step]
    last = step.children[-1]
    output = step.output.replace(offered=None) if isinstance(step.output, Reply) else step.output
    return step.children if (step.status, output) == (last.status, last.output) else [step]
