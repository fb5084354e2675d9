"""Named memories, which outlive a run."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, cast

from moot.agents._roles import TEXT, BuiltinTool, Role
from moot.core._data import digest, encode
from moot.core._errors import InputError, at_least, unknown
from moot.core._messages import USER, Message, join, render
from moot.core._tokens import clip, head
from moot.journal._locations import open_store
from moot.journal._store import Location, Memories, Store, off_loop
from moot.runtime._context import Context, step_of

ENTRY_TOKENS = 250


@dataclass(frozen=True)
class Memory:
    """An agent's long-term memory, which lasts from one run to the next.

    The agent stores each task and its answer, and recalls up to `limit` related entries for each new task. `name`
    identifies the memory in the journal.

    Each agent has its own memory, unless `shared` is True. Each user of a run has a separate memory too, unless `scope`
    is "everyone". If `scope` is "user", a run that names no user is refused.
    """

    name: str
    _: KW_ONLY
    shared: bool = False
    scope: Literal["user", "everyone"] | None = None
    limit: int = 8

    def __post_init__(self) -> None:
        at_least(1, limit=self.limit)
        if not isinstance(self.name, str) or not self.name:
            raise InputError(f"a memory needs a name, not {self.name!r}")
        if self.scope not in (None, "user", "everyone"):
            raise InputError(unknown("scope", self.scope, ["user", "everyone"]))

    def add(
        self,
        text: str,
        *,
        sender: str = USER,
        agent: str = "",
        user: str | None = None,
        journal: Location | None = None,
    ) -> None:
        """Store `text` as something that `sender` said.

        `agent` and `user` say whose memory it is. You must give `agent` unless the memory is shared. `journal` is the
        journal that holds the memory.
        """
        open_store(journal).memories.add(self.space_of(agent, user), _entries(sender, text), time.time())

    def search(
        self, query: str, *, agent: str = "", user: str | None = None, journal: Location | None = None
    ) -> list[Message]:
        """Return up to `limit` entries that match `query`, the best first. The keywords are as for `add`."""
        found = open_store(journal).memories.search(self.space_of(agent, user), query, self.limit)
        return [Message(text, sender, time=when) for sender, text, when in found]

    def forget(self, *, agent: str = "", user: str | None = None, journal: Location | None = None) -> None:
        """Delete every entry of this memory for one agent and one user. The keywords are as for `add`."""
        open_store(journal).memories.forget(self.space_of(agent, user))

    def space_of(self, agent: str, user: str | None) -> str:
        """Return the key under which the store keeps this memory, for one agent and one user."""
        if not (self.shared or agent):
            raise InputError(f"memory {self.name!r} is private to each agent; pass the agent's name as agent=")
        if self.scope == "user" and user is None:
            raise InputError(f"memory {self.name!r} is kept for each user, so the run needs user=")
        owner = encode([self.name, None if self.shared else agent, None if self.scope == "everyone" else user])
        return f"s{digest(owner)}{digest(owner + b' ')}"


class Recall(Role):
    """An agent's memories during one task. Reads and writes are recorded, so a resumed run recalls the same entries."""

    def __init__(self, memories: Sequence[Memory], agent: str, ctx: Context, known: list[str]) -> None:
        self._spaces = [
            (step_of(ctx).invocation.scope.space(each.space_of(agent, ctx.user)), each.limit) for each in memories
        ]
        self._ctx = ctx
        #: `known` holds digests of the entries in the agent's view. `more` says whether the memories have others.
        self.known, self.more = known, False

    async def _record(self, name: str, use: Callable[[Memories], Any], about: Any = None) -> Any:
        async def perform() -> Any:
            store = cast(Store, step_of(self._ctx).execution.store)
            return await off_loop(store, use, store.memories)

        return await self._ctx.record(name, perform, about)

    async def opening(self) -> list[Message]:
        """Recall entries related to the task. At the start of a conversation, the latest entries fill the rest."""

        def look(memories: Memories) -> list[Any]:
            query, found, more = clip(render(self._ctx.task), 500), [], False
            for space, limit in self._spaces:
                best = memories.search(space, query, limit - limit // 4)
                latest = memories.latest(space, len(known) + limit + 1)
                entries = [each for each in dict.fromkeys([*best, *latest]) if _mark(each[1]) not in known]
                found += (shown := [each for each in entries[:limit] if each in best or not known])
                more = more or len(entries) > len(shown)
            return [_shown(found), more, [_mark(text) for _, text, _ in found]]

        known, wording = {*self.known}, self._ctx.wording
        text, self.more, marks = await self._record("recall", look)
        self.known = [*self.known, *marks]
        return [Message(wording("context.memory", text=text), wording("context.memory_label"))] if text else []

    async def remember(self, messages: Sequence[Message]) -> None:
        said = [entry for message in messages for entry in _entries(message.sender, message.text)]
        self.known = [*self.known, *(_mark(text) for _, text in said)]

        def write(memories: Memories) -> None:
            for space, _ in self._spaces:
                memories.add(space, said, time.time())

        await self._record("remember", write)

    def to_keep(self) -> dict[str, Any]:
        return {"recalled": self.known}

    def tools(self) -> Sequence[BuiltinTool]:
        return [BuiltinTool(self.recall, self._ctx.wording("context.recall"), query=TEXT)] if self.more else []

    async def recall(self, ctx: Context, query: str) -> str:
        def look(memories: Memories) -> str:
            return _shown([entry for space, limit in self._spaces for entry in memories.search(space, query, limit)])

        return str(await self._record("recall", look, query)) or ctx.wording("context.nothing_recalled")


def _entries(sender: str, text: str) -> list[tuple[str, str]]:
    """Split a long text into entries, so that an entry that matches a search is short enough to show whole."""
    entries, start = [], 0
    while piece := head(text[start : start + 3 * ENTRY_TOKENS], ENTRY_TOKENS):
        if start + len(piece) < len(text) and (whole := re.match(r".{100,}[\n.。!！?？]", piece, re.DOTALL)):
            piece = whole[0]
        entries += [(sender, piece.strip())] if piece.strip() else []
        start += len(piece)
    return entries


def _mark(text: str) -> str:
    return digest(text.encode())


def _shown(entries: list[tuple[str, str, float]]) -> str:
    return join((sender, text) for sender, text, _ in sorted(entries, key=lambda entry: entry[2]))
