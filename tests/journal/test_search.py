import asyncio
import sqlite3
from contextlib import closing

import pytest

from moot import Human, InputError, Journal, tool

pytestmark = pytest.mark.usefixtures("either_store")
shout = tool(lambda text: {"answer": f"{text[-4:]}-ÉCHO"}, name="shout")


def found(search, **options):
    return [info.id for info in Journal().list(search=search, **options)]


async def test_every_word_is_sought_in_the_whole_task_and_answer():
    assert found("anything") == []
    await shout.run("filler " * 5000 + "退款申请\0 Lisbon", id="long")
    await shout.run("Lisbon to Oslo", id="short")
    assert found("lisbon") == found(" \n") == ["short", "long"]
    assert found("lisbon", limit=1, offset=1) == found("LISBON\u3000退款") == found("sbon-écho shout LONG") == ["long"]
    assert found("oslo 退款") == found("lisbon", status="failed") == found("%") == found("\ud800") == []
    with pytest.raises(InputError, match="at most 200"):
        found(" ".join(map(str, range(201))))


async def test_an_answer_is_found_once_it_is_given_and_not_after_its_run_is_deleted():
    person = Human("person")
    [question] = (await person.run("x " * 100 + "weather", id="r")).questions
    assert (found("weather"), found("sunny")) == (["r"], [])
    await person.resume("r", answers={question.id: "sunny"})
    assert found("weather sunny") == ["r"]
    Journal().delete("r")
    await shout.run("other", id="next")  # in SQLite it has the number that the deleted run had
    assert (found("sunny"), found("other")) == ([], ["next"])


async def test_searches_at_once_each_find_all_the_runs():
    await asyncio.gather(*(shout.run(f"task {n}") for n in range(220)))
    searches = await asyncio.gather(*(asyncio.to_thread(found, "task écho") for _ in range(3)))
    assert [*map(len, searches)] == [220] * 3


async def test_a_damaged_run_keeps_no_other_from_being_found(either_store, request):
    await shout.run("first task", id="damaged")
    if either_store == "postgres":
        request.getfixturevalue("postgres").sql("UPDATE moot.entries SET crc = 0")
    else:
        with closing(sqlite3.connect(Journal())) as db, db:
            db.execute("UPDATE entries SET crc = 0")
    await shout.run("second task", id="whole")
    assert (found("task"), found("écho")) == (["whole", "damaged"], ["whole"])
