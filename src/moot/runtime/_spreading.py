"""A member with many independent items, in a run that can be spread over workers.

The execution ends when the member has nothing else under way. Each part then replays the run up to that member, and
does its share of the items. Once the parts' entries are merged, the run is replayed and goes on. So whatever a part
leaves unfinished is dealt with as on any resume. An item that a part has marked as `settled` is left out of that
replay, which would otherwise cost the run's worker nearly as much as doing the item.
"""

import math
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import cast

from moot.core._messages import Message, contents
from moot.core._usage import Budget
from moot.journal._entries import MEMBERS
from moot.journal._parts import Spread
from moot.runtime._blocking import Block
from moot.runtime._cancellation import SPREAD
from moot.runtime._slots import Slot, Slots
from moot.runtime._steps import Invocation, Step
from moot.runtime._timeouts import seconds_used

#: Each part replays the run so far, so parts are few, and a small job is not spread.
FEWEST_ITEMS, ITEMS_IN_A_PART, MOST_PARTS = 256, 64, 32


async def start_items(
    member: Invocation,
    count: int,
    max_parallel: int,
    take_slot: Callable[[Slots], Awaitable[Slot]],
    on_settled: Callable[[int, list[Message]], None],
) -> AsyncGenerator[tuple[int, Slot], None]:
    execution, slots = member.execution, Slots(max_parallel)
    begun, settled = _begun(member, count), _take_settled(member, count, on_settled)
    if execution.part and execution.part.spread.step == member.number:
        spread, index = execution.part
        before = {item: None for item, step in (begun | settled).items() if step < spread.number}
        own = [item for item in range(count) if item not in before][index :: spread.parts]
        own_slots = Slots(len(range(index, max_parallel, spread.parts)) or 1)
        member.limit_to_share(spread.share)
        for item in begun | dict.fromkeys(item for item in own if item not in settled):
            yield item, await take_slot(slots if item in before else own_slots)
        await member.park(execution.replayer.until_played())
        await member.block(Block(member.lineage()[-1], SPREAD))
    for item in begun:
        yield item, await take_slot(slots)
    rest = [item for item in range(count) if item not in begun and item not in settled]
    for position, item in enumerate(rest):
        if len(rest) - position >= FEWEST_ITEMS and execution.may_spread(member.number) and _has_own_pool(member):
            await member.park(execution.replayer.until_played())
            if (parts := _parts_for(member, len(rest) - position, max_parallel)) > 1:
                try:
                    await member.block(Block(member.lineage()[-1], SPREAD))
                finally:
                    execution.plan_spread(_plan(member, parts, count))
        yield item, await take_slot(slots)


def is_for_the_whole_run(step: Step) -> bool:
    """Whether a part must leave an effect undone: it is outside the part's items, or shares a budget with others."""
    assert step.execution.part
    spread, log = step.execution.part.spread, step.execution.log
    members = [each for each in step.lineage() if isinstance(each, Invocation) and each.number > spread.number]
    return not any(spread.is_item(log.start(each.number)) for each in members) or any(
        each.member.budget for each in members
    )


def note_if_settled(item: Invocation, restore: Callable[[Message], Message], said: Sequence[Message]) -> None:
    """In a part, mark a finished item as settled, if the run can use its record in place of replaying it."""
    assert item.execution.part
    log = item.execution.log
    if item.number < item.execution.part.spread.number or not item.execution.part.spread.is_item(
        log.start(item.number)
    ):
        return
    member, *outer = cast(list[Invocation], item.lineage()[1:])
    # Other teams may look inside the items' results, or run the member again.
    if not all(each.member.is_fixed_arrangement for each in outer) or member.hooks.on_run:
        return
    if any(each.gate != "never" for each in (member, *outer)) or any(call.in_doubt for call in item.ledger.calls):
        return
    with suppress(Exception):  # comparing runs the code of the output's class
        restored, given = contents([*map(restore, log.unpack(item.output))]), contents(said)
        if type(restored) is type(given) and restored == given:
            item.note("settled")


def _take_settled(member: Invocation, count: int, on_settled: Callable[[int, list[Message]], None]) -> dict[int, int]:
    """Pass the settled items, which are not replayed, to `on_settled`. Return the step of each item, by its index."""
    log, settled = member.execution.log, member.execution.history.settled.get(member.number)
    if not settled:
        return {}
    for name, end in settled.latest.items():
        member.scope.board.add_result(name, contents(log.unpack(end.output)), log.when(end.time))
    items = {item: end for end in settled.items if (item := (log.start(end.step).facts or {})["item"] - 1) < count}
    for item, end in items.items():
        on_settled(item, log.unpack(end.output))
    return {item: end.step for item, end in items.items()}


def _begun(member: Invocation, count: int) -> dict[int, int]:
    """The items that are in the record, in the order that they began, each with its step."""
    history = member.execution.history
    starts = {step: history.log.start(step) for step in history.children.get(member.number, ())}
    steps = [step for step, start in starts.items() if start.kind in MEMBERS]
    items: Iterable[int] = range(len(steps))
    if member.number in history.spread:
        items = [(starts[step].facts or {}).get("item", position + 1) - 1 for position, step in enumerate(steps)]
    begun: dict[int, int] = {}
    for item, step in zip(items, steps, strict=True):
        if item < count:
            begun.setdefault(item, step)
    return begun


def _has_own_pool(member: Invocation) -> bool:
    return bool(member.settings.place and member.settings.place.step == member.number)


def _parts_for(member: Invocation, items: int, max_parallel: int) -> int:
    """How many parts to divide the items among. It is 0, and they stay here, if any other member is at work."""
    is_alone = all([*outer.open] == [inner] for inner, outer in pairwise(member.lineage()))
    if not is_alone or member.scope.isolated or member.ledger.inherited:
        return 0
    return int(min(items // ITEMS_IN_A_PART, max_parallel, MOST_PARTS, _left(member)[0]))


def _left(member: Invocation) -> list[float]:
    """The calls, tokens and money that the budgets above the items have left."""
    meters = (meter.left() for meter, _ in member.budgets.meters if not meter.budget.is_default)
    return [max(min(amounts), 0) for amounts in zip((math.inf,) * 3, *meters, strict=True)]


def _plan(member: Invocation, parts: int, count: int) -> Spread:
    """Plan the parts. Each gets an equal share of the remaining budget, so together they stay within it."""
    log, spent, meters = member.execution.log, member.budgets.usage, member.budgets.meters
    amounts = zip((spent.calls, spent.tokens, sum(spent.costs.values())), _left(member), strict=True)
    calls, tokens, cost = (None if left == math.inf else used + left / parts for used, left in amounts)
    share = Budget(
        calls=None if calls is None else int(calls),
        tokens=None if tokens is None else int(tokens),
        cost=cost,
        currency=next((meter.currency for meter, _ in meters if meter.currency), None),
    )
    deadlines = (
        log.now() + int(1000 * (seconds - seconds_used(log, cast(Step, owner).number, False)))
        for meter, owner in meters
        if (seconds := meter.budget.seconds) is not None
    )
    return Spread(
        member.execution.id, log.info.session, parts, count, share, min(deadlines, default=None), member.number
    )
