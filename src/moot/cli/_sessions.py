"""The commands that list sessions and steer live runs, and how a past turn is shown."""

import asyncio
import os
import time

import msgspec
from click import IntRange, argument, command, option

from moot import InputError, Journal
from moot.cli import _options as o
from moot.cli._messages import PROMPT
from moot.cli._terminal import Part, Stream, brief, err, marked, out
from moot.core._messages import render
from moot.journal._entries import RunInfo
from moot.journal._record import Record


@command()
@argument("session", metavar="[ID]", required=False, type=o.utf8, help="Show the turns of this session.")
@o.number("--limit", IntRange(0), "The most sessions or turns to list. 0 lists them all.", 50)
@o.json
@o.journal
def sessions(session: str | None, limit: int, json: bool, journal: str | None) -> None:
    """List sessions, newest first, or show the turns of one."""
    store, most = Journal(journal), limit + 1 if limit else None
    found = store.sessions(limit=most) if session is None else turns_of(store, session, most)[::-1]
    listed = found[: limit or None][:: 1 if session is None else -1]
    if json:
        out.json([as_data(info) for info in listed])
    elif session is not None:
        for info in listed:
            show_turn(out, store.read(info.id), f"turn {info.turn}, run {info.id}")
    elif listed:
        rows: list[list[Part]] = [["id", "turns", "status", "active", "team", "last message"]]
        for info in listed:
            facts: list[Part] = [str(info.turn), marked(info.status), short_time(info.updated)]
            rows.append([info.session or "", *facts, brief(info.name, 20), brief(info.task, 30)])
        out.table(rows, "<><<<<")
    else:
        err.say(f"there are no sessions in {os.fspath(store)}")
    if len(found) > len(listed):
        err.say((f"there are older {'sessions' if session is None else 'turns'}; --limit 0 lists them all", "dim"))


@command()
@argument("words", metavar="[ID] TEXT", nargs=-1, type=o.utf8, help="A run's id, and the message.")
@option("--session", type=o.utf8, metavar="ID", help="Steer the running turn of this session, instead of naming a run.")
@o.journal
def steer(words: tuple[str, ...], session: str | None, journal: str | None) -> None:
    """Add a message to a run that another process is running."""
    if len(words) != (2 if session is None else 1):
        raise InputError("give a run's id or --session, and then the message as one argument, in quotes")
    id = words[0] if session is None else None
    asyncio.run(Journal(journal).steer(words[-1], id=id, session=session))
    err.say(f"the message is recorded in {f'run {id}' if session is None else f'session {session}'}")


def turns_of(store: Journal, session: str, limit: int | None = None) -> list[RunInfo]:
    if not (turns := store.turns(session, limit=limit)):
        raise InputError(f"there is no session {session!r} in {os.fspath(store)}; `moot sessions` lists them")
    return turns


def show_turn(stream: Stream, record: Record, heading: str = "") -> None:
    stream.say(*([(heading, "dim")] if heading else []))
    stream.quote(render(record.root.input), 0, "bold", PROMPT)
    if record.status == "done":
        stream.quote("\n\n".join(message.text for message in record.root.output or ()))
    else:
        stream.say("  ", marked(record.status), f": {brief(record.reason, 200)}" * bool(record.reason))


def as_data(info: RunInfo) -> dict[str, object]:
    return msgspec.structs.asdict(info) | {"usage": info.usage.to_dict()}


def short_time(seconds: float) -> str:
    return time.strftime("%m-%d %H:%M", time.localtime(seconds))
