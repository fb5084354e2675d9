"""The text of a reply while it arrives."""

import time

from moot.core._events import Event
from moot.core._unicode import sound_text
from moot.core.requests import Reply
from moot.journal._entries import NONE
from moot.runtime._steps import Step


class ReplyText:
    """Publishes each piece as an event, and keeps the pieces in the log for readers who come later."""

    __slots__ = ("_is_held", "_is_streamed", "_pieces", "_step")

    def __init__(self, step: Step) -> None:
        self._step, self._pieces = step, step.execution.log.pieces
        self._is_held = step.execution.log.holder(step.number) != NONE
        self._is_streamed = not (self._is_held or step.hooks.scrubber)  # a secret may span two pieces

    def add(self, text: str) -> None:
        if self._is_streamed:
            self._pieces.setdefault(self._step.number, []).append(text := sound_text(text))
            self.publish(text)

    def publish(self, text: str) -> None:
        step = self._step
        if text and step.execution.control.subscribers and not self._is_held:
            step.execution.control.publish(Event("text", step.invocation.path, text, step.number, time.time()))

    def finish(self, whole: str) -> None:
        """Publish the whole text as one piece, if the reply was not streamed."""
        if self._step.number not in self._pieces:
            self.publish(whole)

    def keep_as_partial(self) -> None:
        if text := "".join(self._pieces.get(self._step.number, ())):
            self._step.set_output(self._step.execution.log.pack_reply(Reply(text)))
            self._step.invocation.keep_partial(text)

    def drop(self) -> None:
        self._pieces.pop(self._step.number, None)
