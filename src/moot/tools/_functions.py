"""Functions as members and as tools. `@tool` is for a function that acts, and `@team` for one that runs members."""

import inspect
from collections import UserDict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import partial, update_wrapper
from types import CoroutineType
from typing import Any, Generic, TypedDict, Unpack, cast, overload

from typing_extensions import ParamSpec, TypeVar

from moot.core import _threads as threads
from moot.core._errors import InputError, MootError, above_zero
from moot.core._frozen import copy_with, frozen
from moot.members._member import Member
from moot.models._resolution import PERHAPS_DEFAULT
from moot.runtime._context import Context, step_of
from moot.runtime._middleware import Middleware
from moot.runtime.members import Traits
from moot.tools import _callables as callables, _langchain as langchain
from moot.tools._calls import FunctionCall
from moot.tools._json_schemas import CheckedSignature
from moot.tools._langchain import LangChainSignature, LangChainTool
from moot.tools._signatures import Signature

P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any)
_FINISHED = frozenset({str, dict, list, int, float, bool, type(None)})
#: Anything that can be a member or a tool: an agent, a person, a team, a function or a LangChain tool.
MemberLike = Member | Callable[..., Any] | LangChainTool


class FunctionMember(Member, Generic[P, R]):
    """A member that is made from a function. It is the base class of `Function` and `TeamFunction`."""

    def __init__(self, function: Callable[P, R], **traits: Unpack[Traits]) -> None:
        if not callable(function):
            raise InputError(f"{function!r} is not a member or a tool; give an agent, a team or a function")
        update_wrapper(self, function, updated=())
        traits.setdefault("name", callables.name_of(function))
        super().__init__(**traits)
        self.function: Callable[..., Any] = function
        self.signature = self._signature_of(function)
        self.description = self.description or self.signature.summary

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call the function directly. Nothing is recorded, and no approval is asked for."""
        return cast(R, self.function(*args, **kwargs))

    def __get__(self, instance: object, owner: type | None = None) -> "FunctionMember[..., R]":
        """Bind a decorated method to its instance, as Python does for any method."""
        if instance is None or not inspect.isfunction(self.function) or self not in vars(owner or object).values():
            return self
        method = self.function.__get__(instance)
        return copy_with(self, function=method, signature=self._signature_of(method))

    def _signature_of(self, function: Callable[..., Any]) -> Signature:
        return Signature(function, self.name)


class TeamArguments(dict[str, Any]):
    """The arguments with which a model calls a `@team` function, as opposed to a task that is a dictionary."""


@frozen
class TeamFunction(FunctionMember[P, R]):
    """The member that `@team` makes: an async function that runs other members.

    The function runs again on every resume, so it must have no side effects of its own.
    """

    def __init__(self, function: Callable[P, R], **traits: Unpack[Traits]) -> None:
        super().__init__(function, **traits)
        if not inspect.iscoroutinefunction(function):
            raise InputError(
                f"@team needs an `async def`, because a team awaits its members; define {self.name} with `async def`, "
                "or remove @team if it runs no members"
            )

    def models(self) -> Iterator[Any]:
        """The models that this team may need. Its members are not known until it runs."""
        yield PERHAPS_DEFAULT

    async def work(self, ctx: Context) -> Any:
        """Call the function with the task as its arguments."""
        called = isinstance(ctx.task[-1].content, TeamArguments)
        values = self.signature.from_arguments(ctx.task[-1].content) if called else self.signature.from_task(ctx.task)
        args, kwargs = self.signature.bind(values, lambda: ctx)
        return await self.function(*args, **kwargs)


class ToolOptions(TypedDict, total=False):
    """The keyword arguments of `tool`."""

    idempotent: bool
    approval: bool | Callable[..., Any]
    timeout: float | None
    name: str
    description: str
    pool: str | None
    middleware: Sequence[Middleware]
    schema: Mapping[str, Any] | None
    external: bool


@frozen
class Function(FunctionMember[P, R]):
    """The member that `@tool` makes, and that a plain function becomes in a team or in `tools=`.

    The result of each call is recorded in the journal, so a resumed run does not make that call again.
    `tool` describes the options.
    """

    kind = "function"
    #: The `ToolSource` that made this tool, if any. Another worker asks that source for the same tool.
    source: Member | None = None
    #: If true, only the worker that owns the run calls this tool, whatever its pool.
    stays = False

    def __init__(
        self,
        function: Callable[P, R] | LangChainTool,
        *,
        idempotent: bool = False,
        approval: bool | Callable[..., Any] = False,
        timeout: float | None = None,
        schema: Mapping[str, Any] | None = None,
        external: bool = False,
        **traits: Unpack[Traits],
    ) -> None:
        self.schema, self.external = schema, external
        super().__init__(langchain.as_function(function), **traits)
        if timeout is not None:
            above_zero(**{f"the timeout of {self.name}": timeout})
        self.idempotent, self.approval, self.timeout = idempotent, approval, timeout
        self._is_async = callables.is_async(self.function)

    def _signature_of(self, function: Callable[..., Any]) -> Signature:
        signature: CheckedSignature
        if caller := langchain.caller_in(function):
            signature = LangChainSignature(function, self.name, caller, self.schema)
        elif self.schema is not None:
            signature = CheckedSignature(function, self.name, self.schema)
        else:
            return Signature(function, self.name)
        signature.check_schema()
        return signature

    async def work(self, ctx: Context) -> Any:
        """Call the function as a member, with the task as its arguments."""
        step = step_of(ctx)
        return await FunctionCall(self, step.hooks.active(), member=True).run(step, self.signature.from_task(ctx.task))

    def check_arguments(self, arguments: dict[str, Any]) -> None:
        """Raise `MootError` unless the function takes these arguments."""
        try:
            self.signature.from_arguments(arguments)
        except MootError as error:
            try:
                self.signature.from_shown(arguments)  # as a member, it takes more than a model could give it
            except MootError:
                raise error from None

    def call_as_tool(self, ctx: Context, arguments: dict[str, Any]) -> Awaitable[Any]:
        """Call the function with a model's arguments, through middleware, approval and the journal."""
        step = step_of(ctx)
        hooks = step.hooks.for_child(self.middleware) if self.middleware else step.hooks.active()
        return FunctionCall(self, hooks, member=False).run(step, arguments)

    async def begin(self, values: dict[str, Any], ctx: Callable[[], Context]) -> Any:
        """Call the function in this process and return its result. This method records nothing."""
        args, kwargs = self.signature.bind(values, ctx)
        if self._is_async:
            value = self.function(*args, **kwargs)
            if type(value) is CoroutineType:
                value = await value
        else:
            key = None if self.idempotent else ctx().key
            value = await threads.call_once(key, callables.call_to_end, (self.function, args, kwargs), {})
        return value if type(value) in _FINISHED else await callables.finish(value)

    async def needs_approval(self, values: dict[str, Any]) -> bool:
        """For a tool that has `approval`: whether a person must approve a call with these arguments."""
        if not callable(self.approval):
            return True
        values = self.signature.for_approval(values)
        wanted = inspect.signature(self.approval).parameters
        if any(each.kind is each.VAR_KEYWORD for each in wanted.values()):
            return bool(await threads.call(self.approval, **values))
        if wanted.keys() <= values.keys():
            return bool(await threads.call(self.approval, **{key: values[key] for key in wanted}))
        # If the function never reads the dict, its parameter is a misspelt argument name, so the call needs approval.
        arguments = _Watched(values)
        return bool(await threads.call(self.approval, arguments)) or not arguments.read


class _Watched(UserDict[str, Any]):
    """A call's arguments. It notes whether any of them was read."""

    read = False

    def __getitem__(self, key: str) -> Any:
        self.read = True
        return super().__getitem__(key)

    def __eq__(self, other: object) -> bool:
        return self.data == other


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Function[P, R]: ...
@overload
def tool(function: LangChainTool, /, **options: Unpack[ToolOptions]) -> Function[..., Any]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Function[P, R]]: ...
def tool(function: Callable[..., Any] | LangChainTool | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a tool from a function or a LangChain tool, with options. The result can also be a member of a team.

    Use it as `@tool(...)`, or call it as `tool(function, ...)`. A function that needs no options needs no `@tool`.

    Args:
        function: Any callable, or a LangChain tool.
        **options: Any of the following.

            - `idempotent`: True if calling the tool twice does no harm. An interrupted call is then made again.
              By default, a person is asked whether an interrupted call happened.
            - `approval`: True if a person must approve each call first. It may also be a function that returns
              whether a call needs approval. That function takes some of the arguments by name, or all as one dict.
            - `timeout`: The time limit for one call, in seconds.
            - `name`, `description`: What the model sees, instead of the function's name and docstring.
            - `schema`: A JSON Schema for the arguments, instead of the function's signature. The model sees the
              schema, and its arguments are checked against it.
            - `external`: True if the caller of the run executes the tool. The run waits with the call as a question,
              and the answer becomes the result.
            - `pool`: In a cluster, the pool of workers that runs the tool.
            - `middleware`: Middleware that applies only to this tool.
    """
    return Function(function, **options) if function is not None else lambda function: Function(function, **options)


@overload
def team(function: Callable[P, R], /, **traits: Unpack[Traits]) -> TeamFunction[P, R]: ...
@overload
def team(**traits: Unpack[Traits]) -> Callable[[Callable[P, R]], TeamFunction[P, R]]: ...
def team(function: Callable[..., Any] | None = None, /, **traits: Unpack[Traits]) -> Any:
    """Make a team from an async function that runs other members. Use it to write control flow in plain Python.

    The function runs again on every resume, and the members that it runs return their recorded results. So put side
    effects in members or tools, not in the function itself.

    Args:
        function: An `async def`. Its first parameter gets the task, and one annotated `Context` gets the context.
        **traits: The options of every team: `name`, `description`, `budget`, `gate`, `pool` and `middleware`.
    """
    return TeamFunction(function, **traits) if function else lambda function: TeamFunction(function, **traits)


def as_member(member: MemberLike) -> Member:
    """Return a member unchanged, or make a member from a function or a LangChain tool."""
    if isinstance(member, Member):
        return member
    if isinstance(member, partial) and isinstance(inner := member.func, Function):
        # Binding an argument of a tool must not switch off its approval.
        return Function(
            partial(inner.function, *member.args, **member.keywords),
            idempotent=inner.idempotent,
            approval=inner.approval,
            timeout=inner.timeout,
            name=inner.name,
            description=inner.description,
            pool=inner.pool,
            middleware=inner.middleware,
            schema=inner.schema,
            external=inner.external,
        )
    return Function(member)


def as_members(members: Sequence[MemberLike], owner: str, *, distinct: bool = False) -> list[Member]:
    """Apply `as_member` to a list, and raise `InputError` if the list is empty.

    Args:
        members: The list that the user gave.
        owner: The name of the team or agent, for error messages.
        distinct: Whether two members with the same name are an error.
    """
    if not isinstance(members, list | tuple) or not members:
        raise InputError(f"{owner} takes a list of at least one member, not {members!r}; write [first, second]")
    found = [as_member(member) for member in members]
    names: set[str] = set()
    for member in found if distinct else ():
        if member.name in names:
            raise InputError(f"{owner} has two members named {member.name!r}; give each a different name")
        names.add(member.name)
    return found
