"""An agent that runs elsewhere and speaks A2A, as a member."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib import import_module
from itertools import groupby
from typing import Any, Unpack
from urllib.parse import urlsplit

from moot.core._data import as_text, digest, encode
from moot.core._errors import InputError, MootError, Stopped, above_zero, describe, needs_extra
from moot.core._frozen import frozen
from moot.core._messages import render
from moot.core._reasons import ReasonCode
from moot.core._secrets import add_keys
from moot.core._variables import fill, required
from moot.members._member import Member
from moot.runtime._context import Context, step_of
from moot.runtime._steps import Step
from moot.runtime.members import Traits
from moot.tools._idempotency import LOST, ToolInvocation, invoke_tool

BUSY = ("submitted", "working")


@frozen
class RemoteAgent(Member):
    """A member that sends its task to an agent on another server, over the Agent2Agent (A2A) protocol.

    `url` is the part of the agent's address before `/.well-known/agent-card.json`. `token` is sent as a bearer token.
    `timeout` is the seconds allowed for one request, not for the whole task. Set `idempotent` if it is safe to send the
    same task twice.
    """

    kind = "agent"

    def __init__(
        self, url: str, *, token: str = "", idempotent: bool = False, timeout: float = 120, **traits: Unpack[Traits]
    ) -> None:
        parts = urlsplit(str(url))
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc or parts.query:
            raise InputError(
                "a remote agent's url must be http(s)://HOST/PATH, with no password or query; give a secret as token="
            )
        if not isinstance(token, str):
            raise InputError("a remote agent's token must be text")
        above_zero(timeout=timeout)
        traits.setdefault("name", "remote")
        super().__init__(**traits)
        self.url, self._token, self.idempotent, self.timeout = url, token.strip(), idempotent, timeout

    async def work(self, ctx: Context) -> Any:
        """Send the task, and wait for the remote agent's answer.

        Sending and waiting are recorded separately, so a run that is resumed after a crash waits for the same remote
        task.
        """
        if any(message.image for message in ctx.task):
            raise InputError(f"{self.name} is sent text only, and its task holds an image")
        heard = [*(ctx.past.messages() if ctx.past else ()), *step_of(ctx).invocation.feedback, *ctx.task]
        message: dict[str, Any] = {"parts": [{"text": render(heard)}]}
        begun: list[str] = []
        try:
            return await self._converse(ctx, message, begun)
        except asyncio.CancelledError:
            step = step_of(ctx)
            code = step.cancellation.code if step.cancellation else ReasonCode.INTERRUPTED
            # After an interruption, or a wait for a person, a resume will want the remote task's answer.
            if (
                begun
                and code not in (ReasonCode.INTERRUPTED, ReasonCode.QUESTION)
                and not step.execution.history.read_only
            ):
                await self._cancel(begun[-1])
            raise

    async def _converse(self, ctx: Context, message: dict[str, Any], begun: list[str]) -> Any:
        send = partial(self._send, begun)
        while True:
            parent, raw = step_of(ctx), encode(message)
            step = Step(parent, "tool", self.name, parent.claim("tool", self.name, digest(raw), {}))
            sent = await invoke_tool(step, ToolInvocation(self.name, raw, send, self.idempotent))
            seen = step.execution.log.get(sent[0])
            if not (isinstance(seen, dict) and "state" in seen):  # a person gave the outcome of the call
                if seen == LOST:
                    raise Stopped(
                        "the task was sent, but an interruption lost its id, and so its answer",
                        reason_code=ReasonCode.IN_DOUBT,
                    )
                return seen
            begun.append(seen["task"])
            if seen["state"] in BUSY:
                seen = await ctx.record(self.name, partial(self._wait, seen), seen["task"])
            if seen["state"] == "completed":
                return seen["text"]
            if seen["state"] != "input_required":
                ending = Stopped if seen["state"] == "canceled" else MootError
                raise ending(f"the remote task is {seen['state']}: {seen['text'] or 'no reason was given'}")
            answer = await ctx.ask(seen["text"])
            part = {"text" if isinstance(answer, str) else "data": answer}
            message = {"parts": [part], "taskId": seen["task"], "contextId": seen["context"]}
            message["metadata"] = {"in_reply_to": seen["said"]}  # so a late "yes" cannot approve a later question

    async def _send(self, begun: list[str], step: Step) -> list[Any]:
        log = step.execution.log
        message = log.get(log.start(step.number).input) | {"role": "ROLE_USER", "messageId": step.idempotency_key}
        async with self._client() as client:
            request = _proto("SendMessageRequest", message=message, configuration={"returnImmediately": True})
            (reply,) = [each async for each in client.send_message(request)]
        if reply.HasField("message"):
            return [
                log.put(step.scrubber.value({"state": "completed", "task": "", "text": _text(reply.message.parts)}))
            ]
        begun.append(reply.task.id)  # the run may be cancelled while this outcome is being committed
        return [log.put(step.scrubber.value(_seen(reply.task)))]

    async def _wait(self, seen: dict[str, str]) -> dict[str, str]:
        pause = 0.02
        async with self._client() as client:
            while seen["state"] in BUSY:
                pause = min(pause * 1.3, 2)
                await asyncio.sleep(pause)
                seen = _seen(await client.get_task(_proto("GetTaskRequest", id=seen["task"], historyLength=0)))
        return seen

    async def _cancel(self, task: str) -> None:
        with suppress(MootError, TimeoutError):
            async with asyncio.timeout(3), self._client() as client:
                await client.cancel_task(_proto("CancelTaskRequest", id=task))

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[Any]:
        with needs_extra("a remote agent", "a2a"):
            sdk = await asyncio.to_thread(import_module, "a2a.client")  # the import is slow, and would block other runs
        import httpx

        token = fill(self._token, required).strip()
        if not (token.isascii() and token.isprintable()):
            raise InputError(f"the token of {self.name} holds a line break or a character outside ASCII; copy it again")
        add_keys(self, token)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            async with httpx.AsyncClient(headers=headers, timeout=self.timeout) as http:
                card = await sdk.A2ACardResolver(http, self.url).get_agent_card()
                origin = httpx.URL(self.url).copy_with(raw_path=b"/")
                for interface in card.supported_interfaces:
                    spoken = interface.protocol_binding in ("JSONRPC", "HTTP+JSON")
                    if spoken and httpx.URL(interface.url).copy_with(raw_path=b"/") != origin:
                        raise MootError(f"its card points to another host, {interface.url}; give that as the url")
                config = sdk.ClientConfig(
                    streaming=False, httpx_client=http, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"]
                )
                yield await sdk.create_client(card, config)
        except Exception as error:
            cause = (describe(error).replace(token, "***") if token else describe(error)).partition("\n")[0]
            raise MootError(f"the A2A agent at {self.url} failed: {cause}") from None


def _proto(kind: str, **fields: Any) -> Any:
    return import_module("google.protobuf.json_format").ParseDict(fields, getattr(import_module("a2a.types"), kind)())


def _seen(task: Any) -> dict[str, str]:
    state = import_module("a2a.types").TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower()
    text = (
        _answer(task) if state == "completed" else _text([p for p in task.status.message.parts if p.HasField("text")])
    )
    ids = {"task": task.id, "context": task.context_id, "said": task.status.message.message_id}
    return {"state": state, "text": text, **ids}


def _answer(task: Any) -> str:
    """A completed task's artifacts, or else its closing message. Messages before that only report progress."""
    if not (task.artifacts or task.status.message.parts):
        raise MootError("the remote task is completed, but it has no artifact and no closing message to answer with")
    # The server keeps each chunk of a streamed artifact as a part, and a chunk may end in the middle of a word.
    artifacts = (_text(artifact.parts, between_texts="") for artifact in task.artifacts)
    return "\n".join(filter(None, artifacts)) or _text(task.status.message.parts)


def _text(parts: Any, between_texts: str = "\n") -> str:
    """Return a message's parts as text. Each data part and each link gets its own line."""
    from google.protobuf.json_format import MessageToDict

    if any(part.HasField("raw") for part in parts):
        raise MootError("the remote agent answered with a file's bytes; only text, data and links can be read")
    # Google's ADK sends a model's reasoning as text parts with this mark.
    parts = [part for part in parts if not MessageToDict(part.metadata).get("adk_thought")]
    lines: list[str] = []
    for is_text, group in groupby(parts, lambda part: part.HasField("text")):
        if is_text:
            lines.append(between_texts.join(part.text for part in group))
        else:
            lines += (
                as_text(_whole(MessageToDict(part.data))) if part.HasField("data") else part.url for part in group
            )
    return "\n".join(filter(None, lines))


def _whole(data: Any) -> Any:
    """Turn whole floats into integers. Protocol Buffers hold every number as a float, so 1042 arrives as 1042.0."""
    if isinstance(data, dict):
        return {key: _whole(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_whole(value) for value in data]
    return int(data) if isinstance(data, float) and data.is_integer() and abs(data) <= 2**53 else data
