"""Tools with which an agent reads, searches and edits a repository, and runs commands on it in the sandbox."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from moot.agents._tools import ToolSource
from moot.core._errors import InputError, unknown
from moot.core._frozen import copy_with, frozen
from moot.core._secrets import without_keys
from moot.core._tokens import clip
from moot.core._wording import Lines, Phrase, Wording
from moot.files._reading import at_most, legible
from moot.runtime._context import Context, step_of
from moot.runtime._middleware import Middleware
from moot.toolbox import _workspace_files as files
from moot.toolbox._globs import Globs
from moot.toolbox._limits import checked_limits
from moot.toolbox._workspace_access import PRIVATE, Rules, Survey
from moot.toolbox._workspace_commands import CommandResult, Commands, Setting, checked_variables
from moot.toolbox._workspace_copy import Copy
from moot.toolbox._workspace_errors import in_words
from moot.toolbox._workspace_git import is_git_folder
from moot.toolbox._workspace_writing import to_the_end, turn_at
from moot.tools._functions import Function

ISOLATIONS = ("bubblewrap", "docker")
OUTPUT_TOKENS, MOST_NAMED, MOST_FILES = 4000, 20, 1000


@frozen
class Workspace(ToolSource):
    """Tools with which a coding agent reads, searches and edits the files in `folder`, and runs commands on them.

    Set `write` to false to forbid changes, and `commands` to false to leave out the command tool. `approval` makes a
    person approve commands. `prefix` is put before each tool's name.

    The agent cannot reach secrets, git's settings and hooks, or moot's journal. `hidden` and `read_only` are patterns,
    as in a `.gitignore` file, of more paths to hide or to protect from changes. `allow` names files that look like
    secrets but are not. With `history`, commands can read git's history, including any secret that was ever committed.

    Commands run in a sandbox, whose `isolation` is "bubblewrap" or "docker". Docker needs an `image`. Under bubblewrap,
    `python` is the interpreter or virtual environment to use, and `readable` lists more folders that commands may read.
    `env` gives the commands their environment variables. `seconds`, `memory_mb`, `processes`, `file_mb`, `disk_mb` and
    `output_bytes` limit each command.
    """

    def __init__(
        self,
        folder: str | Path,
        *,
        write: bool = True,
        commands: bool = True,
        hidden: Sequence[str] = (),
        read_only: Sequence[str] = (),
        allow: Sequence[str] = (),
        history: bool = False,
        isolation: Literal["bubblewrap", "docker"] = "bubblewrap",
        image: str | None = None,
        python: str | Path | None = None,
        readable: Sequence[str | Path] = (),
        env: Mapping[str, str] | None = None,
        seconds: float = 120,
        memory_mb: int = 4096,
        processes: int = 256,
        file_mb: int = 256,
        disk_mb: int = 1024,
        output_bytes: int = 1_000_000,
        approval: bool | Callable[..., Any] = False,
        prefix: str = "",
        pool: str | None = None,
        middleware: Sequence[Middleware] = (),
    ) -> None:
        super().__init__(f"{prefix}workspace", pool=pool, middleware=middleware)
        self.folder = _checked_folder(folder)
        if isolation not in ISOLATIONS:
            raise InputError(unknown("isolation", isolation, ISOLATIONS))
        if bool(image) != (isolation == "docker"):
            raise InputError("docker needs an image, such as python:3.13-slim, and no other isolation takes an image")
        if image and (python or readable):
            raise InputError(
                "python and readable are for bubblewrap only; under docker, put what commands need in the image"
            )
        shown = [Path(each).expanduser().resolve() for each in _listed(readable)]
        if wrong := [each for each in shown if not each.is_dir() or self.folder.is_relative_to(each)]:
            cause = "contains the workspace" if wrong[0].is_dir() else "is not a folder"
            raise InputError(f"readable= cannot have {wrong[0]}, because it {cause}")
        self.write = write
        self._rules = Rules(
            self.folder, _globs("hidden", hidden), _globs("read_only", read_only), _globs("allow", allow)
        )
        limits = checked_limits(seconds, memory_mb, processes, file_mb, output_bytes, disk_mb)
        chosen = Path(python).expanduser().absolute() if python else None
        setting = Setting(isolation, image or "", chosen, shown, checked_variables(env or {}), history, limits)
        self._commands = Commands(self._rules, setting)

        def offer(function: Callable[..., Any], **options: Any) -> Function:
            # Each tool is safe to repeat (see `_once`), so an agent whose work is sent back can edit and test again.
            name = function.__name__.removeprefix("_")
            phrase = Phrase(f"workspace.{name}")
            tool = Function(function, name=prefix + name, description=str(phrase), idempotent=True, **options)
            return copy_with(tool, described_by=phrase)

        self._tools = [offer(self._list_files), offer(self._search_files), offer(self._read_file)]
        if write:
            self._tools += [offer(self._edit_file), offer(self._write_file)]
        if commands:
            self._tools.append(offer(self._run_command, approval=approval))

    async def tools(self, ctx: Context) -> Sequence[Function]:
        """Return the tools that `write` and `commands` allow."""
        return self._tools

    async def execute(self, command: str, *, save: bool = False) -> CommandResult:
        """Run your own command in the sandbox, such as the tests, and return its exit status and output.

        The command's changes to files are discarded, unless `save` is true.
        """
        copy = Copy()
        async with turn_at(self.folder):
            try:
                with in_words(Wording()):
                    return await self._settle(await self._commands.run(command, copy, Wording()), copy, save)
            finally:
                await copy.aclose()

    async def _settle(self, result: CommandResult, copy: Copy, save: bool) -> CommandResult:
        if result.limit or not (changes := copy.changes()):
            return result
        if not save:
            return replace(result, discarded=changes)
        saved = await to_the_end(lambda: copy.save(Survey(self._rules)))
        return replace(result, changed=saved.changed, discarded=saved.discarded)

    async def _in_turn(self, ctx: Context, function: Callable[..., str | Phrase], *arguments: Any) -> str:
        with in_words(ctx.wording):
            async with turn_at(self.folder):
                return ctx.wording.text(await to_the_end(function, self._rules, *arguments))

    @asynccontextmanager
    async def _once(self, ctx: Context, plan: Callable[[], Awaitable[Any]]) -> AsyncIterator[Any]:
        """Record the result of `plan`, and hold the folder's lock while the `with` block carries out that plan.

        `plan` must not change the folder. If the call is interrupted after the plan is recorded, a resumed run gets the
        recorded plan, and `plan` is not called.
        """
        async with AsyncExitStack() as stack:
            has_turn = False

            async def planned() -> Any:
                nonlocal has_turn
                with in_words(ctx.wording):
                    await stack.enter_async_context(turn_at(self.folder))
                    has_turn = True
                    return await plan()

            # A resumed call waits here until replay reaches it. It waits without the lock, so other calls can run.
            recorded = await ctx.record("plan", planned)
            with suppress(InputError):  # on another worker, there is no journal to sync
                await step_of(ctx).execution.commit(sync=True)
            with in_words(ctx.wording):
                if not has_turn:
                    await stack.enter_async_context(turn_at(self.folder))
                yield recorded

    def _announce(self, ctx: Context, paths: Sequence[str]) -> None:
        for path in paths[:MOST_FILES]:
            if path == legible(path) and os.path.isfile(self.folder / path):  # noqa: PTH113 (it does not raise)
                ctx.emit("file", str(self.folder / path))

    async def _list_files(self, ctx: Context, glob: str = "") -> str:
        return await self._in_turn(ctx, files.listing, glob)

    async def _search_files(self, text: str, ctx: Context, glob: str = "") -> str:
        return await self._in_turn(ctx, files.search, text, glob)

    async def _read_file(self, path: str, ctx: Context, start: int = 1, end: int = 0) -> str:
        return await self._in_turn(ctx, files.read, path, start, end)

    async def _write_file(self, path: str, text: str, ctx: Context) -> str:
        self._announce(ctx, [await self._in_turn(ctx, files.write, path, text)])
        return ctx.wording("toolbox.wrote", path=path)

    async def _edit_file(self, path: str, old: str, new: str, ctx: Context) -> str:
        fresh: list[files.Edit] = []

        async def plan() -> Any:
            fresh.append(edit := await to_the_end(files.plan_edit, self._rules, path, old, new))
            return {"path": legible(edit.path), "line": edit.line, "before": edit.before, "after": edit.after}

        async with self._once(ctx, plan) as planned:
            if fresh:
                await to_the_end(files.apply_edit, self._rules, fresh[0])
            else:
                await to_the_end(files.finish_edit, self._rules, path, old, new, planned["before"], planned["after"])
        self._announce(ctx, [planned["path"]])
        return ctx.wording("workspace.edited", path=path, line=planned["line"])

    async def _run_command(self, command: str, ctx: Context) -> str:
        copy, fresh = ctx.resource(self._commands, Copy), list[CommandResult]()

        async def plan() -> Any:
            fresh.append(result := await self._commands.run(command, copy, ctx.wording))
            ending = Phrase("workspace.status", status=result.status)
            if result.limit:
                ending = Phrase("workspace.stopped", limit=result.limit)
            report = Lines(clip(without_keys(result.output), OUTPUT_TOKENS).rstrip(), ending)
            changes = copy.changes() if self.write and not result.limit else []
            return {"report": ctx.wording.text(report).lstrip("\n"), "changes": _named(changes)}

        async with self._once(ctx, plan) as planned:
            if fresh:
                result = await self._settle(fresh[0], copy, self.write)
                self._announce(ctx, result.changed)
                notes = {"changed": _named(result.changed), "discarded": _named(result.discarded)}
            else:
                notes = {"interrupted": planned["changes"]}
        said = [ctx.wording(f"workspace.{key}", names=names) for key, names in notes.items() if names]
        return "\n".join([planned["report"], *said])


def _named(paths: list[str]) -> str:
    return ", ".join(map(legible, at_most(MOST_NAMED, paths)))


def _listed(given: Sequence[Any] | str | Path) -> Sequence[Any]:
    return [given] if isinstance(given, str | Path) else given


def _globs(option: str, patterns: Sequence[str]) -> Globs:
    for each in _listed(patterns):
        if not isinstance(each, str) or not each.strip() or each.startswith("!") or ".." in each.split("/"):
            raise InputError(f"{option} takes patterns of paths in the folder, such as 'tests' or '*.db', not {each!r}")
    return Globs(_listed(patterns), any_case=True)


def _checked_folder(given: str | Path) -> Path:
    folder = Path(given).expanduser().resolve()
    if given == "" or not folder.is_dir():
        raise InputError(f"{folder if given else repr(given)} is not a folder")
    is_gits = ".git" in folder.parts or is_git_folder([each.name for each in folder.iterdir()])
    if is_gits or PRIVATE.fullmatch(folder.name) or folder == folder.parent:
        raise InputError(f"{folder} belongs to git, moot or the system; name the folder of a project")
    return folder
