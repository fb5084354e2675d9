import pytest
from files.making import chart, drawn, part, pptx, shape, slide

from moot import read_file


def read(shapes, **parts):
    return read_file(pptx(slide(shapes), **parts)).text.removeprefix("[Slide 1]\n").removesuffix("\n")


def frame(content):
    return f"<p:graphicFrame><a:graphic><a:graphicData>{content}</a:graphicData></a:graphic></p:graphicFrame>"


def test_slides_come_in_the_order_of_the_show():
    text = read_file(pptx(slide(shape("一")), slide(shape("二"), 'show="0"'), slide(shape("三")))).text
    assert text == "[Slide 1]\n一\n\n[Slide 2, hidden]\n二\n\n[Slide 3]\n三\n"


NUMBERED = '<a:pPr><a:buAutoNum type="arabicPeriod" startAt="3"/></a:pPr>'
INNER = '<a:pPr lvl="1"><a:buChar char="•"/></a:pPr>'
RUNS = '<a:r><a:t>10</a:t></a:r><a:r><a:rPr baseline="30000"/><a:t>6</a:t></a:r><a:br/>'
RUNS += '<a:r><a:rPr strike="sngStrike"/><a:t>old</a:t></a:r>'
RUNS += '<a:r><a:rPr><a:sym typeface="Wingdings"/></a:rPr><a:t>\uf0fe yes</a:t></a:r>'
THIRD = "<m:oMath><m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>3</m:t></m:r></m:den></m:f></m:oMath>"
NEWER = f"<mc:Choice>{shape(f'<a:p><x:m>{THIRD}</x:m></a:p>')}</mc:Choice><mc:Fallback>{shape(' ')}</mc:Fallback>"
HIDDEN = shape("no", attributes='hidden="1"')
SEEN = {
    "# Title\n\nBody": shape("Body") + shape("7", "sldNum") + shape("Title", "title"),
    "a\n\nb": f"<p:grpSp>{shape('a')}<p:grpSp>{shape('b')}{HIDDEN}</p:grpSp></p:grpSp>",
    "3. a\n  - b\n4. c": shape(drawn("a", NUMBERED) + drawn("b", INNER) + drawn("c", NUMBERED)),
    "10⁶\n~~old~~☑ yes": shape(f"<a:p>{RUNS}</a:p>"),
    "1/3": f"<mc:AlternateContent>{NEWER}</mc:AlternateContent>",
    "a\n\n[picture, not read: Map]": shape("a") + '<p:pic><p:nvPicPr><p:cNvPr descr="Map"/></p:nvPicPr></p:pic>',
    "a\n\n[object, not read]": shape("a") + frame("<p:oleObj/>"),
}


@pytest.mark.parametrize("seen", SEEN)
def test_a_slide_reads_as_it_is_seen(seen):
    assert read(SEEN[seen]) == seen


def test_a_table_keeps_its_columns_around_merged_cells():
    def row(*cells):
        each = (f"<a:tc {merge}><a:txBody>{drawn(text)}</a:txBody></a:tc>" for text, merge in cells)
        return f"<a:tr>{''.join(each)}</a:tr>"

    rows = row(("North", ""), ("a", ""), ("covered", 'hMerge="1"')) + row(("", 'vMerge="1"'), ("", ""), ("5", ""))
    assert read(frame(f"<a:tbl>{rows}</a:tbl>")) == "North,a,\nNorth,,5"


def test_a_chart_gives_its_data_in_its_number_format():
    data = chart(["Q1", "Q2"], "0%", Tea=["", 0.12], Rice=[0.5, 0.07])
    assert read(frame('<c:chart r:id="chart"/>'), chart=data) == "[Chart: Growth]\n\n,Tea,Rice\nQ1,,50%\nQ2,12%,7%"


def test_smart_art_is_an_outline():
    points = "".join(f'<dgm:pt modelId="{name}"><dgm:t>{drawn(name)}</dgm:t></dgm:pt>' for name in ("b", "a", "Boss"))
    lines = '<dgm:cxn srcId="Boss" destId="b" srcOrd="1"/><dgm:cxn srcId="Boss" destId="a" srcOrd="0"/>'
    assert (
        read(frame('<dgm:relIds r:dm="data"/>'), data=part("dgm:dataModel", points + lines)) == "- Boss\n  - a\n  - b"
    )


def test_notes_and_comments_follow_their_slide():
    text = read(
        shape("a"),
        notesSlide=slide(shape("Say this", "body") + shape("1", "sldNum"), root="p:notes"),
        comments=part("p:cmLst", '<p:cm authorId="0"><p:text>Check</p:text></p:cm>'),
        commentAuthors=part("p:cmAuthorLst", '<p:cmAuthor id="0" name="Li"/>'),
    )
    assert text == "a\n\n[Notes: Say this]\n\n[Comment by Li: Check]"
