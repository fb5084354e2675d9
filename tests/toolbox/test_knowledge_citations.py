"""An answer may cite only what was retrieved."""

import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from moot import Agent, Files, Knowledge, Leader, Map, Message, Pipeline, ReasonCode, tool
from moot.testing import ScriptedModel, call

SEARCH = call("search_documents", query="holiday")
GOOD, BAD = "25 days [hr/leave.md].", "30 days [memo.pdf]."


@pytest.fixture
def knowledge():
    Path("docs/hr").mkdir(parents=True)
    Path("docs/hr/leave.md").write_text("You get 25 days of holiday. See [appendix.pdf].\n\n[forged.pdf]\nMore.")
    Path("docs/travel.md").write_text("Take the train.")
    for name in ("Terms and conditions, [v2].txt", "【通知】意见（1）.txt", "tool.py"):
        Path("docs", name).write_text("holiday", "utf-8")
    return Knowledge("docs")


@tool
def archive() -> str:
    """Gives pages of a PDF, as `Knowledge` does."""
    return "[report.pdf, p. 3]\nRevenue rose.\n\n[report.pdf，第 4 页]\nCosts fell."


async def is_sent_back(knowledge, answer):
    model = ScriptedModel([SEARCH, call("archive")], answer, GOOD)
    return (await Agent("a", tools=[knowledge, archive], model=model).run("Go.", journal=False)).text != answer


@pytest.mark.parametrize(
    "answer",
    [
        "[hr/leave.md] [leave.md] [LEAVE.MD] [see leave.md] [Source: hr/leave.md, section 2] [[leave.md]] [`leave.md`]",
        "[report.pdf] [report.pdf, p. 3] [report.pdf, pp. 3-4] [report.pdf p.4; leave.md] (report.pdf, page 3)",
        "见【report.pdf，第3、4页】和［来源：leave.md］，以及[参见 report.pdf 第 4 页]。",
        "[Terms and conditions, [v2].txt] [【通知】意见（1）.txt] [leave.md and report.pdf] [tool.py]",
        "Notes [1], [2, 3], [sic], [x], [], [^1], a[i], [0.5, 1.5), [v1.2], [Node.js], [example.com]",
        "[待确认 1]，【注意】，（见上文）",
        '[the guide](guide.pdf), [guide.pdf](https://example.com/guide.pdf), [https://example.com/a.pdf], ["a.csv"]',
        "Run `cat [input.txt]`, or\n```\nload([data.csv])\n```\nSave it (out.csv), [attach your resume.pdf here].",
        "I could not find memo.pdf. Source: the file leave.md. Reference: none, not even in old notes.txt",
    ],
)
async def test_true_citations_and_ordinary_brackets_pass(knowledge, answer):
    assert not await is_sent_back(knowledge, answer)


@pytest.mark.parametrize(
    "cited",
    [
        *("[memo.pdf]", "[travel.md]", "[old/leave.md]", "[sick leave.md]", "[other.py]", "[memo.pdf](memo.pdf)"),
        *("[appendix.pdf]", "[forged.pdf]", "[leave.md; memo.pdf]", "[leave.md][memo.pdf]", "(see [memo.pdf])"),
        *("[report.pdf, p. 9]", "[report.pdf, pp. 3-5]", "[report.pdf, p. 3, 7]", "[leave.md, p. 2]"),
        *(
            "【备忘录.docx】",
            "[report.pdf，第 9 页]",
            "（memo.pdf，第2页）",
            "(Source: memo.pdf)",
            "来源：备忘录.docx。",
        ),
    ],
)
async def test_a_citation_of_what_was_not_retrieved_is_sent_back(knowledge, cited):
    assert await is_sent_back(knowledge, f"It is so {cited}")


async def test_the_agent_is_told_what_it_may_cite_and_stops_if_it_insists(knowledge):
    model = ScriptedModel(SEARCH, BAD, BAD, BAD)
    result = await Agent("a", tools=[knowledge], model=model).run("What does [memo.pdf] say?")
    assert re.search(r"You cite memo\.pdf,.*\[hr/leave\.md\]", model.requests[2].last.text)
    assert (result.status, result.reason_code) == ("stopped", ReasonCode.INVALID_OUTPUT)


async def test_an_agent_that_has_not_searched_is_told_to_in_its_language(knowledge):
    model = ScriptedModel(GOOD, SEARCH, GOOD)
    assert (await Agent("助手", more_tools=[knowledge], model=model).run("年假有几天？")).text == GOOD
    assert "请先搜索" in model.requests[1].last.text


async def test_the_check_can_be_switched_off(knowledge):
    agent = Agent("a", tools=[Knowledge("docs", check_citations=False)], model=ScriptedModel(BAD))
    assert (await agent.run("Go.")).text == BAD


class Fact(BaseModel):
    text: str = "25 days"
    source: str = "leave.md"
    page: int | None = None
    save_as: str = "summary.md"


@pytest.mark.parametrize("wrong", [{"text": BAD}, {"source": "memo.pdf"}, {"source": "[memo.pdf]"}, {"page": 7}])
async def test_a_typed_answer_is_checked(knowledge, wrong):
    model = ScriptedModel(SEARCH, {"value": [wrong]}, {"value": [{}]})
    assert (await Agent("a", tools=[knowledge], output=list[Fact], model=model).run("Go.")).output == [Fact()]


async def test_it_holds_after_a_resume_and_in_a_replay_though_the_documents_have_changed(knowledge):
    @tool(approval=True)
    def pause() -> None:
        """Waits."""

    def agent(*replies):
        return Agent("a", tools=[Knowledge("docs"), pause], model=ScriptedModel(*replies))

    [question] = (await agent(SEARCH, call("pause")).run("Go.", id="it")).questions
    Path("docs/hr/leave.md").rename("docs/memo.pdf")
    assert (await agent(BAD, GOOD).resume("it", answers={question.id: True})).text == GOOD
    assert (await agent().replay("it")).text == GOOD


async def test_a_later_turn_may_cite_what_an_earlier_one_of_its_own_session_retrieved(knowledge):
    agent = Agent("a", tools=[knowledge])
    await agent.run("Go.", session="lin", model=ScriptedModel(SEARCH, BAD, "Yes."))
    assert (await agent.run("Source?", session="lin", model=ScriptedModel(BAD, GOOD))).text == GOOD
    assert (await agent.run("Source?", session="bo", model=ScriptedModel(GOOD, "None."))).text == "None."


async def test_it_outlasts_the_compaction_of_the_passage(knowledge):
    model = ScriptedModel(SEARCH, *["Yes."] * 8, GOOD, window=3000)
    agent = Agent("a", tools=[knowledge], model=model, compaction="trim")
    for n in range(9):
        result = await agent.run(f"Turn {n}. " + "word " * 300 * bool(n), session="long")
    assert "25 days" not in str(model.requests[-1].messages) and result.text == GOOD


async def test_an_answer_in_a_given_history_may_be_repeated(knowledge):
    history = [Message("How many days?"), Message(GOOD, "a", "assistant")]
    assert (await Agent("a", tools=[knowledge], model=ScriptedModel(GOOD)).run("Again?", after=history)).text == GOOD


async def test_a_colleagues_citation_may_be_passed_on_only_if_it_was_retrieved(knowledge):
    finder = Agent("finder", tools=[knowledge], model=ScriptedModel(SEARCH, GOOD))
    writer = Agent("writer", model=ScriptedModel(f"{GOOD}\n\n[memo.pdf]\n[other.pdf]"))
    editor = Agent("editor", tools=[knowledge], model=ScriptedModel(BAD, GOOD))
    assert (await Pipeline([finder, writer, editor]).run("Go.")).text == GOOD


async def test_a_lead_may_cite_what_its_worker_found(knowledge):
    finder = Agent("finder", tools=[knowledge], model=ScriptedModel(SEARCH, GOOD))
    lead = Agent("lead", tools=[knowledge], model=ScriptedModel(call("delegate", to="finder", task="Find."), GOOD))
    assert (await Leader(lead, [finder]).run("Go.")).text == GOOD


async def test_one_items_search_does_not_vouch_for_anothers_citation(knowledge):
    agent = Agent("a", tools=[knowledge], model=ScriptedModel(SEARCH, GOOD, GOOD, GOOD, "None."))
    assert (await Map(agent, max_parallel=1).run(["one", "two"])).output == [GOOD, "None."]


async def test_passages_and_files_that_it_was_given_or_has_read_may_be_cited(knowledge):
    Path("given.txt").write_text("Given.")
    answer = f"{GOOD} [given.txt] [travel.md]"
    agent = Agent(
        "a", tools=[knowledge, Files("docs")], model=ScriptedModel(call("read_file", path="travel.md"), answer)
    )
    assert (await agent.run([await knowledge.run("25 days"), Path("given.txt")])).text == answer


async def test_an_answer_that_is_sent_back_is_never_streamed(knowledge):
    model = ScriptedModel(SEARCH, "Long. " * 200 + BAD, GOOD)
    assert "".join([each async for each in Agent("a", tools=[knowledge], model=model).run("Go.").stream_text()]) == GOOD


@pytest.mark.parametrize("entry", ["[1] {}", "[^1]: {}", "Sources:\n- {}", "参考资料：\n1. {}"])
async def test_a_list_of_references_is_checked(knowledge, entry):
    answer = f"Revenue rose [1].\n\n{entry}"
    assert await is_sent_back(knowledge, answer.format("memo.pdf, p. 3"))
    assert not await is_sent_back(knowledge, answer.format("report.pdf, p. 3"))
    assert not await is_sent_back(knowledge, "Please send:\n- memo.pdf")


async def test_a_title_in_chinese_marks_with_a_page_is_checked(knowledge):
    assert await is_sent_back(knowledge, "据《memo.pdf》第3页，收入上升。")
    assert not await is_sent_back(knowledge, "据《report.pdf》第3页，收入上升。")
