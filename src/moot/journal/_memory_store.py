"""The store of runs that were given `journal=False`."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from weakref import WeakValueDictionary

import msgspec

from moot.core._errors import InputError
from moot.core._reasons import ReasonCode
from moot.journal._archive import Rows, RowsInMemory
from moot.journal._entries import Entry, RunInfo
from moot.journal._log import Log
from moot.journal._store import POLL_SECONDS, Memories, Missing, News, Notify, Owned, Replies, Store

#: A run is kept while its result is held, or while it is among this many of the latest finished or unfinished runs.
MOST_FINISHED, MOST_UNFINISHED = 16, 64


class MemoryStore:
    """A store that holds the logs themselves, so a commit does nothing.

    Memories and cached replies go to the store that `lasting()` returns.
    """

    location, remote, quotas = "this process's memory", False, None

    def __init__(self, lasting: Callable[[], Store]) -> None:
        self._lasting = lasting
        self._logs: WeakValueDictionary[str, Log] = WeakValueDictionary()
        self._rows: WeakValueDictionary[int, RowsInMemory] = WeakValueDictionary()
        self._owners: dict[str, Notify] = {}
        self._finished: deque[Log] = deque(maxlen=MOST_FINISHED)
        self._unfinished: deque[Log] = deque(maxlen=MOST_UNFINISHED)

    def __contains__(self, run_id: object) -> bool:
        return run_id in self._logs

    @property
    def memories(self) -> Memories:
        return self._lasting().memories

    @property
    def replies(self) -> Replies:
        return self._lasting().replies

    def rows(self, archive: int) -> Rows:
        return self._rows.setdefault(archive, RowsInMemory())

    async def create(self, log: Log, notify: Notify) -> bool:
        if self._logs.setdefault(log.info.id, log) is not log:
            return False
        self._owners[log.info.id] = notify
        return True

    async def claim(self, run_id: str, notify: Notify) -> Log:
        log = self._log(run_id)
        if self._owners.setdefault(run_id, notify) is not notify:
            raise Owned(run_id)
        return log

    async def commit(self, log: Log, *, alone: bool) -> None:
        pass

    async def sync(self) -> None:
        pass

    async def release(self, log: Log) -> None:
        del self._owners[log.info.id]
        (self._finished if log.info.status == "done" else self._unfinished).append(log)

    def info(self, run_id: str) -> RunInfo:
        return msgspec.structs.replace(self._log(run_id).info)

    def entries(self, run_id: str, since: int = 0) -> list[Entry]:
        return self._log(run_id).entries[since:]

    async def news(self, log: Log, *, drafts: bool = False) -> News:
        await asyncio.sleep(POLL_SECONDS * bool(log.entries))
        return News(self.info(log.info.id), self.entries(log.info.id, len(log.entries)), 0, {})

    def runs(
        self, status: str | None, before: float | None, limit: int | None, offset: int, search: str
    ) -> list[RunInfo]:
        return []  # runs in memory are never listed

    def turns(self, session: str, before: int | None, limit: int | None) -> list[RunInfo]:
        raise InputError("a session is kept in a journal, so it cannot have journal=False; use after= instead")

    def sessions(self, limit: int | None, offset: int) -> list[RunInfo]:
        return []

    def request_cancel(self, run_id: str) -> bool:
        if notify := self._owners.get(run_id):
            notify(ReasonCode.CANCELLED)
        return notify is not None

    def send(self, run_id: str, letter: bytes) -> None:
        if notify := self._owners.get(run_id):
            notify(letter)

    def delete(self, ids: Sequence[str]) -> list[str]:
        for run_id in {*ids} - self._owners.keys():
            self._logs.pop(run_id, None)
        return [run_id for run_id in ids if run_id in self._owners]

    def _log(self, run_id: str) -> Log:
        if (log := self._logs.get(run_id)) is None:
            raise Missing(run_id, self.location)
        return log
