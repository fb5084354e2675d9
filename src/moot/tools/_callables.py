"""Any Python callable, seen through its partials and decorators: its name, its parameters and how to call it."""

import inspect
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import partial
from io import IOBase
from typing import Any

from moot.core import _threads as threads
from moot.core._conversion import MAX_ITEMS, collect, too_many_items


def layers(function: Any) -> list[Any]:
    """A callable and each callable that it wraps, outermost first."""
    found = [function]
    while (inner := _inner(found[-1])) is not None and not any(inner is each for each in found):
        found.append(inner)
    return found


def _inner(function: Any) -> Any:
    if isinstance(function, partial):
        return function.func
    if inspect.isclass(function):
        return None
    if (wrapped := getattr(function, "__wrapped__", None)) is not None:
        return wrapped
    if inspect.isroutine(function):
        return None
    call = function.__call__
    return call if inspect.ismethod(call) or isinstance(call, partial) else None


def name_of(function: Any) -> str:
    """The name of a callable, or of its class if it has none."""
    for layer in layers(function):
        # A decorator around a partial has no name to copy. Its wrapper keeps its own name, which is skipped.
        if not isinstance(layer, partial) and not (
            inspect.isfunction(layer)
            and isinstance(_inner(layer), partial)
            and layer.__name__ == layer.__code__.co_name
        ):
            return str(getattr(layer, "__name__", type(layer).__name__)).strip("<>")
    return type(function).__name__


def docstrings(function: Any) -> list[str]:
    """The docstrings that may describe a callable, outermost first."""
    found = layers(function)
    if inspect.isclass(found[-1]) and inspect.isfunction(found[-1].__init__):
        found.append(vars(found[-1]).get("__init__"))
    texts = (_docstring(layer) for layer in found if layer is not None)
    return [inspect.cleandoc(text) for text in texts if isinstance(text, str) and text and text != partial.__doc__]


def _docstring(layer: Any) -> Any:
    inherits = inspect.ismethod(layer) and getattr(layer, "__name__", "__call__") != "__call__"
    return inspect.getdoc(layer) if inherits else getattr(layer, "__doc__", None)


def bound_keywords(function: Any) -> dict[str, Any]:
    """The keyword arguments that partials have fixed."""
    partials = [layer for layer in layers(function) if isinstance(layer, partial)]
    return {key: value for layer in reversed(partials) for key, value in layer.keywords.items()}


def signature_of(function: Any) -> inspect.Signature:
    """Like `inspect.signature`, but it also sees what a partial binds after `update_wrapper` was applied to it."""
    if isinstance(function, partial):

        def stand_in() -> None: ...

        stand_in.__signature__ = signature_of(function.func)  # type: ignore[attr-defined]
        return inspect.signature(partial(stand_in, *function.args, **function.keywords))
    inner = layers(function)[1:]
    declared = inspect.ismethod(function) or "__signature__" in getattr(function, "__dict__", ())
    if not declared and any(isinstance(layer, partial) for layer in inner):
        return signature_of(inner[0])
    try:
        return inspect.signature(function)
    except ValueError:  # some built-ins have no signature
        return inspect.signature(lambda value, /: None)


def namespaces(function: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The global and local names in which a callable's string annotations are read."""
    target = layers(function)[-1]
    local: dict[str, Any] = {}
    if inspect.isclass(target):
        # A dataclass may inherit fields from a class in another module.
        inherited = [vars(sys.modules[base.__module__]) for base in target.__mro__ if base.__module__ in sys.modules]
        return {key: value for names in reversed(inherited) for key, value in names.items()}, {target.__name__: target}
    if inspect.isfunction(target):
        for name, cell in zip(target.__code__.co_freevars, target.__closure__ or (), strict=True):
            with suppress(ValueError):  # the variable has no value yet
                local[name] = cell.cell_contents
    return getattr(target, "__globals__", {}), local


def takes_no_keywords(function: Any) -> bool:
    """Whether a decorator accepts arguments only by position, whatever the function inside it accepts."""
    for layer in layers(function)[:-1]:
        if inspect.isfunction(layer):
            flags = layer.__code__.co_flags
            single_dispatch = hasattr(layer, "dispatch") and hasattr(layer, "registry")
            if single_dispatch or (flags & inspect.CO_VARARGS and not flags & inspect.CO_VARKEYWORDS):
                return True
    return False


def is_async(function: Any) -> bool:
    """Whether calling it only makes a coroutine or an async generator, so that it needs no thread."""
    while isinstance(function, partial):
        function = function.func
    if not inspect.isroutine(function) and not inspect.isclass(function):
        function = function.__call__
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def call_to_end(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Call an ordinary function. A generator does its work only as it is read, so it is read in the same thread."""
    value = function(*args, **kwargs)
    return collect(value) if type(value) is not str and _is_lazy(value) else value


async def finish(value: Any) -> Any:
    """Return a call's final value: an awaitable is awaited, and a sync or async iterator becomes a list."""
    while inspect.isawaitable(value):
        value = await value
    if isinstance(value, AsyncIterator):
        return await _collect_async(value)
    return await threads.call(collect, value) if _is_lazy(value) else value


def _is_lazy(value: Any) -> bool:
    return isinstance(value, Iterator) and not isinstance(value, IOBase)


async def _collect_async(items: AsyncIterator[Any]) -> list[Any]:
    collected = []
    try:
        async for item in items:
            collected.append(item)
            if len(collected) > MAX_ITEMS:
                raise too_many_items()
    finally:
        if inspect.isasyncgen(items):
            await items.aclose()
    return collected
