"""Forks, many processes on one journal, and code that opens the journal's files."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from programs import python

from moot import Agent, Files, InputError, Journal, read_file
from moot.testing import ScriptedModel, call

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")

HELPERS = """
import multiprocessing, signal, threading, time
agent = Agent("a", model=ScriptedModel(lambda request: "ok"))
def forked(work):
    if not (child := os.fork()):
        signal.alarm(60)  # a child that hangs fails the test
        work()
        sys.exit()
    return child
def succeeded(child):
    return os.waitpid(child, 0)[1] == 0
def in_background(run):
    (thread := threading.Thread(target=run.wait, daemon=True)).start()
    return thread
began, go = threading.Event(), threading.Event()
async def held(request):
    began.set()
    while not go.is_set():
        await asyncio.sleep(0.01)
    return "late"
"""


def printed(code):
    process = python(HELPERS + code, stderr=subprocess.STDOUT)
    return process.communicate(timeout=120)[0].strip()


def done():
    return {run.id for run in Journal().list(status="done")}


def test_a_childs_runs_are_kept_after_its_parent_has_closed_the_journal(either_store):
    code = """
agent.run("x", id="parent").wait()
reader, writer = os.pipe()
def work():
    agent.run("x", id="first").wait()
    print(flush=True)
    os.close(writer)
    os.read(reader, 1)  # until the parent has exited
    agent.run("x", id="second").wait()
    os._exit(0)
forked(work)
while len(Journal().list(status="done")) < 2:
    time.sleep(0.01)
"""
    assert (printed(code), done()) == ("", {"parent", "first", "second"})


@pytest.mark.slow
def test_forks_during_a_stream_of_runs_lose_none(either_store):
    code = """
count = 0
def keep_running():
    global count
    while not go.is_set():
        agent.run("x", id=f"parent-{count}").wait()
        count += 1
(thread := threading.Thread(target=keep_running)).start()
for n in range(12):
    assert succeeded(forked(lambda: agent.run("x", id=f"child-{n}").wait()))
go.set()
thread.join()
print(count)
"""
    assert printed(code) == str(len(done()) - 12)


def test_a_run_that_is_live_at_a_fork_stays_the_parents(either_store):
    code = """
journal = Journal()
thread = in_background(Agent("a", model=ScriptedModel(held)).run("x", id="r"))
began.wait()
for _ in range(2):  # the first child's exit must not have ended the parent's claim
    assert succeeded(forked(lambda: print(journal.list()[0].status)))
journal.cancel("r")
thread.join()
print(journal.list()[0].status)
"""
    assert printed(code).split() == ["running", "running", "stopped"]


def test_a_child_does_not_keep_its_dead_parents_run_alive(either_store, monkeypatch):
    monkeypatch.setenv("MOOT_SILENCE_SECONDS", "9999")
    code = """
in_background(Agent("a", model=ScriptedModel(held)).run("x", id="r"))
began.wait()
def work():
    while (status := Journal().list()[0].status) == "running":
        time.sleep(0.01)
    print(status)
forked(work)
os._exit(0)
"""
    assert printed(code) == "interrupted"


@pytest.mark.parametrize("options", ["max_parallel=1", "cache=True"])
def test_a_call_in_flight_at_a_fork_holds_up_neither_process(options):
    code = f"""
async def reply(request):
    return "soon" if began.is_set() else await held(request)
with MockService(reply) as service:
    caller = Agent("a", model=Model("m", base_url=service.url, {options}))
    thread = in_background(run := caller.run("x", id="parent"))
    began.wait()
    if not (child := os.fork()):
        signal.alarm(60)
        print(caller.run("x", id="child").wait().text, flush=True)
        os._exit(0)
    assert succeeded(child)
    go.set()
    thread.join()
print(run.wait().text)
"""
    assert printed(code).split() == ["soon", "late"]


def test_a_childs_exit_leaves_its_parents_connections_working():
    code = """
service = MockService(lambda request: "ok").__enter__()
caller = Agent("a", model=Model("m", base_url=service.url, retries=0, timeout=20))
for _ in range(3):
    print(caller.run("x").wait().text, flush=True)
    assert succeeded(forked(lambda: caller.run("x").wait().text))
"""
    assert printed(code).split() == ["ok"] * 3


def test_many_processes_create_and_share_one_journal():
    code = """
Journal("warm.db").list()
context = multiprocessing.get_context("fork")
barrier = context.Barrier(12)
def work(me):
    for folder in range(5):
        barrier.wait(60)
        for n in range(5):
            agent.run("x", id=f"{me}-{n}", journal=f"{folder}/.moot/runs.db").wait()
assert all(map(succeeded, [forked(lambda: work(me)) for me in range(12)]))
"""
    assert printed(code) == ""
    assert [len(Journal(f"{folder}/.moot/runs.db").list(status="done")) for folder in range(5)] == [60] * 5


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has locks that belong to an open file")
def test_a_tool_that_opens_the_journals_files_loses_no_runs():
    code = """
import pathlib, subprocess
def back_up(text):
    for path in pathlib.Path(".moot").glob("runs.db*"):
        path.is_file() and path.read_bytes()
    subprocess.run([sys.executable, "-m", "moot", "runs"], check=True, capture_output=True)
    return text
Pipeline([back_up, agent]).run("x", id="r").wait()
os._exit(0)
"""
    assert (printed(code), done()) == ("", {"r"})


@pytest.mark.parametrize(
    "step",
    [
        call("read_file", path="runs.db"),
        call("search_files", text="x"),
        call("write_file", path="runs.db-shm", text="", overwrite=True),
    ],
    ids=["read", "search", "write"],
)
async def test_file_tools_leave_the_journal_alone(step):
    model = ScriptedModel(step, "Done.")
    await Agent("a", tools=[Files(".", write=True)], model=model).run("x", journal="runs.db")
    assert "is part of a moot journal" in model.requests[1].last.text


async def test_the_journal_is_neither_attached_nor_overwritten_by_an_export():
    await Agent("a", model=ScriptedModel("ok")).run("x", id="r", journal="runs.db")
    Path("link.txt").symlink_to("runs.db")
    for misuse in (lambda: read_file("link.txt"), lambda: Journal("runs.db").export("r", "runs.db")):
        with pytest.raises(InputError, match="is part of a moot journal"):
            misuse()
