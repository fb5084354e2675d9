"""Prices and context windows, from the table that ships with LiteLLM. Reading it does not import LiteLLM."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from moot.core._usage import Usage
from moot.models._prices import ListPrice

_TABLE = "model_prices_and_context_window_backup.json"


class CatalogPrice(ListPrice):
    """A model's rates in LiteLLM's table. Some models have higher rates for a long prompt."""

    def __init__(self, vendor: str, model: str, row: dict[str, Any]) -> None:
        super().__init__(vendor, model)
        self._row = row
        found = (re.fullmatch(r"input_cost_per_token_above_(\d+)k_tokens", name) for name in row)
        self._tiers = sorted((int(match[1]) for match in found if match), reverse=True)

    def cost(self, usage: Usage, **written: int) -> float:
        tier = next((f"_above_{size}k_tokens" for size in self._tiers if usage.input_tokens > size * 1000), "")

        def rate(name: str, default: float = 0) -> float:
            return float(self._row.get(name + tier, self._row.get(name, default)))

        plain, writes = rate("input_cost_per_token"), written.get("cache_write_tokens", 0)
        write, for_hour = rate("cache_creation_input_token_cost", plain), written.get("cache_write_1h_tokens", 0)
        return (
            (usage.input_tokens - usage.cached_tokens - writes) * plain
            + usage.cached_tokens * rate("cache_read_input_token_cost", plain)
            + (writes - for_hour) * write
            + for_hour * rate("cache_creation_input_token_cost_above_1hr", write)
            + usage.output_tokens * rate("output_cost_per_token")
        )


def price_of(name: str, params: dict[str, Any]) -> CatalogPrice | None:
    """The model's list price, or None if the table does not price it by the token."""
    row = _row(name, params)
    is_priced = {"input_cost_per_token", "output_cost_per_token"} <= row.keys()
    return CatalogPrice("litellm", name, row) if is_priced else None


def window_of(name: str, params: dict[str, Any]) -> int | None:
    """The most tokens that the model takes as input, or None if the table does not say."""
    window = _row(name, params).get("max_input_tokens")
    return window if isinstance(window, int) else None


def _row(name: str, params: dict[str, Any]) -> dict[str, Any]:
    vendor, _, model = re.sub(r"^bedrock/(converse|invoke)/", "bedrock/", name).partition("/")
    for key in f"{vendor}/{params.get('aws_region_name')}/{model}", name, model:
        if raw := _table().get(key):
            row: dict[str, Any] = msgspec.json.decode(raw)
            # A bare name is priced for one vendor, and another may charge differently for the same model.
            if key != model or str(row.get("litellm_provider")).startswith(vendor):
                return row
    return {}


@cache
def _table() -> dict[str, msgspec.Raw]:
    spec = find_spec("litellm")
    if not (spec and spec.origin and (path := Path(spec.origin).with_name(_TABLE)).is_file()):
        return {}
    return msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])
