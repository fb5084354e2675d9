"""A file that a run wrote, as a download."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

from fastapi.responses import StreamingResponse

from moot.core._journal_files import refuse_journal
from moot.journal._log import Log
from moot.runtime._endings import files_in
from moot.server._service import Refused

#: A model may have written the file, so these headers keep browsers from showing it or running it.
HEADERS = {
    "content-security-policy": "default-src 'none'; sandbox",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}
PIECE_BYTES = 256 * 1024
#: Do not follow a link, and do not block: opening a named pipe would wait for a writer.
_FLAGS = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0)


def download(log: Log, number: int) -> StreamingResponse:
    files = files_in(log)
    if number >= len(files):
        raise Refused(404, f"run {log.info.id} has no file {number}; it has {len(files)}, numbered from 0")
    path = Path(files[number])
    try:
        file = _open(path)
    except OSError as error:
        raise Refused(404, f"the server cannot read {path}, which the run wrote: {error.strerror}") from None
    name = {"content-disposition": f"attachment; filename*=UTF-8''{quote(path.name, safe='')}"}
    return StreamingResponse(_pieces(file), headers=HEADERS | name, media_type="application/octet-stream")


def _open(path: Path) -> BinaryIO:
    """Open a regular file. Refuse links, since code run by a model may have replaced the file or a folder with one."""
    _require_plain(path)
    refuse_journal(path, path)
    file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | _FLAGS))  # noqa: SIM115
    try:
        if not os.path.samestat(os.fstat(file.fileno()), _require_plain(path)):
            raise Refused(409, f"{path} is being replaced; try again")
    except BaseException:
        file.close()
        raise
    return file


def _require_plain(path: Path) -> os.stat_result:
    if "\0" in str(path):
        raise Refused(404, f"{str(path)!r} is not a valid file path")
    found = path.lstat()
    if not stat.S_ISREG(found.st_mode) or any(folder.is_symlink() for folder in path.parents):
        raise Refused(403, f"{path} is not served, because it is not a regular file or its path goes through a link")
    return found


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while piece := file.read(PIECE_BYTES):
            yield piece
