"""What other code prints while the live view has the terminal: loggers and child processes too."""

import codecs
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import TextIO

from moot.cli.terminal import err
from moot.toolbox.files import ESCAPES


@contextmanager
def overheard(hear: Callable[[list[str], str], None]) -> Iterator[None]:
    """`hear` gets the new lines, and the one still being written. On a thread, since the printer may block the loop."""
    ours, theirs = os.pipe() if sys.platform == "win32" else os.openpty()
    reading = threading.Thread(target=_read, args=(ours, hear), name="moot-prints", daemon=True)
    reading.start()
    try:
        with os.fdopen(theirs, "w", 1, err.file.encoding, "backslashreplace") as file, _printing_to(file):
            yield
    finally:
        reading.join(0.5)  # a child process may keep it open


@contextmanager
def _printing_to(file: TextIO) -> Iterator[None]:
    if sys.platform == "win32":  # where a console's stream cannot be pointed at anything else
        with redirect_stdout(file), redirect_stderr(file):
            yield
    else:
        import termios

        termios.tcsetwinsize(file, err.size[::-1])  # it is a terminal, or progress bars would switch themselves off
        for fd in (1, 2):
            os.dup2(file.fileno(), fd)
        try:
            yield
        finally:
            sys.stderr.flush()
            for fd in (1, 2):
                os.dup2(err.file.fileno(), fd)


def _read(fd: int, hear: Callable[[list[str], str], None]) -> None:
    decoder, last = codecs.getincrementaldecoder(err.file.encoding)("replace"), ""
    with suppress(OSError):  # how a terminal says that its other end has closed
        while block := os.read(fd, 65536):
            # A progress bar, such as a download's, redraws its line after a carriage return, and may colour it.
            written = re.sub(ESCAPES, "", last + decoder.decode(block)).split("\n")
            *lines, last = (line[line.rstrip("\r").rfind("\r") + 1 :] for line in written)
            hear([line.rstrip("\r") for line in lines], last)
    hear([last] if last else [], "")
    os.close(fd)
