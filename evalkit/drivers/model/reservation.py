"""What a request can cost, and the limit on its reply that keeps it within what a budget allows."""

import re
from collections import Counter, deque
from functools import cached_property
from math import inf
from statistics import fmean
from typing import NamedTuple

from evalkit.calls import Image
from evalkit.drivers.base import Quote
from evalkit.drivers.model.faults import FaultKind, ProviderFault
from evalkit.drivers.model.messages import Reply, Tokens
from evalkit.drivers.model.prices import Pricer, Service, service_in
from evalkit.drivers.model.wire import Wire
from evalkit.support.json_data import Json, digest, to_json
from evalkit.variants.presentation import BYTES_PER_TOKEN

Pieces = frozenset[tuple[str, int, int, int]]  # each part of a request: its field, hash, bytes, and which repeat it is

_ADDED_TOKENS = 1000  # a provider's own instructions for tools, and its chat template
_ADDED_AGAIN = 100  # what those may grow by, from one request to a similar one
_FIRST_LIMIT = 16_000  # the output limit that a budget gives to a model without one
_FIRST_AMPLE_LIMIT = 4096  # for a batch, before any reply has shown how long they are
_FIRST_LIKELY_REPLY = 1000
_SHORTEST_LIMIT = 256
_USUAL_CONTEXT = 256_000
_LONG_CACHE = re.compile(r'"ttl":\s*"\d+h"')
_NAMES_THE_LIMIT = re.compile(r"(?i)max_?(completion_?|output_?|new_?)?tokens")


class _Answered(NamedTuple):
    pieces: Pieces
    fields: set[str]  # those that the pieces are in
    text_bytes: int
    input_tokens: int
    usd: float


class Reserver:
    """What a model's replies so far say about the cost of its next request."""

    def __init__(self, wire: Wire, pricer: Pricer | None) -> None:
        self.wire, self.pricer = wire, pricer
        self.default_limit = _FIRST_LIMIT  # for requests without one. It grows when a reply reaches it.
        self.highest_limit = inf  # that the model accepts
        self.is_bounded = wire.can_limit_output  # the limit holds for all output that is billed
        self.replies = self.longest_reply = self._output_tokens = 0
        self._recent: deque[_Answered] = deque(maxlen=64)
        self._services: list[Service] = []  # every tier and speed that has served it
        self._markup = 1.0  # the highest reported cost, as a multiple of the listed price

    def learn(self, answered: _Answered, tokens: Tokens, service: Service, *, in_batch: bool) -> None:
        if self.pricer is None:
            return
        self._recent.append(answered)
        self.replies += 1
        self._output_tokens += tokens.output
        self.longest_reply = max(self.longest_reply, tokens.output)
        if listed := self.pricer(tokens, service, in_batch=in_batch):
            self._markup = max(self._markup, answered.usd / listed)
        if service not in self._services:
            self._services.append(service)
        if tokens.has_reasoning_apart and not self.wire.model.serving_preset.limit_covers_reasoning:
            self.is_bounded = False

    @property
    def shortest_limit(self) -> int:
        """Twice the mean reply. Under a lower limit, money would too often go to a reply that is cut off."""
        return max(_SHORTEST_LIMIT, 2 * self._output_tokens // (self.replies or 1))

    def least_usd(self, input_bytes: int) -> float:
        """See `Driver.least_usd`."""
        request = self.wire.request("x" * input_bytes, [], []) | self.wire.model.settings
        return Reservation(self, request, []).quote(in_batch=self.wire.model.batch).least_usd

    def most_input_tokens(self, pieces: Pieces, text_bytes: int) -> int:
        """An upper bound on input tokens: one per byte, except in parts that an earlier request had counted."""
        bounds = [text_bytes + _ADDED_TOKENS]
        for earlier in self._recent:
            new = pieces - earlier.pieces
            has_new_field = any(field not in earlier.fields for field, _, _, _ in new)
            new_bytes = sum(size for _, _, size, _ in new)
            bounds.append(earlier.input_tokens + new_bytes + (_ADDED_TOKENS if has_new_field else _ADDED_AGAIN))
        return min(bounds)

    def most_usd(self, tokens: Tokens, asked: Service, *, in_batch: bool) -> float:
        """The highest possible price: for uncached or cache-written input, under the dearest service."""
        if self.pricer is None:
            return 0.0
        services = [asked, *self._services]
        if not self._services and asked.get("service_tier", "auto") == "auto":  # the account may default to it
            services.append(asked | {"service_tier": "priority"})
        forms = (tokens, Tokens(tokens.input, tokens.output))
        return self._markup * max(self.pricer(form, each, in_batch=in_batch) for form in forms for each in services)

    def likely_usd(self, text_bytes: int, input_token_usd: float) -> float | None:
        """A high estimate for a request of this size: 1.5 times the recent mean, and more while replies are few."""
        if not self._recent:
            return None
        further_bytes = max(0, text_bytes - fmean(each.text_bytes for each in self._recent))
        usd = fmean(each.usd for each in self._recent) + input_token_usd * further_bytes / BYTES_PER_TOKEN
        return (1.5 + 3 / self.replies) * usd


class _Rates(NamedTuple):
    input_tokens: int  # the most that the request can have
    input_usd: float
    token_usd: float  # for each token of output


class Reservation:
    """One request under a budget. Ask for its `quote`, and then for the request that keeps to what was allowed."""

    def __init__(self, reserver: Reserver, request: Json, images: list[Image]) -> None:
        self._reserver, self._request, wire = reserver, request, reserver.wire
        self.imposed_limit: int | None = None  # the output limit that the budget set when it was last sent
        self._sent = request
        self._own_limit = wire.limit_in(request)
        # A limit that the budget cannot change, because the wire writes it in its own way or the model refuses one.
        self._fixed_limit = None if self._own_limit else wire.output_limit
        self._at_least, self._at_most = 0, inf  # what earlier tries of this request have shown about its limit
        self._images = images
        self._rated: tuple[int, bool] | None = None  # the number of replies, and the route, that `_rates` is for
        self._rates, self._limit, self._is_adjustable = _Rates(1, 0, 0), 0, False

    @cached_property
    def text_bytes(self) -> int:
        """The size of the request without its images."""
        size = len(self._text.encode(errors="replace"))
        encoded = sum(len(image.data) * 4 // 3 for image in self._images)
        return size - encoded if encoded < size else size  # a user's wire may leave images out

    @cached_property
    def _text(self) -> str:
        return to_json(self._request)

    @cached_property
    def _pieces(self) -> Pieces:
        return _pieces(self._request)

    @property
    def identity(self) -> str:
        """A hash of the request, without the output limit that the budget sets and the tools' cache mark."""
        tools = [{key: tool[key] for key in tool if key != "cache_control"} for tool in self._request.get("tools", ())]
        return digest(self._request | {"tools": tools} if tools else self._request)

    def quote(self, *, in_batch: bool = False) -> Quote:
        reserver = self._reserver
        if reserver.pricer is None:
            return Quote(0, 0, 0, 0, reserver.is_bounded)
        if self._rated != (reserver.replies, in_batch):
            self._rated, self._rates = (reserver.replies, in_batch), self._find_rates(in_batch)
        self._is_adjustable = reserver.is_bounded and not self._fixed_limit
        if reserver.is_bounded:
            wanted = self._own_limit or reserver.default_limit
            self._limit = self._fixed_limit or int(min(wanted, reserver.highest_limit, self._at_most))
            shortest = self._fixed_limit or self._shortest
        else:
            self._limit = reserver.pricer.context_tokens or _USUAL_CONTEXT
            shortest = max(self._shortest, reserver.longest_reply)
        ample = max(shortest, 2 * reserver.longest_reply if reserver.replies else _FIRST_AMPLE_LIMIT)
        likely = reserver.likely_usd(self.text_bytes, self._rates.input_usd / self._rates.input_tokens)
        return Quote(
            most_usd=self._usd(self._limit),
            least_usd=self._usd(shortest),
            ample_usd=self._usd(ample if self._is_adjustable else self._limit),
            likely_usd=self._usd(_FIRST_LIKELY_REPLY) if likely is None else likely,
            is_bounded=reserver.is_bounded,
        )

    def written_usd(self, characters: int) -> float:
        """A high estimate of what so many characters of a reply cost."""
        return self._rates.token_usd * characters / 2

    def request_within(self, allowed_usd: float | None) -> Json:
        """The request to send. Without a budget, or with enough of it for the request's own limit, it is unchanged."""
        self.imposed_limit, (_, input_usd, token_usd) = None, self._rates
        if allowed_usd is None or not self._is_adjustable or not token_usd:
            return self._request
        limit = min(self._limit, int(round((allowed_usd - input_usd) / token_usd, 3)))
        if limit == self._own_limit:
            return self._request
        self.imposed_limit = limit
        self._sent = self._reserver.wire.with_limit(self._request, limit)
        return self._sent

    def note(self, tokens: Tokens, service: Service, usd: float, *, in_batch: bool) -> None:
        """Learn from the reply. The provider's count leaves out deferred tools, which a later request may load."""
        deferred = [tool for tool in self._request.get("tools") or () if "defer_loading" in tool]
        counted = self._pieces - _pieces({"tools": deferred})
        answered = _Answered(counted, {field for field, _, _, _ in counted}, self.text_bytes, tokens.input, usd)
        self._reserver.learn(answered, tokens, service, in_batch=in_batch)
        if tokens.output > 1.05 * self._choices * (self.imposed_limit or self._own_limit or inf):
            self._reserver.is_bounded = False

    def raise_limit(self, reply: Reply, tokens: Tokens | None) -> bool:
        """Raise the budget's output limit if it cut the reply off. True means that the request should be resent."""
        imposed, reserver = self.imposed_limit, self._reserver
        if not imposed or imposed >= reserver.highest_limit:
            return False
        if reply.ending != "cut_off" or (tokens.output if tokens else inf) < 0.9 * imposed:
            return False
        self._at_least, self._at_most = 4 * imposed, inf
        if not self._own_limit:
            reserver.default_limit = max(reserver.default_limit, self._at_least)
        return True

    def mend_limit(self, fault: ProviderFault) -> bool:
        """Change the budget's output limit if it was rejected. True means that the request should be resent."""
        if not (imposed := self.imposed_limit):
            return False
        if fault.kind is FaultKind.OVER_QUOTA:  # the limit counts towards the account's tokens a minute
            self._at_most = self._shortest
            return not self._own_limit and imposed > self._at_most
        if fault.kind is FaultKind.OUTPUT_LIMIT:  # the model cannot write so much, so it needs no limit
            self._fixed_limit = imposed
            return True
        if fault.kind is not FaultKind.REJECTED or not _NAMES_THE_LIMIT.search(fault.message):
            return False
        self._reserver.wire.adopt(fault)
        if self._reserver.wire.with_limit(self._request, imposed) != self._sent:  # the limit has another name now
            return True
        said = re.sub(r"^HTTP \d+|(?<=\d),(?=\d{3})", "", fault.message)
        named = [int(number) for number in re.findall(r"\b\d{3,7}\b", said)]
        lower = max((number for number in named if _SHORTEST_LIMIT <= number < imposed), default=imposed // 2)
        if lower < _SHORTEST_LIMIT:
            return False
        self._reserver.highest_limit = min(self._reserver.highest_limit, lower)
        return True

    @property
    def _choices(self) -> int:
        return int(self._request.get("n", 1))

    @property
    def _shortest(self) -> int:
        thinking = self._request.get("thinking")
        for_thinking = thinking.get("budget_tokens", 0) if isinstance(thinking, dict) else 0  # the limit must exceed it
        return max(self._at_least, self._reserver.shortest_limit + int(for_thinking))

    def _usd(self, output_tokens: int) -> float:
        return self._rates.input_usd + min(output_tokens, self._limit) * self._rates.token_usd

    def _find_rates(self, in_batch: bool) -> _Rates:
        reserver, service = self._reserver, service_in(self._request)
        image_tokens = len(self._images) * reserver.wire.most_image_tokens
        read = reserver.most_input_tokens(self._pieces, self.text_bytes) + image_tokens
        cached_long = read if _LONG_CACHE.search(self._text) else 0
        input_usd, with_reply = (
            reserver.most_usd(Tokens(read, output, None, read, cached_long), service, in_batch=in_batch)
            for output in (0, _FIRST_LIMIT)
        )
        return _Rates(read, input_usd, self._choices * (with_reply - input_usd) / _FIRST_LIMIT)


def _pieces(request: Json) -> Pieces:
    """Split a request into its tools, its messages and its other fields."""
    items = [(key, item) for key, value in request.items() for item in (value if isinstance(value, list) else [value])]
    texts = ((item[0], to_json(item).encode(errors="replace")) for item in items)
    counts = Counter((field, hash(text), len(text)) for field, text in texts)
    return frozenset((*piece, repeat) for piece, count in counts.items() for repeat in range(count))
