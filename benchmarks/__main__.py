"""Measure moot, with its journal on disk, beside its peers and the floor (a bare aiohttp loop).

moot is on its defaults, so it streams even where the peers do not. Only figures from the same
invocation can be compared. The exit status is 1 if a contestant failed, whether or not the goals were met.
`scripts/bench tokens` measures what conversations spend instead, and `scripts/bench sessions` what a long chat costs.
`scripts/bench quality` measures right answers on a real model, and `scripts/bench knowledge` search over documents.
"""

import argparse
import itertools
import pstats
import sys

from benchmarks.environments import PEERS, prepare
from benchmarks.report import report
from benchmarks.trials import SCRATCH, TrialError, machine, mock, trial
from benchmarks.workloads import WORKLOADS


def parse_arguments():
    parser = argparse.ArgumentParser(
        "scripts/bench",
        description=__doc__,
        epilog="workloads:\n" + "\n".join(f"  {name:10}{each.description}" for name, each in WORKLOADS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), metavar="WORKLOAD", help="default: all")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="default: 3")
    parser.add_argument("--peers", default=",".join(PEERS), metavar="A,B", help='or "none"; default: %(default)s')
    parser.add_argument("--profile", action="store_true", help="then run moot once more, under cProfile")
    arguments = parser.parse_args()
    arguments.peers = [] if arguments.peers == "none" else arguments.peers.split(",")
    for kind, given, known in [("workload", arguments.workloads, WORKLOADS), ("peer", arguments.peers, PEERS)]:
        for name in given:
            if name not in known:
                parser.error(f"no {kind} is named {name!r}; choose from {', '.join(known)}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def compete(workloads, contestants, repeats, port):
    """Take turns, one process at a time, so that a slow spell of the machine falls on all alike."""
    results = {name: {} for name in workloads}
    skipped, failed = [], []
    for repeat, name, contestant in itertools.product(range(1, repeats + 1), results, contestants):
        if (name, contestant) in skipped + failed:
            continue
        try:
            figures = trial(contestant, name, port)
        except TrialError as error:
            failed.append((name, contestant))
            results[name].pop(contestant, None)
            outcome = f"failed: {error}"
        else:
            if figures:
                results[name].setdefault(contestant, []).append(figures)
                outcome = f"{figures['cpu']:.2f} s CPU, {figures['wall']:.2f} s wall"
            else:
                skipped.append((name, contestant))
                outcome = "skipped"
        print(f"[{repeat}/{repeats}] {name}, {contestant}: {outcome}", file=sys.stderr)
    return results, failed


def profile(name, port):
    path = str(SCRATCH / f"{name}.prof")
    trial("moot", name, port, path)
    pstats.Stats(path, stream=sys.stderr).sort_stats("tottime").print_stats(30)


def main():
    arguments = parse_arguments()
    prepare(["floor", "moot", *arguments.peers])
    contestants = ["floor", "moot", *arguments.peers]
    with mock() as port:
        results, failed = compete(arguments.workloads, contestants, arguments.repeats, port)
        print(f"Median of {arguments.repeats}. {machine()}.\n")
        print(report(results, failed), flush=True)
        for name, trials in results.items():
            if arguments.profile and "moot" in trials:
                profile(name, port)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
