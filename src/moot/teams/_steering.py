"""How a team decides where work goes next: by a field, by a function, or by a model's choice."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from moot.ext import (
    Chooser,
    Context,
    Function,
    InputError,
    Member,
    MemberLike,
    Message,
    MootError,
    Phrase,
    Result,
    Stopped,
    as_member,
    as_text,
    clip,
    decode,
    encode,
    nearest,
    unknown,
)

MISSING: Any = object()


def field(message: Message, path: str, default: Any = None) -> Any:
    """Return the value at `path` in a message's metadata, or else in its typed value, as JSON data.

    Dots in `path` separate nested keys and list indexes.
    """
    for value in (message.metadata, decode(encode(message.content))):
        for key in [path] if isinstance(value, dict) and path in value else path.split("."):
            if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
                value = value[int(key)]
            else:
                value = value.get(key, MISSING) if isinstance(value, dict) else MISSING
        if value is not MISSING:
            return value
    return default


async def decide(function: Function, messages: Sequence[Message]) -> Any:
    """Call a condition or routing function. Its annotations say what it gets, as for a function that is a member."""
    args, kwargs = function.signature.bind(function.signature.from_task(messages), _no_context)
    value = function.function(*args, **kwargs)
    return await value if hasattr(value, "__await__") else value


def _no_context() -> Context:
    raise InputError("a function that is a condition or chooses a route cannot take a Context; remove that parameter")


def label_of(value: Any) -> str:
    """Convert a member, an enum, a boolean or a number to the label of a route."""
    return value.name if isinstance(value, Member) else as_text(value)


def roster(members: Iterable[Member]) -> str:
    """Return the members' names and descriptions for a prompt, one member on each line."""
    return "\n".join(f"- {each.name}: {each.description}".removesuffix(": ") for each in members)


class Switch:
    """Picks one of some labels: `by` a field or metadata key, `by` a function, or else by asking a model."""

    def __init__(
        self,
        labels: Mapping[str, str | Phrase],
        by: str | Callable[..., Any] | None,
        default: str | None,
        question: Phrase,
        model: Any,
        *,
        think_first: bool = True,
    ) -> None:
        self.labels, self.default = list(labels), default
        self.by = Function(by) if callable(by) else by
        self._chooser = Chooser("Chooser", question, labels, model, think_first=think_first)
        self.members = [self._chooser.agent()] if by is None and len(labels) > 1 else []

    def __str__(self) -> str:
        return "a model chooses" if self.by is None else f"by {getattr(self.by, 'name', self.by)}"

    async def pick(self, ctx: Context, messages: Sequence[Message]) -> str:
        if self.by is None:
            try:
                before = ctx.past.said[-2:] if ctx.past else ()  # enough context to understand a follow-up
                return await self._chooser.pick([*(Message(clip(m.text, 200), m.sender) for m in before), *messages])
            except Stopped:
                if self.default is None:
                    raise
                return self.default
        return str(await ctx.record("route", partial(self._label, self.by, messages)))

    async def _label(self, by: str | Function, messages: Sequence[Message]) -> str:
        if isinstance(by, Function):
            value = await decide(by, messages)
        else:
            found = (field(message, by, MISSING) for message in reversed(messages))
            value = next((each for each in found if each is not MISSING), MISSING)
            if value is MISSING and self.default is None:
                raise MootError(
                    f"by= names {by!r}, but the output of {messages[-1].sender} has no field or metadata with that name"
                )
        name = "" if value is MISSING else label_of(value)
        label: str = nearest(name, self.labels)
        if isinstance(value, bool) and label not in self.labels:
            label = nearest("yes" if value else "no", self.labels)
        if label in self.labels:
            return label
        if self.default is None:
            raise MootError(f"{unknown('route', name, self.labels)}; add that route, or give a default=")
        return self.default


def labelled(results: Sequence[Result]) -> list[Message]:
    """Return a single result's messages unchanged. For several results, return one message each, under its name."""
    return [*results[0].said] if len(results) == 1 else [result.message for result in results]


class Named(Member):
    """Wraps a member under the name of its node or state, so that results and labels use that name."""

    is_fixed_arrangement = True

    def __init__(self, name: str, member: MemberLike) -> None:
        self.member = as_member(member)
        super().__init__(name, description=self.member.description)
        self.members = [self.member]

    async def work(self, ctx: Context) -> Sequence[Message]:
        return self.signed(await self.member.run(ctx.task, final=True))

    def signed(self, result: Result) -> Sequence[Message]:
        """Return the result's message under this member's name. If there are several, each keeps its own sender."""
        return result.said if len(result.said) > 1 else [result.message.signed(self.name)]
