"""A server as a child process that leaves nothing behind."""

import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from evalkit.errors import EvalkitError
from evalkit.servers.workspace import LOG

if TYPE_CHECKING:
    from mcp import Client

MARK = "EVALKIT_TRIAL"


def variables(names: Iterable[str], key: str) -> dict[str, str]:
    try:
        return {name: os.environ[name] for name in names}
    except KeyError as error:
        raise EvalkitError(f"{key} names the environment variable {error.args[0]}, which is not set.") from None


@asynccontextmanager
async def child_server(
    command: list[str], workspace: Path, env: dict[str, str], *, sandboxed: bool, mode: str = "auto"
) -> AsyncIterator["Client"]:
    from mcp import Client, StdioServerParameters, stdio_client

    env = env if sandboxed else {**env, MARK: str(workspace)}
    parameters = StdioServerParameters(command=command[0], args=command[1:], cwd=workspace, env=env)
    try:
        # A real file: the SDK's default, sys.stderr, has no descriptor in Jupyter.
        with (workspace.parent / LOG).open("w") as log:
            async with Client(stdio_client(parameters, log), mode=mode, cache=None) as client:
                yield client
    finally:
        if not sandboxed:  # the sandbox's process namespace ends with the server
            _kill_marked(str(workspace))


def _kill_marked(mark: str) -> None:
    """The SDK stops the server only. Its children inherit the mark, even those that leave its process group."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == mark:
                process.kill()
