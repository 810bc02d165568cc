"""An HTTP server that a command starts. Each trial gets its own, in a sandbox and on a free port."""

import os
import random
import re
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import anyio
import httpx2
from anyio.abc import Process
from mcp import Client

from evalkit.servers.base import ServerFault
from evalkit.servers.client import client_side, connected
from evalkit.servers.http import http_streams
from evalkit.servers.process import child_setting
from evalkit.servers.settings import HttpSettings
from evalkit.servers.stdio import StdioServer
from evalkit.support.placeholders import PORT, fill
from evalkit.variants.presentation import Presentation

_PORTS = range(10_000, 32_000)  # below those that the system gives to outgoing connections
_POLL_SECONDS = 0.03
_EXIT_SECONDS = 2


class StartedHttpServer(StdioServer):
    """Takes the place of `HttpServer` when there is a `server.command`."""

    _settings: HttpSettings
    _port = "0"  # of this trial's copy of the server

    def steadied(self, advertised: Presentation, workspace: Path) -> Presentation:
        """Replace this trial's port with `{port}`, in case the server's texts name its own address."""
        text = re.sub(rf"(?<=[\w\]]:){self._port}\b", "{port}", advertised.to_json())
        return super().steadied(Presentation.from_json(text), workspace)

    @asynccontextmanager
    async def transport(self, folder: Path) -> AsyncIterator[Any]:
        with _free_port() as port:
            words, env, cwd = self._as_a_client_would_start_it({PORT: port})
            url = fill(self._settings.url, {PORT: port})
            async with (
                _serving(url, words, cwd, os.environ | env, sys.stderr),
                self._streams(url, outlives_faults=True) as streams,
            ):
                yield streams

    @asynccontextmanager
    async def _connection(self, workspace: Path, to_install: bool) -> AsyncIterator[Client]:
        async with AsyncExitStack() as stack:
            self._port = stack.enter_context(_free_port())
            values = {**self._values, PORT: self._port}
            words, env = await anyio.to_thread.run_sync(self._in_sandbox, workspace, to_install, values)
            env, log = stack.enter_context(child_setting(workspace, env, sandboxed=self._settings.sandbox))
            url = fill(self._settings.url, values)
            process = await stack.enter_async_context(_serving(url, words, workspace, env, log))
            await stack.enter_async_context(_noting_exit(process))
            yield await stack.enter_async_context(connected(partial(self._streams, url), self._settings.protocol))

    def _streams(self, url: str, *, outlives_faults: bool = False) -> Any:
        return http_streams(
            url, self._settings.header_values(), self._settings.oauth, is_local=True, outlives_faults=outlives_faults
        )


@contextmanager
def _free_port() -> Iterator[str]:
    """Reserve a free TCP port. Holding the UDP port of the same number keeps trials in other processes off it."""
    for port in random.SystemRandom().sample(_PORTS, 200):
        with ExitStack() as stack:
            try:
                stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", port))
                with socket.socket() as probe:
                    probe.bind(("", port))
            except OSError:
                continue
            yield str(port)
            return
    raise ServerFault("no port is free")


@asynccontextmanager
async def _serving(url: str, words: list[str], cwd: Path, env: dict[str, str], log: TextIO) -> AsyncIterator[Process]:
    """Run the server, and yield once it answers. Its stdin stays open, since some servers exit when that closes."""
    process = await anyio.open_process(
        words, cwd=cwd, env=env, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
    )
    try:
        await _until_it_answers(url, process)
        yield process
    finally:
        with anyio.CancelScope(shield=True):
            for number in (signal.SIGTERM, signal.SIGKILL):
                if process.returncode is None:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(process.pid, number)
                with anyio.move_on_after(_EXIT_SECONDS):
                    await process.wait()
            await process.aclose()


@asynccontextmanager
async def _noting_exit(process: Process) -> AsyncIterator[None]:
    """Tell the session whether and how the process ends, which decides who is blamed for a lost connection."""
    side, ended = client_side.get(), anyio.Event()

    async def watch() -> None:
        while process.returncode is None:  # `Process.wait` would also wait for children that hold its input
            await anyio.sleep(_POLL_SECONDS)
        side.exit_status = process.returncode
        ended.set()

    async def has_exited() -> bool:
        with anyio.move_on_after(_EXIT_SECONDS):
            await ended.wait()
        return ended.is_set()

    side.has_exited = has_exited
    async with anyio.create_task_group() as group:
        group.start_soon(watch)
        yield
        group.cancel_scope.cancel()


async def _until_it_answers(url: str, process: Process) -> None:
    """Wait until the server answers, with no deadline. No credential is sent, so TLS is not verified here."""
    async with httpx2.AsyncClient(trust_env=False, verify=False) as http:
        while process.returncode is None:
            with suppress(httpx2.TransportError):
                async with http.stream("OPTIONS", url) as response:
                    if response.status_code not in (502, 503):
                        return
            await anyio.sleep(_POLL_SECONDS)
    raise ServerFault(f"the server exited with status {process.returncode} before it answered at {url}")
