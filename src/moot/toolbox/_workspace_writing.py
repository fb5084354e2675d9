"""Locks and atomic writes for a workspace: one call changes it at a time, and no file is left half written."""

import asyncio
import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from weakref import WeakValueDictionary

from moot.core._data import digest

T = TypeVar("T")
IS_ROOT = sys.platform != "win32" and os.getuid() == 0
_queues: WeakValueDictionary[tuple[asyncio.AbstractEventLoop, Path], asyncio.Lock] = WeakValueDictionary()


@contextmanager
def folder_lock(folder: Path) -> Iterator[bool | None]:
    """Try to lock a folder against other processes and threads.

    Yield whether the lock is held, or None if the system has no such locks.
    """
    if sys.platform == "win32":
        yield None
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held: bool | None = True
        except OSError as error:
            held = False if isinstance(error, BlockingIOError) else None
        yield held
    finally:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a forked child may share the descriptor
        os.close(descriptor)


@asynccontextmanager
async def turn_at(folder: Path) -> AsyncIterator[None]:
    """Wait for the folder's lock, and hold it. Calls on one event loop get the lock in the order of their arrival."""
    queue = _queues.setdefault((asyncio.get_running_loop(), folder), asyncio.Lock())
    async with queue:
        while True:
            with folder_lock(folder) as held:
                if held is not False:
                    yield
                    return
            await asyncio.sleep(0.02)


async def to_the_end(function: Callable[..., T], *arguments: Any) -> T:
    """Run a function in a thread. A cancelled caller waits for it, and so holds its lock until the writing ends."""
    work = asyncio.ensure_future(asyncio.to_thread(function, *arguments))
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        await asyncio.shield(asyncio.gather(work, return_exceptions=True))
        raise


def make_folders(folder: Path) -> None:
    for each in reversed([each for each in (folder, *folder.parents) if not os.path.lexists(each)]):
        each.mkdir()
        _give_owner(each, each.parent.stat())


@contextmanager
def _draft_for(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and then rename it to `path`.

    This way a crash leaves no partial file, and other hard links to the old file are not changed.
    """
    # The name depends only on the file's name, so that the next attempt deletes what a crash left.
    draft = path.with_name(f".moot-{digest(os.fsencode(path.name))}")
    try:
        draft.unlink(missing_ok=True)
        yield draft
        _give_owner(draft, (path if os.path.lexists(path) else path.parent).lstat())
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def put_file(path: Path, content: BinaryIO, mode: int | None = None, modified_ns: int | None = None) -> None:
    """Write a file atomically. Without a `mode`, an existing file keeps its permissions."""
    earlier = path.lstat() if os.path.lexists(path) else None
    if mode is None and earlier:
        mode = earlier.st_mode
    with _draft_for(path) as draft:
        draft.touch(0o666 if mode is None else 0o600, exist_ok=False)
        with draft.open("wb") as file:
            shutil.copyfileobj(content, file)
            if earlier:  # a power cut must not leave an empty file in its place
                file.flush()
                os.fsync(file.fileno())
        if mode is not None:
            draft.chmod(mode & 0o777)
        if modified_ns is not None:
            os.utime(draft, ns=(modified_ns, modified_ns))


def put_link(path: Path, target: Path) -> None:
    with _draft_for(path) as draft:
        draft.symlink_to(target)


def _give_owner(path: Path, like: os.stat_result) -> None:
    """Give a path the group of `like`, and also its owner if moot runs as root.

    Root must not leave files that the folder's owner cannot change, and a shared file must keep its group.
    """
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(path, like.st_uid if IS_ROOT else -1, like.st_gid, follow_symlinks=False)
