"""The `Blackboard` pattern: members write in rounds, with no leader, until enough of them agree."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Unpack

from moot.ext import (
    Agent,
    Chart,
    Context,
    InputError,
    Member,
    MemberLike,
    Message,
    Phrase,
    ReasonCode,
    Stopped,
    Traits,
    as_member,
    as_members,
    at_least,
    clip,
    frozen,
    render,
)
from moot.teams._board import Board, Proposal
from moot.teams._moves import move_type
from moot.teams._room import Room

GOAL_TOKENS = 80


@frozen
class Blackboard(Member):
    """A team with no leader, whose `members` write in rounds until enough of them agree on one proposal.

    In the first round every member makes a proposal. In later rounds each member extends, endorses or challenges a
    proposal. A member endorses only one proposal at a time, and extending a proposal also endorses it.

    `quorum` is the number of members who must endorse one proposal, by default a majority. The team's output is that
    proposal, or the text that the `secretary` writes from it. After `max_rounds` rounds with no agreement, the run ends
    as "stopped", and the leading proposal is its partial result.
    """

    words_its_tasks = True
    decides_on_turns = True

    def __init__(
        self,
        members: Sequence[MemberLike],
        *,
        max_rounds: int = 3,
        quorum: int | None = None,
        secretary: MemberLike | None = None,
        **traits: Unpack[Traits],
    ) -> None:
        super().__init__(**traits)
        given = as_members(members, self.name, distinct=True)
        self.max_rounds, self.quorum = max_rounds, len(given) // 2 + 1 if quorum is None else quorum
        at_least(1, max_rounds=max_rounds, quorum=self.quorum)
        if self.quorum > len(given):
            raise InputError(
                f"a quorum of {quorum} is more than the {len(given)} members of {self.name}; lower quorum="
            )
        self.writers = [each.replace(output=str, examples=()) if isinstance(each, Agent) else each for each in given]
        self.secretary = None if secretary is None else as_member(secretary)
        self.members = [*self.writers, *filter(None, [self.secretary])]

    async def work(self, ctx: Context) -> Any:
        """Run the rounds, and return the agreed proposal or the secretary's text."""
        board = Board(ctx.wording, [each.name for each in self.writers])
        room = Room(self.writers, wording=ctx.wording)
        # The task comes last, and the board is not mentioned yet. Otherwise a weak model writes about the meeting
        # instead of the task.
        room.announce([Message(ctx.wording("blackboard.first_round", rounds=self.max_rounds)), *ctx.task])
        ctx.transcript = board.posts
        for each in self.writers:
            if not isinstance(each, Agent) and each.kind != "function":
                room.announce(ctx.wording("blackboard.in_words"), to=each)
        for number in range(1, self.max_rounds + 1):
            await self._round(ctx, board, room, number)
            ranked = board.ranked()
            best = ranked[0] if ranked else None
            ctx.partial = best and board.in_full(best)
            votes = [len(each.endorsers) for each in ranked]
            settled = bool(votes) and votes[0] >= self.quorum and votes.count(votes[0]) == 1
            if settled:
                break
        dissenters = [each.name for each in self.writers if not best or each.name not in best.endorsers]
        dissent = {name: board.stance(name, best) for name in dissenters}
        ctx.details |= {"rounds": number, "proposals": [asdict(each) for each in ranked], "dissent": dissent}
        if best and settled:
            outcome = Phrase("blackboard.agreed", names=", ".join(best.endorsers), id=best.id)
        else:
            outcome = Phrase("blackboard.not_agreed", quorum=self.quorum, rounds=number)
        ctx.reason, output = str(outcome), ctx.partial
        if best and self.secretary:
            written = await self.secretary.run([*ctx.task, *_minutes(board, best, outcome, dissent)], final=settled)
            ctx.partial, output = written.output, written
            board.posts.append(written.message)
        if not settled:
            raise Stopped(ctx.reason, reason_code=ReasonCode.NO_AGREEMENT)
        return output

    async def _round(self, ctx: Context, board: Board, room: Room, number: int) -> None:
        wording = ctx.wording
        if board.by_id:
            goal = clip(render(ctx.task), GOAL_TOKENS)
            values = {"number": number, "rounds": self.max_rounds, "quorum": self.quorum}
            room.announce(wording("blackboard.round", goal=goal, standing=board.standing(), **values))
        elif number > 1:
            room.announce(wording("blackboard.propose_first"))
        for agent in (each for each in self.writers if isinstance(each, Agent)):
            if board.by_id:
                actions, ids = board.choices(agent.name)
                agent = agent.briefed(Phrase("blackboard.brief"), output=move_type(actions, ids), checks=[board.fault])
                room.announce(wording("blackboard.move", ids=", ".join(ids)), to=agent)
                if "propose" in actions:
                    room.announce(wording("blackboard.may_propose"), to=agent)
            room.replace(agent.playing(board))
        results = await room.together(posted=board.post)
        if not any(result.status == "done" for result in results):
            results[0].finished()
        if merged := board.end_round():
            room.announce(merged)

    def draw(self, chart: Chart) -> None:
        """Draw the members, the quorum and the secretary."""
        again = chart.box("mark", "all write at once")
        quorum = chart.fan(again, self.writers, chart.box("choice", f"{self.quorum} endorse one proposal?"))
        chart.link(quorum, again, "no")
        chart.end(quorum, f"after {self.max_rounds} rounds", "stopped")
        if self.secretary:
            chart.end(chart.link(quorum, chart.member(self.secretary), "yes"))
        else:
            chart.end(quorum, "yes")


def _minutes(board: Board, best: Proposal, outcome: Phrase, dissent: dict[str, str]) -> list[Message]:
    """Return the messages that the secretary reads.

    If no member extended a proposal, the members simply chose `best`, so the other proposals are left out.
    """
    wording = board.wording
    others = [each for each in board.proposals() if each is not best and board.has_extensions]
    return [
        Message(board.in_full(best), wording("blackboard.proposal", id=best.id)),
        *(Message(board.in_full(each), wording("blackboard.other_proposal", id=each.id)) for each in others),
        *([Message(wording("blackboard.parts", names=", ".join(best.parts)))] if best.parts else []),
        Message(wording.text(outcome), wording("blackboard.outcome")),
        *(Message(stance, wording("blackboard.dissent", name=name)) for name, stance in dissent.items()),
    ]
