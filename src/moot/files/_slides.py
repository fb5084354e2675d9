"""PowerPoint files as text, slide by slide."""

from collections.abc import Iterator

from moot.files import _drawings as drawings, _inline as inline
from moot.files._grids import Block, Grid, as_cell, as_text
from moot.files._office import MC, A, Element, P, Package, R, alternative, is_on, local_name
from moot.files._pages import Page

_TITLES = ("title", "ctrTitle")


def read(raw: bytes, shown: str) -> Iterator[Page]:
    package = Package(raw, shown)
    deck = package.main()
    if (root := package.tree(deck)).tag != P + "presentation":
        raise ValueError(f"it holds {local_name(root)}, not slides")
    lists = package.related(deck, "commentAuthors", "authors")
    authors = {each.get("id"): each.get("name", "") for part in lists for each in package.tree(part)}
    for number, entry in enumerate(root.iterfind(f"{P}sldIdLst/{P}sldId"), 1):
        if (part := package.target(deck, entry.get(R + "id"))) is None:
            raise ValueError(f"slide {number} is missing")
        slide = package.tree(part)
        blocks = [*_shapes(slide.find(f"{P}cSld/{P}spTree"), package, part)]
        blocks += [*_notes(package, part), *_comments(package, part, authors)]
        label = f"Slide {number}" if is_on(slide.get("show", "1")) else f"Slide {number}, hidden"
        yield Page(number, "\n\n".join(filter(None, map(as_text, blocks))), label)


def _role(shape: Element) -> str | None:
    """Which of the layout's placeholders a shape fills."""
    found = shape.find(f"*/{P}nvPr/{P}ph")
    return None if found is None else found.get("type")


def _shapes(group: Element, package: Package, part: str) -> Iterator[Block]:
    """Yield the text of the shapes: the title first, and then the rest in the slide's own reading order."""
    for shape in sorted(group, key=lambda shape: _role(shape) not in _TITLES):
        settings = shape.find(f"*/{P}cNvPr")
        about = {} if settings is None else settings.attrib
        if is_on(about.get("hidden")) or (role := _role(shape)) in ("sldNum", "sldImg"):
            continue
        if shape.tag == P + "sp":
            text = drawings.text_of(shape.find(P + "txBody"), package, part)
            yield "# " + text.replace("\n", " ") if text and role in _TITLES else text
        elif shape.tag == P + "grpSp":
            yield from _shapes(shape, package, part)
        elif shape.tag == MC + "AlternateContent":
            yield from _shapes(alternative(shape), package, part)
        elif shape.tag == P + "pic":
            yield inline.not_read("picture", about.get("descr"))
        elif (data := shape.find(f"{A}graphic/{A}graphicData")) is not None:
            if (table := data.find(A + "tbl")) is not None:
                yield _table(table, package, part)
            else:
                yield from drawings.graphic(data, package, part) or [inline.not_read("object", about.get("descr"))]


def _table(table: Element, package: Package, part: str) -> Grid:
    def text(cell: Element) -> str | None:
        if is_on(cell.get("hMerge")):
            return ""
        return None if is_on(cell.get("vMerge")) else drawings.text_of(cell.find(A + "txBody"), package, part)

    grid = Grid(package.size)
    for row in table.iterchildren(A + "tr"):
        grid.add([text(cell) for cell in row.iterchildren(A + "tc")])
    return grid


def _notes(package: Package, slide: str) -> Iterator[str]:
    for part in package.related(slide, "notesSlide"):
        shapes = package.tree(part).iterfind(f"{P}cSld/{P}spTree/*")
        if text := as_cell(_shapes([each for each in shapes if _role(each) in ("body", None)], package, part)):
            yield f"[Notes: {text}]"


def _comments(package: Package, slide: str, authors: dict[str, str]) -> Iterator[str]:
    for part in package.related(slide, "comments"):
        for each in package.tree(part).iter("{*}cm", "{*}reply"):
            if text := each.findtext(P + "text") or drawings.text_of(each.find("{*}txBody"), package, part):
                author = authors.get(each.get("authorId"), "")[:100]
                yield inline.comment(author, text, ", resolved" if each.get("status") == "resolved" else "")
