"""The embedded model: llama.cpp in this process, with no key and no account."""

import threading
from collections.abc import Awaitable, Callable
from importlib.util import find_spec

from moot.core._errors import InputError, ModelError, missing_extra
from moot.core.requests import CAP_FIELDS, Reply, Request
from moot.models._local.server import REPLY_TOKENS, Server, count_prompt, serve
from moot.models._local.tools import complete_with_tools
from moot.models._local.weights import locate

#: An ordinary Chat Completions call: the request, the base URL, the API key and the model's name.
Send = Callable[[Request, str, str, str], Awaitable[Reply]]
#: llama.cpp looks for a closed connection once a second, and the abandoned call keeps its tokens until then.
_ABANDONED_SECONDS = 1.5
#: Extra tokens for what a dialect adds to the prompt after it was counted.
_SPARE_TOKENS = 32


class LocalModel:
    """A model that llama.cpp runs in this process.

    `source` is empty for the default model, or is `OWNER/REPO[:QUANTISATION]`, `OWNER/REPO/FILE.gguf` or a path.
    `max_tokens` is the cap that `send` puts on a reply when the request has none.
    """

    def __init__(self, source: str = "", max_tokens: int | None = None) -> None:
        self.source, self.max_tokens = source, max_tokens or REPLY_TOKENS

    def check(self) -> None:
        if not all(map(find_spec, ("xllamacpp", "huggingface_hub", "gguf"))):
            raise InputError(missing_extra("the local model", "local"))
        locate(self.source)

    async def complete(self, request: Request, send: Send) -> Reply:
        self.check()
        request.sent = False
        server = await serve(locate(self.source))

        async def ask(part: Request) -> Reply:
            try:
                return await self._send_in_turn(server, part, send)
            finally:
                request.sent = request.sent or part.sent

        # llama.cpp cannot enforce a schema on the answer in a request that also uses its native tool calling.
        setup = request.setup
        if setup.tools and ((setup.schema and not setup.stage) or not server.knows_tools):
            return await complete_with_tools(request, ask)
        return await ask(request)

    async def _send_in_turn(self, server: Server, request: Request, send: Send) -> Reply:
        request.sent = False
        ticket = server.admission.join(await self._room_for(server, request))
        abandoned = False
        try:
            await ticket.turn
            request.sent = True
            return await send(request, server.base_url, server.api_key, "local")
        except BaseException as error:
            refused = isinstance(error, ModelError) and error.status is not None
            abandoned = request.sent and not refused
            raise
        finally:
            if abandoned:
                timer = threading.Timer(_ABANDONED_SECONDS, server.admission.leave, [ticket])
                timer.daemon = True
                timer.start()
            else:
                server.admission.leave(ticket)

    async def _room_for(self, server: Server, request: Request) -> int:
        """Return the most tokens of the shared context that the call can use."""
        prompt = await count_prompt(server, request)
        if prompt is None:
            return server.window
        if prompt >= server.window:
            raise ModelError(
                f"the local model has a context of {server.window:,} tokens, and this prompt has {prompt:,}; "
                "shorten the prompt, or use a model with a longer context",
                "overflow",
            )
        params = request.setup.params or {}
        cap = request.max_tokens or next((params[name] for name in CAP_FIELDS if name in params), self.max_tokens)
        if not isinstance(cap, int) or cap < 1:  # llama.cpp takes -1 for no cap
            return server.window
        return min(prompt + cap + _SPARE_TOKENS, server.window)
