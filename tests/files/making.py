"""Documents made from their XML or their drawing commands, so that a test shows all that is in its file."""

import zipfile
from pathlib import Path

OFFICE = "http://schemas.openxmlformats.org"
SPACES = {
    "w": f"{OFFICE}/wordprocessingml/2006/main",
    "r": f"{OFFICE}/officeDocument/2006/relationships",
    "m": f"{OFFICE}/officeDocument/2006/math",
    "a": f"{OFFICE}/drawingml/2006/main",
    "c": f"{OFFICE}/drawingml/2006/chart",
    "dgm": f"{OFFICE}/drawingml/2006/diagram",
    "p": f"{OFFICE}/presentationml/2006/main",
    "mc": f"{OFFICE}/markup-compatibility/2006",
    "x": "urn:an-extension",
}
WORDS, PICTURE = "BT /F 12 Tf 50 700 Td (Sales rose.) Tj ET\n", "BI /W 1 /H 1 /BPC 8 /CS /G ID x EI\n"


def saved(name, content):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def zipped(name, parts):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for part, content in parts.items():
            archive.writestr(part, content)
    return Path(name)


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def part(root, content, attributes=""):
    spaces = " ".join(f'xmlns:{prefix}="{space}"' for prefix, space in SPACES.items())
    return f"<{root} {spaces} {attributes}>{content}</{root}>"


def links(targets):
    """A link's id is its kind, with or without a number. The link `hyperlink` leads to a web page."""
    targets = {"hyperlink": 'https://example.com/a" TargetMode="External', **targets}
    each = (
        f'<Relationship Id="{key}" Type="{SPACES["r"]}/{key.rstrip("0123456789")}" Target="{target}"/>'
        for key, target in targets.items()
    )
    return f'<Relationships xmlns="{OFFICE}/package/2006/relationships">{"".join(each)}</Relationships>'


def docx(body, **others):
    """Each keyword is a further part, and the id of the link to it."""
    parts = {f"word/{name}.xml": xml for name, xml in others.items()}
    parts["_rels/.rels"] = links({"officeDocument": "word/document.xml"})
    parts["word/_rels/document.xml.rels"] = links({name: f"{name}.xml" for name in others})
    return zipped("a.docx", parts | {"word/document.xml": part("w:document", f"<w:body>{body}</w:body>")})


def run(text, settings=""):
    return f"<w:r><w:rPr>{settings}</w:rPr><w:t>{text}</w:t></w:r>"


def paragraph(text, settings=""):
    """`text` is plain, or the XML of runs."""
    return f"<w:p><w:pPr>{settings}</w:pPr>{text if text.startswith('<') else run(text)}</w:p>"


def slide(shapes, attributes="", root="p:sld"):
    return part(root, f"<p:cSld><p:spTree>{shapes}</p:spTree></p:cSld>", attributes)


def pptx(*slides, **others):
    """The slides' parts are numbered backwards. The first slide and the deck link to each further part."""
    names = [f"slide{len(slides) - index}" for index in range(len(slides))]
    parts = {f"ppt/{name}.xml": xml for name, xml in [*zip(names, slides, strict=True), *others.items()]}
    listed = "".join(f'<p:sldId r:id="{name}"/>' for name in names)
    parts["ppt/deck.xml"] = part("p:presentation", f"<p:sldIdLst>{listed}</p:sldIdLst>")
    parts["ppt/_rels/deck.xml.rels"] = links({name: f"/ppt/{name}.xml" for name in [*names, *others]})
    parts[f"ppt/_rels/{names[0]}.xml.rels"] = links({name: f"../ppt/{name}.xml" for name in others})
    return zipped("a.pptx", parts | {"_rels/.rels": links({"officeDocument": "ppt/deck.xml"})})


def drawn(text, settings=""):
    """A paragraph in a shape."""
    return f"<a:p>{settings}<a:r><a:t>{text}</a:t></a:r></a:p>"


def shape(text, role="", attributes=""):
    placeholder = f'<p:ph type="{role}"/>' if role else ""
    about = f"<p:nvSpPr><p:cNvPr {attributes}/><p:nvPr>{placeholder}</p:nvPr></p:nvSpPr>"
    return f"<p:sp>{about}<p:txBody>{text if text.startswith('<') else drawn(text)}</p:txBody></p:sp>"


def chart(categories, style="General", **series):
    def points(values):
        return "".join(f'<c:pt idx="{at}"><c:v>{each}</c:v></c:pt>' for at, each in enumerate(values) if each != "")

    each = (
        f"<c:ser><c:tx><c:v>{name}</c:v></c:tx><c:cat>{points(categories)}</c:cat>"
        f"<c:val><c:formatCode>{style}</c:formatCode>{points(values)}</c:val></c:ser>"
        for name, values in series.items()
    )
    return part("c:chartSpace", f"<c:title><c:tx><c:rich>{drawn('Growth')}</c:rich></c:tx></c:title>{''.join(each)}")


def pdf(*pages, trailer="", page_entries=""):
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Courier>>>>>>" + page_entries
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for page in pages:
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 800 800]{font}/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(page)}>>\nstream\n{page}\nendstream")
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    return saved("a.pdf", f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R{trailer}>>\n%%EOF")
