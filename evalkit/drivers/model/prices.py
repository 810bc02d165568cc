"""What a request cost: by the user's prices, or by those that ship inside genai-prices. Nothing is downloaded."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from evalkit.drivers.model.endpoint import import_extra
from evalkit.drivers.model.messages import Tokens
from evalkit.drivers.model.settings import HOSTED, ModelSettings, Prices

Price = Callable[[Tokens], float]
_PLATFORM_SELLERS = {"bedrock": "aws", "vertex": "google", "azure": "azure"}


def find_price(model: ModelSettings) -> Price | None:
    """None when the price is unknown. A compatible server is known by its address, never by a model's name alone."""
    if model.prices is not None:
        return partial(_by_user, model.prices)
    if model.is_local and model.provider not in HOSTED:
        return None
    sellers = [{"provider_api_url": model.endpoint}]
    if model.platform:
        sellers = [{"provider_id": _PLATFORM_SELLERS[model.platform]}]
    elif model.provider in HOSTED:
        sellers.append({"provider_id": model.provider})  # behind a gateway
    for seller in sellers:
        price = partial(_by_library, model, seller)
        with suppress(LookupError):
            # The library also lists models whose price it does not know, and those come to zero.
            return price if price(Tokens(input=1, output=1)) or model.name.endswith(":free") else None
    return None


def dearest(price: Price, input_tokens: int, output_tokens: int) -> float:
    """The cost if all the input is billed at its highest rate: uncached, or written to either cache."""
    return max(
        price(Tokens(input_tokens, output_tokens)),
        price(Tokens(input_tokens, output_tokens, cache_write=input_tokens)),
        price(Tokens(input_tokens, output_tokens, cache_write=input_tokens, cache_write_hour=input_tokens)),
    )


def _by_user(prices: Prices, tokens: Tokens) -> float:
    cached = tokens.cached or 0
    return (
        (tokens.input - cached - tokens.cache_write) * prices.input
        + cached * (prices.input if prices.cached is None else prices.cached)
        + tokens.cache_write * (prices.input if prices.cache_write is None else prices.cache_write)
        + tokens.output * prices.output
    ) / 1e6


def _by_library(model: ModelSettings, seller: dict[str, str], tokens: Tokens) -> float:
    library = import_extra("genai_prices", model.sdk)
    usage = library.Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cached or 0,
        cache_write_tokens=tokens.cache_write,
        cache_write_1h_tokens=tokens.cache_write_hour,
    )
    context = {key: str(model.settings[key]) for key in ("service_tier", "speed") if key in model.settings}
    return float(library.calc_price(usage, model.name, price_context=context, **seller).total_price)
