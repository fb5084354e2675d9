"""Messages that a person adds to a live run. Each is recorded at once, and again when an agent hears it."""

from collections import defaultdict
from typing import Any, Self

from moot.core._results import Result
from moot.journal._entries import Note
from moot.journal._letters import STEERED, Steer
from moot.runtime._context import Context, step_of
from moot.runtime._execution import Execution
from moot.runtime._history import History
from moot.runtime._steps import Invocation


class Steering:
    """One execution's steering messages, each known by the number of its note."""

    def __init__(self) -> None:
        self.texts: dict[int, str] = {}
        self.ids: set[str] = set()
        #: The messages that were heard, by the agent and by how many model calls it had made until then.
        self.heard: dict[tuple[int, int], list[int]] = {}
        self.heard_by: dict[int, set[int]] = defaultdict(set)
        self._is_read = False

    def read(self, history: History) -> Self:
        for number in range(0 if self._is_read else history.length):
            if isinstance(note := history.log.entries[number], Note) and note.data:
                if note.kind == STEERED:
                    self.add(number, note.data["text"], note.data["id"])
                elif note.kind == "heard":
                    self.hear(note.step, note.data["calls"], note.data["messages"])
        self._is_read = True
        return self

    def add(self, number: int, text: str, letter_id: str) -> None:
        self.texts[number] = text
        self.ids.add(letter_id)

    def hear(self, agent: int, calls: int, numbers: list[int]) -> None:
        self.heard.setdefault((agent, calls), []).extend(numbers)
        for number in numbers:
            self.heard_by[number].add(agent)


def _steering(execution: Execution) -> Steering:
    return execution.shared(Steering).read(execution.history)


def _may_have_steering(execution: Execution) -> bool:
    return bool(execution.history.length) or execution.has_shared(Steering)


def record_steering(root: Invocation, letter: Steer) -> None:
    execution = root.execution
    if letter.id not in (steering := _steering(execution)).ids and not root.result:
        data = letter.as_recorded(root.scrubber)
        steering.add(execution.add(Note(root.number, execution.log.now(), STEERED, data)), data["text"], letter.id)
        execution.spawn(execution.commit())


async def hear_steering(ctx: Context[Any], calls: int) -> list[str]:
    """The steering messages for an agent that has made `calls` model calls, after they pass its middleware."""
    agent = step_of(ctx).invocation
    if not (texts := _take(agent, calls)):
        return []

    async def as_it_is(text: str) -> str:
        return text

    texts = [await agent.hooks.active().call("on_steer", ctx, text, as_it_is) for text in texts]
    if not agent.execution.matcher.has_recorded_calls(agent.number):
        agent.note("corrected", {"texts": agent.scrubber.value(texts)})
    return texts


def _take(agent: Invocation, calls: int) -> list[str]:
    """Take the messages that came while an agent was working, and any earlier ones that no agent has heard."""
    execution = agent.execution
    if not _may_have_steering(execution) or not (steering := _steering(execution)).texts:
        return []
    if recorded := steering.heard.pop((agent.number, calls), None):
        return [steering.texts[number] for number in recorded]
    if execution.history.read_only or execution.matcher.has_recorded_calls(agent.number):
        return []
    heard_by = steering.heard_by
    # What nobody had heard when the run was spread is left to its first part.
    first = execution.part.spread.number if execution.part and execution.part.position else 0
    texts = [n for n in steering.texts if n > first]
    new = [n for n in texts if agent.number not in heard_by[n] and (agent.number < n or not heard_by[n])]
    if new:
        agent.note("heard", {"calls": calls, "messages": new})
        for number in new:
            heard_by[number].add(agent.number)
    return [steering.texts[number] for number in new]


def note_unheard(execution: Execution, result: Result[Any]) -> None:
    """Report on the result any steering message that came too late, so that the run does not seem to have used it."""
    if not _may_have_steering(execution):
        return
    steering = _steering(execution)
    if result.status == "done" and (texts := [text for n, text in steering.texts.items() if not steering.heard_by[n]]):
        result.details["unheard"] = texts
        result.reason = f"{result.reason}; no agent was left to hear a steering message".lstrip("; ")
