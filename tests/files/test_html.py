import random
import re

import pytest
from files.making import saved

from moot import read_file


def read(page, **options):
    return read_file(saved("a.html", page), **options).text.removesuffix("\n")


SEEN = {
    "[Title: T]\n\n## A & B\n\none two\nthree": "<title>T</title><h2>A &amp; B</h2><p>one\n <b> two</b><br> three",
    "Tea": "<style>p{}</style><script>a('<p>no</p>')</script><!-- no --><template>no</template>Tea",
    "yes": '<p hidden>no<p style="DISPLAY: none">no<p>yes<input type=hidden value=no>',
    "10⁶ ~~100~~ ~~90~~ 80": '10<sup>6</sup> <del>100</del> <span style="text-decoration: line-through">90</span> 80',
    "c. x\n\n  - y\n\ni. z": "<ol type=a start=3><li><p>x<ul><li>y</ul><li value=9>z</ol>",
    "AA. x\n\nAB. y": "<ol type=A start=27><li>x<li>y</ol>",
    "if a:\n    b": "<pre>\nif a:\n    b\n</pre>",
    "☑是☐否 42 high": "<input type=checkbox checked>是<input type=radio>否<input value=42>"
    "<select><option>low<option selected>high</select>",
    "a[picture, not read: Map]": '<a href="/x">a</a><img src=x alt=Map><img src=y alt="">',
    "1/3+10⁶": "<math><mfrac><mn>1</mn><mn>3</mn></mfrac><mo>+</mo><msup><mn>10</mn><mn>6</mn></msup></math>",
    "Sales\n\na,b,c\nN,,1\nN,2,[merged with above]\nwide,,3": "<table><caption>Sales</caption><tr><th>a<th>b<th>c"
    "<tr><td rowspan=2>N<td><td rowspan=2>1<tr><td>2<tr><td colspan=2>wide<td>3</table>",
    "a,b\nc,d": "<table><tr><td><table><tr><td><div>a<td>b<tr><td>c<td>d</table></table>",
    "a,b | c": "<table><tr><td>a<td><table><tr><td>b<td>c</table></table>",
    "deep\n\nafter": "<font>" * 3000 + "<p>deep</p></body></html><p>after",
}


@pytest.mark.parametrize("seen", SEEN)
def test_a_page_reads_as_it_is_seen(seen):
    assert read(SEEN[seen]) == seen


@pytest.mark.parametrize(
    ("head", "text", "encoding"),
    [
        ("<meta charset=gb2312>", "镕", "gbk"),
        ('<meta http-equiv="Content-Type" content="text/html; charset=windows-1251">', "Да", "cp1251"),
        ('<?xml version="1.0" encoding="euc-kr"?>', "한", "cp949"),
        ('<!-- <meta charset="big5"> --><meta charset="iso-8859-1">', "€5", "cp1252"),
        ("<meta charset=gbk>", "后来另存", "utf-8"),
        ("<meta charset=gbk>", "茅", "gbk"),
        ("<meta charset=gbk>", "有标记", "utf-16"),
        ("<meta charset=utf-16>", "中文网页", "utf-8"),
        ("<meta charset=rot13>", "中文网页", "utf-8"),
    ],
)
def test_the_declared_encoding_is_used_unless_it_is_plainly_wrong(head, text, encoding):
    assert read(f"{head}<p>{text}".encode(encoding)) == text


def test_a_named_encoding_overrides_the_declared_one():
    assert read("<meta charset=big5><p>简体".encode("gbk"), encoding="gbk") == "简体"


def test_any_soup_of_tags_loses_no_word():
    chance = random.Random(1)
    names = ["p", "div", "b", "sup", "ul", "ol", "li", "h1", "pre", "table", "tr", "td", "th", "tbody", "br", "body"]
    tags = [*(f"<{end}{name}>" for name in names for end in ("", "/")), "<td rowspan=1 colspan=3>", "<table><tr><td>"]
    for _ in range(400):
        words = [f"w{number}x" for number in range(12)]
        page = "".join("".join(chance.choices(tags, k=3)) + word for word in words)
        assert sorted(re.findall(r"w\d+x", read(page))) == sorted(words), page
