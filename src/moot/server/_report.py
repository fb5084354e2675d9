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
from moot.journal._entries import Link
from moot.journal._log import Log
from moot.journal._record import Record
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
    """Yield a JavaScript module's code after that of its imports. Each is wrapped in a function, for its own scope."""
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
    run = shapes.run_data(log)
    texts, steps = set[str](), [run["root"]]
    for step in steps:
        steps += step["children"]
        texts |= {step["output"]} if step["kind"] != "model" and isinstance(step["output"], str) else set()
    texts |= {run["root"]["input"][:20_000], run["result"]["text"] or ""}
    return {
        "run": run,
        **_calls(log),
        "turns": _turns(log),
        "markdown": [(text, markdown.parse(text)) for text in sorted(texts)],
    }


def _calls(log: Log) -> dict[str, Any]:
    """Return the model calls and their setups.

    As in the journal, a call only refers to its setup and its last turn. With full requests, the file would grow with
    the square of a chat's length.
    """
    calls: dict[int, Any] = {}
    setups: dict[str, Any] = {}
    for step in Record(log).root.walk():
        if step.kind != "model":
            continue
        number, last, *_ = log.start(step.number).input
        setup, reply = f"{number} {log.params_of(step.number)}", step.output
        setups[setup] = setups.get(setup) or asdict(log.request(step.number).setup)
        calls[step.number] = {
            "model": step.name,
            "fallback_from": step.fallback_from,
            "setup": setup,
            "last": last,
            "reply": reply and asdict(reply) | {"calls": [*map(asdict, reply.calls)]},
        }
    return {"calls": calls, "setups": setups}


def _turns(log: Log) -> dict[int, Any]:
    return {
        number: {
            "before": entry.before,
            "role": entry.role,
            "text": join((sender, log.get(part)) for sender, part in entry.parts),
            "calls": [*map(asdict, entry.calls)],
        }
        for number, entry in enumerate(log.entries)
        if isinstance(entry, Link)
    }
