"""Converts YAML nodes to a constructor's arguments, guided by the constructor's signature."""

import inspect
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, Unpack, get_args, get_origin, get_type_hints

from moot.core._errors import InputError, describe
from moot.teamfile import _modules as modules
from moot.teamfile._yaml import YamlNode
from moot.tools import _langchain as langchain

Maker = Callable[..., Any]
#: The types that an annotation allows, each mapped to its type arguments.
Allowed = dict[Any, tuple[Any, ...]]
LISTS: tuple[Any, ...] = (list, tuple, set, frozenset, Sequence, Collection, Iterable)
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", Callable: "module.py:name"}


class Parameter(NamedTuple):
    hint: Any
    required: bool
    positional: bool = False
    default: Any = None


@cache
def parameters(maker: Maker) -> dict[str, Parameter]:
    init = inspect.getattr_static(maker, "__init__")
    hints = get_type_hints(init if inspect.isfunction(init) else maker)
    found: dict[str, Parameter] = {}
    for name, each in inspect.signature(maker).parameters.items():
        hint = hints.get(name, Any)
        if get_origin(hint) is Unpack:
            found |= {key: Parameter(inner, False) for key, inner in get_type_hints(get_args(hint)[0]).items()}
        elif each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            positional = each.kind is each.POSITIONAL_OR_KEYWORD
            found[name] = Parameter(hint, each.default is each.empty, positional, each.default)
    return found


def choices(hint: Any) -> Allowed:
    found: Allowed = {}
    for each in get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]:
        kind, inner = get_origin(each) or each, get_args(each)
        kind = Mapping if kind is dict else kind
        found[kind] = (*found.get(kind, ()), *inner) if kind is Literal else inner
    return found


def reference(node: YamlNode) -> Any:
    """Return the object that `module.py:name` refers to. The path is relative to the team file's folder."""
    file, _, name = node.text.replace("\\", "/").rpartition(":")
    try:
        return modules.find(node.source.path.parent / file, name)
    except InputError as error:
        raise node.error(error.cause) from None


def is_reference(node: YamlNode) -> bool:
    return bool(modules.REFERENCE.fullmatch(node.text[:1000]))


def records(allowed: Allowed) -> list[Maker]:
    """Return the allowed types that are records: dataclasses, structs and named tuples all have `__match_args__`."""
    return [kind for kind in allowed if hasattr(kind, "__match_args__")]


def record_for(node: YamlNode, allowed: Allowed) -> Maker | None:
    """Return the allowed record type whose parameters match the most keys of the node."""
    return max(records(allowed), key=lambda each: len(parameters(each).keys() & node.keys), default=None)


class ValueBuilder:
    """Builds plain values and records. A subclass adds the types that have names in a file."""

    def build(self, maker: Maker, what: str, at: YamlNode, given: dict[str, YamlNode], **known: Any) -> Any:
        """Call `maker` with the values of the `given` nodes. `known` supplies the arguments that they leave out."""
        wanted = parameters(maker)
        if "cwd" in wanted:
            known.setdefault("cwd", at.source.path.parent.absolute())
        for key, node in given.items():
            hint = wanted[key].hint
            # An empty option is ignored, unless it takes a number: a forgotten limit must not mean no limit.
            if not node.empty or choices(hint).keys() & {int, float}:
                known[key] = self.value(node, hint, key)
        if missing := [key for key, each in wanted.items() if each.required and key not in known]:
            raise at.error(f"{what} needs {' and '.join(missing)}")
        try:
            return maker(**known)
        except Exception as error:  # the constructor, or a type that it inspects, may be the user's
            cause = describe(error)
            raise _error_location(cause, at, given).error(f"{what}: {cause}") from None

    def arguments(self, maker: Maker, what: str, node: YamlNode, skip: int = 0) -> dict[str, YamlNode]:
        """Return a node for each argument of `maker` that is given.

        The long form is a mapping from parameter names to values. The short form is the first argument alone, or a list
        of the first few.
        """
        wanted = parameters(maker)
        positional = [key for key, each in wanted.items() if each.positional][skip:]
        if node.null or not positional:
            return self.options(maker, what, node)
        if isinstance(node.value, dict):
            return self.keyed(maker, what, node, positional[0])
        if re.match(rf"\s*({'|'.join(wanted)}) ?[:：=]", node.text) and node.plain:
            raise node.error(f"the options of {what} must be written as `name: value`")
        if not isinstance(node.value, list) or choices(wanted[positional[0]].hint).keys() & LISTS:
            return {positional[0]: node}
        if len(node.value) > len(positional):
            raise node.error(f"{what} takes {', '.join(positional)}, not a list of {len(node.value)}")
        return dict(zip(positional, node.value, strict=False))

    def keyed(self, maker: Maker, what: str, node: YamlNode, first: str) -> dict[str, YamlNode]:
        """Read a mapping as options, unless it can itself be the first argument, as a graph's nodes can."""
        wanted = parameters(maker)
        if first in node.keys or Mapping not in choices(wanted[first].hint):
            return self.options(maker, what, node)
        for name, key in node.keys.items():
            if name in wanted and node.value[name].text:  # `start: draft` could as well be a state named start
                raise key.error(f"{name} is an option of {what}, so put the {first} under a key `{first}:`")
        return {first: node}

    def options(self, maker: Maker, what: str, node: YamlNode) -> dict[str, YamlNode]:
        for key in (given := node.entries(what)):
            if key not in parameters(maker):
                raise node.keys[key].unknown(f"option of {what}", parameters(maker))
        return given

    def value(self, node: YamlNode, hint: Any, what: str) -> Any:
        allowed = choices(hint)
        if Any in allowed or object in allowed:
            return node.data()
        for found in _scalars(node, allowed):
            return found
        if is_reference(node) and (Callable in allowed or allowed.keys().isdisjoint({str, *LISTS})):
            found = langchain.as_function(reference(node))
            if not any(isinstance(kind, type) and isinstance(found, kind) for kind in allowed):
                raise node.error(
                    f"{what} must be {_describe_expected(allowed)}, but {node.text} is a {type(found).__name__}"
                )
            return found
        if Path in allowed and node.text:
            return node.source.path.parent.absolute() / Path(node.text).expanduser()
        if isinstance(node.value, str) and str in allowed:
            return node.value
        if isinstance(node.value, dict) and Mapping in allowed:
            keys, values = allowed[Mapping] or (Any, Any)
            return {
                name if keys is Any else self.value(key, keys, what): self.entry(key, node.value[name], values, what)
                for name, key in node.keys.items()
            }
        if not isinstance(node.value, dict) and (kind := next((k for k in LISTS if k in allowed), None)):
            items = node.value if isinstance(node.value, list) else [] if node.null else [node]
            hints = allowed[kind] or (Any,)
            if kind is not tuple or hints[-1] in (..., Any):
                hints = hints[:1] * len(items)
            if len(hints) != len(items):
                raise node.error(f"{what} must be a list of {len(hints)} items")
            built = [self.value(item, inner, f"an item of {what}") for item, inner in zip(items, hints, strict=True)]
            return built if inspect.isabstract(kind) else kind(built)
        if record := record_for(node, allowed):
            return self.build(record, what, node, self.arguments(record, what, node))
        raise self.type_error(node, allowed, what)

    def entry(self, key: YamlNode, node: YamlNode, hint: Any, what: str) -> Any:
        return self.value(node, hint, f"{what}.{key.text}")

    def type_error(self, node: YamlNode, allowed: Allowed, what: str) -> InputError:
        if Literal in allowed and node.text:
            return node.unknown(what, map(str, allowed[Literal]))
        return node.error(f"{what} must be {_describe_expected(allowed)}")


def _scalars(node: YamlNode, allowed: Allowed) -> Iterable[Any]:
    """Yield each value that the scalar can mean and the annotation allows, other than plain text."""
    yield from (each for each in allowed.get(Literal, ()) if str(each) == node.value)
    if node.null and not node.empty and NoneType in allowed:
        yield None
    if bool in allowed and node.text.lower() in BOOLEANS:
        yield BOOLEANS[node.text.lower()]
    if allowed.keys() & {int, float} and (node.plain or str not in allowed):
        with suppress(ValueError):
            if math.isfinite(number := float(node.text)) and (number.is_integer() or float in allowed):
                whole = int(node.text) if node.text.isdecimal() else int(number)
                yield whole if number.is_integer() and int in allowed else number


def _describe_expected(allowed: Allowed) -> str:
    words = [
        _WORDS.get(kind) or ("a list" if kind in LISTS else "a mapping")
        for kind in allowed.keys() - {NoneType, Literal}
    ]
    return " or ".join([*map(str, allowed.get(Literal, ())), *sorted(set(words))])


def _error_location(cause: str, at: YamlNode, given: dict[str, YamlNode]) -> YamlNode:
    """Return the node that a constructor's error is about: the name that it quotes, or else an option it mentions."""
    quoted = re.search(r"'(.+?)'", cause)
    named = [each for node in given.values() for each in node.walk() if quoted and each.text == quoted[1]]
    mentioned = [node for key, node in given.items() if re.search(rf"\b{key}\b(?!'s)", cause) and key != "name"]
    return (named or mentioned or [at])[-1]
