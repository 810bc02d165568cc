"""The loop: ask the model, carry out its calls in order, and go on until it answers."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import anyio

from evalkit.blame import Event, Stop, blame
from evalkit.calls import Call
from evalkit.drivers.base import Answer, Driver, Trial
from evalkit.drivers.model.adapt import adapt_tool, with_own_parameters, with_sendable_images
from evalkit.drivers.model.conversation import ENDINGS, Conversation
from evalkit.drivers.model.decoys import load_decoys
from evalkit.drivers.model.faults import ProviderFault
from evalkit.drivers.model.imitation import Imitation, result_of
from evalkit.drivers.model.messages import UNREADABLE_CALL, Reply, Tokens, ToolCall, ToolResult
from evalkit.drivers.model.provider import Provider
from evalkit.drivers.model.settings import ClientSettings, ModelSettings
from evalkit.drivers.model.wire.base import accepted_name
from evalkit.redaction import redact
from evalkit.support.json_data import Json, to_json
from evalkit.tasks import Task
from evalkit.tasks.history import Turn
from evalkit.variants.matching import searchable
from evalkit.variants.presentation import Presentation

_MOST_STARTS = 64


class _Offer(NamedTuple):
    """The tools of one request."""

    tools: list[Json]  # as the client holds them
    on_wire: list[Json]
    identity: str  # the same for the same instructions and tools


class _Start(NamedTuple):
    """What all trials of one presentation begin with."""

    client: Imitation
    offer: _Offer
    words: str  # those of the tools


class ModelDriver(Driver):
    """Lets a model solve the task. Trials share one instance. Building it sends nothing and needs no key."""

    uses_workspace = False

    def __init__(self, model: ModelSettings, client: ClientSettings, folder: Path = Path()) -> None:
        self._model, self._client_settings = model, client
        self._decoys = load_decoys(client.decoys, folder)
        self._provider = Provider(model.model_copy(update={"batch": False}), folder)
        self._for_first_calls = Provider(model, folder) if model.batch else self._provider
        self._accepted: set[str] = set()  # the instructions and tools that the provider has taken
        self._starts: dict[int, _Start] = {}  # by the id of the presentation, which each one keeps alive
        self.spends, self.is_remote, self.output_limit = True, not model.is_local, self._provider.output_limit

    def check_ready(self) -> None:
        self._provider.check_ready()

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return self._provider.price(Tokens(input_tokens, output_tokens))

    def least_usd(self, input_bytes: int) -> float:
        return self._provider.reserver.least_usd(input_bytes)

    def sent(self, presentation: Presentation) -> Json:
        """The presentation as the model receives it: at first and, under `deferred`, after a search."""
        client = self._client_for(presentation)
        system = Task(id="", prompt="").system_prompt(client.system)
        sent: Json = {"system": system, "tools": self._on_wire(client.tools, client)}
        if client.defers:
            sent["deferred"] = {"instructions": client.instructions, "tools": self._on_wire(client.deferred, client)}
        if client.stand_ins:
            sent["names"] = client.stand_ins
        return sent

    async def drive(self, trial: Trial) -> Answer | Stop:
        start, task = self._start_for(trial.session.presentation), trial.task
        client = copy(start.client)
        system = task.system_prompt(client.system)
        provider = self._for_first_calls if task.ends_at_first_call else self._provider
        conversation = Conversation(provider, system, trial.meter, trial.clock, trial.usage)
        conversation.floor.add(start.words)
        trial.stalled = conversation.stalled
        trial.usage.decoy_calls = trial.usage.searches = 0
        trial.record("system", system)
        for followup in [None, *task.followups]:
            turns = trial.opening() if followup is None else [(Turn(user=followup), None)]
            await self._lay_out(turns, conversation, client, trial)
            ending = await self._until_answer(conversation, client, start.offer, trial)
            if isinstance(ending, Stop):
                break
        return ending

    async def aclose(self) -> None:
        await self._provider.aclose()
        await self._for_first_calls.aclose()

    async def _until_answer(
        self, conversation: Conversation, client: Imitation, offer: _Offer, trial: Trial
    ) -> Answer | Stop:
        while (trial.usage.turns or 0) < trial.max_turns:
            if trial.session.presentation is not client.presentation:
                client.show(trial.session.presentation)
                names = ", ".join(tool["name"] for tool in client.tools)
                trial.record("tools", f"From here on the model is offered: {names}", tools=client.tools)
            if client.tools is not offer.tools:
                offer = self._offer(client)
            offered = [tool["name"] for tool in offer.tools]
            try:
                reply = await conversation.next_reply(offer.on_wire)
            except ProviderFault as fault:
                incident = self._provider.incident(fault, accepted_before=offer.identity in self._accepted)
                return blame(incident.event, str(incident))
            self._accepted.add(offer.identity)
            if reply.ending == "malformed_call":
                _refuse_unreadable_call(reply, conversation, trial)
                continue
            calls = [self._as_presented(call, client) for call in reply.calls]
            written = [{"tool": call.name, "arguments": call.written} for call in calls]
            trial.record("assistant", reply.text, reasoning=reply.reasoning, calls=written)
            if reply.ending != "finished":
                return blame(*ENDINGS[reply.ending])
            conversation.repeat(reply)
            if not calls:
                return Answer(reply.text)
            results = []
            for call, as_written in zip(calls, reply.calls, strict=True):
                results.append(replace(await self._carry_out(call, offered, client, trial), call=as_written))
            conversation.answer_calls(results)
        return blame(Event.LIMIT, f"no answer within limits.turns={trial.max_turns}")

    def _as_presented(self, call: ToolCall, client: Imitation) -> ToolCall:
        """The call with the presentation's own names, in place of any stand-ins that the provider was sent."""
        call = replace(call, name=client.own_name(call.name))
        tool = next((tool for tool in client.tools if tool["name"] == call.name), None)
        return with_own_parameters(call, tool["inputSchema"]) if tool and self._model.adapt.rename_parameters else call

    async def _carry_out(self, call: ToolCall, offered: list[str], client: Imitation, trial: Trial) -> ToolResult:
        return await self._recorded(await client.call(call, offered, trial), call.name or "(unnamed)", trial)

    async def _recorded(self, result: ToolResult, tool: str, trial: Trial) -> ToolResult:
        """The result as the provider can take it. It is added to the transcript."""
        if result.images:
            with trial.clock.paused():
                result = await anyio.to_thread.run_sync(with_sendable_images, result, self._model.adapt.drop_images)
        trial.record("tool", result.text, tool=tool, step=result.step)
        return result

    async def _lay_out(
        self, turns: Iterable[tuple[Turn, Call | None]], conversation: Conversation, client: Imitation, trial: Trial
    ) -> None:
        """Add turns that the model did not write."""
        said = ""
        for number, (turn, past) in enumerate(turns):
            said = "\n\n".join(filter(None, [said, turn.assistant]))
            if turn.user:
                for role, text in (("assistant", said), ("user", turn.user)):
                    if text:
                        trial.record(role, text)
                        conversation.say(role, text)
            elif past:
                name = past.tool
                client.load([name])
                call_id = f"past{number:05}"  # Mistral's templates take only nine letters or digits
                call = ToolCall(call_id, client.stand_ins.get(name) or accepted_name(name), to_json(past.arguments))
                trial.record("assistant", said, calls=[{"tool": name, "arguments": call.written}])
                conversation.recall(said, await self._recorded(result_of(call, past, []), name, trial))
            if not turn.assistant:
                said = ""

    def _start_for(self, presentation: Presentation) -> _Start:
        if id(presentation) not in self._starts:
            if len(self._starts) == _MOST_STARTS:  # such as when each task has its own tools
                self._starts.clear()
            client = self._client_for(presentation)
            words = " ".join(searchable(adapt_tool(tool, self._model.adapt)) for tool in client.tools)
            self._starts[id(presentation)] = _Start(client, self._offer(client), words)
        return self._starts[id(presentation)]

    def _offer(self, client: Imitation) -> _Offer:
        on_wire = self._on_wire(client.tools, client)
        return _Offer(client.tools, on_wire, to_json([client.system, on_wire]))

    def _client_for(self, presentation: Presentation) -> Imitation:
        return Imitation(self._client_settings, presentation, self._decoys, self._provider.wire.longest_name)

    def _on_wire(self, tools: list[Json], client: Imitation) -> list[Json]:
        renamed = [tool | {"name": client.sent_name(tool["name"])} for tool in tools]
        return [self._provider.wire.tool(adapt_tool(tool, self._model.adapt)) for tool in renamed]


def _refuse_unreadable_call(reply: Reply, conversation: Conversation, trial: Trial) -> None:
    """Count a call that the server could not parse as the model's mistake, and tell the model."""
    said = redact(reply.text)[:1000]
    told = f"Your tool call could not be read, and nothing was run. {said}"
    trial.record("assistant", UNREADABLE_CALL)
    trial.session.refuse(UNREADABLE_CALL, said, told)
    trial.record("tool", told, tool=UNREADABLE_CALL, step=len(trial.session.calls))
    # There is no call to attach a result to, and many chat templates insist that the roles alternate.
    conversation.say("assistant", UNREADABLE_CALL)
    conversation.say("user", told)
