"""Connecting a real client to its trial: calls go to the trial's session, and requests to the provider."""

from base64 import b64decode
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from evalkit.blame import Event, Incident
from evalkit.calls import Image, Outcome, step_among
from evalkit.drivers.base import Trial
from evalkit.drivers.clients.base import RealClient, own_name
from evalkit.drivers.model.conversation import ENDINGS, Conversation
from evalkit.drivers.model.faults import ProviderFault
from evalkit.drivers.model.messages import UNREADABLE_CALL, ToolCall
from evalkit.drivers.model.provider import Provider
from evalkit.redaction import redact
from evalkit.servers.replies import mcp_result
from evalkit.support.json_data import Json, to_json


class Relay:
    """The counterpart of one trial's client. It keeps the trial's usage and transcript current.

    The client gets each reply only when it is whole. So evalkit does the retrying, off the trial's clock.
    """

    def __init__(self, client: RealClient, provider: Provider, trial: Trial, accepted: set[str]) -> None:
        """`accepted` holds the presentations with which the provider has answered a request."""
        self._client, self._provider, self._trial, self._accepted = client, provider, trial, accepted
        self.presentation = trial.session.overlay.for_client
        self._overlay = trial.session.overlay
        self.answer: str | None = None  # the latest reply, if it made no call
        self._conversation = Conversation(provider, "", trial.meter, trial.clock, trial.usage)
        self._open_calls: dict[str, ToolCall] = {}  # those whose results the model has not got yet, by id
        self._results: dict[str | None, Json] = {}  # the transcript's messages for the session's calls, by id
        self._prompt = ""
        self._starting: ExitStack | None = None
        trial.stalled = self._conversation.stalled
        trial.usage.decoy_calls = trial.usage.searches = 0

    def begin(self, prompt: str) -> ExitStack:
        """Pauses the trial's clock while the client starts: until its first request, or the end of the context."""
        self.answer, self._prompt = None, prompt
        self._trial.record("user", prompt)
        self._starting = ExitStack()
        self._starting.enter_context(self._trial.clock.paused())
        return self._starting

    async def reply(self, request: Json, headers: dict[str, str]) -> Json:
        trial, usage = self._trial, self._trial.usage
        if self._starting:
            self._starting.close()
            self._starting = None
            self._check_first(request)
        self._record_results(request)
        if (usage.turns or 0) >= trial.max_turns:
            raise Incident(Event.LIMIT, f"no answer within limits.turns={trial.max_turns}")
        shown = self.presentation.to_json()
        try:
            body, reply = await self._conversation.relay(request, headers, list(_images(request)))
        except ProviderFault as fault:
            raise self._provider.incident(fault, accepted_before=shown in self._accepted) from None
        self._accepted.add(shown)
        if reply.ending == "malformed_call":  # the client keeps the history, so the model cannot be told
            trial.record("assistant", UNREADABLE_CALL)
            said = redact(reply.text)[:1000]
            trial.session.refuse(UNREADABLE_CALL, said, said)
            raise Incident(*ENDINGS[reply.ending])
        calls = self._client.calls(body)
        written = [{"tool": self._tool_name(call), "arguments": call.written} for call in calls]
        self._trial.record("assistant", reply.text, reasoning=reply.reasoning, calls=written)
        if reply.ending != "finished":
            raise Incident(*ENDINGS[reply.ending])
        usage.searches = (usage.searches or 0) + sum(map(self._client.is_search, calls))
        self._open_calls |= {call.id: call for call in calls}
        self.answer = None if calls else reply.text
        return body

    async def call(self, tool: str, arguments: Json, call_id: str | None) -> Json:
        session = self._trial.session
        made = await session.call(tool, arguments)
        step = step_among(session.calls, made)
        self._results[call_id] = self._trial.record("tool", made.for_model, tool=tool, step=step)
        if session.overlay is not self._overlay:
            raise Incident(
                Event.UNKNOWN, f"the server changed its tools, which evalkit cannot tell {self._client.title}"
            )
        return mcp_result(made)

    async def resources(self, uri: str | None) -> Json:
        session = self._trial.session
        return await (session.resources() if uri is None else session.read_resource(uri))

    def hear(self, event: Json) -> None:
        for tool, arguments in self._client.builtin_calls(event):
            self._trial.usage.decoy_calls = (self._trial.usage.decoy_calls or 0) + 1
            if self._trial.task.ends_at_first_call:  # the check must see that the model chose a built-in tool
                self._trial.session.refuse(tool, arguments, f"{tool} is a tool of {self._client.title}.")

    def _check_first(self, request: Json) -> None:
        """Check that the client loaded the server, and record the system prompt. A client runs on without one."""
        if self.presentation.tools and self._client.prefix not in to_json(request):
            raise Incident(Event.SERVER_FAULT, f"{self._client.title} went on without the server's tools")
        if not self._trial.usage.turns:
            system = self._client.system_text(request, self._prompt)
            self._trial.transcript.insert(0, {"role": "system", "text": system})

    def _record_results(self, request: Json) -> None:
        """Record the results as the model gets them, since a client may cut, wrap or replace what the server said."""
        offered = self._client.offered(request)
        rivals = [group for group in offered if group.get("name") != self._client.prefix]
        own = {tool.get("name", tool.get("type")) for group in rivals for tool in group.get("tools", [group])}
        for call_id, text in self._client.results(request).items():
            if (call := self._open_calls.pop(call_id, None)) is None:
                continue
            if call_id in self._results:
                self._results.pop(call_id)["text"] = text
            elif call.name in own and not call.name.startswith("mcp__"):
                self._trial.record("tool", text, tool=call.name)
            else:
                self._record_rejection(call, text)

    def _record_rejection(self, call: ToolCall, text: str) -> None:
        """Record a call that the client rejected itself, for an unknown tool or unreadable arguments."""
        session, tool = self._trial.session, self._tool_name(call)
        is_hidden = not self.presentation.tool(tool) and session.overlay.is_hidden(tool)
        outcome = Outcome.HIDDEN if is_hidden else Outcome.INVALID
        made = session.refuse(tool, call.recorded, text, outcome)
        self._trial.record("tool", text, tool=tool, step=step_among(session.calls, made))

    def _tool_name(self, call: ToolCall) -> str:
        start = f"{self._client.prefix}__"
        return own_name(call.name.removeprefix(start), self.presentation) if call.name.startswith(start) else call.name


def _images(data: Any) -> Iterator[Image]:
    """The images in a request, in either API's form. They cost far less than their bytes suggest."""
    match data:
        case {"type": "image", "source": {"type": "base64", "media_type": str(media_type), "data": str(encoded)}}:
            yield Image(media_type, b64decode(encoded))
        case {"type": "input_image", "image_url": str(url)} if ";base64," in url:
            media_type, _, encoded = url.removeprefix("data:").partition(";base64,")
            yield Image(media_type, b64decode(encoded))
        case dict() | list():
            for item in data.values() if isinstance(data, dict) else data:
                yield from _images(item)
