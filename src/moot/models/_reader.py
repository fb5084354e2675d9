"""What the dialects' readers share. A reader gathers one reply, from a stream's events or from a whole body."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import msgspec

from moot.core._data import as_text, decode, is_object, sound_text
from moot.core._errors import ModelError
from moot.core._reasons import ReasonCode
from moot.core._tokens import estimate, estimate_input
from moot.core._usage import Usage
from moot.core.requests import Reply, Request, ToolCall
from moot.models._providers import CALL_EXTRAS, Provider

_NORMAL = frozenset(
    ("", "stop", "tool_calls", "function_call", "end_turn", "tool_use", "stop_sequence")  # OpenAI's and Anthropic's
) | {"eos", "eos_token", "end", "tool_call", "complete", "completed", "normal"}
_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "max_completion_tokens")
_WINDOW_FULL = ("model_context_window_exceeded", "model_length")
_WITHHELD = r"content.?filter|refusal|sensitive|safety|recitation|prohibited|blocklist|guardrail|spii"
#: A stream is clearly past its cap at this many times the cap, and this many tokens more.
_OVERRUN_FACTOR, _OVERRUN_TOKENS = 1.25, 64


class Rejected(Exception):
    """The service reported an error, in its own words. Inside a 200 reply, the status is 200."""

    def __init__(self, body: bytes, status: int = 200, headers: dict[str, str] | None = None) -> None:
        self.body = body
        self.status = status
        #: The response's headers, with lower-case names.
        self.headers = headers or {}


class Call(msgspec.Struct):
    id: str = ""
    name: str = ""
    arguments: list[str] = msgspec.field(default_factory=list)
    extra: Any = None

    def joined(self) -> str:
        """Return the call's arguments as one text.

        Some services repeat all the arguments so far in each piece, and some send them all again at the end.
        """
        pieces = [piece for piece in self.arguments if piece]
        if len(pieces) > 1:
            *earlier, last = pieces
            restated = last.startswith("".join(earlier)) or all(map(last.startswith, earlier))
            if restated and is_object(last) and not is_object("".join(pieces)):
                return last
        return "".join(pieces)


class Reader:
    """The base class of the dialects' readers. Any method may raise `Rejected` or `ModelError`."""

    #: True once the whole answer has arrived. Only its usage may still follow.
    finished = False
    #: True once the stream has nothing more to read.
    ended = False
    #: Input tokens written to the service's cache, which cost extra; and the part of those kept for an hour.
    written = written_for_hour = 0
    #: The stream went clearly past its cap, so the reader ended it.
    overran = False
    #: A counter that rises with each part of the reply that has content. Heartbeats of any kind do not change it.
    progress = 0
    #: The number of output characters so far, and the number at which the output is next compared with the cap.
    _size, _next_check = 0, math.inf
    _streamed = True
    _began = False
    _finish = ""
    _usage: Usage | None = None

    def __init__(self, on_text: Callable[[str], None], provider: Provider, seal: str, cap: int | None) -> None:
        self._on_text, self._provider, self._seal, self._cap = on_text, provider, seal, cap
        self._text: list[str] = []
        #: The pieces of all other text, by field.
        self._fields: defaultdict[Any, list[Any]] = defaultdict(list)
        self._calls: list[Call] = []
        #: The tool calls or content blocks that the stream is adding to, by their index in the stream.
        self._open: dict[int | None, Any] = {}
        #: The order of the reply's parts: reasoning as it came, None for a call, and [length, phase] for text.
        self._layout: list[Any] = []

    def hold_to_cap(self, request: Request) -> None:
        """End the stream if it goes clearly past the cap that was sent, or past what a budget allows the request."""
        self._request = request
        self._next_check = min(self._cap or math.inf, request.max_tokens or math.inf)

    def whole(self, body: bytes) -> None:
        if not body.startswith(b"{"):
            raise Rejected(body)
        self._streamed = False
        self.events([body, b"[DONE]"])

    def events(self, events: list[bytes]) -> None:
        for data in events:
            if self.ended or data.startswith(b"[DONE]"):
                return
            try:
                event = decode(data)
                if event.get("error") or event.get("type") == "error":
                    raise Rejected(data)
                self._event(event)
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
                raise ModelError(f"sent a reply that cannot be read ({error!r})", "retry") from None
            if self._size > self._next_check:
                self._check_cap()

    def _count_output(self, piece: str) -> str:
        self._size += len(piece)
        if piece and not piece.isspace():
            self.progress += 1
        return piece

    def _check_cap(self) -> None:
        self._next_check = 1.05 * self._size  # so that all the checks together take linear time
        if self.finished or not self._streamed:
            return
        answer = _joined(self._text) + "".join(call.joined() for call in self._calls)
        whole = answer + self._hidden_output()
        # Some services leave reasoning out of their cap, but a budget covers it.
        for output, cap in (answer, self._cap), (whole, self._request.max_tokens):
            if cap and _fewest_tokens(output) > _OVERRUN_FACTOR * cap + _OVERRUN_TOKENS:
                self._finish = "length"
                self.overran = self.finished = self.ended = True
        if self.overran:
            told = self._usage or Usage(0, estimate_input(self._request))
            made = max(told.output_tokens, estimate(sound_text(whole)))
            self._usage = Usage(0, told.input_tokens, made, told.cached_tokens, estimated=1)

    def _hidden_output(self) -> str:
        """The output that is neither in the text nor in the calls, without signatures and repeats."""
        return "".join(as_text(piece) for pieces in self._fields.values() for piece in pieces)

    def _event(self, event: dict[str, Any]) -> None:
        raise NotImplementedError

    def _say(self, text: str) -> int:
        if typed(text, str):
            self._text.append(self._count_output(text))
            self._on_text(text)
        return len(text)

    def _extra(self) -> dict[str, Any]:
        worth_keeping = any(isinstance(item, dict) or (item and item[1]) for item in self._layout)
        return {"layout": self._layout} if worth_keeping else {}

    def received(self) -> str | None:
        """All the output so far, reasoning and tool calls included; None if the reply has not begun."""
        hidden = [*self._fields.values(), *(call.arguments for call in self._calls)]
        return "".join(as_text(piece) for pieces in (self._text, *hidden) for piece in pieces) if self._began else None

    def reply(self) -> Reply:
        if "refusal" in self._fields:
            raise ModelError(f"refused to answer: {''.join(self._fields['refusal'])}", reason_code=ReasonCode.REFUSED)
        cut_off = check_finish(self._finish)
        if not self._began and not self._finish:
            raise ModelError("answered with no completion; check base_url and dialect", "retry")
        if not self.finished:
            hint = ", with no finish reason; if its streams never have one, set stream=False" if self.ended else ""
            raise ModelError(f"broke off its reply before the end{hint}", "retry")

        extra = self._extra() if self._fields or self._layout else {}
        reserved = self._provider.reserved_tool
        calls: dict[str, ToolCall] = {}
        for call in self._calls:
            name, arguments = call.name, call.joined()
            if not (name or arguments):
                continue
            if reserved and name.rstrip("_") == reserved:
                name = name.removesuffix("_")
            if call.id in calls and calls[call.id].repeats(ToolCall(call.id, name, arguments or "{}")):
                continue
            id = call.id if call.id and call.id not in calls else f"call_{os.urandom(8).hex()}"
            calls[id] = ToolCall(id, name, arguments or "{}")
            if call.extra:
                extra.setdefault(CALL_EXTRAS, {})[id] = call.extra
        if extra and self._seal:
            extra["seal"] = self._seal
        return Reply(_joined(self._text), tuple(calls.values()), cut_off, extra or None, self._usage)


def check_finish(reason: str) -> bool:
    """Whether the reply was cut off at its cap. Raises `ModelError` for any reason not known to mean success."""
    if (known := reason.lower()) in _NORMAL or known in _CUT_OFF:
        return known in _CUT_OFF
    if re.search(_WITHHELD, known):
        raise ModelError(
            f"withheld its reply ({reason}); reword the task, or use another model", reason_code=ReasonCode.REFUSED
        )
    if known in _WINDOW_FULL:
        raise ModelError("filled its window before the end of its reply", "overflow")
    raise ModelError(f"broke off its reply (its finish reason was {reason!r})", "retry")


def _joined(pieces: list[str]) -> str:
    """Join the pieces of a reply's text.

    Some services repeat all the text so far in each piece. At least three pieces are needed to detect that.
    """
    cumulative = len(pieces) > 2 and all(later.startswith(earlier) for earlier, later in pairwise(pieces))
    return pieces[-1] if cumulative and len({*pieces}) > 2 and len({*pieces[-1]}) > 2 else "".join(pieces)


def _fewest_tokens(text: str) -> float:
    """Return a low estimate of the tokens in `text`, for common tokenizers.

    One token is taken to be a word, eight ASCII characters, or two other characters.
    """
    wide = len(text) - len(text.encode("ascii", "ignore"))
    return max(len(text.split()), (len(text) - wide) / 8 + wide / 2)


def typed(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")
    return value


def count(fields: dict[str, Any] | None, name: str) -> int:
    return max(0, int((fields or {}).get(name) or 0))
