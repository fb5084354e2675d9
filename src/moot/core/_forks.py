"""Makes `fork()` safe. A child has none of its parent's threads, and must not touch its parent's connections."""

import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from types import FrameType
from typing import TypeVar
from weakref import WeakSet

F = TypeVar("F", bound=Callable[[], object])
#: The longest that a fork waits for another thread to finish one of moot's imports.
IMPORT_SECONDS = 10

#: No fork happens while another thread holds this.
lock = threading.RLock()
_pauses: list[Callable[[], AbstractContextManager[object]]] = []
_resets: list[Callable[[], object]] = []
_paused: list[ExitStack] = []
_sockets: WeakSet[socket.socket] = WeakSet()


def around(pause: Callable[[], AbstractContextManager[object]]) -> None:
    """Enter `pause()` before every fork, and leave it afterwards in both processes."""
    _pauses.append(pause)


def in_child(reset: F) -> F:
    """Call `reset` in every forked child, before the child's own code. It must start no thread."""
    _resets.append(reset)
    return reset


def keep_from_children(connection: socket.socket) -> socket.socket:
    """Make forked children drop this socket. A child's copy would keep it open after this process closes it or dies."""
    with lock:
        _sockets.add(connection)
    return connection


def never_finalize(inherited: object) -> None:
    """Keep an object of the parent's alive in the child, even at exit.

    A finalizer would close the parent's connection, or take it out of the epoll set that both processes share.
    """
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def _is_importing(frame: FrameType | None) -> bool:
    """Whether moot's code on this stack is waiting for an import."""
    importing = False
    while frame:
        if importing and frame.f_globals.get("__name__", "").startswith("moot."):
            return True
        importing = importing or frame.f_code.co_filename == "<frozen importlib._bootstrap>"
        frame = frame.f_back
    return False


def _wait_for_imports() -> None:
    """Wait until other threads finish moot's lazy imports, for at most `IMPORT_SECONDS`.

    A module that is half imported at a fork stays locked in the child for ever.
    """
    deadline, me = time.monotonic() + IMPORT_SECONDS, threading.get_ident()
    while time.monotonic() < deadline:
        frames = sys._current_frames()  # noqa: SLF001 - documented, despite its name
        if not any(_is_importing(frame) for thread, frame in frames.items() if thread != me):
            return
        time.sleep(0.005)


def _before() -> None:
    _wait_for_imports()  # first with no lock held, since the import may need one
    lock.acquire()
    _paused.append(stack := ExitStack())
    stack.callback(lock.release)
    for pause in _pauses:
        stack.enter_context(pause())
    _wait_for_imports()


def _in_parent() -> None:
    if _paused:  # empty if this module was imported during the fork
        _paused.pop().close()


def _in_child() -> None:
    _in_parent()
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        for connection in _sockets:
            if connection.fileno() >= 0:  # the number stays taken, since the socket object still refers to it
                os.dup2(nothing.fileno(), connection.fileno(), inheritable=False)
    _sockets.clear()
    for reset in _resets:
        reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
