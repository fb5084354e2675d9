"""PDF files as text, page by page."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from moot.core import _forks as forks
from moot.core._errors import InputError
from moot.files import _inline as inline, _pdf_tables as pdf_tables
from moot.files._grids import Size
from moot.files._pages import Page
from moot.files._pdf_layout import Layout

MAX_PAGES = 5000
#: PDFium is not safe on several threads.
_one_at_a_time = threading.RLock()
forks.around(lambda: _one_at_a_time)  # a forked process must not inherit PDFium in the middle of a call


def read(raw: bytes, shown: str) -> Iterator[Page]:
    import pypdfium2

    pages, size = [], Size(shown)
    with _one_at_a_time, closing(pypdfium2.PdfDocument(raw)) as document:
        if len(document) > MAX_PAGES:
            raise InputError(f"{shown} has more than the limit of {MAX_PAGES:,} pages")
        document.init_forms()
        for number, page in enumerate(document, 1):
            with closing(page):
                layout = Layout(page)
                texts = [pdf_tables.text_of(layout, size).strip(), *dict.fromkeys(_annotations(document.formenv, page))]
            text = _legible("\n".join(texts)).strip()
            text = text if text.replace("\ufffd", "").strip(", \n") else ""
            size.add(len(text))
            note = "; its pictures are not read" if layout.has_pictures else ""
            pages.append(Page(number, text, f"Page {number}{note if text else ' has no text: it is blank or scanned'}"))
    if not any(page.text for page in pages):
        raise InputError(f"{shown} has no text, so it is probably scanned; run OCR on it, or give its pages as images")
    return iter(pages)


def _legible(text: str) -> str:
    """Repair PDFium's text, which has U+FFFE for a hyphen at a line's end, and can have surrogate pairs."""
    return text.replace("\ufffe", "-\n").encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _annotations(form: Any, page: Any) -> Iterator[str]:
    """Yield the values of a page's form fields, and readers' comments. Neither is part of the page's text."""
    from pypdfium2 import raw

    def get(function: Any, *arguments: Any) -> str:
        size = function(*arguments, None, 0)
        buffer = ctypes.create_string_buffer(size)
        function(*arguments, ctypes.cast(buffer, ctypes.POINTER(ctypes.c_ushort)), size)
        return buffer.raw[:-2].decode("utf-16-le", "replace").replace("\r\n", "\n").replace("\r", "\n")

    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        each = raw.FPDFPage_GetAnnot(page, index)
        kind, text = raw.FPDFAnnot_GetSubtype(each), ""
        if kind == raw.FPDF_ANNOT_WIDGET:
            if form and (value := get(raw.FPDFAnnot_GetFormFieldValue, form, each)):
                text = f"[Form field {get(raw.FPDFAnnot_GetFormFieldName, form, each)}: {value}]"
        elif kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            said = get(raw.FPDFAnnot_GetStringValue, each, b"Contents")
            text = said and inline.comment(get(raw.FPDFAnnot_GetStringValue, each, b"T"), said)
        raw.FPDFPage_CloseAnnot(each)
        if text:
            yield text
