"""One connection to one server, as the agent sees it. Every call is recorded."""

import base64
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from math import inf
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from evalkit.blame import Event, Incident
from evalkit.calls import Call, Image, Outcome, reply_text
from evalkit.errors import EvalkitError, first_cause
from evalkit.json_data import to_json
from evalkit.limits import Limits
from evalkit.servers.base import Reader, Server, ServerFault
from evalkit.servers.workspace import LOG
from evalkit.variants.overlay import Overlay, hidden_arguments
from evalkit.variants.presentation import Presentation
from evalkit.variants.schemas import schema_problem
from evalkit.variants.variant import Variant

ACKNOWLEDGEMENT = "The result was displayed to the user."
_ALIVE_SECONDS = 10


class CallTimeout(Incident):
    """A call passed its deadline on a server that still answers."""

    def __init__(self, reason: str) -> None:
        super().__init__(Event.LIMIT, reason)


class Session:
    def __init__(self, client: Client, overlay: Overlay, reader: Reader, call_seconds: float) -> None:
        self.overlay = overlay
        self.presentation = overlay.presentation
        self.version = f"{info.name} {info.version}".strip() if (info := client.server_info) else "unknown"
        self.calls: list[Call] = []
        self._client, self.reader, self._call_seconds = client, reader, call_seconds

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

        call = Call(tool, arguments, server_tool=name)
        self.calls.append(call)
        started = time.perf_counter()
        try:
            with anyio.move_on_after(self._call_seconds) as deadline:
                await self._send(call, name, self.overlay.with_fixed_values(name, arguments))
        finally:
            call.seconds = time.perf_counter() - started
        if deadline.cancelled_caught:
            await self.relist()
            raise CallTimeout(f"a call to {tool} outlasted limits.call_seconds ({self._call_seconds:g} s)")
        self.reader.read(call, (self.presentation.tool(tool) or {})["inputSchema"])
        if override.response_target == "display" and not call.is_error:  # the model must learn of its mistakes
            call.acknowledgement = ACKNOWLEDGEMENT
        return call

    def refuse(
        self, tool: str, arguments: dict[str, Any] | str, message: str, outcome: Outcome = Outcome.INVALID
    ) -> Call:
        """Record a call that is rejected without reaching the server."""
        name = self.overlay.server_names.get(tool)
        self.calls.append(Call(tool, arguments, outcome, name, output=message, printed=message, is_error=True))
        return self.calls[-1]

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
        with anyio.move_on_after(_ALIVE_SECONDS):
            return await _advertised(self._client)
        raise ServerFault("the server stopped answering")

    async def _send(self, call: Call, name: str, arguments: dict[str, Any]) -> None:
        try:
            result = await self._client.call_tool(name, arguments)
        except ConnectionClosedError as error:
            raise ServerFault(f"{type(error).__name__}: {error}") from error
        except MCPError as error:
            if error.code not in (types.INVALID_PARAMS, types.INVALID_REQUEST):
                raise ServerFault(f"{type(error).__name__}: {error}") from error
            call.output, call.is_error = error.message, True
            return
        texts = []
        for block in result.content:
            if isinstance(block, types.ImageContent):
                call.images.append(Image(block.mime_type, base64.b64decode(block.data)))
            elif isinstance(block, types.TextContent):
                texts.append(block.text)
            elif isinstance(block, types.AudioContent):
                texts.append(f"[{block.mime_type} audio]")
            else:
                texts.append(block.model_dump_json(by_alias=True, exclude_none=True))
        if not result.content and result.structured_content is not None:
            texts.append(to_json(result.structured_content))
        call.output = reply_text(texts)
        call.is_error = result.is_error


@asynccontextmanager
async def open_session(server: Server, variant: Variant, workspace: Path, limits: Limits) -> AsyncIterator[Session]:
    """Whatever goes wrong comes out as one ServerFault or EvalkitError, not in the SDK's exception groups."""
    try:
        with anyio.move_on_after(limits.startup_seconds) as startup:
            async with server.connect(workspace) as client:
                overlay = Overlay(server.steadied(await _advertised(client), workspace), variant)
                startup.deadline = inf
                yield Session(client, overlay, server.reader(), limits.call_seconds)
        if startup.cancelled_caught:
            raise ServerFault(f"the server did not start within limits.startup_seconds ({limits.startup_seconds:g} s)")
    except Exception as error:
        cause = first_cause(error)
        if isinstance(cause, EvalkitError | Incident) and not isinstance(cause, ServerFault):
            raise cause from None
        message = str(cause) if isinstance(cause, ServerFault) else f"{type(cause).__name__}: {cause}"
        log = workspace.parent / LOG
        said = log.read_text(errors="replace").strip()[-600:] if log.exists() else ""
        raise ServerFault(f"{message}. The server said: {said}" if said else message) from error


async def _advertised(client: Client) -> Presentation:
    tools, cursor = [], None
    while True:
        page = await client.list_tools(cursor=cursor)
        tools += [tool.model_dump(mode="json", by_alias=True, exclude_unset=True) for tool in page.tools]
        if not (cursor := page.next_cursor):
            return Presentation(client.instructions, tools)
