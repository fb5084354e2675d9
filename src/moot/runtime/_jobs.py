"""What passes between the code that opens a run and the executor that carries it out."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from moot.core._messages import Message
from moot.core._results import Result
from moot.core._scrubbing import Scrubber
from moot.journal._checkpoints import Checkpoint
from moot.journal._log import Log
from moot.journal._store import Store
from moot.runtime._clock import SYSTEM_CLOCK, Clock
from moot.runtime._control import RunControl
from moot.runtime._hooks import NO_HOOKS, Hooks
from moot.runtime._options import RunOptions
from moot.runtime._rerun import EarlierRun
from moot.runtime._steps import Services
from moot.runtime.members import BaseMember


class Job(NamedTuple):
    """One call of `run`, `resume`, `replay` or `rerun` from outside any run."""

    member: BaseMember
    options: RunOptions
    control: RunControl
    services: Services

    @property
    def clock(self) -> Clock:
        return self.options.get("clock") or SYSTEM_CLOCK

    def hooks(self) -> Hooks:
        return NO_HOOKS.for_child([*(self.options.get("middleware") or ()), *self.member.middleware])

    def scrubber_at(self, path: tuple[str, ...]) -> Scrubber:
        """The scrubber for the member with this path, as far as it can be known before the member runs."""
        inside = [each for member in self.member.walk() if member.name in path for each in member.middleware]
        return self.hooks().for_child(inside).scrubber


class OpenRun(NamedTuple):
    """A run that is in its journal, is owned by this process, and has a note that an execution begins."""

    log: Log
    store: Store
    task: Sequence[Message]
    #: The checkpoint that the run continues from. None for a session's turn that must first wait for earlier turns.
    checkpoint: Checkpoint | None
    #: The options as that note holds them.
    recorded: dict[str, Any]
    #: The run that this one reruns.
    earlier: EarlierRun | None
    #: Whether the run is new, so that none of it has been executed.
    fresh: bool


class Executor(Protocol):
    """Decides where a run is executed."""

    async def check(self, job: Job, recorded: dict[str, Any]) -> None:
        """Raise if the run could not be executed with these options. Nothing has been recorded for it yet."""

    async def execute(self, job: Job, run: OpenRun) -> Result[Any]:
        """Execute the run until it next ends, and then release it in its store."""
