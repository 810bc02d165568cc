"""A model at its provider: how a request to it is written and priced, and what a fault means for the user."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path

import anyio

from evalkit.blame import Event, Incident, blame
from evalkit.drivers.base import Clock
from evalkit.drivers.model.batches import Batches
from evalkit.drivers.model.endpoint import Endpoint, find_key, import_sdk, is_home, with_variables
from evalkit.drivers.model.faults import FaultKind, ProviderFault
from evalkit.drivers.model.messages import Tokens
from evalkit.drivers.model.prices import Service, find_price
from evalkit.drivers.model.reservation import Reserver
from evalkit.drivers.model.retries import Backoff
from evalkit.drivers.model.settings import HOSTED, ModelSettings
from evalkit.drivers.model.wire import load_wire
from evalkit.support.json_data import Json, to_json

_SHORTEST_CACHED = 4096  # characters; the providers cache no prefix under 1,024 tokens


class Provider:
    """Shared by the conversations that run at once. Building it sends nothing and needs no key.

    `group` is where the user wrote the model's settings, such as `judge`.
    """

    def __init__(self, model: ModelSettings, folder: Path, group: str = "model") -> None:
        import_sdk(model)  # takes a second, which must not fall into a trial
        self.model, self.group = model, group
        self.wire = load_wire(model, folder)
        self.output_limit = self.wire.output_limit
        self._price = find_price(model)
        self.reserver, self.backoff = Reserver(self.wire, self._price), Backoff(model.retries)
        self._refused_fields: set[str] = set()
        self._cache_writes: dict[int, anyio.Event] = {}
        # The hosted APIs refuse a prompt that is too long.
        self.may_cut_prompts = not (model.endpoint in HOSTED.values() or (model.platform and is_home(model)))

    @cached_property
    def endpoint(self) -> Endpoint:
        return Endpoint(self.wire, find_key(self.model, self.group))

    @cached_property
    def batches(self) -> Batches:
        return Batches(self.endpoint, self.model.sdk)

    @asynccontextmanager
    async def with_warm_cache(self, shared: object, clock: Clock) -> AsyncIterator[None]:
        """Lets one request with these tools go first, so that the others read them from the provider's cache."""
        is_cached = self.model.cache and self.model.provider in HOSTED and not self.model.batch
        if not is_cached or len(prefix := to_json(shared)) <= _SHORTEST_CACHED:
            yield
        elif written := self._cache_writes.get(hash(prefix)):
            with clock.paused():
                await written.wait()
            yield
        else:
            written = self._cache_writes[hash(prefix)] = anyio.Event()
            try:
                yield
            finally:
                written.set()

    def check_ready(self) -> None:
        find_key(self.model, self.group)
        self.settings()

    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        written = self.wire.request(system, tools, history)
        return {key: value for key, value in written.items() if key not in self._refused_fields} | self.settings()

    def drop_refused_field(self, request: Json, fault: ProviderFault) -> bool:
        """Whether the provider objects to a field that the request can do without. Later requests then leave it out."""
        if fault.kind not in (FaultKind.REJECTED, FaultKind.MALFORMED_REQUEST):
            return False
        for field, signs in self.wire.optional_fields.items():
            if field in request and field not in self.model.settings and re.search(signs, fault.message, re.IGNORECASE):
                self._refused_fields |= {field, "stream_options"} if field == "stream" else {field}
                return True
        return False

    def incident(self, fault: ProviderFault, accepted_before: bool) -> Incident:
        """What a fault that was not overcome does to the trial. Raises EvalkitError if every trial would meet it.

        `accepted_before` says that the provider has answered a request with these very tools.
        """
        event, reason = _explain(fault, self, accepted_before)
        return Incident(event, blame(event, reason).reason)

    def price(self, tokens: Tokens, service: Service | None = None) -> float | None:
        return self._price(tokens, service) if self._price else None

    async def aclose(self) -> None:
        self._cache_writes.clear()  # the next run has another event loop
        if batches := vars(self).pop("batches", None):
            batches.forget_delivered()
        if endpoint := vars(self).pop("endpoint", None):
            await endpoint.aclose()

    def settings(self) -> Json:
        """The user's fields of a request, with the variables that they name read."""
        settings: Json = with_variables(self.model.settings, f"{self.group}.settings")
        return settings


def _explain(fault: ProviderFault, provider: Provider, accepted_before: bool) -> tuple[Event, str]:
    model, group, said = provider.model, provider.group, provider.endpoint.key.redact_error(fault.message)[:1000]
    variable = provider.endpoint.key.variable
    match fault.kind:
        case FaultKind.OUTPUT_LIMIT if not _is_modest(provider.output_limit, said):
            problem = "has no room for so long a reply"
            advice = f"Lower the limit on output tokens in {group}.settings, or give the server a larger context."
        case FaultKind.CONTEXT_FULL | FaultKind.OUTPUT_LIMIT:
            return Event.LIMIT, f"the model's context is full: {said}"
        case FaultKind.OVER_QUOTA if accepted_before:
            return Event.LIMIT, f"the conversation outgrew the account's tokens a minute: {said}"
        case FaultKind.OVER_QUOTA:
            problem = "allows this account fewer tokens a minute than one request has"
            advice = f"Raise that limit, show fewer tools, or lower the limit on output tokens in {group}.settings."
        case FaultKind.REFUSED:
            return Event.REFUSAL, f"the provider refused the content: {said}"
        case FaultKind.IMAGE:
            return Event.PROVIDER_FAULT, f"the endpoint refused an image; try {group}.adapt.drop_images=true: {said}"
        case FaultKind.TIMED_OUT:
            return Event.PROVIDER_FAULT, f"{said}, and the reply is not streamed; try a longer {group}.timeout"
        case FaultKind.PROMPT_CUT:
            problem = "silently drops part of the prompt, which favours shorter texts"
            advice = "Give the server a larger context. For Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768."
        case FaultKind.KEY if variable:
            problem, advice = f"refused the key in {variable}", f"Check the key, and its access to {model.name}."
        case FaultKind.KEY if model.platform:
            problem, advice = "got no valid credentials", f"Log in, or name a token's variable in {group}.api_key_env."
        case FaultKind.KEY:
            problem, advice = "wants a key", f"Add {group}.api_key_env=NAME, with the variable that holds it."
        case FaultKind.BILLING:
            problem, advice = "will not bill this account", "Add credit or raise the account's limit."
        case FaultKind.NOT_FOUND:
            problem, advice = f"does not know the model {model.name!r}, or this address", f"Check {group}.name."
            if model.base_url and not model.platform:
                ends = "has no /v1 at its end" if model.provider == "anthropic" else "usually ends in /v1"
                advice = f"Check {group}.name, and {group}.base_url, which {ends}."
        case FaultKind.UNREACHABLE:
            problem, advice = "cannot be reached", f"Check {group}.base_url, the network, and that the server runs."
        case FaultKind.MALFORMED_REQUEST:
            problem = "cannot read the request"
            advice = f"Check {group}.settings. If the server speaks Chat Completions, try {group}=compatible."
        case FaultKind.REJECTED if not accepted_before:
            problem = "refused the request"
            advice = f"Check {group}.name and {group}.settings; for a tool's definition, see {group}.adapt."
        case _:
            return fault.event, f"the provider failed: {said}"
    return Event.BAD_SETTINGS, f"{model.endpoint or model.platform} {problem} ({said}). {advice}"


def _is_modest(output_limit: int | None, said: str) -> bool:
    """Whether the limit leaves most of the context free, so that the conversation is what filled it."""
    context = re.search(r"context length is (\d+)", said)
    return bool(output_limit and context and output_limit <= int(context[1]) / 4)
