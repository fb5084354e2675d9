"""The helpers for programs that work with a table's figures."""

import random
import re

import pytest
from markdown_it import MarkdownIt

from moot import Agent, InputError
from moot.ext import (
    adds_no_figures,
    find_columns,
    markdown_table,
    read_figures,
    read_percentages,
    restates,
    rows_by_name,
    table_in_prose,
    table_in_text,
)
from moot.testing import ScriptedModel


def column(*cells, heading="x"):
    return {f"P{number}": {heading: cell} for number, cell in enumerate(cells)}


def shown(figures):
    return [format(figure, "+") for figure in figures.values()]


def test_changes_are_read_as_people_write_them():
    cells = {"持平": "0%", "下降5%": "-5%", "↑5%": "+5%", "▼ 3%": "-3%", "2% decrease": "-2%", "+9pp": "+9pp"}
    cells |= {"下降2个百分点": "-2pp", "(6,50%)": "-6.5%", "−２ ％": "-2%", "8.2E+01": "+82%", "同比增長4%": "+4%"}
    assert shown(read_percentages(column(*cells, "New", "n/a", ""), "x", changes=True)) == [*cells.values()]


def test_amounts_keep_their_scale():
    figures = read_figures(column("$1,050", "120万元", "1.2亿", "-€5", "3k"), "x")
    assert [figure.value for figure in figures.values()] == [1050, 1_200_000, 120_000_000, -5, 3000]


def test_the_caller_says_whether_small_figures_are_fractions():
    assert shown(read_percentages(column("0.8", "5%"), "x", fractions=True)) == ["+80%", "+5%"]
    assert shown(read_percentages(column("0.8"), "x", fractions=False)) == ["+0.8%"]


@pytest.mark.parametrize(
    ("cells", "changes", "message"),
    [
        (["5%", "soon"], False, "row 'P1', column 'x': expected a figure, not 'soon'"),
        (["Infinity"], True, "expected a figure"),
        (["1.2.3"], True, "expected a figure"),
        (["↑-5%"], True, "both up and down"),
        (["up 5%"], False, "a percentage of 0% or more"),
        (["-5%"], False, "a percentage of 0% or more"),
        (["$50"], True, "expected a change"),
        (["Done"], True, "expected a change"),
        (["0.8", "1.05"], False, r"0\.8% or 80%.*fractions="),
        (["80%", "0.45"], False, r"0\.45% or 45%"),
        (["0.12", "3.5"], True, r"0\.12% or 12%"),
        (["1,250%"], True, "thousands or decimals"),
        (["1,250"], True, "thousands or decimals"),
    ],
)
def test_a_percentage_that_is_not_certain_is_refused(cells, changes, message):
    with pytest.raises(InputError, match=message):
        read_percentages(column(*cells), "x", changes=changes)


def test_the_best_heading_wins_unless_the_user_names_another():
    table = table_in_text("Name,Done,donePct,Planned done %\nA,3,80,90")
    wanted = {"done": ["!planned", ".*done pct", "done"], "risk": ["risks?"]}
    assert find_columns(table, wanted) == {"done": "donePct"}
    assert find_columns(table, wanted, {"done": "DONE", "risk": "name"}) == {"done": "Done", "risk": "Name"}
    assert find_columns(table, wanted, {"done": "none"}) == {}
    with pytest.raises(InputError, match="found no column for done=Finished"):
        find_columns(table, wanted, {"done": "Finished"})
    with pytest.raises(InputError, match="'donePct' and 'Planned done %' could each be the done column"):
        find_columns(table, {"done": [".*pct"]})


@pytest.mark.parametrize("row", ["Overall,64%", "總計,64%", "Team total (5),64%", "Part two,", "Note: draft, May"])
def test_totals_and_notes_are_left_out_and_named(row):
    rows, left_out = rows_by_name(table_in_text(f"Name,Done\nTotal rewards,80%\n{row}\nNotes app,60%"), "Name")
    assert ([*rows], left_out) == (["Total rewards", "Notes app"], [row.split(",")[0]])


CUES = {
    "levels": {"done": r"complet(?:e|ion)|done|finished|完成率?|进展"},
    "changes": {"change": r"yoy|(?:on|from|than) last year|同比|较去年同期"},
    "remarks": {"risk": r"\b(?:risks?|but)\b|风险|^但"},
    "ignore": "成本",
}
PROSE = {
    "项目A完成率92%，同比增长12%": "项目A|92%|+12%|",
    "请据以下写：项目A完成率92%同比持平；雷达完成率5%，较去年同期下降2个百分点": "项目A|92%|0%|\n雷达|5%|-2pp|",
    "项目A完成率92%，项目B完成率80%（同比-3%），但人手不足，需要招聘": "项目A|92%||\n项目B|80%|-3%|人手不足，需要招聘",
    "项目A\n完成率：92%\n风险：收入同比下降20%\n\n项目B\n- 同比负增长3%\n- 完成率：５０％": (
        "项目A|92%||收入同比下降20%\n项目B|50%|-3%|"
    ),
    "1. 项目A：完成率92%\n2. 项目B：完成率80%\n\n风险：项目A人手不足": "项目A|92%||项目A人手不足\n项目B|80%||",
    "用户增长平台完成率从60%提升到70%。风险管理系统：完成率5%": "用户增长平台|70%||\n风险管理系统|5%||",
    "The launch is 82% complete and up 12.5% on last year, but Ann is ill.": "launch|82%|+12.5%|Ann is ill",
    "A is 64% done (+8% YoY). IT is at 45% completion. It is 6% lower than last year.": "A|64%|+8%|\nIT|45%|-6%|",
}


def read(text, names=None):
    table = table_in_prose(text, names=names, **CUES)
    return "\n".join("|".join(row.values()) for row in table), table.left_out


@pytest.mark.parametrize("text", PROSE)
def test_figures_are_copied_from_sentences_with_or_without_the_names(text):
    names = [row.split("|")[0] for row in PROSE[text].splitlines()]
    assert read(text)[0] == read(text, [*names, "an invented name"])[0] == PROSE[text]


def test_a_name_can_stand_anywhere_once_it_is_known():
    assert read("We have finished 60% of the mobile app.", ["mobile app"])[0] == "mobile app|60%||"


@pytest.mark.parametrize(
    "clause",
    [
        *["目标完成率95%", "上周完成率80%", "环比增长5%", "完成率提高5%", "剩余8%未完成", "前端完成率95%以上"],
        *["成本同比下降3%", "总体完成率76%"],
    ],
)
def test_a_plan_another_period_or_a_total_is_left_out_and_named(clause):
    assert read(f"项目A完成率92%，{clause}") == ("项目A|92%||", [clause])


@pytest.mark.parametrize(
    ("text", "names", "message"),
    [
        ("A is 92% done. B is up 12% on last year.", ["A"], "what 'B is up 12% on last year' is about"),
        ("A is 92% done. Sales are up 12% on last year.", None, "whether 'Sales' is a name"),
        ("A is 92% done and slumped 12% on last year.", ["A"], "up or down"),
        ("项目A完成率92%，同比下降-3%", None, "up or down"),
        ("A and B are both 92% done.", ["A", "B"], "which name"),
        ("项目A前端完成90%后端完成70%", None, "which figure is which"),
        ("项目A完成率92%，完成率80%", None, "a second figure"),
        ("项目A完成率92%", ["项目"], "is about"),
        ("项目A完成率92%", ["项目A完成率"], "is not a name"),
    ],
)
def test_a_sentence_that_could_be_read_in_two_ways_is_refused(text, names, message):
    with pytest.raises(InputError, match=message):
        read(text, names)


def test_no_figure_comes_out_of_prose_that_is_not_in_it():
    chance, pieces, tables = (
        random.Random(1),
        [*"，。\n：（", "甲", "乙", "完成率", "同比", "增长", "风险", "7%", "31%"],
        0,
    )
    for _ in range(1000):
        text = "甲完成率" + "".join(chance.choices(pieces, k=8))
        try:
            table = table_in_prose(text, names=chance.choice([None, ["甲", "乙"]]), **CUES)
        except InputError:
            continue
        tables += table is not None
        assert all(row[key].lstrip("+") in text for row in table or () for key in ("name", "done", "change"))
    assert tables > 100


NAMES = ["Portal", "App", "App 2", "A", "门户"]
AVERAGE, HIGHEST = "Average completion: 64.4%", "Highest completion: 93% (Portal)"
RISE, FALL = "Largest rise on last year: 21% (Portal)", "Largest fall on last year: 6.5% (App)"


async def passes(check, sentence):
    agent = Agent("writer", checks=[check], max_attempts=1)
    return (await agent.run("Write.", model=ScriptedModel(sentence), journal=False)).status == "done"


@pytest.mark.parametrize(
    ("source", "sentence"),
    [
        (AVERAGE, "The five projects are, on average, 64.4 percent complete."),
        (HIGHEST, "Portal leads with 93% completion."),
        (HIGHEST, "At 93.0%, the portal is the one closest to a finish line."),
        (RISE, "Portal posted the strongest growth, up 21% year on year."),
        (RISE, "Portal stands out at +21% on last year."),
        (FALL, "App is down 6.5% on last year, the steepest decline."),
        (FALL, "App had the weakest year, at -6.5%."),
        ("Costs will rise by 1,200", "Costs will be 1200 higher."),
        ("平均完成率：64.4%", "本周五个项目整体推进，平均完成率达到64.4%。"),
        ("最高完成率：93%（门户）", "门户以93%的完成率位居第一，表现十分突出。"),
        ("最大同比降幅：6.5%（门户）", "门户较去年下滑6.5%，值得进一步关注。"),
    ],
)
async def test_a_true_restatement_may_be_worded_freely(source, sentence):
    assert await passes(restates(source, NAMES), sentence)


@pytest.mark.parametrize(
    ("source", "sentence"),
    [
        (HIGHEST, "Portal has the highest completion, at 39%."),
        (HIGHEST, "Portal has the highest completion, at -93%."),
        (HIGHEST, "Portal has the highest completion, at 93% in 2024."),
        (HIGHEST, "Portal has the highest completion, at ninety percent."),
        (HIGHEST, "Portal leads at 93%, twice the rest."),
        (HIGHEST, "Portal leads six projects at 93%."),
        (HIGHEST, "App has the highest completion, at 93%."),
        (HIGHEST, "Portal and A have the highest completion, at 93%."),
        (HIGHEST, "Portal has the lowest completion, at 93%."),
        (HIGHEST, "Portal does not have the highest completion, at 93%."),
        (HIGHEST, "Portal has the highest completion, at 93%, and is ahead of schedule."),
        (HIGHEST, "Portal leads at 93% thanks to new hires."),
        (HIGHEST, "Portal grew 93%."),
        ("Lowest completion: 38% (App)", "App has the greatest completion, at 38%."),
        (AVERAGE, "Each project is 64.4% complete."),
        (AVERAGE, "Average completion is above 64.4%."),
        (AVERAGE, "App averages 64.4%."),
        (RISE, "Portal rose to 21%."),
        (RISE, "Portal is up 21 points."),
        (RISE, "Portal is up 21% on last week."),
        (FALL, "App 2 is down 6.5% on last year."),
        (FALL, "App is up 6.5% on last year."),
        (FALL, "App changed by 6.5%."),
        (FALL, "App fell, at +6.5%."),
        ("平均完成率：64.4%", "平均完成率未达到64.4%。"),
        ("最高完成率：93%（门户）", "门户完成93%，领先其他项目三成。"),
        ("最大同比降幅：6.5%（门户）", "门户同比增长6.5%。"),
    ],
)
async def test_a_wrong_figure_direction_name_or_claim_is_sent_back(source, sentence):
    assert not await passes(restates(source, NAMES), sentence)


async def test_the_reason_is_in_the_language_of_the_task():
    note, model = "最高完成率：93%（门户）", ScriptedModel("门户最高，为39%。", "门户最高，为93%。")
    await Agent("撰稿人", checks=[restates(note, NAMES)]).run(note, model=model, journal=False)
    assert "93%" in model.requests[1].last.text and not re.search("[a-z]", model.requests[1].last.text)


@pytest.mark.parametrize(
    ("answer", "kept"),
    [("Hire 2 engineers.", True), ("Ask a third party.", True), ("Hire three.", False), ("申请五百万预算。", False)],
)
async def test_a_new_figure_is_found_in_digits_or_in_words(answer, kept):
    assert await passes(adds_no_figures("两名工程师离职"), answer) == kept


def test_any_cell_of_a_markdown_table_stays_text():
    pieces = [*"|\\`*_[]()<>#-+!~\"',;\n ", "1. ", "&amp;", "<b>", "[a](b)", "**", "x", "数", "👩\u200d🎨"]
    parser, chance = MarkdownIt("commonmark").enable(["table", "strikethrough"]), random.Random(1)
    cells = ["".join(chance.choices(pieces, k=6)) + "z" for _ in range(200)]
    tokens = parser.parse(markdown_table(["x"], [[f"{cell}\x1b[0m\x07"] for cell in cells]))
    inline = [token.children for token in tokens if token.type == "inline"][1:]
    assert {part.type for parts in inline for part in parts} == {"text"}
    assert ["".join(part.content for part in parts) for parts in inline] == [" ".join(cell.split()) for cell in cells]
