import asyncio
import os
import signal
from pathlib import Path

import pytest
import servers
from programs import python

from moot import Agent, InputError, Journal, JournalError, Memory, Pipeline
from moot.testing import ScriptedModel


async def test_a_frozen_owner_loses_its_run_and_on_waking_neither_writes_nor_acts(postgres):
    code = """
async def slow(request):
    print(flush=True)
    await asyncio.sleep(1)
    return "stale"
def send(text):
    open("sent", "a").write(text)
try:
    Pipeline([Agent("a", model=ScriptedModel(slow)), send]).run("x", id="r").wait()
except JournalError as error:
    print(error)
"""

    def send(text):
        Path("sent").write_text(text)

    with python(code, env=os.environ | {"MOOT_SILENCE_SECONDS": "2"}) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGSTOP)
        try:
            await Pipeline([Agent("a", model=ScriptedModel("fresh")), send]).run("x", id="r")
            before = Journal().read("r").events()
        finally:
            process.send_signal(signal.SIGCONT)
        assert "another process has taken over" in process.stdout.read()
    assert (Journal().read("r").events(), Journal().list()[0].status) == (before, "done")
    assert Path("sent").read_text() == "fresh"


async def test_runs_share_their_commits(postgres):
    agent = Agent("a", model=ScriptedModel(lambda request: "hello", latency=0.1))
    await asyncio.gather(*(agent.run(str(n)) for n in range(200)))
    rows, commits = map(int, postgres.sql("SELECT count(*), count(DISTINCT xmin::text) FROM moot.entries").split("|"))
    assert commits * 5 < rows >= 600


async def test_any_text_is_stored_as_it_is(postgres):
    text = "'); DROP TABLE moot.runs; -- \\ % _ \0 😀 $1"
    agent = Agent("a", model=ScriptedModel(lambda request: text), memory="notes")
    await agent.run(text, id=text.replace("\0", ""))
    assert Journal().read(Journal().list(search="\\ % _")[0].id).root.output[0].text == text
    assert {each.text for each in Memory("notes").search("drop tables", agent="a")} == {text}
    for id in ("a\0", "长" * 300):
        with pytest.raises(InputError, match="a run's id"):
            await agent.run("x", id=id)


def test_the_password_is_in_no_message(postgres):
    url = postgres.url.replace("moot@", "moot:hunter2@")
    for wrong in (
        url.replace(str(postgres.port), str(servers.free_port())),
        f"{url}x",
        url.replace("r2", "r/2#"),
        url.replace("//", "/"),
        "host=db password=hunter2",
    ):
        with pytest.raises((JournalError, InputError)) as caught:
            Journal(wrong).list()
        assert "hunte" not in f"{caught.value} {caught.value.__cause__}"
    with pytest.raises(InputError, match="no run 'r'") as caught:
        Journal(f"{url}?connect_timeout=5&password=hunter2").read("r")
    assert "hunte" not in f"{caught.value} {Journal(url)!r}"


@pytest.mark.parametrize(("mode", "cause"), [("bad", "sslmode"), ("verify-full", "root certificate")])
def test_a_mistake_about_tls_is_named(postgres, mode, cause, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(InputError, match=f": .?{cause}"):
        Journal(f"{postgres.url}?sslmode={mode}").list()


@pytest.mark.parametrize(
    ("tables", "cause"),
    [("journal AS SELECT 99 AS format, 'n' AS name", "upgrade moot"), ("theirs ()", "another program")],
)
def test_a_newer_or_foreign_schema_is_refused_and_left_alone(postgres, tables, cause):
    url = postgres.database(cause.split()[0])
    postgres.sql(f"CREATE SCHEMA moot; CREATE TABLE moot.{tables}", url)
    with pytest.raises(JournalError, match=cause):
        Journal(url).list()
    assert postgres.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'moot'", url) == "1"


async def test_a_damaged_run_is_refused(postgres):
    await Agent("a", model=ScriptedModel("hello")).run("x", id="r")
    postgres.sql("UPDATE moot.entries SET data = data || 'x' WHERE first > 0")
    with pytest.raises(JournalError, match="damaged at entry"):
        Journal().read("r")


def test_processes_make_the_tables_at_the_same_moment(postgres):
    url = postgres.database("fresh")
    code = "print(Journal(sys.argv[1]).list())"
    processes = [python(code, url) for _ in range(4)]
    assert [process.communicate()[0] for process in processes] == ["[]\n"] * 4
