"""The table that searches read; see `moot.journal._search`."""

from functools import partial

from moot.journal._entries import RunInfo, unpack_rows
from moot.journal._postgres.database import Database
from moot.journal._search import BATCH, words_of

STALE = """
SELECT number FROM moot.runs LEFT JOIN moot.words ON run = number WHERE run IS NULL OR status = 'done' AND NOT done"""
#: A run's first row has its task.
READ = """
SELECT number, id, name, task, status, ARRAY(
    SELECT (first, crc, data) FROM moot.entries WHERE run = number AND (first = 0 OR status = 'done') ORDER BY first)
FROM moot.runs WHERE number = ANY($1)"""
WRITE = """
INSERT INTO moot.words
SELECT given.* FROM unnest($1::int8[], $2::bool[], $3::text[]) AS given (run, done, words)
JOIN moot.runs ON number = run ORDER BY run FOR KEY SHARE OF runs
ON CONFLICT (run) DO UPDATE SET done = true, words = excluded.words WHERE excluded.done"""


def update_words(db: Database) -> None:
    stale = [number for (number,) in db.query(STALE)]
    for start in range(0, len(stale), BATCH):
        found = []
        for number, id, name, task, status, rows in db.query(READ, stale[start : start + BATCH]):
            words = words_of(RunInfo(id, name, task, 0, 0, status), partial(unpack_rows, rows, 0, 0, db.location, id))
            found.append((number, status == "done", words))
        if found:
            db.query(WRITE, *zip(*found, strict=True))
