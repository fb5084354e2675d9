"""The SQLite file that holds an index. It is only a cache, which several threads and processes may share."""

import os
import random
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import IO
from weakref import WeakSet

from moot.core import _forks as forks
from moot.core._data import digest
from moot.core._errors import InputError, MootError
from moot.journal._locations import DEFAULT
from moot.journal._owners import lock
from moot.journal._store import make_folder

#: The version of the format, which is part of the file's name. Raise it when the tables or the terms of a text change.
FORMAT = 1
BUSY_SECONDS = 300
SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS files (source TEXT PRIMARY KEY, stamp TEXT NOT NULL) WITHOUT ROWID;
-- A passage's key is a hash of its text.
CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, source TEXT NOT NULL, page INTEGER, key TEXT NOT NULL, text TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS passages_by_source ON passages (source);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (
    terms, content = '', tokenize = 'porter unicode61 remove_diacritics 2');
CREATE TABLE IF NOT EXISTS vectors (
    key TEXT NOT NULL, model TEXT NOT NULL, size INTEGER NOT NULL, signs BLOB NOT NULL, vector BLOB NOT NULL,
    UNIQUE (key, model));
"""


class Damaged(MootError):
    """The file was damaged, and has been deleted."""


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        #: Held while a connection is open. A forked child must not inherit a connection or SQLite's lock records.
        self.in_use = threading.RLock()
        with forks.lock:
            _databases.add(self)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Open a new connection for one transaction. The file may therefore be deleted between transactions."""
        with self._explained(), self.in_use:
            self._make_file()
            with closing(sqlite3.connect(self.path, timeout=BUSY_SECONDS, isolation_level=None)) as db:
                if not revision(db):
                    db.executescript(SCHEMA)
                    _commit(db)
                db.execute("BEGIN")
                yield db

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self.reading() as db:
            db.execute("COMMIT")
            db.execute("BEGIN IMMEDIATE")
            yield db
            _commit(db)

    def turn(self, job: str) -> IO[bytes]:
        """Wait for the lock on `job`, which other threads and processes share, and return the lock file.

        The lock is released when the file is closed or the process dies.
        """
        with self._explained():
            with self.in_use:
                self._make_file()
            return lock(self.path, job)

    def _make_file(self) -> None:
        if not self.path.exists():
            make_folder(self.path.parent)
            self.path.touch(mode=0o600)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                with suppress(OSError):
                    self.path.unlink()
                raise Damaged(f"the index {self.path} is damaged ({error})") from None
            raise MootError(f"cannot use the index {self.path}: {error}; name another folder with index=") from None


def revision(db: sqlite3.Connection) -> int:
    """Return a number that changes with every write, by any process."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _commit(db: sqlite3.Connection) -> None:
    db.execute(f"PRAGMA user_version = {random.SystemRandom().randrange(1, 2**31)}")
    db.execute("COMMIT")


def path_for(folders: Sequence[Path], place: str | Path | None) -> Path:
    """Return the path of the index, which is never among the documents.

    It is in `place` if that is given. Otherwise it is beside the default journal, or else in the user's cache folder.
    """
    journal = os.environ.get("MOOT_JOURNAL") or DEFAULT
    beside = Path(DEFAULT if "://" in journal else journal).parent
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "moot")
    name = f"knowledge-{FORMAT}-{digest(b'|'.join(sorted(map(os.fsencode, folders))))}.db"
    for each in [beside, cache] if place is None else [Path(place)]:
        if not any(map((real := each.expanduser().resolve()).is_relative_to, folders)):
            return real / name
    raise InputError(f"the index cannot be in {real}, among the documents; name another folder with index=")


_databases: WeakSet[Database] = WeakSet()


@contextmanager
def _all_closed() -> Iterator[None]:
    with ExitStack() as stack:
        for database in list(_databases):
            stack.enter_context(database.in_use)
        yield


forks.around(_all_closed)
