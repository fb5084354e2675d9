"""What is in a workspace, and what of it a model may read or change. The file tools and commands share these rules."""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from moot.core._errors import InputError
from moot.core._journal_files import refuse_journal
from moot.journal._database import APPLICATION
from moot.toolbox._globs import Globs
from moot.toolbox._secret_names import KEYS, SECRETS, file_names
from moot.toolbox._workspace_errors import Refusal
from moot.toolbox._workspace_git import git_files, is_git_folder

#: These are always hidden, whatever the options. moot's temporary files and copies start with `.moot-`.
PRIVATE = file_names(r"\.git|\.gitconfig|\.git-credentials|\.hg|\.svn|\.jj|\.moot|\.moot-.*")
CACHES = file_names(r"__pycache__|\.(?:pytest|mypy|ruff)_cache")
#: Git's hooks read or run these, so they are read-only. pyvenv.cfg also decides which host Python a command gets.
RUN_ON_HOST = file_names(
    r"\.gitmodules|\.lfsconfig|\.githooks|\.husky|\.huskyrc.*|\.pre-commit-config\.ya?ml|prek\.toml|\.lintstagedrc.*"
    r"|lint-staged\.config\..*|\.?lefthook(?:-local)?(?:\.(?:ya?ml|toml|json))?|\.overcommit\.yml"
    r"|node_modules|\.venv|pyvenv\.cfg|conda-meta"
)
PRIVATE_KEY = re.compile(
    rb'\A\s*(?:-----BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File)|\A\s*\{.*"private_key"\s*:\s*"-----BEGIN',
    re.DOTALL,
)
SQLITE = b"SQLite format 3\0"
JOURNAL_HEADER = re.compile(SQLITE + b".{52}" + re.escape(APPLICATION.to_bytes(4)), re.DOTALL)
GIT_PARTS = ("HEAD", "objects", "refs", "commondir")
KEY_BYTES, MOST_DEPTH, MOST_LINKS = 16384, 100, 40


class Access(IntEnum):
    WRITE, READ, NONE = range(3)


class Rules(NamedTuple):
    root: Path
    hidden: Globs
    read_only: Globs
    allow: Globs


class Survey:
    """One scan of the whole folder. All of it is needed, since a link or a setting anywhere can make any file a secret.

    Paths are relative to the root, with forward slashes. Folders of installed packages are entered only if the survey
    is `deep`, or if the path or pattern `into` starts with them.
    """

    def __init__(self, rules: Rules, *, deep: bool = False, into: str = "") -> None:
        self._rules, self.root = rules, rules.root
        #: Every entry that was found, parents first. A folder that is hidden by its name is listed, but not entered.
        self.entries: dict[str, os.DirEntry[str]] = {}
        self._packages: tuple[str, ...] = ()
        #: Both hold paths in lower case. A marked path has limited access. A pinned path is a folder or link on the way
        #: to a marked path, so it must not be replaced.
        self._marked: dict[str, Access] = {}
        self._pinned: set[str] = set()
        self._known: dict[str, Access] = {}
        self._secret_files: list[Path] = []
        self._followed: set[Path] = set()
        tops = self._walk(deep, into)
        for path, entry in self.entries.items():
            access = self.access(path)
            if (access is Access.NONE and not CACHES.fullmatch(entry.name)) or (access and entry.is_symlink()):
                self._protect(self.root / path, access, is_real=not entry.is_symlink())
        for top in {self.root, *tops, *(each for each in self.root.parents if os.path.lexists(each / ".git"))}:
            found = git_files(top, self.root)
            for paths, access in ((found.own, Access.NONE), (found.named, Access.READ)):
                for each in paths:
                    self._protect(each, access)
        if any(self._marked.get(path.lower(), known) > known for path, known in self._known.items()):
            self._known.clear()

    def _walk(self, deep: bool, into: str) -> list[Path]:
        """Fill `entries`, and return the top folders of the git working trees that were found."""
        folders, tops = [""], []
        while folders:
            folder = folders.pop()
            prefix = folder and f"{folder}/"
            found: dict[str, os.DirEntry[str]] | None
            try:
                with os.scandir(self.root / folder) as listing:
                    found = {entry.name: entry for entry in listing}
                if folder.endswith("-owners") and _is_journal(self.root / folder, 0):
                    found = None
            except OSError:
                if not folder:
                    raise
                found = None
            if found is None or (folder and is_git_folder(found)) or folder.count("/") >= MOST_DEPTH:
                self._marked[folder.lower()] = self._known[folder] = Access.NONE
                continue
            holds_packages = f"/{folder}".endswith("/node_modules") or "pyvenv.cfg" in found or "conda-meta" in found
            if folder and holds_packages and not (self.is_package(folder) or self._rules.allow.cover(folder)):
                self._marked[folder.lower()] = self._known[folder] = Access.READ
                self._packages += (prefix,)
                if not (deep or f"{into}/".startswith(prefix)):
                    continue
            if ".git" in found:
                tops.append(self.root / folder)
            for name, entry in found.items():
                self.entries[path := prefix + name] = entry
                if entry.is_dir(follow_symlinks=False) and self.access(path) < Access.NONE:
                    folders.append(path)
        return tops

    def is_package(self, path: str) -> bool:
        return path.startswith(self._packages)

    def access(self, path: str) -> Access:
        """Return the access that a path's location and name allow. `is_secret` also looks at the file itself."""
        if not path:
            return Access.WRITE
        if (known := self._known.get(path)) is None:
            parent, _, name = path.rpartition("/")
            known = self._known[path] = max(self.access(parent), self._own_access(path, name))
        return known

    def _own_access(self, path: str, name: str) -> Access:
        rules, marked = self._rules, self._marked.get(path.lower())
        if marked is Access.NONE or PRIVATE.fullmatch(name) or rules.hidden.cover(path):
            return Access.NONE
        if CACHES.fullmatch(name) and not self.is_package(path):
            return Access.NONE
        if not rules.allow.cover(path):
            if SECRETS.fullmatch(name) or (not self.is_package(path) and KEYS.fullmatch(name)):
                return Access.NONE
            if marked or RUN_ON_HOST.fullmatch(name):
                return Access.READ
        return Access.READ if rules.read_only.cover(path) else Access.WRITE

    def _inside(self, real: Path) -> str | None:
        if not real.is_relative_to(self.root):
            return None
        return real.relative_to(self.root).as_posix() if real != self.root else ""

    def _protect(self, path: Path, access: Access, *, is_real: bool = False) -> None:
        """Limit the access to a path's target. If the target is a hidden folder, also hide the targets of its links."""
        waiting = [path if is_real else self._pin_the_way(path)]
        while waiting:
            real = waiting.pop()
            if inside := self._inside(real):
                self._marked[inside.lower()] = max(access, self._marked.get(inside.lower(), access))
            if access is Access.NONE and real not in self._followed:
                self._followed.add(real)
                self._secret_files.append(real)
                for entry in _below(real) if inside else ():
                    if entry.is_symlink():
                        waiting.append(self._pin_the_way(Path(entry.path)))
                    else:
                        self._secret_files.append(Path(entry.path))

    def _pin_the_way(self, path: Path) -> Path:
        """Resolve a path, and pin each folder and link on the way, since replacing one would change the target."""
        here, rest, links = Path(), list(reversed(path.parts)), 0
        while rest and links < MOST_LINKS:
            name = rest.pop()
            here = here.parent if name == ".." else here / name
            is_link = os.path.islink(here)  # noqa: PTH114 (it does not raise)
            if (rest or is_link) and (inside := self._inside(here)):
                self._pinned.add(inside.lower())
            if is_link:
                rest += reversed(here.readlink().parts)
                here, links = here.parent, links + 1
        return here

    @cached_property
    def _secret_inodes(self) -> set[tuple[int, int]]:
        """The inodes of the hidden files that have more than one hard link."""
        inodes = set()
        for path in self._secret_files:
            with suppress(OSError):
                if stat.S_ISREG((found := path.stat()).st_mode) and found.st_nlink > 1:
                    inodes.add((found.st_dev, found.st_ino))
        return inodes

    @cached_property
    def _hard_links(self) -> dict[tuple[int, int], list[str]]:
        names = defaultdict(list)
        for path, entry in self.entries.items():
            with suppress(OSError):
                if not self.is_package(path) and (found := entry.stat(follow_symlinks=False)).st_nlink > 1:
                    names[found.st_dev, found.st_ino].append(path)
        return names

    def is_secret(self, path: str) -> bool:
        """Whether a file is a private key, a journal, or a hard link to a file that is hidden or outside the folder."""
        is_package, name = self.is_package(path), path.rpartition("/")[2]
        is_plain_package = is_package and not KEYS.fullmatch(name)
        if is_plain_package and not self._secret_inodes:
            return False
        try:
            found = (self.root / path).lstat()
            if not stat.S_ISREG(found.st_mode):
                return False
            is_allowed, names = self._rules.allow.cover(path), [path]
            if found.st_nlink > 1:
                if (inode := (found.st_dev, found.st_ino)) in self._secret_inodes:
                    return True
                names = self._hard_links.get(inode, names)
                if len(names) < found.st_nlink and not (is_package or is_allowed):  # installers link to their caches
                    return True
            if is_plain_package:
                return False
            if any(_is_journal(self.root / each, found.st_size) for each in names):
                return True
            return not is_allowed and found.st_size < KEY_BYTES and bool(PRIVATE_KEY.match(_start(self.root / path)))
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError:  # a file that cannot be read could be a secret
            return True

    def files(self) -> Iterator[str]:
        """The files and links that are not hidden by their place or name."""
        for path, entry in self.entries.items():
            if not entry.is_dir(follow_symlinks=False) and self.access(path) < Access.NONE:
                yield path

    def find(self, given: str) -> str:
        """Resolve a path that a model gave. Raise `Refusal` unless the model may read it."""
        if not given or "\0" in given or len(given) > 4096 or given.count("/") > MOST_DEPTH:
            raise Refusal("bad_path", path=repr(given[:200]))
        written, path = (self._inside(Path(way(self.root / given))) for way in (os.path.normpath, os.path.realpath))
        if path is None:
            raise Refusal("outside", path=given)
        if Access.NONE in (self.access(written or ""), self.access(path)) or self.is_secret(path):
            raise Refusal("hidden", path=given)
        return path

    def check_change(self, path: str, *, folder: bool = False) -> None:
        """Raise `Refusal` unless this path may be created, replaced or deleted. A link at the path is not followed."""
        real = self.root / path
        if Path(os.path.realpath(real.parent)) != real.parent or path.count("/") >= MOST_DEPTH:
            raise Refusal("outside", path=path)
        if self.access(path) is Access.NONE or self.is_secret(path) or _is_open_journal(real):
            raise Refusal("hidden", path=path)
        if self.access(path) is Access.READ or (path.lower() in self._pinned and (not folder or real.is_symlink())):
            raise Refusal("read_only", path=path)
        while real != self.root and not os.path.lexists(real):
            if is_git_folder([real.name, *(name for name in GIT_PARTS if os.path.lexists(real.parent / name))]):
                raise Refusal("git_folder", path=path)
            real = real.parent


def _below(folder: Path) -> Iterator[os.DirEntry[str]]:
    """Yield the files and links in a hidden folder. Git's `objects` folders are skipped, since they are large."""
    folders = [str(folder)]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as listing:
            for entry in listing:
                if not entry.is_dir(follow_symlinks=False):
                    yield entry
                elif entry.name != "objects":
                    folders.append(entry.path)


def _start(path: Path, size: int = KEY_BYTES) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _is_open_journal(path: Path) -> bool:
    try:
        refuse_journal(path, path)
    except InputError:
        return True
    return False


def _is_journal(path: Path, size: int) -> bool:
    """Whether a file is a journal under any name, or one of the files that are kept beside a journal.

    A journal that this process has open is recognised without opening it.
    """
    database = path.with_name(re.sub(r"(?<=.)-(wal|shm|journal|owners)$", "", path.name))
    if database == path and size % 512:  # a database is a whole number of pages
        return False
    if _is_open_journal(database):
        return True
    if not (database.is_file() and (header := _start(database, 100)).startswith(SQLITE)):
        return False
    log = database.with_name(f"{database.name}-wal")  # a new journal has its application id only in this file
    return any(map(JOURNAL_HEADER.search, (header, _start(log, 1 << 20) if log.is_file() else b"")))
