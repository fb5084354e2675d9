"""Draws a team as a Mermaid flowchart. Each team is a subgraph, and its pattern draws what is inside."""

import re
from collections.abc import Iterable
from itertools import count

from moot import Member
from moot.cli._terminal import brief, clean
from moot.teams._conditions import Condition

#: Mermaid's box shapes: one for each kind of member, and two for the choices and marks between members.
SHAPES = {"agent": "[%s]", "function": "[[%s]]", "human": "[/%s\\]", "choice": "{{%s}}", "mark": "([%s])"}
# Mermaid interprets Markdown, HTML, icons and even a `direction` statement inside quotes. This matches every character
# that it might interpret, so that the character can be escaped.
_ACTIVE = re.compile(r"(?<=direction) |(?<![^\W_])[_.-]|(?<=www)\.|(?<=\d)[.)](?!\d)|[^\w ,.?'()…\u3001-\U0001ffff-]")


def _quoted(*lines: str) -> str:
    texts = (clean(" ".join(line.split())) for line in lines)
    return '"{}"'.format("<br>".join(_ACTIVE.sub(lambda c: f"#{ord(c[0])};", text) for text in texts if text) or " ")


class MermaidChart:
    """A `Chart` that writes Mermaid. Node ids are numbered, and never made from a member's name."""

    def __init__(self) -> None:
        self.lines, self._ids, self._depth = ["flowchart TB"], count(1), 1

    def _add(self, line: str) -> None:
        self.lines.append("  " * self._depth + line)

    def box(self, shape: str, *lines: str) -> str:
        id = f"n{next(self._ids)}"
        self._add(id + SHAPES.get(shape, "[%s]") % _quoted(*lines))
        return id

    def link(self, source: str, target: str, label: str = "", *, dotted: bool = False) -> str:
        arrow = "-.->" if dotted else "-->"
        self._add(f"{source} {arrow}|{_quoted(label)}| {target}" if label else f"{source} {arrow} {target}")
        return target

    def end(self, source: str, label: str = "", ending: str = "done") -> None:
        self.link(source, self.box("mark", ending), label, dotted=ending == "stopped")

    def fan(self, source: str, members: Iterable[Member], target: str) -> str:
        for member in members:
            self.link(self.link(source, self.member(member)), target)
        return target

    def until(self, source: str, condition: Condition | None, limit: str, again: str, done: str) -> None:
        """Add the arrows that leave a loop, and the arrow that repeats it."""
        check = self.link(source, self.box("choice", f"{condition or limit}?"))
        for judge in condition.judges() if condition else ():
            self.link(check, self.member(judge), "asks", dotted=True)
        self.link(check, again, "no")
        self.link(check, done, "yes")
        if condition:
            self.end(check, limit, "stopped")

    def member(self, member: Member, place: str = "", *notes: str) -> str:
        """Draw a member and return its id. `place` is the name of the node or state that the member fills."""
        name = member.name if place in ("", member.name) else f"{place} ({member.name})"
        approval = getattr(member, "approval", False)
        limits = [(key, getattr(member.budget, key, None)) for key in ("tokens", "cost", "calls", "seconds")]
        notes += (
            "may need approval" if callable(approval) else "needs approval" if approval else "",
            {"turn": "a person passes each turn", "finish": "a person passes the result"}.get(member.gate, ""),
            *(f"at most {most} {key}" for key, most in limits if most is not None),
        )
        if member.kind != "team" or not member.members:
            role = member.description or getattr(member, "fixed_instructions", "") or getattr(member, "prompt", "")
            id = self.box(member.kind, name, brief(str(role).partition("\n\n")[0], 60), *notes)
            for tool in member.members:
                self.link(id, self.member(tool), "may call", dotted=True)
            return id
        id, pattern = f"n{next(self._ids)}", type(member).__name__
        title = ", ".join(filter(None, [name, "" if member.name == pattern else pattern, *notes]))
        self._add(f"subgraph {id}[{_quoted(title)}]")
        self._depth += 1
        self._add("direction TB")
        member.draw(self)
        self._depth -= 1
        self._add("end")
        return id
