"""A request from one worker to another. Temporal delivers its id; the request and its outcome are in PostgreSQL.

The row also acts as a fencing token: only one attempt can take it, and only while the run's lease is valid. So a
request that nobody has taken can safely be delivered again.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from moot.core._errors import CallLost, JournalError
from moot.journal._postgres.database import Database, token
from moot.journal._postgres.store import FRESH_SECONDS
from moot.journal._store import TICK_SECONDS

logger = logging.getLogger("moot.cluster")
PUT = """
INSERT INTO moot.payloads (id, run, lease, request) SELECT $1, number, lease, $4 FROM moot.runs
WHERE number = $2 AND lease = $3 ON CONFLICT DO NOTHING"""
TAKE = """
UPDATE moot.payloads SET taker = $2, address = $3, take = $4, since = now(), version = version + 1 FROM moot.runs
WHERE payloads.id = $1 AND coalesce(take, $4) = $4
    AND number = run AND runs.lease = payloads.lease AND moot.alive(owner, runs.since)
RETURNING run, payloads.lease, request"""
FINISH = "UPDATE moot.payloads SET outcome = $2, version = version + 1 WHERE id = $1"
RECALL = "DELETE FROM moot.payloads WHERE id = $1 AND take IS NULL RETURNING id"
LOOK = """
WITH finished AS (
    DELETE FROM moot.payloads WHERE id = ANY($3)
), reported AS (
    UPDATE moot.payloads SET progress = given.progress, version = version + 1
    FROM unnest($4::int8[], $5::bytea[]) AS given (id, progress) WHERE payloads.id = given.id
)
SELECT id, lost, version, address, progress, outcome FROM (
    SELECT asked.*, version, address, progress, outcome, coalesce(
        runs.lease <> payloads.lease OR owner IS NULL OR taker IS NOT NULL AND NOT moot.alive(taker, payloads.since),
        true) AS lost
    FROM unnest($1::int8[], $2::int[]) AS asked (id, seen)
    LEFT JOIN moot.payloads USING (id) LEFT JOIN moot.runs ON number = run
) found WHERE lost OR version > seen"""
NO_NEWS = 2**31 - 1
WHY_LOST = "if they did not crash, a call held Python's GIL for too long, so raise MOOT_SILENCE_SECONDS"
#: The number of a run's row, and its owner's lease.
Fence = tuple[int, int]


class WorkerLost(CallLost):
    def __str__(self) -> str:
        return WHY_LOST


@dataclass(eq=False)
class Sent:
    """A request whose outcome this worker is waiting for."""

    on_progress: Callable[[bytes], None]
    id: int = field(default_factory=token)
    outcome: "asyncio.Future[bytes]" = field(default_factory=lambda: asyncio.get_running_loop().create_future())
    #: The address of the worker that has taken it.
    taker: str | None = None
    version: int = 0
    #: Whether Temporal may have been told about this request.
    is_offered: bool = False

    def fail(self, error: Exception) -> None:
        if not self.outcome.done():
            self.outcome.set_exception(error)


class Payloads:
    def __init__(self, db: Database, address: str) -> None:
        self._db, self._address = db, address
        self._sent: dict[int, Sent] = {}
        #: The requests that this worker is serving. Each has its task, and a function that returns any new progress.
        self._taken: dict[int, tuple[asyncio.Future[bytes], Callable[[], bytes | None]]] = {}
        self._finished: list[int] = []

    @property
    def is_quiet(self) -> bool:
        return not (self._taken or self._finished)

    async def put(self, sent: Sent, fence: Fence, request: bytes) -> None:
        await self._db.ask(PUT, sent.id, *fence, request)
        self._sent[sent.id], sent.is_offered = sent, True

    async def recall(self, sent: Sent) -> bool:
        """Take a request back. True only if it is certain that no worker has begun it, or will."""
        if not sent.is_offered:
            return True
        if sent.taker or not self._sent.pop(sent.id, None):  # while it is being deleted, it must not look lost
            return False
        with suppress(JournalError):
            if await self._db.ask(RECALL, sent.id):
                return True
        self._sent[sent.id] = sent
        return False

    def drop(self, sent: Sent) -> None:
        """Stop waiting for a request, and mark its row for deletion. A worker that is still serving it then stops."""
        self._sent.pop(sent.id, None)
        self._finished.append(sent.id)

    async def serve(
        self, id: int, work: Callable[[Fence, bytes], Awaitable[bytes]], progress: Callable[[], bytes | None]
    ) -> None:
        """Take a request and do its `work`, unless another attempt has taken it or it is no longer wanted."""
        take, began = (id, self._db.owner, self._address, token()), time.monotonic()
        rows = await self._db.ask(TAKE, *take)
        if rows and time.monotonic() > began + FRESH_SECONDS:  # this process may have been frozen since
            rows = await self._db.ask(TAKE, *take)
        for run, lease, request in rows:
            self._taken[id] = (working := asyncio.ensure_future(work((run, lease), request))), progress
            try:
                await asyncio.wait([working])
                await self._db.ask(FINISH, id, b"" if working.cancelled() else working.result())
            except JournalError:
                self._finished.append(id)  # so that its sender does not wait for ever
            finally:
                working.cancel()
                del self._taken[id]

    async def look(self, sent: Sent) -> None:
        await self._look({sent.id: sent.version}, [], {})

    async def watch(self) -> None:
        """Poll all requests with one statement, to pass on their progress and to notice workers that are lost."""
        while True:
            await asyncio.sleep(TICK_SECONDS)
            seen = dict.fromkeys(self._taken, NO_NEWS) | {id: sent.version for id, sent in self._sent.items()}
            news = {id: data for id, (_, progress) in self._taken.items() if (data := progress())}
            if (finished := self._finished[:]) or seen:
                is_saved = await self._look(seen, finished, news)
                del self._finished[: len(finished) * is_saved]

    async def _look(self, seen: dict[int, int], finished: list[int], news: dict[int, bytes]) -> bool:
        is_saved = True
        try:
            rows = await self._db.ask(LOOK, [*seen], [*seen.values()], finished, [*news], [*news.values()])
        except JournalError as error:
            logger.warning("%s", error)
            is_saved, rows = False, [(id, True, 0, None, None, None) for id in seen]
        for id, is_lost, version, taker, progress, outcome in rows:
            if is_lost and id in self._taken:
                self._taken[id][0].cancel()
            if (sent := self._sent.get(id)) and not sent.outcome.done():
                sent.version, sent.taker = max(version or 0, sent.version), taker or sent.taker
                if outcome:
                    sent.outcome.set_result(outcome)
                    continue
                if progress:
                    sent.on_progress(progress)
                if is_lost or outcome is not None:
                    sent.fail(WorkerLost())
        return is_saved
