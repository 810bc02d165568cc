"""Runs a server as a child process, and leaves nothing running afterwards.

The SDK's own transport reports neither how the process ended nor that a reply was unreadable. evalkit needs both to
decide who is to blame.
"""

import os
import signal
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import anyio
from anyio.abc import Process, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp import Client, types
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage

from evalkit.redaction import redact
from evalkit.sandbox.processes import MARK, killing_marked, logging_to
from evalkit.sandbox.workspace import LOG
from evalkit.servers.client import client_side, connected
from evalkit.servers.settings import Revision

_GRACE_SECONDS = 1  # an unreadable line may be a log of the reply, with the reply itself just behind
_EXIT_SECONDS = 2  # after its input has closed, and again after SIGTERM
_LONGEST_LINE = 2**30


def child_server(
    command: list[str], workspace: Path, env: dict[str, str], *, sandboxed: bool, revision: Revision | None = None
) -> AbstractAsyncContextManager[Client]:
    return connected(partial(_transport, command, workspace, env, sandboxed), revision)


@contextmanager
def child_setting(workspace: Path, env: dict[str, str], *, sandboxed: bool) -> Iterator[tuple[dict[str, str], TextIO]]:
    """Yield a server's full environment and its log file. On exit, any process that it started is gone."""
    with ExitStack() as stack:
        if not sandboxed:  # a sandbox's process namespace ends with the server
            env = {MARK: os.urandom(8).hex()} | env
            stack.enter_context(killing_marked(env[MARK]))
        yield get_default_environment() | env, stack.enter_context(logging_to(workspace.parent / LOG))


@asynccontextmanager
async def _transport(command: list[str], workspace: Path, env: dict[str, str], sandboxed: bool) -> AsyncIterator[Any]:
    with child_setting(workspace, env, sandboxed=sandboxed) as (env, log):
        process = await anyio.open_process(command, cwd=workspace, env=env, stderr=log, start_new_session=True)
        async with anyio.create_task_group() as tasks:
            pipes = _Pipes(process, tasks)
            try:
                yield pipes.incoming, pipes.outgoing
            finally:
                with anyio.CancelScope(shield=True):
                    await pipes.close()
                tasks.cancel_scope.cancel()


class _Pipes:
    """Carries messages to and from the process, one on each line."""

    def __init__(self, process: Process, tasks: TaskGroup) -> None:
        self._process, self._tasks, self._side = process, tasks, client_side.get()
        self._to_client, self.incoming = anyio.create_memory_object_stream[SessionMessage](0)
        self.outgoing, self._from_client = anyio.create_memory_object_stream[SessionMessage](0)
        self._unanswered: dict[types.RequestId | None, str] = {}  # the method of each request, by its id
        self._logs_during_calls = False  # it has answered a call after a stray line, so such lines are logs
        self._is_closing = False
        tasks.start_soon(self._read)
        tasks.start_soon(self._write)

    async def close(self) -> None:
        assert self._process.stdin
        self._is_closing = True
        for stream in (self.incoming, self.outgoing, self._to_client, self._from_client):
            stream.close()
        with anyio.move_on_after(_GRACE_SECONDS), suppress(OSError, anyio.BrokenResourceError):
            await self._process.stdin.aclose()
        for number in (signal.SIGTERM, signal.SIGKILL):
            if await self._has_exited():
                break
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)
        with anyio.move_on_after(_EXIT_SECONDS), suppress(OSError):
            await self._process.aclose()

    async def _has_exited(self) -> bool:
        """Wait briefly for the process to exit. `Process.wait` would also wait for children that hold the pipes."""
        with anyio.move_on_after(_EXIT_SECONDS):
            while self._process.returncode is None:
                await anyio.sleep(0.003)
        return self._process.returncode is not None

    async def _write(self) -> None:
        assert self._process.stdin
        with suppress(anyio.ClosedResourceError):
            async for each in self._from_client:
                if isinstance(each.message, types.JSONRPCRequest):
                    self._unanswered[each.message.id] = each.message.method
                line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
                try:
                    await self._process.stdin.send(f"{line}\n".encode())
                except (anyio.BrokenResourceError, OSError):
                    await self._end()

    async def _read(self) -> None:
        assert self._process.stdout
        lines = BufferedByteReceiveStream(self._process.stdout)
        with suppress(anyio.IncompleteRead, anyio.ClosedResourceError, anyio.BrokenResourceError, OSError):
            while True:
                line = await lines.receive_until(b"\n", _LONGEST_LINE)
                try:
                    message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                except ValueError:  # many servers also log to standard output
                    if _looks_like_reply(text := line.decode(errors="replace")):
                        self._tasks.start_soon(self._fail, set(self._unanswered), text)
                    elif text.strip() and not self._logs_during_calls:
                        calls = [(self, id) for id, method in self._unanswered.items() if method == "tools/call"]
                        self._side.stray_lines |= dict.fromkeys(calls, redact(text).strip()[:200])
                    continue
                await self._deliver(message)
        await self._end()

    async def _end(self) -> None:
        if not self._is_closing and await self._has_exited():
            self._side.exit_status = self._process.returncode
        self._to_client.close()

    async def _fail(self, requests: set[types.RequestId | None], line: str) -> None:
        await anyio.sleep(_GRACE_SECONDS)
        error = types.ErrorData(code=types.PARSE_ERROR, message=redact(line)[:200])
        for request in requests & self._unanswered.keys():
            await self._deliver(types.JSONRPCError(jsonrpc="2.0", id=request, error=error))

    async def _deliver(self, message: types.JSONRPCMessage) -> None:
        if isinstance(message, types.JSONRPCResponse | types.JSONRPCError):
            self._unanswered.pop(message.id, None)
            self._logs_during_calls |= bool(self._side.stray_lines.pop((self, message.id), None))
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            await self._to_client.send(SessionMessage(message))


def _looks_like_reply(line: str) -> bool:
    if '"method"' in line and '"result"' not in line:
        return False
    return '"jsonrpc"' in line or (line.startswith("{") and '"id"' in line and '"result"' in line)
