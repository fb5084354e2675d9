"""A queue that starts each call when the engine's shared context has room for it."""

import asyncio
import threading
from contextlib import suppress
from dataclasses import dataclass, field


@dataclass(eq=False)
class Ticket:
    """One call's place in the queue."""

    tokens: int
    #: Done when the call may start. It belongs to the caller's event loop.
    turn: asyncio.Future[None] = field(default_factory=lambda: asyncio.get_running_loop().create_future())
    admitted: bool = False


class Admission:
    """Admits calls from any thread in their order of arrival, so that small calls cannot starve a large call."""

    def __init__(self, tokens: int, calls: int) -> None:
        self.tokens, self.calls = tokens, calls
        #: The calls in progress, and then those that wait.
        self._tickets: dict[Ticket, None] = {}
        # The lock is reentrant: the garbage collector may end an abandoned call, which calls `leave`, while it is held.
        self._lock = threading.RLock()

    def join(self, tokens: int) -> Ticket:
        """Queue a call. The caller awaits the ticket's `turn`, and must `leave` whether or not that turn came."""
        ticket = Ticket(min(tokens, self.tokens))
        with self._lock:
            self._tickets[ticket] = None
            self._admit()
        return ticket

    def leave(self, ticket: Ticket) -> None:
        with self._lock:
            del self._tickets[ticket]
            self._admit()

    def _admit(self) -> None:
        tokens, calls = self.tokens, self.calls
        for ticket in list(self._tickets):
            loop = ticket.turn.get_loop()
            if not ticket.admitted and loop.is_closed():  # this call will never start, and never leave
                continue
            tokens, calls = tokens - ticket.tokens, calls - 1
            if tokens < 0 or calls < 0:
                return
            if not ticket.admitted:
                with suppress(RuntimeError):  # another thread has just closed the loop
                    loop.call_soon_threadsafe(_wake, ticket.turn)
                    ticket.admitted = True


def _wake(turn: asyncio.Future[None]) -> None:
    if not turn.cancelled():
        turn.set_result(None)
