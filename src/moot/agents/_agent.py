"""The agent: a model in a loop with tools."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, TypedDict, Unpack, overload

from msgspec.structs import replace
from typing_extensions import TypeVar

from moot.agents._loop import AgentLoop
from moot.agents._memory import Memory
from moot.agents._metadata import with_task_metadata
from moot.agents._output import Output
from moot.agents._roles import Role
from moot.agents._stalls import REPEATS
from moot.agents._tools import Toolset, ToolSource
from moot.core import _threads as threads
from moot.core._data import as_text, digest, encode
from moot.core._errors import InputError, at_least, unknown
from moot.core._frozen import copy_with, frozen
from moot.core._messages import Message
from moot.core._unicode import sound_text
from moot.core._usage import Budget
from moot.core._wording import Phrase, Wording, language_of
from moot.core.requests import ModelLike, Setup, Stage, ToolSpec
from moot.members._member import Member
from moot.runtime._context import Context, step_of
from moot.runtime._effects import recorded
from moot.runtime._languages import wording_of
from moot.runtime._middleware import Middleware
from moot.runtime._settings import Gate
from moot.runtime._steps import Step
from moot.tools._functions import MemberLike, as_members

T = TypeVar("T", default=Any, covariant=True)
Instructions = str | Callable[[Context[Any]], str | Awaitable[str]]
SETUPS_KEPT = 32


class AgentOptions(TypedDict, total=False):
    """The keywords of `Agent` other than `output`, for type checkers."""

    description: str
    model: ModelLike
    stronger_model: ModelLike
    tools: Sequence[MemberLike]
    more_tools: Sequence[MemberLike]
    checks: Sequence[Callable[..., Any]]
    examples: Sequence[Any]
    think_first: bool
    self_check: bool | str
    memory: str | Memory | Sequence[str | Memory] | None
    params: Mapping[str, Any] | None
    max_steps: int
    max_attempts: int
    max_repeats: int | None
    max_result_tokens: int
    compaction: Literal["summarise", "trim"]
    budget: Budget | None
    gate: Gate
    pool: str | None
    middleware: Sequence[Middleware]


@frozen
class Agent(Member[T]):
    """A model in a loop with tools. `Agent[T]` has an output of type `T`.

    `instructions` are text, or a function of the `Context` that gives text; what it gives is recorded.
    `output` is any type that pydantic validates. `checks` are functions that can send an answer back with a reason.
    Before a typed answer the model reasons in words, unless `think_first` is False.

    `examples` are (task, answer) pairs. `self_check` is True, or what to look for: the model goes over its answer once.
    Of `more_tools` the model sees only a line each, until it loads them. Once an answer has been sent back, the
    `stronger_model` takes over the task.
    """

    kind = "agent"
    roles: tuple[Role, ...] = ()
    #: What the teams that it is in have added to its instructions.
    briefs: tuple[str | Phrase, ...] = ()

    @overload
    def __init__(
        self: "Agent[str]", name: str, instructions: Instructions = "", **options: Unpack[AgentOptions]
    ) -> None: ...
    @overload
    def __init__(
        self, name: str, instructions: Instructions = "", *, output: type[T], **options: Unpack[AgentOptions]
    ) -> None: ...
    @overload
    def __init__(
        self: "Agent[Any]",
        name: str,
        instructions: Instructions = "",
        *,
        output: object,
        **options: Unpack[AgentOptions],
    ) -> None: ...
    def __init__(
        self,
        name: str,
        instructions: Instructions = "",
        *,
        description: str = "",
        model: ModelLike = None,
        stronger_model: ModelLike = None,
        tools: Sequence[MemberLike] = (),
        more_tools: Sequence[MemberLike] = (),
        output: Any = str,
        checks: Sequence[Callable[..., Any]] = (),
        examples: Sequence[Any] = (),
        think_first: bool = True,
        self_check: bool | str = False,
        memory: str | Memory | Sequence[str | Memory] | None = None,
        params: Mapping[str, Any] | None = None,
        max_steps: int = 20,
        max_attempts: int = 3,
        max_repeats: int | None = REPEATS,
        max_result_tokens: int = 8000,
        compaction: Literal["summarise", "trim"] = "summarise",
        budget: Budget | None = None,
        gate: Gate = "never",
        pool: str | None = None,
        middleware: Sequence[Middleware] = (),
    ) -> None:
        self._given = {key: value for key, value in locals().items() if key not in ("self", "__class__")}
        super().__init__(name, description=description, budget=budget, gate=gate, pool=pool, middleware=middleware)
        at_least(
            1, max_steps=max_steps, max_attempts=max_attempts, max_repeats=1 if max_repeats is None else max_repeats
        )
        at_least(2 if stronger_model else 1, max_attempts=max_attempts)
        at_least(100, max_result_tokens=max_result_tokens)
        if not (isinstance(instructions, str) or callable(instructions)):
            raise InputError(f"the instructions of {name} are text, or a function of the context, not {instructions!r}")
        if compaction not in ("summarise", "trim"):
            raise InputError(unknown("compaction", compaction, ["summarise", "trim"]))
        self.instructions, self.model, self.output, self.checks = instructions, model, output, checks
        #: Its own instructions, as far as they are known before it runs.
        self.fixed_instructions = instructions if isinstance(instructions, str) else ""
        self.stronger_model, self.self_check, self.compaction = stronger_model, self_check, compaction
        self.max_steps, self.max_attempts, self.max_repeats = max_steps, max_attempts, max_repeats
        self.max_result_tokens = max_result_tokens
        self.tools = as_members(tools, f"tools= of {name}") if tools else []
        spare = as_members(more_tools, f"more_tools= of {name}") if more_tools else []
        self.members = [*self.tools, *spare]
        # No model sees a source's name, so two may share one.
        if named := [each for each in self.members if not isinstance(each, ToolSource)]:
            as_members(named, f"tools= of {name}", distinct=True)
        self.toolset, self.spare = Toolset(self.tools), Toolset(spare)
        memories: Any = memory if isinstance(memory, list | tuple) else () if memory is None else [memory]
        self.memories = [each if isinstance(each, Memory) else Memory(each) for each in memories]
        self.answers = Output(output, checks, name)
        self.think_first = bool(think_first and self.answers.schema and max_attempts > 1)  # else it must be bound
        self._examples, self._params = [*map(self._example, examples)], dict(params or {}) or None
        self._setups: dict[object, Setup] = {}
        vars(self)["variant"] = digest(sound_text(self.fixed_instructions).encode())
        vars(self)["language"] = language_of(self.fixed_instructions)

    async def work(self, ctx: Context) -> Any:
        if (instructions := await self._computed_instructions(ctx)) is not None:
            ctx.wording = wording_of(step_of(ctx).invocation, instructions)
        answer = await AgentLoop(self, ctx, instructions).run()
        return with_task_metadata(ctx, answer) if any(message.metadata for message in ctx.task) else answer

    def models(self) -> Iterator[Any]:
        yield self.model
        if self.stronger_model:
            yield self.stronger_model
        yield from super().models()

    def restore_output(self, message: Message) -> Message:
        return replace(message, content=self.answers.restore(message.content))

    def replace(self, **changes: Any) -> Self:
        """A copy with some keywords changed. It has the same class, and keeps the attributes of a subclass."""
        return self._rebuilt(() if "instructions" in changes else self.briefs, changes)

    def briefed(self, brief: str | Phrase, **changes: Any) -> Self:
        """A copy whose instructions go on with those for its part in a team."""
        return self._rebuilt((*self.briefs, brief), changes)

    def playing(self, role: Role) -> Self:
        """A copy for one run of a team, with the tools that the team gives it."""
        return copy_with(self, roles=(*self.roles, role))

    def setup(self, extra: tuple[ToolSpec, ...], instructions: str | None, wording: Wording, stage: Stage) -> Setup:
        """With these tools beside its own. The same object each time, since models keep their encoding of it."""
        key = encode(extra) if extra else b"", instructions, wording, stage
        if key not in self._setups:
            if len(self._setups) > SETUPS_KEPT:
                self._setups.clear()
            system = self._system_prompt(self.fixed_instructions if instructions is None else instructions, wording)
            tools = *self.toolset.specs_in(wording), *extra
            return self._setups.setdefault(key, Setup(system, tools, self.answers.schema, self._params, stage))
        return self._setups[key]

    def summariser(self) -> Member[str]:
        return (
            Agent("Summariser", model=self.model, max_attempts=1, compaction="trim")
            .briefed(Phrase("context.summarise"))
            .as_helper()
        )

    def _rebuilt(self, briefs: tuple[str | Phrase, ...], changes: dict[str, Any]) -> Self:
        twin = copy_with(self, briefs=briefs)
        Agent.__init__(twin, **self._given | changes)  # not a subclass's, whose parameters may be any
        return copy_with(twin, account=self.account)

    def _system_prompt(self, instructions: str, wording: Wording) -> str:
        opening = "\n\n".join([instructions, *map(wording.text, self.briefs)]).strip() if self.briefs else instructions
        name, is_chinese = wording("agent.name", name=self.name), wording.language == "zh"
        # In Chinese the name comes first, as is usual there. After the instructions, a weak model answers with it.
        parts = [*([name, opening] if is_chinese else [opening, name]), *map(wording.text, self._examples)]
        if is_chinese and language_of(instructions) == "en":  # a weak model would answer in English
            parts.append(wording("agent.language"))
        return "\n\n".join(filter(None, [*parts, self.answers.instructions(wording, think_first=self.think_first)]))

    async def _computed_instructions(self, ctx: Context) -> str | None:
        if isinstance(compute := self.instructions, str):
            return None

        async def perform(step: Step) -> str:
            if not isinstance(text := await threads.call(compute, Context(step)), str):
                raise InputError(f"the instructions of {self.name} must return text, not {text!r}")
            return text

        return str(await recorded(step_of(ctx), "value", "instructions", None, perform))

    def _example(self, example: Any) -> Phrase:
        if isinstance(example, Mapping) and example.keys() == {"input", "output"}:
            example = example["input"], example["output"]
        if isinstance(example, list | tuple) and len(example) == 2:
            return Phrase("agent.example", task=as_text(example[0]), answer=self.answers.shown(example[1]))
        return Phrase("agent.example_answer", answer=self.answers.shown(example))
