import pytest

RISKS = [{"value": ["Data loss", "Downtime"]}]
OBJECTION = {"notes": "Downtime has no owner.", "approved": False}


@pytest.mark.slow
def test_it_is_revised_until_the_risks_are_covered(example):
    team = example("proposal", risks=RISKS, author=["First.", "Second."], reviewer=[OBJECTION, {"approved": True}])
    assert team.run().stdout == "Second.\n"
    assert "Downtime has no owner." in team.heard["author"][1]
    assert all(text in team.heard["reviewer"][1] for text in ("Move our billing", "Data loss", "Second."))


@pytest.mark.slow
def test_a_proposal_that_is_never_approved_is_no_answer(example):
    team = example("proposal", risks=RISKS, author=[f"Draft {n}." for n in range(4)], reviewer=[OBJECTION] * 4)
    done = team.run("Move billing", status=3)
    assert done.stdout == "" and "Draft 3." in done.stderr and "Downtime has no owner." in done.stderr
