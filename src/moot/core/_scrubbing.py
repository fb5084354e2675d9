"""Applying functions that remove secrets to every text in a value, a message, a request or a reply."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from moot.core._binary import is_instance
from moot.core._data import decode, encode, is_object
from moot.core._messages import Message
from moot.core._schemas import Shape
from moot.core.requests import Reply, Request, Setup, ToolCall, Turn

#: A text of at least `LONG_TEXT` characters is often a task that many members share, so up to `KEPT_TEXTS` results for
#: such texts are cached.
LONG_TEXT, KEPT_TEXTS = 2000, 16


class Scrubber:
    """Applies functions that redact text. If it has no functions, every method returns its argument at no cost."""

    def __init__(self, functions: Sequence[Callable[[str], str]] = ()) -> None:
        self.functions = functions
        self._long_texts: dict[str, str] = {}

    def __bool__(self) -> bool:
        return bool(self.functions)

    def text(self, text: str) -> str:
        if not self.functions or len(text) < LONG_TEXT:
            return self._apply(text)
        if (clean := self._long_texts.get(text)) is None:
            if len(self._long_texts) >= KEPT_TEXTS:
                self._long_texts.clear()
            clean = self._long_texts[text] = self._apply(text)
        return clean

    def _apply(self, text: str) -> str:
        for function in self.functions:
            text = function(text)
        return text

    def value(self, value: Any) -> Any:
        """Redact every text in a value. Return the same object if nothing changed.

        A typed value keeps its type if it is still valid.
        """
        if not self.functions:
            return value
        data = value if type(value) is str else decode(encode(value))
        if (clean := self._data(data)) == data:
            return value
        if isinstance(value, dict):
            return type(value)(clean) if type(value).__init__ is dict.__init__ else clean
        if is_instance(value, "pydantic", "BaseModel") or is_dataclass(value):
            with suppress(ValueError):
                return Shape(type(value), "a redacted value").coerce(clean)
        return clean

    def _data(self, data: Any) -> Any:
        if isinstance(data, str):
            return data if Message(data, id="").image else self.text(data)
        if isinstance(data, list):
            return [self._data(each) for each in data]
        if isinstance(data, dict):
            return {self.text(key): self._data(each) for key, each in data.items()}
        if type(data) in (int, float) and (clean := self.text(str(data))) != str(data):  # such as a telephone number
            return clean
        return data

    def messages(self, messages: list[Message]) -> list[Message]:
        if not self.functions:
            return messages
        return [
            replace(
                each,
                content=self.value(each.content),
                sender=self.text(each.sender),
                metadata=self.value(each.metadata),
                file=self.value(each.file),
            )
            for each in messages
        ]

    def turns(self, last: Turn) -> Turn:
        """Redact a chain of turns, reading each turn only once. Its unchanged start is shared with the original."""
        if not self.functions:
            return last
        new: list[Turn] = []
        clean: Turn | None = last
        while clean and not (clean.scrubbed and clean.scrubbed[0] is self):
            new.append(clean)
            clean = clean.before
        if clean and clean.scrubbed:
            clean = clean.scrubbed[1] or clean
        for turn in reversed(new):
            parts = [(self.text(sender), self.text(text)) for sender, text in turn.parts]
            calls, extra = self._calls(turn.calls), self.value(turn.extra)
            unchanged = parts == [*turn.parts] and calls is turn.calls and extra is turn.extra
            same = unchanged and clean is turn.before
            clean = turn if same else Turn(clean, turn.role, parts, calls, turn.call_id, extra)
            turn.scrubbed = self, None if same else clean
        return clean or last

    def request(self, request: Request) -> Request:
        if not self.functions:
            return request
        setup = request.setup
        if (clean := self.value(setup)) is not setup:
            setup = msgspec.convert(clean, Setup)
        return replace(request, setup=setup, last=self.turns(request.last))

    def reply(self, reply: Reply) -> Reply:
        if not self.functions:
            return reply
        return replace(reply, text=self.text(reply.text), calls=self._calls(reply.calls), extra=self.value(reply.extra))

    def _calls(self, calls: Sequence[ToolCall]) -> Sequence[ToolCall]:
        clean = tuple(replace(call, arguments=self._json(call.arguments)) for call in calls)
        return calls if clean == tuple(calls) else clean

    def _json(self, text: str) -> str:
        """Redact a tool call's arguments. JSON is parsed first, because it may spell a secret with escapes."""
        if not is_object(text):
            return self.text(text)
        clean = self.value(data := decode(text))
        return text if clean is data else encode(clean).decode()


NO_SCRUBBING = Scrubber()
