"""Computes an evaluation's report from its attempts."""

from collections import Counter
from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean
from typing import Any

from moot.core._data import as_text
from moot.core._usage import Usage
from moot.evaluation._cases import Case

Data = dict[str, Any]
Z = NormalDist().inv_cdf(0.975)
#: A report is one journal value, which may be at most 64 MB. An attempt has up to four texts in the report, and each is
#: cut to `TEXT_BYTES` divided by the number of attempts.
MAX_ATTEMPTS, TEXT_BYTES = 20_000, 8_000_000


def interval(values: Sequence[float], low: float, added: float) -> list[float]:
    """A 95% confidence interval for the mean of `values`. Each case has one value, between `low` and 1.

    This is the normal interval after `added` imaginary cases are put at each end, which keeps it accurate for few cases
    and for rates near 0 or 1. Without repeats, it is the Agresti-Coull interval for a rate, and the Bonett-Price
    interval for a paired difference.
    """
    count = len(values) + 2 * added
    mean = (sum(values) + added * (low + 1)) / count
    variance = (sum(value**2 for value in values) + added * (low**2 + 1)) / count - mean**2
    half = Z * sqrt(variance / count)
    return [max(mean - half, low), min(mean + half, 1.0)]


def report(names: Sequence[str], cases: Sequence[Case], repeats: int, attempts: Sequence[Data]) -> Data:
    """Build the report. `attempts` must be ordered by case, then by repeat, then by team."""
    size, room = repeats * len(names), TEXT_BYTES // len(attempts)
    attempts = [each | _clipped(each, room, "text", "reason") for each in attempts]
    # The attempts, grouped by team and then by case.
    grid = [
        [attempts[at + team : at + size : len(names)] for at in range(0, len(attempts), size)]
        for team in range(len(names))
    ]
    sums: list[list[Data]] = [[_sum(each) | {"attempts": each} for each in by_case] for by_case in grid]
    teams: list[Data] = []
    for team, name in enumerate(names):
        rates = [each["rate"] for each in sums[team]]
        total = {"name": name, **_sum(attempts[team :: len(names)]), "interval": interval(rates, 0.0, Z**2 / 2)}
        if team:
            gains = [first["rate"] - rate for first, rate in zip(sums[0], rates, strict=True)]
            total["lead"] = {"difference": fmean(gains), "interval": interval(gains, -1.0, 1)}
            total["lead"]["text"] = _comparison(teams[0], total)
        teams.append(total)
    rows = [
        {"id": case["id"], **_clipped(case, room, "input", "expected"), "teams": row}
        for case, *row in zip(cases, *sums, strict=True)
    ]
    return {"repeats": repeats, "teams": teams, "cases": rows}


def usage_in(data: Data) -> Usage:
    return Usage(**{name: data[name] for name in Usage.__struct_fields__})


def _clipped(data: Data, room: int, *names: str) -> Data:
    texts = {name: as_text(data.get(name)).encode() for name in names}
    return {
        name: data.get(name) if len(text) <= room else f"{text[:room].decode(errors='ignore')}…"
        for name, text in texts.items()
    }


def _sum(attempts: Sequence[Data]) -> Data:
    outcomes, spent = Counter(each["outcome"] for each in attempts), {"usage": Usage(), "judge_usage": Usage()}
    for each in attempts:
        for name, usage in spent.items():
            usage.add(usage_in(each[name]))
    return {
        "passed": outcomes["passed"],
        "rate": outcomes["passed"] / len(attempts),
        "outcomes": dict(outcomes),
        "seconds": round(sum(each["seconds"] for each in attempts), 3),
    } | {name: usage.to_dict() for name, usage in spent.items()}


def _comparison(first: Data, other: Data) -> str:
    lead, ours, theirs = other["lead"], usage_in(first["usage"]), usage_in(other["usage"])
    low, high = lead["interval"]
    verdict = "better" if low > 0 else "worse" if high < 0 else "not shown to be better or worse"
    spent = f", for {ours.tokens / theirs.tokens:.1f} times the tokens" if theirs.tokens else ""
    if spent and ours.cost and theirs.cost and ours.currency == theirs.currency:
        spent += f" and {ours.cost / theirs.cost:.1f} times the cost"
    points = f"{lead['difference'] * 100:+.1f} points (95% interval {low * 100:+.1f} to {high * 100:+.1f})"
    return f"{first['name']} is {verdict} than {other['name']}: {points}{spent}."
