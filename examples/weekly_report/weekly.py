"""A weekly report from project figures. Code reads the data and does the arithmetic, and agents find the words."""

import asyncio
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Annotated, Any, Literal, Unpack

from pydantic import BaseModel, Field

from moot import Agent, Context, InputError, Member, Review, ext
from moot.ext import Figure, Table

WORDING = tomllib.loads(Path(__file__).with_name("wording.toml").read_text("utf-8"))
COLUMNS, PATTERNS = WORDING["columns"], WORDING["patterns"]
KEYS = "|".join([*COLUMNS, "sheet", "fractions"])
#: `completion=Done %` in the task. A value runs to the next setting or to the end of its line.
SETTING = re.compile(rf"({KEYS}) ?= ?(.*?)[ ,;.。，]*(?=(?:{KEYS}) ?=|$)", re.MULTILINE)
#: With this cap, a thousand projects take no more calls than five.
RISKS_ASSESSED = 5
Words = dict[str, Any]


@dataclass
class Projects:
    """Each column by project. A project with no value in a column is missing from it."""

    names: list[str]
    completion: dict[str, Figure]
    change: dict[str, Figure]
    risk: dict[str, str]  # the least complete project first
    columns: dict[str, str]
    left_out: list[str]


class Verdict(BaseModel):
    approved: bool
    notes: str = Field("", max_length=100)


class WeeklyReport(Member):
    def __init__(self, analyst: Member, writer: Member, reviewer: Member, **traits: Unpack[ext.Traits]) -> None:
        super().__init__(**traits)
        if not all(isinstance(each, Agent) for each in (analyst, writer, reviewer)):
            raise InputError("the analyst, the writer and the reviewer must be agents")
        self.analyst, self.writer, self.reviewer = self.members = [analyst, writer, reviewer]

    async def work(self, ctx: Context) -> str:
        files = [message for message in ctx.task if message.file]
        if len(files) > 1:
            raise InputError(f"the report is made from one file, not {len(files)}")
        words = "\n\n".join(message.text for message in ctx.task if not message.file)
        settings, text = dict(SETTING.findall(words)), files[0].text if files else SETTING.sub("", words)

        # 1. Read the data: a table file, a table that was pasted into a text, or else sentences.
        table = ext.table_in(files[0], sheet=settings.get("sheet")) if files else None
        table = ext.table_in_text(text) if table is None else table
        say = WORDING["zh" if table and re.search("[一-鿿]", "".join(table.columns)) else ctx.wording.language]
        projects = read_projects(await self.read_prose(text, say) if table is None else table, settings)

        # 2. Code works out what stands out. The agents then do all their short jobs at once.
        notes, risks = findings(projects, say), [*projects.risk.items()][:RISKS_ASSESSED]
        rater = self.analyst.briefed(say["rate"], output=Literal[*say["severities"]])
        conclusions, severities, steps = await asyncio.gather(
            asyncio.gather(*(self.write("conclusion", x, ext.restates(x, projects.names), say) for x in notes)),
            asyncio.gather(*(ask(rater, f"{name}: {risk}") for name, risk in risks)),
            asyncio.gather(*(self.write("step", risk, ext.adds_no_figures(risk), say) for _, risk in risks)),
        )

        # 3. Code lays the report out. Where no sentence passed, the note itself stands in.
        lines = [sentence or f"{note} †" for note, sentence in zip(notes, conclusions, strict=True)]
        opinions = {name: (severity, step) for (name, _), severity, step in zip(risks, severities, steps, strict=True)}
        return lay_out(projects, lines, opinions, say, is_from_table=table is not None)

    async def read_prose(self, text: str, say: Words) -> Table:
        """The analyst only says what the projects are called. Code copies their figures from the text."""

        def read(names: list[str] | None) -> Table | None:
            return ext.table_in_prose(text, names=names, **WORDING["prose"])

        def fit_the_text(names: list[str]) -> str | None:
            try:
                return None if read(names) else say["name again"]
            except InputError:
                return say["name again"]

        finder = self.analyst.briefed(
            say["name"], output=Annotated[list[str], Field(max_length=50)], examples=say["names"], checks=[fit_the_text]
        )
        # Without the analyst's answer, a name is the words that open a sentence.
        if not re.search(r"\d ?(%|％|per ?cent)", text) or not (table := read(await ask(finder, text, most=4000))):
            raise InputError("found no figures. Give a table (--file), or sentences such as 'Atlas is 92% complete'")
        return table

    async def write(self, job: str, data: str, check: Any, say: Words) -> str | None:
        """One sentence that passed the checks and then the reviewer, who can send it back once."""
        author = self.writer.briefed(
            say[job],
            output=Annotated[str, Field(max_length=say["longest sentence"])],
            examples=say[f"{job}s"],
            checks=[check, lambda sentence: objection(sentence, job, data, say)],
        )
        return await ask(Review(author, self.reviewer.replace(output=Verdict), max_rounds=2), data)


async def ask(member: Member, task: str, most: int = 500) -> Any:
    """The answer, or None if none passed. A failure of the model service still raises."""
    result = await member.run(task[:most])  # a cell can hold an essay
    return result.output if result.status == "done" else None


def objection(sentence: str, job: str, data: str, say: Words) -> str | None:
    """A check of our own: what is wrong with a sentence, which goes back to the writer, or None."""
    sentence, data = sentence.lower().strip(), data.lower()

    def adds(pattern: str) -> bool:
        return not set(re.findall(pattern, sentence)) <= set(re.findall(pattern, data))

    if adds(say["foreign word"]):
        return say["wrong language"]
    if job != "step":
        return None
    if not re.match(PATTERNS["instruction"], sentence) or adds(PATTERNS["statement"]):
        return say["not an instruction"]
    ours, theirs = (set(re.findall(say["topic"], text)) for text in (sentence, data))
    # A small model borrows from its examples.
    borrowed = max(len(ours & set(re.findall(say["topic"], risk.lower())) - theirs) for risk, _ in say["steps"])
    return say["off topic"] if borrowed > 1 or (theirs and not ours & theirs) else None


def read_projects(table: Table, settings: dict[str, str]) -> Projects:
    columns = ext.find_columns(table, COLUMNS, settings)
    if missing := [key for key in ("project", "completion") if key not in columns]:
        raise InputError(f"none of {table.columns} is the {missing[0]}. Name it in the task: '{missing[0]}=HEADING'")
    rows, totals = ext.rows_by_name(table, columns["project"])

    def percentages(key: str) -> dict[str, Figure]:
        fractions = key in settings["fractions"] if "fractions" in settings else None
        found = ext.read_percentages(rows, columns[key], fractions=fractions, changes=key == "change")
        return {name: figure.rounded(2) for name, figure in found.items()}

    if not (completion := percentages("completion")):
        raise InputError(f"there are no projects with a figure under {columns['completion']!r}")
    # Beside two amounts, a plain "Change" may be their difference, so it is safer to work the percentage out.
    is_stated = "change" in settings or not re.fullmatch(PATTERNS["plain change"], columns.get("change", "").lower())
    if {"current", "previous"} <= columns.keys() and ("current" in settings or not is_stated):
        now, before = (ext.read_figures(rows, columns[key]) for key in ("current", "previous"))
        ratios = {name: now[name].value / old.value for name, old in before.items() if name in now and old.value > 0}
        change, unused = {name: Figure(ratio * 100 - 100).rounded(1) for name, ratio in ratios.items()}, ["change"]
    else:
        change, unused = percentages("change") if "change" in columns else {}, ["current", "previous"]
    risk = {}
    for name in sorted(rows, key=lambda name: completion[name].value if name in completion else 0):
        cells = [rows[name][columns[key]] for key in ("risk", "issue") if key in columns]
        if said := [cell for cell in cells if not re.fullmatch(PATTERNS["no risk"], cell.lower().strip(".。"))]:
            risk[name] = "; ".join(said)
    left_out = [line for line in [*table.left_out, *totals] if not re.fullmatch(PATTERNS["request"], line.lower())]
    return Projects([*rows], completion, change, risk, {k: v for k, v in columns.items() if k not in unused}, left_out)


def findings(projects: Projects, say: Words) -> list[str]:
    """Notes such as `highest completion: 93% (Atlas)`. Each has one figure, so none can go to the wrong project."""

    def note(kind: str, figure: Figure, column: dict[str, Figure]) -> str:
        names = [name for name in column if column[name] == figure]
        who = say["many"].format(len(names)) if len(names) > 3 else say["comma"].join(names)
        return say[kind].format(figure=shown(figure, say).lstrip("-"), who=who)

    done = projects.completion.values()
    notes = [note("average", Figure(mean(figure.value for figure in done)).rounded(1), {})]
    if max(done) > min(done):
        notes += [note("highest", max(done), projects.completion), note("lowest", min(done), projects.completion)]
    for unit in ("%", "pp"):  # the two cannot be ranked together
        changes = [figure for figure in projects.change.values() if figure.unit == unit]
        if rises := [figure for figure in changes if figure.value > 0]:
            notes.append(note("rise", max(rises), projects.change))
        if falls := [figure for figure in changes if figure.value < 0]:
            notes.append(note("fall", min(falls), projects.change))
    return notes


def lay_out(projects: Projects, lines: list[str], opinions: dict[str, Any], say: Words, *, is_from_table: bool) -> str:
    figures = [(x, projects.completion.get(x), shown(projects.change.get(x), say, "+")) for x in projects.names]
    risks = [(name, risk, *opinions.get(name, (None, None))) for name, risk in projects.risk.items()]
    columns = projects.columns if is_from_table else {}
    read = [f"{label} = {columns[key]}" for key, label in say["keys"].items() if key in columns]
    left_out = [line[:80] for line in projects.left_out[:20]] + ["…"] * (len(projects.left_out) > 20)
    sources = [say[key].format(say["and"].join(each)) for key, each in (("read", read), ("left out", left_out)) if each]
    is_unread = any(re.search(WORDING["prose"]["remarks"]["risk"], line.lower()) for line in projects.left_out)
    return say["report"].format(
        figures=ext.markdown_table(say["figure headings"], figures),
        sources="".join(f"\n\n{ext.escape_markdown(line)}" for line in sources),
        conclusions="\n".join(f"- {ext.escape_markdown(line)}" for line in lines),
        risks=ext.markdown_table(say["risk headings"], risks) if risks else say["unread" if is_unread else "no risks"],
        most=RISKS_ASSESSED,
    )


def shown(figure: Figure | None, say: Words, sign: str = "") -> str:
    return format(figure, sign).replace("pp", say["points"]) if figure else "–"
