"""The state, budgets and resources that members share. A run has one scope, and an isolated member opens another."""

import asyncio
from typing import Any

from moot.core._data import digest
from moot.runtime._board import Board
from moot.runtime._cancellation import CancelScope
from moot.runtime._meters import Meter


class Scope:
    def __init__(self, id: str, board: Board, isolated: CancelScope | None = None) -> None:
        #: The id that tools get as `ctx.run_id`.
        self.id = id
        self.board = board
        #: The member that opened this scope with `isolated=True`.
        self.isolated = isolated
        #: Whether budgets ignore the calls and the time that an outage or an interruption left with no reply.
        self.forgiving = isolated is not None
        #: The budgets that belong to a member, by its account.
        self.meters: dict[object, Meter] = {}
        #: What tools keep open until this execution ends, such as connections. Each has an `aclose()`.
        self.resources: dict[object, Any] = {}
        #: The memory spaces that an isolated member has used.
        self.spaces: list[str] = []

    def space(self, memory: str) -> str:
        """The name of the space in which this scope keeps a memory."""
        if self.isolated is None:
            return memory
        if (space := memory + digest(self.id.encode())) not in self.spaces:
            self.spaces.append(space)
        return space

    async def close(self) -> None:
        self.isolated = None  # or each would hold the other until the next garbage collection
        if self.resources:
            await asyncio.wait([asyncio.ensure_future(each.aclose()) for each in self.resources.values()])
