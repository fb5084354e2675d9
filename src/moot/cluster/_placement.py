"""Sends a run's call to a pool. The budget, the journal and the questions stay with the run's own worker."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, cast

import msgspec

from moot.cluster._delivery import Ticket
from moot.cluster._directory import Directory
from moot.cluster._lines import Line, Lines
from moot.core._errors import CallLost
from moot.dispatch._pools import ANY
from moot.dispatch._temporal import Labels, pool_queue
from moot.ext import Context, Function, InputError, ModelError, Reply, Request
from moot.journal._postgres.payloads import Fence, Sent
from moot.models._resolution import model_name
from moot.runtime.executors import Effect, Middleware, Place, ToolRequest
from moot.tools._detached import prepare_call
from moot.tools._portable import PortableResult, pack_request

#: Set for the calls that a placed function makes. It holds the function's pool and its `Line`, which is None if this
#: worker runs the function.
_inside: ContextVar[tuple[str, Line | None] | None] = ContextVar("moot.placed", default=None)


class Recalled(Exception):
    """No worker began the call, and the run is about to be handed back."""


class Placement(Middleware):
    """The innermost middleware of a run on a worker. It sends a call that names a pool to that pool's workers."""

    def __init__(
        self, lines: Lines, room: asyncio.Semaphore, directory: Directory, queue: str, fence: Fence, labels: Labels
    ) -> None:
        self._lines, self._room, self._directory = lines, room, directory
        self._queue, self._fence, self._labels = queue, fence, labels
        #: The worker that each placed member last used. A member stays on one worker, which has its files and the
        #: cached prefix of its prompt.
        self._workers: dict[Place, str | None] = {}
        self._recallable: set[Sent] = set()

    async def recall(self) -> None:
        """Take back the calls that no worker has begun. They are left for the run's next owner to send."""
        for sent in [*self._recallable]:
            if sent.is_offered and await self._lines.payloads.recall(sent):
                sent.fail(Recalled())

    async def on_tool(self, ctx: Context, call: ToolRequest, call_next: Callable[[ToolRequest], Awaitable[Any]]) -> Any:
        effect, function = Effect(ctx), cast(Function, call.tool)
        place = None if function.stays else effect.place((function.source or function).pool)
        if not (place and (name := self._name(effect, place, function.source or function, function.name))):
            return await self._here(effect, place, call_next, call)
        sent, line = self._open(place)
        order = prepare_call(ctx, call, line, self._directory.find)
        return PortableResult(await self._send(effect, sent, line, place, name, effect.never_began, "function", order))

    async def on_model(
        self, ctx: Context, request: Request, call_next: Callable[[Request], Awaitable[Reply]]
    ) -> Reply | str:
        effect, model = Effect(ctx), request.model
        if not (
            (place := effect.place()) and (name := self._name(effect, place, model, f"the model {model_name(model)}"))
        ):
            return cast(Reply, await self._here(effect, place, call_next, request))

        def never_began() -> None:
            request.sent = False

        sent, line = self._open(place)
        line.handlers["text"] = request.on_text
        order = "model", pack_request(request.setup, request.last), request.max_tokens, request.run_id
        try:
            outcome = await self._send(effect, sent, line, place, name, never_began, *order)
        except CallLost:
            request.lost_output = 0
            raise ModelError(
                f"the worker in pool {place.pool!r} that was calling the model was lost", "retry"
            ) from None
        reply, failure, request.sent, request.lost_output = outcome
        if failure:
            raise ModelError(**failure)
        return reply if isinstance(reply, str) else msgspec.convert(reply, Reply)

    def _name(self, effect: Effect, place: Place, thing: Any, what: str) -> str | None:
        """Return the directory's name for a function or model, or None if this worker should make the call itself.

        A part of a run already executes on a worker of the pool "any", so it makes that pool's calls itself.
        """
        if place.pool == ANY:
            return None if effect.is_in_a_part else self._directory.name(thing)
        return self._directory.name(thing) or effect.refuse(
            InputError(
                f"{what} was created during the run, so the workers of pool {place.pool!r} do not have it; "
                "define it at module level"
            )
        )

    async def _here(self, effect: Effect, place: Place | None, call_next: Callable[[Any], Any], call: Any) -> Any:
        if not (place and effect.is_in_a_part) or _inside.get():
            return await call_next(call)
        try:
            await self._room.acquire()
        except asyncio.CancelledError:
            effect.never_began()
            raise
        inside = _inside.set((ANY, None))
        try:
            return await call_next(call)
        finally:
            _inside.reset(inside)
            self._room.release()

    def _open(self, place: Place) -> tuple[Sent, Line]:
        sent = Sent(lambda progress: line.hear(progress))
        line: Line = Line(self._lines, sent.id, is_taker=False)
        pool, outer = _inside.get() or ("", None)
        line.peer = outer.peer if outer and pool == place.pool else self._workers.get(place)
        line.context.run(_inside.set, (place.pool, line))
        return sent, line

    async def _send(
        self,
        effect: Effect,
        sent: Sent,
        line: Line,
        place: Place,
        name: str,
        never_began: Callable[[], None],
        *order: Any,
    ) -> Any:
        ticket = Ticket(sent.id, sent.id, self._queue, name, needs_room=not _inside.get())
        line.open(self._fence, self._labels)
        if ticket.needs_room:
            self._recallable.add(sent)
        try:
            return await line.request(sent, ticket, pool_queue(self._queue, place.pool), *order)
        except asyncio.CancelledError:
            if await self._lines.payloads.recall(sent):
                never_began()
            raise
        except Recalled:
            await effect.postpone()
        finally:
            self._recallable.discard(sent)
            self._workers[place] = line.peer
            self._lines.payloads.drop(sent)
            await line.close()
