"""Named memories in the journal's SQLite file, with a full-text index that works for Chinese."""

import re
from collections.abc import Sequence
from unicodedata import normalize

from moot.core._data import digest, encode
from moot.journal._database import Tables
from moot.journal._store import Remembered

SCHEMA = (
    "CREATE TABLE IF NOT EXISTS memories (number INTEGER PRIMARY KEY, space TEXT NOT NULL, key TEXT NOT NULL, "
    "sender TEXT NOT NULL, text TEXT NOT NULL, time REAL NOT NULL, UNIQUE (space, key))",
    "CREATE INDEX IF NOT EXISTS memories_by_time ON memories (space, time)",
    "CREATE VIRTUAL TABLE IF NOT EXISTS memory_terms USING fts5 (space, terms, tokenize = 'porter unicode61')",
)
MOST_TERMS = 64
_UNSPACED = "぀-ヿ㐀-鿿가-힯\U00020000-\U0002fa1f"
_WORD = rf"([{_UNSPACED}]+)|[^\W_{_UNSPACED}]+"


def terms(text: str, *, query: bool = False) -> list[str]:
    """Split a text into search terms.

    A term is a word. In scripts with no spaces between words, each character and each adjacent pair is a term.
    """
    pairs: list[str] = []
    singles: list[str] = []
    for word in re.finditer(_WORD, normalize("NFKC", text).casefold()):
        run = word[1] or ""
        pairs += [run[n : n + 2] for n in range(len(run) - 1)] or [word[0]]
        singles += run if len(run) > 1 and not (query and len(run) > 4) else ""
    return pairs + singles


def wanted_terms(query: str) -> list[str]:
    return [*dict.fromkeys(terms(query, query=True))][:MOST_TERMS]


class SqliteMemories:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def add(self, space: str, said: Sequence[tuple[str, str]], now: float) -> None:
        with self._tables(*SCHEMA) as db:
            for order, (sender, text) in enumerate(said):
                [(number,)] = db.execute(
                    "INSERT INTO memories VALUES (NULL, ?, ?, ?, ?, ?) "
                    "ON CONFLICT (space, key) DO UPDATE SET time = excluded.time RETURNING number",
                    (space, digest(encode((sender, text))), sender, text, now + order * 1e-6),
                )
                row = number, space, " ".join(terms(f"{sender} {text}"))
                db.execute("INSERT OR REPLACE INTO memory_terms (rowid, space, terms) VALUES (?, ?, ?)", row)

    def search(self, space: str, query: str, limit: int) -> list[Remembered]:
        # A term has only letters and digits in it, so in quotes it cannot be read as the index's own syntax.
        wanted = " OR ".join(f'"{term}"' for term in wanted_terms(query))
        if not wanted:
            return []
        with self._tables(*SCHEMA) as db:
            return db.execute(
                "SELECT sender, text, time FROM memory_terms JOIN memories ON number = memory_terms.rowid "
                "WHERE memory_terms MATCH ? AND memories.space = ? "
                "ORDER BY bm25(memory_terms, 0, 1), time DESC LIMIT ?",
                (f'space: "{space}" AND terms: ({wanted})', space, limit),
            ).fetchall()

    def latest(self, space: str, limit: int) -> list[Remembered]:
        with self._tables(*SCHEMA) as db:
            query = "SELECT sender, text, time FROM memories WHERE space = ? ORDER BY time DESC LIMIT ?"
            return db.execute(query, (space, limit)).fetchall()

    def forget(self, space: str) -> None:
        with self._tables(*SCHEMA) as db:
            db.execute(
                "DELETE FROM memory_terms WHERE rowid IN (SELECT number FROM memories WHERE space = ?)", (space,)
            )
            db.execute("DELETE FROM memories WHERE space = ?", (space,))
