import re

import pytest

SURVEY, HEARSAY = "Sales were $4.2 billion", "The market is $6.8 billion"
CLAIMS = [{"member": "analyst", "quote": SURVEY, "source": "survey.txt"}, {"member": "forecaster", "quote": HEARSAY}]
CHECKS = [
    {"statement": "Sales were $4.2 billion.", "source": "a survey", "verdict": "verified"},
    {"statement": "Voltara has half.", "source": "[filings.txt]", "verdict": "contradicted"},
    {"statement": "The subsidy ends in 2027.", "source": "ministry.txt", "verdict": "verified"},
]


@pytest.fixture
def team(example):
    return lambda ruling: example(
        "industry_report",
        librarian=[{"value": ["kilowatt"]}],
        assessor=[{"missing": "The prices.", "enough": False}, {"missing": "", "enough": True}],
        analyst=[f"{SURVEY} [survey.txt]."],
        forecaster=[f"{HEARSAY}, and grows 18% a year."],
        arbiter=[{"value": [{"topic": "Market size", "claims": CLAIMS}]}, ruling],
        writer=["# Home batteries"],
        checker=[{"value": CHECKS}],
    )


def test_it_searches_again_settles_the_size_and_checks_the_facts(team):
    team = team({"reason": "It has a method.", "action": "keep", "keep": 1})
    report = team.run().stdout
    assert "The prices." in team.heard["librarian"][0]
    assert ["[prices.txt]" in each for each in team.heard["assessor"]] == [False, True]
    assert all(team.heard["analyst"][0].count(each) == 1 for each in ("[survey.txt]", "[blog.txt]", "[prices.txt]"))
    assert "6.8" not in team.heard["writer"][0].partition("findings:")[2]
    assert report.startswith("# Home batteries") and "Open points" not in report
    assert "**verified** Sales were $4.2 billion. [survey.txt]" in report
    assert "**contradicted** Voltara has half. [filings.txt]" in report
    assert "**unverified** The subsidy ends in 2027.\n" in report


@pytest.mark.slow
def test_an_open_point_reaches_the_reader_though_the_writer_drops_it(team):
    report = team({"reason": "Ask the surveyor.", "action": "open"}).run("Home battery market").stdout
    notes = report.partition("## Open points for a person")[2]
    assert all(text in notes for text in (SURVEY, HEARSAY, "Ask the surveyor."))


@pytest.mark.slow
def test_a_chinese_task_gets_a_chinese_report_once_searching_finds_nothing_new(example):
    claims = [{"member": "analyst", "quote": "销售额为42亿美元"}, {"member": "forecaster", "quote": "规模为68亿美元"}]
    team = example(
        "industry_report",
        librarian=[{"value": ["市场规模"]}],
        assessor=[{"missing": "都不够。", "enough": False}],
        analyst=["销售额为42亿美元。"],
        forecaster=["规模为68亿美元。"],
        arbiter=[{"value": [{"topic": "规模", "claims": claims}]}, {"reason": "口径不明。", "action": "open"}],
        writer=["# 家用储能电池"],
        checker=[{"value": [{"statement": "销售额为42亿美元。", "source": "厂商调查.txt", "verdict": "verified"}]}],
    )
    report = team.run("写一份家用储能电池市场的报告").stdout
    assert "**已核实** 销售额为42亿美元。 [厂商调查.txt]" in report and "## 待人工确认" in report
    assert {*re.findall("[A-Za-z]+", report)} == {"txt"}


@pytest.mark.slow
def test_it_stops_when_there_is_no_material(example):
    done = example("industry_report", librarian=[{"value": ["oolong"]}]).run("Tea", status=3)
    assert done.stdout == "" and "no source has any word" in done.stderr
