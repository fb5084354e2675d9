"""Serves each team as an A2A agent. An A2A task is a run, read from the journal, so it outlives the server."""

import os
from collections.abc import AsyncGenerator
from typing import Any, NoReturn
from urllib.parse import quote

from a2a import types
from a2a.server.request_handlers import RequestHandler
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict, ParseDict
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from moot import InputError, Member, Message, MootError, Stopped, __version__
from moot.core._consent import read_consent
from moot.core._data import as_text, digest, encode
from moot.core._errors import unknown
from moot.core._reasons import ReasonCode
from moot.journal._log import Log
from moot.journal._store import Missing
from moot.runtime._endings import recorded_result
from moot.runtime._runs import new_id
from moot.runtime._sessions import LONGEST_NAME
from moot.server._service import Refused, Service

CARD = "/.well-known/agent-card.json"
State = types.TaskState


async def respond(service: Service, request: Request) -> Response:
    path = request.path_params["team"]
    name = path.removesuffix(CARD if request.method == "GET" else "")
    if name not in service.teams:
        raise Refused(404, unknown("team", name, service.teams))
    if request.method == "POST":
        await request.body()  # read it here, so that a body that is too large is refused as on other routes
        return await JsonRpcDispatcher(TaskHandler(service, name)).handle_requests(request)
    root = request.scope["path"].removesuffix(path)
    return JSONResponse(_card(service.teams[name], f"{request.url.scheme}://{request.url.netloc}{quote(root + name)}"))


def _card(team: Member, url: str) -> dict[str, Any]:
    about = {"name": team.name, "description": team.description or team.name}
    card = about | {
        "version": __version__,
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "capabilities": {"streaming": True},
        "securitySchemes": {"token": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        "securityRequirements": [{"schemes": {"token": {}}}],
        "defaultInputModes": ["text/plain", "application/json"],
        "defaultOutputModes": ["text/plain"],
        "skills": [about | {"id": team.name, "tags": ["team"]}],
    }
    return agent_card_to_dict(ParseDict(card, types.AgentCard()))


class TaskHandler(RequestHandler):
    def __init__(self, service: Service, team: str) -> None:
        self.service, self.team = service, team

    async def on_message_send(self, params: types.SendMessageRequest, context: Any) -> types.Task:
        id = await self._accept(params.message)
        if not params.configuration.return_immediately:
            await self.service.result(id)
        return await self._task(id)

    async def on_message_send_stream(self, params: types.SendMessageRequest, context: Any) -> AsyncGenerator[Any]:
        async for update in self._follow(await self._accept(params.message)):
            yield update

    async def on_subscribe_to_task(self, params: types.SubscribeToTaskRequest, context: Any) -> AsyncGenerator[Any]:
        async for update in self._follow(params.id):
            yield update

    async def on_get_task(self, params: types.GetTaskRequest, context: Any) -> types.Task:
        return await self._task(params.id)

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: Any) -> types.Task:
        await self._log(params.id)
        try:
            await self.service.cancel(params.id)
        except MootError as error:
            raise errors.TaskNotCancelableError(str(error)) from error
        return await self._task(params.id)

    async def _unsupported(self, params: Any, context: Any) -> NoReturn:
        raise errors.UnsupportedOperationError

    on_list_tasks = on_get_extended_agent_card = _unsupported
    on_create_task_push_notification_config = on_get_task_push_notification_config = _unsupported
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _unsupported

    async def _accept(self, message: types.Message) -> str:
        """Start a run on a message, or answer a run's question with it."""
        if not message.parts or any(part.WhichOneof("content") not in ("text", "data") for part in message.parts):
            raise errors.ContentTypeNotSupportedError("a message needs at least one part, and each is text or data")
        values = [MessageToDict(part.data) if part.HasField("data") else part.text for part in message.parts]
        value = values[0] if len(values) == 1 else "\n\n".join(map(as_text, values))
        try:
            if message.task_id:
                await self._answer(message.task_id, value, MessageToDict(message.metadata).get("in_reply_to"))
                return message.task_id
            context = message.context_id or os.urandom(16).hex()
            task = [Message(value, metadata={"a2a_context": context})]
            await self.service.create(self.team, task, id := new_id(), session=self._session(context), anonymous=True)
            return id
        except MootError as error:
            wrong = isinstance(error, InputError) and getattr(error, "status", 0) not in (429, 503)
            raise (errors.InvalidParamsError if wrong else errors.InternalError)(str(error)) from error

    def _session(self, context: str) -> str:
        """Return the session's name for an A2A context.

        The name includes the team, because a client may use one context with several agents, but a session belongs to
        one team.
        """
        name = f"a2a:{self.team}:{context}"
        return name if len(name) <= LONGEST_NAME and name.isprintable() else f"a2a:{digest(encode(name))}"

    async def _answer(self, id: str, value: Any, question: Any) -> None:
        if (await self._log(id)).info.status != "waiting":
            raise errors.UnsupportedOperationError(
                f"task {id} is not waiting for input; leave out taskId for a new one"
            )
        questions = (await self.service.result(id)).questions
        asked = next((each for each in questions if each.id == (question or each.id)), None)
        if asked is None:
            raise InputError(f"that question of task {id} is no longer open")
        if asked.kind not in ("input", "call") and (consent := read_consent(value)) is not None:
            value = consent
        await self.service.resume(id, {asked.id: value}, by="a2a")

    async def _follow(self, id: str) -> AsyncGenerator[Any]:
        yield (task := await self._task(id))
        if task.status.state != State.TASK_STATE_WORKING:
            return
        ids: dict[str, Any] = {"task_id": id, "context_id": task.context_id}

        def chunk(text: str, *, append: bool, last: bool) -> types.TaskArtifactUpdateEvent:
            return types.TaskArtifactUpdateEvent(**ids, artifact=_artifact(text), append=append, last_chunk=last)

        is_open = False
        try:
            async for piece in self.service.answer_text(id):
                is_last = self.service.has_ended(id)
                yield chunk(piece, append=is_open, last=is_last)
                is_open = not is_last
            if is_open:
                yield chunk("", append=True, last=True)
        except Stopped as error:
            # A chunk that does not append replaces the artifact.
            yield chunk("", append=False, last=False)
            status = types.TaskStatus(state=State.TASK_STATE_WORKING, message=_said(task, "withdrawn", str(error)))
            yield types.TaskStatusUpdateEvent(**ids, status=status)
            if (result := await self.service.result(id)).status == "done":
                yield chunk(result.text, append=False, last=True)
        yield types.TaskStatusUpdateEvent(**ids, status=(await self._task(id)).status)

    async def _log(self, id: str) -> Log:
        try:
            log = await self.service.off_loop(self.service.log, id)
        except Missing as error:
            raise errors.TaskNotFoundError(f"there is no task {id!r}") from error
        if self.service.team_of(log) is not self.service.teams[self.team]:
            raise errors.TaskNotFoundError(f"{id} is not a task of {self.team}")
        return log

    async def _task(self, id: str) -> types.Task:
        log = await self._log(id)
        status, text, key = log.info.status, log.info.reason, "ending"
        context = next((each.metadata.get("a2a_context") for each in log.task()), None)
        task = types.Task(id=id, context_id=context or id)
        if status == "done":
            task.status.state = State.TASK_STATE_COMPLETED
            task.artifacts.append(_artifact(recorded_result(log).text))
            return task
        if status == "running" or log.info.reason_code is ReasonCode.INTERRUPTED:  # a server resumes such runs
            task.status.state = State.TASK_STATE_WORKING
            return task
        cancelled = log.info.reason_code is ReasonCode.CANCELLED
        task.status.state = State.TASK_STATE_CANCELED if cancelled else State.TASK_STATE_FAILED
        for asked in recorded_result(log).questions[:1] if status == "waiting" else ():
            task.status.state, key = State.TASK_STATE_INPUT_REQUIRED, asked.id
            text = asked.text + (f"\n{as_text(asked.arguments)}" if asked.arguments else "")
        task.status.message.CopyFrom(_said(task, key, text))
        return task


def _artifact(text: str) -> types.Artifact:
    return types.Artifact(artifact_id="answer", parts=[types.Part(text=text)])


def _said(task: types.Task, key: str, text: str) -> types.Message:
    role, parts = types.Role.ROLE_AGENT, [types.Part(text=text)]
    return types.Message(message_id=key, task_id=task.id, context_id=task.context_id, role=role, parts=parts)
