"""The tool calls made inside a member, kept so that trying the member again repeats no side effect."""

from collections.abc import Sequence
from typing import Any

import msgspec

from moot.core._errors import MootError
from moot.journal._entries import End


class ToolRecord(msgspec.Struct, gc=False):
    identity: str
    #: The names of the members that the call was made in, joined by "/".
    place: str
    number: int
    #: The key of the first attempt's step.
    key: str
    #: The function is not idempotent.
    side_effect: bool
    #: The call may have begun, and its end was never recorded.
    in_doubt: bool
    #: The same call in an earlier attempt. It is kept until this call ends.
    earlier: "ToolRecord | None"
    output: list[Any] | None = None

    def set_doubt(self, in_doubt: bool) -> None:
        self.in_doubt = in_doubt

    def finish(self, output: list[Any] | None) -> None:
        """End the call, with an output or else as a failure.

        It and its earlier attempts are then no longer in doubt.
        """
        self.output, self.in_doubt = output, False
        while self.earlier:
            self.earlier.set_doubt(False)
            self.earlier = self.earlier.earlier


class Ledger:
    __slots__ = (
        "_failed",
        "_identity",
        "_outer",
        "_unfinished",
        "calls",
        "faults",
        "inherited",
        "is_retry",
        "is_sent_back",
        "place",
    )

    def __init__(self, outer: "Ledger | None", identity: str, name: str) -> None:
        self._outer, self._identity = outer, identity
        self.place: str = f"{outer.place}/{name}" if outer else name
        #: The calls that failed, by identity. If one is made again, it has the same idempotency key.
        self._failed: dict[str, ToolRecord] = {}
        #: The calls made inside this member, at any depth.
        self.calls: list[ToolRecord] = []
        #: The recorded failures inside this member that nothing has built on yet.
        self.faults: tuple[int, ...] = ()
        #: The calls of this member's children that did not finish, by the child's identity.
        self._unfinished: dict[str, list[ToolRecord]] = {}
        #: The calls that earlier attempts left to be reused, by identity. There is a dictionary for each retry above.
        self.inherited: tuple[dict[str, list[ToolRecord]], ...] = outer.inherited if outer else ()
        earlier = outer.take_unfinished(identity) if outer else None
        #: The same member has failed or stopped on the same task before.
        self.is_retry = earlier is not None
        self.is_sent_back = False
        if earlier is not None:
            self.inherit(earlier)

    def take_unfinished(self, identity: str) -> list[ToolRecord] | None:
        return self._unfinished.pop(identity, None)

    def inherit(self, calls: Sequence[ToolRecord]) -> None:
        """Keep `calls`, so that an equal call inside this member is treated as another attempt at one of them."""
        by_identity: dict[str, list[ToolRecord]] = {}
        for call in reversed(calls):
            by_identity.setdefault(call.identity, []).append(call)
        self.inherited = (by_identity, *self.inherited)

    def inherit_own_side_effects(self) -> None:
        """The member's work was sent back, so the side effects of its earlier runs for this caller count as its own."""
        self.is_sent_back, inside = True, f"{self.place}/"
        earlier = self._outer.calls if self._outer else ()
        self.inherit([call for call in earlier if call.side_effect and f"{call.place}/".startswith(inside)])

    def begin(self, identity: str, number: int, key: str, *, side_effect: bool, in_doubt: bool) -> ToolRecord:
        earlier = next((same.pop() for calls in self.inherited if (same := calls.get(identity))), None)
        if first := self._failed.pop(identity, None) or earlier:
            key = first.key
        self.calls.append(ToolRecord(identity, self.place, number, key, side_effect, in_doubt, earlier))
        return self.calls[-1]

    def end(self, call: ToolRecord, end: End) -> None:
        call.finish(end.output if end.status == "done" else None)
        if end.status != "done":
            self._failed[call.identity] = call

    def earlier_side_effects(self) -> list[ToolRecord]:
        """What this member did, or may have done, in earlier attempts and has not repeated in this one."""
        found = (call for calls in self.inherited for same in calls.values() for call in same)
        done = (
            call for call in found if call.place == self.place and call.side_effect and (call.output or call.in_doubt)
        )
        return sorted(done, key=lambda call: call.number)

    def add_fault(self, step: int) -> None:
        self.faults += (step,)

    def clear_faults(self) -> None:
        """Forget the failures. The member has gone on, so it has handled them."""
        self.faults = ()

    def close(self, error: MootError | None) -> None:
        if self._outer:
            own = self.inherited[: len(self.inherited) - len(self._outer.inherited)] if error else ()
            unused = [call for calls in own for same in calls.values() for call in reversed(same)]
            self._outer.add_child(self, self._identity, unused, error)

    def add_child(self, child: "Ledger", identity: str, unused: list[ToolRecord], error: MootError | None) -> None:
        self.calls += child.calls
        if error:
            self._unfinished[identity] = child.calls + unused
            self.faults += (*child.faults, *error.blame)
