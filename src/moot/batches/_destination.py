"""The file that a job writes. It is replaced whole, and only if nothing would be lost by that."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from moot import InputError, Journal, tool


@tool(idempotent=True)
def table_written(name: str) -> None:
    """Its run is a receipt: its id names a job, and the hash of a file that the job has written."""


class Destination:
    def __init__(self, path: Path, table: Path, job: str, journal: Journal, *, overwrite: bool) -> None:
        self._shown, self._path = path, Path(os.path.realpath(path))
        self._table, self._job, self._journal, self._overwrite = table, job, journal, overwrite

    def check(self) -> None:
        """Raise now, before any money is spent, the errors that `replacing` would raise at the end of the job."""
        with self._draft():
            self._require_replaceable()

    @contextmanager
    def replacing(self) -> Iterator[BinaryIO]:
        with self._draft() as draft:
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            # Record the receipt first, so that after a crash the job recognizes both the old file and the new one.
            if self._job not in self._writers_of(receipt := _receipt(draft)):
                table_written.run(self._shown.name, id=self._job + receipt, journal=self._journal, temporal="").wait()
            self._require_replaceable()
            with suppress(OSError):  # there is no file yet, or its file system has no modes
                shutil.copymode(self._path, draft)
            draft.replace(self._path)

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        draft = self._path.with_name(f".moot-{os.urandom(6).hex()}.tmp")
        try:
            draft.touch(exist_ok=False)
            try:
                yield draft
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            locked = isinstance(error, PermissionError) and os.name == "nt"
            hint = ". If it is open in Excel, close it" * locked
            raise InputError(f"cannot write {self._shown}: {error.strerror or error}{hint}") from None

    def _require_replaceable(self) -> None:
        try:
            size = self._path.stat().st_size
        except FileNotFoundError:
            return
        if self._table.exists() and self._path.samefile(self._table):
            raise InputError(f"{self._shown} is the table that is being read; write the results to another file")
        if not self._path.is_file():
            raise InputError(f"cannot write {self._shown}: it is not an ordinary file")
        self._path.open("r+b").close()  # it may be read-only, or locked by Excel
        if self._overwrite or not size or self._job in (writers := self._writers_of(_receipt(self._path))):
            return
        whose = (
            f"holds the results of another job, {writers[0]}. Go on with that job with --id {writers[0]} (id=), name"
            if writers
            else "exists, and this job did not write it, or it has been edited since. Name"
        )
        raise InputError(f"{self._shown} {whose} another file, or replace it with --overwrite (overwrite=True)")

    def _writers_of(self, receipt: str) -> list[str]:
        return [run.id.removesuffix(receipt) for run in self._journal.list(search=receipt) if run.id.endswith(receipt)]


def _receipt(path: Path) -> str:
    with path.open("rb") as file:
        return f"-wrote-{hashlib.file_digest(file, 'sha256').hexdigest()[:20]}"
