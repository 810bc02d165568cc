"""The loop: ask the model, carry out its calls in order, and go on until it answers."""

from evalkit.config.model import ClientSettings, ModelSettings
from evalkit.drivers.base import Answer, Stop, Trial
from evalkit.drivers.model.adapt import adapt_result, adapt_tool
from evalkit.drivers.model.answer import final_answer
from evalkit.drivers.model.client import Client
from evalkit.drivers.model.decoys import load_decoys
from evalkit.drivers.model.endpoint import Endpoint
from evalkit.drivers.model.faults import Fault, Kind
from evalkit.drivers.model.ledger import Ledger
from evalkit.drivers.model.messages import Reply
from evalkit.drivers.model.prices import find_price
from evalkit.drivers.model.retries import with_retries
from evalkit.drivers.model.stops import ENDINGS, stop_for
from evalkit.drivers.model.wire import WIRES
from evalkit.variants.presentation import Json, Presentation, compact

UNREADABLE_CALL = "(unreadable call)"


class ModelDriver:
    """Shared by the trials that run at once. Building it sends nothing."""

    def __init__(self, model: ModelSettings, client: ClientSettings) -> None:
        self._model, self._client = model, client
        self._decoys = load_decoys(client.decoys)
        self._wire = WIRES[model.provider](model)
        self._endpoint = Endpoint(model)
        self._price = find_price(model)
        self._accepted: set[str] = set()  # the system prompts and tools that the provider has taken
        self.priced = self._price is not None

    def sent(self, presentation: Presentation) -> Json:
        """What of a presentation reaches the model: at first and, under `deferred`, after a search."""
        client = Client(self._client, presentation, self._decoys)
        sent: Json = {"system": client.system, "tools": self._on_wire(client.tools)}
        if client.defers:
            sent["deferred"] = {"instructions": client.instructions, "tools": self._on_wire(client.deferred)}
        return sent

    async def drive(self, trial: Trial) -> Answer | Stop:
        client = Client(self._client, trial.session.presentation, self._decoys)
        ledger = Ledger(trial, self._price, self._endpoint.key)
        ledger.say("system", client.system)
        ledger.say("user", trial.task.prompt)
        history: list[Json] = [{"role": "user", "content": trial.task.prompt}]

        while (trial.usage.turns or 0) < trial.max_turns:
            offered, tools = [tool["name"] for tool in client.tools], self._on_wire(client.tools)
            shown = compact([client.system, tools])
            try:
                reply = await self._ask(self._wire.request(client.system, tools, history), trial, ledger)
            except Fault as fault:
                said = self._endpoint.key.scrub_error(fault.message)[:1000]
                if fault.kind is Kind.MALFORMED_CALL:
                    history += _unreadable_call(said, trial, ledger)
                elif fault.kind is Kind.STALE_REASONING and (bare := self._wire.without_reasoning(history)) != history:
                    history = bare
                else:
                    return stop_for(fault.kind, said, self._model, self._endpoint.key, shown in self._accepted)
                continue
            self._accepted.add(shown)
            ledger.reply(reply)
            if reply.ending != "finished":
                return ENDINGS[reply.ending]
            if not reply.calls:
                return Answer(final_answer(reply.text))
            results = []
            for call in reply.calls:
                results.append(adapt_result(await client.call(call, offered, trial), self._model.adapt))
                ledger.result(results[-1])
            history += reply.echo + self._wire.results(results)
        return Stop("limit", f"no answer within limits.turns={trial.max_turns}")

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    def _on_wire(self, tools: list[Json]) -> list[Json]:
        return [self._wire.tool(adapt_tool(tool, self._model.adapt)) for tool in tools]

    async def _ask(self, request: Json, trial: Trial, ledger: Ledger) -> Reply:
        async def once() -> Reply:
            body = await self._endpoint.post(self._wire.path, request)
            try:
                if (tokens := self._wire.tokens(body.get("usage") or {})) is not None:
                    ledger.pay(tokens)  # a reply that reports a failure may be billed all the same
                if body.get("error"):
                    raise Fault.from_reply(body["error"])
                reply = self._wire.read(body)
            except (AttributeError, LookupError, TypeError, ValueError):
                raise Fault(Kind.PASSING, f"the reply is not in the provider's format: {compact(body)}") from None
            if tokens is None:
                ledger.pay(None)
            ledger.turn(tokens)
            return reply

        return await with_retries(once, self._model.retries, trial.clock)


def _unreadable_call(said: str, trial: Trial, ledger: Ledger) -> list[Json]:
    """Count a call that the server could not parse as the model's mistake, and tell the model."""
    told = f"Your tool call could not be read, and nothing was run. {said}"
    trial.session.refuse(UNREADABLE_CALL, said, told)
    ledger.turn(None)
    ledger.say("assistant", UNREADABLE_CALL)
    ledger.say("tool", told, tool=UNREADABLE_CALL, step=len(trial.session.calls))
    # There is no call to attach a result to, and many chat templates insist that the roles alternate.
    return [{"role": "assistant", "content": UNREADABLE_CALL}, {"role": "user", "content": told}]
