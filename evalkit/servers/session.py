"""One connection to one server, as the agent sees it. Every call is recorded."""

import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from evalkit.blame import Event, Incident
from evalkit.calls import ACKNOWLEDGEMENT, Call, Outcome
from evalkit.errors import EvalkitError, explain, first_cause
from evalkit.limits import Limits
from evalkit.redaction import redact
from evalkit.sandbox.workspace import LOG
from evalkit.servers.base import SERVER_GONE, Server, ServerFault
from evalkit.servers.content import read_result
from evalkit.servers.process import last_words
from evalkit.servers.waits import Refund, deadline_in, refunding
from evalkit.support.json_data import to_json
from evalkit.variants.overlay import Overlay, hidden_arguments
from evalkit.variants.presentation import Presentation
from evalkit.variants.schemas import schema_problem
from evalkit.variants.variant import Variant

_ALIVE_SECONDS = 10
# JSON-RPC errors that are about the message. Any other is the tool's answer to the call.
_PROTOCOL_ERRORS = (types.PARSE_ERROR, types.HEADER_MISMATCH, types.UNSUPPORTED_PROTOCOL_VERSION)

_in_thread = partial(anyio.to_thread.run_sync, abandon_on_cancel=True)  # a long reply must not hold up other trials


class CallTimeout(Incident):
    """A call passed its deadline on a server that still answers."""

    def __init__(self, reason: str) -> None:
        super().__init__(Event.LIMIT, reason)


class FirstCallMade(Exception):
    """The task asks for one call only, and has it. The driver has been cancelled as well."""


class Session:
    def __init__(self, client: Client, overlay: Overlay, server: Server, call_seconds: float) -> None:
        self.overlay = overlay
        self.presentation = overlay.presentation
        self.version = redact(f"{info.name} {info.version}".strip()) if (info := client.server_info) else "unknown"
        self.calls: list[Call] = []
        self.is_gone = False  # whether a call has found that the server exited
        self.reader = server.reader()
        self.refund: Refund = lambda seconds: None  # told of each wait for the server's rate limit
        self.first_call_cancels: anyio.CancelScope | None = None  # when this is set, no call reaches the server
        self._client, self._call_seconds = client, call_seconds
        self._unadvertised = server.unadvertised_parameters()

    async def call(self, tool: str, arguments: dict[str, Any]) -> Call:
        name = self.overlay.server_names.get(tool)
        if name is None:
            outcome = Outcome.HIDDEN if self.overlay.is_hidden(tool) else Outcome.INVALID
            return self.refuse(tool, arguments, f"Unknown tool: {tool}", outcome)
        override = self.overlay.overrides[name]
        if hidden := next(hidden_arguments(arguments, override.parameters), None):
            return self.refuse(tool, arguments, f"`{hidden}` is not a parameter of {tool}", Outcome.HIDDEN)
        try:
            to_json(arguments).encode()
        except UnicodeError:
            return self.refuse(tool, arguments, "The arguments are not valid Unicode text.")
        schema = (self.presentation.tool(tool) or {})["inputSchema"]
        if self.first_call_cancels:
            return await self._withhold(Call(tool, arguments, Outcome.NOT_EXECUTED, name), name, schema)

        call = self._record(Call(tool, arguments, server_tool=name))
        started, waits = time.perf_counter(), list[float]()
        try:
            with deadline_in(self._call_seconds) as deadline, refunding(self.refund), refunding(waits.append):
                await self._send(call, name, self.overlay.with_fixed_values(name, arguments))
        finally:
            call.seconds = max(0, time.perf_counter() - started - sum(waits))
        if deadline.cancelled_caught:
            await self.relist()
            raise CallTimeout(f"a call to {tool} outlasted limits.call_seconds ({self._call_seconds:g} s)")
        await _in_thread(self.reader.read, call, schema)
        if override.response_target == "display" and not call.is_error:  # the model must learn of its mistakes
            call.acknowledgement = ACKNOWLEDGEMENT
        return call

    def refuse(
        self, tool: str, arguments: dict[str, Any] | str, message: str, outcome: Outcome = Outcome.INVALID
    ) -> Call:
        """Record a call that is rejected without reaching the server."""
        name = self.overlay.server_names.get(tool)
        return self._record(Call(tool, arguments, outcome, name, output=message, printed=message, is_error=True))

    def misfit(self, tool: str, arguments: dict[str, Any]) -> str | None:
        """Why a call does not fit the presentation, or None if it does."""
        if (advertised := self.presentation.tool(tool)) is None:
            return f"{tool} is not advertised"
        parameters = self.overlay.overrides[self.overlay.server_names[tool]].parameters
        if hidden := next(hidden_arguments(arguments, parameters), None):
            return f"{hidden} is not advertised"
        return schema_problem(arguments, advertised["inputSchema"])

    def shown_name(self, tool: str) -> str:
        """The name under which the server's `tool` is presented."""
        return next((shown for shown, own in self.overlay.server_names.items() if own == tool), tool)

    async def relist(self) -> Presentation:
        """What the server advertises now."""
        with deadline_in(_ALIVE_SECONDS):
            return await _advertised(self._client)
        raise ServerFault("the server stopped answering")

    def _record(self, call: Call) -> Call:
        if self.first_call_cancels is None:
            self.calls.append(call)
            return call
        if not self.calls:
            self.calls.append(call)
        self.first_call_cancels.cancel()
        raise FirstCallMade

    async def _withhold(self, call: Call, name: str, schema: dict[str, Any]) -> Call:
        """Judge a call by the presented schema, in place of the server."""
        if problem := await _in_thread(schema_problem, call.arguments, schema):
            is_hidden = any(problem == f"{path} is not advertised" for path in self._unadvertised.get(name, ()))
            return self.refuse(call.tool, call.arguments, problem, Outcome.HIDDEN if is_hidden else Outcome.INVALID)
        return self._record(call)

    async def _send(self, call: Call, name: str, arguments: dict[str, Any]) -> None:
        output_schema = (self.overlay.advertised.tool(name) or {}).get("outputSchema")
        try:
            result = await self._client.call_tool(name, arguments)
            wire_form = result.model_dump(mode="json", by_alias=True, exclude_none=True)
            await _in_thread(read_result, call, wire_form, output_schema)
        except ConnectionClosedError as error:
            if not self.reader.tells_of_exit:
                raise ServerFault(_describe(error)) from error
            call.output, call.is_error = SERVER_GONE, True
            self.is_gone = True
        except MCPError as error:
            if isinstance(error, SessionNotFoundError) or error.code in _PROTOCOL_ERRORS:
                raise ServerFault(_describe(error)) from error
            call.output = error.message if error.data in (None, "") else f"{error.message}\n{to_json(error.data)}"
            call.is_error = True
        except RuntimeError as error:  # under a user's own Server, the SDK may check the output schema itself
            if "structured content" not in str(error):
                raise
            call.output, call.is_error = str(error).partition("\n")[0], True
        except ValueError as error:
            raise ServerFault(f"the server's reply cannot be read: {_describe(error)}") from error


@asynccontextmanager
async def open_session(
    server: Server, variant: Variant, workspace: Path, limits: Limits, order: Presentation | None = None
) -> AsyncIterator[Session]:
    """Whatever goes wrong comes out as one Incident or EvalkitError, not in the SDK's exception groups.

    Tools are shown in the order that they have in `order`.
    """
    _silence_sdk()
    try:
        with deadline_in(limits.startup_seconds) as startup:
            async with server.connect(workspace) as client:
                advertised = server.steadied(await _advertised(client), workspace)
                overlay = Overlay(advertised.in_order_of(order or advertised), variant)
                startup.deadline = inf
                yield Session(client, overlay, server, limits.call_seconds)
        if startup.cancelled_caught:
            raise ServerFault(f"the server did not start within limits.startup_seconds ({limits.startup_seconds:g} s)")
    except Exception as error:
        cause = first_cause(error)
        if isinstance(cause, EvalkitError | Incident) and not isinstance(cause, ServerFault):
            raise cause from None
        message = _describe(cause)
        said = last_words(workspace.parent / LOG)
        raise ServerFault(f"{message}. The server said: {said}" if said else message) from None


def _describe(error: BaseException) -> str:
    """Without pydantic's quotations of the input: they are cut, and half a secret cannot be redacted."""
    text = explain(error) if isinstance(error, ValidationError) else str(error).partition(", input_value=")[0]
    return redact(text if isinstance(error, ServerFault) else f"{type(error).__name__}: {text}")[:1000]


def _silence_sdk() -> None:
    """The SDK logs what it cannot parse, secrets included. What matters of that reaches a trial's reason."""
    for name in ("mcp.client", "mcp.shared", "client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


async def _advertised(client: Client) -> Presentation:
    tools, cursor = [], None
    while True:
        page = await client.list_tools(cursor=cursor)
        tools += [tool.model_dump(mode="json", by_alias=True, exclude_unset=True) for tool in page.tools]
        if not (cursor := page.next_cursor):
            return Presentation(client.instructions, tools)
