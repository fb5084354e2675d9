"""Finding the recorded step that a step of a resumed run stands for.

A step's key is a hash of its parent's key, its input and a count, so unchanged code finds each step by its key. After
an edit, a step is found by its place among the recorded steps of the same parent:

| Step | Is the first recorded one that |
|---|---|
| A member's run | has the same name and the same task. In a fixed arrangement, the task's messages may be reordered |
| The same, in a team that words its tasks | has the same name, so long as the team has started no new member |
| A model call in an agent's loop | has not been handed back yet |
| Any other model call | has the same conversation, whatever the instructions |
| A tool call | has the same name, and agrees on the arguments that the model wrote |
| A question | is of the same kind. The text of `ctx.ask` is all that says what is asked, so it must be unchanged |

If a step that was taken by its place is then asked for by its key, that match was wrong, and the resume is refused.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from moot.core._data import digest, encode
from moot.core._messages import Message
from moot.journal import _format_1 as format_1
from moot.journal._entries import MEMBERS, MIDDLEWARE, NONE, OUTCOMES, End, Start, is_model_call
from moot.runtime._history import History


class Mismatch(Exception):
    """A recorded step was matched with the wrong step of the resumed run."""

    def __init__(self, step: int) -> None:
        self.step = step


class MemberTask(NamedTuple):
    messages: Sequence[Message]
    #: Whether the order of the messages may differ from the record, and whether their words may.
    any_order: bool
    any_words: bool


class Matcher:
    def __init__(self, history: History) -> None:
        self._history, self._log = history, history.log
        steps = sorted(step for children in history.children.values() for step in children)
        #: The recorded steps that this execution has not reached, in journal order.
        self.unclaimed = dict.fromkeys(steps)
        #: The unclaimed steps that are or contain a side effect that has happened, or may have happened.
        self.unclaimed_side_effects = {
            history.outermost(step) for step in history.intents if step in history.outcomes or step in history.doubts
        }
        self._by_key = {self._log.start(step).key: step for step in steps}
        #: The members and single model calls that were matched by their place, so the match may be wrong.
        self._guessed: set[int] = set()
        #: The teams that have started a member that is not in the record. `_reworded` has the members with a new task.
        self._departed: set[int] = set()
        self._reworded: set[int] = set()
        #: The recorded steps, by parent and then by place. A parent's steps are indexed when a key first fails to
        #: match.
        self._by_place: dict[int, dict[Hashable, deque[int]]] = {}

    def claim(self, key: str, parent: int, kind: str, name: str, given: Any) -> int:
        """The number of the recorded step, or NONE. No step is given twice.

        `given` is a `MemberTask`; a model call's last turn, or None in an
        agent's loop; a tool's arguments; or a question's fields.
        """
        history, number = self._history, self._by_key.get(key, NONE)
        if number in self._guessed and history.mode == "resume":
            raise Mismatch(number)
        number = number if number in self.unclaimed else NONE
        # A model call that was cut short may have been made again, with an edited prompt, as another step.
        missed = number == NONE or (kind == "model" and number not in history.outcomes)
        if missed and parent in history.children and (history.mode != "replay" or kind in MEMBERS):
            by_key, number = number, self._find(parent, kind, name, given, number)
            if number != by_key and (kind in MEMBERS or (kind == "model" and given)):
                self._guessed.add(number)
            if number == NONE and kind in MEMBERS and given.any_words and history.mode != "replay":
                number = self._find_reworded(parent, kind, name)
        self.unclaimed.pop(number, None)
        self.unclaimed_side_effects.discard(number)
        return number

    def task_of(self, member: int, now: list[Message]) -> list[Message]:
        """The task that a member works on. If an edit has reworded the task, the member keeps the recorded one."""
        return self._log.unpack(self._log.start(member).input) if member in self._reworded else now

    def has_recorded_calls(self, agent: int) -> bool:
        """Whether an agent is still being replayed: it was done, or has yet to come to a model call with a reply."""
        children = (step for step in reversed(self._history.children.get(agent, ())) if step in self.unclaimed)
        calls = (step for step in children if is_model_call(self._log.start(step)))
        return bool(self._history.final_outcome(agent)) or any(map(self._has_progress, calls))

    def settle(self, member: int) -> None:
        """Claim all the steps inside a member that keeps its recorded result, so that none counts as missing."""
        inside = [step for step in self._history.children.get(member, ()) if step in self.unclaimed]
        for step in inside:
            inside += self._history.children.get(step, ())
            self.unclaimed.pop(step, None)
            self.unclaimed_side_effects.discard(step)

    def give_back(self, parent: int) -> None:
        """Make all that happened inside a step claimable again, since that step's function is to run once more."""
        inside, recorded = {parent}, self._history.length
        for number, entry in enumerate(self._log.entries[parent:], parent):
            if isinstance(entry, Start) and entry.parent in inside:
                inside.add(number)
                self._guessed.discard(number)
                self._by_key[entry.key], self.unclaimed[number] = number, None
            elif isinstance(entry, End) and entry.step in inside and entry.status in OUTCOMES and number >= recorded:
                self._history.add_outcome(entry)

    def _find(self, parent: int, kind: str, name: str, given: Any, otherwise: int) -> int:
        history = self._history
        if kind in MEMBERS:
            place: Hashable = kind, name, self._task_digest(given.messages, given.any_order)
        elif kind == "model":
            place = kind, given and given.digest
        else:
            place = (kind, name, given["tool"]) if kind == "question" else (kind, name)
        if parent not in self._by_place:
            self._by_place[parent] = self._index(parent)
        candidates = self._by_place[parent].get(place, deque())
        while candidates and candidates[0] not in self.unclaimed:
            candidates.popleft()
        found = (step for step in candidates if step in self.unclaimed)
        if kind == "model":
            return next(filter(self._has_progress, found), otherwise)
        if kind == "tool":
            found = (step for step in found if history.has_begun(step) and self._agrees(step, given))
        return next(found, NONE)

    def _find_reworded(self, parent: int, kind: str, name: str) -> int:
        recorded = () if parent in self._departed else self._by_place[parent].get((kind, name), ())
        for step in recorded:
            if step in self.unclaimed and not self._history.is_outdated(step):
                self._reworded.add(step)
                return step
        self._departed.add(parent)
        return NONE

    def _index(self, parent: int) -> dict[Hashable, deque[int]]:
        places: dict[Hashable, deque[int]] = defaultdict(deque)
        log = self._log
        for step in filter(self.unclaimed.__contains__, self._history.children[parent]):
            start = log.start(step)
            if start.kind in MEMBERS:
                task = log.unpack(start.input)
                places[start.kind, start.name].append(step)
                for content in {self._task_digest(task, any_order) for any_order in (False, True)}:
                    places[start.kind, start.name, content].append(step)
            elif is_model_call(start):
                in_loop = log.start(parent).kind in ("agent", MIDDLEWARE) and len(start.input) < 5
                if not (in_loop and self._history.is_outdated(step)):
                    places["model", None if in_loop else log.turn(start.input[1]).digest].append(step)
            elif start.kind in ("tool", MIDDLEWARE):
                places["tool", start.name].append(step)
            # Each "happened" question is about a different attempt.
            elif start.kind == "question" and start.name != "happened":
                tool = log.get(start.input)["tool"]
                if tool or start.name != "input" or log.start(parent).kind == "human":
                    places["question", start.name, tool].append(step)
        return places

    def _agrees(self, step: int, arguments: dict[str, Any]) -> bool:
        recorded = self._log.get(self._log.start(step).input)
        return all(recorded.get(name, value) == value for name, value in arguments.items())

    def _task_digest(self, task: Sequence[Message], any_order: bool) -> str:
        ignored = format_1.PATTERN_KEYS if self._history.is_format_1 else ()

        def metadata(message: Message) -> dict[str, Any]:
            return {key: value for key, value in message.metadata.items() if key not in ignored}

        parts = [encode((each.sender, each.content, metadata(each))) for each in task]
        return digest(b"any".join(sorted(parts)) if any_order else b"".join(parts))

    def _has_progress(self, step: int) -> bool:
        """Whether a model call has a reply; or its middleware has got one, or has asked a question."""
        history = self._history
        inside = history.children.get(step, ())
        return step in history.outcomes or any(each in history.outcomes or each in history.questions for each in inside)
