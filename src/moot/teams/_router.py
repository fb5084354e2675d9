"""The `Router` pattern: choose one member for each task."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

from moot.ext import (
    Chart,
    Context,
    InputError,
    Member,
    MemberLike,
    ModelLike,
    Phrase,
    Result,
    Traits,
    as_member,
    as_members,
    frozen,
    unknown,
)
from moot.teams._steering import Switch, label_of


@frozen
class Router(Member):
    """A team that sends its task to one of several members.

    `routes` is a list of members, or a dictionary of members by label.

    `by` chooses the route without a model call: it is a key of the task's metadata, a field of the task's value, or a
    function that returns the label. Without `by`, the `model` chooses from the members' descriptions. The model reasons
    in words before it chooses, unless `think_first` is false.

    `default` is a label or a member, and gets the tasks that match no route.
    """

    def __init__(
        self,
        routes: Mapping[str, MemberLike] | Sequence[MemberLike],
        *,
        by: str | Callable[..., Any] | None = None,
        default: MemberLike | str | None = None,
        model: ModelLike = None,
        think_first: bool = True,
        **traits: Unpack[Traits],
    ) -> None:
        super().__init__(**traits)
        if not isinstance(routes, Mapping):
            routes = {each.name: each for each in as_members(routes, self.name, distinct=True)}
        members = as_members([*routes.values()], self.name)
        self.routes = dict(zip(map(label_of, routes), members, strict=True))
        if callable(default) or isinstance(default, Member):
            spare = as_member(default)
            members.append(spare)
            default = next((label for label, each in self.routes.items() if each.name == spare.name), spare.name)
            self.routes.setdefault(default, spare)
        default = None if default is None else label_of(default)
        if default is not None and default not in self.routes:
            raise InputError(unknown("route", default, self.routes))
        described = {label: member.description for label, member in self.routes.items()}
        self.switch = Switch(described, by, default, Phrase("router.brief"), model, think_first=think_first)
        self.members = [*members, *self.switch.members]

    async def work(self, ctx: Context) -> Result:
        """Choose a route, and return the result of its member."""
        ctx.details["route"] = label = await self.switch.pick(ctx, ctx.task)
        return await self.routes[label].run(ctx.task, final=True)

    def draw(self, chart: Chart) -> None:
        """Draw the choice, with an arrow for each route."""
        choice = chart.box("choice", str(self.switch))
        for label, member in self.routes.items():
            chart.link(choice, chart.member(member), f"{label}, or else" if label == self.switch.default else label)
