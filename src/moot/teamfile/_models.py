"""A file's models, and the environment variables in their settings."""

import os
import re
from dataclasses import dataclass, replace
from typing import Any

from moot.core._errors import InputError
from moot.core._frozen import copy_with
from moot.core._variables import fill
from moot.core.requests import Reply, Request
from moot.models._model import Model
from moot.models._providers import PROVIDERS
from moot.teamfile._values import ValueBuilder, is_reference, reference
from moot.teamfile._yaml import YamlNode

#: The options that take a model. They are annotated `Any`, since a model is whatever can complete a request.
MODEL_OPTION = re.compile(r"(\w+_)?model")


@dataclass(frozen=True)
class UnconfiguredModel:
    """Stands in for a model whose settings need an unset environment variable. It fails only when a run needs it."""

    name: str
    cause: str

    def check(self) -> None:
        raise InputError(self.cause)

    async def complete(self, request: Request) -> Reply:
        raise InputError(self.cause)


class Models:
    """Builds the models of one team file, each once. `named` holds those of its `models` section."""

    def __init__(self, declared: dict[str, YamlNode]) -> None:
        self._declared = declared
        self._making: list[Model] = []
        self._built: dict[str, Any] = {}
        self.named = {name: self.model(node, (name,)) for name, node in declared.items()}

    def model(self, written: YamlNode, within: tuple[str, ...] = ()) -> Any:
        """Return the model that a node describes.

        `within` names the entries of `models` that led to this node. The same text gives the same model object
        everywhere in the file.
        """
        what = f"model {within[-1]!r}" if within else "the model"
        if isinstance(written.value, dict):
            ValueBuilder().options(Model, what, written)
        missing: list[str] = []
        node = _expand(written, missing)
        if missing:
            return UnconfiguredModel(
                written.value["name"].shown if "name" in written.keys else written.shown, missing[0]
            )
        if node.text == "default" and not within:
            return None
        if node.text in self._declared and (node.text,) != within[-1:]:
            if node.text in within:
                raise node.error(f"models name each other in a circle: {' → '.join([*within, node.text])}")
            return self.model(self._declared[node.text], (*within, node.text))
        key = node.text or (f"\0{within[-1]}" if within else "")
        if not key or key not in self._built:
            self._built[key] = self._make(node, what)
        return self._built[key]

    def _make(self, node: YamlNode, what: str) -> Any:
        if is_reference(node):
            if not callable(getattr(found := reference(node), "complete", None)) or isinstance(found, type):
                raise node.error(f"{node.text} is not a model: it needs `async complete(request)`")
            return found
        given = ValueBuilder().arguments(Model, what, node)
        name = given.get("name", node)
        prefix, _, rest = name.text.partition(":")
        if prefix == "local" and rest and os.path.exists(beside := node.source.path.parent / rest):  # noqa: PTH110
            given["name"] = replace(name, value=f"local:{beside.absolute()}")
        model = ValueBuilder().build(Model, what, node, given)
        if not model.base_url and prefix != "local" and not (prefix == "litellm" and rest):
            if node.keys and not rest:
                raise name.error(
                    f"{what} needs a base_url, or a provider before its name, as in dashscope:qwen3.7-plus"
                )
            rest = name.shown.partition(":")[2] or "NAME"
            raise name.unknown("model", [*self._declared, *(f"{each}:{rest}" for each in PROVIDERS), "local"])
        self._making.append(model)
        if len(self._making) > len(self._declared) + 1:
            raise node.error("these models fall back on each other in a circle")
        tiers = (self._declared.get(getattr(each, "name", "")) for each in model.fallbacks)
        fallbacks = tuple(
            self.model(tier, (each.name,)) if tier and not each.base_url else each
            for each, tier in zip(model.fallbacks, tiers, strict=True)
        )
        self._making.pop()
        return copy_with(model, fallbacks=fallbacks)


def _expand(node: YamlNode, missing: list[str]) -> YamlNode:
    def noted(name: str, value: str | None) -> str:
        if value is None:
            shown = replace(node, value=name).shown
            missing.append(f"{node.source.path}:{node.line}: the environment variable {shown} is not set")
        return value or ""

    if isinstance(node.value, dict):
        return replace(node, value={key: _expand(each, missing) for key, each in node.value.items()})
    if isinstance(node.value, list):
        return replace(node, value=[_expand(each, missing) for each in node.value])
    try:
        return replace(node, value=fill(node.value, noted), written=node.value)
    except InputError as error:
        raise node.error(error.cause) from None
