"""The files that decide what git runs on the host: its settings and hooks, wherever they are, and what they name.

The settings are read here and not by git, so that a damaged file or a conditional include hides nothing.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MOST_BYTES = 1 << 20
HOOKS = """
applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg post-commit
pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive post-update
reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman post-index-change
"""
#: The settings whose value is a command.
COMMANDS = re.compile(
    r"(alias|pager)\..*|.*\.(fsmonitor|clean|smudge|process|textconv|driver|external|editor|pager|helper|program"
    r"|askpass|gitproxy|difffilter|uploadpack|receivepack|update|\w*command|\w*cmd)"
)
#: The settings of the programs that manage hooks, in which a command follows `entry:` or `run:`.
MANAGERS = (".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml")


class GitFiles(NamedTuple):
    #: Settings, hooks, and the folders that hold them. They need not exist.
    own: list[Path]
    #: The scripts that the settings and hooks name.
    named: list[Path]


def is_git_folder(names: Collection[str]) -> bool:
    """Whether git treats a folder with these entries as a git directory, and so reads the settings in it."""
    lowered = {name.lower() for name in names}
    return "head" in lowered and ("commondir" in lowered or {"objects", "refs"} <= lowered)


def git_files(top: Path, root: Path) -> GitFiles:
    """Return git's files for the working tree at `top`, in a workspace at `root`."""
    folders = [top / ".git"]
    if pointer := re.match(r"gitdir: *(.+)", _read(folders[0])):  # a submodule, or a linked working tree
        folders.append(top / pointer[1].strip())
    if common := _read(folders[-1] / "commondir").strip():
        folders.append(folders[-1] / common)
    configs = [*_users_configs(), *(folder / name for folder in folders for name in ("config", "config.worktree"))]
    hook_folders, commands, seen = [folder / "hooks" for folder in folders], [], set()
    for config in configs:
        if (real := os.path.realpath(config)) not in seen:
            seen.add(real)
            for key, value in _settings(_read(config)):
                if key in ("include.path", "includeif.path"):
                    configs.append(config.parent / _expanded(value))
                elif key == "core.hookspath":
                    hook_folders.append(top / _expanded(value))
                elif COMMANDS.fullmatch(key):
                    commands.append(value)
    for name in MANAGERS:
        commands += re.findall(r"(?m)^[ -]*(?:entry|run):(.*)", _read(top / name))
    hooks = [hook for folder in hook_folders for hook in _hooks(folder, root)]
    named = [top / word for command in commands for word in _paths_in(command)]
    for hook in (*hooks, *_hooks(top / ".husky", root)):
        beside = Path(os.path.realpath(hook)).parent
        named += [start / word for word in _paths_in(_read(hook)) for start in (top, beside)]
    return GitFiles([*folders, *configs, *hook_folders, *hooks], [each for each in named if _may_be_script(each)])


def _users_configs() -> list[Path]:
    home = _expanded("~")
    chosen = [Path(path) for name in ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM") if (path := os.environ.get(name))]
    shared = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    return [each.absolute() for each in (*chosen, home / ".gitconfig", shared / "git/config", Path("/etc/gitconfig"))]


def _expanded(path: str) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (it does not raise for an unknown user)


def _read(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                raw = file.read(MOST_BYTES)
            return "" if b"\0" in raw else os.fsdecode(raw).removeprefix("\ufeff").replace("\r\n", "\n")
    return ""


def _settings(text: str) -> Iterator[tuple[str, str]]:
    """Each `section.name` in lower case, without any subsection, and its value."""
    section = ""
    setting = r'(?m)^[ \t]*(?:\[([\w-]+)(?:"(?:\\.|[^"\\\n])*+"|[^]"\n])*+\])?[ \t]*(?:([\w-]+)[ \t]*=(VALUE))?'
    for found in re.finditer(setting.replace("VALUE", r'(?s:"(?:\\.|[^"\\\n])*+"|\\.|[^"\\#;\n])*+'), text):
        section = found[1] or section
        if found[2]:
            value = re.sub(r'\\\n|\\(.)|"', lambda escape: escape[1] or "", found[3].strip())
            yield f"{section}.{found[2]}".lower(), value


def _hooks(folder: Path, root: Path) -> list[Path]:
    if root.is_relative_to(os.path.realpath(folder)):  # the rest of this folder is the project
        return [folder / name for name in HOOKS.split()]
    try:
        return [each for each in folder.iterdir() if each.suffix != ".sample"]
    except OSError:
        return []


def _paths_in(script: str) -> set[str]:
    script = re.sub(r"(?m)^\s*#.*", "", script)
    return set(re.findall(r"[\w./+@-]+", re.sub(r"""(?:\$\w+|[)}`])["']?/""", " ./", script)))


def _may_be_script(path: Path) -> bool:
    """Whether a path may be a script. A missing script counts too, since a hook may run it once it exists."""
    with suppress(OSError):
        return path.is_file() or (path.suffix in (".sh", ".bash", ".py", ".js", ".pl", ".rb") and not path.exists())
    return False
