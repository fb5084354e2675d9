"""Chooses the subscribers that log and trace a run. The run's caller may add others."""

import logging
import sys

from moot.runtime._control import Subscriber
from moot.runtime._execution import Execution


def observe(execution: Execution) -> list[Subscriber]:
    """Return the log and trace subscribers that are on. This is decided once, so they cost nothing when off."""
    subscribers: list[Subscriber] = []
    if logging.getLogger("moot").isEnabledFor(logging.INFO):
        from moot.telemetry._logs import Logs

        subscribers.append(Logs(execution))
    if "opentelemetry.trace" in sys.modules:  # otherwise no tracer provider can have been set
        from moot.telemetry._tracing import Spans, configured

        if configured():
            subscribers.append(Spans(execution))
    return subscribers
