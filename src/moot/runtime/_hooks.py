"""The middleware that applies to a member, sorted by hook, and how one call passes through it."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial, reduce
from itertools import takewhile
from typing import Any, Literal, Protocol

from moot.core._scrubbing import NO_SCRUBBING, Scrubber
from moot.core._wording import Language, Wording

Hook = Literal["on_run", "on_model", "on_tool", "on_steer"]
#: The middleware whose hooks are running around this code. It does not see the calls that it makes itself.
_running: ContextVar[tuple[object, ...]] = ContextVar("moot.middleware", default=())


class Layer(Protocol):
    """What this module needs of a `Middleware`."""

    changes_text: bool

    def overrides(self, method: str) -> bool: ...
    def redact(self, text: str) -> str: ...
    def reword(self, wording: Wording) -> Wording: ...


class Hooks:
    """The middleware of one member, listed by hook, with the outermost first. It is immutable."""

    __slots__ = ("added", "layers", "on_model", "on_run", "on_steer", "on_tool", "scrubber")

    def __init__(
        self, layers: Sequence[Layer] = (), added: Sequence[Layer] = (), scrubber: Scrubber | None = None
    ) -> None:
        self.layers = layers
        #: The middleware that was given to this member itself, and not inherited from its caller.
        self.added = added
        self.on_run = [each for each in layers if each.overrides("on_run")]
        self.on_model = [each for each in layers if each.overrides("on_model")]
        self.on_tool = [each for each in layers if each.overrides("on_tool")]
        self.on_steer = [each for each in layers if each.overrides("on_steer")]
        self.scrubber = NO_SCRUBBING if scrubber is None else scrubber

    @property
    def may_change_text(self) -> bool:
        return any(each.changes_text for each in (*self.on_run, *self.on_model))

    def wording(self, language: Language) -> Wording:
        return reduce(lambda wording, layer: layer.reword(wording), self.layers, Wording(language))

    def for_child(self, more: Sequence[Layer]) -> "Hooks":
        """The hooks of a member that is started here, and that brings `more` of its own."""
        if not (more or self.added):
            return self.active()
        added = [each for each in {id(each): each for each in more}.values() if not _among(each, self.layers)]
        redactors = [each.redact for each in added if each.overrides("redact")]
        scrubber = Scrubber([*self.scrubber.functions, *redactors]) if redactors else self.scrubber
        return Hooks([*self.layers, *added], added, scrubber).active()

    def active(self) -> "Hooks":
        """These hooks, without the middleware that is making this call or any inside it. Redaction always applies."""
        if not (self.layers and (running := _running.get())):
            return self
        return Hooks([*takewhile(lambda each: not _among(each, running), self.layers)], self.added, self.scrubber)

    def call(self, hook: Hook, ctx: Any, value: Any, last: Callable[[Any], Awaitable[Any]]) -> Awaitable[Any]:
        """Pass a task, a request or a tool call through every middleware that has this hook, and then to `last`."""
        layers, outside = getattr(self, hook), _running.get()

        async def enter(index: int, value: Any) -> Any:
            token = _running.set((*outside, *layers[index : index + 1]))
            try:
                if index == len(layers):
                    return await last(value)
                return await getattr(layers[index], hook)(ctx, value, partial(enter, index + 1))
            finally:
                with suppress(ValueError):  # a coroutine that was never finished is closed in another context
                    _running.reset(token)

        return enter(0, value)


def _among(layer: object, layers: Sequence[object]) -> bool:
    return any(layer is each for each in layers)


NO_HOOKS = Hooks()
