"""Which documents some folders hold, and whether they have changed."""

import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from moot.core._errors import InputError
from moot.files._reading import HIDDEN, confine, legible, read_pages
from moot.toolbox._secret_names import KEYS, SECRETS

MOST_FILES = 200_000
#: With up to ALWAYS_CHECKED files, every file is checked before each search. With more, a listing may be reused for
#: SECONDS_EACH seconds per file.
ALWAYS_CHECKED, SECONDS_EACH = 200, 1 / 5000
#: File times have a limited resolution, so a second write within one step could leave a file's stamp unchanged.
CLOCK_STEP, COARSE_CLOCK_STEP = 0.02, 2.0
#: These files are large and have no text, so they are never opened.
MEDIA = (".jpg", ".jpeg", ".png", ".gif", ".webp", ".heic", ".mp3", ".wav", ".m4a", ".mp4", ".mov", ".zip", ".gz")


class Stamp(NamedTuple):
    """File metadata that changes when the file is written, replaced or given other permissions."""

    changed: int
    modified: int
    size: int
    inode: int


def _stamp(path: str) -> Stamp | None:
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return Stamp(found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino)


class Document(NamedTuple):
    folder: Path
    path: str
    stamp: Stamp

    def pages(self, source: str) -> list[tuple[int | None, str]]:
        if source.lower().endswith(MEDIA):
            raise InputError(f"{source} is not a document with text")
        return read_pages(confine(self.folder, Path(self.path), source), source)


class Listing:
    """The documents in the folders at one moment. `folders` maps the prefix of each folder's sources to the folder."""

    def __init__(self, folders: Mapping[str, Path]) -> None:
        self.documents: dict[str, Document] = {}
        #: The reason why each skipped file, link or subfolder was left out.
        self.skipped: dict[str, str] = {}
        self._folders: dict[str, Stamp | None] = {}
        for prefix, folder in folders.items():
            waiting = [(prefix, str(folder))]
            while waiting:
                name, path = waiting.pop()
                try:
                    waiting += self._add(folder, name, path)
                except OSError as error:
                    if name == prefix:
                        raise InputError(f"cannot list {folder}: {error.strerror}") from None
                    self.skipped[name] = f"cannot list {name}: {error.strerror}"
        self._time = time.monotonic()

    def _add(self, folder: Path, prefix: str, path: str) -> list[tuple[str, str]]:
        """Add the files of one folder, and return its subfolders. Links are not followed."""
        self._folders[path], inner = _stamp(path), []
        with os.scandir(path) as entries:
            for entry in entries:
                if HIDDEN.match(entry.name):
                    continue
                source = prefix + (entry.name if entry.name.isprintable() else legible(entry.name).replace("\n", " "))
                if SECRETS.fullmatch(entry.name) or KEYS.fullmatch(entry.name):
                    self.skipped[source] = f"{source} may hold secrets; rename it if it is a document"
                elif entry.is_dir(follow_symlinks=False):
                    inner.append((f"{source}/", entry.path))
                elif not entry.is_file(follow_symlinks=False):
                    try:  # if a link stays inside the folder, its target is read under its own name
                        confine(folder, Path(entry.path), source)
                    except InputError as error:
                        self.skipped[source] = error.cause
                elif stamp := _stamp(entry.path):
                    self.documents[source] = Document(folder, entry.path, stamp)
        if len(self.documents) > MOST_FILES:
            raise InputError(f"{folder} holds more than the limit of {MOST_FILES:,} files; name a smaller folder")
        return inner

    def is_recent(self) -> bool:
        """Whether a search may reuse this listing. Adding, deleting or renaming a file changes its folder's stamp."""
        count = len(self.documents)
        if count <= ALWAYS_CHECKED or time.monotonic() - self._time > count * SECONDS_EACH:
            return False
        return all(_stamp(path) == stamp for path, stamp in self._folders.items())

    def still_has(self, sources: Iterable[str]) -> bool:
        """Whether these documents are unchanged since the listing was made."""
        return all((each := self.documents.get(source)) and _stamp(each.path) == each.stamp for source in sources)


def wait_until_settled(documents: Iterable[Document]) -> None:
    """Before reading files that were written a moment ago, wait until any further write would change their stamps."""
    if newest := max((each.stamp.changed for each in documents), default=0):
        step = CLOCK_STEP if newest % 10**9 else COARSE_CLOCK_STEP
        time.sleep(min(max(newest / 1e9 + step - time.time(), 0), step))
