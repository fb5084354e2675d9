"""Shows a run's progress on standard error: a live view on a terminal, and plain lines elsewhere."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from moot import Event, Run
from moot.cli._spending import count, duration
from moot.cli._stdio import prints
from moot.cli._terminal import brief, clean, err, excerpt, out, who
from moot.core._data import as_text
from moot.core._reasons import ReasonCode

if TYPE_CHECKING:
    from rich.console import RenderableType

FRAME_SECONDS = 0.1
#: The most that one frame draws. With these limits, thousands of members are as cheap to watch as ten.
MOST_CALLS, MOST_ENTRIES, MOST_BARS = 5, 12, 3
#: For each kind of event: the field that names whom it is about, and the word to print before that name.
ABOUT = {"hired": ("name", ""), "skipped": ("name", ""), "mail": ("to", "to "), "fallback": ("to", "to ")}
#: After an event of these kinds, the streamed answer does not continue at once, so progress is shown again.
DETOURS = ("tool", "retry", "rejected", "fallback")


class ProgressLine(NamedTuple):
    """One line of progress. `text` is the model's reply, which only a terminal shows."""

    path: tuple[str, ...]
    what: str
    is_warning: bool = False
    text: str = ""


class Progress:
    def __init__(self, *, terse: bool = False) -> None:
        """`terse` leaves out the run's id and the models' replies, as a chat does."""
        self._terse = terse
        #: This lock is held while a question or a piece of the answer uses the terminal.
        self._terminal = asyncio.Lock()
        #: The first and the latest piece of the answer that is being streamed.
        self._opening = self._piece = ""
        #: Model and tool calls in flight, by step: the event that began each call, and the end of its text so far.
        self._open: dict[int, Event] = {}
        self._tails: dict[int, str] = {}
        self._bars: dict[tuple[str, ...], tuple[float, float]] = {}
        self._entries: list[ProgressLine] = []
        self._calls = self._tokens = self._unlisted = 0
        self._began = time.monotonic()

    async def watch(self, run: Run) -> None:
        announced = self._terse
        with self.drawing():
            async for event in run:
                if not announced:  # print the id first, so that the user has it even after `kill -9`
                    self._draw(err.line((f"run {run.id}", "dim")))
                    announced = True
                if not event.replayed and (entry := self._note(event)):
                    self._entries.append(entry)
                if event.kind in DETOURS and self._piece:
                    self.end_answer()

    @contextmanager
    def drawing(self) -> Iterator[None]:
        drawing = asyncio.create_task(self._animate())
        try:
            yield
        finally:
            drawing.cancel()
            if prints.held is None:
                self._clear()

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        """Give the terminal to a question or a notice. What happens meanwhile is shown afterwards."""
        async with self._terminal:
            await asyncio.sleep(FRAME_SECONDS)  # lets the events that led to it arrive
            self.end_answer()
            prints.hold()
            try:
                yield
            finally:
                prints.release()

    @asynccontextmanager
    async def answering(self, piece: str) -> AsyncIterator[None]:
        """Give the terminal to a piece of the answer. Progress then waits, so that it does not split the answer."""
        async with self._terminal:
            if not self._piece:
                await asyncio.sleep(0)  # lets the events that led to it arrive
                self._clear()
                self._opening = piece
                if err.terminal:
                    prints.hold()
                    err.put("\n" * (out.terminal and not self._terse))
            self._piece = piece
            yield

    def end_answer(self) -> None:
        """End the answer's line, if one is being written, and show the output that was held back."""
        if self._piece:
            if not self._piece.endswith("\n") and (out.terminal or err.terminal):
                (out if out.terminal else err).put("\n")
            self._piece = ""
            if err.terminal:
                prints.release()
        self._clear()

    def _clear(self) -> None:
        prints.end_line()
        err.put(self._new_lines(last=True))

    def _draw(self, news: str, view: Sequence["RenderableType"] = ()) -> None:
        if news:
            prints.end_line()
        err.put(news, view)

    def _note(self, event: Event) -> ProgressLine | None:
        kind, step, path, data = event.kind, event.step, event.path, event.data
        if kind == "text":
            self._open.setdefault(step, event)  # a resumed call has no new `call` event
            if not self._terse:
                self._tails[step] = (self._tails.get(step, "") + event.text)[-1500:]
        elif kind in ("call", "tool"):
            self._open[step] = event
        elif kind in ("reply", "result") and "status" in data:
            return self._ended(event)
        elif kind in ("retry", "rejected", "fallback", "deadlock"):
            self._tails.pop(step, None)
            return ProgressLine(path, _describe_event(event), is_warning=True)
        elif kind == "progress":
            done, total = data.get("done"), data.get("total")
            if isinstance(done, int | float) and isinstance(total, int | float) and total > 0:
                before = self._bars.pop(path, (0, total))[0]
                if done < total:
                    self._bars[path] = done, total
                if done >= total or (not err.interactive and done * 10 // total != before * 10 // total):
                    return ProgressLine(path, f"{done:,}/{total:,}")
        elif kind not in ("start", "end", "question", "answer") and event.text:
            return ProgressLine(path, _describe_event(event))
        return None

    def _ended(self, event: Event) -> ProgressLine | None:
        data, began = event.data, self._open.pop(event.step, None)
        self._tails.pop(event.step, None)
        usage = data.get("usage", {})
        tokens = usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
        self._calls += usage.get("calls", 0)
        self._tokens += tokens
        if data["status"] in ("cancelled", "suspended") or data["reason_code"] == ReasonCode.NEARLY_FULL:
            return None
        if data["status"] != "done":
            return ProgressLine(
                event.path,
                f"{_describe_tool_call(event) or 'call'} {data['status']}: {brief(data['reason'], 200)}",
                True,
            )
        if event.kind == "result":
            return ProgressLine(event.path, f"{_describe_tool_call(event)} -> {brief(event.text, 60)}")
        if self._terse:
            return None
        is_answer = self._piece and event.text.lstrip().startswith(self._opening.lstrip())
        took = f", {duration(event.time - began.time)}" if began else ""
        return ProgressLine(
            event.path,
            "reused" if usage.get("reused") else count(tokens, "token") + took,
            text="" if is_answer else event.text,
        )

    async def _animate(self) -> None:
        while True:
            await asyncio.sleep(FRAME_SECONDS)
            if prints.held is None:
                self._draw(self._new_lines(), self._view() if err.interactive else [])

    def _new_lines(self, *, last: bool = False) -> str:
        """Return the lines for what has happened since the previous frame."""
        entries, self._entries = self._entries, []
        if not err.interactive:
            return "".join(err.line(f"{who(entry.path)}: {entry.what}") for entry in entries)
        lines = []
        shown = entries if len(entries) <= MOST_ENTRIES else [entry for entry in entries if entry.is_warning][:3]
        self._unlisted += len(entries) - len(shown)
        if self._unlisted and (shown or last):
            lines.append(err.line((f"… {count(self._unlisted, 'step')} not listed", "dim")))
            self._unlisted = 0
        for path, what, is_warning, text in shown:
            name_style, style = ("bold yellow", "yellow") if is_warning else ("bold cyan", "dim")
            lines.append(err.line((who(path), name_style), "  ", (what, style)))
            if text.strip():
                lines.append(err.quoted(excerpt(text)))
        return "".join(lines)

    def _view(self) -> list["RenderableType"]:
        """The lines of the live view: calls in flight, progress bars, and the totals so far."""
        renderer, seconds = err.renderer, time.monotonic() - self._began
        width, height = renderer.size
        lines: list[RenderableType] = []
        calls = list(islice(self._open.items(), MOST_CALLS))
        for step, began in calls:
            room = max(1, min(8, (height - 6) // len(calls) - 1, 12 // len(calls)))
            lines.append(
                renderer.line(
                    (clean(who(began.path)), "bold cyan"), (f"  {clean(_describe_tool_call(began)) or '…'}", "dim")
                )
            )
            if tail := self._tails.get(step, "").strip():
                wrapped = renderer.wrap(clean(tail), max(width - 3, 2))
                lines += [renderer.line((f"  {line}", "")) for line in wrapped[-room:]]
        if len(self._open) > len(calls):
            lines.append(renderer.line((f"and {len(self._open) - len(calls):,} more at work", "dim")))
        for path, (done, total) in islice(self._bars.items(), MOST_BARS):
            lines.append(renderer.bar(done, total, (f" {done:,}/{total:,}  ", ""), (clean(who(path)), "bold")))
        spent = f"{count(self._calls, 'call')}, {count(self._tokens, 'token')}, {duration(seconds)}"
        lines.append(renderer.spinner(seconds, (f" {spent}", "dim")))
        return lines


def _describe_event(event: Event) -> str:
    key, word = ABOUT.get(event.kind, ("", ""))
    about = f" {word}{brief(str(event.data[key]))}" if key in event.data else ""
    return f"{brief(event.kind)}{about}: {brief(event.text, 200)}"


def _describe_tool_call(event: Event) -> str:
    """Return a short description of a tool call, or "" for a model call."""
    if "arguments" not in event.data:
        return ""
    arguments = ", ".join(f"{name}={brief(as_text(value), 30)}" for name, value in event.data["arguments"].items())
    return f"{brief(event.data['name'])}({brief(arguments, 60)})"
