"""Searching runs by their words.

Search adds no cost to a run. A store keeps the words of each run in a separate table, which a search first brings up to
date. So a search also finds the runs of any earlier release, and of any other process.
"""

from collections.abc import Callable
from contextlib import suppress

from moot.core._errors import InputError, JournalError
from moot.core._unicode import sound_text
from moot.journal._entries import End, Entry, RunInfo
from moot.journal._log import Log

MOST_WORDS = 200
#: How many runs are read for one write to the table.
BATCH = 100


def words_in(text: str) -> list[str]:
    """Return the distinct words of a text. A search may match only a part of a word, because Chinese has no spaces."""
    return [*dict.fromkeys(sound_text(text).replace("\0", " ").casefold().split())]


def sought(search: str) -> list[str]:
    if len(words := words_in(search)) > MOST_WORDS:
        raise InputError(f"a search takes at most {MOST_WORDS} different words, and this one has {len(words):,}")
    return words


def words_of(info: RunInfo, read_entries: Callable[[], list[Entry]]) -> str:
    """Return the words to index for a run: the words of its id, name and task, and of its answer if it is done."""
    texts = [info.id, info.name, info.task]
    with suppress(JournalError):  # a damaged run must not keep the others from being found
        if entries := read_entries():
            log = Log(info, entries)
            root, messages = log.root, log.task()
            if info.status == "done":
                ends = (entry for entry in reversed(entries) if isinstance(entry, End) and entry.step == root)
                messages += log.unpack(next((end.output for end in ends), None))
            texts += (f"{message.file or ''} {message.text}" for message in messages)
    return " ".join(words_in(" ".join(texts)))
