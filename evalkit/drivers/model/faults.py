"""What a failed request means: whose fault it was, and whether trying again can help."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any, Self

from evalkit.blame import Event
from evalkit.drivers.model.messages import ToolCall
from evalkit.support.json_data import to_json

UNREADABLE = (AttributeError, LookupError, RecursionError, TypeError, ValueError)  # raised by JSON of another shape


class FaultKind(Enum):
    TRANSIENT = auto()  # a rate limit, an overload, a dropped connection
    TIMED_OUT = auto()  # a reply that is not streamed, so that thinking cannot be told from stalling
    UNREACHABLE = auto()
    KEY = auto()
    NOT_FOUND = auto()
    BILLING = auto()
    MALFORMED_CALL = auto()  # the server could not parse what its own model wrote
    STALE_REASONING = auto()  # earlier reasoning is signed for other tools than the request now has
    ROLE_ORDER = auto()  # the user may not speak straight after a tool
    CONTEXT_FULL = auto()
    OVER_QUOTA = auto()  # this one request exceeds the account's tokens per minute
    OUTPUT_LIMIT = auto()  # the context cannot hold the prompt and the longest reply that was allowed
    PROMPT_CUT = auto()
    REFUSED = auto()
    IMAGE = auto()
    NO_TOOL_SUPPORT = auto()
    MALFORMED_REQUEST = auto()
    REJECTED = auto()  # any other objection to the request


_FULL_CONTEXT = (
    r"exceed.{0,30}context|context.{0,30}exceed(ed|s)|maximum (context|model|prompt) length",
    r"(prompt|input) is too long|too_many_prompt_tokens|request_too_large|reduce the length of the messages",
    r"(input|prompt) token count.{0,40}(exceeds|only supports)|exceeded model token limit",
    r"(greater|longer) than the.{0,10} context length|with a larger context length",
)
# Providers agree on neither statuses nor codes, so each kind is known by its words. The first match counts, and a
# malformed call comes first because that message quotes the model, which may have written anything.
_SIGNS = [
    (
        FaultKind.MALFORMED_CALL,
        (500,),
        r"failed to parse (input|tool call)|error parsing tool call|model produced output",
    ),
    (FaultKind.MALFORMED_CALL, (400, 500), r"tool_use_failed|model produced invalid content"),
    (FaultKind.NO_TOOL_SUPPORT, (400, 500), r"requires --(jinja|enable-auto-tool-choice)"),  # llama.cpp, vLLM
    (FaultKind.TRANSIENT, (400, 413, 422), r"deadline.exceeded|context cancel"),  # Go's words for a timeout
    (FaultKind.STALE_REASONING, (400,), r"bound to a different conversation"),
    (FaultKind.ROLE_ORDER, (400,), r"unexpected role\W+user\W+after role\W+tool"),
    (FaultKind.OVER_QUOTA, (413, 429), r"request too large.{0,200}tokens per"),
    (FaultKind.BILLING, (400, 403, 429), r"insufficient_quota|spend_limit_reached|billing_error|credit balance"),
    (FaultKind.BILLING, (400,), r"usage limits"),
    (FaultKind.OUTPUT_LIMIT, (400, 422), r"max_(completion_|output_)?tokens\W{0,3} is too large"),
    (
        FaultKind.OUTPUT_LIMIT,
        (400, 422),
        r"context length is.{0,200}\b[1-9]\d* (in the (completion|output)|output)",
    ),
    (FaultKind.CONTEXT_FULL, (400, 413, 422), "|".join(_FULL_CONTEXT)),
    (
        FaultKind.REFUSED,
        (400, 403),
        r"content_filter|(bio|cyber)_policy|policy_violation|was flagged",
    ),
    (FaultKind.REFUSED, (400, 403), r"usage polic|content filtering|for safety reasons"),
    (FaultKind.IMAGE, (400, 404, 422, 500), r"image.input|image_url|support (images|vision)|not a multimodal"),
    (FaultKind.KEY, (400,), r"api.key.(not.valid|invalid)|(invalid|incorrect).api.key"),
    (FaultKind.NOT_FOUND, (400,), r"model_not_found|not a valid model|invalid.model\b"),
    (FaultKind.MALFORMED_REQUEST, (400,), r"invalid_prompt"),  # OpenAI's code for a refusal too, which came above
    (FaultKind.REJECTED, (500,), r"cannot use tools with stream"),  # older llama.cpp
]
# For an error inside a stream, which has no status of its own.
_STATUS_SIGNS = {
    429: r'"(type|code|status)":\s*"(rate_limit\w*|too_many_requests|slow_down|resource_exhausted)"',
    529: r'"(type|code|status)":\s*"(\w*overloaded\w*|(service_)?unavailable\w*)"|servers? (is|are) (\w+ )?overloaded',
}
_OVERLOADED = re.compile(r"(?i)overload|high demand|capacity|too busy")  # a 503 without these may have any cause
_ASKED_WAIT = re.compile(r'(?i)(?:try again in |retry in |"retryDelay":\s*")((?:\d+(?:\.\d+)? ?(?:ms|h|m|s))+)')
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_BY_STATUS = {
    401: FaultKind.KEY,
    402: FaultKind.BILLING,
    403: FaultKind.KEY,
    404: FaultKind.NOT_FOUND,
    405: FaultKind.NOT_FOUND,
}


class ProviderFault(Exception):
    """A request that got no usable reply."""

    def __init__(self, kind: FaultKind, message: str, *, is_free: bool = False) -> None:
        super().__init__(message)
        self.kind, self.message = kind, message
        self.is_free = is_free  # it was turned away, and so not billed unless the model had begun to write
        self.is_rate_limit = self.is_overload = False
        self.is_own_failure = False  # the provider reported a failure of its own, for which providers do not bill
        self.retry_after: float | None = None
        self.rejected_call: ToolCall | None = None  # a readable call that the server would not pass on

    def copy(self) -> "ProviderFault":
        """A copy for one of several requests that share this fault, since each adds to the message."""
        fault = ProviderFault(self.kind, self.message)
        vars(fault).update(vars(self))
        return fault

    @property
    def event(self) -> Event:
        """The event to blame when no more specific cause is known."""
        return Event.RATE_LIMIT if self.is_rate_limit or self.is_overload else Event.PROVIDER_FAULT

    @classmethod
    def from_response(cls, status: int, body: Any, headers: Mapping[str, str]) -> Self:
        return cls._from_error(status, body, headers, f"HTTP {status}: {_message(body)}")

    @classmethod
    def from_reply(cls, error: Any) -> Self:
        """An error inside a reply of HTTP 200, as a stream, OpenRouter and a failed Response report it."""
        code = error.get("code") if isinstance(error, dict) else None
        named = (status for status, signs in _STATUS_SIGNS.items() if re.search(signs, to_json(error), re.IGNORECASE))
        status = code if isinstance(code, int) and code >= 400 else next(named, None)
        return cls._from_error(status, error, {}, _message(error))

    @classmethod
    def _from_error(cls, status: int | None, body: Any, headers: Mapping[str, str], message: str) -> Self:
        kind = _kind(status, body)
        if status is None:
            was_turned_away = kind not in (FaultKind.TRANSIENT, FaultKind.REFUSED)
        else:  # after a timeout or a server's own failure, the model may have run
            was_turned_away = status in (503, 529) or (status < 500 and status not in (408, 499))
        fault = cls(kind, message, is_free=was_turned_away and kind is not FaultKind.MALFORMED_CALL)
        fault.is_rate_limit = status == 429 and kind is FaultKind.TRANSIENT
        fault.is_overload = status == 529 or (status == 503 and bool(_OVERLOADED.search(message)))
        fault.is_own_failure = kind is not FaultKind.MALFORMED_CALL and (status or 0) >= 500 and status != 504
        fault.retry_after = _retry_after(headers, to_json(body))
        if kind is FaultKind.MALFORMED_CALL:
            fault.rejected_call = _rejected_call(body)
        return fault


def _rejected_call(body: Any) -> ToolCall | None:
    """Groq checks a call against the tools itself. Its error quotes the call as JSON, or as <function=NAME>{…}."""
    with suppress(*UNREADABLE):
        error = body.get("error", body)
        if "validation failed" in error["message"]:
            written = error["failed_generation"]
            if tagged := re.search(r"<function=([\w.-]+)[^{]*(\{.*\})", written, re.DOTALL):
                return ToolCall.with_new_id(tagged[1], tagged[2])
            call = json.loads(written)
            call = call[0] if isinstance(call, list) else call
            arguments = call.get("arguments", call.get("parameters", {}))
            return ToolCall.with_new_id(call["name"], arguments if isinstance(arguments, str) else to_json(arguments))
    return None


def _kind(status: int | None, body: Any) -> FaultKind:
    text = to_json(body)
    for kind, statuses, signs in _SIGNS:
        if (status is None or status in statuses) and re.search(signs, text, re.IGNORECASE):
            return kind
    if status is None or status in (408, 409, 429, 499) or status >= 500:
        return FaultKind.TRANSIENT
    return _BY_STATUS.get(status, FaultKind.REJECTED)


def _message(body: Any) -> str:
    cause, body = None, body[0] if isinstance(body, list) and len(body) == 1 else body  # Gemini's comes in a list
    while isinstance(body, dict) and (inner := body.get("message") or body.get("error") or body.get("detail")):
        if isinstance(body.get("metadata"), dict):  # OpenRouter's own message is only "Provider returned error"
            cause = body["metadata"].get("raw")
        body = inner
    text = ": ".join(part if isinstance(part, str) else to_json(part) for part in (body, cause) if part)
    return " ".join(text.split()).encode(errors="replace").decode()  # it may quote half a surrogate pair


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    if asked := _ASKED_WAIT.search(body):  # such as "try again in 1m2.5s"
        parts = re.findall(r"([\d.]+) ?(ms|h|m|s)", asked[1].lower())
        return sum(float(number) * _SECONDS[unit] for number, unit in parts)
    return None
