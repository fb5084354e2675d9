"""Saves the runs that this process owns. One statement writes their new entries and checks each run's lease."""

import asyncio
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from moot.core._errors import JournalError
from moot.core._reasons import ReasonCode
from moot.journal._entries import pack_row
from moot.journal._log import Log
from moot.journal._postgres.database import Database, token
from moot.journal._store import TICK_SECONDS, Lost, Notify

BATCH_BYTES = 32 * 1024 * 1024
SAVE = """
WITH given AS (
    SELECT * FROM unnest(
        $2::text[], $3::int8[], $4::bool[], $5::bool[], $6::text[], $7::text[], $8::text[], $9::float8[],
        $10::float8[], $11::text[], $12::text[], $13::bytea[], $14::int[], $15::int[], $16::int8[], $17::bytea[],
        $18::text[], $19::text[], $20::int[], $21::int8[]
    ) AS given (
        id, lease, new, stays, queue, name, task, started, updated, status, reason, usage, first, length, crc, data,
        reason_code, session, turn, archive)
), made AS (
    INSERT INTO moot.runs (
        id, name, task, started, updated, status, reason, usage, length, owner, lease, session, turn, archive)
    SELECT id, name, task, started, updated, status, reason, usage, length, $1, lease, session, turn, archive
    FROM given WHERE new ORDER BY id
    ON CONFLICT DO NOTHING RETURNING number, lease
), held AS (
    UPDATE moot.runs SET
        length = greatest(runs.length, given.length), owner = CASE WHEN stays THEN $1::int8 END, queue = given.queue,
        updated = given.updated, status = given.status, reason = given.reason, usage = given.usage,
        reason_code = given.reason_code
    FROM given WHERE runs.id = ANY($2) AND runs.id = given.id AND runs.lease = given.lease AND runs.length >= first
    RETURNING number, runs.lease
), mine AS (
    TABLE made UNION ALL TABLE held
), saved AS (
    INSERT INTO moot.entries SELECT number, first, crc, data FROM mine JOIN given USING (lease)
    WHERE length > first ON CONFLICT DO NOTHING
)
SELECT lease, number FROM mine"""
MAINTAIN = """
WITH disowned AS (
    UPDATE moot.runs SET owner = NULL, lease = 0 WHERE id = ANY($3) AND lease = ANY($4)
), drafted AS (
    UPDATE moot.drafts SET texts = given.texts, version = version + 1
    FROM unnest($5::int8[], $6::bytea[]) AS given (run, texts) WHERE drafts.run = given.run
), taken AS (
    DELETE FROM moot.inbox WHERE run = ANY($1) AND lease = ANY($2) RETURNING id, lease, letter
), letters AS (
    SELECT lease, array_agg(letter ORDER BY id) AS letters FROM taken GROUP BY lease
)
SELECT mine.lease, runs.number IS NULL AS lost, cancel, watched > now() - interval '5 seconds', letters.letters
FROM unnest($1::int8[], $2::int8[]) AS mine (number, lease)
LEFT JOIN moot.runs ON runs.number = mine.number AND runs.lease = mine.lease
LEFT JOIN moot.drafts ON run = mine.number
LEFT JOIN letters ON letters.lease = mine.lease
WHERE runs.number IS NULL OR cancel IS NOT NULL OR letters.letters IS NOT NULL
    OR watched > now() - interval '5 seconds'"""


@dataclass(eq=False)
class Hold:
    log: Log
    notify: Notify
    #: The number of the run's row, or 0 until the run has a row.
    number: int = 0
    queue: str | None = None
    lease: int = field(default_factory=token)
    #: Whether the next save releases the run: permanently (`ending`), or back to its queue (`leaving`).
    ending: bool = False
    leaving: bool = False
    #: Why nothing more can be saved.
    fault: JournalError | None = None
    drafted: object = None


class Row(NamedTuple):
    """What is to be saved of one run: the columns of `given` in SAVE, in their order."""

    id: str
    lease: int
    new: bool
    stays: bool
    queue: str | None
    name: str
    task: str
    started: float
    updated: float
    status: str
    reason: str
    usage: bytes
    first: int
    length: int
    crc: int
    data: bytearray
    reason_code: str | None
    session: str | None
    turn: int | None
    archive: int | None


def storable(text: str) -> str:
    return text.replace("\0", "\ufffd")


class Writer:
    def __init__(self, db: Database) -> None:
        self._db = db
        #: The runs that this process owns, by lease. Only the database's thread changes this dict.
        self.holds: dict[int, Hold] = {}
        self._due: deque[tuple[Hold, asyncio.Future[None] | None]] = deque()
        self._called = False
        #: Runs that the server may still list as ours, because it was unavailable when we dropped them.
        self._disowned: list[Hold] = []

    def save(self, hold: Hold) -> asyncio.Future[None]:
        """Queue a save, from any thread. When the future is done, the hold has been saved or has a `fault`."""
        self._due.append((hold, saved := asyncio.get_running_loop().create_future()))
        if not self._called:
            self._called = True
            self._db.loop.call_soon_threadsafe(self._db.ensure_task, self._write, context=self._db.empty_context)
        return saved

    async def adopt(self, hold: Hold) -> None:
        self.holds[hold.lease] = hold
        self._db.ensure_task(self._maintain)
        await self._db.keep_alive(self.holds.__len__)

    def drop(self, hold: Hold, fault: JournalError | None = None) -> None:
        """Stop writing a run. If a `fault` is given, also interrupt the run."""
        self.holds.pop(hold.lease, None)
        hold.fault = hold.fault or fault or Lost(hold.log.info.id)
        if fault and not isinstance(fault, Lost):
            self._disowned.append(hold)
        if fault and hold.number:
            hold.notify(ReasonCode.INTERRUPTED)

    async def _write(self) -> None:
        while self._due or self._called:
            self._called = False
            rows: dict[Hold, Row] = {}
            waiters: defaultdict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = defaultdict(list)
            size = 0
            # Take all the due saves before packing any, so that each row has every entry that its waiters want saved.
            due = [self._due.popleft() for _ in range(len(self._due))]
            for hold, waiter in due:
                if hold not in rows and not hold.fault and (hold.lease in self.holds or not hold.number):
                    if size > BATCH_BYTES:
                        self._due.append((hold, waiter))
                        continue
                    rows[hold] = _row(hold)
                    size += len(rows[hold].data)
                if waiter:
                    waiters[waiter.get_loop()].append(waiter)
            if rows:
                await self._send(rows)
            for loop, futures in waiters.items():
                with suppress(RuntimeError):  # the waiters' loop has closed
                    loop.call_soon_threadsafe(_wake, futures)

    async def _send(self, rows: dict[Hold, Row]) -> None:
        try:
            for hold in rows:
                if not hold.number:
                    await self.adopt(hold)
            numbers = dict(await self._db.fetch(SAVE, self._db.owner, *zip(*rows.values(), strict=True)))
        except Exception as error:
            for hold in rows:
                self.drop(hold, error if isinstance(error, JournalError) else JournalError(str(error)))
            return
        for hold, row in rows.items():
            if hold.lease not in numbers:
                self.drop(hold, Lost(hold.log.info.id))
                continue
            hold.number, hold.log.saved = numbers[hold.lease], row.length
            if not row.stays:
                self.holds.pop(hold.lease, None)

    async def _maintain(self) -> None:
        """On every tick, save uncommitted entries, deliver cancellations and letters, and save drafts for watchers."""
        drafts: dict[int, bytes] = {}
        while self.holds or self._disowned:
            await asyncio.sleep(TICK_SECONDS)
            holds = {lease: hold for lease, hold in self.holds.items() if hold.number}
            self._due += ((hold, None) for hold in holds.values() if hold.log.saved < len(hold.log.entries))
            self._db.ensure_task(self._write)
            gone = self._disowned[:]
            ids = [hold.log.info.id for hold in gone], [hold.lease for hold in gone]
            try:
                numbers = [hold.number for hold in holds.values()]
                rows = await self._db.fetch(MAINTAIN, numbers, [*holds], *ids, [*drafts], [*drafts.values()])
            except JournalError:  # each run learns of it at its own next commit
                self._disowned = self._disowned if self._db.name else []
                continue
            del self._disowned[: len(gone)]
            drafts = {}
            for lease, lost, cancel, watched, letters in rows:
                hold = holds[lease]
                for letter in letters or ():
                    hold.notify(letter)
                if lost and not (hold.ending or hold.leaving):
                    self.drop(hold, Lost(hold.log.info.id))
                elif cancel:
                    hold.notify(ReasonCode(cancel))
                elif watched and (draft := _draft(hold)):
                    drafts[hold.number] = draft


def _row(hold: Hold) -> Row:
    log, info, stays = hold.log, hold.log.info, not (hold.ending or hold.leaving)
    ended, unsaved = hold.ending, log.entries[log.saved :]
    crc, data = pack_row(unsaved, info)
    return Row(
        id=info.id,
        lease=hold.lease,
        new=not hold.number,
        stays=stays,
        queue=None if ended else hold.queue,
        name=storable(info.name),
        task=storable(info.task),
        started=info.started,
        updated=info.updated,
        status=info.status if ended else "running",
        reason=storable(info.reason) if ended else "",
        usage=msgspec.msgpack.encode(info.usage),
        first=log.saved,
        length=log.saved + len(unsaved),
        crc=crc,
        data=data,
        reason_code=info.reason_code if ended else None,
        session=info.session,
        turn=info.turn,
        archive=info.archive,
    )


def _draft(hold: Hold) -> bytes | None:
    """Encode the streaming replies' texts, with the log's length before they were read. None if empty or unchanged."""
    length = len(hold.log.entries)
    texts = {step: "".join(pieces) for step, pieces in list(hold.log.pieces.items())}
    before, hold.drafted = hold.drafted, texts
    return msgspec.msgpack.encode((length, texts)) if texts and texts != before else None


def _wake(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)
