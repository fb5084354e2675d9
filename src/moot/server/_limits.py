"""Which limit of which budget stopped a run."""

import re
from typing import Literal

from typing_extensions import TypedDict

from moot.core._reasons import ReasonCode
from moot.journal._log import Log
from moot.runtime._options import budget_in

Kind = Literal["tokens", "cost", "calls", "seconds"]
_AMOUNT = r"(\d[\d,.]*(?:e[+-]\d+)?)"
#: The journal has a member's own budget only in the reason for a stop.
_REASONS: dict[Kind, str] = {
    "tokens": rf"budget: (?:[\d,]+ of )?{_AMOUNT} tokens",
    "cost": rf"budget: cost (?:is \S+ of )?{_AMOUNT}",
    "calls": rf"budget: (?:all|stopped at the default limit of) {_AMOUNT} (?:model )?calls",
    "seconds": rf"budget: timed out after {_AMOUNT} seconds",
}


class Limit(TypedDict):
    kind: Kind
    amount: float
    #: It is a member's own, so it is raised in the team's code or file, and not by the budget of a resume.
    own: bool


def limit_of(log: Log) -> Limit | None:
    if log.info.status != "stopped":
        return None
    for kind, pattern in _REASONS.items():
        if found := re.search(pattern, log.info.reason):
            amount = float(found[1].replace(",", ""))
            own = log.info.reason_code is ReasonCode.MEMBER_BUDGET
            if kind == "seconds":  # every time-out has the same code
                seconds = budget_in(log.last_note("begin")).seconds
                own = seconds is None or f"{seconds:g}" != found[1]
            return Limit(kind=kind, amount=int(amount) if amount.is_integer() else amount, own=own)
    return None
