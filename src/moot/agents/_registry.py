"""The tools that an agent has at one moment of one task. Built-in ones appear only once they are needed."""

import asyncio
import re
from collections.abc import Awaitable, Sequence
from itertools import islice
from typing import Any

from moot.agents._roles import NAMES, TEXT, BuiltinTool, EndTurn, Role, enum_schema
from moot.agents._tools import Toolset, read_arguments, tool_named, use, with_middleware
from moot.core._conform import conform
from moot.core._data import as_text
from moot.core._errors import InputError, MootError, unknown
from moot.core._tokens import estimate, head
from moot.core._wording import Wording
from moot.core.requests import ToolCall, ToolSpec
from moot.runtime._context import Context
from moot.runtime._middleware import ToolRequest
from moot.tools._functions import Function

MOST_PLACES = 10
#: A search runs on the event loop, so it does not count every hit in a huge text.
MOST_COUNTED = 100_000
MOST_IMAGES = 8
#: The number of latest long texts from earlier turns that the agent can still read.
MOST_STORED = 200
#: Matches an image's data URL, unless it is short. A short one is more likely an icon or a sample in source code, which
#: the model must see as text.
_IMAGE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/]{64,}=*")


class ToolRegistry:
    """An agent's tools during one task.

    `kept` holds what lasts from one of the agent's turns to the next: the loaded tools and the stored long results.
    """

    def __init__(
        self, own: Toolset, spare: Toolset, roles: Sequence[Role], kept: dict[str, Any], most: int, wording: Wording
    ) -> None:
        self._wording = wording
        self._own, self._spare, self._roles, self.kept, self._most = own, spare, roles, kept, kept.get("most", most)
        if len(kept.get("stored", ())) > MOST_STORED:
            self.kept = kept | {"stored": dict([*kept["stored"].items()][-MOST_STORED:])}
        self._builtins: dict[str, BuiltinTool] = {}
        self._found: tuple[ToolSpec, ...] = ()
        self._offered: Sequence[str] | None = None
        self._is_alone = True
        #: The images in the results of the latest calls.
        self.images: list[str] = []

    async def connect(self, ctx: Context) -> None:
        """Add the tools that are known only once their sources have been asked."""
        known = len(self._own.specs)
        self._own, self._spare = await asyncio.gather(self._own.resolved(ctx), self._spare.resolved(ctx))
        self._found = self._own.specs_in(self._wording)[known:]

    def extra(self) -> tuple[ToolSpec, ...]:
        """The tools beyond the agent's own."""
        if not (self._roles or self.kept or self._spare.specs):
            return self._found
        loaded = self.kept.get("tools", ())
        builtins = [tool for role in self._roles for tool in role.tools()]
        if waiting := [spec for spec in self._spare.specs_in(self._wording) if spec.name not in loaded]:
            listed = "\n".join(f"{spec.name}: {head(spec.description, 30)}" for spec in waiting)
            names = NAMES | {"items": enum_schema([spec.name for spec in waiting])}
            builtins.append(BuiltinTool(self.load_tools, self._wording("calls.load_tools", tools=listed), names=names))
        if "stored" in self.kept:
            builtins.append(
                BuiltinTool(self.read_more, self._wording("context.read_more"), id=TEXT, start={"type": "integer"})
            )
            builtins.append(BuiltinTool(self.find_in_texts, self._wording("context.find_in_texts"), text=TEXT))
        self._builtins = {tool.spec.name: tool for tool in builtins}
        if taken := self._builtins.keys() & (self._own.by_name | self._spare.by_name):
            raise InputError(f"the tool name {taken.pop()!r} is needed for a built-in tool; rename your tool")
        return (
            *self._found,
            *(spec for spec in self._spare.specs_in(self._wording) if spec.name in loaded),
            *(tool.spec for tool in builtins if tool.offered),
        )

    async def answer(
        self, ctx: Context, calls: Sequence[ToolCall], offered: Sequence[str] | None
    ) -> Sequence[str | EndTurn]:
        """Make all the tool calls at the same time. A call's error becomes its result, for the model to deal with.

        If middleware handled the model request, only the tools that were `offered` can be called.
        """
        self.images, self._offered, self._is_alone = [], offered, len(calls) == 1
        if len(calls) == 1:
            return [self._shortened(calls[0], await self._answer(ctx, calls[0]))]
        answers = await asyncio.gather(*(self._answer(ctx, call) for call in calls))
        return [self._shortened(call, answer) for call, answer in zip(calls, answers, strict=True)]

    async def _answer(self, ctx: Context, call: ToolCall) -> str | EndTurn:
        name = tool_named(call.name, self._own.by_name)
        if name not in self._own.by_name:
            if self._roles:
                self.extra()  # a call before this one may have changed what is on offer
            name = tool_named(call.name, [*self._spare.by_name, *self._builtins])
        toolset = self._own if name in self._own.by_name else self._spare
        member = toolset.by_name.get(name)
        if self._offered is not None and name not in self._offered:
            return self._wording("calls.error", cause=unknown("tool", call.name, self._offered))
        if member is None and name not in self._builtins:
            return self._wording(
                "calls.error",
                cause=unknown("tool", call.name, [*self._own.by_name, *(spec.name for spec in self.extra())]),
            )
        try:
            if not (member or self._is_alone) and self._builtins[name].goes_alone:
                raise MootError(self._wording("calls.alone", tool=name))
            if member:
                arguments = conform(read_arguments(call.arguments), toolset.parameters[name])
                for role in self._roles:
                    arguments = await role.expand_arguments(arguments)
                result = await use(ctx, member, arguments)
                for role in self._roles if isinstance(member, Function) else ():
                    role.on_result(arguments, result)
                answer: str | EndTurn = result
            else:
                answer = await self._builtin(ctx, self._builtins[name], call.arguments)
        except MootError as error:
            if isinstance(error, InputError) and not isinstance(member, Function):
                raise  # the model cannot fix a missing API key or price
            return self._wording("calls.error", cause=error.cause)
        return answer or self._wording("calls.no_output")

    async def _builtin(self, ctx: Context, tool: BuiltinTool, arguments: str) -> str | EndTurn:
        began = False

        def begin(call: ToolRequest) -> Awaitable[str | EndTurn]:
            nonlocal began
            work, began = tool(ctx, call.arguments), True
            return work

        try:
            call = ToolRequest(tool.spec.name, conform(read_arguments(arguments), tool.spec.parameters))
            answer = await with_middleware(ctx, call, begin)
        finally:
            for role in () if began else self._roles:
                role.on_refusal()
        return answer if isinstance(answer, EndTurn) else as_text(answer)

    def _shortened(self, call: ToolCall, answer: str | EndTurn) -> str | EndTurn:
        if isinstance(answer, str) and "data:image/" in answer:
            answer = _IMAGE.sub(self._take_image, answer)
        if isinstance(answer, EndTurn) or len(answer) < self._most // 2 or call.name == "read_more":
            return answer
        if estimate(answer) <= self._most:
            return answer
        return self._paged(answer)

    def _take_image(self, found: re.Match[str]) -> str:
        if found[0] not in self.images:
            if len(self.images) == MOST_IMAGES:
                return self._wording("calls.image_left_out", limit=MOST_IMAGES)
            self.images.append(found[0])
        return self._wording("calls.image", number=self.images.index(found[0]) + 1)

    def shrink(self, result: str) -> str:
        """Shorten a result that was too large for the model's context window, and lower the limit for later results."""
        self._most = max(min(self._most, estimate(result)) // 3, 100)
        self.kept = self.kept | {"most": self._most}
        return self._paged(result)

    def _paged(self, answer: str) -> str:
        return self._page(self._store("", answer), 0)

    def _store(self, name: str, text: str) -> str:
        stored = self.kept.get("stored", {})
        count = self.kept.get("count", len(stored))
        name = f"{name} ({count})" if name in stored else name or f"s{count + 1}"
        self.kept = self.kept | {"stored": stored | {name: text}, "count": count + 1}
        return name

    def shelve(self, name: str, text: str) -> str:
        """Store a file outside the view, and return the note that the model sees in its place."""
        name = self._store(name, text)
        start = self._wording("context.it_begins", text=head(text, 150)) if len(text) > 5000 else ""
        return self._wording("context.shelved", size=f"{len(text):,}", call=_reading(name, 0)) + start

    async def find_in_texts(self, ctx: Context, text: str) -> str:
        pattern = re.compile(r"\s+".join(map(re.escape, text.split())) or "$^", re.IGNORECASE)
        places = ((name, found) for name, whole in self.kept["stored"].items() for found in pattern.finditer(whole))
        starts = ((name, found.string, max(found.start() - 150, 0)) for name, found in islice(places, MOST_PLACES))
        shown = [f"{name}, start={start}: {whole[start : start + 400]}" for name, whole, start in starts]
        count = len(shown) + sum(1 for _ in islice(places, MOST_COUNTED + 1 - len(shown)))
        key, total = (
            ("context.found_very_many", f"{MOST_COUNTED:,}") if count > MOST_COUNTED else ("context.found", count)
        )
        return "\n\n".join([self._wording(key, count=total, shown=len(shown)), *shown])

    def _page(self, name: str, start: int) -> str:
        whole = self.kept["stored"][name]
        page = head(whole[start : start + 3 * self._most], max(self._most - 50, self._most // 2))
        if (end := start + len(page)) >= len(whole):
            return page or self._wording("context.past_the_end")
        return page + "\n" + self._wording("context.more", size=f"{len(whole) - end:,}", call=_reading(name, end))

    async def read_more(self, ctx: Context, id: str, start: int) -> str:
        if id not in self.kept["stored"]:
            raise MootError(unknown("id", id, self.kept["stored"]))
        return self._page(id, start)

    async def load_tools(self, ctx: Context, names: list[str]) -> str:
        self.kept = self.kept | {"tools": [*self.kept.get("tools", ()), *names]}
        return self._wording("calls.loaded")


def _reading(name: str, start: int) -> str:
    """The call that reads a stored text from this place on."""
    return f"read_more(id={as_text([name])[1:-1]}, start={start})"
