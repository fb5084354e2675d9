"""The `GroupChat` pattern: members take turns in one conversation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, Unpack

from moot.ext import (
    REPEATS,
    Chart,
    Context,
    InputError,
    Member,
    MemberLike,
    ModelLike,
    MootError,
    Phrase,
    ReasonCode,
    Result,
    Stall,
    Stopped,
    Traits,
    as_member,
    as_members,
    at_least,
    frozen,
    unknown,
)
from moot.teams._briefing import brief_speakers
from moot.teams._conditions import ConditionLike, Turns, as_condition, said, without_signal
from moot.teams._room import Room, name_of
from moot.teams._speakers import NoSpeaker, SpeakerSelector

#: The most messages from earlier turns of a conversation that a silent member hears when it next speaks.
MOST_UNHEARD = 50
SPEAKERS = {"round_robin": "in turn", "auto": "a model chooses", "manual": "a person chooses"}


@frozen
class GroupChat(Member):
    """A team whose `members` take turns in one shared conversation.

    The chat ends when the condition `until` is true, after `max_turns` turns, or when a person who chooses the speakers
    ends it. If `until` is given and is never true, the run ends as "stopped". The run also stops after `max_repeats`
    turns in a row that are repeated or empty.

    `result` names the member whose last message is the team's output, and is required with `until`. If `result` is a
    member from outside the chat, that member summarises the chat.

    `speaker` says how the next speaker is chosen: "round_robin" (in turn), "auto" (by `selector_model`), "manual" (by a
    person), or a function. The function gets the turns so far, and returns a member, several members for the model to
    choose among, or `None` for any member.

    `first` is the member who speaks first. `transitions` lists who may speak after each member. Nobody speaks more than
    `max_consecutive` times in a row, which with "auto" is 1 by default. A member who has waited `max_wait` turns speaks
    next, which with "auto" is twice the number of members by default.
    """

    words_its_tasks = True
    decides_on_turns = True

    def __init__(
        self,
        members: Sequence[MemberLike],
        *,
        speaker: Literal["round_robin", "auto", "manual"] | Callable[..., Any] = "round_robin",
        until: ConditionLike | None = None,
        max_turns: int = 12,
        result: MemberLike | str | None = None,
        first: MemberLike | str | None = None,
        transitions: Mapping[str, Sequence[str]] | None = None,
        max_consecutive: int | None = None,
        max_wait: int | None = None,
        selector_model: ModelLike = None,
        max_repeats: int | None = REPEATS,
        **traits: Unpack[Traits],
    ) -> None:
        super().__init__(**traits)
        at_least(1, max_turns=max_turns, max_repeats=1 if max_repeats is None else max_repeats)
        self.speakers = as_members(members, self.name, distinct=True)
        self.until = None if until is None else as_condition(until)
        self.max_turns, self.max_repeats = max_turns, max_repeats
        names = [member.name for member in self.speakers]
        if self.until and result is None:
            raise InputError(
                f"{self.name} has until=, so its last message may be only an approval; "
                "set result= to the member whose message should be the output"
            )
        conditions = list(self.until.walk()) if self.until else []
        for name in [*(each.by for each in conditions if each.by), *([result] if isinstance(result, str) else [])]:
            if name not in names:
                raise InputError(unknown(f"member of {self.name}", name, names))
        self.result = None if result is None else name_of(result)
        self.summariser = None if isinstance(result, str | None) or self.result in names else as_member(result)
        self.selector = SpeakerSelector(
            self.speakers, speaker, first, transitions, max_consecutive, max_wait, selector_model, [*self._ending()]
        )
        helpers = [self.summariser, *(each.judge for each in conditions)]
        self.members = [*self.speakers, *self.selector.members, *filter(None, helpers)]

    def _ending(self) -> Iterator[Phrase]:
        """Yield the phrases that tell the speaker selector how the chat ends."""
        for each in self.until.walk() if self.until else ():
            if isinstance(each, said):
                yield Phrase(
                    "chat.ends_on_word" if each.by else "chat.ends_on_anyones_word", name=each.by, word=each.word
                )
            elif each.by:
                yield Phrase("chat.ends_on_turn", name=each.by)
        yield Phrase("chat.most_turns", count=self.max_turns)
        if self.result and not self.summariser:
            yield Phrase("chat.result", name=self.result)

    async def work(self, ctx: Context) -> Any:
        """Run the conversation, and return the last message of the `result` member."""
        room = Room(brief_speakers(self.speakers, self.until, ctx.task), wording=ctx.wording)
        for name, count in ctx.kept.get("unheard", {}).items():  # messages that the member missed in the last run
            if ctx.past and name in room.unheard():
                room.announce(ctx.past.messages(min(count, MOST_UNHEARD)), to=name)
        room.announce(ctx.task)
        try:
            return await self._talk(ctx, room)
        finally:
            ctx.kept["unheard"] = {name: count for name, count in room.unheard().items() if count}

    async def _talk(self, ctx: Context, room: Room) -> Any:
        stall = Stall(self.max_repeats)
        turns = ctx.transcript = Turns()
        turns.author = self.result
        answer = None
        for _ in range(self.max_turns):
            if (speaker := await self.selector.next(ctx, turns)) is NoSpeaker.ENDED:
                ctx.reason = speaker.value
                break
            if speaker is NoSpeaker.RULES:
                ctx.reason = f"nobody may speak after {turns[-1].sender}"
                if self.until:
                    raise Stopped(f"{ctx.reason}, waiting until {self.until}", reason_code=ReasonCode.NO_OUTPUT)
                break
            await room.speak(speaker)
            turn = room.transcript[-1]
            turns.append(turn)
            if self.result in (None, turn.sender) and (kept := without_signal(self.until, turn)).text.strip():
                answer = kept
                ctx.partial = answer.content if self.result else None
            if self.until and (reason := await self.until.holds(ctx.task, turns)):
                ctx.reason = reason
                break
            if stall.after(turn.sender, turn.text):
                raise Stopped(
                    f"stalled: the last {self.max_repeats} turns were repeats or empty", reason_code=ReasonCode.STALLED
                )
        else:
            ctx.reason = f"turn limit: all {self.max_turns} turns were taken"
            if self.until:
                if self.summariser:
                    await self._sum_up_unfinished(ctx, self.summariser, room, turns)
                raise Stopped(f"{ctx.reason}, waiting until {self.until}", reason_code=ReasonCode.STEP_LIMIT)
        if self.summariser and turns:
            return await self._sum_up(ctx, self.summariser, room, turns, final=True)
        if answer is None:
            raise Stopped(
                f"{ctx.reason} before {self.result or 'anyone'} had given an answer", reason_code=ReasonCode.NO_OUTPUT
            )
        return answer

    async def _sum_up(self, ctx: Context, summariser: Member, room: Room, turns: Turns, *, final: bool) -> Result:
        heard = (without_signal(self.until, turn) for turn in turns)
        summary = await summariser.run([*ctx.task, *(turn for turn in heard if turn.text.strip())], final=final)
        turns.append(summary.message)
        room.announce(summary.message)
        return summary

    async def _sum_up_unfinished(self, ctx: Context, summariser: Member, room: Room, turns: Turns) -> None:
        """Make a summary the partial result. If the summariser fails, the chat still stops for its original reason."""
        try:
            ctx.partial = (await self._sum_up(ctx, summariser, room, turns, final=False)).output
        except InputError:
            raise
        except MootError as error:
            ctx.emit("fallback", error.cause)

    def draw(self, chart: Chart) -> None:
        """Draw the speakers, how they are chosen, and how the chat ends."""
        selector = self.selector
        way = SPEAKERS.get(str(selector.speaker)) or f"by {getattr(selector.speaker, '__name__', 'a function')}"
        rules = [f"after {before}: {', '.join(after) or 'nobody'}" for before, after in selector.transitions.items()]
        if selector.speaker == "round_robin" and not (rules or selector.first):
            last, ids = chart.box("mark", way), [chart.member(member) for member in self.speakers]
            for id in ids:
                last = chart.link(last, id)
            again = ids[0]
        else:
            again = chart.box("choice", way, f"first: {selector.first}" if selector.first else "", *rules)
            last = chart.fan(again, self.speakers, chart.box("mark", "one turn"))
        done = chart.box("mark", "done", f"output of {self.result}" if self.result else "")
        if self.summariser:
            summary = chart.member(self.summariser)
            chart.link(summary, done)
            done = summary
        chart.until(last, self.until, f"after {self.max_turns} turns", again, done)
