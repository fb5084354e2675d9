"""The search index of some folders, kept up to date. Everything here blocks, so call it in a thread."""

import logging
import sqlite3
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from moot.core._data import digest, sound_text
from moot.core._errors import InputError
from moot.toolbox import _knowledge_vectors as vectors, _knowledge_words as words
from moot.toolbox._knowledge_database import Database, revision
from moot.toolbox._knowledge_folders import Document, Listing, Stamp, wait_until_settled
from moot.toolbox._knowledge_passages import Passage, split

#: What has been read is committed after this many seconds or passages, so that an interruption loses little.
COMMIT_SECONDS, COMMIT_PASSAGES = 2, 2000
#: Each ranking gives a passage the score 1 / (FUSION + its rank). FUSION is small, so the best passages of each ranking
#: stay near the top. When there are two rankings, each is asked for at least FUSED passages.
FUSION, FUSED = 2, 50
MOST_LOGGED = 20
logger = logging.getLogger("moot")
#: A function that takes a connection and a limit, and returns the ids of the best passages.
Ranking = Callable[[sqlite3.Connection, int], list[int]]
#: A file's source, its stamp and its passages. An empty stamp removes the file from the index.
_Change = tuple[str, str, Sequence[Passage]]


@dataclass(frozen=True)
class Indexed:
    """What one refresh did, by the files' sources. `skipped` gives the reason for every file that cannot be read."""

    read: list[str]
    removed: list[str]
    skipped: dict[str, str]


class Index:
    def __init__(self, folders: Mapping[str, Path], database: Database) -> None:
        self._folders, self._database = folders, database
        #: The folders as they were last indexed, and the revision of the database then.
        self._listing: Listing | None = None
        self._revision = 0
        #: The files that could not be read. This is not stored, so the next process tries each file again, perhaps with
        #: a reader that this process lacks.
        self._unreadable: dict[str, tuple[Stamp, str]] = {}
        self.skipped: dict[str, str] = {}

    def search(self, rankings: Sequence[Ranking], limit: int, stop: threading.Event) -> list[Passage]:
        self._keep_current(stop)
        found, at = self._best(rankings, limit)
        if not (at == self._revision and self._listing and self._listing.still_has(each.source for each in found)):
            self.refresh(stop)
            found, _ = self._best(rankings, limit)
        return found

    def _best(self, rankings: Sequence[Ranking], limit: int) -> tuple[list[Passage], int]:
        """Merge the rankings by reciprocal rank fusion. Return the best passages and the database's revision."""
        scores: Counter[int] = Counter()
        with self._database.reading() as db:
            for ranking in rankings:
                best = ranking(db, max(limit, FUSED) if len(rankings) > 1 else limit)
                scores.update({number: 1 / (FUSION + rank) for rank, number in enumerate(best, 1)})
            query = "SELECT text, source, page FROM passages WHERE id = ?"
            rows = [row for number, _ in scores.most_common(limit) for row in db.execute(query, (number,))]
            return [Passage(*row) for row in rows], revision(db)

    def _keep_current(self, stop: threading.Event) -> None:
        if self._listing and self._listing.is_recent():
            return
        listing, last = Listing(self._folders), self._listing
        if last and (listing.documents, listing.skipped) == (last.documents, last.skipped):
            self._listing = listing
        else:
            self.refresh(stop)

    def refresh(self, stop: threading.Event) -> Indexed:
        """Index new and changed files, and remove those that are gone. Return early if `stop` is set."""
        with self._database.turn("indexing"):
            listing = Listing(self._folders)
            with self._database.reading() as db:
                stored = dict(db.execute("SELECT source, stamp FROM files"))
            documents = listing.documents
            self._unreadable = {
                source: known
                for source, known in self._unreadable.items()
                if source in documents and documents[source].stamp == known[0]
            }
            changed = {
                source: each
                for source, each in sorted(documents.items())
                if stored.get(source) != _stored(each.stamp) and source not in self._unreadable
            }
            wait_until_settled(changed.values())
            removed = sorted(stored.keys() - documents.keys())
            self._write([(source, "", ()) for source in removed])
            read = self._read(changed, stored, stop)
            if stop.is_set():
                self._listing = None
                return Indexed(read, removed, {})
            if removed or stored.keys() & changed.keys():  # done last, so that a renamed file keeps its vectors
                with self._database.writing() as db:
                    vectors.remove_unused(db)
            with self._database.reading() as db:
                self._listing, self._revision = listing, revision(db)
        self._note_skipped(listing.skipped | {source: cause for source, (_, cause) in self._unreadable.items()})
        return Indexed(read, removed, dict(self.skipped))

    def _read(self, documents: Mapping[str, Document], stored: Mapping[str, str], stop: threading.Event) -> list[str]:
        read, changes, count, began = [], list[_Change](), 0, time.monotonic()
        for source, document in documents.items():
            if stop.is_set():
                break
            try:
                pages = document.pages(source)
            except InputError as error:
                self._unreadable[source] = document.stamp, error.cause
                changes += [(source, "", ())] if source in stored else []
                continue
            passages = [Passage(each, source, page) for page, text in pages for each in split(sound_text(text))]
            changes.append((source, _stored(document.stamp), passages))
            read.append(source)
            count += len(passages)
            if count >= COMMIT_PASSAGES or time.monotonic() - began > COMMIT_SECONDS:
                self._write(changes)
                changes, count, began = [], 0, time.monotonic()
        self._write(changes)
        return read

    def _write(self, changes: Sequence[_Change]) -> None:
        if not changes:
            return
        with self._database.writing() as db:
            # All deletions come first, since the full-text index writes a new segment whenever a row id decreases.
            for source, _, _ in changes:
                if db.execute("DELETE FROM files WHERE source = ?", (source,)).rowcount:
                    for number, text in db.execute("SELECT id, text FROM passages WHERE source = ?", (source,)):
                        words.remove(db, number, source, text)
                    db.execute("DELETE FROM passages WHERE source = ?", (source,))
            db.executemany("INSERT INTO files VALUES (?, ?)", [change[:2] for change in changes if change[1]])
            for each in (each for _, _, passages in changes for each in passages):
                row = each.source, each.page, digest(each.text.encode()), each.text
                number = db.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
                words.add(db, number or 0, each.source, each.text)

    def _note_skipped(self, skipped: dict[str, str]) -> None:
        new = [cause for source, cause in sorted(skipped.items()) if self.skipped.get(source) != cause]
        self.skipped = dict(sorted(skipped.items()))
        for cause in new[:MOST_LOGGED]:
            logger.warning("not searched: %r", cause)  # quoted, so that no file's name breaks the line
        if len(new) > MOST_LOGGED:
            logger.warning("not searched: %d more files; Knowledge.refresh() lists them", len(new) - MOST_LOGGED)


def _stored(stamp: Stamp) -> str:
    """Return a stamp as it is stored. It includes moot's version, since another version may read the file better."""
    return " ".join([sys.modules["moot"].__version__, *map(str, stamp)])
