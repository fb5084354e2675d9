"""The public `Journal`, and a run exported to a file."""

import builtins
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import cast
from zlib import crc32

import msgspec

from moot.core._errors import InputError, JournalError
from moot.core._events import Event
from moot.core._journal_files import refuse_journal
from moot.journal import _format_1 as format_1
from moot.journal._archive import Archive, Row, Rows, RowsInMemory
from moot.journal._checkpoints import archive_of, final_conversation, starting_checkpoint
from moot.journal._entries import FORMAT, Archived, End, Entry, Link, Note, RunInfo, Start, Value, check_format
from moot.journal._events import absorb
from moot.journal._letters import Steer, send_steering
from moot.journal._locations import open_store
from moot.journal._log import Log
from moot.journal._record import Record
from moot.journal._store import Location, Owned, Store, off_loop

#: How many of a session's latest turns `steer` reads, to find the active turn ahead of the queued turns.
MOST_QUEUED = 100


class Journal:
    """The database of recorded runs. Use it to list, read, follow, cancel, export and delete runs.

    `location` is the path of a SQLite file, or a `postgresql://` URL. The default is `MOOT_JOURNAL`, or else
    `.moot/runs.db`.
    """

    def __init__(self, location: Location | None = None) -> None:
        self._store = open_store(location)

    def __fspath__(self) -> str:
        return self._store.location

    def __repr__(self) -> str:
        return f"Journal({self._store.location!r})"

    def list(
        self,
        *,
        status: str | None = None,
        before: float | None = None,
        limit: int | None = None,
        offset: int = 0,
        search: str = "",
    ) -> builtins.list[RunInfo]:
        """Return a summary of each run, newest first.

        `status` keeps the runs with that status. `before`, in seconds since the epoch, keeps the runs that were last
        active before that time. `search` keeps the runs that have all its words in their id, name, task or answer.
        `limit` and `offset` select one page.
        """
        return self._store.runs(status, before, limit, offset, search)

    def sessions(self, *, limit: int | None = None, offset: int = 0) -> builtins.list[RunInfo]:
        """Return the latest run of each session, newest first.

        Each run's `session` is the session's name, and its `turn` is the number of turns.
        """
        return self._store.sessions(limit, offset)

    def turns(self, session: str, *, limit: int | None = None) -> builtins.list[RunInfo]:
        """Return the runs of a session, oldest first. With `limit`, return only that many of the newest."""
        return self._store.turns(session, None, limit)[::-1]

    def delete_session(self, session: str) -> None:
        """Delete a session with all its turns. Raises `JournalError` if a turn is still running."""
        if not (turns := self.turns(session)):
            raise InputError(f"there is no session {session!r} in {self._store.location}")
        running = [info.id for info in turns if info.status == "running"]
        for start in range(0, len(turns), 500):
            if running := running or self._store.delete([info.id for info in turns[start : start + 500]]):
                raise Owned(running[0])

    async def steer(self, text: str, *, id: str | None = None, session: str | None = None) -> None:
        """Send a steering message to a live run in any process. Give the run's `id`, or its `session`.

        Returns once the message is recorded. Raises `InputError` if the run is not live.
        """
        if (id is None) == (session is None):
            raise InputError("say which run to steer: give either id= or session=")
        if session is not None:
            turns = await off_loop(self._store, self._store.turns, session, None, MOST_QUEUED)
            if not (running := [info.id for info in turns if info.status == "running"]):
                raise InputError(f"no turn of session {session!r} is running; send the message as its next turn")
            id = running[-1]
        await send_steering(self._store, cast(str, id), Steer(text))

    def read(self, id: str) -> Record:
        """Return the full `Record` of the run `id`. Raises `InputError` if there is no such run."""
        return Record(load(self._store, id))

    async def follow(self, id: str, *, until: Callable[[], bool] = lambda: False) -> AsyncIterator[Event]:
        """Yield a run's events from its start, until the run ends or `until()` is true.

        The run may be in any process.
        """
        log = Log(await off_loop(self._store, self._store.info, id))
        while True:
            news = await self._store.news(log, drafts=True)
            for event in absorb(log, news):
                yield event
            if news.info.status != "running" or until():
                return

    def cancel(self, id: str) -> bool:
        """Ask the process that is running the run `id` to cancel it. Returns False if no process is running it."""
        return self._store.request_cancel(id)

    def delete(self, id: str) -> None:
        """Delete the run `id`. Raises `JournalError` if the run is still running."""
        if self._store.delete([self._store.info(id).id]):
            raise Owned(id)

    def export(self, id: str, path: Location) -> None:
        """Write the run `id` to a JSON Lines file, which `member.replay(path)` can replay."""
        refuse_journal(path, path)
        log = load(self._store, id)
        header = _Header(FORMAT, log.info, _checksum(log.entries), _rows_used_by(log))
        lines = [_Plain(msgspec.Raw(entry.raw)) if isinstance(entry, Value) else entry for entry in log.entries]
        try:
            Path(path).write_bytes(msgspec.json.Encoder().encode_lines([header, *lines]))
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from error


class _Plain(msgspec.Struct, tag="v", array_like=True):
    """A value as readable JSON."""

    raw: msgspec.Raw


class _Header(msgspec.Struct):
    moot: int
    run: RunInfo
    checksum: int
    #: The archive rows that the run uses from the earlier turns of its conversation.
    archive: builtins.list[Row] = []


def _checksum(entries: builtins.list[Entry]) -> int:
    return crc32(msgspec.json.encode(entries))


class _Noting(RowsInMemory):
    """Reads from other rows, and keeps what it has read."""

    def __init__(self, source: Rows) -> None:
        super().__init__()
        self._source = source

    def get(self, keys: Sequence[int], depth: int) -> builtins.list[Row]:
        self.put(rows := self._source.get(keys, depth))
        return rows


def _rows_used_by(log: Log) -> builtins.list[Row]:
    if not log.archive:
        return []
    twin = log.copy()
    twin.use_archive(Archive(0, rows := _Noting(log.archive.rows)))
    pending = [each for each in (starting_checkpoint(twin).conversation, final_conversation(twin)) if each]
    for conversation in pending:
        conversation.messages()
        pending += conversation.members.values()
    rows.get([entry.key for entry in log.entries if isinstance(entry, Archived)], 0)
    return [*rows.by_key.values()]


def load(store: Store, run_id: str) -> Log:
    log = Log(store.info(run_id), store.entries(run_id))
    log.use_archive(archive_of(store, log.info.archive))
    return log


def load_export(path: Location) -> Log:
    refuse_journal(path, path)
    try:
        first, _, rest = Path(path).read_bytes().partition(b"\n")
        check_format(path, msgspec.json.decode(first)["moot"])
        header = msgspec.json.decode(first, type=_Header)
        lines = msgspec.json.Decoder(_Plain | Link | Archived | Start | End | Note).decode_lines(rest)
        entries: list[Entry] = [Value(bytes(line.raw)) if isinstance(line, _Plain) else line for line in lines]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (msgspec.DecodeError, KeyError, TypeError) as error:
        raise JournalError(f"{path} is damaged or is not an exported run ({error})") from error
    if _checksum(entries) != header.checksum:
        raise JournalError(f"{path} has been cut short or changed since it was exported; export the run again")
    if header.moot == 1 and header.run.status != "done":
        header.run.reason_code = format_1.reason_code(header.run.reason)
    log = Log(header.run, entries)
    log.use_archive(Archive(0, RowsInMemory(header.archive)) if header.run.archive else None)
    return log
