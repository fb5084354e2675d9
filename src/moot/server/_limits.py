"""Finds which limit of which budget stopped a run."""

import re
from typing import Literal

from typing_extensions import TypedDict

from moot.core._reasons import ReasonCode
from moot.journal._log import Log
from moot.runtime._options import budget_in

Kind = Literal["tokens", "cost", "calls", "seconds"]
_AMOUNT = r"(\d[\d,.]*(?:e[+-]\d+)?)"
#: Patterns that read the limit from a stop's reason. The journal records a member's own budget nowhere else.
_REASONS: dict[Kind, str] = {
    "tokens": rf"budget: (?:[\d,]+ of )?{_AMOUNT} tokens",
    "cost": rf"budget: cost (?:is \S+ of )?{_AMOUNT}",
    "calls": rf"budget: (?:all|stopped at the (?:default )?limit of) {_AMOUNT} (?:model )?call",
    "seconds": rf"budget: timed out after {_AMOUNT} seconds",
}


class Limit(TypedDict):
    kind: Kind
    amount: float
    #: Whether this is a member's own limit. If so, it must be raised in the team's code or file, not by a resume.
    own: bool


def limit_of(log: Log) -> Limit | None:
    if log.info.status != "stopped":
        return None
    for kind, pattern in _REASONS.items():
        if found := re.search(pattern, log.info.reason):
            amount = float(found[1].replace(",", ""))
            own = log.info.reason_code is ReasonCode.MEMBER_BUDGET
            if kind == "seconds":  # every time-out has the same reason code, so compare with the run's limit
                seconds = budget_in(log.last_note("begin")).seconds
                own = seconds is None or f"{seconds:g}" != found[1]
            return Limit(kind=kind, amount=int(amount) if amount.is_integer() else amount, own=own)
    return None
