"""A service's errors, sorted into those worth another attempt, final ones, and prompts that are too long.

Any vendor may stand behind a gateway or an unknown address, so these patterns apply to every service.
"""

import math
import re
import time
from contextlib import suppress
from typing import Literal

from moot.core._errors import ModelError
from moot.core._reasons import ReasonCode
from moot.models._error_bodies import MOST_READ, read_error
from moot.models._providers import Provider
from moot.models._reader import Rejected

_OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|maximum context length|range of input length|prompt is too long"
    r"|exceeds? (the )?(available )?context|exceeds the maximum number of tokens|maximum model length|request_too_large"
    r"|input tokens exceed the configured limit"  # OpenAI
    r"|prompt exceeds max length|prompt ?超长"  # Zhipu
    r"|input token length too long|exceeded model token limit"  # Moonshot
    r"|OutofContextError|exceed max message tokens"  # Ark
    r"|max_seq_len"  # SiliconFlow
    r"|context window exceeds limit"  # MiniMax
    r"|ContextWindowExceeded"  # LiteLLM
    r"|input is too long for requested model"  # Bedrock
)
#: The account cannot pay, or has used up an allowance that lasts for hours or more.
_BILLING = (
    r"credit_balance_exhausted|billing_error|spend_limit|insufficient.balance|balance is insufficient|余额不足|欠费"
    r"|Arrearage|BillOverdue|CommodityNotPurchased|FreeTierOnly|free allocated quota|BudgetLimitExceeded"  # DashScope
    r"|exceeded_current_quota|TPD rate limit"  # Moonshot
    r"|AccountOverdue|ServiceOverdue|\bSetLimitExceeded|free trial quota|exceeded the \S+ usage quota"  # Ark
    r"|\(2056\)"  # MiniMax
    r"|budget_exceeded|insufficient_user_quota"  # LiteLLM, one-api and new-api
)
_MODERATION = (
    r"content_filter|content.?policy.?violation"
    r"|data_?inspection_?failed"  # DashScope
    r"|considered high risk"  # Moonshot
    r"|SensitiveContentDetected|(Text|Image)RiskDetection"  # Ark
    r"|new_sensitive"  # MiniMax
    r"|sensitive_words_detected"  # new-api
)
#: If an error is already final, these words also show that the service refused the content of the request.
_REFUSAL = r"content.filter|moderation|inspection|content exists risk|invalid_prompt|(usage|content|safety).?polic"
#: llama.cpp reports these as 500, although they will happen again.
_TEMPLATE = r"jinja|raise_exception|^\[json\.exception"
#: DashScope calls its limit on tokens a minute `insufficient_quota`. Behind a gateway, only this link shows it.
_TOKEN_RATE = r"error-code#token-limit"
#: An error inside a stream may have no status to go by.
_FINAL_WITHOUT_STATUS = (
    r"invalid_?(request|parameter|api_key|prompt)|authentication|permission|not_found|bad_?request"
    r"|_policy|_image|image_|data_residency"
)
_BUSY = r"rate.?limit|limit_requests|limit_burst_rate|overloaded|too ?many ?requests|throttl"

# Zhipu and MiniMax word an error in Chinese or in English, so its number is more reliable than its message.
_OVERFLOW_CODES = {"1261"}
_BUSY_CODES = {"1302", "1303", "1305", "1312"}
_MODERATION_CODES = {"1301", "1026", "1027"}
_FINAL_CODES = {
    *("1110", "1111", "1112", "1113", "1121"),  # Zhipu: the account is locked or cannot pay
    *("1210", "1211", "1212", "1213", "1214", "1215"),  # Zhipu: the request is wrong
    *("1304", "1308", "1309", "1310", "1311", "1313"),  # Zhipu: the plan is used up, or does not allow the call
    *("1008", "2056"),  # MiniMax: billing
    *_MODERATION_CODES,
}


def classify(rejected: Rejected, provider: Provider) -> ModelError:
    """A service's error as a `ModelError` of the kind `retry`, `final` or `overflow`."""
    body = read_error(rejected.body)
    chain = body.chain()
    codes = {error.code for error in chain}
    words = "\n".join(f"{error.message} {error.code} {error.type} {error.details}"[:MOST_READ] for error in chain)

    def mentions(*patterns: str) -> bool:
        return re.search("|".join(patterns), words, re.I | re.M) is not None

    status = _meant_status(rejected.status, [error.status for error in chain if error.status])
    if status == 200 and (codes & _BUSY_CODES or mentions(_BUSY)):
        status = 429

    kind: Literal["retry", "final", "overflow"]
    # OpenAI answers 429 to one request that is larger than a whole minute's tokens, and always will.
    if status == 413 or codes & _OVERFLOW_CODES or mentions("request too large" if status == 429 else _OVERFLOW):
        kind = "overflow"
    elif codes & _FINAL_CODES or mentions(_BILLING, _MODERATION, _TEMPLATE):
        kind = "final"
    elif mentions(_TOKEN_RATE):
        kind = "retry"
    elif mentions(provider.billing):
        kind = "final"
    elif (advice := rejected.headers.get("x-should-retry")) in ("true", "false"):
        kind = "retry" if advice == "true" else "final"
    elif status == 200:
        kind = "final" if mentions(_FINAL_WITHOUT_STATUS) else "retry"
    else:
        kind = "retry" if status in (408, 409, 429) or status >= 500 else "final"

    if delay := re.search(r"'retryDelay': '([\d.]+)s'", words):  # Gemini's form of Retry-After
        rejected.headers.setdefault("retry-after", delay[1])
    refused = kind == "final" and (codes & _MODERATION_CODES or mentions(_MODERATION, _REFUSAL))
    what = "an error in its reply" if rejected.status == 200 else f"HTTP {rejected.status}"
    return ModelError(
        f"answered {what}{body.describe()}",
        kind,
        status=None if status == 200 else status,
        retry_after=_retry_after(rejected.headers),
        reason_code=ReasonCode.REFUSED if refused else None,
    )


def _meant_status(status: int, in_body: list[int]) -> int:
    """Return the status by which to classify an error.

    `in_body` holds the statuses that the nested errors name, from the gateway's to the vendor's.
    """
    if status == 200 and in_body:
        status = in_body[0]
    # Some gateways answer 500 to every upstream error. The upstream status is used only if it is about the request
    # itself. After a 401 or a 404, a gateway may have another key or route to try.
    return in_body[-1] if status == 500 and in_body and in_body[-1] in (400, 413, 422, 429) else status


def _retry_after(headers: dict[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(ValueError):
            if 0 <= (seconds := float(headers.get(name, "")) * unit) < math.inf:
                return seconds
    with suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return None
