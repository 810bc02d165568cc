"""One connection to a trial's servers, as the agent sees it. Every call is recorded."""

import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import anyio
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from evalkit.blame import Event, Incident
from evalkit.calls import Call, Outcome
from evalkit.errors import explain
from evalkit.redaction import redact
from evalkit.servers.client import ClientSide, Connection
from evalkit.servers.replies import SERVER_GONE, TOOLS_CHANGED, Reader, ServerFault, present, read_result
from evalkit.servers.waits import Refund, deadline_in, refunding
from evalkit.support.json_data import Json, to_json
from evalkit.tasks.mocks import TrialMocks
from evalkit.variants.overlay import Overlay
from evalkit.variants.parameters import hidden_arguments, without_hidden
from evalkit.variants.presentation import Presentation
from evalkit.variants.tools import Route

_ALIVE_SECONDS = 10
# JSON-RPC errors that are about the message. Any other is the tool's answer to the call.
_PROTOCOL_ERRORS = (types.HEADER_MISMATCH, types.UNSUPPORTED_PROTOCOL_VERSION)
_FROM_OUTSIDE = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
_KILLED = {status for number in _FROM_OUTSIDE for status in (-number, 128 + number)}  # directly, or in a sandbox

_in_thread = partial(anyio.to_thread.run_sync, abandon_on_cancel=True)  # a long reply must not hold up other trials


class CallTimeout(Incident):
    """A call passed its deadline."""

    def __init__(self, reason: str) -> None:
        super().__init__(Event.LIMIT, reason)


class FirstCallMade(Exception):
    """A `first_call` task has got its call, so the trial is over. The driver has been cancelled too."""


class _Server(Protocol):
    """The part of `base.Server` that a session uses."""

    is_mocked: bool

    def reader(self) -> Reader: ...

    def steadied(self, advertised: Presentation, workspace: Path) -> Presentation: ...

    def unadvertised_parameters(self) -> dict[str, set[str]]: ...


class Session:
    """The tools that an agent sees in one trial, and the record of its calls.

    A session can be used before its server has started: it shows the tools of `overlay`, and a call waits.
    """

    def __init__(self, server: _Server, overlay: Overlay, workspace: Path, call_seconds: float) -> None:
        self.overlay, self.reader = overlay, server.reader()
        self.calls: list[Call] = []
        self.earlier: list[Call] = []  # made for the task's history, before the agent's first turn
        self._recalled: dict[tuple[str, str], Call] = {}  # by tool and result
        self.searches: list[Call] = []  # under `tool_search`. They reach no server, and no check sees them
        self.is_gone = False  # whether a call has found that the server exited
        self.refund: Refund = lambda seconds: None  # told of each wait for the server's rate limit
        self.first_call_cancels: anyio.CancelScope | None = None  # when this is set, no call reaches the server
        self.mocks = TrialMocks({})
        self.connection = Connection({}, ClientSide())
        self.started: Callable[[], Awaitable[None]] = anyio.lowlevel.checkpoint  # waits until it is connected
        self.waiting: Callable[[], AbstractContextManager[None]] = nullcontext  # entered during that wait
        self._server, self._workspace, self._call_seconds = server, workspace, call_seconds
        self._sent = 0  # requests on the agent's behalf
        self._answered = 0

    @property
    def presentation(self) -> Presentation:
        """What the agent is offered now. A call may change it."""
        return self.overlay.presentation

    @property
    def version(self) -> str:
        return self.connection.version

    async def call(self, tool: str, arguments: dict[str, Any]) -> Call:
        try:
            to_json(arguments).encode()
        except UnicodeError:
            return self.refuse(tool, arguments, "The arguments are not valid Unicode text.")
        route = self.overlay.route(tool, arguments)
        if route.refusal:
            return self.refuse(tool, arguments, *route.refusal)
        if route.tool is None:
            return self._note_search(Call(tool, arguments, Outcome.OK, output=str(route.reply)))
        name = route.tool.server_name
        if self.first_call_cancels:
            return await self._withhold(_routed(Call(tool, arguments, Outcome.NOT_EXECUTED), route), route)

        await self.started()
        call = self._record(_routed(Call(tool, arguments), route))
        started, waits, side = time.perf_counter(), list[float](), self.connection.side
        try:
            with deadline_in(self._call_seconds) as deadline, refunding(self.refund), refunding(waits.append):
                await self._send(call, name, route.sent)
        finally:
            call.seconds = max(0, time.perf_counter() - started - sum(waits))
            call.questions, side.questions = side.questions, []
        if deadline.cancelled_caught:
            await self.check_server()
            raise CallTimeout(f"a call to {tool} outlasted limits.call_seconds ({self._call_seconds:g} s)")
        await _in_thread(self._read, call, route)
        if self.connection.may_change_tools:
            await self.check_server()
        return call

    async def call_own(self, tool: str, arguments: Json) -> Call:
        """Make a call that is given in the server's own names, as it is written under this variant."""
        return await self.call(*self.overlay.as_shown(tool, arguments))

    def as_allowed(self, tool: str, arguments: Json) -> tuple[str, Json]:
        """A call in the server's own names, as an agent could write it: without the parameters that are hidden."""
        arguments = _without(arguments, self._server.unadvertised_parameters().get(tool, set()))
        parts = [each for each in self.overlay.server_tools if each.server_name == tool]  # several, if it is split
        trimmed = [without_hidden(arguments, part.override.parameters) for part in parts]
        fullest_first = [arguments, *sorted(trimmed, key=lambda each: -len(to_json(each)))]
        calls = [self.overlay.as_shown(tool, each) for each in fullest_first]
        return next((call for call in calls if not self.overlay.route(*call).refusal), calls[-1])

    def recalled(self, tool: str, arguments: Json, output: str, *, is_error: bool) -> Call:
        """A call from the task's history with its given result, as this variant would show both. Nothing is sent."""
        call = Call(*self.overlay.as_shown(tool, arguments), server_tool=tool, output=output, is_error=is_error)
        present(call, self.overlay)
        self._recalled[tool, output] = call
        return call

    @property
    def history(self) -> list[Call]:
        """The history's calls that have been made or recalled."""
        return [*self.earlier, *self._recalled.values()]

    def _read(self, call: Call, route: Route) -> None:
        """Set the call's outcome and reshape its reply. The reader is given the arguments that the server got."""
        assert route.tool
        written, call.arguments = call.arguments, route.sent
        definition = route.tool.definition if written == route.sent else route.tool.advertised
        self.reader.read(call, definition["inputSchema"])
        call.arguments = written
        present(call, self.overlay)
        self.reader.require_backend(call)

    def refuse(
        self, tool: str, arguments: dict[str, Any] | str, message: str, outcome: Outcome = Outcome.INVALID
    ) -> Call:
        """Record a call that is rejected without reaching the server."""
        route = self.overlay.route(tool, arguments)
        call = Call(tool, arguments, outcome, output=message, printed=message, is_error=True)
        return self._record(_routed(call, route)) if route.reply is None else self._note_search(call)

    def misfit(self, tool: str, arguments: dict[str, Any]) -> str | None:
        """Why a call does not fit the presentation, or None if it does."""
        route = self.overlay.route(tool, arguments)
        if route.tool is None:
            return f"{route.name} is not advertised" if route.refusal else None
        if hidden := next(hidden_arguments(route.arguments, route.tool.override.parameters), None):
            return f"{hidden} is not advertised"
        return route.schema_problem() or (route.refusal.message if route.refusal else None)

    async def resources(self) -> Json:
        """The `resources` and `resourceTemplates` that the agent can read, or an `error`."""
        return await self._ask(lambda: self.connection.resources())

    async def read_resource(self, uri: str) -> Json:
        """A resource's `contents`, or an `error`."""
        return await self._ask(lambda: self.connection.read(uri))

    def used_first_server(self) -> bool:
        """Whether any call was to the server under test, and not to one beside it."""
        return any(call.server_tool and not self.connection.is_beside(call.server_tool) for call in self.calls)

    async def check_server(self) -> None:
        """Check that the server is alive, and update the overlay if its tools have changed.

        Raises if the tools changed unannounced, or if the server is dead or silent and no call by the agent explains
        that.
        """
        if self.first_call_cancels:
            return
        await self.started()
        if self.is_gone or (self._sent > self._answered and not self.reader.runs_calls_apart):
            return
        with deadline_in(_ALIVE_SECONDS) as deadline:
            try:
                advertised = self._server.steadied(await self.connection.advertised(), self._workspace)
            except ConnectionClosedError as error:
                if self.reader.runs_calls_apart or not self._sent:
                    raise ServerFault(describe(error)) from error
                await self._note_exit(error)
                return
            except (MCPError, ValueError) as error:
                raise ServerFault(describe(error)) from error
        if deadline.cancelled_caught:
            raise ServerFault("the server stopped answering")
        if advertised.matches(self.overlay.advertised):
            return
        if not self.connection.may_change_tools:
            raise ServerFault(TOOLS_CHANGED)
        advertised = replace(advertised.in_order_of(self.overlay.advertised), extras=self.overlay.advertised.extras)
        self.overlay = Overlay(advertised, self.overlay.variant, self.overlay.seed)

    def _note_search(self, search: Call) -> Call:
        self.searches.append(search)
        return search

    def _record(self, call: Call) -> Call:
        if self.first_call_cancels is None:
            self.calls.append(call)
            return call
        if not self.calls:
            self.calls.append(call)
        self.first_call_cancels.cancel()
        raise FirstCallMade

    async def _withhold(self, call: Call, route: Route) -> Call:
        """Record a first call without sending it. The shown schema decides whether it is rejected."""
        may_be_slow = route.tool and '"pattern' in to_json(route.tool.definition)
        if problem := await _in_thread(route.schema_problem) if may_be_slow else route.schema_problem():
            unadvertised = self._server.unadvertised_parameters().get(route.server_tool or "", ())
            is_hidden = any(problem == f"{path} is not advertised" for path in unadvertised)
            return self.refuse(call.tool, call.arguments, problem, Outcome.HIDDEN if is_hidden else Outcome.INVALID)
        return self._record(call)

    async def _send(self, call: Call, name: str, arguments: dict[str, Any]) -> None:
        tool, side = self.overlay.advertised.tool(name) or {}, self.connection.side
        output_schema, side.lacked = tool.get("outputSchema"), None
        result = await self.mocks.answer(call, tool, arguments, has_server=not self._server.is_mocked)
        result = result or await self._request(partial(self.connection.call, name, arguments))
        if side.incident:
            raise side.incident
        if "error" not in result:
            try:
                await _in_thread(read_result, call, result, output_schema)
            except ValueError as error:
                result = self._unreadable(describe(error))
        if "error" in result:
            call.output, call.is_error = result["error"], True
        if call.is_error and (lacked := side.lacked):
            raise Incident(Event.UNKNOWN, f"the tool {name} needs {lacked}, which this client does not offer")

    async def _ask(self, request: Callable[[], Awaitable[Json]]) -> Json:
        await self.started()
        with deadline_in(self._call_seconds), refunding(self.refund):
            return await self._request(request)
        await self.check_server()
        raise CallTimeout(f"a request for resources outlasted limits.call_seconds ({self._call_seconds:g} s)")

    async def _request(self, request: Callable[[], Awaitable[Json]]) -> Json:
        """Send a request. Returns MCP's result, or an `error` for the agent. Raises for faults it did not cause."""
        side = self.connection.side
        if side.exit_status is not None and not self._sent and not self.reader.runs_calls_apart:
            raise ServerFault("the server exited before it was called")
        self._sent += 1
        try:
            result = await request()
        except ConnectionClosedError as error:
            await self._note_exit(error)
            result = {"error": SERVER_GONE}
        except MCPError as error:
            result = self._refusal(error)
        except RuntimeError as error:  # under a user's own Server, the SDK may check the output schema itself
            if "structured content" not in str(error):
                raise
            result = {"error": str(error).partition("\n")[0]}
        except ValueError as error:
            result = self._unreadable(describe(error))
        self._answered += 1
        return result

    def _refusal(self, error: MCPError) -> Json:
        if isinstance(error, SessionNotFoundError) or error.code in _PROTOCOL_ERRORS:
            raise ServerFault(describe(error)) from error
        if error.code == types.PARSE_ERROR:
            return self._unreadable(error.message)
        if error.code == types.URL_ELICITATION_REQUIRED:
            self.connection.side.lacked = "elicitation by URL"
        elif error.code == types.MISSING_REQUIRED_CLIENT_CAPABILITY:
            required = error.data.get("requiredCapabilities") if isinstance(error.data, dict) else None
            self.connection.side.lacked = " and ".join(required or ["a capability"])
        return {"error": error.message if error.data in (None, "") else f"{error.message}\n{to_json(error.data)}"}

    def _unreadable(self, said: str) -> Json:
        """Tell the agent of a garbled reply if its call may be the cause, as when a tool prints. Otherwise raise."""
        if self.reader.runs_calls_apart or not self.reader.tells_of_exit:
            raise ServerFault(f"the server's reply cannot be read: {redact(said)[:1000]}")
        return {"error": f"The server's reply cannot be read: {said}"}

    async def _note_exit(self, error: ConnectionClosedError) -> None:
        """Mark the server as gone. Raises if the way that it ended shows that the agent was not the cause."""
        side = self.connection.side
        if not self.reader.tells_of_exit or (side.has_exited and not await side.has_exited()):
            raise ServerFault(describe(error)) from error
        if side.exit_status in _KILLED and not self.reader.runs_calls_apart:
            raise Incident(Event.HOST_FAULT, "the server was killed from outside") from error
        self.is_gone = True


def _routed(call: Call, route: Route) -> Call:
    """Add the server's name for the tool, and the arguments that the server gets, to the call."""
    call.server_tool = route.server_tool
    if route.tool and isinstance(call.arguments, dict) and route.sent != call.arguments:
        call.server_arguments = route.sent
    return call


def _without(arguments: Json, paths: set[str], prefix: str = "") -> Json:
    """The arguments without those at `paths`, such as `requirements.python`."""
    return {
        name: _without(value, paths, f"{prefix}{name}.") if isinstance(value, dict) else value
        for name, value in arguments.items()
        if prefix + name not in paths
    }


def describe(error: BaseException) -> str:
    """An error's text without the input that pydantic quotes. A quote is cut short, and could hold half a secret."""
    text = explain(error) if isinstance(error, ValidationError) else str(error).partition(", input_value=")[0]
    return redact(text if isinstance(error, ServerFault) else f"{type(error).__name__}: {text}")[:1000]
