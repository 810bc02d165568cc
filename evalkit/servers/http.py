"""Any MCP server, over Streamable HTTP."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.redaction import keep_secret
from evalkit.servers.base import Reader, Server
from evalkit.servers.process import variables
from evalkit.servers.settings import HttpSettings

if TYPE_CHECKING:
    from mcp import Client


class _HttpReader(Reader):
    tells_of_exit = False  # a closed connection is the network's or the host's doing, for all that evalkit can tell


class HttpServer(Server):
    kind = "http"
    Settings = HttpSettings

    def __init__(self, settings: HttpSettings) -> None:
        self._settings = settings
        self.endpoint()

    def endpoint(self) -> tuple[str, dict[str, str]]:
        """The URL and the headers. They are read for each connection, so that a plan holds no secret."""
        names = self._settings.headers
        values = variables(names.values(), "server.headers")
        return self._settings.url, {header: keep_secret(values[name].strip(), header) for header, name in names.items()}

    @asynccontextmanager
    async def connect(self, workspace: Path) -> AsyncIterator["Client"]:
        from mcp import Client
        from mcp.client.streamable_http import streamable_http_client

        from evalkit.servers.http_client import HttpClient

        url, headers = self.endpoint()
        async with HttpClient(headers=headers, timeout=None) as http:  # the session sets the deadlines
            transport = streamable_http_client(url, http_client=http, max_sse_event_size=None)
            async with Client(transport, cache=None, validate_tool_results=False) as client:
                yield client

    def reader(self) -> Reader:
        return _HttpReader()

    def parts(self) -> dict[str, str]:
        return {"url": self._settings.url}
