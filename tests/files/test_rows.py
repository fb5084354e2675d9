import csv
import io
import json
import random
import tracemalloc
from pathlib import Path

import pytest

from moot import InputError, Message, read_file, read_table
from moot.ext import table_in, table_in_text

CLEAN = '编号,评论,金额\n0007,"送货很快, 包装也好\n下次还买",120万元\n0008,=1+1,5\n'
ROWS = [
    {"编号": "0007", "评论": "送货很快, 包装也好\n下次还买", "金额": "120万元"},
    {"编号": "0008", "评论": "=1+1", "金额": "5"},
]


def saved(content, name="a.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def with_separator(separator):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(csv.reader(io.StringIO(CLEAN)))
    return text.getvalue()


@pytest.fixture(params=["file", "message"])
def read(request):
    return read_table if request.param == "file" else lambda path: table_in(read_file(path))


SAVED = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "gbk": CLEAN.replace("\n", "\r\n").encode("gbk"),
    "utf-16 and tabs": with_separator("\t").encode("utf-16"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons": with_separator(";"),
    "declared separator": "sep=|\n" + with_separator("|"),
    "pasted from a chat": f"```csv\n{CLEAN}```\n",
    "blank rows": "\n,,\n" + CLEAN.replace("万元\n", "万元\n\n,,\n") + "\n\n",
    "a title": "十月的评论\n" + CLEAN,
    "titles from a spreadsheet": "十月的评论,,\n制表人：张三,,日期：2026-10-01\n,,\n" + CLEAN,
    "comments": "# exported by the shop, for October, in full\n" + CLEAN,
    "empty columns": ',编号,评论,金额,\n,0007,"送货很快, 包装也好\n下次还买",120万元,\n,0008,=1+1,5,\n',
    "joined files": CLEAN.replace("0008", "编号,评论,金额\n0008"),
}


@pytest.mark.parametrize("form", SAVED)
def test_rows_read_the_same_however_they_were_saved(form, read):
    table = read(saved(SAVED[form]))
    assert (table.columns, len(table), [*table]) == (["编号", "评论", "金额"], 2, ROWS)


@pytest.mark.parametrize(
    ("text", "columns", "first"),
    [
        ("a,a,a (2),a\n1,2,3,4\n", ["a", "a (3)", "a (2)", "a (4)"], ["1", "2", "3", "4"]),
        (",text\n0,hello\n1,bye\n", ["column 1", "text"], ["0", "hello"]),
        (",text\nx,hello\ny,bye\n", ["column 1", "text"], ["x", "hello"]),
        ("id,,text\n1,x,hello\n", ["id", "column 2", "text"], ["1", "x", "hello"]),
        ("a,b,c\n1\n2,3,4\n", ["a", "b", "c"], ["1", "", ""]),
        ("a,b\n1,2,,\n", ["a", "b"], ["1", "2"]),
        ('"unit\nprice", b \n1,2\n', ["unit price", "b"], ["1", "2"]),
        ('text\n"Hello, you"\ntext\n\nBye; now\n', ["text"], ["Hello, you"]),
        ("Region,2025,2026\nNorth,1,2\n", ["Region", "2025", "2026"], ["North", "1", "2"]),
        ("name,1,2,3\nAnn,8,8,7\n", ["name", "1", "2", "3"], ["Ann", "8", "8", "7"]),
        ("Exported:,2026-01-02\n\nid,text\n1,a\n", ["id", "text"], ["1", "a"]),
        ("Our staff\nname,town\nAnn,Rome\nBo,Oslo\n", ["name", "town"], ["Ann", "Rome"]),
        (",2025,,2026,\nArea,Q1,Q2,Q1,Q2\nx,1,2,3,4\n", ["Area", "2025 Q1", "2025 Q2", "2026 Q1", "2026 Q2"], None),
    ],
)
def test_the_header_is_found_and_every_column_has_a_name_of_its_own(text, columns, first, read):
    table = read(saved(text))
    assert table.columns == columns
    assert first is None or [*next(iter(table)).values()] == first


def test_what_stands_above_the_header_is_kept_apart():
    assert read_table(saved(f"Week 12,,\n{CLEAN}")).left_out == ["Week 12"]
    assert read_table(saved("All our questions\n\nquestion\nWhy?\nHow?\n")).left_out == ["All our questions"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text\n1,fine\n2,late, again\n", "line 3: this row has more cells than the header on line 1"),
        ("text\nHello, you\nBye\nSee you\n", "line 2: this row has more cells"),
        ('a,b\nx,"open\ny,z\n', "line 2: not a valid table"),
        ("1,crash\n2,slow\n", "seems to have no header"),
        ("2026-01-02,crash\n2026-01-03,slow\n", "seems to have no header"),
        (bytes(range(256)), "not a text file"),
        ("\n,,\n", "is empty|no text"),
    ],
    ids=range(7),
)
def test_a_table_that_cannot_be_read_for_certain_is_refused(content, message, read):
    with pytest.raises(InputError, match=message):
        read(saved(content))


def test_a_wrong_name_sheet_or_encoding_is_refused():
    for path, options, message in [
        ("gone.csv", {}, "cannot read gone.csv: No such file"),
        (saved("a", "a.txt"), {}, "must end in one of .xlsx"),
        (saved(CLEAN), {"sheet": "May"}, "not a workbook"),
        (saved(CLEAN), {"encoding": "ascii"}, "cannot read a.csv as ascii"),
        (saved(CLEAN), {"encoding": "klingon"}, "unknown encoding"),
    ]:
        with pytest.raises(InputError, match=message):
            read_table(path, **options)


def test_an_encoding_is_told_from_far_down_a_file():
    table = read_table(saved(("id,text\n" + f"1,{'plain ' * 50}\n" * 4000 + "2,送货很快，包装也很好\n").encode("gbk")))
    assert [*table][-1]["text"] == "送货很快，包装也很好"


def test_cells_are_as_they_were_saved():
    table = read_table(saved('id;price;note;more\n="007";1,50;"  x ";\n'))
    assert [*table] == [{"id": "007", "price": "1,50", "note": "x", "more": ""}]
    assert [cell.value for cell in next(table.cells())] == ["007", "1,50", "  x ", None]


def test_any_cells_survive_any_separator():
    chance = random.Random(1)
    for _ in range(100):
        cells = ["x" + "".join(chance.choices(',;|\t\n"1 数', k=3)) + "y" for _ in range(12)]
        rows = [cells[start::4] for start in range(4)]
        csv.writer(text := io.StringIO(), delimiter=chance.choice(",;\t")).writerows([list("abc"), *rows])
        assert [[*row.values()] for row in read_table(saved(text.getvalue()), encoding="utf-8")] == rows


def test_json_lines_keep_their_values_and_share_their_keys(read):
    table = read(saved('\ufeff{"id": 7, "tags": ["a\u2028b"]}\r\n\r\n{"id": "0008", "好": true}', "a.jsonl"))
    assert [*table] == [{"id": 7, "tags": ["a\u2028b"], "好": None}, {"id": "0008", "tags": None, "好": True}]
    assert [cell.text for cell in next(table.cells())] == ["7", json.dumps(["a\u2028b"], ensure_ascii=False), ""]


@pytest.mark.parametrize(("line", "message"), [('{"a": ', "line 2: not valid JSON"), ("[1]", "line 2: each line")])
def test_a_bad_json_line_is_named(line, message, read):
    with pytest.raises(InputError, match=message):
        read(saved('{"a": 1}\n' + line, "a.jsonl"))


def test_a_long_table_is_not_held_in_memory_and_outlives_its_file():
    path = saved("id,text\n" + "".join(f"{n},{n}{'x' * 2000}\n" for n in range(10_000)))
    read_table(saved(CLEAN, "warm.csv"))
    tracemalloc.start()
    table = read_table(path)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    path.unlink()
    assert held < 2e6
    assert [(a["id"], b["id"]) for a, b in zip(table, table, strict=True)] == [(f"{n}", f"{n}") for n in range(10_000)]


def test_only_a_table_file_gives_a_table():
    assert table_in(Message(CLEAN)) is table_in(read_file(saved(CLEAN, "a.txt"))) is None


PASTED = {
    "markdown": "| Project | Done |\n|:--|--:|\n| **A** | 92% |\n| B, C | 5% |",
    "markdown without edges": "Project | Done\n--- | ---\nA | 92%\nB, C | 5%",
    "tabs": "Project\tDone\r\nA\t92%\r\nB, C\t5%",
    "commas": 'Project,Done\nA,92%\n\n"B, C",5%',
    "commas and spaces": 'Project, Done\nA, 92%\n"B, C", 5%',
    "Chinese commas": "Project，Done\nA，92%\nB, C，5%",
    "a fence": "```csv\nProject;Done\nA;92%\nB, C;5%\n```",
}


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
@pytest.mark.parametrize("form", PASTED)
def test_a_pasted_table_is_found_among_other_words(form, gap):
    table = table_in_text(gap.join(["Hello, here are the figures:", PASTED[form], "Thank you"]))
    assert [*table] == [{"Project": "A", "Done": "92%"}, {"Project": "B, C", "Done": "5%"}]
    assert table.left_out == ["Hello, here are the figures:", "Thank you"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "one\ntwo",
        "项目A完成率92%，同比增长12%\n项目B完成率80%，同比下降3%",
        "A is 92% done, up 12%\nB is 80% done, down 3%",
        "Hello Ann, thanks\nSee you, Bob",
        "你好，请写周报\n谢谢，辛苦了",
    ],
)
def test_sentences_are_no_table(text):
    assert table_in_text(text) is None


@pytest.mark.parametrize(("row", "message"), [("B,5%,x", "more cells"), ('B,"5%\nC,6%', "not a valid table")])
def test_a_bad_row_of_a_pasted_table_is_refused_with_its_line(row, message):
    with pytest.raises(InputError, match=f"the pasted table, line 4: .*{message}"):
        table_in_text(f"Figures\nProject,Done\nA,92%\n{row}")


@pytest.mark.parametrize("name", ["name", "编号"])
def test_a_header_that_names_only_its_first_column_is_no_title(name):
    assert len(read_table(saved(f"{name},,\nAnn,red,tall\nBo,blue,short\nCy,green,tall\n"))) == 3
