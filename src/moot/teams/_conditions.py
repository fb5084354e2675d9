"""Stop conditions. A condition looks at the turns so far, and returns the reason to stop if there is one."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from moot.ext import Agent, Function, InputError, Member, MemberLike, Message, Phrase, agrees, as_member, at_least
from moot.teams import _stop_words as stop_words
from moot.teams._room import name_of
from moot.teams._steering import decide, field


class Turns(list[Message]):
    #: The member whose work the others are judging.
    author: str | None = None


class Condition:
    """A stop condition for `until=`. Combine conditions with `|` (or) and `&` (and)."""

    parts: Sequence["Condition"] = ()
    #: `by` names the only member whose turns count, if any. `judge` is a member that the condition runs, if any.
    by: str | None = None
    judge: Member | None = None

    async def holds(self, task: Sequence[Message], turns: Sequence[Message]) -> str | None:
        """Return the reason to stop, or `None` to continue."""
        raise NotImplementedError

    def strip(self, text: str) -> str:
        """Return a turn's text without any stop word."""
        for part in self.parts:
            text = part.strip(text)
        return text

    def judges(self) -> list[Member]:
        """The members that this condition runs in order to decide."""
        return [each.judge for each in self.walk() if each.judge]

    def walk(self) -> Iterator["Condition"]:
        """This condition, and all the conditions that it is made of."""
        yield self
        for part in self.parts:
            yield from part.walk()

    def __or__(self, other: "ConditionLike") -> "Condition":
        return _Either(self, as_condition(other))

    def __and__(self, other: "ConditionLike") -> "Condition":
        return _Both(self, as_condition(other))

    def _latest(self, turns: Sequence[Message]) -> Message | None:
        """Return the latest turn that counts for this condition, or None.

        A turn by the member `by` is about the current draft, so it stops counting when the author speaks again.
        """
        watched = (self.by, getattr(turns, "author", None))
        turn = next((turn for turn in reversed(turns) if self.by is None or turn.sender in watched), None)
        return turn if turn and self.by in (None, turn.sender) else None


ConditionLike = Condition | Callable[..., Any]


class _Either(Condition):
    def __init__(self, *parts: Condition) -> None:
        self.parts = parts

    def __str__(self) -> str:
        return " or ".join(map(str, self.parts))

    async def holds(self, task: Sequence[Message], turns: Sequence[Message]) -> str | None:
        return await self.parts[0].holds(task, turns) or await self.parts[1].holds(task, turns)


class _Both(_Either):
    def __str__(self) -> str:
        return f"({' and '.join(map(str, self.parts))})"

    async def holds(self, task: Sequence[Message], turns: Sequence[Message]) -> str | None:
        first = await self.parts[0].holds(task, turns)
        second = first and await self.parts[1].holds(task, turns)
        return second and f"{first} and {second}"


class said(Condition):
    """A stop condition that is true when the latest turn says the stop `word`.

    With `by`, only the turns of that member count. The word must be a line or a sentence of its own, or must open the
    turn in brackets or before punctuation. The word does not count inside a question, a quotation or a code block.

    moot tells the watched agents how to write the word, unless `brief` is false.
    """

    def __init__(self, word: str, by: MemberLike | str | None = None, *, brief: bool = True) -> None:
        if not isinstance(word, str) or not word.strip():
            raise InputError(f"said() takes the word to stop on, not {word!r}")
        self.word, self.by = word.strip(), None if by is None else name_of(by)
        self.brief = brief

    def __str__(self) -> str:
        return f"{self.by or 'a member'} says {self.word}"

    async def holds(self, task: Sequence[Message], turns: Sequence[Message]) -> str | None:
        """Return the reason to stop if the latest turn says the word, or else `None`."""
        turn = self._latest(turns)
        return f"{turn.sender} said {self.word}" if turn and stop_words.find(self.word, turn.text) else None

    def strip(self, text: str) -> str:
        """Return the text without the stop word."""
        return stop_words.remove(self.word, text)


class when(Condition):
    """A stop condition that is true when the function `predicate` returns true for the latest turn.

    The function must have no side effects. Its parameter's annotation says what it gets, as for a function that is a
    member. With `list[Message]`, it gets every turn. With `by`, only the turns of that member count as the latest turn.
    """

    def __init__(self, predicate: Callable[..., Any], by: MemberLike | str | None = None) -> None:
        self._function, self.by = Function(predicate), None if by is None else name_of(by)

    def __str__(self) -> str:
        return self._function.name

    async def holds(self, task: Sequence[Message], turns: Sequence[Message]) -> str | None:
        """Return the reason to stop if the function returns true, or else `None`."""
        turn = self._latest(turns)
        whole = list[Message] in self._function.signature.wants.values()
        return f"{self} held" if turn and await decide(self._function, turns if whole else [turn]) else None


class flagged(Condition):
    """A stop condition that is true when the latest turn sets the flag `key`.

    The flag is a key of the turn's metadata, or a field of its structured output. Any true value counts, unless `value`
    gives the exact value to wait for. With `by`, only the turns of that member count.
    """

    def __init__(self, key: str, by: MemberLike | str | None = None, *, value: Any = True) -> None:
        self.key, self.value, self.by = key, value, None if by is None else name_of(by)

    def __str__(self) -> str:
        return f"{self.key} is flagged"

    async def holds(self, task: Sequence[Message], turns: Sequence[Message]) -> str | None:
        """Return the reason to stop if the latest turn sets the flag, or else `None`."""
        turn = self._latest(turns)
        found = None if turn is None else field(turn, self.key)
        held = bool(found) if self.value is True else found == self.value
        return f"{turn.sender} flagged {self.key}" if turn and held else None


class judged(Condition):
    """A stop condition in which another member, the `sentinel`, decides when to stop.

    The sentinel sees the task and the `last` few turns, and does not speak in the conversation. It is asked after every
    turn, or with `by` only after the turns of that member.
    """

    def __init__(self, sentinel: MemberLike, by: MemberLike | str | None = None, *, last: int = 4) -> None:
        at_least(1, last=last)
        judge = as_member(sentinel)
        if isinstance(judge, Agent):
            judge = judge.briefed(Phrase("judged.brief"), output=bool)
        self.judge = self._judge = judge.as_helper()
        self.by, self.last = None if by is None else name_of(by), last

    def __str__(self) -> str:
        return f"{self._judge.name} calls a stop"

    async def holds(self, task: Sequence[Message], turns: Sequence[Message]) -> str | None:
        """Ask the sentinel. Return the reason to stop if it says yes, or else `None`."""
        if self.by not in (None, turns[-1].sender):
            return None
        verdict = await self._judge.run([*task, *turns[-self.last :]], after=())
        return f"{self._judge.name} called a stop" if agrees(verdict.output) else None


def without_signal(until: Condition | None, turn: Message) -> Message:
    return replace(turn, content=until.strip(turn.content)) if until and isinstance(turn.content, str) else turn


def as_condition(condition: ConditionLike) -> Condition:
    if isinstance(condition, str):
        raise InputError(f"to stop on a word, write said({condition!r}, by=member)")
    return condition if isinstance(condition, Condition) else when(condition)
