"""`Prompts`: change the built-in prompts, or set their language."""

from collections.abc import Mapping
from string import Template
from typing import get_args

from moot.core._errors import InputError, unknown
from moot.core._wording import Language, Wording, built_in
from moot.runtime._middleware import Middleware


class Prompts(Middleware):
    """Middleware that changes moot's built-in prompts for a member or for a whole run.

    `texts` is a dictionary of new prompts by key, such as `{"review.brief": "..."}`. `language` is "en" or "zh", and
    sets the language of the built-in prompts. By default moot detects the language from the instructions and the task.
    """

    def __init__(self, texts: Mapping[str, str] | None = None, *, language: Language | None = None) -> None:
        if language not in (None, *get_args(Language)):
            raise InputError(unknown("language", language, get_args(Language)))
        if not isinstance(texts, Mapping | None):
            raise InputError(f'Prompts takes texts by their keys, such as {{"review.brief": "..."}}, not {texts!r}')
        self._texts, self._language = tuple((texts or {}).items()), language
        for key, text in self._texts:
            known = Template(built_in(str(key))["en"]).get_identifiers()
            if not (isinstance(text, str) and text):
                raise InputError(f"the prompt {key} must be some text, not {text!r}")
            for name in Template(text).get_identifiers():
                if name not in known:
                    raise InputError(
                        f"the prompt {key} has no placeholder ${name}; it has: {', '.join(known) or 'none'}"
                    )

    def reword(self, wording: Wording) -> Wording:
        """Return the wording with this middleware's language and texts applied."""
        return Wording(self._language or wording.language, (*wording.overrides, *self._texts))
