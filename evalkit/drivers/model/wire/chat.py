"""Chat Completions, as llama.cpp, vLLM, Ollama and OpenRouter speak it."""

import json
import re
from collections import defaultdict
from typing import ClassVar

from evalkit.drivers.model.faults import FaultKind, ProviderFault
from evalkit.drivers.model.messages import Ending, Reply, Tokens, ToolCall, ToolResult
from evalkit.drivers.model.presets import Need
from evalkit.drivers.model.settings import ModelSettings
from evalkit.drivers.model.wire.base import (
    Assembler,
    Wire,
    data_url,
    echo_call,
    openai_definition,
    openai_tokens,
    with_last_marked,
)
from evalkit.drivers.model.wire.needs import ASKED_BY, with_needs
from evalkit.support.json_data import Json, to_json
from evalkit.support.thinking import split_thoughts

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
_OF_THE_WHOLE = ("id", "model", "provider", "service_tier", "usage")  # fields that any chunk may give
_REASONING = ("reasoning_content", "reasoning", "reasoning_details")  # a server that writes one may require it back


class StreamedCall:
    """A call whose pieces are arriving. Servers split its name, repeat its name, or send all of it once more."""

    def __init__(self, previous: "StreamedCall | None") -> None:
        self.previous = previous  # at the same index
        self.name = self.arguments = ""
        self.fields: Json = {}

    def is_ended_by(self, name: str, id_: str | None) -> bool:
        """Whether a piece with this name starts another call."""
        if not self.name:
            return False
        if id_ and id_ != self.fields.get("id", id_):
            return True
        return bool(self.arguments.strip()) and (name != self.name or _parsed(self.arguments) is not None)

    def add(self, name: str, arguments: str) -> None:
        self.name = name if name.startswith(self.name) else self.name + name
        whole = _parsed(arguments)
        if whole is not None and _parsed(self.arguments) in (whole, {}):  # sent again, or after a placeholder
            self.arguments = arguments
        else:
            self.arguments += arguments

    @property
    def is_resent(self) -> bool:
        """Whether this only repeats the call before it, with no index, id, name or arguments of its own."""
        if not (earlier := self.previous) or self.fields.get("id") not in (None, earlier.fields.get("id")):
            return False
        is_alike = not self.arguments.strip() or _parsed(self.arguments) == _parsed(earlier.arguments)
        return self.name == earlier.name and is_alike

    def entry(self) -> Json:
        return self.fields | {"function": {"name": self.name, "arguments": self.arguments}}


def _parsed(arguments: str) -> Json | None:
    """The parsed arguments, or None unless they are a whole JSON object."""
    return ToolCall("", "", arguments).arguments if arguments.rstrip().endswith("}") else None


def _text_in(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _thinking_in(content: str | list[Json]) -> str:
    return "" if isinstance(content, str) else "".join(_text_in(part.get("thinking") or "") for part in content)


class ChatAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._body: Json = {}
        self._choice: Json = {}
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)  # by field of the message
        self._details: list[Json] = []
        self._thinking: list[str] = []
        self._calls: list[StreamedCall] = []
        self._call_at: dict[int | None, StreamedCall] = {}

    def add(self, event: Json) -> None:
        self._body |= {key: event[key] for key in _OF_THE_WHOLE if event.get(key)}
        if event.get("usage") and not event.get("choices"):  # the closing count
            self.is_whole = True
        for choice in event.get("choices") or []:
            if not choice.get("index"):
                self._add_delta(choice.get("delta") or {})
                for key in ("finish_reason", "native_finish_reason", "error"):
                    if choice.get(key):
                        self._choice[key], self.is_whole = choice[key], True
        if self._choice.get("finish_reason") == "length":
            self.reached_limit = True

    def body(self) -> Json:
        message: Json = {field: "".join(pieces) for field, pieces in self._pieces.items()}
        if self.reached_limit:
            self._choice = {"finish_reason": "length"}
        if self._thinking:
            thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "".join(self._thinking)}]}
            message["content"] = [thinking, *([{"type": "text", "text": text}] if (text := message["content"]) else [])]
        calls = [call.entry() for call in self._calls if not call.is_resent]
        message |= {"tool_calls": calls, "reasoning_details": self._details or None}
        return self._body | {"choices": [self._choice | {"message": message}]}

    def _add_delta(self, delta: Json) -> None:
        for field in ("content", "refusal", "reasoning_content", "reasoning"):
            if (piece := delta.get(field)) is None:
                continue
            if isinstance(piece, list):  # Mistral's parts, of which some are thinking
                if thought := _thinking_in(piece):
                    self._thinking.append(thought)
                    self.written += len(thought)
                piece = _text_in(piece)
            self._pieces[field].append(piece)
            self.written += len(piece)
        for detail in delta.get("reasoning_details") or []:
            self._add_detail(detail)
        for piece in delta.get("tool_calls") or []:
            self._add_call(piece)

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter streams a reasoning block in pieces, and wants it back whole."""
        self.written += 1
        last = self._details[-1] if self._details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if field and (last.get("type"), last.get("index")) == (detail["type"], detail.get("index")):
            text = (last.get(field) or "") + (detail.get(field) or "")
            last |= {key: value for key, value in detail.items() if value} | {field: text}
        else:
            self._details.append(detail)

    def _add_call(self, piece: Json) -> None:
        """Add a piece of a streamed call. Some servers give every call the same index, or none."""
        function, call = piece.get("function") or {}, self._call_at.get(piece.get("index"))
        name, arguments = function.get("name") or "", function.get("arguments")
        written = arguments if isinstance(arguments, str) else "" if arguments is None else json.dumps(arguments)
        if call is None or (name and call.is_ended_by(name, piece.get("id"))):
            call = self._call_at[piece.get("index")] = StreamedCall(previous=call)
            self._calls.append(call)
        call.add(name, written)
        call.fields |= {key: piece[key] for key in ("id", "extra_content") if piece.get(key)}
        self.written += len(written) + len(name)


class ChatCompletions(Wire):
    path = "/chat/completions"
    assembler = ChatAssembler
    limit_fields = ("max_tokens", "max_completion_tokens")
    optional_fields: ClassVar = {"stream_options": r"stream_options|include_usage", "stream": r"\bstream(ing)?\b"}

    def __init__(self, model: ModelSettings) -> None:
        super().__init__(model)
        self._needs = model.needs

    def adopt(self, fault: ProviderFault) -> None:
        self._needs |= {need for need, words in ASKED_BY.items() if re.search(words, fault.message, re.IGNORECASE)}

    @property
    def output_limit(self) -> int | None:
        limit = super().output_limit
        if limit is None:
            return None
        return limit * int(self.model.settings.get("n", 1))

    def with_limit(self, request: Json, tokens: int) -> Json:
        if Need.COMPLETION_LIMIT in self._needs and "max_tokens" not in request:
            return request | {"max_completion_tokens": tokens}
        return super().with_limit(request, tokens)

    def tool(self, tool: Json) -> Json:
        return {"type": "function", "function": openai_definition(tool)}  # strict is off unless asked for

    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        told: Json = {"role": "system", "content": system}
        cache = {}
        if self.model.cache and Need.CACHE_MARKS in self._needs:
            cache = {"cache_control": self.model.settings.get("cache_control", {"type": "ephemeral"})}
            told["content"] = [{"type": "text", "text": system, **cache}] if system else system
        messages = [told, *(with_needs(message, self._needs) for message in history)]
        counted = {"stream_options": {"include_usage": True}}
        return self._body(with_last_marked(tools, cache), messages=messages, **counted, **cache)

    def read(self, body: Json) -> Reply:
        choice = body["choices"][0]
        if _MALFORMED_CALL in f"{choice.get('finish_reason')} {choice.get('native_finish_reason')}".upper():
            return Reply(_MALFORMED_CALL, ending="malformed_call")
        if choice.get("error") or choice.get("finish_reason") == "error":
            raise ProviderFault.from_reply(choice.get("error") or "the reply ended in an error")
        message = choice["message"]
        content = message.get("content") or ""
        thought, text = split_thoughts(_text_in(content))
        reasoning = message.get("reasoning_content") or message.get("reasoning") or _thinking_in(content) or thought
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

    def calling(self, text: str, call: ToolCall) -> list[Json]:
        return [self.message("assistant", text) | {"tool_calls": [_echo({}, call)]}]

    def structured(self, schema: Json) -> Json:
        form = {"name": "reply", "strict": True, "schema": schema}
        return {"response_format": {"type": "json_schema", "json_schema": form}}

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

    def with_turns_alternating(self, history: list[Json]) -> list[Json]:
        # Mistral's models refuse the message with the images, unless one of their own comes before it.
        alternating: list[Json] = []
        for message in history:
            if message["role"] == "user" and alternating and alternating[-1]["role"] == "tool":
                alternating.append(self.message("assistant", "(awaiting the images)"))
            alternating.append(message)
        return alternating


def _ending(reason: str | None, has_content: bool) -> Ending:
    if not reason and has_content:
        return "finished"
    known = (reason or "").partition(":")[0].lower()  # Gemini writes "content_filter: SAFETY"
    if known not in _ENDINGS:
        raise ProviderFault(FaultKind.TRANSIENT, f"the reply ended with finish_reason {to_json(reason)}")
    return _ENDINGS[known]


def _call(entry: Json, keep_id: bool) -> ToolCall:
    """Read a call. Some servers give no ids, the same id to every call, or arguments that are already parsed."""
    function = entry["function"]
    arguments = function.get("arguments")
    written = arguments if isinstance(arguments, str) else "" if arguments is None else to_json(arguments)
    name = function.get("name") or ""
    return ToolCall(entry["id"], name, written) if keep_id and entry.get("id") else ToolCall.with_new_id(name, written)


def _echo(entry: Json, call: ToolCall) -> Json:
    signed = {"extra_content": entry["extra_content"]} if "extra_content" in entry else {}  # Gemini's reasoning
    return {"id": call.id, "type": "function", "function": echo_call(call), **signed}
