"""Ollama cuts a prompt that is too long and reports no error, so its window is looked up before each call."""

from contextlib import suppress

import msgspec

from moot.core._data import encode
from moot.models import _transport as transport
from moot.models._reader import Reader, Rejected


class _Loaded(msgspec.Struct):
    name: str
    #: Ollama versions that do not report the window use this size by default.
    context_length: int = 4096


class _Listing(msgspec.Struct):
    models: list[_Loaded]


class _Body(Reader):
    body = b""

    def __init__(self) -> None:
        pass

    def whole(self, body: bytes) -> None:
        self.body = body

    def events(self, events: list[bytes]) -> None:
        pass


async def served_window(base_url: str, headers: dict[str, str], name: str, patience: float) -> int | None:
    """Return the model's context window on this server, loading the model if needed.

    Return None for a cloud model or a gateway.
    """
    root, names = base_url.partition("/v1")[0].rstrip("/"), (name.lower(), f"{name.lower()}:latest")

    async def look() -> int | None:
        reader = _Body()
        await transport.post(f"{root}/api/ps", headers, None, reader, patience)
        loaded = msgspec.json.decode(reader.body, type=_Listing).models
        return next((model.context_length for model in loaded if model.name.lower() in names), None)

    try:
        with suppress(ValueError):
            if (window := await look()) or name.endswith("cloud"):
                return window
            load = encode({"model": name, "stream": False})  # with no prompt, it only loads the model
            await transport.post(f"{root}/api/generate", headers, load, _Body(), patience)
            return await look()
    except Rejected as rejected:
        if rejected.status == 429 or rejected.status >= 500:
            raise
    return None
