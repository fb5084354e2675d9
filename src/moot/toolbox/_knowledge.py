"""Ranked search over folders of documents (RAG), as a tool, as a member and from code."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from moot.agents._roles import Role
from moot.agents._tools import ToolSource
from moot.core import _threads as threads
from moot.core._data import sound_text
from moot.core._errors import InputError, ModelError, at_least
from moot.core._frozen import copy_with, frozen
from moot.core._scrubbing import Scrubber
from moot.core._wording import Phrase
from moot.core.requests import ModelLike
from moot.files._reading import legible
from moot.members._member import Member
from moot.models._model import Model
from moot.runtime._context import Context
from moot.runtime._middleware import Middleware
from moot.runtime._steps import Invocation, current
from moot.toolbox import _knowledge_words as words
from moot.toolbox._knowledge_citations import CitationCheck, note_retrieved, shown
from moot.toolbox._knowledge_database import Damaged, Database, path_for
from moot.toolbox._knowledge_index import Index, Indexed, Ranking
from moot.toolbox._knowledge_passages import Passage
from moot.toolbox._knowledge_vectors import Vectors
from moot.tools._functions import Function

T = TypeVar("T")
#: A query is cut to this many characters.
LONGEST_QUERY = 2000
MOST_PASSAGES = 10_000
#: A search's result names this many of the files that cannot be read.
MOST_NAMED = 5


@frozen
class Knowledge(ToolSource):
    """Search over the documents in `folders`, for retrieval-augmented generation (RAG).

    Put it in an agent's `tools=`, call `search` from code, or run it as a member, which returns the passages that match
    its task. It never changes the documents.

    `limit` is the number of passages that one search returns. The search is by keywords, and with an `embedding_model`
    by meaning too. An answer that cites a source that was never retrieved is sent back to the agent, unless
    `check_citations` is false.

    `index` is the folder for the search index, by default the journal's folder. The model sees the tool's `name`, and
    the `description` of the documents.
    """

    def __init__(
        self,
        folders: str | Path | Sequence[str | Path],
        *,
        limit: int = 5,
        embedding_model: ModelLike = None,
        check_citations: bool = True,
        index: str | Path | None = None,
        name: str = "search_documents",
        description: str = "",
        pool: str | None = None,
        middleware: Sequence[Middleware] = (),
    ) -> None:
        super().__init__(name, description=description, pool=pool, middleware=middleware)
        at_least(1, limit=limit)
        if not isinstance(index, str | Path | None):
            raise InputError(f"index= takes the folder in which to keep the index, not {index!r}")
        self.limit, self.check_citations = limit, check_citations
        by_prefix = _by_prefix(folders)
        database = Database(path_for([*by_prefix.values()], index))
        self._index = Index(by_prefix, database)
        self._model: Any = Model(embedding_model) if isinstance(embedding_model, str) else embedding_model
        self._vectors = _vectors(database, self._model)
        #: One lock for each event loop. Searches wait on the lock, so that a waiting search does not hold a thread.
        self._locks: WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakValueDictionary()
        about = Phrase("knowledge.about", description=description) if description else ""
        phrase = Phrase("knowledge.search", about=about)
        tool = Function(self._search_for_model, idempotent=True, name=name, description=str(phrase))
        self._tool = copy_with(tool, described_by=phrase)

    async def search(self, query: str, limit: int | None = None) -> list[Passage]:
        """Return the passages that match `query`, best first. Inside a `@team` function, the result is recorded."""
        if not isinstance(query, str):
            raise InputError(f"a query is text, not {query!r}")
        at_least(1, limit=(count := self.limit if limit is None else limit))
        if not isinstance(member := current.get(), Invocation) or member.result:
            return await self._search(query, count, self._vectors)

        async def perform() -> list[dict[str, Any]]:
            return [*map(asdict, await self._search(query, count, self._vectors))]

        ctx: Context = Context(member)
        passages = [Passage(**each) for each in await ctx.record(self.name, perform, [query, count])]
        note_retrieved(ctx, passages)
        return passages

    async def refresh(self) -> Indexed:
        """Update the index now, and return which files were read, removed and skipped.

        Each search also updates the index, so call this only to do that work in advance.
        """
        if self._model:
            self._model.check()

        async def work(stop: threading.Event) -> Indexed:
            indexed: Indexed = await threads.call(self._index.refresh, stop)
            if self._vectors:
                await self._vectors.complete(0, _scrubber().text)
            return indexed

        return await self._in_turn(work)

    async def tools(self, ctx: Context) -> Sequence[Member]:
        """Return the search tool."""
        if self._model and not self.pool:  # a missing key ends the run, before anything is spent
            await ctx.record("embedding model", self._model.check)
        return [self._tool]

    def role(self, ctx: Context) -> Role:
        """Return the citation check for an agent that has this tool."""
        return CitationCheck(ctx, is_enforced=self.check_citations)

    async def work(self, ctx: Context) -> Any:
        """Search with the task as the query, and return the passages as text."""
        query = "\n".join(message.text for message in ctx.task if not message.image)[:LONGEST_QUERY]
        result = await copy_with(self._tool, source=self).call_as_tool(ctx, {"query": query})
        self.role(ctx).on_result({}, result)
        return result

    async def _search_for_model(self, query: str, ctx: Context) -> str:
        notes = []
        try:
            passages = await self._search(query, self.limit, self._vectors)
        except ModelError as error:
            ctx.emit("fallback", error.cause, to="search by words")
            passages = await self._search(query, self.limit, None)
            notes.append(ctx.wording("knowledge.words_only"))
        if skipped := [*self._index.skipped]:
            more = [ctx.wording("knowledge.more_files", count=len(skipped) - MOST_NAMED)] * (len(skipped) > MOST_NAMED)
            notes.append(ctx.wording("knowledge.not_searched", names=", ".join([*skipped[:MOST_NAMED], *more])))
        return "\n\n".join([*(shown(passages, ctx.wording) or [ctx.wording("knowledge.nothing")]), *notes])

    async def _search(self, query: str, limit: int, vectors: Vectors | None) -> list[Passage]:
        if self._model:
            self._model.check()
        query, scrub = sound_text(query.strip()[:LONGEST_QUERY]), _scrubber().text
        rankings: list[Ranking] = [lambda db, most: words.rank(db, query, most)]
        near = await vectors.embed(query, scrub) if vectors and query else []
        if vectors and near:
            rankings.append(lambda db, most: vectors.rank(db, near, most))

        async def work(stop: threading.Event) -> list[Passage]:
            search = partial(threads.call, self._index.search, rankings, min(limit, MOST_PASSAGES), stop)
            found: list[Passage] = await search()
            if vectors and near and await vectors.complete(len(near), scrub):  # that search indexed new passages
                found = await search()
            return found

        return await self._in_turn(work)

    async def _in_turn(self, work: Callable[[threading.Event], Awaitable[T]]) -> T:
        """Run `work` under the lock. If the index is damaged, rebuild it and run `work` again.

        `work` gets an event that tells its threads to stop if the call is cancelled.
        """
        stop = threading.Event()
        async with self._locks.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            try:
                try:
                    return await work(stop)
                except Damaged:
                    await threads.call(self._index.refresh, stop)
                    return await work(stop)
            finally:
                stop.set()


def _by_prefix(folders: str | Path | Sequence[str | Path]) -> dict[str, Path]:
    """Map the prefix of each folder's sources to the folder. The prefix is its name, or empty for a single folder."""
    given = [*folders] if isinstance(folders, list | tuple) else [folders]
    if not given or not all(isinstance(each, str | Path) and each != "" for each in given):
        raise InputError(f"give a folder of documents, or a list of them, not {folders!r}")
    paths = [*dict.fromkeys(Path(str(each)).expanduser().resolve() for each in given)]
    if missing := [each for each in paths if not each.is_dir()]:
        raise InputError(f"{missing[0]} is not a folder")
    by_prefix = {f"{legible(each.name)}/" if len(paths) > 1 else "": each for each in paths}
    if len(by_prefix) < len(paths):
        raise InputError("two of the folders have the same name, so their files could not be told apart")
    return by_prefix


def _vectors(database: Database, model: Any) -> Vectors | None:
    if isinstance(model, Model):
        from moot.models._embeddings import Embedder  # it loads aiohttp

        return Vectors(database, Embedder(model))
    if model is None:
        return None
    try:
        getattr(model, "check", lambda: None)()
    except InputError:  # a team file's model lacks a variable; the error is raised when the model is needed
        return None
    raise InputError(f"embedding_model is a Model, or a name such as 'dashscope:text-embedding-v4', not {model!r}")


def _scrubber() -> Scrubber:
    """Return the current run's scrubber, so that what `Redact` hides does not reach the embedding model."""
    return step.scrubber if (step := current.get()) else Scrubber()
