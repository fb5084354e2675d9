"""Finds citations such as [report.pdf, p. 3] in an answer, and checks them against what was retrieved."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from unicodedata import normalize

from moot.agents._output import Rejected
from moot.agents._roles import Role
from moot.core._conversion import Conversion
from moot.core._data import decode, encode
from moot.core._markdown import CodeSpans
from moot.core._wording import Wording
from moot.core.requests import Turn
from moot.runtime._context import Context
from moot.toolbox._knowledge_passages import Passage, cite

#: A file's name and a page number. The page is None for a file without pages.
Place = tuple[str, int | None]
#: The page number that means that the whole file was read.
WHOLE = 0
#: How many of the latest places a conversation remembers, and how many are listed when an answer is sent back.
MOST_KEPT, MOST_LISTED = 500, 20
#: The suffixes that mark a file's name. Any other suffix counts only if a retrieved file has it.
SUFFIXES = "pdf docx doc xlsx xlsm xls pptx ppt csv tsv txt md markdown rst html htm rtf odt epub"
_SOURCE = r"(?:sources?|citations?|references?|(?:资料|数据)?来源|出处|引用|参考(?:资料|文献)?)"
_BRACKETS = re.compile(
    r"^ {0,8}(?:\[\^?\d{1,3}\]:?|(?P<bullet>[-*] |\d{1,3}\. )) ?(?P<listed>[^\[【(\n]{1,400})$"
    r"|\[(?P<square>(?:[^\[\]\n]|\[[^\[\]\n]{0,80}\]){1,400}+)\](?!\(\w+://)"
    r"|【(?P<lenticular>(?:[^【】\n]|【[^【】\n]{0,80}】){1,400}+)】"
    r"|(?P<titled>《[^《》\n]{1,400}》 ?第 ?\d{1,6} ?页)"
    r"|(?<!\])\((?P<round>(?:[^()\n]|\([^()\n]{0,80}\)){1,400}+)\)"
    rf"|(?<![a-z]){_SOURCE}\**: ?\**(?P<introduced>[^\[【\n]{{1,400}}?)(?=\.?\s*$|[。|]|\. (?!\d))",
    re.IGNORECASE | re.MULTILINE,
)
_INTRODUCED = re.compile(rf"\s*{_SOURCE}:", re.IGNORECASE)
_SOURCE_FIELD = re.compile(rf"(?:\w+_)?{_SOURCE}(?:_\w+)?", re.IGNORECASE)
_NUMBERS = r"\d{1,6}(?: ?(?:[-–~,、至和]|and) ?\d{1,6}(?!\w*\.[a-z]))*"
_PAGES = re.compile(
    rf"[\s,;:#(》]*(?:(?:pp?|pg|pages?|slides?|页码?|幻灯片)[.:=]? ?({_NUMBERS})|第? ?({_NUMBERS}) ?[页张])\)?",
    re.IGNORECASE,
)
#: What may stand before a file's name: a separator, and perhaps a word that introduces it.
_LEAD_IN = re.compile(
    r"(?:[,;:、\[^]|^)\s*+(?=((?:(?:see also|see|cf\.?|from|in|and|source) +|[参详]?见|来自|根?据|[和及与])?))",
    re.IGNORECASE,
)
#: Matches a citation that opens a paragraph, with its passage on the next line. It does not match a list of citations.
_PASSAGE = re.compile(r"(?:\A|\n\n|:\n)\[(?=.*\.\w)(.+)\]\n(?!\[.+\]$)(?=.)", re.MULTILINE)
_FENCED_ANSWER = re.compile(r"\A\s*```(?:markdown|md)\n(.*)```\s*\Z", re.DOTALL)


class Citation(NamedTuple):
    #: The possible names of the file, longest first. A comma may be part of the name, or may come before it.
    names: Sequence[str]
    page: int | None

    def among(self, places: Iterable[Place]) -> list[Place]:
        """Return the places that this citation matches. A citation may leave out a file's folders and its page."""
        endings = tuple(f"/{name.casefold()}" for name in self.names)
        return [
            (source, page)
            for source, page in places
            if f"/{source.casefold()}".endswith(endings) and (self.page in (None, page) or page == WHOLE)
        ]


def shown(passages: Iterable[Passage], wording: Wording) -> list[str]:
    """Return the passages as text, each under its citation. A line that looks like a citation is indented."""
    return [
        cite(each.source, each.page, wording) + "\n" + re.sub(r"(?m)^(?=\[.+\]$)", " ", each.text) for each in passages
    ]


def _passages_in(text: str) -> list[Place]:
    """The places of the passages that `shown` wrote."""
    places: list[Place] = []
    for label in (normalize("NFKC", each) for each in _PASSAGE.findall(text)):
        name, comma, rest = label.rpartition(",")
        pages = _PAGES.fullmatch(rest) if comma else None
        places += [(name, page) for page in _numbers(pages)] if pages else [(label, None)]
    return places


def _numbers(pages: re.Match[str]) -> list[int]:
    ranges = re.findall(r"(\d+)(?: ?[-–~至] ?(\d+))?", pages[1] or pages[2])
    ends = [sorted([int(first), int(last or first)]) for first, last in ranges]
    return [page for first, last in ends for page in range(first, min(last, first + MOST_KEPT) + 1)]


def citations_in(text: str, suffixes: Collection[str]) -> Iterator[Citation]:
    """Yield the citations in a text.

    Brackets are a citation only if they hold the name of a document. Round brackets also need a page, or "Source:".
    """
    text = normalize("NFKC", _FENCED_ANSWER.sub(r"\1", text))
    code = CodeSpans(text)
    suffix = re.compile(rf"(?<=\S)\.(?:{'|'.join(sorted(suffixes))})(?![a-z0-9_/(]|\.[a-z])", re.IGNORECASE)
    at = 0
    while found := _BRACKETS.search(text, at):
        inside, kind, at = found[found.lastgroup or 0], found.lastgroup, found.start() + 1
        is_data = kind == "square" and inside.lstrip().startswith(("'", '"', "{"))
        if is_data or "://" in inside or code.inline(found.start()) or (code.balanced and code.fenced(found.start())):
            continue
        if kind == "round" and re.search(r"[\[【]", inside):  # a later pass reads the inner brackets
            continue
        cited = _read(inside, suffix)
        if kind == "introduced":
            cited = [each for each in cited if each.page or " " not in each.names[-1]]  # else it may be a sentence
        if kind == "listed":  # a list of references; without a page, an ordinary list may just name files
            cited = [each for each in cited if " " not in each.names[-1] and (each.page or not found["bullet"])]
        if kind == "round" and not _INTRODUCED.match(inside):
            cited = [each for each in cited if each.page is not None]
        if cited:
            at = found.end()
        yield from cited


def _read(inside: str, suffix: re.Pattern[str]) -> list[Citation]:
    cited, at = list[Citation](), 0
    while end := suffix.search(inside, at):
        before, at = inside[at : end.end()], end.end()
        starts = [0, *(start for each in _LEAD_IN.finditer(before) for start in each.span(1))]
        names = [*dict.fromkeys(before[start:].lstrip(" *`\"'“《,;、") for start in starts)]
        pages: list[int | None] = []
        while more := _PAGES.match(inside, at):
            pages, at = [*pages, *_numbers(more)], more.end()
        cited += [Citation(names, page) for page in pages or [None]]
    # If ordinary words follow the name, as in [attach your resume.pdf here], this is not a citation.
    return [] if re.fullmatch(r" ?[^\W\d][\w ]*(?<![\d页节章条行])", inside[at:]) else cited


def _texts(value: Any, field: str = "", page: object = None) -> Iterator[str]:
    """The texts in JSON data. In a field such as `source`, a file's name is a citation even without brackets."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _texts(each, str(key), value.get("page", value.get("页码")))
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each, field)
    elif isinstance(value, str) and _SOURCE_FIELD.fullmatch(field) and len(value) < 300 and "\n" not in value:
        name = value[1:-1] if value.startswith("[") and value.endswith("]") else value
        yield f"[{name}, p. {page}]" if str(page).isdecimal() and int(str(page)) else f"[{name}]"
    elif isinstance(value, str):
        yield value


class Retrieved(set[Place]):
    """The places that the members of one run have retrieved."""

    async def aclose(self) -> None:
        self.clear()


def note_retrieved(ctx: Context, passages: Iterable[Passage]) -> None:
    ctx.resource(Retrieved, Retrieved).update((normalize("NFKC", each.source), each.page) for each in passages)


class CitationCheck(Role):
    """Sends back an answer that cites a place that the agent has not read.

    The agent may repeat a citation from another member that did read the place. This check knows only the task and the
    results of tools, which a resumed run gets again.
    """

    def __init__(self, ctx: Context, *, is_enforced: bool) -> None:
        self.checks_answers = is_enforced
        self._wording, self._in_run = ctx.wording, ctx.resource(Retrieved, Retrieved)
        self._read: dict[Place, None] = {}
        self._add((source, page) for source, page in ctx.kept.get("retrieved", ()))
        for message in [*(ctx.past.pinned if ctx.past else ()), *ctx.task]:
            self._add([(normalize("NFKC", message.file), WHOLE)] if message.file else _passages_in(message.text))
        # A history that was given as messages has the earlier answers, but not the searches behind them.
        for message in ctx.past.unheard if ctx.past and not ctx.past.view else ():
            self._add(self._cited_in(message.text) if message.role == "assistant" else ())

    def _add(self, places: Iterable[Place]) -> None:
        for place in places:
            self._read.pop(place, None)
            self._read[place] = None
            self._in_run.add(place)

    def _suffixes(self) -> set[str]:
        found = (re.search(r"\.([a-z]\w{0,7})\Z", source.lower(), re.ASCII) for source, _ in self._read)
        return {*SUFFIXES.split(), *(each[1] for each in found if each)}

    def _cited_in(self, text: str) -> list[Place]:
        return [(each.names[-1], each.page) for each in citations_in(text, self._suffixes())]

    def on_result(self, arguments: dict[str, Any], result: str) -> None:
        self._add(_passages_in(result))
        if isinstance(path := arguments.get("path"), str) and re.search(r"\.\w+\Z", path):
            self._add([(normalize("NFKC", path), WHOLE)])  # a tool such as read_file

    def check(self, answer: Any, view: Turn) -> None:
        if not self.checks_answers:
            return
        suffixes = self._suffixes()
        texts = [answer] if isinstance(answer, str) else _texts(decode(encode(Conversion(answer).data)))
        cited = {(*each.names, each.page): each for text in texts for each in citations_in(text, suffixes)}
        if unread := [each for each in cited.values() if not each.among(self._read)]:
            heard = [turn.text for turn in view.chain() if turn.role != "assistant"]
            self._add(place for text in heard for place in _passages_in(text) if place not in self._read)
            passed_on = [each for text in heard for each in citations_in(text, suffixes)]
            self._add(sorted({place for each in passed_on for place in each.among(self._in_run)}, key=str))
        if wrong := [each for each in unread if not each.among(self._read)]:
            raise Rejected(self._reason(wrong[:MOST_LISTED]))

    def _reason(self, wrong: Sequence[Citation]) -> str:
        """Return the reason for sending an answer back.

        The wrong citations are not written as citations, or the next check would take them as passed on to the agent.
        """
        wording = self._wording
        cited = ", ".join(
            each.names[-1]
            if each.page is None
            else wording("knowledge.cited_page", source=each.names[-1], page=each.page)
            for each in wrong
        )
        read = " ".join(cite(source, page or None, wording) for source, page in [*self._read][-MOST_LISTED:])
        return wording("knowledge.not_retrieved" if read else "knowledge.nothing_retrieved", cited=cited, read=read)

    def to_keep(self) -> dict[str, Any]:
        return {"retrieved": [[*place] for place in self._read][-MOST_KEPT:]} if self._read else {}
