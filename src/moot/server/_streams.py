"""Server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from fastapi.responses import StreamingResponse

from moot import InputError
from moot.core._data import encode

KEEP_ALIVE_SECONDS = 15
#: The least time between two writes to a stream. One write costs as much as making several events.
GATHER_SECONDS = 0.01


def frame(data: Any) -> bytes:
    return b"data: " + encode(data) + b"\n\n"


class EventStream(StreamingResponse):
    media_type = "text/event-stream"

    def __init__(self, frames: AsyncIterator[bytes], status_code: int = 200) -> None:
        super().__init__(_batched(frames), status_code, {"cache-control": "no-store", "x-accel-buffering": "no"})


async def _batched(frames: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Join the frames that are ready into one write. Send a comment when idle, so that no proxy closes the stream."""
    ready: asyncio.Queue[bytes] = asyncio.Queue(5000)

    async def fill() -> None:
        async for each in frames:
            await ready.put(each)

    filling = asyncio.create_task(fill())
    filling.add_done_callback(lambda _: None if ready.full() else ready.put_nowait(b""))  # wakes the reader
    try:
        while not (filling.done() and ready.empty()):
            try:
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    first = await ready.get()
            except TimeoutError:
                first = b":\n\n"
            yield first + b"".join(ready.get_nowait() for _ in range(ready.qsize()))
            if not (ready.full() or filling.done()):
                await asyncio.sleep(GATHER_SECONDS)
        with suppress(InputError):  # the run was deleted meanwhile
            filling.result()
    finally:
        filling.cancel()
