"""Turns the trials into Markdown tables."""

from statistics import median

from benchmarks.environments import PEERS
from benchmarks.workloads import WORKLOADS

SUMMARY = ["Workload", "Unit", "Median", "Floor", "Best peer", "Less than peer", "Of floor", "Peak MB"]
DETAIL = ["Workload", "Contestant", "Median", "Range", "Wall s", "Peak MB", "Journal KB"]


def report(results, failed):
    """`results[workload][contestant]` lists the figures of each repeat. `failed` holds (workload, contestant)."""
    summary, detail = [], []
    for name, trials in results.items():
        peer_failed = any((name, peer) in failed for peer in PEERS)
        summary += summary_rows(name, trials, peer_failed)
        detail += [detail_row(name, contestant, runs) for contestant, runs in trials.items()]
    detail += [[name, contestant, "**failed**", "", "", "", ""] for name, contestant in failed]
    return f"{table([*SUMMARY, 'Goal', 'Met'], summary)}\n\n{table(DETAIL, detail)}"


def summary_rows(name, trials, peer_failed):
    workload = WORKLOADS[name]
    seconds = {contestant: median(run[workload.clock] for run in runs) for contestant, runs in trials.items()}
    best = min(seconds.keys() & PEERS, key=seconds.get, default=None)
    floor = seconds.get("floor")
    for contestant, own in seconds.items():
        if contestant != "moot":
            continue
        lead = seconds[best] / own if best else None
        peak = max(run["mb"] for run in trials[contestant])
        yield [
            name,
            workload.unit,
            shown(workload, own),
            shown(workload, floor) if floor else "",
            f"{best} {shown(workload, seconds[best])}" if best else "",
            f"{lead:.1f}×" if lead else "",
            f"{own / floor:.1f}×" if floor else "",
            f"{peak:.0f}",
            # The peer that failed might have been the best.
            *judge(workload, None if peer_failed else lead, own, peak),
        ]


def judge(workload, lead, seconds, peak):
    goals = {}
    if workload.lead:
        goals[f"{workload.lead:g}× less"] = None if lead is None else lead >= workload.lead
    if workload.max_seconds:
        goals[f"≤ {workload.max_seconds:g} s"] = seconds <= workload.max_seconds
    if workload.max_mb:
        goals[f"≤ {workload.max_mb:g} MB"] = peak <= workload.max_mb
    words = {True: "yes", False: "**no**", None: "unknown"}
    return ", ".join(goals), ", ".join(words[met] for met in goals.values())


def detail_row(name, contestant, runs):
    workload = WORKLOADS[name]
    seconds = [run[workload.clock] for run in runs]
    journal = median(run["journal_kb"] for run in runs)
    return [
        name,
        contestant,
        f"{shown(workload, median(seconds))} {workload.unit}",
        f"{shown(workload, min(seconds))}–{shown(workload, max(seconds))}",
        f"{median(run['wall'] for run in runs):.2f}",
        f"{max(run['mb'] for run in runs):.0f}",
        f"{journal:.0f}" if journal else "",
    ]


def shown(workload, seconds):
    return f"{seconds * workload.scale:.2f}"


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
