"""The arguments that several commands share, and the task that `run` is given."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from click import FloatRange, IntRange, argument, option

from moot import InputError, Message
from moot.files._reading import read_files, read_stream

F = TypeVar("F", bound=Callable[..., Any])


def utf8(argument: str) -> str:
    """Decode an argument as UTF-8. Under an ASCII locale, Python leaves its non-ASCII bytes undecoded."""
    try:
        return argument.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise ValueError(f"{argument!r} is neither in this locale's encoding nor in UTF-8") from None


def path(argument: str) -> Path:
    if not argument:  # an unset shell variable gives an empty argument
        raise ValueError("the path is empty; write . for this folder")
    return Path(argument)


team = argument("team", help="A YAML team file, or module.py:name.")
run_id = argument("id", type=utf8, help="A run's id, as `moot runs` lists it.")
recorded = argument("id", type=utf8, help="A run's id, or a file written by `moot export`.")
new_id = option("--id", type=utf8, metavar="ID", help="The id for the run. If that run exists, it is reused.")
journal = option(
    "--journal",
    metavar="PATH",
    help="The journal: a file or a postgresql:// URL. By default, MOOT_JOURNAL or .moot/runs.db.",
)
temporal = option(
    "--temporal", metavar="ADDRESS", help="The address of the cluster's Temporal server. By default, MOOT_TEMPORAL."
)
json = option("--json", is_flag=True, help="Print JSON, even for a failure.")
moved = option(
    "--team", metavar="FILE", help="The run's team. Needed if its file has moved, or the run was started from Python."
)
model = option("--model", type=utf8, metavar="SPEC", help="The default model, or a name from the team file.")
user = option("--user", type=utf8, metavar="ID", help="The end user's id. Each user has separate memories.")
stream = option(
    "--stream/--no-stream", default=None, help="Stream the answer while it is written. By default, only on a terminal."
)


def number(name: str, kind: IntRange | FloatRange, help: str, default: float | None = None) -> Callable[[F], F]:
    kind.name = "whole number" if isinstance(kind, IntRange) else "number"
    return option(name, type=kind, metavar="N", help=help, default=default, show_default=True)


def limits(command: F) -> F:
    options = [
        number("--max-tokens", IntRange(0), "Budget in tokens, over all resumes."),
        number("--max-cost", FloatRange(0), "Budget in money."),
        number("--max-calls", IntRange(0), "Budget in model calls."),
        number("--max-seconds", FloatRange(0), "Budget in seconds."),
    ]
    for add in reversed(options):
        command = add(command)
    return command


def launching(command: F) -> F:
    """Add the options that `Launch` takes as keywords."""
    return model(limits(json(journal(command))))


def read_task(text: str | None, files: Sequence[Path], encoding: str | None) -> list[Message]:
    if text == "-" or (text is None and not files):
        piped = sys.stdin and (text or not sys.stdin.isatty())
        text = read_stream(sys.stdin.buffer, "standard input", encoding).removesuffix("\n") if piped else ""
        if not text.strip():
            raise InputError(
                'there is no task: give it as text, with --file or on standard input ("" if none is needed)'
            )
    messages = read_files(files, encoding)
    return [Message(text or ""), *messages] if text or not messages else messages
