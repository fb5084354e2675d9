"""Markdown as the server parses it for the viewer."""

import random

from moot.server import _markdown as markdown


def test_any_markdown_becomes_a_shallow_tree_that_keeps_its_words():
    def leaves(nodes, depth=0):
        assert depth <= 200
        return "".join(node if isinstance(node, str) else leaves(node[2], depth + 1) for node in nodes)

    chance, pieces = (
        random.Random(0),
        ["*", "**", "_", "`", "```\n", "> ", "- ", "1. ", "\n", "|", "<b>", "#", " ", "*" * 300],
    )
    for _ in range(300):
        text = "".join(chance.choices(pieces, k=chance.randint(0, 12)))
        assert "kept" in leaves(markdown.parse(f"kept {text}x{text[::-1]}"))


def test_bold_closes_after_chinese_punctuation_and_code_is_left_alone():
    [[_, _, parts]] = markdown.parse("**结论：**内容`**甲**`")
    assert [*filter(None, parts)] == [["strong", None, ["结论："]], "内容", ["code", None, ["**甲**"]]]
