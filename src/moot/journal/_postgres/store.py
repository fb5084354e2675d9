"""Runs in PostgreSQL."""

import asyncio
import re
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import msgspec

from moot.core import _forks as forks
from moot.core._errors import InputError, JournalError
from moot.core._reasons import CANCELLATION_TEXTS, ReasonCode
from moot.core._usage import Usage
from moot.journal._archive import Rows
from moot.journal._entries import Entry, RunInfo, unpack_rows
from moot.journal._log import Log
from moot.journal._parts import state_archive
from moot.journal._postgres.database import Database
from moot.journal._postgres.tables import ArchiveRows, Memories, Quotas, Replies
from moot.journal._postgres.words import update_words
from moot.journal._postgres.writer import Hold, Writer, storable
from moot.journal._search import sought
from moot.journal._store import POLL_SECONDS, Lost, Missing, News, Notify, Owned

T = TypeVar("T")
MAX_ID_BYTES = 800
#: If a commit takes longer than this, this process may have been frozen, and another may have taken over its run.
FRESH_SECONDS = 1
UNTAKEN = "waiting for a worker"
OWNED = "CASE WHEN status = 'running' THEN moot.alive(owner, since) ELSE false END"
#: A run in a cluster's queue counts as running, even while no worker owns it.
STATUS = f"CASE WHEN status <> 'running' OR queue IS NOT NULL OR {OWNED} THEN status ELSE 'interrupted' END"
REASON = f"CASE WHEN queue IS NOT NULL AND NOT {OWNED} THEN '{UNTAKEN}' ELSE reason END"
CODE = (
    f"CASE WHEN status <> 'running' THEN reason_code WHEN {OWNED} THEN NULL "
    "WHEN queue IS NULL THEN 'interrupted' ELSE 'queued' END"
)
INFO = f"id, name, task, started, updated, {STATUS} AS state, {REASON}, usage, {CODE}, session, turn, archive"
ROWS = "ARRAY(SELECT (first, crc, data) FROM moot.entries WHERE run = number AND first >= {} ORDER BY first)"
CLAIM = f"""
WITH found AS (
    SELECT number, {INFO} FROM moot.runs
    WHERE id = $1 AND (lease = $3 OR queue IS NOT DISTINCT FROM $4 AND NOT {OWNED}) FOR NO KEY UPDATE)
UPDATE moot.runs SET owner = $2, lease = $3, since = now(), status = 'running', reason = '',
    cancel = CASE WHEN queue IS NOT NULL THEN cancel END
FROM found WHERE runs.number = found.number RETURNING cancel, found.*"""
# A run that is between workers has no owner to stop it, so this statement marks it as stopped. A run's parts stop too.
CANCEL = f"""
WITH found AS (
    SELECT number, {OWNED} AS owned FROM moot.runs
    WHERE (id = $1 OR whole = (SELECT number FROM moot.runs WHERE id = $1)) AND {STATUS} = 'running'
    ORDER BY number FOR NO KEY UPDATE),
asked AS (UPDATE moot.runs SET cancel = $2 FROM found WHERE runs.number = found.number AND owned),
stopped AS (
    UPDATE moot.runs SET
        status = 'stopped', reason_code = $2, reason = $4, updated = $3, owner = NULL, lease = 0, queue = NULL
    FROM found WHERE runs.number = found.number AND NOT owned)
SELECT FROM found"""
SEND = "INSERT INTO moot.inbox (run, lease, letter) SELECT number, lease, $2 FROM moot.runs WHERE id = $1"
DELETE = f"""
WITH gone AS (DELETE FROM moot.runs WHERE id = ANY($1) AND {STATUS} <> 'running' RETURNING number, id, archive)
DELETE FROM moot.archives WHERE archive IN (
    SELECT state FROM unnest($1::text[], $2::int8[]) AS asked (id, state) JOIN gone USING (id)
    UNION ALL SELECT archive FROM gone WHERE NOT EXISTS (
        SELECT FROM moot.runs WHERE runs.archive = gone.archive AND number NOT IN (SELECT number FROM gone)))"""
# A part begins as a copy of the whole run's first entries. This copies the rows that hold those entries.
ADD_PARTS = """
WITH source AS (
    SELECT *, coalesce((SELECT min(first) FROM moot.entries WHERE run = number AND first >= $4), length) AS shared
    FROM moot.runs WHERE number = $1 AND lease = $2
), made AS (
    INSERT INTO moot.runs (
        id, name, task, started, updated, status, reason, usage, length, lease, queue, archive, whole)
    SELECT part, name, task, started, updated, 'running', '', usage, shared, 0, queue, archive, number
    FROM source, unnest($3::text[]) part ON CONFLICT DO NOTHING RETURNING number
)
INSERT INTO moot.entries SELECT made.number, first, crc, data FROM made, moot.entries WHERE run = $1 AND first < $4"""
NEWS = f"""
WITH asked AS (
    SELECT place, seen, heard, number, length FROM unnest($1::text[], $2::int[], $3::int[]) WITH ORDINALITY
    AS asked (id, seen, heard, place) LEFT JOIN moot.runs USING (id)
), watching AS (
    INSERT INTO moot.drafts (run, watched)
    SELECT DISTINCT number, now() FROM asked LEFT JOIN moot.drafts ON run = number
    WHERE heard >= 0 AND number IS NOT NULL AND (watched IS NULL OR watched < now() - interval '2 seconds')
    ORDER BY number ON CONFLICT (run) DO UPDATE SET watched = now()
)
SELECT place, number, runs.length, {ROWS.format("seen")},
    version, CASE WHEN version > heard AND heard >= 0 THEN texts END, {INFO}
FROM asked LEFT JOIN moot.runs USING (number) LEFT JOIN moot.drafts ON run = number
WHERE number IS NULL OR runs.length > seen OR version > heard AND heard >= 0 OR {STATUS} <> 'running' OR $4"""


class PostgresStore:
    remote = True

    def __init__(self, url: str) -> None:
        self.db = db = Database(url)
        self.location = db.location
        self.memories, self.replies, self.quotas = Memories(db), Replies(db), Quotas(db)
        self._writer = Writer(db)
        self._holds: dict[Log, Hold] = {}
        #: The readers that wait for news. Each has a run id, its count of entries, and the last draft version it saw.
        self._readers: dict[asyncio.Future[Any], tuple[str, int, int]] = {}
        self._heard: WeakKeyDictionary[Log, int] = WeakKeyDictionary()
        forks.in_child(self._disown)

    def _disown(self) -> None:
        """In a forked child, drop the connections and runs that belong to the parent."""
        forks.never_finalize((vars(self).copy(), vars(self.db).copy()))
        self.db.start_afresh()
        self._writer, self._readers, self.quotas = Writer(self.db), {}, Quotas(self.db)
        for hold in self._holds.values():
            hold.fault = Lost(hold.log.info.id)

    async def create(self, log: Log, notify: Notify) -> bool:
        hold = Hold(log, notify)
        _check(log.info.id)
        await _uninterrupted(self._writer.save(hold), notify)
        if hold.number:
            self._holds[log] = hold
        elif hold.fault and not isinstance(hold.fault, Lost):
            raise hold.fault
        return bool(hold.number)

    async def claim(self, run_id: str, notify: Notify, queue: str | None = None) -> Log:
        """Become the owner of a run, and return its log. With `queue`, the run must be waiting in that queue."""
        hold = await _uninterrupted(asyncio.wrap_future(self.db.start(self._claim(run_id, notify, queue))), notify)
        self._holds[hold.log] = hold
        return hold.log

    async def _claim(self, run_id: str, notify: Notify, queue: str | None) -> Hold:
        hold = Hold(Log(RunInfo(run_id, "", "", 0, 0)), notify, queue=queue)
        try:
            await self._writer.adopt(hold)
            for reason, number, *info in await self.db.fetch(CLAIM, _check(run_id), self.db.owner, hold.lease, queue):
                hold.log, hold.number = Log(_info(info), await self._entries(run_id, 0)), number
                if reason:
                    notify(ReasonCode(reason))
                return hold
        except BaseException as error:
            self._writer.drop(hold, error if isinstance(error, JournalError) else None)
            raise
        self._writer.drop(hold)
        await self._info(run_id)
        raise Owned(run_id)

    async def commit(self, log: Log, *, alone: bool) -> None:
        hold, began = self._holds[log], time.monotonic()
        await self._writer.save(hold)
        if time.monotonic() > began + FRESH_SECONDS:
            await self._writer.save(hold)
        if hold.fault or hold.leaving:
            raise hold.fault or Lost(log.info.id)

    async def sync(self) -> None:
        """Do nothing, because every commit already survives a power failure."""

    async def release(self, log: Log) -> None:
        hold = self._holds.pop(log)
        if not hold.leaving:
            hold.ending = True
            await _uninterrupted(self._writer.save(hold))
        if hold.fault or hold.leaving:
            raise hold.fault or Lost(log.info.id)

    async def hand_over(self, log: Log, queue: str) -> None:
        """Save the run, and leave it in `queue` for a worker to continue. Its `release` then raises `Lost`."""
        if (hold := self._holds.get(log)) and not hold.ending:
            log.note("handed")
            hold.queue, hold.leaving = queue, True
            await _uninterrupted(self._writer.save(hold))
            if hold.fault:
                raise hold.fault

    async def add_parts(self, log: Log, ids: Sequence[str], shared: int) -> None:
        """Create the parts of a run that this process owns, in the run's queue.

        Each part starts with a copy of the run's first `shared` entries.
        """
        await self.db.ask(ADD_PARTS, *self.lease(log), ids, shared)

    def lease(self, log: Log) -> tuple[int, int]:
        """Return the row number and the lease of a run that this process owns."""
        return self._holds[log].number, self._holds[log].lease

    def info(self, run_id: str) -> RunInfo:
        return self.db.start(self._info(run_id)).result()

    def entries(self, run_id: str, since: int = 0) -> list[Entry]:
        return self.db.start(self._entries(run_id, since)).result()

    async def _info(self, run_id: str) -> RunInfo:
        return _info(await self._row(INFO, run_id))

    async def _entries(self, run_id: str, since: int) -> list[Entry]:
        length, rows = await self._row(f"length, {ROWS.format('$2')}", run_id, since)
        return unpack_rows(rows, since, length, self.location, run_id)

    async def _row(self, columns: str, run_id: str, *values: object) -> Any:
        for row in await self.db.fetch(f"SELECT {columns} FROM moot.runs WHERE id = $1", _check(run_id), *values):
            return row
        raise Missing(run_id, self.location)

    async def news(self, log: Log, *, drafts: bool = False) -> News:
        run_id, seen = log.info.id, len(log.entries)
        heard = self._heard.get(log, 0) if drafts else -1
        waiting: Future[Any] = self.db.start(self._await_news(run_id, seen, heard))
        _, number, length, rows, version, texts, *info = await asyncio.wrap_future(waiting)
        if number is None:
            raise Missing(run_id, self.location)
        if texts:
            self._heard[log] = version
        draft: tuple[int, dict[int, str]] = msgspec.msgpack.decode(texts) if texts else (0, {})
        return News(_info(info), unpack_rows(rows, seen, length, self.location, run_id), *draft)

    async def _await_news(self, *reader: Any) -> Any:
        self._readers[news := self.db.loop.create_future()] = reader
        self.db.ensure_task(self._read)
        try:
            return await news
        finally:
            self._readers.pop(news, None)

    async def _read(self) -> None:
        """Poll for all readers with one query. Once a second, every reader gets an answer even if there is no news."""
        answered = time.monotonic()
        while self._readers:
            readers, self._readers = self._readers, {}
            futures, everyone = [*readers], time.monotonic() > answered + 1
            answered = time.monotonic() if everyone else answered
            try:
                for row in await self.db.fetch(NEWS, *zip(*readers.values(), strict=True), everyone):
                    if not futures[row[0] - 1].done():
                        futures[row[0] - 1].set_result(row)
            except JournalError as error:
                for future in futures:
                    if not future.done():
                        future.set_exception(error)
            self._readers |= {future: reader for future, reader in readers.items() if not future.done()}
            await asyncio.sleep(POLL_SECONDS)

    def runs(
        self, status: str | None, before: float | None, limit: int | None, offset: int, search: str
    ) -> list[RunInfo]:
        stored = "running" if status == "interrupted" else status
        sifted = f"status = $1 AND {STATUS} = $2" if status else "$1 || $2 IS NULL"
        tables = "moot.runs"
        if words := sought(search):
            update_words(self.db)
            tables += " JOIN moot.words ON run = number"
            sifted += "".join(f" AND strpos(words, ${place}) > 0" for place, _ in enumerate(words, 6))
        rows = self.db.query(
            f"SELECT {INFO} FROM {tables} WHERE {sifted} AND whole IS NULL "
            "AND updated < coalesce($3::float8, 'infinity') ORDER BY number DESC LIMIT $4 OFFSET $5",
            *(stored or None, status or None, before, limit, offset, *words),
        )
        return [*map(_info, rows)]

    def turns(self, session: str, before: int | None, limit: int | None) -> list[RunInfo]:
        query = f"SELECT {INFO} FROM moot.runs WHERE session = $1 AND turn < $2 ORDER BY turn DESC LIMIT $3"
        return [*map(_info, self.db.query(query, storable(session), before or 2**31 - 1, limit))]

    def sessions(self, limit: int | None, offset: int) -> list[RunInfo]:
        latest = "SELECT max(number) FROM moot.runs WHERE session IS NOT NULL GROUP BY session"
        query = f"SELECT {INFO} FROM moot.runs WHERE number IN ({latest}) ORDER BY number DESC LIMIT $1 OFFSET $2"
        return [*map(_info, self.db.query(query, limit, offset))]

    def rows(self, archive: int) -> Rows:
        return ArchiveRows(self.db, archive)

    def request_cancel(self, run_id: str, code: ReasonCode = ReasonCode.CANCELLED) -> bool:
        found = self.db.query(CANCEL, _check(run_id), code, time.time(), CANCELLATION_TEXTS[code])
        return bool(found) or not self.info(run_id)

    def send(self, run_id: str, letter: bytes) -> None:
        self.db.query(SEND, _check(run_id), letter)

    def delete(self, ids: Sequence[str]) -> list[str]:
        self.db.query(DELETE, ids, [*map(state_archive, ids)])
        return [id for (id,) in self.db.query("SELECT id FROM moot.runs WHERE id = ANY($1)", ids)]


def _info(row: Any) -> RunInfo:
    *fields, usage, code, session, turn, archive = row
    info = RunInfo(*fields)
    info.session, info.turn, info.archive = session, turn, archive
    info.reason_code = code and ReasonCode(code)
    info.usage = msgspec.msgpack.decode(usage, type=Usage)
    return info


def _check(run_id: str) -> str:
    """Refuse an id that PostgreSQL cannot store. A bad id would fail a statement that other runs share."""
    if len(run_id.encode(errors="replace")) > MAX_ID_BYTES or re.search("[\0\ud800-\udfff]", run_id):
        raise InputError(f"a run's id in PostgreSQL is text of at most {MAX_ID_BYTES:,} bytes, with no NUL")
    return run_id


async def _uninterrupted(work: "asyncio.Future[T]", notify: Notify | None = None) -> T:
    """Wait for `work` even if this task is cancelled, so that it is always clear who owns a run.

    A cancellation is passed to the run through `notify` instead.
    """
    while not work.done():
        try:
            await asyncio.wait([work])
        except asyncio.CancelledError:
            if notify:
                notify(ReasonCode.INTERRUPTED)
    return work.result()
