"""The turns of a session: their order, and what each takes over from those before it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import cast
from weakref import WeakValueDictionary

from moot.core._conversations import Conversation
from moot.core._errors import InputError
from moot.journal._checkpoints import (
    Checkpoint,
    continue_from,
    final_conversation,
    new_archive_id,
    starting_checkpoint,
)
from moot.journal._entries import RunInfo
from moot.journal._journal import load
from moot.journal._log import Log
from moot.journal._store import POLL_SECONDS, Missing, Store, off_loop
from moot.runtime._board import written_state
from moot.runtime._continuing import same_user
from moot.runtime._control import RunControl
from moot.runtime._turn_news import with_news

LONGEST_NAME = 256
#: How many unfinished turns are watched in case they are resumed. Turns that wait for a person are always watched.
MOST_WATCHED = 8
_numbering: WeakValueDictionary[tuple[object, ...], asyncio.Lock] = WeakValueDictionary()


def check_session(session: object) -> None:
    if session is not None and not (
        isinstance(session, str) and 0 < len(session) <= LONGEST_NAME and session.isprintable()
    ):
        raise InputError(f"session= takes a name of 1 to {LONGEST_NAME} printable characters, not {session!r}")


def numbering_lock(store: Store, session: str) -> asyncio.Lock:
    """A lock that numbers one process's turns of a session in the order that they were started."""
    return _numbering.setdefault((asyncio.get_running_loop(), store.location, session), asyncio.Lock())


def join_session(store: Store, info: RunInfo, session: str, user: str | None) -> str | None:
    """Make a new run the session's next turn, and return its end user."""
    latest, user = own_session(store, session, info.name, user)
    info.session = session
    info.turn, info.archive = (cast(int, latest.turn) + 1, latest.archive) if latest else (1, new_archive_id())
    return user


def own_session(store: Store, session: str, member: str, user: str | None) -> tuple[RunInfo | None, str | None]:
    """A session's latest turn, and its user. Raises `InputError` if it is another member's or another user's."""
    for latest in store.turns(session, None, 1):
        if latest.name != member:
            raise InputError(
                f"session {session!r} is a conversation with {latest.name!r}, not with {member!r}; use a new session"
            )
        owner = Log(latest, store.entries(latest.id)).last_note("begin").get("user")
        if user and not owner:
            raise InputError(
                f"session {session!r} was begun with no user, so {user!r} cannot continue it; use a new session"
            )
        return latest, same_user(owner, user)
    return None, user


async def take_up_session(store: Store, log: Log, control: RunControl) -> Checkpoint | None:
    """Wait for the turns before this one to end, and record what it goes on from. None if it is cancelled first."""
    session, turns = cast(str, log.info.session), []
    before = log.info.turn
    # A turn that ended before it loaded the conversation passes on only its own task.
    while earlier := await off_loop(store, store.turns, session, before, 1):
        if control.cancellation:
            return None
        if earlier[0].status == "running":
            await asyncio.sleep(POLL_SECONDS)
            continue
        turns.append(await off_loop(store, load, store, earlier[0].id))
        if turns[-1].last_note("continues"):
            break
        before = earlier[0].turn
    checkpoint = await off_loop(store, _checkpoint_after, store, turns[::-1])
    return await off_loop(store, continue_from, log, checkpoint)


def _checkpoint_after(store: Store, turns: Sequence[Log]) -> Checkpoint:
    """The checkpoint after `turns`. The first of them is the latest turn that loaded the conversation."""
    if not turns:
        return Checkpoint()
    start = starting_checkpoint(turns[0])
    ending = None if turns[0].info.status == "interrupted" else final_conversation(turns[0])
    conversation = ending or start.conversation or Conversation(name=turns[0].info.name)
    news = [(log, 0, bool(ending) and log is turns[0]) for log in turns]
    return caught_up(store, start._replace(conversation=conversation), news)


def caught_up(store: Store, checkpoint: Checkpoint, later: Sequence[tuple[Log, int, bool]] = ()) -> Checkpoint:
    """Update a checkpoint with what has happened in its open turns, and then in the `later` turns.

    Each later turn is given as the last three arguments of `with_news`.
    """
    conversation, state = cast(Conversation, checkpoint.conversation), dict(checkpoint.state)
    earlier = []
    for run_id, since in checkpoint.open_turns.items():
        with suppress(Missing):  # it has been deleted
            earlier.append((load(store, run_id), since, False))
    waiting: dict[str, int] = {}
    watched: dict[str, int] = {}
    for log, since, remembered in [*earlier, *later]:
        for key, written in written_state(log, since).items():
            state[key] = max(written, state.get(key, written), key=lambda fields: fields["version"])
        if not (remembered and log.info.status == "done"):
            conversation = with_news(conversation, log, since, remembered)
        if log.info.status != "done":
            (waiting if log.info.status in ("waiting", "running") else watched)[log.info.id] = len(log.entries)
    return Checkpoint(conversation, state, waiting | dict([*watched.items()][-MOST_WATCHED:]))
