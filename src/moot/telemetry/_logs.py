"""A run's events as standard log records. They hold names and counts, and never the text of a message."""

import logging
import time

from moot.core._events import Event
from moot.journal._entries import NONE
from moot.runtime._control import Subscriber
from moot.runtime._execution import Execution

logger = logging.getLogger("moot")
LEVELS = dict.fromkeys(("start", "resume", "end", "reply", "result", "question", "answer"), logging.INFO)
LEVELS |= dict.fromkeys(("retry", "fallback", "rejected", "deadlock"), logging.WARNING)
#: The fields that are safe to show, by kind. A user's own events may hold anything under the same names.
SHOWN = {
    "end": ("status",),
    "call": ("model",),
    "reply": ("model", "status"),
    "tool": ("name",),
    "result": ("name", "status"),
    "question": ("id", "kind"),
    "answer": ("id",),
    "retry": ("attempt", "delay"),
}


class Logs(Subscriber):
    """Writes the events of one execution to the `moot` logger."""

    def __init__(self, execution: Execution) -> None:
        super().__init__(NONE)
        self.execution = execution
        log, kind = execution.log, "resume" if execution.history.length else "start"
        self.push(Event(kind, log.path(log.root), "", log.root, time.time()))

    def push(self, event: Event) -> None:
        failed = event.data.get("status") == "failed"
        level = logging.WARNING if failed else LEVELS.get(event.kind, logging.DEBUG)
        if event.kind == "text" or not logger.isEnabledFor(level):
            return
        fields = {key: event.data[key] for key in SHOWN.get(event.kind, ()) if key in event.data}
        if event.kind == "reply" and (usage := event.data.get("usage")):
            fields |= {key: usage[key] for key in ("input_tokens", "output_tokens", "cost")}
        about = {"run": self.execution.id, "member": " > ".join(event.path)} | fields
        shown = " ".join(f"{key}={value!r}" for key, value in about.items())  # quoted, so that no name breaks the line
        logger.log(level, "%s %s", event.kind, shown, extra={"moot": about | {"event": event.kind, "step": event.step}})
