"""Values shared by all the members of a run. Every read and write is an effect."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar, cast

import msgspec

from moot.core import _threads as threads
from moot.core._data import decode, encode
from moot.core._errors import Conflict, InputError
from moot.core._threads import Call
from moot.journal._entries import NONE
from moot.runtime import _state_claims as claims
from moot.runtime._board import WRITES, Versioned
from moot.runtime._effects import recorded
from moot.runtime._steps import Step

T = TypeVar("T")
MAX_STATE_BYTES = 1024 * 1024
#: The version of each value that a task or thread last saw, with the step that read it. A new task starts from a copy.
_seen: ContextVar[tuple[Step | None, dict[str, tuple[int, int]]]] = ContextVar("seen", default=(None, {}))


class SharedState:
    """The shared state, `ctx.state`. Await each method in async code. In a sync function, it returns directly."""

    def __init__(self, step: Step) -> None:
        self._step, self._loop, self._board = step, step.execution.loop, step.invocation.scope.board

    def get(self, key: str, default: Any = None) -> Call[Any]:
        """Return the value under `key`, or the latest result of the member with that name.

        Use dots to read a field of the value, as in "triage.intent". A key with exactly that name comes first.
        """
        return self._do("read", key, partial(self._read_field, key), lambda got: got[0].value if got else default)

    def read(self, key: str) -> Call[Versioned | None]:
        """Like `get`, but return a `Versioned`, which also has the version and the writer. Return None if not found."""
        return self._do("read", key, partial(self._read_field, key), lambda got: got[0] if got else None)

    def prefix(self, prefix: str = "") -> Call[dict[str, Versioned]]:
        """Return a dictionary with a `Versioned` for every key that starts with `prefix`."""
        board = self._board

        async def find(step: Step) -> list[Versioned]:
            keys = sorted(board.values.keys() | board.results | await claims.new_keys(step))
            return [found for key in keys if key.startswith(prefix) and (found := await self._read(key, step))]

        return self._do("prefix", prefix, find, lambda got: {each.key: each for each in got}, prefix=True)

    def set(self, key: str, value: Any, *, version: int | None = None) -> Call[int]:
        """Write a value, and return its version.

        Raises `Conflict` if that would replace a value that you have not seen.

        The version that you have seen is `version`, where 0 means no value. By default it is the version that this
        function last read, or else the one that was there when the function started.
        """

        seen = self._seen().get(key, (None, NONE)) if version is None else (version, NONE)

        def checked(_: Versioned | None) -> Any:
            self._require_seen(key, *seen)
            return value

        return self._do("set", key, partial(self._write, key, checked), lambda got: got[0].version, value, version)

    def update(self, key: str, change: Callable[[Any], Any], default: Any = None) -> Call[Any]:
        """Replace a value with `change(value)` atomically, so that there is no conflict. Return the new value."""

        def changed(found: Versioned | None) -> Any:
            return change(decode(encode(found.value if found else default)))

        async def write(step: Step) -> Versioned:
            is_slow = inspect.iscoroutinefunction(change) or claims.is_contested(step)
            async with self._board.changing[key] if is_slow else nullcontext():
                return await self._write(key, changed, step)

        return self._do("update", key, write, lambda got: got[0].value)

    def _do(
        self,
        name: str,
        key: str,
        act: Callable[[Step], Awaitable[Any]],
        give: Callable[[list[Versioned]], T],
        *more: Any,
        prefix: bool = False,
    ) -> Call[T]:
        if not isinstance(key, str):
            raise InputError(f"a key of shared state is text, not {key!r}")

        async def perform(step: Step) -> Any:
            return [step.number, await act(step)]

        def take(outcome: list[Any]) -> Any:
            number, data = outcome
            got = msgspec.convert(data if prefix else [data] if data else [], list[Versioned])
            versions = {each.key: each.version for each in got} if got or prefix else {key: 0}
            read = NONE if name in WRITES else number
            _seen.set((self._step, self._seen() | {key: (version, read) for key, version in versions.items()}))
            return give(got)

        async def work() -> Any:
            return take(await recorded(self._step, "state", name, [key, *more], perform))

        if threads.running_loop() is self._loop:
            return work()
        outcome = threads.bridge(self._loop, recorded(self._step, "state", name, [key, *more], perform))
        return cast(Call[T], take(cast(list[Any], outcome)))

    def _seen(self) -> dict[str, tuple[int, int]]:
        step, versions = _seen.get()
        return versions if step is self._step else {}

    async def _read(self, key: str, step: Step) -> Versioned | None:
        await claims.catch_up(step, key)
        return self._board.read(key)

    async def _read_field(self, path: str, step: Step) -> Versioned | None:
        key, fields = path, list[str]()
        while not (found := await self._read(key, step)):
            key, dot, field = key.rpartition(".")
            if not dot:
                return None
            fields.insert(0, field)
        value = decode(encode(found.value)) if fields else found.value
        for field in fields:
            if isinstance(value, dict) and field in value:
                value = value[field]
            elif isinstance(value, list) and field.isdecimal() and int(field) < len(value):
                value = value[int(field)]
            else:
                return None
        # Nobody has written a key of this name, so it has version 0, as a member's result has.
        return Versioned(path, value, 0, found.writer, found.time) if fields else found

    async def _write(self, key: str, make: Callable[[Versioned | None], Any], step: Step) -> Versioned:
        """Write the result of `make(current value)`. If another write comes first, call `make` again."""
        board, log = self._board, step.execution.log
        while not (written := await claims.catch_up(step, key)):
            value = make(found := board.read(key))
            raw = encode(step.scrubber.value(await value if inspect.isawaitable(value) else value))
            if len(raw) > MAX_STATE_BYTES:
                raise InputError(
                    f"the value for {key!r} takes {len(raw):,} bytes, and the limit is {MAX_STATE_BYTES:,}"
                )
            version = (found.version if found else 0) + 1
            written = Versioned(key, decode(raw), version, step.invocation.name, log.when(log.now()))
            if board.read(key) is found and await claims.claim(step, written):
                break
        board.write(written, step.number, len(log.entries))
        return written

    def _require_seen(self, key: str, version: int | None, read: int) -> None:
        found, writer, position = self._board.values.get(key) or (None, NONE, 0)
        me = self._step
        if version is not None:
            stale = version != (found.version if found else 0)
        else:
            # The other write counts as seen only if it was made before this branch split from the writer's branch.
            theirs = set(me.execution.log.lineage(writer))
            stale = any(position > step for step in me.execution.log.lineage(me.number) if step not in theirs)
        if stale:
            other = f"{found.writer} has written version {found.version}" if found else "nobody has written it"
            conflict = Conflict(
                f"{me.invocation.name} cannot write {key!r}: {other}, which is not what {me.invocation.name} last saw. "
                "Read it again, or use update()"
            )
            raise conflict if read == NONE else conflict.add_blame(read)  # so that a resume reads it again
