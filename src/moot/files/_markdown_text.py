"""Writing Markdown in which text from users and models stays text."""

import re
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_markdown(text: str) -> str:
    """Escape a text so that Markdown shows it on one line, with no markup, link, HTML or terminal code."""
    text = " ".join(_CONTROL.sub("", " ".join(text.split())).split())
    text = re.sub(r"[\\`*_\[\]<>|&~#$]|^[-+](?![\d.])|:(?=//)|(?<=www)\.", r"\\\g<0>", text)
    return re.sub(r"^(\d+)([.)](?: |$))", r"\1\\\2", text)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table of `rows` under `header`. Each cell is escaped, and `None` is shown as a dash."""
    lines = [["–" if cell is None else escape_markdown(str(cell)) for cell in row] for row in (header, *rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in (lines[0], ["---"] * len(header), *lines[1:]))
