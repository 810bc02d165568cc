"""evalkit's MCP client: the capabilities that it declares, and its requests to one server or several."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Hashable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, types
from mcp.client import MCPMessage, NotificationFilter, SendNext
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic import BaseModel, ValidationError

from evalkit.blame import Incident
from evalkit.errors import first_cause
from evalkit.redaction import redact
from evalkit.servers.replies import ServerFault
from evalkit.servers.settings import USUAL_FEATURES, Revision
from evalkit.support.json_data import Json
from evalkit.variants.presentation import Presentation

_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"  # where a stateless request declares them
_ALL_FEATURES = ("roots", "elicitation", "sampling")
_IDLE_SECONDS = 2  # a server that does not list its tools in this time is taken to be busy with a call


def _decline(form: Json) -> Json:
    return {"action": "decline"}


@dataclass
class ClientSide:
    """Answers the requests that a session's servers send, and records their notifications and exits."""

    features: Collection[str] = USUAL_FEATURES  # the capabilities that it declares
    fill_in: Callable[[Json], Json] = _decline  # the user: from an elicitation's schema to MCP's answer
    only: Collection[str] = ()  # the tools that a task shows. Empty for all.
    root: Path | None = None
    questions: list[Json] = field(default_factory=list)  # each elicitation's `message`, with the answer
    lacked: str | None = None  # a feature that a server asked for and this client lacks
    incident: Incident | None = None  # what went wrong while the user answered a question
    gave_root: bool = False
    tools_changed: bool = False  # a server sent `tools/list_changed`
    exit_status: int | None = None  # of a server's process that has ended
    has_exited: Callable[[], Awaitable[bool]] | None = None  # for a process whose connection can close while it lives
    listed: list[Json] = field(default_factory=list)  # the latest page of tools, as it was sent
    stray_lines: dict[Hashable, str] = field(default_factory=dict)  # by unanswered call: what came instead of a reply

    def options(self) -> dict[str, Any]:
        """Options for the SDK's `Client`. Every callback is set, to notice requests for undeclared features."""
        return {
            "list_roots_callback": self._roots,
            "elicitation_callback": self._elicit,
            "sampling_callback": self._sample,
            "middleware": [self._around_request, NotificationFilter(self._hear)],
        }

    async def _roots(self, context: object) -> types.ListRootsResult | types.ErrorData:
        if "roots" not in self.features or self.root is None:
            return self._lack("roots")
        self.gave_root = True
        return types.ListRootsResult.model_validate({"roots": [{"uri": self.root.as_uri(), "name": "workspace"}]})

    async def _elicit(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult | types.ErrorData:
        if not isinstance(params, types.ElicitRequestFormParams):
            return self._lack("elicitation by URL")
        if "elicitation" not in self.features:
            return self._lack("elicitation")
        try:
            answer = self.fill_in(params.requested_schema)
        except Incident as incident:
            self.incident, answer = incident, {"action": "cancel"}
        self.questions.append({"message": params.message, **answer})
        return types.ElicitResult.model_validate(answer)

    async def _sample(self, context: object, params: object) -> types.ErrorData:
        return self._lack("sampling")

    def _lack(self, feature: str) -> types.ErrorData:
        self.lacked = feature
        return types.ErrorData(code=types.INVALID_REQUEST, message=f"This client does not support {feature}.")

    async def _around_request(self, message: MCPMessage[Any], send: SendNext) -> Json:
        if message.method == "initialize":
            declared = self._declared(message.params["capabilities"])
            message = replace(message, params={**message.params, "capabilities": declared})
        elif _CAPABILITIES in message.meta:
            message = message.with_meta({_CAPABILITIES: self._declared(message.meta[_CAPABILITIES])})
        result = await send(message)
        if message.method == "tools/list":
            self.listed = result.get("tools", [])
        return result

    def _declared(self, capabilities: Json) -> Json:
        others = {name: value for name, value in capabilities.items() if name not in _ALL_FEATURES}
        return others | {name: {"form": {}} if name == "elicitation" else {} for name in sorted(self.features)}

    def _hear(self, message: MCPMessage[Any]) -> MCPMessage[Any]:
        self.tools_changed |= message.method == "notifications/tools/list_changed"
        return message


# Set while a session opens, so that `Server.connect` needs no argument for it.
client_side: ContextVar[ClientSide] = ContextVar("client_side")


@asynccontextmanager
async def connected(
    transport: Callable[[], AbstractAsyncContextManager[Any]], revision: Revision | None = None
) -> AsyncIterator[Client]:
    """Connect a client over a new transport.

    By default the `initialize` handshake is tried first, since a server that asks questions during a call may fail
    without it.
    """

    def client(mode: str) -> Client:
        # The session checks results itself, off the event loop.
        return Client(transport(), mode=mode, cache=None, validate_tool_results=False, **client_side.get().options())

    async with AsyncExitStack() as stack:
        try:
            opened = await stack.enter_async_context(client("auto" if revision == "stateless" else "legacy"))
        except Exception as refusal:
            if revision or isinstance(first_cause(refusal), ConnectionClosedError):
                raise
            try:
                opened = await stack.enter_async_context(client("auto"))
            except Exception:
                raise refusal from None
        if revision == "stateless" and opened.session.discover_result is None:
            raise ServerFault(f"server.protocol=stateless, but the server speaks only {opened.protocol_version}")
        yield opened


class Connection:
    """A session's live servers, which may be none, presented as one server.

    A tool keeps its name unless an earlier server has taken it. It is then named `SERVER__TOOL`.
    """

    def __init__(
        self,
        clients: Client | Mapping[str, Client],
        side: ClientSide,
        keeps: Callable[[str, str], bool] = lambda server, tool: True,
    ) -> None:
        """`keeps` says, given a server's name and a tool's, whether that tool is offered."""
        self._keeps = keeps
        self._clients = dict(clients) if isinstance(clients, Mapping) else {"": clients}
        self.side = side
        self._routes: dict[str, tuple[Client, str]] = {}  # by the name that a tool has here

    @property
    def version(self) -> str:
        infos = [client.server_info for client in self._clients.values()]
        return redact(", ".join(f"{info.name} {info.version}".strip() if info else "unknown" for info in infos))

    @property
    def may_change_tools(self) -> bool:
        """Whether a server has said that its tools can change. Over HTTP, the notice of a change may come late."""
        declared = (client.server_capabilities.tools for client in self._clients.values())
        return self.side.tools_changed or any(tools and tools.list_changed for tools in declared)

    def is_beside(self, tool: str) -> bool:
        """Whether the tool belongs to one of the extra servers, and not to the first, which is under test."""
        return tool in self._routes and self._routes[tool][0] is not next(iter(self._clients.values()))

    async def advertised(self) -> Presentation:
        tools: dict[str, Json] = {}
        for server, client in self._clients.items():
            for tool in await self._tools_of(client):
                if not self._keeps(server, name := tool["name"]):
                    continue
                while name in tools or self._routes.get(name, (client,))[0] is not client:
                    name = f"{server}__{name}"
                self._routes[name], tools[name] = (client, tool["name"]), tool | {"name": name}
        if self.side.only:
            tools = {name: tool for name, tool in tools.items() if name in self.side.only}
        texts = {server: client.instructions for server, client in self._clients.items()}
        if len(texts) == 1:
            return Presentation(next(iter(texts.values())), list(tools.values()))
        joined = "\n\n".join(f"## {server}\n{text}" for server, text in texts.items() if text)
        return Presentation(joined or None, list(tools.values()))

    async def call(self, tool: str, arguments: Json) -> Json:
        """Call a tool, and return MCP's result in its wire form."""
        client, own_name = self._routes[tool]
        result = await client.call_tool(own_name, arguments)
        null = {"structuredContent": None} if "structured_content" in result.model_fields_set else {}
        return null | _wire_form(result)

    async def require_replies(self) -> None:
        """Raise a ServerFault if a server wrote a stray line in place of a call's reply, and is now idle.

        A server that is still busy is not at fault: the line was a log, and the call is too slow.
        """
        if not self.side.stray_lines:
            return
        with anyio.move_on_after(_IDLE_SECONDS), suppress(MCPError, ValueError):
            await self.advertised()
            for line in self.side.stray_lines.values():
                raise ServerFault(
                    f"the server never answered a call, and wrote {line!r} to its standard output instead. "
                    "If that is a log, send it to standard error"
                )

    async def resources(self) -> Json:
        """The servers' `resources` and `resourceTemplates`."""
        listed: Json = {"resources": [], "resourceTemplates": []}
        for client in self._with_resources():
            for key, fetch in (
                ("resources", client.list_resources),
                ("resourceTemplates", client.list_resource_templates),
            ):
                try:
                    listed[key] += await _every_page(fetch, key)
                except MCPError as error:
                    if error.code != types.METHOD_NOT_FOUND:
                        raise
        return listed

    async def read(self, uri: str) -> Json:
        """Read a resource from the first server that has it."""
        refusal = MCPError(types.INVALID_PARAMS, "The server has no resources.")
        for client in self._with_resources():
            try:
                return _wire_form(await client.read_resource(uri))
            except ConnectionClosedError:
                raise
            except MCPError as error:
                refusal = error
        raise refusal

    def _with_resources(self) -> list[Client]:
        return [client for client in self._clients.values() if client.server_capabilities.resources is not None]

    async def _tools_of(self, client: Client) -> list[Json]:
        try:
            return await _every_page(client.list_tools, "tools")
        except ValidationError as error:
            match error.errors()[0]:
                case {"loc": ("tools", int(index), *path), "msg": problem} if index < len(self.side.listed):
                    tool = self.side.listed[index]
                    name = tool.get("name", index) if isinstance(tool, dict) else index
                    raise ServerFault(f"its tool {name!r} is invalid: {'.'.join(map(str, path))}: {problem}") from None
            raise


def _wire_form(result: BaseModel) -> Json:
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)


async def _every_page(fetch: Callable[..., Awaitable[BaseModel]], key: str) -> list[Json]:
    """The items on all pages of a list. An empty cursor is followed, though some servers use it to mean the end."""
    items: dict[str, Json] = {}
    cursor, cursors = None, set[str | None]()
    while True:
        try:
            page = (await fetch(cursor=cursor)).model_dump(mode="json", by_alias=True, exclude_unset=True)
        except MCPError as error:
            if cursor != "" or isinstance(error, ConnectionClosedError):
                raise
            break
        known = len(items)
        items |= {item.get("uri") or item.get("uriTemplate") or item["name"]: item for item in page[key]}
        if page.get("nextCursor") is None or (cursor == "" and len(items) == known):
            break
        if cursor in cursors and len(items) == known:
            raise ServerFault(f"its list of {key} never ends: nextCursor {cursor!r} gives the same page again")
        cursors.add(cursor)
        cursor = page["nextCursor"]
    return list(items.values())
