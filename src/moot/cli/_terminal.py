"""Standard output and standard error.

All that the command prints goes through here, so that no text can act as a terminal control sequence.
"""

import io
import json
import os
import re
import shlex
import threading
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from moot import Journal
from moot.core._data import decode, encode

if TYPE_CHECKING:
    from rich.console import RenderableType

    from moot.cli._renderer import Renderer

#: Plain text, or text and its style: bold, dim, a colour, or several of them.
Part = str | tuple[str, str]
STYLES = {"done": "green", "failed": "red", "running": "cyan"}
# Control characters, and characters that reorder a line. Both could disguise what is being approved.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def clean(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def brief(text: str, most: int = 100) -> str:
    """The opening of a text, on one line."""
    line = " ".join(text[: most * 4].split())
    return line if len(line) <= most and len(text) <= most * 4 else f"{line[: most - 1]}…"


def excerpt(text: str, lines: int = 6) -> str:
    """The first few lines of a text."""
    text = text.strip()
    kept = "\n".join(text[: lines * 100].split("\n")[:lines])
    return text if kept == text else f"{kept} … ({len(text) - len(kept):,} more characters)"


def who(path: Sequence[str]) -> str:
    """A member's path, without the team that every path begins with."""
    return brief(" > ".join(path[1:] or path))


def marked(status: str) -> tuple[str, str]:
    return status, STYLES.get(status, "yellow")


def command(name: str, journal: str | None, *arguments: str, options: Sequence[str] = ()) -> str:
    """A command that can be pasted into a shell."""
    where = [*options, *(["--journal", os.fspath(Journal(journal))] if journal else [])]
    dashed = any(argument.startswith("-") for argument in arguments)
    return shlex.join(["moot", name, *([*where, "--", *arguments] if dashed else [*arguments, *where])])


class _Pipe(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:  # the reader, such as `| head`, has gone, but the run must continue
            return len(data)


class Stream:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self.terminal = os.isatty(fd)
        #: Tools may print from their own threads while the live view is drawn, so writes need a lock.
        self._lock = threading.RLock()
        self._erase_view = ""
        #: What the team's own code has printed on the cursor's line.
        self._unfinished = ""

    @cached_property
    def file(self) -> io.TextIOWrapper:
        """The file to write to. A terminal gets its own encoding; files and pipes get UTF-8, which loses nothing."""
        if self.terminal:
            return open(os.dup(self._fd), "w", errors="backslashreplace", closefd=False)
        raw = _Pipe(os.dup(self._fd), "w", closefd=False)
        return io.TextIOWrapper(io.BufferedWriter(raw), "utf-8", "backslashreplace")

    @cached_property
    def renderer(self) -> "Renderer":
        from moot.cli._renderer import Renderer  # importing rich would slow down every command that draws nothing

        return Renderer(self.terminal, self.file.encoding)

    @property
    def interactive(self) -> bool:
        """Whether this is a terminal that can show styles and move its cursor."""
        return self.terminal and self.renderer.interactive

    def line(self, *parts: Part, end: str = "\n") -> str:
        """A line for `put`. It is never wrapped or cut, so a command in it can be copied."""
        spans = [*map(_span, parts)]
        if any(style for _, style in spans) and self.interactive:
            return self.renderer.styled(spans) + end
        return "".join(text for text, _ in spans) + end

    def quoted(self, text: str, indent: int = 2, style: str = "", label: str = "") -> str:
        """Return the text indented, so that it cannot be mistaken for the command's own words."""
        margin, text = " " * (indent + len(label)), clean(text)
        if self.terminal:
            lines = self.renderer.wrap(text, max(self.renderer.size[0] - len(margin), 20))
        else:
            lines = text.split("\n")
        return self.line(" " * indent, (label, "dim"), (f"\n{margin}".join(lines), style))

    def put(self, text: str, view: Sequence["RenderableType"] = ()) -> None:
        """Write the text, and below it the lines of the live `view`, which stay only until the next write."""
        with self._lock:
            if text:
                self._unfinished = ""
            draw, erase = self.renderer.frame(view, self._unfinished) if view else ("", "")
            text, self._erase_view = self._erase_view + text + draw, erase  # one write, so that nothing flickers
            with suppress(OSError) if self.terminal else nullcontext():  # a closed terminal must not end the run
                self.file.write(text)
                self.file.flush()

    def put_printed(self, text: str) -> None:
        """Write what the team's own code has printed, which may stop in the middle of a line."""
        with self._lock:
            unfinished = (self._unfinished + text).rpartition("\n")[2].rpartition("\r")[2]
            self.put(text)
            self._unfinished = unfinished

    def abandon(self) -> None:
        """Remove the live view before a forced exit. A signal handler may call this: it takes no lock or buffer."""
        if self.terminal:
            with suppress(OSError):
                os.write(self._fd, f"{self._erase_view}\n".encode())

    def say(self, *parts: Part, end: str = "\n") -> None:
        self.put(self.line(*parts, end=end))

    def quote(self, text: str, indent: int = 2, style: str = "", label: str = "") -> None:
        self.put(self.quoted(text, indent, style, label))

    def write(self, text: str) -> None:
        """Write data, ending with a newline. Control characters are escaped only on a terminal."""
        self.put((clean(text) if self.terminal else text).removesuffix("\n") + "\n")

    def json(self, value: Any) -> None:
        narrow = self.file.encoding.lower() != "utf-8"
        self.write(clean(json.dumps(decode(encode(value)), ensure_ascii=narrow, indent=2)))

    def table(self, rows: Sequence[Sequence[Part]], align: str) -> None:
        """Print a table whose first row is the heading.

        `align` has < or > for each column. Only the last column may be cut, and only if it is aligned left.
        """
        self.put(self.renderer.table([[*map(_span, row)] for row in rows], align))


def _span(part: Part) -> tuple[str, str]:
    return (clean(part), "") if isinstance(part, str) else (clean(part[0]), part[1])


out, err = Stream(1), Stream(2)
