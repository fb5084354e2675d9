"""Sphinx's settings for the manual's site. `scripts/docs` builds the site."""

import re
import sys
from pathlib import Path

from pygments.lexers import JsonLexer, TextLexer

import moot

sys.path.insert(0, str(Path(__file__).parent))

project = "moot"
release = moot.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "chinese_search", "markdown_docstrings"]

root_doc = "docs/index"
myst_heading_anchors = 6
smartquotes = False  # they would turn the -- of an option into a dash

add_module_names = False
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
python_maximum_signature_line_length = 90
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"moot {release}"
html_copy_source = False
html_show_copyright = False
html_static_path = ["static"]
html_css_files = ["site.css"]
templates_path = ["templates"]
html_additional_pages = {"index": "redirect.html"}


def allow_outside_the_sidebar(app, doctree):
    """Every page of docs/ must be in the sidebar. A page from elsewhere, such as an example's, is reached by links."""
    if not app.env.docname.startswith("docs/"):
        app.env.metadata[app.env.docname]["orphan"] = True


def shorten_defaults(app, kind, name, value, options, parameters, returns):
    """A default that is shown like `<factory>` is not Python, and Sphinx then splits the signature wrongly."""
    return (re.sub("<[^<>]+>", "...", parameters), returns) if parameters else None


def setup(app):
    app.connect("autodoc-process-signature", shorten_defaults)
    app.connect("doctree-read", allow_outside_the_sidebar)
    app.add_lexer("csv", TextLexer)
    app.add_lexer("jsonl", JsonLexer)
    app.add_lexer("mermaid", TextLexer)
