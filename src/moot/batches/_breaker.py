"""A circuit breaker, which distinguishes a job that cannot work from a job that has some bad rows."""

from moot import ModelError, ReasonCode

#: How many rows may fail in a row: where the service is at fault, and for any other cause.
MOST_OUTAGES, MOST_FAILURES = 10, 100
#: The key is wrong, or the account cannot pay.
_NO_ROW_CAN_PASS = (401, 402)
#: A firewall may give these to one row, for what it says.
_OF_THE_SERVICE = (403, 404, 429)


class Breaker:
    """While it is open no row starts. A row under way that succeeds closes it again."""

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
        """Rows that have failed before are tried together, so it shows nothing if they all fail `again`."""
        self.cause = cause
        self._failures += not again
        if isinstance(error, ModelError) and error.reason_code is not ReasonCode.REFUSED:
            if error.status in _NO_ROW_CAN_PASS:
                self._outages = MOST_OUTAGES
            elif error.kind == "retry" or (error.kind == "final" and error.status in _OF_THE_SERVICE):
                self._outages += 1
