"""Contradictions and rulings: what a model is asked for, and how its answers are read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from moot.ext import Wording, as_text, join, nearest
from moot.teams._schema_hints import TEXT, asked_as, record
from moot.teams._statements import Span, amounts, figures, places, statements

#: More numbers than this are offered as a range, which takes fewer tokens than a list.
LONGEST_ENUM = 30


@dataclass
class Quotation:
    member: str
    quote: str
    source: str = ""


@dataclass
class Finding:
    """A contradiction as a model gives it: by the numbers of statements. Quotations are read too."""

    topic: str
    claims: dict[str, int | None] | list[Quotation]


@dataclass
class Ruling:
    reason: str
    action: Literal["keep", "merge", "open"]
    keep: int | None = None
    statement: str = ""
    #: For each statement that repeats a claim's figure, whether it means the same thing.
    #: If that is not said, the figure is marked as doubtful.
    same: dict[str, bool] = field(default_factory=dict)


class Claim(NamedTuple):
    member: str
    span: Span
    quote: str
    source: str


class Point(NamedTuple):
    topic: str
    claims: list[Claim]
    #: Other statements in which an author repeats a disputed figure, by the label that the arbiter sees.
    repeats: dict[str, Claim]

    def shown(self, wording: Wording) -> str:
        lines = [self.topic]
        for number, (member, _, quote, source) in enumerate(self.claims, 1):
            source = source or wording("reconcile.no_source")
            lines.append(wording("reconcile.claim", number=number, member=member, quote=quote, source=source))
        if self.repeats:
            lines += ["", wording("reconcile.repeats"), *(f"{key}. {each.quote}" for key, each in self.repeats.items())]
        return "\n".join(lines)

    def output(self, wording: Wording) -> Any:
        """Return the arbiter's output type. If some claims have a source, only those claims can be kept."""
        numbers = range(1, len(self.claims) + 1)
        legal = [number for number in numbers if self.claims[number - 1].source] or [*numbers]

        def fault(ruling: Ruling) -> str | None:
            if ruling.action == "keep" and ruling.keep not in legal:
                return wording(
                    "reconcile.unsourced" if ruling.keep in numbers else "reconcile.which", count=len(numbers)
                )
            if ruling.action == "merge" and not ruling.statement.strip():
                return wording("reconcile.no_statement")
            if ruling.action == "merge" and (lost := self._lost_in(ruling.statement)):
                return wording("reconcile.lost", quote=lost.quote)
            return None if ruling.reason.strip() else wording("reconcile.no_reason")

        words = {**TEXT, "minLength": 1}
        same = {"same": record({key: {"type": "boolean"} for key in self.repeats})} if self.repeats else {}
        moves: dict[str, dict[str, Any]] = {
            "keep": {"keep": {"type": "integer", "enum": legal}, **same},
            "merge": {"statement": words, **same},
            "open": {},
        }
        rulings = [record({"reason": words, "action": {**TEXT, "enum": [move]}, **moves[move]}) for move in moves]
        return asked_as(Ruling, {"anyOf": rulings}, fault)

    def _lost_in(self, merged: str) -> Claim | None:
        """Return a sourced claim whose figures `merged` has replaced with those of an unsourced claim, or None."""
        sourced = [claim for claim in self.claims if claim.source]
        unsourced = {value for claim in self.claims if not claim.source for value in amounts(claim.quote)}
        for claim in sourced:
            if amounts(claim.quote) - amounts(merged) and amounts(merged) & unsourced - amounts(claim.quote):
                return claim
        return None


class Texts:
    """Members' texts, with their statements numbered from 1 through all of them."""

    def __init__(self, texts: Mapping[str, str], wording: Wording) -> None:
        self._texts, self._wording = texts, wording
        self._statements: list[Claim] = []
        self._numbers: dict[str, range] = {}
        for member, text in texts.items():
            first = len(self._statements) + 1
            self._statements += [Claim(member, span, span.of(text), source) for span, source in statements(text)]
            if numbers := range(first, len(self._statements) + 1):
                self._numbers[member] = numbers
        #: The statement numbers for each side of a contradiction. A single text is both sides, A and B.
        self._sides = self._numbers
        if len(self._numbers) == 1:
            self._sides = dict.fromkeys("AB", *self._numbers.values())

    def __bool__(self) -> bool:
        return len(self._statements) > 1

    def shown(self) -> str:
        return join(
            (member, "\n".join(f"({number}) {self._statements[number - 1].quote}" for number in numbers))
            for member, numbers in self._numbers.items()
        )

    def output(self) -> Any:
        """Return the output type for the findings.

        A finding names one statement from each text. With more than two texts, it may leave some texts out.
        """
        sides: dict[str, Any] = {}
        for side, numbers in self._sides.items():
            bounds = {"minimum": numbers[0], "maximum": numbers[-1]}
            choice = {"type": "integer", **(bounds if len(numbers) > LONGEST_ENUM else {"enum": [*numbers]})}
            sides[side] = {"anyOf": [choice, {"type": "null"}]} if len(self._sides) > 2 else choice
        point = record({"topic": TEXT, "claims": record(sides)})
        schema = {"type": "array", "items": point, "maxItems": len(self._statements) - 1}
        return asked_as(list[Finding], schema, self._fault)

    def points(self, findings: list[Finding]) -> list[Point]:
        """Convert findings to points, without duplicates and without points whose claims are all the same text.

        An invalid finding raises `ValueError`, with a message for the model.
        """
        points: dict[frozenset[Claim], Point] = {}
        for finding in findings:
            if isinstance(finding.claims, dict):
                claims = [self._numbered(*each) for each in finding.claims.items() if each[1] is not None]
            else:
                claims = [*map(self._quoted, finding.claims)]
            if len(claims) < 2:
                raise ValueError(self._wording("reconcile.too_few"))
            if len({claim.quote for claim in claims}) > 1:
                points.setdefault(frozenset(claims), Point(finding.topic, claims, self._repeats(claims)))
        return [*points.values()]

    def _fault(self, findings: list[Finding]) -> None:
        self.points(findings)

    def _known(self, name: str, names: Mapping[str, Any]) -> str:
        if (known := nearest(name, [*names])) not in names:
            raise ValueError(self._wording("reconcile.unknown_member", member=repr(name), members=as_text([*names])))
        return str(known)

    def _numbered(self, side: str, number: int | None) -> Claim:
        numbers = self._sides[self._known(side, self._sides)]
        if number is None or number not in numbers:
            raise ValueError(self._wording("reconcile.unknown_number", member=side, first=numbers[0], last=numbers[-1]))
        return self._statements[number - 1]

    def _quoted(self, given: Quotation) -> Claim:
        member = self._known(given.member, self._texts)
        text = self._texts[member]
        found = places(given.quote, text)
        if given.source.strip() and not places(given.source, text):
            raise ValueError(self._wording("reconcile.misquoted", member=member, quote=repr(given.source)))
        if len(found) != 1:
            key = "reconcile.ambiguous" if found else "reconcile.misquoted"
            raise ValueError(self._wording(key, member=member, quote=repr(given.quote)))
        return Claim(member, found[0], found[0].of(text), given.source.strip())

    def _repeats(self, claims: list[Claim]) -> dict[str, Claim]:
        agreed = set.intersection(*(amounts(claim.quote) for claim in claims))
        found: dict[Claim, None] = {}
        for claim in claims:
            disputed = amounts(claim.quote) - agreed
            for number in self._numbers.get(claim.member, ()):
                other = self._statements[number - 1]
                inside = figures(self._texts[claim.member], other.span)
                if any(each.value in disputed and not each.span.overlaps(claim.span) for each in inside):
                    found[other] = None
        return {str(number): each for number, each in enumerate(found, len(claims) + 1)}
