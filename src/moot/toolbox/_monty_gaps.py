"""Adds what models often write but Monty lacks: `io.StringIO`, `key=totals.get`, and `next` of a generator."""

import ast
import re
from collections.abc import Callable, Iterator
from typing import Any

#: The modules that are worth naming to a model. Monty has a few more.
MODULES = (
    *("collections", "csv", "dataclasses", "datetime", "decimal", "functools", "io", "itertools", "json", "math"),
    *("os", "pathlib", "random", "re", "statistics"),
)
#: The size in bytes of the longest script that is adapted, since adapting parses it outside the sandbox's limits.
MOST_ADAPTED = 50_000

#: The source of an `io` module, which runs inside Monty.
IO = r"""
class StringIO:
    def __init__(self, initial_value="", newline="\n"):
        if newline not in ("", "\n", None):
            raise NotImplementedError("StringIO with this newline")
        self._translates, self._text, self._at = newline is None, "", 0
        self.write(initial_value or "")
        self._at = 0

    def getvalue(self):
        return self._text

    def write(self, text):
        if not isinstance(text, str):
            raise TypeError("string argument expected")
        size = len(text)
        if self._translates:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if text:
            self._text = self._text[: self._at].ljust(self._at, "\0") + text + self._text[self._at + len(text) :]
            self._at += len(text)
        return size

    def writelines(self, lines):
        for line in lines:
            self.write(line)

    def read(self, size=-1):
        text = self._text[self._at :] if size is None or size < 0 else self._text[self._at : self._at + size]
        self._at += len(text)
        return text

    def readline(self):
        end = self._text.find("\n", self._at)
        return self.read(-1 if end < 0 else end + 1 - self._at)

    def readlines(self):
        return list(self)

    def seek(self, position, whence=0):
        self._at = position + (0, self._at, len(self._text))[whence]
        return self._at

    def tell(self):
        return self._at

    def truncate(self, size=None):
        size = self._at if size is None else size
        self._text = self._text[:size]
        return size

    def flush(self):
        pass

    def close(self):
        pass

    def __iter__(self):
        return self

    def __next__(self):
        line = self.readline()
        if not line:
            raise StopIteration
        return line

    def __enter__(self):
        return self

    def __exit__(self, *error):
        return False


def open(*arguments, _open=open, **options):
    return _open(*arguments, **options)
"""


def modules_in(folder: str) -> Callable[..., Any]:
    """Return a handler of Monty's system calls that serves `IO` as the file io.py in `folder`.

    Monty looks in the current folder for a module that it lacks.
    """
    from pydantic_monty import NOT_HANDLED

    def handle(*, name: str, args: tuple[Any, ...], **_: Any) -> Any:
        is_io = name == "Path.read_text" and str(args[0]) == f"{folder}/io.py"
        return IO if is_io else NOT_HANDLED

    return handle


def adapted(code: str) -> str:
    """Rewrite a script into forms that Monty accepts. Every line keeps its number."""
    raw = code.encode()
    if len(raw) > MOST_ADAPTED or not re.search(r"next\(|\.get\b(?!\()", code):
        return code
    try:  # escapes are masked, or the parser could print warnings about them on the host's terminal
        tree = ast.parse(re.sub(r"""\\[\\'"]|\\(?=[^\r\n])""", lambda found: "_" * len(found[0]), code))
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # Monty will report the error
        return code
    lines = raw.splitlines(keepends=True)
    for line, column, text in sorted(_insertions(tree), reverse=True):
        lines[line - 1] = lines[line - 1][:column] + text + lines[line - 1][column:]
    return b"".join(lines).decode()


def _insertions(tree: ast.AST) -> Iterator[tuple[int, int, bytes]]:
    for node in ast.walk(tree):
        match node:
            case ast.keyword(arg="key", value=ast.Attribute(attr="get") as inner):
                before, after = b"lambda _key_: ", b"(_key_)"
            case ast.Call(func=ast.Name(id="next"), args=[ast.GeneratorExp() as inner, *_]):
                before, after = b"(iter", b")"  # the generator's parentheses may be those of the call
            case _:
                continue
        yield inner.lineno, inner.col_offset, before
        yield inner.end_lineno or 0, inner.end_col_offset or 0, after
