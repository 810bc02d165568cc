"""The most that a request can cost, and the limit on its reply that keeps it within what a budget allows."""

import re
from collections import Counter, deque
from math import inf

from evalkit.calls import Image
from evalkit.drivers.model.faults import FaultKind, ProviderFault
from evalkit.drivers.model.messages import Reply, Tokens
from evalkit.drivers.model.prices import Price, Service, service_in
from evalkit.drivers.model.wire import Wire
from evalkit.support.json_data import Json, digest, to_json

Pieces = Counter[tuple[int, int]]  # of a request, each by its hash and its bytes

_ADDED_TOKENS = 1000  # a provider's own instructions for tools, and its chat template
_FIRST_LIMIT = 16_000  # that a budget gives to a model without one
_SHORTEST_LIMIT = 256
_LARGEST_CONTEXT = 2_000_000
_LONG_CACHE = re.compile(r'"ttl":\s*"\d+h"')


class Reserver:
    """What a model's replies so far say about the cost of its next request."""

    def __init__(self, wire: Wire, price: Price | None) -> None:
        self.wire, self.price = wire, price
        self.default_limit = _FIRST_LIMIT  # for requests without one. It grows when a reply reaches it.
        self._counted: deque[tuple[Pieces, int]] = deque(maxlen=64)  # recent requests, with their input tokens
        self._services: list[Service] = []  # all under which it has been served
        self._replies = self._output_tokens = 0

    def learn(self, pieces: Pieces, tokens: Tokens, service: Service) -> None:
        if self.price is None:
            return
        self._counted.append((pieces, tokens.input))
        self._replies += 1
        self._output_tokens += tokens.output
        if service not in self._services:
            self._services.append(service)

    @property
    def shortest_limit(self) -> int:
        """Twice the mean reply. Under a lower limit, money would too often go to a reply that is cut off."""
        return max(_SHORTEST_LIMIT, 2 * self._output_tokens // (self._replies or 1))

    def least_usd(self, input_bytes: int) -> float:
        """See `Driver.least_usd`."""
        request = self.wire.request("x" * input_bytes, [], []) | self.wire.model.settings
        return Reservation(self, request, []).least_usd

    def most_input_tokens(self, pieces: Pieces, text_bytes: int) -> int:
        """No token is shorter than a byte. What an earlier request held too has at most that request's tokens."""
        bounds = [
            tokens + sum(size * count for (_, size), count in (pieces - known).items())
            for known, tokens in self._counted
        ]
        return min([text_bytes, *bounds]) + _ADDED_TOKENS

    def most_usd(self, tokens: Tokens, asked: Service) -> float:
        """With the input uncached or written to the cache, whichever is dearer, and under the dearest service."""
        if self.price is None:
            return 0.0
        services = [asked, *self._services]
        if not self._services and asked.get("service_tier", "auto") == "auto":  # the account may default to it
            services.append(asked | {"service_tier": "priority"})
        uncached = Tokens(tokens.input, tokens.output)
        return max(self.price(each, service) for each in (tokens, uncached) for service in services)


class Reservation:
    """One request's claim on a budget, from `least_usd` for a short reply to `most_usd` for the longest."""

    def __init__(self, reserver: Reserver, request: Json, images: list[Image]) -> None:
        self._reserver, self._request, wire = reserver, request, reserver.wire
        self._imposed: int | None = None  # the limit that the budget gave to the request when it was last sent
        self._own_limit = wire.limit_in(request)
        self._limit, self._is_fixed = self._own_limit or reserver.default_limit, False
        if not wire.can_limit_output:
            self._limit, self._is_fixed = (reserver.price and reserver.price.context_tokens) or _LARGEST_CONTEXT, True
        elif wire.output_limit and not self._own_limit:  # the wire writes it in its own way
            self._limit, self._is_fixed = wire.output_limit, True
        thinking = request.get("thinking")
        for_thinking = thinking.get("budget_tokens", 0) if isinstance(thinking, dict) else 0  # the limit must exceed it
        self._shortest = reserver.shortest_limit + for_thinking

        text = to_json(request)
        size, encoded = len(text.encode(errors="replace")), sum(len(image.data) * 4 // 3 for image in images)
        self.text_bytes = size - encoded if encoded < size else size  # a user's wire may leave images out
        self._pieces = _pieces(request)
        read = reserver.most_input_tokens(self._pieces, self.text_bytes) + len(images) * wire.most_image_tokens
        cached = {"cache_write": read, "cache_write_long": read if _LONG_CACHE.search(text) else 0}
        self._input_usd = reserver.most_usd(Tokens(read, 0, **cached), service_in(request))
        with_reply = reserver.most_usd(Tokens(read, _FIRST_LIMIT, **cached), service_in(request))
        self._token_usd = int(request.get("n", 1)) * (with_reply - self._input_usd) / _FIRST_LIMIT

    @property
    def identity(self) -> str:
        """The same whatever limit a budget gives it."""
        return digest(self._request)

    @property
    def most_usd(self) -> float:
        return self._input_usd + self._limit * self._token_usd

    @property
    def least_usd(self) -> float:
        return self._input_usd + (self._limit if self._is_fixed else min(self._limit, self._shortest)) * self._token_usd

    def request_within(self, allowed_usd: float | None) -> Json:
        """The request to send. Without a budget, or with enough of it for the request's own limit, it is unchanged."""
        self._imposed = None
        if allowed_usd is None or self._is_fixed or not self._token_usd:
            return self._request
        limit = min(self._limit, int(round((allowed_usd - self._input_usd) / self._token_usd, 3)))
        if limit == self._own_limit:
            return self._request
        self._imposed = limit
        return self._reserver.wire.with_limit(self._request, limit)

    def note(self, tokens: Tokens, service: Service) -> None:
        """The provider's count of the request. It leaves out deferred tools, which a later request may load."""
        deferred = [tool for tool in self._request.get("tools") or () if "defer_loading" in tool]
        self._reserver.learn(self._pieces - _pieces({"tools": deferred}), tokens, service)

    def raise_limit(self, reply: Reply, tokens: Tokens | None) -> bool:
        """Whether the budget's limit cut the reply off. If so, the request now needs a higher one."""
        if not self._imposed or reply.ending != "cut_off" or (tokens.output if tokens else inf) < 0.9 * self._imposed:
            return False
        self._shortest = 4 * self._imposed
        if not self._own_limit:
            self._limit = self._reserver.default_limit = max(self._reserver.default_limit, self._shortest)
        return True

    def lower_limit(self, fault: ProviderFault) -> bool:
        """Whether the budget's limit, which counts towards a quota of tokens, can be lower. If so, it now is."""
        if fault.kind is not FaultKind.OVER_QUOTA or self._own_limit or (self._imposed or 0) <= self._shortest:
            return False
        self._limit = self._shortest
        return True

    def drop_limit(self, fault: ProviderFault) -> bool:
        """Whether the model cannot even write as much as the budget's limit. If so, the request does without it."""
        if not self._imposed or fault.kind is not FaultKind.OUTPUT_LIMIT:
            return False
        self._limit, self._is_fixed = self._imposed, True
        return True


def _pieces(request: Json) -> Pieces:
    """Each tool, each message and each other field."""
    items = [(key, item) for key, value in request.items() for item in (value if isinstance(value, list) else [value])]
    texts = (to_json(item).encode(errors="replace") for item in items)
    return Counter((hash(text), len(text)) for text in texts)
