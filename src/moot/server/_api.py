"""The routes under /api, except for those of sessions."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Body, Header, Path, Query, Response
from msgspec.structs import asdict
from typing_extensions import TypedDict

from moot import Budget, Event, Message, MootError
from moot.core._data import encode
from moot.journal._entries import RunInfo
from moot.journal._record import Record
from moot.journal._store import Missing
from moot.runtime._forking import NO_OUTPUT
from moot.server import _markdown as markdown, _shapes as shapes
from moot.server._answers import checked_answers
from moot.server._downloads import download
from moot.server._requests import Answers, Count, Fork, Resume, Start, Steering
from moot.server._service import Refused, Service
from moot.server._streams import EventStream, frame
from moot.server._uploads import read_uploads


class Page(TypedDict):
    runs: list[shapes.Summary]
    #: The offset of the next page.
    next: int | None


class Asked(shapes.Question):
    run: shapes.Summary
    #: Whether this server serves the run's team, so that the question can be answered here.
    served: bool


def routes(service: Service) -> APIRouter:
    # Plain functions run on threads, so that reading a long run does not hold up the live ones.
    api = APIRouter(prefix="/api")

    def summary(info: RunInfo) -> shapes.Summary:
        return shapes.summary_data(service.with_usage(info))

    async def standing(id: str) -> shapes.Summary:
        return await service.off_loop(lambda: summary(service.info(id)))

    @api.get("/teams")
    async def list_teams() -> list[shapes.Team]:
        return [shapes.team_data(member) for member in service.teams.values()]

    @api.get("/runs")
    def list_runs(
        status: shapes.Status | None = None,
        search: str = "",
        limit: Annotated[int, Query(ge=1, le=1000)] = 50,
        offset: Count = 0,
    ) -> Page:
        """Newest first. Each word of `search` must be in the id, the team's name, the task or the answer."""
        found = service.journal.list(status=status, search=search, limit=limit + 1, offset=offset)
        return {"runs": [*map(summary, found[:limit])], "next": offset + limit if len(found) > limit else None}

    @api.post("/runs", status_code=202)
    async def start_run(body: Start) -> shapes.Summary:
        if body.session and body.after:
            raise Refused(422, "give either session or after, not both; a session already continues from its last turn")
        files = await asyncio.to_thread(read_uploads, body.files) if body.files else []
        task = files if files and body.task == "" else [Message(body.task), *files]
        id = await service.start(body.team, task, user=body.user, session=body.session, after=body.after, id=body.id)
        return await standing(id)

    @api.post("/markdown")
    def parse_markdown(texts: Annotated[list[str], Body(max_length=50)]) -> list[Any]:
        """For the viewer: each text as nested `[tag, address, children]`."""
        encode(texts)
        return [*map(markdown.parse, texts)]

    @api.get("/questions")
    def list_questions(limit: Annotated[int, Query(ge=1, le=1000)] = 200, offset: Count = 0) -> list[Asked]:
        """The open questions of the newest `limit` running runs and waiting runs."""
        found: list[Asked] = []
        running = service.journal.list(status="running", limit=limit) if offset == 0 else []
        for info in (*running, *service.journal.list(status="waiting", limit=limit, offset=offset)):
            with suppress(Missing):  # it has just been deleted
                log = service.log(info.id)
                run, served = summary(log.info), bool(service.team_of(log))
                found += (Asked(**each, run=run, served=served) for each in shapes.questions_data(log))
        return found

    @api.get("/runs/{id:path}/events", response_class=EventStream)
    async def follow_run(id: str, last_event_id: Annotated[Count, Header()] = 0) -> Response:
        """Events from the run's start, or after `Last-Event-ID`. The last is of kind `status`."""

        async def frames(events: AsyncIterator[Event]) -> AsyncIterator[bytes]:
            # Pieces of text are not recorded, so they have no id. Each has an offset, so a repeated piece is harmless.
            count, offsets = 0, Counter[int]()
            async for event in events:
                if event.kind == "text":
                    if count >= last_event_id:
                        yield frame(asdict(event) | {"offset": offsets[event.step]})
                    offsets[event.step] += len(event.text)
                    continue
                if event.kind in ("retry", "fallback", "reply"):
                    del offsets[event.step]
                if event.data.get("recorded") is False:
                    yield frame(event)
                elif (count := count + 1) > last_event_id:
                    yield b"id: %d\n" % count + frame(event)
            yield frame({"kind": "status", **await standing(id)})

        await service.off_loop(service.info, id)
        return EventStream(frames(service.events(id)))

    @api.get("/runs/{id:path}/text", response_class=EventStream)
    async def follow_answer(id: str) -> Response:
        """The final answer as it is written, in events of kind `text`. The last is of kind `status` or `withdrawn`."""

        async def frames() -> AsyncIterator[bytes]:
            try:
                async for piece in service.answer_text(id):
                    yield frame({"kind": "text", "text": piece})
            except MootError as error:
                yield frame({"kind": "withdrawn", "reason": str(error)})
            else:
                yield frame({"kind": "status", **await standing(id)})

        await service.off_loop(service.info, id)
        return EventStream(frames())

    @api.get("/runs/{id:path}/calls/{number}", response_model=shapes.Call)
    def read_call(id: str, number: int) -> Response:
        record = Record(service.log(id))
        for step in record.root.walk():
            if step.number == number and step.kind == "model":
                return Response(encode(shapes.call_data(record, step)), media_type="application/json")
        raise Refused(404, f"run {id} has no model call {number}")

    @api.get("/runs/{id:path}/files/{number}", response_class=Response)
    def download_file(id: str, number: Annotated[int, Path(ge=0)]) -> Response:
        """One of `result.files`, counting from 0, as it now is on the server's disk."""
        return download(service.log(id), number)

    @api.post("/runs/{id:path}/answer", status_code=202)
    async def answer_run(id: str, body: Answers) -> shapes.Summary:
        log = await service.off_loop(service.log, id)
        answers = checked_answers(log, service.team_of(log), body.answers, refuse=body.refuse)
        await service.resume(id, answers, by=body.by)
        return await standing(id)

    @api.post("/runs/{id:path}/resume", status_code=202)
    async def resume_run(id: str, body: Resume | None = None) -> shapes.Summary:
        limits = body.budget.model_dump(exclude_none=True) if body else {}
        await service.resume(id, budget=Budget(**limits) if limits else None)
        return await standing(id)

    @api.post("/runs/{id:path}/steer", status_code=202)
    async def steer_run(id: str, body: Steering) -> shapes.Summary:
        """Answers once the message is recorded."""
        await service.steer(id, body.text)
        return await standing(id)

    @api.post("/runs/{id:path}/fork", status_code=202)
    async def fork_run(id: str, body: Fork) -> shapes.Summary:
        """Gives the new run."""
        output = body.output if "output" in body.model_fields_set else NO_OUTPUT
        return await standing(await service.fork(id, body.at, output, model=body.model, fork_id=body.id))

    @api.post("/runs/{id:path}/cancel", status_code=202)
    async def cancel_run(id: str) -> shapes.Summary:
        await service.cancel(id)
        return await standing(id)

    @api.get("/runs/{id:path}", response_model=shapes.Run)
    def read_run(id: str) -> Response:
        log = service.log(id)
        return Response(encode(shapes.run_data(log, service.team_of(log))), media_type="application/json")

    @api.delete("/runs/{id:path}", status_code=204)
    def delete_run(id: str) -> None:
        service.journal.delete(service.info(id).id)

    return api
