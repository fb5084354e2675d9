"""The work of a workspace's file tools. Each function runs in a thread, while the caller holds the folder's lock."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from moot.core._data import digest
from moot.core._tokens import estimate, head
from moot.core._wording import Lines, Phrase
from moot.files._reading import MAX_FILE_BYTES, at_most, legible
from moot.toolbox._globs import Globs
from moot.toolbox._workspace_access import Rules, Survey
from moot.toolbox._workspace_errors import Refusal
from moot.toolbox._workspace_text import Text, any_line_ends
from moot.toolbox._workspace_writing import make_folders, put_file

#: The size of a page, which must fit within the 8,000 tokens of one tool result.
PAGE_TOKENS = 6000
MOST_LISTED, MOST_FOUND, MOST_NAMED, LINE_WIDTH = 200, 50, 10, 200


class Edit(NamedTuple):
    path: str
    line: int
    #: The digests of the file before and after the edit.
    before: str
    after: str
    content: bytes


def read(rules: Rules, given: str, start: int, end: int | None) -> str | Phrase:
    survey, path = _find(rules, given)
    lines, start = Text.of(given, _load(survey, path)).lines(), max(start, 1)
    if not lines:
        return Phrase("workspace.empty")
    last = min(end, len(lines)) if end and end > 0 else len(lines)
    if start > last:
        raise Refusal("no_lines", path=given, count=len(lines))
    shown, room = list[str](), PAGE_TOKENS
    for line in islice(lines, start - 1, last):
        if (room := room - estimate(line[: 4 * PAGE_TOKENS])) < 0:
            break
        shown.append(line)
    if not shown:
        part = head(lines[start - 1], PAGE_TOKENS)
        return Lines(part, Phrase("workspace.long_line", line=start, count=len(lines), size=len(lines[start - 1])))
    if len(shown) == len(lines):
        return "".join(shown)
    reached = start + len(shown) - 1
    more = Phrase("workspace.read_on", start=reached + 1) if reached < last else ""
    place = Phrase("workspace.lines", start=start, end=reached, count=len(lines), more=more)
    return Lines("".join(shown), place, separator="" if shown[-1].endswith("\n") else "\n")


def listing(rules: Rules, pattern: str) -> Phrase:
    survey, paths = _matching(rules, pattern)
    paths.sort(key=lambda path: path.count("/"))  # in a large repository, the top levels are the most useful
    shown = sorted(legible(path) for path in paths[:MOST_LISTED] if not survey.is_secret(path))
    if rest := paths[MOST_LISTED:]:
        depth = len(Path(os.path.commonpath(paths)).parts) + 1
        folders = Counter("/".join(path.split("/")[:-1][:depth]) or "." for path in rest)
        places = at_most(2 * MOST_NAMED, [f"{legible(name)}/ ({count:,})" for name, count in folders.most_common()])
        return Lines(*shown, Phrase("workspace.more_files", count=f"{len(rest):,}", folders=", ".join(places)))
    return Lines(*shown) if shown else Phrase("workspace.no_files", pattern=pattern or "*")


def search(rules: Rules, text: str, pattern: str) -> Phrase:
    if not text:
        raise Refusal("no_text")
    survey, paths = _matching(rules, pattern)
    if not paths:
        return Phrase("workspace.no_files", pattern=pattern or "*")
    wanted, count, shown, too_large = any_line_ends(text, re.IGNORECASE), 0, list[str](), []
    for path in paths:
        if not (entry := survey.entries[path]).is_file(follow_symlinks=False) or survey.is_secret(path):
            continue  # a link's target is searched under its own name
        try:
            if entry.stat().st_size > MAX_FILE_BYTES:
                too_large.append(legible(path))
                continue
            whole = Text.of(path, _load(survey, path)).text
        except (Refusal, OSError):  # the file is not text, or was just deleted
            continue
        for number, line in _places(wanted, whole):
            if (count := count + 1) <= MOST_FOUND:
                shown.append(f"{legible(path)}:{number}: {line}")
    notes = [] if count else [Phrase("workspace.not_found")]
    if count > MOST_FOUND:
        notes.append(Phrase("workspace.more_lines", count=f"{count - MOST_FOUND:,}"))
    if too_large:
        notes.append(Phrase("workspace.not_searched", names=", ".join(at_most(MOST_NAMED, too_large))))
    return Lines(*shown, *notes)


def write(rules: Rules, given: str, text: str) -> str:
    """Write a file, and return its real path relative to the root."""
    survey, path = _find_to_change(rules, given)
    real, earlier = survey.root / path, Text(given, "")
    if given.endswith("/") or (real.exists() and not real.is_file()):
        raise Refusal("not_a_file", path=given)
    if real.exists():
        earlier = Text.of(given, _load(survey, path))
    content = _within_size(earlier.rewritten(text), given)
    make_folders(real.parent)
    put_file(real, BytesIO(content))
    return path


def plan_edit(rules: Rules, given: str, old: str, new: str) -> Edit:
    survey, path = _find_to_change(rules, given)
    raw = _load(survey, path)
    content, line = Text.of(given, raw).edited(old, new)
    return Edit(path, line, digest(raw), digest(content), _within_size(content, given))


def apply_edit(rules: Rules, edit: Edit) -> None:
    real = rules.root / edit.path
    if digest(real.read_bytes()) != edit.before:
        raise Refusal("changed_meanwhile", path=edit.path)
    put_file(real, BytesIO(edit.content))


def finish_edit(rules: Rules, given: str, old: str, new: str, before: str, after: str) -> None:
    """Make a planned edit after an interruption, unless the file shows that the edit was already made."""
    now = digest(_load(*_find(rules, given)))
    if now == before:
        apply_edit(rules, plan_edit(rules, given, old, new))
    elif now != after:
        raise Refusal("changed_meanwhile", path=given)


def _relative(rules: Rules, given: str) -> str:
    """Make a path relative to the workspace. Commands print absolute paths, which a model may copy."""
    return given.removeprefix(f"{rules.root}/") if given != str(rules.root) else ""


def _find(rules: Rules, given: str) -> tuple[Survey, str]:
    survey = Survey(rules, into=_relative(rules, given).removeprefix("./"))
    return survey, survey.find(given)


def _find_to_change(rules: Rules, given: str) -> tuple[Survey, str]:
    survey, path = _find(rules, given)
    if not path:
        raise Refusal("not_a_file", path=given)
    survey.check_change(path)
    if (real := survey.root / path).exists() and not real.stat().st_mode & 0o222:
        raise Refusal("read_only", path=given)
    return survey, path


def _load(survey: Survey, path: str) -> bytes:
    real = survey.root / path
    if not real.exists():
        alike = sorted(legible(each) for each in survey.files() if f"/{each}".lower().endswith(f"/{real.name.lower()}"))
        hint = Phrase("workspace.alike", names=", ".join(at_most(MOST_NAMED, alike))) if alike else ""
        raise Refusal("missing", path=path, hint=hint)
    if not real.is_file():
        raise Refusal("not_a_file", path=path or ".")
    with real.open("rb") as file:
        return _within_size(file.read(min(real.stat().st_size, MAX_FILE_BYTES) + 1), path)


def _within_size(content: bytes, path: str) -> bytes:
    if len(content) > MAX_FILE_BYTES:
        raise Refusal("too_large", path=path, size=MAX_FILE_BYTES >> 20)
    return content


def _matching(rules: Rules, pattern: str) -> tuple[Survey, list[str]]:
    if len(pattern) > 1000:
        raise Refusal("bad_path", path=repr(pattern[:200]))
    pattern = _relative(rules, pattern)
    survey, globs = Survey(rules, into=pattern.removeprefix("./")), Globs([pattern])
    return survey, sorted(filter(globs.cover, survey.files()))


def _places(wanted: re.Pattern[str], text: str) -> Iterator[tuple[int, str]]:
    """The number of each line with a match, and as much of the line as fits around the match."""
    number, position = 1, 0
    while found := wanted.search(text, position):
        start = text.rfind("\n", 0, found.start()) + 1
        end = after if (after := text.find("\n", found.start())) >= 0 else len(text)
        number += text.count("\n", position, start)
        left = max(start, min(found.start() - LINE_WIDTH // 4, end - LINE_WIDTH))
        right = min(end, left + LINE_WIDTH)
        yield number, "…" * (left > start) + text[left:right].rstrip("\r") + "…" * (right < end)
        number, position = number + 1, end + 1
