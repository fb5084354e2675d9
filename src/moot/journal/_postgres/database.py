"""Access to the PostgreSQL server: connections on their own thread, retries, and this process's heartbeat."""

import asyncio
import contextvars
import logging
import os
import re
import secrets
import socket
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import asyncpg

from moot.core import _forks as forks
from moot.core._errors import InputError, JournalError, describe
from moot.journal._entries import FORMAT, check_format
from moot.journal._format_1 import CODE_FROM_REASON

T = TypeVar("T")
MIGRATE = f"""
DO $$ BEGIN
    PERFORM pg_advisory_xact_lock(0);
    IF (SELECT format FROM moot.journal) = 1 THEN
        ALTER TABLE moot.runs ADD reason_code text, ADD session text, ADD turn int, ADD archive bigint;
        CREATE UNIQUE INDEX ON moot.runs (session, turn) WHERE session IS NOT NULL;
        CREATE INDEX ON moot.runs (archive) WHERE archive IS NOT NULL;
        CREATE TABLE moot.archives (archive bigint, key bigint, before bigint, data bytea, PRIMARY KEY (archive, key));
        UPDATE moot.runs SET reason_code = {CODE_FROM_REASON},
            cancel = CASE WHEN cancel <> 'cancelled' THEN 'interrupted' ELSE cancel END;
        CREATE TABLE moot.inbox (
            id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
            run bigint NOT NULL REFERENCES moot.runs ON DELETE CASCADE,
            lease bigint NOT NULL, letter bytea NOT NULL);
        CREATE INDEX ON moot.inbox (run);
        UPDATE moot.journal SET format = 2;
    END IF;
END $$"""
#: Creates the table that searches use. A journal of any format may lack that table.
ADD_WORDS = """
DO $$ BEGIN
    PERFORM pg_advisory_xact_lock(0);
    CREATE TABLE IF NOT EXISTS moot.words (
        run bigint PRIMARY KEY REFERENCES moot.runs ON DELETE CASCADE, done boolean NOT NULL, words text NOT NULL);
END $$"""
ADD_CLUSTER = """
DO $$ BEGIN
    PERFORM pg_advisory_xact_lock(0);
    IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'moot' AND tablename = 'payloads') THEN {} END IF;
END $$"""
logger = logging.getLogger("moot.journal")

#: How long to keep retrying when a server that was reached before is unavailable.
PATIENCE_SECONDS = 60
#: A process that is silent for this long is treated as dead. Its MOOT_SILENCE_SECONDS overrides this default.
SILENCE_SECONDS = 5
CONNECTIONS = 3
#: The SQLSTATEs that are worth a retry: a lost connection, a shutdown, a deadlock, too many connections, and a primary
#: that has become a standby.
TRANSIENT_STATES = ("08", "57P", "40", "53300", "25006")
FAULTS = OSError, TimeoutError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError


def token() -> int:
    return secrets.randbits(63)


def redacted(url: str) -> str:
    return re.sub(r"(?<=[?&])(ssl)?password=[^&]*&?", "", re.sub(r"(://[^:/@]*):.*@", r"\1@", url)).rstrip("?&")


class _Loop(asyncio.SelectorEventLoop):
    async def sock_connect(self, sock: socket.socket, address: Any) -> None:
        # A forked child's copy of a connection would keep a dead parent's advisory lock, so its runs would look alive.
        await super().sock_connect(forks.keep_from_children(sock), address)


class Database:
    """The connections to one server.

    Its coroutines run on its own `loop`. From anywhere else, use `start`, `query` or `ask`.
    """

    def __init__(self, url: str) -> None:
        self.location = redacted(url)
        # `connect_timeout` is an option of libpq. Remove it, or asyncpg would pass it to the server as a setting.
        timeout = re.search(r"(?<=[?&])connect_timeout=(\d+)&?", url)
        self._url = url.replace(timeout[0], "").rstrip("?&") if timeout else url
        self._timeout = (timeout and int(timeout[1])) or 10
        silence = os.environ.get("MOOT_SILENCE_SECONDS") or str(SILENCE_SECONDS)
        if not re.fullmatch(r"[1-9]\d{0,4}", silence) or int(silence) < 2:
            raise InputError(f"MOOT_SILENCE_SECONDS must be a whole number from 2 to 99999, not {silence!r}")
        self._silence = int(silence)
        #: The journal's name, known once the server has been reached.
        self.name = ""
        self.start_afresh()

    def start_afresh(self) -> None:
        """Reset to a new owner with no connection and no thread. A forked child calls this too."""
        self.owner, self.empty_context = token(), contextvars.Context()
        self._loop: _Loop | None = None
        self._starting = threading.Lock()
        self._pool: asyncpg.Pool | None = None
        self._opening, self._present = asyncio.Lock(), asyncio.Event()
        self._needs: set[Callable[[], object]] = set()
        self._tasks: dict[object, asyncio.Task[None]] = {}

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        with self._starting:
            if self._loop is None:
                self._loop = _Loop()
                threading.Thread(target=self._loop.run_forever, name="moot-journal", daemon=True).start()
            return self._loop

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        # Use an empty context. A connection would keep the caller's context alive, and with it the caller's run.
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self.loop)

    def query(self, sql: str, *values: object) -> list[Any]:
        return self.start(self.fetch(sql, *values)).result()

    async def ask(self, sql: str, *values: object) -> list[Any]:
        return await asyncio.wrap_future(self.start(self.fetch(sql, *values)))

    def ensure_task(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Start `work` as a task, unless it is already running."""
        if work not in self._tasks or self._tasks[work].done():
            self._tasks[work] = self.loop.create_task(work())

    async def fetch(self, sql: str, *values: object) -> list[Any]:
        """Run one statement. It is sent again if its outcome is unknown, so it must be idempotent."""
        deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.0
        while True:
            try:
                rows: list[Any] = await (self._pool or await self._open()).fetch(sql, *values)
                return rows
            except FAULTS as error:
                state = getattr(error, "sqlstate", "08")
                if not (self.name and state.startswith(TRANSIENT_STATES) and time.monotonic() < deadline):
                    raise self._explain(error) from None
                if self._pool and state == "25006":
                    await self._pool.expire_connections()
                if pause == 0.05:
                    logger.warning("waiting for the journal %s (%s)", self.location, describe(error))
                await asyncio.sleep(pause)
                pause = min(2 * pause or 0.05, 0.5)

    async def keep_alive(self, needed: Callable[[], object]) -> None:
        """Send heartbeats that show that this process is alive, from now on and for as long as `needed()` is true."""
        if self._pool is None:
            await self.fetch("SELECT")
        self._needs.add(needed)
        self.ensure_task(self._heartbeat)
        try:
            if not self._present.is_set():
                await asyncio.wait_for(self._present.wait(), PATIENCE_SECONDS)
        except TimeoutError:
            raise self._explain(TimeoutError("the server did not accept a connection in time")) from None

    async def _heartbeat(self) -> None:
        while self._needed():
            with suppress(*FAULTS):
                line = await asyncpg.connect(self._url, timeout=self._timeout, command_timeout=2 * self._silence)
                try:
                    await line.execute(
                        f"SET idle_session_timeout = '{self._silence}s'; SELECT pg_advisory_lock({self.owner})"
                    )
                    self._present.set()
                    while await asyncio.sleep(0.25, True) and self._needed():
                        await line.execute("SELECT")
                finally:
                    self._present.clear()
                    line.terminate()
            await asyncio.sleep(0.05)

    def _needed(self) -> bool:
        return any(needed() for needed in self._needs)

    async def _open(self) -> asyncpg.Pool:
        async with self._opening:
            if self._pool is None:
                pool = await asyncpg.create_pool(
                    self._url,
                    min_size=0,
                    max_size=CONNECTIONS,
                    max_inactive_connection_lifetime=30,
                    timeout=self._timeout,
                    command_timeout=PATIENCE_SECONDS / 2,
                    init=_require_durable_commits,
                    reset=_skip_reset,
                )
                try:
                    self.name = await self._prepare(pool)
                except ValueError as error:  # its message may quote the password, unless it is about TLS
                    if re.match(r"`?ssl|root certificate", str(error)):
                        raise InputError(f"cannot use the journal {self.location}: {error}") from None
                    raise InputError(
                        "a journal's URL looks like postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
                        "with any special character in the password percent-encoded"
                    ) from None
                finally:
                    if not self.name:
                        pool.terminate()
                self._pool = pool
        return self._pool

    async def _prepare(self, pool: asyncpg.Pool) -> str:
        """Check the server, and create the tables if necessary. Another program's `moot` schema is left untouched."""
        version, encoding, ours, tables = await pool.fetchrow(
            "SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding'), "
            "bool_or(tablename = 'journal'), count(*) FROM pg_tables WHERE schemaname = 'moot'"
        )
        if version < 14 or encoding != "UTF8":
            raise JournalError(f"{self.location} is PostgreSQL {version} in {encoding}; moot needs 14 or later in UTF8")
        if tables and not ours:
            raise JournalError(f"the schema moot at {self.location} is another program's, not a moot journal")
        if not tables:
            schema = Path(__file__).with_name("schema.sql").read_text()
            with suppress(asyncpg.DuplicateTableError):  # another process came first
                await pool.execute(
                    f"SELECT pg_advisory_xact_lock(0); {schema}; INSERT INTO moot.journal VALUES ({FORMAT})"
                )
        found, name, words, payloads = await pool.fetchrow(
            "SELECT format, name, to_regclass('moot.words'), to_regclass('moot.payloads') FROM moot.journal"
        )
        check_format(self.location, found)
        if found == 1:
            await pool.execute(MIGRATE)
        if not payloads:
            await pool.execute(ADD_CLUSTER.format(Path(__file__).with_name("cluster.sql").read_text()))
        if not words:
            with suppress(
                asyncpg.InsufficientPrivilegeError, asyncpg.ReadOnlySQLTransactionError
            ):  # only searches fail
                await pool.execute(ADD_WORDS)
        return str(name)

    def _explain(self, error: BaseException) -> JournalError:
        safe = "; what it had recorded is safe" if self.name else ""
        return JournalError(f"cannot use the journal {self.location}: {describe(error)}{safe}")


async def _require_durable_commits(connection: asyncpg.Connection) -> None:
    """Turn on synchronous commits. If the server lost a commit, a side effect could happen twice."""
    await connection.execute(
        "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';"
        "SET default_transaction_isolation = 'read committed'"
    )


async def _skip_reset(connection: asyncpg.Connection) -> None:
    """Replace the pool's reset of a connection. No statement leaves session state, so a reset wastes a round trip."""
