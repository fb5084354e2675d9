"""What a journal's storage must do."""

import asyncio
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from moot.core._errors import InputError, JournalError
from moot.core._reasons import ReasonCode
from moot.core.requests import Quotas
from moot.journal._archive import Rows
from moot.journal._entries import Entry, RunInfo
from moot.journal._log import Log

#: How often a reader that follows a run polls for news; and how often a run's owner checks for unsaved entries and for
#: requests to cancel.
POLL_SECONDS, TICK_SECONDS = 0.05, 0.1
T = TypeVar("T")
#: Where a journal or an exported run is: a file's path, or a URL.
Location = str | os.PathLike[str]
#: The callback by which a store reaches the process that owns a run. A `ReasonCode` stops the run, as cancelled or as
#: interrupted. Bytes are a message from `Store.send`. Any thread may call it.
Notify = Callable[[ReasonCode | bytes], object]
#: One entry of a memory: its sender, its text and its time.
Remembered = tuple[str, str, float]


class Owned(JournalError):
    """The error that a store raises if a run is still running, in this process or another."""

    def __init__(self, run_id: str) -> None:
        super().__init__(f"run {run_id} is still running; wait for it to end, or cancel it")


class Missing(InputError):
    """The error that a store raises if the journal has no run with this id."""

    def __init__(self, run_id: str, journal: str) -> None:
        super().__init__(f"there is no run {run_id!r} in {journal}")
        self.asked = run_id


class Lost(JournalError):
    """This process owned the run, but no longer does."""

    def __init__(self, run_id: str) -> None:
        super().__init__(f"another process has taken over run {run_id}, so this process must stop recording it")


class News(NamedTuple):
    """What `Store.news` returns: a run's current `info`, and the `entries` that the reader does not have yet."""

    info: RunInfo
    entries: list[Entry]
    #: How many entries the run had when `drafts` was saved.
    length: int
    #: The text so far of each reply that is still streaming, by step.
    drafts: dict[int, str]


class Memories(Protocol):
    """The part of a `Store` that holds long-term memories. A `space` is the key of one memory of one owner."""

    def add(self, space: str, said: Sequence[tuple[str, str]], now: float) -> None:
        """Store pairs of a sender and a text, at the time `now`. A repeated pair is kept once, with its latest time."""

    def search(self, space: str, query: str, limit: int) -> list[Remembered]:
        """Return up to `limit` entries that match `query`, the best first. Each is a sender, a text and a time."""

    def latest(self, space: str, limit: int) -> list[Remembered]:
        """Return the newest `limit` entries. Each is a sender, a text and a time."""

    def forget(self, space: str) -> None:
        """Delete every entry in `space`."""


class Replies(Protocol):
    """The part of a `Store` that holds the response cache."""

    def get(self, key: str, since: float) -> bytes | None:
        """Return the reply for `key`, or None if there is none or it was stored before the time `since`."""

    def put(self, key: str, reply: bytes, now: float, seconds: float) -> None:
        """Store a reply for `key` at the time `now`, and keep it for `seconds`."""

    def forget(self, key: str) -> None:
        """Delete the reply for `key`."""


class Store(Protocol):
    """The protocol of a journal's storage. Implement it, and call `register_store`, to use another database.

    A run has at most one owner: the process that is running it. Only the owner appends to the run. Entries are never
    changed, and a run is deleted only as a whole.
    """

    #: The journal's path or URL, with no password in it.
    location: str
    #: Whether the sync methods wait for a server. If so, moot calls them on a thread.
    remote: bool

    @property
    def memories(self) -> Memories:
        """The agents' long-term memories."""

    @property
    def replies(self) -> Replies:
        """The response cache."""

    @property
    def quotas(self) -> Quotas | None:
        """The rate limiter that processes share, or None if the store has none."""

    def rows(self, archive: int) -> Rows:
        """Return the rows of one archive. Delete them with the last run whose `info.archive` names that archive."""

    async def create(self, log: Log, notify: Notify) -> bool:
        """Record a new run, and become its owner. Returns False if its id, or its turn in its session, is taken."""

    async def claim(self, run_id: str, notify: Notify) -> Log:
        """Become the owner of a recorded run, and return its log. Raises `Owned` if the run already has an owner."""

    async def commit(self, log: Log, *, alone: bool) -> None:
        """Save every entry so far. Unless the caller is `alone` in its run, other callers may share the commit."""

    async def sync(self) -> None:
        """Make everything that has been committed survive a power failure."""

    async def release(self, log: Log) -> None:
        """Save the remaining entries and `log.info`, and stop owning the run."""

    def info(self, run_id: str) -> RunInfo:
        """Return the summary of a run. Raises `Missing` if there is no such run."""

    def entries(self, run_id: str, since: int = 0) -> list[Entry]:
        """Return a run's entries, from the number `since` on."""

    async def news(self, log: Log, *, drafts: bool = False) -> News:
        """Wait briefly for entries that `log` does not have yet. If the run has ended, return all the rest.

        With `drafts`, also return the text of the replies that are still streaming.
        """

    def runs(
        self, status: str | None, before: float | None, limit: int | None, offset: int, search: str
    ) -> list[RunInfo]:
        """Return summaries of runs, newest first. The arguments are as for `Journal.list`."""

    def turns(self, session: str, before: int | None, limit: int | None) -> list[RunInfo]:
        """Return a session's runs, newest first. With `before`, return only the turns before that number."""

    def sessions(self, limit: int | None, offset: int) -> list[RunInfo]:
        """Return the latest run of each session, newest first."""

    def request_cancel(self, run_id: str) -> bool:
        """Ask a run's owner to cancel the run. Returns False if the run has no owner."""

    def send(self, run_id: str, letter: bytes) -> None:
        """Pass the message `letter` to the `notify` of a live run's owner. If it is lost, moot sends it again."""

    def delete(self, ids: Sequence[str]) -> list[str]:
        """Delete up to 500 runs. Returns the ids of the runs that were kept because they are running."""


async def off_loop(store: Store, function: Callable[..., T], *values: Any) -> T:
    """Call a sync method of a store. For a remote store, call it on a thread so that the event loop is not blocked."""
    return await asyncio.to_thread(function, *values) if store.remote else function(*values)


def make_folder(path: Path) -> None:
    """Create a folder that only this user can access. If it is a `.moot` folder, also make git ignore it."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.name == ".moot":
        (path / ".gitignore").write_text("*\n")
