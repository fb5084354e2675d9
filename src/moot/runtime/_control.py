"""The part of a run that its handle holds: the id, the subscribers to its events, and the way to cancel it."""

import asyncio
from collections import deque
from contextlib import suppress
from functools import cached_property

from moot.core._errors import InputError
from moot.core._events import Event
from moot.core._reasons import ReasonCode
from moot.journal._entries import NONE, End, Note, Start
from moot.journal._events import events
from moot.journal._log import Log
from moot.journal._store import Notify
from moot.runtime._cancellation import CANCELLED, INTERRUPTED, Cancellation, CancelScope
from moot.runtime._inbox import Inbox


class Subscriber:
    """Receives each event inside one step, or every event of the run. By default it queues them for a reader."""

    def __init__(self, step: int = NONE) -> None:
        self.step = step
        self.events: deque[Event] = deque()
        self._waiter: asyncio.Future[None] | None = None

    def push(self, event: Event) -> None:
        self.events.append(event)
        self.wake()

    def next_event(self) -> "asyncio.Future[None]":
        self._waiter = asyncio.get_running_loop().create_future()
        return self._waiter

    def wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
        self._waiter = None

    def close(self) -> None:
        """Called when the execution has ended."""


class RunControl:
    """Controls one `run` or `resume`. It exists before the run is recorded, and may last over several executions."""

    def __init__(self, run_id: str) -> None:
        if not isinstance(run_id, str) or not run_id:
            raise InputError(f"a run's id must be text, not {run_id!r}")
        self.id = run_id
        self.subscribers: list[Subscriber] = []
        self.cancellation: Cancellation | None = None
        #: The record, once the run is in its journal.
        self.log: Log | None = None
        self.ended = False
        self._root: CancelScope | None = None
        self._replayed = 0

    def attach(self, log: Log, replayed: int) -> None:
        """An execution begins on this log, of which the first `replayed` entries are from earlier executions."""
        self.log, self._replayed = log, replayed
        for subscriber in self.subscribers:
            subscriber.events.clear()
            self._catch_up(log, subscriber)

    def watch(self, root: CancelScope) -> None:
        """Set the scope that is cancelled when the run is cancelled."""
        self._root = root
        if self.cancellation:
            root.cancel(self.cancellation)

    def end(self) -> None:
        """Drop the root, which frees the run's memory at once, with no wait for the garbage collector."""
        self._root, self.ended = None, True

    def subscribe(self, subscriber: Subscriber, *, from_start: bool = True) -> None:
        if self.log and from_start:
            self._catch_up(self.log, subscriber)
        self.subscribers.append(subscriber)

    def unsubscribe(self, subscriber: Subscriber) -> None:
        self.subscribers.remove(subscriber)

    def publish(self, event: Event) -> None:
        for subscriber in self.subscribers:
            if subscriber.step == NONE or (self.log and subscriber.step in self.log.lineage(event.step)):
                subscriber.push(event)

    def announce(self, log: Log, first: int) -> None:
        """Publish the events of the entries from `first` on, which no execution of this process has made."""
        for number in range(first, len(log.entries)) if self.subscribers else ():
            for event in events(log, number):
                self.publish(event)

    def cancel(self, cancellation: Cancellation) -> None:
        self.cancellation = self.cancellation or cancellation
        if self._root:
            self._root.cancel(cancellation)

    def notifier(self) -> Notify:
        """Return the function that the store calls, from any thread, to cancel the run or to deliver a letter."""
        loop = asyncio.get_running_loop()

        def notify(signal: ReasonCode | bytes) -> None:
            with suppress(RuntimeError):  # the loop has closed
                if isinstance(signal, bytes):
                    loop.call_soon_threadsafe(self.inbox.receive, signal)
                else:
                    loop.call_soon_threadsafe(self.cancel, CANCELLED if signal == ReasonCode.CANCELLED else INTERRUPTED)

        return notify

    @cached_property
    def inbox(self) -> Inbox:
        return Inbox()

    def _catch_up(self, log: Log, subscriber: Subscriber) -> None:
        def wanted(step: int) -> bool:
            return subscriber.step == NONE or subscriber.step in log.lineage(step)

        for number in range(max(subscriber.step, 0), len(log.entries)):
            entry = log.entries[number]
            if wanted(number if isinstance(entry, Start) else entry.step if isinstance(entry, End | Note) else NONE):
                for event in events(log, number):
                    event.replayed = number < self._replayed
                    subscriber.push(event)
        for call, pieces in log.pieces.items():
            if wanted(call):
                subscriber.push(Event("text", log.path(call), "".join(pieces), call, log.when(log.now())))
