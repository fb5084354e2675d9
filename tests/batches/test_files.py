"""What the table of results holds, and which files may be replaced by it."""

import csv
import json
import stat
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest
from openpyxl.utils.escape import unescape

from moot import InputError, Map, Parallel, read_table, tool

TRICKY = ["0007", "110101199003077777", "=1+1", "+86 138", "-x", "@SUM(A1)", "#N/A", '一,"二"\n三', "<r>x</r>"]


def echo(row: dict) -> dict:
    return {"copy": row["text"]}


def sheet_of(path="out.xlsx"):
    return openpyxl.load_workbook(path).active


def lines_of(path="out.jsonl"):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def save(path, header, rows):
    if path.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in [header, *rows]:
            book.active.append(row)
        for cell in (cell for row in book.active for cell in row if cell.data_type in "fe"):
            cell.data_type = "s"
        book.save(path)
    elif path.endswith(".jsonl"):
        Path(path).write_text("".join(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in rows))
    else:
        with Path(path).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows])


@pytest.mark.parametrize("table", ["in.csv", "in.xlsx", "in.jsonl"])
async def test_text_stays_text_in_every_pairing(desk, table):
    save(table, ["n", "text"], [["a", text] for text in TRICKY])
    for out in ("out.xlsx", "out.jsonl", "out.csv"):
        await desk.run(echo, table, out)
    cells = [row[1:3] for row in sheet_of().iter_rows(min_row=2)]
    assert [[(cell.value, cell.data_type) for cell in row] for row in cells] == [[(text, "s")] * 2 for text in TRICKY]
    assert [(row["text"], row["copy"]) for row in lines_of()] == [(text, text) for text in TRICKY]
    guarded = [f"'{text}" if text[0] in "=+-@" else text for text in TRICKY]
    assert desk.column("text") == desk.column("copy") == guarded


async def test_a_csv_file_is_marked_as_utf8_and_says_what_it_guarded(desk):
    save("in.csv", ["=名称", "text"], [["甲", text] for text in ["-5", "+1.5e3", "-", "-12%", "-2+3"]])
    report = await desk.run(echo)
    assert Path("out.csv").read_bytes().startswith("\ufeff'=名称,text,copy,status,error,run\r\n".encode())
    assert desk.column("text") == ["-5", "+1.5e3", "-", "-12%", "'-2+3"]
    assert "3 cells" in report.notes[0]


async def test_a_workbooks_cells_keep_their_types_and_formats(desk):
    given = [(7, "0000"), (0.12345, "0%"), (datetime(2026, 3, 1), "yyyy-mm-dd"), (True, "General"), (None, "General")]
    book = openpyxl.Workbook()
    book.active.append(["id", "share", "day", "ok", "blank", "text"])
    book.active.append([*(value for value, _ in given), 2.5])
    for cell, (_, number_format) in zip(book.active[2], given, strict=False):
        cell.number_format = number_format
    book.save("in.xlsx")
    for out in ("out.xlsx", "out.csv", "out.jsonl"):
        await desk.run(echo, "in.xlsx", out)
    assert [(cell.value, cell.number_format) for cell in sheet_of()[2][:5]] == given
    assert (desk.column("id"), desk.column("day")) == (["0007"], ["2026-03-01"])
    assert [lines_of()[0][name] for name in ("id", "ok", "blank", "text")] == ["0007", True, "", 2.5]


async def test_json_values_keep_their_types_and_their_digits(desk):
    values = [12, 123456789012, 2**70, 0.5, False, None, ["甲"], {"a": 1}]
    save("in.jsonl", ["n", "text"], [*enumerate(values)])
    for out in ("out.xlsx", "out.jsonl"):
        await desk.run(echo, "in.jsonl", out)
    assert [(row["text"], row["copy"]) for row in lines_of()] == [(value, value) for value in values]
    column = sheet_of()["C"][1:]
    assert [cell.value for cell in column] == [12, 123456789012, str(2**70), 0.5, False, None, '["甲"]', '{"a": 1}']
    assert column[1].number_format == "0"


async def test_control_characters_are_escaped_as_excel_does_it(desk):
    text = " bell\x07 escape\x1b nul\x00 _x0041_ \r\n\uffff "
    desk.write(1)
    await desk.run(tool(lambda row: text, name="f"), out="out.xlsx")
    assert unescape(sheet_of()["B2"].value) == text


@pytest.mark.parametrize("unit", ["长", "😀", "\x07"])
async def test_a_text_too_long_for_a_cell_goes_on_in_further_columns(desk, unit):
    desk.write(["a", "b"])
    report = await desk.run(tool(lambda row: unit * (70_000 if row["text"] == "b" else 1), name="f"), out="out.xlsx")
    header, _, row = sheet_of().values
    assert header[:6] == ("text", "output", "status", "error", "run", "output (part 2)")
    assert all(len(piece.encode("utf-16-le")) <= 2 * 32_767 for piece in (row[1], *row[5:]))
    assert "".join(map(unescape, (row[1], *row[5:]))) == unit * 70_000
    assert "too long for a cell" in report.notes[0]


async def test_no_column_takes_anothers_name(desk):
    save("in.csv", ["Status", "kind", "output_kind"], [["open", "a", "b"]])
    report = await desk.run(tool(lambda row: {"kind": "c", "error": "d", "": "e"}, name="f"))
    [row] = desk.rows()
    assert [*row.items()][:-1] == [
        *{"Status": "open", "kind": "a", "output_kind": "b"}.items(),
        *{"output_kind_2": "c", "output_error": "d", "output_": "e", "row_status": "done", "error": ""}.items(),
    ]
    assert len(report.notes) == 4


async def test_several_members_outputs_are_named_after_them(desk):
    desk.write(1)
    await desk.run(Parallel([echo, desk.agent]))
    assert (desk.column("echo.copy"), desk.column("clerk")) == (["t1"], ["T1"])


async def test_outputs_whose_keys_are_data_stay_in_one_column(desk):
    desk.write(2)
    await desk.run(tool(lambda row: {f"{row['text']}-{n}": n for n in range(150)}, name="f"))
    assert json.loads(desk.column("output")[1])["t2-149"] == 149


async def test_a_row_that_is_done_with_something_left_out_has_a_note(desk):
    save("in.jsonl", ["items"], [[[1, 0]]])
    await desk.run(Map(tool(lambda n: 1 / n, name="f"), on_error="keep"), "in.jsonl")
    assert desk.column("note") == ["1 of 2 items failed"]


async def test_rows_of_totals_and_units_are_run_and_pointed_out(desk):
    save("in.csv", ["text", "amount"], [["", "万元"], ["Total", "a word"], ["甲", "5"], ["合计", "5"]])
    report = await desk.run(echo)
    assert [note.partition(";")[0] for note in report.notes] == [
        "row 1 looks like a row of units",
        "row 4 looks like a total",
    ]
    assert report.rows["done"] == 4


async def test_a_table_with_no_rows_gives_its_header(desk):
    desk.write(0)
    assert (await desk.run()).status == "done"
    assert read_table("out.csv").columns == ["text", "status", "error", "run"]


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("in.csv", "the table that is being read"),
        ("link.csv", "the table that is being read"),
        ("nowhere/out.csv", "cannot write nowhere/out.csv"),
        ("folder.csv", "not an ordinary file"),
        ("out.xls", r"must end in \.xlsx"),
        ("x" * 300 + ".csv", "cannot write"),
    ],
)
async def test_an_out_that_cannot_be_written_is_found_before_anything_is_spent(desk, out, message):
    desk.write(1)
    Path("link.csv").symlink_to("in.csv")
    Path("folder.csv").mkdir()
    with pytest.raises(InputError, match=message):
        await desk.run(out=out, overwrite=True)
    assert (desk.asked, [*Path().glob(".moot-*")]) == ([], [])


async def test_a_file_of_yours_is_replaced_only_when_you_say_so(desk):
    desk.write(1)
    Path("out.csv").write_text("Mine.")
    Path("out.csv").chmod(0o600)
    with pytest.raises(InputError, match="--overwrite"):
        await desk.run()
    assert (desk.asked, Path("out.csv").read_text()) == ([], "Mine.")
    await desk.run(overwrite=True)
    assert (desk.column("output"), stat.S_IMODE(Path("out.csv").stat().st_mode)) == (["T1"], 0o600)


async def test_results_that_you_edit_while_the_job_runs_are_kept(desk):
    desk.write(2)
    await desk.run(first=1)
    with pytest.raises(InputError, match="edited since"):
        await desk.run(on_progress=lambda report: Path("out.csv").write_text("Reviewed."))
    assert Path("out.csv").read_text() == "Reviewed."
    assert ((await desk.run(out="other.csv")).status, desk.asked) == ("done", [])


async def test_another_jobs_results_are_kept_and_that_job_is_named(desk):
    desk.write(1)
    job = (await desk.run()).id
    Path("in.csv").rename("moved.csv")
    with pytest.raises(InputError, match=f"--id {job}"):
        await desk.run(table="moved.csv")
    assert ((await desk.run(table="moved.csv", id=job)).status, desk.asked) == ("done", [])


async def test_a_reader_of_the_old_file_never_sees_half_of_the_new(desk):
    desk.write(2)
    await desk.run(first=1)
    before = Path("out.csv").read_bytes()
    with Path("out.csv").open("rb") as opened:
        await desk.run()
        assert opened.read() == before != Path("out.csv").read_bytes()
