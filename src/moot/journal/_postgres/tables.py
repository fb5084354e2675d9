"""What PostgreSQL keeps beside runs: archives, memories, cached replies, and the count of calls to services."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from moot.core._data import digest, encode
from moot.journal._archive import Row
from moot.journal._memories import terms, wanted_terms
from moot.journal._postgres.database import Database, token
from moot.journal._store import Remembered

#: Terms are cut to this many characters. An index does not accept long keys, and no real word is longer.
LONGEST_TERM = 100
# A rare term counts for more, and a long text for less, as in BM25.
SEARCH = """
WITH hits AS (
    SELECT key, count(*) OVER (PARTITION BY term) AS spread FROM unnest(moot.terms($1, $2)) term
    JOIN moot.memories ON terms @> ARRAY[term]
), whole AS (SELECT count(*) AS entries FROM moot.memories WHERE space = $1),
scores AS (SELECT key, sum(ln(1 + (entries - spread + 0.5) / (spread + 0.5))) AS score FROM hits, whole GROUP BY key)
SELECT sender, text, time FROM scores JOIN moot.memories USING (key) WHERE space = $1
ORDER BY score / (1 + cardinality(terms) / 100.0) DESC, time DESC LIMIT $3"""

ARCHIVE = """
INSERT INTO moot.archives SELECT $1, * FROM unnest($2::int8[], $3::int8[], $4::bytea[]) ORDER BY 2
ON CONFLICT DO NOTHING"""
CHAINS = """
WITH RECURSIVE found AS (
    SELECT key, before, data, 0 AS depth FROM moot.archives WHERE archive = $1 AND key = ANY($2::int8[])
    UNION ALL
    SELECT earlier.*, depth + 1 FROM found, LATERAL (
        SELECT key, before, data FROM moot.archives WHERE archive = $1 AND key = found.before LIMIT 1) earlier
    WHERE depth < $3
)
SELECT key, before, data FROM found"""

ADMIT = "SELECT moot.admit($1, $2, $3, $4, $5, $6, $7, $8)"
WITHDRAW = "DELETE FROM moot.calls WHERE id = $1"


class ArchiveRows:
    def __init__(self, db: Database, archive: int) -> None:
        self._db, self._archive = db, archive

    def put(self, rows: Sequence[Row]) -> None:
        if rows:
            self._db.query(ARCHIVE, self._archive, *zip(*rows, strict=True))

    def get(self, keys: Sequence[int], depth: int) -> list[Row]:
        return [(key, before, data) for key, before, data in self._db.query(CHAINS, self._archive, keys, depth)]


class Memories:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, space: str, said: Sequence[tuple[str, str]], now: float) -> None:
        rows = {
            (key := digest(encode((sender, text)))): (
                *(key, sender.encode(), text.encode(), now + order * 1e-6),
                _words(terms(f"{sender} {text}")),
            )
            for order, (sender, text) in enumerate(said)
        }
        if rows:
            self._db.query(
                "INSERT INTO moot.memories SELECT $1, key, sender, text, time, moot.terms($1, words) FROM unnest("
                "$2::text[], $3::bytea[], $4::bytea[], $5::float8[], $6::text[]) "
                "AS said (key, sender, text, time, words) ORDER BY key "
                "ON CONFLICT (space, key) DO UPDATE SET time = excluded.time",
                *(space, *zip(*rows.values(), strict=True)),
            )

    def search(self, space: str, query: str, limit: int) -> list[Remembered]:
        return self._read(SEARCH, space, _words(wanted_terms(query)), limit)

    def latest(self, space: str, limit: int) -> list[Remembered]:
        return self._read(
            "SELECT sender, text, time FROM moot.memories WHERE space = $1 ORDER BY time DESC LIMIT $2", space, limit
        )

    def forget(self, space: str) -> None:
        self._db.query("DELETE FROM moot.memories WHERE space = $1", space)

    def _read(self, sql: str, *values: Any) -> list[Remembered]:
        return [(sender.decode(), text.decode(), time) for sender, text, time in self._db.query(sql, *values)]


def _words(found: list[str]) -> str:
    return " ".join(term[:LONGEST_TERM] for term in found)


class Replies:
    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, key: str, since: float) -> bytes | None:
        found = self._db.query("SELECT reply FROM moot.replies WHERE key = $1 AND made > $2", key, since)
        return bytes(found[0][0]) if found else None

    def put(self, key: str, reply: bytes, now: float, seconds: float) -> None:
        self._db.query(
            "WITH expired AS (DELETE FROM moot.replies WHERE expires < $3 AND key <> $1) "
            "INSERT INTO moot.replies VALUES ($1, $2, $3, $4) "
            "ON CONFLICT (key) DO UPDATE SET reply = $2, made = $3, expires = $4",
            *(key, reply, now, now + seconds),
        )

    def forget(self, key: str) -> None:
        self._db.query("DELETE FROM moot.replies WHERE key = $1", key)


class Quotas:
    """The rate limiter that keeps all the processes that share the journal within a service's stated limits."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._calls: set[int] = set()
        #: One lock for each endpoint, so that only the first of this process's waiting calls asks the server.
        self._lines: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def take(self, endpoint: int, tokens: int, limits: Sequence[float]) -> Callable[[int], None]:
        """Wait until a call may be sent. Returns a function to call afterwards with the tokens really used.

        `limits` holds the length of a minute in seconds, then the most calls per minute, tokens per minute and
        concurrent calls.
        """
        self._calls.add(call := token())

        def end(taken: int) -> None:
            self._db.start(self._end(call, taken))

        # A call that is cancelled here may have just been admitted. Let the admission finish, then withdraw the call.
        admitted = self._db.start(self._admit(call, endpoint, tokens, limits))
        try:
            await asyncio.shield(asyncio.wrap_future(admitted))
        except BaseException:
            self._calls.discard(call)
            admitted.add_done_callback(lambda _: self._db.start(self._db.fetch(WITHDRAW, call)))
            raise
        return end

    async def _admit(self, call: int, endpoint: int, tokens: int, limits: Sequence[float]) -> None:
        await self._db.keep_alive(self._calls.__len__)
        asked = call, endpoint, self._db.owner, tokens, *limits
        async with self._lines[endpoint]:
            while call in self._calls and (pause := (await self._db.fetch(ADMIT, *asked))[0][0]):
                await asyncio.sleep(pause)

    async def _end(self, call: int, tokens: int) -> None:
        try:
            await self._db.fetch("UPDATE moot.calls SET owner = NULL, tokens = $2 WHERE id = $1", call, tokens)
        finally:
            self._calls.discard(call)
