"""The messages of a chat: typed at a terminal, with line editing and recall, or read from a pipe."""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress

from moot import InputError
from moot.cli._options import utf8
from moot.cli._terminal import clean, err

PROMPT = "you > "


def typed(earlier: Sequence[str]) -> Iterator[str]:
    """Yield typed messages until Ctrl-D. The up arrow also recalls `earlier` messages, and Ctrl-C drops the line."""
    with suppress(ImportError):  # Windows has no readline, since its console edits lines by itself
        import readline

        if "libedit" not in (readline.__doc__ or ""):
            readline.parse_and_bind("set enable-bracketed-paste on")  # so that pasted lines make one message
        for text in earlier:
            readline.add_history(clean(text).encode(err.file.encoding, "replace").decode(err.file.encoding))
    while True:
        try:
            err.say()
            # `input` offers line editing only with the original streams. By now both of them lead to the terminal.
            with redirect_stdout(sys.__stdout__), redirect_stderr(sys.__stderr__):
                text = utf8(input(PROMPT))
        except EOFError:
            err.say()
            return
        except KeyboardInterrupt:
            err.say("\n", ("Ctrl-D ends the chat", "dim"))
        except ValueError:
            err.say("that line is not in the terminal's encoding; check LANG, and type it again")
        else:
            if text.strip():
                yield text.strip()


def piped(encoding: str | None) -> Iterator[str]:
    """Yield each line of standard input that is not blank, as soon as it arrives."""
    try:
        lines = io.TextIOWrapper(sys.stdin.buffer, encoding or "utf-8-sig") if sys.stdin else io.StringIO()
        yield from filter(None, map(str.strip, lines))
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}") from None
    except UnicodeError:
        raise InputError(
            f"standard input is not {encoding or 'UTF-8'} text; name its encoding with --encoding"
        ) from None
