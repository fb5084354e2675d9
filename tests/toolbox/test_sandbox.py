import asyncio
import csv
import json
import os
import shutil
import socket
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from moot import Agent, InputError, Message, Sandbox
from moot.testing import ScriptedModel, call


@pytest.fixture
def bubblewrap():
    if not shutil.which("bwrap"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("bubblewrap is not installed")
    return "bubblewrap"


@pytest.fixture(params=["monty", "bubblewrap"])
def isolation(request):
    return request.getfixturevalue("bubblewrap") if request.param == "bubblewrap" else "monty"


def script(*codes):
    return ScriptedModel(*(call("run_python", code=code) for code in codes), "Done.")


async def use(sandbox, *codes, task="Go.", **options):
    """What the model heard of each script, and the result."""
    model = script(*codes)
    result = await Agent("Coder", tools=[sandbox]).run(task, model=model, **options)
    return *(request.last.text for request in model.requests[1:]), result


def processes():
    """Each living process's id, parent and command line."""
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, parent = (path / "stat").read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                yield int(path.name), int(parent), (path / "cmdline").read_text(errors="replace")


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


async def test_files_last_between_calls_and_are_listed_on_the_result(isolation):
    write = "with open('图.txt', 'w') as f: f.write('增长')\nprint(6 * 7)"
    first, second, third, result = await use(Sandbox(isolation), write, "print(open('图.txt').read())", "x = 1\n1 / 0")
    assert (first, second) == ("42\nFiles written: 图.txt", "增长")
    assert third.startswith("Error:") and "ZeroDivisionError" in third and "1 / 0" in third
    assert [Path(each).read_text("utf-8") for each in result.files] == ["增长"]
    assert Path(result.files[0]).is_relative_to(Path.cwd() / ".moot") and Path(".moot/.gitignore").exists()


ORDINARY = r"""
import csv, io
from collections import Counter, defaultdict
from io import StringIO

totals = defaultdict(float)
for row in csv.DictReader(io.StringIO('地区,额\r\n"华,东",3\r\n华南,5\r\n')):
    totals[row["地区"]] += float(row["额"])
print("最快\\", max(totals, key=totals.get), sorted(totals, key=dict(totals).get), Counter(["a", "a"]).most_common())
print(next(name for name in totals if totals[name] > 4), next((name for name in [] if name), "key=a.get"))
with StringIO() as out:
    csv.writer(out).writerows(totals.items())
    print(repr(out.getvalue()), out.seek(0), repr(out.readline()), out.tell(), out.readlines(), repr(out.read()))
"""


async def test_what_models_ordinarily_write_gives_what_python_gives(capsys):
    heard, _ = await use(Sandbox(), ORDINARY)
    exec(ORDINARY, {})
    assert heard == capsys.readouterr().out.strip()


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("import pandas as pd", "Read tables with csv"),
        ("import matplotlib.pyplot as plt", "write a chart as SVG"),
        ("from io import BytesIO", "only in part"),
        ("sales.xlsx", "must be Python statements"),
        ("哪个地区增长最快？", "must be Python statements"),
        ("open('sales.xlsx')", "print(open('/sandbox/input/sales.xlsx.txt').read())"),
        ("open('/sandbox/input/sales.xlsx.txt', encoding='utf-8-sig')", "no encoding"),
        ("def rows():\n    yield 1", "no yield"),
    ],
)
async def test_a_failure_that_the_model_could_not_foresee_says_what_to_write(code, advice):
    heard, _ = await use(Sandbox(), code, task=[Message("Go."), Message("a,b", file="sales.xlsx")])
    assert heard.startswith("Error:") and advice in heard


async def test_the_model_is_told_that_code_is_source_code():
    await Agent("Coder", tools=[Sandbox()]).run("Go.", model=(model := script()))
    assert model.requests[0].setup.tools[0].parameters["properties"]["code"]["description"] == "Python source code"


async def test_a_mistake_of_the_models_own_gets_no_advice():
    heard, _ = await use(Sandbox(), "print(total)")
    assert heard.endswith("NameError: name 'total' is not defined")


async def test_the_modules_that_a_model_is_told_of_exist():
    heard, _ = await use(Sandbox(), "import pandas")
    modules = heard.partition("only in part: ")[2].partition(".")[0]
    assert (await use(Sandbox(), f"import {modules}\nprint('all')"))[0] == "all"


async def test_each_run_has_a_folder_of_its_own_whatever_its_id():
    sandbox, code = Sandbox(folder="out"), "import os\nprint(os.listdir('.'))\nopen('a', 'w').close()"
    for run_id in ("a-b", "a_b", "A_b"):
        heard, result = await use(sandbox, code, id=run_id)
        assert heard.startswith("[]") and Path(result.files[0]).parents[1] == Path("out").absolute()


async def test_attached_files_and_data_can_be_read_but_not_changed(isolation):
    Path("data").mkdir()
    (table := Path("data/t.csv")).write_text("1,2")
    table.chmod(0o666)
    task = [Message("Go."), *(Message(text, file="../销售.csv") for text in ("a,b", "c,d"))]
    read = "for p in ('data/t.csv', 'input/.._销售.csv.txt', 'input/.._销售.csv-1.txt'): print(open('../' + p).read())"
    heard, refused, _ = await use(Sandbox(isolation, data="data"), read, "open('/sandbox/data/t.csv', 'w')", task=task)
    assert heard == "1,2\na,b\nc,d" and "Read-only" in refused and table.read_text() == "1,2"


async def test_the_hosts_files_are_out_of_reach(isolation, tmp_path):
    (private := tmp_path / "private.txt").write_text("the plan")
    codes = [f"print(open({path!r}).read())" for path in (str(private), "../../../private.txt")]
    *heard, _ = await use(Sandbox(isolation), *codes, "open('/new', 'w')")
    assert all(each.startswith("Error:") and "the plan" not in each for each in heard)


async def test_the_hosts_environment_is_not_there(isolation, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "made-up-value")
    *heard, _ = await use(Sandbox(isolation), "import os\nprint(os.environ)", "print(open('/proc/1/environ').read())")
    assert ("not supported" if isolation == "monty" else "'HOME'") in heard[0]
    assert "made-up-value" not in "".join(heard)


async def test_there_is_no_network(isolation):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        heard, _ = await use(Sandbox(isolation), f"import socket\nsocket.create_connection({listener.getsockname()})")
        assert ("ModuleNotFoundError" if isolation == "monty" else "ConnectionRefusedError") in heard
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    ("limit", "code", "said"),
    [
        ({"seconds": 0.3}, "while True: pass", "limit of 0.3 seconds"),
        ({"seconds": 0.3}, "import time\ntime.sleep(60)", "limit of 0.3 seconds"),
        ({"memory_mb": 100}, "x = 'a' * 200_000_000", "MemoryError"),
        ({"output_bytes": 500}, "while True:\n  try: print('好' * 99)\n  except Exception: pass", "limit of 500 bytes"),
        ({"file_mb": 1}, "with open('big', 'w') as f: f.write('a' * 2_000_000)", "OSError"),
    ],
)
async def test_limits_hold(isolation, limit, code, said):
    heard, result = await use(Sandbox(isolation, **limit), code)
    assert heard.startswith("Error:") and said in heard and len(heard) < 600
    assert all(Path(each).stat().st_size <= 1 << 20 for each in result.files)


async def test_the_number_of_processes_is_limited_for_each_call_even_under_root(bubblewrap):
    code = "import subprocess, time\ntry:\n  for n in range(20): subprocess.Popen(['sleep', '9'])\n"
    code += "except OSError: print(n)\ntime.sleep(0.2)"
    sandbox = Sandbox(bubblewrap, processes=8)
    assert all(6 <= int(heard) < 8 for heard, _ in await asyncio.gather(use(sandbox, code), use(sandbox, code)))


async def test_links_and_pipes_are_deleted_even_in_place_of_a_listed_file(bubblewrap, tmp_path):
    (private := tmp_path / "private.txt").write_text("the plan")
    private.chmod(0o600)
    write = "import os\nos.mkdir('d')\nopen('d/a', 'w')\nopen('b', 'w')\nos.chmod('b', 0o4755)\nopen(b'\\xff', 'w')"
    link = f"import os\nos.remove('d/a')\nos.symlink({str(private)!r}, 'd/a')\nos.chmod('d', 0o100)\n"
    link += f"os.symlink({str(tmp_path)!r}, 'up')\nos.mkfifo('pipe')"
    first, second, result = await use(Sandbox(bubblewrap), write, link)
    kept, replaced = map(Path, result.files)
    assert (first, second) == ("Files written: b, d/a", "(It printed nothing.)")
    assert not any(os.path.lexists(each) for each in (replaced, kept.with_name("up"), kept.with_name("pipe")))
    assert (kept.stat().st_mode & 0o7777, private.stat().st_mode & 0o7777) == (0o644, 0o600)


async def test_pandas_and_matplotlib_work_within_the_default_limits(bubblewrap):
    code = "import pandas\npandas.Series([1, 3]).plot().figure.savefig('chart.png')"
    heard, result = await use(Sandbox(bubblewrap), code)
    assert heard == "Files written: chart.png" and Path(result.files[0]).read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
async def test_cancelling_leaves_no_process_and_resuming_asks_before_the_code_runs_again(isolation):
    mark, before = uuid.uuid4().hex, {pid for pid, *_ in processes()}
    child = f"import subprocess\nsubprocess.Popen([{mark!r}, '60'], executable='sleep', start_new_session=True)\n"
    code = child * (isolation == "bubblewrap") + "open('begun', 'w').close()\nwhile True: pass"
    agent = Agent("Coder", tools=[Sandbox(isolation, folder="out")], model=script(code))

    def ours():
        return [
            line for pid, parent, line in processes() if mark in line or (parent == os.getpid() and pid not in before)
        ]

    run = agent.run("Go.", id="it")
    running = asyncio.ensure_future(run)
    await until(lambda: any(Path().glob("out/*/begun")))
    assert ours()
    run.cancel()
    assert (await running).status == "stopped"
    await until(lambda: not ours())
    assert [each.kind for each in (await agent.resume("it")).questions] == ["happened"]
    assert [Path(each).name for each in (await agent.resume("it", ask=lambda _: True)).files] == ["begun"]


async def test_approval_comes_first_and_a_replay_needs_no_sandbox(bubblewrap, monkeypatch):
    def agent():
        return Agent("Coder", tools=[Sandbox(bubblewrap, folder="out", approval=True)])

    model = script("open('a', 'w')")
    (question,) = (await agent().run("Go.", id="it", model=model)).questions
    assert question.arguments == {"code": "open('a', 'w')"} and not Path("out").exists()
    result = await agent().resume("it", answers={question.id: True}, model=model)
    monkeypatch.setenv("PATH", "")
    assert (await agent().replay("it")).files == result.files != []


@pytest.mark.parametrize(
    ("sandbox", "said"), [(["bubblewrap", None], "bwrap is not"), (["docker", "py"], "docker is not")]
)
async def test_without_its_isolation_the_agent_fails_before_any_call(sandbox, said, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=said):
        await Agent("Coder", tools=[Sandbox(sandbox[0], image=sandbox[1])]).run("Go.", model=(model := script("1")))
    assert not model.requests


@pytest.fixture
def docker(tmp_path, monkeypatch):
    """Puts a recorder of commands in the place of Docker's client, and gives what it has recorded."""
    if sys.platform == "win32":
        pytest.skip("the recorder is a script")
    (program := tmp_path / "docker").write_text(
        f"#!{sys.executable}\nimport json, os, sys, time\n"
        "with open('commands', 'a') as file: print(json.dumps(sys.argv[1:]), file=file)\n"
        "if os.path.exists('down'): sys.exit('no engine is running')\n"
        "if sys.argv[1] == 'run' and 'out,' in str(sys.argv): time.sleep(60)\n"
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    return lambda: [json.loads(line) for line in Path("commands").read_text().splitlines()]


async def test_dockers_command_carries_every_limit_and_the_container_is_removed(docker):
    sandbox = Sandbox("docker", image="py", folder='out,"x', seconds=1, memory_mb=64, processes=5, file_mb=1)
    heard, _ = await use(sandbox, "print(1)")
    _, command, removal = docker()
    flags = "--network=none --read-only --cap-drop=ALL --security-opt=no-new-privileges --pull=never --pids-limit=5"
    flags += " --memory=67108864 --memory-swap=67108864 --ulimit=fsize=1048576 --env=HTTPS_PROXY= --entrypoint=timeout"
    assert {*flags.split(), f"--name={removal[-1]}"} <= {*command} and "--user=0:0" not in command
    assert command[-8:] == ["--", "py", "-s", "KILL", "2", "python3", "-u", "/sandbox/input/main.py"]
    given, work = csv.reader(each.removeprefix("--mount=") for each in command if each.startswith("--mount="))
    assert given[2:] == ["target=/sandbox/input", "readonly"] and work[2:] == ["target=/sandbox/work"]
    assert Path(work[1].removeprefix("source=")).parent == Path('out,"x').absolute()
    assert removal[:2] == ["rm", "--force"] and "limit of 1 seconds" in heard


async def test_an_isolation_that_cannot_start_is_refused_with_its_own_words(docker):
    Path("down").touch()
    with pytest.raises(InputError, match=r"docker cannot start Python here.*no engine is running"):
        await use(Sandbox("docker", image="py"), "print(1)")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"isolation": "none"}, "unknown isolation"),
        ({"isolation": "docker"}, "image"),
        ({"seconds": 0}, "seconds"),
        ({"processes": None}, "processes"),
        ({"data": "missing"}, "must be a folder"),
        ({"data": "."}, "other runs' files"),
    ],
)
async def test_wrong_options_are_refused(options, said):
    with pytest.raises(InputError, match=said):
        await use(Sandbox(**options))


FILL = "for n in range({}):\n    with open(f'{}{{n}}', 'w') as f: f.write('a' * {})"


@pytest.mark.parametrize("size", [500_000, 0])
async def test_code_is_stopped_at_the_limit_on_disk_and_only_its_own_files_go(isolation, size):
    keep = "with open('kept', 'w') as f: f.write('a')"
    fill = "with open('kept', 'a') as f: f.write('b' * 9000)\n" + FILL.format(1000 if size == 0 else 40, "new", size)
    look = "import os\nprint(os.listdir('.'), open('kept').read())"
    _, heard, left, _ = await use(Sandbox(isolation, disk_mb=2), keep, fill, look)
    assert "limit of 2 MB of disk" in heard and left == "['kept'] a"


async def test_the_limit_on_disk_counts_earlier_calls(isolation):
    first, second, _ = await use(Sandbox(isolation, disk_mb=2), *(FILL.format(3, name, 500_000) for name in "ab"))
    assert first.startswith("Files written") and "limit of 2 MB of disk" in second


async def test_the_limit_on_disk_counts_deleted_files_that_are_still_open(bubblewrap):
    code = "import tempfile, time\nf = tempfile.TemporaryFile(dir='.')\nf.write(bytes(3_000_000))\ntime.sleep(60)"
    heard, _ = await use(Sandbox(bubblewrap, disk_mb=2), code)
    assert "limit of 2 MB of disk" in heard


async def test_the_limit_on_disk_removes_a_container(docker):
    program = Path("docker")
    fill = "[open(f'{each}/big', 'w').write('a' * 3_000_000) for each in __import__('glob').glob('out,/*')]; "
    program.write_text(program.read_text().replace("time.sleep(60)", f"{fill}time.sleep(60)"))
    heard, _ = await use(Sandbox("docker", image="py", folder="out,", disk_mb=2), "print(1)")
    assert "limit of 2 MB of disk" in heard and docker()[-1][:2] == ["rm", "--force"]
