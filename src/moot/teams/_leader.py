"""The `Leader` pattern: an agent delegates to workers, and passes their results on by reference."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Unpack

from moot.ext import (
    NAMES,
    TEXT,
    Agent,
    BuiltinTool,
    Chart,
    Context,
    EndTurn,
    InputError,
    Member,
    MemberLike,
    Message,
    ModelLike,
    MootError,
    Phrase,
    Rejected,
    Result,
    Role,
    Traits,
    Wording,
    as_members,
    at_least,
    encode,
    enum_schema,
    frozen,
    head,
)
from moot.teams import _references as references
from moot.teams._echoes import without_echo
from moot.teams._narrowed import NarrowedTool
from moot.teams._references import LOOSE_REFERENCE, REFERENCE, Mangled
from moot.teams._steering import roster

#: `attach` offers result names in blocks of this size, because each change to a tool invalidates the service's prefix
#: cache.
NAMES_AT_ONCE = 6
#: An answer of at most this many characters that points to a result, but includes none, is not a real answer.
LONGEST_POINTER = 80
#: A result of this many characters is followed by a hint, because a weak model has then forgotten its instructions.
SHORTEST_HINTED = 600
#: The most delegations that the reminder lists. A longer list would fill the view that compaction has just shortened.
MOST_REMINDED = 200
MOST_OFFERED = 48
#: With the task, a worker gets the files of the earlier turns, and this many of their messages.
MOST_EARLIER = 6
#: The number of latest results from earlier turns that the lead can still refer to.
MOST_KEPT = 16
#: An answer that opens with five English words in a row.
_ENGLISH_PROSE = re.compile(r"[\s#*]*+(?:[A-Za-z']++,? ){4}[A-Za-z]")


@dataclass
class Hiring:
    """The rules under which a `Leader` may create new workers during a run.

    `most` is the largest number of workers that it may create. `tools` are the only tools that it may give them.
    `model` is their model, by default the lead agent's.
    """

    most: int
    _: KW_ONLY
    tools: Sequence[MemberLike] = ()
    model: ModelLike = None


@frozen
class Leader(Member):
    """A team in which the `lead` agent delegates tasks to `workers`, and then answers (a supervisor).

    Each delegated task starts with a fresh context. The lead passes results on by reference, so it does not have to
    write them again. If a worker fails, the lead is told, and can try another way.

    `hire` lets the lead create new workers: give the largest number, or a `Hiring`. With `consult`, each worker that is
    an agent gets the other workers as tools.
    """

    def __init__(
        self,
        lead: MemberLike,
        workers: Sequence[MemberLike] = (),
        *,
        hire: int | Hiring | None = None,
        consult: bool = False,
        **traits: Unpack[Traits],
    ) -> None:
        if not isinstance(lead, Agent):
            raise InputError(f"a leader must be an Agent, not {lead!r}")
        traits.setdefault("name", lead.name)
        traits.setdefault("description", lead.description)
        super().__init__(**traits)
        self.hiring = hire if isinstance(hire, Hiring) else Hiring(hire or 0)
        at_least(0, hire=self.hiring.most)
        tools = as_members(self.hiring.tools, self.name, distinct=True) if self.hiring.tools else []
        self.hireable = {tool.name: tool for tool in tools}
        given = as_members(workers, self.name, distinct=True) if workers or not self.hiring.most else []
        self.workers = [_consulting(each, given) if consult and isinstance(each, Agent) else each for each in given]
        #: Whether the lead answers by calling `answer_with`. A weak model can call a tool but not write a reference.
        self.answers_by_call = not lead.answers.schema and all(each.name != "answer_with" for each in lead.members)
        self.brief = Phrase("leader.brief", ending=Phrase(f"leader.{'' if self.answers_by_call else 'written_'}ending"))
        # The workers run inside the lead's turn, so the team's "turn" gate goes on the lead.
        self.lead = lead.briefed(self.brief, gate="turn" if self.gate == "turn" else lead.gate)
        self.members = [self.lead, *self.workers]
        if lead.language:  # only the lead reads this team's prompts, so the workers' languages do not count
            vars(self)["language"] = lead.language

    def models(self) -> Iterator[Any]:
        """Yield the models that the team needs, including the model of any workers that it may create."""
        yield from super().models()
        if self.hiring.most:
            yield self.hiring.model or self.lead.model

    async def work(self, ctx: Context) -> Result:
        """Run the lead agent with the tools for delegating, and return its answer."""
        desk = _Desk(self, [*(ctx.past.recent(MOST_EARLIER) if ctx.past else ()), *ctx.task], ctx.kept, ctx.wording)
        ctx.details["tasks"] = desk.ledger
        try:
            return await self.lead.playing(desk).run(ctx.task, final=True)
        finally:
            ctx.kept = desk.for_next_turn()

    def draw(self, chart: Chart) -> None:
        """Draw the lead agent, with an arrow to each worker."""
        lead = chart.member(self.lead)
        for worker in self.workers:
            chart.link(lead, chart.member(worker), "delegates")
        if self.hiring.most:
            chart.link(
                lead, chart.box("agent", f"up to {self.hiring.most} hired", *self.hireable), "hires", dotted=True
            )
        chart.end(lead, "answers")


def _consulting(agent: Agent, workers: Sequence[Member]) -> Agent:
    others = [other for other in workers if other is not agent and other not in agent.tools]
    return agent.replace(tools=[*agent.tools, *others])


def _some_of(names: Sequence[str]) -> dict[str, Any]:
    """The JSON Schema of a list of these names. Without a length, a weak model may never end the list."""
    return NAMES | {"items": enum_schema(names), "maxItems": len(names)}


class _Desk(Role):
    """The leader's tools, and its record of what it has delegated."""

    rewrites_answers = True
    asked_for_chinese = False

    def __init__(self, team: Leader, task: Sequence[Message], kept: dict[str, Any], wording: Wording) -> None:
        """`kept` is the data from the conversation's last turn.

        The lead still sees that turn's names for results and hired workers, so those names must keep their meaning.
        """
        self.team, self.task, self.wording = team, task, wording
        #: True while the other tool calls of a reply that has just hired a worker are starting.
        self.is_hiring = False
        self.workers = {worker.name: worker for worker in team.workers}
        self.results: dict[str, asyncio.Future[Message | None]] = {}
        self.ledger: list[dict[str, str]] = []
        self.count: int = kept.get("count", 0)
        self.hired: dict[str, list[Any]] = {}
        for name, (instructions, tools) in kept.get("hired", {}).items():
            self._add_worker(name, instructions, [each for each in tools if each in team.hireable])
        for label, text in kept.get("stored", {}).items():
            result = self.results[label.partition(" ")[0]] = asyncio.get_running_loop().create_future()
            result.set_result(Message(text, label, "assistant"))
        #: How many results there were when a call of this turn was refused.
        self.refused: int | None = None
        #: The lead has named a result that did not exist.
        self.has_misnamed = False
        #: Doubtful references that were sent back. If the lead writes the same one again, it counts as plain text.
        self.queried: set[tuple[str, str]] = set()

    def for_next_turn(self) -> dict[str, Any]:
        finished = [*filter(None, map(self._finished, self.results))][-MOST_KEPT:]
        return {"count": self.count, "hired": self.hired, "stored": {each.sender: each.text for each in finished}}

    def on_refusal(self) -> None:
        self.refused = len(self.results) if self.refused is None else self.refused
        asyncio.get_running_loop().call_soon(setattr, self, "refused", None)  # a turn's calls all begin together

    def tools(self) -> Sequence[BuiltinTool]:
        tools, team = list[BuiltinTool](), self.team
        if self.workers:
            names = self._nameable()
            about = self.wording("leader.delegate", workers=roster(self.workers.values()))
            tool = BuiltinTool(
                self.delegate, about, ["attach"], to=enum_schema([*self.workers]), task=TEXT, attach=NAMES
            )
            tools.append(NarrowedTool(tool, attach=_some_of(["task", *names])))
            if team.answers_by_call:
                tool = BuiltinTool(self.answer_with, self.wording("leader.answer_with"), results=NAMES)
                ending = NarrowedTool(tool, results=_some_of(names))
                ending.offered, ending.goes_alone = bool(names), True
                tools.append(ending)
        if len(self.hired) < team.hiring.most or self.is_hiring:
            about = self.wording("leader.hire", most=team.hiring.most)
            given = {"tools": NAMES | {"items": enum_schema([*team.hireable])}} if team.hireable else {}
            tools.append(BuiltinTool(self.hire, about, ["tools"], name=TEXT, instructions=TEXT, **given))
        return tools

    def _nameable(self) -> list[str]:
        """Return the result names to offer: the latest ones and the next few, so that the tools rarely change.

        A lead that has not delegated yet, or has ever named a result too early, is offered only finished results.
        """
        if self.has_misnamed or not self.results:
            return [*filter(self._finished, self.results)][-MOST_OFFERED:]
        last = (self.count // NAMES_AT_ONCE + 1) * NAMES_AT_ONCE
        names = {number: f"r{number}" for number in range(max(last - MOST_OFFERED, 0) + 1, last + 1)}
        return [name for number, name in names.items() if number > self.count or name in self.results]

    async def delegate(self, ctx: Context, to: str, task: str, attach: Sequence[str] = ()) -> str:
        mentioned = [name for found in LOOSE_REFERENCE.finditer(task) if (name := found[1].lower()) in self.results]
        attach = [*dict.fromkeys([*(each.strip("{} ").lower() for each in attach), *mentioned])]
        self._check_unmoved(attach)
        earlier = ["task", *self.results]
        self.count += 1
        name = f"r{self.count}"
        result = self.results[name] = asyncio.get_running_loop().create_future()
        entry = {"id": name, "to": to, "task": task, "status": "unfinished"}
        self.ledger.append(entry)
        message = None
        try:
            given = [Message(task)]
            for each in attach:
                if each == name:  # a model may think that `attach` is where it names the new result
                    self.has_misnamed = True
                    continue
                if each not in earlier:
                    self.has_misnamed = True
                    raise MootError(
                        self.wording("leader.cannot_attach", name=each, names=", ".join(earlier[-MOST_OFFERED:]))
                    )
                given += self.task if each == "task" else [await self._attached(each)]
            message = (await self.workers[to].run(given, delegation=name)).message.signed(f"{name} ({to})")
        except InputError:
            raise
        except MootError as error:
            entry["status"] = "failed"
            return self.wording("leader.failed", name=name, worker=to, cause=error.cause)
        finally:
            result.set_result(message)
        entry["status"] = "done"
        shown = f"{message.sender}:\n{message.text}"
        if len(message.text) >= SHORTEST_HINTED and self.team.answers_by_call:
            return f"{shown}\n\n{self.wording('leader.hint')}"
        return shown

    async def answer_with(self, ctx: Context, results: Sequence[str]) -> EndTurn:
        names = [*dict.fromkeys(each.strip("{} ").lower() for each in results)]
        if not names or not {*names} <= self.results.keys():
            self.has_misnamed = True
            raise MootError(self.wording("leader.name_results", delegated=self.reminder()))
        await self._texts_of(names)
        return EndTurn("\n\n".join(map(references.written, names)), checked=True)

    async def _texts_of(self, names: Sequence[str]) -> dict[str, str]:
        """Return the texts of these results by name. Wait for any that were delegated earlier in the same turn."""
        self._check_unmoved(names)
        if missing := [name for name in names if name not in self.results]:
            raise MootError(self.wording("leader.no_result", name=missing[0], delegated=self.reminder()))
        return {name: (await self._attached(name)).text for name in names}

    def _check_unmoved(self, names: Sequence[str]) -> None:
        if self.refused is not None and not {*names}.isdisjoint([*self.results][self.refused :]):
            raise MootError(self.wording("leader.moved"))

    async def _attached(self, name: str) -> Message:
        if (message := await asyncio.shield(self.results[name])) is None:
            raise MootError(self.wording("leader.needs_failed", name=name))
        return message

    async def hire(self, ctx: Context, name: str, instructions: str, tools: Sequence[str] = ()) -> str:
        team = self.team
        if len(self.workers) - len(team.workers) >= team.hiring.most:
            raise MootError(self.wording("leader.hired_enough", most=team.hiring.most))
        if not name.strip() or name in (*self.workers, team.lead.name):
            raise MootError(self.wording("leader.name_taken", name=name))
        self._add_worker(name, instructions, tools)
        ctx.emit("hired", instructions, name=name, tools=tools)
        self.is_hiring = True
        # Keep `hire` available while the reply's other calls start, so that an extra hire is told the limit.
        await asyncio.sleep(0)
        self.is_hiring = False
        return self.wording("leader.hired", name=name)

    def _add_worker(self, name: str, instructions: str, tools: Sequence[str]) -> None:
        team, self.hired[name] = self.team, [instructions, [*tools]]
        allowed = [team.hireable[each] for each in dict.fromkeys(tools)]
        model = team.hiring.model or team.lead.model
        self.workers[name] = Agent(name, instructions, description=head(instructions, 40), tools=allowed, model=model)

    def expand(self, text: str, in_json: bool) -> str:
        def expanded(found: re.Match[str]) -> str:
            if found[1].lower() not in self.results and not found[0].startswith("{{"):
                return found[0]
            if (message := self._finished(found[1].lower())) is None:
                raise Rejected(self.wording("leader.unfinished", reference=found[0], delegated=self.reminder()))
            return encode(message.text)[1:-1].decode() if in_json else message.text

        told = [self.wording.text(self.team.brief), self.wording("leader.delegate", workers="")]
        told.append(self.wording("agent.name", name=self.team.lead.name))
        text = text.replace(f"\n\n{self.wording('leader.hint')}", "")  # the lead may copy the hint with a result
        text = without_echo(text, told, self.wording, in_json=in_json, roster=roster(self.workers.values()))
        if not LOOSE_REFERENCE.sub("", text).strip():  # nothing but references, so single braces are not code
            return LOOSE_REFERENCE.sub(expanded, text)
        answer = REFERENCE.sub(expanded, text)
        texts = [*references.string_literals(text)] if in_json else [text]
        short = len(text.strip()) <= LONGEST_POINTER and not REFERENCE.search(text)
        doubts = [
            each
            for each in self._mangled(texts)
            if each.kind == "broken"
            or (short and (each.kind == "pointer" or each.text == text.strip(" .。\n")))
            or (each.text, "") not in self.queried
        ]
        if doubts:
            raise Rejected(self._query(doubts, ""))
        if not in_json:
            self._check_whole(answer)
            self._check_language(REFERENCE.sub("", text))
        return answer

    def _check_whole(self, answer: str) -> None:
        """Send back an answer that only announces the results."""
        done = [references.written(each["id"]) for each in self.ledger if each["status"] == "done"]
        is_opening = len(answer) <= LONGEST_POINTER and answer.rstrip().endswith((":", "："))
        if done and is_opening:
            raise Rejected(self.wording("leader.only_an_opening", references=" ".join(done[-MOST_OFFERED:])))

    def _check_language(self, words: str) -> None:
        """Send back an English answer from a Chinese lead, which may have followed its workers' language.

        This happens only once, because the task may ask for English.
        """
        if self.wording.language == "zh" and self.ledger and not self.asked_for_chinese and _ENGLISH_PROSE.match(words):
            self.asked_for_chinese = True
            raise Rejected(self.wording("leader.other_language"))

    async def expand_arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        texts = [*references.strings_in(arguments)]
        whole = "\n".join(texts)
        # Paths, queries and code are full of short names, so a bare "r1" is doubtful only if it is a whole argument.
        doubts = [
            each
            for each in self._mangled(texts)
            if each.kind == "broken"
            or ((each.kind == "pointer" or each.text in texts) and (each.text, whole) not in self.queried)
        ]
        if doubts:
            raise MootError(self._query(doubts, whole))
        names = [name.lower() for text in texts for name in REFERENCE.findall(text)]
        if not names:
            return arguments
        given = await self._texts_of(names)
        expand = partial(REFERENCE.sub, lambda found: given[found[1].lower()])
        return {name: references.map_strings(value, expand) for name, value in arguments.items()}

    def _finished(self, name: str) -> Message | None:
        result = self.results.get(name)
        return result.result() if result and result.done() else None

    def _mangled(self, texts: Sequence[str]) -> list[Mangled]:
        workers = {each["id"]: each["to"] for each in self.ledger if each["status"] != "failed"}
        referred = {name.lower() for text in texts for name in REFERENCE.findall(text)}
        found = [each for text in texts for each in references.find_mangled(text, workers, referred)]
        whole = "\n".join(texts)
        messages = {name: self._finished(name) for name in {each.result for each in found}}
        retyped = {name for name, message in messages.items() if message and message.text.strip() in whole}
        return [each for each in found if each.kind == "broken" or each.result not in retyped]

    def _query(self, doubts: Sequence[Mangled], context: str) -> str:
        self.queried.update((each.text, context) for each in doubts)
        text, name, kind = doubts[0]
        advice = self.wording("leader.mangled", text=text, name=name, reference=references.written(name))
        return advice if kind == "broken" else self.wording("leader.doubtful", advice=advice)

    def reminder(self) -> str:
        if not self.ledger:
            return self.wording("leader.nothing_delegated")
        latest = self.ledger[-MOST_REMINDED:]
        earlier = len(self.ledger) - len(latest)
        lines = [self.wording("leader.delegated_after" if earlier else "leader.delegated", count=earlier)]
        for each in latest:
            status = self.wording(f"leader.status_{each['status']}")
            lines.append(f"{each['id']} ({each['to']}, {status}): {head(each['task'], 30)}")
        return "\n".join(lines)
