"""What a wire format must provide, and what the three share."""

import re
from abc import ABC, abstractmethod
from base64 import b64encode
from typing import ClassVar

from evalkit.calls import Image
from evalkit.drivers.model.messages import Reply, Tokens, ToolCall, ToolResult
from evalkit.drivers.model.settings import ModelSettings
from evalkit.json_data import Json


class Wire(ABC):
    path: ClassVar[str]

    def __init__(self, model: ModelSettings) -> None:
        self.model = model

    @abstractmethod
    def tool(self, tool: Json) -> Json: ...

    @abstractmethod
    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json: ...

    @abstractmethod
    def read(self, body: Json) -> Reply: ...

    @abstractmethod
    def tokens(self, usage: Json) -> Tokens | None: ...

    @abstractmethod
    def results(self, results: list[ToolResult]) -> list[Json]: ...

    def without_reasoning(self, history: list[Json]) -> list[Json]:
        """For a provider that can find earlier reasoning stale."""
        return history

    def _body(self, tools: list[Json], **fields: object) -> Json:
        """The user's settings overrule our defaults. An empty list of tools is left out, since some refuse it."""
        return {"model": self.model.name, **fields, **({"tools": tools} if tools else {}), **self.model.settings}


def definition(tool: Json, schema_key: str) -> Json:
    """An empty description stays empty, and a missing one missing."""
    described = {} if tool.get("description") is None else {"description": tool["description"]}
    return {"name": tool["name"], **described, schema_key: tool["inputSchema"]}


def echo_call(call: ToolCall) -> Json:
    """A call as the history repeats it. Malformed, it would fail every later request; its result quotes it instead."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "_"
    return {"name": name, "arguments": "{}" if call.arguments is None else call.written or "{}"}


def openai_tokens(usage: Json, input_key: str, output_key: str) -> Tokens | None:
    if not usage.get(input_key) or usage.get(output_key) is None:  # no real request has zero tokens
        return None
    details = usage.get(f"{input_key}_details") or {}
    cached, written = details.get("cached_tokens"), details.get("cache_write_tokens") or 0
    return Tokens(int(usage[input_key]), int(usage[output_key]), cached, written)


def base64(image: Image) -> str:
    return b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64(image)}"
