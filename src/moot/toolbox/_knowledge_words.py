"""Ranking passages by their words, with BM25 over SQLite's full-text index."""

import re
import sqlite3

from moot.journal._memories import terms

MOST_TERMS = 200
_STOP_WORDS = """
a about am an and are as at be been being but by can could did do does for from had has have he her his how i if in into
is it its many me much my of on or our s she should so than that the their them there these they this those to was we
were what when where which who whom whose why will with would you your
"""
#: These words say nothing about a question's subject. Nearly every passage has some, so ranking by them is also slow.
STOP_WORDS = frozenset(_STOP_WORDS.split())
#: A PDF ends a line where the page does, even inside a Chinese word.
_WRAP = re.compile(r"(?<=[\u3400-\u9fff])[ \n](?=[\u3400-\u9fff])")
_HYPHENATED = re.compile(r"(?<![a-zA-Z])([a-zA-Z]++)-\n([a-z]+)")


def add(db: sqlite3.Connection, number: int, source: str, text: str) -> None:
    db.execute("INSERT INTO words (rowid, terms) VALUES (?, ?)", (number, _indexed(source, text)))


def remove(db: sqlite3.Connection, number: int, source: str, text: str) -> None:
    """Remove a passage. The index keeps no copy of a passage's terms, so they must be given again."""
    db.execute("INSERT INTO words (words, rowid, terms) VALUES ('delete', ?, ?)", (number, _indexed(source, text)))


def _indexed(source: str, text: str) -> str:
    """Return the text to index. It includes the file's name, so that a search for the name finds the passage."""
    if "-\n" in text:
        text += "".join(f" {start}{end}" for start, end in _HYPHENATED.findall(text))
    text = f"{source.rpartition('.')[0] or source}: {text}"
    return text if text.isascii() else " ".join(terms(_WRAP.sub("", text)))


def rank(db: sqlite3.Connection, query: str, limit: int) -> list[int]:
    """Return the ids of the passages that match best."""
    every = dict.fromkeys(terms(query, query=True))
    # A stop word in capitals is a name, such as US, IT or WHO.
    names = set() if query.isupper() else {word.lower() for word in re.findall(r"[A-Z]{2,}", query)}
    wanted = [term for term in every if term in names or term not in STOP_WORDS] or [*every]
    if not wanted:
        return []
    # A term has only letters and digits in it, so in quotes it cannot be read as the index's own syntax.
    match = " OR ".join(f'"{term}"' for term in wanted[:MOST_TERMS])
    rows = db.execute("SELECT rowid FROM words WHERE words MATCH ? ORDER BY bm25(words), rowid LIMIT ?", (match, limit))
    return [number for (number,) in rows]
