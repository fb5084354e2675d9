import csv
import random
import re
from contextlib import suppress
from pathlib import Path

import pytest
from openpyxl import Workbook
from tiny_model import TINY

from moot import Budget, InputError, Model, ModelError, load_team
from moot.testing import MockService, ScriptedModel

FOLDER = Path(__file__).parents[2] / "examples" / "weekly_report"
SAMPLE = (FOLDER / "projects.csv").read_text(encoding="utf-8")
CHINESE = (FOLDER / "projects_zh.csv").read_text(encoding="utf-8")
HEADER = "Project,Completion,Change on last year,Risks\n"
NOTES = [
    "Average completion: 64.4%",
    HIGHEST := "Highest completion: 93% (Customer portal)",
    "Lowest completion: 38% (Security audit)",
    "Largest rise on last year: 21% (Customer portal)",
    "Largest fall on last year: 6.5% (Data warehouse)",
]
BUDGET = "The penetration test has no approved budget"


@pytest.fixture(scope="module")
def weekly_report():
    return load_team(FOLDER / "team.yaml").member


def script(sentences=None, revisions=None, rejected=(), names=()):
    """The writer gives `sentences` by task, then `revisions`, and otherwise nonsense."""

    def reply(request):
        instructions, turns = request.setup.instructions, [turn.text for turn in request.last.chain()]
        if re.search("(Your name is|你是) writer", instructions):
            answers = revisions if "Think again." in "".join(turns) else sentences
            return {"value": (answers or {}).get(turns[0], "Sales doubled.")}
        if re.search("(Your name is|你是) reviewer", instructions):
            return {"approved": not any(each in turns[-1] for each in rejected), "notes": "Think again."}
        if re.search("List the names|名称", instructions):
            return {"value": list(names)}
        return {"value": "medium" if "medium" in instructions else "中"}

    return reply


@pytest.fixture
def report(weekly_report):
    async def report(task=SAMPLE, **options):
        return (await weekly_report.run(task, model=ScriptedModel(script(**options)), journal=False)).text

    return report


def conclusions(text):
    return re.findall(r"^- (.*)", text, re.M)


def table(text):
    """The rows of figures, then those of risks, without their headers or the models' columns."""
    rows = [line[2:-2].split(" | ") for line in text.splitlines() if re.match(r"\| (?!---|Project \||项目 )", line)]
    return [tuple(row[:2] if len(row) == 4 else row) for row in rows]


def saved(text, name="mine.csv"):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return Path(name)


@pytest.mark.slow
async def test_the_smallest_real_model_gives_a_correct_report(weekly_report):
    model = Model(f"local:{TINY.name}", params={"temperature": 0})  # by chance, it may write no sentence that passes
    text = (await weekly_report.run(FOLDER / "projects.csv", model=model)).text
    assert "| Data warehouse | 45% | -6.5% |" in text
    for sentence, note in zip(conclusions(text), NOTES, strict=True):
        assert re.findall(r"\d[\d.]*%?", sentence) == re.findall(r"\d[\d.]*%?", note)
        assert all(name.lower() in sentence.lower() for name in re.findall(r"\((.*)\)", note))
    assert not all(sentence.endswith("†") for sentence in conclusions(text))
    assert re.search(r"\| (high|medium|low) \| \w", text), "no next step passed"


async def test_a_sentence_that_passes_is_used_and_the_rest_are_marked_as_written_by_code(report):
    text = await report(sentences={HIGHEST: "Customer portal leads at 93%."})
    assert conclusions(text) == ["Customer portal leads at 93%." if x == HIGHEST else f"{x} †" for x in NOTES]
    assert "Sales" not in text


@pytest.mark.parametrize(
    "sentence",
    [
        "Customer portal leads at 82%.",
        "Mobile app leads at 93%.",
        "Customer portal trails at 93%.",
        "Customer portal 93% 最高",
    ],
)
async def test_a_wrong_figure_project_rank_or_language_never_reaches_the_report(report, sentence):
    assert conclusions(await report(sentences={HIGHEST: sentence}))[1] == f"{HIGHEST} †"


@pytest.mark.parametrize(
    ("risk", "step", "kept"),
    [
        (BUDGET, "Request a budget for the test.", True),
        ("Node.js 16 is out of support", "Upgrade from Node.js 16, e.g. in the next sprint.", True),
        ("两名工程师离职", "Hire two engineers.", True),
        (BUDGET, "Request a budget of 5000.", False),
        (BUDGET, "Escalate the budget, as the vendor is bankrupt.", False),
        (BUDGET, "The budget is approved.", False),
        (BUDGET, "Request a budget. It is refused.", False),
        (BUDGET, "Ask the supplier for parts.", False),
        (BUDGET, "Request legal approval for the contract.", False),
    ],
)
async def test_a_next_step_is_an_instruction_about_its_risk(report, risk, step, kept):
    text = await report(f"{HEADER}Audit,5%,1%,{risk}", sentences={risk: step})
    assert f"| Audit | {risk} | medium | {step if kept else '–'} |" in text


@pytest.mark.parametrize(
    ("revision", "line"),
    [
        ("Customer portal leads at 93%.", "Customer portal leads at 93%."),
        ("Customer portal leads at 99%.", f"{HIGHEST} †"),
        ("Customer portal is a miracle, best at 93%.", f"{HIGHEST} †"),
    ],
)
async def test_a_rejected_sentence_is_revised_once_and_checked_and_reviewed_again(report, revision, line):
    first = {HIGHEST: "Customer portal is a miracle at 93%."}
    assert conclusions(await report(sentences=first, revisions={HIGHEST: revision}, rejected=["miracle"]))[1] == line


async def test_a_bad_key_fails_the_run(weekly_report):
    with MockService(script(), api_key="right") as service, pytest.raises(ModelError, match="401"):
        await weekly_report.run(SAMPLE, model=service.model(api_key="wrong"))


@pytest.mark.parametrize("calls", [3, 18])
async def test_a_spent_budget_stops_the_run_and_is_not_blamed_on_the_writer(weekly_report, calls):
    result = await weekly_report.run(SAMPLE, model=ScriptedModel(script()), budget=Budget(calls=calls))
    assert result.status == "stopped"


async def test_hundreds_of_projects_take_a_few_short_calls_made_at_once(weekly_report):
    rows = "".join(f"P{number},{number % 100}%,{number - 200}%,{'Late. ' * 500}\n" for number in range(500))
    with MockService(script(), latency=0.05, window=2000) as service:
        text = (await weekly_report.run(HEADER + rows, model=service.model())).text
    assert service.calls == 25 and service.peak > 5 and not service.refused
    assert text.count("| P499 |") == 2
    assert conclusions(text)[:2] == ["Average completion: 49.5% †", "Highest completion: 99% (5 projects) †"]


async def test_a_chinese_file_gives_a_report_with_no_english(report):
    sentences = {
        "最高完成率：93%（客户门户）": "客户门户的完成率最高，为93%。",
        "平均完成率：64.4%": "平均完成率 is 64.4%。",
        "渗透测试预算尚未获批": "申请渗透测试的预算。",
        "两名数据工程师下月离职": "招聘工程师，供应商已破产。",
        "支付服务商尚未确认切换日期": "与支付服务商确认服务器的交付时间。",
    }
    text = await report(saved(CHINESE.replace("+8%", "+8个百分点")), sentences=sentences)
    assert conclusions(text)[:2] == ["平均完成率：64.4% †", "客户门户的完成率最高，为93%。"]
    assert "| 中 | 申请渗透测试的预算。 |" in text and "破产" not in text and "服务器" not in text
    assert "| 无 |" not in text and not re.search("[A-Za-z]", text)


@pytest.mark.parametrize("names", [["天枢", "北辰平台"], ["天枢"], ["完成率92%"], ["不存在的项目"]])
async def test_figures_in_sentences_are_read_whatever_names_the_analyst_gives(report, names):
    prose = "请写周报。天枢完成率92%，同比增长12%。北辰平台已完成50%，环比增长5%，同比下降3%，风险：供应商延期。"
    text = await report(prose, names=names)
    assert table(text) == [("天枢", "92%", "+12%"), ("北辰平台", "50%", "-3%"), ("北辰平台", "供应商延期")]
    assert "未采用的内容：环比增长5%。" in text and not re.search("[A-Za-z]", text)


async def test_the_analyst_finds_a_name_that_does_not_open_its_sentence(report):
    notes = saved("We have finished 60% of the mobile app, up 5% on last year, but the vendor is late.", "notes.txt")
    assert table(await report(notes, names=["mobile app"])) == [
        ("mobile app", "60%", "+5%"),
        ("mobile app", "the vendor is late"),
    ]
    with pytest.raises(InputError, match="start its sentence with a name"):
        await report(notes, names=["vendor"])


MARKDOWN = "".join(f"| {line.replace(',', ' | ')} |\n" for line in SAMPLE.replace("\n", "\n-,-,-,-\n", 1).splitlines())
FORMS = {
    "semicolons and decimal commas": SAMPLE.replace(",", ";").replace(".", ","),
    "tabs and no percent signs": SAMPLE.replace(",", "\t").replace("%", ""),
    "a title and empty rows": "\ufeffProject progress, week 12\n,,,\n" + SAMPLE.replace("\n", "\r\n,,,\r\n\r\n"),
    "other signs": SAMPLE.replace("-6.5%", "(6.50%)").replace("-2%", "−2 ％").replace("82%", "8.2E+01"),
    "other headings": SAMPLE.replace(HEADER, "PROJECT NAME, % complete ,yoy_change,Key risks\n"),
    "a total and a repeated header": SAMPLE + HEADER + "Total,322%,33%,\n",
    "a fence": f"```csv\n{SAMPLE}```",
    "columns in reverse": "\n".join(",".join(["x", *line.split(",")[::-1]]) for line in SAMPLE.splitlines()),
}


@pytest.mark.parametrize(
    "task",
    [
        *(lambda text=text: saved(text) for text in FORMS.values()),
        *(lambda text=text: f"Write the report, please:\n\n{text}" for text in (*FORMS.values(), MARKDOWN)),
    ],
    ids=[*FORMS, *(f"pasted {form}" for form in (*FORMS, "markdown"))],
)
async def test_a_table_gives_the_same_report_however_it_was_saved_or_pasted(report, task):
    text, clean = await report(task()), await report()
    assert (table(text), conclusions(text)) == (table(clean), conclusions(clean))


async def test_the_report_is_made_from_one_file(report):
    with pytest.raises(InputError, match="one file, not 2"):
        await report([saved(SAMPLE), saved(SAMPLE, "other.csv")])


async def test_the_task_chooses_among_the_sheets_of_a_workbook(report):
    book = Workbook()
    for sheet in map(book.create_sheet, ["May", "June"]):
        for row in csv.reader(SAMPLE.replace("Mobile app", sheet.title).splitlines()):
            sheet.append([float(cell[:-1]) / 100 if cell.endswith("%") else cell for cell in row])
            for cell in sheet[sheet.max_row]:
                cell.number_format = "0%"
    book.save(path := Path("projects.xlsx"))
    with pytest.raises(InputError, match=r"'May', 'June'.*sheet="):
        await report(path)
    assert table(await report(["sheet=June", path])) == table(await report(SAMPLE.replace("Mobile app", "June")))


@pytest.mark.parametrize(
    ("column", "headings"),
    [
        (0, ["Initiative", "Workstream", "任务", "項目", "project_name"]),
        (1, ["达成率", "Done %", "進度", "percentComplete"]),
        (2, ["change_pct", "Y/Y", "vs LY", "Growth rate", "Change vs 2025", "Annual change", "Last year change"]),
        (2, ["与去年相比", "同比增長", "Completion vs last year"]),
        (3, ["Issues", "風險", "Risks / blockers"]),
    ],
)
async def test_usual_headings_are_understood_and_the_report_says_which_it_read(report, column, headings):
    for heading in headings:
        header = HEADER.strip().split(",")
        header[column] = heading
        text = await report(",".join(header) + "\nA,80%,5%,Late")
        assert table(text) == [("A", "80%", "+5%"), ("A", "Late")]
        assert f"= {heading}" in text.replace("\\", "")


@pytest.mark.parametrize(
    ("words", "header", "row"),
    [
        ("", "Project,Completion,Change,Change on last year,Risks", "A,80%,1%,5%,Late"),
        ("", "Project,Completion,YoY ($),YoY,Risks", "A,80%,300,5%,Late"),
        ("", "Name,Project title,Completion,YoY,Risks", "Ann,A,80%,5%,Late"),
        ("", "Project ID,Title,Project owner,Completion,YoY,Risks", "7,A,Ann,80%,5%,Late"),
        ("", "项目编号,任务名称,计划完成率,实际完成率,同比,风险等级,问题描述", "7,A,90%,80%,5%,低,Late"),
        ("", "Project,Completion,YoY,Risk,Risk description,Risk owner", "A,80%,5%,High,Late,Ann"),
        ("", "Project,Progress,Completion %,Completion date,YoY,Risks", "A,On track,80,2026-05-01,5%,Late"),
        ("", "Project,Completion,This year,Last year,Change,Risks", 'A,80%,"$1,050","$1,000",50,Late'),
        ("", "Project,Completion,Change,Risks", "A,80%,5%,Late"),
        ("", "项目,完成率,本年金额,上年同期,风险", "A,80%,210万元,200万元,Late"),
        ("Write it. completion=Done %, risk=Notes", "Project,Done,Done %,Progress %,YoY,Notes", "A,3,80,9,5,Late"),
        ("project=Job\ncurrent=Now; previous=Then", "Job,Completion,Now,Then,YoY,Risks", "A,80%,21,20,9%,Late"),
        ("fractions=completion, change", HEADER, "A,0.8,0.05,Late"),
        ("fractions=completion", HEADER, "A,0.8,5,Late"),
    ],
)
async def test_the_right_columns_are_read_among_others(report, words, header, row):
    assert table(await report([words, saved(f"{header}\n{row}")])) == [("A", "80%", "+5%"), ("A", "Late")]


async def test_a_pasted_table_takes_settings_too_and_needs_only_two_columns(report):
    assert table(await report("fractions=none\nProject,Completion\nA,0.8")) == [("A", "0.8%", "–")]


async def test_points_are_not_ranked_with_percentages(report):
    text = await report(f"{HEADER}A,50%,5%,\nB,50%,9pp,")
    assert conclusions(text)[1:] == ["Largest rise on last year: 5% (A) †", "Largest rise on last year: 9pp (B) †"]


async def test_a_blank_completion_is_not_counted_as_zero_and_a_total_is_named(report):
    text = await report(HEADER + "A,66.666666%,1%,\nB,,2%,\nC,0%,3%,\nTotal,9%,,")
    assert table(text) == [("A", "66.67%", "+1%"), ("B", "–", "+2%"), ("C", "0%", "+3%")]
    assert conclusions(text)[0] == "Average completion: 33.3% †" and "Not used: Total." in text


async def test_a_cell_that_says_there_is_no_risk_is_no_risk(report):
    none = ["None.", "No", "None identified", "No major risks at this time", "无。", "暂无风险", "無", "N/A", "Low"]
    real = ["No budget", "None of the tests pass", "无人负责", "High"]
    text = await report(saved(HEADER + "".join(f"P{n},50%,5%,{cell}\n" for n, cell in enumerate(none + real))))
    assert [row[1] for row in table(text) if len(row) == 2] == real


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "A,5%,1%,\n\nB,soon,1%,", "row 'B', column 'Completion'.*'soon'"),
        (HEADER + "A,,1%,", "no projects with a figure under 'Completion'"),
        (HEADER + "A,0.8,5%,\nB,1.05,5%,", r"row 'A'.*0\.8% or 80%.*fractions="),
        ("Project,Progress %,Done %\nA,5,6", "'Progress %' and 'Done %' could each be the completion"),
        ("Project,Status\nA,5%", "is the completion. Name it"),
        (HEADER + "A,82,5,12,5,Late", "line 2: this row has more cells"),
        (HEADER + 'A,5%,1%,"Late\nB,6%,1%,', "line 2: not a valid table"),
        (HEADER + "A,5%,1%,\nA,6%,1%,", "row 'A,6%,1%,', column 'Project'"),
        (HEADER, "no projects"),
    ],
)
async def test_bad_data_is_refused_before_any_call(weekly_report, text, message):
    model = ScriptedModel()
    with pytest.raises(InputError, match=message):
        await weekly_report.run(saved(text), model=model)
    assert not model.requests


async def test_a_task_without_figures_is_told_what_to_give(weekly_report):
    with pytest.raises(InputError, match="--file"):
        await weekly_report.run("Write the report.", model=ScriptedModel())


async def test_a_damaged_table_gives_a_report_or_an_input_error(report):
    chance, reports = random.Random(2), []
    for _ in range(60):
        damaged = list(SAMPLE)
        for _ in range(2):
            damaged[chance.randrange(len(damaged))] = chance.choice([*'",;\n\r\0%-.(9٣²', ""])
        with suppress(InputError):
            reports.append(await report("".join(damaged)))
    assert 0 < len(reports) < 60 and all(text.startswith("# Weekly report") for text in reports)


def test_it_runs_as_its_readme_says_with_the_agents_of_its_team_file(example):
    said = {"analyst": "high", "writer": "Sales doubled."}
    team = example("weekly_report", **{agent: [{"value": value}] * 20 for agent, value in said.items()})
    team.file.write_text(team.file.read_text().replace("You write for", "You write tersely for"))
    assert "| Data warehouse | 45% | -6.5% |" in team.run().stdout
    assert "You write tersely" in str(team.service.requests)


@pytest.mark.parametrize("clause", ["同比增速放缓3个百分点", "同比降幅收窄5%", "growth slowed 3 points on last year"])
async def test_a_change_in_the_rate_of_change_is_not_the_change(report, clause):
    assert table(await report(f"Atlas 完成率92%，{clause}。", names=["Atlas"])) == [("Atlas", "92%", "–")]


async def test_risks_that_are_listed_below_the_figures_are_not_denied(report):
    text = "Atlas is 92% complete. Orion is 40% complete.\nRisks:\n- Atlas: no supplier\n- Orion: two engineers quit"
    risks = table(await report(text, names=["Atlas", "Orion"]))[2:]
    assert risks == [("Orion", "Orion: two engineers quit"), ("Atlas", "Atlas: no supplier")]
    assert "No risks were found" not in await report("Project,Completion\nAtlas,92%\n\nRisk: the supplier is late.")


@pytest.mark.parametrize("names", [[], ["项目B", "Orion"]])
@pytest.mark.parametrize(
    ("prose", "unused"),
    [
        ("项目B完成率78%，缺陷数同比增长30%", "缺陷数同比增长30%"),
        ("项目B完成率78%。项目B的缺陷数同比增长30%", "缺陷数同比增长30%"),
        ("Orion is 78% complete, churn is up 12% on last year.", "churn is up 12%"),
        ("Orion is 78% complete, with a 12% rise in churn on last year.", "rise in churn"),
        ("Orion is 78% complete. By next month, Orion is 90% complete.", "Orion is 90% complete"),
        ("By Friday, Orion is 90% complete, but Orion is now 78% complete.", "Orion is 90% complete"),
        ("项目B完成率78%。到年底，项目B完成率90%，同比增长5%。", "项目B完成率90%"),
        ("项目B完成率78%。下月目标：完成率85%，同比增长5%。", "同比增长5%"),
    ],
)
async def test_a_change_in_something_else_or_a_figure_that_lies_ahead_is_not_used(report, prose, unused, names):
    text = await report(prose, names=names)
    assert [row[1:] for row in table(text)] == [("78%", "–")]
    assert re.search(f"(Not used|未采用的内容).*{unused}", text)


@pytest.mark.parametrize(
    "prose", ["项目A完成率92%，完成率同比增长了12%", "Atlas is 92% complete, and progress is up 12% on last year."]
)
async def test_a_change_in_completion_is_the_projects(report, prose):
    assert table(await report(prose))[0][1:] == ("92%", "+12%")


@pytest.mark.parametrize(
    ("prose", "risk"),
    [
        ("项目A完成率92%。项目B完成率78%。风险：项目A供应商延期，需要协调", ("项目A", "项目A供应商延期，需要协调")),
        ("Atlas is 92% done. Orion is 78% done. Risk: Atlas has no vendor.", ("Atlas", "Atlas has no vendor")),
    ],
)
async def test_a_risk_that_names_one_project_belongs_to_it(report, prose, risk):
    assert table(await report(prose))[2:] == [risk]
