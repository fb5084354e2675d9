"""The `Loop` pattern: run one member again and again."""

from typing import Unpack

from moot.ext import (
    Chart,
    Context,
    InputError,
    Member,
    MemberLike,
    Message,
    ReasonCode,
    Stopped,
    TeamFunction,
    Traits,
    as_member,
    at_least,
    frozen,
    unknown,
)
from moot.teams._briefing import brief_speakers
from moot.teams._conditions import ConditionLike, as_condition, without_signal
from moot.teams._room import name_of


@frozen
class Loop(Member):
    """A team that runs one `member` again and again, each time on the output of the round before.

    The loop ends when the condition `until` is true, or after `max_rounds` rounds. If `until` is given and is never
    true, the run ends as "stopped". Each round gets the original task too, unless `show_task` is false or the member is
    a plain function.

    `result` names the member whose latest output is the team's output. `until` and `result` may name members inside the
    repeated member, such as the critic and the writer of a pipeline.
    """

    decides_on_turns = True

    def __init__(
        self,
        member: MemberLike,
        *,
        until: ConditionLike | None = None,
        max_rounds: int = 3,
        result: MemberLike | str | None = None,
        show_task: bool = True,
        **traits: Unpack[Traits],
    ) -> None:
        super().__init__(**traits)
        at_least(1, max_rounds=max_rounds)
        self.until = None if until is None else as_condition(until)
        [self.member] = brief_speakers([as_member(member)], self.until, inner=True)
        self.max_rounds = max_rounds
        self.show_task = show_task and self.member.kind != "function"
        self.result = self.member.name if result is None else name_of(result)
        inner = [each.by for each in self.until.walk() if each.by not in (None, self.member.name)] if self.until else []
        if inner and result is None:
            raise InputError(
                f"{self.name} ends on a message from {inner[0]}, which may be only an approval; "
                "set result= to the member whose message should be the output"
            )
        known = {each.name: each for each in self.member.walk()}
        open_ended = any(isinstance(each, TeamFunction) for each in known.values())  # it may run any member
        for name in [*inner, self.result]:
            if name not in known and not open_ended:
                raise InputError(unknown(f"member of {self.name}", name, known))
        self.members = [self.member, *(self.until.judges() if self.until else ())]

    async def work(self, ctx: Context) -> Message:
        """Run the rounds, and return the latest output of the `result` member."""
        turns: list[Message] = []
        passed: list[Message] = []
        best = None
        for number in range(1, self.max_rounds + 1):
            result = await self.member.run([*ctx.task, *passed] if self.show_task or not passed else passed)
            ctx.details["rounds"] = number
            inner = [step.message.signed(name) for name, step in result.steps.items() if step.status == "done"]
            last = result.message.signed(self.member.name)
            for turn in [*inner, last]:
                turns.append(turn)
                if turn.sender == self.result and (kept := without_signal(self.until, turn)).text.strip():
                    best, ctx.partial = kept, kept.content
            passed = [last] if best is None or self.result == last.sender else [best, result.message]
            if self.until and (reason := await self.until.holds(ctx.task, turns)):
                ctx.reason = reason
                break
        else:
            ctx.reason = f"round limit: all {self.max_rounds} rounds were done"
            if self.until:
                raise Stopped(f"{ctx.reason}, waiting until {self.until}", reason_code=ReasonCode.STEP_LIMIT)
        if best is None:
            raise Stopped(f"{ctx.reason} before {self.result} had given an answer", reason_code=ReasonCode.NO_OUTPUT)
        return best

    def draw(self, chart: Chart) -> None:
        """Draw the member, with an arrow back for the next round."""
        body = chart.member(self.member)
        chart.until(body, self.until, f"after {self.max_rounds} rounds", body, chart.box("mark", "done"))
