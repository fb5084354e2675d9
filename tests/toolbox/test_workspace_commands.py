import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import pytest
from toolbox.workspaces import SECRET, edit, make, read, run, use

from moot import Agent, InputError, Workspace
from moot.testing import ScriptedModel

pytestmark = pytest.mark.skipif(not (shutil.which("bwrap") or os.environ.get("CI")), reason="it needs bubblewrap")
ECHO = ScriptedModel(lambda request: request.last.text)


@pytest.fixture(autouse=True)
def scratch(apart, monkeypatch):
    """Where the copies are made."""
    (folder := Path("scratch").absolute()).mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


async def begun(scratch):
    async with asyncio.timeout(20):
        while not (found := [*scratch.glob("*/work/begun")]):
            await asyncio.sleep(0.01)
    return found[0].parent


async def test_pytest_sees_each_edit_and_leaves_nothing_behind(scratch):
    repo = make({"app.py": "x = 1\n", "tests/test_app.py": "import app\ndef test_x(tmp_path): assert app.x == 2\n"})
    test, plain = run("python -m pytest -q"), {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    failed, _, passed = await use(test, [edit("app.py", "1", "2"), test], env=plain, read_only=["tests"])
    assert "1 failed" in failed and failed.endswith("[exit status 1]") and passed.endswith("s\n[exit status 0]")
    assert sorted(each.name for each in repo.iterdir()) == ["app.py", "tests"] and not [*scratch.iterdir()]


@pytest.mark.parametrize("place", ["repo/.venv", "elsewhere"])
async def test_the_projects_own_environment_is_used_with_its_editable_install(place):
    repo = make({"src/app.py": "print('from src')"})
    venv.create(place, symlinks=True)
    (next(Path(place).glob("lib/*/site-packages")) / "app.pth").write_text(str(repo / "src"))
    Path(place, ".env").write_text(SECRET)
    command = f"python -c 'import app, sys; print(sys.prefix)'; cat {(prefix := Path(place).absolute())}/.env"
    result = await Workspace("repo", python=None if "repo" in place else place).execute(command)
    assert result.output.startswith(f"from src\n{prefix}\n") and SECRET not in result.output


async def test_an_environment_may_reach_its_python_through_a_linked_folder_as_under_uv():
    real, alias = Path(sys.executable).resolve(), Path("python-3").absolute()
    alias.symlink_to(real.parents[1])
    repo = make({".venv/pyvenv.cfg": f"home = {alias}/bin\n", ".venv/bin/activate": ""})
    (repo / ".venv/bin/python").symlink_to(alias / "bin" / real.name)
    result = await Workspace(repo).execute("python -c 'import sys, decimal; print(sys.prefix)'")
    assert result.output == f"{repo}/.venv\n"


async def test_an_environment_cannot_bring_other_files_of_the_host_along():
    repo = make({".venv/pyvenv.cfg": "", ".venv/bin/a": "", "../private/bin/python": SECRET})
    (repo / ".venv/bin/python").symlink_to(Path("private/bin/python").absolute())
    with pytest.raises(InputError, match="does not lead to an installed Python"):
        await Workspace("repo").execute("cat .venv/bin/python")


async def test_a_commands_changes_are_saved_even_if_it_fails():
    repo = make({"a": "1", "b/c": "2", "d": "3", "e/f": "4", "同": "5"})
    command = "echo 6 >> a; mv b g; rm d; mkdir d; echo 7 > d/新; rm -r e; echo 8 > e; chmod 4755 e; exit 3"
    assert await use(run(command)) == ["[exit status 3]\nChanged: a, b/c, d/新, e, e/f, g/c"]
    files = {each.relative_to(repo).as_posix(): each.read_text() for each in repo.rglob("*") if each.is_file()}
    assert files == {"a": "16\n", "g/c": "2", "d/新": "7\n", "e": "8\n", "同": "5"} and not (repo / "b").exists()
    assert ((repo / "e").stat().st_mode & 0o7777, (repo / "e").stat().st_uid) == (0o755, os.getuid())


async def test_changes_that_are_not_saved_are_gone_for_the_next_command():
    repo = make({"a": "1"})
    _, heard = await use(run("echo 2 > a; touch b"), run("ls; cat a"), write=False)
    assert heard == "a\n1\n[exit status 0]" and (repo / "a").read_text() == "1"


async def test_your_own_command_saves_its_changes_only_on_request():
    repo = make({})
    tried = await Workspace(repo).execute("touch a; echo out; echo error >&2")
    assert (tried.ok, tried.output, tried.discarded, (repo / "a").exists()) == (True, "out\nerror\n", ["a"], False)
    assert (await Workspace(repo).execute("touch a", save=True)).changed == ["a"] and (repo / "a").exists()


async def test_a_file_that_a_person_saves_during_a_command_is_not_overwritten(scratch):
    repo = make({"a": "1", "b": "1"})
    command = "echo model > a; rm b; touch begun; until [ -e go ]; do sleep 0.01; done; rm go begun"
    running = asyncio.ensure_future(Workspace(repo).execute(command, save=True))
    copy = await begun(scratch)
    make({"a": "person", "b": "person"})
    (copy / "go").touch()
    assert (await running).discarded == ["a", "b"] and {each.read_text() for each in repo.iterdir()} == {"person"}


async def test_a_large_file_can_be_read_and_is_not_lost_with_its_folder():
    repo = make({"a/big": bytes(2_000_000)})
    (heard,) = await use(run("wc -c < a/big; mv a b"), file_mb=1)
    assert heard.startswith("2000000") and [each.stat().st_size for each in repo.rglob("big")] == [2_000_000]


async def test_a_folder_that_is_too_large_to_copy_says_what_to_do():
    make({"data/a": bytes(3_000_000)})
    assert "The largest is data" in (await use(run("true"), disk_mb=1))[0]
    assert (await Workspace("repo", disk_mb=1, read_only=["data"]).execute("test -s data/a")).ok


async def test_there_is_no_network_but_a_loopback_of_its_own():
    own = "import socket as s; server = s.create_server(('localhost', 0)); s.create_connection(server.getsockname())"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        make({"a.py": f"{own}\nprint('own')\ns.create_connection({listener.getsockname()})"})
        output = (await Workspace("repo").execute("python -u a.py")).output
        assert "own" in output.splitlines() and "ConnectionRefusedError" in output
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


async def test_a_command_gets_only_the_variables_and_folders_that_it_is_given(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", SECRET)
    tools = make({"bin/greet": "#!/bin/sh\necho $GREETING", "bin/prlimit": "#!/bin/sh\necho stand-in"}, "tools")
    for program in tools.glob("bin/*"):
        program.chmod(0o755)
    workspace = Workspace(make({}), readable=[tools], env={"GREETING": "你好"})
    output = (await workspace.execute(f"greet; env; touch {tools}/a /usr/a")).output
    assert output.startswith("你好\n") and SECRET not in output and output.count("Read-only file system") == 2


@pytest.mark.parametrize(
    ("limit", "command", "said"),
    [
        ({"seconds": 0.3}, "sleep 60", "0.3 seconds"),
        ({"output_bytes": 500}, "yes", "500 bytes of output"),
        ({"disk_mb": 1}, "head -c 2000000 /dev/zero > big; sleep 60", "1 MB of disk"),
    ],
)
async def test_a_command_that_is_stopped_at_a_limit_changes_nothing(limit, command, said):
    repo = make({"a": "1"})
    heard, after = await use(run(f"rm a; {command}"), run("ls"), **limit)
    assert heard.endswith(f"[stopped at the limit of {said}; it changed no file]") and after.startswith("a\n[")
    assert [each.name for each in repo.iterdir()] == ["a"]


async def test_memory_is_limited():
    make({})
    assert "MemoryError" in (await use(run("python -c 'bytearray(300_000_000)'"), memory_mb=200))[0]


async def test_long_output_keeps_its_start_and_its_end():
    make({})
    (heard,) = await use(run("seq 50000"))
    assert heard.startswith("1\n2\n") and heard.endswith("50000\n[exit status 0]") and len(heard) < 10_000


async def test_what_a_command_leaves_running_is_ended():
    make({})
    assert await use(run("sleep 600 & setsid sleep 600 > /dev/null 2>&1 &")) == ["[exit status 0]"]


async def test_folders_that_are_locked_or_endless_do_no_harm(scratch):
    repo = make({})
    deep = "python -c \"import os\nfor _ in range(2100): os.mkdir('d'); os.chdir('d')\""
    heard, after, _ = await use(run(deep), run("ls"), run("mkdir a; touch a/b; chmod 0 a"))
    assert "nested too deeply" in heard and after == "[exit status 0]"
    assert not (repo / "d").exists() and not [*scratch.iterdir()]


async def test_a_cancelled_command_has_changed_nothing_and_runs_again_on_resume(scratch):
    repo, agent = make({"log": ""}), Agent("Coder", tools=[Workspace("repo")])
    command = run("echo once >> log; touch begun; test -e go || sleep 60")
    started = agent.run("Go.", id="it", model=ScriptedModel(command))
    running = asyncio.ensure_future(started)
    await begun(scratch)
    started.cancel()
    assert (await running).status == "stopped" and (repo / "log").read_text() == ""
    (repo / "go").touch()
    assert (await agent.resume("it", model=ECHO)).status == "done" and (repo / "log").read_text() == "once\n"


KILLED = """
import os, signal
from moot import Agent, Workspace
from moot.testing import ScriptedModel, call

def replace(*paths, real=os.replace):
    real(*paths)
    os.kill(os.getpid(), signal.SIGKILL)

os.replace = replace
model = ScriptedModel(call("run_command", command="echo once | tee -a a b"))
Agent("Coder", tools=[Workspace("repo")]).run("Go.", id="it", model=model).wait()
"""


async def test_a_crash_while_changes_are_saved_is_reported_and_the_command_is_not_repeated(scratch):
    repo = make({})
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -signal.SIGKILL
    result = await Agent("Coder", tools=[Workspace(repo)]).resume("it", model=ECHO)
    assert result.text.startswith("once\n[exit status 0]") and result.text.endswith("Check these: a, b")
    assert (repo / "a").read_text() == "once\n" and [*scratch.iterdir()]
    await Workspace(repo).execute("true")
    assert not [*scratch.iterdir()]  # the copy that the dead process left is cleared away


async def test_a_command_can_need_approval():
    repo = make({"a": ""})
    agent = Agent("Coder", tools=[Workspace(repo, approval=lambda command: "rm" in command)])
    (question,) = (await agent.run("Go.", id="it", model=ScriptedModel(run("ls"), run("rm a")))).questions
    assert question.arguments == {"command": "rm a"} and (repo / "a").exists()
    await agent.resume("it", answers={question.id: True}, model=ECHO)
    assert not (repo / "a").exists()


@pytest.mark.parametrize("bwrap", ["", "#!/bin/sh\necho no namespaces; exit 1"])
async def test_without_a_sandbox_commands_are_refused_and_files_still_work(bwrap, monkeypatch):
    repo = make({"a": "1"})
    monkeypatch.setenv("PATH", str(programs := make({"bwrap": bwrap}, "programs")))
    (programs / "bwrap").chmod(0o755 if bwrap else 0o644)
    refused, heard = await use([run("touch b"), read("a")])
    assert "install the bubblewrap package" in refused and ("no namespaces" if bwrap else "not installed") in refused
    assert heard == "1" and not (repo / "b").exists()
    with pytest.raises(InputError, match="never run without a sandbox"):
        await Workspace(repo).execute("true")


async def test_docker_is_given_the_copy_and_never_the_folder(monkeypatch, scratch):
    repo = make({"tests/.env": SECRET})
    recorder = f"#!{sys.executable}\nimport json, sys\nprint(json.dumps(sys.argv[1:]))"
    monkeypatch.setenv("PATH", str(programs := make({"docker": recorder}, "programs")))
    (programs / "docker").chmod(0o755)
    result = await Workspace(repo, isolation="docker", image="py", read_only=["tests"]).execute("make test")
    command = json.loads(result.output)
    tests, mask, work = (each for each in command if each.startswith("--mount="))
    assert tests.endswith(f'{repo}/tests","target=/sandbox/work/tests",readonly') and str(scratch) in work
    assert mask.endswith('blank.txt","target=/sandbox/work/tests/.env",readonly')
    assert "--network=none" in command and command[-3:] == ["sh", "-c", "make test"]


@pytest.mark.parametrize(
    "command",
    ["mv work/a.txt prod.env", "mv work secrets", "mv work/a.txt tests.py", "mv work/a.txt .env; date > work/a.txt"],
)
async def test_a_move_that_cannot_be_saved_loses_nothing(command):
    repo = make({"work/a.txt": "the only copy", "tests.py": ""})
    [heard] = await use(run(command), read_only=["tests.py"])
    assert (repo / "work/a.txt").read_text() == "the only copy"
    assert "Changed" not in heard
