"""The proxy between a client and the untouched server.

It changes only the instructions, the list of tools, their calls and their results. Everything else passes through in
both directions, whatever the revision of MCP.
"""

import asyncio
import math
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import uuid4

import anyio
from anyio.abc import TaskGroup

from evalkit.errors import EvalkitError
from evalkit.servers.serving.messages import INVALID_PARAMS, PARSE_ERROR, Message, Unreadable, messages
from evalkit.servers.serving.results import Asked, own_result, presented_error, presented_result
from evalkit.servers.serving.upstream import Connect, Upstream
from evalkit.support.json_data import Json
from evalkit.variants.overlay import Overlay, refuse_unknown_tools
from evalkit.variants.presentation import Presentation
from evalkit.variants.variant import Variant

_MOST_TASKS = 10_000  # MCP tasks that are remembered, so that their results can be reshaped
_LAST_SECONDS = 5  # for the requests that are under way when the client closes its end


class _Refused(Exception):
    """The server answered a request of the proxy's own with this JSON-RPC error."""


async def serve(connect: Connect, variant: Variant, keeps: Callable[[str], bool], warn: Callable[[str], None]) -> None:
    """Serve until the client hangs up. `keeps` says which tools the client's config lets through."""
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_stop_on_signal, tasks)
        proxy = _Proxy(connect, variant, keeps, tasks, warn)
        async for each in messages(_standard_input()):
            proxy.from_client(each)
        with anyio.move_on_after(_LAST_SECONDS):
            while proxy.under_way:
                await anyio.sleep(0.01)
        tasks.cancel_scope.cancel()


async def _stop_on_signal(tasks: TaskGroup) -> None:
    """Stop on SIGTERM or SIGHUP, which clients send, so that the server behind the proxy is stopped too."""
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGHUP) as signals:
        await anext(signals)
        tasks.cancel_scope.cancel()


async def _standard_input() -> AsyncIterator[bytes]:
    """Chunks of stdin. A read cannot be cancelled, so it runs in a daemon thread."""
    chunks, loop = asyncio.Queue[bytes](), asyncio.get_running_loop()

    def read() -> None:
        with suppress(RuntimeError):  # the loop has ended
            with suppress(OSError):
                while chunk := os.read(sys.stdin.fileno(), 2**20):
                    loop.call_soon_threadsafe(chunks.put_nowait, chunk)
            loop.call_soon_threadsafe(chunks.put_nowait, b"")

    threading.Thread(target=read, daemon=True).start()
    while chunk := await chunks.get():
        yield chunk


def _to_client(message: Message) -> None:
    with suppress(BrokenPipeError):  # the client has gone, so its input ends too
        sys.stdout.buffer.write(message.encoded())
        sys.stdout.buffer.flush()


class _Proxy:
    def __init__(
        self,
        connect: Connect,
        variant: Variant,
        keeps: Callable[[str], bool],
        tasks: TaskGroup,
        warn: Callable[[str], None],
    ) -> None:
        self._variant, self._keeps, self._tasks, self._warn = variant, keeps, tasks, warn
        self._server = Upstream(connect, tasks, self._from_server, warn)
        self._overlay: Overlay | None = None  # until the server says that its tools have changed
        self._seed = uuid4().hex
        self._threads = anyio.CapacityLimiter(math.inf)  # a slow reshaping holds up no other result
        self._long_calls: dict[str, Asked] = {}  # by the id of the MCP task that each became
        self.under_way: dict[Any, anyio.CancelScope] = {}  # by the id of a request from the client

    def from_client(self, message: Message | Unreadable) -> None:
        """Handle a message in a task of its own. Tasks start in order, so the server gets the messages in order."""
        if isinstance(message, Unreadable):
            _to_client(Message.error(message.id, f"the request cannot be read: {message.problem}.", PARSE_ERROR))
        elif message.method and message.id is not None:
            scope = self.under_way[message.id] = anyio.CancelScope()
            self._tasks.start_soon(self._answer, message, scope)
        elif message.method != "tools/call":  # a call without an id is dropped, or it would bypass the variant
            self._tasks.start_soon(self._pass_on, message)

    async def _pass_on(self, message: Message) -> None:
        self._server.tell(message)
        if message.method == "notifications/cancelled":
            with suppress(KeyError, TypeError):
                self.under_way[message.params["requestId"]].cancel()

    def _from_server(self, message: Message) -> None:
        if message.method == "notifications/tools/list_changed":
            self._overlay = None
        _to_client(message)

    async def _answer(self, request: Message, scope: anyio.CancelScope) -> None:
        with scope:
            try:
                _to_client(await self._reply(request))
            except _Refused as refusal:
                _to_client(Message({"jsonrpc": "2.0", "id": request.id, "error": refusal.args[0]}))
            except EvalkitError as error:
                _to_client(Message.error(request.id, str(error)))
            except Exception as error:  # whatever it was, it fails this request alone
                _to_client(Message.error(request.id, f"{type(error).__name__}: {error}"))
        if self.under_way.get(request.id) is scope:
            del self.under_way[request.id]

    async def _reply(self, request: Message) -> Message:
        if request.method == "tools/list":
            overlay, page = await self._list_tools(request.params)
            return _result(request, page | {"tools": overlay.for_client.tools})
        if request.method == "tools/call":
            return await self._call(request, self._overlay or (await self._list_tools(request.params))[0])
        reply = await self._server.ask(request)
        result, instructions = reply.part("result"), self._variant.instructions
        if request.method in ("initialize", "server/discover") and result and instructions is not None:
            return reply.changed(result=result | {"instructions": instructions})
        if asked := self._long_calls.get(str(request.params.get("taskId"))):
            if request.method == "tasks/result":
                return await self._presented(reply, asked)
            if request.method == "tasks/get" and isinstance(result.get("result"), dict):  # from 2026-07-28 on
                inner = await self._presented(Message({"result": result["result"]}), asked)
                return reply.changed(result=result | inner.data)
        return reply

    async def _list_tools(self, params: Json) -> tuple[Overlay, Json]:
        """Fetch all pages of the server's tools. Returns the variant's overlay on them, and the last page."""
        meta = {key: value for key, value in (params.get("_meta") or {}).items() if key != "progressToken"}
        asked, tools, cursors = {"_meta": meta} if meta else {}, dict[str, Json](), list[str]()
        page: Json = {}
        while True:
            reply = await self._server.ask(self._server.own_request("tools/list", asked))
            if "result" in reply.data:
                page = reply.data["result"]
            elif cursors[-1:] != [""]:  # some servers end a list with an empty cursor, and then refuse it
                raise _Refused(reply.data["error"])
            tools |= {tool["name"]: tool for tool in page["tools"] if self._keeps(tool["name"])}
            if (cursor := page.pop("nextCursor", None)) is None or cursor in cursors:
                break
            cursors.append(cursor)
            asked = asked | {"cursor": cursor}
        try:
            refuse_unknown_tools(self._variant, tools)
        except EvalkitError as error:  # the server may add the tool later
            self._warn(str(error))
        self._overlay = Overlay(Presentation(None, list(tools.values())), self._variant, self._seed)
        return self._overlay, page

    async def _call(self, request: Message, overlay: Overlay) -> Message:
        name, arguments = request.params.get("name"), request.params.get("arguments")
        if not isinstance(name, str) or not isinstance(arguments, dict | None):
            return Message.error(request.id, "a call needs a name, and an object as its arguments.", INVALID_PARAMS)
        route = overlay.route(name, arguments)
        if route.refusal or not route.tool:
            text = route.refusal.message if route.refusal else str(route.reply)
            return _result(request, own_result(text, is_error=route.refusal is not None))
        if (route.server_tool, route.sent) != (name, arguments or {}):
            request = request.changed(params=request.params | {"name": route.server_tool, "arguments": route.sent})
        reply = await self._server.ask(replace(request, schema=route.tool.advertised.get("inputSchema")))
        if not route.tool.changes_results:
            return reply
        result, asked = reply.part("result"), Asked(name, arguments or {}, route.tool.advertised, overlay)
        if task := result.get("task") or (result if result.get("resultType") == "task" else None):
            self._long_calls[str(task["taskId"])] = asked
            if len(self._long_calls) > _MOST_TASKS:
                del self._long_calls[next(iter(self._long_calls))]
            return reply
        return await self._presented(reply, asked)

    async def _presented(self, reply: Message, asked: Asked) -> Message:
        if reply.is_own_error:  # the variant's `output` is written for the server's texts
            return reply
        key, present = ("result", presented_result) if "result" in reply.data else ("error", presented_error)
        part = reply.part(key)
        if not part.keys() & {"content", "structuredContent", "message"}:  # such as a request for the user's input
            return reply
        shown = await anyio.to_thread.run_sync(present, part, asked, abandon_on_cancel=True, limiter=self._threads)
        return reply if shown is part else reply.changed(**{key: shown})


def _result(request: Message, result: Json) -> Message:
    return Message({"jsonrpc": "2.0", "id": request.id, "result": result})
