"""The SDK's Streamable HTTP transport, which the trials use too, as a link for the proxy."""

import logging
from collections.abc import AsyncIterator
from typing import Any

from mcp import types
from mcp.shared import inbound
from mcp.shared.exceptions import SessionNotFoundError
from mcp.shared.message import ClientMessageMetadata, SessionMessage

from evalkit.servers.serving.messages import PARSE_ERROR, Message


class SdkLink:
    def __init__(self, incoming: Any, outgoing: Any) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._handshake: Any = None  # the id of `initialize`, until it is answered
        self._revision: str | None = None  # the one that it agreed on
        logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it logs what it cannot parse, secrets included

    async def received(self) -> AsyncIterator[Message]:
        async for each in self._incoming:
            if not isinstance(each, SessionMessage):
                continue
            message = Message(each.message.model_dump(by_alias=True, exclude_unset=True))
            if message.method is None and message.id == self._handshake:
                self._handshake, self._revision = None, message.part("result").get("protocolVersion")
            if getattr(each.metadata, "error_type", None) is SessionNotFoundError:
                raise ConnectionError("the server has lost its session")
            if message.part("error").get("code") == PARSE_ERROR:  # the SDK's own text quotes a piece of the reply
                message = Message.error(message.id, "the server's reply cannot be read.", PARSE_ERROR)
            elif cause := getattr(each.metadata, "cause", None):
                message = Message.error(message.id, f"the request to the server failed: {cause!r}")
            yield message

    async def send(self, message: Message) -> None:
        if message.method == "initialize":
            self._handshake, self._revision = message.id, None
        metadata = ClientMessageMetadata(headers=self._headers(message))
        await self._outgoing.send(SessionMessage(types.jsonrpc_message_adapter.validate_python(message.data), metadata))

    def _headers(self, message: Message) -> dict[str, str]:
        """The HTTP headers that MCP asks for: the revision and, from 2026-07-28 on, the method and its subject."""
        meta = message.params.get("_meta")
        if not (isinstance(meta, dict) and (revision := meta.get(types.PROTOCOL_VERSION_META_KEY))):
            return {inbound.MCP_PROTOCOL_VERSION_HEADER: self._revision} if self._revision else {}
        method = message.method or ""
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: str(revision), inbound.MCP_METHOD_HEADER: method}
        if isinstance(subject := message.params.get(inbound.NAME_BEARING_METHODS.get(method, "taskId")), str):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(subject)
        if message.schema and not inbound.find_invalid_x_mcp_header(message.schema):
            mirrored = inbound.x_mcp_header_map(message.schema)
            headers |= inbound.mcp_param_headers(mirrored, message.params.get("arguments") or {})
        return headers
