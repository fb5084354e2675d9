"""Keeping shared state right while several processes write it: a session's turns that overlap, or a run's parts.

Each version of a value is claimed in an archive, where only the first claim counts.
"""

import asyncio
from collections.abc import Set
from typing import NamedTuple, cast

import msgspec

from moot.core._data import digest, encode
from moot.journal._archive import Archive, Rows, key_of
from moot.journal._entries import NONE, Note
from moot.journal._parts import state_archive
from moot.journal._store import Store, off_loop
from moot.runtime._board import Versioned
from moot.runtime._steps import Step

#: Each version of this key names one key that a part has added.
NEW_KEYS = "\0new keys"


class _NewKeys:
    def __init__(self) -> None:
        self.keys: set[str] = set()
        self.adding = asyncio.Lock()


class _Claim(msgspec.Struct, array_like=True):
    #: The idempotency key of the step that wrote it.
    author: str
    written: Versioned


class _Claims(NamedTuple):
    store: Store
    rows: Rows
    #: The session's name, or the run's id.
    owner: str

    async def look_up(self, key: str, versions: range) -> list[_Claim]:
        """Those of the versions that have been claimed, in order."""
        found = await off_loop(self.store, self.rows.get, [self._row_key(key, version) for version in versions], 0)
        claims = (msgspec.json.decode(data, type=_Claim) for _, _, data in found)
        return sorted(claims, key=lambda claim: claim.written.version)

    async def after(self, key: str, version: int) -> list[_Claim]:
        claims: list[_Claim] = []
        while True:
            wanted = range(first := version + len(claims) + 1, first + 4 * len(claims) + 8)
            claims += (found := await self.look_up(key, wanted))
            if len(found) < len(wanted):
                return claims

    async def add(self, claim: _Claim) -> bool:
        """Claim a version. Return False if another writer has claimed it."""
        key, version = claim.written.key, claim.written.version
        await off_loop(self.store, self.rows.put, [(self._row_key(key, version), 0, encode(claim))])
        [first] = await self.look_up(key, range(version, version + 1))
        return first.author == claim.author

    def _row_key(self, key: str, version: int) -> int:
        return key_of(digest(b"state " + encode((self.owner, key, version))))


def is_contested(step: Step) -> bool:
    return _claims_of(step) is not None


async def catch_up(step: Step, key: str) -> Versioned | None:
    """Load what others have written under a key. Return the step's own write, if it made one before a crash."""
    board, own = step.invocation.scope.board, None
    if (claims := _claims_of(step)) is None:
        return None
    # If the step was cut short, the record may hold writes that came after its own.
    earlier = range(1, board.version(key) + 1 if step.number < step.execution.history.length else 0)
    for found in [
        *(await claims.look_up(key, earlier) if earlier else ()),
        *await claims.after(key, board.version(key)),
    ]:
        own = found.written if found.author == step.idempotency_key else own
        if found.written.version > board.version(key):
            board.write(found.written, NONE, len(step.execution.log.entries) if _is_concurrent(step, found) else 0)
    return own


async def claim(step: Step, written: Versioned) -> bool:
    """Claim the version of a write. Return False if another write has taken it."""
    if (claims := _claims_of(step)) is None:
        return True
    if written.version == 1 and step.execution.part:
        async with (listed := step.execution.shared(_NewKeys)).adding:
            while written.key not in await new_keys(step):
                await claims.add(_Claim(written.key, Versioned(NEW_KEYS, written.key, len(listed.keys) + 1, "", 0)))
    return await claims.add(_Claim(step.idempotency_key, written))


async def new_keys(step: Step) -> Set[str]:
    """The keys that the parts of the run have added."""
    listed = step.execution.shared(_NewKeys)
    if step.execution.has_parts and (claims := _claims_of(step)):
        listed.keys.update(found.written.value for found in await claims.after(NEW_KEYS, len(listed.keys)))
    return listed.keys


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
