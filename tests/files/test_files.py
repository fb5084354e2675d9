import base64
import csv
import io
import os
import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from files.making import saved

from moot import Agent, InputError, Map, Message, read_file, tool
from moot.testing import ScriptedModel

CLEAN = '项目,完成率,金额,风险\n数据仓库,45.5%,1234.5,"工程师离职, 预算未批"\n移动应用,64%,-0.25,\n'
SEMICOLONS = "项目;完成率;金额;风险\n数据仓库;45,5%;1.234,5;工程师离职, 预算未批\n移动应用;64%;-0,25;\n"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
posix = pytest.mark.skipif(os.name == "nt", reason="needs links and pipes")


def names(task: list[Message]):
    return [message.metadata.get("file") for message in task]


SAVED = {
    "clean": CLEAN,
    "gbk": CLEAN.replace("\n", "\r\n").encode("gbk"),
    "utf-16 and tabs": "\r\n".join(map("\t".join, csv.reader(CLEAN.splitlines()))).encode("utf-16"),
    "bom": CLEAN.encode("utf-8-sig"),
    "semicolons and decimal commas": SEMICOLONS,
    "declared separator": "sep=;\n" + SEMICOLONS,
    "pasted from a chat": f"```csv\n{CLEAN}```\n",
    "empty rows": "\n,,,\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(form):
    message = read_file(saved("数据/周报.CSV", SAVED[form]))
    assert (message.text, message.sender, message.metadata) == (CLEAN, "周报.CSV", {"file": "周报.CSV"})


def test_a_title_stays_above_the_header():
    assert read_file(saved("a.csv", f"第12周;;;\n;;;\n{SEMICOLONS}")).text == f"第12周\n{CLEAN}"


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("a;b\n1.234;x\n2,5;y\n", "a,b\n1234,x\n2.5,y\n"),
        ("a;b\nx;1,5\nStand;02.01.2026\n", "a,b\nx,1.5\nStand,02.01.2026\n"),
        ("a;b\n1,234;2,5\n", "a,b\n1.234,2.5\n"),
        ("a;b\n1.234;2.5\n", "a,b\n1.234,2.5\n"),
        ("a;b\n1,2;01.02.2026\n1,2,3;007\n", 'a,b\n"1,2",01.02.2026\n"1,2,3",007\n'),
        ('a,b\n"1,234",x;y;z\n', 'a,b\n"1,234",x;y;z\n'),
        ("notes\none\ntwo; three\n", "notes\none\ntwo; three\n"),
    ],
)
def test_a_figure_is_rewritten_only_where_the_file_shows_what_it_means(text, read):
    assert read_file(saved("a.csv", text)).text == read


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n\nx;1,234\n", "line 3: the mark in '1,234' could be for thousands or decimals"),
        ("a;b\n1.234;x\n1,5;y\n2.5;z\n", "line 2: the mark in '1.234'"),
        ('a,b\nx,"open\ny,z\n', "line 2: not a valid table"),
        (bytes(range(256)), "not a text file"),
        ("a," * 10_000 + "\n" + "b\n" * 10_000, "expands past the limit"),
        ("\n" * 2_000_001, "limit of 2,000,000 lines"),
    ],
    ids=range(6),
)
def test_a_table_that_cannot_be_read_for_certain_is_refused(content, message):
    with pytest.raises(InputError, match=message):
        read_file(saved("a.csv", content))


def test_any_cells_survive_any_separator():
    chance = random.Random(1)
    for _ in range(200):
        cells = ["x" + "".join(chance.choices(',;|\t\n"1 数', k=3)) + "y" for _ in range(12)]
        rows = [list("abc"), *(cells[start::4] for start in range(4))]
        csv.writer(text := io.StringIO(), delimiter=chance.choice(",;\t")).writerows(rows)
        assert list(csv.reader(io.StringIO(read_file(saved("a.csv", text.getvalue())).text))) == rows


def test_a_damaged_table_loses_no_digit_or_is_refused():
    chance, read = random.Random(2), 0
    for _ in range(300):
        text = "".join(chance.choices([*',;;\t\n\n" .%', "1", "234", "x"], k=25))
        with suppress(InputError):
            assert [*filter(str.isalnum, read_file(saved("a.csv", text)).text)] == [*filter(str.isalnum, text)]
            read += 1
    assert read > 100


@pytest.mark.parametrize("name", ["a.txt", "a.md", "a.json", "Makefile"])
def test_other_text_is_left_as_written(name):
    assert read_file(saved(name, "a;b\r\n\r\n1,234;é".encode("cp1252")), "cp1252").text == "a;b\n\n1,234;é"


def test_an_image_is_known_by_its_content():
    message = read_file(saved("chart.JPG", PNG))
    assert message.image == f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    assert message.metadata == {"file": "chart.JPG"}


async def test_a_path_in_a_task_is_read():
    model = ScriptedModel("Done.")
    await Agent("a", "Read.").run(["Sum up.", saved("a.csv", SEMICOLONS)], model=model)
    assert model.requests[0].last.text == f"Sum up.\n\na.csv:\n{CLEAN}"


@pytest.mark.parametrize("given", [Path, read_file])
async def test_a_folder_is_its_files_without_the_hidden_ones(given):
    for name in ("b.md", "sub/a.txt", ".env", ".git/config", "~$open.docx"):
        saved(f"docs/{name}", "text")
    assert (await tool(names).run(["Read.", given("docs")])).output == [None, "b.md", "sub/a.txt"]


@posix
def test_everything_unreadable_in_a_folder_is_named_and_skipped_and_no_link_leads_out(caplog):
    saved("docs/fine.md", "text"), saved("docs/.env", "key"), saved("docs/a.bin", bytes(range(256)))
    Path("docs/circle").symlink_to(".")
    links = {"file": saved("private/a.md", "key").absolute(), "folder": "../private", "env": ".env", "gone": "nothing"}
    for name, target in links.items():
        Path("docs", name).symlink_to(target)
    os.mkfifo("docs/pipe")
    fine, note = read_file("docs")
    causes = [
        "a.bin is not a text",
        "env is hidden",
        "file leads out",
        "folder leads out",
        "gone: No such",
        "pipe is not",
    ]
    assert (fine.text, note.file, note.metadata) == ("text", None, {"skipped": 6})
    for lines in (note.text.splitlines()[1:], caplog.messages):
        assert all(cause in line for cause, line in zip(causes, lines, strict=True))


async def test_the_team_is_told_of_a_skipped_file_in_the_language_of_the_rest():
    saved("docs/a.md", "固态电池的成本"), saved("docs/sub/坏.pdf", "no")
    model = ScriptedModel("Done.")
    await Agent("a", "Read.").run(["Sum up.", Path("docs").absolute()], model=model)
    assert "无法读取，所以没有附上：\n- sub/坏.pdf is damaged" in model.requests[0].last.text


async def test_a_skipped_file_is_no_item_of_a_map():
    saved("docs/a.md", "a"), saved("docs/b.md", "b"), saved("docs/c.md", "")
    assert (await Map(names).run(Path("docs"))).output == [["a.md"], ["b.md"]]


@pytest.mark.parametrize("name", ["a.md", "a.csv"])
async def test_the_only_readable_file_of_a_folder_is_one_item_of_a_map(name):
    saved(f"docs/{name}", "name\nAl\nBo\n"), saved("docs/bad.pdf", "no")
    assert (await Map(names).run(Path("docs"))).output == [[name]]
    [parts] = (await Map(Map(names)).run(Path("docs"))).output
    assert len(parts) == (3 if name == "a.md" else 2)


@posix
def test_python_shows_a_skipped_file_with_no_setting_up_and_its_name_stays_text():
    saved("docs/a.md", "a"), saved("docs/\x1b[2J\n.md", "")
    command = [sys.executable, "-W", "error", "-c", "import moot; moot.read_file('docs')"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert said == "Skipped a file: docs/\\x1b[2J\\n.md is empty\n"


def test_a_huge_file_does_not_cost_a_folder_its_other_files():
    saved("docs/a.md", "a"), os.truncate(saved("docs/film.mp4", ""), 200 << 20)
    assert "film.mp4 is larger than the limit" in read_file("docs")[-1].text


def test_a_folder_with_nothing_readable_is_an_error():
    saved("docs/a.pdf", "no"), saved("docs/b.md", "")
    with pytest.raises(
        InputError, match=r"nothing in the folder docs can be read:\n.*a.pdf is damaged.*\n.*b.md is empty"
    ):
        read_file("docs")


def test_limits_are_refused():
    for number in range(1001):
        saved(f"many/{number}", "")
    for number in range(5):
        os.truncate(saved(f"heavy/{number}", ""), 32 << 20)
    os.truncate(saved("huge", ""), (32 << 20) + 1)
    saved("deep/" + "a/" * 21 + "b", ""), saved("empty/.env", "")
    limits = {"many": "1,000 files", "heavy": "128 MB", "huge": "32 MB", "deep": "20 levels", "empty": "no files"}
    for path, message in limits.items():
        with pytest.raises(InputError, match=message):
            read_file(path)


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
def test_a_log_with_colour_codes_reads_as_one_without(encoding):
    line = "\x1b[2K\x1b[1;31mERROR\x1b(B\x1b[m 数据仓库的连接已经断开，\x1b[38:5:208m正在重试\x1b[0m [1m]\n"
    text = read_file(saved("build.log", (line * 5).encode(encoding))).text
    assert text == "ERROR 数据仓库的连接已经断开，正在重试 [1m]\n" * 5
