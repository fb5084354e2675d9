"""How much disk a sandbox's work folder takes, and bringing it back under its limit."""

import asyncio
import os
import shutil
import stat
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

#: Each file or folder counts as at least this many bytes, so that the disk limit also limits their number.
BLOCK = 4096
POLL_SECONDS = 0.02


def _size(found: os.stat_result) -> int:
    return max(found.st_size, getattr(found, "st_blocks", 0) * 512, BLOCK)


def _entries(top: Path, *, strict: bool = False) -> Iterator[tuple[str, os.stat_result]]:
    """Everything below a folder, parents first. If `strict`, a folder that cannot be listed raises `OSError`."""
    folders = [str(top)]
    passed_over = (FileNotFoundError, NotADirectoryError) if strict else (OSError,)
    while folders:
        with suppress(*passed_over), os.scandir(folders.pop()) as listing:
            for entry in listing:
                with suppress(*passed_over):
                    found = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(found.st_mode):
                        folders.append(entry.path)
                    yield entry.path, found


def _unnamed_bytes(process: int, device: int) -> int:
    """The size of the deleted files that a process and its descendants hold open. They still take disk space."""
    sizes, processes = {}, [str(process)]
    while processes:
        home = Path("/proc", processes.pop())
        with suppress(OSError):
            for children in home.glob("task/*/children"):
                processes += children.read_text().split()
            for link in (home / "fd").iterdir():
                with suppress(OSError):
                    if not (found := link.stat()).st_nlink and found.st_dev == device:
                        sizes[found.st_ino] = _size(found)
    return sum(sizes.values())


def remove_tree(folder: str | Path) -> None:
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if os.path.lexists(folder) and sys.platform != "win32":  # a command locked a folder, or nested too deeply
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*command, folder], env={"PATH": os.defpath}, capture_output=True, check=False)


class DiskLimit:
    """The disk limit of a folder during one call. A folder that is already over the limit may shrink, but not grow.

    With `on_top`, the limit applies only to what the call adds.
    """

    def __init__(self, folder: Path, limit: int, *, on_top: bool = False) -> None:
        self._folder = folder
        self._before = dict(_entries(folder))
        #: True if a folder could not be listed, because it is locked or nested too deeply.
        self.is_blind = False
        used = sum(map(_size, self._before.values()))
        self._limit = used + limit if on_top else max(limit, used)

    def is_passed(self, process: int | None = None) -> bool:
        try:
            used = _unnamed_bytes(process, self._folder.stat().st_dev) if process else 0
            for _, found in _entries(self._folder, strict=True):
                if (used := used + _size(found)) > self._limit:
                    break
        except OSError:  # what cannot be measured could be of any size
            self.is_blind = True
            return True
        return used > self._limit

    async def watch(self, process: Callable[[], int | None]) -> None:
        """Measure the folder repeatedly, and return when it is over the limit."""
        pause = POLL_SECONDS
        while True:
            await asyncio.sleep(pause)
            began = time.monotonic()
            if await asyncio.to_thread(self.is_passed, process()):
                return
            pause = max(POLL_SECONDS, 4 * (time.monotonic() - began))  # so that measuring never takes a whole core

    def take_back(self) -> None:
        """Delete what the call created, and truncate files that grew to their earlier size. No code may be running."""
        for path, found in list(_entries(self._folder)):
            before = self._before.get(path)
            with suppress(OSError):
                if before is None or stat.S_IFMT(before.st_mode) != stat.S_IFMT(found.st_mode):
                    (remove_tree if stat.S_ISDIR(found.st_mode) else os.unlink)(path)
                elif stat.S_ISREG(found.st_mode) and _size(found) > _size(before):
                    os.truncate(path, min(before.st_size, found.st_size))
