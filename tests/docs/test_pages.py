"""What the pages say outside their samples: links, commands and messages."""

import re
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from docs.pages import PAGES, ROOT, blocks, inline, rows, tokens

from moot.cli import app


def links(page):
    return [token.attrs.get("href") or token.attrs["src"] for token in inline(page, "link_open", "image")]


def anchors(page):
    headings = [text.content for token, text in pairwise(tokens(page)) if token.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    for link in (link for link in map(urlsplit, links(page)) if not link.scheme):
        target = (ROOT / page).parent / unquote(link.path) if link.path else ROOT / page
        assert target.exists(), link.geturl()
        assert not link.fragment or unquote(link.fragment) in anchors(target), link.geturl()


MANUAL = {page for page in PAGES if page.startswith("docs/")}


@pytest.mark.parametrize("readme", ["README.md", "README.zh.md"])
def test_the_readme_leads_to_every_page(readme):
    assert {link.partition("#")[0] for link in links(readme)} >= MANUAL


def test_the_index_leads_to_every_page():
    originals = {page.replace(".zh.md", ".md") for page in MANUAL - {"docs/index.md"}}
    assert originals <= {f"docs/{link}" for link in links("docs/index.md")}


def test_both_readmes_show_the_same_kinds_of_sample():
    english, chinese = ([block.language for block in blocks(page)] for page in ("README.md", "README.zh.md"))
    assert english == chinese


def test_commands_named_in_prose_exist_with_their_options():
    for page in PAGES:
        for span in inline(page, "code_inline"):
            if named := re.match(r"moot ([a-z]+)", span.content):
                assert named[1] in app.commands, f"{page}: {span.content}"
                options = {name for each in app.commands[named[1]].params for name in each.opts} | {"--help"}
                assert set(re.findall(r"--[a-z][a-z-]*", span.content)) <= options, f"{page}: {span.content}"


def test_every_command_is_on_its_page():
    text = (ROOT / "docs/reference/command.md").read_text("utf-8")
    assert [name for name in app.commands if f"`moot {name}" not in text] == []


def test_troubleshooting_quotes_the_products_own_messages():
    said = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    quoted = [quote for row in rows("docs/guides/troubleshooting.md") for quote in re.findall("`(.+?)`", row[0])]
    assert len(quoted) > 20
    assert [piece for quote in quoted for piece in quote.split("…") if piece.strip() not in said] == []
