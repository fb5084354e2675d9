"""Styles, wrapping, tables and the live view, drawn by rich. This module is imported only when one is needed.

Every text reaches rich as a `Text` or a `Segment`, so rich never reads it as markup or as emoji codes.
"""

import io
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len, chop_cells
from rich.console import Console, Group, RenderableType
from rich.control import Control
from rich.live_render import LiveRender
from rich.progress_bar import ProgressBar
from rich.segment import ControlType, Segment, Segments
from rich.spinner import Spinner
from rich.style import Style
from rich.table import Column, Table
from rich.text import Text

#: A text with no control characters, and its style.
Span = tuple[str, str]
BAR_WIDTH = 30


class Frame(NamedTuple):
    """What to write to show the live view once, and what to write to remove it again."""

    draw: str
    erase: str


class Renderer:
    """Renders to strings and writes nothing itself, because rich would exit the process at a closed pipe."""

    def __init__(self, terminal: bool, encoding: str) -> None:
        self._terminal = terminal
        self._console = console = Console(
            file=io.TextIOWrapper(io.BytesIO(), encoding),  # tells rich which characters it may draw with
            force_terminal=terminal,
            force_jupyter=False,
            markup=False,
            emoji=False,
            highlight=False,
        )
        if not (console.width and console.height):  # with COLUMNS=0, rich would print nothing
            console.size = console.width or 80, console.height or 25
        self._spinner = Spinner("line")

    @property
    def interactive(self) -> bool:
        """Whether the terminal can show styles and move its cursor."""
        return self._terminal and not (self._console.is_dumb_terminal or self._console.legacy_windows)

    @property
    def size(self) -> tuple[int, int]:
        """The terminal's columns and lines."""
        return self._console.size

    def styled(self, spans: Iterable[Span]) -> str:
        return self._render(Segment(text, Style.parse(style) if style else None) for text, style in spans)

    def wrap(self, text: str, width: int) -> list[str]:
        """Split text into lines of at most `width` cells, broken at spaces where there are any."""
        whole = self._text([(text, "")])
        lines = [line.plain for line in whole.wrap(self._console, width, overflow="fold")]
        # rich can crop a line that has zero-width joiners, and what is being approved must be shown in full.
        if "".join("".join(lines).split()) != "".join(whole.plain.split()):
            lines = [piece for line in whole.plain.split("\n") for piece in chop_cells(line, width) or [""]]
        return [line.rstrip(" ") for line in lines]

    def table(self, rows: Sequence[Sequence[Span]], align: str) -> str:
        """Render a table whose first row is the heading. A narrow terminal cuts only the last column, if it is text."""
        heading, *body = ([self._text([cell]) for cell in row] for row in rows)
        columns = [
            Column(title, justify="right" if side == ">" else "left", no_wrap=True)
            for title, side in zip(heading, align, strict=True)
        ]
        table = Table(*columns, box=None, padding=(0, 1), pad_edge=False, header_style="dim")
        for row in body:
            table.add_row(*row)
        # Given the real width, rich would shorten ids and figures too.
        unlimited = self._console.options.update_width(sys.maxsize)
        if self._terminal and align.endswith("<"):
            columns[-1].max_width = 1
            spare = self._console.width - self._console.measure(table, options=unlimited).maximum
            columns[-1].max_width += max(spare, 0)
        lines = self._render(self._console.render(table, unlimited)).removesuffix("\n").split("\n")
        return "".join(f"{line.rstrip(' ')}\n" for line in lines)

    def line(self, *spans: Span) -> Text:
        """A line of the live view, cut at the terminal's edge."""
        line = self._text(spans)
        line.no_wrap, line.overflow = True, "crop"
        return line

    def bar(self, done: float, total: float, *label: Span) -> RenderableType:
        """A line of the live view with a progress bar."""
        width = min(BAR_WIDTH, self._console.width // 3)
        row = Table.grid(Column(width=width), Column(ratio=1, no_wrap=True, overflow="crop"), expand=True)
        row.add_row(ProgressBar(total, done, complete_style="green"), self.line(*label))
        return row

    def spinner(self, seconds: float, *label: Span) -> RenderableType:
        """A line of the live view with a spinner."""
        return self.line((str(self._spinner.render(seconds)), "green"), *label)

    def frame(self, lines: Sequence[RenderableType], unfinished: str) -> Frame:
        """The live view, below the cursor. `unfinished` is the text that is already on the cursor's line.

        rich's `Live` leaves the cursor at the end of the view, and so erases what a child process prints there.
        Here the cursor waits above the view, where anything printed stays.
        """
        console, (width, height) = self._console, self.size
        view = LiveRender(Group(*lines[-max(height - 2, 1) :]), vertical_overflow="visible")
        drawn = [*console.render(view, console.options.update_width(max(width - 1, 1)))]
        rows, column = view.last_render_height, cell_len(unfinished.expandtabs()) % width
        erase = [
            Control((ControlType.ERASE_IN_LINE, 0)).segment,
            *[Segment.line()] * rows,
            view.position_cursor().segment,
            Control.move_to_column(column, -1).segment,
        ]
        draw = [Segment.line(), *drawn, Control.move_to_column(column, -rows).segment]
        return Frame(self._render(draw), self._render(erase))

    def _text(self, spans: Iterable[Span]) -> Text:
        """Make a rich `Text`. Escape the characters that the encoding lacks, so that rich measures what is shown."""
        encoding = self._console.encoding
        text = Text.assemble(
            *((each.encode(encoding, "backslashreplace").decode(encoding), style) for each, style in spans)
        )
        text.expand_tabs()
        return text

    def _render(self, segments: Iterable[Segment]) -> str:
        if not self.interactive:
            return "".join(segment.text for segment in segments)
        with self._console.capture() as captured:
            self._console.print(Segments(segments), crop=False)
        return captured.get()
