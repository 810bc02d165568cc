"""When a request may be sent, and whether a batch is cheaper. Both follow from what earlier replies have shown."""

from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cached_property
from math import inf

import anyio

from evalkit.drivers.base import Clock
from evalkit.drivers.model.messages import Tokens
from evalkit.drivers.model.prices import Pricer
from evalkit.drivers.model.settings import ModelSettings
from evalkit.support.json_data import Json, to_json
from evalkit.variants.presentation import BYTES_PER_TOKEN

_SHORTEST_CACHED = 4096  # characters; the providers cache no prefix under 1,024 tokens
_BESIDE_BATCHES = 32  # direct requests at once, where a thousand trials may be waiting to join a batch
_SAMPLES = 3  # direct replies that show what the cache saves. The first one only writes it.


class Prefix:
    """The start of a request, which a provider can cache for all tasks."""

    def __init__(self, tools: list[Json] | None, system: str) -> None:
        self._tools, self._system = tools or [], system

    @cached_property
    def cacheable(self) -> list[str]:
        """The tools, and the tools with the system prompt, where they are long enough."""
        tools = to_json(self._tools)
        return [text for text in dict.fromkeys([tools, tools + self._system]) if len(text) > _SHORTEST_CACHED]

    @cached_property
    def key(self) -> int:
        """The same for the same tools in any order."""
        return hash(frozenset(map(to_json, self._tools)) or self._system)


class Pacer:
    """Paces one model's direct requests, which are those outside a batch."""

    def __init__(self, model: ModelSettings, pricer: Pricer | None) -> None:
        self._model, self._pricer = model, pricer
        self._replies = 0
        self._savings: defaultdict[int, list[float]] = defaultdict(list)  # of each reply against a batch, by prefix
        self.forget_event_loop()

    def forget_event_loop(self) -> None:
        self._cache_writes: dict[int, anyio.Event] = {}
        self._slots: anyio.CapacityLimiter | None = None

    @asynccontextmanager
    async def turn(self, prefix: Prefix, clock: Clock, *, is_capped: bool) -> AsyncIterator[None]:
        """Wait, off the trial's clock, until a request may go.

        The first request with a prefix goes alone, so that the others read it from the cache. Under a budget, 1 request
        goes at once, then 4, then 16, so that few are under way before replies show what they really cost.
        """
        async with AsyncExitStack() as stack:
            with clock.paused():
                for text in prefix.cacheable if self._model.cache and self._model.serving_preset.url else ():
                    if written := self._cache_writes.get(hash(text)):
                        await written.wait()
                    else:
                        stack.callback(self._cache_writes.setdefault(hash(text), anyio.Event()).set)
                if is_capped or self._model.batch:
                    self._slots = self._slots or anyio.CapacityLimiter(self._at_once)
                    await stack.enter_async_context(self._slots)
            yield

    def note_reply(self, prefix: Prefix, tokens: Tokens | None, usd: float | None) -> None:
        self._replies += 1
        if self._slots:
            self._slots.total_tokens = self._at_once
        if self._model.batch:
            self._savings[prefix.key].append(self._uncached_batch_usd(tokens) - usd if tokens and usd else 0)

    def prefers_batch(self, prefix: Prefix, text_bytes: int) -> bool:
        """Whether a batch is cheaper. It halves the price, but may miss the cache."""
        if not (self._pricer and prefix.cacheable):
            return True
        read = text_bytes // BYTES_PER_TOKEN
        best_case = Tokens(read, 0, cached=min(read, len(prefix.cacheable[-1]) // BYTES_PER_TOKEN))
        if self._uncached_batch_usd(best_case) <= self._pricer(best_case):
            return True
        savings = self._savings[prefix.key]
        return len(savings) >= _SAMPLES and sum(savings[1:]) <= 0

    @property
    def _at_once(self) -> float:
        return min(1 + 3 * self._replies, _BESIDE_BATCHES if self._model.batch else inf)

    def _uncached_batch_usd(self, tokens: Tokens) -> float:
        written = Tokens(tokens.input, tokens.output, cache_write=tokens.input)
        return self._pricer(written, in_batch=True) if self._pricer else 0
