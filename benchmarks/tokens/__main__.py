"""What conversations spend in moot and in AutoGen, counted by a scripted mock.

It measures what each framework makes a model read and write, not how well a real model uses it. A token is four
characters of messages, tool calls, tools and schemas. In the timed workloads a reply takes 60 ms, and 3 ms a token.

course    A lead calls three workers, one a step. Each writes 600 tokens, and must have been sent all earlier work in
          full; the answer must be the last one's. Given a way to refer to a result the lead always uses it, and
          otherwise it retypes the text. Tuned, AutoGen ends on the last tool's result instead of retyping it.
selector  Twelve turns of 300 tokens. Each asks for the next speaker by name, at a place that moves through the turn.
          The selector picks the last such name in its request, which must hold the task; every pick must be right.
          Tuned, AutoGen's selector reads only the task and the last turn.
round     Three members write 300 tokens each: at once at a blackboard, and in turn in AutoGen's round robin, where the
          later ones hear the earlier.
prefix    Forty-eight turns of 300 tokens in turn. An agent's request is "broken" unless it starts with the tools and
          messages of its previous one. Moot has a window of 6,000 tokens, and its summaries (200 tokens) are counted.
          AutoGen has no limit; tuned, it keeps the latest messages that fit that window.

Goals are held against AutoGen as it comes. The exit status is 1 if a contestant failed, whether or not they were met.
"""

import argparse
import json
import os
import tempfile
from statistics import median

from benchmarks.environments import prepare, python
from benchmarks.isolation import NO_TELEMETRY
from benchmarks.tokens import LONG_TURNS, MS_A_TOKEN, ORDER, ROLES, work
from benchmarks.trials import SCRATCH, TrialError, execute, machine, mock

#: What each must give, and the columns that it shows. Only one that shows `wall` is slowed and repeated.
WORKLOADS = {
    "course": ({"answer": work("writer")}, ["calls", "input", "output", "wall"]),
    "selector": ({"speakers": ORDER}, ["calls", "input", "selector_input", "output"]),
    "round": ({"speakers": list(ROLES)}, ["calls", "input", "output", "wall"]),
    "prefix": (
        {"speakers": list(ROLES) * (LONG_TURNS // len(ROLES))},
        ["calls", "input", "largest", "later", "broken", "compactions"],
    ),
}
#: The most that moot may spend, as a share of the peer's figure.
GOALS = {"course": {"output": 0.5, "wall": 0.5}, "selector": {"selector_input": 0.25}, "round": {"wall": 0.4}}


def trial(contestant, name, pace, port):
    command = [python(contestant.partition("+")[0]), "-m", "benchmarks.tokens.measure", contestant, name, str(pace)]
    SCRATCH.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=SCRATCH) as home:
        output = execute(command, {"PATH": os.defpath, "HOME": home, "BENCH_PORT": str(port)} | NO_TELEMETRY)
    figures = {"uninformed": 0} | json.loads(output.splitlines()[-1])
    for key, wanted in (WORKLOADS[name][0] | {"uninformed": 0}).items():
        if figures[key] != wanted:
            raise TrialError(f"{name}, {contestant}: {key} is {figures[key]!r:.200}, not {wanted!r:.200}")
    return figures


def compete(name, repeats, port):
    columns = WORKLOADS[name][1]
    timed = "wall" in columns
    trials = {each: [] for each in ["moot", "autogen", *["autogen+tuned"] * (name != "round")]}
    for contestant in list(trials) * (repeats if timed else 1):
        trials[contestant].append(trial(contestant, name, MS_A_TOKEN * timed, port))
    rows = {who: {key: median(each.get(key, 0) for each in runs) for key in columns} for who, runs in trials.items()}
    print(f"\n{name:14}", *(f"{key:>14}" for key in columns))
    for who, row in rows.items():
        print(f"{who:14}", *(f"{value:>14,.{2 * (key == 'wall')}f}" for key, value in row.items()))
    ours = rows.pop("moot")
    for key, most in GOALS.get(name, {}).items():
        shares = ", ".join(f"{ours[key] / row[key]:.1%} of {who}" for who, row in rows.items())
        print(f"{key}: {shares}. Goal, {most:.0%}: {'met' if ours[key] <= most * rows['autogen'][key] else 'MISSED'}")
    if name == "prefix":
        print(f"Goal, broken only by compactions: {'met' if ours['broken'] == ours['compactions'] else 'MISSED'}")


def main():
    parser = argparse.ArgumentParser(
        "scripts/bench tokens", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), metavar="WORKLOAD", help="default: all")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="of the timed workloads; default: 3")
    arguments = parser.parse_args()
    if arguments.repeats < 1 or not {*arguments.workloads} <= {*WORKLOADS}:
        parser.error(f"choose workloads from {', '.join(WORKLOADS)}, and at least 1 repeat")
    prepare(["floor", "moot", "autogen"])
    print(f"Wall time in seconds, median of {arguments.repeats}. {machine()}.")
    with mock("benchmarks.tokens.mock") as port:
        for name in arguments.workloads:
            try:
                compete(name, arguments.repeats, port)
            except TrialError as error:
                parser.exit(1, f"failed: {error}\n")


if __name__ == "__main__":
    main()
