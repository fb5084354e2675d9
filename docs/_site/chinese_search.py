"""Makes Chinese text searchable beside English.

Chinese has no spaces between words. So the index holds each character and each pair of neighbouring characters, and a
query is cut into the same pairs. This needs no dictionary, and the page and the query cannot be cut differently.
"""

import re

from sphinx.search.en import SearchEnglish

HAN = r"[\u3400-\u9fff]"


class EnglishAndChinese(SearchEnglish):
    js_splitter_code = rf"""
var splitQuery = (query) => [
  ...(query.replace(/{HAN}/g, " ").match(/[\p{{Letter}}\p{{Number}}_]+/gu) ?? []),
  ...(query.match(/{HAN}+/g) ?? []).flatMap((run) =>
    Array.from({{ length: Math.max(1, run.length - 1) }}, (_, start) => run.slice(start, start + 2))),
];
"""

    def split(self, text):
        return [*super().split(re.sub(HAN, " ", text)), *re.findall(HAN, text), *re.findall(f"(?=({HAN}{{2}}))", text)]


def setup(app):
    app.add_search_language(EnglishAndChinese)
