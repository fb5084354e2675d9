"""The SQLite file: its schema, its format version and its errors."""

import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from moot.core._errors import JournalError
from moot.journal._entries import FORMAT, check_format
from moot.journal._file_locks import BUSY_SECONDS, FileLocks
from moot.journal._format_1 import CODE_FROM_REASON
from moot.journal._owners import lock
from moot.journal._store import make_folder

APPLICATION = int.from_bytes(b"moot")
ADDED_IN_FORMAT_2 = (
    "CREATE TABLE IF NOT EXISTS inbox (id INTEGER PRIMARY KEY, run INTEGER NOT NULL, letter BLOB NOT NULL)",
    "CREATE TABLE IF NOT EXISTS archives (archive INT, key INT, before INT, data BLOB, UNIQUE (archive, key))",
    "CREATE UNIQUE INDEX IF NOT EXISTS turns ON runs (session, turn) WHERE session IS NOT NULL",
    "CREATE INDEX IF NOT EXISTS runs_by_archive ON runs (archive) WHERE archive IS NOT NULL",
)
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL, task TEXT NOT NULL,
    started REAL NOT NULL, updated REAL NOT NULL, status TEXT NOT NULL, reason TEXT NOT NULL, usage BLOB NOT NULL,
    owner TEXT, length INTEGER NOT NULL, reason_code TEXT, session TEXT, turn INTEGER, archive INTEGER);
-- A row holds the entries of one commit in MessagePack. Its place is the run's number << 32 | the first entry's
-- number, so a run's rows lie together and need no index.
CREATE TABLE IF NOT EXISTS entries (place INTEGER PRIMARY KEY, crc INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS cancels (run INTEGER PRIMARY KEY);
{"; ".join(ADDED_IN_FORMAT_2)};
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
#: A function that opens a transaction and first creates the given tables. Such tables are created on first use, so a
#: journal has only the tables that it needs.
Tables = Callable[..., AbstractContextManager[sqlite3.Connection]]


def connect(path: Path, locks: FileLocks) -> sqlite3.Connection:
    """Open a journal, and create it if necessary. A file that is not a moot journal is left untouched."""
    if not path.exists():
        make_folder(path.parent)
        path.touch(mode=0o600)
    with locks.opening():
        return _connect(path)


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        application, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application != APPLICATION:
            raise JournalError(f"{path} is another program's database, not a moot journal; name another file")
        check_format(path, version)
        if not tables:
            # SQLite does not wait for a busy file when it changes the journal mode, so creators take turns.
            with lock(path, "create"):
                db.execute("PRAGMA page_size = 2048")  # a commit rewrites a page; smaller ones waste space
                db.execute("PRAGMA journal_mode = WAL")
                db.executescript(SCHEMA)
        elif version < FORMAT:
            _migrate(db)
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA wal_autocheckpoint = 2000")  # pages. A checkpoint waits for the disk, on the caller's thread
    except BaseException:
        db.close()
        raise
    return db


def _migrate(db: sqlite3.Connection) -> None:
    with db:
        db.execute("BEGIN IMMEDIATE")
        if db.execute("PRAGMA user_version").fetchone() == (1,):  # else another process has migrated it
            for column in ("reason_code TEXT", "session TEXT", "turn INTEGER", "archive INTEGER"):
                db.execute(f"ALTER TABLE runs ADD COLUMN {column}")
            db.execute(f"UPDATE runs SET reason_code = {CODE_FROM_REASON}")
            for statement in ADDED_IN_FORMAT_2:
                db.execute(statement)
            db.execute("PRAGMA user_version = 2")


def explain(path: Path, error: Exception) -> JournalError:
    code = getattr(error, "sqlite_errorname", "")
    if isinstance(error, UnicodeDecodeError) or code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return JournalError(f"the journal {path} is damaged or is not a journal ({error}); it was left as it is")
    advice = "; is the disk full?" if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")) else "."
    return JournalError(f"cannot use the journal {path}: {error}{advice} What it had recorded is safe")
