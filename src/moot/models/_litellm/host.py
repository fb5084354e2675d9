"""The thread on which LiteLLM is imported and runs.

LiteLLM takes seconds to import, imports more during its first calls, and leaves tasks and connections on the event loop
that calls it. On a loop of its own, none of that touches the user's.
"""

import asyncio
import atexit
import logging
import os
import sys
import threading
import warnings
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import Context
from importlib import import_module
from typing import Any

from moot.core import _forks as forks
from moot.core._errors import InputError, describe
from moot.models._litellm import finish_reasons

#: Set during the import only. Without them LiteLLM loads `.env` into the process, and fetches two tables from GitHub.
_QUIET_IMPORT = {
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}
#: LiteLLM sets this one itself, to load the tokenizer that it ships with.
_TOKENIZER_FOLDER = "TIKTOKEN_CACHE_DIR"
#: Words that identify the warning filters to remove, of those that LiteLLM adds for the whole process. The filter for
#: Pydantic's warning about `ReadOnly` stays, because LiteLLM's own types would raise that warning dozens of times
#: during calls.
_HIDDEN_WARNINGS = ("protected namespace", "attribute on the instance", "Pydantic serializer")

#: LiteLLM's event loop, once the import is done.
_started: Future[asyncio.AbstractEventLoop] | None = None


def is_loaded() -> bool:
    """Whether LiteLLM is ready for calls."""
    return _started is not None and _started.done() and _started.exception() is None


async def loaded() -> asyncio.AbstractEventLoop:
    """LiteLLM's event loop. The first call starts the thread."""
    global _started
    with forks.lock:
        if _started is None:
            _started = Future()
            _started.set_running_or_notify_cancel()  # so that a caller who gives up cannot cancel it for the others
            threading.Thread(target=_serve, args=(_started,), name="moot-litellm", daemon=True).start()
        started = _started
    return started.result() if started.done() else await asyncio.wrap_future(started)


async def stream(
    call: Callable[[Any], AsyncIterator[bytes]], convert: Callable[[Exception], Exception]
) -> AsyncGenerator[bytes, None]:
    """Run `call(litellm)` on LiteLLM's event loop, and yield its pieces on the caller's loop.

    An error is passed through `convert` on LiteLLM's loop, and raised here. Closing this generator cancels the call.
    """
    ours, theirs = asyncio.get_running_loop(), await loaded()
    pieces: asyncio.Queue[bytes | Exception | None] = asyncio.Queue()

    def hand_over(piece: bytes | Exception | None) -> None:
        with suppress(RuntimeError):  # the caller's loop has closed
            ours.call_soon_threadsafe(pieces.put_nowait, piece)

    async def work() -> None:
        try:
            async for piece in call(sys.modules["litellm"]):
                hand_over(piece)
        except Exception as error:
            hand_over(convert(error))
        finally:
            hand_over(None)

    # The call runs in an empty context, or LiteLLM's long-lived tasks would keep the caller's run in memory.
    working = Context().run(asyncio.run_coroutine_threadsafe, work(), theirs)
    try:
        while (piece := await pieces.get()) is not None:
            if isinstance(piece, Exception):
                raise piece
            yield piece
    finally:
        working.cancel()


def _serve(started: Future[asyncio.AbstractEventLoop]) -> None:
    try:
        if "litellm" in sys.modules:  # the program uses LiteLLM itself, so the settings are the program's
            import_module("litellm")
        else:
            _import_quietly()
        finish_reasons.watch_table()
    except Exception as error:
        started.set_exception(InputError(f"LiteLLM cannot be imported ({describe(error)}); install it again"))
        return
    loop = asyncio.new_event_loop()
    # LiteLLM registers its own handler when it is first asked for a name that it has not loaded. The handler that is
    # registered last runs first, and that must be ours.
    hasattr(sys.modules["litellm"], "no_such_name")
    atexit.register(_close_connections, loop)
    started.set_result(loop)
    loop.run_forever()


def _close_connections(loop: asyncio.AbstractEventLoop) -> None:
    """Close LiteLLM's connections on their own loop. LiteLLM would use another loop, and Python would warn."""
    if is_loaded():  # false in a forked child, which does not have LiteLLM's thread
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(sys.modules["litellm"].close_litellm_async_clients(), loop).result(2)


def _import_quietly() -> None:
    with _environment(_QUIET_IMPORT), _filters_restored():
        litellm: Any = import_module("litellm")
        # LiteLLM would do these two during a call, when the variables above are no longer set.
        import_module("litellm.anthropic_beta_headers_manager").reload_beta_headers_config()
        import_module("litellm.litellm_core_utils.default_encoding")
    litellm.disable_hf_tokenizer_download = True
    litellm.suppress_debug_info = True  # or it prints advice to standard output with each error


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in (*values, _TOKENIZER_FOLDER)}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _filters_restored() -> Iterator[None]:
    """Take away the filters that LiteLLM adds to warnings and to other packages' loggers."""
    before = [*warnings.filters]
    try:
        yield
    finally:
        # Not `catch_warnings`, which would also undo what the program's other threads have set meanwhile.
        for added in [each for each in warnings.filters if each not in before]:
            if added[0] == "ignore" and added[1] and any(word in added[1].pattern for word in _HIDDEN_WARNINGS):
                warnings.filters.remove(added)  # type: ignore[attr-defined]
        for name, logger in [*logging.root.manager.loggerDict.items()]:
            if isinstance(logger, logging.Logger) and not name.lower().startswith("litellm"):
                for each in [each for each in logger.filters if type(each).__module__.startswith("litellm.")]:
                    logger.removeFilter(each)


@forks.in_child
def _forget_thread() -> None:
    global _started
    forks.never_finalize(_started)
    _started = None
