"""Runs and teams as data, for the API and for a run written to one file. `moot.core._data.encode` makes it JSON."""

import time
from collections.abc import Sequence
from typing import Any, Literal, cast

import msgspec
from typing_extensions import TypedDict  # pydantic takes no other before Python 3.12

import moot
from moot.core._data import as_text, is_json
from moot.core._messages import Message, contents, render
from moot.core._reasons import ReasonCode
from moot.journal._entries import MEMBERS, RunInfo
from moot.journal._log import Log
from moot.journal._record import Record, RecordedStep, question, unanswered
from moot.runtime._board import WRITES
from moot.runtime._endings import files_in
from moot.server._limits import Limit, limit_of
from moot.server._links import links_in

Status = Literal["running", "done", "stopped", "waiting", "failed", "interrupted"]


class Usage(TypedDict):
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    retries: int
    unpriced: int
    estimated: int
    reused: int
    costs: dict[str, float]
    cost: float | None
    currency: str | None


class Team(TypedDict):
    name: str
    kind: str
    #: The name of the member's class, such as Pipeline.
    pattern: str
    description: str
    members: list["Team"]
    #: Pairs of its members' names, where the pattern fixes who follows whom.
    links: list[tuple[str, str]]


class Summary(TypedDict):
    id: str
    name: str
    task: str
    status: Status
    reason: str
    reason_code: ReasonCode | None
    started: float
    updated: float
    usage: Usage
    #: If the run is a turn of a session: the session's name, and the turn's number from 1.
    session: str | None
    turn: int | None


class Delegation(TypedDict):
    #: The name by which the leader knows the result, such as r1.
    id: str
    task: str


class Step(TypedDict):
    #: The step's number, which its events have as `step`.
    number: int
    kind: str
    name: str
    status: str
    reason: str
    reason_code: ReasonCode | None
    started: float
    ended: float | None
    #: Greater for a step that ended later, even within a millisecond.
    end_order: int | None
    #: The step's duration without its pauses. A pause is the start and end of a time when no process was running the
    #: run.
    seconds: float | None
    pauses: list[tuple[float, float]]
    #: A member's input and output, and a model's output, are text. The rest is JSON data. A model's input is in its
    #: `Call`.
    input: Any
    output: Any
    #: Whether a member's output is data and not prose. If so, `output` is its JSON text.
    is_json: bool
    #: The number of a Map's item, from 1.
    item: int | None
    #: The name of the team's class, if the step is a team.
    pattern: str | None
    #: The task that a leader delegated, if a leader ran this step.
    delegation: Delegation | None
    traceback: str | None
    #: Whether a fork copied this step, or all its replies came from an earlier run or the cache.
    reused: bool
    #: None if there was no model call in it.
    usage: Usage | None
    retries: list[str]
    #: Events that are not steps themselves, such as rejected, compacted or skipped. Each has a kind and a time.
    details: list[dict[str, Any]]
    children: list["Step"]


class Question(TypedDict):
    id: str
    #: "call" asks the client to run an external tool, and the answer is the tool's result.
    kind: Literal["input", "approval", "happened", "gate", "call"]
    text: str
    path: list[str]
    tool: str | None
    arguments: dict[str, Any] | None
    #: The number of the step that asks it. Unlike `id`, it may change when the run is resumed.
    step: int


class Version(TypedDict):
    key: str
    value: Any
    version: int
    writer: str
    time: float


class Result(TypedDict):
    #: `output` and `text` are None unless the run is done, and `partial` is None if it is.
    output: Any
    text: str | None
    partial: str | None
    #: Whether the output, or the partial output, is data and not prose.
    is_json: bool
    files: list[str]


class Run(Summary):
    user: str | None
    #: The run that this run reruns or forks.
    origin: str | None
    #: The server's clock.
    now: float
    #: The limit that was reached, if a budget stopped the run.
    limit: Limit | None
    root: Step
    questions: list[Question]
    result: Result
    #: Every version of each key, oldest first.
    state: dict[str, list[Version]]
    #: None unless the run's team is served.
    team: Team | None


class Call(TypedDict):
    #: The model that answered, and the models that failed before it.
    model: str
    fallback_from: list[str]
    #: Has the keys messages (each with role, text, calls, call_id and images), instructions, tools, schema and params.
    request: dict[str, Any]
    #: Has the keys text, calls, cut_off and extra.
    reply: dict[str, Any] | None
    retries: list[str]
    usage: Usage


def team_data(member: moot.Member) -> Team:
    links = links_in(member)
    members = [team_data(each) for each in member.members]
    if isinstance(member, moot.Leader):  # its workers run inside the lead's turn
        members[0]["members"] += members[1:]
        del members[1:], links[:]
    return Team(
        name=member.name,
        kind=member.kind,
        pattern=type(member).__name__,
        description=member.description,
        members=members,
        links=links,
    )


def summary_data(info: RunInfo) -> Summary:
    fields = {name: getattr(info, name) for name in Summary.__annotations__}
    return cast(Summary, fields | {"usage": info.usage.to_dict()})


def questions_data(log: Log) -> list[Question]:
    """Return the run's open questions."""
    asked = {step: question(log, step) for step in unanswered(log)}
    return [
        cast(Question, msgspec.structs.asdict(each) | {"path": list(each.path), "step": step})
        for step, each in asked.items()
    ]


def user_of(log: Log) -> str | None:
    return log.last_note("begin").get("user")


def run_data(log: Log, member: moot.Member | None = None) -> Run:
    record, state = Record(log), dict[str, list[Version]]()
    for step in record.root.walk():
        if step.kind == "state" and step.name in WRITES and step.status == "done":
            state.setdefault(step.output[1]["key"], []).append(step.output[1])
    return Run(
        **summary_data(msgspec.structs.replace(log.info, usage=record.usage)),
        user=user_of(log),
        origin=record.origin,
        now=time.time(),
        limit=limit_of(log),
        root=_step_data(record.root),
        questions=questions_data(log),
        result=result_data(log, record),
        state={key: sorted(versions, key=lambda each: each["version"]) for key, versions in state.items()},
        team=team_data(member) if member else None,
    )


def result_data(log: Log, record: Record) -> Result:
    said, done = record.root.output or [], record.status == "done"
    text, is_data = _output_text(said)
    return Result(
        output=contents(said) if said and done else None,
        text=render(said) if done else None,
        partial=None if done else text,
        is_json=is_data,
        files=files_in(log),
    )


def _output_text(said: Sequence[Message]) -> tuple[str, bool]:
    """Return an output as text, and whether that is JSON. Several outputs become a JSON list if any of them is data."""
    if any(map(_is_data, said)):
        return as_text(contents(said)), True
    return render(said), False


def _is_data(message: Message) -> bool:
    if isinstance(content := message.content, str):  # a model may write JSON without having been given a schema
        return content.lstrip().startswith(("{", "[")) and is_json(content)
    return content is not None


def _step_data(step: RecordedStep) -> Step:
    given, output, is_data = step.input, step.output, False
    if step.kind in MEMBERS:
        given, (output, is_data) = render(given), _output_text(output or [])
    elif step.kind == "model" and output:
        output = output.text
    return Step(
        number=step.number,
        kind=step.kind,
        name=step.name,
        status=step.status,
        reason=step.reason,
        reason_code=step.reason_code,
        started=step.started,
        ended=step.ended,
        end_order=step.end_order,
        seconds=step.seconds,
        pauses=step.pauses,
        input=given,
        output=output,
        is_json=is_data,
        item=step.item,
        pattern=step.pattern,
        delegation=Delegation(id=step.delegation, task=render(step.input[:1])) if step.delegation else None,
        traceback=step.traceback,
        reused=step.reused,
        usage=cast(Usage, step.usage.to_dict()) if step.usage.calls or step.usage.reused else None,
        retries=step.retries,
        details=step.notes,
        children=[_step_data(child) for child in step.children],
    )


def call_data(record: Record, step: RecordedStep) -> Call:
    """A model step's request and reply."""
    request, reply = record.request(step), step.output

    def calls(of: Any) -> list[dict[str, str]]:
        return [msgspec.structs.asdict(call) for call in of.calls]

    messages = [
        {"role": turn.role, "text": turn.text, "calls": calls(turn), "call_id": turn.call_id, "images": turn.images}
        for turn in request.last.chain()
    ]
    return Call(
        model=step.name,
        fallback_from=step.fallback_from,
        request=msgspec.structs.asdict(request.setup) | {"messages": messages},
        reply=reply and {"text": reply.text, "calls": calls(reply), "cut_off": reply.cut_off, "extra": reply.extra},
        retries=step.retries,
        usage=cast(Usage, step.usage.to_dict()),
    )
