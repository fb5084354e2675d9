"""The routes under /api/sessions."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query
from typing_extensions import TypedDict

from moot.core._messages import render
from moot.journal._journal import MOST_QUEUED
from moot.journal._log import Log
from moot.journal._record import Record
from moot.journal._store import Missing
from moot.server import _shapes as shapes
from moot.server._requests import Count, Name, Steering
from moot.server._service import Refused, Service

Limit = Annotated[int, Query(ge=1, le=1000)]
User = Annotated[Name | None, Query(description="With this, only that user's sessions are found.")]


class Session(TypedDict):
    name: str
    user: str | None
    #: The latest turn. Its `turn` is the number of turns in the session.
    latest: shapes.Summary


class SessionPage(TypedDict):
    sessions: list[Session]
    #: The offset of the next page.
    next: int | None


class Turn(shapes.Summary):
    #: The whole task, and the answer if the turn is done.
    said: str
    answer: str | None
    #: The task without its files, and the names of those files.
    message: str
    attached: list[str]
    #: `is_json` and `files` mean the same as in a run's result.
    is_json: bool
    files: list[str]
    questions: list[shapes.Question]


class History(Session):
    turns: list[Turn]


def routes(service: Service) -> APIRouter:
    api, journal = APIRouter(prefix="/api/sessions"), service.journal

    def described(latest: Log) -> Session:
        summary = shapes.summary_data(service.with_usage(latest.info))
        return Session(name=latest.info.session or "", user=shapes.user_of(latest), latest=summary)

    def find(name: str, user: str | None) -> Session:
        latest = service.latest_turn(name)
        if not latest or user not in (None, shapes.user_of(latest)):
            raise Refused(404, f"there is no session {name!r}" + (f" of the user {user!r}" if user else ""))
        return described(latest)

    def latest_turns(limit: int | None = None, offset: int = 0) -> Iterator[Log]:
        for info in journal.sessions(limit=limit, offset=offset):
            with suppress(Missing):  # it has just been deleted
                yield service.log(info.id)

    def turn_data(log: Log) -> Turn:
        record, task = Record(log), log.task()
        result = shapes.result_data(log, record)
        return Turn(
            **shapes.summary_data(service.with_usage(log.info)),
            said=render(task),
            answer=result["text"],
            message=render([each for each in task if not each.file]),
            attached=[each.file for each in task if each.file],
            is_json=result["is_json"],
            files=result["files"],
            questions=shapes.questions_data(log),
        )

    @api.get("")
    def list_sessions(user: User = None, limit: Limit = 50, offset: Count = 0) -> SessionPage:
        """The one with the newest turn comes first."""
        if user:
            found = [
                *islice((log for log in latest_turns() if shapes.user_of(log) == user), offset, offset + limit + 1)
            ]
        else:
            found = [*latest_turns(limit + 1, offset)]
        return {"sessions": [*map(described, found[:limit])], "next": offset + limit if len(found) > limit else None}

    @api.post("/{name:path}/steer", status_code=202)
    async def steer_session(name: str, body: Steering, user: User = None) -> shapes.Summary:
        """Gives the turn that was steered, once the message is recorded."""
        await service.off_loop(find, name, user)
        for info in await service.off_loop(lambda: journal.turns(name, limit=MOST_QUEUED)):
            if info.status == "running":  # any later turn is waiting for this one
                await service.steer(info.id, body.text)
                return shapes.summary_data(await service.off_loop(service.with_usage, info))
        raise Refused(409, f"no turn of session {name!r} is running; send the message as its next turn")

    @api.get("/{name:path}")
    def read_session(name: str, user: User = None, limit: Limit = 100) -> History:
        """With its latest `limit` turns, oldest first."""
        session = find(name, user)
        return History(**session, turns=[turn_data(service.log(info.id)) for info in journal.turns(name, limit=limit)])

    @api.delete("/{name:path}", status_code=204)
    def delete_session(name: str, user: User = None) -> None:
        find(name, user)
        journal.delete_session(name)

    return api
