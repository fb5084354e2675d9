"""Equations on one line, as in `(a+b)/2` and `10⁶`. Office saves them as OMML, and web pages as MathML."""

import re
from collections.abc import Iterable

from moot.files._inline import lowered, raised
from moot.files._office import Element, M, W, is_on, local_name

_ONE_TERM = re.compile(r"[\d.]+|[^\W\d_][⁰¹²³⁴-⁹₀-₉]*|[一-鿿]+|\([^()]*\)")


class _Fraction(str):
    """The text of a fraction. It needs brackets if another term is directly beside it."""


def fraction(above: str, below: str) -> str:
    return _Fraction(f"{_term(above)}/{_term(below)}")


def _term(text: str) -> str:
    return text if _ONE_TERM.fullmatch(text) else f"({text})"


def _scripts(base: str, below: str, above: str) -> str:
    return (f"({base})" if isinstance(base, _Fraction) else base) + lowered(below) + raised(above)


def _root(degree: str, text: str) -> str:
    if degree in ("", "2"):
        return f"√({text})"
    return f"({text})^(1/{_term(degree)})"


def _row(items: Iterable[str]) -> str:
    parts = [item for item in items if item]
    if len(parts) == 1:
        return parts[0]
    written = []
    for before, part, after in zip(["", *parts], parts, [*parts[1:], ""], strict=False):
        if isinstance(part, _Fraction):
            if before[-1:].isdigit() and not isinstance(before, _Fraction) and re.fullmatch(r"\d+/\d+", part):
                part = f" {part}"  # two and a third is not 21/3
            elif re.match(r"[\w)/÷]", before[-1:]) or re.match(r"[\w(√]", after):
                part = f"({part})"
        written.append(part)
    return "".join(written)


def from_office(element: Element) -> str:
    name = local_name(element)

    def part(tag: str) -> str:
        return _row(parts(tag))

    def parts(tag: str) -> list[str]:
        return [from_office(each) for each in element.findall(M + tag)]

    def setting(tag: str, default: str) -> str:
        found = element.find(f"{M}{name}Pr/{M}{tag}")
        return default if found is None else str(found.get(M + "val", default))

    if name == "t":
        return element.text or ""
    if name.endswith("Pr") or name in ("del", "moveFrom"):
        return ""
    if element.find(f"{M}{name}Pr/{M}ctrlPr/{W}del") is not None:  # the structure was deleted, with changes tracked
        return _row(map(from_office, element))
    match name:
        case "f" if setting("type", "bar") == "noBar":
            return f"{part('num')}; {part('den')}"
        case "f":
            return fraction(part("num"), part("den"))
        case "sSup" | "sSub" | "sSubSup":
            return _scripts(part("e"), part("sub"), part("sup"))
        case "sPre":
            return _scripts("", part("sub"), part("sup")) + part("e")
        case "limLow":
            return _scripts(part("e"), part("lim"), "")
        case "limUpp":
            return _scripts(part("e"), "", part("lim"))
        case "rad":
            return _root(part("deg"), part("e"))
        case "nary":
            return f"{_scripts(setting('chr', '∫'), part('sub'), part('sup'))} {part('e')}"
        case "d":
            return setting("begChr", "(") + setting("sepChr", "|").join(parts("e")) + setting("endChr", ")")
        case "func":
            function, argument = part("fName"), part("e")
            return function + (argument if re.fullmatch(r"\([^()]*\)", argument) else f"({argument})")
        case "acc":
            return _term(part("e")) + setting("chr", "\u0302")
        case "bar":
            return _term(part("e")) + ("\u0305" if setting("pos", "bot") == "top" else "\u0332")
        case "phant" if not is_on(setting("show", "on")):
            return ""
        case "m":
            return "; ".join(parts("mr"))
        case "mr":
            return ", ".join(parts("e"))
        case "eqArr":
            return "; ".join(parts("e")).replace("&", "")  # & only marks where the lines are aligned
        case "oMathPara":
            return "\n".join(parts("oMath"))
    return _row(map(from_office, element))


def from_mathml(element: Element) -> str:
    if element.tag in ("annotation", "annotation-xml", "mphantom"):
        return ""
    parts = [from_mathml(each) for each in element]
    match element.tag, parts:
        case "mfrac", [above, below]:
            return f"{above}; {below}" if element.get("linethickness", "").rstrip("px") == "0" else fraction(*parts)
        case "msup" | "mover", [base, above]:
            return _scripts(base, "", above)
        case "msub" | "munder", [base, below]:
            return _scripts(base, below, "")
        case "msubsup" | "munderover", [base, below, above]:
            return _scripts(base, below, above)
        case "mroot", [base, degree]:
            return _root(degree, base)
        case "msqrt", _:
            return _root("", _row(parts))
        case "mfenced", _:
            return f"{element.get('open', '(')}{', '.join(parts)}{element.get('close', ')')}"
        case "mtable", _:
            return "; ".join(parts)
        case "mtr", _:
            return ", ".join(parts)
    return _row([(element.text or "").strip(), *parts])
