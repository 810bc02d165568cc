"""A model at its provider: how a request to it is written and priced, and what a fault means for the user."""

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from evalkit.blame import Event, Incident, blame
from evalkit.drivers.model.batches import BATCH_APIS, BatchApi
from evalkit.drivers.model.endpoint import Endpoint, find_key, is_home, with_variables
from evalkit.drivers.model.faults import UNREADABLE, FaultKind, ProviderFault
from evalkit.drivers.model.messages import Tokens
from evalkit.drivers.model.pacing import Pacer
from evalkit.drivers.model.presets import preset_at
from evalkit.drivers.model.prices import Service, find_pricer, service_in
from evalkit.drivers.model.reservation import Reserver
from evalkit.drivers.model.retries import Backoff
from evalkit.drivers.model.sdks import import_sdk
from evalkit.drivers.model.settings import ModelSettings
from evalkit.drivers.model.wire import load_wire
from evalkit.redaction import withheld, withheld_tools
from evalkit.support.json_data import Json


class Provider:
    """One model at its provider, shared by all conversations. Building it sends nothing and needs no key.

    `group` is where the user wrote the model's settings, such as `judge`.
    """

    def __init__(self, model: ModelSettings, folder: Path, group: str = "model") -> None:
        import_sdk(model)  # takes a second, which must not fall into a trial
        self.model, self.group = model, group
        self.wire = load_wire(model, folder)
        self.output_limit = self.wire.output_limit
        self._pricer = find_pricer(model)
        self.reserver, self.backoff = Reserver(self.wire, self._pricer), Backoff(model.retries)
        self._refused_fields: set[str] = set()
        self.pacer = Pacer(model, self._pricer)
        host = model.preset if model.platform and is_home(model) else preset_at(model.endpoint)
        self.may_cut_prompts = not (host and host.refuses_long_prompts)

    @cached_property
    def endpoint(self) -> Endpoint:
        return Endpoint(self.wire, find_key(self.model, self.group))

    @cached_property
    def batches(self) -> BatchApi:
        return BATCH_APIS[self.model.sdk](self.model, self.endpoint, lambda body: self.bill(body, in_batch=True)[1])

    def check_ready(self) -> None:
        find_key(self.model, self.group)
        self.settings()

    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        written = self.wire.request(withheld(system), withheld_tools(tools), withheld(history))
        return {key: value for key, value in written.items() if key not in self._refused_fields} | self.settings()

    def adopt(self, request: Json, fault: ProviderFault) -> None:
        """Learn from a refusal. Later requests leave out an optional field that it names, or add what it asks for."""
        if fault.kind not in (FaultKind.REJECTED, FaultKind.MALFORMED_REQUEST):
            return
        self.wire.adopt(fault)
        for field, signs in self.wire.optional_fields.items():
            if field in request and field not in self.model.settings and re.search(signs, fault.message, re.IGNORECASE):
                self._refused_fields |= {field, "stream_options"} if field == "stream" else {field}
                return

    def incident(self, fault: ProviderFault, accepted_before: bool) -> Incident:
        """The Incident for a fault that retries did not cure. Raises EvalkitError if every trial would meet it.

        `accepted_before` says that the provider has already answered a request with the same tools.
        """
        event, reason = _explain(fault, self, accepted_before)
        return Incident(event, blame(event, reason).reason)

    def price(self, tokens: Tokens, service: Service | None = None, *, in_batch: bool = False) -> float | None:
        return self._pricer(tokens, service, in_batch=in_batch) if self._pricer else None

    def bill(self, body: Json, asked: Service | None = None, *, in_batch: bool) -> tuple[Tokens | None, float | None]:
        """A reply's tokens, and its cost: as the provider reports it, or else by the list of prices."""
        tokens = usd = None
        with suppress(*UNREADABLE):
            tokens = self.wire.tokens(body)
        with suppress(*UNREADABLE):
            usd = self.wire.reported_usd(body)
        if usd is None and tokens:
            usd = self.price(tokens, (asked or {}) | service_in(body), in_batch=in_batch)
        return tokens, usd

    async def aclose(self) -> None:
        self.pacer.forget_event_loop()
        vars(self).pop("batches", None)
        if endpoint := vars(self).pop("endpoint", None):
            await endpoint.aclose()

    def settings(self) -> Json:
        """The user's request fields, with each env:NAME replaced by its value."""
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
            return Event.LIMIT, f"the conversation outgrew the account's limit on tokens per minute: {said}"
        case FaultKind.OVER_QUOTA:
            problem = "allows this account fewer tokens per minute than one request has"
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
                ends = "has no /v1 at its end" if model.preset.api == "messages" else "usually ends in /v1"
                advice = f"Check {group}.name, and {group}.base_url, which {ends}."
        case FaultKind.UNREACHABLE:
            problem, advice = "cannot be reached", f"Check {group}.base_url, the network, and that the server runs."
        case FaultKind.NO_TOOL_SUPPORT:
            problem, advice = "was started without support for tools", "Start it again with the options that it names."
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
