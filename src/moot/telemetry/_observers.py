"""Which subscribers a run has, beside those of its caller."""

import logging
import sys

from moot.runtime._control import Subscriber
from moot.runtime._execution import Execution


def observe(execution: Execution) -> list[Subscriber]:
    """The logging and tracing that are turned on. This is decided once, so a call pays nothing when both are off."""
    subscribers: list[Subscriber] = []
    if logging.getLogger("moot").isEnabledFor(logging.INFO):
        from moot.telemetry._logs import Logs

        subscribers.append(Logs(execution))
    if "opentelemetry.trace" in sys.modules:  # else nobody can have set a tracer provider
        from moot.telemetry._tracing import Spans, configured

        if configured():
            subscribers.append(Spans(execution))
    return subscribers
