"""Checks that compare a model's sentence with the data that it was written from, in English and Chinese.

The checks know the common words for figures, directions, ranks, denials, causes and plans. They do not detect an
invented claim that uses other words.
"""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import lru_cache
from unicodedata import normalize

from moot.core._wording import Phrase
from moot.files._figures import DOWN, FLAT, PERCENT, POINTS, UP, either, fold
from moot.runtime._context import Context

Check = Callable[[str, Context], str | None]

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve"
_DIGITS = {word: str(n) for words in (_SMALL.split(), "零一二三四五六七八九十") for n, word in enumerate(words)} | {
    "两": "2"
}
_NUMBER = re.compile(
    rf"(?P<digits>\d+(?:[.,]\d+)*) ?(?:(?P<percent>{PERCENT})|(?P<points>{POINTS}))?|"
    + either(
        r"(zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|[a-z]+teen|(twen|thir|for|fif|six|seven"
        r"|eigh|nine)ty|hundred|thousand|[mb]illion|dozen)(s|ths?|fold)?|half(way)?|halve[ds]?|twice|thrice"
        r"|(doubl|tripl|trebl|quadrupl)(e[ds]?|ing)(?!-check)|(third|fifth)s?(?!.party)|quarters?(?= of)"
        r"|one(?=[ -](per|point|day|week|month|year|quarter))",
        r"(?!十分(?!之)|三方|零[部件售]|万一)[零二两三四五六七八九十百千万亿][零一二三四五六七八九十百千万亿]*"
        r"|一(?=[成天周年]|个[月百])|[倍半]|翻.?番",
    )
)
#: The words that make each kind of claim. If two patterns match at the same place, the earlier pattern wins.
_CLAIMS = {
    "own": either(  # denials, bounds, causes, plans and other periods: each is a claim of its own
        r"not|no|never|[a-z]+n['’]t|(over|under|above|below|than|least|most)(?= \d)|remain(s|ing)? to|remaining|left"
        r"|incomplete|unfinished|the only|second|smallest|slowest|because|due to|thanks to|owing to|driven|caused"
        r"|(ahead of |behind )?(schedule|plan)|on track|target|deadline|budget|costs?|revenue|sales|profits?|will"
        r"|reviewer|answer|(last|previous|prior|next) (week|month|quarter)|(week|month|quarter).o(n|ver)",
        "[未没不非]|超过|剩|唯一|最小|由于|因为|得益|计划|目标|预算|预[计期]|成本|收入|销售|利润|环比|[上下]个?[周月季]",
    ),
    "high": either(
        r"highest|lead(s|ing|er)?|tops?|best|ahead|strongest|(furthest|farthest) along|most (complete|advanced)"
        r"|above (the )?average",
        "最[高好]|领[先跑]|居首|首位|榜首|第一|高于平均",
    ),
    "low": either(
        r"lowest|least|trail(s|ing)?|lag(s|ging|gard)?|(falls? |falling )?behind|worst|weakest|bottom|rear"
        r"|last(?! year)|below (the )?average",
        "最[低差慢]|[落滞]后|垫底|末位|低于平均",
    ),
    "largest": either("largest|biggest|greatest|steepest|sharpest", "最[大多]"),
    "average": either("averag(e[ds]?|ing)|mean|overall", "平均|均值|[整总]体"),
    "up": rf"{UP}|\+(?=\d)",
    "down": rf"{DOWN}|(?<![a-z])-(?=\d)",
    "flat": FLAT,
    "level": either(r"complet(e|ed|ion)|done|finished|to(?= \d)", r"完成|进度|[至到](?<!达到)(?=\d)"),
    "year": either("year|yoy|annual(ly)?", "同比|[去上]年"),
}
_CLAIM = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _CLAIMS.items()))
#: An answer must keep these claims of its source, because the figure would mean something else without them.
_ESSENTIAL = ("up", "down", "average")
#: If a source makes all the claims in a key, it also supports the claim in that key's value.
_IMPLIED = {("high",): "largest", ("largest", "up"): "high", ("largest", "down"): "low"}
_folded_name = lru_cache(maxsize=4096)(fold)


def restates(source: str, names: Iterable[str] = ()) -> Check:
    """Return a check, for an agent's `checks=`, that an answer says the same as a short `source` text.

    The answer may use other words. It must have the same figures and the same direction of change, mention the same
    ones of the `names`, and claim nothing more.
    """
    known = longest_first(names)
    their_names, their_words = take_names(source, known)
    figures, claims = _figures(_without_count(their_words, len(known))), _claims(their_words)
    supported = {*claims, *(claim for given, claim in _IMPLIED.items() if claims.keys() >= {*given})}

    def objection(answer: str) -> Phrase | None:
        named, words = take_names(answer, known)
        if others := [name for name in named if name not in their_names]:
            return Phrase("claims.other_name", name=others[0])
        if missing := [name for name in their_names if name not in named]:
            return Phrase("claims.missing", words=missing[0])
        if _figures(_without_count(words, len(known))).keys() != figures.keys():
            return Phrase("claims.figures", figures=", ".join(figures.values())) if figures else Phrase("claims.new")
        made = _claims(words)
        if unsupported := [said for claim, said in made.items() if claim not in supported]:
            return Phrase("claims.unsupported", words=", ".join(unsupported))
        if missing := [claims[claim] for claim in _ESSENTIAL if claim in claims and claim not in made]:
            return Phrase("claims.missing", words=missing[0])
        return None

    def restates_its_source(answer: str, ctx: Context) -> str | None:
        return ctx.wording.text(why) if (why := objection(answer)) else None

    return restates_its_source


def adds_no_figures(source: str) -> Check:
    """Return a check, for an agent's `checks=`, that every figure in an answer is also in `source`.

    The check finds figures that are written in digits or in words.
    """
    figures = _figures(fold(source))

    def adds_no_figure(answer: str, ctx: Context) -> str | None:
        return ctx.wording("claims.new") if _figures(fold(answer)).keys() - figures.keys() else None

    return adds_no_figure


def longest_first(names: Iterable[str]) -> list[str]:
    return sorted({" ".join(name.split()) for name in names} - {""}, key=lambda name: (-len(name), name))


def take_names(text: str, names: Iterable[str]) -> tuple[list[str], str]:
    """Return the `names` that the text mentions, and the folded text without them. Pass the names longest first.

    A name may contain digits, another name, or any word at all. A short name must also match in case. Otherwise the
    name A would be found in most sentences.
    """
    found, text, folded = [], normalize("NFKC", text), fold(text)
    for name in (each for each in names if _folded_name(each) in folded):
        spelt = re.escape(plain := normalize("NFKC", name))
        before = r"(?<![A-Za-z\d.])" if plain[0].isascii() else ""
        after = r"(?![A-Za-z]|(?<=\d)(?:[\d%]|\.\d))" if plain[-1].isascii() else r"(?![A-Z](?![A-Za-z]))"
        text, count = re.subn(before + spelt + after, " ", text, count=1, flags=re.IGNORECASE if len(name) > 2 else 0)
        found += [name] * count
    return found, fold(text)


def _without_count(words: str, count: int) -> str:
    """Remove phrases that only count the names. If there are five names, "the five projects" is not a new figure."""
    spelt = "|".join([str(count), *(word for word, digits in _DIGITS.items() if digits == str(count))])
    things = r" (?!points|times|days|weeks|months|years)[a-z]+s\b|个(?![月百])"
    return re.sub(rf"(?<![a-z\d.十-])(?:{spelt})(?:{things})", " ", words) if count else words


def _figures(words: str) -> dict[str, str]:
    """Map the normalized form of each figure to the figure as it is written."""
    found = {}
    for figure in _NUMBER.finditer(words):
        digits = re.sub(r",(?=\d{3}(?!\d))", "", figure["digits"] or "")
        value = f"{Decimal(digits).normalize():f}" if re.fullmatch(r"\d{1,25}(\.\d+)?", digits) else digits or figure[0]
        unit = "%" if figure["percent"] else "pp" if figure["points"] else ""
        found[_DIGITS.get(value, value) + unit] = figure[0].strip()
    return found


def _claims(words: str) -> dict[str, str]:
    """Map each claim in the text to the words that make it."""
    found = _CLAIM.finditer(re.sub(POINTS, " ", words))
    return {f"own {each[0]}" if each["own"] else str(each.lastgroup): each[0] for each in found}
