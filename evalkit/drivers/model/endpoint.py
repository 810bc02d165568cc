"""One request through the provider's official SDK. Bodies stay plain JSON, so no layer can rewrite a schema."""

import json
import os
from typing import Any

import anyio

from evalkit.drivers.model.access import Key, import_sdk, is_home, open_client
from evalkit.drivers.model.faults import UNREADABLE, Fault, FaultKind
from evalkit.drivers.model.wire import Wire
from evalkit.drivers.model.wire.streams import Assembler
from evalkit.support.json_data import Json, to_json

_UNSEEN_THINKING = 10  # times the timeout, while the provider says that the model is reasoning
_CLOSING_SECONDS = 5.0  # for the token counts that follow a whole reply
_STALL_SECONDS = 30.0


class Progress:
    """Of one request. Its `watchdog` cancels the request after too long a silence."""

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
        """After each event of the stream."""
        if assembler.written > self.written:
            self.written, self._last = assembler.written, anyio.current_time()
        if assembler.is_whole:
            self.watchdog.deadline = min(self.watchdog.deadline, anyio.current_time() + _CLOSING_SECONDS)
        else:
            self.watchdog.deadline = self._last + self._timeout * (_UNSEEN_THINKING if assembler.thinks_unseen else 1)

    def end(self, trial_seconds: float) -> None:
        """Set `stall` if a deadline at this moment is due to the provider's silence, and not to the model's work."""
        thinks = self.assembler is not None and self.assembler.thinks_unseen
        if self.silence >= (self._timeout if thinks else min(_STALL_SECONDS, trial_seconds / 2)):
            self.stall = f"the provider made no progress for {self.silence:.3g} s"


class Endpoint:
    def __init__(self, wire: Wire, key: Key) -> None:
        self.key, self._model, self._path = key, wire.model, wire.path
        self._sdk = import_sdk(wire.model)
        self._client = open_client(wire.model, key.value)
        withheld = [] if is_home(wire.model) else _ambient_headers(wire.model.sdk)
        self._headers = {name: self._sdk.omit for name in withheld if name.lower() != "authorization"}
        if not wire.model.platform:  # a platform's client signs its requests itself
            self._headers |= {"Authorization": self._sdk.omit} | (wire.headers(key.value) if key.value else {})
        self._reached = False

    async def post(self, request: Json, progress: Progress, headers: dict[str, str]) -> Json:
        """The reply's body, whether it came in one piece or as a stream."""
        try:
            with progress.watchdog:
                return _valid_unicode(await self._receive(request, progress, headers))
            silence = f"no progress for {progress.silence:.3g} s"
            if progress.assembler is None:  # it may be a long reply, and drawing again would favour short ones
                raise Fault(FaultKind.TIMED_OUT, silence)
            raise Fault(FaultKind.TRANSIENT, silence)
        except Exception as error:
            fault = error if isinstance(error, Fault) else self._fault(error)
            assembler = progress.assembler
            if fault.kind is FaultKind.TRANSIENT and assembler and assembler.is_whole:  # only the closing was lost
                return _valid_unicode(assembler.body())
            raise fault from None

    async def aclose(self) -> None:
        await self._client.close()

    async def _receive(self, request: Json, progress: Progress, headers: dict[str, str]) -> Json:
        stream = await self._client.post(
            self._path,
            body=request,
            cast_to=object,
            options={"headers": headers | self._headers},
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
                if event.get("error"):
                    raise Fault.from_reply(event["error"])
                assembler.add(event)
                progress.note(assembler)
            if not assembler.is_whole:
                raise Fault(FaultKind.TRANSIENT, "the reply broke off")
            return assembler.body()
        finally:
            with anyio.move_on_after(1, shield=True):
                await stream.close()

    def _fault(self, error: Exception) -> Fault:
        import httpx2  # comes with either SDK

        if isinstance(error, self._sdk.APIStatusError) and error.status_code != 200:
            self._reached = True
            body = error.body or error.response.reason_phrase
            return Fault.from_response(error.status_code, body, error.response.headers)
        if isinstance(error, self._sdk.APIConnectionError | httpx2.RequestError):
            cause = error.__cause__ if isinstance(error, self._sdk.APIConnectionError) and error.__cause__ else error
            unsent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
            kind = FaultKind.UNREACHABLE if unsent and not self._reached else FaultKind.TRANSIENT
            return Fault(kind, f"{type(cause).__name__}: {str(cause) or error}", is_free=unsent)
        if isinstance(error, self._sdk.APIError):  # an event of the stream
            return Fault.from_reply(error.body or error.message)
        if self._model.platform and not self._reached:  # each cloud's library has its own errors for credentials
            return Fault(FaultKind.KEY, f"{type(error).__name__}: {error}", is_free=True)
        if isinstance(error, UNREADABLE):
            return Fault(FaultKind.TRANSIENT, f"the reply cannot be read: {type(error).__name__}: {error}")
        raise error


def _json_object(text: str) -> Json:
    try:
        body: Any = json.loads(text)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise Fault(FaultKind.TRANSIENT, f"the reply is not a JSON object: {' '.join(text.split())}")
    return body


def _valid_unicode(body: Json) -> Json:
    """Join the surrogate pairs that a stream split, and replace any half that is left."""
    valid: Json = json.loads(to_json(json.loads(json.dumps(body))).encode(errors="replace"))
    return valid


def _ambient_headers(sdk: str) -> list[str]:
    """Headers that an SDK fills from the environment. They may hold credentials, which are for its provider alone."""
    lines = os.environ.get(f"{sdk.upper()}_CUSTOM_HEADERS", "").split("\n")
    return ["OpenAI-Organization", "OpenAI-Project", *(line.split(":")[0].strip() for line in lines if ":" in line)]
