"""All of the kernel that an executor may use. The cluster imports nothing else from it."""

import asyncio
from typing import Any, NoReturn

from moot.core._errors import MootError
from moot.journal._parts import Spread
from moot.runtime._cancellation import DETACHED, INTERRUPTED, CancelScope
from moot.runtime._context import Context, step_of
from moot.runtime._control import RunControl
from moot.runtime._endings import fail_run
from moot.runtime._jobs import Executor, Job, OpenRun
from moot.runtime._local import LocalExecutor, recall
from moot.runtime._middleware import Middleware, ToolRequest
from moot.runtime._options import RunOptions, check_pool
from moot.runtime._runs import reopen
from moot.runtime._settings import Place, Settings

__all__ = [
    "DETACHED",
    "INTERRUPTED",
    "CancelScope",
    "Effect",
    "Executor",
    "Job",
    "LocalExecutor",
    "Middleware",
    "OpenRun",
    "Place",
    "RunControl",
    "RunOptions",
    "Settings",
    "Spread",
    "ToolRequest",
    "check_pool",
    "fail_run",
    "recall",
    "reopen",
]


class Effect:
    """The model call or function call that an executor's innermost middleware is inside."""

    def __init__(self, ctx: Context[Any]) -> None:
        self._step = step_of(ctx)

    def place(self, own_pool: str | None = None) -> Place | None:
        """Where the call is to be made, given the pool that its function names."""
        member = self._step.invocation
        return Place(own_pool, member.number) if own_pool else member.settings.place

    @property
    def is_in_a_part(self) -> bool:
        return self._step.execution.part is not None

    def never_began(self) -> None:
        """Note that the function was certainly not called, so that no person is asked whether it was."""
        if self._step.tool:
            self._step.tool.set_doubt(False)

    async def postpone(self) -> NoReturn:
        """The call has not begun. Leave it for the run's next execution."""
        self._step.record_end("suspended")
        while True:
            await self._step.park(self._step.execution.loop.create_future())

    def refuse(self, error: MootError) -> NoReturn:
        """The call cannot be made. Fail the run, in a way that no member can catch."""
        self.never_began()
        self._step.execution.abort(error)
        raise asyncio.CancelledError
