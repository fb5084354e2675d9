"""Tools with which an agent lists, reads, searches and writes files, in the folders that the user names."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from moot.agents._tools import ToolSource
from moot.core._errors import InputError, unknown
from moot.core._frozen import frozen
from moot.core._journal_files import refuse_journal
from moot.core._wording import Phrase
from moot.files._reading import MAX_FILE_BYTES, MAX_FILES, as_message, at_most, confine, entries, legible, walk
from moot.members._member import Member
from moot.runtime._context import Context
from moot.runtime._middleware import Middleware
from moot.toolbox._descriptions import described
from moot.tools._functions import Function

#: The size of a page in characters. Even a page of Chinese stays within the 8,000 tokens of one tool result.
PAGE = 6000
MOST_PLACES = 20


@frozen
class Files(ToolSource):
    """Tools with which an agent lists, reads and searches the files in `folders`.

    The tools are read-only by default. Set `write` to true to allow writing in those folders. Or set `write` to the
    path of one more folder, which is then the only folder that the agent can write to.
    """

    def __init__(
        self,
        folders: str | Path | Sequence[str | Path],
        *,
        write: bool | str | Path = False,
        pool: str | None = None,
        middleware: Sequence[Middleware] = (),
    ) -> None:
        super().__init__("files", pool=pool, middleware=middleware)
        given = [folders] if isinstance(folders, str | Path) else folders
        readable = [Path(each).expanduser().resolve() for each in given]
        if isinstance(write, bool):
            self._writable = readable if write else []
        else:
            self._writable = [Path(write).expanduser().resolve()]
        if missing := [each for each in readable if not each.is_dir()]:
            raise InputError(f"{missing[0]} is not a folder")
        every = dict.fromkeys([*readable, *self._writable])
        self._folders = {each.name: each for each in every}
        if not every or "" in (folders, write):
            raise InputError("Files needs at least one folder, and a folder's path cannot be empty")
        if twins := [each for each in every if self._folders[each.name] != each]:
            raise InputError(f"two folders have the name {twins[0].name!r}, so the agent could not tell them apart")
        readers: list[Callable[..., str]] = [self.list_files, self.read_file, self.search_files]
        self._tools = [described(Function(each, idempotent=True)) for each in readers]
        if self._writable:
            starts = " or ".join(f"{each.name}/" for each in self._writable)
            where = Phrase("toolbox.write_where", starts=starts) if len(every) > 1 else ""
            self._tools.append(described(Function(self.write_file), where=where))

    async def tools(self, ctx: Context) -> Sequence[Member]:
        """Return the tools. `write_file` is among them only if writing is allowed."""
        return self._tools

    def _find(self, path: str) -> tuple[Path, Path]:
        """Return the folder and the real path inside it. With several folders, a path starts with a folder's name."""
        folder, *others = self._folders.values()
        inside = path.replace("\\", "/")
        if others:
            name, _, inside = inside.removeprefix("./").partition("/")
            if name not in self._folders:
                raise InputError(unknown("folder", name, self._folders))
            folder = self._folders[name]
        return folder, confine(folder, folder / inside, path)

    def _name(self, folder: Path, path: Path) -> str:
        return legible(path.relative_to(folder.parent if len(self._folders) > 1 else folder).as_posix())

    @contextmanager
    def _relative(self, folder: Path) -> Iterator[None]:
        """Rewrite the paths in errors as the model knows them, instead of as absolute paths."""
        try:
            yield
        except InputError as error:
            raise InputError(error.cause.replace(str(folder), self._name(folder, folder))) from None

    def _text(self, path: str, *, keep: bool = True) -> str:
        _, real = self._find(path)
        if not real.is_file():
            raise InputError(f"{path} is not a file; list_files shows what there is")
        found = real.stat()
        return (_text if keep else _text.__wrapped__)(real, path, found.st_mtime_ns, found.st_size, found.st_ino)

    def list_files(self, ctx: Context, path: str = "") -> str:
        """List the files and folders at `path`, one on each line."""
        if len(self._folders) > 1 and path in ("", "."):
            return "\n".join(f"{name}/" for name in self._folders)
        folder, real = self._find(path)
        with self._relative(folder):
            names = [self._name(folder, each) + ("/" if each.is_dir() else "") for each in entries(real)]
        return "\n".join(at_most(MAX_FILES, names)) or ctx.wording("agent.blank")

    def read_file(self, path: str, ctx: Context, start: int = 0) -> str:
        """Return one page of a file's text, beginning at the character `start`."""
        text, start = self._text(path), max(start, 0)
        if (end := start + PAGE) < len(text):
            return text[start:end] + "\n" + ctx.wording("toolbox.more", size=f"{len(text) - end:,}", start=end)
        return text[start:] or ctx.wording("toolbox.nothing", size=f"{len(text):,}")

    def search_files(self, text: str, ctx: Context, path: str = "") -> str:
        """Find `text` in the files under `path`, ignoring case, and return the matches with their surroundings."""
        pattern = re.compile(r"\s+".join(map(re.escape, text.split())) or "(?!)", re.IGNORECASE)
        starts = [(each, each) for each in self._folders.values() if each.exists()]
        count, places, unread = 0, list[str](), []
        for folder, start in starts if path in ("", ".") else [self._find(path)]:
            with self._relative(folder):
                files = walk(folder, start) if start.is_dir() else [start]
            for file in files:
                name = self._name(folder, file)
                try:
                    whole = self._text(name, keep=len(files) == 1)  # do not cache a whole folder's files
                except InputError as error:
                    unread.append(ctx.wording("toolbox.not_searched", cause=error.cause))
                    continue
                for found in pattern.finditer(whole):
                    count += 1
                    if count <= MOST_PLACES:
                        at = max(found.start() - 100, 0)
                        places.append(f"{name}, start={at}: {whole[at : min(found.end() + 150, at + PAGE)]}")
        heading = ctx.wording("context.found", count=count, shown=len(places))
        return "\n\n".join([heading, *places, *at_most(MOST_PLACES, unread)])

    def write_file(self, path: str, text: str, ctx: Context, overwrite: bool = False) -> str:
        """Write a text file. An existing file is replaced only with `overwrite`."""
        from moot.files._documents import READERS

        _, real = self._find(path)
        refuse_journal(real, path)
        raw = text.encode()
        if not any(each in real.parents for each in self._writable):
            raise InputError(f"{path} is not in a folder that may be written to")
        if real.suffix.lower() in READERS or len(raw) > MAX_FILE_BYTES:
            raise InputError(f"only text of up to {MAX_FILE_BYTES >> 20} MB can be written, as in .md, .csv or .txt")
        if real.exists() and not overwrite:
            raise InputError(f"{path} exists; choose another name, or set overwrite")
        real.parent.mkdir(parents=True, exist_ok=True)
        # Renaming a temporary file means that a crash leaves no partial file, and other hard links keep the old text.
        draft = real.with_name(f".{os.urandom(8).hex()}")
        try:
            draft.touch(real.stat().st_mode & 0o777 if real.exists() else 0o666)
            draft.write_bytes(raw)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
        ctx.emit("file", str(real))
        return ctx.wording("toolbox.wrote", path=path)


@lru_cache(maxsize=8)
def _text(real: Path, name: str, *version: int) -> str:
    """Return a file's text. It is cached, so that a document is not read again for each page."""
    message = as_message(real, name, None, name)
    if message.image:
        raise InputError(f"{name} is an image, which can be seen only as part of a task")
    return message.text
