"""Who speaks next in a group chat."""

import re
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from inspect import isawaitable
from typing import Any

from moot.ext import (
    Agent,
    Chooser,
    Context,
    InputError,
    Lines,
    Member,
    MemberLike,
    Message,
    MootError,
    Phrase,
    Wording,
    at_least,
    clip,
    head,
    nearest,
    render,
    unknown,
)
from moot.teams._room import name_of, names_of

WAYS = ("round_robin", "auto", "manual")
#: What the selector reads, in tokens: of the task, of the last turn, and of each sentence there that names a member.
TASK_TOKENS, TURN_TOKENS, MENTION_TOKENS = 160, 150, 40
#: The tokens that the selector reads from the instructions of a member with no description. The selector can only
#: answer with a name.
INSTRUCTION_TOKENS = 40
#: A person who chooses the speakers ends the chat with any of these words, unless the word is a member's name.
END_WORDS = ("0", "end", "end the chat", "exit", "quit", "结束", "退出")


class NoSpeaker(Enum):
    """Why nobody speaks next."""

    RULES = "the rules leave nobody"
    ENDED = "a person ended the chat"


class SpeakerSelector:
    """Chooses the next speaker. The rules limit who may speak, and then `speaker` chooses among those members.

    No model or person is asked if only one member may speak. `transitions` lists who may follow each member. Nobody
    speaks more than `max_consecutive` times in a row, and a member who has waited `max_wait` turns is next. With
    "auto", these default to 1 and to twice the number of members.

    A `speaker` function gets the turns so far. It returns a member, several members for the model to choose among, or
    None for any member. `ending` tells the model how the chat ends.
    """

    def __init__(
        self,
        members: Sequence[Member],
        speaker: str | Callable[..., Any],
        first: MemberLike | str | None,
        transitions: Mapping[Any, Sequence[Any]] | None,
        max_consecutive: int | None,
        max_wait: int | None,
        model: Any,
        ending: Sequence[Phrase],
    ) -> None:
        if isinstance(speaker, Member) or not (callable(speaker) or speaker in WAYS):
            raise InputError(unknown("speaker", speaker, WAYS))
        self.names, self.speaker = [member.name for member in members], speaker
        self.first = None if first is None else self._known(first)
        self.transitions = {
            self._known(before): [self._known(each) for each in names_of(after)]
            for before, after in (transitions or {}).items()
        }
        auto = speaker == "auto"
        self.max_consecutive = 1 if max_consecutive is None and auto else max_consecutive
        self.max_wait = 2 * len(members) if max_wait is None and auto else max_wait
        limits = {"max_consecutive": self.max_consecutive, "max_wait": self.max_wait}
        at_least(1, **{key: value for key, value in limits.items() if value is not None})
        described = {member.name: _described(member) for member in members}
        self._chooser = Chooser("Selector", Lines(*ending, Phrase("chat.select")), described, model, think_first=False)
        self.members = [self._chooser.agent()] if auto and len(members) > 1 else []

    def _known(self, member: MemberLike | str) -> str:
        if (name := name_of(member)) not in self.names:
            raise InputError(unknown("member of the chat", name, self.names))
        return name

    async def next(self, ctx: Context, turns: Sequence[Message]) -> str | NoSpeaker:
        allowed = self._allowed(turns)
        if callable(self.speaker) and allowed and (turns or not self.first):
            allowed = await ctx.record("speaker", lambda: self._by_function([*ctx.task, *turns], allowed))
        if len(allowed) < 2 or self.speaker == "round_robin":
            return allowed[0] if allowed else NoSpeaker.RULES
        if self.speaker == "manual":
            return await self._by_hand(ctx, turns, allowed)
        try:
            # In the members' order, so that the same candidates make the same prompt.
            digest = self._digest(ctx.task, turns, ctx.wording)
            return await self._chooser.pick([digest], sorted(allowed, key=self.names.index))
        except InputError:
            raise
        except MootError as error:
            ctx.emit("fallback", error.cause, to=allowed[0])
            return allowed[0]

    def _allowed(self, turns: Sequence[Message]) -> list[str]:
        """Return the members who may speak next, in round-robin order, starting after the last speaker."""
        if not turns:
            return [self.first] if self.first else self.names
        last = turns[-1].sender
        after = self.names.index(last) + 1
        may_follow = self.transitions.get(last, self.names)
        allowed = [name for name in self.names[after:] + self.names[:after] if name in may_follow]
        most = self.max_consecutive
        if most and len(turns) >= most and all(turn.sender == last for turn in turns[-most:]):
            allowed = [name for name in allowed if name != last] or allowed
        if self.max_wait and len(turns) >= self.max_wait:
            heard = {turn.sender for turn in turns[-self.max_wait :]}
            allowed = [name for name in allowed if name not in heard] or allowed
        return allowed

    async def _by_function(self, transcript: list[Message], allowed: list[str]) -> list[str]:
        assert callable(self.speaker)
        chosen = self.speaker(transcript)
        chosen = await chosen if isawaitable(chosen) else chosen
        if chosen is None:
            return allowed
        names = [self._known(each) for each in names_of(chosen)]
        if kept := [name for name in allowed if name in names]:
            return kept
        if set(names).isdisjoint(self.transitions.get(transcript[-1].sender, self.names)):
            raise MootError(
                f"the speaker function chose {names}, but only {allowed} may follow {transcript[-1].sender}"
            )
        return allowed[:1]  # `max_consecutive` or `max_wait` overrules the function

    async def _by_hand(self, ctx: Context, turns: Sequence[Message], allowed: list[str]) -> str | NoSpeaker:
        allowed = sorted(allowed, key=self.names.index)
        numbered = {str(number): name for number, name in enumerate(allowed, 1)}
        listed = ", ".join(f"{number}. {name}" for number, name in numbered.items())
        shown = f"{turns[-1].sender}: {turns[-1].text}" if turns else render(ctx.task)
        # The hint is not part of the question. A recorded answer is found by the question's text, so that text must
        # stay the same for runs that are already waiting.
        ctx.emit("hint", "to end the chat, answer 0 or end")
        for _ in range(3):
            answer = str(await ctx.ask(f"{shown}\n\nWho speaks next? {listed}")).strip()
            if (name := nearest(answer, allowed)) in allowed:
                return str(name)
            if answer in numbered:
                return numbered[answer]
            if nearest(answer, END_WORDS) in END_WORDS and nearest(answer, self.names) not in self.names:
                return NoSpeaker.ENDED
            shown = f"{answer!r} is not one of these."
        raise MootError(f"no speaker was chosen in three tries, among {listed}")

    def _digest(self, task: Sequence[Message], turns: Sequence[Message], wording: Wording) -> Message:
        lines = [wording("chat.task", task=clip(render(task), TASK_TOKENS))]
        if turns:
            last = turns[-1]
            shown = clip(last.text, TURN_TOKENS)
            # A speaker may name the next speaker anywhere in a long turn, so show the text around each name.
            names = "|".join(re.escape(name) for name in self.names if name != last.sender)
            asks = [
                head(last.text[max(found.start() - 40, 0) :], MENTION_TOKENS)
                for found in re.finditer(rf"(?<![A-Za-z0-9])(?:{names})(?![A-Za-z0-9])", last.text, re.IGNORECASE)
            ]
            lines += [
                wording("chat.recent", names=", ".join(turn.sender for turn in turns[-8:])),
                wording("chat.said", name=last.sender, text=shown),
            ]
            lines += [f"…{ask}…" for ask in asks if ask not in shown][-3:]
        return Message("\n".join(lines))


def _described(member: Member) -> str:
    if member.description or not isinstance(member, Agent):
        return member.description
    return head(" ".join(member.fixed_instructions.split()), INSTRUCTION_TOKENS)
