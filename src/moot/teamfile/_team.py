"""A team file: its sections, and the members and conditions in them."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

from moot.agents._agent import Agent
from moot.agents._human import Human
from moot.agents._memory import Memory
from moot.core._errors import InputError, unknown
from moot.core._frozen import copy_with
from moot.core._usage import Budget
from moot.members._member import Member
from moot.runtime._middleware import Middleware, check_middleware
from moot.teamfile import _modules as modules
from moot.teamfile._kinds import ROWS, kinds, tool
from moot.teamfile._models import MODEL_OPTION, Models, UnconfiguredModel
from moot.teamfile._outputs import output_type
from moot.teamfile._values import (
    BOOLEANS,
    Allowed,
    Maker,
    ValueBuilder,
    choices,
    is_reference,
    parameters,
    record_for,
    reference,
)
from moot.teamfile._yaml import YamlNode, parse
from moot.teams._conditions import Condition
from moot.teams._leader import Leader
from moot.tools import _langchain as langchain
from moot.tools._functions import MemberLike, as_member

#: The sections that define members, each with the class of its entries. In `teams`, each entry names its own kind.
MEMBERS: dict[str, Maker | None] = {"agents": Agent, "people": Human, "teams": None}
SECTIONS = ("models", *MEMBERS, "team", "budget", "middleware")
#: Among the options of a team or a node, any of these keys can give its member.
POINTERS = ("member", "agent", "person", "human", "team")
#: Limits on the whole team. A named team is counted in full at every place where it is used.
MAX_MEMBERS, MAX_DEPTH = 100_000, 50
_TOO_DEEP = f"teams are nested past the limit of {MAX_DEPTH} levels"


class TeamFile(ValueBuilder):
    def __init__(self, path: Path) -> None:
        self._root = root = parse(path)
        self._sections = root.entries("a team file")
        for name, key in root.keys.items():
            if name not in SECTIONS and not name.startswith("x-"):
                raise key.unknown("section", SECTIONS)
        self._declared: dict[str, tuple[Maker | None, YamlNode, YamlNode]] = {}
        for section, maker in MEMBERS.items():
            for name, node in self._section(section).items():
                key = self._sections[section].keys[name]
                if name in self._declared:
                    raise key.error(f"the name {name!r} is also given on line {self._declared[name][1].line}")
                self._declared[name] = maker, key, node
        self._models = Models(self._section("models"))
        self._kinds = {base: kinds(base) for base in ROWS}
        self._built: dict[str, Any] = {}
        self._open: list[str] = []
        self._sizes: dict[int, tuple[int, int, Member]] = {}

    def _section(self, name: str) -> dict[str, YamlNode]:
        return self._sections[name].entries(name) if name in self._sections else {}

    def read(self, offline: bool) -> tuple[Member, dict[str, Any], Budget | None]:
        """Return the team, the named models and the budget. Members that the team does not use are checked too."""
        for _, key, _ in self._declared.values():
            try:
                self._named(key)
            except RecursionError:
                raise key.error(_TOO_DEEP) from None
        if (team := self._sections.get("team")) is None or team.empty:
            raise (team or self._root).error("say what to run with `team:`, as in `team: {pipeline: [first, second]}`")
        member = as_member(self.value(team, MemberLike, "team"))
        if (node := self._sections.get("middleware")) and not node.empty:
            outer = self.value(node, Sequence[Middleware], "middleware")
            member = copy_with(member, middleware=(*check_middleware(outer), *member.middleware))
        for model in () if offline else member.models():
            if isinstance(model, UnconfiguredModel):
                model.check()
        budget = self._sections.get("budget")
        return member, self._models.named, self.value(budget, Budget, "budget") if budget and not budget.null else None

    def value(self, node: YamlNode, hint: Any, what: str) -> Any:
        allowed = choices(hint)
        if MODEL_OPTION.fullmatch(what):
            return None if node.null else self._models.model(node)
        if (what == "output" and Any in allowed) or type in allowed:
            return output_type(node)
        if Memory in allowed and node.text.lower() in BOOLEANS and node.plain:
            raise node.error("memory takes a name, as in `memory: notes`; leave it out for none")
        if Memory in allowed and is_reference(node):
            return super().value(node, Memory, what)
        named = node.text in self._declared and node.text not in allowed.get(Literal, ())
        if named and Member in allowed:
            return self._named(node)
        if named and Callable in allowed and str not in allowed:
            if not callable(found := self._named(node)):
                raise node.error(f"{what} must be a function, given as module.py:name; {node.text} is not one")
            return found
        if Member in allowed and is_reference(node):
            if not modules.runnable(found := reference(node)):
                raise node.error(f"{node.text} is not an agent, a team or a function")
            return langchain.as_function(found) if Callable in allowed else as_member(found)
        if Middleware in allowed and is_reference(node) and (own := self._own_pattern(node)):
            return self.build(own, node.text, node, {})
        if self._kind(node, makers := self._makers(allowed)):
            return self._inline(node, makers)
        return super().value(node, hint, what)

    def entry(self, key: YamlNode, node: YamlNode, hint: Any, what: str) -> Any:
        """Build a node, a state or a route. If the entry names no member, its key is taken as the member's name."""
        allowed = choices(hint)
        record = record_for(node, allowed)
        if Member in allowed and node.null:
            return super().entry(key, key, hint, what)
        first, *rest = parameters(record) if record else [""]
        if not record or node.text or Member not in choices(parameters(record)[first].hint):
            return super().entry(key, node, hint, what)
        label = f"{record.__name__.lower()} {key.shown!r}"
        listed = rest and isinstance(node.value, list)
        given = {first: key} | ({rest[0]: node} if listed else self.arguments(record, label, node))
        if len(given) == 1 and Member in allowed:
            return super().entry(key, given[first], hint, what)
        return self.build(record, label, key, given)

    def type_error(self, node: YamlNode, allowed: Allowed, what: str) -> InputError:
        if node.keys and (makers := self._makers(allowed)):
            near = [key for key in node.keys.values() if get_close_matches(key.shown, makers, cutoff=0.75)]
            what_kind = "team" if Member in allowed else "middleware" if Middleware in allowed else "condition"
            return [*near, *node.keys.values()][0].unknown(what_kind, makers)
        if Member in allowed and node.text:
            if file := modules.defining(node.source.path.parent, node.text):
                return node.error(f"unknown member {node.shown!r}; for the one in Python, write {file}:{node.shown}")
            cause = unknown("member", node.shown, [*self._declared, *map(str, allowed.get(Literal, ()))])
            return node.error(
                f"{cause}\nA function is written with its file: tools.py:name" if "tools" in what else cause
            )
        if Member in allowed:
            return node.error(f"{what} must be one member: a name, or a team such as `pipeline: [first, second]`")
        if Middleware in allowed:
            return node.error(f"{what} must be one middleware, such as `redact: PATTERN` or `tools.py:Audit`")
        if Condition in allowed:
            return node.error(f"{what} must be one condition, such as `{{said: DONE, by: NAME}}` or `any: [...]`")
        return super().type_error(node, allowed, what)

    def keyed(self, maker: Maker, what: str, node: YamlNode, first: str) -> dict[str, YamlNode]:
        """Split a mapping into arguments. The first argument may be written among the options.

        If that argument is an inner team, it gets the options that it accepts, and `maker` gets the rest.
        """
        wanted = parameters(maker)
        makers = {} if first in node.keys else self._makers(choices(wanted[first].hint))
        kind = self._kind(node, makers)
        for name in (*POINTERS, *["leader"] * (maker is Leader)) if "agent" in makers else ():
            if name in node.keys and name not in wanted and (name not in makers or self._exists(node.value[name])):
                return {first: node.value[name], **self.options(maker, what, node.without([name]))}
        if not kind:
            return super().keyed(maker, what, node, first)
        inner = parameters(makers.get(kind) or self._own_pattern(node.keys[kind]) or tool)
        for name, key in node.keys.items():
            if name not in (kind, *inner, *wanted):
                raise key.unknown(f"option of {kind} or {what}", inner | wanted)
        outer = {name: each for name, each in node.value.items() if name != kind and name not in inner}
        return {first: node.without(outer), **outer}

    def _exists(self, node: YamlNode) -> bool:
        return node.text in self._declared or is_reference(node)

    def _makers(self, allowed: Allowed) -> dict[str, Maker]:
        return {name: maker for base in allowed.keys() & self._kinds for name, maker in self._kinds[base].items()}

    def _kind(self, node: YamlNode, makers: dict[str, Maker]) -> str:
        """Return the key that names a mapping's kind, if any. Prefer a kind that takes other such keys as options."""
        found = [name for name, key in node.keys.items() if name in makers or (makers and is_reference(key))]
        owning = [name for name in found if name in makers and {*found} <= {name, *parameters(makers[name])}]
        return next(iter(owning + found), "")

    def _named(self, node: YamlNode) -> Any:
        name = node.text
        if name in self._open:
            circle = " → ".join([*self._open[self._open.index(name) :], name])
            raise node.error(f"members contain each other in a cycle: {circle}")
        if name not in self._built:
            maker, key, body = self._declared[name]
            self._open.append(name)
            if maker and not (is_reference(body) and " " not in body.text):
                what = f"{maker.__name__.lower()} {name!r}"
                self._built[name] = self.build(maker, what, key, self.arguments(maker, what, body, skip=1), name=name)
            elif self._kind(body, self._kinds[Member]):
                self._built[name] = self._inline(body, self._kinds[Member], name=name)
            else:
                self._built[name] = self.value(body, MemberLike, f"team {name!r}")
            self._open.pop()
        return self._built[name]

    def _inline(self, node: YamlNode, makers: dict[str, Maker], **known: Any) -> Any:
        """Build an object written as `kind: arguments`, in short or long form, with any more options beside `kind`."""
        kind = self._kind(node, makers)
        key, body = node.keys[kind], node.value[kind]
        # This refers to a member. Otherwise a misspelt name would make a new agent with no instructions.
        if kind in POINTERS and body.text and len(node.keys) == 1:
            return self.value(body, MemberLike, kind)
        if kind in POINTERS and self._exists(body):
            raise key.error(f"{body.shown} is defined elsewhere; give its options there, or use another name here")
        maker = makers.get(kind) or self._own_pattern(key)
        given = self.arguments(maker, kind, body) if maker else {"function": key, **self.options(tool, kind, body)}
        for name, each in self.options(maker or tool, kind, node.without([kind])).items():
            if given.setdefault(name, each) is not each:
                raise node.keys[name].error(f"{name!r} is given twice; it is also on line {given[name].line}")
        known = {name: each for name, each in known.items() if name in parameters(maker or tool)}
        return self.build(maker or tool, kind, key, given, **known)

    def _own_pattern(self, key: YamlNode) -> Maker | None:
        found = reference(key)
        if not (isinstance(found, type) and ROWS.keys() & found.__mro__):
            return None
        try:
            parameters(found)
        except NameError as error:
            raise key.error(f"cannot read the annotations of {key.text}: {error}") from None
        return found

    def build(self, maker: Maker, what: str, at: YamlNode, given: dict[str, YamlNode], **known: Any) -> Any:
        built = super().build(maker, what, at, given, **known)
        # A few lines can describe a team with billions of members, and every run would have to visit them all.
        if isinstance(built, Member):
            size, depth, _ = self._measure(built)
            if size > MAX_MEMBERS or depth > MAX_DEPTH:
                raise at.error(
                    _TOO_DEEP if depth > MAX_DEPTH else f"the team has more than the limit of {MAX_MEMBERS:,} members"
                )
        return built

    def _measure(self, member: Member) -> tuple[int, int, Member]:
        if id(member) not in self._sizes:
            below = [self._measure(each) for each in member.members]
            size, depth = sum(each[0] for each in below), max((each[1] for each in below), default=0)
            self._sizes[id(member)] = size + 1, depth + 1, member
        return self._sizes[id(member)]
