"""A run's keywords: their checks, and which of them are recorded."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

import msgspec

from moot.core._data import decode, encode
from moot.core._errors import InputError, at_least
from moot.core._usage import DEFAULT_CALL_LIMIT, Budget
from moot.core.requests import ModelLike
from moot.journal._store import Location
from moot.runtime._clock import Clock
from moot.runtime._continuing import After
from moot.runtime._middleware import Middleware, check_middleware
from moot.runtime._sessions import check_session
from moot.runtime._settings import Ask
from moot.runtime._slots import Slot


class RunOptions(TypedDict, total=False):
    #: The model of every agent that has none of its own.
    model: ModelLike
    #: Models by name, for `model="fast"` anywhere in the team.
    models: Mapping[str, ModelLike]
    #: True, or a number of seconds, turns the response cache on. False turns it off, whatever the models say.
    cache: bool | float | None
    #: The most that the run may spend. The default is a limit of 1,000 model calls.
    budget: Budget | None
    #: Where the run is recorded; by default MOOT_JOURNAL, else `.moot/runs.db`. False keeps it in memory.
    journal: Location | Literal[False] | None
    #: Middleware for everything inside the run. Give it again to `resume`.
    middleware: Sequence[Middleware] | None
    #: The pool of workers that makes this member's calls, unless it has its own.
    pool: str | None
    #: In a cluster, who gets a worker first: 1 to 5, lowest first. A conversation's turn has 2, a batch 4, others 3.
    priority: int | None
    #: Live objects for tools, available as `ctx.deps`. They are never recorded.
    deps: Any
    #: A function, sync or async, that takes a `Question` and returns the answer. If it returns None, the run waits.
    ask: Ask | None
    #: The name of the person who gives the answers. The default is the user of this process.
    by: str | None
    #: The conversation to continue: a result, a run's id, or a list of messages.
    after: After
    #: The name of a saved conversation. This run is its next turn. Only the first turn may also have `after`.
    session: str | None
    #: The end user whom the run serves. Each user has separate memories.
    user: str | None
    #: JSON data to store with the run, so that its team can be found again.
    source: dict[str, Any] | None
    #: The clock that the run uses. Pass a `moot.testing.FakeClock` in tests.
    clock: Clock | None
    #: Inside a team: numbers one of several tries at one task, from 0. Each has its own seed, and writes no memory.
    sample: int | None
    #: Inside a team: numbers one of several items, so that an item is not taken for a retry of an equal one.
    index: int | None
    #: Inside a team: the name by which a leader knows this task, such as "r1". It is only recorded.
    delegation: str | None
    #: Inside a team: the member's slot under a concurrency limit. See `Context.take_slot`.
    slot: Slot | None
    #: Inside a team: the member's output is the team's own, so `stream_text` may give it as it is written.
    final: bool
    #: Inside a team: the member is to do its work again, and must not repeat a side effect without approval.
    sent_back: bool
    #: Inside a team: the member gets shared state, memories and budgets of its own, and stops at a question.
    isolated: bool


#: The options that a team passes to nearly every member. They need no check.
_UNCHECKED = frozenset({"after", "final", "slot", "sent_back", "isolated", "delegation"})


def check_options(options: RunOptions) -> None:
    if _UNCHECKED.issuperset(options):
        return
    check_budget(options.get("budget"))
    check_pool(options.get("pool"))
    check_session(options.get("session"))
    check_middleware(options.get("middleware"))
    at_least(0, sample=options.get("sample") or 0, index=options.get("index") or 0)
    if (priority := options.get("priority")) is not None and not (type(priority) is int and 1 <= priority <= 5):
        raise InputError(f"priority= takes a whole number from 1, which goes first, to 5, not {priority!r}")
    if not isinstance(user := options.get("user"), str | None) or user == "":
        raise InputError(f"user= takes the end user's id as text, not {user!r}")
    if not isinstance(cache := options.get("cache") or 0, int | float) or not 0 <= cache < math.inf:
        raise InputError(f"cache= takes True, False or a number of seconds, not {cache!r}")
    if not isinstance(journal := options.get("journal"), str | os.PathLike | bool | None):
        raise InputError(f"journal= takes a file's path, a URL, or False to keep the run in memory, not {journal!r}")


def check_pool(pool: str | None) -> str | None:
    if pool is not None and not (isinstance(pool, str) and pool.isprintable() and pool.strip()):
        raise InputError(f"pool= takes the name of a pool of workers, not {pool!r}")
    return pool


def check_budget(budget: Budget | None) -> Budget | None:
    if not isinstance(budget, Budget | None):
        raise InputError(f"budget= takes a Budget, such as Budget(tokens=50_000), not {budget!r}")
    return budget


def to_record(options: RunOptions, recorded: dict[str, Any], spent: str = "") -> dict[str, Any]:
    """The options to record, which later executions keep unless given new ones. Only named models are recorded."""
    kept = dict(recorded)
    if budget := options.get("budget"):
        # A limit that is not mentioned stays, unless it is the one that was spent.
        others = {key: value for key, value in kept.get("budget", {}).items() if key != spent}
        kept["budget"] = others | msgspec.to_builtins(budget) if budget != Budget() else {}
    if model := options.get("model"):
        kept["model"] = model if isinstance(model, str) else None
    if models := options.get("models"):
        kept["models"] = {name: each for name, each in models.items() if isinstance(each, str)}
    if (middleware := options.get("middleware")) is not None:
        kept["middleware"] = [type(each).__name__ for each in middleware]
    elif names := kept.get("middleware"):
        raise InputError(
            f"the run was given the middleware {', '.join(names)}; give it again with middleware=, "
            "or pass middleware=[] to go on without it"
        )
    plain = {
        key: value for key in ("user", "cache", "source", "pool", "priority") if (value := options.get(key)) is not None
    }
    return kept | decode(encode(plain)) if plain else kept


def budget_in(recorded: dict[str, Any]) -> Budget:
    if "budget" not in recorded:
        return DEFAULT_CALL_LIMIT
    return Budget(**recorded["budget"])
