"""The `Map` pattern: run one member on each of many items."""

import asyncio
import re
from collections.abc import Awaitable, Sequence
from contextlib import aclosing, suppress
from typing import Any, Literal, Unpack, get_args

from moot.ext import (
    DEFAULT_CALL_LIMIT,
    Chart,
    Context,
    InputError,
    Member,
    MemberLike,
    Message,
    MootError,
    ReasonCode,
    Result,
    Slot,
    Traits,
    as_member,
    at_least,
    find_values,
    frozen,
    read_value,
    unknown,
)

OnError = Literal["fail", "skip", "keep"]
PROGRESS_EVENTS = 200
#: Matches a JSON code fence, a list that opens on a line of its own, or a text that starts like JSON.
_MEANT_AS_JSON = re.compile(
    r"""```(?i:json[5c]?)?\s*+[\[{]|^[ \t]*+\[[ \t\r]*+$"""
    r"""|\A\s*+(?:[\[{]\s*+["'“\[{]|\{\s*+\w++\s*+[:：]|\[\s*+-?[0-9.]++\s*+[,，][^\]]*+\]?\s*+\Z)""",
    re.MULTILINE,
)


@frozen
class Map(Member):
    """A team that runs one `member` on each item of its task, and returns the list of the outputs in order.

    The items can be the files of a folder, several files or outputs, a list, the rows of a table file, or the lines of
    a text. A row is a dictionary by column name. The rest of the task is sent with each item, unless the member is a
    plain function.

    `on_error` says what happens when an item fails or stops: "fail" ends the run, "skip" leaves the item out, and
    "keep" puts `None` in its place.

    `max_parallel` is the most items that run at the same time. An item that waits for a person does not count toward
    `max_parallel`. Under a budget, `Map` starts only as many items as the budget could finish, estimated from the most
    expensive item so far.

    With a `pool`, the items are shared among the workers of that pool.
    """

    #: How a failure names its item, counting from 1.
    cited = "item {}: "

    def __init__(
        self, member: MemberLike, *, max_parallel: int = 64, on_error: OnError = "fail", **traits: Unpack[Traits]
    ) -> None:
        super().__init__(**traits)
        at_least(1, max_parallel=max_parallel)
        if on_error not in get_args(OnError):
            raise InputError(unknown("on_error", on_error, get_args(OnError)))
        self.member, self.max_parallel, self.on_error = as_member(member), max_parallel, on_error
        self.members = [self.member]

    async def work(self, ctx: Context) -> list[Any]:
        """Split the task into items, and run the member on each item."""
        items, rest = _lone_file(ctx.task) or _rows(ctx) or _split(ctx.task)
        rest = () if self.member.kind == "function" else rest
        outputs: list[Any] = [None] * len(items)
        errors: dict[int, str] = {}
        ctx.partial, ctx.details["errors"] = outputs, errors
        ended = 0

        async def finish(index: int, run: Awaitable[Result], slot: Slot) -> None:
            nonlocal ended
            spent = None
            try:
                result = await run
                outputs[index], spent = result.output, result.usage
            except MootError as error:
                if self.on_error == "fail":
                    error.cause = self.cited.format(index + 1) + error.cause
                    raise
                errors[index] = error.cause
            ended += 1
            slot.close(spent)
            if ended == len(items) or ended % (len(items) // PROGRESS_EVENTS + 1) == 0:
                ctx.emit("progress", done=ended, total=len(items))

        def take(index: int, said: list[Message]) -> None:
            nonlocal ended
            values = [self.member.restore_output(message).content for message in said]
            outputs[index], ended = values[0] if len(values) == 1 else values, ended + 1

        ctx.emit("progress", done=0, total=len(items))
        starting = ctx.start_items(len(items), self.max_parallel, take)
        async with asyncio.TaskGroup() as group, aclosing(starting):
            async for index, slot in starting:
                item = items[index]
                task = [*rest, Message(item.content, item.sender, item.role, item.metadata, file=item.file)]
                run = self.member.run(task, index=index, slot=slot, budget=DEFAULT_CALL_LIMIT, pool=self.pool)
                group.create_task(finish(index, run, slot))
        if errors:
            ctx.reason, ctx.reason_code = f"{len(errors)} of {len(items)} items failed", ReasonCode.PARTIAL
            if len(errors) == len(items):
                raise MootError(f"every item failed; the first with: {errors[0]}")
        return [output for index, output in enumerate(outputs) if self.on_error == "keep" or index not in errors]

    def draw(self, chart: Chart) -> None:
        """Draw the member between the items and their outputs."""
        failure = {"fail": "ends the run", "skip": "is left out", "keep": "gives null"}[self.on_error]
        outputs = chart.box("mark", "outputs in order", f"a failure {failure}")
        chart.fan(chart.box("mark", "each item", f"{self.max_parallel} at once"), [self.member], outputs)


def _lone_file(task: Sequence[Message]) -> tuple[Sequence[Message], Sequence[Message]] | None:
    """If the task's only file is the only file of a folder, return it as one item, and the rest of the task.

    The file is not split, because a folder's items are always its files. A `Map` inside this one may split it.
    """
    files = [each for each in task if each.file]
    if len(files) != 1 or "alone_in_folder" not in (file := files[0]).metadata:
        return None
    metadata = {key: value for key, value in file.metadata.items() if key != "alone_in_folder"}
    item = Message(file.content, file.sender, file.role, metadata, file=file.file)
    return [item], [each for each in task if each is not file]


def _rows(ctx: Context) -> tuple[Sequence[Message], Sequence[Message]] | None:
    """If the task's only file is a table, return its rows and the rest of the task."""
    files = [each for each in ctx.task if each.file]
    if len(files) != 1 or _is_lines_of_values(files[0]):
        return None
    from moot.ext import table_in

    if (table := table_in(files[0])) is None:
        return None
    # If the file has no header, its first row may be mistaken for one. This event lets the user notice that.
    ctx.emit("table", f"{files[0].file} has the columns {', '.join(table.columns)}", rows=len(table))
    ctx.details["columns"] = table.columns
    return [Message(row, id="") for row in table], [each for each in ctx.task if each is not files[0]]


def _is_lines_of_values(file: Message) -> bool:
    """Whether the file is JSON Lines of texts, numbers or lists. Such a file has no columns."""
    is_json_lines = str(file.file).lower().endswith((".jsonl", ".ndjson"))
    return is_json_lines and not re.search(r"^\s*+[{]", file.text, re.MULTILINE)


def _split(task: Sequence[Message]) -> tuple[Sequence[Message], Sequence[Message]]:
    """Return the items, and the rest of the task, which is sent with each item."""
    sources = [each for each in task if each.file] or [each for each in task if each.role == "assistant"]
    items: Sequence[Message] = sources or task
    if len(items) == 1 or not items[0].file:
        for message in reversed(sources or task):
            if (values := _listed(message.content)) is not None:
                return [Message(each, id="") for each in values], [each for each in task if each is not message]
    rest = [each for each in task if each not in items] if sources else []
    if len(items) > 1 or items[0].image:
        return items, rest
    if not isinstance(text := items[0].content, str):
        raise InputError(f"Map needs a list of items, but {items[0].sender} gave a value of type {type(text).__name__}")
    return [Message(line.strip(), id="") for line in text.split("\n") if line.strip()], rest


def _listed(value: Any) -> Sequence[Any] | None:
    """Return the list in a value, or None: the value itself or its only list field. A text is read as JSON first."""
    if isinstance(value, str):
        value = _json_of(value)
    if isinstance(value, list | tuple):
        return value
    fields = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    lists = [each for each in fields.values() if isinstance(each, list | tuple)]
    return lists[0] if len(lists) == 1 else None


def _json_of(text: str) -> Any:
    """Return the JSON value in a text, or None for plain lines. Damaged JSON raises, and is not split into lines."""
    with suppress(ValueError):
        return read_value(text)
    if not _MEANT_AS_JSON.search(text):
        return None
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if len(lines) > 1 and all(line[0] + line[-1] in ("{}", "[]") for line in lines):
        return None  # JSON Lines
    try:
        found = find_values(text)
    except ValueError as error:
        raise MootError(f"Map cannot read its items, because their JSON is damaged: {error}") from None
    lists = [each for each in found if not isinstance(each.value, str) and _listed(each.value) is not None]
    if lists and not lists[-1].final and any(each.value != lists[-1].value for each in lists):
        raise MootError("Map cannot tell which of several JSON lists holds its items. Give it one list.")
    return lists[-1].value if lists else None
