"""Gathers the site's sources in one folder: `python sources.py FOLDER`.

The pages in the repository are plain Markdown, so all that only Sphinx understands is added here. Each file keeps its
path and its line numbers. A file outside docs/ joins the site when a page links to it.
"""

import os
import re
import shutil
import sys
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import api_pages
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
INDEX = ROOT / "docs/index.md"
API = ROOT / "docs/reference/api.md"


def links(text):
    """The paths that a text links to, as they are written."""
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    inline = [child for token in tokens for child in token.children or () if child.type in ("link_open", "image")]
    urls = [urlsplit(child.attrs.get("href") or child.attrs.get("src", "")) for child in inline]
    return [unquote(url.path) for url in urls if url.path and not url.scheme]


def toctree(entries, *options):
    return "\n".join(["", "```{toctree}", *options, "", *entries, "```", ""])


def navigation(index):
    """The sidebar has a part for each section of the index page. A translation comes after its original."""
    listed, parts = set(), []
    for section in re.split(r"^## ", index, flags=re.MULTILINE)[1:]:
        pages = [link for link in links(section) if link.endswith(".md")]
        versions = [version for page in pages for version in (page, page.removesuffix("md") + "zh.md")]
        entries = [page for page in dict.fromkeys(versions) if page not in listed and (INDEX.parent / page).exists()]
        listed.update(entries)
        if entries:
            parts.append(toctree(entries, ":hidden:", f":caption: {section.splitlines()[0]}"))
    return "".join(parts)


def listing(folder):
    """The page that stands for a folder with no README."""
    names = sorted(path.name for path in folder.iterdir() if not path.name.startswith((".", "__pycache__")))
    return f"# {folder.relative_to(ROOT)}\n\n" + "".join(f"- [`{name}`]({quote(name)})\n" for name in names)


def gather(path, destination):
    """Copy a file, and all that it links to. A link that leads nowhere is left for Sphinx to report."""
    copy = destination / path.relative_to(ROOT)
    if copy.exists():
        return
    copy.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix != ".md":
        shutil.copyfile(path, copy)
        return
    copy.touch()  # pages link to each other in circles
    text = path.read_text("utf-8") if path.exists() else listing(path.parent)
    for link in links(text):
        target = Path(os.path.normpath(path.parent / link))
        if target.exists() and target.is_relative_to(ROOT):
            if target.is_dir():
                text = text.replace(f"]({link})", f"]({link.rstrip('/')}/README.md)")
                target /= "README.md"
            gather(target, destination)
    if path == INDEX:
        text += navigation(text)
    elif path == API:
        text += toctree([f"api/{module}" for module in api_pages.MODULES], ":maxdepth: 1", ":caption: The modules")
    copy.write_text(text, "utf-8")


def main(destination):
    for page in sorted(ROOT.glob("docs/**/*.md")):
        gather(page, destination)
    (folder := destination / API.relative_to(ROOT).with_suffix("")).mkdir()
    for module, page in api_pages.pages():
        (folder / f"{module}.rst").write_text(page, "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
