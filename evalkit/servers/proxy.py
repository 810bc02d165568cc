"""`evalkit serve`: a variant as an MCP server in front of the untouched one.

It works on JSON-RPC messages, and changes only the instructions, the list of tools and their calls. Everything else
passes through in both directions, whatever the revision of MCP.
"""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace
from itertools import count
from typing import Any
from uuid import uuid4

import anyio
from anyio.abc import TaskGroup
from mcp import types
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from evalkit.calls import Call
from evalkit.errors import EvalkitError
from evalkit.servers.replies import mcp_result, read_result
from evalkit.support.json_data import Json
from evalkit.variants.overlay import Overlay
from evalkit.variants.presentation import Presentation
from evalkit.variants.variant import Variant

_GREETINGS = ("initialize", "server/discover")
_OWN = "evalkit-"  # before the ids of the proxy's own requests


class _Refused(Exception):
    """The server answered with this JSON-RPC error."""


async def serve(transport: AbstractAsyncContextManager[Any], variant: Variant, keeps: Callable[[str], bool]) -> None:
    """Until the client or the server hangs up. `keeps` says which of the server's tools its config lets through."""
    async with (
        transport as (from_server, to_server),
        stdio_server() as (from_client, to_client),
        to_client,
        anyio.create_task_group() as tasks,
    ):
        proxy = _Proxy(variant, keeps, to_client, to_server, tasks)

        async def follow_server() -> None:
            await _pump(from_server, proxy.from_server)
            print("evalkit serve: the server has exited.", file=sys.stderr, flush=True)
            os._exit(1)  # the thread that reads the client's input cannot be cancelled

        tasks.start_soon(follow_server)
        await _pump(from_client, proxy.from_client)
        tasks.cancel_scope.cancel()


async def _pump(stream: Any, handle: Callable[[Json], Any]) -> None:
    async for each in stream:
        if isinstance(each, SessionMessage):  # otherwise it is a line that is no message
            await handle(each.message.model_dump(mode="json", by_alias=True, exclude_unset=True))


class _Proxy:
    def __init__(
        self, variant: Variant, keeps: Callable[[str], bool], to_client: Any, to_server: Any, tasks: TaskGroup
    ) -> None:
        self._variant, self._keeps, self._tasks = variant, keeps, tasks
        self._to_client, self._to_server = to_client, to_server
        self._overlay: Overlay | None = None  # until the server says that its tools have changed
        self._awaited: dict[Any, Callable[[Json], None]] = {}  # by the id of a request to the server
        self._under_way: dict[Any, anyio.CancelScope] = {}  # by the id of a request from the client
        self._ids, self._seed = count(), uuid4().hex

    async def from_client(self, message: Json) -> None:
        method = message.get("method")
        if "id" in message and method in (*_GREETINGS, "tools/list", "tools/call"):
            self._under_way[message["id"]] = anyio.CancelScope()
            self._tasks.start_soon(self._answer, message)
            return
        await anyio.lowlevel.checkpoint()  # so that an earlier request is sent first
        await _send(self._to_server, message)
        if method == "notifications/cancelled" and (scope := self._under_way.get(message["params"].get("requestId"))):
            scope.cancel()

    async def from_server(self, message: Json) -> None:
        if "method" not in message and (deliver := self._awaited.pop(message.get("id"), None)):
            return deliver(message)
        if message.get("method") == "notifications/tools/list_changed":
            self._overlay = None
        await _send(self._to_client, message)

    async def _answer(self, request: Json) -> None:
        with self._under_way[request["id"]]:
            try:
                reply = {"result": await self._result(request)}
            except _Refused as refusal:
                reply = {"error": refusal.args[0]}
            except (EvalkitError, LookupError, ValueError) as error:
                reply = {"error": {"code": types.INTERNAL_ERROR, "message": f"evalkit serve: {error}"}}
            await _send(self._to_client, {"jsonrpc": "2.0", "id": request["id"], **reply})
        del self._under_way[request["id"]]

    async def _result(self, request: Json) -> Json:
        params = request.get("params") or {}
        if request["method"] in _GREETINGS:
            instructions = self._variant.instructions
            return await self._ask(request) | ({} if instructions is None else {"instructions": instructions})
        if request["method"] == "tools/list":
            overlay, page = await self._list_tools(params)
            return page | {"tools": overlay.for_client.tools}
        return await self._call(request, self._overlay or (await self._list_tools(params))[0])

    async def _list_tools(self, params: Json) -> tuple[Overlay, Json]:
        """All pages as one, and the other fields of the last."""
        meta = {key: value for key, value in params.get("_meta", {}).items() if key != "progressToken"}
        asked, tools, cursors = {"_meta": meta} if meta else {}, dict[str, Json](), list[str]()
        page: Json = {}
        while True:
            request = {"jsonrpc": "2.0", "id": f"{_OWN}{next(self._ids)}", "method": "tools/list", "params": asked}
            with suppress(*[_Refused] if cursors[-1:] == [""] else []):  # some servers end a list with an empty cursor
                page = await self._ask(request)
            tools |= {tool["name"]: tool for tool in page["tools"] if self._keeps(tool["name"])}
            if (cursor := page.pop("nextCursor", None)) is None or cursor in cursors:
                break
            cursors.append(cursor)
            asked = asked | {"cursor": cursor}
        self._overlay = Overlay(Presentation(None, list(tools.values())), self._variant, self._seed)
        return self._overlay, page

    async def _call(self, request: Json, overlay: Overlay) -> Json:
        params = request["params"]
        call = Call(params["name"], arguments := params.get("arguments") or {})
        if refusal := overlay.refusal(call.tool, arguments):
            return mcp_result(replace(call, output=refusal[0], is_error=True)) | {"resultType": "complete"}
        name = call.server_tool = overlay.server_names[call.tool]
        own = params | {"name": name, "arguments": overlay.for_server(name, arguments)}
        try:
            result = await self._ask(request | {"params": own})
        except _Refused as error:
            if overlay.changes_results(name):
                overlay.present(call := replace(call, output=error.args[0]["message"], is_error=True))
                error.args[0]["message"] = call.for_model
            raise
        if "content" not in result or not overlay.changes_results(name):  # such as a request for the user's input
            return result
        await anyio.to_thread.run_sync(_present, call, result, overlay)
        if call.given is None and call.acknowledgement is None:
            return result
        return {key: value for key, value in result.items() if key != "structuredContent"} | mcp_result(call)

    async def _ask(self, request: Json) -> Json:
        replies, done = list[Json](), anyio.Event()

        def deliver(reply: Json) -> None:
            replies.append(reply)
            done.set()

        self._awaited[request["id"]] = deliver
        await _send(self._to_server, request)
        await done.wait()
        if "error" in replies[0]:
            raise _Refused(replies[0]["error"])
        result: Json = replies[0]["result"]
        return result


def _present(call: Call, result: Json, overlay: Overlay) -> None:
    read_result(call, result, (overlay.advertised.tool(call.server_tool or "") or {}).get("outputSchema"))
    overlay.present(call)


async def _send(stream: Any, message: Json) -> None:
    await stream.send(SessionMessage(types.jsonrpc_message_adapter.validate_python(message)))
