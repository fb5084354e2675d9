"""Parses YAML into a tree of text with line numbers. The code that uses a scalar decides its type."""

import math
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from moot.core._errors import InputError, unknown
from moot.files._reading import read_text

MAX_BYTES = 1024 * 1024
MAX_NESTING = 100
#: Limits on the file's size, where each alias counts as a full copy of its anchor.
MAX_VALUES, MAX_CHARACTERS = 100_000, 10_000_000

#: Patterns of common mistakes in a line, each with a hint. The line is never quoted, since it may hold an API key.
_HINTS = (
    (r"^ *\t|:\t", "There is a tab; indent YAML with spaces."),
    (r"^ *[\u3000\xa0]|:[\u3000\xa0]", "There is a full-width or no-break space; type plain spaces."),
    (r"(^[ -]*|[{,] *)\w+ ?：|\.py：", "There is a full-width colon (：); type ':' and a space."),
    (r"[\[{][^\]}\"']*[，、]|: *[【｛［]", "There is a full-width comma or bracket; type , [ ] { } instead."),
    (r"[:\[,-] *[“”‘’]", "There are curly quotes; type straight ones."),
    (r"[Ａ-Ｚａ-ｚ０-９]", "There are full-width letters or digits; type plain ones."),
    (r"^```", "Remove the Markdown fence around the file."),
    (r"\.py: ", "Write module.py:name with no space."),
    (r"^[ -]*\w+(:[^\s:]| ?=)[^:]*$", "A key is followed by a colon and a space."),
    (r"[\[{].*[^\"']\$\{", "Inside { } or [ ], put quotes around ${NAME}."),
    (r"\{.*: [^\"'\[{]*,[^:]*[,}]", "Inside { }, text with a comma needs quotes, and a number takes no commas."),
    (r"^[ -]*\w+: +([*!%@`]|[^\"'\[{]*: )", "Text that holds ': ' or starts with a symbol needs quotes."),
)
_SECRET = re.compile(r"(?<=key)[\s:：=].*|\bsk-.*|(?=[A-Za-z_-]*\d)[A-Za-z0-9_-]{20,}.*", re.IGNORECASE | re.DOTALL)
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]{0,17})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


@dataclass(frozen=True)
class YamlSource:
    path: Path
    lines: list[str]

    def error(self, line: int, cause: str, *also: int) -> InputError:
        texts = {each: self.lines[each - 1][:200] for each in (line, *also) if 0 < each <= len(self.lines)}
        hints = (f"\nLine {n}: {hint}" for pattern, hint in _HINTS for n in texts if re.search(pattern, texts[n]))
        return InputError(f"{self.path}:{line}: {cause}{next(hints, '')}")


@dataclass(frozen=True)
class YamlNode:
    source: YamlSource
    line: int
    #: Text, a list of nodes, or a dictionary of nodes.
    value: Any
    #: Whether this is a scalar written without quotes.
    plain: bool = False
    keys: dict[str, "YamlNode"] = field(default_factory=dict)
    height: int = 0
    #: The text before its variables were filled in.
    written: str = ""

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    @property
    def shown(self) -> str:
        """The text to quote in an error, without anything that may be an API key written here by mistake."""
        return _SECRET.sub("…", (self.written or self.text)[:80])

    @property
    def null(self) -> bool:
        return self.plain and self.value in ("", "~", "null", "Null", "NULL")

    @property
    def empty(self) -> bool:
        """Nothing is written here, not even `null`."""
        return self.plain and not self.value

    def error(self, cause: str) -> InputError:
        return self.source.error(self.line, cause)

    def unknown(self, what: str, valid: Iterable[str]) -> InputError:
        return self.error(unknown(what, self.shown, valid))

    def entries(self, what: str) -> dict[str, "YamlNode"]:
        if not (self.null or isinstance(self.value, dict)):
            raise self.error(f"{what} must be a mapping, written as `name: value`")
        return {} if self.null else dict(self.value)

    def without(self, names: Collection[str]) -> "YamlNode":
        """Return a copy of this mapping without the keys in `names`."""
        keys = {name: key for name, key in self.keys.items() if name not in names}
        return replace(self, value={name: self.value[name] for name in keys}, keys=keys)

    def walk(self) -> Iterator["YamlNode"]:
        yield self
        if not isinstance(self.value, str):
            for child in self.value.values() if isinstance(self.value, dict) else self.value:
                yield from child.walk()

    def data(self) -> Any:
        """Return the node as plain data, for use when no annotation gives its type. `no` and `007` stay text."""
        if isinstance(self.value, dict):
            return {key: each.data() for key, each in self.value.items()}
        if isinstance(self.value, list):
            return [each.data() for each in self.value]
        if self.plain and _NUMBER.fullmatch(self.value) and math.isfinite(float(self.value)):
            return int(self.value) if self.value.lstrip("+-").isdigit() else float(self.value)
        if self.plain and self.value.lower() in ("true", "false"):
            return self.value.lower() == "true"
        return None if self.null else self.value


def parse(path: Path) -> YamlNode:
    try:
        size = path.stat().st_size
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    if size > MAX_BYTES:
        raise InputError(f"{path} is larger than a team file's limit of {MAX_BYTES >> 20} MB")
    text = read_text(path)
    composer = _Composer(YamlSource(path, text.split("\n")), text)
    starts = (event for event in composer.events if isinstance(event, events.DocumentStartEvent))
    documents = [node for _ in starts if not (node := composer.node(next(composer.events), 0)).null]
    if not documents:
        raise composer.source.error(1, "the file is empty; it needs at least `agents:` and `team:`")
    if len(documents) > 1:
        raise documents[1].error("a second YAML document starts here; remove the `---` above it")
    return documents[0]


class _Composer:
    """Builds nodes from the parser's events, so that no YAML objects are made and reading stops at once at a limit."""

    def __init__(self, source: YamlSource, text: str) -> None:
        self.source, self.events = source, self._events(text)
        self._anchors: dict[str, tuple[YamlNode, int, int]] = {}
        self._values = self._characters = 0

    def _events(self, text: str) -> Iterator[Any]:
        line = 1
        try:
            for event in YAML(typ="safe", pure=True).parse(text):
                line = event.end_mark.line + 1
                yield event
        except MarkedYAMLError as error:
            at, start = ((mark or error.problem_mark).line + 1 for mark in (error.problem_mark, error.context_mark))
            # The parser notices an unclosed quote, bracket or key only later, so report the line where it began.
            if re.search("simple key|quoted|flow (seq|map)", error.context or ""):
                at, start = start, at
            elif "mapping values" in str(error.problem):  # a key with no colon on the line above may be the cause
                start = at - 1
            cause = _SECRET.sub("…", str(error.problem)) + (f" {error.context}" if error.context else "")
            raise self.source.error(at, f"this is not valid YAML: {cause}", start, line) from None
        except ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise self.source.error(line, f"remove the control character U+{error.character:04X}") from None
        except (AssertionError, ValueError, OverflowError):  # raised for a bad %YAML line or \U escape
            raise self.source.error(line, "this is not valid YAML: a directive or an escape is wrong") from None

    def node(self, event: Any, depth: int) -> YamlNode:
        here = YamlNode(self.source, event.start_mark.line + 1, "")
        before = self._values, self._characters
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise here.error("this *alias has no &anchor above it, or is inside its own &anchor")
            node, values, characters = self._anchors[event.anchor]
            self._count(here, depth + node.height, values, characters)
            return node
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise here.error("YAML tags (!name) are not allowed; name a Python object as module.py:name")
        self._count(here, depth, 1, len(getattr(event, "value", "")))
        if isinstance(event, events.ScalarEvent):
            try:  # JSON writes an emoji as two escapes
                text = event.value.encode("utf-16", "surrogatepass").decode("utf-16")
            except UnicodeError:
                raise here.error("a \\u escape here is only half of a character") from None
            node = YamlNode(self.source, here.line, text, not event.style and not event.tag)
        else:
            children = []
            while not isinstance(inner := next(self.events), events.CollectionEndEvent):
                children.append(self.node(inner, depth + 1))
            value, keys = _pairs(children) if isinstance(event, events.MappingStartEvent) else (children, {})
            node = YamlNode(
                self.source, here.line, value, False, keys, 1 + max((c.height for c in children), default=0)
            )
        if event.anchor:
            self._anchors[event.anchor] = node, self._values - before[0], self._characters - before[1]
        return node

    def _count(self, here: YamlNode, depth: int, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if depth > MAX_NESTING:
            raise here.error(f"this is nested past the limit of {MAX_NESTING} levels")
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
            raise here.error(f"with its aliases written out, the file exceeds the limit of {limit}")


def _pairs(children: list[YamlNode]) -> tuple[dict[str, YamlNode], dict[str, YamlNode]]:
    values: dict[str, YamlNode] = {}
    keys: dict[str, YamlNode] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.value, str):
            raise key.error("a key must be text; put quotes around text that starts with { or [")
        if key.text in keys:
            raise key.error(f"{key.shown!r} is given twice; it is also on line {keys[key.text].line}")
        # The parser gives an empty value the position of whatever follows it, so use the key's line instead.
        keys[key.text], values[key.text] = key, YamlNode(key.source, key.line, "", True) if value.empty else value
    if merged := values.pop("<<", None):
        del keys["<<"]
        for each in merged.value if isinstance(merged.value, list) else [merged]:
            values, keys = each.entries("the value of <<") | values, each.keys | keys
    return values, keys
