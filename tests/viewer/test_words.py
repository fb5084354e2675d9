"""The viewer's Chinese, and the form of its modules."""

import json
import re

from moot.server._report import EXPORT, IMPORT, VIEWER

TEXT = r'"(?:[^"\\\n]|\\.)*"'
MODULES = {path.name: path.read_text("utf-8") for path in VIEWER.glob("*.js")}


def reached(name, seen=()):
    assert name not in seen, f"a cycle of imports: {[*seen, name]}"
    return {name}.union(*(reached(imported, (*seen, name)) for _, imported in IMPORT.findall(MODULES[name])))


def chinese(names):
    found = (re.findall(rf"({TEXT}):\s*({TEXT})", MODULES[name]) for name in sorted(names) if name.startswith("zh-"))
    return [(json.loads(english), json.loads(translated)) for pairs in found for english, translated in pairs]


def test_every_text_has_chinese_that_is_loaded_with_its_page():
    imported = {name for code in MODULES.values() for _, name in IMPORT.findall(code)}
    pages = {f"{name}.js" for name in re.findall(r'module: "(\w+)"', MODULES["app.js"])}
    faults = set()
    for page in pages | (MODULES.keys() - imported):
        known = dict(chinese(names := reached(page)))
        for name in names - {"words.js"}:
            for literal in re.findall(rf"(?<![\w.])t\(\s*({TEXT}(?=\s*[,)]))?", MODULES[name]):
                if not literal or json.loads(literal) not in known:
                    faults.add(f"{name}, on {page}: {literal or 't takes only a literal'}")
    assert not faults, "\n".join(sorted(faults))


def test_a_translation_keeps_the_placeholders():
    pairs = chinese(MODULES)
    assert pairs
    assert [pair for pair in pairs if len({frozenset(re.findall(r"\{\w+\}", text)) for text in pair}) > 1] == []


def test_a_text_has_one_translation():
    """Otherwise the wording would depend on the order in which the pages were opened."""
    kept = dict(pairs := chinese(MODULES))
    assert [(english, one, kept[english]) for english, one in pairs if one != kept[english]] == []


def test_a_shared_file_needs_only_modules_that_can_be_joined_and_no_server():
    names = reached("shared.js")
    assert "api.js" not in names
    for name in names:
        rest = EXPORT.sub("", IMPORT.sub("", MODULES[name]))
        assert not re.search(r"(?m)^(import|export)\b|</script|<!--", rest), name
