"""All that a client can reach: one HTTP server, which is both its MCP server and its provider."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from secrets import compare_digest
from typing import Any, Protocol, TypeVar

import anyio
import uvicorn
from anyio.abc import TaskGroup
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from evalkit.drivers.clients.base import NEVER_MS, RealClient
from evalkit.support.json_data import Json, to_json
from evalkit.variants.presentation import BYTES_PER_TOKEN, Presentation

T = TypeVar("T")
_CALL_IDS = ("callId", "claudecode/toolUseId")  # where the clients say, in `_meta`, which of the model's calls it is
# Headers about the connection to the gateway. The provider's SDK writes its own.
_LOCAL_HEADERS = ("host", "connection", "content-", "transfer-", "accept", "authorization", "x-api-key", "x-stainless-")


class Counterpart(Protocol):
    """Plays the server and the model for a client. An exception here stops the client, which never sees it."""

    presentation: Presentation

    async def call(self, tool: str, arguments: Json, call_id: str | None) -> Json:
        """MCP's result, in its wire form."""

    async def resources(self, uri: str | None) -> Json:
        """One resource's `contents`, or without a URI the `resources` and `resourceTemplates`; or an `error`."""

    async def reply(self, request: Json, headers: dict[str, str]) -> Json:
        """The provider's whole reply."""

    def hear(self, event: Json) -> None:
        """Take note of an event that the client printed."""


class Gateway:
    """Serves a counterpart to a client. Its work runs in `tasks`, so cancellation and errors are the trial's."""

    def __init__(self, client: RealClient, counterpart: Counterpart, key: str, tasks: TaskGroup) -> None:
        self._client, self._counterpart, self._key, self._tasks = client, counterpart, key, tasks
        resources: dict[str, Any] = {
            "on_list_resources": partial(self._resources, types.ListResourcesResult),
            "on_list_resource_templates": partial(self._resources, types.ListResourceTemplatesResult),
            "on_read_resource": partial(self._resources, types.ReadResourceResult),
        }
        server: Server[Any] = Server(
            client.server,
            instructions=counterpart.presentation.instructions,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            **resources if "resources" in counterpart.presentation.extras else {},
        )
        self._mcp = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        self.was_asked = anyio.Event()

    @asynccontextmanager
    async def serving(self, port: socket.socket) -> AsyncIterator[None]:
        """Serve on `port`. This avoids uvicorn's own server, which takes over signals and waits for open requests."""
        config = uvicorn.Config(
            self._serve,
            interface="asgi3",
            ws="none",
            log_config=None,
            log_level="critical",
            timeout_keep_alive=NEVER_MS // 1000,
        )
        state = ServerState()
        async with self._mcp.run():
            server = await asyncio.get_running_loop().create_server(partial(H11Protocol, config, state, {}), sock=port)
            try:
                yield
            finally:
                server.close()
                for connection in list(state.connections):
                    connection.transport.abort()
                for task in state.tasks:
                    task.cancel()

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        key = request.headers.get("x-api-key") or request.headers.get("authorization", "").removeprefix("Bearer ")
        if not compare_digest(key.encode(), self._key.encode()):
            await Response(status_code=401)(scope, receive, send)
        elif request.url.path == "/mcp":
            await self._mcp.handle_request(scope, receive, send)
        else:
            response = await self._as_provider(request)
            await response(scope, receive, send)

    async def _as_provider(self, request: Request) -> Response:
        if request.url.path == "/v1/messages/count_tokens":
            return JSONResponse({"input_tokens": len(await request.body()) // BYTES_PER_TOKEN})
        if request.method != "POST" or request.url.path not in ("/v1/messages", "/v1/responses"):
            return Response(status_code=404)
        body = await request.json()
        headers = {name: value for name, value in request.headers.items() if not name.startswith(_LOCAL_HEADERS)}
        self.was_asked.set()
        reply = await self._as_task(partial(self._counterpart.reply, body, headers))
        if not body.get("stream"):
            return JSONResponse(reply)
        events = [f"event: {event['type']}\ndata: {to_json(event)}\n\n" for event in self._client.stream(reply)]
        return Response("".join(events), media_type="text/event-stream")

    async def _list_tools(self, context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate({"tools": self._counterpart.presentation.tools})

    async def _call_tool(self, context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        meta: Json = dict(params.meta or {})
        call_id = next((meta[key] for key in _CALL_IDS if key in meta), None)
        result = await self._as_task(partial(self._counterpart.call, params.name, params.arguments or {}, call_id))
        return types.CallToolResult.model_validate(result)

    async def _resources(self, result: type[BaseModel], context: object, params: object) -> BaseModel:
        uri = str(params.uri) if isinstance(params, types.ReadResourceRequestParams) else None
        found = await self._as_task(partial(self._counterpart.resources, uri))
        if "error" in found:
            raise MCPError(types.INVALID_PARAMS, found["error"])
        return result.model_validate({"resources": [], "resourceTemplates": []} | found)

    async def _as_task(self, work: Callable[[], Awaitable[T]]) -> T:
        results: list[T] = []
        done = anyio.Event()

        async def run() -> None:
            results.append(await work())
            done.set()

        self._tasks.start_soon(run)
        await done.wait()
        return results[0]
