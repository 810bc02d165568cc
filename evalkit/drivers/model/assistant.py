"""One plain exchange with a model, without tools: for judges, and for writers of tasks and texts."""

from dataclasses import dataclass
from functools import cached_property
from math import inf
from pathlib import Path

from evalkit.blame import Event, Incident
from evalkit.drivers.base import Clock, Meter, Unmetered
from evalkit.drivers.model.endpoint import Endpoint
from evalkit.drivers.model.faults import Fault
from evalkit.drivers.model.keys import find_key
from evalkit.drivers.model.messages import Reply, Tokens
from evalkit.drivers.model.prices import find_price
from evalkit.drivers.model.retries import with_retries
from evalkit.drivers.model.settings import ModelSettings
from evalkit.drivers.model.stops import ENDINGS, stop_for
from evalkit.drivers.model.wire import WIRES
from evalkit.json_data import to_json


@dataclass(frozen=True)
class Response:
    text: str
    cost_usd: float | None
    input_tokens: int | None
    output_tokens: int | None


class Assistant:
    """Building it sends nothing and needs no key. `group` is where its settings are written, such as `judge`."""

    def __init__(self, model: ModelSettings, folder: Path = Path(), group: str = "model") -> None:
        self._model, self._wire, self._price = model, WIRES[model.provider](model), find_price(model)
        self.output_limit: int | None = None

    @cached_property
    def _endpoint(self) -> Endpoint:
        return Endpoint(self._model)

    def check_ready(self) -> None:
        find_key(self._model)

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return self._price(Tokens(input_tokens, output_tokens)) if self._price else None

    def parts(self) -> dict[str, str]:
        return self._model.parts()

    async def ask(self, system: str, prompt: str, meter: Meter | None = None, clock: Clock | None = None) -> Response:
        """Raises an Incident when no whole reply comes, and EvalkitError when every request would fail alike."""
        request = self._wire.request(system, [], [{"role": "user", "content": prompt}])

        async def once() -> tuple[Reply, Response]:
            async with (meter or Unmetered()).request(self.price(len(to_json(request)), 0) or 0) as bill:
                body = await self._endpoint.post(self._wire.path, request)
                tokens = self._wire.tokens(body.get("usage") or {})
                bill.usd = self._price(tokens) if self._price and tokens else None
            reply = self._wire.read(body)
            counts = (tokens.input, tokens.output) if tokens else (None, None)
            return reply, Response(reply.text, bill.usd, *counts)

        try:
            reply, response = await with_retries(once, self._model.retries, clock or Clock(inf))
        except Fault as fault:
            stop = stop_for(fault.kind, fault.message, self._model, self._endpoint.key, accepted_before=False)
            raise Incident(Event.PROVIDER_FAULT, stop.reason) from None
        if reply.ending != "finished":
            raise Incident(Event.REFUSAL if reply.ending == "refused" else Event.LIMIT, ENDINGS[reply.ending].reason)
        return response

    async def aclose(self) -> None:
        if "_endpoint" in vars(self):
            await self._endpoint.aclose()
