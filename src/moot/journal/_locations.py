"""Which store holds the journal at a location."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from moot.core._errors import InputError, needs_extra
from moot.journal._memory_store import MemoryStore
from moot.journal._sqlite import SqliteStore
from moot.journal._store import Location, Store

DEFAULT = ".moot/runs.db"
_stores: dict[str, Store] = {}
_schemes: dict[str, Callable[[str], Store]] = {}


def register_store(scheme: str, open: Callable[[str], Store]) -> None:
    """Make `journal="SCHEME://..."` use your own store. `open` gets the URL, once for each URL in each process."""
    _schemes[scheme] = open


def _open_postgres(url: str) -> Store:
    with needs_extra("a journal in PostgreSQL", "cluster"):
        from moot.journal._postgres.store import PostgresStore
    return PostgresStore(url)


register_store("postgresql", _open_postgres)
register_store("postgres", _open_postgres)


def open_store(location: Location | None = None) -> Store:
    """Return this process's one store for a location. The default location is MOOT_JOURNAL, or else `.moot/runs.db`."""
    named = os.fspath(location or os.environ.get("MOOT_JOURNAL") or DEFAULT)
    if store := _stores.get(named) or _stores.get(os.path.abspath(named)):  # noqa: PTH100 - many times quicker
        return store
    scheme, is_url, _ = named.partition("://")
    if is_url and scheme in _schemes:
        store = _stores.setdefault(named, _schemes[scheme](named))
        _stores[store.location] = store
        return store
    if re.match(r"postgres(ql)?[:+]|(.* )?(host|dbname|password)=", named):
        raise InputError("a PostgreSQL journal's URL must have the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE")
    if is_url:
        raise InputError(f"a journal must be a SQLite file's path or a postgresql:// URL, not {scheme}://")
    path = Path(named).expanduser().resolve()
    return _stores.get(str(path)) or _stores.setdefault(str(path), SqliteStore(path))


IN_MEMORY = MemoryStore(open_store)


def store_for(journal: Location | bool | None, run_id: str = "") -> Store:
    """Return the store for a run's `journal=`. If that is None and the run is in memory, return the in-memory store."""
    if journal is False or (journal is None and run_id in IN_MEMORY):
        return IN_MEMORY
    return open_store(None if journal is True else journal)
