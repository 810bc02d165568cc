"""Any MCP server, over stdio or Streamable HTTP. These run outside Console's sandbox."""

import os
import shlex
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from evalkit.calls import Call, Outcome
from evalkit.config.servers import HttpSettings, StdioSettings
from evalkit.errors import EvalkitError
from evalkit.servers.process import child_server, variables
from evalkit.variants.presentation import Json
from evalkit.variants.schemas import schema_problem

if TYPE_CHECKING:
    from mcp import Client


class PlainReader:
    def read(self, call: Call, schema: Json) -> None:
        call.printed = call.output
        if not call.is_error:
            call.outcome = Outcome.OK
        else:  # MCP reports bad arguments and a tool's own failure alike
            call.outcome = Outcome.INVALID if schema_problem(call.arguments, schema) else Outcome.EXCEPTION


class StdioServer:
    def __init__(self, settings: StdioSettings) -> None:
        self._settings = settings
        program, *arguments = settings.command
        # evalkit's own environment comes first, whether or not it is activated.
        search = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        if not (found := shutil.which(Path(program).expanduser() if "/" in program else program, path=search)):
            found = shutil.which(Path(program).absolute())
        if not found:
            raise EvalkitError(f"server.command: cannot find the program {program!r}. Is it installed, and on PATH?")
        # The server starts in the trial's workspace, where `server.py` would not be found.
        self._command = [str(Path(found).absolute()), *(_anchored(argument) for argument in arguments)]
        variables(settings.env, "server.env")

    def connect(self, workspace: Path) -> AbstractAsyncContextManager["Client"]:
        return child_server(self._command, workspace, variables(self._settings.env, "server.env"), sandboxed=False)

    def reader(self) -> PlainReader:
        return PlainReader()

    def parts(self) -> dict[str, str]:
        return {"command": shlex.join(self._settings.command)}


class HttpServer:
    def __init__(self, settings: HttpSettings) -> None:
        self._settings = settings
        variables(settings.headers.values(), "server.headers")

    @asynccontextmanager
    async def connect(self, workspace: Path) -> AsyncIterator["Client"]:
        import httpx2
        from mcp import Client
        from mcp.client.streamable_http import streamable_http_client

        values = variables(self._settings.headers.values(), "server.headers")
        headers = {header: values[name].strip() for header, name in self._settings.headers.items()}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=None) as http,  # the session sets the deadlines
            Client(streamable_http_client(self._settings.url, http_client=http), cache=None) as client,
        ):
            yield client

    def reader(self) -> PlainReader:
        return PlainReader()

    def parts(self) -> dict[str, str]:
        url = urlsplit(self._settings.url)  # a restarted server often has another port
        return {"address": f"{url.hostname}{url.path}"}


def _anchored(argument: str) -> str:
    path = Path(argument).expanduser() if argument.startswith("~/") else Path(argument)
    return str(path.absolute()) if os.path.isfile(path) else argument  # noqa: PTH113 (takes any string)
