"""Ranks passages by meaning, with embedding vectors. The vectors are stored by text and by model."""

import asyncio
import heapq
import sqlite3
from array import array
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from operator import mul
from typing import TYPE_CHECKING

from moot.core import _threads as threads
from moot.toolbox._knowledge_database import Database, revision

if TYPE_CHECKING:
    from moot.models._embeddings import Embedder

PARALLEL_REQUESTS = 4
#: Comparing whole vectors is slow in Python. So a search first picks this many passages, plus its limit, by comparing
#: only the signs of their vectors.
CANDIDATES = 400


class Vectors:
    def __init__(self, database: Database, embedder: "Embedder") -> None:
        self._database, self._embedder = database, embedder
        #: The revision and the vector size at which every passage last had a vector.
        self._complete = 0, 0
        #: A cache for one revision and vector size: each passage's signs, its id and the row id of its vector.
        self._signs: tuple[tuple[int, int], list[tuple[int, int, int]]] = (0, 0), []

    async def embed(self, query: str, scrub: Callable[[str], str]) -> list[float]:
        return (await self._embedder.embed([scrub(query)]))[0]

    async def complete(self, size: int, scrub: Callable[[str], str]) -> bool:
        """Embed the passages that have no vector of this `size`. If `size` is 0, a vector of any size is enough.

        Each batch is saved as it arrives, so a failure loses little. Return False if no vector was missing.
        """
        if not await threads.call(self._missing, size):
            return False
        turn = self._turn()
        try:
            await threads.call(next, turn)
            missing = await threads.call(self._missing, size)  # another process may have done them meanwhile
            workers = [asyncio.ensure_future(self._work(missing, scrub)) for _ in range(PARALLEL_REQUESTS)]
            try:
                await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()
        finally:
            # Closing fails if the thread still waits for the lock. The thread then releases the lock by dropping the
            # generator.
            with suppress(ValueError):
                turn.close()
        return True

    def _turn(self) -> Generator[None, None, None]:
        with self._database.turn("embedding"):
            yield

    async def _work(self, missing: list[int], scrub: Callable[[str], str]) -> None:
        while numbers := [missing.pop() for _ in range(min(self._embedder.batch, len(missing)))]:
            texts = await threads.call(self._texts, numbers)
            vectors = await self._embedder.embed([*map(scrub, texts.values())])
            await threads.call(self._keep, dict(zip(texts, vectors, strict=True)))

    def _missing(self, size: int) -> list[int]:
        with self._database.reading() as db:
            if self._complete == (now := (revision(db), size)):
                return []
            rows = db.execute(
                "SELECT min(id) FROM passages WHERE key NOT IN "
                "(SELECT key FROM vectors WHERE model = :model AND (:size = 0 OR size IN (0, :size))) GROUP BY key",
                {"model": self._embedder.identity, "size": size},
            ).fetchall()
        if not rows:
            self._complete = now
        return [number for (number,) in rows]

    def _texts(self, numbers: list[int]) -> dict[str, str]:
        with self._database.reading() as db:
            return dict(db.execute(f"SELECT key, text FROM passages WHERE id IN ({','.join(map(str, numbers))})"))

    def _keep(self, vectors: dict[str, list[float]]) -> None:
        rows = [
            (key, self._embedder.identity, len(each), _signs(each).to_bytes(len(each) // 8 + 1), array("f", each))
            for key, each in vectors.items()
        ]
        with self._database.writing() as db:
            db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?, ?)", rows)

    def rank(self, db: sqlite3.Connection, query: Sequence[float], limit: int) -> list[int]:
        """Return the ids of the passages that are nearest to the query."""
        loaded, rows = self._signs
        if loaded != (now := (revision(db), len(query))):
            found = db.execute(
                "SELECT signs, id, vectors.rowid FROM passages JOIN vectors USING (key) WHERE model = ? AND size = ?",
                (self._embedder.identity, len(query)),
            )
            rows = [(int.from_bytes(signs), passage, vector) for signs, passage, vector in found]
            self._signs = now, rows
        wanted, scored = _signs(query), []
        for _, passage, vector in heapq.nsmallest(CANDIDATES + limit, rows, lambda row: (row[0] ^ wanted).bit_count()):
            (raw,) = db.execute("SELECT vector FROM vectors WHERE rowid = ?", (vector,)).fetchone()
            if (similarity := sum(map(mul, query, memoryview(raw).cast("f")))) > 0:
                scored.append((-similarity, passage))
        return [passage for _, passage in sorted(scored)[:limit]]


def remove_unused(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM vectors WHERE key NOT IN (SELECT key FROM passages)")


def _signs(vector: Sequence[float]) -> int:
    """Return the sign of each dimension as one bit. Vectors that are near each other differ in few bits."""
    return int("".join(["1" if number > 0 else "0" for number in vector]) or "0", 2)
