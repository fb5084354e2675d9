"""Tool calls that a model wrote as text, because its server has no parser for them or the parser failed."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from moot.core._data import encode
from moot.core._loose_json import read_objects, read_value
from moot.core._markdown import CodeSpans
from moot.core._patterns import lazy
from moot.core.requests import ToolCall, ToolSpec

_PREFIX = r"(?:\w+:|[|｜]DSML[|｜])?"
#: Matches the start of a call in a chat template's markup. A tag with no call after it is only a mention.
_MARKUP = lazy(
    rf"(?<![`\"'“「])(?:<{_PREFIX}(?:tool_calls?|function_calls?|tool_use|tool_code)>\s*(?:[\[{{<]|[\w.-]+\s*[(<{{]|\Z)"
    rf"|<function=|<{_PREFIX}invoke name=|<[|｜]DSML[|｜]|<[|｜](?:tool.calls?|python_tag|plugin|action_start)"
    r"|(?:<\|start\|>assistant[^<\n]{0,80})?<\|channel\|>commentary|\[TOOL_CALLS\]\s*[\[\w]|✿FUNCTION✿|^```tool_code)",
    re.MULTILINE,
)
_WRAPPER = lazy(rf"\s*</?{_PREFIX}(?:tool_calls?|function_calls?)>|\s*\[TOOL_CALLS\]|\s*<\|python_tag\|>")
_FENCE = lazy(r"```[\w-]*\n(.*)\n```", re.DOTALL)
_HARMONY = lazy(
    r"(?:<\|(?:start|channel)\|>\w+ ?)+to=([\w.-]+)[^{]{0,80}<\|message\|>(.*?)(?:<\|(?:call|end)\|>|\Z)", re.DOTALL
)
#: For each format in XML: a call with its name and body, and a parameter with its name and value.
_XML = [
    (lazy(call, re.DOTALL), lazy(parameter, re.DOTALL))
    for call, parameter in (
        (r"<function=([\w.-]+)>(.*?)</function>", r"\s*<parameter=([^>]+)>\n?(.*?)\n?</parameter>"),
        (
            rf'<{_PREFIX}invoke name="([\w.-]+)">(.*?)</{_PREFIX}invoke>',
            rf'\s*<{_PREFIX}parameter name="([^"]+)"[^>]*>(.*?)</{_PREFIX}parameter>',
        ),
        (
            r"([\w.-]+)(\s*<arg_key>.*?)(?=</tool_call>)",
            r"\s*<arg_key>([^<]+)</arg_key>\s*<arg_value>(.*?)</arg_value>",
        ),
    )
]
_JSON = lazy(r"[\[{].*?(?=</tool_calls?>|\Z)", re.DOTALL)
#: Matches tags that, inside a parameter's value, show that the value's closing tag is missing.
_NEXT_PARAMETER = lazy(rf"<(?:parameter=|function=|arg_key>|arg_value>|{_PREFIX}(?:parameter|invoke) name=)")
_NAME = r"""["'](?:name|tool)["']\s*:\s*["']([\w.-]+)["']"""
_ARGUMENTS = r"""["'](?:arguments|parameters|args)["']\s*:"""
#: Calls with no template's markup. They count only if the name is that of a tool on offer.
_UNMARKED = lazy(
    rf"{_NAME}\s*,\s*{_ARGUMENTS}|{_ARGUMENTS}[^\n]{{0,400}}?\}}\s*,\s*{_NAME}"
    r"|^Action ?[:：] *([\w.-]+)\s+Action Input ?[:：]|\A([\w.-]+)\n\{|^<([\w.-]+)>\s*<\w+>"
    r"|<function=([\w.-]+)>\s*<",
    re.MULTILINE,
)
_IN_PYTHON = lazy(r"""\[?([\w.]+)\((?=\s*(?:["'\[{\d)-]|\w+\s*=|True|False|None)).*\)\]?""", re.DOTALL)
_HAS_ARGUMENTS = lazy(rf"\{{|\w\(|</{_PREFIX}(?:parameter|arg_key|invoke)>")
_EXAMPLE = lazy(
    r"(?i)\b(?:example|for reference|format|syntax|e\.g|would (?:be|look)|looks? like|like (?:this|so))\b(?![./]\w)"
    r"|示例|例如|例子|比如|格式|写法|参考"
)
_HOLDS_BACK = lazy(
    r"(?i)\b(?:won['’]t|will not|refuse|shall I|should I|if you)\b"
    r"|(?:not|n['’]t|never) (?:\w+ ){0,2}(?:run|execut|call)"
    r"|不会|拒绝|如果[你您]|[不别勿未][^，。\n]{0,3}(?:执行|调用|运行)|[?？]\Z"
)
_ANNOUNCES = lazy(r"(?i)\b(?:let me|let['’]s|I['’]ll|I will|I need to|now)\b|让我|我[来将先]|现在|接下来")
#: The number of characters beside a call that are read to decide whether the model wants it run.
_NEARBY = 300


class UnreadableCall(Exception):
    """The text holds a call that cannot be run as it stands."""


def calls_in(text: str, offered: Callable[[], Mapping[str, ToolSpec]], typed: bool) -> tuple[str, list[ToolCall]]:
    """Return the text before the tool calls, and the calls. Calls count only if they are complete and end the text.

    If the answer is `typed`, bare JSON is a call only if it names an offered tool.
    """
    bare = text.strip()
    if not any(mark in bare for mark in "<{[(✿`"):
        return text, []
    if (fence := _FENCE.fullmatch(bare)) and "```" not in fence[1] and offered() and "tool_code" not in bare[:12]:
        bare = fence[1].strip()
    markup = None if typed and bare.startswith("{") else _first_markup(bare, offered)
    if markup:
        lead = bare[: markup.start()].strip()
        if _EXAMPLE.search(lead[-_NEARBY:]) and not offered():
            return text, []
        if _may_only_show(lead[-_NEARBY:]) or not CodeSpans(lead).balanced:
            raise UnreadableCall
        try:
            return lead, _read_markup(bare[markup.start() :], offered())
        except ValueError:
            raise UnreadableCall from None
    if not (tools := offered()):
        return text, []
    if bare.startswith(("{", "[")):
        try:
            calls = _read_json(bare)
        except ValueError:
            calls = []
        if calls and all(_is_offered(call.name, tools) for call in calls):
            return "", calls
    if not (typed and bare.startswith("{")) and _has_unmarked_call(bare, tools):
        raise UnreadableCall
    return text, []


def _is_offered(name: str, tools: Mapping[str, ToolSpec]) -> bool:
    return name in tools or name.rpartition(".")[2] in tools


def _first_markup(text: str, offered: Callable[[], Mapping[str, ToolSpec]]) -> re.Match[str] | None:
    """The first markup that is neither in code nor the subject of a sentence."""
    if not _MARKUP.search(text):
        return None
    code, tools = CodeSpans(text), offered()
    for found in _MARKUP.finditer(text):
        start = found.start()
        in_code = code.inline(start) or (code.balanced and code.fenced(start) and found[0] != "```tool_code")
        if not (in_code or _is_mentioned(text, start, tools)):
            return found
    return None


def _is_mentioned(text: str, start: int, tools: Mapping[str, ToolSpec]) -> bool:
    """Whether the markup here is a part of a sentence, with no arguments and no tool's name."""
    line, newline, _ = text[start : start + _NEARBY].partition("\n")
    if ">" not in line or _HAS_ARGUMENTS.search(line) or not tools.keys().isdisjoint(re.findall(r"[\w-]+", line)):
        return False
    if after := line.rpartition(">")[2].rstrip():
        return bool(re.match(r" \S+ |.*[^\w]\Z|.*[^\x00-\x7f]", after))
    return not newline and bool(re.search(r"\w ?\Z", text[max(start - 2, 0) : start]))


def _may_only_show(lead: str) -> bool:
    """Whether the text before a call leaves doubt that the model wants it run."""
    presents = lead.endswith((":", "：")) and not _ANNOUNCES.search(lead)
    return bool(presents or _EXAMPLE.search(lead) or _HOLDS_BACK.search(lead))


def _has_unmarked_call(text: str, tools: Mapping[str, ToolSpec]) -> bool:
    for candidate in (text, text.rpartition("\n")[2]):
        if (in_python := _IN_PYTHON.fullmatch(candidate)) and _is_offered(in_python[1], tools):
            return True
    starts = [found.start() for found in _UNMARKED.finditer(text) if _is_offered(found[found.lastindex or 0], tools)]
    if not starts:
        return False
    code = CodeSpans(text)
    return not all(code.inline(start) or (code.fenced(start) and _follows_example(text, start)) for start in starts)


def _follows_example(text: str, start: int) -> bool:
    lead = text[max(start - _NEARBY, 0) : start]
    return bool(_EXAMPLE.search(lead) and not _ANNOUNCES.search(lead))


def _read_markup(text: str, tools: Mapping[str, ToolSpec]) -> list[ToolCall]:
    calls: list[ToolCall] = []
    position = 0
    while position < len(text):
        if wrapper := _WRAPPER.match(text, position):
            position = wrapper.end()
        elif text[position].isspace():
            position += 1
        else:
            position, more = _read_call(text, position, tools)
            calls += more
    if not (calls and tools):
        raise ValueError("there is no call to run")
    return calls


def _read_call(text: str, position: int, tools: Mapping[str, ToolSpec]) -> tuple[int, list[ToolCall]]:
    if found := _JSON.match(text, position):
        return found.end(), _read_json(found[0])
    if found := _HARMONY.match(text, position):
        return found.end(), [ToolCall("", found[1], found[2])]
    for call, parameter in _XML:
        if found := call.match(text, position):
            name, body = found[1], found[2].strip()
            tool = tools.get(name) or tools.get(name.rpartition(".")[2])
            arguments = body if body.startswith("{") else _read_parameters(body, parameter, tool)
            return found.end(), [ToolCall("", name, arguments)]
    raise ValueError("this is in no known format")


def _read_parameters(body: str, parameter: re.Pattern[str], tool: ToolSpec | None) -> str:
    """Convert XML parameters to JSON. XML holds only text, so the tool's schema says which values to parse as JSON."""
    fields = tool.parameters.get("properties", {}) if tool else {}
    arguments: dict[str, Any] = {}
    position = 0
    while position < len(body):
        if not (found := parameter.match(body, position)) or found[1] in arguments or _NEXT_PARAMETER.search(found[2]):
            raise ValueError("a parameter is damaged or repeated")
        position, schema = found.end(), fields.get(found[1], {})
        types = [each.get("type") for each in schema.get("anyOf", [schema])]
        kinds = [kind for each in types for kind in (each if isinstance(each, list) else [each])]
        is_null = found[2] == "null" and ("null" in kinds or schema.get("default", "") is None)
        is_text = not is_null and ("string" in kinds or not any(kinds))
        arguments[found[1]] = found[2] if is_text else read_value(found[2])
    return encode(arguments).decode()


def _read_json(text: str) -> list[ToolCall]:
    calls = []
    for each in read_value(text) if text.startswith("[") else read_objects(text):
        call = each.get("function", each) if isinstance(each, dict) else None
        if not isinstance(call, dict):
            raise ValueError("a call is an object")
        given = [call[key] for key in ("arguments", "parameters", "args") if key in call]
        name = call.get("name", call.get("tool"))
        if not isinstance(name, str) or len(given) != 1 or len(call.keys() - {"id", "type"}) != 2:
            raise ValueError("a call has a name and arguments")
        calls.append(ToolCall("", name, encode(given[0]).decode()))
    return calls
