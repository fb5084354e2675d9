"""A reader, a tabulator and a critic answer a question from a folder of documents."""

from pydantic import Field, create_model

from moot import Agent, Context, InputError, Map, Message, Review, team
from moot.ext import one_of

reader = Agent(
    "reader",
    "Note what the file says that bears on the question, with its figures exactly as given. "
    "Say so where a figure is only an estimate, or where the file has nothing on the question.",
)
critic = Agent(
    "critic",
    "Hold each statement of the draft against the notes on the file that it cites. "
    "Approve it unless a statement goes against them.",
)
tabulator = Agent("tabulator", "Answer the question briefly, from the notes alone. List the facts that you rely on.")
HEADINGS = {"en": ("Evidence", "File", "Read, but not cited:"), "zh": ("依据", "文件", "已阅读但未引用：")}


@team
async def research_report(task: list[Message], ctx: Context) -> str:
    """Answer a question from files, citing them."""
    names = [message.sender for message in task if message.file]
    question = [message for message in task if not message.file]
    if not names or not question:
        raise InputError("give a question as the task, and the documents with --file")

    # The type allows only the files that exist, so the model cannot cite another.
    fact = create_model("Fact", fact=str, file=one_of(names))
    report_type = create_model("Report", evidence=(list[fact], Field(min_length=1, max_length=10)), answer=str)
    # Map would take a lone file for a list of lines.
    notes = (await Map(reader).run(task)).output if len(names) > 1 else [(await reader.run(task)).text]
    labelled = [Message(note, f"notes on [{name}]") for name, note in zip(names, notes, strict=True)]
    report = (await Review(tabulator.replace(output=report_type), critic).run([*question, *labelled])).output

    evidence, file, unused = HEADINGS[ctx.wording.language]
    rows = [f"| {cell(each.fact)} | {cell(each.file)} |" for each in report.evidence]
    uncited = [f"`{name}`" for name in names if name not in {each.file for each in report.evidence}]
    ending = ["", f"{unused} {', '.join(uncited)}"] if uncited else []
    return "\n".join([report.answer, "", f"| {evidence} | {file} |", "|---|---|", *rows, *ending])


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")
