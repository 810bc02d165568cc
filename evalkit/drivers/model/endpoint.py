"""A provider's endpoint: its key, its official SDK, and one request through that.

Bodies stay plain JSON, so no layer can rewrite a schema.
"""

import json
import os
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import anyio
import pydantic_core

from evalkit.drivers.model.faults import UNREADABLE, FaultKind, ProviderFault
from evalkit.drivers.model.sdks import connect, import_http, import_sdk
from evalkit.drivers.model.settings import FROM_VARIABLE, ModelSettings
from evalkit.drivers.model.wire import Wire
from evalkit.drivers.model.wire.base import Assembler
from evalkit.errors import EvalkitError
from evalkit.redaction import keep_secret
from evalkit.redaction.errors import redact_error
from evalkit.support.json_data import Json, to_json

_DOMAINS = {"bedrock": (".amazonaws.com", ".api.aws"), "vertex": (".googleapis.com",), "azure": (".azure.com",)}
_UNSEEN_THINKING = 10  # times the timeout, while the provider says that the model is reasoning
_CLOSING_SECONDS = 5.0  # for the token counts that follow a whole reply
_STALL_SECONDS = 30.0


@dataclass(frozen=True)
class Key:
    """An API key, and the environment variable that held it. Both are empty where none is sent."""

    variable: str | None = None
    value: str = field(default="", repr=False)

    def redact_error(self, message: str) -> str:
        return redact_error(message, self.value)


def is_home(model: ModelSettings) -> bool:
    """Whether the endpoint is one that the provider's or the platform's own environment variables are meant for."""
    url = urlsplit(model.endpoint)
    if model.platform:
        return not model.base_url or (url.scheme == "https" and str(url.hostname).endswith(_DOMAINS[model.platform]))
    return url[:2] == urlsplit(model.home)[:2]


def find_key(model: ModelSettings, group: str = "model") -> Key:
    variable = model.api_key_env or _usual_variable(model, group)
    if variable is None:
        return Key()
    value = os.environ.get(variable, "").strip()
    # A name in lower case may be a key that was pasted in the wrong place.
    name = variable if variable.isupper() else f"the variable that {group}.api_key_env names"
    if not value:
        raise EvalkitError(
            f"{group}={model.provider} needs an API key, but {name} is not set. "
            f"Export it, or give another variable's name as {group}.api_key_env=NAME."
        )
    if not re.fullmatch(r"[!-~]+", value):
        raise EvalkitError(f"The API key in {name} holds a space, a line break or a non-ASCII sign. Copy it again.")
    # Local servers take a word such as "ollama" for a key. Without the name, so short a value is no secret.
    return Key(variable, keep_secret(value, "" if model.is_local else "api_key"))


def _usual_variable(model: ModelSettings, group: str) -> str | None:
    if not model.preset.key_variable:
        return None
    variable = None  # Bedrock's and Vertex's SDKs find credentials themselves
    if model.platform == "azure":
        variable = model.preset.azure_key_variable
    elif model.platform is None:
        variable = model.preset.key_variable
    if not (is_home(model) or model.is_local):
        raise EvalkitError(
            f"{variable or 'Your cloud login'} is not sent to {model.endpoint} unless you say so. "
            f"Add {group}.api_key_env=NAME, with the name of the variable that holds that server's key."
        )
    return variable


def with_variables(value: Any, key: str) -> Any:
    """The settings under `key`, with each env:NAME replaced by that variable's value."""
    if isinstance(value, dict):
        return {name: with_variables(item, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, list):
        return [with_variables(item, key) for item in value]
    if not (isinstance(value, str) and (named := FROM_VARIABLE.fullmatch(value))):
        return value
    if not os.environ.get(named[1]):
        raise EvalkitError(f"{key} names the variable {named[1]}, which is not set. Export it.")
    return keep_secret(os.environ[named[1]], key)


class ReplyProgress:
    """How far one request's reply has come. Its `watchdog` cancels the request after too long a silence."""

    def __init__(self, timeout: float, assembler: Assembler | None) -> None:
        self.assembler = assembler  # None unless the reply is streamed
        self.written = 0
        self.stall: str | None = None
        self._timeout, self._last = timeout, anyio.current_time()
        self.watchdog = anyio.CancelScope(deadline=self._last + timeout)

    @property
    def silence(self) -> float:
        return anyio.current_time() - self._last

    def note(self, assembler: Assembler) -> None:
        """Move the watchdog's deadline after an event of the stream."""
        if assembler.written > self.written:
            self.written, self._last = assembler.written, anyio.current_time()
        if assembler.is_whole:
            self.watchdog.deadline = min(self.watchdog.deadline, anyio.current_time() + _CLOSING_SECONDS)
        else:
            self.watchdog.deadline = self._last + self._timeout * (_UNSEEN_THINKING if assembler.thinks_unseen else 1)

    def end(self, trial_seconds: float) -> None:
        """Set `stall` if the provider has been silent for so long that a timeout now would be its fault."""
        thinks = self.assembler is not None and self.assembler.thinks_unseen
        if self.silence >= (self._timeout if thinks else min(_STALL_SECONDS, trial_seconds / 2)):
            self.stall = f"the provider made no progress for {self.silence:.3g} s"


class Endpoint:
    """Sends requests, and turns every way in which one can fail into a ProviderFault."""

    def __init__(self, wire: Wire, key: Key) -> None:
        self.key, self._model, self._path = key, wire.model, wire.path
        self._sdk, self.http = import_sdk(wire.model), import_http(wire.model)
        self.api = connect(wire.model, key.value)
        withheld = [] if wire.model.preset.has_own_sdk and is_home(wire.model) else _ambient_headers(wire.model.sdk)
        self.headers = {name: self._sdk.omit for name in withheld if name.lower() != "authorization"}
        if not wire.model.platform:  # a platform's SDK signs its requests itself
            self.headers |= {"Authorization": self._sdk.omit} | (wire.headers(key.value) if key.value else {})
        self._reached = False

    async def post(self, request: Json, progress: ReplyProgress, headers: dict[str, str]) -> Json:
        """The reply's body, whether it came in one piece or as a stream."""
        try:
            with progress.watchdog:
                return _valid_unicode(await self._receive(request, progress, headers))
            silence = f"no progress for {progress.silence:.3g} s"
            if progress.assembler is None:  # it may be a long reply, and drawing again would favour short ones
                raise ProviderFault(FaultKind.TIMED_OUT, silence)
            raise ProviderFault(FaultKind.TRANSIENT, silence)
        except Exception as error:
            fault = self.fault(error)
            assembler = progress.assembler
            if fault.kind is FaultKind.TRANSIENT and assembler and assembler.is_whole:  # only the closing was lost
                return _valid_unicode(assembler.body())
            raise fault from None

    async def aclose(self) -> None:
        await self.api.close()

    async def _receive(self, request: Json, progress: ReplyProgress, headers: dict[str, str]) -> Json:
        # By default, OpenAI's SDK raises on an event with an error, and drops the token counts beside it.
        raw_events = {"stream_mode": "events"} if self._model.sdk == "openai" else {}
        # An SDK walks through a body in Python, but sends bytes as they are. A platform's SDK must edit the body.
        body: Json = {"body": request} if self._model.platform else {"content": pydantic_core.to_json(request)}
        stream = await self.api.post(
            self._path,
            **body,
            cast_to=object,
            options={"headers": headers | self.headers, **raw_events},
            stream=True,
            stream_cls=self._sdk.AsyncStream[object],
        )
        self._reached = True
        try:
            assembler = progress.assembler
            # Some servers answer in one piece, whatever was asked.
            if assembler is None or "stream" not in stream.response.headers.get("content-type", ""):
                await stream.response.aread()
                return _json_object(stream.response.text)
            async for event in stream:
                if event.get("error") and not assembler.reached_limit:  # OpenRouter reports the limit twice
                    if event.get("usage") and not assembler.is_whole:  # the failure comes with its bill
                        return dict(event)
                    raise ProviderFault.from_reply(event["error"])
                assembler.add(event)
                progress.note(assembler)
            if not assembler.is_whole:
                raise ProviderFault(FaultKind.TRANSIENT, "the reply broke off")
            return assembler.body()
        finally:
            with anyio.move_on_after(1, shield=True):
                await stream.close()

    def fault(self, error: Exception) -> ProviderFault:
        if isinstance(error, ProviderFault):
            return error
        if isinstance(error, self._sdk.APIStatusError) and error.status_code != 200:
            self._reached = True
            body = error.body or error.response.reason_phrase
            return ProviderFault.from_response(error.status_code, body, error.response.headers)
        if isinstance(error, self._sdk.APIConnectionError | self.http.RequestError):
            cause = error.__cause__ if isinstance(error, self._sdk.APIConnectionError) and error.__cause__ else error
            unsent = isinstance(cause, self.http.ConnectError | self.http.ConnectTimeout)
            kind = FaultKind.UNREACHABLE if unsent and not self._reached else FaultKind.TRANSIENT
            return ProviderFault(kind, f"{type(cause).__name__}: {str(cause) or error}", is_free=unsent)
        if isinstance(error, self._sdk.APIError):  # an event of the stream
            return ProviderFault.from_reply(error.body or error.message)
        if self._model.platform and not self._reached:  # each cloud's library has its own errors for credentials
            return ProviderFault(FaultKind.KEY, f"{type(error).__name__}: {error}", is_free=True)
        if isinstance(error, UNREADABLE):
            return ProviderFault(FaultKind.TRANSIENT, f"the reply cannot be read: {type(error).__name__}: {error}")
        raise error


def _json_object(text: str) -> Json:
    try:
        body: Any = json.loads(text)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise ProviderFault(FaultKind.TRANSIENT, f"the reply is not a JSON object: {' '.join(text.split())}")
    return body


def _valid_unicode(body: Json) -> Json:
    """Join the surrogate pairs that a stream split, and replace any half that is left."""
    if "\\ud" not in (escaped := json.dumps(body)):
        return body
    valid: Json = json.loads(to_json(json.loads(escaped)).encode(errors="replace"))
    return valid


def _ambient_headers(sdk: str) -> list[str]:
    """Headers that an SDK fills from the environment. They may hold credentials, which are for its provider alone."""
    lines = os.environ.get(f"{sdk.upper()}_CUSTOM_HEADERS", "").split("\n")
    return ["OpenAI-Organization", "OpenAI-Project", *(line.split(":")[0].strip() for line in lines if ":" in line)]
