"""Random nested teams, interrupted at every effect in every way, end as if they never had been."""

import asyncio
import os
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from kills import kill_until_done
from random_teams import Maker, World, build, recorded_calls

from moot import Budget
from moot.testing import ScriptedModel

COUNT = int(os.environ.get("MOOT_TEST_ROUNDS", "1")) * len(Maker.BRANCHES)
SEEDS = [pytest.param(seed, marks=[pytest.mark.slow] if seed % 5 else []) for seed in range(COUNT)]


def using(world, **more):
    return {"model": world.model, "deps": world, "ask": world.ask} | more


def needed(journal):
    """The recorded calls, less those of racers, of whom one or both may finish."""
    return sum(not step.path[-1].startswith("race") for step in recorded_calls(journal, "job"))


async def unbroken(seed, tmp_path):
    world = World()
    result = await build(seed).run("go", id="job", **using(world, journal=tmp_path / "whole.db"))
    assert result.status == "done"
    return result, world


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_crash_at_any_effect_loses_and_repeats_nothing(seed, tmp_path):
    crashes = {}

    def crash():
        """Keep what a process that died now would leave: the committed journal, and the world as it is."""
        with closing(sqlite3.connect(tmp_path / "live.db")) as db:
            image = db.serialize()
        crashes.setdefault((image, tuple(world.sent)), tmp_path / f"crash{len(crashes)}.db")

    world = World(on_effect=crash)
    whole = await build(seed).run("go", id="job", **using(world, journal=tmp_path / "live.db"))

    for (image, sent), journal in crashes.items():
        journal.write_bytes(image)
        recorded = needed(journal)
        after = World(sent, latency=0.0005)
        result = await build(seed).resume("job", **using(after, journal=journal))
        assert result.text == whole.text
        assert Counter(after.sent) == Counter(world.sent)
        assert recorded + after.certain_calls == world.certain_calls
        assert (await build(seed).replay("job", journal=journal)).text == whole.text


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_run_cancelled_again_and_again_ends_the_same(seed, tmp_path, either_store):
    whole, clean = await unbroken(seed, tmp_path)
    left = 0

    def cancel_soon():
        nonlocal left
        left -= 1
        if left == 0:
            run.cancel()

    world, tasks = World(on_effect=cancel_soon), asyncio.all_tasks()
    options = using(world)
    for attempt in range(200):
        left = 1 + attempt % 12
        run = build(seed).resume("job", **options) if attempt else build(seed).run("go", id="job", **options)
        result = await run
        assert asyncio.all_tasks() == tasks
        if result.status == "done":
            break
        assert result.reason == "cancelled"
    assert result.text == whole.text
    assert Counter(world.sent) == Counter(clean.sent)
    assert needed(None) == needed(tmp_path / "whole.db")
    assert result.usage.calls == world.calls


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_run_given_one_call_and_one_answer_at_a_time_ends_the_same(seed, tmp_path, either_store):
    whole, clean = await unbroken(seed, tmp_path)
    world, calls = World(), 0
    options = using(world, ask=None)
    result = await build(seed).run("go", id="job", budget=Budget(calls=0), **options)
    while result.status != "done":
        assert result.usage.calls == world.calls <= calls
        replayed = await build(seed).replay("job")
        assert (replayed.status, replayed.reason) == (result.status, result.reason)
        answers = {question.id: world.ask(question) for question in result.questions[:1]}
        calls += not answers
        result = await build(seed).resume("job", answers=answers, budget=Budget(calls=calls), **options)
    assert result.text == whole.text
    assert Counter(world.sent) == Counter(clean.sent)
    assert needed(None) == needed(tmp_path / "whole.db")


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_run_that_is_edited_before_every_resume_ends_the_same(seed, tmp_path):
    whole, clean = await unbroken(seed, tmp_path)
    world, calls = World(), 0
    result = await build(seed, edits=0).run("go", id="job", budget=Budget(calls=0), **using(world, ask=None))
    for edits in range(1, 500):
        if result.status == "done":
            break
        assert "diverged" not in result.reason
        answers = {question.id: world.ask(question) for question in result.questions[:1]}
        calls += not answers
        options = using(world, ask=None, model=ScriptedModel(world.reply, window=12_000, name=f"model {edits}"))
        result = await build(seed, edits=edits).resume("job", answers=answers, budget=Budget(calls=calls), **options)
    assert result.text == whole.text
    assert Counter(world.sent) == Counter(clean.sent)
    assert world.certain_calls == clean.certain_calls


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
@pytest.mark.slow
def test_real_kills_with_edits_between_them_lose_and_repeat_nothing(loop, tmp_path_factory):
    seeds = range(1, 3) if loop == "asyncio" else range(3, 5)
    assert sum(kill_until_done(seed, tmp_path_factory.mktemp("kill"), 3, loop, edited=True) for seed in seeds) >= 2


@pytest.mark.slow
def test_real_kills_lose_and_repeat_nothing(tmp_path_factory, either_store):
    assert sum(kill_until_done(seed, tmp_path_factory.mktemp("kill"), most=4) for seed in range(1, 5)) >= 4


@pytest.mark.slow
def test_real_kills_lose_nothing_of_a_session_its_steering_or_its_fork(tmp_path_factory, either_store):
    folders = {seed: tmp_path_factory.mktemp("kill") for seed in (0, 17, 22)}
    assert sum(kill_until_done(seed, folder, 4, edited=True, talking=True) for seed, folder in folders.items()) >= 4
