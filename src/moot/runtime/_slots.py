"""A limit on how many of a team's members work at once. A member that waits for a person does not count."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from moot.core._usage import Usage


class Slots:
    """A concurrency limit: at most `most` of a team's members work at once. Use it with `Context.take_slot`.

    Under a budget, no more members start than the budget can pay for, judging by the most expensive member so far. A
    member that is waiting for a person does not count toward `most`.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        #: How many slots are held; and how many members have started and not ended, with or without a slot.
        self._working = self._under_way = 0
        self._dearest: Usage | None = None
        #: The members that have stopped waiting, and need a slot to go on. They come before any new member.
        self._returning: deque[asyncio.Future[None]] = deque()
        self._changed = asyncio.Event()

    async def take(self, affords: Callable[[Usage | None], Awaitable[float]]) -> "Slot":
        """Wait for a slot for a new member. `affords` returns how many times the budgets can pay for a usage."""
        while self._under_way:
            self._changed.clear()
            if self._under_way + 1 <= await affords(self._dearest) and self._working < self._most:
                break
            await self._changed.wait()
        self._working += 1
        self._under_way += 1
        return Slot(self)

    def note_usage(self, usage: Usage) -> None:
        """Record what one member spent. The largest usage is the estimate for each new member."""
        self._dearest = max(self._dearest or usage, usage, key=lambda each: (each.calls, each.tokens))

    def member_ended(self) -> None:
        """Record that a member has ended. `Slot.close` calls this."""
        self._under_way -= 1
        self._changed.set()

    def request(self) -> "asyncio.Future[None]":
        """Ask for a slot again for a member that has been waiting. The future is done when the slot is granted."""
        granted = asyncio.get_running_loop().create_future()
        if self._working < self._most:
            self._working += 1
            granted.set_result(None)
        else:
            self._returning.append(granted)
        return granted

    def give_back(self) -> None:
        """Free one slot. A member that has been waiting gets it before any new member."""
        while self._returning:
            if not (granted := self._returning.popleft()).cancelled():
                granted.set_result(None)
                return
        self._working -= 1
        self._changed.set()


class Slot:
    """One member's place in `Slots`. Pass it to the member's `run` as `slot=`, and `close` it when the member ends."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._requested: asyncio.Future[None] | None = None
        self._first = True

    @property
    def held(self) -> bool:
        """Whether the member holds the slot now."""
        return self._first or bool(self._requested and self._requested.done())

    async def hold(self) -> None:
        """Wait until the member holds the slot again, after `lend`."""
        while not self.held:
            requested = self._requested = self._requested or self._slots.request()
            await asyncio.wait([requested])  # several steps of one member may wait for the same request

    def lend(self, spent: Usage) -> None:
        """Free the slot while the member waits.

        The member has `spent` this much, and is expected to need as much again.
        """
        whole = Usage()
        whole.add(spent)
        whole.add(spent)
        self._slots.note_usage(whole)
        self._release()

    def close(self, spent: Usage | None) -> None:
        """Free the slot, because the member has ended. `spent` is its usage if it finished, and otherwise None."""
        if spent:
            self._slots.note_usage(spent)
        self._release()
        self._slots.member_ended()

    def _release(self) -> None:
        if self.held:
            self._slots.give_back()
        elif self._requested:
            self._requested.cancel()
        self._first, self._requested = False, None
