"""Redirects the standard streams that a team's own code uses."""

import io
import os
import re
import sys
from typing import Any

from moot.cli._terminal import clean, err, out
from moot.files._reading import ESCAPES


class TerminalWriter:
    """Stands in for stdout and stderr on a terminal. It writes at once, since its caller may block the event loop."""

    def __init__(self) -> None:
        #: The printed text that is held back while a question or the answer uses the terminal.
        self.held: list[str] | None = None
        self._in_line = False

    def write(self, text: str) -> int:
        if self.held is not None:
            self.held.append(text)
        elif text:
            # A progress bar, such as a download's, redraws its line after a carriage return, and may colour it.
            err.put_printed("\r".join(map(clean, re.sub(ESCAPES, "", text).split("\r"))))
            self._in_line = not text.endswith("\n")
        return len(text)

    def hold(self) -> None:
        self.held = []

    def release(self) -> None:
        held, self.held = self.held, None
        self.write("".join(held or ()))

    def flush(self) -> None:
        err.put("")  # `put` does not fail on a terminal that has closed

    def end_line(self) -> None:
        if self._in_line:
            self.write("\n")

    def __getattr__(self, name: str) -> Any:
        return getattr(err.file, name)


prints = TerminalWriter()


def reserve_stdout() -> None:
    """Keep standard output for the answer. What a team's code or its child processes print goes to standard error."""
    out.file.flush()
    os.dup2(2, 1)
    err.file.reconfigure(line_buffering=True)
    sys.stdout = sys.stderr = prints if err.terminal else err.file


def close_stdin() -> None:
    """Make `input()` in a team's own code fail at once, instead of waiting when nobody is there to type."""
    sys.stdin = io.StringIO()
