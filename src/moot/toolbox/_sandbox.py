"""The code tool: what a model may run, and where its files go."""

import asyncio
import os
import re
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from moot.agents._tools import ToolSource
from moot.core._data import digest
from moot.core._errors import InputError, MootError, unknown
from moot.core._frozen import frozen
from moot.core._messages import Message
from moot.core._wording import Phrase, Wording
from moot.files._reading import at_most
from moot.journal._store import make_folder
from moot.runtime._context import Context
from moot.runtime._middleware import Middleware
from moot.toolbox import _monty_gaps as gaps
from moot.toolbox._disk import DiskLimit
from moot.toolbox._isolation import BACK_ENDS, DATA, INPUT, Job
from moot.toolbox._limits import checked_limits, run_within_limits
from moot.tools._functions import Function

MOST_FILES, MOST_NAMED = 1000, 20


@frozen
class Sandbox(ToolSource):
    """A tool with which an agent runs Python code in isolation (a code interpreter).

    `isolation` is "monty" (a subset of Python), "bubblewrap" or "docker". Docker needs an `image`. If the isolation is
    not available, the agent fails before it starts.

    Each run writes its files to its own folder inside `folder`, by default `.moot/work`. `data` is a folder that the
    code may read.

    `seconds`, `memory_mb`, `processes` and `output_bytes` limit each call. `file_mb` limits the size of one file, and
    `disk_mb` limits the run's whole folder. `approval` makes a person approve calls. Set `idempotent` if it is safe to
    run the same code twice.
    """

    def __init__(
        self,
        isolation: Literal["monty", "bubblewrap", "docker"] = "monty",
        *,
        folder: str | Path | None = None,
        data: str | Path | None = None,
        image: str | None = None,
        seconds: float = 30,
        memory_mb: int = 1024,
        processes: int = 32,
        file_mb: int = 64,
        disk_mb: int = 1024,
        output_bytes: int = 100_000,
        approval: bool | Callable[..., Any] = False,
        idempotent: bool = False,
        name: str = "run_python",
        description: str = "",
        pool: str | None = None,
        middleware: Sequence[Middleware] = (),
    ) -> None:
        super().__init__(name, description=description, pool=pool, middleware=middleware)
        if isolation not in BACK_ENDS:
            raise InputError(unknown("isolation", isolation, BACK_ENDS))
        if bool(image) != (isolation == "docker"):
            raise InputError("docker needs an image, such as python:3.13-slim, and no other isolation takes an image")
        self.isolation, self.image, self.approval, self.idempotent = isolation, image or "", approval, idempotent
        self.folder, self.data = (Path(each).expanduser().resolve() if each else None for each in (folder, data))
        self.limits = checked_limits(seconds, memory_mb, processes, file_mb, output_bytes, disk_mb)
        self._works = False

    async def tools(self, ctx: Context) -> Sequence[Function]:
        """Check that the isolation works, and return the tool that runs code."""
        # A run's id can be any text. Ids that differ only in case or punctuation must not share a folder.
        name = re.sub(r"\W", "_", ctx.run_id[:40]) + "-" + digest(ctx.run_id.encode())
        path = (self.folder or Path(".moot", "work").resolve()) / name
        await ctx.record(self.name, partial(self._check, path))
        work = ctx.resource(path, partial(WorkFolder, path))
        attached = _attached([*(ctx.past.pinned if ctx.past else ()), *ctx.task])

        source = ctx.wording("toolbox.python_code")  # without this description, a small model passes a file name

        async def run(code: Annotated[str, source], ctx: Context) -> str:
            async with work.lock:  # so that no code is running while the folder is read
                before = await asyncio.to_thread(work.prepare)
                try:
                    output, problem = await self._execute(code, path, attached)
                finally:
                    files = await asyncio.to_thread(work.sweep)
                    written = sorted(file for file in files if files[file] != before.get(file))
                    for file in written[:MOST_FILES]:
                        ctx.emit("file", str(path / file))
            report = output.rstrip()
            if written:
                report += "\n" + ctx.wording("toolbox.python_wrote", names=", ".join(at_most(MOST_NAMED, written)))
            if problem:
                said = f"{ctx.wording.text(problem)}\n{report}".strip()
                raise MootError(f"{said}\n{self._advice(said, code, attached, ctx.wording)}".strip())
            return report.lstrip("\n") or ctx.wording("toolbox.python_silent")

        about = self._about(attached, ctx.wording)
        return [Function(run, name=self.name, description=about, approval=self.approval, idempotent=self.idempotent)]

    def _about(self, attached: dict[str, str], wording: Wording) -> str:
        text = wording("toolbox.python", subset=wording("toolbox.python_subset") if self.isolation == "monty" else "")
        if attached:
            text += _where(attached, wording)
        if self.data:
            text += wording("toolbox.python_data", folder=DATA)
        return f"{text} {self.description}".strip()

    def _advice(self, failure: str, code: str, attached: dict[str, str], wording: Wording) -> str:
        """Return advice for the model, if its code failed for a reason that it could not see."""
        raised = re.findall(r"^(\w+Error)\b", failure, re.MULTILINE)
        error, where = raised[-1] if raised else "", _where(attached, wording) if attached else ""
        if error in ("NameError", "SyntaxError") and not re.search(r"[(=]|\bimport ", code):
            return wording("toolbox.python_not_code") + where
        if error == "FileNotFoundError":
            return where.strip()
        if error in ("ModuleNotFoundError", "ImportError"):
            if self.isolation != "monty":
                return wording("toolbox.python_not_installed")
            return wording("toolbox.python_modules", modules=", ".join(gaps.MODULES)) + where
        if self.isolation == "monty" and error in ("NotImplementedError", "AttributeError", "TypeError"):
            return wording("toolbox.python_gaps")
        return ""

    async def _check(self, work: Path) -> None:
        if self.data and not self.data.is_dir():
            raise InputError(f"data must be a folder, and {self.data} is not one")
        if self.data and work.is_relative_to(self.data):
            raise InputError(
                f"the data folder contains {work.parent}, so code could read other runs' files; name a smaller folder"
            )
        if not self._works:
            with TemporaryDirectory() as empty:
                output, problem = await self._execute("", Path(empty), {}, max(self.limits.seconds, 30))
            if problem:
                raise InputError(f"{self.isolation} cannot start Python here, so no code is run: {output or problem}")
            self._works = True

    async def _execute(
        self, code: str, work: Path, attached: dict[str, str], seconds: float = 0
    ) -> tuple[str, str | Phrase]:
        """What the code printed, and what went wrong, if anything."""
        limits = self.limits._replace(seconds=seconds or self.limits.seconds)
        with TemporaryDirectory() as private:
            given = Path(private, "input")
            given.mkdir()
            given.chmod(0o755)  # the code may run as another user
            for name, text in (attached | {"main.py": code}).items():
                (given / name).write_bytes(text.encode())
                (given / name).chmod(0o644)
            job = Job(work, {INPUT: given} | ({DATA: self.data} if self.data else {}), limits, self.image)
            disk = await asyncio.to_thread(DiskLimit, work, limits.disk)
            ending = await run_within_limits(self.isolation, job, disk, WorkFolder(work).sweep)
        if not ending.limit:
            return ending.output, ending.problem
        undone = Phrase("toolbox.python_taken_back") if ending.disk_full else ""
        return ending.output, Phrase("toolbox.python_stopped", limit=ending.limit, undone=undone)


def _where(attached: dict[str, str], wording: Wording) -> str:
    first, *others = attached
    more = Phrase("toolbox.python_also", names=", ".join(at_most(MOST_NAMED, others))) if others else ""
    return wording("toolbox.python_attached", folder=INPUT, names=first) + wording.text(more)


def _attached(messages: Sequence[Message]) -> dict[str, str]:
    """The text of each of a task's files, under a name that stays inside its folder."""
    found: dict[str, str] = {}
    for message in messages:
        if message.file and not message.image:
            name = re.sub(r"[^\w.-]", "_", message.file)[-60:].removesuffix(".txt")
            while f"{name}.txt" in found:
                name += f"-{len(found)}"
            found[f"{name}.txt"] = message.text
    return found


class WorkFolder:
    """The one folder that a run's code can write to."""

    def __init__(self, path: Path) -> None:
        self.path, self.lock = path, asyncio.Lock()

    def prepare(self) -> dict[str, object]:
        if (home := self.path.parents[1]).name == ".moot":
            make_folder(home)
        make_folder(self.path)
        return self.sweep()

    def sweep(self) -> dict[str, object]:
        """Return each file's version, and delete links and pipes, since opening one could lead out of the sandbox."""
        files: dict[str, object] = {}
        folders = [self.path]
        while folders:
            folder = folders.pop()
            with suppress(OSError):
                folder.chmod(0o700)  # a link must not hide in a folder that cannot be listed
                for path in folder.iterdir():
                    with suppress(OSError):
                        found = path.lstat()
                        if stat.S_ISDIR(found.st_mode):
                            folders.append(path)
                        elif not stat.S_ISREG(found.st_mode):
                            path.unlink()
                        else:
                            path.chmod(0o644)
                            name = path.relative_to(self.path).as_posix()
                            if os.fsencode(name).decode(errors="replace") == name:  # the journal needs valid UTF-8
                                files[name] = found.st_mtime_ns, found.st_size, found.st_ino
        return files

    async def aclose(self) -> None:
        await asyncio.to_thread(self.sweep)  # a call that ended in a crash did not sweep
        with suppress(OSError):
            self.path.rmdir()
