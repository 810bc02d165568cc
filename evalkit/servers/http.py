"""Any MCP server, over Streamable HTTP."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.servers.base import Server
from evalkit.servers.process import variables
from evalkit.servers.settings import HttpSettings

if TYPE_CHECKING:
    from mcp import Client


class HttpServer(Server):
    kind = "http"
    Settings = HttpSettings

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

    def parts(self) -> dict[str, str]:
        return {"url": self._settings.url}
