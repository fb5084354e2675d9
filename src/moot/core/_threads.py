"""Runs sync functions on threads, and lets sync code wait for coroutines on the event loop."""

import asyncio
import atexit
import contextvars
import inspect
import os
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, TypeVar, cast

from moot.core import _forks as forks

T = TypeVar("T")
#: The result of a call that async code must await. In a sync function, the same call returns its value directly.
Call = Coroutine[Any, Any, T]
IDLE_THREADS = 64
#: The most sync functions that run at once. Any others wait for a thread.
MOST_THREADS = 256
#: Calls with side effects whose callers were cancelled, by key. Their threads cannot be stopped, and may still finish.
abandoned: dict[str, Future[Any]] = {}


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call an async or a sync function. A sync function runs on a thread, so that it does not block the event loop."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    return await call_once(None, function, args, kwargs)


async def call_once(key: Any, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Call a function on a thread. If a call with this key was abandoned, wait for its outcome instead."""
    done = abandoned.pop(key, None) or _pool.submit(_Job(function, args, kwargs))
    try:
        value = await asyncio.wrap_future(done)
    except asyncio.CancelledError:
        _pool.stop_counting(done)
        if key and not done.cancel():  # a call that has not begun is cancelled, and never runs
            abandoned[key] = done
        raise
    return await value if inspect.isawaitable(value) else value


def forget_if_cut_short(key: str) -> None:
    """Forget the abandoned call with this key if it ended by being cancelled, so that the call can be made again.

    Any other abandoned call is kept, and `call_once` uses its outcome in place of a second call.
    """
    late = abandoned.get(key)
    if late and late.done() and isinstance(late.exception(), CancelledError):
        del abandoned[key]


class _Job:
    """A call that a thread makes. It counts toward `MOST_THREADS` unless it waits for the loop or was abandoned."""

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self.done: Future[Any] = Future()
        self._call = partial(contextvars.copy_context().run, function, *args, **kwargs)

    def run(self) -> Callable[[], None]:
        """Make the call, and return a function that sets its outcome on `done`."""
        try:
            return partial(self.done.set_result, self._call())
        except (SystemExit, StopIteration) as error:  # neither may be set on a future and reach the loop
            return partial(self.done.set_exception, RuntimeError(f"the function raised {error!r}"))
        except BaseException as error:
            return partial(self.done.set_exception, error)


class _Pool:
    """A pool of threads for sync functions.

    `ThreadPoolExecutor` does not fit: a thread that waits must make room for another, and no thread may keep the
    process from exiting.
    """

    def __init__(self) -> None:
        self.start_afresh()

    def start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[SimpleQueue[_Job]] = []
        self._working: set[Future[Any]] = set()
        self._backlog: deque[_Job] = deque()
        self._own = threading.local()

    def submit(self, job: _Job) -> Future[Any]:
        with self._lock:
            self._backlog.append(job)
            self._start_backlog()
        return job.done

    def stop_counting(self, done: Future[Any] | None = None) -> None:
        """Stop counting a job toward `MOST_THREADS`, so that another can start. The default is this thread's job."""
        with self._lock:
            self._working.discard(done or getattr(self._own, "done", None))
            self._start_backlog()

    def _start_backlog(self) -> None:
        while self._backlog and len(self._working) < MOST_THREADS:
            if (job := self._backlog.popleft()).done.set_running_or_notify_cancel():
                self._working.add(job.done)
                if not self._idle:
                    self._idle.append(SimpleQueue())
                    threading.Thread(target=self._work, args=self._idle[-1:], name="moot-function", daemon=True).start()
                self._idle.pop().put(job)

    def _work(self, jobs: SimpleQueue[_Job]) -> None:
        stays = True
        while stays:
            job = jobs.get()
            self._own.done = job.done
            settle = job.run()
            with self._lock:
                if stays := len(self._idle) < IDLE_THREADS:
                    self._idle.append(jobs)
            self.stop_counting()
            settle()
            del job, settle, self._own.done


_pool = _Pool()


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def bridge(loop: asyncio.AbstractEventLoop, work: Call[T]) -> Call[T]:
    """On `loop`, return the coroutine for the caller to await. On another thread, run it and return its result."""
    if running_loop() is loop:
        return work
    _pool.stop_counting()  # the coroutine may need a thread itself
    return cast(Call[T], asyncio.run_coroutine_threadsafe(work, loop).result())


@cache
def background() -> asyncio.AbstractEventLoop:
    """Return the event loop that `.wait()` uses. The loop and its connections last as long as the process."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="moot", daemon=True)
    thread.start()

    def close(owner: int = os.getpid()) -> None:
        if owner == os.getpid():
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop).result(2)
                loop.call_soon_threadsafe(loop.stop)
                thread.join()
                loop.close()

    atexit.register(close)
    return loop


@forks.in_child
def _forget_threads() -> None:
    if background.cache_info().currsize:
        forks.never_finalize(background())
    background.cache_clear()
    _pool.start_afresh()
    abandoned.clear()
