"""Anthropic's Messages API."""

import json
from collections import defaultdict
from contextlib import suppress
from typing import ClassVar

from evalkit.drivers.model.faults import FaultKind, ProviderFault
from evalkit.drivers.model.messages import Ending, Reply, Tokens, ToolCall, ToolResult
from evalkit.drivers.model.wire.base import Assembler, Wire, base64, definition, with_last_marked
from evalkit.support.json_data import Json, to_json

MAX_TOKENS = 16_000  # the API requires a limit, and thinking counts towards it
_ENDINGS: dict[str, Ending] = {
    "end_turn": "finished",
    "stop_sequence": "finished",
    "tool_use": "finished",
    "refusal": "refused",
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "context_full",
}


class MessagesAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)  # by block and field

    def add(self, event: Json) -> None:
        match event["type"]:
            case "message_start":
                self._message = event["message"]
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                self.thinks_unseen = event["content_block"]["type"] == "thinking"
                self.written += 1
            case "content_block_delta":
                for field in ("text", "thinking", "signature", "partial_json"):
                    if piece := event["delta"].get(field):
                        self._pieces[event["index"], field].append(piece)
                        self.written += 1 if field == "signature" else len(piece)
                        self.thinks_unseen = False
            case "content_block_stop":
                self.thinks_unseen = False
            case "message_delta":
                counts = {key: count for key, count in (event.get("usage") or {}).items() if count is not None}
                self._message |= event["delta"] | {"usage": (self._message.get("usage") or {}) | counts}
                self.is_whole = True

    def body(self) -> Json:
        for (index, field), pieces in self._pieces.items():
            block, text = self._blocks[index], "".join(pieces)
            if field == "partial_json":
                block["input"] = text  # stays a text if it is malformed, or was cut off
                with suppress(ValueError, RecursionError):
                    block["input"] = json.loads(text)
            else:
                block[field] = (block.get(field) or "") + text
        return self._message | {"content": list(self._blocks.values())}


class Messages(Wire):
    path = "/v1/messages"
    assembler = MessagesAssembler
    # Not every platform takes the cache mark at the top level.
    optional_fields: ClassVar = {"cache_control": r"(?<![.\w])cache_control: Extra inputs"}
    most_image_tokens = 6000  # a token for each 750 pixels of the largest image that is sent, rounded up

    @property
    def longest_name(self) -> int:
        return self.model.preset.longest_name if self.model.endpoint == self.model.preset.url else 64

    @property
    def output_limit(self) -> int:
        return super().output_limit or MAX_TOKENS

    def tool(self, tool: Json) -> Json:
        return definition(tool, "input_schema")

    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        # Three cache marks: after the tools, after the system prompt, and at the top level for the conversation's end.
        mark = self.model.settings.get("cache_control", {"type": "ephemeral"})
        cache = {"cache_control": mark} if self.model.cache else {}
        told = {"system": [{"type": "text", "text": system, **cache}]} if system else {}
        return self._body(with_last_marked(tools, cache), max_tokens=MAX_TOKENS, **told, messages=history, **cache)

    def read(self, body: Json) -> Reply:
        if body["stop_reason"] not in _ENDINGS:
            raise ProviderFault(FaultKind.TRANSIENT, f"the reply ended with stop_reason {to_json(body['stop_reason'])}")
        # Thinking goes back untouched, signature and all. The API refuses the blank texts that it sometimes writes.
        blocks = [block for block in body["content"] if block["type"] != "text" or block["text"].strip()]
        return Reply(
            text="\n".join(block["text"] for block in blocks if block["type"] == "text"),
            reasoning="\n".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
            calls=[read_call(block) for block in blocks if block["type"] == "tool_use"],
            ending=_ENDINGS[body["stop_reason"]],
            echo=[{"role": "assistant", "content": [_echo(block) for block in blocks]}] if blocks else [],
        )

    def calling(self, text: str, call: ToolCall) -> list[Json]:
        said = [{"type": "text", "text": text}] if text else []
        use = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        return [{"role": "assistant", "content": [*said, use]}]

    def structured(self, schema: Json) -> Json:
        return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}

    def tokens(self, body: Json) -> Tokens | None:
        usage = body.get("usage") or {}
        if usage.get("input_tokens") is None or usage.get("output_tokens") is None:
            return None
        read, written = usage.get("cache_read_input_tokens") or 0, usage.get("cache_creation_input_tokens") or 0
        hour = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
        output = usage["output_tokens"]
        thought = any("thinking" in block["type"] for block in body.get("content") or ())
        return Tokens(usage["input_tokens"] + read + written, output, read, written, hour, output if thought else 0)

    def results(self, results: list[ToolResult]) -> list[Json]:
        content = [_result(result) for result in results]
        for result in results:
            if result.is_error and result.images:  # an error's result may hold only text
                content.append({"type": "text", "text": f"Images returned by the tool call {result.call.id}:"})
                content += _images(result)
        return [{"role": "user", "content": content}]

    def without_reasoning(self, history: list[Json]) -> list[Json]:
        # Newer models bind their thinking to the list of tools, which a search under `deferred` lengthens.
        return [
            message
            if isinstance(message["content"], str)
            else {**message, "content": [block for block in message["content"] if "thinking" not in block["type"]]}
            for message in history
        ]


def read_call(block: Json) -> ToolCall:
    given = block["input"]
    return ToolCall(block["id"], block["name"], given if isinstance(given, str) else to_json(given))


def _echo(block: Json) -> Json:
    """A gateway to another model may pass on a malformed input, which no request may hold."""
    return {**block, "input": read_call(block).arguments or {}} if block["type"] == "tool_use" else block


def _result(result: ToolResult) -> Json:
    content: list[Json] = []
    if result.text.strip():  # blank blocks are refused
        content.append({"type": "text", "text": result.text})
    if not result.is_error:
        content += _images(result)
    elif not content:
        content.append({"type": "text", "text": "Error"})
    return {"type": "tool_result", "tool_use_id": result.call.id, "content": content, "is_error": result.is_error}


def _images(result: ToolResult) -> list[Json]:
    sources = [{"type": "base64", "media_type": image.media_type, "data": base64(image)} for image in result.images]
    return [{"type": "image", "source": source} for source in sources]
