"""What a failed request means: whose fault it was, and whether trying again can help."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any, Self

from evalkit.json_data import to_json


class FaultKind(Enum):
    TRANSIENT = auto()  # a rate limit, an overload, a dropped connection
    UNREACHABLE = auto()
    KEY = auto()
    NOT_FOUND = auto()
    BILLING = auto()
    MALFORMED_CALL = auto()  # the server could not parse what its own model wrote
    STALE_REASONING = auto()  # earlier reasoning is signed for other tools than the request now has
    CONTEXT_FULL = auto()
    REFUSED = auto()
    IMAGE = auto()
    REJECTED = auto()  # any other objection to the request


# Providers agree on neither statuses nor codes, so each kind is known by its words. The first match counts, and a
# malformed call comes first because that message quotes the model, which may have written anything.
_SIGNS = [
    (
        FaultKind.MALFORMED_CALL,
        (500,),
        r"failed to parse (input|tool call)|error parsing tool call|model produced output",
    ),
    (FaultKind.MALFORMED_CALL, (400,), r"tool_use_failed"),
    (FaultKind.STALE_REASONING, (400,), r"bound to a different conversation"),
    (FaultKind.BILLING, (400, 403, 429), r"insufficient_quota|spend_limit_reached|billing_error|credit balance"),
    (FaultKind.BILLING, (400,), r"usage limits"),
    (
        FaultKind.CONTEXT_FULL,
        (400, 413, 422),
        r"exceed.{0,30}context|context.{0,30}exceeded|maximum (context|model) length",
    ),
    (FaultKind.CONTEXT_FULL, (400, 413), r"(prompt|input) is too long|request_too_large"),
    (FaultKind.REFUSED, (400, 403), r"invalid_prompt|content_filter|(bio|cyber)_policy|policy_violation|was flagged"),
    (FaultKind.IMAGE, (400, 404, 422, 500), r"image.input|image_url|support (images|vision)|not a multimodal"),
    (FaultKind.KEY, (400,), r"api.key.(not.valid|invalid)|(invalid|incorrect).api.key"),
    (FaultKind.NOT_FOUND, (400,), r"model_not_found|not a valid model|invalid.model\b"),
]
_BY_STATUS = {
    401: FaultKind.KEY,
    402: FaultKind.BILLING,
    403: FaultKind.KEY,
    404: FaultKind.NOT_FOUND,
    405: FaultKind.NOT_FOUND,
}


class Fault(Exception):
    def __init__(self, kind: FaultKind, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind, self.message, self.retry_after = kind, message, retry_after

    @classmethod
    def from_response(cls, status: int, body: Any, headers: Mapping[str, str]) -> Self:
        return cls(_kind(status, body), f"HTTP {status}: {_message(body)}", _retry_after(headers))

    @classmethod
    def from_reply(cls, error: Any) -> Self:
        """An error inside a reply of HTTP 200, as OpenRouter and a failed Response report it."""
        code = error.get("code") if isinstance(error, dict) else None
        kind = _kind(code if isinstance(code, int) and code >= 400 else 400, error)
        unexplained = kind is FaultKind.REJECTED and not isinstance(code, int)
        return cls(FaultKind.TRANSIENT if unexplained else kind, _message(error))


def _kind(status: int, body: Any) -> FaultKind:
    text = to_json(body)
    for kind, statuses, signs in _SIGNS:
        if status in statuses and re.search(signs, text, re.IGNORECASE):
            return kind
    if status in (408, 409, 429) or status >= 500:
        return FaultKind.TRANSIENT
    return _BY_STATUS.get(status, FaultKind.REJECTED)


def _message(body: Any) -> str:
    while isinstance(body, dict) and (inner := body.get("message") or body.get("error") or body.get("detail")):
        body = inner
    text = body if isinstance(body, str) else to_json(body)
    return " ".join(text.split()).encode(errors="replace").decode()  # it may quote half a surrogate pair


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
