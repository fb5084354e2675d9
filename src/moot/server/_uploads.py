"""Uploaded files as messages."""

from base64 import b64decode
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from moot import Message
from moot.files._reading import as_message
from moot.server._requests import File
from moot.server._service import Refused

#: The limit on the text of all files together. A compressed document may unpack to far more than its upload size.
MOST_CHARACTERS = 32_000_000


def read_uploads(files: Sequence[File]) -> list[Message]:
    """Read each upload in the same way as a file on disk. Its name is only a label, and is never used in a path."""
    messages, size = [], 0
    with TemporaryDirectory(prefix="moot-") as folder:
        path = Path(folder, "upload")
        for file in files:
            if not file.name.isprintable():
                raise Refused(422, f"the name of the file {file.name!r} holds a character that cannot be printed")
            try:
                path.write_bytes(b64decode("".join(file.data.splitlines()), validate=True))
            except ValueError:
                raise Refused(422, f"the data of the file {file.name!r} is not Base64") from None
            messages.append(as_message(path, file.name, None, file.name))
            if (size := size + len(messages[-1].content)) > MOST_CHARACTERS:
                raise Refused(413, f"the files hold more than the limit of {MOST_CHARACTERS:,} characters")
    return messages
