"""`moot eval`: builds an evaluation from the command's options, and runs it."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import FloatRange, IntRange, argument, command, option

from moot import Agent, InputError, Member, Message, Result
from moot.cli import _options as o, _spending as spending
from moot.cli._launch import Launch
from moot.cli._terminal import err, out
from moot.core._data import digest, encode
from moot.runtime._settings import Settings

if TYPE_CHECKING:
    from moot.teamfile import Loaded

#: The options that decide what is measured, and those that do not.
MEASURED, OTHERS = ("repeats", "judge", "single", "member", "timeout", "against", "score"), ("parallel", "fail_under")


@command("eval")
@o.team
@argument("cases", type=o.path, help="JSON Lines or CSV, with `input` and `expected`.")
@o.number("--repeats", IntRange(1), "The number of attempts at each case.", 1)
@option("--score", metavar="FILE", help="The function or judge that scores each answer. By default, exact match.")
@option("--judge", type=o.utf8, metavar="TEXT", help="Let the default model judge each answer by these rules.")
@option("--against", multiple=True, metavar="TEAM", help="Compare with this team. Can be repeated.")
@option("--single", is_flag=True, help="Compare with one agent on the same budget.")
@option("--member", type=o.utf8, metavar="NAME", help="Evaluate only this member of the team.")
@option(
    "--fail-under",
    type=float,
    metavar="RATE",
    help="Exit with status 1 if the success rate is below this, such as 0.9.",
)
@o.number("--parallel", IntRange(1), "The most attempts at the same time. By default 8, or 1 with a time limit.")
@o.number("--timeout", FloatRange(0), "The time limit for one attempt, in seconds. By default, 600.")
@option("--encoding", metavar="NAME", help="The encoding of the file of cases. By default, it is detected.")
@o.new_id
@o.launching
def evaluate(cases: Path, encoding: str | None, id: str | None, **given: Any) -> int:
    """Score a team on a file of cases."""
    from moot.evaluation import read_cases

    plan = {name: given.pop(name) for name in (*MEASURED, *OTHERS)}
    if plan["score"] and plan["judge"]:
        raise InputError("give --score or --judge, not both")
    if not 0 <= (plan["fail_under"] or 0) <= 1:
        raise InputError(f"--fail-under takes a rate from 0 to 1, such as 0.9, not {plan['fail_under']:g}")
    rows = read_cases(cases, encoding=encoding, expected=not (plan["score"] or plan["judge"]))
    launch = EvaluationLaunch({}, **given)
    launch.source = {"eval": plan}
    plan |= {"against": [each.target for each in launch.others], "score": launch.scorer and launch.scorer.target}
    # The task includes what is measured, so that reusing an id cannot continue a different evaluation.
    measured = {name: plan[name] for name in MEASURED} | {"version": _version(launch)}
    task = [Message(f"{_label(launch.team)} on {spending.count(len(rows), 'case')}", metadata=measured), Message(rows)]
    return launch.drive(lambda member, options: member.run(task, id=id, **options))


class EvaluationLaunch(Launch):
    """Launches an evaluation. Its `source` also keeps the evaluation's options, under the key "eval"."""

    def __init__(self, recorded: dict[str, Any], team: str, **given: Any) -> None:
        given["temporal"] = ""  # run locally: a cluster's worker would load the team, but not the evaluation
        given["stream"] = False  # the output is tables, so there is no text to stream
        super().__init__(recorded, team, **given)
        # The evaluation would refuse too, but only once the run had recorded the new `--model` as its own.
        if recorded and self.model != self.source.get("model"):
            raise InputError(
                "an evaluation cannot change its model, because its scores would mix both; start a new one"
            )

    def budget(self) -> None:
        """The evaluation as a whole gets no budget from the team file. That budget applies to each attempt."""

    @cached_property
    def others(self) -> list["Loaded"]:
        return [self.load(each) for each in self.source["eval"]["against"]]

    @cached_property
    def scorer(self) -> "Loaded | None":
        return self.load(file) if (file := self.source["eval"]["score"]) else None

    @cached_property
    def member(self) -> Member:
        from moot.evaluation import Evaluation, member_named, single_agent

        plan, model = self.source["eval"], self.model
        team = replace(self.team, model=None)  # its default model is the run's
        if plan["member"]:
            team = replace(team, member=member_named(team.member, plan["member"]))
        chosen = team.models.get(model, model) if model else None
        teams = {plan["member"] or _label(team): team}
        for other in self.others:
            name, own = _label(other), other.choose(model if model in other.models else chosen)
            teams[f"{name} ({len(teams) + 1})" if name in teams else name] = replace(other, model=own)
        if plan["single"]:
            teams["single agent"] = replace(team, member=single_agent(team.member))
        more: dict[str, Any] = {"score": Agent("judge", plan["judge"])} if plan["judge"] else {}
        more |= {"score": self.scorer} if self.scorer else {}
        return Evaluation(
            teams, repeats=plan["repeats"], max_parallel=plan["parallel"], timeout=plan["timeout"], **more
        )

    def show(self, result: Result) -> int:
        from moot.cli import _scores as scores

        report, least = result.output, self.source["eval"]["fail_under"]
        if self.json:
            out.json({"status": result.status, "run_id": result.run_id} | report)
        else:
            scores.by_case(report)
            scores.by_team(report)
        if least is not None and (rate := report["teams"][0]["rate"]) < least:
            err.say(("below the threshold: ", "bold red"), f"the success rate is {rate:.4g}, under {least:g}")
            return 1
        return 0


def _version(launch: EvaluationLaunch) -> str:
    """Return a hash of the teams' and the scorer's files, and of the models and instructions that they result in."""
    from moot.evaluation._contestants import fingerprint, models_of
    from moot.teamfile import _modules as modules

    plan, evaluation, team = launch.source["eval"], launch.member, launch.team
    named = filter(None, [team.target, plan["score"], *plan["against"]])
    files = [*(Path(each) for each in named if not modules.REFERENCE.fullmatch(each)), *modules.sources()]
    models = models_of(evaluation, Settings(team.choose(launch.model), team.models))
    return digest(encode([fingerprint(evaluation), models, *(digest(file.read_bytes()) for file in files)]))


def _label(team: "Loaded") -> str:
    return Path(team.target).name.rpartition(":")[2]
