"""A node of a graph: what it is given, and how often it is tried."""

import random
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from moot.ext import (
    Budget,
    Context,
    Function,
    InputError,
    MemberLike,
    Message,
    MootError,
    Result,
    as_member,
    as_text,
    at_least,
    render,
    unknown,
)
from moot.teams._steering import MISSING, Named, field, labelled

TASK = "task"
LONGEST_PAUSE = 60
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}\"':\n]+)\}")


@dataclass
class Node:
    """One step of a `Graph`: a `member`, its inputs, and how it is retried.

    `needs` names the nodes whose outputs this node gets. A node with no `needs` gets the graph's task.

    `select` and `template` build the input from references. A reference names a node (`analysis`), a field of a node's
    output (`analysis.size`), or the graph's task (`task`). A node that is named in a reference is added to `needs`.

    `when` is a function of the inputs, and the node is skipped if it returns false. `timeout` is the seconds allowed
    for each attempt. `retries` is the number of further attempts, and `backoff` is the seconds before the first retry.
    `fallback` is a member that gets the same input after every attempt has failed or stopped.
    """

    member: MemberLike
    needs: Sequence[str] = ()
    _: KW_ONLY
    #: The node's own instructions, which are put before its inputs.
    task: str = ""
    #: References that make the node's input a dictionary. Each key is the reference's last name, or the name given.
    select: Sequence[str] | Mapping[str, str] = ()
    #: A text that becomes the node's input, with each `{name}` filled in.
    template: str | None = None
    #: A pure function of the node's inputs. If it returns false, the node is skipped.
    when: Callable[..., Any] | None = None
    #: Seconds for each attempt.
    timeout: float | None = None
    retries: int = 0
    #: Seconds before the first retry. The wait doubles for each later retry.
    backoff: float = 0.5
    #: A member that gets the same input after every attempt has failed or stopped.
    fallback: MemberLike | None = None


class Placed(Named):
    """A node as a member of its graph, under the node's name."""

    #: The sender of the message that holds `Node.task`.
    sender = "user"

    def __init__(self, name: str, node: Node, names: Collection[str]) -> None:
        super().__init__(name, node.member)
        at_least(0, retries=node.retries)
        if node.select and node.template is not None:
            raise InputError(f"node {name!r} takes select= or template=, not both")
        self.node = node
        self.when = node.when and Function(node.when)
        self.fallback = None if node.fallback is None else as_member(node.fallback)
        self.members = [self.member, *filter(None, [self.fallback])]
        self.limit = None if node.timeout is None else Budget(seconds=node.timeout)
        select = node.select if isinstance(node.select, Mapping) else _listed(node.select)
        self._select = select if isinstance(select, Mapping) else {each.rpartition(".")[2]: each for each in select}
        if len(self._select) < len(select):
            raise InputError(
                f"node {name!r} selects two fields with the same name; give select= a dictionary of new names"
            )
        used = [*self._select.values(), *filter(None, _PLACEHOLDER.findall(node.template or ""))]
        self._sources = {each: _source(each, names) for each in used}
        needs = _listed(node.needs)
        for need in needs:
            if need not in names:
                raise InputError(f"in the needs of node {name!r}: {unknown('node', need, names)}")
        self.needs = list(dict.fromkeys([*needs, *(each for each, _ in self._sources.values() if each in names)]))

    def given(self, task: Sequence[Message], inputs: Mapping[str, Result], show_task: bool) -> list[Message]:
        def value(reference: str) -> Any:
            source, path = self._sources[reference]
            if source in self.needs and source not in inputs:  # it was skipped
                return None
            whole = task[0] if len(task) == 1 else Message(render(task))
            message = inputs[source].message if source in inputs else whole
            found = field(message, path, MISSING) if path else message.content
            if found is MISSING:
                raise MootError(f"{self.name} asks for {reference!r}, but {source} gave no field {path!r}")
            return found

        def filled(found: re.Match[str]) -> str:
            return as_text(value(found[1])) if found[1] else found[0][0]  # a doubled brace stands for one

        own = [Message(self.node.task, self.sender)] if self.node.task else []
        if self.node.template is not None:
            return [*own, Message(_PLACEHOLDER.sub(filled, self.node.template))]
        if self._select:
            return [*own, Message({key: value(reference) for key, reference in self._select.items()})]
        with_task = not self.needs or (show_task and self.member.kind != "function")
        return [*(task if with_task else ()), *own, *labelled([*inputs.values()])]

    async def work(self, ctx: Context) -> Sequence[Message]:
        for attempt in range(self.node.retries + 1):
            is_last_try = attempt == self.node.retries and not self.fallback
            try:
                return self.signed(await self.member.run(ctx.task, budget=self.limit, final=is_last_try))
            except MootError as error:
                cause, last = error.cause, attempt == self.node.retries or isinstance(error, InputError)
                if last and not self.fallback:
                    raise
            if last:
                break
            pause = min(self.node.backoff * 2 ** min(attempt, 16), LONGEST_PAUSE) * random.uniform(0.75, 1.25)
            ctx.emit("retry", cause, attempt=attempt + 1, delay=round(pause, 3))
            await ctx.sleep(pause)
        assert self.fallback
        ctx.reason = f"fell back to {self.fallback.name}: {cause}"
        ctx.emit("fallback", cause, to=self.fallback.name)
        return self.signed(await self.fallback.run(ctx.task, budget=self.limit, final=True))


def _listed(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _source(reference: str, names: Collection[str]) -> tuple[str, str]:
    """Split a reference into a node's name and a path of fields. The node's name may itself contain dots."""
    parts = reference.strip().split(".")
    for cut in range(len(parts), 0, -1):
        if (name := ".".join(parts[:cut])) in names or name == TASK:
            return name, ".".join(parts[cut:])
    raise InputError(unknown("node", parts[0], [*names, TASK]))
