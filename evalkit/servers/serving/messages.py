"""JSON-RPC messages, one on each line. A message that the proxy does not change is passed on byte for byte."""

import json
import re
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from pydantic_core import from_json

from evalkit.redaction import redact
from evalkit.support.json_data import Json

PARSE_ERROR, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32602, -32603

_ID = rb'"id"\s*:\s*(-?\d+|"[^"\\]*")'
_TOKEN = re.compile(_ID + rb'|"(?:[^"\\]++|\\.)*+"|[\[\]{}]')
_LAST_ID = re.compile(rb'"jsonrpc"\s*:\s*"2.0"\s*,\s*' + _ID)


@dataclass(frozen=True)
class Message:
    data: Json
    line: bytes | None = None  # as it came
    schema: Json | None = None  # the called tool's schema, which can ask for arguments in HTTP headers
    is_own_error: bool = False  # it comes from the proxy, and not from the server

    @classmethod
    def error(cls, request_id: Any, text: str, code: int = INTERNAL_ERROR) -> Self:
        error = {"code": code, "message": f"evalkit serve: {redact(text)}"}
        return cls({"jsonrpc": "2.0", "id": request_id, "error": error}, is_own_error=True)

    @property
    def id(self) -> int | float | str | None:
        found = self.data.get("id")
        return found if isinstance(found, int | float | str) else None

    @property
    def method(self) -> str | None:
        return str(self.data["method"]) if "method" in self.data else None

    @property
    def params(self) -> Json:
        return self.part("params")

    def part(self, key: str) -> Json:
        """The message's `params`, `result` or `error`. Empty if that is missing or is not an object."""
        found = self.data.get(key)
        return found if isinstance(found, dict) else {}

    def changed(self, **parts: Any) -> "Message":
        return Message(self.data | parts)

    def encoded(self) -> bytes:
        return (self.line or json.dumps(self.data, separators=(",", ":")).encode()) + b"\n"


@dataclass(frozen=True)
class Unreadable:
    """A line that is not a valid message."""

    line: bytes
    problem: str

    @property
    def id(self) -> Any:
        """The request id in the broken line, or None if none can be found."""
        depth = 0
        for token in _TOKEN.finditer(self.line):
            if token[1] and depth == 1:
                return _value(token[1])
            depth += (token[0] in (b"{", b"[")) - (token[0] in (b"}", b"]"))
        return next((_value(found) for found in _LAST_ID.findall(self.line)), None)


def _value(token: bytes) -> Any:
    with suppress(ValueError):
        return json.loads(token)
    return None


def parse(line: bytes) -> Message | Unreadable:
    try:
        data = _loaded(line)
    except (ValueError, RecursionError) as error:
        return Unreadable(line, str(error))
    is_message = isinstance(data, dict) and data.keys() & {"method", "result", "error"} and "jsonrpc" in data
    return Message(data, line) if is_message else Unreadable(line, "it is not a JSON-RPC message")


def _loaded(line: bytes) -> Any:
    try:
        return from_json(line)
    except ValueError as error:
        if "recursion limit" in str(error):  # a client's SDK could not read it either, and would wait for ever
            raise ValueError("it is nested too deeply") from None
    return json.loads(line.decode(errors="replace"))  # accepts lone surrogates, which JavaScript servers may send


async def messages(chunks: AsyncIterable[bytes]) -> AsyncIterator[Message | Unreadable]:
    pieces: list[bytes] = []
    async for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            if line := b"".join([*pieces, end]).strip():
                yield parse(line)
            pieces.clear()
        pieces.append(rest)
    if line := b"".join(pieces).strip():
        yield parse(line)
