"""Budgets in seconds.

They are counted from the journal, over every resume, without the time spent waiting for people.
"""

from moot.journal._entries import NONE, End, Note, Start
from moot.journal._log import Log


def seconds_used(log: Log, member: int, forgiving: bool) -> float:
    """The seconds that a member has used.

    If `forgiving`, an earlier execution counts only up to its last finished call.
    """
    used, fruitful, last = 0, 0, log.start(member).time
    working: set[int] = set()
    asking: dict[int, int] = {}  # each open question, with the step that it holds up

    def counts() -> bool:
        return not asking or not working.issubset(asking.values())

    for number in range(member, len(log.entries)):
        entry = log.entries[number]
        if not isinstance(entry, Start | End | Note):
            continue
        if isinstance(entry, Note) and entry.kind == "begin":
            working.clear()
            asking.clear()
            used = fruitful if forgiving else used
        elif counts():
            used += entry.time - last
        last = entry.time
        if isinstance(entry, End):
            fruitful = used if entry.status == "done" and entry.step in working else fruitful
            working.discard(entry.step)
            asking.pop(entry.step, None)
            if entry.step == member and entry.error and entry.error_info.imposed and log.start(member).parent != NONE:
                used = fruitful = 0  # its time-out ended the run, and resuming gives it another try
        elif isinstance(entry, Start):
            if entry.kind in ("model", "tool") and member in log.lineage(number):
                working.add(number)
        elif entry.kind == "pause" and member in log.lineage(entry.step):
            asking[entry.step] = log.start(entry.step).parent
    return (used + (log.now() - last if counts() else 0)) / 1000
