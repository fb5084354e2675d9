"""PDF files as text, page by page."""

import ctypes
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from moot.core._errors import InputError
from moot.files._pages import Page

MAX_PAGES = 5000


def read(raw: bytes, shown: str) -> Iterator[Page]:
    import pypdfium2

    legible = False
    with closing(pypdfium2.PdfDocument(raw)) as document:
        if len(document) > MAX_PAGES:
            raise InputError(f"{shown} has more than the limit of {MAX_PAGES:,} pages")
        document.init_forms()
        for number, page in enumerate(document, 1):
            # PDFium puts U+FFFE for a hyphen at the end of a line.
            text = page.get_textpage().get_text_range().replace("\r\n", "\n").replace("\ufffe", "-\n").strip()
            if document.formenv:
                text = "\n".join([text, *dict.fromkeys(_fields(document.formenv, page))]).strip()
            pictures = any(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
            page.close()
            note = " has no text: it is blank or scanned"
            if text:
                legible, note = True, "; its pictures are not read" if pictures else ""
            yield Page(number, text, f"Page {number}{note}")
    if not legible:
        raise InputError(f"{shown} has no text, so it is probably scanned; run OCR on it, or give its pages as images")


def _fields(form: Any, page: Any) -> Iterator[str]:
    """What is filled in on a page of a form, which is no part of the page's text."""
    from pypdfium2 import raw

    def get(function: Any, field: Any) -> str:
        size = function(form, field, None, 0)
        buffer = ctypes.create_string_buffer(size)
        function(form, field, ctypes.cast(buffer, ctypes.POINTER(ctypes.c_ushort)), size)
        return buffer.raw[:-2].decode("utf-16-le", "replace")

    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        field = raw.FPDFPage_GetAnnot(page, index)
        name, value = get(raw.FPDFAnnot_GetFormFieldName, field), get(raw.FPDFAnnot_GetFormFieldValue, field)
        raw.FPDFPage_CloseAnnot(field)
        if value:
            yield f"[Form field {name}: {value}]"
