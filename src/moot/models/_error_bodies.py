"""Reads the body of a service's error, and the upstream errors that gateways wrap inside it."""

import json
import re
from typing import Any

import msgspec

from moot.core._data import decode

#: Patterns are looked for in this many characters of an error.
MOST_READ = 20_000
_MOST_GATEWAYS = 4
#: MiniMax answers HTTP 200 with an error code in `base_resp`. This maps each code to the usual HTTP status.
_MINIMAX_STATUSES = {"1002": 429, "1004": 401, "1008": 402, "2013": 400}
#: How LiteLLM and other gateways that call a vendor's Python SDK quote an upstream status.
_QUOTED_STATUS = r"\bError code: ([45]\d\d) - "
#: Zhipu's code, where the error has no field for it or a gateway has quoted the error as Python.
_QUOTED_CODE = r"^\[(\d{4})\]\[|'code': '(\d{4})'"


class ErrorBody(msgspec.Struct):
    """One service's report of an error."""

    message: str
    code: str = ""
    type: str = ""
    details: str = ""
    #: The HTTP status that the body names.
    status: int | None = None
    #: The error that this service got from the one behind it.
    upstream: "ErrorBody | None" = None
    #: The name of the service behind it.
    upstream_name: str = ""

    def chain(self) -> list["ErrorBody"]:
        """This error, and then each one that lies behind it."""
        return [self, *(self.upstream.chain() if self.upstream else ())]

    def describe(self) -> str:
        """The code and message of each error in the chain, written to follow a verb."""
        label = self.code if self.code and not _status(self.code) else self.type
        text = (f" ({label})" if label else "") + (f": {self.message}" if self.message else "")
        if self.upstream:
            status = f" HTTP {self.upstream.status}" if self.upstream.status else ""
            text += f"; {self.upstream_name or 'the upstream service'} answered{status}{self.upstream.describe()}"
        return text


def read_error(body: bytes) -> ErrorBody:
    """The error in `body`, in any of the shapes that services and gateways use."""
    return _from_text(body.decode(errors="replace"), _MOST_GATEWAYS)


def _from_text(text: str, depth: int) -> ErrorBody:
    text = text.strip()
    if text.startswith("<"):
        title = re.search(r"<title>([^<]*)<", text[:MOST_READ], re.I)
        return ErrorBody("a web page, from a proxy or a wrong base_url" + (f": {title[1]}" if title else ""))
    try:
        value = decode(text.removeprefix("data:"))
    except (ValueError, RecursionError):
        return _with_quoted(ErrorBody(text), depth)
    return _from_value(value, text, depth)


def _from_value(value: Any, text: str, depth: int) -> ErrorBody:
    """Read an error from decoded JSON. `text` is the source of `value`, and is shown if `value` has no message."""
    if isinstance(value, list) and value:
        value = value[0]
    if isinstance(value, dict):
        minimax = value.get("base_resp")
        if not value.get("error") and isinstance(minimax, dict) and (code := _text(minimax.get("status_code"))):
            return ErrorBody(_text(minimax.get("status_msg")), code, status=_MINIMAX_STATUSES.get(code))
        value = value.get("error") or value
    if not isinstance(value, dict):
        return _with_quoted(ErrorBody(str(value)), depth)

    message = _text(value.get("message") or value.get("msg") or value.get("detail")) or text
    code = _text(value.get("code"))
    status = _status(code) or _status(value.get("http_code"))
    error = ErrorBody(message, code, _text(value.get("type")), _text(value.get("details")), status)
    metadata = value.get("metadata")
    if isinstance(metadata, dict):  # OpenRouter's, which other gateways pass on
        error.upstream_name = _text(metadata.get("provider_name"))
        if isinstance(reasons := metadata.get("reasons"), list) and reasons:
            error.message += f" (flagged for {', '.join(map(str, reasons))})"
        if depth and (raw := metadata.get("raw")):
            error.upstream = _from_text(raw if isinstance(raw, str) else json.dumps(raw), depth - 1)
            return error
    # one-api and new-api put the upstream status in `param`.
    if code == "bad_response_status_code" and (status := _status(value.get("param"))):
        error.upstream = ErrorBody("", status=status)
    return error if message is text else _with_quoted(error, depth)


def _with_quoted(error: ErrorBody, depth: int) -> ErrorBody:
    """Takes out an upstream error that is quoted in the message, where escapes would hide its words."""
    message = error.message
    head = message[:MOST_READ]
    if code := re.search(_QUOTED_CODE, head):
        error.code = code[1] or code[2]
    if status := re.search(_QUOTED_STATUS, head):
        error.status = int(status[1])
    start = re.search(r'\{\s*"', head)
    if not (depth and start):
        return error
    try:
        value, end = json.JSONDecoder().raw_decode(message, start.start())
    except (ValueError, RecursionError):
        return error
    # Other JSON in a message is a part of the request, which the service quotes back.
    if "error" in value or "base_resp" in value or {"code", "message"} <= value.keys():
        known = error.upstream.status if error.upstream else None
        error.upstream = _from_value(value, message[start.start() : end], depth - 1)
        error.upstream.status = error.upstream.status or known
        before, after = message[: start.start()].rstrip(" :-[\n"), message[end:].lstrip("] \n")
        error.message = f"{before} {after}".strip()
    return error


def _text(value: Any) -> str:
    return str(value) if value else ""


def _status(value: Any) -> int | None:
    return int(value) if re.fullmatch(r"[45]\d\d", str(value)) else None
