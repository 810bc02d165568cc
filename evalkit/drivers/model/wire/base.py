"""What a wire format must provide, and what the three that ship share."""

import re
from abc import ABC, abstractmethod
from base64 import b64encode
from math import inf
from typing import ClassVar

from evalkit.calls import Image
from evalkit.drivers.model.faults import ProviderFault
from evalkit.drivers.model.messages import Reply, Tokens, ToolCall, ToolResult
from evalkit.drivers.model.settings import ModelSettings
from evalkit.errors import EvalkitError
from evalkit.support.json_data import Json


class Assembler(ABC):
    """Puts one streamed reply together, into the body that the same request would have got in one piece."""

    def __init__(self) -> None:
        self.written = 0  # characters that the model has written. Keep-alives add none.
        self.is_whole = False
        self.reached_limit = False  # of output tokens, so an error that follows adds nothing
        self.thinks_unseen = False  # the provider has announced reasoning, and shows none of it

    @abstractmethod
    def add(self, event: Json) -> None: ...

    @abstractmethod
    def body(self) -> Json: ...


class Wire(ABC):
    """A provider's format. A subclass needs only `path`, `request`, `read` and `results`."""

    path: ClassVar[str]  # after `base_url`
    assembler: ClassVar[type[Assembler] | None] = None  # reads the reply to a request that holds `stream`
    limit_fields: ClassVar[tuple[str, ...]] = ("max_tokens",)  # they limit a reply's tokens. A budget sets the first.
    # Fields that a request can do without, and the words with which a provider refuses each.
    optional_fields: ClassVar[dict[str, str]] = {}
    most_image_tokens: ClassVar[int] = 50_000  # gpt-4o-mini counts up to 48,169

    def __init__(self, model: ModelSettings) -> None:
        self.model = model

    @abstractmethod
    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        """The request's body. `model.settings` are laid over it."""

    @abstractmethod
    def read(self, body: Json) -> Reply:
        """Parse a reply. Raising LookupError, TypeError or ValueError has the request tried again."""

    @abstractmethod
    def results(self, results: list[ToolResult]) -> list[Json]:
        """The messages that answer one reply's calls."""

    def tool(self, tool: Json) -> Json:
        """Convert a tool's definition from MCP's form to the provider's."""
        return definition(tool, "parameters")

    def message(self, role: str, text: str) -> Json:
        """A plain text from the `user` or the `assistant`."""
        return {"role": role, "content": text}

    def calling(self, text: str, call: ToolCall) -> list[Json]:
        """A reply in a task's history, which says `text` and makes the call."""
        raise EvalkitError(f"{type(self).__name__} cannot send a history with calls. Give it the method `calling`.")

    def structured(self, schema: Json) -> Json:
        """The fields of a request that hold the reply to a JSON Schema."""
        return {}

    def tokens(self, body: Json) -> Tokens | None:
        return None

    def reported_usd(self, body: Json) -> float | None:
        """The cost that the reply itself states, as those of OpenRouter, Perplexity and xAI do."""
        match body.get("usage"):
            case {"cost": float(fee) | int(fee), "is_byok": True}:  # the user's own key pays for the rest
                upstream = (body["usage"].get("cost_details") or {}).get("upstream_inference_cost")
                usd = None if upstream is None else fee + upstream
            case {"cost": float(cost) | int(cost) | {"total_cost": float(cost) | int(cost)}}:
                usd = cost
            case {"cost_in_usd_ticks": int(ticks)}:
                usd = ticks / 1e10
            case _:
                usd = None
        return usd if usd is not None and 0 <= usd < inf else None

    def adopt(self, fault: ProviderFault) -> None:
        """Learn from a refusal how later requests must be written."""
        return None

    def headers(self, key: str) -> dict[str, str]:
        """The headers that carry the key."""
        return {"Authorization": f"Bearer {key}"}

    def without_reasoning(self, history: list[Json]) -> list[Json]:
        """The history without its reasoning, for a provider that rejects earlier reasoning as stale."""
        return history

    def with_turns_alternating(self, history: list[Json]) -> list[Json]:
        """The history adapted for a provider that lets only the model speak after a tool."""
        return history

    @property
    def longest_name(self) -> int:
        return 64

    @property
    def can_limit_output(self) -> bool:
        """Whether `limit_fields` bound all the output that is billed. xAI's leave out reasoning."""
        return bool(self.limit_fields) and self.model.serving_preset.limit_covers_reasoning is not False

    @property
    def output_limit(self) -> int | None:
        """The most output tokens that one request can be billed for."""
        return self.limit_in(self.model.settings) if self.can_limit_output else None

    def limit_in(self, request: Json) -> int | None:
        limits = [request.get(field) for field in self.limit_fields]
        return max((int(limit) for limit in limits if isinstance(limit, int | float) and limit > 0), default=None)

    def with_limit(self, request: Json, tokens: int) -> Json:
        """The request, with replies of at most so many tokens."""
        fields = [field for field in self.limit_fields if field in request] or self.limit_fields[:1]
        return request | dict.fromkeys(fields, tokens)

    def _body(self, tools: list[Json], **fields: object) -> Json:
        """A request body. An empty list of tools is left out, since some providers refuse it."""
        return {"model": self.model.name, **fields, **({"tools": tools} if tools else {}), "stream": True}


def definition(tool: Json, schema_key: str) -> Json:
    """A tool's definition for a provider. An empty description stays empty, and a missing one stays missing."""
    described = {} if tool.get("description") is None else {"description": tool["description"]}
    return {"name": tool["name"], **described, schema_key: tool["inputSchema"]}


def openai_definition(tool: Json) -> Json:
    """OpenAI refuses a schema without `properties`, which is how MCP advises to write a tool without parameters."""
    schema = tool["inputSchema"]
    return definition(tool, "parameters") | {"parameters": schema | {"properties": schema.get("properties", {})}}


def with_last_marked(tools: list[Json], mark: Json) -> list[Json]:
    """A cache mark on the last tool lets all tasks share the tools, whatever their system prompts."""
    return [*tools[:-1], tools[-1] | mark] if tools else tools


def accepted_name(name: str, longest: int = 64) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:longest] or "_"


def echo_call(call: ToolCall) -> Json:
    """A call as the history repeats it. Malformed arguments become {}, since they would fail every later request."""
    return {"name": accepted_name(call.name), "arguments": "{}" if call.arguments is None else call.written or "{}"}


def openai_tokens(body: Json, input_key: str, output_key: str) -> Tokens | None:
    usage = body.get("usage") or {}
    if not usage.get(input_key) or usage.get(output_key) is None:  # no real request has zero tokens
        return None
    read, output, total = int(usage[input_key]), int(usage[output_key]), usage.get("total_tokens") or 0
    details = usage.get(f"{input_key}_details") or {}
    cached, written = details.get("cached_tokens"), details.get("cache_write_tokens") or 0
    if not cached:
        cached = usage.get("num_cached_tokens", cached)  # Mistral's name
    long = (details.get("cache_write_tokens_details") or {}).get("ttl_12h_tokens") or 0
    reasoning = (usage.get(f"{output_key}_details") or {}).get("reasoning_tokens") or 0
    if total == read + output:  # the counts are whole. Gemini's cache has the same tokens as read and as written.
        cached = cached and min(cached, read)
        written = written if written + (cached or 0) <= read else 0
        return Tokens(read, output, cached, written, min(long, written), min(reasoning, output))
    if (cached or 0) + written > read:  # counted apart from the input
        read += (cached or 0) + written
    # xAI and Gemini leave reasoning out of the output's count. It shows in the total, or by being the larger.
    apart = max(total - read - output, reasoning if reasoning > output else 0)
    return Tokens(read, output + apart, cached, written, long, max(reasoning, apart), apart > 0)


def base64(image: Image) -> str:
    return b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64(image)}"
