"""The two-way connection for a call that runs in a pool. `ctx.state` and `ctx.ask` use it to reach the run."""

import asyncio
import contextvars
from collections.abc import Callable
from typing import Any

import msgspec

from moot.cluster._delivery import Delivery, Ticket
from moot.core._data import decode, encode
from moot.core._errors import JournalError, describe
from moot.core._recorded_errors import ErrorInfo, error_info, restore_error
from moot.dispatch._temporal import Labels
from moot.journal._postgres.payloads import Fence, Payloads, Sent, WorkerLost


class Lines(dict[tuple[int, bool], "Line"]):
    """One worker's open lines, by their id and whether this is the end that makes the call."""

    def __init__(self, address: str, payloads: Payloads, delivery: Delivery) -> None:
        self.address, self.payloads, self.delivery = address, payloads, delivery


class Line:
    def __init__(self, lines: Lines, id: int, *, is_taker: bool) -> None:
        self._lines, self._key = lines, (id, is_taker)
        self.handlers: dict[str, Callable[..., Any]] = {}
        #: All requests from the other end run in this one context, as if a single task made them.
        self.context = contextvars.copy_context()
        #: The address of the worker at the other end, once it is known.
        self.peer: str | None = None
        self._fence, self._labels = (0, 0), Labels("", None, "", 0)
        self._tasks: set[asyncio.Task[Any]] = set()
        #: The messages from `tell` that the other end may not have received yet. The first has the number `_first`.
        self._told: list[Any] = []
        self._first = self._reported = self._heard = 0

    def open(self, fence: Fence, labels: Labels) -> None:
        self._fence, self._labels, self._lines[self._key] = fence, labels, self

    async def close(self) -> None:
        if self._lines.get(self._key) is self:
            del self._lines[self._key]
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    def tell(self, name: str, *values: Any) -> None:
        """Queue a message that needs no answer. It is sent with the next request, progress report or outcome."""
        self._told.append((name, values))

    def progress(self) -> bytes | None:
        before, self._reported = self._reported, self._first + len(self._told)
        return encode((self._first, self._told)) if self._reported > before else None

    async def call(self, name: str, *values: Any) -> Any:
        sent, (id, is_taker) = Sent(self.hear), self._key
        try:
            if self._key not in self._lines:
                raise WorkerLost
            return await self.request(sent, Ticket(sent.id, id, to_taker=not is_taker), None, name, *values)
        except WorkerLost:
            if is_taker:  # the run has gone on without this call
                raise asyncio.CancelledError from None
            raise
        finally:
            self._lines.payloads.drop(sent)

    async def request(self, sent: Sent, ticket: Ticket, pool: str | None, name: str, *values: Any) -> Any:
        told = self._first + len(self._told)
        request = encode((self._lines.address, self._labels, (self._first, self._told), name, values))
        self._tasks.add(delivering := asyncio.create_task(self._deliver(sent, ticket, pool, request)))
        delivering.add_done_callback(self._tasks.discard)
        try:
            heard, failure, value = decode(await sent.outcome)
        finally:
            delivering.cancel()
            self.peer = sent.taker or self.peer
        del self._told[: max(told - self._first, 0)]
        self._first = max(told, self._first)
        self._hear(*heard)
        if failure:
            raise restore_error(msgspec.convert(failure[0], ErrorInfo), failure[1]).add_blame(*failure[2])
        return value

    async def _deliver(self, sent: Sent, ticket: Ticket, pool: str | None, request: bytes) -> None:
        try:
            await self._lines.payloads.put(sent, self._fence, request)
            await self._lines.delivery.deliver(sent, ticket, self._labels, self.peer, pool)
            await asyncio.wait([sent.outcome])
        except Exception as error:
            sent.fail(WorkerLost() if isinstance(error, JournalError) else error)
        finally:
            sent.outcome.cancel()  # in case the line was closed while the request was waiting

    async def serve(self, fence: Fence, request: bytes) -> bytes:
        """Do what the other end asks, and give the outcome."""
        self.peer, labels, heard, name, values = decode(request)
        if self._fence != fence:
            self.open(fence, Labels(*labels))
        elif self._key not in self._lines:
            raise asyncio.CancelledError
        self._tasks.add(task := asyncio.create_task(self._outcome(heard, name, values), context=self.context))
        task.add_done_callback(self._tasks.discard)
        return await task

    async def _outcome(self, heard: list[Any], name: str, values: list[Any]) -> bytes:
        try:
            self._hear(*heard)
            value = await self.handlers[name](*values)
            return encode(((self._first, self._told), None, value))
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None
            failure = error_info(error), describe(error), getattr(error, "blame", ())
            return encode(((self._first, self._told), failure, None))

    def hear(self, progress: bytes) -> None:
        self._hear(*decode(progress))

    def _hear(self, first: int, told: list[Any]) -> None:
        for name, values in told[max(self._heard - first, 0) :]:
            self.handlers[name](*values)
        self._heard = max(self._heard, first + len(told))
