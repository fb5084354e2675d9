"""What a member continues from with `after=`: a result, a recorded run, or a list of messages."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from moot.core._conversations import Conversation, from_history
from moot.core._errors import InputError
from moot.core._messages import Message
from moot.core._results import Result
from moot.core._scrubbing import Scrubber
from moot.journal._checkpoints import Checkpoint, final_conversation, starting_checkpoint
from moot.journal._log import Log
from moot.journal._store import Location
from moot.runtime._board import written_state
from moot.runtime._lookup import find_log

After = Result[Any] | str | Sequence[Message] | None


class Source(NamedTuple):
    checkpoint: Checkpoint
    #: The record that the checkpoint comes from. That record's archive already holds most of the checkpoint.
    log: Log | None = None


def source_of(after: After, journal: Location | Literal[False] | None) -> Source:
    if isinstance(after, Result):
        log = after.finished().record
        if not isinstance(log, Log):
            return Source(Checkpoint(after.conversation))
        return Source(checkpoint_after(log)._replace(conversation=after.conversation), log)
    if isinstance(after, str):
        log = find_log(after, journal)
        if log.info.status != "done":
            raise InputError(f"run {after} is {log.info.status}, and only a finished conversation can be continued")
        return Source(checkpoint_after(log)._replace(conversation=final_conversation(log)), log)
    if not isinstance(after, list | tuple) or not all(isinstance(message, Message) for message in after):
        raise InputError(f"after= takes a result, a run's id or a list of messages, not {after!r}")
    return Source(Checkpoint(from_history("", after) if after else None))


def checkpoint_after(log: Log) -> Checkpoint:
    """The checkpoint that a run began from, updated with the shared state that the run left."""
    start = starting_checkpoint(log)
    return start._replace(state={**start.state, **written_state(log)})


def as_own(conversation: Conversation | None, name: str) -> Conversation | None:
    """Adapt a conversation for the member `name`. If it is another member's, only its messages are passed on."""
    if conversation is None or conversation.name == name:
        return conversation
    return from_history(name, conversation.messages(), conversation.user)


def user_after(conversation: Conversation | None, user: str | None) -> str | None:
    """The end user of a run that continues `conversation`. A conversation cannot pass to another user."""
    return same_user(conversation.user if conversation else None, user)


def same_user(owner: str | None, user: str | None) -> str | None:
    if owner and user not in (None, owner):
        raise InputError(f"that conversation is another user's, so {user!r} cannot continue it")
    return user or owner


def scrub_conversation(conversation: Conversation | None, scrubber: Scrubber) -> Conversation | None:
    """Scrub a history that the caller supplied. A view is left alone, since each request is scrubbed when sent."""
    if not (conversation and scrubber and conversation.unheard) or conversation.view or conversation.members:
        return conversation
    return from_history(conversation.name, scrubber.messages([*conversation.unheard]), conversation.user)
