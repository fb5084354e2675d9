import random
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from programs import python

from moot import Agent, Budget, GroupChat, Human, InputError, Journal, JournalError, Pipeline, Reply, Usage
from moot.testing import ScriptedModel


def size(name):
    return sum(file.stat().st_size for file in Path().glob(f"{name}*") if file.is_file())


@pytest.mark.slow
async def test_storage_grows_with_what_was_said():
    chance, usage = random.Random(0), Usage(input_tokens=30_000, output_tokens=100)
    model = ScriptedModel(lambda request: Reply(f"{chance.random():.6f}".ljust(400, "w"), usage=usage))
    for turns in (300, 3000):
        chat = GroupChat([Agent(name, "You are helpful.") for name in ("alice", "bob", "carol")], max_turns=turns)
        result = await chat.run("Discuss.", model=model, journal=f"{turns}.db", budget=Budget(calls=2 * turns))
    assert size("300.db") <= 300_000
    assert size("3000.db") <= 10.5 * size("300.db") and size("3000.db") <= 3_000_000  # it holds summaries too
    assert (await chat.replay(result.run_id, journal="3000.db")).text == result.text


def test_a_journal_can_be_read_while_another_thread_makes_it():
    def read_until_it_has_a_run(journal):
        while not journal.list(search="hello"):
            assert journal.sessions() == []

    with ThreadPoolExecutor() as pool:
        for path in (f"{number}.db" for number in range(60)):
            reading = pool.submit(read_until_it_has_a_run, Journal(path))
            Agent("a").run("hello", model=ScriptedModel("hi"), journal=path).wait()
            reading.result()


async def test_a_full_disk_is_a_clear_error_and_loses_nothing_recorded():
    code = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, resource.RLIM_INFINITY))
model = ScriptedModel(lambda request: os.urandom(500).hex())
try:
    GroupChat([Agent("a"), Agent("b")], max_turns=200).run("x", id="r", model=model).wait()
except JournalError as error:
    print(len(model.requests), error)
"""
    made, _, error = python(code).communicate()[0].partition(" ")
    assert "disk full" in error
    model = ScriptedModel(lambda request: str(random.random()))
    assert (await GroupChat([Agent("a"), Agent("b")], max_turns=200).resume("r", model=model)).status == "done"
    assert len(model.requests) == 200 - (int(made) - 1) < 200


def recorded_file():
    python(
        'GroupChat([Agent("a")], max_turns=40).run("x", id="r", journal="good.db", model=ScriptedModel('
        "lambda request: os.urandom(99).hex())).wait()"
    ).communicate()
    return Path("good.db").read_bytes()


def test_a_damaged_file_is_read_rightly_or_refused():
    good, chance = recorded_file(), random.Random(0)
    expected = [(event.kind, event.text) for event in Journal("good.db").read("r").events()]
    refused = 0
    for n in range(60):
        at = chance.randrange(len(good))
        Path(f"{n}.db").write_bytes(good[:at] if n % 3 == 0 else good[:at] + chance.randbytes(40) + good[at + 40 :])
        try:
            assert [(event.kind, event.text) for event in Journal(f"{n}.db").read("r").events()] == expected
        except (JournalError, InputError) as error:
            assert f"{n}.db" in str(error)
            refused += 1
    assert refused > 30


@pytest.mark.parametrize(
    ("change", "cause"),
    [("PRAGMA user_version = 99", "upgrade moot"), ("PRAGMA application_id = 0", "another program")],
)
async def test_a_newer_or_foreign_file_is_refused_and_left_alone(change, cause):
    recorded_file()
    with closing(sqlite3.connect("good.db")) as db:
        db.execute(change)
    before = Path("good.db").read_bytes()
    with pytest.raises(JournalError, match=cause):
        await Agent("a", model=ScriptedModel()).run("x", journal="good.db")
    assert Path("good.db").read_bytes() == before


async def test_a_journal_that_was_deleted_is_made_anew():
    agent = Agent("a", model=ScriptedModel("one", "two"))
    await agent.run("x", id="r")
    shutil.rmtree(".moot")
    assert (await agent.run("y", id="r")).text == "two"
    assert Path(".moot/runs.db").exists()
    waiting = await Pipeline([lambda text: shutil.rmtree(".moot"), Human()]).run("x", id="live")
    assert Journal().read("live").questions == waiting.questions != []


async def test_the_file_is_made_by_the_first_run_and_is_private():
    assert (Journal().list(), Path(".moot").exists()) == ([], False)
    await Agent("a", model=ScriptedModel("one")).run("x", id="r")
    assert Path(".moot/runs.db").stat().st_mode & 0o077 == 0
