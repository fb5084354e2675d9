"""`moot init`: copies an example to start from, and writes the JSON Schema that editors use for completion."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

from click import argument, command, option

from moot import InputError
from moot.cli import _options as o
from moot.cli._terminal import err, out
from moot.core._errors import unknown

DEFAULT = "weekly_report"
#: These examples work only in a checkout of the source, so the package leaves them out.
NOT_OFFERED = ("cluster", "evaluation")
SCHEMA = "team.schema.json"
POINTER = f"# yaml-language-server: $schema={SCHEMA}"


@command()
@argument("folder", metavar="DIR", type=o.path, help="The folder to write to. It is created if it does not exist.")
@option("--example", metavar="NAME", help=f"The example to copy. By default, moot asks you or uses {DEFAULT}.")
@option("--schema", is_flag=True, help=f"Write only {SCHEMA}, for editors.")
def init(folder: Path, example: str | None, schema: bool) -> None:
    """Start a team file from an example."""
    if schema and example is not None:
        raise InputError("--schema writes no example; leave out one of --schema and --example")
    if schema:
        _write(folder, {})
        err.say(f"wrote {folder / SCHEMA}. Make this the first line of each team file beside it:")
        out.write(POINTER)
        return
    examples = _examples()
    if example is None:
        example = _ask(examples) if err.terminal and os.isatty(0) else DEFAULT
    if example not in examples:
        raise InputError(unknown("example", example, examples))
    files = _files(examples[example])
    files[Path("team.yaml")] = f"{POINTER}\n".encode() + files[Path("team.yaml")]
    if os.path.lexists(folder / "README.md"):  # most projects have one, and the team runs without ours
        del files[Path("README.md")]
    _write(folder, files)
    err.say(f"wrote {example} to {folder}: {', '.join(map(str, files))}, {SCHEMA}")
    _print_next_steps(folder, _readme(examples[example]))


def _examples() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # In an editable install, the examples are not in the package but at the root of the repository.
    root = package / "examples" if (package / "examples").is_dir() else package.parents[1] / "examples"
    found = {path.parent.name: path.parent for path in sorted(root.glob("*/team.yaml"))}
    return {name: found[name] for name in (DEFAULT, *found) if name not in NOT_OFFERED}


def _readme(example: Path) -> str:
    return (example / "README.md").read_text("utf-8")


def _files(example: Path) -> dict[Path, bytes]:
    """Read an example's files, except hidden ones and those that Python or a run has left in its folder."""
    paths = [path.relative_to(example) for path in sorted(example.rglob("*")) if path.is_file()]
    kept = [path for path in paths if not any(re.match(r"\.|__pycache__$|refunds$", part) for part in path.parts)]
    return {path: (example / path).read_bytes() for path in kept}


def _ask(examples: dict[str, Path]) -> str:
    numbered = {str(number): name for number, name in enumerate(examples, 1)}
    rows = [(n, name, " ".join(_readme(examples[name]).split("\n\n")[1].split())) for n, name in numbered.items()]
    err.table([("", "example", "what it does"), *rows], "><<")
    while True:
        err.say((f"number or name [{DEFAULT}] > ", "bold magenta"), end="")
        if not (line := sys.stdin.readline()):
            err.say()
            raise InputError("no example was chosen; name one with --example")
        if (name := numbered.get(line.strip(), line.strip() or DEFAULT)) in examples:
            return name
        err.say(unknown("example", name, examples))


def _write(folder: Path, files: dict[Path, bytes]) -> None:
    """Write the files and the schema. No existing file is replaced, except a schema that moot wrote."""
    from moot.teamfile._schema import MARK, json_schema

    schema = folder / SCHEMA
    try:
        ours = schema.is_file() and not schema.is_symlink() and MARK.encode() in schema.read_bytes()
        taken = [name for name in (*files, *([] if ours else [Path(SCHEMA)])) if os.path.lexists(folder / name)]
        if taken:
            raise InputError(
                f"{folder} already has {', '.join(map(str, taken))}, so nothing was written; "
                "move that away, or name another folder"
            )
        for inner in sorted({folder, *((folder / name).parent for name in files)}):
            inner.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            with (folder / name).open("xb") as file:
                file.write(content)
        schema.write_text(json.dumps(json_schema(), separators=(",", ":")) + "\n", "utf-8")
    except FileExistsError as error:
        raise InputError(f"{error.filename} is a file, where a folder is needed; name another folder") from None
    except OSError as error:
        raise InputError(f"cannot write {error.filename or folder}: {error.strerror}") from None


def _print_next_steps(folder: Path, readme: str) -> None:
    """Print how to run the example. The command comes from its README, so that there is only one copy to maintain."""
    command, model = re.findall(r"^(moot run team\.yaml .*) --model (\S+)$", readme, re.MULTILINE)[0]
    if not os.environ.get("MOOT_MODEL"):
        command += f" --model {model}"
        err.say("--model takes a hosted model such as dashscope:qwen3.7-plus, with its key in DASHSCOPE_API_KEY,")
        err.say("or local, which needs no key but the `local` extra.")
    err.say(("next:", "bold"))
    if not folder.samefile("."):
        out.write(shlex.join(["cd", f"./{folder}" if str(folder).startswith("-") else str(folder)]))
    out.write(command)
