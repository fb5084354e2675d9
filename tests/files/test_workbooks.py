import csv
import random
import re
import struct
from contextlib import suppress
from datetime import datetime, time, timedelta
from pathlib import Path

import pytest
from files.making import saved, unzipped, zipped
from openpyxl import Workbook

from moot import InputError, read_file, read_table
from moot.ext import table_in

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
COMPOUND = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)
SHEET = "xl/worksheets/sheet1.xml"


def edited(path, part, old, new):
    parts = unzipped(path)
    assert re.search(old, parts[part])
    return zipped(path, parts | {part: re.sub(old, new, parts[part])})


def xlsx(*cells):
    book = Workbook()
    for column, (value, style) in enumerate(cells, 2):
        book.active.cell(3, column, value).number_format = style
    book.save("a.XLSX")
    return Path("a.XLSX")


def grid(*rows, merged=(), change=lambda sheet: None):
    sheet = (book := Workbook()).active
    for row in rows:
        sheet.append(row)
    for each in merged:
        sheet.merge_cells(each)
    change(sheet)
    book.save("a.xlsx")
    return Path("a.xlsx")


def with_rows(xml):
    return zipped("b.xlsx", unzipped(xlsx((1, "0"))) | {SHEET: f'<worksheet xmlns="{MAIN}">{xml}</worksheet>'})


def xls():
    """Records of Excel 97: a sheet S with a header, then a hidden row of a percentage, a date and a duration."""

    def record(kind, layout="", *values):
        return struct.pack(f"<HH{layout}", kind, struct.calcsize(f"<{layout}"), *values)

    styles = b"".join(record(0xE0, "HH16x", 0, style) for style in (0, 9, 14, 46))
    start = record(0x809, "HH12x", 0x600, 5) + styles
    start += record(0x85, "I2xBxc", len(start) + 17, 1, b"S") + record(0xA)
    cells = record(0x208, "H4xH4xi", 1, 255, 0x20)
    for column, (name, number) in enumerate({b"Rate": 0.82, b"Date": 46024, b"Time": 1.5}.items()):
        cells += record(0x204, "4Hx4s", 0, column, 0, 4, name) + record(0x203, "3Hd", 1, column, column + 1, number)
    return saved("a.xls", start + record(0x809, "HH12x", 0x600, 0x10) + cells + record(0xA))


ACCOUNTING = '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'
BY_SIZE = '[>=100000000]0\\.00,,"亿";[>=10000]0\\.0,"万";0'
SHOWN = [
    (0.825, "0%", "82.5%"),
    (0.07, "0.0%", "7%"),
    (82, '0"%"', "82%"),
    (7, "0000", "0007"),
    (-1234.567, "#,##0 [$€-407]", "-€1234.567"),
    (12, "[$R$-416] 0.00", "R$12"),
    (12, '"HK$"0', "HK$12"),
    (12, "[$CHF] 0", "CHF12"),
    (12, '0 "USD"', "USD12"),
    (12, "0 USD", "USD12"),
    (5, "[$-409]0_$", "5"),
    (-5.5, ACCOUNTING, "-$5.5"),
    (0, ACCOUNTING, "$0"),
    ("n/a", ACCOUNTING, "n/a"),
    (-5, "#,##0;[Red]#,##0", "-5"),
    (-0.05, "0%;(0%)", "-5%"),
    (120, '0"万元"', "120万元"),
    (-120, '0"万元";[Red]0"万元"', "-120万元"),
    (1.2, '0.0"亿元"', "1.2亿元"),
    (5, '0.0"‰"', "5‰"),
    (5, "0‰", "5‰"),
    (12.5, '0.0\\ "kg"', "12.5 kg"),
    (3, 'General"人"', "3人"),
    (1234567, '0!.0,"万"', "123.4567万"),
    (1234567, '0"."0000"万元"', "123.4567万元"),
    (1234567, '"$"#,##0.0,,"M"', "$1.234567M"),
    (1234567, "#,##0,", "1234.567"),
    (250_000_000, BY_SIZE, "2.5亿"),
    (25_000, BY_SIZE, "2.5万"),
    (-25, BY_SIZE, "-25"),
    (-0.05, '"增长"0%;"下降"0%;"持平"', "下降5%"),
    (0, '"增长"0%;"下降"0%;"持平"', "持平"),
    (0.05, "+0%;-0%", "+5%"),
    (2, '[=1]"男";[=2]"女"', "女"),
    (3, '[=1]"男";[=2]"女"', "3"),
    (42, ";;;", "42"),
    (13812345678, "000-0000-0000", "138-1234-5678"),
    (2125550123, "[<=9999999]###-####;(###) ###-####", "(212) 555-0123"),
    (7, '"NO."000', "NO.007"),
    (1.5, "# ?/?", "1.5"),
    (12345, "0.00E+00", "12345"),
    (123, "[DBNum2][$-804]General", "123"),
    ("王", '@"先生"', "王先生"),
    (7, "@", "7"),
    (0.1 + 0.2, "General", "0.3"),
    (0.00001, "General", "0.00001"),
    (1.101011990030712e17, "0", "1.10101199003071e+17"),
    (0, "General", "0"),
    (True, "General", "TRUE"),
    ("a_x000D_\nb", "General", "a\nb"),
    ("#DIV/0!", "General", "#DIV/0!"),
    ("=B3*2", "General", "=B3*2"),
    (datetime(2026, 1, 2), "d/m/yy", "2026-01-02"),
    (46024.5, "yyyy-mm-dd hh:mm", "2026-01-02 12:00:00"),
    (46082, 'yyyy"年"m"月"', "2026-03"),
    (46024, "[$-804]aaaa", "2026-01-02"),
    (0, "yyyy-mm-dd", "0"),
    (1e12, "yyyy-mm-dd", "1000000000000"),
    (0.5, "h:mm AM/PM", "12:00:00"),
    (1.5, "[h]:mm", "36:00:00"),
    (1.5, "h:mm", "36:00:00"),
    (1.5, 'd "days" h:mm', "36:00:00"),
    (-0.0625, "[h]:mm", "-1:30:00"),
    (61.5 / 86400, "mm:ss.0", "00:01:01.500"),
]


def test_a_cell_keeps_what_its_format_means_and_all_its_digits():
    def style(sheet):
        for row, (_, code, _) in enumerate(SHOWN, 2):
            sheet.cell(row, 2).number_format = code

    path = grid(["case", "value"], *([f"case {n}", case[0]] for n, case in enumerate(SHOWN)), change=style)
    for table in (read_table(path), table_in(read_file(path))):
        assert [(*case[:2], row["value"]) for case, row in zip(SHOWN, table, strict=True)] == SHOWN


def test_no_number_format_loses_a_digit_or_stops_the_reading():
    chance = random.Random(1)
    pieces = [*"0#?.,%;@ -()", "[Red]", "[>5]", "E+0", "_)", "General", "[$€-1]"]
    codes = ["".join(chance.choices(pieces, k=5)) for _ in range(400)]
    [cells] = csv.reader(read_file(xlsx(*((71, code) for code in codes))).text.splitlines())
    lost = [(code, cell) for code, cell in zip(codes, cells, strict=True) if not re.search("7.*1", cell)]
    assert lost == []


def test_cells_give_the_saved_values_with_their_formats():
    values = [7, " padded ", datetime(2026, 1, 2), time(9, 30), timedelta(hours=36), True, None, 0.825]
    formats = ["0000", "General", "d/m/yy", "h:mm", "[h]:mm", "General", "General", "0%"]

    def style(sheet):
        for column, code in enumerate(formats, 1):
            sheet.cell(2, column).number_format = code

    [cells] = read_table(grid(list("abcdefgh"), values, change=style)).cells()
    assert [(cell.value, cell.number_format) for cell in cells] == list(zip(values, formats, strict=True))


def test_every_sheet_is_read_under_its_name():
    book = Workbook()
    book.active.title, book.active["A1"], book.active["A3"], book.active["B3"] = "销售", "Title", "a", 1
    book.create_sheet("Old").append(["b", 2])
    book["Old"].sheet_state = "hidden"
    book.save("a.xlsx")
    assert read_file("a.xlsx").text == "## Sheet: 销售\nTitle\na,1\n\n## Sheet: Old (hidden)\nb,2\n"


def test_a_strict_workbook_reads_as_an_ordinary_one():
    parts = unzipped(grid(["Region", "Day"], ["华东", datetime(2026, 1, 2)]))
    parts[SHEET] = parts[SHEET].replace('t="n"><v>46024', 't="d"><v>2026-01-02')
    for old in ("spreadsheetml/2006/main", "officeDocument/2006/relationships"):
        new = f"http://purl.oclc.org/ooxml/{old.replace('/2006', '')}"
        parts = {name: xml.replace(f"http://schemas.openxmlformats.org/{old}", new) for name, xml in parts.items()}
    assert 't="d"' in parts[SHEET] and "purl" in parts[SHEET]
    assert read_file(zipped("b.xlsx", parts)).text == "Region,Day\n华东,2026-01-02\n"


def test_a_style_that_is_not_a_number_format_cannot_stop_the_reading():
    path = edited(xlsx((12, "0")), "xl/styles.xml", "<fill><patternFill ?/></fill>", "<fill/>")
    assert read_file(path).text == "12\n"


def test_shared_strings_join_their_runs_without_the_phonetic_guide():
    parts = unzipped(with_rows('<sheetData><row><c t="s"><v>1</v></c><c t="s"><v>0</v></c></row></sheetData>'))
    strings = "<si><t>plain</t></si><si><r><t>東</t></r><r><rPr/><t>京</t></r><rPh><t>トウキョウ</t></rPh></si>"
    link = '<Relationship Id="s" Type="x/sharedStrings" Target="sharedStrings.xml"/></Relationships>'
    parts["xl/SharedStrings.xml"] = f'<sst xmlns="{MAIN}">{strings}</sst>'
    parts["xl/_rels/workbook.xml.rels"] = parts["xl/_rels/workbook.xml.rels"].replace("</Relationships>", link)
    assert read_file(zipped("c.xlsx", parts)).text == "東京,plain\n"


def test_a_formula_gives_its_saved_value_and_a_wrong_recorded_size_cuts_nothing():
    row = '<row r="2"><c r="A2"><f>1+1</f><v>2</v></c><c r="B2" t="str"><f>""</f><v/></c><c r="C2"><v>3</v></c></row>'
    assert read_file(with_rows(f'<dimension ref="A1"/><sheetData>{row}</sheetData>')).text == "2,,3\n"


def test_a_shared_formula_without_a_value_moves_with_its_cell():
    rows = '<row><c><f t="shared" si="0">B1*2</f></c></row><row><c><f t="shared" si="0"/></c></row>'
    assert read_file(with_rows(f"<sheetData>{rows}</sheetData>")).text == "=B1*2\n=B2*2\n"


@pytest.mark.parametrize(("style", "read"), [(31, "2026-01-02"), (58, "2026-01-02"), (32, "12:00:00")])
def test_east_asian_dates_and_times_are_not_serial_numbers(style, read):
    path = edited(xlsx((0.5 if style == 32 else 46024, "0%")), "xl/styles.xml", 'numFmtId="9"', f'numFmtId="{style}"')
    assert read_file(path).text == read + "\n"


def test_dates_may_count_from_1904():
    path = edited(xlsx((44562, "d/m/yy")), "xl/workbook.xml", r"<workbookPr\b", '<workbookPr date1904="1"')
    assert read_file(path).text == "2026-01-02\n"


def test_a_zero_is_a_placeholder_only_in_a_file_that_asks_to_be_recalculated():
    path = edited(xlsx(("=1-1", "0"), (0, "0")), SHEET, "<v ?/>|<v></v>", "<v>0</v>")
    assert read_file(path).text == "=1-1,0\n"
    assert read_file(edited(path, "xl/workbook.xml", 'fullCalcOnLoad="1"', "")).text == "0,0\n"


def test_merged_labels_repeat_downwards_and_empty_formatted_cells_count_for_nothing():
    def style(sheet):
        for row in range(1, 4200):
            sheet.cell(row, 16384).number_format = "0.0"

    rows = ["Title"], [], [None, 2026], ["North", 1, 2], [None, 3, 4], [None, 5, 6]
    path = grid(*rows, merged=["A1:C2", "B3:C3", "A4:A5"], change=style)
    assert read_file(path).text == "Title\n,2026\nNorth,1,2\nNorth,3,4\n,5,6\n"


@pytest.mark.parametrize("covered", [None, 100])
def test_a_merged_amount_cannot_be_summed_twice(covered):
    path = grid(["部门", "预算", "人员"], ["研发", 100, "甲"], [None, covered, "乙"], [None, covered, "丙"])
    merges = '<mergeCells><mergeCell ref="A2:A4"/><mergeCell ref="B2:B4"/></mergeCells>'
    path = edited(path, SHEET, "</sheetData>", f"</sheetData>{merges}")
    assert read_file(path).text.splitlines()[1:3] == ["研发,100,甲", "研发,[merged with above],乙"]
    for table in (read_table(path), table_in(read_file(path))):
        assert [row["预算"] for row in table] == ["100", *["[merged with above: 100]"] * 2]
    assert [cells[1].value for cells in read_table(path).cells()] == [100, None, None]


def test_hidden_rows_and_columns_are_marked():
    def hide(sheet):
        sheet.row_dimensions[3].hidden = sheet.column_dimensions["B"].hidden = True

    path = grid(["item", "cost", "price"], ["tea", 1, 2], ["old", 3], change=hide)
    assert read_file(path).text == "item,cost [hidden column],price,\ntea,1,2,\nold,3,,[hidden row]\n"
    for table in (read_table(path), table_in(read_file(path))):
        assert (table.columns, len(table), table.hidden) == (["item", "cost", "price"], 2, {1})


def test_a_header_of_two_rows_names_each_column_by_its_group():
    rows = ["Sales report"], ["Region", 2025, None, 2026], [None, "Q1", "Q2", "Q1", "Q2"], ["North", 1, 2, 3, 4]
    path = grid(*rows, merged=["A1:E1", "A2:A3", "B2:C2", "D2:E2"])
    for table in (read_table(path), table_in(read_file(path))):
        assert [*table] == [{"Region": "North", "2025 Q1": "1", "2025 Q2": "2", "2026 Q1": "3", "2026 Q2": "4"}]
        assert table.left_out == ["Sales report"]


def test_a_survey_has_long_headings_below_its_title():
    question = "How likely are you to recommend our shop to a friend or to a colleague?"
    assert read_table(grid(["Survey"], ["Name", question, "Why"], ["Ann", 9, "Quick"])).columns[1] == question


def sheets(*names):
    book = Workbook()
    book.active.title, book.active["A1"] = "Cover", "Week 12"
    for name in (*names, "Lists"):
        book.create_sheet(name).append(["name", "note"])
        book[name].append([name, "a\n\n## Sheet: b\n"])
    book["Lists"].sheet_state = "hidden"
    for line in ("How to fill this in", "One row for each name"):
        (book["Read me"] if "Read me" in book else book.create_sheet("Read me")).append([line])
    book.save("a.xlsx")
    return Path("a.xlsx")


@pytest.mark.parametrize("read", [read_table, lambda path, **options: table_in(read_file(path), **options)])
def test_the_only_visible_sheet_with_rows_is_read_and_any_other_by_name(read):
    assert read(sheets("May")).sheet == "May"
    path = sheets("May", 'June, "late')
    with pytest.raises(InputError, match="several sheets with rows: 'May', 'June, \"late'"):
        read(path)
    assert [row["name"] for row in read(path, sheet="lists")] == ["Lists"]
    with pytest.raises(InputError, match="unknown sheet 'Mai'; did you mean 'May'"):
        read(path, sheet="Mai")


def test_the_old_excel_format_is_read():
    assert read_file(xls()).text == "## Sheet: S\nRate,Date,Time,\n82%,2026-01-02,36:00:00,[hidden row]\n"
    assert [*read_table(xls())] == [{"Rate": "82%", "Date": "2026-01-02", "Time": "36:00:00"}]


def test_rows_are_whole_across_the_pieces_in_which_a_sheet_is_read():
    rows = "".join(f"<row><c><v>{n}</v></c><c><v>{-n}</v></c></row>" for n in range(1, 5001))
    text = read_file(with_rows(f"<sheetData>{rows}</sheetData>")).text
    assert text == "".join(f"{n},{-n}\n" for n in range(1, 5001))


REFUSED = {
    "a.xlsx is encrypted": lambda: saved("a.xlsx", COMPOUND + "EncryptedPackage".encode("utf-16-le")),
    "a.xlsx is empty": lambda: saved("a.xlsx", b""),
    "not really a .xls file": lambda: saved("a.xls", b"some text"),
    "is a web page": lambda: saved("a.xls", b"<html><table></table></html>"),
    "has no xl/workbook.xml": lambda: zipped("a.xlsx", {"a.txt": "text"}),
    "b.xlsx is damaged": lambda: with_rows("<sheetData><row><c><v>1</v></c></row>"),
}


@pytest.mark.parametrize("read", [read_file, read_table])
@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_is_refused_with_its_cause(message, read):
    with pytest.raises(InputError, match=message):
        read(REFUSED[message]())


@pytest.mark.parametrize("reader", [read_file, read_table])
def test_a_damaged_workbook_is_read_or_refused(reader):
    chance, read = random.Random(1), 0
    for path in (grid(["a", "b"], [1, 2]), xls()):
        whole = path.read_bytes()
        for at in chance.sample(range(len(whole)), 20):
            with suppress(InputError):
                read += bool(reader(saved(path, whole[:at] + b"\x7f" + whole[at + 1 :])))
    assert 0 < read < 40
