"""The samples were written by the release that brought in their format. Never make them anew: users have the like."""

import json
import lzma
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from random_teams import Maker, World

from moot import Agent, Context, GroupChat, Human, Journal, Parallel, Pipeline, Prompts, said, tool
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
    return Pipeline(
        [note, Parallel([chat, Agent("Counter", output=int, think_first=False)]), Agent("Clerk", tools=[pay]), recall]
    )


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
    assert (
        await sample_team(paid).replay("done", journal=journal, middleware=[Prompts(language="en")])
    ).text == "Settled. / 周报"

    assert [run.id for run in journal.list(search="周报 settled")] == ["done"]

    [question] = journal.read("waiting").questions
    model = ScriptedModel("Settled today.")
    result = await sample_team(paid).resume("waiting", answers={question.id: True}, journal=journal, model=model)
    assert (result.text, paid, len(model.requests)) == ("Settled today. / 周报", [30], 1)
    assert result.steps["Counter"].output == 7


class ReleasedMaker(Maker):
    """The random teams as they were when the samples were made."""

    BRANCHES = Maker.BRANCHES[:22]


@pytest.fixture
def left_waiting(either_store, request):
    packed = Path(__file__).with_name(f"format-1-waiting.{'db' if either_store == 'sqlite' else 'sql'}.xz")
    Path("sample").write_bytes(lzma.decompress(packed.read_bytes()))
    if either_store == "sqlite":
        return "sample"
    postgres = request.getfixturevalue("postgres")
    url = postgres.database("format_1_waiting")
    subprocess.run(
        [postgres.tool("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", "-o", "out", "-d", url, "-f", "sample"], check=True
    )
    return url


@pytest.mark.slow
async def test_every_kind_of_team_that_format_1_left_waiting_finishes_with_nothing_repeated(left_waiting, either_store):
    before = json.loads(Path(__file__).with_name("format-1-waiting.json").read_text())[either_store]
    for seed, kind in enumerate(ReleasedMaker.BRANCHES):
        team = Pipeline([ReleasedMaker(seed).make(2, kind), Human("signer")], name=f"team {seed}")
        record, world = Journal(left_waiting).read(str(seed)), World(before[str(seed)]["sent"])
        assert (record.status, record.reason_code) == ("waiting", "question")
        answers = {question.id: world.ask(question) for question in record.questions}
        options = {"journal": left_waiting, "model": world.model, "deps": world, "ask": world.ask}
        assert (await team.resume(str(seed), answers=answers, **options)).status == "done", kind
        assert max(Counter(world.sent).values(), default=1) == 1, kind
        if record.questions[0].path[-1] == "signer":
            assert world.calls == 0, kind
        unbroken = World()
        await team.run("go", journal=False, model=unbroken.model, deps=unbroken, ask=unbroken.ask)
        assert len(world.sent) == len(unbroken.sent), kind
