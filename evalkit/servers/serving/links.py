"""One connection to the server behind the proxy: a child process, or the SDK's transport."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import anyio
from anyio.abc import Process

from evalkit.servers.serving.messages import Message, Unreadable, messages

_EXIT_SECONDS = 2  # after its input has closed, and again after SIGTERM


@runtime_checkable
class Link(Protocol):
    def received(self) -> AsyncIterator[Message | Unreadable]:
        """The server's messages, until the connection ends."""
        ...

    async def send(self, message: Message) -> None: ...


@asynccontextmanager
async def plain_child(command: list[str], env: dict[str, str], cwd: Path) -> AsyncIterator[Link]:
    """Start a server with this process's environment and stderr, and no sandbox.

    The SDK's stdio client is not used: it drops an unreadable reply, so that call would never be answered.
    """
    process = await anyio.open_process(command, env=os.environ | env, cwd=cwd, stderr=None)
    try:
        yield _Pipes(process)
    finally:
        with anyio.CancelScope(shield=True):
            await _stop(process)


async def _stop(process: Process) -> None:
    assert process.stdin
    with anyio.move_on_after(_EXIT_SECONDS), suppress(OSError, anyio.BrokenResourceError):
        await process.stdin.aclose()
        await process.wait()
    with suppress(ProcessLookupError):
        process.terminate()
    with anyio.move_on_after(_EXIT_SECONDS), suppress(OSError, anyio.BrokenResourceError):
        await process.wait()
    with anyio.move_on_after(0), suppress(OSError, anyio.BrokenResourceError):
        await process.aclose()  # kills it, since the scope is cancelled


class _Pipes:
    def __init__(self, process: Process) -> None:
        assert process.stdin
        assert process.stdout
        self._input, self._output = process.stdin, process.stdout

    def received(self) -> AsyncIterator[Message | Unreadable]:
        return messages(self._output)

    async def send(self, message: Message) -> None:
        try:
            await self._input.send(message.encoded())
        except (OSError, anyio.BrokenResourceError):
            await anyio.sleep(_EXIT_SECONDS)  # its last replies are still to be read
            raise ConnectionError("the server has closed its input") from None


def link_over(opened: Any) -> Link:
    """A `Link` over the connection that `Server.transport` opened."""
    if isinstance(opened, Link):
        return opened
    from evalkit.servers.serving.sdk_link import SdkLink  # the SDK takes most of a second to import

    return SdkLink(*opened)
