"""The built-in prompts and fixed texts. They are data, in English and Chinese, in the folder `prompts`.

The key "review.brief" is the table `[brief]` in `review.toml`. A text takes values as `$name`.
"""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from string import Template
from typing import Any, Literal, NamedTuple

from moot.core._errors import InputError, unknown
from moot.core._patterns import lazy

Language = Literal["en", "zh"]
FOLDER = Path(__file__).with_name("prompts")
#: A text's language is detected from this many characters at its start.
SAMPLE = 600
_HAN, _WORD, _KANA_OR_HANGUL = lazy("[一-鿿]"), lazy(r"[^\W\d_一-鿿]{2,}"), lazy("[ぁ-ヺ가-힣]")


def language_of(text: str) -> Language | None:
    """Return "zh" if the text is mostly Chinese, None if it has no words, and "en" for anything else."""
    text = text[:SAMPLE]
    if not text.isascii() and _is_chinese(text) and not _KANA_OR_HANGUL.search(text):
        return "zh"
    return "en" if _WORD.search(text) else None


def _is_chinese(text: str) -> bool:
    """Return whether a text is mostly Chinese.

    Chinese and English texts often borrow terms from each other, so the language that a text starts in counts three
    times.
    """
    han, words = len(_HAN.findall(text)), len(_WORD.findall(text))
    first = re.search(r"[^\W\d_]", text)
    return 3 * han > words if first and _HAN.match(first[0]) else han > 3 * words + 1 or han > max(words, 10)


class Phrase:
    """A built-in prompt with its values, which becomes text once the language is known.

    `key` names the prompt, such as "review.brief". `values` fill its `$name` places, and may be phrases too.
    """

    def __init__(self, key: str, /, **values: Any) -> None:
        self._key, self._values = key, values

    def in_words(self, wording: "Wording") -> str:
        """Return the phrase as text, in the language of `wording`."""
        return wording(self._key, **self._values)

    def __str__(self) -> str:
        return self.in_words(Wording())


class Lines(Phrase):
    """A `Phrase` that joins several phrases and texts with `separator`."""

    def __init__(self, *parts: str | Phrase, separator: str = "\n") -> None:
        self._parts, self._separator = parts, separator

    def in_words(self, wording: "Wording") -> str:
        """Return the joined parts as text, in the language of `wording`."""
        return self._separator.join(map(wording.text, self._parts))


class Wording(NamedTuple):
    """The built-in prompts in one language, with the user's overrides. `ctx.wording` returns it.

    Call it with a prompt's key and values to get the text, as in `wording("agent.name", name="Ada")`.
    """

    language: Language = "en"
    overrides: tuple[tuple[str, str], ...] = ()

    def __call__(self, key: str, /, **values: Any) -> str:
        own = dict(self.overrides).get(key) if self.overrides else None
        text = built_in(key)[self.language] if own is None else own
        given = {name: self.text(value) for name, value in values.items()}
        return Template(text).safe_substitute(given) if "$" in text else text

    def without(self, key: str) -> "Wording":
        """Return a copy in which the prompt `key` is empty."""
        return self._replace(overrides=(*self.overrides, (key, "")))

    def text(self, given: object) -> str:
        """Return a `Phrase` as text in this language. Any other value is converted with `str`."""
        return given.in_words(self) if isinstance(given, Phrase) else str(given)


@cache
def built_in(key: str) -> Mapping[str, str]:
    """Return the built-in prompt `key`, as a mapping from language to text."""
    topic, _, name = key.partition(".")
    if not (topic.isidentifier() and (FOLDER / f"{topic}.toml").exists() and name in _read(topic)):
        topics = [path.stem for path in FOLDER.glob("*.toml")]
        raise InputError(unknown("prompt", key, [f"{each}.{name}" for each in topics for name in _read(each)]))
    return _read(topic)[name]


@cache
def _read(topic: str) -> dict[str, dict[str, str]]:
    return tomllib.loads((FOLDER / f"{topic}.toml").read_text("utf-8"))
