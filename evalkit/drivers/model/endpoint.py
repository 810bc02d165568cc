"""One request through the provider's official SDK. Bodies stay plain JSON, so no layer can rewrite a schema."""

import json
import os
from importlib import import_module
from typing import Any

from evalkit.drivers.model.faults import Fault, FaultKind
from evalkit.drivers.model.keys import find_key, is_home
from evalkit.drivers.model.settings import ModelSettings
from evalkit.errors import EvalkitError
from evalkit.json_data import Json, to_json

CONNECT_SECONDS = 10.0


def import_extra(module: str, model: ModelSettings) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise EvalkitError(
            f"model={model.provider} needs the package {module}. In evalkit's folder: pip install '.[{model.sdk}]'"
        ) from None


class Endpoint:
    def __init__(self, model: ModelSettings) -> None:
        self.key = find_key(model)
        self._sdk = sdk = import_extra(model.sdk, model)
        self._client = (sdk.AsyncAnthropic if model.sdk == "anthropic" else sdk.AsyncOpenAI)(
            api_key=self.key.value or "none",  # given nothing, an SDK looks for credentials of its own
            base_url=model.endpoint,
            max_retries=0,
            timeout=sdk.Timeout(model.timeout, connect=min(model.timeout, CONNECT_SECONDS)),
        )
        withheld = [] if is_home(model) else _ambient_headers(model.sdk)
        self._headers = {name: sdk.omit for name in withheld if name.lower() != "authorization"}
        self._headers["Authorization"] = f"Bearer {self.key.value}" if self.key.value else sdk.omit
        self._reached = False

    async def post(self, path: str, body: Json) -> Json:
        import httpx2  # comes with either SDK

        try:
            response = await self._client.post(
                path, body=body, cast_to=httpx2.Response, options={"headers": self._headers}
            )
        except self._sdk.APIStatusError as error:
            self._reached = True
            body_or_text = error.body or error.response.reason_phrase
            raise Fault.from_response(error.status_code, body_or_text, error.response.headers) from None
        except self._sdk.APIConnectionError as error:
            cause = error.__cause__ or error
            absent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) and not self._reached
            reason = f"{type(cause).__name__}: {str(cause) or error.message}"
            raise Fault(FaultKind.UNREACHABLE if absent else FaultKind.TRANSIENT, reason) from None
        self._reached = True
        try:
            # Written out again, so that neither an escaped key nor half a surrogate pair gets any further.
            reply = json.loads(self.key.scrub(to_json(json.loads(response.text))).encode(errors="replace"))
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict):
            raise Fault(FaultKind.TRANSIENT, f"the reply is not a JSON object: {' '.join(response.text.split())}")
        return reply

    async def aclose(self) -> None:
        await self._client.close()


def _ambient_headers(sdk: str) -> list[str]:
    """Headers that an SDK fills from the environment. They may hold credentials, which are for its provider alone."""
    lines = os.environ.get(f"{sdk.upper()}_CUSTOM_HEADERS", "").split("\n")
    return ["OpenAI-Organization", "OpenAI-Project", *(line.split(":")[0].strip() for line in lines if ":" in line)]
