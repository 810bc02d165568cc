"""The loop: ask the model, carry out its calls in order, and go on until it answers."""

from contextlib import suppress
from pathlib import Path

from evalkit.blame import Stop
from evalkit.drivers.base import Answer, Driver, Trial
from evalkit.drivers.model.adapt import adapt_result, adapt_tool
from evalkit.drivers.model.client import Client
from evalkit.drivers.model.decoys import load_decoys
from evalkit.drivers.model.endpoint import Endpoint
from evalkit.drivers.model.faults import Fault, FaultKind
from evalkit.drivers.model.messages import Reply, Tokens
from evalkit.drivers.model.prices import find_price
from evalkit.drivers.model.recorder import Recorder
from evalkit.drivers.model.retries import with_retries
from evalkit.drivers.model.settings import ClientSettings, ModelSettings
from evalkit.drivers.model.stops import ENDINGS, stop_for
from evalkit.drivers.model.wire import WIRES
from evalkit.json_data import Json, to_json
from evalkit.variants.presentation import Presentation

UNREADABLE_CALL = "(unreadable call)"


class ModelDriver(Driver):
    """Shared by the trials that run at once. Building it sends nothing."""

    def __init__(self, model: ModelSettings, client: ClientSettings, folder: Path = Path()) -> None:
        self._model, self._client = model, client
        self._decoys = load_decoys(client.decoys, folder)
        self._wire = WIRES[model.provider](model)
        self._endpoint = Endpoint(model)
        self._price = find_price(model)
        self._accepted: set[str] = set()  # the system prompts and tools that the provider has taken
        self.spends, self.is_remote = True, not model.is_local

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return self._price(Tokens(input_tokens, output_tokens)) if self._price else None

    def sent(self, presentation: Presentation) -> Json:
        """What of a presentation reaches the model: at first and, under `deferred`, after a search."""
        client = Client(self._client, presentation, self._decoys)
        sent: Json = {"system": client.system, "tools": self._on_wire(client.tools)}
        if client.defers:
            sent["deferred"] = {"instructions": client.instructions, "tools": self._on_wire(client.deferred)}
        return sent

    async def drive(self, trial: Trial) -> Answer | Stop:
        client = Client(self._client, trial.session.presentation, self._decoys)
        recorder = Recorder(trial, self._price, self._endpoint.key)
        trial.stalled = lambda: (
            None if trial.usage.turns or trial.clock.seconds < 30 else "the provider sent no reply at all"
        )
        recorder.say("system", client.system)
        recorder.say("user", trial.task.prompt)
        history: list[Json] = [{"role": "user", "content": trial.task.prompt}]

        while (trial.usage.turns or 0) < trial.max_turns:
            offered, tools = [tool["name"] for tool in client.tools], self._on_wire(client.tools)
            shown = to_json([client.system, tools])
            try:
                reply = await self._ask(self._wire.request(client.system, tools, history), trial, recorder)
            except Fault as fault:
                said = self._endpoint.key.scrub_error(fault.message)[:1000]
                if fault.kind is FaultKind.MALFORMED_CALL:
                    history += _unreadable_call(said, trial, recorder)
                elif (
                    fault.kind is FaultKind.STALE_REASONING
                    and (bare := self._wire.without_reasoning(history)) != history
                ):
                    history = bare
                else:
                    return stop_for(fault.kind, said, self._model, self._endpoint.key, shown in self._accepted)
                continue
            self._accepted.add(shown)
            recorder.reply(reply)
            if reply.ending != "finished":
                return ENDINGS[reply.ending]
            if not reply.calls:
                return Answer(reply.text)
            results = []
            for call in reply.calls:
                results.append(adapt_result(await client.call(call, offered, trial), self._model.adapt))
                recorder.result(results[-1])
            history += reply.echo + self._wire.results(results)
        return Stop("limit", f"no answer within limits.turns={trial.max_turns}")

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    def _on_wire(self, tools: list[Json]) -> list[Json]:
        return [self._wire.tool(adapt_tool(tool, self._model.adapt)) for tool in tools]

    async def _ask(self, request: Json, trial: Trial, recorder: Recorder) -> Reply:
        async def once() -> Reply:
            async with trial.meter.request(self.price(len(to_json(request)), 0) or 0) as bill:
                body = await self._endpoint.post(self._wire.path, request)
                with suppress(AttributeError, LookupError, TypeError, ValueError):
                    tokens = self._wire.tokens(body.get("usage") or {})
                    bill.usd = self._price(tokens) if self._price and tokens else None
            try:
                if (tokens := self._wire.tokens(body.get("usage") or {})) is not None:
                    recorder.pay(tokens)  # a reply that reports a failure may be billed all the same
                if body.get("error"):
                    raise Fault.from_reply(body["error"])
                reply = self._wire.read(body)
            except (AttributeError, LookupError, TypeError, ValueError):
                raise Fault(
                    FaultKind.TRANSIENT, f"the reply is not in the provider's format: {to_json(body)}"
                ) from None
            if tokens is None:
                recorder.pay(None)
            recorder.turn(tokens)
            return reply

        return await with_retries(once, self._model.retries, trial.clock)


def _unreadable_call(said: str, trial: Trial, recorder: Recorder) -> list[Json]:
    """Count a call that the server could not parse as the model's mistake, and tell the model."""
    told = f"Your tool call could not be read, and nothing was run. {said}"
    trial.session.refuse(UNREADABLE_CALL, said, told)
    recorder.turn(None)
    recorder.say("assistant", UNREADABLE_CALL)
    recorder.say("tool", told, tool=UNREADABLE_CALL, step=len(trial.session.calls))
    # There is no call to attach a result to, and many chat templates insist that the roles alternate.
    return [{"role": "assistant", "content": UNREADABLE_CALL}, {"role": "user", "content": told}]
