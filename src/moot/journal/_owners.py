"""Tells whether a run's owner is alive. Each owner holds a lock on its own file for as long as its process lives."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO
from weakref import WeakSet

_held: WeakSet[IO[bytes]] = WeakSet()

if sys.platform == "win32":
    import msvcrt

    def _take(file: IO[bytes], *, wait: bool, shared: bool = False) -> None:
        msvcrt.locking(file.fileno(), msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    # This uses `flock`, because a process loses a POSIX record lock when any of its code opens and closes the file.
    def _take(file: IO[bytes], *, wait: bool, shared: bool = False) -> None:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))

    def _let_go() -> None:
        for file in list(_held):
            file.close()

    os.register_at_fork(after_in_child=_let_go)  # a child must not keep its dead parent's runs alive


def lock(journal: Path, name: str) -> IO[bytes]:
    path = _path(journal, name)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    _held.add(file := path.open("ab", buffering=0))
    _take(file, wait=True)
    return file


class Owner:
    def __init__(self, journal: Path) -> None:
        self.token = f"{os.getpid()}-{os.urandom(4).hex()}"
        self._path = _path(journal, self.token)
        self._lock = lock(journal, self.token)

    def close(self) -> None:
        self._lock.close()
        self._path.unlink(missing_ok=True)


def alive(journal: Path, token: str) -> bool:
    path = _path(journal, token)
    with suppress(OSError):
        with path.open("rb", buffering=0) as file:
            try:
                _take(file, wait=False, shared=True)
            except OSError:
                return True
        path.unlink()
    return False


def _path(journal: Path, name: str) -> Path:
    return journal.with_name(f"{journal.name}-owners") / Path(name).name
