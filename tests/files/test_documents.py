import random
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from moot import InputError, read_file

OFFICE = "http://schemas.openxmlformats.org"
COMPOUND = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)


def saved(name, content):
    Path(name).write_bytes(content)
    return Path(name)


def zipped(name, parts):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for part, content in parts.items():
            archive.writestr(part, content)
    return Path(name)


def docx(body):
    kind = f"{OFFICE}/officeDocument/2006/relationships/officeDocument"
    link = f'<Relationship Id="r" Type="{kind}" Target="word/document.xml"/>'
    links = f'<Relationships xmlns="{OFFICE}/package/2006/relationships">{link}</Relationships>'
    text = f'<w:document xmlns:w="{OFFICE}/wordprocessingml/2006/main"><w:body>{body}</w:body></w:document>'
    return zipped("a.docx", {"_rels/.rels": links, "word/document.xml": text})


def paragraph(text, style=""):
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>'


def pdf(*pages, trailer=""):
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for page in pages:
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]{font}/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(page)}>>\nstream\n{page}\nendstream")
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    return saved("a.pdf", f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R{trailer}>>\n%%EOF".encode())


WORDS, PICTURE = "BT /F 12 Tf 50 700 Td (Sales rose.) Tj ET\n", "BI /W 1 /H 1 /BPC 8 /CS /G ID x EI\n"


def run(text, style=""):
    return f"<w:r><w:rPr>{style}</w:rPr><w:t>{text}</w:t></w:r>"


RAISED = '<w:vertAlign w:val="superscript"/>'
BOX = f"<w:txbxContent>{paragraph('Box')}</w:txbxContent>"
BOXES = f'<mc:Choice Requires="wps"><w:drawing>{BOX}</w:drawing></mc:Choice><mc:Fallback>{BOX}</mc:Fallback>'
MC = f'xmlns:mc="{OFFICE}/markup-compatibility/2006"'
SEEN = {
    "10⁶x^(n)": run("10") + run("6", RAISED) + run("x") + run("n", RAISED),
    "~~100~~80": run("100", "<w:strike/>") + run("80", '<w:strike w:val="0"/>') + run("no", "<w:vanish/>"),
    "10-12": run("10") + "<w:r><w:noBreakHyphen/><w:t>12</w:t></w:r>",
    "ba": f"<w:moveFrom>{run('a')}</w:moveFrom>{run('b')}<w:moveTo>{run('a')}</w:moveTo>",
    "Box": f"<w:r><mc:AlternateContent {MC}>{BOXES}</mc:AlternateContent></w:r>",
}


@pytest.mark.parametrize("seen", SEEN)
def test_word_text_reads_as_it_is_seen(seen):
    assert read_file(docx(f"<w:p>{SEEN[seen]}</w:p>")).text.strip() == seen


def test_a_word_table_keeps_its_shape_around_merged_cells_and_inner_tables():
    def table(*rows):
        return "<w:tbl>" + "".join(f"<w:tr><w:tc>{a}</w:tc><w:tc>{b}</w:tc></w:tr>" for a, b in rows) + "</w:tbl>"

    top = '<w:tcPr><w:vMerge w:val="restart"/></w:tcPr>' + paragraph("North")
    inner = table((paragraph("a"), paragraph("b"))) + "<w:p/>"
    body = table((top, inner), ("<w:tcPr><w:vMerge/></w:tcPr><w:p/>", paragraph("c")))
    assert read_file(docx(body)).text == "North,a | b\nNorth,c\n"


def test_a_filled_in_form_gives_its_values():
    field = b"9 0 obj\n<</Type/Annot/Subtype/Widget/FT/Tx/T(amount)/V(4711)/Rect[0 0 99 20]>>\nendobj\ntrailer"
    raw = pdf(WORDS).read_bytes().replace(b"/Catalog", b"/Catalog/AcroForm<</Fields[9 0 R]>>")
    raw = raw.replace(b"/MediaBox", b"/Annots[9 0 R]/MediaBox").replace(b"trailer", field)
    assert read_file(saved("a.pdf", raw)).text == "[Page 1]\nSales rose.\n[Form field amount: 4711]\n"


def test_word_gives_headings_tables_and_the_text_as_revised():
    table = "<w:tbl>" + f"<w:tr><w:tc>{paragraph('甲')}</w:tc><w:tc>{paragraph('1,5')}</w:tc></w:tr>" * 2 + "</w:tbl>"
    revised = "<w:p><w:del><w:r><w:delText>Old</w:delText></w:r></w:del><w:ins><w:r><w:t>New</w:t></w:r></w:ins></w:p>"
    text = read_file(docx(paragraph("报告", "Heading2") + table + revised)).text
    assert text == '## 报告\n\n甲,"1,5"\n甲,"1,5"\n\nNew\n'


def test_a_pdf_says_on_which_pages_something_is_not_read():
    assert read_file(pdf(WORDS, WORDS + PICTURE, PICTURE)).text.split("\n\n") == [
        "[Page 1]\nSales rose.",
        "[Page 2; its pictures are not read]\nSales rose.",
        "[Page 3 has no text: it is blank or scanned]",
        "",
    ]


LOCK = f"/ID[(a)(a)]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O({'o' * 32})/U({'u' * 32})>>"
SPAN = '<w:tbl><w:tr><w:tc><w:tcPr><w:gridSpan w:val="999999"/></w:tcPr><w:p/></w:tc></w:tr></w:tbl>'
REFUSED = {
    "probably scanned": lambda: pdf(PICTURE),
    "a.pdf is encrypted": lambda: pdf(WORDS, trailer=LOCK),
    "a.docx is encrypted": lambda: saved("a.docx", COMPOUND + "EncryptedPackage".encode("utf-16-le")),
    "a.docx is empty": lambda: saved("a.docx", b""),
    "save it as .docx": lambda: saved("a.doc", COMPOUND),
    "limit of 128 MB": lambda: zipped("a.docx", dict.fromkeys("abcdefghi", bytes(15 << 20))),
    "limit of 5,000 pages": lambda: pdf(*[""] * 5001),
    "limit of 99 columns": lambda: docx(SPAN),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_is_refused_with_its_cause(message):
    with pytest.raises(InputError, match=message):
        read_file(REFUSED[message]())


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(InputError, match="needs the `files` extra"):
        read_file(pdf(WORDS))


def test_a_damaged_file_is_read_or_refused():
    chance, read = random.Random(1), 0
    for path in (docx(paragraph("a")), pdf(WORDS)):
        whole = path.read_bytes()
        for at in chance.sample(range(len(whole)), 20):
            with suppress(InputError):
                read += bool(read_file(saved(path, whole[:at] + b"\x7f" + whole[at + 1 :])))
    assert 0 < read < 40
