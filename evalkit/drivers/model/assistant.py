"""One plain exchange with a model, without tools: for judges, and for writers of tasks and texts."""

from dataclasses import dataclass
from math import inf
from pathlib import Path

from evalkit.blame import Incident
from evalkit.drivers.base import Clock, Meter, Unmetered, Usage
from evalkit.drivers.model.conversation import ENDINGS, Conversation
from evalkit.drivers.model.faults import FaultKind, ProviderFault
from evalkit.drivers.model.messages import Reply, Tokens
from evalkit.drivers.model.provider import Provider
from evalkit.drivers.model.settings import ModelSettings
from evalkit.support.json_data import Json


@dataclass(frozen=True)
class Response:
    text: str
    cost_usd: float | None
    input_tokens: int | None
    output_tokens: int | None


class Assistant:
    """Asks a model single questions. `group` names its settings, such as `judge`. Building it needs no key."""

    def __init__(self, model: ModelSettings, folder: Path = Path(), group: str = "model") -> None:
        self._provider = Provider(model, folder, group)
        self._parts = model.parts() | model.wire_parts(folder)
        self._was_answered, self._takes_schemas = False, True
        self.output_limit, self.batches = self._provider.output_limit, model.batch

    def check_ready(self) -> None:
        self._provider.check_ready()

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return self._provider.price(Tokens(input_tokens, output_tokens), in_batch=self.batches)

    def least_usd(self, input_bytes: int) -> float:
        return self._provider.reserver.least_usd(input_bytes)

    def parts(self) -> dict[str, str]:
        return self._parts

    async def ask(
        self,
        system: str,
        prompt: str,
        meter: Meter | None = None,
        clock: Clock | None = None,
        schema: Json | None = None,
    ) -> Response:
        """Ask one question. The reply is held to `schema` if the provider supports that.

        Raises an Incident if no whole reply comes, and EvalkitError if every request would fail the same way.
        """
        usage = Usage()
        conversation = Conversation(self._provider, system, meter or Unmetered(), clock or Clock(inf), usage)
        conversation.say("user", prompt)
        try:
            reply = await self._reply(conversation, schema)
        except ProviderFault as fault:
            raise self._provider.incident(fault, accepted_before=self._was_answered) from None
        self._was_answered = True
        if reply.ending != "finished":
            raise Incident(*ENDINGS[reply.ending])
        return Response(reply.text, usage.cost_usd, usage.input_tokens, usage.output_tokens)

    async def _reply(self, conversation: Conversation, schema: Json | None) -> Reply:
        if not (schema and self._takes_schemas):
            return await conversation.next_reply([])
        try:
            return await conversation.next_reply([], schema)
        except ProviderFault as fault:
            if fault.kind not in (FaultKind.REJECTED, FaultKind.MALFORMED_REQUEST):
                raise
        reply = await conversation.next_reply([])
        self._takes_schemas = False  # since the same request went through without one
        return reply

    async def aclose(self) -> None:
        await self._provider.aclose()
