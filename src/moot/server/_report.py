"""One run as a single HTML file: the viewer's own page for a run, with its data inside."""

import re
from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from moot.core._data import encode
from moot.core._messages import join
from moot.journal._entries import End, Link, Start
from moot.journal._log import Log
from moot.server import _markdown as markdown, _shapes as shapes

VIEWER = Path(__file__).with_name("viewer")
IMPORT = re.compile(r'^import (?:\{([^}]*)\} from )?"\./([\w-]+\.js)";', re.MULTILINE)
EXPORT = re.compile(r"^export (?=(?:async function|function|const) (\w+))", re.MULTILINE)
PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="content-security-policy" content="default-src 'none'; script-src {}; style-src {}; base-uri 'none'">
<title>moot</title><style>{}</style>
<body><header></header><main></main><div id="toast" class="slot" role="alert"></div>
<script type="application/json" id="run">{}</script><script type="module">{}</script></body></html>
"""


def html(log: Log) -> str:
    code = "const modules = {};\n" + "".join(_modules("shared.js", set()))
    style = "".join(map(_read, re.findall(r'rel="stylesheet" href="(.+?)"', _read("index.html"))))
    data = encode(_data(log)).decode().replace("<", r"\u003c")  # so that no text can end the element
    hashes = (f"'sha256-{b64encode(sha256(each.encode()).digest()).decode()}'" for each in (code, style))
    return PAGE.format(*hashes, style, data, code)


def _read(name: str) -> str:
    return (VIEWER / name).read_text("utf-8")


def _modules(name: str, seen: set[str]) -> Iterator[str]:
    """A module after all that it imports. Each becomes a function, so that its names stay its own."""
    if name in seen:
        return
    seen.add(name)
    code = _read(name)
    for _, imported in IMPORT.findall(code):
        yield from _modules(imported, seen)
    exported = ", ".join(EXPORT.findall(code))
    code = IMPORT.sub(
        lambda found: f'const {{{(found[1] or "").replace(" as ", ": ")}}} = modules["{found[2]}"];', code
    )
    yield f'modules["{name}"] = (() => {{\n{EXPORT.sub("", code)}\nreturn {{ {exported} }};\n}})();\n'


def _data(log: Log) -> dict[str, Any]:
    """Requests are held as the journal holds them, each turn once, or a long chat would grow as its square."""
    run = shapes.run_data(log)
    turns: dict[int, Any] = {}
    calls: dict[int, Any] = {}
    for number, entry in enumerate(log.entries):
        if isinstance(entry, Link):
            text = join((sender, log.get(part)) for sender, part in entry.parts)
            turns[number] = {
                "before": entry.before,
                "role": entry.role,
                "text": text,
                "calls": [*map(asdict, entry.calls)],
            }
        elif isinstance(entry, Start) and entry.kind == "model":
            setup, last, _, *own = entry.input
            calls[number] = {"setup": setup, "last": last, "params": log.get(own[0]) if own else None}
        elif isinstance(entry, End) and entry.step in calls and entry.output:
            reply = log.reply(entry.output)
            calls[entry.step]["reply"] = asdict(reply) | {"calls": [*map(asdict, reply.calls)]}
    texts, steps = {run["root"]["input"][:20_000]}, [run["root"]]
    for step in steps:
        steps += step["children"]
        texts |= {step["output"]} if step["kind"] != "model" and isinstance(step["output"], str) else set()
    return {
        "run": run,
        "turns": turns,
        "calls": calls,
        "setups": {setup: log.get(setup) for setup in {call["setup"] for call in calls.values()}},
        "markdown": [(text, markdown.parse(text)) for text in sorted(texts)],
    }
