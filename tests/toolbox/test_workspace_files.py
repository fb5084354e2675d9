import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from toolbox.workspaces import edit, make, read, use, write

from moot import Agent, Files, InputError, Workspace
from moot.teamfile import load
from moot.testing import ScriptedModel, call


async def test_files_are_read_exactly_as_they_are():
    files = {".gitignore": "*.pyc\n", "a.csv": '\ufeffid;名\r\n007; "x" \r\n\r\n', "log": "\x1b[1m\ta\rb\x0c\u2028"}
    make(files)
    assert await use([read(name) for name in files]) == [*files.values()]


async def test_a_range_of_lines_says_where_it_is():
    repo = make({"a": "1\r\n2\x0c\r\n3\r\n4", "empty": ""})
    heard = await use(
        [read("a", start=2, end=3), read(f"{repo}/a", start=4, end=99), read("a", start=5), read("empty")]
    )
    assert heard[:2] == ["2\x0c\r\n3\r\n[lines 2 to 3 of 4]", "4\n[lines 4 to 4 of 4]"]
    assert heard[2:] == ["Error: a has no such lines; it has 4", "(The file is empty.)"]


async def test_the_pages_of_a_long_file_add_up_to_it():
    make({"a": (text := "".join(f"第 {n} 行 = {n * n}\n" for n in range(600))), "wide": "x " * 99_000 + "needle"})
    first, wide, found = await use([read("a"), read("wide"), call("search_files", text="needle")])
    page, _, note = first.rpartition("[")
    (second,) = await use(read("a", start=int(note.partition("start=")[2].rstrip("]"))))
    assert page + second.rpartition("[")[0] == text
    assert "line 1 of 1 is cut" in wide and found.startswith("wide:1: …") and found.endswith("x needle")


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("a.py", "does not exist; there is src/a.py"),
        ("src", "not a file"),
        (".", "not a file"),
        ("pipe", "not a file"),
        ("logo.png", "not text"),
        ("loop", "does not exist"),
        ("src/a.py/b", "does not exist"),
        ("", "not a path"),
        ("a\0", "not a path"),
        ("a/" * 500, "not a path"),
        ("a" * 300, "Error:"),
    ],
    ids=lambda value: value[:20],
)
async def test_what_cannot_be_read_is_explained(path, said):
    repo = make({"src/a.py": "", "logo.png": b"\x89PNG\0"})
    os.mkfifo(repo / "pipe")
    (repo / "loop").symlink_to("loop")
    (heard,) = await use(read(path))
    assert said in heard and str(repo) not in heard


@pytest.mark.parametrize(
    ("glob", "found"),
    [
        ("", ".gitignore a.py src/[id]/页.ts src/b.py src/c/d.py"),
        ("*.py", "a.py src/b.py src/c/d.py"),
        ("./*.py", "a.py"),
        ("src/*.py", "src/b.py"),
        ("src/**/*.{py,ts}", "src/[id]/页.ts src/b.py src/c/d.py"),
        ("src/c/", "src/c/d.py"),
        ("src/[id]", "src/[id]/页.ts"),
        ("node_modules/p", "node_modules/p/e.py"),
        ("*.go", "No file matches *.go."),
    ],
)
async def test_files_are_listed_by_glob_without_caches_or_packages(glob, found):
    names = ".gitignore a.py src/b.py src/c/d.py src/[id]/页.ts node_modules/p/e.py __pycache__/a.pyc env/pyvenv.cfg"
    make(dict.fromkeys(names.split(), ""))
    assert (await use(call("list_files", glob=glob)))[0].split() == found.split()


async def test_a_long_listing_starts_at_the_top_and_says_where_the_rest_is():
    make({"z.md": "", **{f"data/{n}": "" for n in range(300)}})
    assert (await use(call("list_files")))[0].endswith("z.md\n[and 101 more, in data/ (101)]")


async def test_search_gives_each_line_once_with_its_number():
    make(
        {
            "a.py": "x\r\nf(a.*) F(A.*)\r\ny\r\n",
            "b.txt": "\n\n固态电池的成本很高 f(a.*)".encode("gbk"),
            "c": b"f(a.*)\0",
        }
    )
    asked = [{"text": "f(a.*)"}, {"text": "*)\ny", "glob": "*.py"}, {"text": "f(a.+)"}]
    assert await use([call("search_files", **each) for each in asked]) == [
        "a.py:2: f(a.*) F(A.*)\nb.txt:3: 固态电池的成本很高 f(a.*)",
        "a.py:2: f(a.*) F(A.*)",
        "No line holds that text.",
    ]


async def test_a_name_that_is_not_unicode_breaks_nothing():
    make({os.fsdecode(b"\xff.txt"): "a"})
    assert await use([call("list_files"), call("search_files", text="a")]) == ["\\xff.txt", "\\xff.txt:1: a"]


@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-be"), ("", "gbk")]
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
async def test_edits_and_writes_keep_the_line_ends_the_encoding_and_the_mode(mark, encoding, end):
    def saved(text):
        return (mark + text.replace("\n", end)).encode(encoding)

    repo = make(dict.fromkeys("ab", saved("# 计算订单的总价和运费\nx = 1\ny = 2")))
    for name in "ab":
        (repo / name).chmod(0o751)
    heard = await use([edit("a", "运费\nx = 1\n", "税\nx = 3\n\n"), write("b", "你好\n")])
    assert heard == ["Edited a at line 1.", "Wrote b."]
    assert [(repo / name).read_bytes() for name in "ab"] == [
        saved("# 计算订单的总价和税\nx = 3\n\ny = 2"),
        saved("你好\n"),
    ]
    assert [each.stat().st_mode & 0o777 for each in repo.iterdir()] == [0o751, 0o751]


async def test_an_edit_leaves_mixed_line_ends_and_stray_bytes_alone():
    repo = make({"a": b"\x81\xff a\nb\r\nc\nd\r\n"})
    await use(edit("a", "\nb\nc\nd", "\nb\nc\nD"))
    assert (repo / "a").read_bytes() == b"\x81\xff a\nb\r\nc\nD\r\n"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("x", "y", "more than once, at lines 1, 2"),
        ("aa", "b", "more than once, at lines 3, 3"),
        ("  return x+1", "y", "Line 2 is the nearest:\n\treturn x + 1"),
        ("", "y", "`old` is empty"),
        ("aaa", "aaa", "the same"),
        ("aaa", "😀", "which has no '😀'"),
    ],
)
async def test_an_edit_that_is_not_exact_changes_nothing(old, new, said):
    repo = make({"a": (raw := b"def f(x):\n\treturn x + 1\naaa # le caf\xe9 est tr\xe8s bon\n")})
    assert said in (await use(edit("a", old, new)))[0] and (repo / "a").read_bytes() == raw


async def test_new_files_get_their_folders_and_are_listed_on_the_result():
    repo, model = make({}), ScriptedModel(write("新/b/.gitignore", "a\r\nb\n"), "Done.")
    result = await Agent("Coder", tools=[Workspace("repo")]).run("Go.", model=model)
    assert [Path(each) for each in result.files] == [repo / "新/b/.gitignore"]
    assert Path(result.files[0]).read_bytes() == b"a\r\nb\n"


async def test_an_edit_through_a_link_keeps_the_link():
    repo = make({"a": "1"})
    (repo / "b").symlink_to("a")
    await use(edit("b", "1", "2"))
    assert (repo / "b").is_symlink() and (repo / "a").read_text() == "2"


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file away")
async def test_root_leaves_files_with_the_owner_of_the_folder():
    repo = make({"a": "1"})
    for path in (repo, repo / "a"):
        os.chown(path, 1234, 1234)
    await use([edit("a", "1", "2"), write("b/c")])
    assert {each.stat().st_uid for each in repo.rglob("*")} == {1234}


async def test_the_calls_of_one_turn_take_effect_in_their_order():
    make({})
    heard = await use([write("a", "0"), *(edit("a", str(n), str(n + 1)) for n in range(5)), read("a")])
    assert heard[-1] == "5"


async def test_edits_of_one_file_from_several_threads_are_all_kept():
    repo = make({"a": "".join(f"<{n}>" for n in range(30))})
    turns = [[edit("a", f"<{n}>", "x") for n in range(first, 30, 3)] for first in range(3)]
    await asyncio.gather(*(asyncio.to_thread(asyncio.run, use(turn, journal=False)) for turn in turns))
    assert (repo / "a").read_text() == "x" * 30


KILLED = """
import os, signal, sys
from moot import Agent, Workspace
from moot.testing import ScriptedModel, call

def replace(*paths, real=os.replace):
    if sys.argv[1] == "after":
        real(*paths)
    os.kill(os.getpid(), signal.SIGKILL)

os.replace = replace
model = ScriptedModel(call("edit_file", path="a", old="one", new="one two"))
Agent("Coder", tools=[Workspace("repo")]).run("Go.", id="it", model=model).wait()
"""


@pytest.mark.parametrize(
    ("when", "meanwhile", "left", "said"),
    [("before", "", "one two", "Edited"), ("after", "", "one two", "Edited"), ("before", "one!", "one!", "someone")],
)
async def test_an_edit_that_a_crash_cut_short_is_made_exactly_once(when, meanwhile, left, said):
    repo = make({"a": "one"})
    assert subprocess.run([sys.executable, "-c", KILLED, when]).returncode == -signal.SIGKILL
    if meanwhile:
        (repo / "a").write_text(meanwhile)
    model = ScriptedModel(lambda request: request.last.text)
    result = await Agent("Coder", tools=[Workspace("repo")]).resume("it", model=model)
    assert said in result.text and (repo / "a").read_text() == left
    assert meanwhile or [each.name for each in repo.iterdir()] == ["a"]


async def test_a_replay_touches_nothing():
    repo, agent = make({"a": "1"}), Agent("Coder", tools=[Workspace("repo")])
    await agent.run("Go.", id="it", model=ScriptedModel([edit("a", "1", "2"), write("b")], "Done."))
    make({"a": "1", "b": "mine"})
    assert (await agent.replay("it")).text == "Done."
    assert [(repo / name).read_text() for name in "ab"] == ["1", "mine"]


async def test_a_chinese_task_gets_chinese_errors():
    make({"a": "1"})
    missing, unmatched = await use([read("b"), edit("a", "2", "3")], task="请修好这个项目。")
    assert "不存在" in missing and "没有做任何修改" in unmatched


async def test_options_choose_the_tools_and_their_names():
    make({})
    tools, model = (
        [Workspace("repo", write=False, commands=False, prefix="code_"), Files("repo")],
        ScriptedModel("Done."),
    )
    await Agent("Reader", tools=tools).run("Go.", model=model)
    names = ["list_files", "search_files", "read_file"]
    assert {tool.name for tool in model.requests[0].setup.tools} == {*names, *(f"code_{name}" for name in names)}


@pytest.mark.parametrize("entry", ["repo", "{folder: repo, read_only: tests, env: {DEBUG: 1}, seconds: 5}"])
async def test_a_team_file_names_the_folder_beside_it(entry):
    make({"team.yaml": f"agents: {{coder: {{tools: [workspace: {entry}]}}}}\nteam: coder", "repo/a": "here"}, "far")
    model = ScriptedModel(read("a"), lambda request: request.last.text)
    assert (await load("far/team.yaml").member.run("Go.", model=model)).text == "here"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"folder": "missing"}, "not a folder"),
        ({"folder": ""}, "not a folder"),
        ({"folder": "repo/.git/hooks"}, "belongs to git"),
        ({"isolation": "monty"}, "unknown isolation"),
        ({"isolation": "docker"}, "image"),
        ({"seconds": 0}, "seconds"),
        ({"hidden": ["!a"]}, "hidden takes patterns"),
        ({"readable": ["."]}, "contains the workspace"),
        ({"env": {"A=B": "c"}}, "env takes"),
    ],
)
def test_wrong_options_are_refused(options, said):
    make({".git/hooks/a": ""})
    with pytest.raises(InputError, match=said):
        Workspace(**{"folder": "repo"} | options)
