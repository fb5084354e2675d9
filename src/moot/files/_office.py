"""Reads a Word or PowerPoint file, which is a ZIP file of XML parts, within limits of time and memory."""

import io
import posixpath
import re
import zipfile
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from moot.core._errors import InputError
from moot.files._grids import Size

#: An lxml element. lxml has no type hints.
Element = Any

_SCHEMAS = "http://schemas.openxmlformats.org"
A = f"{{{_SCHEMAS}/drawingml/2006/main}}"
C = f"{{{_SCHEMAS}/drawingml/2006/chart}}"
DGM = f"{{{_SCHEMAS}/drawingml/2006/diagram}}"
M = f"{{{_SCHEMAS}/officeDocument/2006/math}}"
MC = f"{{{_SCHEMAS}/markup-compatibility/2006}}"
P = f"{{{_SCHEMAS}/presentationml/2006/main}}"
R = f"{{{_SCHEMAS}/officeDocument/2006/relationships}}"
W = f"{{{_SCHEMAS}/wordprocessingml/2006/main}}"
#: A file that was saved as Strict Open XML has the same elements in other namespaces.
_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")

MAX_UNZIPPED_BYTES = 128 << 20
MAX_ELEMENTS = 3_000_000
#: The most tags and attributes that may be in memory at once. Each takes up to 300 bytes.
MAX_HELD = 1_000_000
_CHUNK = 1 << 16


class Link(NamedTuple):
    kind: str
    #: The name of a part, or an address outside the file, which is never opened.
    target: str
    external: bool


class Package:
    def __init__(self, raw: bytes, shown: str) -> None:
        self.shown, self.size = shown, Size(shown)
        self._archive = zipfile.ZipFile(io.BytesIO(raw))
        self._parts = {unquote(name).replace("\\", "/").lower(): name for name in self._archive.namelist()}
        self._links: dict[str, dict[str, Link]] = {}
        self._bytes = self._elements = 0

    def main(self) -> str:
        for part in self.related("", "officeDocument"):
            return part
        raise ValueError("it has no main part")

    def links(self, part: str) -> dict[str, Link]:
        """What a part refers to, by id."""
        if part not in self._links:
            folder, name = posixpath.split(part)
            listed, links = posixpath.join(folder, "_rels", f"{name}.rels"), {}
            for each in self.tree(listed) if listed in self._parts else ():
                target, external = each.get("Target", ""), each.get("TargetMode") == "External"
                if not external:
                    target = posixpath.normpath(posixpath.join("/", folder, unquote(target))).lstrip("/").lower()
                links[each.get("Id")] = Link(each.get("Type", "").rpartition("/")[2], target, external)
            self._links[part] = links
        return self._links[part]

    def related(self, part: str, *kinds: str) -> list[str]:
        return [link.target for link in self.links(part).values() if link.kind in kinds and link.target in self._parts]

    def target(self, part: str, link: str | None) -> str | None:
        """The part that a link leads to, if the file holds it."""
        found = self.links(part).get(link or "")
        return found.target if found and found.target in self._parts else None

    def address(self, part: str, link: str | None) -> str:
        """Where a hyperlink leads, if that is outside the file."""
        found = self.links(part).get(link or "")
        address = found.target if found and found.external else ""
        self.size.add(len(address))
        return address

    def tree(self, part: str) -> Element:
        *_, root = self._parse(part, ())
        return root

    def stream(self, part: str, tags: Collection[str], root: str) -> Iterator[Element]:
        """Yield the outermost elements with these tags, in order. Each is dropped from memory soon afterwards."""
        for element in self._parse(part, tags):
            if element.getparent() is not None:
                yield element
            elif element.tag != root:
                raise ValueError(f"{part} holds {local_name(element)}, not {root.rpartition('}')[2]}")

    def _parse(self, part: str, tags: Collection[str]) -> Iterator[Element]:
        """Yield the outermost elements with these tags, and then the root."""
        from lxml import etree  # type: ignore[import-untyped]

        events = ("start", "end") if tags else ()
        parser = etree.XMLPullParser(
            events, tag=list(tags) or None, resolve_entities=False, remove_comments=True, remove_pis=True
        )
        xml, depth, held = self._read(part), 0, 0
        for start in range(0, len(xml), _CHUNK):
            chunk, finished = xml[start : start + _CHUNK], None
            nodes = chunk.count(b"<") + chunk.count(b"=")
            if (held := held + nodes) > MAX_HELD:
                raise InputError(
                    f"{self.shown} has a paragraph, row or part past the limit of {MAX_HELD:,} XML tags and attributes"
                )
            parser.feed(chunk)
            for event, element in parser.read_events():
                depth += 1 if event == "start" else -1
                if not depth:
                    yield (finished := element)
            if finished is not None:
                _drop_finished(finished.getroottree().getroot(), tags)
                held = nodes
        root = parser.close()
        if root.getroottree().docinfo.doctype:
            raise ValueError(f"{part} has a DOCTYPE, which Office does not allow")
        yield root

    def _read(self, part: str) -> bytes:
        """Return a part's XML. Every read counts towards the limits, since a file can refer to one part many times."""
        entry = self._archive.getinfo(self._parts[part])
        self._bytes += entry.file_size
        if self._bytes > MAX_UNZIPPED_BYTES:
            raise InputError(f"{self.shown} unzips to more than the limit of {MAX_UNZIPPED_BYTES >> 20} MB")
        with self._archive.open(entry) as file:
            xml = file.read(entry.file_size)  # with no size given, zipfile unpacks more than is declared
        self._elements += xml.count(b"<") - xml.count(b"</") + 20  # opening a part takes time too
        if self._elements > MAX_ELEMENTS:
            raise InputError(f"{self.shown} has more than the limit of {MAX_ELEMENTS:,} XML elements; split it")
        return _STRICT.sub(_SCHEMAS.encode() + rb"/\1/2006/", xml)


def _drop_finished(element: Element, tags: Collection[str]) -> None:
    """Remove the elements that have been parsed, to free their memory.

    Each last child stays, because the parser may still be inside it. A content control's settings also stay, because
    they apply to elements that come later.
    """
    while element.tag not in tags and len(element):
        del element[1 if element[0].tag == W + "sdtPr" else 0 : -1]
        element = element[-1]


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def whole_number(text: str | None, default: int = 0) -> int:
    try:
        return int(text or "")
    except ValueError:
        return default


def is_on(value: str | None) -> bool:
    return value not in (None, "0", "false", "off")


def alternative(element: Element) -> Element:
    """Choose among the copies that are saved for newer and older programs: the first with text, or else the last."""
    texts = (W + "t", A + "t", M + "t")
    return next((each for each in element if next(each.iter(*texts), None) is not None), element[-1:] and element[-1])
