"""The errors of a workspace's tools, which a model reads in its own language."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from moot.core._errors import InputError
from moot.core._wording import Phrase, Wording


class Refusal(InputError):
    """An error for the model. `key` names its text in workspace.toml."""

    def __init__(self, key: str, /, **values: Any) -> None:
        self.phrase = Phrase(f"workspace.{key}", **values)
        super().__init__(str(self.phrase))


@contextmanager
def in_words(wording: Wording) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise InputError(wording.text(refusal.phrase)) from None
    except OSError as error:
        raise InputError(wording("workspace.failed", cause=error.strerror or error)) from None
