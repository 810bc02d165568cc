"""One conversation with a model. Every request is metered, timed, retried and counted here."""

import re
from contextlib import nullcontext
from functools import lru_cache, partial
from typing import Any

from evalkit.blame import Event, Failure, Incident
from evalkit.calls import Image
from evalkit.drivers.base import Clock, Meter, OverBudget, Usage
from evalkit.drivers.model.batches import BatchMeter
from evalkit.drivers.model.endpoint import ReplyProgress
from evalkit.drivers.model.faults import UNREADABLE, FaultKind, ProviderFault
from evalkit.drivers.model.messages import Ending, Reply, Tokens, ToolResult
from evalkit.drivers.model.pacing import Prefix
from evalkit.drivers.model.prices import Service, service_in
from evalkit.drivers.model.provider import Provider
from evalkit.drivers.model.reservation import Reservation
from evalkit.redaction import withheld
from evalkit.support.json_data import Json, digest, to_json
from evalkit.variants.presentation import BYTES_PER_TOKEN

_OVERSIZED_BYTES = 1_000_000  # more than most models can read
_WORD = re.compile(r"[^\W\d_]{1,16}|\d{1,4}")  # tokenisers spend a token or more on each
_SMALLEST_CONTEXT = 1024
_SILENT_TOKENS = 8  # the most that a reply of nothing takes: its end, and empty tags around its reasoning

# The endings of a reply that end the trial too.
ENDINGS: dict[Ending, tuple[Event, str]] = {
    "refused": (Event.REFUSAL, "the model refused"),
    "cut_off": (Event.LIMIT, "the reply was cut off at the limit on output tokens"),
    "context_full": (Event.LIMIT, "the model's context is full"),
    "malformed_call": (Event.UNREADABLE_CALL, "the provider could not read what the model wrote"),
}


class Conversation:
    """The messages so far. `usage` is updated after every request, since a trial may be cancelled at any time."""

    def __init__(self, provider: Provider, system: str, meter: Meter, clock: Clock, usage: Usage) -> None:
        self._provider, self._wire, self._system = provider, provider.wire, system
        self._meter, self._clock, self._usage = meter, clock, usage
        self._history: list[Json] = []
        self._images: list[Image] = []
        self._headers: dict[str, str] = {}
        self._prefix = Prefix([], system)
        self._awaited: ReplyProgress | None = None
        self._served_models: set[str] = set()
        self._replies: list[list[Any]] = []  # each one's id, and then its content
        self.floor = TokenFloor()
        self.floor.add(system)
        usage.turns, usage.cost_usd = 0, provider.price(Tokens(0, 0))

    def say(self, role: str, text: str) -> None:
        self._history.append(self._wire.message(role, text))
        self.floor.add(text)

    def recall(self, text: str, result: ToolResult) -> None:
        """Add a reply from a task's history, with the result of its call."""
        self._history += self._wire.calling(text, result.call)
        self.floor.add(f"{text} {result.call.written}")
        self.answer_calls([result])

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

    async def next_reply(self, tools: list[Json], schema: Json | None = None) -> Reply:
        """Get the model's next reply, or raise a ProviderFault. A call that the provider cannot parse is a reply too.

        Given a JSON Schema, the provider is asked to hold the reply to it.
        """
        form = self._wire.structured(schema) if schema else {}
        self._prefix = Prefix(tools, self._system)
        request = form | self._provider.request(self._system, tools, self._history)
        while True:
            try:
                body, tokens, reply = await self._ask(request)
                break
            except ProviderFault as fault:
                self._rewrite_history(fault)
                self._provider.adopt(request, fault)
                refused, request = request, form | self._provider.request(self._system, tools, self._history)
                if request == refused:
                    raise
        if reply.ending == "malformed_call" and reply.calls:  # readable after all, so it counts like any other call
            reply = Reply("", reply.calls, self._wire.calling("", reply.calls[0]))
        self._count_turn(tokens)
        self._identify(body, reply)
        if tokens and self._provider.may_cut_prompts and not self._provider.model.batch:
            await self._refuse_cut_prompt(request, body, tokens)
        self.floor.take(tokens, reply)
        return reply

    async def relay(self, request: Json, headers: dict[str, str], images: list[Image]) -> tuple[Json, Reply]:
        """One turn of a real client, which keeps the history and writes the request. May raise a ProviderFault."""
        self._headers, self._images, self._prefix = headers, images, Prefix(request.get("tools"), "")
        body, tokens, reply = await self._ask(withheld(request) | self._provider.settings())
        self._count_turn(tokens)
        self._identify(body, reply)
        return body, reply

    def _rewrite_history(self, fault: ProviderFault) -> None:
        """Change a form of the history to which the provider objects."""
        if fault.kind is FaultKind.STALE_REASONING:
            self._history = self._wire.without_reasoning(self._history)
        elif fault.kind is FaultKind.ROLE_ORDER:
            self._history = self._wire.with_turns_alternating(self._history)

    async def _refuse_cut_prompt(self, request: Json, body: Json, tokens: Tokens) -> None:
        if not self.floor.is_undercut(tokens.input, counted_by=(body.get("provider"), body.get("model"))):
            return
        # Some servers count only what their cache lacks. The same request then gets another count.
        _, again, _ = await self._ask(request)
        if again and again.input == tokens.input:
            raise ProviderFault(FaultKind.PROMPT_CUT, f"it read {tokens.input} tokens of at least {self.floor.least}")
        self._provider.may_cut_prompts = again is None

    async def _ask(self, request: Json) -> tuple[Json, Tokens | None, Reply]:
        """Send the request, with retries. If a limit set by the budget cuts the reply off, ask again with more."""
        reservation = Reservation(self._provider.reserver, request, self._images)
        redraws = self._usage.redraw_causes
        while True:
            began = self._clock.seconds
            try:
                body, tokens, reply = await self._provider.backoff.retrying(
                    partial(self._try, reservation), self._clock, redraws
                )
                if not reservation.raise_limit(reply, tokens):
                    return body, tokens, _unless_swallowed(reply, tokens) if request.get("tools") else reply
                redraws.append(Failure.OUT_OF_BUDGET)
            except ProviderFault as fault:
                if fault.kind is FaultKind.MALFORMED_CALL:
                    calls = [fault.rejected_call] if fault.rejected_call else []
                    return {}, None, Reply(fault.message, calls, ending="malformed_call")
                if not reservation.mend_limit(fault):
                    raise
            except OverBudget as refusal:
                if refusal.never_fits and self._usage.turns and reservation.text_bytes > _OVERSIZED_BYTES:
                    size = f"{reservation.text_bytes / 1e6:.1f} MB"
                    raise Incident(Event.LIMIT, f"the conversation grew to {size}, and {refusal}") from None
                raise
            self._clock.refund(self._clock.seconds - began)

    async def _try(self, reservation: Reservation) -> tuple[Json, Tokens | None, Reply]:
        body, tokens = await self._send(reservation)
        try:
            reply = self._wire.read(body)
        except UNREADABLE as error:
            problem = f"the reply is not in the provider's format ({type(error).__name__}: {error})"
            raise ProviderFault(FaultKind.TRANSIENT, f"{problem}: {to_json(body)}") from None
        if reply.is_blank and not reply.reasoning and not (tokens and tokens.output):
            raise ProviderFault(FaultKind.TRANSIENT, "the reply is empty, and the model wrote no token")
        return body, tokens, reply

    async def _send(self, reservation: Reservation) -> tuple[Json, Tokens | None]:
        """Send the request once, directly or in a batch."""
        provider, meter = self._provider, self._meter
        if not (provider.model.batch and isinstance(meter, BatchMeter)):
            async with provider.pacer.turn(self._prefix, self._clock, is_capped=meter.is_capped):
                return await self._send_directly(reservation)
        prefers_batch = partial(provider.pacer.prefers_batch, self._prefix, reservation.text_bytes)
        if not (prefers_batch() or meter.has_batched(reservation)):
            async with provider.pacer.turn(self._prefix, self._clock, is_capped=meter.is_capped):
                if not prefers_batch():  # replies have come meanwhile
                    return await self._send_directly(reservation)
        with self._clock.paused():
            body = await meter.batched(provider.batches, reservation)
        tokens, _ = self._count_cost(body, reservation, {}, in_batch=True)
        if body.get("error"):
            raise ProviderFault.from_reply(body["error"])
        return body, tokens

    async def _send_directly(self, reservation: Reservation) -> tuple[Json, Tokens | None]:
        provider, endpoint = self._provider, self._provider.endpoint
        async with self._meter.request(reservation.quote()) as bill:
            request = reservation.request_within(bill.allowed_usd)
            assembler = self._wire.assembler() if self._wire.assembler and request.get("stream") else None
            self._awaited = progress = ReplyProgress(provider.model.patience, assembler)
            try:
                with self._clock.paused() if provider.model.is_queued else nullcontext():
                    body = await endpoint.post(request, progress, self._headers)
                # A reply that reports a failure may be billed all the same.
                tokens, bill.usd = self._count_cost(body, reservation, service_in(request), in_batch=False)
                if body.get("error"):
                    raise ProviderFault.from_reply(body["error"])
                provider.pacer.note_reply(self._prefix, tokens, bill.usd)
                self._awaited = None
            except ProviderFault as fault:
                self._awaited = None
                if bill.usd is None and not progress.written:
                    bill.usd = 0.0 if fault.is_free else None
                    bill.likely_usd *= not fault.is_own_failure
                raise
            finally:
                progress.end(self._clock.seconds)
                if bill.usd is None and progress.written:  # broken off, but billed for what was written until then
                    bill.likely_usd += reservation.written_usd(progress.written)
                    if self._usage.cost_usd is not None:
                        guess = Tokens(reservation.text_bytes // BYTES_PER_TOKEN, progress.written // BYTES_PER_TOKEN)
                        self._usage.cost_usd = _add(self._usage.cost_usd, provider.price(guess))
        return body, tokens

    def _count_cost(
        self, body: Json, reservation: Reservation, asked: Service, *, in_batch: bool
    ) -> tuple[Tokens | None, float | None]:
        tokens, usd = self._provider.bill(body, asked, in_batch=in_batch)
        if usd is not None:
            if not self._usage.turns:  # a model without listed prices may report its cost
                self._usage.cost_usd = self._usage.cost_usd or 0.0
            self._usage.cost_usd = _add(self._usage.cost_usd, usd)
            if tokens:
                reservation.note(tokens, asked | service_in(body), usd, in_batch=in_batch)
        elif not body.get("error"):
            self._usage.cost_usd = None
        return tokens, usd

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
        usage.requests.append((tokens.input, tokens.cached, tokens.output) if tokens else (None, None, None))

    def _identify(self, body: Json, reply: Reply) -> None:
        """Record which model replied, and a digest that reveals replies served from a cache."""
        if not body:  # the provider gave an error in its place
            return
        if model := body.get("model"):
            self._served_models.add(str(model))
            self._usage.served_model = ", ".join(sorted(self._served_models))
        calls = [[call.name, call.written] for call in reply.calls]
        self._replies.append([body.get("id"), reply.text, reply.reasoning, calls])
        self._usage.replies_digest = digest(self._replies)[:16] if all(id_ for id_, *_ in self._replies) else None


def _unless_swallowed(reply: Reply, tokens: Tokens | None) -> Reply:
    """Treat output tokens with no text, reasoning or call as a call that the server dropped, as Ollama does."""
    is_call = any(str(item.get("type")).endswith("_call") for item in reply.echo)  # such as Codex's scripts
    if reply.is_blank and tokens and not is_call:
        unseen = tokens.output - max(tokens.reasoning, len(reply.reasoning)) - len(reply.text)
        if unseen > _SILENT_TOKENS:
            return Reply(f"The reply had {unseen} tokens, but neither a text nor a call.", ending="malformed_call")
    return reply


def _add(total: Any, more: Any) -> Any:
    return None if total is None or more is None else total + more


@lru_cache(8)  # every trial of a variant has the same tools
def _fewest_tokens(text: str) -> int:
    return min(_WORD.subn("", text)[1], len(text) // 4) * 3 // 4


class TokenFloor:
    """The fewest input tokens that a conversation can have: the server's last count, and the words added since.

    A count below it shows that the server silently drops part of the prompt, as Ollama does to fit its context.
    """

    def __init__(self) -> None:
        self.least = 0
        self._counts: set[int] = set()
        self._optional = 0  # tokens of earlier reasoning and images, which a chat template may leave out
        self._counted_by: object = None

    def add(self, text: str, image_tokens: int = 0) -> None:
        self.least += _fewest_tokens(text)
        self._optional += image_tokens

    def is_undercut(self, count: int, counted_by: object) -> bool:
        if self._counts and counted_by != self._counted_by:  # a router chose another server, with another template
            self.least, self._counts = 0, set()
        self._counted_by = counted_by
        if count >= self.least * 0.98 - 16:
            return False
        # A prompt that is cut in mid-message fills the context, or half of it, to within a few tokens.
        if count > 8 and (count + 8) % 512 <= 16:
            return True
        if not self._counts:
            return count > _SMALLEST_CONTEXT
        return self._counts != {count}  # a server that always reports one number does not count at all

    def take(self, tokens: Tokens | None, reply: Reply) -> None:
        if tokens:
            known = tokens.input - self._optional
            # If a count below the floor was not a cut, the floor was too high.
            self.least = min(max(self.least, known), tokens.input)
            self._counts.add(tokens.input)
        shown = len(reply.text) + sum(len(call.written) for call in reply.calls)
        if reply.reasoning or (tokens and tokens.output > shown):  # more tokens than characters: it reasoned unseen
            self._optional += tokens.output if tokens else len(reply.reasoning)
        for call in reply.calls:
            self.add(call.written if call.arguments else "")
