from pathlib import Path

import openpyxl
import pytest

from moot import Agent, InputError, Map, read_file
from moot.testing import ScriptedModel

ROWS = [{"id": "0007", "内容": "crash"}, {"id": "0008", "内容": "line one\nline two, and more"}]


def same(item):
    return item


@pytest.fixture(params=["csv", "jsonl", "xlsx"])
def table(request):
    Path("t.csv").write_text('id,内容\n0007,crash\n0008,"line one\nline two, and more"\n', "utf-8")
    Path("t.jsonl").write_text("".join(f"{row}\n".replace("'", '"') for row in ROWS), "utf-8")
    book = openpyxl.Workbook()
    for row in [ROWS[0], *(row.values() for row in ROWS)]:
        book.active.append([*row])
    book.save("t.xlsx")
    return Path(f"t.{request.param}")


@pytest.mark.parametrize("given", [Path, read_file])
async def test_the_items_of_a_table_are_its_rows(table, given):
    result = await Map(same).run(given(table))
    assert (result.output, result.details["columns"]) == (ROWS, ["id", "内容"])


async def test_the_rest_of_the_task_goes_with_each_row(table):
    result = await Map(Agent("a")).run(["Sort it.", table], model=ScriptedModel(lambda request: request.last.text))
    assert [
        text.startswith("Sort it.") and row["id"] in text for text, row in zip(result.output, ROWS, strict=True)
    ] == [True] * 2


async def test_a_function_takes_columns_by_name(table):
    assert (await Map(lambda id, 内容: id + 内容[0]).run(table)).output == ["0007c", "0008l"]


async def test_several_tables_are_an_item_each(table):
    assert len((await Map(same).run([table, table, table])).output) == 3


async def test_one_column_has_a_header_too_and_the_run_says_which():
    Path("t.csv").write_text("name\nAda\nBo\n")
    run = Map(same).run(Path("t.csv"))
    assert [event.text async for event in run if event.kind == "table"] == ["t.csv has the columns name"]
    assert (await run).output == [{"name": "Ada"}, {"name": "Bo"}]


async def test_a_table_that_plainly_has_no_header_is_refused():
    Path("t.csv").write_text("1,crash\n2,slow\n")
    with pytest.raises(InputError, match="no header"):
        await Map(same).run(Path("t.csv"))


@pytest.mark.parametrize(("name", "lines"), [("t.txt", ["a,b", "c,d"]), ("t.jsonl", ['"a"', '"b"'])])
async def test_a_file_with_no_columns_is_mapped_by_lines(name, lines):
    Path(name).write_text("\n".join(lines))
    assert (await Map(same).run(Path(name))).output == lines
