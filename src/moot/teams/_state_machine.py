"""The `StateMachine` pattern: states that each run a member, and the transitions between them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Unpack

from moot.ext import (
    Chart,
    Context,
    InputError,
    Member,
    MemberLike,
    Message,
    ModelLike,
    Phrase,
    ReasonCode,
    Result,
    Stall,
    Stopped,
    Traits,
    at_least,
    frozen,
    unknown,
)
from moot.teams._steering import Named, Switch, label_of, labelled

END = "end"


@dataclass
class State:
    """One state of a `StateMachine`: the `member` that runs in it, and the state that comes next.

    `next` is the name of a state, or "end". `next` can also be several states, as a list or as a dictionary by label,
    or a function that takes the output and returns a state's name.

    `by` chooses among several next states: it is a field of the output, a key of the output's metadata, or a function.
    Without `by`, a model chooses.

    The member gets the output of the previous state. With `needs`, it gets instead the latest output of each named
    state that has run.
    """

    member: MemberLike
    next: str | Sequence[str] | Mapping[str, str] | Callable[..., Any] = END
    _: KW_ONLY
    by: str | Callable[..., Any] | None = None
    needs: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.needs = [self.needs] if isinstance(self.needs, str) else self.needs


@frozen
class StateMachine(Member):
    """A workflow that moves from state to state, and can branch and loop.

    `states` is a dictionary by name, and each value is a `State` or a member. The run begins at `start`, or else at the
    first state. After `max_steps` states with no end, the run ends as "stopped".

    The team's output is the latest output of the state that `result` names, or else the output of the last state. Each
    member gets the original task too, unless `show_task` is false or the member is a plain function.

    `model` chooses the next state wherever no rule does. The model reasons in words before it chooses, unless
    `think_first` is false.
    """

    decides_on_turns = True

    def __init__(
        self,
        states: Mapping[str, State | MemberLike],
        *,
        start: str | None = None,
        result: str | None = None,
        max_steps: int = 20,
        show_task: bool = True,
        model: ModelLike = None,
        think_first: bool = True,
        **traits: Unpack[Traits],
    ) -> None:
        super().__init__(**traits)
        at_least(1, max_steps=max_steps)
        if not isinstance(states, Mapping) or not states or END in states:
            raise InputError(f"{self.name} takes a dictionary of states, none of them named {END!r}")
        self.states = {name: each if isinstance(each, State) else State(each) for name, each in states.items()}
        self.start, self.result = start or next(iter(states)), result
        self.max_steps, self.show_task = max_steps, show_task
        self.doers = {name: Named(name, state.member) for name, state in self.states.items()}
        self.targets = {name: self._targets(state) for name, state in self.states.items()}
        named = [self.start, result, *(name for state in self.states.values() for name in state.needs)]
        for name in [*named, *(to for targets in self.targets.values() for to in targets.values() if to != END)]:
            if name is not None and name not in states:
                raise InputError(unknown("state", name, states))
        self.switches = {name: self._switch(name, model, think_first) for name in states}
        self.members = [*self.doers.values(), *(each for switch in self.switches.values() for each in switch.members)]

    def _targets(self, state: State) -> dict[str, str]:
        if callable(state.next):
            return {name: name for name in [*self.states, END]} | {"": END}
        if isinstance(state.next, Mapping):
            return {label_of(label): to for label, to in state.next.items()}
        following = state.next or END
        return {to: to for to in ([following] if isinstance(following, str) else following)}

    def _switch(self, name: str, model: Any, think_first: bool) -> Switch:
        state = self.states[name]
        labels: dict[str, str | Phrase] = {
            label: Phrase("state_machine.end") if to == END else self.doers[to].description
            for label, to in self.targets[name].items()
        }
        by = state.next if callable(state.next) else state.by
        return Switch(labels, by, None, Phrase("state_machine.brief", state=name), model, think_first=think_first)

    async def work(self, ctx: Context) -> Result:
        """Run one state after another until the next state is "end"."""
        latest: dict[str, Result] = {}
        visited = ctx.details["states"] = []
        name, stall = self.start, Stall()
        inputs: Sequence[Message] = ()
        while len(visited) < self.max_steps:
            visited.append(name)
            doer, switch, needs = self.doers[name], self.switches[name], self.states[name].needs
            inputs = labelled([latest[need] for need in needs if need in latest]) if needs else inputs
            with_task = not inputs or (self.show_task and doer.member.kind != "function")
            is_last = {*self.targets[name].values()} == {END} and self.result in (None, name)
            result = latest[name] = await doer.run([*ctx.task, *inputs] if with_task else inputs, final=is_last)
            inputs = result.said
            if name == self.result:
                ctx.partial = result.output
            following = self.targets[name][await switch.pick(ctx, inputs if switch.by else [*ctx.task, *inputs])]
            if following == END:
                if (self.result or name) not in latest:
                    raise Stopped(
                        f"the machine ended at {name} without reaching {self.result}, the state that result= names",
                        reason_code=ReasonCode.NO_OUTPUT,
                    )
                ctx.reason = f"ended at {name}"
                return latest[self.result or name]
            if stall.after(name, f"{following} {result.text}") and doer.member.kind != "function":
                raise Stopped(
                    f"stalled: {name} and the states before it keep giving the same output",
                    reason_code=ReasonCode.STALLED,
                )
            name = following
        raise Stopped(f"step limit: no end after {self.max_steps} states", reason_code=ReasonCode.STEP_LIMIT)

    def draw(self, chart: Chart) -> None:
        """Draw the states and their transitions."""
        start = chart.box("mark", "start", f"at most {self.max_steps} steps")
        ids = {name: chart.member(doer.member, name) for name, doer in self.doers.items()}
        ids[END] = chart.box("mark", "done", f"output of {self.result}" if self.result else "")
        chart.link(start, ids[self.start])
        for name, targets in self.targets.items():
            several = len(targets) > 1
            source = chart.link(ids[name], chart.box("choice", str(self.switches[name]))) if several else ids[name]
            for label, to in targets.items():
                if label or not several:  # the empty label, for a function that returns nothing, is not drawn
                    chart.link(source, ids[to], "" if label == to else label, dotted=callable(self.states[name].next))
