import re
import runpy
from pathlib import Path

import pytest

from moot import InputError
from moot.testing import ScriptedModel, call

FOLDER = Path(__file__).parents[2] / "examples" / "research_report"


@pytest.fixture
def research_report():
    return runpy.run_path(str(FOLDER / "team.py"))["research_report"]


async def test_an_invented_source_is_sent_back_and_an_invented_figure_is_marked(research_report):
    answer = "1. 62% would pay [survey.md].\n2. The North has 12,400 parcels [costs.csv]. A shift costs $11 million."
    model = ScriptedModel("Yes [memo.pdf].", call("search_documents", query="parcels by region"), answer)
    result = await research_report.run("Same-day delivery?", model=model)
    assert "[survey.md]\n# Customer survey" in model.requests[0].last.text
    assert result.text.startswith(
        f"{answer}\n\n| Figure | Found in |\n|---|---|\n| 62% | [survey.md] |\n| 12400 | [costs.csv] |\n"
        "| 11 million | **none of the documents** |\n\nPassages for the question: "
    )


async def test_a_chinese_question_gets_a_chinese_report(research_report):
    model = ScriptedModel("A night shift is dear.", "2026年估计，夜班每月需要8万元[访谈.txt]。")
    result = await research_report.run("我们应该在北区提供当日达配送吗？", model=model)
    assert "|---|---|\n| 8万 | [访谈.txt] |\n\n" in result.text
    assert {*re.findall("[A-Za-z]+", result.text)} == {"txt", "md", "csv"}


async def test_it_stops_when_no_document_matches(research_report):
    result = await research_report.run("Is oolong tea?", model=ScriptedModel())
    assert result.status == "stopped" and "no document" in result.reason


async def test_it_needs_a_question(research_report):
    with pytest.raises(InputError, match="question"):
        await research_report.run("", model=ScriptedModel())


@pytest.mark.slow
def test_it_runs_as_its_readme_says(example):
    team = example("research_report", researcher=["Yes, 62% would pay [survey.md]."])
    assert "| 62% | [survey.md] |" in team.run().stdout
