"""What holds for every kind of document."""

import random
import re
import subprocess
import sys
from contextlib import suppress

import pytest
from files.making import PICTURE, WORDS, chart, docx, paragraph, part, pdf, pptx, saved, shape, slide, unzipped, zipped

from moot import InputError, read_file
from moot.files._reading import read_pages

COMPOUND = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)
LOCK = f"/ID[(a)(a)]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O({'o' * 32})/U({'u' * 32})>>"
SPAN = '<w:tbl><w:tr><w:tc><w:tcPr><w:gridSpan w:val="999999"/></w:tcPr><w:p/></w:tc></w:tr></w:tbl>'
CHART = '<w:r><w:drawing><a:graphicData><c:chart r:id="chart"/></a:graphicData></w:drawing></w:r>'


def with_entity():
    parts = unzipped(docx(paragraph("a&secret;")))
    declared = f'<!DOCTYPE a [<!ENTITY secret SYSTEM "{saved("secret.txt", "key").absolute().as_uri()}">]>'
    return zipped("a.docx", parts | {"word/document.xml": declared + parts["word/document.xml"]})


def merged_many_times():
    def row(text, merge):
        return f"<w:tr><w:tc><w:tcPr>{merge}</w:tcPr>{paragraph(text)}</w:tc><w:tc>{paragraph('b')}</w:tc></w:tr>"

    return docx(f"<w:tbl>{row('a' * 1_000_000, '')}{row('', '<w:vMerge/>') * 100}</w:tbl>")


REFUSED = {
    "probably scanned": lambda: pdf(PICTURE),
    "a.docx has no text": lambda: docx(paragraph("<w:r><w:drawing><x:pic/></w:drawing></w:r>")),
    "a.pptx has no text": lambda: pptx(slide("<p:pic/>"), slide("")),
    "a.html has no text": lambda: saved("a.html", "<title>App</title><div id=app></div><script>draw()</script>"),
    "a.txt has no text": lambda: saved("a.txt", " \n"),
    "a.csv has no text": lambda: saved("a.csv", ",,\n,,\n"),
    "a.docx is empty": lambda: saved("a.docx", b""),
    "a.pdf is encrypted": lambda: pdf(WORDS, trailer=LOCK),
    "a.docx is encrypted": lambda: saved("a.docx", COMPOUND + "EncryptedPackage".encode("utf-16-le")),
    "save it as .docx": lambda: saved("a.doc", COMPOUND),
    "save it as .pptx": lambda: saved("a.ppt", COMPOUND),
    "not really a .docx file": lambda: pptx(slide(shape("a"))).rename("b.docx"),
    "not really a .pptx file": lambda: docx(paragraph("a")).rename("b.pptx"),
    "has a DOCTYPE": with_entity,
    "limit of 128 MB": lambda: zipped("a.docx", dict.fromkeys("abcdefghi", bytes(15 << 20))),
    "unzips to more": lambda: docx(paragraph(CHART * 200), chart=part("c:chartSpace", " " * 1_000_000)),
    "limit of 3,000,000 XML elements": lambda: docx("<w:p/>" * 3_000_000),
    "limit of 1,000,000 XML tags": lambda: docx(paragraph('<w:r a="" b="" c=""/>' * 260_000)),
    "limit of 64,000,000 characters": merged_many_times,
    "limit of 5,000 pages": lambda: pdf(*[""] * 5001),
    "limit of 1,000 columns": lambda: docx(SPAN),
    "limit of 5,000 levels": lambda: saved("a.html", "<div>" * 6000 + "a"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_is_refused_with_its_cause(message):
    with pytest.raises(InputError, match=message):
        read_file(REFUSED[message]())


@pytest.mark.parametrize(
    ("module", "make"),
    [("pypdfium2", lambda: pdf(WORDS)), ("lxml", lambda: docx("")), ("lxml", lambda: saved("a.html", "a"))],
)
def test_a_missing_extra_is_named(monkeypatch, module, make):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match="needs the `files` extra"):
        read_file(make())


def test_text_is_given_by_page_for_citing():
    assert read_pages(pdf(PICTURE, WORDS), "a") == [(2, "Sales rose.")]
    assert read_pages(pptx(slide(shape("a")), slide(shape("b"))), "a") == [(1, "a"), (2, "b")]
    assert read_pages(docx(paragraph("a")), "a") == [(None, "a\n")]
    with pytest.raises(InputError, match="map is an image"):
        read_pages(saved("a.txt", b"GIF89a"), "map")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_long_word_file_is_never_in_memory_as_a_tree():
    """As a tree, this one takes over 300 MB."""
    docx(paragraph("<w:r><w:t>a</w:t></w:r>", "<w:x " + " ".join(f'a{n}=""' for n in range(150)) + "/>") * 10_000)
    program = "import moot; print(moot.read_file('a.docx').text.count('a'), open('/proc/self/status').read())"
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert said.startswith("10000 ") and int(re.search(r"VmHWM:\s+(\d+)", said)[1]) < 150_000


def test_a_damaged_file_is_read_or_refused():
    chance, read = random.Random(1), 0
    for path in (docx(paragraph("a")), pptx(slide(shape("a"))), pdf(WORDS)):
        whole = path.read_bytes()
        for at in chance.sample(range(len(whole)), 20):
            with suppress(InputError):
                read += bool(read_file(saved(path, whole[:at] + b"\x7f" + whole[at + 1 :])))
    assert 0 < read < 60


def test_odd_values_in_attributes_do_not_cost_a_document_its_text():
    chance = random.Random(2)
    levels = '<w:lvl w:ilvl="0"><w:start w:val="1"/><w:numFmt w:val="upperLetter"/><w:lvlText w:val="%1%9"/></w:lvl>'
    lists = f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>'
    lists += '<w:num w:numId="0"><w:abstractNumId w:val="0"/></w:num>'
    settings = '<w:pStyle w:val="0"/><w:numPr><w:ilvl w:val="0"/><w:numId w:val="0"/></w:numPr>'
    body = paragraph(f'<w:r><w:sym w:font="Symbol" w:char="61"/><w:t>kept</w:t></w:r>{CHART}', settings)
    styles = part("w:styles", '<w:style w:styleId="0"><w:basedOn w:val="0"/></w:style>')
    parts = unzipped(docx(body, numbering=part("w:numbering", lists), styles=styles, chart=chart(["a"], b=[1])))
    odd = ["", "-1", "0", "x", "1.5", "99999999999999999999", "D800", "中"]

    def changed(found):
        return f'{found[1]}"{chance.choice(odd)}"' if chance.random() < 0.2 else found[0]

    for _ in range(200):
        damaged = {name: re.sub(r'( (?:w:\w+|idx|r:id)=)"[^"]*"', changed, xml) for name, xml in parts.items()}
        assert "kept" in read_file(zipped("b.docx", damaged)).text
