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
    """An agent: a language model in a loop with tools.

    The model reads the task, calls the tools that it needs, and gives an answer. `Agent[T]` has an output of type `T`.

    `name` identifies the agent in results, events and teams. `instructions` go at the start of the system prompt. In
    Python they may also be a function that takes the `Context` and returns text, which is recorded. `description` tells
    other members when to use this agent.

    `model` is the agent's model, and defaults to the run's model. `params` override the model's own parameters, such as
    the temperature. `stronger_model` takes over the task after an answer has been sent back.

    `tools` are the functions and members that the model may call. `more_tools` are tools that the model sees only one
    line about, until it loads them. `max_result_tokens` is the longest tool result that the model gets whole. The model
    reads a longer result in parts.

    `output` is the type of the final answer (structured output), and may be any type that pydantic validates.
    `think_first` lets the model reason in words before a typed answer. `checks` are functions that can send an answer
    back with a reason. `examples` are pairs of a task and an answer, for the system prompt (few-shot examples).
    `self_check` is True, or what to look for, and makes the model review its answer once.

    `memory` names one or more long-term memories. See `Memory`. `compaction` says what happens to old turns when the
    context window is nearly full: "summarise" summarises them, and "trim" drops them.

    `max_steps` is the most model calls for one task. `max_attempts` is the most attempts to give a valid answer.
    `max_repeats` is the number of repeated tool calls that counts as a stall. An agent that reaches any of these limits
    ends as "stopped".

    `budget` limits what this agent spends in one run. `gate` says when a person reviews the work: "never", "turn" or
    "finish". `pool` names the workers of a cluster that make this agent's calls. `middleware` runs around this agent
    and everything inside it.
    """

    #: The kind of member, as the journal records it.
    kind = "agent"
    #: The roles that its teams have given the agent. See `playing`.
    roles: tuple[Role, ...] = ()
    #: The texts that its teams have added to the agent's instructions. See `briefed`.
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
        if stronger_model and max_attempts < 2:
            raise InputError("stronger_model makes the last attempt, so max_attempts must be at least 2")
        at_least(100, max_result_tokens=max_result_tokens)
        if not (isinstance(instructions, str) or callable(instructions)):
            raise InputError(
                f"the instructions of {name} must be text or a function of the context, not {instructions!r}"
            )
        if compaction not in ("summarise", "trim"):
            raise InputError(unknown("compaction", compaction, ["summarise", "trim"]))
        self.instructions, self.model, self.output, self.checks = instructions, model, output, checks
        #: The agent's own instructions if they are text. Empty if they are a function.
        self.fixed_instructions = instructions if isinstance(instructions, str) else ""
        self.stronger_model, self.self_check, self.compaction = stronger_model, self_check, compaction
        self.max_steps, self.max_attempts, self.max_repeats = max_steps, max_attempts, max_repeats
        self.max_result_tokens = max_result_tokens
        self.tools = as_members(tools, f"tools= of {name}") if tools else []
        spare = as_members(more_tools, f"more_tools= of {name}") if more_tools else []
        self.members = [*self.tools, *spare]
        # No model sees the name of a `ToolSource`, so two sources may have the same name.
        if named := [each for each in self.members if not isinstance(each, ToolSource)]:
            as_members(named, f"tools= of {name}", distinct=True)
        self.toolset, self.spare = Toolset(self.tools), Toolset(spare)
        memories: Any = memory if isinstance(memory, list | tuple) else () if memory is None else [memory]
        self.memories = [each if isinstance(each, Memory) else Memory(each) for each in memories]
        self.answers = Output(output, checks, name)
        # Without `think_first`, the first call is already constrained to the schema.
        self.think_first = bool(think_first and self.answers.schema and max_attempts > 1)
        self._examples, self._params = [*map(self._example, examples)], dict(params or {}) or None
        self._setups: dict[object, Setup] = {}
        vars(self)["variant"] = digest(sound_text(self.fixed_instructions).encode())
        vars(self)["language"] = language_of(self.fixed_instructions)

    async def work(self, ctx: Context) -> Any:
        """Call the model and its tools in a loop, until the model gives a valid answer to `ctx.task`."""
        if (instructions := await self._computed_instructions(ctx)) is not None:
            ctx.wording = wording_of(step_of(ctx).invocation, instructions)
        answer = await AgentLoop(self, ctx, instructions).run()
        return with_task_metadata(ctx, answer) if any(message.metadata for message in ctx.task) else answer

    def models(self) -> Iterator[Any]:
        """Yield the agent's model, its stronger model, and the models of its tools. None means the run's model."""
        yield self.model
        if self.stronger_model:
            yield self.stronger_model
        yield from super().models()

    def restore_output(self, message: Message) -> Message:
        """Convert a recorded answer, which is JSON data, back to the agent's `output` type."""
        return replace(message, content=self.answers.restore(message.content))

    def replace(self, **changes: Any) -> Self:
        """Return a copy of the agent with some keywords changed, as in `agent.replace(model="fast")`.

        The copy has the same class, and keeps the attributes of a subclass.
        """
        return self._rebuilt(() if "instructions" in changes else self.briefs, changes)

    def briefed(self, brief: str | Phrase, **changes: Any) -> Self:
        """Return a copy with `brief` added after the instructions, to tell the agent its part in a team.

        `changes` are keywords to change, as in `replace`.
        """
        return self._rebuilt((*self.briefs, brief), changes)

    def playing(self, role: Role) -> Self:
        """Return a copy that has the tools and checks of `role`, for one run of a team."""
        return copy_with(self, roles=(*self.roles, role))

    def setup(self, extra: tuple[ToolSpec, ...], instructions: str | None, wording: Wording, stage: Stage) -> Setup:
        """Return the `Setup` of a model call: the system prompt, the tools and the answer's schema.

        `extra` holds tools to offer in addition to the agent's own. `instructions`, unless None, replaces the agent's
        instructions. The result is cached, because a model reuses its encoding of the same `Setup` object.
        """
        key = encode(extra) if extra else b"", instructions, wording, stage
        if key not in self._setups:
            if len(self._setups) > SETUPS_KEPT:
                self._setups.clear()
            system = self._system_prompt(self.fixed_instructions if instructions is None else instructions, wording)
            tools = *self.toolset.specs_in(wording), *extra
            return self._setups.setdefault(key, Setup(system, tools, self.answers.schema, self._params, stage))
        return self._setups[key]

    def summariser(self) -> Member[str]:
        """Return the helper agent that summarises old turns during compaction. It uses this agent's model."""
        return (
            Agent("Summariser", model=self.model, max_attempts=1, compaction="trim")
            .briefed(Phrase("context.summarise"))
            .as_helper()
        )

    def _rebuilt(self, briefs: tuple[str | Phrase, ...], changes: dict[str, Any]) -> Self:
        twin = copy_with(self, briefs=briefs)
        Agent.__init__(twin, **self._given | changes)  # a subclass's `__init__` may take other parameters
        return copy_with(twin, account=self.account)

    def _system_prompt(self, instructions: str, wording: Wording) -> str:
        opening = "\n\n".join([instructions, *map(wording.text, self.briefs)]).strip() if self.briefs else instructions
        name, is_chinese = wording("agent.name", name=self.name), wording.language == "zh"
        # In Chinese the name comes first, as is usual. If it came last, a weak model would answer with the name.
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
