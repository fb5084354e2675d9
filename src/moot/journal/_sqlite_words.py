"""The table that searches read; see `moot.journal._search`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from moot.journal._database import Tables
from moot.journal._entries import RunInfo, unpack_rows
from moot.journal._search import BATCH, words_of

TABLES = (
    "CREATE TABLE IF NOT EXISTS words (run INTEGER PRIMARY KEY, done INTEGER NOT NULL, words TEXT NOT NULL)",
    # A trigger also works for a process that does not know of the table.
    "CREATE TRIGGER IF NOT EXISTS forget_words AFTER DELETE ON runs "
    "BEGIN DELETE FROM words WHERE run = old.number; END",
)
STALE = """
SELECT number, id, name, task, started, status FROM runs LEFT JOIN words ON run = number
WHERE run IS NULL OR status = 'done' AND NOT done"""
READ = "SELECT place & 0xFFFFFFFF, crc, data FROM entries WHERE place >= ? AND place < ? ORDER BY place"
#: This also checks `started`, because a deleted run's number may have been given to another run.
WRITE = "INSERT OR REPLACE INTO words SELECT number, ?, ? FROM runs WHERE number = ? AND started = ?"


def update_words(writing: Tables, query: Callable[..., list[Any]], path: Path) -> None:
    if not query("SELECT 1 FROM sqlite_master WHERE name = 'words'"):
        with writing(*TABLES):
            pass
    stale = query(STALE)
    for start in range(0, len(stale), BATCH):
        found = []
        for number, id, name, task, started, status in stale[start : start + BATCH]:
            # A run's first row has its task.
            rows = query(READ, number << 32, (number + 1) << 32 if status == "done" else number << 32 | 1)
            words = words_of(RunInfo(id, name, task, 0, 0, status), partial(unpack_rows, rows, 0, 0, path, id))
            found.append((status == "done", words, number, started))
        with writing() as db:
            db.executemany(WRITE, found)
