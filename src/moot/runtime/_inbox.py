"""The inbox of a live run. It receives letters, which are answers and steering messages from outside."""

import asyncio
from collections.abc import Callable
from typing import Any

import msgspec

from moot.journal._letters import Answers, Steer


class Inbox:
    def __init__(self) -> None:
        self._answers: dict[int, asyncio.Future[dict[str, Any]]] = {}
        #: Steering messages wait here until an execution takes them.
        self._steering: list[Steer] = []
        self._on_steer: Callable[[Steer], None] | None = None
        self._diverted: Callable[[Answers | Steer], None] | None = None

    def receive(self, raw: bytes) -> None:
        letter = msgspec.json.decode(raw, type=Answers | Steer)
        if isinstance(letter, Steer):
            self.steer(letter)
        elif self._diverted:
            self._diverted(letter)
        else:
            for step, answer in letter.by_step.items():
                if not (future := self.answer_to(step)).done():  # the first answer counts
                    future.set_result(answer)

    def answer_to(self, step: int) -> "asyncio.Future[dict[str, Any]]":
        """The future answer to a question. The answer may arrive before a resumed run has asked the question again."""
        if step not in self._answers or self._answers[step].cancelled():
            self._answers[step] = asyncio.get_running_loop().create_future()
        return self._answers[step]

    def steer(self, letter: Steer) -> None:
        (self._on_steer or self._steering.append)(letter)

    def divert(self, take: Callable[[Answers | Steer], None] | None) -> None:
        """Give every letter to `take`, until this is called with None."""
        self._diverted = take
        self.listen(take)

    def listen(self, on_steer: Callable[[Steer], None] | None) -> None:
        self._on_steer, waiting, self._steering = on_steer, self._steering, []
        for letter in waiting:
            self.steer(letter)
