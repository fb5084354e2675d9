"""Letters: the messages that other code sends to a live run. They are answers to questions, or steering messages."""

import os
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

import msgspec

from moot.core._data import encode
from moot.core._errors import InputError
from moot.core._scrubbing import Scrubber
from moot.core._unicode import sound_text
from moot.journal._entries import Entry, Note
from moot.journal._log import Log
from moot.journal._store import Store, off_loop

#: A letter is sent again after this long, in case the run has passed to another process.
RESEND_SECONDS = 2
#: The kind of the note, and of the event, that records a steering message.
STEERED = "steered"


class Answers(msgspec.Struct, tag=True):
    #: The answers, by the step of their question. Each is in the form that the journal stores.
    by_step: dict[int, dict[str, Any]]


class Steer(msgspec.Struct, tag=True):
    text: str
    #: Identifies the letter, so that a letter that arrives twice is recorded once.
    id: str = msgspec.field(default_factory=lambda: os.urandom(8).hex())

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise InputError(f"a steering message must be non-empty text, not {self.text!r}")

    def as_recorded(self, scrubber: Scrubber) -> dict[str, Any]:
        """Return the data for this letter's note. The id is not redacted, because the sender finds the note by it."""
        return {"text": scrubber.text(sound_text(self.text)), "id": self.id}

    def record_once(self, log: Log, scrubber: Scrubber) -> None:
        """Add this letter's note to the log, unless it is there already. Use it when the run is not being executed."""
        if not any(note.kind == STEERED and (note.data or {})["id"] == self.id for note in log.notes()):
            log.note(STEERED, self.as_recorded(scrubber))


async def send_and_watch(store: Store, log: Log, letter: Answers | Steer) -> AsyncGenerator[Entry, None]:
    """Send a letter once, then yield the run's new entries until it is time to resend or the run has ended."""
    await off_loop(store, store.send, log.info.id, encode(letter))
    deadline = time.monotonic() + RESEND_SECONDS
    while log.info.status == "running" and time.monotonic() < deadline:
        news = await store.news(log)
        log.entries += news.entries
        log.info = news.info
        for entry in news.entries:
            yield entry


async def send_steering(store: Store, run_id: str, letter: Steer, earlier: Sequence[Entry] = ()) -> None:
    """Send a steering message, and return once the run has recorded it.

    `earlier` holds the entries that were saved before the letter was made, so they need not be read again.
    """
    log = Log(await off_loop(store, store.info, run_id))

    def records_it(entry: Entry) -> bool:
        return isinstance(entry, Note) and entry.kind == STEERED and (entry.data or {})["id"] == letter.id

    later = await off_loop(store, store.entries, run_id, len(earlier))
    if any(map(records_it, later)):
        return
    log.entries += [*earlier, *later]
    while log.info.status == "running":
        async with aclosing(send_and_watch(store, log, letter)) as entries:
            async for entry in entries:
                if records_it(entry):
                    return
    raise not_live(run_id)


def not_live(run_id: str) -> InputError:
    return InputError(f"run {run_id} is not running, so it cannot be steered; send the message as the next turn")
