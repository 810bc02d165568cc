"""Chat Completions, as llama.cpp, vLLM, Ollama and OpenRouter speak it."""

import secrets
from typing import ClassVar
from urllib.parse import urlsplit

from evalkit.drivers.model.faults import Fault, FaultKind
from evalkit.drivers.model.messages import Ending, Reply, Tokens, ToolCall, ToolResult
from evalkit.drivers.model.wire.base import Wire, data_url, definition, echo_call, openai_tokens
from evalkit.drivers.model.wire.streams import ChatAssembler
from evalkit.support.json_data import Json, to_json

_FINISHED = ("stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn", "stop_sequence", "tool_use")
_REFUSED = ("content_filter", "refusal", "safety", "recitation", "prohibited_content", "sensitive")
_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(_FINISHED, "finished"),
    **dict.fromkeys(_REFUSED, "refused"),
    "length": "cut_off",
    "max_tokens": "cut_off",
    "model_length": "context_full",
    "model_context_window_exceeded": "context_full",
}
_MALFORMED_CALL = "MALFORMED_FUNCTION_CALL"  # Gemini's
_REASONING = ("reasoning_content", "reasoning", "reasoning_details")  # a server that writes one may require it back


class ChatCompletions(Wire):
    path = "/chat/completions"
    assembler = ChatAssembler
    limit_fields = ("max_tokens", "max_completion_tokens")
    optional_fields: ClassVar = {"stream_options": r"stream_options|include_usage", "stream": r"\bstream(ing)?\b"}

    @property
    def output_limit(self) -> int | None:
        limit = super().output_limit
        if limit is None:
            return None
        return limit * int(self.model.settings.get("n", 1))

    def tool(self, tool: Json) -> Json:
        return {"type": "function", "function": definition(tool, "parameters")}  # strict is off unless asked for

    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        on_request = urlsplit(self.model.endpoint).hostname == "openrouter.ai" and "anthropic/" in self.model.name
        cache = {"cache_control": {"type": "ephemeral"}} if self.model.cache and on_request else {}
        messages = [{"role": "system", "content": system}, *history]
        return self._body(tools, messages=messages, stream_options={"include_usage": True}, **cache)

    def read(self, body: Json) -> Reply:
        choice = body["choices"][0]
        if _MALFORMED_CALL in f"{choice.get('finish_reason')} {choice.get('native_finish_reason')}".upper():
            return Reply(_MALFORMED_CALL, ending="malformed_call")
        if choice.get("error") or choice.get("finish_reason") == "error":
            raise Fault.from_reply(choice.get("error") or "the reply ended in an error")
        message = choice["message"]
        content = message.get("content") or ""
        written = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        thought, _, text = written.rpartition("</think>")  # servers without a reasoning parser leave it in the text
        reasoning = message.get("reasoning_content") or message.get("reasoning") or thought.removeprefix("<think>")
        entries = message.get("tool_calls") or []
        ids = [entry.get("id") for entry in entries]
        calls = [_call(entry, keep_id=ids.count(entry.get("id")) == 1) for entry in entries]
        echo = {
            "role": "assistant",
            "content": content,
            **{key: message[key] for key in _REASONING if message.get(key) is not None},
        }
        if calls:
            echo["tool_calls"] = [_echo(entry, call) for entry, call in zip(entries, calls, strict=True)]
        if message.get("refusal"):
            return Reply(message["refusal"], calls, [echo], str(reasoning), "refused")
        return Reply(text, calls, [echo], str(reasoning), _ending(choice.get("finish_reason"), bool(text or calls)))

    def tokens(self, body: Json) -> Tokens | None:
        return openai_tokens(body, "prompt_tokens", "completion_tokens")

    def results(self, results: list[ToolResult]) -> list[Json]:
        # A tool message may hold no image, so images follow the last one, in a message from the user.
        messages: list[Json] = [
            {"role": "tool", "tool_call_id": each.call.id, "content": each.text} for each in results
        ]
        parts: list[Json] = []
        for result in results:
            if result.images:
                parts.append({"type": "text", "text": f"Images returned by the tool call {result.call.id}:"})
                parts += [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in result.images]
        return [*messages, {"role": "user", "content": parts}] if parts else messages


def _ending(reason: str | None, has_content: bool) -> Ending:
    if not reason and has_content:
        return "finished"
    known = (reason or "").partition(":")[0].lower()  # Gemini writes "content_filter: SAFETY"
    if known not in _ENDINGS:
        raise Fault(FaultKind.TRANSIENT, f"the reply ended with finish_reason {to_json(reason)}")
    return _ENDINGS[known]


def _call(entry: Json, keep_id: bool) -> ToolCall:
    """Some servers give no ids, or the same to every call, or arguments that are already parsed."""
    function = entry["function"]
    arguments = function.get("arguments")
    written = arguments if isinstance(arguments, str) else "" if arguments is None else to_json(arguments)
    made_up = secrets.token_hex(5)[:9]  # the only length that Mistral's templates take
    return ToolCall(entry["id"] if keep_id and entry.get("id") else made_up, function.get("name") or "", written)


def _echo(entry: Json, call: ToolCall) -> Json:
    signed = {"extra_content": entry["extra_content"]} if "extra_content" in entry else {}  # Gemini's reasoning
    return {"id": call.id, "type": "function", "function": echo_call(call), **signed}
