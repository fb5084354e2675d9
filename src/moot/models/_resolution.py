"""Which model a name stands for in a run, and checking a run's models before it starts."""

import os
from collections.abc import Iterable
from functools import cache
from typing import Any

from moot.core._errors import InputError
from moot.core._secrets import add_keys
from moot.core._usage import Budget
from moot.core.requests import ChatModel
from moot.models._model import Model
from moot.models._providers import PROVIDERS
from moot.runtime._meters import Meter
from moot.runtime._settings import Settings

model_named = cache(Model)
#: A marker in a member's list of models. The member may run agents on the default model, so that model is checked if
#: there is one.
PERHAPS_DEFAULT = object()
NO_MODEL = (
    "no model is named. Give one to the agent or the run (model=...), pass --model, or set MOOT_MODEL: for example "
    '"dashscope:qwen3.7-plus", "deepseek:deepseek-flash", "ollama:qwen3", or "local", which runs here and needs no key'
)


def resolve_model(model: Any, settings: Settings) -> ChatModel:
    """The model that a name or object stands for. With none, the run's model is used, and then MOOT_MODEL."""
    model = model or settings.model or os.environ.get("MOOT_MODEL")
    model = settings.models.get(model, model) if isinstance(model, str) else model
    if not model:
        raise InputError(NO_MODEL)
    if isinstance(model, str):
        return model_named(model)
    if not callable(getattr(model, "complete", None)):
        raise InputError(f"a model is a name, a Model, or an object with `async complete(request)`; not {model!r}")
    return model  # type: ignore[no-any-return]


def fallbacks_of(model: ChatModel, settings: Settings) -> list[ChatModel]:
    """A model's fallbacks and then theirs, each once. A bare name means the run's model of that name, if any."""
    found = [model]
    for each in found:
        for other in getattr(each, "fallbacks", ()):
            named = not getattr(other, "base_url", "") and model_name(other) in settings.models
            if (other := resolve_model(model_name(other), settings) if named else other) not in found:
                found.append(other)
    return found[1:]


def models_for(specs: Iterable[Any], settings: Settings) -> list[ChatModel]:
    """Every model that a run with these models may call, fallbacks included, each once."""
    has_default = settings.model or os.environ.get("MOOT_MODEL")
    found: dict[int, ChatModel] = {}
    for spec in {id(spec): spec for spec in specs}.values():
        if spec is not PERHAPS_DEFAULT or has_default:
            model = resolve_model(None if spec is PERHAPS_DEFAULT else spec, settings)
            found |= {id(each): each for each in (model, *fallbacks_of(model, settings))}
    return [*found.values()]


def model_name(model: object) -> str:
    """A model's `name`, or else the name of its class."""
    return getattr(model, "name", None) or type(model).__name__


def check_models(models: Iterable[Any], settings: Settings, budget: Budget) -> None:
    """Raise an error for a missing model, key or price, before anything is spent."""
    specs = [*models]
    variables = {"MOOT_TOKEN", *(provider.key_variable for provider in PROVIDERS.values())}
    add_keys(check_models, *map(os.environ.get, variables))
    for model in models_for(specs, settings):
        if check := getattr(model, "check", None):
            check()
    if budget.cost is not None:
        meter = Meter(budget)
        for model in models_for((spec for spec in specs if spec is not PERHAPS_DEFAULT), settings):
            meter.require_price(model_name(model), getattr(model, "price", None))


def own_params(model: object) -> dict[str, Any]:
    """What a model adds to each request, with its cap on a reply."""
    cap = getattr(model, "max_tokens", None)
    return (getattr(model, "params", None) or {}) | ({"max_tokens": cap} if cap else {})
