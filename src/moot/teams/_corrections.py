"""Applies the arbiter's decisions to the texts that `Reconcile` compares."""

import re
from collections.abc import Mapping

from moot.ext import Wording, join
from moot.teams._contradictions import Claim, Point, Ruling
from moot.teams._statements import Figure, Span, amounts, figures, words

#: A statement of at most this many words, such as "The market is $20B", is too short to hold a second claim.
BARE_CLAIM = 3
_EMPHASIS = ("**", "__", "`")
_TIME_UNIT = re.compile(r" (?:minute|hour|day|week|month|year)s?\b|小时|个月|[天周年]|")


class Corrections:
    def __init__(self, texts: Mapping[str, str], wording: Wording) -> None:
        self._texts, self._wording = texts, wording
        self._edits: dict[str, list[tuple[Span, str]]] = {member: [] for member in texts}
        self._kept: list[Claim] = []
        self._overruled: list[Claim] = []
        #: The statements that repeated overruled figures, with those figures.
        self._stale: dict[Claim, set[tuple[str, str, str]]] = {}
        self._notes: list[str] = []

    def apply(self, point: Point, ruling: Ruling) -> Ruling:
        """Apply a ruling, and return it. If it conflicts with an earlier ruling, apply and return "open" instead."""
        kept = point.claims[ruling.keep - 1] if ruling.action == "keep" and ruling.keep else None
        losers = [claim for claim in point.claims if claim is not kept]
        right = kept.quote if kept else ruling.statement.strip().rstrip(".。")
        if ruling.action != "open" and self._goes_against_earlier(point, losers, right):
            ruling = Ruling(self._wording("reconcile.unsettled"), "open")
        if ruling.action == "open":
            self._leave_open(point, ruling.reason)
            return ruling
        self._kept += [kept] if kept else []
        self._overruled += losers
        right = _unpaired_removed(right).strip("| ")
        # The new statement cites its own source, because any citation nearby belongs to the old statement.
        cited = (
            f"{right} [{kept.source or kept.member}]" if kept and not (kept.source and kept.source in right) else right
        )
        for claim in losers:
            wrong = _disputed(figures(self._texts[claim.member], claim.span), right)
            self._correct_statement(claim, wrong, right, cited)
            for key, repeat in point.repeats.items():
                if repeat.member == claim.member and ruling.same.get(key, True):
                    self._correct_repeat(repeat, claim, wrong, right, cited, is_same=key in ruling.same)
        return ruling

    def text(self) -> str:
        parts = [(member, _edited(text, self._edits[member])) for member, text in self._texts.items()]
        if self._notes:
            parts.append(("", "\n".join([self._wording("reconcile.heading"), *self._notes])))
        return join(parts)

    def _goes_against_earlier(self, point: Point, losers: list[Claim], right: str) -> bool:
        revives = any(amounts(right) & self._stale.get(claim, set()) for claim in point.claims)
        return revives or _meet(point.claims, self._overruled) or _meet(losers, self._kept)

    def _leave_open(self, point: Point, reason: str) -> None:
        wording, number = self._wording, len(self._notes) + 1
        quotes = [wording("reconcile.noted_claim", member=each.member, quote=each.quote) for each in point.claims]
        claims = wording("reconcile.separator").join(quotes)
        self._notes.append(wording("reconcile.note", number=number, topic=point.topic, claims=claims, reason=reason))
        for member, (_, end), _, _ in point.claims:
            self._edits[member].append((Span(end, end), f" {wording('reconcile.open_mark', number=number)}"))

    def _correct_statement(self, claim: Claim, wrong: list[Figure], right: str, cited: str) -> None:
        """Replace the statement if no other information is lost. Otherwise keep it, and mark the overruled part."""
        text, edits = self._texts[claim.member], self._edits[claim.member]
        if _says_no_more(claim.quote, right):
            edits.append((claim.span, _emphasised(cited, text, claim.span)))
        elif wrong:
            edits += [self._marked(text, each, cited, is_sure=len(wrong) == 1) for each in wrong]
        else:
            end = claim.span.start + len(claim.quote.rstrip("| "))
            edits.append((Span(end, end), " " + self._wording("reconcile.overruled", statement=cited)))

    def _correct_repeat(
        self, repeat: Claim, overruled: Claim, wrong: list[Figure], right: str, cited: str, *, is_same: bool
    ) -> None:
        text, edits = self._texts[repeat.member], self._edits[repeat.member]
        values = {each.value for each in wrong}
        found = [each for each in figures(text, repeat.span) if each.value in values]
        found = [each for each in found if not each.span.overlaps(overruled.span)]
        if found:
            self._stale.setdefault(repeat, set()).update(values)
        # The arbiter judges a whole statement. If that has two matching figures, we cannot tell which one is meant.
        is_sure = is_same and len(found) == len(wrong) == 1
        if is_sure and (successor := _successor(overruled.quote, right)):
            edits.append((found[0].span, self._wording("reconcile.corrected", figure=successor.written)))
        else:
            edits += [self._marked(text, each, cited, is_sure=is_sure) for each in found]

    def _marked(self, text: str, figure: Figure, cited: str, *, is_sure: bool) -> tuple[Span, str]:
        unit = _TIME_UNIT.match(text, figure.span.end)
        span = Span(figure.span.start, unit.end()) if unit else figure.span
        if is_sure:
            return span, f"~~{span.of(text)}~~ {self._wording('reconcile.overruled', statement=cited)}"
        return span, f"{span.of(text)} {self._wording('reconcile.doubtful', statement=cited)}"


def _disputed(old: list[Figure], right: str) -> list[Figure]:
    """Return the figures in `old` that the correct statement, `right`, does not have.

    If some of them are of the same kind as a new figure in `right`, such as a percentage, return only those.
    """
    new = amounts(right)
    kinds = {_kind(value) for value in new - {each.value for each in old}}
    differing = [each for each in old if each.value not in new]
    return [each for each in differing if _kind(each.value) in kinds] or differing


def _kind(value: tuple[str, str, str]) -> tuple[str, bool, bool]:
    currency, _, unit = value
    return currency, unit == "%", bool(currency or unit)


def _says_no_more(overruled: str, right: str) -> bool:
    if "|" in overruled or len(amounts(overruled) - amounts(right)) > 1:
        return False
    own = words(overruled)
    return {*own} <= {*words(right)} or (len(own) <= BARE_CLAIM and not re.search("[,;，；] ?[^\\d]", overruled))


def _successor(overruled: str, right: str) -> Figure | None:
    """Return the figure in `right`, if the statements differ only in one plain number of the same unit and sign."""
    old, new = (figures(each, Span(0, len(each))) for each in (overruled, right))
    if len(old) != 1 or len(new) != 1 or words(overruled) != words(right):
        return None
    shapes = {(currency, re.sub(r"[\d.]", "", number), unit) for currency, number, unit in (old[0].value, new[0].value)}
    return new[0] if len(shapes) == 1 else None


def _unpaired_removed(statement: str) -> str:
    for mark in _EMPHASIS:
        if statement.count(mark) % 2:
            statement = statement.replace(mark, "")
    return statement


def _emphasised(new: str, text: str, old: Span) -> str:
    """Return `new` with each emphasis mark, such as `**`, that the `old` span opens or closes but not both."""
    for mark in _EMPHASIS:
        if text.count(mark, *old) % 2:
            new = new.replace(mark, "")
            new = new + mark if text.count(mark, 0, old.start) % 2 else mark + new
    return new


def _meet(some: list[Claim], others: list[Claim]) -> bool:
    return any(one.member == other.member and one.span.overlaps(other.span) for one in some for other in others)


def _edited(text: str, edits: list[tuple[Span, str]]) -> str:
    """Apply the edits to the text. A replacement that starts inside an already replaced span is skipped."""
    parts, done = [], 0
    for (start, end), new in sorted(edits, key=lambda edit: (edit[0].start, -edit[0].end)):
        if start >= done or start == end:
            parts += [text[done:start], new]
            done = max(done, end)
    return "".join([*parts, text[done:]])
