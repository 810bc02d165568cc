"""Any MCP server, over Streamable HTTP."""

import copy
import json
import random
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import httpx2
from mcp import Client, types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.streamable_http import streamable_http_client

from evalkit.errors import EvalkitError
from evalkit.redaction import redact
from evalkit.servers.backend import Backend, BackendReader
from evalkit.servers.base import Reader, Server, ServerFault
from evalkit.servers.client import connected
from evalkit.servers.oauth import described, stored_auth
from evalkit.servers.settings import HttpSettings, LocalSettings, OAuthSettings
from evalkit.servers.waits import wait
from evalkit.support.json_data import Json
from evalkit.support.placeholders import Values, fill, names_in, with_placeholders
from evalkit.tasks.task import TaskServer
from evalkit.variants.presentation import Presentation

_RETRIES = 6
_LONGEST_WAIT = 120
_MOST_REDIRECTS = 5
# An error with one of these codes and the request's id is the server's real answer, whatever its HTTP status.
_ANSWERS = (types.INVALID_PARAMS, types.INTERNAL_ERROR, types.HEADER_MISMATCH)
_MENDS = {
    401: "Log in with `evalkit login`, or give a valid credential with server.headers.Authorization=VARIABLE",
    403: "Check what the credential in server.headers may do",
    404: "Check server.url. In the middle of a trial, this means that the server has lost its session",
    405: "server.url must be a Streamable HTTP endpoint, often /mcp, and not the older /sse",
    429: "Lower concurrency",
}


class HttpClient(httpx2.AsyncClient):
    _redirects = 0  # in a row

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method != "POST":
            return await super().send(request, **options)
        try:
            return await self._post(request, **options)
        except OAuthError as error:
            if isinstance(error, AuthorizationRequiredError) and error.reason != "insufficient_scope":
                raise EvalkitError(f"The login has ended ({described(error)}). Run `evalkit login` again.") from None
            raise ServerFault(f"OAuth failed: {redact(described(error))}") from None

    async def _post(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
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
            return await self._checked(response, message)
        return response

    async def _checked(self, response: httpx2.Response, request: Json) -> httpx2.Response:
        await _require_reply(response, request)
        return response

    def _is_followed(self, response: httpx2.Response) -> bool:
        """Whether the SDK will follow this redirect: it must repeat the request on the same server, or over HTTPS."""
        if response.next_request is None:
            self._redirects = 0
            return False
        self._redirects += 1
        here, there = response.url, response.next_request.url
        stays = (there.netloc, there.userinfo) == (here.netloc, here.userinfo) and (
            there.scheme == here.scheme or (there.scheme == "https" and there.port is None)
        )
        return stays and response.status_code in (307, 308) and self._redirects <= _MOST_REDIRECTS


class _LastingClient(HttpClient):
    """The client for `evalkit serve`. It turns a fault into an error reply, so that the transport stays open."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            return await super().send(request, **options)
        except (ServerFault, EvalkitError) as fault:
            error = {"code": types.INTERNAL_ERROR, "message": f"evalkit serve: {fault}"}
            return httpx2.Response(502, json={"jsonrpc": "2.0", "id": None, "error": error}, request=request)

    async def _checked(self, response: httpx2.Response, request: Json) -> httpx2.Response:
        """Leave HTTP 400 and 404 to the SDK. They carry a JSON-RPC error, or mean that the session is lost."""
        if response.status_code not in (400, 404):
            return await super()._checked(response, request)
        if "mcp-session-id" in response.request.headers and b"session" in (await response.aread()).lower():
            response.status_code = 404  # many servers say that with 400
        return response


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
        problem += f" and {content_type or 'no content'}, which is not an MCP reply"
    if said := " ".join(redact(response.text)[:200].split()):
        problem += f": {said}"
    raise ServerFault(f"{problem}. {_MENDS[status]}" if status in _MENDS else problem)


@asynccontextmanager
async def http_streams(
    url: str, headers: dict[str, str], oauth: OAuthSettings, *, is_local: bool = False, outlives_faults: bool = False
) -> AsyncIterator[Any]:
    """Open the SDK's read and write streams. OAuth is used unless there is an Authorization header.

    A network or server fault closes the streams. With `outlives_faults`, it fails only its own request.

    A local server is reached without a proxy. Losing the connection to it also fails only that request, since the call
    itself may have ended the server.
    """
    auth = None if "authorization" in map(str.lower, headers) else await stored_auth(url, oauth)
    client = _LastingClient if outlives_faults else HttpClient
    async with (
        client(headers=headers, auth=auth, trust_env=not is_local, timeout=None) as http,  # sessions set deadlines
        streamable_http_client(
            url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=outlives_faults or is_local
        ) as streams,
    ):
        yield streams


class HttpServer(Server):
    """An HTTP server that is already running."""

    kind = "http"
    Settings = HttpSettings
    _values: Values = {}  # noqa: RUF012 (never changed in place)

    def __init__(self, settings: HttpSettings, folder: Path = Path()) -> None:
        settings.refuse_settings_of_a_command("url", "headers")
        self._settings: LocalSettings = settings
        self._folder = folder
        self.endpoint()

    def endpoint(self) -> tuple[str, dict[str, str], OAuthSettings]:
        """The URL, headers and OAuth settings. They are read for each connection, so that a plan holds no secret."""
        assert isinstance(self._settings, HttpSettings)
        return self._settings.url, self._settings.header_values(), self._settings.oauth

    def for_trial(self, values: Values, own: TaskServer | None) -> Self:
        server = copy.copy(super().for_trial(values, own))
        server._values = {name: values[name] for name in self.backend().placeholders & values.keys()}
        return server

    def backend(self) -> Backend:
        url, headers, _ = self.endpoint()
        return Backend(self._settings.overlap, is_shared=True, placeholders=frozenset(names_in([url, headers])))

    @asynccontextmanager
    async def connect(self, workspace: Path) -> AsyncIterator[Client]:
        async with connected(partial(self._streams, outlives_faults=False), self._settings.protocol) as client:
            yield client

    def transport(self, folder: Path) -> AbstractAsyncContextManager[Any]:
        return self._streams(outlives_faults=True)

    def _streams(self, *, outlives_faults: bool) -> AbstractAsyncContextManager[Any]:
        url, headers, oauth = self.endpoint()
        headers = {name: fill(value, self._values) for name, value in headers.items()}
        return http_streams(fill(url, self._values), headers, oauth, outlives_faults=outlives_faults)

    def steadied(self, advertised: Presentation, workspace: Path) -> Presentation:
        return Presentation.from_json(with_placeholders(advertised.to_json(), self._values))

    def reader(self) -> Reader:
        # evalkit cannot see why a remote connection closed, so that is never blamed on the agent.
        return BackendReader(self._settings.errors, self._settings.outages, tells_of_exit=False)

    def parts(self) -> dict[str, str]:
        return self._settings.parts(self._folder)
