"""What is under way in a run: an `Invocation` for each running member, and a `Step` for each effect."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, ClassVar, NamedTuple, NoReturn, Protocol

from moot.core import _forks as forks
from moot.core._conversations import Conversation
from moot.core._data import digest
from moot.core._errors import ReplayError
from moot.core._messages import Message
from moot.core._reasons import ReasonCode
from moot.core._recorded_errors import ErrorInfo
from moot.core._results import Result
from moot.core._scrubbing import Scrubber
from moot.core._usage import Budget, Usage
from moot.core._wording import Language
from moot.core.requests import Reply, Request
from moot.journal._entries import NONE, RUNTIME_NOTES, End, Note, Start, StepStatus
from moot.runtime._blocking import Block
from moot.runtime._board import Board
from moot.runtime._budgets import Budgets
from moot.runtime._cancellation import SPREAD, Cancellation, CancelScope
from moot.runtime._children import Children
from moot.runtime._clock import Timer
from moot.runtime._control import Subscriber
from moot.runtime._execution import Execution
from moot.runtime._hooks import Hooks
from moot.runtime._ledger import Ledger, ToolRecord
from moot.runtime._matching import Mismatch
from moot.runtime._meters import Meter
from moot.runtime._scopes import Scope
from moot.runtime._settings import Gate, Place, Settings
from moot.runtime._slots import Slot
from moot.runtime._timeouts import seconds_used

#: The step that the running code belongs to.
current: ContextVar["Step | None"] = ContextVar("moot", default=None)
forks.in_child(lambda: current.set(None))  # a child that a tool forks is in no run
#: The name of the running tool, where an executor calls it apart from its step.
detached_tool: ContextVar[str] = ContextVar("moot.tool", default="")


class Claim(NamedTuple):
    """A step's identity in the journal."""

    #: What makes two steps the same call: the kind, the name and a hash of the input.
    identity: str
    key: str
    #: NONE unless an earlier execution recorded the step.
    number: int
    #: Whether the recorded step has a different input, and so was matched by its place.
    edited: bool = False


class Answered(NamedTuple):
    reply: Reply
    #: The steps that hold the reply.
    steps: Sequence[int]


class Services(NamedTuple):
    """What the kernel needs from the layers above it."""

    call_model: Callable[["Step", Request, bool], Awaitable[Answered]]
    #: Takes the reply of a step out of the response cache.
    forget_reply: Callable[[Execution, int], None]
    #: Finds a missing model, key or price before anything is spent.
    check_models: Callable[[Iterable[Any], Settings, Budget], None]
    read_task: Callable[[Any], list[Message]]
    #: The subscribers that the user has turned on, such as logs and traces.
    observe: Callable[[Execution], Sequence[Subscriber]]


class Step(CancelScope):
    __slots__ = (
        *("_counts", "edited", "execution", "hooks", "identity", "invocation", "key", "kind", "name"),
        *("output", "tool", "usage"),
    )

    def __init__(self, parent: "Step", kind: str, name: str, claim: Claim, hooks: Hooks | None = None) -> None:
        self._identify(parent.execution, parent, kind, name, claim)
        self.hooks: Hooks = hooks or parent.hooks
        #: The member that this step belongs to.
        self.invocation: Invocation = parent.invocation

    def _identify(self, execution: Execution, parent: "Step | None", kind: str, name: str, claim: Claim) -> None:
        CancelScope.__init__(self, parent, claim.number)
        self.execution: Execution = execution
        self.kind, self.name, self.identity, self.key = kind, name, claim.identity, claim.key
        self.edited = claim.edited
        self._counts: dict[str, int] = {}
        #: What is recorded with the step's ending, however it ends.
        self.output: Any = None
        self.usage: Usage | None = None
        #: If this is a tool call, its entry in the ledger.
        self.tool: ToolRecord | None = None

    def claim(self, kind: str, name: str, content: str, given: Any = None, variant: str = "") -> Claim:
        """Identify the next step inside this one, by a hash of its input. `given` is as for `Matcher.claim`.

        `variant` tells apart members that have the same name.
        """
        if self.cancellation or self.invocation.result:  # only a task that outlived its step can get here
            raise asyncio.CancelledError
        identity, execution = f"{kind} {name} {content}", self.execution
        count = self._counts[identity + variant] = self._counts.get(identity + variant, 0) + 1
        key = digest(f"{self.key} {count} {identity}{variant}".encode())
        try:
            number = (
                execution.matcher.claim(key, self.number, kind, name, given)
                if execution.history.children or execution.matcher.unclaimed
                else NONE
            )
        except Mismatch:
            what = name or "a model call"
            self.refuse(f"a new step has been put before {what}, which is so like it that the two cannot be told apart")
        if number == NONE:
            return Claim(identity, key, NONE)
        recorded_key = execution.log.start(number).key
        return Claim(identity, recorded_key, number, recorded_key != key)

    def refuse(self, difference: str) -> NoReturn:
        """End a resume whose code no longer fits the record. The run is left as it was."""
        advice = "Resume it with the earlier code, or start anew with rerun"
        error = ReplayError(f"the run cannot go on with this code: {difference}. {advice}")
        self.execution.refuse(error.locate(self.invocation.path, self.execution.id))
        raise asyncio.CancelledError

    def require_questions_asked(self) -> None:
        """Before middleware lets a call go on: a question that it asked about that call must not have been dropped."""
        history, unclaimed = self.execution.history, self.execution.matcher.unclaimed
        for step in history.children.get(self.number, ()):
            if (kind := history.log.start(step).kind) in ("model", "tool") and step in unclaimed:
                return
            if kind == "question" and step in unclaimed and step in history.questions:
                self.refuse("a middleware has asked a person about this call, and no longer asks that")

    def record_start(self, given: Any, name: str = "", facts: dict[str, Any] | None = None) -> None:
        """Write the step's start, unless an earlier execution has."""
        if self.number == NONE and self.parent:
            now = self.execution.log.now()
            start = Start(self.key, self.parent.number, now, self.kind, name or self.name, given, facts)
            self.number = self.execution.add(start)

    def record_end(self, status: StepStatus, reason: str = "", error: ErrorInfo | None = None) -> End:
        end = End(self.number, self.execution.log.now(), status, self.output, self.usage, reason, error or "")
        if self.cancellation != SPREAD or not (self is self.invocation or self.kind == "question"):
            self.execution.add(end)
        return end

    def note(self, kind: str, data: dict[str, Any] | None = None, usage: Usage | None = None) -> None:
        if kind not in RUNTIME_NOTES:  # the kernel's own notes hold only entry numbers or scrubbed text
            data = self.scrubber.value(data)
        self.execution.add(Note(self.number, self.execution.log.now(), kind, data, usage))

    def set_output(self, output: Any) -> None:
        self.output = output

    def set_usage(self, usage: Usage | None) -> None:
        self.usage = usage

    def enter_in_ledger(self, *, side_effect: bool) -> ToolRecord:
        in_doubt = self.number in self.execution.history.doubts
        ledger = self.invocation.ledger
        self.tool = ledger.begin(self.identity, self.number, self.key, side_effect=side_effect, in_doubt=in_doubt)
        return self.tool

    def restart(self) -> None:
        """Prepare to run the step's function again in this execution. What it did through its context is reused."""
        self._counts.clear()
        self.execution.matcher.give_back(self.number)

    @property
    def scrubber(self) -> Scrubber:
        return self.hooks.scrubber

    @property
    def idempotency_key(self) -> str:
        """A key that is unique to this call among all runs, and the same on every resume and retry."""
        return digest(self.execution.id.encode()) + digest((self.tool or self).key.encode())

    def enter(self) -> None:
        if isinstance(parent := self.parent, Step):
            parent.add_child(self)
            parent.invocation.ledger.clear_faults()

    def leave(self) -> None:
        self.task = None
        if self.parent:
            self.parent.remove_child(self)

    def cancel(self, cancellation: Cancellation) -> None:
        if self.parent:
            self.execution.replayer.dropped.update(scope.number for scope in self.walk() if not scope.cancellation)
        super().cancel(cancellation)

    async def block(self, block: Block) -> NoReturn:
        """Wait until the step is cancelled, because it cannot go on in this execution."""
        while True:
            await self.execution.blocker.block(self, block, self.execution.loop.create_future())

    def give_up_slots(self) -> None:
        """Free the step's slots before a long wait, so that other members can work meanwhile."""
        for slot, usage in self.invocation.slots:
            slot.lend(usage)

    async def regain_slots(self) -> None:
        for slot, _ in self.invocation.slots:
            if not slot.held:
                await self.park(slot.hold())


class Invocation(Step):
    """One run of a member. Its budgets, its ledger and its children are objects with their own methods."""

    __slots__ = (
        *("_asked_in", "_guests", "_timer", "budgets", "caller", "children", "conversation", "feedback", "gate"),
        *("has_task", "is_final"),
        *(
            "ledger",
            "member",
            "messages",
            "partial",
            "path",
            "position",
            "result",
            "scope",
            "services",
            "settings",
            "slots",
        ),
    )
    runs_own_code = True

    def __init__(
        self,
        execution: Execution,
        caller: "Invocation | None",
        member: "MemberFacts",
        messages: Sequence[Message],
        claim: Claim,
        settings: Settings,
        hooks: Hooks,
        services: Services,
        item: str = "",
    ) -> None:
        """`item` tells apart the items or samples that one member is run on."""
        self._identify(execution, caller, member.kind, member.name, claim)
        self.caller, self.gate, self.hooks, self.services = caller, member.gate, hooks, services
        #: The member's task.
        self.messages = messages
        self.path: tuple[str, ...] = (*caller.path, member.name) if caller else (member.name,)
        self.scope: Scope = caller.scope if caller else Scope(execution.id, Board(execution.log, NONE, execution.state))
        #: What the member remembers from its last turn.
        self.conversation: Conversation | None = None
        #: Messages that every agent inside the member gets before its task, such as a person's feedback at a gate.
        self.feedback: Sequence[Message] = ()
        #: Whether the member's output is the run's answer, with nothing left that could reject or change it.
        self.is_final = False
        self.has_task = True
        spent = execution.history.spent.get(self.number) or Usage()
        self.budgets: Budgets = Budgets(caller.budgets if caller else None, spent)
        self.ledger: Ledger = Ledger(caller.ledger if caller else None, self.identity, f"{member.name} {item}")
        # On a retry, the same replies from the cache would fail in the same way.
        self.settings: Settings = settings.updated({"cache": 0}) if self.ledger.is_retry else settings
        self.children = Children()
        self.member = member
        #: The slots that it works under, its own and its callers'. Each comes with the usage of the member that holds
        #: it.
        self.slots: tuple[tuple[Slot, Usage], ...] = caller.slots if caller else ()
        #: Its place among its caller's children.
        self.position = 0
        #: The text of the reply that was cut short.
        self.partial: str | None = None
        self.result: Result[Any] | None = None
        #: The asyncio tasks that the member started, registered when they first await a moot call.
        self._guests: dict[asyncio.Task[Any], None] = {}
        self._timer: Timer | None = None
        self._asked_in: tuple[Language | None, ...] = ()

    @property
    def invocation(self) -> "Invocation":  # type: ignore[override]
        return self  # not stored, since a cycle would keep it until the next garbage collection

    def start(
        self,
        member: "MemberFacts",
        budget: Budget | None,
        pool: str | None,
        isolated: bool = False,
        facts: dict[str, Any] | None = None,
    ) -> None:
        execution = self.execution
        if self.number == NONE:
            self.record_start(execution.log.pack(self.messages), "", facts)
            if member.remembered_as:
                self.note("remembered", {"as": member.remembered_as})
        self.enter()
        execution.replayer.member_started(self)
        if self.caller:
            self.position = self.caller.children.start(self.number)
        if pool := member.pool or pool:
            self.settings = self.settings.updated({"place": Place(pool, self.number)})
        if isolated:
            # Once it has finished, every read is recorded, so its writes need not be looked for.
            since = len(execution.log.entries) if self.number in execution.history.outcomes else self.number
            self.scope = Scope(f"{execution.id}.{self.number}", Board(execution.log, since), self)
        if budget:
            self._limit(budget)
        if member.budget:
            self._limit(member.budget, member.account)
        if self.kind != "human":
            self.budgets.count_branch(+1)
        if (budget or member.budget) and execution.replayer.played and not execution.history.read_only:
            self.watch_time()

    def _limit(self, budget: Budget, account: object = None) -> None:
        """Put the member under a budget. With an `account`, the budget counts all of that member's turns."""
        meter = Meter(budget, self.name if account or self.caller else "", forgiving=self.scope.forgiving)
        meter = self.scope.meters.setdefault(account, meter) if account else meter
        self.budgets.add(meter, self, self.execution.history.lost.get(self.number))

    def limit_to_share(self, share: Budget) -> None:
        """Limit the member to its part's share of the budget. Call this before any item has started."""
        self.budgets.add(meter := Meter(share, is_share=True), self, None)
        meter.add_branches(+1)

    def watch_time(self) -> None:
        """Stop the member when the seconds of its budgets are used up."""
        own = (meter.budget.seconds for meter, owner in self.budgets.meters if owner is self)
        if (seconds := min((each for each in own if each is not None), default=None)) is None:
            return
        left = seconds - seconds_used(self.execution.log, self.number, self.scope.forgiving)
        if left <= 0:
            self.cancel(Cancellation(ReasonCode.TIMEOUT, f"budget: timed out after {seconds:g} seconds", "seconds"))
        else:
            self._timer = self.execution.clock.call_later(max(left, 0.005), self.watch_time)

    def task_language(self, find: Callable[[Sequence[Message]], Language | None]) -> Language | None:
        """The task's language. It is cached, since a task may be long and every member inside this one may ask."""
        self._asked_in = self._asked_in or (find(self.messages),)
        return self._asked_in[0]

    def occupy(self, slot: Slot) -> None:
        self.slots = (*self.slots, (slot, self.budgets.usage))

    def continue_from(self, conversation: Conversation | None, feedback: Sequence[Message] = ()) -> None:
        self.conversation, self.feedback = conversation, feedback

    def offer_task(self) -> None:
        """Record that middleware has the task. Later turns must not see the task unless the middleware passes it on."""
        self.has_task = False
        self.note("offered")

    def take_task(self, task: Sequence[Message]) -> None:
        self.has_task = True
        self.note("given", {"task": self.execution.log.pack(task)})

    def mark_final(self) -> None:
        """Mark the member's output as the run's answer, unless a gate or middleware may still change it."""
        is_gated = self.gate != "never" or (self.caller and self.caller.gate == "turn")
        self.is_final = not (is_gated or self.hooks.may_change_text)

    def keep_partial(self, text: str) -> None:
        self.partial = text

    def adopt_current_task(self) -> None:
        """If the member's code has started the running task, have it cancelled when the member ends."""
        task = asyncio.current_task()
        if task and task is not self.task and task not in self._guests and current.get() is self:
            self._guests[task] = None
            task.add_done_callback(self._guests.pop)

    def cancel_tasks(self) -> None:
        for task in self._guests:
            task.cancel()

    async def drain(self) -> None:
        """End the tasks that the member started, and wait until nothing inside it is open."""
        self.task = None
        self.cancel_tasks()
        while self.open or self._guests:
            with suppress(asyncio.CancelledError):
                await (asyncio.wait(self._guests) if self._guests else self.wait_for_children())

    def finish(self, result: Result[Any], *, helper: bool) -> None:
        self.result = result
        if self._timer:
            self._timer.cancel()
        self.execution.replayer.member_ended(self)
        self.ledger.close(result.error)
        if self.caller:
            self.caller.children.end(self.position, result, helper=helper)
        self.leave()
        if self.kind != "human":
            self.budgets.count_branch(-1)
        self.budgets.close()


class MemberFacts(Protocol):
    """What an invocation needs to know of its member."""

    kind: ClassVar[str]
    is_fixed_arrangement: ClassVar[bool]
    words_its_tasks: ClassVar[bool]
    decides_on_turns: ClassVar[bool]
    name: str
    gate: Gate
    budget: Budget | None
    account: object
    pool: str | None
    remembered_as: str

    @property
    def language(self) -> Language | None: ...
