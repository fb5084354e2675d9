"""A service's errors, sorted into those worth another attempt, final ones, and prompts that are too long."""

import math
import re
import time
from contextlib import suppress
from typing import Any, Literal

from moot.core.data import decode
from moot.core.errors import ModelError
from moot.models.providers import Provider
from moot.models.reader import Rejected

_OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|maximum context length|range of input length|prompt is too long"
    r"|exceeds? (the )?(available )?context|exceeds the maximum number of tokens|maximum model length|request_too_large"
)
#: Spending limits, moderation, and what llama.cpp reports as 500 although it will happen again.
_FINAL = (
    r"credit_balance_exhausted|billing_error|spend_limit|data_?inspection_?failed|content_filter"
    r"|jinja|raise_exception|^\[json\.exception"
)
#: An error inside a stream may have no status to go by.
_FINAL_WITHOUT_STATUS = (
    r"invalid_?(request|parameter|api_key|prompt)|authentication|permission|not_found|bad_?request"
    r"|_policy|_image|image_|data_residency"
)
_BUSY = r"rate.?limit|limit_requests|limit_burst_rate|overloaded|too many requests|throttl"
_MOST_READ = 20_000


def classify(rejected: Rejected, provider: Provider) -> ModelError:
    message, error = _read(rejected.body)
    code, status = error.get("code"), rejected.status
    if status == 200 and re.fullmatch(r"[45]\d\d", str(code)):
        status = int(str(code))
    label = next((value for value in (code, error.get("type")) if value and isinstance(value, str)), "")
    words = f"{message} {code} {error.get('type')} {error.get('details')}"[:_MOST_READ]

    kind: Literal["retry", "final", "overflow"]
    if status == 200 and re.search(_BUSY, words, re.I):
        status = 429
    # OpenAI answers 429 to one request that is larger than a whole minute's tokens, and always will.
    if status == 413 or re.search(r"request too large" if status == 429 else _OVERFLOW, words, re.I):
        kind = "overflow"
    elif re.search(f"{_FINAL}|{provider.billing}", words, re.I):
        kind = "final"
    elif (advice := rejected.headers.get("x-should-retry")) in ("true", "false"):
        kind = "retry" if advice == "true" else "final"
    elif status == 200:
        kind = "final" if re.search(_FINAL_WITHOUT_STATUS, words, re.I) else "retry"
    else:
        kind = "retry" if status in (408, 409, 429) or status >= 500 else "final"

    if delay := re.search(r"'retryDelay': '([\d.]+)s'", words):  # Gemini's form of Retry-After
        rejected.headers.setdefault("retry-after", delay[1])
    what = "an error in its reply" if rejected.status == 200 else f"HTTP {status}"
    return ModelError(
        f"answered {what}" + (f" ({label})" if label else "") + (f": {message}" if message else ""),
        kind,
        status=None if status == 200 else status,
        retry_after=_retry_after(rejected.headers),
    )


def _read(body: bytes) -> tuple[str, dict[str, Any]]:
    """The message and the error object, from any of the shapes that services and proxies use."""
    text = body.decode(errors="replace").strip()
    if text.startswith("<"):
        title = re.search(r"<title>([^<]*)<", text[:_MOST_READ], re.I)
        return "a web page, from a proxy or a wrong base_url" + (f": {title[1]}" if title else ""), {}
    try:
        error = decode(text.removeprefix("data:"))
    except (ValueError, RecursionError):
        return text, {}
    if isinstance(error, list) and error:
        error = error[0]
    if isinstance(error, dict):
        error = error.get("error") or error
    if not isinstance(error, dict):
        return str(error), {}
    return str(error.get("message") or error.get("detail") or text), error


def _retry_after(headers: dict[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(ValueError):
            if 0 <= (seconds := float(headers.get(name, "")) * unit) < math.inf:
                return seconds
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return None
