"""Noticing a stdio reply that cannot be parsed. The SDK drops such a line, and its request would wait for ever."""

from typing import Any

import anyio
from pydantic import ValidationError

from evalkit.json_data import to_json
from evalkit.redaction import redact
from evalkit.servers.base import ServerFault

_GRACE_SECONDS = 1  # the line may be a log of the reply, with the reply itself just behind


class GarbleWatch:
    """Many servers also log to standard output, so only a line that looks like a reply ends a request early."""

    def __init__(self) -> None:
        self._waiting: dict[anyio.CancelScope, str | None] = {}  # each request, and the stray line that it saw
        self._server_logs = False

    async def on_message(self, message: object) -> None:
        """The client's `message_handler`."""
        if not isinstance(message, ValidationError):
            return
        written = message.errors()[0]["input"]
        line = written if isinstance(written, str) else to_json(written)
        for request in self._waiting if line.strip() else ():
            self._waiting[request] = line
            if _looks_like_reply(line):
                request.deadline = min(request.deadline, anyio.current_time() + _GRACE_SECONDS)

    async def around_request(self, message: Any, send: Any) -> Any:
        """The client's middleware."""
        request = anyio.CancelScope()
        self._waiting[request] = None
        try:
            with request:
                result = await send(message)
                if message.method == "tools/call" and self._waiting[request]:
                    self._server_logs = True
                return result
        except anyio.get_cancelled_exc_class():
            # Out of time. A stray line from a server that is not known to log was probably the reply.
            if self._server_logs or not self._waiting[request]:
                raise
        finally:
            line = self._waiting.pop(request)
        raise ServerFault(f"the server's reply cannot be read: {redact(line or '')[:200]}")


def _looks_like_reply(line: str) -> bool:
    if '"method"' in line and '"result"' not in line:
        return False
    return '"jsonrpc"' in line or (line.startswith("{") and '"id"' in line and '"result"' in line)
