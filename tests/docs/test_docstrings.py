"""Every public name says what it is. The API reference is made from these docstrings."""

import ast
import inspect
import sys
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path

import pytest

MODULES = ["moot", "moot.ext", "moot.testing", "moot.evaluation", "moot.server", "moot.cluster", "moot.teamfile"]


@cache
def lines_of(module):
    return Path(sys.modules[module].__file__).read_text("utf-8").splitlines()


@cache
def statements_of(module):
    return ast.parse("\n".join(lines_of(module))).body


def is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("moot.")


def class_has_docstring(value):
    """Asks the source, because dataclasses, named tuples and enums make up a `__doc__`."""
    found = (node for node in statements_of(value.__module__) if isinstance(node, ast.ClassDef))
    return bool(ast.get_docstring(next(node for node in found if node.name == value.__name__)))


def assignment_of(name, value):
    """The module that defines a constant or a type alias, and the line."""
    for module in [key for key in sys.modules if key.startswith("moot.") and vars(sys.modules[key]).get(name) is value]:
        for node in statements_of(module):
            targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", None)]
            if name in [
                each.id for target in filter(None, targets) for each in ast.walk(target) if hasattr(each, "id")
            ]:
                return module, node.lineno
    raise AssertionError(f"no module assigns {name}")


def methods_of(value):
    """The public methods and properties of a class, with those that it inherits from classes of ours."""
    for name in dir(value):
        owner = next((base for base in value.__mro__ if name in vars(base)), None)
        if not name.startswith("_") and is_ours(owner):
            member = vars(owner)[name]
            if isinstance(member, property | cached_property | classmethod | staticmethod) or inspect.isfunction(
                member
            ):
                yield owner, name, member


def undocumented(name, value):
    """Each part of a public name that lacks a docstring, with the module that defines the part."""
    if inspect.isclass(value) and is_ours(value):
        if not class_has_docstring(value):
            yield value.__module__, name
        for owner, method, member in methods_of(value):
            if not (member.__doc__ or "").strip():
                yield owner.__module__, f"{owner.__name__}.{method}"
    elif inspect.isfunction(inspect.unwrap(value)):
        if not (value.__doc__ or "").strip():
            yield value.__module__, name
    else:
        module, line = assignment_of(name, value)
        if not lines_of(module)[line - 2].lstrip().startswith("#:"):
            yield module, f"{name} (needs a #: comment)"


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_method_and_property_has_a_docstring_of_its_own(module):
    public = import_module(module)
    assert sorted({part for name in public.__all__ for part in undocumented(name, getattr(public, name))}) == []
