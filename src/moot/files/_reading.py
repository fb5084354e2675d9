"""Users' files and folders as text and as messages."""

import logging
import os
import re
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from moot.core._errors import InputError
from moot.core._journal_files import refuse_journal
from moot.core._messages import Message
from moot.core._wording import Wording, language_of
from moot.files._pages import Page

MAX_FILE_BYTES, MAX_TOTAL_BYTES = 32 << 20, 128 << 20
MAX_FILES, MAX_DEPTH = 1000, 20
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "big5", "cp932", "cp1252"]
IMAGES = {"png": rb"\x89PNG\r\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"(?s)RIFF....WEBP"}
#: Matches the terminal codes that colour text or move the cursor. Saved logs can contain them.
ESCAPES = r"\x1b(?:\[[0-9;:?]*[A-Za-z]|\(B)"
#: Dot files, and what Office, Windows, macOS and Python leave behind.
HIDDEN = re.compile(r"\.|~\$|(thumbs\.db|desktop\.ini|__macosx|__pycache__)$", re.IGNORECASE)

logger = logging.getLogger("moot.files")


def read_file(path: str | os.PathLike[str], encoding: str | None = None) -> Message | list[Message]:
    """Read a file as a `Message` to use in a task, labelled with the file's name.

    A folder gives a list with one message for each file. Files in the folder that cannot be read are skipped, and a
    last message, which has no `file`, names them. `encoding` is needed only if a text file's encoding cannot be
    detected.
    """
    messages = read_files([Path(path)], encoding)
    return messages if Path(path).is_dir() else messages[0]


def read_files(paths: Sequence[Path], encoding: str | None = None) -> list[Message]:
    """Read files and folders as messages.

    A file in a folder is skipped if it cannot be read. The log and a last message both name the skipped files.

    One `InputError` lists all other failures: files in `paths` that cannot be read, and folders with no readable file.
    """
    found = [(path, _files_at(path)) for path in paths]
    names = Counter(name for _, files in found for name in files.values())
    messages: list[Message] = []
    problems: list[str] = []
    #: Why each file was skipped. The key has the file's path, for the user. The value has its label, for the team.
    skipped: dict[str, str] = {}
    size = 0
    for given, files in found:
        failures = {}
        for path, name in files.items():
            label = name if names[name] == 1 else path.as_posix()
            try:
                source = path if path == given else confine(given, path, str(path))
                messages.append(as_message(source, label, encoding, str(path)))
            except InputError as error:
                failures[error.cause] = error.cause.replace(legible(str(path)), legible(label))
                continue
            size += len(messages[-1].content)
            if size > MAX_TOTAL_BYTES:
                raise InputError(f"the files hold more than the limit of {MAX_TOTAL_BYTES >> 20} MB of text and images")
        if given not in files and len(files) - len(failures) == 1:
            messages[-1].metadata["alone_in_folder"] = True  # otherwise `Map` would use the file's lines as its items
        if len(failures) < len(files):
            skipped |= failures
        else:
            problems += [*failures] if given in files else [f"nothing in the folder {given} can be read:", *failures]
    if problems:
        raise InputError("\n".join(at_most(20, problems)))
    return [*messages, _report(skipped, messages)] if skipped else messages


def _files_at(path: Path) -> dict[Path, str]:
    """The file at `path`, or the files in that folder, each with its name."""
    if not os.path.isdir(path):  # noqa: PTH112 (a path that cannot be looked at is reported when it is opened)
        return {path: path.name}
    if inside := walk(path, path):
        return {each: each.relative_to(path).as_posix() for each in inside}
    raise InputError(f"the folder {path} holds no files, other than hidden ones")


def _report(skipped: dict[str, str], read: list[Message]) -> Message:
    """Warn the user of skipped files. Return a note for the team, in the language of the files that were read."""
    for cause in skipped:
        logger.warning("Skipped a file: %s", _on_one_line(cause))
    language = next(filter(None, (language_of(each.text) for each in read if not each.image)), None)
    causes = "\n".join(f"- {_on_one_line(cause)}" for cause in at_most(20, [*skipped.values()]))
    note = Wording(language or "en")("files.skipped", causes=causes)
    return Message(note, "skipped files", metadata={"skipped": len(skipped)})


def _on_one_line(text: str) -> str:
    """Escape control characters. A file's name may contain a line end or a terminal code."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], legible(text))


def as_message(path: Path, name: str, encoding: str | None, shown: str) -> Message:
    name, raw = legible(name), _load(path, shown)
    if kind := _image_kind(raw):
        content = f"data:image/{kind};base64,{b64encode(raw).decode()}"
    else:
        content = "\n".join(map(str, _parts(raw, Path(name).suffix.lower(), shown, encoding)))
    return Message(content, name, metadata={"file": name}, file=name)


def read_pages(path: Path, shown: str, encoding: str | None = None) -> list[tuple[int | None, str]]:
    """A file's text by the number of its page or slide, or all of it under None if the format has no pages.

    Pages without text are left out. `shown` is the file's name in errors.
    """
    raw = _load(path, shown)
    if _image_kind(raw):
        raise InputError(f"{shown} is an image, which has no text to read")
    parts = _parts(raw, path.suffix.lower(), shown, encoding)
    if pages := [part for part in parts if isinstance(part, Page)]:
        return [(page.number, page.text) for page in pages if page.text]
    return [(None, "\n".join(map(str, parts)))]


def _image_kind(raw: bytes) -> str | None:
    return next((kind for kind, signature in IMAGES.items() if re.match(signature, raw)), None)


def _parts(raw: bytes, suffix: str, shown: str, encoding: str | None) -> list[str | Page]:
    from moot.files import _documents as documents, _html as html, _tables as tables

    if not raw:
        raise InputError(f"{shown} is empty")
    if suffix in documents.READERS:
        return documents.read(raw, suffix, shown)
    if suffix in html.SUFFIXES:
        return documents.read_web_page(_decode(raw, shown, encoding or html.declared_encoding(raw)), suffix, shown)
    text = _decode(raw, shown, encoding)
    if suffix in tables.SEPARATORS:
        text = tables.read(text, suffix, shown)
    if not text or text.isspace():
        raise InputError(f"{shown} has no text: it is blank")
    return [text]


def at_most(most: int, items: list[str]) -> list[str]:
    """The first items, and then how many more there are."""
    return [*items[:most], f"[and {len(items) - most:,} more]"] if len(items) > most else items


def legible(name: str) -> str:
    """Escape the bytes of a file name that are not valid Unicode, because no journal or request can hold them."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def confine(folder: Path, path: Path, shown: str) -> Path:
    """Resolve a path's links. Raise `InputError` if it leads out of the folder, or to a hidden or special file."""
    real, root = Path(os.path.realpath(path)), os.path.realpath(folder)
    if not real.is_relative_to(root):
        raise InputError(f"{shown} leads out of the folder")
    if any(map(HIDDEN.match, real.relative_to(root).parts)):
        raise InputError(f"{shown} is hidden, or leads to something hidden")
    if real.is_fifo() or real.is_char_device():  # reading such a file could block for ever
        raise InputError(f"{shown} is not an ordinary file")
    return real


def entries(folder: Path) -> list[Path]:
    try:
        return sorted(each for each in folder.iterdir() if not HIDDEN.match(each.name))
    except OSError as error:
        raise InputError(f"cannot list {folder}: {error.strerror}") from None


def walk(root: Path, start: Path) -> list[Path]:
    """The files below `start`, in order. The limits are checked before any is read."""

    def below(folder: Path, depth: int) -> Iterator[Path]:
        if depth > MAX_DEPTH:
            raise InputError(f"{start} has folders nested past the limit of {MAX_DEPTH} levels")
        for each in entries(folder):
            if not each.is_dir() or not each.resolve().is_relative_to(root.resolve()):
                yield each  # a link that leads out is left for `confine` to report
            elif not os.access(each, os.R_OK | os.X_OK):
                yield each  # like an unreadable file, this folder is reported when it is opened
            elif not each.is_symlink():  # skip links within the root, whose files are read under their own names
                yield from below(each, depth + 1)

    files, size = [], 0
    try:
        for each in below(start, 0):
            files.append(each)
            own = each.lstat().st_size
            size += own if own <= MAX_FILE_BYTES else 0  # a larger file is refused on its own
            if len(files) > MAX_FILES or size > MAX_TOTAL_BYTES:
                limit = f"{MAX_FILES:,} files" if len(files) > MAX_FILES else f"{MAX_TOTAL_BYTES >> 20} MB"
                raise InputError(f"{start} holds more than the limit of {limit}; name a smaller folder")
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    return files


def read_text(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    return _decode(_load(Path(path), path), path, encoding)


def read_stream(file: BinaryIO, shown: object, encoding: str | None = None) -> str:
    return _decode(_take(file, shown), shown, encoding)


def _load(path: Path, shown: object) -> bytes:
    refuse_journal(path, shown)
    try:
        with path.open("rb") as file:
            return _take(file, shown)
    except OSError as error:
        raise InputError(f"cannot read {shown}: {error.strerror}") from None


def _take(file: BinaryIO, shown: object) -> bytes:
    if len(raw := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
        raise InputError(f"{shown} is larger than the limit of {MAX_FILE_BYTES >> 20} MB")
    return raw


def _decode(raw: bytes, shown: object, encoding: str | None) -> str:
    """Decode a text in any encoding, normalize its line ends, and remove terminal codes."""
    import chardet

    sample = re.sub(ESCAPES.encode(), b"", raw)  # chardet takes terminal codes for a sign of binary data
    encoding = encoding or chardet.detect(sample, include_encodings=ENCODINGS, max_bytes=MAX_FILE_BYTES)["encoding"]
    if encoding is None:
        raise InputError(f"{shown} is not a text file; save it as text, .xlsx, .docx, .pptx, .pdf, .png or .jpg")
    try:
        text = raw.decode(encoding)
    except (UnicodeError, LookupError) as error:
        raise InputError(f"cannot read {shown} as {encoding}: {error}") from None
    return re.sub(ESCAPES, "", text).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
