"""The copy of a workspace that commands run in.

The copy has no hidden files. After a command ends, only the changes that the rules allow are copied back. So the real
folder never holds a forbidden change, not even while a command runs or after a crash.
"""

import os
import shutil
import stat
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import gettempdir, mkdtemp
from typing import NamedTuple

from moot.core._errors import InputError
from moot.toolbox._disk import remove_tree
from moot.toolbox._isolation import NOBODY, Limits
from moot.toolbox._workspace_access import CACHES, Access, Survey
from moot.toolbox._workspace_writing import IS_ROOT, folder_lock, make_folders, put_file, put_link, to_the_end

PREFIX = ".moot-copy-"
#: What git needs to show the history and the changes. None of it is a setting or a hook.
HISTORY = ("HEAD", "index", "packed-refs", "shallow", "objects", "refs")


class Version(NamedTuple):
    """File metadata that shows whether a file has changed. All folders have the same version, `FOLDER`."""

    mode: int
    size: int = 0
    modified: int = 0
    inode: int = 0
    changed: int = 0

    @classmethod
    def of(cls, found: os.stat_result) -> "Version":
        if stat.S_ISDIR(found.st_mode):
            return FOLDER
        return cls(found.st_mode, found.st_size, found.st_mtime_ns, found.st_ino, found.st_ctime_ns)


FOLDER = Version(stat.S_IFDIR)


class Saved(NamedTuple):
    changed: list[str]
    discarded: list[str]


class Copy:
    """A copy of the workspace that lasts for one run. Before each command, only the files that differ are copied."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._home: Path | None = None
        #: The versions of the real files when they were copied, and of the copy's files before and after the command.
        self._originals: dict[str, Version] = {}
        self._before: dict[str, Version] = {}
        self._after: dict[str, Version] = {}
        #: The inodes of the empty files over which large ones are mounted.
        self._placeholders: set[int] = set()

    @property
    def home(self) -> Path:
        """A private folder, for the copy and whatever else a command is shown."""
        if self._home is None:
            _remove_abandoned()
            self._home = home = Path(mkdtemp(prefix=PREFIX))
            self._stack.enter_context(folder_lock(home))
            self._stack.callback(remove_tree, home)
            for name in ("work", "blank"):
                (home / name).mkdir()
                (home / name).chmod(0o755)
            (home / "blank.txt").touch()
            (home / "blank.txt").chmod(0o444)
        return self._home

    @property
    def path(self) -> Path:
        return self.home / "work"

    def discard(self) -> None:
        self._home, self._originals, self._before = None, {}, {}
        self._stack.close()

    async def aclose(self) -> None:
        await to_the_end(self.discard)

    def refresh(self, survey: Survey, limits: Limits, history: bool) -> dict[str, Path]:
        """Update the copy to match the real folder. Return what must be mounted over it read-only, parents first."""
        wanted, mounted, masked = self._plan(survey, limits, history)
        same = {""}
        for path, version in self._look().items():
            if path.rpartition("/")[0] in same:
                if (wanted.get(path), version) == (
                    self._originals.get(path),
                    self._before.get(path),
                ) and path in wanted:
                    same.add(path)
                elif version == FOLDER:
                    remove_tree(self.path / path)
                else:
                    (self.path / path).unlink()
        _hand_over(self.path)
        for path, version in wanted.items():
            if path not in same:
                with suppress(FileNotFoundError, PermissionError):  # it was just deleted, or the user may not read it
                    _duplicate(survey.root / path, self.path / path, version)
        for path in mounted:
            (Path.mkdir if (survey.root / path).is_dir() else Path.touch)(self.path / path)
        self._originals, self._before = wanted, self._look()
        self._placeholders = {self._before[path].inode for path in mounted if self._before[path] != FOLDER}
        blanks = {path: self.home / ("blank" if (survey.root / path).is_dir() else "blank.txt") for path in masked}
        return {path: survey.root / path for path in mounted} | blanks

    def _plan(self, survey: Survey, limits: Limits, history: bool) -> tuple[dict[str, Version], list[str], list[str]]:
        """Return the paths to copy, the read-only or large paths to mount, and the paths to hide inside the mounts."""
        wanted, mounted, masked, in_mounts = dict[str, Version](), list[str](), list[str](), set[str]()
        for path, entry in survey.entries.items():
            parent, is_folder = path.rpartition("/")[0], entry.is_dir(follow_symlinks=False)
            if survey.access(parent) is Access.NONE:
                continue
            is_special = not (is_folder or entry.is_symlink() or entry.is_file())  # a socket would lead to the host
            is_hidden = is_special or survey.access(path) is Access.NONE
            if parent in in_mounts:
                if (is_hidden or survey.is_secret(path)) and not entry.is_symlink():
                    masked.append(path)
                elif is_folder:
                    in_mounts.add(path)
            elif is_folder and survey.access(path) is Access.READ:
                mounted.append(path)
                in_mounts.add(path)
            elif not is_hidden:
                with suppress(FileNotFoundError):
                    version = Version.of(found := entry.stat(follow_symlinks=False))
                    is_known = version == self._originals.get(path) and found.st_nlink == 1
                    if not is_known and survey.is_secret(path):
                        continue
                    if version.size > limits.file:
                        mounted.append(path)
                    else:
                        wanted[path] = version
        _check_size(wanted, limits.disk)
        if history and (git := survey.root / ".git").is_dir():
            wanted[".git"] = FOLDER
            for name in HISTORY:
                if (git / name).is_dir() and not (git / name).is_symlink():
                    mounted.append(f".git/{name}")
                elif (git / name).is_file():
                    wanted[f".git/{name}"] = Version.of((git / name).lstat())
        return wanted, mounted, masked

    def _look(self) -> dict[str, Version]:
        """Return the version of each path in the copy except caches, parents first. No command may be running."""
        found, folders = {}, [""]
        while folders:
            prefix = folders.pop()
            with suppress(OSError):
                if (folder := self.path / prefix).stat().st_mode & 0o700 != 0o700:
                    folder.chmod(0o755)
            with os.scandir(folder) as listing:
                for entry in listing:
                    if not CACHES.fullmatch(entry.name):
                        found[prefix + entry.name] = version = Version.of(entry.stat(follow_symlinks=False))
                        if version == FOLDER:
                            folders.append(f"{prefix}{entry.name}/")
        return found

    def look_again(self) -> None:
        self._after = {}
        self._after = self._look()

    def changes(self) -> list[str]:
        """What the last command made, changed or deleted, parents first."""
        paths = (self._before.keys() | self._after.keys()) - {".git/index"}  # even `git diff` rewrites that
        return sorted(path for path in paths if self._before.get(path) != self._after.get(path))

    def save(self, survey: Survey) -> Saved:
        """Copy the changes to the real folder. Writes come before deletions, so a crash in a move loses nothing."""
        before, after, changes = self._before, self._after, self.changes()
        gone = [
            path for path in changes if path in before and (path not in after or FOLDER in (before[path], after[path]))
        ]
        replaced = tuple(f"{path}/" for path in gone if path in after)
        first = [path for path in gone if f"{path}/".startswith(replaced)]
        steps: list[tuple[Callable[[Survey, str], None], str]] = [(self._delete, path) for path in reversed(first)]
        rewritten = {path for path in changes if path in before and path in after and path not in gone}
        steps += [(self._bring_back, path) for path in changes if path in after and path not in rewritten]
        last = [path for path in reversed(gone) if not f"{path}/".startswith(replaced)]
        refused = _refused(survey, steps)
        # A new file that was not saved may have been the backup of one that was then rewritten.
        sizes = {after[path].size for path in refused if path in after} - {0}
        refused |= {path for path in rewritten if before[path].size in sizes}
        refused |= _refused(survey, [(self._bring_back, path) for path in sorted(rewritten - refused)])
        if any(path in after and stat.S_ISREG(after[path].mode) for path in refused):
            refused.update(last)  # a file that was not saved may be all that is left of one that was moved or packed
        else:
            refused |= _refused(survey, [(self._delete, path) for path in last])
        files = [path for path in changes if after.get(path, before.get(path)) != FOLDER and path not in refused]
        outermost = [path for path in sorted(refused) if path.rpartition("/")[0] not in refused]
        return Saved(files, outermost)

    def _require_unchanged(self, survey: Survey, path: str) -> None:
        """Raise `FileExistsError` if the real file changed while the command ran, as when a person saved it."""
        if os.path.lexists(real := survey.root / path):
            now, then = Version.of(real.lstat()), self._originals.get(path)
            if then is None or now._replace(changed=0) != then._replace(changed=0):
                raise FileExistsError(path)

    def _delete(self, survey: Survey, path: str) -> None:
        if os.path.lexists(real := survey.root / path):
            survey.check_change(path)
            self._require_unchanged(survey, path)
            (Path.rmdir if self._before[path] == FOLDER else Path.unlink)(real)

    def _bring_back(self, survey: Survey, path: str) -> None:
        version, source, real = self._after[path], self.path / path, survey.root / path
        survey.check_change(path, folder=version == FOLDER)
        if version == FOLDER:
            make_folders(real)
            if not real.is_dir() or real.is_symlink():
                raise FileExistsError(path)
            return
        self._require_unchanged(survey, path)
        if stat.S_ISLNK(version.mode):
            put_link(real, _inner_target(survey, path, source.readlink()))
        elif stat.S_ISREG(version.mode) and version.inode not in self._placeholders:
            with source.open("rb") as file:
                put_file(real, file, version.mode, version.modified)
        else:
            raise InputError(f"{path} is not an ordinary file")


def _refused(survey: Survey, steps: list[tuple[Callable[[Survey, str], None], str]]) -> set[str]:
    """Run each step, and return the paths whose step failed."""
    refused = set()
    for step, path in steps:
        try:
            step(survey, path)
        except (InputError, OSError):
            refused.add(path)
    return refused


def _inner_target(survey: Survey, path: str, target: Path) -> Path:
    """Check a link's target, and return it. It must be something that the model may read, whatever links come later."""
    folder = (survey.root / path).parent
    climbs = target.parts.count("..")
    if set(target.parts[:climbs]) - {".."} or not Path(os.path.normpath(folder / target)).is_relative_to(survey.root):
        raise InputError(f"{path} leads out of the folder")
    survey.find(str(folder / target))
    return target


def _check_size(wanted: dict[str, Version], limit: int) -> None:
    sizes = Counter[str]()
    for path, version in wanted.items():
        sizes[path.partition("/")[0]] += version.size
    if sizes.total() > limit:
        [(largest, size)] = sizes.most_common(1)
        raise InputError(
            f"commands run in a copy of the folder, which is over the limit of {limit >> 20:,} MB; raise disk_mb, or "
            f"name large folders in read_only, which are not copied. The largest is {largest}, of {size >> 20:,} MB"
        )


def _duplicate(source: Path, target: Path, version: Version) -> None:
    if version == FOLDER:
        target.mkdir()
    elif stat.S_ISLNK(version.mode):
        target.symlink_to(source.readlink())
    else:
        shutil.copyfile(source, target)
        target.chmod(version.mode & 0o777)
        os.utime(target, ns=(version.modified, version.modified))  # build tools compare modification times
    _hand_over(target)


def _hand_over(path: Path) -> None:
    """If moot runs as root, give the path to the user `NOBODY`, as whom commands run."""
    if IS_ROOT:
        os.chown(path, NOBODY, NOBODY, follow_symlinks=False)


def _remove_abandoned() -> None:
    """Delete the copies that killed processes left. A copy in use is empty or locked, so it is not deleted."""
    for home in Path(gettempdir()).glob(f"{PREFIX}*") if sys.platform != "win32" else ():
        with suppress(OSError):
            if (found := home.lstat()).st_uid == os.getuid() and stat.S_ISDIR(found.st_mode) and any(home.iterdir()):
                with folder_lock(home) as held:
                    if held:
                        remove_tree(home)
