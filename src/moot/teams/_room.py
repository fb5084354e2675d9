"""`Room`: the shared transcript that every conversation pattern is built on."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, Unpack

from msgspec.structs import replace

from moot.ext import (
    Agent,
    InputError,
    Member,
    MemberLike,
    Message,
    MootError,
    Options,
    Result,
    Wording,
    as_member,
    as_messages,
    check_keywords,
    unknown,
    without_label,
)


class _Seat:
    def __init__(self, member: Member) -> None:
        self.member = member
        self.unheard: list[Message] = []
        self.heard: list[Message] = []
        self.last: Result | None = None
        self.turn = asyncio.Lock()


class Room:
    """A shared conversation in which your own code decides who speaks.

    Each of the `members` keeps its own history. When a member speaks, it gets only the messages that it has not yet
    seen, and continues from its own last turn. `announcement` is a first message to everyone. `transcript` is the list
    of all the messages that were sent to everyone.

    A room holds one conversation, so create it inside a `@team` function. You can also create it outside any run. Each
    turn is then a separate run, which gets the keywords in `options`.

    A member with no new messages is told to continue. That prompt uses `wording` if it is given, and otherwise the
    language of the member's instructions.
    """

    def __init__(
        self,
        members: Sequence[MemberLike] = (),
        announcement: Any = None,
        *,
        wording: Wording | None = None,
        **options: Unpack[Options],
    ) -> None:
        self.transcript: list[Message] = []
        self._seats: dict[str, _Seat] = {}
        self._options, self._wording = options, wording
        check_keywords(options)
        for member in members:
            self.add(member)
        if announcement is not None:
            self.announce(announcement)

    @property
    def members(self) -> list[Member]:
        """The members who are in the room now, in the order in which they joined."""
        return [seat.member for seat in self._seats.values()]

    def add(self, member: MemberLike, *, catch_up: bool = True) -> None:
        """Add a member to the room. The member gets all the earlier messages, unless `catch_up` is false."""
        seat = _Seat(as_member(member))
        if self._seats.setdefault(seat.member.name, seat) is not seat:
            raise InputError(
                f"the room already has a member named {seat.member.name!r}; give each member a different name"
            )
        if catch_up:
            seat.unheard += self.transcript

    def replace(self, member: MemberLike) -> None:
        """Replace the member that has the same name. The new member continues from the old member's last turn."""
        self._seat(member).member = as_member(member)

    def remove(self, member: MemberLike | str) -> None:
        """Remove a member from the room. Its messages stay in the transcript."""
        del self._seats[self._seat(member).member.name]

    def announce(self, what: Any, *, to: MemberLike | str | None = None) -> None:
        """Send a message to everyone. With `to`, send it to one member only, and leave it out of the transcript."""
        if to is None:
            self._post(as_messages(what), None)
        else:
            self._seat(to).unheard += as_messages(what)

    def view(self, member: MemberLike | str) -> list[Message]:
        """Return all the messages that one member has been sent or has written."""
        seat = self._seat(member)
        return [*seat.heard, *seat.unheard]

    def unheard(self) -> dict[str, int]:
        """Return the number of messages that each member has not yet seen, by name."""
        return {name: len(seat.unheard) for name, seat in self._seats.items()}

    async def speak(self, member: MemberLike | str, prompt: Any = None) -> Result:
        """Let one member take a turn, and return its result.

        Only this member sees the `prompt`. A turn that does not finish raises `Stopped`.
        """
        seat = self._seat(member)
        result = await self._turn(seat, prompt)
        spoken = _spoken(result)
        if isinstance(seat.member, Agent) and isinstance(spoken.content, str):
            # Remove the speaker's own label, or the room would add a second one. The agent loop removes it only if the
            # agent has seen labels, and the first speaker has not.
            text = without_label(spoken.content, seat.member.name)
            spoken = spoken if text is spoken.content else replace(spoken, content=text)
        self._post([spoken], seat)
        return result

    async def together(
        self,
        members: Sequence[MemberLike | str] | None = None,
        prompt: Any = None,
        *,
        posted: Callable[[Result], Message | None] | None = None,
        final: bool = False,
    ) -> list[Result]:
        """Let several `members`, or by default all of them, take a turn at the same time. Return their results.

        The members see each other's messages afterwards, in the order given. Only these members see the `prompt`.

        `posted` is a function from a turn's result to the message that the others see, or to `None` for no message. It
        is called for stopped and failed turns too. `final` says that a plain answer is the team's output.
        """
        seats = list(self._seats.values()) if members is None else [self._seat(member) for member in members]
        results = await asyncio.gather(*(self._turn(seat, prompt, final) for seat in seats))
        for seat, result in zip(seats, results, strict=True):
            if posted:
                message = posted(result)
                self._post([message] if message else [], seat)
            elif result.status == "done":
                self._post([_spoken(result)], seat)
        if not posted:
            for result in results:
                result.finished()  # raise only now, so that the other members' turns are in the transcript
        return results

    async def _turn(self, seat: _Seat, prompt: Any, final: bool = False) -> Result:
        async with seat.turn:
            count = len(seat.unheard)
            news = [*seat.unheard, *(() if prompt is None else as_messages(prompt))]
            news = news or [Message((self._wording or Wording(seat.member.language or "en"))("chat.go_on"))]
            options = self._options if seat.last is None else self._options | {"after": seat.last}
            run = seat.member.run(news, **options | {"final": final})
            try:
                result = await run
            except InputError:
                raise
            except MootError as error:
                return Result(seat.member.name, run.id, "failed", error.cause, error=error)
            if result.status == "done":
                del seat.unheard[:count]
                seat.heard += [*news, _spoken(result)]
                seat.last = result
            return result

    def _post(self, messages: list[Message], speaker: _Seat | None) -> None:
        self.transcript += messages
        for seat in self._seats.values():
            if seat is not speaker:
                seat.unheard += messages

    def _seat(self, member: MemberLike | str) -> _Seat:
        name = name_of(member)
        if name not in self._seats:
            raise InputError(unknown("member of the room", name, self._seats))
        return self._seats[name]


def name_of(member: MemberLike | str) -> str:
    return member if isinstance(member, str) else as_member(member).name


def names_of(members: Any) -> list[str]:
    """The names of one member or several, given as themselves or by name."""
    return [*map(name_of, members if isinstance(members, list | tuple | set) else [members])]


def _spoken(result: Result) -> Message:
    """Return a turn's message under the speaker's name, even if the speaker is a team that returns a member's text."""
    return result.message.signed(result.name)
