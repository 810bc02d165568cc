"""One conversation with a model. Every request is metered, timed, retried and counted here."""

from contextlib import suppress
from typing import Any

from evalkit.calls import Image
from evalkit.drivers.base import Bill, Clock, Meter, Usage
from evalkit.drivers.model.faults import UNREADABLE, Fault, FaultKind
from evalkit.drivers.model.messages import Reply, Tokens, ToolResult
from evalkit.drivers.model.progress import Progress
from evalkit.drivers.model.provider import Provider, text_bytes
from evalkit.drivers.model.retries import with_retries
from evalkit.drivers.model.truncation import TokenFloor
from evalkit.json_data import Json, to_json

_CHARACTERS_PER_TOKEN = 4


class Conversation:
    """`usage` is kept current after every request, since a trial may be cancelled at any time."""

    def __init__(self, provider: Provider, system: str, meter: Meter, clock: Clock, usage: Usage) -> None:
        self._provider, self._wire, self._system = provider, provider.wire, system
        self._meter, self._clock, self._usage = meter, clock, usage
        self._history: list[Json] = []
        self._images: list[Image] = []
        self._headers: dict[str, str] = {}
        self._awaited: Progress | None = None
        self.floor = TokenFloor()
        self.floor.add(system)
        usage.turns, usage.cost_usd = 0, provider.price(Tokens(0, 0))

    def say(self, role: str, text: str) -> None:
        self._history.append(self._wire.message(role, text))
        self.floor.add(text)

    def repeat(self, reply: Reply) -> None:
        self._history += reply.echo

    def answer_calls(self, results: list[ToolResult]) -> None:
        self._history += self._wire.results(results)
        for result in results:
            self._images += result.images
            self.floor.add(result.text, len(result.images) * self._wire.most_image_tokens)

    def stalled(self) -> str | None:
        """See `Trial.stalled`."""
        return self._awaited.stall if self._awaited else None

    async def next_reply(self, tools: list[Json]) -> Reply:
        """Raises a Fault when the provider gives none. A call that it could not parse is a reply, and a turn."""
        while True:
            request = self._provider.request(self._system, tools, self._history)
            try:
                body, tokens, reply = await self._ask(request)
                break
            except Fault as fault:
                if fault.kind is FaultKind.MALFORMED_CALL:
                    self._count_turn(None)
                    return Reply(fault.message, ending="malformed_call")
                if not (self._drop_stale_reasoning(fault) or self._provider.drop_refused_field(request, fault)):
                    raise
        self._count_turn(tokens)
        if tokens and self._provider.may_cut_prompts:
            await self._refuse_cut_prompt(request, body, tokens)
        self.floor.take(tokens, reply)
        return reply

    async def relay(self, request: Json, headers: dict[str, str], images: list[Image]) -> tuple[Json, Reply]:
        """One turn of a real client, which keeps the history and writes the request. Raises a Fault as above."""
        self._headers, self._images = headers, images
        body, tokens, reply = await self._ask(request | self._provider.settings())
        self._count_turn(tokens)
        return body, reply

    def _drop_stale_reasoning(self, fault: Fault) -> bool:
        if fault.kind is not FaultKind.STALE_REASONING:
            return False
        before, self._history = self._history, self._wire.without_reasoning(self._history)
        return self._history != before

    async def _refuse_cut_prompt(self, request: Json, body: Json, tokens: Tokens) -> None:
        if not self.floor.is_undercut(tokens.input, counted_by=(body.get("provider"), body.get("model"))):
            return
        # Some servers count only what their cache lacks. The same request then gets another count.
        _, again, _ = await self._ask(request)
        if again and again.input == tokens.input:
            raise Fault(FaultKind.PROMPT_CUT, f"it read {tokens.input} tokens of at least {self.floor.least}")
        self._provider.may_cut_prompts = again is None

    async def _ask(self, request: Json) -> tuple[Json, Tokens | None, Reply]:
        async def once() -> tuple[Json, Tokens | None, Reply]:
            body, tokens = await self._send(request)
            if body.get("error"):
                raise Fault.from_reply(body["error"])
            try:
                reply = self._wire.read(body)
            except UNREADABLE as error:
                problem = f"the reply is not in the provider's format ({type(error).__name__}: {error})"
                raise Fault(FaultKind.TRANSIENT, f"{problem}: {to_json(body)}") from None
            if tokens is None:
                self._usage.cost_usd = None
            return body, tokens, reply

        return await with_retries(once, self._provider.model.retries, self._clock)

    async def _send(self, request: Json) -> tuple[Json, Tokens | None]:
        provider, endpoint, tokens = self._provider, self._provider.endpoint, None
        most_usd = provider.most_usd(request, self._images)
        async with self._meter.request(most_usd) as bill:
            assembler = self._wire.assembler() if self._wire.assembler and request.get("stream") else None
            self._awaited = progress = Progress(provider.model.timeout, assembler)
            try:
                body = await endpoint.post(request, progress, self._headers)
                with suppress(*UNREADABLE):
                    tokens = self._wire.tokens(body)
                if tokens:  # a reply that reports a failure may be billed all the same
                    bill.usd = provider.price(tokens)
                    self._usage.cost_usd = _add(self._usage.cost_usd, bill.usd)
                self._awaited = None
            except Fault as fault:
                self._awaited = None
                if fault.is_free:
                    bill.usd = 0.0
                raise
            finally:
                progress.end(self._clock.seconds)
                if tokens is None and progress.written:
                    self._estimate_cost(request, progress.written, bill, most_usd)
        return body, tokens

    def _estimate_cost(self, request: Json, written: int, bill: Bill, most_usd: float) -> None:
        """A reply that was broken off reports no tokens, but what the model wrote until then is billed."""
        read = text_bytes(request, self._images)
        usd = self._provider.price(Tokens(read // _CHARACTERS_PER_TOKEN, written // _CHARACTERS_PER_TOKEN))
        self._usage.cost_usd = _add(self._usage.cost_usd, usd)
        most = self._provider.price(Tokens(read, written))
        if self._provider.output_limit is None and most and most > most_usd:  # it outgrew its allowance
            bill.usd = most

    def _count_turn(self, tokens: Tokens | None) -> None:
        """A turn whose tokens are not reported makes the totals unknown, not smaller."""
        usage = self._usage
        if not usage.turns:
            usage.input_tokens = usage.cached_tokens = usage.output_tokens = 0
            usage.first_input_tokens = tokens.input if tokens else None
        usage.turns = (usage.turns or 0) + 1
        usage.input_tokens = _add(usage.input_tokens, tokens and tokens.input)
        usage.cached_tokens = _add(usage.cached_tokens, tokens and tokens.cached)
        usage.output_tokens = _add(usage.output_tokens, tokens and tokens.output)


def _add(total: Any, more: Any) -> Any:
    return None if total is None or more is None else total + more
