"""One llama.cpp server for each model, shared by every run and event loop in the process."""

import asyncio
import atexit
import os
import secrets
import threading
from concurrent.futures import Future
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, NamedTuple

from moot.core import _forks as forks
from moot.core._data import decode, encode
from moot.core._errors import InputError
from moot.core.requests import Request
from moot.models._local.admission import Admission
from moot.models._local.weights import Repo, fetch

#: The size of the context that all calls in progress share. If together they exceed it, llama.cpp fails them all.
CONTEXT_TOKENS = 16_384
#: The default cap on a reply. Without a cap, a small model can repeat itself until the context is full.
REPLY_TOKENS = 2_048
CALLS_AT_ONCE = 4


class Server(NamedTuple):
    base_url: str
    api_key: str
    #: Whether the model's chat template supports tools. Other templates drop the tools silently.
    knows_tools: bool
    #: The most tokens in one call: the shared context, or the model's own if that is less.
    window: int
    admission: Admission


_started: dict[Path | Repo | None, Future[Server]] = {}
_loaded: dict[Path, Server] = {}
_engines: list[Any] = []
_loading = threading.Lock()


async def serve(source: Path | Repo | None) -> Server:
    mine: Future[Server] = Future()
    mine.set_running_or_notify_cancel()  # so that one caller who gives up does not cancel it for the others
    started = _started.setdefault(source, mine)
    if started is mine:
        # Unlike an executor's thread, a daemon does not make Ctrl-C wait for a download.
        threading.Thread(target=_start, args=(source, mine), name="moot-local", daemon=True).start()
    return await asyncio.wrap_future(started)


def _start(source: Path | Repo | None, started: Future[Server]) -> None:
    try:
        path = fetch(source)
        with _loading:
            if path not in _loaded:
                _loaded[path] = _load(path)
        started.set_result(_loaded[path])
    except Exception as error:
        del _started[source]
        started.set_exception(error)


def _load(path: Path) -> Server:
    import xllamacpp  # type: ignore[import-untyped]

    key = secrets.token_urlsafe()
    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key]  # the port is open to every local user and web page
    params.ui = False
    params.verbosity = -1
    params.warmup = False
    params.n_ctx = CONTEXT_TOKENS
    params.n_predict = REPLY_TOKENS
    params.n_parallel = CALLS_AT_ONCE
    params.n_batch = params.n_ubatch = 256  # an exit waits for the batch in progress
    params.kv_unified = True
    params.cache_ram_mib = 1024
    params.sampling.temp = 0.3  # at llama.cpp's 0.8, a small model miscopies figures
    params.enable_reasoning = 0  # on a CPU, thinking aloud takes minutes
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
    try:
        _engines.append(xllamacpp.Server(params))
    except RuntimeError as error:
        raise InputError(
            f"llama.cpp could not load {path}; check that it is a complete GGUF model that fits in memory, "
            "or upgrade xllamacpp if the model is newer than it"
        ) from error
    address = _engines[-1].listening_address
    properties = _query(address, key, "/props")
    template = properties["chat_template_caps"]
    return Server(
        f"{address}/v1",
        key,
        knows_tools=bool(template["supports_tools"] and template["supports_tool_calls"]),
        window=properties["default_generation_settings"]["n_ctx"],
        admission=Admission(CONTEXT_TOKENS, CALLS_AT_ONCE),
    )


def _threads() -> int:
    """Return how many threads llama.cpp should use.

    The threads wait for each other, so a thread that must share a core makes them all several times slower.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores // 2, 8))  # half, because two logical cores are usually one physical core


async def count_prompt(server: Server, request: Request) -> int | None:
    """The prompt's tokens under the model's own chat template, or None if the engine cannot read the prompt."""
    tools = [{"type": "function", "function": tool} for tool in request.setup.tools]
    body = encode({"messages": request.messages, "tools": tools})
    address = server.base_url.removesuffix("/v1")
    try:
        counted = await asyncio.to_thread(_query, address, server.api_key, "/v1/chat/completions/input_tokens", body)
    except (OSError, HTTPException, ValueError):
        return None
    tokens: int | None = counted.get("input_tokens")
    return tokens


def _query(address: str, key: str, path: str, body: bytes | None = None) -> Any:
    with closing(HTTPConnection(address.removeprefix("http://"), timeout=30)) as connection:
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        connection.request("POST" if body else "GET", path, body, headers)
        return decode(connection.getresponse().read())


@forks.in_child
def _forget_engines() -> None:
    """Forget the engines in a forked child. Their threads are not there, so freeing an engine would wait forever."""
    global _loading
    forks.never_finalize(_engines.copy())
    _engines.clear()
    _started.clear()
    _loaded.clear()
    _loading = threading.Lock()


@atexit.register
def _stop() -> None:
    """Stop the engines at exit by freeing them. An engine that outlives the interpreter crashes the process."""
    _loading.acquire()  # waits for a load in progress, and is kept so that no other begins
    _engines.clear()
