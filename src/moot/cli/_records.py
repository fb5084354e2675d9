"""The commands that read and tidy the journal."""

import os
import re
import sys
import time
from pathlib import Path
from typing import Any

from click import Choice, IntRange, argument, command, option

from moot import InputError, Journal, Reply
from moot.cli import _options as o, _spending as spending
from moot.cli._questions import list_questions
from moot.cli._sessions import as_data, short_time, turns_of
from moot.cli._terminal import Part, brief, err, excerpt, marked, out
from moot.core._data import as_text
from moot.core._messages import render
from moot.core._reasons import ReasonCode
from moot.journal._entries import MEMBERS, RunInfo
from moot.journal._locations import open_store
from moot.journal._record import Record, RecordedStep
from moot.journal._store import Missing
from moot.runtime._lookup import find_log

STATUS = Choice(["done", "stopped", "waiting", "failed", "interrupted", "running"])
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


@command()
@option("--status", type=STATUS, help="Only runs with this status.")
@o.number("--limit", IntRange(0), "The most runs to list. 0 lists them all.", 50)
@o.json
@o.journal
def runs(status: str | None, limit: int, json: bool, journal: str | None) -> None:
    """List runs, newest first."""
    found = Journal(journal).list(status=status, limit=limit + 1 if limit else None)
    listed = found[: limit or None]
    if json:
        out.json([as_data(info) for info in listed])
    elif listed:
        rows: list[list[Part]] = [["id", "status", "started", "tokens", "cost", "team", "task"]]
        for info in listed:
            # Usage is saved only when an execution ends. For a running or interrupted run, `show` adds it up.
            cost = spending.cost(info.usage)
            spent = [spending.tokens(info.usage, info.usage.tokens), "mixed" if "+" in cost else cost]
            if info.status in ("running", "interrupted"):
                spent = ["?", "?"]
            started = short_time(info.started)
            rows.append([info.id, marked(info.status), started, *spent, brief(info.name, 20), brief(info.task, 30)])
        out.table(rows, "<<<>><<")
    else:
        err.say(f"there are no {f'{status} ' if status else ''}runs in {os.fspath(Journal(journal))}")
    if len(found) > len(listed):
        err.say(("there are older runs; --limit 0 lists them all", "dim"))


@command()
@o.recorded
@option("--call", type=int, metavar="N", help="Print the request of model call #N, as JSON.")
@option("--full", is_flag=True, help="Do not shorten long texts on a terminal.")
@option("--html", is_flag=True, help="Print the run as one web page, to save and share.")
@o.json
@o.journal
def show(id: str, call: int | None, full: bool, html: bool, json: bool, journal: str | None) -> None:
    """Show a run's numbered steps, with their inputs and outputs."""
    log = find_log(id, journal)
    if html:
        from moot.server import _report as report

        sys.stdout.buffer.write(report.html(log).encode())
        return
    record = Record(log)
    if call is not None:
        calls = {step.number: step for step in record.root.walk() if step.kind == "model"}
        if call not in calls:
            raise InputError(f"run {record.id} has no model call #{call}; `moot show` gives each call's number")
        request = record.request(calls[call])
        asked = {"model": calls[call].name, "messages": request.messages}
        out.json(asked | {name: getattr(request.setup, name) for name in ("tools", "schema", "params")})
    elif json:
        fields = {name: getattr(record, name) for name in ("id", "name", "status", "reason", "source", "questions")}
        out.json(fields | {"usage": record.usage.to_dict(), "root": _data(record.root)})
    else:
        out.say(f"run {record.id} ", marked(record.status), f": {record.reason}" * bool(record.reason), "\n")
        _tree(record.root, 0, full or not out.terminal)
        out.say()
        spending.table(out, log)
        if record.questions:
            list_questions(out, record.questions, record.id, journal)


def _data(step: RecordedStep) -> dict[str, Any]:
    data = dict(vars(step), usage=step.usage.to_dict(), children=[_data(child) for child in step.children])
    for side in ("input", "output") if step.kind in MEMBERS else ():  # a message's id and time are not recorded
        messages = getattr(step, side) or ()
        data[side] = [{"sender": m.sender, "content": m.content, "metadata": m.metadata} for m in messages]
    return data


def _tree(step: RecordedStep, indent: int, full: bool, said: str = "") -> None:
    """Print a step and its children. `said` is the enclosing member's output, which need not be shown twice."""

    def field(label: str, text: str, style: str = "") -> None:
        if text:
            out.quote(text if full else excerpt(text), indent + 2, style, f"{label:<3} ")

    facts = [] if step.seconds is None else [spending.duration(step.seconds)]
    if (paused := sum(end - start for start, end in step.pauses)) >= 1:
        facts.append(f"paused for {spending.duration(paused)}")
    facts += [spending.phrase(step.usage)] * bool(step.usage.calls or step.usage.reused)
    title = f"{'call' if step.kind == 'model' else step.kind} #{step.number}"
    item = f" (item {step.item:,})" if step.item else ""
    name = (brief(step.name) + item, "bold cyan" if step.kind in MEMBERS else "")
    ending = marked(step.status), f": {step.reason}" * bool(step.reason)
    out.say(" " * indent, (f"{title} ", "dim"), name, "  ", *ending, (f"  {', '.join(facts)}", "dim"))
    given, output = (
        render(side or ()) if step.kind in MEMBERS else side.text if isinstance(side, Reply) else as_text(side)
        for side in (step.input, step.output)
    )
    field("in", given)
    for cause in step.retries:
        field("retry", cause, "yellow")
    for child in step.children:
        if child.reason_code is not ReasonCode.NEARLY_FULL:  # such a request was never sent
            _tree(child, indent + 2, full, output)
    if step.kind in MEMBERS or output != said:
        field("out", output)


@command()
@o.run_id
@argument("path", metavar="FILE", type=o.path, help="Where to write.")
@o.journal
def export(id: str, path: Path, journal: str | None) -> None:
    """Write a run to a file that `replay` and `show` can read."""
    store = Journal(journal)
    if path.exists() and Path(store).exists() and path.samefile(store):
        raise InputError(f"{path} is the journal itself; export to another file")
    store.export(id, path)
    err.say(f"exported run {id} to {path}")


@command()
@o.run_id
@o.journal
def cancel(id: str, journal: str | None) -> None:
    """Stop a run that another process is running."""
    if not Journal(journal).cancel(id):
        raise InputError(f"run {id} is not running")
    err.say(f"asked run {id} to stop")


@command()
@argument("ids", metavar="[ID]...", nargs=-1, type=o.utf8, help="Only these runs.")
@option("--session", type=o.utf8, metavar="ID", help="Only this session, with all its turns.")
@option("--older-than", metavar="AGE", help="Only runs idle this long, such as 12h, 30d or 2w.")
@option("--status", type=STATUS, multiple=True, help="Delete runs with this status, instead of done. Can be repeated.")
@option("--unfinished", is_flag=True, help="Also delete runs that could still be resumed. --status overrides this.")
@option("--dry-run", is_flag=True, help="Only list what would be deleted.")
@o.journal
def prune(
    ids: tuple[str, ...],
    session: str | None,
    older_than: str | None,
    status: tuple[str, ...],
    unfinished: bool,
    dry_run: bool,
    journal: str | None,
) -> None:
    """Delete finished runs, by id, session, age or status."""
    if session is not None:
        if ids or older_than or status:
            raise InputError("--session deletes a whole session, so it takes no run's id, --older-than or --status")
        _prune_session(Journal(journal), session, unfinished=unfinished, dry_run=dry_run)
        return
    if not (ids or older_than or status):
        raise InputError(
            "say which runs to delete: by id, --session, --older-than or --status (--status done is every finished run)"
        )
    if "running" in status:
        raise InputError("a running run is never deleted; stop it first with `moot cancel`")
    store, before = Journal(journal), time.time() - _age(older_than or "0s")
    known = {info.id: info for info in store.list()}
    chosen = []
    for id in dict.fromkeys(ids) if ids else known:
        if (info := known.get(id)) is None:
            raise Missing(id, os.fspath(store))
        if info.status in (status or ["done"]) or (unfinished and not status and info.status != "running"):
            chosen += [info] * (info.updated <= before)
        elif ids and status:
            raise InputError(f"run {id} is {info.status}, and --status selects only {', '.join(status)}")
        elif ids:
            raise _not_finished(info)
    if not ids:  # delete a session whole or not at all, so that a session in use keeps its history
        chosen_ids = {info.id for info in chosen}
        live = {info.session for info in known.values() if info.session and info.id not in chosen_ids}
        chosen = [info for info in chosen if info.session not in live]
    deleted = 0
    for batch in (chosen[at : at + 500] for at in range(0, len(chosen), 500)):
        kept = [] if dry_run else open_store(store).delete([info.id for info in batch])
        for id in kept:
            err.say(f"kept run {id}, which has just been resumed")
        out.put("".join(out.line(info.id, "  ", marked(info.status)) for info in batch if info.id not in kept))
        deleted += len(batch) - len(kept)
    err.say(f"{'would delete' if dry_run else 'deleted'} {spending.count(deleted, 'run')} of {len(known):,}")


def _prune_session(store: Journal, session: str, *, unfinished: bool, dry_run: bool) -> None:
    turns = turns_of(store, session)
    for info in turns:
        if info.status == "running" or not (unfinished or info.status == "done"):
            raise _not_finished(info)
    if not dry_run:
        store.delete_session(session)
    out.put("".join(out.line(info.id, "  ", marked(info.status)) for info in turns))
    err.say(f"{'would delete' if dry_run else 'deleted'} session {session}, with {spending.count(len(turns), 'turn')}")


def _not_finished(info: RunInfo) -> InputError:
    how = "stop it first with `moot cancel`" if info.status == "running" else "add --unfinished to delete it"
    return InputError(f"run {info.id} is {info.status}; {how}")


def _age(text: str) -> float:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw])", text)):
        raise InputError(f"--older-than takes a number and a unit (s, m, h, d or w), such as 30d; not {text!r}")
    return float(match[1]) * SECONDS[match[2]]
