"""The journal in SQLite, shared safely by threads and processes.

Commits run on the caller's thread. In WAL mode a commit takes tens of microseconds, which is less than passing it to
another thread would take.
"""

import asyncio
import atexit
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal
from weakref import WeakSet

import msgspec

from moot.core import _forks as forks
from moot.core._errors import JournalError
from moot.core._journal_files import add_journal
from moot.core._reasons import ReasonCode
from moot.core._usage import Usage
from moot.journal._archive import Rows
from moot.journal._database import connect, explain
from moot.journal._entries import Entry, RunInfo, pack_row, unpack_rows
from moot.journal._file_locks import FileLocks
from moot.journal._log import Log
from moot.journal._memories import SqliteMemories
from moot.journal._owners import Owner, alive
from moot.journal._replies import SqliteReplies
from moot.journal._search import sought
from moot.journal._sqlite_archives import SqliteRows
from moot.journal._sqlite_words import update_words
from moot.journal._store import POLL_SECONDS, TICK_SECONDS, Lost, Missing, News, Notify, Owned

IDLE_TICKS = 10
LONG_RUN = 500
FAULTS = sqlite3.Error, OSError, UnicodeDecodeError
INFO_FIELDS = [field for field in RunInfo.__struct_fields__ if field != "usage"]
COLUMNS = f"number, owner, length, {', '.join(INFO_FIELDS)}, usage"
CREATE = "INSERT OR IGNORE INTO runs VALUES (NULL, ?, ?, ?, ?, ?, 'running', '', ?, ?, 0, NULL, ?, ?, ?)"
RELEASE = (
    "UPDATE runs SET owner = NULL, updated = ?, status = ?, reason = ?, reason_code = ?, usage = ?, length = ? "
    "WHERE number = ?"
)
CLAIM = "UPDATE runs SET owner = ?, status = 'running', reason = '', reason_code = NULL WHERE number = ?"
DROP_ARCHIVE = """
DELETE FROM archives WHERE archive = :archive AND NOT EXISTS (SELECT 1 FROM runs WHERE archive = :archive)"""
APPEND = "INSERT INTO entries VALUES (?, ?, ?)"

#: What to do in addition to saving a run's new entries. A `Notify` callback means that the run is new: create it.
Job = Literal["append", "release"] | Notify
_encode = msgspec.msgpack.Encoder().encode
_every_store: "WeakSet[SqliteStore]" = WeakSet()


@contextmanager
def _disconnected() -> Iterator[None]:
    """Close the connection of every store during a fork.

    SQLite tracks its locks for the whole process, so a child that inherits a connection takes no locks of its own.
    """
    with ExitStack() as stack:
        for store in list(_every_store):
            stack.enter_context(store.disconnected())
        yield


@forks.in_child
def _disown_all() -> None:
    for store in _every_store:
        store.disown()


forks.around(_disconnected)


class SqliteStore:
    remote, quotas = False, None
    _cursor: sqlite3.Cursor

    def __init__(self, path: Path) -> None:
        self.location = str(path)
        self._path = path
        self._lock = threading.RLock()
        self._db: sqlite3.Connection | None = None
        self._inode = 0
        self._owner: Owner | None = None
        self._owned: dict[Log, int] = {}
        self._notifiers: dict[int, Notify] = {}
        self._due: dict[Log, Job] = {}
        self._idle = 0
        self._sync_lock = threading.Lock()
        self._commits = self._synced = 0
        self._file_locks = FileLocks(path)
        self._tender: threading.Thread | None = None
        #: The runs that were live when this process was forked. They belong to the parent.
        self._inherited: set[Log] = set()
        self.memories, self.replies = SqliteMemories(self._writing), SqliteReplies(self._writing)
        add_journal(path)
        with forks.lock:
            _every_store.add(self)

    async def create(self, log: Log, notify: Notify) -> bool:
        if not await self._together(log, notify):
            notify(ReasonCode.INTERRUPTED)
        return log in self._owned

    async def claim(self, run_id: str, notify: Notify) -> Log:
        with self._lock:
            self._row(run_id)  # reports a missing journal without making one
            with self._writing() as db:
                number, _, info = self._row(run_id)
                if info.status == "running":
                    raise Owned(run_id)
                log = Log(info, self.entries(run_id))
                db.execute(CLAIM, (self._token(), number))
                db.execute("DELETE FROM cancels WHERE run = ?", (number,))
                db.execute("DELETE FROM inbox WHERE run = ?", (number,))
            self._owned[log], self._notifiers[number] = number, notify
        return log

    async def commit(self, log: Log, *, alone: bool) -> None:
        if log in self._inherited:
            raise Lost(log.info.id)
        if alone and len(self._owned) == 1:
            self._write_one(log)
        elif not await self._together(log, "append"):
            raise asyncio.CancelledError

    async def sync(self) -> None:
        await asyncio.to_thread(self._fsync, self._commits)

    async def release(self, log: Log) -> None:
        try:
            await self._together(log, "release")
        finally:
            with self._lock:
                if log in self._owned:
                    del self._notifiers[self._owned.pop(log)]
                if log.saved > LONG_RUN and self._db and not self._owned:
                    # This only frees disk space: by now the write-ahead log is many times larger than the run.
                    with suppress(*FAULTS), self._file_locks:
                        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    async def _together(self, log: Log, job: Job) -> bool:
        """Save the run in one transaction with the other runs that are ready. Return False if cancelled while waiting.

        The first run to wake commits for all of them. The run is saved even if it was cancelled.
        """
        with self._lock:
            self._due[log] = job
            others = len(self._owned) > (job == "release")
        try:
            if others:
                await asyncio.sleep(0)
        except asyncio.CancelledError:
            return False
        finally:
            with self._lock:
                if log in self._due:
                    try:
                        self._write(self._due)
                    except JournalError:
                        if job != "append":  # the other runs try their own writes, and get the error then
                            del self._due[log]
                        raise
                    self._due = {}
        return True

    def _write_one(self, log: Log) -> None:
        """Save one run's new entries with a single statement, which needs no explicit transaction."""
        with self._lock:
            try:
                if self._db is None:
                    self._open()
                with self._file_locks:
                    log.saved = self._append(log, self._owned.get(log))
            except FAULTS as error:
                raise explain(self._path, error) from error

    def _write(self, jobs: dict[Log, Job]) -> None:
        with self._lock:
            if [*jobs.values()] == ["append"]:
                self._write_one(*jobs)
                return
            with self._writing() as db:
                done = [self._apply(db, log, job) for log, job in jobs.items()]
            for (log, job), (number, saved) in zip(jobs.items(), done, strict=True):
                log.saved = saved
                if number is not None and job == "release":
                    del self._owned[log], self._notifiers[number]
                elif number is not None and callable(job):
                    self._owned[log], self._notifiers[number] = number, job

    def _apply(self, db: sqlite3.Connection, log: Log, job: Job) -> tuple[int | None, int]:
        info, number = log.info, self._owned.get(log)
        if callable(job):
            row = (info.id, info.name, info.task, info.started, info.updated, _encode(info.usage), self._token())
            made = db.execute(CREATE, (*row, info.session, info.turn, info.archive))
            number = made.lastrowid if made.rowcount else None
        elif job == "release":
            ending = info.updated, info.status, info.reason, info.reason_code, _encode(info.usage)
            db.execute(RELEASE, (*ending, len(log.entries), number))
        return number, self._append(log, number)

    def _append(self, log: Log, number: int | None) -> int:
        if number is None or not (new := log.entries[log.saved :]):
            return log.saved
        self._cursor.execute(APPEND, (number << 32 | log.saved, *pack_row(new, log.info)))
        self._commits += 1
        return log.saved + len(new)

    def info(self, run_id: str) -> RunInfo:
        return self._row(run_id)[2]

    def entries(self, run_id: str, since: int = 0) -> list[Entry]:
        number, length, _ = self._row(run_id)
        query = "SELECT place & 0xFFFFFFFF, crc, data FROM entries WHERE place >= ? AND place < ? ORDER BY place"
        rows = self._query(query, number << 32 | since, number + 1 << 32)
        if not rows and since < length:
            self._row(run_id)  # it may have just been deleted
        return unpack_rows(rows, since, length, self._path, run_id)

    async def news(self, log: Log, *, drafts: bool = False) -> News:
        await asyncio.sleep(POLL_SECONDS * bool(log.entries))
        return News(self.info(log.info.id), self.entries(log.info.id, len(log.entries)), 0, {})

    def runs(
        self, status: str | None, before: float | None, limit: int | None, offset: int, search: str
    ) -> list[RunInfo]:
        stored = "running" if status == "interrupted" else status
        sift = stored == "running"  # only its owner's lock tells whether a run is still running
        if words := sought(search):
            if not self._path.exists():
                return []
            update_words(self._writing, self._query, self._path)
        rows = self._query(
            f"SELECT {COLUMNS} FROM runs {'CROSS JOIN words ON run = number' if words else ''} "
            "WHERE status = coalesce(?, status) AND updated < coalesce(?, 9e99) "
            f"{'AND instr(words, ?) ' * len(words)}ORDER BY number DESC LIMIT ? OFFSET ?",
            *(stored, before, *words, -1 if limit is None or sift else limit, 0 if sift else offset),
        )
        found = [info for info in map(self._info, rows) if status in (None, info.status)]
        return found[offset:][:limit] if sift else found

    def turns(self, session: str, before: int | None, limit: int | None) -> list[RunInfo]:
        query = f"SELECT {COLUMNS} FROM runs WHERE session = ? AND turn < ? ORDER BY turn DESC LIMIT ?"
        return [*map(self._info, self._query(query, session, before or sys.maxsize, -1 if limit is None else limit))]

    def sessions(self, limit: int | None, offset: int) -> list[RunInfo]:
        latest = "SELECT max(number) FROM runs WHERE session IS NOT NULL GROUP BY session"
        query = f"SELECT {COLUMNS} FROM runs WHERE number IN ({latest}) ORDER BY number DESC LIMIT ? OFFSET ?"
        return [*map(self._info, self._query(query, -1 if limit is None else limit, offset))]

    def rows(self, archive: int) -> Rows:
        return SqliteRows(archive, self._writing, self._query)

    def request_cancel(self, run_id: str) -> bool:
        number, _, info = self._row(run_id)
        if info.status == "running":
            with self._writing() as db:
                db.execute("INSERT OR IGNORE INTO cancels VALUES (?)", (number,))
        return info.status == "running"

    def send(self, run_id: str, letter: bytes) -> None:
        self._query("INSERT INTO inbox VALUES (NULL, ?, ?)", self._row(run_id)[0], letter)

    def delete(self, ids: Sequence[str]) -> list[str]:
        with self._writing() as db:
            rows = db.execute(f"SELECT {COLUMNS} FROM runs WHERE id IN ({','.join('?' * len(ids))})", ids).fetchall()
            kept = {row[0]: info.id for row in rows if (info := self._info(row)).status == "running"}
            gone = [{"run": row[0]} for row in rows if row[0] not in kept]
            db.executemany("DELETE FROM entries WHERE place >= :run << 32 AND place < (:run + 1) << 32", gone)
            db.executemany("DELETE FROM cancels WHERE run = :run", gone)
            db.executemany("DELETE FROM inbox WHERE run = :run", gone)
            db.executemany("DELETE FROM runs WHERE number = :run", gone)
            db.executemany(DROP_ARCHIVE, [{"archive": each} for each in {self._info(row).archive for row in rows}])
        return [*kept.values()]

    def _row(self, run_id: str) -> tuple[int, int, RunInfo]:
        with self._lock:
            for row in self._query(f"SELECT {COLUMNS} FROM runs WHERE id = ?", run_id):
                return row[0], row[2], self._info(row)
        raise Missing(run_id, self.location)

    def _info(self, row: tuple[Any, ...]) -> RunInfo:
        number, owner, _, *fields, usage = row
        try:
            info = msgspec.convert(dict(zip(INFO_FIELDS, fields, strict=True)), RunInfo)
            info.usage = msgspec.msgpack.decode(usage, type=Usage)
        except (msgspec.DecodeError, TypeError) as error:
            raise JournalError(f"the journal {self._path} is damaged in its list of runs ({error})") from error
        if info.status == "running":
            mine = self._owner is not None and owner == self._owner.token
            if not (number in self._notifiers if mine else alive(self._path, owner)):
                info.status, info.reason_code = "interrupted", ReasonCode.INTERRUPTED
        return info

    def _token(self) -> str:
        self._owner = self._owner or Owner(self._path)
        return self._owner.token

    def _query(self, sql: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                return self._open().execute(sql, values).fetchall() if self._path.exists() else []
            except FAULTS as error:
                raise explain(self._path, error) from error

    @contextmanager
    def _writing(self, *tables: str) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                db = self._open()
                with self._file_locks, db:
                    db.execute("BEGIN IMMEDIATE")
                    for table in tables:
                        db.execute(table)
                    yield db
            except FAULTS as error:
                raise explain(self._path, error) from error

    def _deliver_letters(self) -> None:
        for letter_id, number, letter in self._query("SELECT id, run, letter FROM inbox ORDER BY id"):
            if notify := self._notifiers.get(number):
                self._query("DELETE FROM inbox WHERE id = ?", letter_id)
                notify(letter)

    def _save_all(self) -> None:
        if unsaved := [log for log in self._owned if log.saved < len(log.entries)]:
            self._write(dict.fromkeys(unsaved, "append"))

    def _fsync(self, commit: int) -> None:
        # This does what `synchronous = FULL` does, but outside the connection, so that other commits can continue and
        # share the next sync.
        with self._sync_lock:
            if self._synced < commit:
                try:
                    with self._lock:
                        self._open()
                        latest, wal = self._commits, Path(f"{self._path}-wal").open("rb+", buffering=0)  # noqa: SIM115
                    with wal:
                        os.fsync(wal.fileno())
                except FAULTS as error:
                    raise explain(self._path, error) from error
                self._synced = latest

    def _open(self) -> sqlite3.Connection:
        self._idle = 0
        orphans = {}
        in_transaction = self._db and self._db.in_transaction
        if self._inode and not in_transaction and self._inode != self._stat():  # the file was deleted or replaced
            orphans = {log: self._notifiers.pop(self._owned.pop(log)) for log in list(self._owned)}
            self._close()
        if self._db is None:
            self._db = connect(self._path, self._file_locks)
            self._inode, self._cursor = self._stat(), self._db.cursor()
        if self._tender is None:
            atexit.register(self._close)
            self._tender = threading.Thread(target=self._tend, name="moot-journal", daemon=True)
            self._tender.start()
        for log, notify in orphans.items():  # live runs are complete in memory, so write them to the new file
            log.saved = 0
            self._write({log: notify})
        return self._db

    def _stat(self) -> int:
        try:
            return os.stat(self.location).st_ino  # noqa: PTH116 - quicker, and this is asked at every transaction
        except OSError:
            return 0

    def _tend(self) -> None:
        """On every tick, save uncommitted entries, deliver cancellations and letters, and close the file if idle."""
        me = threading.current_thread()
        while self._tender is me:
            time.sleep(TICK_SECONDS)
            # A run learns of a failing disk at its own next commit.
            with self._lock, suppress(JournalError, *FAULTS):
                if self._tender is me and self._owned:
                    db = self._open()
                    self._save_all()
                    for (number,) in db.execute("SELECT run FROM cancels").fetchall():
                        if notify := self._notifiers.get(number):
                            notify(ReasonCode.CANCELLED)
                    self._deliver_letters()
                elif self._tender is me:
                    self._idle += 1
                    if self._idle > IDLE_TICKS:
                        self._close()

    def _close(self) -> None:
        with self._lock:
            atexit.unregister(self._close)
            with suppress(JournalError):
                self._save_all()
            self._disconnect()
            if self._owner:
                self._owner.close()
            self._owner = self._tender = None
            self._inode = 0

    @contextmanager
    def disconnected(self) -> Iterator[None]:
        with self._lock:
            self._disconnect()
            yield

    def _disconnect(self) -> None:
        """Close the connection, which the next use opens again. This process still owns its live runs."""
        if self._db:
            with self._file_locks.closing():
                self._db.close()
            self._db = None

    def disown(self) -> None:
        """In a forked child, drop the runs, locks and thread that belong to the parent."""
        atexit.unregister(self._close)
        self._file_locks.close_files()
        self._inherited.update(self._owned, self._due)
        self._owned, self._notifiers, self._due = {}, {}, {}
        self._owner = self._tender = None
        self._inode, self._sync_lock = 0, threading.Lock()
