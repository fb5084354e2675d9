"""Runs a workspace's commands in the sandbox, and decides which parts of the host they can see."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from moot.core._errors import InputError
from moot.core._wording import Phrase, Wording
from moot.toolbox._disk import DiskLimit
from moot.toolbox._isolation import NOBODY, SYSTEM, WORK, Job, Limits, Program
from moot.toolbox._limits import run_within_limits
from moot.toolbox._workspace_access import Access, Rules, Survey
from moot.toolbox._workspace_copy import Copy
from moot.toolbox._workspace_errors import Refusal
from moot.toolbox._workspace_python import find_python
from moot.toolbox._workspace_writing import IS_ROOT, to_the_end

#: What compilers and other languages need, beside the sandbox's own system.
TOOLS = ["/usr/include", "/usr/libexec", *(f"/usr/local/{each}" for each in ("bin", "lib", "include"))]
VARIABLES = {"USER": "sandbox", "TERM": "dumb", "NO_COLOR": "1", "GIT_OPTIONAL_LOCKS": "0"}
MOST_COMMAND_BYTES = 100_000


@dataclass(frozen=True)
class CommandResult:
    #: The exit status; None if the command was stopped.
    status: int | None
    #: Standard output and standard error, in the order in which they were written.
    output: str
    #: The limit at which the command was stopped, such as "120 seconds". Its changes are then discarded.
    limit: str = ""
    #: The files that the command made, changed or deleted.
    changed: list[str] = field(default_factory=list)
    #: The paths at which its changes were not saved.
    discarded: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.status == 0


class Setting(NamedTuple):
    isolation: str
    image: str
    python: Path | None
    readable: Sequence[Path]
    env: Mapping[str, str]
    history: bool
    limits: Limits


class Commands:
    def __init__(self, rules: Rules, setting: Setting) -> None:
        self._rules, self._setting = rules, setting
        self._works = False

    async def run(self, command: str, copy: Copy, wording: Wording) -> CommandResult:
        """Run a command in the copy. The caller must hold the folder's lock.

        Afterwards the copy holds the command's changes, unless the command was stopped.
        """
        if not command.strip() or "\0" in command or len(command.encode(errors="replace")) > MOST_COMMAND_BYTES:
            raise Refusal("bad_command", size=f"{MOST_COMMAND_BYTES:,}")
        await self._require_sandbox()
        is_measured = False

        def look() -> None:
            nonlocal is_measured
            with suppress(OSError):  # the copy's folders are nested too deeply
                copy.look_again()
                is_measured = True

        try:
            job, disk = await to_the_end(self._prepare, command, copy)
            ending = await run_within_limits(self._setting.isolation, job, disk, look)
        except BaseException:
            await copy.aclose()
            raise
        if ending.limit or not is_measured:
            await copy.aclose()
            limit = ending.limit or Phrase("toolbox.limit_unmeasured", count=f"{job.limits.disk >> 20:,}")
            return CommandResult(None, ending.output, wording.text(limit))
        return CommandResult(job.status, ending.output)

    async def _require_sandbox(self) -> None:
        """Check once that the sandbox starts, so that a broken sandbox is never reported as a failed command."""
        if self._works:
            return
        setting = self._setting
        if not shutil.which("docker" if setting.isolation == "docker" else "bwrap"):
            raise Refusal("no_sandbox", cause=Phrase("workspace.not_installed", name=setting.isolation))
        limits = setting.limits._replace(seconds=max(setting.limits.seconds, 30))
        with TemporaryDirectory() as empty:
            job = Job(Path(empty), {}, limits, setting.image, Program(["sh", "-c", ":"], WORK, {}))
            ending = await run_within_limits(setting.isolation, job, DiskLimit(job.work, limits.disk), lambda: None)
        if job.status != 0:
            raise Refusal("no_sandbox", cause=ending.output.strip() or ending.limit or ending.problem)
        self._works = True

    def _prepare(self, command: str, copy: Copy) -> tuple[Job, DiskLimit]:
        setting, survey = self._setting, Survey(self._rules, deep=True)
        if setting.isolation == "docker":
            program, shown = Program(["sh", "-c", command], WORK, {**VARIABLES, **setting.env}), {}
        else:
            program, shown = self._on_host(command, survey), _system_files(copy.home)
        for path, source in copy.refresh(survey, setting.limits, setting.history).items():
            shown[f"{program.folder}/{path}"] = source
        job = Job(copy.path, shown, setting.limits, setting.image, program)
        return job, DiskLimit(copy.path, setting.limits.disk, on_top=True)

    def _on_host(self, command: str, survey: Survey) -> Program:
        """Return the program for bubblewrap.

        The copy is mounted at the real folder's path, where an editable install and a venv's scripts look for it.
        """
        setting, root = self._setting, survey.root
        python = find_python(root, setting.python)
        programs = Path(python.programs)
        if programs.is_relative_to(root) and survey.access(programs.relative_to(root).as_posix()) is Access.NONE:
            raise InputError(f"{programs} is hidden, so commands cannot use that Python; name its folder in `allow`")
        visible = [
            each for each in (*map(Path, TOOLS), *python.visible, *setting.readable) if not each.is_relative_to(root)
        ]
        there = [root, *visible, *map(Path, SYSTEM)]
        links = {str(link): str(to) for link, to in python.links.items() if not any(map(link.is_relative_to, there))}
        path = [python.programs, *(f"{each}/bin" for each in setting.readable), "/usr/local/bin:/usr/bin:/bin"]
        variables = {**VARIABLES, "PATH": ":".join(path), **setting.env}
        shell = "/bin/bash" if Path("/bin/bash").exists() else "/bin/sh"
        return Program([shell, "-c", command], str(root), variables, [*map(str, visible)], links)


def checked_variables(env: Mapping[str, str]) -> dict[str, str]:
    for name, value in env.items():
        if not (re.fullmatch(r"[A-Za-z_]\w*", str(name)) and isinstance(value, str) and "\0" not in value):
            raise InputError(f"env takes the names of variables with text as their values, and {name!r} is not one")
    return dict(env)


def _system_files(home: Path) -> dict[str, Path]:
    """Write a minimal /etc/hosts and /etc/passwd for the sandbox.

    Tests often look up `localhost` and their user, and the host's own files would reveal more than that.
    """
    user = NOBODY if IS_ROOT or sys.platform == "win32" else os.getuid()
    texts = {"hosts": "127.0.0.1 localhost\n", "passwd": f"sandbox:x:{user}:{user}::/tmp:/bin/sh\n"}
    for name, text in texts.items():
        (home / name).write_text(text)
        (home / name).chmod(0o644)
    return {f"/etc/{name}": home / name for name in texts}
