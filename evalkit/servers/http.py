"""Any MCP server, over Streamable HTTP."""

import json
import random
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from evalkit.redaction import keep_secret, redact
from evalkit.servers.base import Reader, Server, ServerFault
from evalkit.servers.client import connected
from evalkit.servers.settings import HttpSettings, variables
from evalkit.servers.waits import wait
from evalkit.support.json_data import Json

_RETRIES = 6
_LONGEST_WAIT = 120
_MOST_REDIRECTS = 5
# With the request's id, these come from the server's MCP layer, whatever HTTP status carries them.
_ANSWERS = (types.INVALID_PARAMS, types.INTERNAL_ERROR, types.HEADER_MISMATCH)
_MENDS = {
    401: "Give a valid credential with server.headers.Authorization=VARIABLE",
    403: "Check what the credential in server.headers may do",
    404: "Check server.url; during a trial, the server has lost its session",
    405: "server.url must be a Streamable HTTP endpoint, often /mcp, and not the older /sse",
    429: "Lower concurrency",
}


class HttpClient(httpx2.AsyncClient):
    _redirects = 0  # in a row

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        if request.method != "POST":
            return response
        for retry in range(_RETRIES):
            if response.status_code != 429:
                break
            await response.aclose()
            await wait(_pause(response, retry))
            response = await super().send(request, **options)
        message = json.loads(await request.aread())
        needs_reply = "id" in message and "method" in message
        # A server that does not know `server/discover` may refuse it in any way, and the SDK then tries `initialize`.
        may_be_refused = message.get("method") == "server/discover" and response.status_code != 429
        if needs_reply and not may_be_refused and not self._is_followed(response):
            await _require_reply(response, message)
        return response

    def _is_followed(self, response: httpx2.Response) -> bool:
        """The SDK follows a redirect that repeats the request on the same server, or moves it there to HTTPS."""
        if response.next_request is None:
            self._redirects = 0
            return False
        self._redirects += 1
        here, there = response.url, response.next_request.url
        stays = (there.netloc, there.userinfo) == (here.netloc, here.userinfo) and (
            there.scheme == here.scheme or (there.scheme == "https" and there.port is None)
        )
        return stays and response.status_code in (307, 308) and self._redirects <= _MOST_REDIRECTS


def _pause(response: httpx2.Response, retry: int) -> float:
    asked = response.headers.get("retry-after", "")
    return min(float(asked) if asked.isdecimal() else 2**retry * random.uniform(1, 1.5), _LONGEST_WAIT)


async def _require_reply(response: httpx2.Response, request: Json) -> None:
    status, content_type = response.status_code, response.headers.get("content-type", "").lower()
    is_json = content_type.startswith("application/json")
    if response.is_success and status != 202 and (is_json or content_type.startswith("text/event-stream")):
        return
    await response.aread()
    with suppress(ValueError, LookupError, TypeError):
        body = response.json()
        is_answer = status in (400, 422, 500) and body["id"] == request["id"] and body["error"]["code"] in _ANSWERS
        if is_json and (is_answer or body["error"]["code"] == types.UNSUPPORTED_PROTOCOL_VERSION):
            return
    problem = f"the server answered {request['method']} with HTTP {status} {response.reason_phrase}"
    if response.has_redirect_location:
        problem += f", a redirect to {response.headers['location']}"
    elif response.is_success:
        problem += f" and {content_type or 'no content'}, which is no MCP reply"
    if said := " ".join(redact(response.text)[:200].split()):
        problem += f": {said}"
    raise ServerFault(f"{problem}. {_MENDS[status]}" if status in _MENDS else problem)


class _HttpReader(Reader):
    tells_of_exit = False  # a closed connection is the network's or the host's doing, for all that evalkit can tell


class HttpServer(Server):
    kind = "http"
    Settings = HttpSettings

    def __init__(self, settings: HttpSettings) -> None:
        self._settings = settings
        self.takes_turns, self._revision = not settings.overlap, settings.protocol
        self.endpoint()

    def endpoint(self) -> tuple[str, dict[str, str]]:
        """The URL and the headers. They are read for each connection, so that a plan holds no secret."""
        names = self._settings.headers
        values = variables(names.values(), "server.headers")
        return self._settings.url, {header: keep_secret(values[name].strip(), header) for header, name in names.items()}

    @asynccontextmanager
    async def connect(self, workspace: Path) -> AsyncIterator[Client]:
        async with connected(partial(self.transport, workspace), self._revision) as client:
            yield client

    @asynccontextmanager
    async def transport(self, folder: Path) -> AsyncIterator[Any]:
        url, headers = self.endpoint()
        async with (
            HttpClient(headers=headers, timeout=None) as http,  # the session sets the deadlines
            streamable_http_client(url, http_client=http, max_sse_event_size=None) as streams,
        ):
            yield streams

    def reader(self) -> Reader:
        return _HttpReader()

    def notes(self) -> Iterator[str]:
        yield from super().notes()
        if self.takes_turns:
            yield "trials that execute its tools run one at a time. If it keeps no state, give server.overlap=true."

    def parts(self) -> dict[str, str]:
        return {"url": self._settings.url} | ({"protocol": self._revision} if self._revision else {})
