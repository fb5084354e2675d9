"""Vendors' list prices, from the data that ships with genai-prices. Nothing is fetched."""

from moot.core._usage import Price, Usage


class ListPrice:
    """A vendor's list price. It is looked up at each call, since it can depend on the time and the prompt's size."""

    currency = "USD"

    def __init__(self, vendor: str, model: str) -> None:
        self.vendor = vendor
        self.model = model

    def cost(self, usage: Usage, **written: int) -> float:
        """The cost in USD. `written` counts the tokens that were written to the prompt cache."""
        import genai_prices

        tokens = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            cache_read_tokens=usage.cached_tokens,
            output_tokens=usage.output_tokens,
            **written,
        )
        return float(genai_prices.calc_price(tokens, self.model, provider_id=self.vendor).total_price)


def list_price(vendor: str, model: str) -> ListPrice | None:
    """The model's list price, or None if genai-prices does not have it."""
    price = ListPrice(vendor, model)
    try:
        price.cost(Usage())
    except LookupError:
        return None
    return price


def cost_with_writes(price: Price | ListPrice, usage: Usage, written: int, for_hour: int) -> float:
    """The cost of a call that wrote to the prompt cache. At a `Price`, writes cost 125%, or 200% if kept an hour."""
    written = max(0, min(written, usage.input_tokens - usage.cached_tokens))
    if isinstance(price, ListPrice):
        return price.cost(usage, cache_write_tokens=written, cache_write_1h_tokens=for_hour)
    return price.cost(usage) + (0.25 * written + 0.75 * for_hour) * price.input / 1e6
