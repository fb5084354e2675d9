"""The API reference: a page for each public module, with an entry for each name in its `__all__`."""

import ast
import inspect
import sys
from importlib import import_module
from textwrap import dedent, indent
from typing import get_overloads

from markdown_docstrings import as_raw_html
from sphinx.pycode import ModuleAnalyzer

MODULES = ["moot", "moot.ext", "moot.testing", "moot.evaluation", "moot.server", "moot.cluster", "moot.teamfile"]


def pages():
    """Each module's name and its page, in reStructuredText. A name that two modules export is in the first."""
    exports = {module: exported_by(import_module(module)) for module in MODULES}
    classes = {value for names in exports.values() for value in names.values() if inspect.isclass(value)}
    homes = {}
    for module, names in exports.items():
        sections = {"Classes": [], "Functions": [], "Constants and type aliases": [], "Described elsewhere": []}
        for name, value in names.items():
            if (home := homes.setdefault((name, id(value)), module)) != module:
                sections["Described elsewhere"].append(f"- :py:obj:`{home}.{name}`")
            elif inspect.isclass(value) and value.__module__.startswith("moot"):
                sections["Classes"].append(class_entry(name, value, classes))
            elif inspect.isfunction(inspect.unwrap(value)):
                sections["Functions"].append(f".. autofunction:: {name}\n")
            else:
                sections["Constants and type aliases"].append(value_entry(name, value))
        parts = [heading(f"Module {module}", "="), f".. automodule:: {module}\n"]
        for title, entries in sections.items():
            parts += [heading(title, "-"), *entries] if entries else []
        yield module, "\n".join(parts) + "\n"


def exported_by(module):
    return {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}


def heading(title, rule):
    return f"{title}\n{rule * len(title)}\n"


def class_entry(name, value, public):
    """What a class inherits is shown only if it comes from a base of ours that has no entry of its own."""
    bases = value.__mro__[1:]
    left_out = [base.__name__ for base in bases if base in public or not base.__module__.startswith("moot")]
    options = [":members:", ":undoc-members:"]
    if len(left_out) < len(bases):
        options.append(f":inherited-members: {', '.join(left_out)}")
    described = {key for base in public & {*bases} for key in [*vars(base), *attribute_comments(base)]}
    if repeated := described - {*vars(value), *attribute_comments(value)}:
        options.append(f":exclude-members: {', '.join(sorted(repeated))}")
    if public & {*value.__bases__} or issubclass(value, BaseException):
        options.append(":show-inheritance:")
    return f".. autoclass:: {name}{real_parameters(value)}\n" + indent("\n".join(options), "   ") + "\n"


def attribute_comments(value):
    comments = ModuleAnalyzer.for_module(value.__module__).find_attr_docs()
    return [attribute for owner, attribute in comments if owner == value.__name__]


def real_parameters(value):
    """Autodoc would show a constructor's overloads, which are for type checkers and hide the options and defaults."""
    if not (inspect.isfunction(value.__init__) and get_overloads(value.__init__)):
        return ""
    parameters = ast.parse(dedent(inspect.getsource(value.__init__))).body[0].args
    return f"({ast.unparse(parameters).removeprefix('self, ')})"


def value_entry(name, value):
    """Autodoc looks for a value's `#:` comment in the module that exports it, and not in the one that defines it."""
    holders = [
        key for key, module in sys.modules.items() if key.startswith("moot.") and vars(module).get(name) is value
    ]
    comments = (ModuleAnalyzer.for_module(holder).find_attr_docs().get(("", name)) for holder in holders)
    comment = "\n".join(next(filter(None, comments), []))
    shown = "" if inspect.isbuiltin(value) else repr(value)
    return f".. py:data:: {name}\n   :value: {shown}\n\n{indent(as_raw_html(comment), '   ')}\n"
