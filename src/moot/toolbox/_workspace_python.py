"""Finds the Python for a workspace's commands, and the host paths that it needs. It never runs outside the sandbox."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from moot.core._errors import InputError

LINKS = "/sandbox/bin"
MOST_LINKS = 40


class Python(NamedTuple):
    #: The folder that has `python`, inside the sandbox.
    programs: str
    #: The host paths to show. A whole installation prefix is never shown, since it may hold a project and its keys.
    visible: list[Path]
    links: dict[Path, Path]


def find_python(folder: Path, chosen: Path | None) -> Python:
    """Return the `chosen` Python, or else the folder's virtual environment, or else the Python that runs moot."""
    own = (folder / name for name in (".venv", "venv") if (folder / name / "pyvenv.cfg").is_file())
    given = chosen or next(own, Path(sys.executable))
    given = given / "bin/python" if given.is_dir() else given
    program = given.parent.resolve() / given.name
    real = Path(os.path.realpath(program))
    libraries = [real.parent.parent / name for name in ("lib", "lib64")]
    # A repository can hold a link to any file, so this check also keeps other parts of the host hidden.
    is_python = real.name.startswith(("python", "pypy")) and any(any(each.glob("py*/os.py")) for each in libraries)
    if not (is_python and real.is_file()):
        raise InputError(f"{given} does not lead to an installed Python; set `python` to an interpreter or a venv")
    environment = program.parent.parent
    if not (environment / "pyvenv.cfg").is_file():
        return Python(LINKS, [real, *libraries], {Path(LINKS, name): real for name in ("python", "python3")})
    parts = [environment / name for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
    visible = [real, *libraries, *(each for each in parts if each.resolve().is_relative_to(environment))]
    links: dict[Path, Path] = {}
    for _ in range(MOST_LINKS):  # the environment reaches its interpreter through links, as it does under uv or pyenv
        if not program.is_symlink():
            break
        program = Path(os.path.normpath(program.parent / program.readlink()))
        if program != real and not program.is_relative_to(environment):
            links[program] = real
            beside = [program.parent.parent / each.name for each in libraries]
            visible += [each for each, library in zip(beside, libraries, strict=True) if each.resolve() == library]
    return Python(str(environment / "bin"), visible, links)
