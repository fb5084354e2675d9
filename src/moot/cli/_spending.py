"""What a run has spent, in words and as a table by member."""

from collections import defaultdict
from dataclasses import dataclass, field

from moot import Usage
from moot.cli._terminal import Part, Stream, who
from moot.journal._entries import MEMBERS, End, Note
from moot.journal._log import Log

MOST_ROWS = 20


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if seconds < 60:
        return f"{seconds:.1f}s"
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def cost(usage: Usage) -> str:
    """Format the cost in each currency separately. An unknown cost is shown as "unknown", never as zero."""
    known = []
    for currency, amount in sorted(usage.costs.items()):
        places = 4 if amount >= 1e-3 else 6 if amount >= 1e-6 else 9
        known.append(f"{amount:.{places}f} {currency}")
    return " + ".join([*known, "unknown"] if usage.unpriced else known) or "0"


def tokens(usage: Usage, number: int) -> str:
    return f"~{number:,}" if usage.estimated else f"{number:,}"


def phrase(usage: Usage) -> str:
    reused = f", {usage.reused:,} reused" if usage.reused else ""
    return f"{count(usage.calls, 'call')}{reused}, {tokens(usage, usage.tokens)} tokens, cost {cost(usage)}"


@dataclass
class Row:
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0

    def cells(self, name: str) -> list[str]:
        usage = self.usage
        counts = f"{usage.calls:,}", tokens(usage, usage.input_tokens), tokens(usage, usage.output_tokens)
        return [name, *counts, cost(usage), duration(self.seconds)]


def table(stream: Stream, log: Log) -> None:
    """Print each member's own usage, summed over all resumes. The times leave out the pauses between resumes."""
    rows: dict[tuple[str, ...], Row] = defaultdict(Row)
    total, resumed = Row(), 0
    for entry in log.entries:
        if isinstance(entry, End | Note) and entry.usage:
            rows[log.path(entry.step)].usage.add(entry.usage)
            total.usage.add(entry.usage)
        if isinstance(entry, Note) and entry.kind == "begin":
            resumed = entry.time
        elif isinstance(entry, Note) and entry.kind == "finish":
            total.seconds += (entry.time - resumed) / 1000
        elif isinstance(entry, End) and (start := log.start(entry.step)).kind in MEMBERS:
            path = log.path(entry.step)
            if start.kind != "team" or path in rows:
                rows[path].seconds += (entry.time - max(start.time, resumed)) / 1000
    largest = set(sorted(rows, key=lambda path: -rows[path].usage.tokens)[:MOST_ROWS])
    lines: list[list[Part]] = [["member", "calls", "tokens in", "out", "cost", "time"]]
    others = Row()
    for path, row in rows.items():
        if path in largest:
            lines.append([*row.cells(who(path))])
        else:
            others.usage.add(row.usage)
            others.seconds += row.seconds
    if len(rows) > MOST_ROWS:
        lines.append([*others.cells(count(len(rows) - MOST_ROWS, "other"))])
    *counts, costs, seconds = total.cells("total")
    first, *more = costs.split(" + ")  # a line for each currency keeps the table narrow
    for cells in [[*counts, first, seconds], *(["", "", "", "", f"+ {each}", ""] for each in more)]:
        lines.append([(cell, "bold") for cell in cells])
    stream.table(lines, "<>>>>>")
