"""Finds the objects that `module.py:name` refers to in users' Python files."""

import importlib.util
import os
import re
import sys
import traceback
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from moot.core._data import digest
from moot.core._errors import InputError, describe, unknown
from moot.members._member import Member
from moot.tools import _langchain as langchain

REFERENCE = re.compile(r"(?P<file>.+\.py):(?P<name>[\w.]+)", re.IGNORECASE)
_folders: set[Path] = set()


def runnable(found: object) -> bool:
    return isinstance(found, Member) or langchain.is_tool(found) or (callable(found) and not isinstance(found, type))


def find(path: Path, name: str) -> Any:
    try:
        path = path.resolve()
        if not path.is_file():
            raise InputError(unknown(f"file in {path.parent}", path.name, [p.name for p in path.parent.glob("*.py")]))
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(describe(error)) from None
    found: Any = _module(path)
    for part in name.split("."):
        if not hasattr(found, part):
            raise InputError(unknown(f"name in {path.name}", part, [each for each in dir(found) if each[0] != "_"]))
        found = getattr(found, part)
    return found


def defining(folder: Path, name: str) -> str | None:
    """Find a file that seems to define `name`, for a hint in an error. It searches the text and runs no file."""
    pattern = re.compile(rb"^(?:(?:async )?def %b\(|%b *=)" % ((re.escape(name).encode(),) * 2), re.MULTILINE)
    for path in sorted(folder.glob("*.py")):
        with suppress(OSError):
            if path.is_file() and pattern.search(path.read_bytes()):
                return path.name
    return None


def sources() -> list[Path]:
    """Return the user's Python files that may run.

    These are all files in the folders of the files that were named, and any imported from their subfolders.
    """
    found = (getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()])
    paths = {Path(file) for file in found if isinstance(file, str) and "-packages" not in file}
    paths |= {path for folder in _folders for path in folder.glob("*.py") if path.is_file()}
    own = (Path(__file__).parents[1], Path(os.__file__).parent)  # moot and Python may lie in such a folder
    return sorted(path for path in paths if _folders & {*path.parents} and not any(map(path.is_relative_to, own)))


def _module(path: Path) -> ModuleType:
    # The folder goes last on the path, so that a user's email.py hides no module that a library imports later.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    _folders.add(path.parent)
    importlib.invalidate_caches()
    name = path.stem if _imports_as(path) else f"moot_file_{digest(bytes(path))}"
    if name not in sys.modules:
        loader = SourceFileLoader(name, str(path))
        # The type hints for Python 3.15 ask a loader for `load_module`, which that version has removed.
        spec = importlib.util.spec_from_loader(name, loader)  # type: ignore[arg-type, unused-ignore]
        assert spec
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            loader.exec_module(sys.modules[name])
        except (Exception, SystemExit) as error:
            del sys.modules[name]
            raise InputError(_failure(error, path)) from None
    return sys.modules[name]


def _imports_as(path: Path) -> bool:
    """Whether `import NAME` finds this file.

    If so, it is loaded under that name, so that the files that import it get the same module and classes.
    """
    try:
        spec = importlib.util.find_spec(path.stem) if path.stem.isidentifier() else None
    except ValueError:
        return False
    return bool(spec and spec.origin and Path(spec.origin).resolve() == path)


def _failure(error: BaseException, path: Path) -> str:
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).parent == path.parent]
    where = f"{own[-1].filename}:{own[-1].lineno}" if own else path
    return f"{where}: {describe(error)}"
