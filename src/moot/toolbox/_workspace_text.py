"""Reads a file's text exactly as it is, and edits it without changing any other byte."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE, BOM_UTF32_BE, BOM_UTF32_LE
from contextlib import suppress
from difflib import get_close_matches
from io import StringIO
from itertools import islice
from typing import NamedTuple

from moot.core._wording import Phrase
from moot.toolbox._workspace_errors import Refusal

BOM = "\ufeff"
#: These codecs keep the byte order mark in the text, so it is written back.
MARKED = {BOM_UTF32_LE: "utf-32-le", BOM_UTF32_BE: "utf-32-be", BOM_UTF16_LE: "utf-16-le", BOM_UTF16_BE: "utf-16-be"}
LEGACY = ["gb18030", "big5", "cp932", "cp1252"]
MOST_NAMED, MOST_COMPARED = 10, 5000


class Text(NamedTuple):
    path: str
    text: str
    encoding: str = "utf-8"

    @classmethod
    def of(cls, path: str, raw: bytes) -> "Text":
        """Decode a file, with an encoding that gives exactly the same bytes when the text is encoded again."""
        marked = next((name for mark, name in MARKED.items() if raw.startswith(mark)), None)
        if not marked and b"\0" in raw:
            raise Refusal("binary", path=path, size=f"{len(raw):,}")
        with suppress(UnicodeError):
            return cls(path, raw.decode(marked or "utf-8"), marked or "utf-8")
        import chardet

        # Source code is mostly ASCII, which says nothing of its encoding.
        sample = b"\n".join(islice((line for line in raw.split(b"\n") if not line.isascii()), 1000))
        with suppress(UnicodeError, LookupError):
            guess = chardet.detect(sample, include_encodings=LEGACY)["encoding"] or "latin-1"
            if (text := raw.decode(guess)).encode(guess) == raw:
                return cls(path, text, guess)
        return cls(path, raw.decode("latin-1"), "latin-1")

    def lines(self) -> list[str]:
        return _lines(self.text)

    def line_at(self, position: int) -> int:
        return self.text.count("\n", 0, position) + 1

    def rewritten(self, text: str) -> bytes:
        """Encode new text for this file, with the file's encoding and line ends."""
        if self.text.count("\r\n") * 2 > self.text.count("\n") and "\r\n" not in text:
            text = text.replace("\n", "\r\n")
        return self._encoded(text)

    def edited(self, old: str, new: str) -> tuple[bytes, int]:
        """Replace the only occurrence of `old` with `new`. Return the new bytes, and the line where the edit begins."""
        if self.text.startswith(BOM):
            old, new = old.removeprefix(BOM), new.removeprefix(BOM)
        if not old or old == new:
            raise Refusal("no_change" if old else "no_old")
        start, end = self._only_place(old).span()
        body = self.text[:start] + self._with_line_ends(new, start, end) + self.text[end:]
        return self._encoded(body), self.line_at(start)

    def _only_place(self, old: str) -> re.Match[str]:
        pattern = any_line_ends(old)
        places: list[re.Match[str]] = []
        # Matches may overlap, as those of "aa" do in "aaa".
        while len(places) <= MOST_NAMED and (
            found := pattern.search(self.text, places[-1].start() + 1 if places else 0)
        ):
            places.append(found)
        if len(places) > 1:
            lines = ", ".join(str(self.line_at(each.start())) for each in places[:MOST_NAMED])
            raise Refusal("ambiguous", path=self.path, lines=lines + "…" * (len(places) > MOST_NAMED))
        if not places:
            raise Refusal("no_match", path=self.path, nearest=self._nearest(old))
        return places[0]

    def _nearest(self, old: str) -> Phrase | str:
        """Find the first line of `old` that the file lacks, and return a hint that names the most similar line."""
        lines = [line.rstrip("\r\n")[:200] for line in self.lines()[:MOST_COMPARED]]
        wanted = [line[:200] for line in old.splitlines()[:200] if line.strip()]
        lacking = next((line for line in wanted if line not in lines), "")
        bare = [line.strip() for line in lines]
        for close in get_close_matches(lacking.strip(), bare, 1) if lacking else ():
            return Phrase("workspace.nearest", line=bare.index(close) + 1, text=lines[bare.index(close)])
        return ""

    def _with_line_ends(self, new: str, start: int, end: int) -> str:
        """Set the line ends of `new`. A line that stays keeps its end. New lines end like the first edited line."""
        nearest = after if (after := self.text.find("\n", start)) >= 0 else self.text.rfind("\n")
        usual = "\r\n" if nearest > 0 and self.text[nearest - 1] == "\r" else "\n"
        kept = {_without_end(line): line for line in _lines(self.text[start:end]) if line.endswith("\n")}
        return "".join(
            kept.get(_without_end(line), _without_end(line) + usual) if line.endswith("\n") else line
            for line in _lines(new)
        )

    def _encoded(self, text: str) -> bytes:
        if self.text.startswith(BOM) and not text.startswith(BOM):
            text = BOM + text
        try:
            return text.encode(self.encoding)
        except UnicodeEncodeError as error:
            raise Refusal("encoding", path=self.path, encoding=self.encoding, text=repr(text[error.start])) from None


def any_line_ends(text: str, flags: re.RegexFlag = re.NOFLAG) -> re.Pattern[str]:
    """Return a pattern that matches `text` with LF or CRLF line ends. Models do not reproduce carriage returns."""
    return re.compile(r"(?:\r\n|(?<!\r)\n)".join(map(re.escape, re.split(r"\r?\n", text))), flags)


def _lines(text: str) -> list[str]:
    """Split a text into lines. Only a line feed ends a line, as in git and compilers."""
    return StringIO(text, newline="\n").readlines()


def _without_end(line: str) -> str:
    return line.removesuffix("\n").removesuffix("\r")
