"""The settings that a member inherits from its caller, unless it is given its own."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import msgspec

from moot.core._events import Question

Gate = Literal["never", "turn", "finish"]
Ask = Callable[[Question], Any]


class Place(NamedTuple):
    """A label for the executor: the pool of workers that was named, and the step that named it."""

    pool: str
    step: int


class Settings(msgspec.Struct, frozen=True):
    model: Any = None
    models: Mapping[str, Any] = {}
    deps: Any = None
    ask: Ask | None = None
    user: str | None = None
    #: Seconds for which replies are cached; None leaves it to each model.
    cache: float | None = None
    #: Which of several tries at one task this is, if it is one.
    sample: int | None = None
    place: Place | None = None

    def updated(self, *layers: Mapping[str, Any]) -> "Settings":
        """Return a copy with the settings found in `layers`. A later layer wins, and None changes nothing."""
        given = {key: layer[key] for layer in layers for key in layer.keys() & _FIELDS if layer[key] is not None}
        return msgspec.structs.replace(self, **given) if given else self


_FIELDS = frozenset(Settings.__struct_fields__)
