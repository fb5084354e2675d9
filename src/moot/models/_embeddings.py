"""Vectors for texts, from the `/embeddings` of any service that is compatible with OpenAI's."""

# ruff: noqa: SLF001 - this is a second kind of call to a `Model`, with its address, key and limits

import asyncio
import math
import re
import struct
from base64 import b64decode
from collections.abc import Sequence

import msgspec

from moot.core._data import digest, encode
from moot.core._errors import InputError, ModelError
from moot.core._reasons import ReasonCode
from moot.core.requests import Reply, Request, Setup, Turn
from moot.models import _transport as transport
from moot.models._addresses import endpoint_address, shown_address
from moot.models._failures import classify
from moot.models._model import Model
from moot.models._ollama import _Body
from moot.models._providers import PROVIDERS
from moot.models._reader import Rejected
from moot.models._retries import _pause, _should_give_up

#: A vector of length 1 (a unit vector). The list is empty for a text that the service refuses to embed.
Vector = list[float]
#: The number of texts in one request. If a service refuses that many, the number is halved until it accepts them.
BATCH, DASHSCOPE_BATCH = 32, 10
#: A text that is too long for the model is cut in half, down to this many characters.
SHORTEST_CUT = 100
_TOO_LONG = re.compile(
    r"too (large|long)|(less|fewer|more) than \d+ tokens|context length|input length|maximum.{0,20}length|超长|过长",
    re.I,
)


class _Item(msgspec.Struct):
    embedding: list[float] | str
    #: Some services leave out an index of 0, or all of them.
    index: int | None = None


class _Embeddings(msgspec.Struct):
    data: list[_Item] | None = None


class Embedder:
    """Turns texts into vectors with one model, in batches and with retries."""

    def __init__(self, model: Model) -> None:
        if model._source is not None:
            raise InputError("the local model gives no embeddings; name a service, as in 'dashscope:text-embedding-v4'")
        if model.fallbacks:
            raise InputError("an embedding model can have no fallbacks, since two models' vectors cannot be compared")
        self._model = model
        #: A hash of the address, name and parameters. Vectors are comparable only between models with the same hash.
        self.identity = digest(encode([shown_address(model.base_url), model._wire_name, sorted(model.params.items())]))
        is_dashscope = model._provider.key_variable == PROVIDERS["dashscope"].key_variable
        #: The most texts that the service is thought to take at once.
        self.batch = DASHSCOPE_BATCH if is_dashscope else BATCH

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        """A vector for each text, in their order. Raises `ModelError` once the model's retries are used up."""
        vectors: list[Vector] = []
        while len(vectors) < len(texts):
            vectors += (await self._in_halves(texts[len(vectors) : len(vectors) + self.batch]))[0]
        return vectors

    async def _in_halves(self, texts: Sequence[str]) -> tuple[list[Vector], bool]:
        """The vectors, and whether the service objected to one of the texts rather than to their number."""
        try:
            return await self._with_retries(texts), False
        except ModelError as error:
            is_too_long = error.kind == "overflow"
            if len(texts) == 1 and error.reason_code is ReasonCode.REFUSED:
                return [[]], True
            if len(texts) == 1 and is_too_long and len(texts[0]) > SHORTEST_CUT:
                return (await self._in_halves([texts[0][: len(texts[0]) // 2]]))[0], True
            if len(texts) == 1 or not (is_too_long or error.status in (400, 422)):
                raise
        half = (len(texts) + 1) // 2
        first, objected = await self._in_halves(texts[:half])
        second, also_objected = await self._in_halves(texts[half:])
        if not (objected or also_objected):
            self.batch = min(self.batch, half)
        return first + second, objected or also_objected

    async def _with_retries(self, texts: Sequence[str]) -> list[Vector]:
        model, vectors, failures = self._model, list[Vector](), 0
        request = Request(Setup(), Turn(None, "user", "\n".join(texts)), model=model)  # for the limiter to count

        async def attempt(key: str) -> Reply:
            vectors.extend(await self._post(key, texts))
            return Reply("")

        while True:
            try:
                await model._run_limited(request, "/embeddings", attempt)
                return vectors
            except ModelError as error:
                failures += 1
                if error.kind != "retry" or _should_give_up(request, error, failures):
                    raise
                pause = _pause(request, error, failures)
            await asyncio.sleep(pause)

    async def _post(self, key: str, texts: Sequence[str]) -> list[Vector]:
        model, reader = self._model, _Body()
        headers = ({"authorization": f"Bearer {key}"} if key else {}) | model._headers
        body = {"model": model._wire_name, "input": texts, "encoding_format": "float"} | model.params
        try:
            if model._litellm:
                await model._litellm.embed(key, model._headers, encode(body), reader, model.timeout)
            else:
                address = endpoint_address(model.base_url, "/embeddings")
                await transport.post(address, headers, encode(body), reader, model.timeout)
            return _read(reader.body, len(texts))
        except Rejected as rejected:
            error = classify(rejected, model._provider)
            if error.status in (400, 422, 500) and _TOO_LONG.search(error.cause):  # llama.cpp says so with a 500
                error = ModelError(error.cause, "overflow", status=error.status)
        except ModelError as failure:
            error = failure
        raise model._told(error, model.base_url, key)


def _read(body: bytes, count: int) -> list[Vector]:
    try:
        items = msgspec.json.decode(body, type=_Embeddings).data
        if items is None:
            raise Rejected(body)
        vectors = [_unit(item.embedding) for item in sorted(items, key=lambda item: item.index or 0)]
    except (ValueError, struct.error) as error:
        raise ModelError(f"sent embeddings that cannot be read ({error})", "retry") from None
    if len(vectors) != count:  # some servers embed only the first text, so fewer are tried
        raise ModelError(f"sent {len(vectors)} embeddings for {count} texts", "overflow" if count > 1 else "retry")
    if any(item.index for item in items) and sorted(item.index or 0 for item in items) != [*range(count)]:
        raise ModelError("sent embeddings whose indexes do not match the texts", "retry")
    if len({*map(len, vectors)}) > 1:
        raise ModelError("sent embeddings of different sizes", "retry")
    return vectors


def _unit(embedding: list[float] | str) -> Vector:
    if isinstance(embedding, str):
        embedding = [number for (number,) in struct.iter_unpack("<f", b64decode(embedding, validate=True))]
    if not embedding or not math.isfinite(length := math.hypot(*embedding)):
        raise ValueError("a vector is empty, or contains NaN or infinity")
    return [number / length for number in embedding] if length else embedding
