"""Keeping shared state right while several processes write it: a session's turns that overlap, or a run's parts.

Each version of a value is claimed in an archive, where only the first claim counts.
"""

from typing import NamedTuple, cast

import msgspec

from moot.core._data import digest, encode
from moot.journal._archive import Archive, Rows, key_of
from moot.journal._entries import NONE, Note
from moot.journal._parts import state_archive
from moot.journal._store import Store, off_loop
from moot.runtime._board import Versioned
from moot.runtime._steps import Step


class _Claim(msgspec.Struct, array_like=True):
    #: The idempotency key of the step that wrote it.
    author: str
    written: Versioned


class _Claims(NamedTuple):
    store: Store
    rows: Rows
    #: The session's name, or the run's id.
    owner: str

    async def look_up(self, key: str, version: int) -> _Claim | None:
        found = await off_loop(self.store, self.rows.get, [self._row_key(key, version)], 0)
        return msgspec.json.decode(found[0][2], type=_Claim) if found else None

    async def add(self, claim: _Claim) -> None:
        row = self._row_key(claim.written.key, claim.written.version), 0, encode(claim)
        await off_loop(self.store, self.rows.put, [row])

    def _row_key(self, key: str, version: int) -> int:
        return key_of(digest(b"state " + encode((self.owner, key, version))))


def is_contested(step: Step) -> bool:
    return _claims_of(step) is not None


async def catch_up(step: Step, key: str) -> Versioned | None:
    """Take in what others have written under a key. Gives the step's own write, if it made one before a crash."""
    board, own = step.invocation.scope.board, None
    if (claims := _claims_of(step)) is None:
        return None
    # The record may hold writes that came after the one that was cut short.
    for version in range(board.version(key), 0, -1) if step.number < step.execution.history.length else ():
        if not (found := await claims.look_up(key, version)):
            break
        if found.author == step.idempotency_key:
            return found.written
    while found := await claims.look_up(key, board.version(key) + 1):
        own = found.written if found.author == step.idempotency_key else own
        board.write(found.written, NONE, len(step.execution.log.entries) if _is_concurrent(step, found) else 0)
    return own


async def claim(step: Step, written: Versioned) -> bool:
    """False if another write has taken this version."""
    if (claims := _claims_of(step)) is None:
        return True
    await claims.add(_Claim(step.idempotency_key, written))
    return cast(_Claim, await claims.look_up(written.key, written.version)).author == step.idempotency_key


def _claims_of(step: Step) -> _Claims | None:
    execution, store = step.execution, step.execution.store
    session = execution.part.spread.session if execution.part else execution.log.info.session
    if not store or step.invocation.scope.isolated:
        return None
    if session:
        return _Claims(store, cast(Archive, execution.log.archive).rows, session)
    return _Claims(store, store.rows(state_archive(execution.id)), execution.id) if execution.has_parts else None


def _is_concurrent(step: Step, found: _Claim) -> bool:
    """Whether a write was made while this execution was under way, so that a blind `set` must not replace it."""
    log, beginnings = step.execution.log, step.execution.history.beginnings
    return found.written.time > log.when(cast(Note, log.entries[beginnings[-1]]).time if beginnings else 0)
