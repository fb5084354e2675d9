"""What earlier executions of a run recorded, indexed by step."""

from collections import defaultdict
from functools import cached_property
from itertools import islice
from typing import Any, Literal, NamedTuple, cast

from moot.core._messages import Message
from moot.core._usage import Usage
from moot.journal._entries import MEMBERS, NONE, OUTCOMES, End, Entry, Note, Start
from moot.journal._log import Log, Packed

#: The modes "replay" and "recall" perform no effect. "replay" reports an edited request as a difference, and "recall"
#: accepts it.
Mode = Literal["fresh", "resume", "replay", "recall"]


class Settled(NamedTuple):
    """A member's items that were done in parts of the run, and that are not replayed."""

    items: list[End]
    #: By name, the last result of each member inside them.
    latest: dict[str, End]


class History:
    def __init__(self, log: Log, mode: Mode, *, skips_settled: bool = False) -> None:
        """Read a log.

        With `skips_settled`, the `Settled` items are missing from the run's result, so no caller may be waiting for
        that result.
        """
        self.log, self.mode = log, mode
        #: How many entries there were when this execution began; 0 for a new run.
        self.length = 0 if mode == "fresh" else len(log.entries)
        self.read_only = mode in ("replay", "recall")
        #: The recorded endings that this execution replays, in the order that they happened.
        self.outcomes: dict[int, End] = {}
        #: For each outcome, the execution that recorded it, counting from 1.
        self.executions: dict[int, int] = {}
        self.last_ends: dict[int, End] = {}
        self.children: dict[int, list[int]] = defaultdict(list)
        #: How often each side effect was begun. `doubts` has those whose last attempt has no recorded end.
        self.intents: dict[int, int] = {}
        self.doubts: set[int] = set()
        #: The arguments that a person has changed, by the step of the call and by the step of the middleware around it.
        self.changes: dict[int, dict[str, Any]] = {}
        #: The tasks as middleware passed them on. `_offered` has the members whose task was given to middleware.
        self.tasks: dict[int, Packed] = {}
        self._offered: set[int] = set()
        #: By member: what was spent inside it. `lost` is the part of that which got no reply.
        self.spent: dict[int, Usage] = defaultdict(Usage)
        self.lost: dict[int, Usage] = defaultdict(Usage)
        #: The questions that the run was last left waiting on, whether or not they have been answered since.
        self.questions: list[int] = []
        #: The numbers of the notes with which the executions began.
        self.beginnings: list[int] = []
        #: By step: the ranges of entries from each outcome inside it that a resume must forget, to the end of that
        #: execution.
        self._forgotten: dict[int, list[range]] = defaultdict(list)
        #: The members whose items were done in parts.
        self.spread: set[int] = set()
        #: In a fork, the step that may have been given its output.
        self._forked_at = NONE
        self.settled: dict[int, Settled] = {}
        #: Each step inside a settled item, with that item.
        inside = {note.step: note.step for note in log.notes() if note.kind == "settled"} if skips_settled else {}
        for number, entry in enumerate(islice(log.entries, self.length)):
            if isinstance(entry, Start):
                if entry.parent in inside:
                    inside[number] = inside[entry.parent]
                elif number not in inside:
                    self._read(number, entry)
            elif isinstance(entry, End | Note):
                if entry.step in inside:
                    self._read_settled(inside[entry.step], entry)
                else:
                    self._read(number, entry)

    def _read_settled(self, item: int, entry: End | Note) -> None:
        self._spend(entry)
        if isinstance(entry, End) and entry.status == "done" and (start := self.log.start(entry.step)).kind in MEMBERS:
            settled = self.settled.setdefault(self.log.start(item).parent, Settled([], {}))
            settled.latest[start.name] = entry
            if entry.step == item:
                settled.items.append(entry)

    def _read(self, number: int, entry: Entry) -> None:
        if isinstance(entry, Start):
            self.children[entry.parent].append(number)
        elif isinstance(entry, End):
            self._spend(entry)
            self.last_ends[entry.step] = entry
            self.outcomes.pop(entry.step, None)
            if entry.status in OUTCOMES:
                self.outcomes[entry.step], self.executions[entry.step] = entry, len(self.beginnings)
            if entry.status != "cancelled":
                self.doubts.discard(entry.step)
        elif isinstance(entry, Note):
            self._spend(entry)
            if entry.kind == "intent":
                self.intents[entry.step] = self.intents.get(entry.step, 0) + 1
                self.doubts.add(entry.step)
            elif entry.kind == "changed" and entry.data:
                self.add_change(entry.step, entry.data["arguments"])
            elif entry.kind == "given" and entry.data:
                self.tasks[entry.step] = entry.data["task"]
            elif entry.kind == "offered":
                self._offered.add(entry.step)
            elif entry.kind == "spread":
                self.spread.add(entry.step)
            elif entry.kind == "begin":
                self.beginnings.append(number)
                self._forked_at = (entry.data or {}).get("fork", NONE)
            elif entry.kind == "finish" and entry.data and not (self.read_only and number == self.length - 1):
                self.questions = entry.data["questions"]
                for step in entry.data["clear"]:
                    self.outcomes.pop(step, None)
                    for above in islice(self.log.lineage(step), 1, None):
                        self._forgotten[above].append(range(step + 1, number))

    def _spend(self, entry: End | Note) -> None:
        if entry.usage:
            for step in self.log.lineage(entry.step):
                if self.log.start(step).kind in MEMBERS:
                    self.spent[step].add(entry.usage)
                    if isinstance(entry, Note) or entry.status != "done":
                        self.lost[step].add(entry.usage)

    def task_taken_by(self, member: int) -> list[Message]:
        """The task that the member worked on. It is empty if middleware never passed the task on."""
        own = () if member in self._offered else self.log.start(member).input
        return self.log.unpack(self.tasks.get(member, own))

    @cached_property
    def is_format_1(self) -> bool:
        return bool(self.beginnings) and "format" not in (cast(Note, self.log.entries[self.beginnings[0]]).data or {})

    def is_outermost(self, step: int) -> bool:
        """Whether a member took this step itself. What happens inside an effect belongs to that effect."""
        parent = self.log.start(step).parent
        return parent == NONE or self.log.start(parent).kind in MEMBERS

    def outermost(self, step: int) -> int:
        """The step itself, or the effect that it is inside."""
        return next(filter(self.is_outermost, self.log.lineage(step)))

    def last_member_in(self, step: int) -> int:
        """The member that was the last to be started inside a step, or NONE."""
        children = reversed(self.children.get(step, ()))
        return next((child for child in children if self.log.start(child).kind in MEMBERS), NONE)

    def is_outdated(self, step: int) -> bool:
        """Whether a step built on an outcome that has been forgotten since, such as a failure that is tried again."""
        return any(step in later for later in self._forgotten.get(self.log.start(step).parent, ()))

    def was_passed_over(self, step: int) -> bool:
        """Whether a later execution skipped an unfinished step, which happens when an edit has removed that step."""
        latest = self.children[self.log.start(step).parent][-1]
        return any(step < beginning < latest for beginning in self.beginnings)

    def has_begun(self, step: int) -> bool:
        """Whether a call got as far as an outcome, a question or a side effect."""
        return step != NONE and (step in self.outcomes or step in self.intents or step in self.children)

    def add_change(self, step: int, arguments: dict[str, Any]) -> None:
        self.changes[step] = self.changes[self.outermost(step)] = arguments

    def add_outcome(self, end: End) -> None:
        """Keep an outcome of this execution, for a function that is to run again within it."""
        self.outcomes[end.step] = end

    def final_outcome(self, member: int) -> End | None:
        """A member's recorded result, if a resume must keep it whatever the member's code does now."""
        end = self.outcomes.get(member) if self.mode == "resume" or member == self._forked_at else None
        return end if end and end.status == "done" and member not in self._forgotten else None
