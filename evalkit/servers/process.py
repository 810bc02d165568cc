"""A server as a child process that leaves nothing behind."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import anyio
from pydantic import ValidationError

from evalkit.errors import EvalkitError, first_cause
from evalkit.redaction import keep_secret, redact
from evalkit.sandbox.marks import MARK, killing_marked
from evalkit.sandbox.workspace import LOG
from evalkit.servers.base import ServerFault
from evalkit.support.json_data import to_json

if TYPE_CHECKING:
    from mcp import Client

_GRACE_SECONDS = 1  # the line may be a log of the reply, with the reply itself just behind


class GarbleWatch:
    """Many servers also log to standard output, so only a line that looks like a reply ends a request early."""

    def __init__(self) -> None:
        self._waiting: dict[anyio.CancelScope, str | None] = {}  # each request, and the stray line that it saw
        self._server_logs = False

    async def on_message(self, message: object) -> None:
        """The client's `message_handler`."""
        if not isinstance(message, ValidationError):
            return
        written = message.errors()[0]["input"]
        line = written if isinstance(written, str) else to_json(written)
        for request in self._waiting if line.strip() else ():
            self._waiting[request] = line
            if _looks_like_reply(line):
                request.deadline = min(request.deadline, anyio.current_time() + _GRACE_SECONDS)

    async def around_request(self, message: Any, send: Any) -> Any:
        """The client's middleware."""
        request = anyio.CancelScope()
        self._waiting[request] = None
        try:
            with request:
                result = await send(message)
                if message.method == "tools/call" and self._waiting[request]:
                    self._server_logs = True
                return result
        except anyio.get_cancelled_exc_class():
            # Out of time. A stray line from a server that is not known to log was probably the reply.
            if self._server_logs or not self._waiting[request]:
                raise
        finally:
            line = self._waiting.pop(request)
        raise ServerFault(f"the server's reply cannot be read: {redact(line or '')[:200]}")


def _looks_like_reply(line: str) -> bool:
    if '"method"' in line and '"result"' not in line:
        return False
    return '"jsonrpc"' in line or (line.startswith("{") and '"id"' in line and '"result"' in line)


_KEPT_BYTES = 2**16


def variables(names: Iterable[str], key: str) -> dict[str, str]:
    """The values of the caller's variables, each of which is a secret from now on."""
    try:
        return {name: keep_secret(os.environ[name], name) for name in names}
    except KeyError as error:
        raise EvalkitError(f"{key} names the environment variable {error.args[0]}, which is not set.") from None


@asynccontextmanager
async def child_server(
    command: list[str], workspace: Path, env: dict[str, str], *, sandboxed: bool, mode: str = "auto"
) -> AsyncIterator["Client"]:
    from mcp import Client, StdioServerParameters, stdio_client
    from mcp.shared.exceptions import ConnectionClosedError

    env = env if sandboxed else {**env, MARK: str(workspace)}
    parameters = StdioServerParameters(command=command[0], args=command[1:], cwd=workspace, env=env)

    def client(mode: str) -> Client:
        if not sandboxed:  # the sandbox's process namespace ends with the server
            stack.enter_context(killing_marked(str(workspace)))
        watch = GarbleWatch()
        return Client(
            stdio_client(parameters, stack.enter_context(logging_to(workspace.parent / LOG))),
            mode=mode,
            cache=None,
            validate_tool_results=False,  # the session does that, off the event loop
            message_handler=watch.on_message,
            middleware=[watch.around_request],
        )

    async with AsyncExitStack() as stack:
        try:
            connected = await stack.enter_async_context(client(mode))
        except Exception as error:
            if mode != "auto" or not isinstance(first_cause(error), ConnectionClosedError):
                raise
            await stack.aclose()
            # Some servers exit when their first request is the newer `server/discover`, and not `initialize`.
            connected = await stack.enter_async_context(client("legacy"))
        yield connected


@contextmanager
def logging_to(log: Path) -> Iterator[TextIO]:
    """A pipe for a child's output. Only its end is kept, and written to `log` on leaving."""
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    end = bytearray()

    def drain() -> None:
        with suppress(BlockingIOError):
            end.extend(os.read(reading, 2**20))
            del end[:-_KEPT_BYTES]

    loop = asyncio.get_running_loop()
    loop.add_reader(reading, drain)
    with os.fdopen(writing, "w") as pipe:
        try:
            yield pipe
        finally:
            loop.remove_reader(reading)
            drain()
            os.close(reading)
            with suppress(OSError):  # on a full disk
                log.write_bytes(end)


def last_words(log: Path) -> str:
    return redact(log.read_text(errors="replace")).strip()[-600:] if log.exists() else ""
