"""The two steps that need no model: searching the sources, and publishing the report."""

import re
from pathlib import Path

from moot import Context, Knowledge, Message, Stopped, team, tool

sources = Knowledge(Path(__file__).with_name("sources"))
#: It ends the material for a Chinese task. A small model would otherwise answer in the language of its instructions.
IN_CHINESE = "\n\n请只用中文写。"
CHINESE = {
    "Fact check": "事实核查",
    "Sources": "资料来源",
    "No statement was checked.": "没有核查任何陈述。",
    "analyst": "分析员",
    "forecaster": "预测员",
    "verified": "已核实",
    "unverified": "未核实",
    "contradicted": "与资料矛盾",
}


@team
async def search(task: list[Message], ctx: Context) -> Message:
    """Add what the task and the librarian's words find to the material."""
    material = "".join(message.text for message in task if message.sender == "material").removesuffix(IN_CHINESE)
    found = await sources.search(" ".join(message.text for message in task if message.sender != "material"))
    passages = [f"{each.citation(ctx.wording.language)}\n{each.text}" for each in found]
    if not (passages or material):
        if any(message.sender == "librarian" for message in task):
            raise Stopped("no source has any word of the task, or of the librarian's")
        return Message("", metadata={"found": "nothing"})
    new = [each for each in passages if each not in material]
    ending = IN_CHINESE if ctx.wording.language == "zh" else ""
    return Message("\n\n".join([material, *new]).strip() + ending, metadata={"found": "more" if new else "same"})


@tool(idempotent=True)
def publish(task: str, findings: str, writer: str, checker: list[dict], ctx: Context) -> str:
    """Put the fact check, the open points and the sources under the draft."""

    def say(words: str) -> str:
        return CHINESE[words] if ctx.wording.language == "zh" else words

    _, *parts = re.split(r"^(\[.+\.\w.*\])$", task, flags=re.MULTILINE)
    passages = [*zip(parts[::2], parts[1::2], strict=True)]
    checks = []
    for row in checker:
        cited = supporting(row, passages)
        verdict = say(row["verdict"] if cited else "unverified")
        checks.append(" ".join([f"- **{verdict}**", *row["statement"].split(), *cited]))
    sections = {say("Fact check"): "\n".join(dict.fromkeys(checks)) or say("No statement was checked.")}
    # Copied by code, so that the writer cannot drop them.
    if notes := re.search(r"^(Open points for a person|待人工确认)[:：]\n(.*)", findings, re.MULTILINE | re.DOTALL):
        sections[notes[1]] = notes[2]
    sections[say("Sources")] = "\n".join(dict.fromkeys(f"- {citation}" for citation, _ in passages))
    report = "\n\n".join([writer, *(f"## {heading}\n\n{text}" for heading, text in sections.items())])
    return re.sub(r"\b(analyst|forecaster)\b", lambda name: say(name[0]), report, flags=re.ASCII)


def supporting(row: dict, passages: list[tuple[str, str]]) -> list[str]:
    """A verdict stands only on a retrieved passage: one that the checker names, or one that has all the figures."""
    named = [citation for citation, _ in passages if re.split("[,，]", citation.strip("[]"))[0] in row["source"]]
    stated = figures(row["statement"]) if row["verdict"] == "verified" else set()
    return [*dict.fromkeys(named or [citation for citation, text in passages if stated and stated <= figures(text)])]


def figures(text: str) -> set[str]:
    return {*re.findall(r"\d+(?:\.\d+)?", text)}
