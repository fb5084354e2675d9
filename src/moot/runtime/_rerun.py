"""What a rerun or a fork may take from the run before it."""

from moot.core.requests import Reply
from moot.journal._entries import End
from moot.journal._log import Log


class EarlierRun:
    def __init__(self, log: Log | None, *, reuse_replies: bool = True) -> None:
        """`log` is None if the earlier run was deleted.

        Nothing is reused then, but side effects still need approval.
        """
        self.log = log
        self._replies: dict[str, dict[str, Reply]] = {}
        for entry in log.entries if log and reuse_replies else ():
            if log and isinstance(entry, End) and entry.status == "done":
                start = log.start(entry.step)
                if start.kind == "model" and not (reply := log.reply(entry.output)).cut_off:
                    self._replies.setdefault(start.input[2], {})[start.key] = reply

    def reply(self, key: str, fingerprint: str) -> Reply | None:
        """Return a recorded reply to the same request.

        Each is returned once, so that samples keep different replies.
        """
        replies = self._replies.get(fingerprint)
        return replies.pop(key if key in replies else next(iter(replies))) if replies else None
