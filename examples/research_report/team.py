"""A researcher answers a question from a folder of documents, and code looks up each figure of the answer."""

import re
from pathlib import Path

from moot import Agent, Context, InputError, Knowledge, Message, Stopped, team

documents = Knowledge(Path(__file__).with_name("documents"))
# A small model tends to answer in the language of its instructions, so they follow the question's.
INSTRUCTIONS = {
    "en": "Answer the question in a few sentences, from the passages alone, with their figures exactly as given. "
    "After each fact, copy its source with the square brackets. Say so where a figure is only an estimate. "
    "If the passages lack something, search for it.",
    "zh": "只根据给出的段落，用中文写几句话回答问题，并照抄其中相关的数字。每条事实后面连同方括号写上它的来源。"
    "如果某个数字只是估计，请说明。段落里缺少的内容可以再搜索。",
}
WORDS = {
    "en": ("| Figure | Found in |", "**none of the documents**", "Passages for the question: "),
    "zh": ("| 数字 | 出处 |", "**文档中没有找到**", "与问题相关的段落："),
}
researcher = Agent("researcher", lambda ctx: INSTRUCTIONS[ctx.wording.language], tools=[documents])


@team
async def research_report(task: list[Message], ctx: Context) -> str:
    """Answer a question from the documents, citing them."""
    question, language = " ".join(message.text for message in task if not message.file), ctx.wording.language
    if not question.strip():
        raise InputError("give a question as the task")
    # Code makes the first search, so that even a model that never calls a tool has something to go on.
    if not (passages := await documents.search(question)):
        raise Stopped("no document has any word of the question")
    found = "\n\n".join(f"{each.citation(language)}\n{each.text}" for each in passages)
    result = await researcher.run([*task, Message(found)])
    if language == "zh" and len(re.findall("[A-Za-z]+", result.text)) > len(re.findall("[一-鿿]", result.text)):
        result = await researcher.run("请只用中文，用几句话重新回答。", after=result)  # it slipped into English
    answer = result.text

    heading, missing, consulted = WORDS[language]
    rows = [f"| {figure} | {source or missing} |" for figure, source in await look_up(answer, passages, language)]
    table = ["\n".join([heading, "|---|---|", *rows])] if rows else []
    sources = " ".join(dict.fromkeys(each.citation(language) for each in passages))
    return "\n\n".join([answer, *table, consulted + sources])


async def look_up(answer: str, given: list, language: str) -> list[tuple[str, str]]:
    """Each figure of the answer, with a passage that has it too: one that was given, or one for its sentence."""
    rows = []
    without_marks = re.sub(r"\[.*?\]|【.*?】|^\W*\d+[.)、](?!\d)", "", answer, flags=re.MULTILINE)
    for sentence in re.split(r"[。\n]|\. ", without_marks):
        if stated := figures(sentence):
            passages = [*given, *await documents.search(sentence)]
            for figure in stated:
                having = [each for each in passages if figure in figures(each.text, may_be_cells=True)]
                rows.append((figure, having[0].citation(language) if having else ""))
    return [*dict.fromkeys(rows)]


def figures(text: str, *, may_be_cells: bool = False) -> list[str]:
    """In a sentence 12,400 is one figure. In a table it may be two. Chinese dates are left out."""
    joined = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text)
    return re.findall(
        r"\d++(?:\.\d+)?+(?![年月日])(?:%|[万亿]| [mb]illion)?", f"{joined} {text}" if may_be_cells else joined
    )
