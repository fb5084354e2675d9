"""Where in the user's code an exception was raised, as text for the journal."""

import os
from pathlib import Path
from traceback import StackSummary, TracebackException

from moot.core._scrubbing import Scrubber
from moot.core._secrets import without_keys
from moot.core._unicode import sound_text

MOST_FRAMES, MOST_CHARACTERS = 50, 20_000
#: The paths of moot and of the standard modules that only lead to the user's code. Their frames are left out.
_PLUMBING = (
    f"{Path(__file__).parents[1]}{os.sep}",
    *(str(Path(os.__file__).with_name(name)) for name in ("asyncio", "concurrent", "contextlib.py", "threading.py")),
)


def traceback_of(error: BaseException, scrubber: Scrubber) -> str:
    """Format an error's traceback, with keys masked and text redacted. Empty if it has no frame of the user's code."""
    whole = TracebackException.from_exception(error, limit=-MOST_FRAMES, lookup_lines=False, compact=True)
    parts = [whole]
    for part in parts:
        part.stack = StackSummary.from_list([frame for frame in part.stack if not frame.filename.startswith(_PLUMBING)])
        parts += filter(None, (part.__cause__, part.__context__, *(part.exceptions or ())))
    if not any(part.stack for part in parts):
        return ""
    while not whole.stack and whole.__cause__:  # moot's own error around the user's
        whole = whole.__cause__
    text = scrubber.text(without_keys(sound_text("".join(whole.format())))).rstrip()
    half = MOST_CHARACTERS // 2
    return text if len(text) <= MOST_CHARACTERS else f"{text[:half]}\n…\n{text[-half:]}"
