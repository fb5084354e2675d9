"""`moot chat`: each message is the next turn of a session."""

import asyncio
import signal
import sys
from functools import partial
from typing import Any, NoReturn

from click import command, option

from moot import InputError, Journal, MootError
from moot.cli import _messages as messages, _options as o, _terminal as terminal
from moot.cli._launch import EXIT, Launch, Start
from moot.cli._progress import Progress
from moot.cli._questions import is_attended
from moot.cli._sessions import show_turn
from moot.cli._spending import count
from moot.cli._terminal import err
from moot.core._messages import render
from moot.core._reasons import ReasonCode
from moot.journal._locations import store_for
from moot.runtime._runs import new_id
from moot.runtime._sessions import check_session, own_session

#: How many of a session's latest turns are shown when it is reopened, and how many the up arrow can recall.
MOST_SHOWN, MOST_RECALLED = 20, 100


@command()
@o.team
@option("--session", type=o.utf8, metavar="ID", help="The session to continue or create. By default, a new session.")
@o.user
@option("--encoding", metavar="NAME", help="The encoding of piped standard input. By default, UTF-8.")
@o.model
@o.limits
@o.stream
@o.journal
@o.temporal
def chat(session: str | None, user: str | None, encoding: str | None, **given: Any) -> int:
    """Talk with a team. Ctrl-C interrupts a turn, and Ctrl-D ends the chat."""
    check_session(session)
    talk = Chat(session or f"chat-{new_id()}", user, given)
    talk.check()
    with talk.runner:
        try:
            return talk.at_terminal() if is_attended() else talk.from_pipe(encoding)
        finally:
            talk.say_how_to_return()


class Chat(Launch):
    """Runs a chat's turns. They share one event loop, so that the team's own code can keep its connections open."""

    def __init__(self, session: str, user: str | None, given: dict[str, Any]) -> None:
        super().__init__({}, json=False, **given)
        self.runner = asyncio.Runner()
        self._session, self._user, self._given = session, user, given
        self._journal = Journal(self.journal)

    def check(self) -> None:
        """Refuse a session that belongs to another team or user, before any of it is shown."""
        own_session(store_for(self._journal), self._session, self.member.name, self._user)

    def at_terminal(self) -> int:
        err.say((f"session {self._session}. Ctrl-C interrupts a turn, and Ctrl-D ends the chat", "dim"))
        _end_only_at_sigterm()
        turns = self._journal.turns(self._session, limit=MOST_RECALLED)
        records = [self._journal.read(info.id) for info in turns]
        if turns and (older := (turns[-1].turn or 0) - MOST_SHOWN) > 0:
            listing = terminal.command("sessions", self.journal, self._session)
            err.say((f"… {count(older, 'earlier turn')}; see {listing}", "dim"))
        for record in records[-MOST_SHOWN:]:
            show_turn(err, record)
        for info in turns:
            if info.status == "waiting":
                err.say("\n", (f"turn {info.turn} is waiting for you; press Ctrl-D to answer later", "dim"))
                self._take_turn(partial(lambda id, member, options: member.resume(id, **options), info.id))
        for text in messages.typed([render(record.root.input) for record in records]):
            self._send(text)
        return 0

    def from_pipe(self, encoding: str | None) -> int:
        """Send each line of standard input as a turn. Return the exit status of the first unfinished turn, or 0."""
        status = 0
        for text in messages.piped(encoding):
            ending = self._send(text)
            if self.signalled:
                return EXIT["stopped"]
            status = status or ending
        return status

    def say_how_to_return(self) -> None:
        if self._journal.turns(self._session, limit=1):
            kept = {key: value for key, value in self._given.items() if key not in ("team", "journal", "stream")}
            options = [
                word
                for key, value in ({"session": self._session} | kept).items()
                if value is not None
                for word in (f"--{key.replace('_', '-')}", str(value))
            ]
            how = terminal.command("chat", self.journal, self._given["team"], options=options)
            err.say(("to come back: ", "bold"), how)

    def _send(self, text: str) -> int:
        return self._take_turn(
            lambda member, options: member.run(text, **options | {"session": self._session, "user": self._user})
        )

    def _take_turn(self, start: Start) -> int:
        try:
            result = self.runner.run(self.watch(start, Progress(terse=True)))
        except MootError as error:
            if (
                isinstance(error, InputError) and not error.run_id
            ):  # such as a missing API key, which would fail every turn
                raise
            err.say(("error: ", "bold red"), str(error).strip())
            return 2 if isinstance(error, InputError) else 1
        finally:
            if is_attended():
                _end_only_at_sigterm()
            if self.signalled == signal.SIGTERM:
                _terminate()
        if self.signalled and result.reason_code is ReasonCode.INTERRUPTED:
            err.say(("interrupted", "yellow"))
            return EXIT["stopped"]
        return self.report(result)


def _end_only_at_sigterm() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, _terminate)


def _terminate(*_: object) -> NoReturn:
    err.put("\n" * err.terminal)
    sys.exit(EXIT["stopped"])
