"""The agent loop for one task. The same loop serves both awaiting and streaming."""

from itertools import takewhile
from typing import Any, Literal, Protocol, cast

from msgspec.structs import replace

from moot.agents import _self_check as self_check, _views as views
from moot.agents._compaction import compact, shelve, shrink, without_old_files
from moot.agents._earlier_attempts import already_done
from moot.agents._memory import Memory, Recall
from moot.agents._output import Echoed, Mismatched, Output, Rejected, Unfinished
from moot.agents._registry import ToolRegistry
from moot.agents._roles import EndTurn, Role
from moot.agents._stalls import CallStall, ends_in_a_loop
from moot.agents._text_calls import UnreadableCall, calls_in
from moot.agents._tools import Toolset, presentable, without_repeats
from moot.core._conversations import with_pinned
from moot.core._errors import ModelError, MootError, Stopped
from moot.core._messages import Message
from moot.core._reasoning import has_unclear_tag
from moot.core._reasons import ReasonCode
from moot.core._tokens import head
from moot.core._wording import Wording
from moot.core.requests import ModelLike, Reply, Request, Setup, Stage, ToolSpec, Turn
from moot.journal._entries import NONE
from moot.members._member import Member
from moot.runtime._context import Context, step_of
from moot.runtime._steering import hear_steering

#: A reply with more tool calls than this is runaway repetition, so none of its calls is run.
MOST_CALLS = 100


class AgentSettings(Protocol):
    """What the loop needs of an `Agent`."""

    name: str
    is_helper: bool
    model: ModelLike
    stronger_model: ModelLike
    toolset: Toolset
    spare: Toolset
    roles: tuple[Role, ...]
    memories: list[Memory]
    answers: Output
    think_first: bool
    self_check: bool | str
    compaction: Literal["summarise", "trim"]
    max_steps: int
    max_attempts: int
    max_repeats: int | None
    max_result_tokens: int

    def setup(self, extra: tuple[ToolSpec, ...], instructions: str | None, wording: Wording, stage: Stage) -> Setup: ...
    def summariser(self) -> Member[str]: ...


class AgentLoop:
    view: Turn

    def __init__(self, agent: AgentSettings, ctx: Context, instructions: str | None) -> None:
        """`instructions` is the text from the agent's instructions function, or None if it has no such function."""
        self.agent, self.ctx, self.model, self.instructions = agent, ctx, agent.model, instructions
        kept, self.wording = ctx.kept, ctx.wording
        self.stage: Stage = "work" if agent.think_first else ""
        self.recall = Recall(agent.memories, agent.name, ctx, kept.get("recalled", [])) if agent.memories else None
        self.roles = (*agent.roles, self.recall) if self.recall else agent.roles
        for source in agent.toolset.sources + agent.spare.sources:
            if role := source.role(ctx):
                self.roles = (*self.roles, role)
        self.tools = ToolRegistry(agent.toolset, agent.spare, self.roles, kept, agent.max_result_tokens, self.wording)
        self.stall = CallStall(agent.max_repeats)
        self.steps = self.rejections = 0
        #: The step limit. It grows by one for each call that only asks for the answer as JSON after the reasoning.
        self.most_steps = agent.max_steps
        #: The reply that was last sent back, and the view that ended with it.
        self.rejected: tuple[str, Turn] | None = None
        self.steering: list[Message] = []
        #: The ids of the calls in the view, once a tool has been called.
        self.call_ids: set[str] | None = None

    async def run(self) -> Any:
        agent, ctx = self.agent, self.ctx
        if agent.toolset.sources or agent.spare.sources:
            await self.tools.connect(ctx)
        recalled = await self.recall.opening() if self.recall else ()
        invocation = step_of(ctx).invocation
        heard = [*invocation.feedback, *recalled, *ctx.task, *already_done(ctx)]
        self.view = views.opening(agent.name, ctx.past, heard, self.wording, bool(invocation.feedback))
        is_checked = agent.self_check or any(role.checks_answers for role in self.roles)
        if invocation.is_final and agent.answers.takes_any_text and not is_checked:
            has_tools = bool(agent.toolset.by_name or agent.toolset.sources or agent.spare.specs or agent.spare.sources)
            references = any(role.rewrites_answers for role in self.roles)
            invocation.note("answering", {"tools": has_tools or bool(self.tools.extra()), "references": references})
        text, value = await self._answer(await self._speak())
        if agent.self_check and text is not None:
            ctx.partial = value
            value = await self._self_checked(text, value)
        # One sample of a vote must not recall another sample's answer.
        if self.recall and step_of(ctx).invocation.settings.sample is None:
            is_unchecked = invocation.execution.log.holder(invocation.number) != NONE  # a guardrail may yet block it
            await self.recall.remember([*ctx.task, *([] if is_unchecked else [Message(value, agent.name)])])
        ctx.view, ctx.kept = self.view, dict(self.tools.kept)
        for role in self.roles:
            ctx.kept |= role.to_keep()
        return value

    async def _answer(self, said: EndTurn) -> tuple[str | None, Any]:
        """Send the answer back until it is acceptable. Return its text (None if it was not checked) and its value."""
        while said.checked:
            worked = self.stage == "work"
            try:
                self._refuse_echo(said.text.strip())
                value = await self.agent.answers.accept(self.ctx, self._expanded(said.text), worked=worked)
                for role in self.roles:
                    role.check(value, self.view)
                return said.text, value
            except Unfinished:
                self._ask_for_json()
            except Mismatched as why:
                self._send_back(said.text, why)
                self._move_to("bind")
            except Rejected as why:
                if is_echo := isinstance(why, Echoed):
                    self.view = cast(Turn, self.view.before)
                self._send_back(said.text, why, unseen=is_echo)
                self._move_to("work")
            said = await self._speak()
        return None, said.text

    def _refuse_echo(self, text: str) -> None:
        if text and text == self.wording("agent.name", name=self.agent.name):
            self.wording = self.wording.without("agent.name")  # a model that has copied the line would do so again
            raise Echoed(self.wording("chat.echo"))
        if text == self.wording("agent.turn_ended"):
            raise Echoed(self.wording("chat.echo"))

    def _move_to(self, stage: Stage) -> None:
        """Change the stage. Only an agent that reasons before a typed answer has stages."""
        if self.agent.think_first:
            self.stage = stage

    def _ask_for_json(self) -> None:
        """After the model's reasoning, ask for the answer alone. That call is constrained to the schema."""
        self.view = Turn(self.view, "user", self.wording("output.bind", shape=self.agent.answers.sketch))
        self.stage, self.most_steps = "bind", self.most_steps + 1

    async def _self_checked(self, first: str, value: Any) -> Any:
        """Ask the model to review its answer, and return the final value. Only a clear confirmation keeps the first."""
        question = self.wording("agent.self_check") if self.agent.self_check is True else self.agent.self_check
        self.view = Turn(self.view, "user", self.wording("agent.self_check_reply", question=question))
        self._move_to("work")
        said = await self._speak()
        if not said.checked:
            return said.text
        if self_check.confirms(said.text, first):
            return value
        whole = self_check.correction(said.text, first)
        if whole is None:
            self.view = Turn(self.view, "user", self.wording("agent.self_check_whole"))
        while whole is None:
            said = await self._speak()
            if not said.checked:
                return said.text
            if (whole := self_check.final_answer(said.text, first)) is None:
                self._send_back(said.text, Rejected(self.wording("agent.self_check_not_whole")))
        return value if whole.strip() == first.strip() else (await self._answer(EndTurn(whole, True)))[1]

    async def _speak(self) -> EndTurn:
        """Call the model, and the tools that it asks for, until it says something or a tool ends its turn."""
        agent, ctx = self.agent, self.ctx
        unclear = None
        while self.steps < self.most_steps:
            await self._listen()
            self.steps += 1
            reply = await self._complete()
            if reply.cut_off and self.stage == "work" and reply.text and not reply.calls:
                # The reply is long reasoning, or an endless list that a schema would have ended. A runaway reply is
                # shortened in the view, because the model would otherwise continue it.
                is_runaway = reply.text.lstrip().startswith(("{", "[", "`")) or ends_in_a_loop(reply.text)
                self.view = views.with_reply(self.view, reply, head(reply.text, 50) + "…" if is_runaway else reply.text)
                self._ask_for_json()
                continue
            if reply.cut_off and ends_in_a_loop(reply.text + "".join(call.arguments for call in reply.calls)):
                self._send_back(reply.text, Rejected(self.wording("agent.looping")), unseen=True)
                self._move_to("bind")
                continue
            if reply.cut_off:
                raise ctx.fault(
                    Stopped(
                        "cut off: the reply reached its limit of tokens",
                        reply.text or None,
                        reason_code=ReasonCode.CUT_OFF,
                    )
                )
            if not reply.calls:
                try:
                    text, calls = calls_in(reply.text, self._offered, agent.answers.schema is not None)
                except UnreadableCall:
                    self.view = views.with_reply(self.view, reply, reply.text)
                    self._send_back(reply.text, Rejected(self.wording("calls.written_as_text")))
                    continue
                if not calls and has_unclear_tag(text):
                    if text == unclear:  # stop, because a verdict inside the reasoning could be mistaken for the answer
                        raise ctx.fault(
                            Stopped(
                                f"unclear reply: {agent.name}'s answer may hold its reasoning",
                                text,
                                reason_code=ReasonCode.INVALID_OUTPUT,
                            )
                        )
                    unclear = text
                    self.view = views.with_reply(self.view, reply, text)
                    self._send_back(text, Rejected(self.wording("agent.unclear_reasoning")))
                    continue
                if not calls:
                    text = views.without_label(text, agent.name, self.view)
                    self.view = views.with_reply(
                        self.view, reply, text if text.strip() else self.wording("agent.blank")
                    )
                    # A steering message arrived while the model was writing.
                    if self.steps < self.most_steps and await self._listen():
                        continue
                    return EndTurn(text, True)
                reply = replace(reply, text=text, calls=calls)
            if ending := await self._use_tools(reply):
                self.view = Turn(self.view, "assistant", self.wording("agent.turn_ended"))
                return ending
        raise Stopped(
            f"step limit: {agent.name} had no answer after {agent.max_steps} steps", reason_code=ReasonCode.STEP_LIMIT
        )

    async def _listen(self) -> bool:
        """Add to the view any messages that a person has sent to the run. True if there were some."""
        texts = [] if self.agent.is_helper else await hear_steering(self.ctx, self.steps)
        if texts:
            self.view = views.with_steering(self.view, texts, self.wording)
            self.steering += map(Message, texts)
        return bool(texts)

    def _send_back(self, text: str, why: Rejected, *, unseen: bool = False) -> None:
        """Tell the model why its reply was rejected, or raise `Stopped` after `max_attempts`.

        An `unseen` reply is left out of the view, because a model that sees its own loop or echo continues it.
        """
        agent, ctx = self.agent, self.ctx
        self.rejections += 1
        if self.rejections == agent.max_attempts:
            raise ctx.fault(self._gave_up(text, why)) from None
        ctx.discard()
        ctx.emit("rejected", str(why), attempt=self.rejections)
        if agent.stronger_model and self.rejections == 1:
            self.model = agent.stronger_model
            ctx.emit("escalated", str(why))
        again = self.wording("agent.again", why=why)
        if unseen:
            self.view = views.with_note(self.view, again)
        elif (
            self.rejected
            and self.rejected[0] == text
            and self.view.before
            and self.view.before.before is self.rejected[1]
        ):
            # The model repeated its rejected reply. A weak model copies its last reply, so both are removed from the
            # view before it is asked again.
            self.view = views.with_note(cast(Turn, self.rejected[1].before), again)
        else:
            self.rejected, self.view = (text, self.view), Turn(self.view, "user", again)

    def _offered(self) -> dict[str, ToolSpec]:
        return {spec.name: spec for spec in (*self.agent.toolset.specs, *self.tools.extra())}

    async def _complete(self) -> Reply:
        """Get one reply. A view that nearly fills the context window, or that is too long, is compacted first."""
        compactable = True
        while True:
            setup = self.agent.setup(self.tools.extra(), self.instructions, self.wording, self.stage)
            try:
                return await self.ctx.call_model(Request(setup, self.view, model=self.model, compactable=compactable))
            except ModelError as error:
                if error.kind != "overflow":
                    raise
                if compacted := await self._compacted():
                    self.view = compacted
                elif error.reason_code is ReasonCode.NEARLY_FULL:
                    compactable = False  # only our estimate said that the window is full, so send the request anyway
                else:
                    raise

    async def _compacted(self) -> Turn | None:
        ctx, how = self.ctx, "trimmed"

        async def summarise(brief: str, messages: list[Message]) -> str | None:
            nonlocal how
            if self.agent.compaction == "trim":
                return None
            try:
                summary = (await self.agent.summariser().run(brief, after=messages)).text
            except MootError as error:
                how = f"trimmed, since summarising failed: {error.cause}"
                return None
            how = "summarised"
            return summary

        whole = with_pinned(ctx.past.pinned if ctx.past else (), ctx.task)
        files = [message for message in whole if message.file]
        if view := shelve(self.view, files, self.tools.shelve) or shrink(self.view, self.tools.shrink):
            ctx.emit("compacted", "long texts are offered through tools", before=self.view.size, after=view.size)
            return view
        first = [*takewhile(lambda message: message.role == "user", whole)] or whole[:1]
        first = without_old_files(first, ctx.task, self.view.size // 4)
        latest = [message for message in ctx.task if message.role == "user" or message is ctx.task[-1]] + self.steering
        reminder = "\n".join(role.reminder() for role in self.roles)
        if view := await compact(self.view, first, latest, reminder, summarise, self.wording):
            ctx.emit("compacted", how, before=self.view.size, after=view.size)
        return view

    async def _use_tools(self, reply: Reply) -> EndTurn | None:
        calls = without_repeats(reply.calls)
        if len(calls) > MOST_CALLS:
            self.view = Turn(self.view, "assistant", reply.text or self.wording("agent.blank"))
            why = self.wording("calls.too_many", count=f"{len(calls):,}", limit=MOST_CALLS)
            self._send_back(why, Rejected(why))
            return None
        move = "\n".join([call.name + call.arguments for call in calls])
        if self.stall.would_stall(move):
            raise self.ctx.fault(
                Stopped(
                    f"stalled: {self.agent.name} keeps making the same call to {calls[0].name}",
                    reason_code=ReasonCode.STALLED,
                )
            )
        if self.call_ids is None:
            self.call_ids = {call.id for turn in self.view.chain() for call in turn.calls}
        shown = presentable(calls, self.call_ids)
        view = views.with_reply(self.view, reply, reply.text, shown)
        answers = await self.tools.answer(self.ctx, calls, reply.offered)
        results = [self.wording("calls.done") if isinstance(answer, EndTurn) else answer for answer in answers]
        self.stall.note(move, [*results, *self.tools.images])
        if self.stall.is_near:
            results[-1] += "\n\n" + self.wording("calls.repeated")
        for call, result in zip(shown, results, strict=True):
            view = Turn(view, "tool", result, call_id=call.id)
        self.view = views.with_images(view, self.tools.images, self.wording)
        return next((answer for answer in answers if isinstance(answer, EndTurn)), None)

    def _expanded(self, text: str) -> str:
        for role in self.roles:
            text = role.expand(text, self.agent.answers.schema is not None)
        return text

    def _gave_up(self, text: str, why: Rejected) -> Stopped:
        name = self.agent.name
        if not text.strip():
            return Stopped(f"stalled: {name} keeps giving empty replies", reason_code=ReasonCode.STALLED)
        return Stopped(
            f"no valid output from {name} in {self.agent.max_attempts} attempts. {why}",
            text,
            reason_code=ReasonCode.INVALID_OUTPUT,
        )
