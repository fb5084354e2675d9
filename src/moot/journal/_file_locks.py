"""Locks on a SQLite journal that hold even if other code in this process opens and closes its files.

SQLite uses POSIX locks, which any such `close()` drops. Another process could then assume that it is the last user and
delete the write-ahead log, or write at the same moment. Linux has locks that belong to one open file (OFD locks) and
that conflict with SQLite's, so moot duplicates the important locks with them. On other systems this module does
nothing.
"""

import os
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

#: The byte ranges to lock, as (start, length). SQLite's file format defines the first two: every connection locks them,
#: in the database and in its `-shm` file. The third is the byte after SQLite's range. The one moot process that is
#: writing locks it.
IN_USE, INDEX_IN_USE, WRITING = (0x40000002, 510), (128, 1), (0x40000200, 1)
BUSY_SECONDS = 30
#: Opening and closing wait only this long for the write lock, so that a frozen writer does not block readers.
BRIEF_SECONDS = 1

if sys.platform == "linux":
    from fcntl import F_OFD_SETLK, F_RDLCK as SHARED, F_UNLCK as FREE, F_WRLCK as EXCLUSIVE, fcntl

    _pack = struct.Struct("hhqqi0q").pack

    def _set(file: int, kind: int, span: tuple[int, int]) -> bool:
        """Lock or unlock a byte range without waiting. Return False if another process holds a conflicting lock."""
        try:
            fcntl(file, F_OFD_SETLK, _pack(kind, os.SEEK_SET, *span, 0))
        except OSError as error:  # any other error means that the file system has no such locks
            return not isinstance(error, BlockingIOError)
        return True

else:
    SHARED = FREE = EXCLUSIVE = 0

    def _set(file: int, kind: int, span: tuple[int, int]) -> bool:
        return True


class FileLocks:
    """The locks on one journal. As a context manager, it holds the lock that lets this process write.

    It is reentrant. The caller must keep other threads out.
    """

    def __init__(self, path: Path) -> None:
        self._database, self._index = str(path), f"{path}-shm"
        self._files: dict[str, int] = {}
        self._depth = 0

    def __enter__(self) -> None:
        if not self._take_turn(BUSY_SECONDS):
            raise TimeoutError(f"another process has kept it locked for {BUSY_SECONDS} s")
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._lock(self._database, FREE, WRITING)

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Use this around opening a connection. The connection must read the database before the block ends."""
        self._open(self._database)
        with self._brief_turn():
            yield
            self._open(self._index)
            self._lock(self._database, SHARED, IN_USE)
            self._lock(self._index, SHARED, INDEX_IN_USE)

    @contextmanager
    def closing(self) -> Iterator[None]:
        with self._brief_turn():
            self._lock(self._database, FREE, IN_USE)
            self._lock(self._index, FREE, INDEX_IN_USE)
            yield
        # While the `-shm` file exists, the program may have its own connection. Closing our files would drop its locks.
        if not Path(self._index).exists():
            self.close_files()

    def close_files(self) -> None:
        while self._files:
            os.close(self._files.popitem()[1])

    @contextmanager
    def _brief_turn(self) -> Iterator[None]:
        self._take_turn(BRIEF_SECONDS)
        self._depth += 1
        try:
            yield
        finally:
            self.__exit__()

    def _take_turn(self, seconds: float) -> bool:
        waited, pause = 0.0, 0.0001
        while not (self._depth or self._lock(self._database, EXCLUSIVE, WRITING)):
            if waited > seconds:
                return False
            time.sleep(pause)
            waited, pause = waited + pause, min(2 * pause, 0.005)
        return True

    def _lock(self, path: str, kind: int, span: tuple[int, int]) -> bool:
        return path not in self._files or _set(self._files[path], kind, span)

    def _open(self, path: str) -> None:
        with suppress(OSError):  # a journal that is read-only has no writes to lose
            if path in self._files and not os.path.samestat(os.fstat(self._files[path]), Path(path).stat()):
                os.close(self._files.pop(path))
            if path not in self._files and sys.platform == "linux":
                self._files[path] = os.open(path, os.O_RDWR)
