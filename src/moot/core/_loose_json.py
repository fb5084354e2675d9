"""Reads JSON as models write it. A mistake that has only one meaning is accepted, and any other is refused.

The parser accepts trailing commas, single and curly quotes, Python's True, False and None, bare keys, comments, raw
line breaks in strings, and full-width commas and colons between values. It never guesses in order to close, quote or
skip something. The time taken is linear in the length of the text.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

from moot.core._patterns import lazy

MAX_DEPTH = 150
#: How often the `json` module's decoder may fail on one text. Each failure costs time in proportion to the whole text.
_LIBRARY_ATTEMPTS = 8

# Some models write the two characters \n between values.
_SPACE = lazy(r"(?:[\s\ufeff\u200b]|\\[nrt])*+")
# "// 2" alone on the rest of a line may be a division.
_COMMENT = lazy(r"(?://(?! *+[0-9]++[ ,]*+\n)|#\s)[^\n]*+|/\*.*?(?:\*/|\Z)", re.DOTALL)
_STRINGS = {
    '"': lazy(r'"((?:[^"\\]++|\\.)*+)"', re.DOTALL),
    "'": lazy(r"'((?:[^'\\]++|\\.)*+)'", re.DOTALL),
    "“": lazy(r'“((?:[^“”"\\]++|\\.)*+)”', re.DOTALL),
}
_ESCAPE = lazy(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPES = {'"': '"', "\\": "\\", "/": "/", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_SURROGATE = lazy(r"\\u[dD][89a-fA-F]|[\ud800-\udfff]")
_BARE_KEY = lazy(r"\w[\w-]*+")
_WORD = lazy(r"[\w.+-]++")
_NUMBER = lazy(r"-?(?:0|[1-9][0-9]*+)(\.[0-9]++)?([eE][+-]?[0-9]++)?")
_THOUSANDS = lazy(r"，[0-9]{3}(?![0-9])")
_LITERALS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}

_FENCED = lazy(r"\s*+```(?:json[5c]?|[\w-]*+(?=\s))?(.*)```\s*", re.DOTALL | re.IGNORECASE)
_DEBRIS = lazy(
    r"(?:[\s,，]|\\n|```(?:json)?|<[|｜][^<>\s]{1,40}>|\[/?TOOL_CALLS\]"
    r"|</?(?:\w{1,20}:)?(?:tool_calls?|function(?:_calls?)?|invoke|arguments|parameters?|arg_value|s)>)*+",
    re.IGNORECASE,
)

_LANDMARK = lazy(r"[\[\]{}]|```([\w+-]*+)\s*+")
_GROUP_MARK = lazy(r"""[\[\]{}"“':：]""")
_KEY_BEFORE = lazy(r"""["'”]\s*+[:：]\s*+\Z""")
_MORE_AFTER = lazy(r"""["']|\s*+[,，]?\s*+["'“][^"'”\n]{0,80}+["'”]\s*+[:：]""")
_CITATION = lazy(r"\[(?:[0-9]{1,3}| )\]")
_INTRODUCED = lazy(r"(?:[:：\n]|```\w*+)[ \t*`]*+\Z")
_FINAL = lazy(
    r"(?:^|[\n,.;，。；])[\s*#]*+"
    r"(?:(?:(?:so|and|but|here is|my|the)\s)*+final(?:ly| answer| result| output| version| json)?(?: is)?"
    r"|(?:所以|因此|我的)*+最终的?(?:答案|结果|输出|版本)?(?:是|为|如下)?)"
    r"[\s*:：,，]*+(?:```\w*+\s*+)?\Z",
    re.IGNORECASE,
)
#: How much of the prose before a value is read to tell what the value is.
_LEAD = 80


class Found(NamedTuple):
    """A JSON value in a text, and whether the words just before it call it the final answer."""

    value: Any
    final: bool = False


def read_value(text: str) -> Any:
    """Parse the whole text as one JSON value, which may be in a code fence. Raises `ValueError` with the reason."""
    fenced = _FENCED.fullmatch(text)
    reader = _Reader(fenced[1] if fenced else text)
    value = reader.read()
    # After a lone number, what looks like a comment may be arithmetic: 7 // 2.
    if reader.peek() if isinstance(value, dict | list) else reader.skip(_SPACE) < len(reader.text):
        reader.refuse("there is more text after the JSON value")
    return value


def read_objects(text: str) -> list[dict[str, Any]]:
    """Parse a tool call's arguments, which are one JSON object or several in a row. Raises ValueError."""
    return [each for each in _objects(text, encodings=2) if each] or [{}]


def _objects(text: str, encodings: int) -> list[dict[str, Any]]:
    reader = _Reader(text)
    objects: list[dict[str, Any]] = []
    while reader.skip(_DEBRIS) < len(text):
        first = text[reader.position]
        if first == "}" and objects:
            # An extra brace from the chat template is ignored only at the end. Elsewhere, an object closed too early.
            while text.startswith("}", reader.position):
                reader.position += 1
            if reader.skip(_DEBRIS) < len(text):
                reader.refuse("the object is closed before its end")
            break
        if objects and first not in '{"':
            reader.refuse("there is more text after the JSON object")
        value = reader.read()
        if isinstance(value, dict):
            objects.append(value)
        elif first == '"' and encodings and value.lstrip()[:1] in ("", "{", '"', "`"):
            objects += _objects(value, encodings - 1)
        elif objects:
            reader.refuse("there is more text after the JSON object")
        elif value is not None and value != []:
            raise ValueError('the arguments must be one JSON object, such as {"name": "value"}')
    return objects


def find_values(text: str) -> list[Found]:
    """Find the outermost JSON values in a text, in order. They may stand alone, in code fences or in prose.

    Each item has the `value`, and `final`: whether the words before it call it the final answer.

    Raises `ValueError` if the text holds any damaged JSON, because the damaged part may have been the answer.
    """
    try:
        return [Found(read_value(text))]
    except ValueError:
        pass
    reader = _Reader(text)
    found: list[Found] = []
    fenced: list[Found] = []
    doubt: ValueError | None = None
    prose_start, in_fence = 0, False
    while mark := _LANDMARK.search(text, reader.position):
        start = reader.position = mark.start()
        lead = text[max(prose_start, start - _LEAD) : start]
        if mark[0] in "]}":
            if found or doubt:
                reader.refuse(f"a {mark[0]} closes nothing; check the brackets, and escape quotes inside strings")
            reader.position += 1
        elif mark[0] not in "[{":
            reader.position, in_fence = mark.end(), not in_fence
            if in_fence and not text.startswith(("[", "{"), mark.end()) and (end := text.find("```", mark.end())) > 0:
                if mark[1].lower() not in ("", "json", "jsonc", "json5"):
                    reader.position = end  # Code in another language is not an answer.
                    continue
                try:
                    found.append(Found(read_value(text[mark.end() : end]), bool(_FINAL.search(lead))))
                except ValueError:
                    continue
                reader.position = prose_start = end
        else:
            try:
                value = reader.read()
            except ValueError as error:
                group_end = _end_of_prose_group(text, start)
                if group_end is None or group_end < reader.position:
                    raise
                if mark[0] == "[" and re.search("[0-9,，]", text[start:group_end]):
                    doubt = error
                reader.position = prose_start = group_end
                continue
            if _KEY_BEFORE.search(lead) or (_MORE_AFTER.match(text, reader.position) and lead[-1:] not in ('"', "'")):
                reader.refuse("this is only a part of a JSON value; check the brackets and quotes")
            if isinstance(value, list) and _is_citation_or_index(lead, text[start : reader.position]):
                doubt = ValueError("it is not clear which brackets hold the answer; give the JSON alone")
            else:
                found.append(Found(value, bool(_FINAL.search(lead))))
                if in_fence:
                    fenced.append(found[-1])
            prose_start = reader.position
    if doubt:
        # If some brackets may or may not be a list, drop the other lists too. Keep objects and values in code fences.
        certain = set(map(id, fenced))
        found = [each for each in found if id(each) in certain or not isinstance(each.value, list)]
        if not found:
            raise doubt
    return found


def json_in(text: str) -> Iterator[str]:
    """Yield each JSON value in a text as valid JSON, the last one first. Yield nothing if any JSON is damaged."""
    try:
        found = find_values(text)
    except ValueError:
        return
    for each in reversed(found):
        yield json.dumps(each.value)


def _is_citation_or_index(lead: str, brackets: str) -> bool:
    if lead[-1:].isascii() and lead[-1:].isalnum() and not lead.endswith("```json"):
        return True
    return bool(_CITATION.fullmatch(brackets)) and not _INTRODUCED.search(lead)


def _end_of_prose_group(text: str, start: int) -> int | None:
    """Return where brackets in prose, such as {this} or [1-3], end.

    Returns None if they hold quotes or keys, because they are then probably damaged JSON.
    """
    depth, in_braces = 0, False
    for mark in _GROUP_MARK.finditer(text, start):
        if mark[0] in "[{":
            depth, in_braces = depth + 1, in_braces or mark[0] == "{"
        elif mark[0] in "]}":
            depth -= 1
            if not depth:
                return mark.end()
        elif mark[0] not in ":：" or in_braces:
            return None
    return len(text)


def _object_of(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        written: dict[str, str] = {}
        for key, value in pairs:
            # Compared as JSON, because Python holds that 1 equals True.
            if written.setdefault(key, text := json.dumps(value, sort_keys=True)) != text:
                raise ValueError(f"the key {key[:40]!r} is given twice, with different values")
    return result


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a number that JSON can hold")
    return number


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        if not containers:
            return False
        level = [child for each in containers for child in (each.values() if isinstance(each, dict) else each)]
    return True


_decoder = json.JSONDecoder(object_pairs_hook=_object_of, parse_float=_finite, parse_constant=_finite)


class _Reader:
    """Reads values from a text, one after another. After a failure, `position` is as far as it has looked."""

    def __init__(self, text: str) -> None:
        self.text, self.position = text, 0
        self._library_attempts = _LIBRARY_ATTEMPTS
        self._quotes = {'"'}

    def read(self) -> Any:
        first = self.peek()
        start = self.position
        if self._library_attempts and first in ("{", "[", '"'):
            try:
                value, end = _decoder.raw_decode(self.text, start)
                if self.text.count("[", start, end) + self.text.count("{", start, end) > MAX_DEPTH and _too_deep(value):
                    raise RecursionError
                if _SURROGATE.search(self.text, start, end):
                    json.dumps(value, ensure_ascii=False).encode()
            except (ValueError, RecursionError):
                self._library_attempts -= 1
            else:
                self.position = end
                return value
        try:
            return self._value(0)
        except RecursionError:
            self.refuse("the JSON is nested too deeply")

    def skip(self, pattern: re.Pattern[str]) -> int:
        if match := pattern.match(self.text, self.position):
            self.position = match.end()
        return self.position

    def peek(self) -> str:
        """The next character that is not space or a comment, or "" at the end."""
        while comment := _COMMENT.match(self.text, self.skip(_SPACE)):
            self.position = comment.end()
            # A quote may be the real end of the string before it, and an ellipsis stands for values left out.
            if any(mark in comment[0] for mark in (*self._quotes, "...", "…")):
                self.refuse("JSON has no comments; write every value out, and escape quotes inside strings")
        return self.text[self.position : self.position + 1]

    def refuse(self, reason: str) -> NoReturn:
        near = self.text[max(0, self.position - 20) : self.position + 20]
        # repr() escapes lone surrogates, so that the message can always be stored and sent.
        raise ValueError(f"{reason} (near {near!r})" if near.strip() else reason)

    def _value(self, depth: int) -> Any:
        first = self.peek()
        if first in _STRINGS:
            return self._string(first)
        if first not in ("{", "["):
            return self._scalar()
        if depth >= MAX_DEPTH:
            self.refuse("the JSON is nested too deeply")
        self.position += 1
        closer = "}" if first == "{" else "]"
        items = []
        while self.peek() != closer:
            items.append((self._key(), self._value(depth + 1)) if first == "{" else self._value(depth + 1))
            if self.peek() in (",", "，"):
                self.position += 1
            elif self.peek() != closer:
                self._expected(f'a comma or {closer}; write a quote inside a string as \\"')
        self.position += 1
        return _object_of(items) if first == "{" else items

    def _key(self) -> str:
        if (first := self.peek()) in _STRINGS:
            key = self._string(first)
        elif bare := _BARE_KEY.match(self.text, self.position):
            key, self.position = bare[0], bare.end()
        else:
            self._expected("a key in double quotes")
        if self.peek() not in (":", "："):
            self._expected("a colon after the key")
        self.position += 1
        return key

    def _scalar(self) -> Any:
        word = _WORD.match(self.text, self.position)
        if word and word[0] in _LITERALS:
            self.position = word.end()
            return _LITERALS[word[0]]
        if not word or not (number := _NUMBER.fullmatch(word[0])):
            self._expected("a JSON value: text in double quotes, a plain number, true, false or null")
        self.position = word.end()
        if _THOUSANDS.match(self.text, self.position):
            self.refuse("write numbers without separators, and put an ASCII comma between values")
        if number[1] or number[2]:
            return _finite(word[0])
        try:
            return int(word[0])
        except ValueError:
            self.refuse("the number has too many digits")

    def _string(self, quote: str) -> str:
        if not (match := _STRINGS[quote].match(self.text, self.position)):
            self.refuse("a string is not closed; put it in ASCII double quotes")
        self.position = match.end()
        self._quotes.add(match[0][-1])
        has_line_break = "\n" in match[1]

        def unescape(escape: re.Match[str]) -> str:
            code = escape[1]
            if code == "n" and has_line_break:
                # In code that was pasted without escaping, \n stands for a backslash and an n.
                self.refuse("a string has both raw line breaks and \\n; write every line break as \\n")
            if len(code) > 1:
                return chr(int(code[1:], 16))
            if code != quote and code not in _ESCAPES:
                self.refuse("a string has an escape that JSON does not know; write a backslash as \\\\")
            return _ESCAPES.get(code, code)

        try:
            # The trip through UTF-16 joins surrogate pairs.
            return _ESCAPE.sub(unescape, match[1]).encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeError:
            self.refuse("a string has half of a surrogate pair; write the character itself")

    def _expected(self, what: str) -> NoReturn:
        self.refuse(f"expected {what}" if self.position < len(self.text) else "the JSON ends before it is complete")
