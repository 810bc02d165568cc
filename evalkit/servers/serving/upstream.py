"""The server behind the proxy. Each request to it gets one reply, whatever becomes of the server."""

import math
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from itertools import count
from typing import Any

import anyio
from anyio.abc import TaskGroup

from evalkit.errors import first_cause
from evalkit.servers.serving.links import Link, link_over
from evalkit.servers.serving.messages import PARSE_ERROR, Message, Unreadable
from evalkit.support.json_data import Json

Connect = Callable[[], AbstractAsyncContextManager[Any]]

_GRACE_SECONDS = 1  # an unreadable line may be a log of the reply, with the reply itself just behind


class _Awaited:
    def __init__(self, request: Message) -> None:
        self.reply = request  # until it is answered
        self.is_answered = anyio.Event()


class _Connection:
    """One connection's unsent messages and unanswered requests."""

    def __init__(self) -> None:
        self.outbox, self.unsent = anyio.create_memory_object_stream[Message](math.inf)
        self.awaited: dict[Any, _Awaited] = {}  # by id

    def answer(self, reply: Message) -> None:
        """Hand a reply to its request. A duplicate, or a reply to a cancelled request, is dropped."""
        if reply.id is None and "error" in reply.data and len(self.awaited) == 1:  # the server could not read the id
            reply = reply.changed(id=next(iter(self.awaited)))
        if awaited := self.awaited.pop(reply.id, None):
            awaited.reply = reply
            awaited.is_answered.set()


class Upstream:
    """The proxy's connection to the server. It opens at the first request, and again after it was lost.

    `hear` is called with the server's own requests and notifications.
    """

    def __init__(
        self, connect: Connect, tasks: TaskGroup, hear: Callable[[Message], None], warn: Callable[[str], None]
    ) -> None:
        self._connect, self._tasks, self._hear, self._warn = connect, tasks, hear, warn
        self._connection: _Connection | None = None
        self._handshake: Json | None = None  # the client's, to repeat on a new connection
        self._ids = count()

    def own_request(self, method: str, params: Json) -> Message:
        return Message({"jsonrpc": "2.0", "id": f"evalkit-{next(self._ids)}", "method": method, "params": params})

    async def ask(self, request: Message) -> Message:
        if self._connection is None:
            self._connection = _Connection()
            self._tasks.start_soon(self._run, self._connection, request.method != "initialize")
        connection = self._connection
        awaited = connection.awaited[request.id] = _Awaited(request)
        connection.outbox.send_nowait(request)
        try:
            await awaited.is_answered.wait()
        finally:
            connection.awaited.pop(request.id, None)
        if request.method == "initialize" and "result" in awaited.reply.data:
            self._handshake = request.params
        return awaited.reply

    def tell(self, message: Message) -> None:
        """Send a notification or a reply. With no connection it is dropped, since a new one would not know of it."""
        if self._connection:
            self._connection.outbox.send_nowait(message)

    async def _run(self, connection: _Connection, greets: bool) -> None:
        with connection.outbox, connection.unsent:
            try:
                async with self._connect() as opened, anyio.create_task_group() as tasks:
                    tasks.start_soon(self._write, link := link_over(opened), connection, greets)
                    async for each in link.received():
                        if isinstance(each, Unreadable):
                            self._note_unreadable(each, connection, tasks)
                        elif each.method:
                            self._hear(each)
                        else:
                            connection.answer(each)
                    self._end(connection, "the server has exited")
                    tasks.cancel_scope.cancel()
            except Exception as error:
                cause = first_cause(error)
                self._end(connection, str(cause).rstrip(".") or type(cause).__name__)

    async def _write(self, link: Link, connection: _Connection, greets: bool) -> None:
        if greets and self._handshake is not None:
            request = self.own_request("initialize", self._handshake)
            awaited = connection.awaited[request.id] = _Awaited(request)
            await link.send(request)
            await awaited.is_answered.wait()
            if "result" not in awaited.reply.data:
                raise ConnectionError(f"a new handshake failed: {awaited.reply.part('error').get('message')}")
            await link.send(Message({"jsonrpc": "2.0", "method": "notifications/initialized"}))
        async for message in connection.unsent:
            try:
                await link.send(message)
            except ValueError:  # the SDK checks a message's form
                if message.method and message.id is not None:
                    connection.answer(Message.error(message.id, "the request is not valid JSON-RPC.", PARSE_ERROR))

    def _note_unreadable(self, line: Unreadable, connection: _Connection, tasks: TaskGroup) -> None:
        """Fail a request whose reply is unreadable. Other lines are ignored, since many servers log to stdout."""
        if b'"jsonrpc"' not in line.line or (b'"method"' in line.line and b'"result"' not in line.line):
            return
        request_id = line.id
        if request_id is None and len(connection.awaited) == 1:
            request_id = next(iter(connection.awaited))

        async def fail() -> None:
            await anyio.sleep(_GRACE_SECONDS)
            if connection.awaited.get(request_id) is awaited:
                problem = f"the server's reply cannot be read: {line.problem}."
                connection.answer(Message.error(request_id, problem, PARSE_ERROR))

        if awaited := connection.awaited.get(request_id):
            tasks.start_soon(fail)

    def _end(self, connection: _Connection, reason: str) -> None:
        if self._connection is not connection:
            return
        self._connection = None
        told = f"{reason}. The next request connects anew, and what the server kept for this session is lost."
        with suppress(OSError):
            self._warn(told)
        for request_id in list(connection.awaited):
            connection.answer(Message.error(request_id, told))
