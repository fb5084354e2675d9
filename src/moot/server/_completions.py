"""Serves each team as a model, through OpenAI's Chat Completions API."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from moot import Message, Result, Stopped
from moot.core._data import encode
from moot.core._errors import unknown
from moot.server._chats import Exchange
from moot.server._guard import refusal
from moot.server._requests import Name
from moot.server._service import Refused, Service, no_answer
from moot.server._streams import EventStream, frame


class Image(BaseModel):
    url: str = Field(pattern="^data:image/")  # nothing remote is fetched


class Part(BaseModel):
    type: Literal["text", "image_url"]
    text: str = ""
    image_url: Image | None = None


class Turn(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | Annotated[list[Part], Field(fail_fast=True)]

    def messages(self, team: str) -> list[Message]:
        sender, role = (team, "assistant") if self.role == "assistant" else (self.role, "user")
        parts = [Part(type="text", text=self.content)] if isinstance(self.content, str) else self.content
        images = [Message(part.image_url.url, sender, role) for part in parts if part.image_url]
        return [Message("\n".join(part.text for part in parts if part.text), sender, role), *images]


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Metadata(BaseModel):
    session: Name | None = Field(
        default=None, description="The session's name. By default, the session is found from the message history."
    )
    ask_user: bool = Field(default=False, description="The end user answers every `Human` and `ctx.ask`.")


class Chat(BaseModel):
    """Other parameters are ignored: a team has models, tools and a budget of its own."""

    model: str
    messages: list[Turn] = Field(min_length=1, fail_fast=True)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None
    user: Name | None = None
    safety_identifier: Name | None = None
    metadata: Metadata | None = None


def routes(service: Service) -> APIRouter:
    v1, created = APIRouter(prefix="/v1"), int(time.time())
    admission = asyncio.Lock()

    @v1.get("/models")
    async def list_models() -> dict[str, Any]:
        return {"object": "list", "data": [await read_model(name) for name in service.teams]}

    @v1.get("/models/{name:path}")
    async def read_model(name: str) -> dict[str, Any]:
        if name not in service.teams:
            raise Refused(404, unknown("team", name, service.teams))
        return {"id": name, "object": "model", "created": created, "owned_by": "moot"}

    @v1.post("/chat/completions")
    async def complete(chat: Chat, request: Request) -> Response:
        """The last message is the task, and those before it are the conversation so far."""
        if chat.messages[-1].role != "user":
            raise Refused(422, "the last message must be the user's, since it is the team's task")
        metadata, history = chat.metadata or Metadata(), [turn.messages(chat.model) for turn in chat.messages]
        user = chat.user or chat.safety_identifier
        exchange = Exchange(service, chat.model, history, user, metadata.session, ask_user=metadata.ask_user)
        # Admit requests one at a time, with a pass of the event loop between them. Otherwise a burst of requests would
        # go through each stage together, and the long passes would delay text that is ready to stream.
        async with admission:
            await asyncio.sleep(0)
        id = await exchange.begin(is_retry=request.headers.get("x-stainless-retry-count", "0") != "0")
        head = {"id": id, "created": int(time.time()), "model": chat.model}
        if chat.stream:
            return EventStream(chunks(chat, head | {"object": "chat.completion.chunk"}, exchange, id))
        result = await service.result(id)
        if (text := exchange.reply_to(result)) is None:
            return _unfinished(result)
        if not await request.is_disconnected():
            await exchange.remember(result, text)
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        body = head | {"object": "chat.completion", "choices": [choice], "usage": _usage(result)}
        return Response(encode(body | _ending(result)), media_type="application/json")

    async def chunks(chat: Chat, head: dict[str, Any], exchange: Exchange, id: str) -> AsyncIterator[bytes]:
        def chunk(delta: dict[str, str], finish_reason: str | None = None, **more: Any) -> bytes:
            return frame(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]} | more)

        role = {"role": "assistant"}  # sent with the first piece, since a separate write would delay that piece
        try:
            async for piece in service.answer_text(id):
                yield chunk(role | {"content": piece})
                role = {}
        except Stopped as error:
            yield _error_event(refusal(422, str(error), "withdrawn", run_id=id))
            return
        result = await service.result(id)
        if (text := exchange.reply_to(result)) is None:
            yield _error_event(_unfinished(result))
            return
        await exchange.remember(result, text)
        if role:
            yield chunk(role | {"content": text})
        yield chunk({}, "stop", **_ending(result))
        if chat.stream_options and chat.stream_options.include_usage:
            yield frame(head | {"choices": [], "usage": _usage(result)})
        yield b"data: [DONE]\n\n"

    return v1


def _ending(result: Result) -> dict[str, Any]:
    """Return an extra field, with which a program can tell an answer from a message that the run is waiting."""
    return {"moot": {"status": result.status}}


def _error_event(response: Response) -> bytes:
    return b"data: %b\n\n" % bytes(response.body)


def _unfinished(result: Result) -> Response:
    return refusal(422, no_answer(result), result.status, run_id=result.run_id, reason_code=result.reason_code)


def _usage(result: Result) -> dict[str, Any]:
    usage = result.usage
    counts = {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens}
    return counts | {"total_tokens": usage.tokens, "prompt_tokens_details": {"cached_tokens": usage.cached_tokens}}
