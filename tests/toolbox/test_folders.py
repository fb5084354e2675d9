import os
import subprocess
import sys
from pathlib import Path

import pytest

from moot import Agent, Files, InputError, Sandbox
from moot.teamfile import load
from moot.testing import MockService, ScriptedModel, call

LONG = "".join(f"第{number}行\n" for number in range(1500))


@pytest.fixture(autouse=True)
def docs(apart):
    files = {"docs/a.csv": "item;price\nTea;1,5\n", "docs/sub/long.md": LONG, "docs/.env": "KEY", "docs2/key.md": "KEY"}
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode())


async def answer(files, tool, **arguments):
    model = ScriptedModel(call(tool, **arguments), "Done.")
    await Agent("clerk", "Work.", tools=[files]).run("Go.", model=model)
    return model.requests[1].last.text


async def test_files_are_listed_and_read_with_the_same_readers_a_page_at_a_time():
    files = Files("docs")
    assert await answer(files, "list_files") == "a.csv\nsub/"
    assert await answer(files, "read_file", path="a.csv") == "item,price\nTea,1.5\n"
    first, _, note = (await answer(files, "read_file", path="sub/long.md")).rpartition("\n[")
    assert note.endswith("start=6000]")
    assert first + await answer(files, "read_file", path="sub/long.md", start=6000) == LONG
    Path("docs/a.csv").write_text("changed")
    assert await answer(files, "read_file", path="a.csv") == "changed\n"


async def test_a_search_gives_places_to_read_and_names_what_it_could_not_search():
    Path("docs/bad.pdf").write_text("no")
    found = await answer(Files("docs"), "search_files", text="第1400行")
    assert found.startswith("1 found") and f"sub/long.md, start={LONG.index('第1400行') - 100}:" in found
    assert "Not searched: bad.pdf is damaged" in found
    assert (await answer(Files("docs"), "search_files", text="tea", path="a.csv")).startswith("1 found")


@pytest.mark.skipif(os.name == "nt", reason="needs links")
@pytest.mark.parametrize(
    "path", ["../docs2/key.md", "..\\docs2\\key.md", "HERE/docs2/key.md", "out/key.md", "link", "new", ".env", "env"]
)
async def test_no_path_leads_out_or_to_a_hidden_file(path):
    for name, target in {"out": "../docs2", "link": "../docs2/key.md", "new": "../docs2/new", "env": ".env"}.items():
        Path("docs", name).symlink_to(target)
    files, path = Files("docs", write=True), path.replace("HERE", str(Path.cwd()))
    tools = {
        "read_file": {},
        "list_files": {},
        "search_files": {"text": "K"},
        "write_file": {"text": "", "overwrite": True},
    }
    for tool, more in tools.items():
        said = await answer(files, tool, path=path, **more)
        assert said.startswith("Error") and ("leads out" in said or "hidden" in said)
    assert (await answer(files, "search_files", text="KEY")).startswith("0 found")
    assert [each.read_text() for each in (*Path("docs2").iterdir(), Path("docs/.env"))] == ["KEY", "KEY"]


async def test_nothing_is_written_unless_asked_and_nothing_is_overwritten_by_accident():
    assert "unknown tool" in await answer(Files("docs"), "write_file", path="b.md", text="x")
    assert "not in a folder that may" in await answer(Files("docs", write="out"), "write_file", path="docs/b", text="x")
    files = Files("docs", write=True)
    assert "exists" in await answer(files, "write_file", path="a.csv", text="x")
    assert "only text" in await answer(files, "write_file", path="a.docx", text="x")
    assert "Tea" in Path("docs/a.csv").read_text() and len(list(Path("docs").iterdir())) == 3
    await answer(files, "write_file", path="a.csv", text="x", overwrite=True)
    assert Path("docs/a.csv").read_text() == "x"


async def test_among_several_folders_a_path_starts_with_the_name_of_one():
    files = Files(["docs", "docs2"], write="out")
    assert await answer(files, "list_files") == "docs/\ndocs2/\nout/"
    assert "docs2/key.md, start=0: KEY" in await answer(files, "search_files", text="key")
    assert "unknown folder" in await answer(files, "read_file", path="a.csv")


@pytest.mark.parametrize("folders", ["missing", "docs/a.csv", [], "", ["docs/sub", "sub"]])
def test_wrong_folders_are_refused_at_once(folders):
    Path("sub").mkdir()
    with pytest.raises(InputError, match="folder"):
        Files(folders)


def test_a_tilde_is_the_home_folder(monkeypatch, tmp_path):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    model = ScriptedModel(call("write_file", path="out/a.txt", text="hello"), "Done.")
    Agent("a", model=model, tools=[Files("~", write="~/out")]).run("Write.").wait()
    assert (home / "out" / "a.txt").read_text() == "hello"


def test_the_command_takes_files_and_lists_those_that_were_skipped_or_written():
    Path("docs2/a.csv").write_text("other"), Path("docs2/bad.pdf").write_text("no")
    with MockService(call("write_file", path="out/新/报告.md", text="好"), "Done.") as service:
        Path("team.yaml").write_text(
            f'models: {{default: {{name: mock, base_url: "{service.url}"}}}}\n'
            "team: {agent: clerk, instructions: Work., tools: [{files: docs, write: out}]}"
        )
        command = [sys.executable, "-m", "moot", "run", "team.yaml", "--file", "docs2", "--file", "docs/a.csv"]
        done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr
    assert (
        "docs2/a.csv:\nother" in (sent := service.requests[0]["messages"][-1]["content"])
        and "docs/a.csv:\nitem,price" in sent
    )
    assert "Skipped a file: docs2/bad.pdf is damaged" in done.stderr and "- bad.pdf is damaged" in sent
    assert f"wrote {Path('out/新/报告.md').resolve()}\n" in done.stderr
    assert Path("out/新/报告.md").read_text("utf-8") == "好"


async def test_a_folder_in_a_team_file_is_relative_to_that_file():
    Path("docs/team.yaml").write_text("team: {agent: clerk, instructions: Work., tools: [{files: [sub], write: out}]}")
    model = ScriptedModel(call("write_file", path="out/a.md", text="x"), "Done.")
    result = await load("docs/team.yaml").member.run("Go.", model=model)
    assert [Path(each) for each in result.files] == [Path("docs/out/a.md").resolve()]


async def test_an_error_does_not_show_where_the_folder_is():
    Path("docs", *"d" * 22).mkdir(parents=True)
    searched = await answer(Files("docs"), "search_files", text="x", path="d")
    listed = await answer(Files("docs"), "list_files", path="missing")
    assert "./d has folders nested" in searched and "cannot list ./missing" in listed
    assert str(Path.cwd()) not in searched + listed


async def test_two_sources_of_tools_may_have_the_same_name():
    Path("notes").mkdir()
    model = ScriptedModel("fine")
    await Agent("a", model=model, tools=[Files("notes"), Sandbox(name="files")]).run("x")
    assert {"read_file", "files"} <= {spec.name for spec in model.requests[0].setup.tools}
