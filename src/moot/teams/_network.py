"""The `Network` pattern: peers that send each other messages and hand off the task."""

import asyncio
import re
from collections import deque
from collections.abc import Mapping, Sequence
from contextvars import copy_context
from typing import Any, NamedTuple, Unpack

from moot.ext import (
    REPEATS,
    TEXT,
    Agent,
    BuiltinTool,
    Chart,
    Context,
    EndTurn,
    InputError,
    Member,
    MemberLike,
    Message,
    MootError,
    Phrase,
    ReasonCode,
    Rejected,
    Result,
    Role,
    Stall,
    Stopped,
    Traits,
    as_members,
    at_least,
    enum_schema,
    frozen,
    unknown,
)
from moot.teams._echoes import SHORTEST_ECHO, without_echo
from moot.teams._narrowed import NarrowedTool
from moot.teams._room import Room, name_of, names_of
from moot.teams._steering import roster

#: The verb for each tool, as used in a run's record and in the reason for a stall.
VERBS = {"send": "tells", "ask": "asks", "handoff": "hands off to"}


@frozen
class Network(Member):
    """A team of peers that send each other messages, ask questions, and hand off the task (a swarm).

    `first` gets the task, and holds it until a handoff to another peer. `links` lists the peers that each peer may
    write to, by default all the others. Peers that are not agents can only answer.

    The run ends when a peer finishes and the messages already sent have been read. It also ends when all the peers are
    idle, and the output is then the last answer of the peer that holds the task. The run ends as "stopped" after
    `max_turns` turns, or when peers repeat themselves `max_repeats` times.
    """

    words_its_tasks = True
    decides_on_turns = True

    def __init__(
        self,
        members: Sequence[MemberLike],
        *,
        links: Mapping[str, Sequence[str]] | None = None,
        first: MemberLike | str | None = None,
        max_turns: int = 30,
        max_repeats: int | None = REPEATS,
        **traits: Unpack[Traits],
    ) -> None:
        super().__init__(**traits)
        at_least(1, max_turns=max_turns, max_repeats=1 if max_repeats is None else max_repeats)
        peers = {each.name: each for each in as_members(members, self.name, distinct=True)}
        self.first = next(iter(peers)) if first is None else name_of(first)
        self.max_turns, self.max_repeats = max_turns, max_repeats
        given = {name_of(key): names_of(to) for key, to in (links or {}).items()}
        for name in [self.first, *given, *(each for to in given.values() for each in to)]:
            if name not in peers:
                raise InputError(unknown(f"member of {self.name}", name, peers))
        self.links = {
            name: [to for to in given.get(name, peers if links is None else ()) if to != name] for name in peers
        }

        self.rosters = {name: roster(peers[each] for each in to) for name, to in self.links.items()}

        def briefed(agent: Agent) -> Agent:
            others = self.rosters[agent.name]
            return agent.briefed(Phrase("network.brief", peers=others)) if others else agent

        self.members = [briefed(each) if isinstance(each, Agent) else each for each in peers.values()]

    async def work(self, ctx: Context) -> Message:
        """Deliver the task and the peers' messages until the run ends, and return the answer."""
        post = _Post(self, ctx)
        async with asyncio.TaskGroup() as post.group:
            post.deliver(post.holder, _Letter(ctx.task))
        if not post.final and (post.unread or post.answers > 1) and post.peers[post.holder].writes:
            # Ask the task's holder for a final answer. Its last message may have been only "waiting" or "thanks", and
            # it has not seen the other peers' plain answers.
            async with asyncio.TaskGroup() as post.group:
                post.deliver(post.holder, _Letter([*post.unread, Message(ctx.wording("network.close"))]))
        if post.final:
            ctx.reason = f"{post.final.sender} finished"
            return post.final
        if not post.answer:
            raise Stopped(f"all are idle, and {post.holder} has not answered", reason_code=ReasonCode.NO_OUTPUT)
        ctx.reason = f"all are idle, and {post.holder} holds the task"
        return post.answer

    def draw(self, chart: Chart) -> None:
        """Draw the peers, and who may write to whom."""
        ids = {peer.name: chart.member(peer) for peer in self.members}
        chart.link(chart.box("mark", "start", f"at most {self.max_turns} turns"), ids[self.first])
        for peer in self.members:
            for to in self.links[peer.name] if isinstance(peer, Agent) else ():
                chart.link(ids[peer.name], ids[to], "writes to")
        chart.end(chart.box("mark", "one finishes, or all are idle"))


class _Letter(NamedTuple):
    messages: Sequence[Message]
    #: For a question: the peer that asked, and the future that gets the answer.
    asker: str = ""
    reply: "asyncio.Future[str] | None" = None


class _Post:
    """The messages between the peers in one run.

    Each change of state comes directly after a recorded step, so a resumed run makes the changes in the same order.
    """

    group: asyncio.TaskGroup
    turns = answers = 0
    stalled = ""
    final: Message | None = None
    answer: Message | None = None

    def __init__(self, team: Network, ctx: Context) -> None:
        self.team, self.ctx = team, ctx
        self.peers = {each.name: _Peer(each, self) for each in team.members}
        self.room = Room(
            [each.playing(self.peers[each.name]) if isinstance(each, Agent) else each for each in team.members]
        )
        # A conversation goes on with the peer who held the task last.
        last = ctx.kept.get("holder") or (ctx.past.said[-1].sender if ctx.past and ctx.past.said else "")
        self.holder = ctx.kept["holder"] = last if last in self.peers else team.first
        self.stall, self.context = Stall(team.max_repeats), copy_context()
        self.unread: list[Message] = []
        ctx.details |= {"mail": [], "deadlocks": [], "errors": {}}

    def deliver(self, to: str, letter: _Letter) -> None:
        peer = self.peers[to]
        peer.mailbox.append(letter)
        if not peer.busy:
            peer.busy = True
            # Run in the network's context and not in the sender's, because the sender's turn may end first.
            self.group.create_task(self._serve(peer), context=self.context.copy())

    async def _serve(self, peer: "_Peer") -> None:
        ctx = self.ctx
        while peer.mailbox:
            # Take the waiting letters up to and including the first question, because a turn gives only one answer.
            count = await ctx.record("receive", peer.due, peer.name)
            letters = [peer.mailbox.popleft() for _ in range(count)]
            if self.stalled:
                raise Stopped(f"stalled: {self.stalled}", reason_code=ReasonCode.STALLED)
            if self.turns >= self.team.max_turns and not self.final:
                raise Stopped(
                    f"turn limit: all {self.team.max_turns} turns were taken", reason_code=ReasonCode.STEP_LIMIT
                )
            self.turns += 1
            peer.begin_turn(letters[-1])
            for letter in letters:
                self.room.announce(letter.messages, to=peer.name)
            [result] = await self.room.together(
                [peer.name], posted=lambda result: None, final=self._answers_alone(peer)
            )
            await ctx.record("turn", lambda: None, peer.name)
            self._after_turn(peer, result, letters[-1])
        peer.busy = False

    def _answers_alone(self, peer: "_Peer") -> bool:
        """Whether a plain answer from this peer would be the output. The peer that handed the task off is done."""
        others_are_idle = not any(each.busy and not each.leaving for each in self.peers.values() if each is not peer)
        is_quiet = not (self.final or self.unread or self.answers or peer.asked or peer.mailbox)
        return peer.name == self.holder and others_are_idle and is_quiet

    def _after_turn(self, peer: "_Peer", result: Result, letter: _Letter) -> None:
        failed = result.status != "done" and (peer.name != self.holder or self.final)
        if failed:  # the others can still do the task
            self.ctx.details["errors"][peer.name] = result.reason
        excuse = Message(self.ctx.wording("network.no_answer", name=peer.name, cause=result.reason))
        said = (excuse if failed else result.message).signed(peer.name)
        if peer.passing:
            peer.post_letter(self.ctx, *peer.passing)
            peer.passing = None
        if letter.reply:
            self.peers[letter.asker].waits_on.remove(peer.name)
            self.peers[letter.asker].notice_turn_limit()
            letter.reply.set_result(said.text)
        elif peer.leaving == "finish" and not failed:
            self.final = self.final or said
        elif not peer.leaving and peer.name == self.holder:
            self.answer, self.ctx.partial = said, said.content
            self.answers += 1
        elif not peer.leaving:
            self.unread.append(said)


def _whole_and_opening(text: str) -> list[str]:
    return [text, re.split("(?<=[.。])", text)[0]]


class _Peer(Role):
    def __init__(self, member: Member, post: _Post) -> None:
        self.name, self.post, self.writes = member.name, post, isinstance(member, Agent)
        self.mailbox: deque[_Letter] = deque()
        self.busy = self.asked = self.has_written = self.has_ended_by_tool = False
        #: Texts that the peer has just received. An answer that only repeats one of them is sent back once.
        self.doubted: set[str] = set()
        self.waits_on: list[str] = []
        #: The tool, the peer and the text of each letter of this turn.
        self.written: set[tuple[str, str, str]] = set()
        #: For each tool, the peers that it may be used on in this turn.
        self.reach: dict[str, list[str]] = {}
        #: `leaving` names the tool that is ending the peer's turn, if any. `passing` is a handoff that is sent once
        #: every tool call has its result.
        self.leaving = ""
        self.passing: tuple[str, _Letter] | None = None

    def due(self) -> int:
        return next((n for n, letter in enumerate(self.mailbox, 1) if letter.reply), len(self.mailbox))

    def begin_turn(self, letter: _Letter) -> None:
        """Reset the peer for a new turn, and decide whom it may write to.

        A peer's tools change only at its own steps, so its model requests do not depend on the other peers' progress.
        """
        post, asker = self.post, letter.asker
        self.leaving, self.asked, self.written = "", bool(asker), set()
        receipts = ["network.sent", *(["calls.done"] if self.has_ended_by_tool else [])]
        self.doubted = {each for key in receipts for each in _whole_and_opening(post.ctx.wording(key))}
        if len((latest := letter.messages[-1].text.strip()).encode()) >= SHORTEST_ECHO:
            self.doubted.add(latest)
        links = [] if post.final else post.team.links[self.name]
        self.reach = {
            "send": [to for to in links if to != asker],
            "ask": [to for to in links if not post.peers[to].chain_to(self.name)],
            "handoff": links if post.holder == self.name and not asker else [],
        }
        self.notice_turn_limit()

    def notice_turn_limit(self) -> None:
        """Stop offering the tools for writing to peers when no turn is left in which a letter could be read."""
        if self.post.turns >= self.post.team.max_turns:
            self.reach = {tool: [] for tool in self.reach}

    def tools(self) -> Sequence[BuiltinTool]:
        wording = self.post.ctx.wording
        tools = [BuiltinTool(self.finish, wording("network.answer" if self.asked else "network.finish"), answer=TEXT)]
        # A peer answers a question in plain text, so it does not need `finish`. But some services refuse a request that
        # has tool calls in its history and offers no tools.
        tools[0].offered = not self.asked or self.has_written or self.has_ended_by_tool
        fields: dict[str, Any] = {"to": enum_schema(self.post.team.links[self.name]), "text": TEXT}
        for name, reach in self.reach.items() if fields["to"]["enum"] else ():
            tool = BuiltinTool(getattr(self, name), wording(f"network.{name}"), **fields)
            tools.append(NarrowedTool(tool, to=enum_schema(reach)))
        return tools

    def expand(self, text: str, in_json: bool) -> str:
        wording = self.post.ctx.wording
        if text.strip() in self.doubted:
            self.doubted.clear()
            raise Rejected(wording("chat.echo"))
        told = [wording(f"network.{key}", peers="") for key in ("brief", "close", "finish", "answer", *VERBS)]
        told.append(wording("agent.name", name=self.name))
        return without_echo(text, told, wording, in_json=in_json, roster=self.post.team.rosters[self.name])

    async def _mail(self, ctx: Context, tool: str, to: str, text: str) -> Message:
        post, verb, self.has_written = self.post, VERBS[tool], True
        await ctx.record("mail", lambda: None, [verb, to, text])
        if post.final:
            raise MootError(ctx.wording("network.finished", name=post.final.sender))
        move = "a mere note" if tool == "handoff" and len(text) < 40 else text
        if (tool, to, text) in self.written:  # to write it a third time would only lead to a stall
            self.reach[tool] = [each for each in self.reach[tool] if each != to]
        self.written.add((tool, to, text))
        if post.stall.after(f"{self.name} {verb} {to}", move):
            post.stalled = f"{self.name} {verb} {to} again and again"
        return Message(text, post.ctx.wording(f"network.{tool}_label", name=self.name), "assistant", to=to)

    def post_letter(self, ctx: Context, to: str, letter: _Letter) -> None:
        message = letter.messages[-1]
        ctx.emit("mail", message.text, to=to)
        self.post.ctx.details["mail"].append({"from": self.name, "to": to, "text": message.text})
        self.post.deliver(to, letter)

    async def send(self, ctx: Context, to: str, text: str) -> str:
        self.post_letter(ctx, to, _Letter([await self._mail(ctx, "send", to, text)]))
        return ctx.wording("network.sent")

    async def ask(self, ctx: Context, to: str, text: str) -> str:
        message = await self._mail(ctx, "ask", to, text)
        if cycle := self.post.peers[to].chain_to(self.name):
            names = " -> ".join([self.name, *cycle])
            self.post.ctx.details["deadlocks"].append([self.name, *cycle[:-1]])
            ctx.emit("deadlock", names)
            raise MootError(ctx.wording("network.deadlock", names=names))
        reply = asyncio.get_running_loop().create_future()
        self.post_letter(ctx, to, _Letter([message], self.name, reply))
        self.waits_on.append(to)
        return str(await ctx.wait(asyncio.shield(reply)))

    def chain_to(self, name: str) -> list[str]:
        """Return the chain of peers from this peer to `name`, each waiting for the next. Empty if there is none."""
        if self.name == name:
            return [name]
        chains = (self.post.peers[other].chain_to(name) for other in self.waits_on)
        return next(([self.name, *chain] for chain in chains if chain), [])

    async def handoff(self, ctx: Context, to: str, text: str) -> EndTurn:
        post = self.post
        message = await self._mail(ctx, "handoff", to, text)
        if post.holder != self.name or self.leaving:
            raise MootError(ctx.wording("network.not_holder", name=post.holder))
        # The task is sent along if the receiver has not seen it, so that no peer has to retype it.
        task = [each for each in post.ctx.task if each not in post.room.view(to)]
        post.holder, post.answer, post.answers = to, None, 0
        post.ctx.kept["holder"], self.has_ended_by_tool = to, True
        self.leaving, self.passing = "handoff", (to, _Letter([*task, message]))
        return EndTurn(ctx.wording("network.handed_off", name=to, text=text), checked=False)

    async def finish(self, ctx: Context, answer: str) -> EndTurn:
        if not self.asked:  # if the peer was asked a question, this only answers that question
            self.leaving = self.leaving or "finish"
        self.has_ended_by_tool = True
        return EndTurn(answer, checked=True)
