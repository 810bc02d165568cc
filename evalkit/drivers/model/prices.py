"""What a request cost: by the user's prices, or by those that ship inside genai-prices. Nothing is downloaded."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from evalkit.drivers.model.messages import Tokens
from evalkit.drivers.model.sdks import import_prices
from evalkit.drivers.model.settings import ModelSettings
from evalkit.support.json_data import Json

Service = dict[str, str]  # what decides the price besides tokens: `model`, `service_tier` and `speed`

_PLATFORM_SELLERS = {"bedrock": "aws", "vertex": "google", "azure": "azure"}
_BATCH = 0.5  # of the standard price, with both providers
_LONG_WRITE = 2  # times the price of input, for Anthropic's cache of an hour and OpenAI's of twelve


def service_in(body: Json) -> Service:
    """What a request asks for, or a reply says that it got."""
    usage = body.get("usage")
    said = body | usage if isinstance(usage, dict) else body
    return {key: said[key] for key in ("model", "service_tier", "speed") if isinstance(said.get(key), str)}


@dataclass(frozen=True)
class Pricer:
    """Call it for the US dollars that one request cost. The service is by default the one that the settings name."""

    model: ModelSettings
    seller: dict[str, str]  # as genai-prices knows it; empty for the user's prices

    def __call__(self, tokens: Tokens, service: Service | None = None, *, in_batch: bool = False) -> float:
        service = service_in(self.model.settings) | (service or {})
        if in_batch:
            return _BATCH * self._in_full(tokens, {key: service[key] for key in service.keys() & {"model"}})
        return self._in_full(tokens, service)

    def _in_full(self, tokens: Tokens, service: Service) -> float:
        if not (long := tokens.cache_write_long):
            return self._usd(tokens, service)
        as_input = replace(tokens, cache_write=tokens.cache_write - long, cache_write_long=0)
        input_rate = self._usd(Tokens(tokens.input, 0), service) / tokens.input
        return self._usd(as_input, service) + (_LONG_WRITE - 1) * long * input_rate

    @cached_property
    def context_tokens(self) -> int | None:
        return self._look_up(Tokens(0, 0), self.model.name, {}).model.context_window if self.seller else None

    def _usd(self, tokens: Tokens, service: Service) -> float:
        if prices := self.model.prices:
            cached = tokens.cached or 0
            return (
                (tokens.input - cached - tokens.cache_write) * prices.input
                + cached * (prices.input if prices.cached is None else prices.cached)
                + tokens.cache_write * (prices.input if prices.cache_write is None else prices.cache_write)
                + tokens.output * prices.output
            ) / 1e6
        # A cloud's price depends on the name that was asked for, such as a region's, and its reply drops that.
        served = self.model.name if self.model.platform else service.get("model", self.model.name)
        with suppress(LookupError):
            if usd := self._look_up(tokens, served, service).total_price:
                return float(usd)
        return float(self._look_up(tokens, self.model.name, service).total_price)

    def _look_up(self, tokens: Tokens, name: str, service: Service) -> Any:
        library = import_prices(self.model)
        usage = library.Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cached or 0,
            cache_write_tokens=tokens.cache_write,
        )
        return library.calc_price(usage, name, price_context=service, **self.seller)


def find_pricer(model: ModelSettings) -> Pricer | None:
    """None when the price is unknown. A compatible server is known by its address, never by a model's name alone."""
    if model.prices is not None:
        return Pricer(model, {})
    if model.is_local and not model.preset.seller:
        return None
    sellers = [{"provider_api_url": model.endpoint}]
    if model.platform:
        sellers = [{"provider_id": _PLATFORM_SELLERS[model.platform]}]
    elif model.preset.seller:
        sellers.append({"provider_id": model.preset.seller})  # behind a gateway
    for seller in sellers:
        pricer = Pricer(model, seller)
        with suppress(LookupError):
            # The library also lists models whose price it does not know, and those come to zero.
            return pricer if pricer(Tokens(input=1, output=1)) or model.name.endswith(":free") else None
    return None
