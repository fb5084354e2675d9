"""The commands that run a team. Each returns its exit status."""

import re
from pathlib import Path
from typing import Any

from click import Choice, IntRange, argument, command, option

from moot import InputError, Journal
from moot.cli import _each as each_row, _options as o
from moot.cli._answers import join_changes, parse_answer, read_value
from moot.cli._evaluate import EvaluationLaunch
from moot.cli._launch import Launch
from moot.cli._questions import list_questions
from moot.cli._terminal import out
from moot.core._errors import unknown
from moot.journal._entries import MEMBERS, is_model_call
from moot.journal._log import Log
from moot.journal._record import Record, question
from moot.runtime._forking import NO_OUTPUT
from moot.runtime._lookup import find_log


@command()
@o.team
@argument("task", required=False, type=o.utf8, help="The task as text, or - to read it from standard input.")
@option(
    "--file", type=o.path, multiple=True, metavar="PATH", help="Add a file or a folder to the task. Can be repeated."
)
@option("--encoding", metavar="NAME", help="The encoding of files and standard input. By default, it is detected.")
@o.new_id
@option("--after", type=o.utf8, metavar="ID", help="Continue the conversation of this finished run.")
@option(
    "--session",
    type=o.utf8,
    metavar="ID",
    help="Run as the next turn of this session. A new session is created if needed.",
)
@o.user
@o.launching
@o.stream
@o.temporal
@each_row.options
def run(
    task: str | None,
    file: tuple[Path, ...],
    encoding: str | None,
    id: str | None,
    after: str | None,
    session: str | None,
    user: str | None,
    each: Path | None,
    **given: Any,
) -> int:
    """Run a team on a task, or on each row of a table."""
    if each is not None:
        return each_row.run_table(each, task, file, encoding, id, after=after, session=session, user=user, **given)
    for name in each_row.OPTIONS:
        if given.pop(name) is not None:
            raise InputError(f"--{name} goes with --each TABLE")
    if session is not None and after is not None:
        raise InputError("give either --session or --after, not both; a session already continues from its last turn")
    launch = Launch({}, **given)
    launch.options |= {"after": after, "session": session, "user": user}
    messages = o.read_task(task, file, encoding)
    return launch.drive(lambda member, options: member.run(messages, id=id, **options))


def _launch_from_record(id: str, team: str | None, **given: Any) -> Launch:
    recorded = find_log(id, given["journal"]).last_note("begin")
    source = recorded.get("source") or {}
    if not (team := team or source.get("team")):
        raise InputError(f"run {id} was begun from Python; name its team with --team module.py:name")
    return (EvaluationLaunch if "eval" in source else Launch)(recorded, team, **given)


@command()
@o.run_id
@option("--happened", type=Choice(["yes", "no"]), help='The answer to every "Did it happen?" question.')
@o.moved
@o.launching
@o.stream
@o.temporal
def resume(id: str, happened: str | None, **given: Any) -> int:
    """Continue a run from where it stopped. Recorded steps are not repeated."""
    launch = _launch_from_record(id, **given)
    launch.happened = None if happened is None else happened == "yes"
    return launch.drive(lambda member, options: member.resume(id, **options))


@command()
@o.run_id
@argument(
    "words", metavar="[[QUESTION] ANSWER]", nargs=-1, type=o.utf8, help="yes, no, yes NAME=VALUE..., or any text."
)
@option("--by", type=o.utf8, metavar="NAME", help="The name of the person who answers. By default, your user name.")
@o.moved
@o.json
@o.journal
@o.stream
@o.temporal
def answer(id: str, words: tuple[str, ...], by: str | None, json: bool, journal: str | None, **given: Any) -> int:
    """Answer a run's question and resume the run, or list its questions."""
    record = Journal(journal).read(id)
    questions = {question.id: question for question in record.questions}
    if not words:
        if json:
            out.json(record.questions)
        else:
            list_questions(out, record.questions, id, journal)
        return 0
    if not questions:
        raise InputError(f"run {id} has no open question; it is {record.status}")
    *named, text = join_changes(words)
    if not named and re.fullmatch("q[0-9a-f]{8}", text):
        raise InputError(f"{text} names a question; give the answer after it")
    if len(named) > 1:
        raise InputError("an answer is one argument; put it in quotes")
    if not named and len(questions) > 1:
        raise InputError(f"run {id} has {len(questions)} open questions; name one of {', '.join(questions)}")
    if (name := (named or list(questions))[0]) not in questions:
        raise InputError(unknown("question", name, questions))
    answers = {name: parse_answer(questions[name], text)}
    launch = _launch_from_record(id, json=json, journal=journal, **given)
    launch.options["by"] = by
    return launch.drive(lambda member, options: member.resume(id, answers=answers, **options))


@command()
@o.recorded
@o.moved
@o.json
@o.journal
def replay(id: str, **given: Any) -> int:
    """Check, offline, that a team still does what was recorded."""
    return _launch_from_record(id, temporal="", offline=True, **given).replay(id)


@command()
@o.recorded
@o.moved
@o.launching
@o.stream
@o.temporal
def rerun(id: str, **given: Any) -> int:
    """Run the same task again, paying only for requests that changed."""
    return _launch_from_record(id, **given).drive(lambda member, options: member.rerun(id, **options))


@command()
@o.recorded
@option("--at", type=IntRange(0), required=True, metavar="STEP", help="The step's number, as `moot show` gives it.")
@option(
    "--output", type=o.utf8, metavar="TEXT", help="The outcome to use for that step. By default, the step runs again."
)
@o.moved
@o.launching
@o.stream
@o.temporal
def fork(id: str, at: int, output: str | None, **given: Any) -> int:
    """Start a new run from a chosen step of an earlier run."""
    outcome = NO_OUTPUT if output is None else _outcome(find_log(id, given["journal"]), at, output)
    launch = _launch_from_record(id, **given)
    return launch.drive(lambda member, options: member.fork(id, at=at, output=outcome, **options))


def _outcome(log: Log, at: int, text: str) -> Any:
    """Convert `--output` to a step's outcome. It stays text if the step gave text, and otherwise may be JSON."""
    step = next((step for step in Record(log).root.walk() if step.number == at), None)
    if step is None or is_model_call(log.start(at)):
        return text
    if step.kind == "question":
        return parse_answer(question(log, at), text)
    gave = step.output[-1].content if step.kind in MEMBERS and step.output else step.output
    return text if step.status == "done" and isinstance(gave, str) else read_value(text)
