"""The text of a run's final answer as it is written, read from the run's events."""

import re
from typing import Any, cast

from moot.core import _tokens as tokens
from moot.core._errors import Stopped
from moot.core._events import Event
from moot.core._patterns import lazy
from moot.core._reasons import ReasonCode
from moot.core._results import Result
from moot.journal._entries import MIDDLEWARE, NONE, is_model_call
from moot.journal._log import Log

#: Markup that may turn out to be reasoning or a tool call. Text from such markup on is held until the run is done.
_DOUBTFUL = lazy(
    r"</?(?:[|｜]|(?:\w+:)?(?:think|thought|reasoning|tool_|function|invoke))|\[/?(?:THINK|TOOL_CALLS)|◁|✿|```tool_code"
)
#: Text that may begin a tool call, if the agent has tools; and text that may be a reference, which gets replaced.
_MAYBE_CALL = lazy(r'\{\s*"(?:name|tool|function|action)|^Action:', re.MULTILINE)
_MAYBE_REFERENCE = lazy(r"\{|｛|\b[rR]\d")
#: The end of the text so far, if it could be the start of any of the patterns above.
_UNFINISHED = lazy(r"""(?:[<\[`][\w:/|｜`]{0,24}|\{[\s"\w]{0,12}|(?m:^A\w{0,5})|\b[rR])?\s*\Z""")
_TAIL = 64
#: An agent with tools may say a few words and then call one. Only text longer than this many tokens is its answer.
PREAMBLE_TOKENS = 80


class AnswerText:
    """Turns a run's events into pieces of its answer.

    The pieces always add up to the start of the answer. If they no longer can, `Stopped` is raised.
    """

    def __init__(self) -> None:
        self._given: list[str] = []
        self._begin(NONE, {})

    def _begin(self, call: int, rules: dict[str, Any], name: str = "") -> None:
        """Start to follow the reply of the model call `call`. With `NONE`, follow no reply."""
        self._call, self._rules, self._name = call, rules, name
        self._text, self._is_closed, self._is_answer = "", False, False
        #: How much of the text is safe to show, and how much has been moved to `_ready`. Only the text's end is kept.
        self._safe = self._moved = 0
        self._ready: list[str] = []
        #: The text already given out from earlier replies, and how much of it this reply has repeated.
        self._earlier, self._repeated = "".join(self._given), 0

    def feed(self, log: Log, event: Event) -> None:
        if event.replayed:
            return
        if event.kind == "text":
            if event.step != self._call:
                self._follow(log, event.step)
            if event.step == self._call and not self._is_closed:
                self._add(event.text)
        elif (event.step == self._call and event.kind in ("retry", "fallback")) or (
            event.kind in ("tool", "call", "rejected") and self._call != NONE and event.path == log.path(self._call)
        ):
            self._begin(NONE, {})

    def take(self) -> str:
        """The next piece of the answer, or nothing."""
        text = "".join(self._ready)
        self._ready.clear()
        if not text.startswith(again := self._earlier[self._repeated : self._repeated + len(text)]):
            raise _withdrawn(self._earlier)
        self._repeated += len(again)
        if piece := text[len(again) :]:
            self._given.append(piece)
        return piece

    def finish(self, result: Result[Any]) -> str:
        """The rest of the answer. Raises if the run is not done."""
        if not result.text.startswith(given := "".join(self._given)):
            raise _withdrawn(given)
        return result.text[len(given) :]

    def _follow(self, log: Log, call: int) -> None:
        start = log.start(call)
        if not is_model_call(start) or len(start.input) > 4:  # a call outside the agent's loop
            return
        agent = log.start(start.parent).parent if log.start(start.parent).kind == MIDDLEWARE else start.parent
        if (rules := log.answering(agent)) is not None:
            self._begin(call, rules, log.start(agent).name)

    def _add(self, piece: str) -> None:
        self._text += piece
        text, rules = self._text, self._rules
        patterns = [_DOUBTFUL, *[_MAYBE_CALL] * rules["tools"], *[_MAYBE_REFERENCE] * rules["references"]]
        doubts = [found.start() for pattern in patterns if (found := pattern.search(text, self._safe))]
        self._is_closed = bool(doubts)
        end = min(doubts, default=len(text))
        unfinished = cast(re.Match[str], _UNFINISHED.search(text, max(self._safe, end - _TAIL), end))
        self._safe = self._safe + len(text[self._safe : unfinished.start()].rstrip())
        if not self._is_answer:
            opening, name = text.lstrip(" \t\n*[【")[: len(self._name)], self._name
            self._is_closed = self._is_closed or opening == name  # it may be the speaker's label, which is dropped
            is_long = not rules["tools"] or tokens.estimate(text[: self._safe]) > PREAMBLE_TOKENS
            self._is_answer = is_long and not name.startswith(opening)
        if self._is_answer:
            self._ready.append(text[self._moved : self._safe])
            dropped = max(0, self._safe - _TAIL)  # the patterns look at what comes just before a match
            self._text = text[dropped:]
            self._safe = self._moved = self._safe - dropped


def _withdrawn(given: str) -> Stopped:
    cause = "the text streamed so far was withdrawn, since the model's reply broke off or was not its answer"
    return Stopped(f"{cause}; await the run for the answer", given, reason_code=ReasonCode.WITHDRAWN)
