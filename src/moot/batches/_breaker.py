"""A circuit breaker, which distinguishes a job that cannot work from a job that has some bad rows."""

from moot import ModelError, ReasonCode

#: How many consecutive rows may fail: through the service's fault, and for any cause.
MOST_OUTAGES, MOST_FAILURES = 10, 100
#: HTTP statuses which mean that the API key is wrong, or that the account cannot pay.
_NO_ROW_CAN_PASS = (401, 402)
#: HTTP statuses that count as an outage. They do not open the breaker at once, because a firewall may return them for
#: one row's content.
_OF_THE_SERVICE = (403, 404, 429)


class Breaker:
    """While the breaker is open, no row starts. It closes again if a row that is still running succeeds."""

    def __init__(self) -> None:
        self._outages = self._failures = 0
        #: The error of the row that failed last.
        self.cause = ""

    @property
    def is_open(self) -> bool:
        return self._outages >= MOST_OUTAGES or self._failures >= MOST_FAILURES

    def succeeded(self) -> None:
        self._outages = self._failures = 0

    def failed(self, cause: str, error: BaseException | None, *, again: bool) -> None:
        """Count a failed row. `again` means that the row had also failed before.

        Such rows are retried together, so it proves nothing if they all fail. They count only if the service is at
        fault.
        """
        self.cause = cause
        self._failures += not again
        if isinstance(error, ModelError) and error.reason_code is not ReasonCode.REFUSED:
            if error.status in _NO_ROW_CAN_PASS:
                self._outages = MOST_OUTAGES
            elif error.kind == "retry" or (error.kind == "final" and error.status in _OF_THE_SERVICE):
                self._outages += 1
