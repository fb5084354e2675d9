"""A long list that is written once and read many times, without staying in memory."""

import pickle
import threading
import weakref
from collections.abc import Iterable, Iterator
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import Generic, TypeVar

T = TypeVar("T")
BATCH = 256
#: Past this many bytes, the items move to a temporary file that has no name.
IN_MEMORY = 4 << 20


class Spool(Generic[T]):
    def __init__(self, items: Iterable[T]) -> None:
        self._file = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115 (it is closed with the spool)
        weakref.finalize(self, self._file.close)
        self._lock, self._length = threading.Lock(), 0
        self._batches: list[tuple[int, int]] = []
        rest = iter(items)
        while batch := [*islice(rest, BATCH)]:
            self._length += len(batch)
            self._batches.append((self._file.tell(), self._file.write(pickle.dumps(batch))))

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        for start, size in self._batches:
            with self._lock:
                self._file.seek(start)
                saved = self._file.read(size)
            yield from pickle.loads(saved)
