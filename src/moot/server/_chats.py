"""Finds the session for a chat client that has no sessions, and sends its whole history with every message."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

from msgspec.structs import replace

from moot import InputError, Message, Question, Result
from moot.core._conversations import Conversation
from moot.core._messages import USER
from moot.core._wording import SAMPLE, Wording, language_of
from moot.journal._entries import RunInfo
from moot.journal._log import Log
from moot.journal._record import open_questions
from moot.journal._store import Missing, Owned
from moot.runtime._continuing import After
from moot.runtime._endings import recorded_result
from moot.runtime._runs import new_id
from moot.server._known_histories import Ending, Known, add_ending, history_keys, key_of, look_up, state_after
from moot.server._service import Refused, Service

#: How many of a history's latest answers are looked up before the history counts as unknown.
MOST_LOOKED_UP = 8
#: For this long, a conversation's first request is recognised if the client sends it again.
RESENT_SECONDS = 3600


class Exchange:
    """One request of a chat, and its reply. Each entry of `history` is one of the client's messages."""

    def __init__(
        self,
        service: Service,
        team: str,
        history: Sequence[Sequence[Message]],
        user: str | None,
        session: str | None,
        *,
        ask_user: bool,
    ) -> None:
        self._service, self._team, self._history = service, team, history
        self._user, self._session, self._ask_user = user, session, ask_user
        self._scrubber = service.scrubber(team)
        self._keys = [] if session else history_keys(key_of(team, user), history, self._scrubber)
        #: The hash of the state that the run continues from.
        self._state = ""

    async def begin(self, *, is_retry: bool) -> str:
        """Return the id of the run that will reply. `is_retry` means that the client marked this request as a retry."""
        if self._session:
            return await self._continue_named(self._session)
        answers = [place for place, messages in enumerate(self._history) if messages[0].role == "assistant"]
        for place in reversed(answers[-MOST_LOOKED_UP:]):
            known = await self._service.off_loop(look_up, self._service.table, self._keys[place])
            if known and (id := await self._continue_known(known, place + 1)):
                self._state = known.state
                return id
        sent = key_of("sent", self._keys[-1])
        if (self._user or is_retry) and (id := await self._collect(sent)):
            return id
        id = await self._branch(self._between(0, -1) or None, len(self._history) - 1)
        await self._service.off_loop(self._service.table.put, sent, id.encode(), time.time(), RESENT_SECONDS)
        return id

    async def _collect(self, sent: str) -> str | None:
        """Reuse the session that this same request began earlier, if the client never got the answer.

        This keeps the run's side effects from happening twice. Return the id of the run that will reply, or None.
        """
        id = (await self._service.off_loop(self._service.table.get, sent, time.time() - RESENT_SECONDS) or b"").decode()
        if not id or await self._service.off_loop(self._unanswered_length, id) != len(self._history):
            return None
        info = await self._service.off_loop(self._service.info, id)
        if info.status not in ("failed", "stopped"):
            return id
        return await self._take_next_turn(info, len(self._history) - 1, is_own=True)

    def reply_to(self, result: Result) -> str | None:
        """Return the assistant's message, or None if the run has failed or stopped."""
        if result.status != "waiting":
            return result.text if result.status == "done" else None
        if question := self._for_user(result.questions):
            return question.text
        # The end user may not be allowed to see the questions for staff or a call's arguments, so leave them out.
        approvals = ", ".join(dict.fromkeys(each.tool or "" for each in result.questions if each.kind == "approval"))
        asked = "\n".join(message.text[:SAMPLE] for message in result.task if not message.file)
        wording = Wording(language_of(asked) or "en")
        return wording(
            f"people.waiting_for_{'approval' if approvals else 'answer'}", tools=approvals, run=result.run_id
        )

    async def remember(self, result: Result, reply: str) -> None:
        """Record that the client gets this reply, so that its next request can be matched to this run."""
        if not self._session:
            question = self._for_user(result.questions)
            ending = Ending(result.run_id, question.id if question else None)
            key, state = self._key_with(reply, len(self._history)), state_after(self._state, cast(Log, result.record))
            await self._service.off_loop(add_ending, self._service.table, key, state, ending)

    async def _continue_named(self, session: str) -> str:
        """Continue the session that the client named. It has its own history, so only the last message is new."""
        latest = await self._service.off_loop(self._service.latest_turn, session)
        if latest is None:
            return await self._branch(self._between(0, -1) or None, len(self._history) - 1, session)
        self._service.user_of_next_turn(latest, self._team, self._user, anonymous=True)
        question = self._for_user(open_questions(latest)) if latest.info.status == "waiting" else None
        if question and await self._answer(Ending(latest.info.id, question.id), len(self._history) - 1):
            return latest.info.id
        await self._create(id := new_id(), len(self._history) - 1, session=session)
        return id

    async def _continue_known(self, known: Known, new: int) -> str | None:
        """Continue from a run that produced the history before the index `new`. Any run in the same state will do."""
        finished = None
        for ending in known.endings:
            if not (info := await self._service.off_loop(self._service.find, ending.run)):
                continue  # it has been deleted
            if ending.question and info.status == "waiting" and await self._answer(ending, new):
                return ending.run
            if not ending.question:
                if id := await self._take_next_turn(info, new, is_own=len(known.endings) == 1):
                    return id
                finished = finished or (info if info.status == "done" else None)
        if finished is None:
            return None
        with suppress(Missing):
            result = recorded_result(await self._service.off_loop(self._service.log, finished.id))
            if result.conversation and not self._user:
                # Two anonymous callers may both branch from this run, and they must not share memories.
                result.conversation = _without_user(result.conversation)
            return await self._branch(result, new)
        return None

    async def _take_next_turn(self, info: RunInfo, new: int, *, is_own: bool) -> str | None:
        """Add a turn to a run's session and return its id, or None if the session has continued differently.

        A turn's id is made from the number of the turn before it, so only one of two concurrent requests gets it.
        """
        while info.session:
            id = f"{info.session}.{cast(int, info.turn) + 1}"
            latest = await self._service.off_loop(self._latest, info.session)
            if latest == info.id and await self._create(id, new, session=info.session):
                return id
            heard = await self._service.off_loop(self._unanswered_length, id) if is_own else None
            if heard is None:
                return None
            # The client has sent that turn, and never got its answer. Its side effects must not be done twice.
            info = await self._service.off_loop(self._service.info, id)
            if heard < len(self._history):
                new = heard
            elif info.status not in ("failed", "stopped"):
                return id
        return None

    def _latest(self, session: str) -> str | None:
        return next((info.id for info in self._service.journal.turns(session, limit=1)), None)

    def _unanswered_length(self, id: str) -> int | None:
        """Return how many entries of this history the request that began run `id` had.

        Return None if no part of this history began the run, or if the client was given the run's answer.
        """
        if not self._service.find(id):
            return None
        log = self._service.log(id)
        if (key := (log.last_note("begin").get("source") or {}).get("request")) not in self._keys:
            return None
        length = self._keys.index(key) + 1
        if log.info.status == "done" and look_up(
            self._service.table, self._key_with(recorded_result(log).text, length)
        ):
            return None
        return length

    async def _branch(self, after: After, new: int, session: str | None = None) -> str:
        """Begin a session that continues from `after`, and return the id of its first run."""
        session = session or f"chat-{os.urandom(12).hex()}"
        await self._create(id := new_id(), new, session=session, after=after)
        return id

    async def _create(self, id: str, new: int, **options: Any) -> bool:
        options |= {"request": self._keys[-1]} if self._keys else {}
        return await self._service.create(
            self._team, self._between(new, None), id, user=self._user, anonymous=True, **options
        )

    async def _answer(self, ending: Ending, new: int) -> bool:
        """Answer a run's question with the new message.

        Return False if there is not exactly one new message, or if the question is closed.
        """
        said = self._between(new, None)
        if len(said) != 1:
            return False
        try:
            await self._service.resume(ending.run, {cast(str, ending.question): said[0].content}, by=self._user or USER)
        except Refused:
            raise
        except (InputError, Owned):
            return False
        return True

    def _for_user(self, questions: Sequence[Question]) -> Question | None:
        """Return the first question that the end user may answer, if any.

        That is a plain question from a member named "user", or any plain question with `ask_user`. It is never an
        approval, a gate or an external call.
        """
        plain = (each for each in questions if each.kind == "input" and each.tool is None)
        return next((each for each in plain if self._ask_user or each.path[-1].lower() == USER), None)

    def _between(self, start: int, end: int | None) -> list[Message]:
        return [message for messages in self._history[start:end] for message in messages]

    def _key_with(self, reply: str, length: int) -> str:
        return history_keys(self._keys[length - 1], [[Message(reply, self._team, "assistant")]], self._scrubber)[0]


def _without_user(conversation: Conversation) -> Conversation:
    members = {name: _without_user(each) for name, each in conversation.members.items()}
    return replace(conversation, user=None, members=members)
