"""The samples were written by the release that brought in their format. Never make them anew: users have the like."""

import shutil
from pathlib import Path

import pytest

from moot import Agent, Context, GroupChat, Journal, Parallel, Pipeline, said, tool
from moot.testing import ScriptedModel


def sample_team(paid):
    async def note(text: str, ctx: Context):
        await ctx.state.set("note", {"text": text})
        return text

    async def recall(text: str, ctx: Context):
        return f"{text} / {(await ctx.state.get('note'))['text']}"

    @tool(approval=True)
    def pay(amount: int):
        paid.append(amount)
        return "paid"

    writer = Agent("写手", "Write.")
    chat = GroupChat([writer, Agent("Critic", "Judge.")], until=said("DONE"), result=writer)
    return Pipeline([note, Parallel([chat, Agent("Counter", output=int)]), Agent("Clerk", tools=[pay]), recall])


@pytest.fixture
def old(either_store, request):
    if either_store == "sqlite":
        return shutil.copy(Path(__file__).with_name("format-1.db"), "old.db")
    postgres = request.getfixturevalue("postgres")
    url = postgres.database("format_1")
    postgres.sql(Path(__file__).with_name("format-1.sql").read_text("utf-8"), url)
    return url


async def test_a_format_1_journal_is_read_replayed_and_resumed(old):
    journal, paid = Journal(old), []
    assert [(run.id, run.status, run.usage.calls) for run in journal.list()] == [
        ("waiting", "waiting", 5),
        ("done", "done", 6),
    ]
    assert (await sample_team(paid).replay("done", journal=journal)).text == "Settled. / 周报"

    [question] = journal.read("waiting").questions
    model = ScriptedModel("Settled today.")
    result = await sample_team(paid).resume("waiting", answers={question.id: True}, journal=journal, model=model)
    assert (result.text, paid, len(model.requests)) == ("Settled today. / 周报", [30], 1)
    assert result.steps["Counter"].output == 7
