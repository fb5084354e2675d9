"""What a reader gives for each page of a PDF file, or each slide of a deck."""

from typing import NamedTuple


class Page(NamedTuple):
    number: int
    text: str
    #: The label above the page's text when all pages are joined into one text, as in `[Page 3]`.
    label: str

    def __str__(self) -> str:
        return f"[{self.label}]\n{self.text}\n"
