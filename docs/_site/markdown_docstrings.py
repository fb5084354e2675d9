"""Shows docstrings and `#:` comments as the Markdown that they are. Sphinx would read them as reStructuredText."""

import re
from textwrap import dedent, indent

from markdown_it import MarkdownIt

MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")
SECTION = re.compile(r"^(Args|Attributes|Raises|Returns|Yields):\n((?: +.*\n)+)", re.MULTILINE)


def section_as_markdown(section):
    title, body = section[1], dedent(section[2])
    if title not in ("Returns", "Yields"):
        body = re.sub(r"^([\w*][\w*., ]*):", r"- `\1`:", body, flags=re.MULTILINE)
    return f"\n**{title}**\n\n{body}\n"


def as_raw_html(text):
    """The reStructuredText that shows this Markdown."""
    html = MARKDOWN.render(SECTION.sub(section_as_markdown, text + "\n"))
    html = re.sub(
        r"<pre><code[^>]*>(.*?)</code></pre>", r'<div class="highlight"><pre>\1</pre></div>', html, flags=re.S
    )
    return ".. raw:: html\n\n" + indent(html.replace("<code>", '<code class="literal">'), "   ") if html else ""


def convert(app, kind, name, value, options, lines):
    lines[:] = [*as_raw_html("\n".join(lines)).splitlines(), ""]


def setup(app):
    app.connect("autodoc-process-docstring", convert)
