import json

import pytest

from moot.testing import call


def propose(text):
    return {"action": "propose", "text": text}


def endorse(about):
    return {"action": "endorse", "about": about}


def delegating(*workers):
    answer = " ".join(f"{{{{r{n}}}}}" for n in range(1, len(workers) + 1))
    return [[call("delegate", to=worker, task="Your part.", attach=["task"]) for worker in workers], answer]


@pytest.mark.slow
def test_the_course_is_written_once_and_moves_by_reference(example):
    steps = [("教学设计师", ["task"]), ("数据科学家", ["r1"]), ("撰稿人", ["r1", "r2"])]
    lead = [*(call("delegate", to=to, task="请完成。", attach=attach) for to, attach in steps), "{{r3}}"]
    team = example("course", 课程负责人=lead, 教学设计师=["五课大纲"], 数据科学家=["df.head()"], 撰稿人=["# 第一课"])
    assert team.run().stdout == "# 第一课\n"
    assert "五课大纲" in team.heard["撰稿人"][0] and "df.head()" in team.heard["撰稿人"][0]


@pytest.mark.slow
def test_the_secretary_hears_the_endorsed_course_and_the_dissent(example):
    team = example(
        "course_blackboard",
        教学设计师=[propose("先讲表格"), endorse("p2")],
        数据科学家=[propose("先读文件"), endorse("p2")],
        撰稿人=[propose("先讲故事"), {"action": "challenge", "about": "p2", "text": "术语太多"}],
        秘书=["大纲"],
    )
    assert team.run().stdout == "大纲\n"
    assert [text in team.heard["秘书"][0] for text in ("先读文件", "术语太多", "先讲表格")] == [True, True, False]


@pytest.mark.slow
def test_only_the_endorsed_idea_is_carried_out(example):
    ideas = {"visionary": "Night opening", "customer": "Comics", "sceptic": "Posters"}
    board = {name: [propose(idea), endorse("p2")] for name, idea in ideas.items()}
    manager = delegating("scheduler", "copywriter")
    team = example("brainstorm_then_execute", **board, manager=manager, scheduler=["Week 1."], copywriter=["Come!"])
    assert team.run().stdout == "Week 1. Come!\n"
    assert [text in team.heard["scheduler"][0] for text in ("more teenagers", "Comics", "Posters")] == [
        True,
        True,
        False,
    ]


def test_the_specialists_plans_rise_through_both_levels(example):
    teams = {"frontend": ["screens", "client"], "backend": ["api", "security"], "database": ["schema", "operations"]}
    scripts = {lead: delegating(*workers) for lead, workers in teams.items()}
    scripts |= {name: [name.upper()] for workers in teams.values() for name in workers}
    team = example("software_plan", architect=delegating(*teams), **scripts)
    assert team.run().stdout == "SCREENS CLIENT API SECURITY SCHEMA OPERATIONS\n"
    assert "chain of clinics" in team.heard["schema"][0]


@pytest.mark.slow
def test_the_moderator_gets_the_post_and_decides_by_the_policy(example):
    decision = {"decision": "remove", "reason": "Rule 2."}
    team = example(
        "moderation",
        screener=[call("handoff", to="moderator", text="Looks like spam.")],
        moderator=[call("ask", to="policy", text="Selling watches?"), call("finish", answer=json.dumps(decision))],
        policy=["Rule 2 applies."],
    )
    assert json.loads(team.run().stdout) == decision
    assert "Cheap watches!" in team.heard["moderator"][0] and team.heard["moderator"][1] == "Rule 2 applies."
