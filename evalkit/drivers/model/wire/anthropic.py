"""Anthropic's Messages API."""

from evalkit.drivers.model.messages import Ending, Reply, Tokens, ToolCall, ToolResult
from evalkit.drivers.model.wire.base import Wire, base64, definition
from evalkit.json_data import Json, to_json

MAX_TOKENS = 16_000  # the API requires a limit, and thinking counts towards it
_ENDINGS: dict[str, Ending] = {
    "refusal": "refused",
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "context_full",
}


class Messages(Wire):
    path = "/v1/messages"

    def tool(self, tool: Json) -> Json:
        return definition(tool, "input_schema")

    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        # Two cache marks: one after the tools and the system prompt, which a variant's trials share, and one at the
        # top level, which follows the end of the conversation.
        mark = self.model.settings.get("cache_control", {"type": "ephemeral"})
        cache = {"cache_control": mark} if self.model.cache else {}
        blocks = [{"type": "text", "text": system, **cache}]
        return self._body(tools, max_tokens=MAX_TOKENS, system=blocks, messages=history, **cache)

    def read(self, body: Json) -> Reply:
        # Thinking goes back untouched, signature and all. The API refuses the blank texts that it sometimes writes.
        blocks = [block for block in body["content"] if block["type"] != "text" or block["text"].strip()]
        return Reply(
            text="\n".join(block["text"] for block in blocks if block["type"] == "text"),
            reasoning="\n".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
            calls=[_call(block) for block in blocks if block["type"] == "tool_use"],
            ending=_ENDINGS.get(body["stop_reason"], "finished"),
            echo=[{"role": "assistant", "content": [_echo(block) for block in blocks]}],
        )

    def tokens(self, usage: Json) -> Tokens | None:
        if usage.get("input_tokens") is None or usage.get("output_tokens") is None:
            return None
        read, written = usage.get("cache_read_input_tokens") or 0, usage.get("cache_creation_input_tokens") or 0
        hour = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
        return Tokens(usage["input_tokens"] + read + written, usage["output_tokens"], read, written, hour)

    def results(self, results: list[ToolResult]) -> list[Json]:
        return [{"role": "user", "content": [_result(result) for result in results]}]

    def without_reasoning(self, history: list[Json]) -> list[Json]:
        # Newer models bind their thinking to the list of tools, which a search under `deferred` lengthens.
        return [
            message
            if isinstance(message["content"], str)
            else {**message, "content": [block for block in message["content"] if "thinking" not in block["type"]]}
            for message in history
        ]


def _call(block: Json) -> ToolCall:
    return ToolCall(block["id"], block["name"], to_json(block["input"]))


def _echo(block: Json) -> Json:
    """A gateway to another model may pass on a malformed input, which no request may hold."""
    return {**block, "input": _call(block).arguments or {}} if block["type"] == "tool_use" else block


def _result(result: ToolResult) -> Json:
    text = result.text if result.text.strip() else "Error" if result.is_error else ""  # blank blocks are refused
    content: list[Json] = [{"type": "text", "text": text}] if text else []
    for image in result.images:
        source = {"type": "base64", "media_type": image.media_type, "data": base64(image)}
        content.append({"type": "image", "source": source})
    return {"type": "tool_result", "tool_use_id": result.call.id, "content": content, "is_error": result.is_error}
