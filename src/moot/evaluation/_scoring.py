"""Whether an answer is right: by exact match, by a function, or by a judge."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from moot.agents._agent import Agent
from moot.core._data import as_text, decode, encode
from moot.core._errors import MootError
from moot.core._messages import Message
from moot.core._wording import Phrase, Wording, language_of
from moot.evaluation._cases import Case
from moot.teams._vote import normal


@dataclass(kw_only=True)
class Grade:
    # In this order, so that a model gives its reasons before it decides.
    reason: str = ""
    passed: bool


def matches(output: Any, case: Case) -> bool:
    """Whether the output equals `expected`, as `Vote` compares answers. JSON text, such as 42, counts as its value."""
    return _plain(output) == _plain(case["expected"])


def _plain(value: Any) -> bytes:
    value = decode(encode(value))
    for text in (value, normal(value)) if isinstance(value, str) else ():
        with suppress(ValueError, RecursionError):
            return _plain(decode(text))
    return encode(normal(value))


def as_judge(agent: Agent) -> Agent:
    return agent.briefed(Phrase("evaluation.judge"), output=Grade if agent.output in (str, None) else agent.output)


def to_judge(answer: str, case: Case) -> list[Message]:
    """Build the judge's task. It does not say which team gave the answer."""
    parts = {"task": as_text(case["input"]), "expected": as_text(case.get("expected")), "answer": answer}
    wording = Wording(language_of(parts["task"]) or "en")
    shown = ((name, text) for name, text in parts.items() if text or name == "answer")
    return [Message(text or wording("agent.blank"), wording(f"evaluation.{name}")) for name, text in shown]


def grade(verdict: Any) -> tuple[bool, str]:
    """Return (passed, reason) from a scorer's verdict. Only a boolean is accepted, since 0.2 and "no" are truthy."""
    verdict = decode(encode(verdict.item() if hasattr(verdict, "item") else verdict))  # NumPy has its own booleans
    fields = verdict if isinstance(verdict, dict) else {"passed": verdict}
    if not isinstance(fields.get("passed"), bool):
        raise MootError(
            f"the scorer gave {as_text(verdict)[:100]!r}, and must give True, False or a value with `passed`"
        )
    return fields["passed"], as_text(fields.get("reason"))
