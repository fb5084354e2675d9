import csv
import io
import random
import re

import pytest
from files.making import OFFICE, chart, docx, paragraph, part, run, unzipped, zipped

from moot import read_file


def read(body, **parts):
    return read_file(docx(body, **parts)).text.removesuffix("\n")


def field(code, saved=None, form=""):
    def mark(kind, inside=""):
        return f'<w:r><w:fldChar w:fldCharType="{kind}">{inside}</w:fldChar></w:r>'

    code = code if code.startswith("<") else f"<w:r><w:instrText> {code} </w:instrText></w:r>"
    shown = "" if saved is None else mark("separate") + run(saved)
    return mark("begin", form and f"<w:ffData>{form}</w:ffData>") + code + shown + mark("end")


def control(settings, content):
    return f"<w:sdt><w:sdtPr>{settings}</w:sdtPr><w:sdtContent>{content}</w:sdtContent></w:sdt>"


def symbol(font, code):
    return f'<w:r><w:sym w:font="{font}" w:char="{code}"/></w:r>'


def math(tag, settings="", **parts):
    def content(text):
        return text if text.startswith("<") else f"<m:r><m:t>{text}</m:t></m:r>"

    inside = "".join(f"<m:{name}>{content(text)}</m:{name}>" for name, text in parts.items())
    return f"<m:{tag}><m:{tag}Pr>{settings}</m:{tag}Pr>{inside}</m:{tag}>"


def equation(*parts):
    return (
        f"<m:oMath>{''.join(each if each[0] == '<' else f'<m:r><m:t>{each}</m:t></m:r>' for each in parts)}</m:oMath>"
    )


def cell(content, settings=""):
    return f"<w:tc><w:tcPr>{settings}</w:tcPr>{content if content.startswith('<') else paragraph(content)}</w:tc>"


def row(*cells, settings=""):
    return (
        f"<w:tr><w:trPr>{settings}</w:trPr>{''.join(each if '<w:tc>' in each else cell(each) for each in cells)}</w:tr>"
    )


def table(*rows):
    return f"<w:tbl>{''.join(rows)}</w:tbl>"


RAISED, LOWERED = '<w:vertAlign w:val="superscript"/>', '<w:vertAlign w:val="subscript"/>'
LIFTED = '<w:position w:val="8"/>'
BOX = f"<w:txbxContent>{paragraph('Box')}</w:txbxContent>"
BOXES = f"<mc:Choice><w:drawing>{BOX}</w:drawing></mc:Choice><mc:Fallback><w:pict>{BOX}</w:pict></mc:Fallback>"
THIRD = math("f", num="1", den="3")
MENU = '<w:ddList><w:result w:val="1"/><w:listEntry w:val="low"/><w:listEntry w:val="high"/></w:ddList>'
SEEN = {
    "10⁶x^(n+1)": run("10") + run("6", RAISED) + run("x") + run("n", RAISED) + run("+1", RAISED),
    "1st CO2 101₂": run("1") + run("st", RAISED) + run(" CO") + run("2", LOWERED) + run(" 101") + run("2", LOWERED),
    "10³": run("10") + run("3", LIFTED),
    "第3章": run("第", LIFTED) + run("3", LIFTED) + run("章", LIFTED),
    "~~100~~80": run("100", "<w:strike/>") + run("80", '<w:strike w:val="0"/>') + run("no", "<w:vanish/>"),
    "10-12": run("10") + "<w:r><w:noBreakHyphen/><w:t>12</w:t></w:r>",
    "ba": f"<w:moveFrom>{run('a')}</w:moveFrom>{run('b')}<w:moveTo>{run('a')}</w:moveTo>",
    "120": f"<w:del><w:r><w:delText>100</w:delText></w:r></w:del><w:ins>{run('120')}</w:ins>",
    "now plain": run("now plain", "<w:rPrChange><w:rPr><w:strike/></w:rPr></w:rPrChange>"),
    "Text\n\nBox": f"<w:r><mc:AlternateContent>{BOXES}</mc:AlternateContent></w:r>{run('Text')}",
    "See [picture, not read: A map]": run("See ")
    + '<w:r><w:drawing><x:docPr descr="A map"/><x:pic/></w:drawing></w:r>',
    "汉": f"<w:r><w:ruby><w:rt>{run('hàn')}</w:rt><w:rubyBase>{run('汉')}</w:rubyBase></w:ruby></w:r>",
    "here (https://example.com/a)": f'<w:hyperlink r:id="hyperlink">{run("here")}</w:hyperlink>',
    # Symbols and check boxes
    "☐是☑否": symbol("Wingdings 2", "00A3") + run("是") + symbol("Wingdings", "F0FE") + run("否"),
    "☑ ≤5μm": run("R", '<w:rFonts w:ascii="Wingdings 2"/>')
    + run(" \uf0a35m", '<w:rFonts w:ascii="Symbol"/>')
    + run("m"),
    "a[symbol, not read]": run("a") + symbol("Unknown", "F041"),
    "☑☐": field("FORMCHECKBOX", form="<w:checkBox><w:checked/></w:checkBox>")
    + field("FORMCHECKBOX", form='<w:checkBox><w:default/><w:checked w:val="0"/></w:checkBox>'),
    "☒ agreed": control('<x:checkbox><x:checked x:val="1"/></x:checkbox>', run("☒")) + run(" agreed"),
    "☑ ticked": field(r"eq \o\ac(□,√)") + run(" ticked"),
    # Fields and content controls
    "high": field("FORMDROPDOWN", form=MENU),
    "Table 3": run("Table ") + field(r"SEQ Table \* ARABIC", "3"),
    "Dear Sir": field(f"<w:r><w:instrText>IF </w:instrText></w:r>{field('MERGEFIELD sex', 'M')}", "Dear Sir"),
    "site (https://b.example)": field('HYPERLINK "https://b.example"', "site"),
    "2 1/2": run("2") + field(r"EQ \f(1,2)"),
    "2026": f'<w:fldSimple w:instr="DATE">{run("2026")}</w:fldSimple>',
    "Li[not filled in: Date]": control("", run("Li")) + control("<w:showingPlcHdr/>", run("Date")),
    # Equations
    "1/3": equation(THIRD),
    "2 1/3": equation("2", THIRD),
    "(1/3)x": equation(THIRD, "x"),
    "(a+b)/(2c)": equation(math("f", num="a+b", den="2c")),
    "(1/3)/2": equation(math("f", num=THIRD, den="2")),
    "10⁻⁶": equation(math("sSup", e="10", sup="-6")),
    "√(x₁)+(8)^(1/3)": equation(math("rad", e=math("sSub", e="x", sub="1")), "+", math("rad", deg="3", e="8")),
    "∑_(i=1)^(n) [i]": equation(
        math(
            "nary",
            '<m:chr m:val="∑"/>',
            sub="i=1",
            sup="n",
            e=math("d", '<m:begChr m:val="["/><m:endChr m:val="]"/>', e="i"),
        )
    ),
}


@pytest.mark.parametrize("seen", SEEN)
def test_text_reads_as_it_is_seen(seen):
    assert read(paragraph(SEEN[seen])) == seen


def style(name, settings):
    return f'<w:style w:styleId="{name}">{settings}</w:style>'


def test_formatting_counts_when_it_comes_through_a_style():
    styles = style("1", '<w:name w:val="heading 2"/>') + style("Mine", '<w:basedOn w:val="1"/>')
    styles += style("Up", f"<w:rPr>{RAISED}</w:rPr>") + style("Secret", "<w:rPr><w:vanish/></w:rPr>")
    body = paragraph(run("10") + run("6", '<w:rStyle w:val="Up"/>'), '<w:pStyle w:val="Mine"/>')
    body += paragraph(run("no") + run("yes", '<w:vanish w:val="0"/>'), '<w:pStyle w:val="Secret"/>')
    assert read(body, styles=part("w:styles", styles)) == "## 10⁶\n\nyes"


def level(index, kind, pattern, more="", start=1):
    settings = f'<w:start w:val="{start}"/><w:numFmt w:val="{kind}"/><w:lvlText w:val="{pattern}"/>{more}'
    return f'<w:lvl w:ilvl="{index}">{settings}</w:lvl>'


def numbering(*levels):
    """List 2 goes on from list 1, and list 3 starts again."""
    again = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride>'
    lists = (f'<w:num w:numId="{n}"><w:abstractNumId w:val="0"/>{again * (n == 3)}</w:num>' for n in (1, 2, 3))
    return part("w:numbering", f'<w:abstractNum w:abstractNumId="0">{"".join(levels)}</w:abstractNum>{"".join(lists)}')


def item(index=0, list_id=1, text="x", more=""):
    return paragraph(text, f'<w:numPr><w:ilvl w:val="{index}"/><w:numId w:val="{list_id}"/></w:numPr>{more}')


@pytest.mark.parametrize(
    ("kind", "number", "shown"),
    [
        ("chineseCountingThousand", 1, "一"),
        ("chineseCountingThousand", 10, "十"),
        ("chineseCountingThousand", 110, "一百一十"),
        ("chineseCountingThousand", 1005, "一千零五"),
        ("chineseCounting", 21, "二十一"),
        ("japaneseCounting", 12, "十二"),
        ("chineseLegalSimplified", 23, "贰拾叁"),
        ("ideographTraditional", 3, "丙"),
        ("decimalEnclosedCircleChinese", 2, "②"),
        ("upperRoman", 49, "XLIX"),
        ("lowerLetter", 28, "bb"),
        ("ordinal", 12, "12th"),
        ("unheardOf", 7, "7"),
    ],
)
def test_a_clause_has_the_number_that_word_shows(kind, number, shown):
    assert read(item(), numbering=numbering(level(0, kind, "第%1条", start=number))) == f"第{shown}条 x"


def test_lists_go_on_and_start_again_as_in_word():
    levels = level(0, "chineseCounting", "%1、"), level(1, "decimal", "%1.%2", "<w:isLgl/>"), level(2, "bullet", "o")
    deleted = item(text="<w:del/>", more="<w:rPr><w:del/></w:rPr>")
    body = item() + item(1) + item(2) + item(1) + deleted + item(0, 2) + item(1) + item(0, 3) + item(0, 3) + item(0, 0)
    labels = ["一、 ", "1.1 ", "    - ", "1.2 ", "二、 ", "2.1 ", "一、 ", "二、 ", ""]
    assert read(body, numbering=numbering(*levels)).split("\n\n") == [f"{label}x" for label in labels]


def test_a_heading_is_numbered_through_its_style():
    styles = part("w:styles", style("H", '<w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr>'))
    levels = numbering(level(0, "decimal", "%1"), level(1, "decimal", "%1.%2", '<w:pStyle w:val="H"/>'))
    assert read(paragraph("x", '<w:pStyle w:val="H"/>') * 2, styles=styles, numbering=levels) == "1.1 x\n\n1.2 x"


def test_a_paragraph_whose_end_was_deleted_runs_on():
    assert read(paragraph("1", "<w:rPr><w:del/></w:rPr>") + paragraph("20")) == "120"


TOP, BELOW = '<w:vMerge w:val="restart"/>', cell("", "<w:vMerge/>")
TABLES = {
    "a,b\n,c": table(row("a", "b"), row("c", settings='<w:gridBefore w:val="1"/>')),
    "a,,b\nc,d,e": table(row(cell("a", '<w:gridSpan w:val="2"/>'), "b"), row("c", "d", "e")),
    "N,a,100万元\nN,b,[merged with above]": table(
        row(cell("N", TOP), "a", cell("100万元", TOP)), row(BELOW, "b", BELOW)
    ),
    '甲,"1,5"': table(row("甲", cell("old", "<w:cellDel/>"), "1,5"), row("x", "y", settings="<w:del/>")),
    'a,"b |  | c\nd"': table(row("a", cell(table(row("b", "", "c")) + paragraph("d")))),
    "a,[not filled in: b]": table(control("", row("a", control("<w:showingPlcHdr/>", cell("b"))))),
}


@pytest.mark.parametrize("seen", TABLES)
def test_every_value_keeps_its_column(seen):
    assert read(TABLES[seen]) == seen


def test_notes_are_numbered_as_they_are_referred_to():
    def notes(kind):
        entries = (f'<w:{kind} w:id="{n}">{paragraph(f"{kind} {n}")}</w:{kind}>' for n in (5, 6))
        return part(f"w:{kind}s", "".join(entries))

    marks = f'<w:r><w:rPr>{RAISED}</w:rPr><w:footnoteReference w:id="6"/><w:endnoteReference w:id="5"/></w:r>'
    text = read(paragraph(run("10") + marks), footnotes=notes("footnote"), endnotes=notes("endnote"))
    assert text == "10[^1][^e1]\n\n[^1]: footnote 6\n\n[^e1]: endnote 5"


def test_a_comment_has_its_author_its_subject_and_its_state():
    start, end = (f'<w:commentRange{edge} w:id="1"/>' for edge in ("Start", "End"))
    comments = f'<w:comment w:id="1" w:author="王">{paragraph("太高")}</w:comment>'
    comments += f'<w:comment w:id="2" w:author="Li"><w:p x:paraId="A">{run("Fine")}</w:p></w:comment>'
    text = read(
        paragraph(run("价格") + start + run("120")) + paragraph("万") + end + paragraph("完"),
        comments=part("w:comments", comments),
        commentsExtended=part("x:commentsEx", '<x:commentEx x:paraId="A" x:done="1"/>'),
    )
    assert text.endswith("完\n\n[Comment by 王 on '120 万': 太高]\n\n[Comment by Li, resolved: Fine]")


def test_only_the_headers_and_footers_that_are_shown_are_read():
    section = '<w:headerReference w:type="default" r:id="header1"/><w:headerReference w:type="first" r:id="header2"/>'
    section = f'<w:sectPr>{section}<w:footerReference w:type="default" r:id="footer"/></w:sectPr>'
    parts = {"header1": part("w:hdr", paragraph("机密")), "header2": part("w:hdr", paragraph("Unused"))}
    text = read(paragraph("a", section) + section, footer=part("w:ftr", paragraph("Acme")), **parts)
    assert text == "a\n\n[Header: 机密]\n\n[Footer: Acme]"


def test_a_chart_gives_its_data():
    drawing = '<w:r><w:drawing><a:graphicData><c:chart r:id="chart"/></a:graphicData></w:drawing></w:r>'
    assert read(paragraph(drawing), chart=chart(["Q1"], Tea=[4])) == "[Chart: Growth]\n\n,Tea\nQ1,4"


def test_a_strict_file_reads_as_an_ordinary_one():
    path = docx(item(text=run("a") + equation(THIRD)), numbering=numbering(level(0, "decimal", "%1.")))
    strict = {
        name: re.sub(rf"{OFFICE}/(\w+ml|officeDocument)/2006/", r"http://purl.oclc.org/ooxml/\1/", xml)
        for name, xml in unzipped(path).items()
    }
    assert read_file(zipped("strict.docx", strict)).text == "1. a1/3\n"


def test_a_document_of_many_chunks_loses_nothing():
    rows = [[f"行{number}", str(number)] for number in range(3000)]
    prompts = control("<w:showingPlcHdr/>", paragraph("x") * 3000)
    grid, _, rest = read(table(*(row(*each) for each in rows)) + prompts).partition("\n\n")
    assert list(csv.reader(io.StringIO(grid))) == rows
    assert rest.split("\n\n") == ["[not filled in: x]"] * 3000


def test_any_mix_of_wrappers_shows_all_that_is_visible_in_order_and_nothing_else():
    chance = random.Random(1)
    shown = ["<w:ins>{}</w:ins>", "<w:smartTag>{}</w:smartTag>", "<w:moveTo>{}</w:moveTo>", control("", "{}")]
    unseen = ["<w:del>{}</w:del>", "<w:moveFrom>{}</w:moveFrom>"]

    def runs(depth):
        if not depth or chance.random() < 0.3:
            word = f"w{chance.randrange(1000)}"
            return chance.choice([(run(word), [word]), (field("REF w1", word), [word]), (run(word, "<w:vanish/>"), [])])
        (a, first), (b, second), wrapper = runs(depth - 1), runs(depth - 1), chance.choice(shown + unseen)
        return wrapper.format(a + b), first + second if wrapper in shown else []

    def blocks(depth):
        if not depth or chance.random() < 0.3:
            xml, words = runs(3)
            return paragraph(xml), words
        (a, first), (b, second) = blocks(depth - 1), blocks(depth - 1)
        return chance.choice([a + b, control("", a + b), table(row(cell(a), cell(b)))]), first + second

    for _ in range(150):
        xml, words = blocks(3)
        assert re.findall(r"w\d+", read(xml + paragraph("End"))) == words
