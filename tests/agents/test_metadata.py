"""An agent passes the metadata of its task on to its answer."""

from pydantic import BaseModel

from moot import Agent, GroupChat, Message, Pipeline, Router, flagged, tool
from moot.testing import ScriptedModel


def gold(text: str):
    return "gold desk"


def plain(text: str):
    return "plain desk"


def tag(text: str):
    return Message(text, metadata={"tier": "gold"})


DESK = Router({"gold": gold, "plain": plain}, by="tier")


async def test_a_router_finds_what_was_set_before_two_agents_also_on_a_resume():
    model = ScriptedModel(lambda request: "noted")
    team = Pipeline([tag, Agent("a", model=model), Agent("b", model=model), tool(tag, approval=True), DESK])
    waiting = await team.run("x")
    assert waiting.steps["b"].message.metadata == {"tier": "gold"}
    await team.resume(waiting.run_id, answers={waiting.questions[0].id: True})
    assert (await Pipeline([tag, Agent("a", model=model), DESK]).run("x")).text == "gold desk"
    assert (len(model.requests), "gold" in str([each.messages for each in model.requests])) == (3, False)


async def test_a_field_of_a_typed_answer_wins_over_the_tasks_metadata():
    class Tier(BaseModel):
        tier: str

    agent = Agent("a", output=Tier, think_first=False, model=ScriptedModel('{"tier": "plain"}'))
    assert (await Pipeline([tag, agent, DESK]).run("x")).text == "plain desk"


async def test_a_later_message_wins_and_a_files_metadata_stays_behind():
    task = [
        Message("a", metadata={"one": 1, "two": 1}),
        Message("b", metadata={"two": 2}),
        Message("c", metadata={"file": "c.txt"}, file="c.txt"),
    ]
    result = await Agent("a", model=ScriptedModel("ok")).run(task)
    assert result.message.metadata == {"one": 1, "two": 2}


async def test_in_a_chat_one_members_flag_is_not_taken_for_the_next_speakers():
    def check(text: str):
        return Message("looks fine", metadata={"approved": True})

    judge = Agent("judge", model=ScriptedModel("no"))
    result = await GroupChat([check, judge], until=flagged("approved", by=judge), result=judge, max_turns=2).run("x")
    assert result.status == "stopped"
