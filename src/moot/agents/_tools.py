"""Members as tools: how they are described to a model, and how they are called."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import lru_cache, partial
from itertools import count
from typing import Any

from msgspec.structs import replace

from moot.agents._roles import Role
from moot.core._data import as_text, digest, encode, is_object
from moot.core._errors import InputError, MootError
from moot.core._frozen import copy_with
from moot.core._loose_json import read_objects
from moot.core._messages import Message
from moot.core._wording import Wording
from moot.core.requests import ToolCall, ToolSpec
from moot.members._member import Member
from moot.runtime._context import Context, step_of
from moot.runtime._middleware import ToolRequest
from moot.tools._functions import Function, FunctionMember, MemberLike, TeamArguments, as_member, as_members

TASK = {"type": "object", "properties": {"task": {"type": "string"}}, "required": ["task"]}


@lru_cache(maxsize=1024)
def alias(name: str) -> str:
    """Return a form of the tool's name that every service accepts."""
    if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        return name
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_")[:56] or "tool"
    return f"{stem}_{digest(name.encode())[:6]}"


class ToolSource(Member):
    """A source of tools that are known only at run time, such as an MCP server. Put it in `tools=[...]`."""

    async def tools(self, ctx: Context) -> Sequence[MemberLike]:
        """Return the tools. They must be the same on every resume, so fetch any outside data with `ctx.record`."""
        raise NotImplementedError

    def role(self, ctx: Context) -> Role | None:
        """Return what this source adds to its agent for one task, such as a check of the answer."""
        return None

    async def work(self, ctx: Context) -> Any:
        """Raise `InputError`, because a source of tools cannot be run as a member."""
        raise InputError(f"{self.name} is a source of tools, so it belongs in an agent's tools=[...]")


class Toolset:
    def __init__(self, members: Sequence[Member]) -> None:
        self.sources = [member for member in members if isinstance(member, ToolSource)]
        self.by_name = {alias(member.name): member for member in members if not isinstance(member, ToolSource)}
        self.specs = tuple(_spec(name, member) for name, member in self.by_name.items())
        self.parameters = {spec.name: spec.parameters for spec in self.specs}

    def specs_in(self, wording: Wording) -> tuple[ToolSpec, ...]:
        phrases = (member.described_by for member in self.by_name.values())
        return tuple(
            replace(spec, description=wording.text(phrase)) if phrase else spec
            for spec, phrase in zip(self.specs, phrases, strict=True)
        )

    async def resolved(self, ctx: Context) -> "Toolset":
        found: list[Member] = []
        for source, tools in zip(
            self.sources, await asyncio.gather(*(s.tools(ctx) for s in self.sources)), strict=True
        ):
            for tool in map(as_member, tools):
                found.append(copy_with(tool, source=source, middleware=(*source.middleware, *tool.middleware)))
        return Toolset(as_members([*self.by_name.values(), *found], ctx.path[-1], distinct=True)) if found else self


async def use(ctx: Context, member: Member, arguments: dict[str, Any]) -> str:
    if isinstance(member, Function):
        value = await member.call_as_tool(ctx, arguments)
    else:
        value = await with_middleware(ctx, ToolRequest(member.name, arguments, member), partial(_delegate, member))
    return as_text(value.content if isinstance(value, Message) else value)


def with_middleware(ctx: Context, call: ToolRequest, act: Callable[[ToolRequest], Awaitable[Any]]) -> Awaitable[Any]:
    """Run the `on_tool` hooks around a call to a member or a built-in tool.

    Such a call is not a recorded effect, so its hooks run again on every resume.
    """
    hooks = step_of(ctx).hooks.active()
    return hooks.call("on_tool", ctx, call, act) if hooks.on_tool else act(call)


async def _delegate(member: Member, call: ToolRequest) -> str:
    if isinstance(member, FunctionMember):
        task = Message(TeamArguments(call.arguments))
    elif "task" in call.arguments:
        task = Message(call.arguments["task"])
    else:
        raise MootError(f"wrong arguments for {member.name}: task: Field required")
    return (await member.run(task)).text


def _spec(name: str, member: Member) -> ToolSpec:
    description = member.description if name == member.name else f"{member.name}: {member.description}"
    return ToolSpec(
        name, description.strip(": "), member.signature.arguments.schema if isinstance(member, FunctionMember) else TASK
    )


def read_arguments(text: str) -> dict[str, Any]:
    """Parse a call's arguments. Raises `MootError`, with a message for the model, unless they are one JSON object."""
    try:
        first, *others = read_objects(text)
    except ValueError as error:
        raise MootError(f"the arguments must be one JSON object, and {error}: {text[:200]!r}") from None
    if any(other != first for other in others):
        raise MootError("several calls' arguments were joined in one, so none was run; make one call at a time")
    return first


def tool_named(written: str, names: Collection[str]) -> str:
    """The tool that a model means, without the namespace or the template's tokens that it may add to the name."""
    if (name := alias(written.strip())) in names:
        return name
    bare = alias(re.sub(r"^(?:functions?|tools?|default_api)[./]|:\d+$|\s*<\|.*", "", written.strip()))
    return bare if bare in names else name


def without_repeats(calls: Sequence[ToolCall]) -> Sequence[ToolCall]:
    first: dict[str, ToolCall] = {}
    return [call for call in calls if not _repeated(call, first)] if len(calls) > 1 else calls


def _repeated(call: ToolCall, first: dict[str, ToolCall]) -> bool:
    if call.id in first:
        return first[call.id].repeats(call)
    first[call.id] = call
    return False


def presentable(calls: Sequence[ToolCall], used: set[str]) -> tuple[ToolCall, ...]:
    """Return the calls in a form that every service accepts in the history.

    Each call gets a valid name, arguments that are an object, and an id that is not in `used`.
    """
    shown = []
    for index, call in enumerate(calls):
        call_id, arguments = call.id, call.arguments
        if not call_id or call_id in used:
            numbered = (f"{call.id or 'call'}_{number}" for number in count(index + len(used)))
            call_id = next(each for each in numbered if each not in used)
        used.add(call_id)
        if not is_object(arguments):
            try:
                arguments = encode(read_arguments(arguments)).decode()
            except MootError:
                arguments = "{}"
        shown.append(ToolCall(call_id, alias(call.name), arguments))
    return tuple(shown)
