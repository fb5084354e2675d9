"""LiteLLM's exceptions, as the errors that moot's own transport would raise."""

import re
from collections.abc import Iterator

from moot.core._data import encode
from moot.core._errors import ModelError, describe
from moot.core._reasons import ReasonCode
from moot.models._reader import Rejected

#: LiteLLM reports these configuration errors as failed connections, but a retry cannot fix them.
_SET_UP = {
    *("ImportError", "SSLCertVerificationError"),
    *("NoCredentialsError", "PartialCredentialsError", "NoRegionError", "ProfileNotFound"),  # botocore
    *("DefaultCredentialsError", "MalformedError"),  # google-auth
}


def as_failure(error: Exception) -> Rejected | ModelError:
    """Convert LiteLLM's error. The new error is not chained to it, because it holds the request and so the key."""
    chain = [*_causes(error)]
    for cause in chain:
        if _SET_UP & _kinds(cause) or ("RefreshError" in _kinds(cause) and not getattr(cause, "retryable", False)):
            return ModelError(f"cannot be called by LiteLLM ({describe(cause)}); check its credentials and packages")
    status = getattr(error, "status_code", None)
    if not isinstance(status, int):
        return ModelError(f"failed in LiteLLM ({describe(error)})")
    message = str(getattr(error, "message", error)).partition("\nTraceback (most recent call last)")[0]
    message = re.sub(r"^(litellm\.\w+: )+", "", message)
    if "Timeout" in _kinds(error):
        return ModelError(f"timed out ({message})", "retry", reason_code=ReasonCode.TIMEOUT)
    if "APIConnectionError" in _kinds(error) or any("TransportError" in _kinds(cause) for cause in chain):
        return ModelError(f"cannot be reached, or broke off its reply ({message})", "retry")
    headers: dict[str, str] = {}
    for cause in chain:
        for found in getattr(cause, "litellm_response_headers", None), _response_headers(cause):
            headers |= {str(name).lower(): str(value) for name, value in (found or {}).items()}
    kind = type(getattr(error, "original_exception", None) or error).__name__
    # The error's own `code` is only the status. The service's code, such as `insufficient_quota`, is in `body`.
    code = body.get("code") if isinstance(body := getattr(error, "body", None), dict) else None
    return Rejected(encode({"error": {"message": message, "type": kind, "code": code}}), status, headers)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen: list[BaseException] = []
    while error is not None and not any(error is each for each in seen):
        seen.append(error)
        yield error
        error = error.__cause__ or error.__context__


def _kinds(error: BaseException) -> set[str]:
    return {kind.__name__ for kind in type(error).__mro__}


def _response_headers(error: BaseException) -> dict[str, str] | None:
    return getattr(getattr(error, "response", None), "headers", None)
