"""One conversation with a model. Every request is metered, timed, retried and counted here."""

import re
from contextlib import suppress
from typing import Any

from evalkit.blame import Event
from evalkit.calls import Image
from evalkit.drivers.base import Bill, Clock, Meter, Usage
from evalkit.drivers.model.endpoint import Progress
from evalkit.drivers.model.faults import UNREADABLE, Fault, FaultKind
from evalkit.drivers.model.messages import Ending, Reply, Tokens, ToolResult
from evalkit.drivers.model.provider import Provider, text_bytes
from evalkit.drivers.model.retries import with_retries
from evalkit.drivers.model.truncation import TokenFloor
from evalkit.support.json_data import Json, to_json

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


ENDINGS: dict[Ending, tuple[Event, str]] = {
    "refused": (Event.REFUSAL, "the model refused"),
    "cut_off": (Event.LIMIT, "the reply was cut off at the limit on output tokens"),
    "context_full": (Event.LIMIT, "the model's context is full"),
    "malformed_call": (Event.PROVIDER_FAULT, "the provider found a tool call where no tool was offered"),
}


def classify(fault: Fault, provider: Provider, accepted_before: bool) -> tuple[Event, str]:
    """`accepted_before` says that the provider has answered a request with these very tools."""
    model, group, said = provider.model, provider.group, provider.endpoint.key.redact_error(fault.message)[:1000]
    variable = provider.endpoint.key.variable
    match fault.kind:
        case FaultKind.OUTPUT_LIMIT if not _is_modest(provider.output_limit, said):
            problem = "has no room for so long a reply"
            mend = f"Lower the limit on output tokens in {group}.settings, or give the server a larger context."
        case FaultKind.CONTEXT_FULL | FaultKind.OUTPUT_LIMIT:
            return Event.LIMIT, f"the model's context is full: {said}"
        case FaultKind.REFUSED:
            return Event.REFUSAL, f"the provider refused the content: {said}"
        case FaultKind.IMAGE:
            return Event.PROVIDER_FAULT, f"the endpoint refused an image; try {group}.adapt.drop_images=true: {said}"
        case FaultKind.TIMED_OUT:
            return Event.PROVIDER_FAULT, f"{said}, and the reply is not streamed; try a longer {group}.timeout"
        case FaultKind.PROMPT_CUT:
            problem = "silently drops part of the prompt, which favours shorter texts"
            mend = "Give the server a larger context. For Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768."
        case FaultKind.KEY if variable:
            problem, mend = f"refused the key in {variable}", f"Check the key, and its access to {model.name}."
        case FaultKind.KEY if model.platform:
            problem, mend = "got no valid credentials", f"Log in, or name a token's variable in {group}.api_key_env."
        case FaultKind.KEY:
            problem, mend = "wants a key", f"Add {group}.api_key_env=NAME, with the variable that holds it."
        case FaultKind.BILLING:
            problem, mend = "will not bill this account", "Add credit or raise the account's limit."
        case FaultKind.NOT_FOUND:
            problem, mend = f"does not know the model {model.name!r}, or this address", f"Check {group}.name."
            if model.base_url and not model.platform:
                ends = "has no /v1 at its end" if model.provider == "anthropic" else "usually ends in /v1"
                mend = f"Check {group}.name, and {group}.base_url, which {ends}."
        case FaultKind.UNREACHABLE:
            problem, mend = "cannot be reached", f"Check {group}.base_url, the network, and that the server runs."
        case FaultKind.MALFORMED_REQUEST:
            problem = "cannot read the request"
            mend = f"Check {group}.settings. If the server speaks Chat Completions, try {group}=compatible."
        case FaultKind.REJECTED if not accepted_before:
            problem = "refused the request"
            mend = f"Check {group}.name and {group}.settings; if it objects to a tool's definition, see {group}.adapt."
        case _:
            return Event.PROVIDER_FAULT, f"the provider failed: {said}"
    return Event.BAD_SETTINGS, f"{model.endpoint or model.platform} {problem} ({said}). {mend}"


def _is_modest(output_limit: int | None, said: str) -> bool:
    """Whether the limit leaves most of the context free, so that the conversation is what filled it."""
    context = re.search(r"context length is (\d+)", said)
    return bool(output_limit and context and output_limit <= int(context[1]) / 4)
