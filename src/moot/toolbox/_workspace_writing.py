"""Changing a workspace: one call at a time, and each file whole or not at all."""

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
    """Try to lock a folder against other processes and threads. Gives None where the system has no such locks."""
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
    """Calls on one event loop take their turns in the order in which they were made."""
    queue = _queues.setdefault((asyncio.get_running_loop(), folder), asyncio.Lock())
    async with queue:
        while True:
            with folder_lock(folder) as held:
                if held is not False:
                    yield
                    return
            await asyncio.sleep(0.02)


async def to_the_end(function: Callable[..., T], *arguments: Any) -> T:
    """In a thread. A cancelled caller waits for it, and so keeps its turn until the files are at rest."""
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
    """It is moved into place, so a crash leaves no half of a file, and a hard link's other end is not changed."""
    # Named after the file, so that the next try clears away what a crash has left.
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
    """Without a `mode`, the file keeps its own."""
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
    """Root must not leave files that the folder's owner cannot change, and a shared file keeps its group."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(path, like.st_uid if IS_ROOT else -1, like.st_gid, follow_symlinks=False)
