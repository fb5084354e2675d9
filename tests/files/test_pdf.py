import csv
import io
import random

import pytest
from files.making import PICTURE, WORDS, pdf, saved

from moot import read_file

ROWS = [["Region", "Q1", "Q2", "Q3"], ["North east", "10", "", "30"], ["South", "", "2,000", ""], ["", "", "", "7"]]


def text(x, y, words, size=10):
    """In a font whose characters are 0.6 of its size wide."""
    return f"BT /F {size} Tf {x} {y} Td ({words}) Tj ET\n" if words else ""


def line(x0, y0, x1, y1):
    return f"{x0} {y0} m {x1} {y1} l S\n"


def thin_box(x0, y0, x1, y1):
    return f"{x0} {y0} {x1 - x0 + 0.5} {y1 - y0 + 0.5} re f\n"


def grid(xs, ys, rule=line):
    return "".join([*(rule(x, min(ys), x, max(ys)) for x in xs), *(rule(xs[0], y, xs[-1], y) for y in ys)])


def table(rows, rule=None, right=False, width=90):
    """With `right`, the figures stand at the right of their columns, and the headings still at the left."""
    drawing = ""
    for y, row in enumerate(rows):
        for x, cell in enumerate(row):
            indent = width - 2 - 6 * len(cell) if right and x and y else 2
            drawing += text(50 + width * x + indent, 686 - 20 * y, cell)
    xs, ys = [50 + width * x for x in range(len(rows[0]) + 1)], [700 - 20 * y for y in range(len(rows) + 1)]
    return drawing + (grid(xs, ys, rule) if rule else "")


def read(drawing, **options):
    return read_file(pdf(drawing, **options)).text.removeprefix("[Page 1]\n").removesuffix("\n")


def cells(drawing, **options):
    return list(csv.reader(io.StringIO(read(drawing, **options))))


@pytest.mark.parametrize("right", [False, True])
@pytest.mark.parametrize("rule", [None, line, thin_box])
def test_a_table_with_blank_cells_keeps_its_columns(rule, right):
    assert cells(table(ROWS, rule, right)) == ROWS


@pytest.mark.parametrize("rule", [None, line])
@pytest.mark.parametrize(
    ("turn", "matrix"), [(90, "0 1 -1 0 800 0"), (180, "-1 0 0 -1 800 800"), (270, "0 -1 1 0 0 800")]
)
def test_a_table_on_a_turned_page_keeps_its_columns(turn, matrix, rule):
    assert cells(f"{matrix} cm\n{table(ROWS, rule)}", page_entries=f"/Rotate {turn}") == ROWS


def test_a_table_stays_between_the_text_around_it():
    found = read(text(50, 706, "Before") + table([["a", "b", "c"], ["1", "", "3"]]) + text(50, 646, "After"))
    assert found == "Before\n\na,b,c\n1,,3\n\nAfter"


def test_rules_join_wrapped_text_and_merged_cells():
    words = text(52, 680, "North") + text(152, 688, "green") + text(152, 676, "tea") + text(252, 682, "1")
    words += text(152, 655, "rice") + text(252, 655, "2")
    rules = grid([50, 150, 250, 350], [700, 650]) + line(150, 670, 350, 670)
    assert cells(words + rules) == [["North", "green tea", "1"], ["North", "rice", "2"]]


def test_rows_with_no_rule_between_them_stay_apart():
    assert cells(table(ROWS) + grid([50, 140, 230, 320, 410], [700, 680, 620])) == ROWS


def test_a_label_between_rows_does_not_end_a_table():
    rows = [*ROWS[:2], ["Abroad", "", "", ""], *ROWS[2:]]
    assert cells(table(rows, right=True)) == rows


def test_the_next_table_has_columns_of_its_own():
    second = table([["Name", "Team", "Phone"], ["Li", "", "x12"]], width=130)
    found = read(table(ROWS[:2], right=True) + text(50, 646, "Staff") + f"1 0 0 1 0 -60 cm\n{second}")
    assert found == "Region,Q1,Q2,Q3\nNorth east,10,,30\n\nStaff\n\nName,Team,Phone\nLi,,x12"


def test_columns_of_prose_and_numbered_lists_are_not_tables():
    left, right = [f"left column line {n}" for n in range(9)], [f"right column line {n}" for n in range(9)]
    page = "".join(text(x, 700 - 12 * n, each) for x, side in ((50, left), (300, right)) for n, each in enumerate(side))
    page += table([["1.", "Buy tea"], ["2.", "Sell it"]]).replace(" 686 ", " 486 ").replace(" 666 ", " 466 ")
    assert read(page).split("\n") == [*left, *right, "1. Buy tea", "2. Sell it"]


def test_a_superscript_is_not_one_more_digit():
    assert read(text(50, 700, "10") + text(62, 704, "6", size=7) + text(72, 700, "units")) == "10⁶ units"


def test_any_table_comes_back_cell_for_cell():
    chance = random.Random(1)
    for _ in range(150):
        columns = chance.randint(3, 7)
        rows = [[f"Head {column}" for column in range(columns)]]
        for number in range(chance.randint(1, 8)):
            figures = (
                chance.choice(["", f"{chance.randrange(10 ** chance.randint(1, 6)):,}"]) for _ in range(columns - 2)
            )
            rows.append([f"Row {number}", *figures, str(number)])
        assert cells(table(rows, chance.choice([None, line, thin_box]), chance.random() < 0.5)) == rows


def test_any_scatter_of_words_and_lines_loses_no_word():
    chance = random.Random(2)
    for _ in range(150):
        words = [f"w{number}x" for number in range(30)]
        places = chance.sample([(x, y) for x in range(50, 300, 28) for y in range(500, 700, 9)], len(words))
        page = "".join(text(*place, word) for place, word in zip(places, words, strict=True))
        page += grid(
            *(sorted(chance.sample(range(start, start + 250, 9), chance.randint(1, 5))) for start in (40, 480))
        )
        found = read(page)
        assert [word for word in words if word not in found] == []


def test_it_says_on_which_pages_something_is_not_read():
    assert read_file(pdf(WORDS, WORDS + PICTURE, PICTURE)).text.split("\n\n") == [
        "[Page 1]\nSales rose.",
        "[Page 2; its pictures are not read]\nSales rose.",
        "[Page 3 has no text: it is blank or scanned]",
        "",
    ]


def test_a_filled_in_form_gives_its_values():
    field = b"9 0 obj\n<</Type/Annot/Subtype/Widget/FT/Tx/T(amount)/V(4711)/Rect[0 0 99 20]>>\nendobj\ntrailer"
    raw = pdf(WORDS, page_entries="/Annots[9 0 R]").read_bytes()
    raw = raw.replace(b"/Catalog", b"/Catalog/AcroForm<</Fields[9 0 R]>>").replace(b"trailer", field)
    assert read_file(saved("a.pdf", raw)).text == "[Page 1]\nSales rose.\n[Form field amount: 4711]\n"


def test_a_comment_is_read():
    note = "/Annots[<</Subtype/Text/T(Li)/Contents(By how much?)/Rect[0 0 9 9]>>]"
    assert read(WORDS, page_entries=note) == "Sales rose.\n[Comment by Li: By how much?]"
